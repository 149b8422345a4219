"""The ratio methods for mineral oil: Rogers, Doernenburg and IEC."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, CO, H2
from monitor.inference.methods.decision_table import ANY, DecisionTable, make_range
from monitor.inference.methods.findings import Findings, Outcome, require_fault_gases
from monitor.inference.methods.zones import get_zone_outcome
from monitor.normalization.ratios import GasPair, compute_ratios

# The ratios in the interval columns of the tables below.
_THREE_RATIOS = ((C2H2, C2H4), (CH4, H2), (C2H4, C2H6))
_FOUR_RATIOS = ((CH4, H2), (C2H6, CH4), (C2H4, C2H6), (C2H2, C2H4))
_DOERNENBURG_RATIOS = ((CH4, H2), (C2H2, C2H4), (C2H2, CH4), (C2H6, C2H2))
_NO_MATCH = Outcome(None, "the ratios match no case")

_ROGERS_TABLE = DecisionTable(
    [
        (Outcome("normal", "case 0: normal"), make_range(lt=0.1), make_range(ge=0.1, le=1), make_range(lt=1)),
        (
            Outcome("PD", "case 1: low-energy discharge or corona"),
            make_range(lt=0.1),
            make_range(lt=0.1),
            make_range(lt=1),
        ),
        (Outcome("D2", "case 2: arcing"), make_range(ge=0.1, le=3), make_range(ge=0.1, le=1), make_range(gt=3)),
        (
            Outcome("T1", "case 3: low-temperature thermal fault"),
            make_range(lt=0.1),
            make_range(ge=0.1, le=1),
            make_range(ge=1, le=3),
        ),
        (
            Outcome("T2", "case 4: thermal fault under 700 °C"),
            make_range(lt=0.1),
            make_range(gt=1),
            make_range(ge=1, le=3),
        ),
        (Outcome("T3", "case 5: thermal fault over 700 °C"), make_range(lt=0.1), make_range(gt=1), make_range(gt=3)),
    ],
    _NO_MATCH,
)

# Sources differ on values exactly at a limit. Here 0.1 belongs to the range below it; 0.5, 1 and 3 to the range above.
_UP_TO_01, _FROM_01_TO_1, _FROM_05_TO_3 = make_range(le=0.1), make_range(gt=0.1, lt=1), make_range(ge=0.5, lt=3)
_UNDER_05, _UNDER_1, _FROM_1_TO_3 = make_range(lt=0.5), make_range(lt=1), make_range(ge=1, lt=3)
_FROM_05, _FROM_1, _FROM_3 = make_range(ge=0.5), make_range(ge=1), make_range(ge=3)
_ROGERS_4_TABLE = DecisionTable(
    [
        (Outcome("normal", "normal ageing"), _FROM_01_TO_1, _UNDER_1, _UNDER_1, _UNDER_05),
        (Outcome("PD", "partial discharge"), _UP_TO_01, _UNDER_1, _UNDER_1, _UNDER_05),
        (Outcome("T1", "heating under 150 °C"), _FROM_1, _UNDER_1, _UNDER_1, _UNDER_05),
        (Outcome("T1", "heating of 150–200 °C"), _FROM_1, _FROM_1, _UNDER_1, _UNDER_05),
        (Outcome("T1", "heating of 200–300 °C"), _FROM_01_TO_1, _FROM_1, _UNDER_1, _UNDER_05),
        (Outcome("T2", "conductor overheating"), _FROM_01_TO_1, _UNDER_1, _FROM_1_TO_3, _UNDER_05),
        (Outcome("T2", "circulating current in windings"), _FROM_1_TO_3, _UNDER_1, _FROM_1_TO_3, _UNDER_05),
        (Outcome("T3", "current in core or tank, or hot joints"), _FROM_1_TO_3, _UNDER_1, _FROM_3, _UNDER_05),
        (Outcome("D1", "flashover without power follow-through"), _FROM_01_TO_1, _UNDER_1, _UNDER_1, _FROM_05_TO_3),
        (Outcome("D2", "persistent sparking to a floating part"), _FROM_01_TO_1, _UNDER_1, _FROM_3, _FROM_3),
        (Outcome("D2", "arc with power follow-through"), _FROM_01_TO_1, _UNDER_1, _FROM_1, _FROM_05),
        (Outcome("PD", "partial discharge with tracking"), _UP_TO_01, _UNDER_1, _UNDER_1, _FROM_05),
    ],
    _NO_MATCH,
)

_DOERNENBURG_TABLE = DecisionTable(
    [
        (
            Outcome("thermal", "thermal decomposition"),
            make_range(gt=1),
            make_range(lt=0.75),
            make_range(lt=0.3),
            make_range(gt=0.4),
        ),
        (Outcome("corona", "partial discharge"), make_range(lt=0.1), ANY, make_range(lt=0.3), make_range(gt=0.4)),
        (
            Outcome("arcing", "arcing"),
            make_range(gt=0.1, lt=1),
            make_range(gt=0.75),
            make_range(gt=0.3),
            make_range(lt=0.4),
        ),
    ],
    _NO_MATCH,
)
_DOERNENBURG_L1_PPM = np.array([100, 120, 65, 50, 1, 350])[:, None]  # H2, CH4, C2H6, C2H4, C2H2, CO

_IEC_60599_TABLE = DecisionTable(
    [
        (get_zone_outcome("PD"), ANY, make_range(lt=0.1), make_range(lt=0.2)),
        (
            Outcome("D1+D2", "discharge of low or high energy"),
            make_range(gt=1, le=2.5),
            make_range(ge=0.1, le=0.5),
            make_range(gt=2),
        ),
        (get_zone_outcome("D1"), make_range(gt=1), make_range(ge=0.1, le=0.5), make_range(gt=1)),
        (get_zone_outcome("D2"), make_range(ge=0.6, le=2.5), make_range(ge=0.1, le=1), make_range(gt=2)),
        (get_zone_outcome("T1"), ANY, make_range(gt=1), make_range(lt=1)),
        (get_zone_outcome("T2"), make_range(lt=0.1), make_range(gt=1), make_range(ge=1, le=4)),
        (get_zone_outcome("T3"), make_range(lt=0.2), make_range(gt=1), make_range(gt=4)),
    ],
    _NO_MATCH,
)

_IEC_1978_INTERVALS = (  # for each of _THREE_RATIOS, the intervals of the digits 0, 1 and 2
    (make_range(lt=0.1), make_range(ge=0.1, le=3), make_range(gt=3)),
    (make_range(ge=0.1, lt=1), make_range(lt=0.1), make_range(ge=1)),
    (make_range(lt=1), make_range(ge=1, le=3), make_range(gt=3)),
)
_IEC_1978_TABLE = DecisionTable(
    [
        (
            Outcome(code, f"code {digits}: {text}"),
            *(intervals[int(digit)] for intervals, digit in zip(_IEC_1978_INTERVALS, digits, strict=True)),
        )
        for digits, code, text in [
            ("000", "normal", "normal ageing"),
            ("010", "PD", "partial discharge of low density"),
            ("110", "PD", "partial discharge of high density"),
            ("102", "D2", "high-energy discharge"),
            ("101", "D1", "low-energy discharge"),
            ("201", "D1", "low-energy discharge"),
            ("202", "D1", "low-energy discharge"),
            ("001", "T1", "thermal fault under 150 °C"),
            ("020", "T1", "thermal fault of 150–300 °C"),
            ("021", "T2", "thermal fault of 300–700 °C"),
            ("022", "T3", "thermal fault over 700 °C"),
        ]
    ],
    _NO_MATCH,
)


def _classify_ratios(table: DecisionTable, ppm: Floats, gas_pairs: Sequence[GasPair]) -> Findings:
    ratios = compute_ratios(ppm, gas_pairs)
    findings = table.classify_values(ratios)
    is_undefined = findings.match_codes(None) & np.isnan(ratios.T).any(axis=0)
    return findings.exclude_rows(is_undefined, "both gases of a ratio are zero")


def classify_by_rogers(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by Rogers' ratios C2H2/C2H4, CH4/H2 and C2H4/C2H6 (IEEE C57.104-2019).

    The code is the fault type that corresponds to the standard's case, or "normal".
    """
    return require_fault_gases(_classify_ratios(_ROGERS_TABLE, ppm, _THREE_RATIOS), ppm)


