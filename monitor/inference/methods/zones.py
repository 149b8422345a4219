"""The zones of the Duval triangles and pentagons: their meanings and their polygons."""

from typing import NamedTuple

from monitor.domain.faults import FAULT_NAMES
from monitor.inference.methods.findings import Outcome

type Point = tuple[float, float]

UNDETERMINED_ZONE = "ND"  # is drawn, but gives a sample no code
ZONE_NAMES = FAULT_NAMES | {
    "DT": "mixed thermal and electrical fault",
    "S": "stray gassing of the oil under 200 °C",
    "O": "overheating under 250 °C",
    "C": "hot spot that may have carbonised paper",
    "T3-H": "thermal fault over 700 °C, in the oil only",
    "N": "normal switching",
    "X1": "abnormal arcing, or a thermal fault starting",
    "X3": "coking under way, or abnormal heavy arcing",
}


class Zone(NamedTuple):
    """One polygon of a figure, with y upwards. The first vertex is not repeated. Zones can share a code."""

    code: str
    vertices: tuple[Point, ...]


def get_zone_outcome(code: str) -> Outcome:
    """Return the outcome for `code`, a key of ZONE_NAMES."""
    return Outcome(code, ZONE_NAMES[code])
