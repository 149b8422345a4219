"""The table of measured quantities. Every reader, store and output takes its list of quantities from here."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.domain.units import CONCENTRATION_UNITS, TEMPERATURE_UNITS, Unit

PURE_GAS_PPM = 1e6


class Quantity(NamedTuple):
    """One row of the quantity table."""

    name: str  # the key in payloads, profiles, the state database, InfluxDB and JSON output
    label: str  # for charts and point lists
    header_aliases: str = ""  # other column headers: lower case, ASCII, no punctuation, separated by spaces
    siml_name: str = ""  # the IEC 61850 SIML data object; without one, the SCADA point is DGA/<Name>
    modbus_offset: int | None = None  # of its float32 in a transformer's register block; None: Sparkplug only
    is_gas: bool = False  # a single gas, whose name is its formula
    unit: str = "ppm"
    input_units: Mapping[str, Unit] = CONCENTRATION_UNITS  # the units that a source may be configured with
    minimum: float = 0.0  # values outside minimum and maximum get Quality.IMPOSSIBLE
    maximum: float = PURE_GAS_PPM

    @property
    def short_label(self) -> str:
        """The name within a sentence, such as "C2H2" or "oil temperature"."""
        return self.name.upper() if self.is_gas else self.label.lower()


def _define_gas(name: str, label: str, modbus_offset: int, header_aliases: str) -> Quantity:
    return Quantity(name, label, header_aliases, f"{name.upper()}ppm", modbus_offset, is_gas=True)


# Append only: the order is the column order of every array, and stored values are positional.
_ROWS = (
    _define_gas("h2", "Hydrogen", 18, "hydrogen hydrogene hidrogeno hidrogenio wasserstoff idrogeno"),
    _define_gas("ch4", "Methane", 20, "methane methan metano"),
    _define_gas("c2h6", "Ethane", 22, "ethane ethan etano"),
    _define_gas("c2h4", "Ethylene", 24, "ethylene ethene ethelene ethylen ethen etileno etilene"),
    _define_gas("c2h2", "Acetylene", 26, "acetylene ethyne acetelene acetylen ethin acetileno acetilene"),
    _define_gas("co", "Carbon monoxide", 28, "c0 carbonmonoxide kohlenmonoxid monoxydedecarbone monoxidodecarbono"),
    _define_gas("co2", "Carbon dioxide", 30, "c02 carbondioxide kohlendioxid dioxydedecarbone dioxidodecarbono"),
    _define_gas("o2", "Oxygen", 32, "oxygen oxygene oxigeno oxigenio sauerstoff ossigeno"),
    _define_gas("n2", "Nitrogen", 34, "nitrogen azote nitrogeno nitrogenio stickstoff azoto"),
    Quantity("water", "Water", "h2o h20 moisture wasser wassergehalt eau agua", "H2O", 36),
    Quantity(
        "oil_temperature",
        "Oil temperature",
        "temperature temp oiltemp topoil temperatur oltemperatur temperatura",
        siml_name="Tmp",
        modbus_offset=38,
        unit="°C",
        input_units=TEMPERATURE_UNITS,
        minimum=-60.0,
        maximum=250.0,
    ),
    # The single value of a sensor that responds to several gases. It is never treated as hydrogen.
    Quantity("composite", "Composite gas", "hydran", modbus_offset=40),
)

QUANTITY_TABLE = frozendict({quantity.name: quantity for quantity in _ROWS})
QUANTITIES = tuple(QUANTITY_TABLE)

FAULT_GASES = ("h2", "ch4", "c2h6", "c2h4", "c2h2")
TRENDED_GASES = (*FAULT_GASES, "co", "co2")
GASES = (*TRENDED_GASES, "o2", "n2")

# Column indices.
H2, CH4, C2H6, C2H4, C2H2, CO, CO2, O2, N2 = map(QUANTITIES.index, GASES)
WATER, OIL_TEMPERATURE, COMPOSITE = map(QUANTITIES.index, ("water", "oil_temperature", "composite"))