def classify_by_rogers_4(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by Rogers' ratios CH4/H2, C2H6/CH4, C2H4/C2H6 and C2H2/C2H4 (the CEGB scheme)."""
    return require_fault_gases(_classify_ratios(_ROGERS_4_TABLE, ppm, _FOUR_RATIOS), ppm)


def classify_by_doernenburg(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by Doernenburg's CH4/H2, C2H2/C2H4, C2H2/CH4 and C2H6/C2H2 (IEEE C57.104-2008).

    The method applies only if H2, CH4, C2H4 or C2H2 exceeds twice its limit L1, a second gas exceeds its L1, and each
    ratio contains a gas that exceeds its L1.
    """
    l1_multiples = ppm.T[: CO + 1] / _DOERNENBURG_L1_PPM[: ppm.shape[1]]  # the CO column is optional
    exceeds_l1 = l1_multiples > 1
    is_faulty = (l1_multiples[[H2, CH4, C2H4, C2H2]] > 2).any(axis=0) & (exceeds_l1.sum(axis=0) > 1)
    has_significant_ratios = exceeds_l1[np.array(_DOERNENBURG_RATIOS)].any(axis=1).all(axis=0)
    findings = _classify_ratios(_DOERNENBURG_TABLE, ppm, _DOERNENBURG_RATIOS)
    findings = findings.exclude_rows(~(is_faulty & has_significant_ratios), "the gases are too low for its ratios")
    return require_fault_gases(findings, ppm)


def classify_by_iec_60599(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by C2H2/C2H4, CH4/H2 and C2H4/C2H6, with the main table of IEC 60599:2015.

    The code is "D1+D2" where the ranges of D1 and D2 overlap. T1 requires CH4/H2 > 1.
    """
    return require_fault_gases(_classify_ratios(_IEC_60599_TABLE, ppm, _THREE_RATIOS), ppm)


def classify_by_iec_599_1978(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by the three-digit ratio codes of IEC 599:1978, mapped to fault types."""
    return require_fault_gases(_classify_ratios(_IEC_1978_TABLE, ppm, _THREE_RATIOS), ppm)
