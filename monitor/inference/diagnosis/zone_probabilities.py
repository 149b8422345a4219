"""Fault probabilities from a triangle's zone alone: for three-gas monitors, other fluids and tap changers."""

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import FAULTS
from monitor.inference.methods.findings import Findings

_COVERAGE = 0.9
# The percentage of each of FAULTS among the labelled mineral-oil faults in each zone of Triangle 1 (docs/methods.md).
PERCENT_BY_ZONE = {
    "PD": (79, 1, 0, 12, 8, 0),
    "D1": (1, 82, 16, 0, 0, 0),
    "D2": (1, 18, 80, 0, 0, 0),
    "DT": (4, 42, 29, 9, 11, 4),
    "T1": (39, 2, 0, 55, 3, 1),
    "T2": (6, 3, 1, 19, 45, 26),
    "T3": (1, 2, 1, 6, 10, 79),
    # There is no labelled data for Triangle 2. These two rows are estimates from Duval's description of the zones.
    "X1": (0, 60, 0, 40, 0, 0),
    "X3": (0, 0, 30, 0, 30, 40),
}


def _select_candidates(probabilities: Floats) -> Bools:
    """Return a mask of the smallest set of fault types whose `probabilities` sum to at least _COVERAGE."""
    higher_probability_sums: Floats = (probabilities > probabilities[:, None]) @ probabilities
    return higher_probability_sums < _COVERAGE


_PROBABILITIES_BY_ZONE = {zone: np.array(percent) / sum(percent) for zone, percent in PERCENT_BY_ZONE.items()}
_CANDIDATES_BY_ZONE = {zone: _select_candidates(row) for zone, row in _PROBABILITIES_BY_ZONE.items()}
_NO_PROBABILITIES = np.full(len(FAULTS), np.nan)
_NO_CANDIDATES = np.zeros(len(FAULTS), bool)


def get_zone_probabilities(triangle_findings: Findings) -> Floats:
    """Return the probabilities (samples, FAULTS) for `triangle_findings`; NaN for no zone or for normal switching."""
    rows_by_outcome = [
        _PROBABILITIES_BY_ZONE.get(code or "", _NO_PROBABILITIES) for code, _ in triangle_findings.outcomes
    ]
    return np.array(rows_by_outcome).take(triangle_findings.outcome_indices, axis=0)


def get_zone_candidates(triangle_findings: Findings) -> Bools:
    """Return a mask (samples, FAULTS) of the fault types that cover 90 % of each zone in `triangle_findings`."""
    rows_by_outcome = [_CANDIDATES_BY_ZONE.get(code or "", _NO_CANDIDATES) for code, _ in triangle_findings.outcomes]
    return np.array(rows_by_outcome).take(triangle_findings.outcome_indices, axis=0)
