"""Duval Triangles 1 to 5. Each is a decision table of percentages, from which its polygons are also derived."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, H2, QUANTITIES, QUANTITY_TABLE
from monitor.domain.transformer import Fluid
from monitor.inference.methods.decision_table import ANY, DecisionTable, Interval, make_range
from monitor.inference.methods.findings import Findings, Outcome, has_missing_gas
from monitor.inference.methods.ternary import TRIANGLE_VERTICES, convert_percent_to_xy, trace_zones
from monitor.inference.methods.zones import UNDETERMINED_ZONE, Zone, get_zone_outcome
from monitor.normalization.centroids import TRIANGLE_GASES
from monitor.normalization.shares import compute_shares

_UNDETERMINED_OUTCOME = Outcome(None, "in the zone that is not determined")
_MIN_TRIANGLE_2_PPM = 10


class Triangle:
    """A ternary diagram with sides of 100 and its bottom left vertex at the origin."""

    frame = tuple((x, y) for x, y in TRIANGLE_VERTICES.tolist())  # in the order of `gases`

    def __init__(
        self, gases: tuple[int, int, int], rows: Sequence[tuple[str, Interval, Interval, Interval]], default_zone: str
    ) -> None:
        """Each of `rows` has a zone code and an interval of percentages for each of `gases`. The first match wins."""
        self.gases = gases
        self._gas_labels = "{}, {} and {}".format(*(QUANTITY_TABLE[QUANTITIES[gas]].short_label for gas in gases))
        self._table = DecisionTable(
            [
                (_UNDETERMINED_OUTCOME if code == UNDETERMINED_ZONE else get_zone_outcome(code), *intervals)
                for code, *intervals in rows
            ],
            get_zone_outcome(default_zone),
        )

    def classify_samples(self, ppm: Floats) -> Findings:
        """Return the zone of each row of `ppm`."""
        percent = compute_shares(ppm, self.gases)
        return (
            self._table.classify_values(percent)
            .exclude_rows(np.isnan(percent[:, 0]), f"{self._gas_labels} are all zero")
            .exclude_rows(has_missing_gas(ppm, self.gases), f"needs {self._gas_labels}")
        )

    def compute_points(self, ppm: Floats) -> Floats:
        """Return the (x, y) of each row of `ppm` in the diagram; NaN if a gas is missing or all three are zero."""
        return convert_percent_to_xy(compute_shares(ppm, self.gases))

    @cached_property
    def zones(self) -> tuple[Zone, ...]:
        """The polygons of the zones, for drawing."""
        return trace_zones(self._table)


def _create_main_tank_triangle(d1_d2_percent: int, t1_t2_percent: int, t2_t3_percent: int) -> Triangle:
    """Return Triangle 1 or a Triangle 3, which differ only in the C2H4 percentages at three zone boundaries."""
    rows = [
        # zone, CH4, C2H4, C2H2
        ("PD", make_range(ge=98), ANY, ANY),
        ("T1", ANY, make_range(lt=t1_t2_percent), make_range(lt=4)),
        ("T2", ANY, make_range(lt=t2_t3_percent), make_range(lt=4)),
        ("T3", ANY, make_range(ge=t2_t3_percent), make_range(lt=15)),
        ("D1", ANY, make_range(lt=d1_d2_percent), make_range(ge=13)),
        ("D2", ANY, ANY, make_range(ge=29)),
        ("D2", ANY, make_range(lt=40), make_range(ge=13)),
    ]
    return Triangle(TRIANGLE_GASES, rows, default_zone="DT")


TRIANGLE_1 = _create_main_tank_triangle(23, 20, 50)
TRIANGLE_2 = Triangle(
    TRIANGLE_GASES,
    [
        ("X3", ANY, make_range(ge=23), make_range(ge=15)),
        ("T3", ANY, make_range(ge=50), ANY),
        ("T2", ANY, make_range(ge=23), ANY),
        ("X1", make_range(ge=19), ANY, ANY),
        ("N", make_range(ge=2), make_range(ge=6), ANY),
    ],
    default_zone="D1",
)
TRIANGLES_3: dict[Fluid, Triangle] = {
    "silicone": _create_main_tank_triangle(9, 16, 46),
    "synthetic-ester": _create_main_tank_triangle(26, 39, 68),
    "soybean-ester": _create_main_tank_triangle(25, 43, 63),
    "sunflower-ester": _create_main_tank_triangle(20, 52, 82),
}
TRIANGLES_3["natural-ester"] = TRIANGLES_3["soybean-ester"]  # none is published for rapeseed ester
TRIANGLE_4 = Triangle(
    (H2, CH4, C2H6),
    [
        ("PD", ANY, make_range(ge=2, le=15), make_range(le=1)),
        ("C", ANY, make_range(ge=36), make_range(le=24)),
        ("C", make_range(le=15), ANY, make_range(ge=24, le=30)),
        ("O", make_range(le=9), ANY, make_range(gt=30)),
        (UNDETERMINED_ZONE, ANY, ANY, make_range(ge=46)),
    ],
    default_zone="S",
)
TRIANGLE_5 = Triangle(
    (CH4, C2H4, C2H6),
    [
        ("PD", ANY, make_range(le=1), make_range(ge=2, le=15)),
        ("S", ANY, make_range(lt=10), make_range(gt=15, lt=54)),
        ("O", ANY, make_range(lt=10), ANY),
        ("T2", ANY, make_range(le=35), make_range(le=12)),
        (UNDETERMINED_ZONE, ANY, make_range(lt=35), make_range(ge=30)),
        ("C", ANY, make_range(lt=49), make_range(gt=12, lt=30)),
        ("C", ANY, make_range(le=70), make_range(gt=14, lt=30)),
    ],
    default_zone="T3",
)


def classify_by_triangle_1(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by its percentages of CH4, C2H4 and C2H2, for mineral oil.

    Points on a boundary follow IEEE C57.104-2019, Table 6. No zone means "healthy", so the result is meaningful only
    if the gas levels or rates indicate a fault.
    """
    return TRIANGLE_1.classify_samples(ppm)


def classify_by_triangle_2(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by CH4, C2H4 and C2H2, for a tap changer that arcs in oil (Duval, 2008)."""
    has_only_traces = (ppm[:, C2H4] < _MIN_TRIANGLE_2_PPM) & (ppm[:, C2H2] < _MIN_TRIANGLE_2_PPM)
    reason = f"C2H4 and C2H2 are both under {_MIN_TRIANGLE_2_PPM} ppm"
    return TRIANGLE_2.classify_samples(ppm).exclude_rows(has_only_traces, reason)


def classify_by_triangle_3(ppm: Floats, fluid: Fluid) -> Findings:
    """Classify each row of `ppm` by CH4, C2H4 and C2H2, for a `fluid` that is an ester or silicone (Duval, 2008)."""
    return TRIANGLES_3[fluid].classify_samples(ppm)


def classify_by_triangle_4(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by H2, CH4 and C2H6, for mineral oil (Duval's workbook, 2016).

    It refines a result of PD, T1 or T2 from Triangle 1.
    """
    return TRIANGLE_4.classify_samples(ppm)


def classify_by_triangle_5(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by CH4, C2H4 and C2H6, for mineral oil (Duval's workbook, 2016).

    It refines a result of T2 or T3 from Triangle 1.
    """
    return TRIANGLE_5.classify_samples(ppm)
