"""The units that a source may report values in."""

from typing import NamedTuple


class Unit(NamedTuple):
    """A conversion to a quantity's own unit: value * factor + offset."""

    factor: float = 1.0
    offset: float = 0.0


IDENTITY, PPB, PERCENT = Unit(), Unit(1e-3), Unit(1e4)
FAHRENHEIT, KELVIN = Unit(5 / 9, -160 / 9), Unit(1.0, -273.15)

# Keyed by their names in a configuration or a device profile.
CONCENTRATION_UNITS = {"ppm": IDENTITY, "ppb": PPB, "percent": PERCENT}
TEMPERATURE_UNITS = {"celsius": IDENTITY, "fahrenheit": FAHRENHEIT, "kelvin": KELVIN}
TEMPERATURE_UNITS |= {"degC": IDENTITY, "degF": FAHRENHEIT, "K": KELVIN}
UNITS = CONCENTRATION_UNITS | TEMPERATURE_UNITS
