"""The properties of a transformer that affect interpretation."""

from typing import Literal, get_args

from msgspec import Struct

Fluid = Literal["mineral", "soybean-ester", "sunflower-ester", "natural-ester", "synthetic-ester", "silicone"]
Compartment = Literal["main", "tap-changer", "vacuum-tap-changer"]
FLUIDS: tuple[Fluid, ...] = get_args(Fluid)
NATURAL_ESTERS: tuple[Fluid, ...] = ("soybean-ester", "sunflower-ester", "natural-ester")
COMPARTMENTS: tuple[Compartment, ...] = get_args(Compartment)


class Transformer(Struct, frozen=True):
    """An asset's properties and the user's limits for it."""

    name: str = ""
    fluid: Fluid = "mineral"
    compartment: Compartment = "main"
    commissioned: int | None = None  # year
    sealed: bool | None = None
    tap_changer_communicates: bool = False
    bank: str | None = None
    cycle_s: float | None = None  # the monitor's measuring cycle, if a profile or the user states it
    # The user's own limits, as (gas, limit) pairs.
    warning_ppm: tuple[tuple[str, float], ...] = ()
    critical_ppm: tuple[tuple[str, float], ...] = ()
    warning_ppm_per_day: tuple[tuple[str, float], ...] = ()
    critical_ppm_per_day: tuple[tuple[str, float], ...] = ()
    monitored: bool = True  # False if only laboratory samples are expected, which disables the silence alarm
