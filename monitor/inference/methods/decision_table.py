"""First-match tables of intervals, the form in which most methods are published."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.domain.arrays import Floats
from monitor.inference.methods.findings import Findings, Outcome, find_first_true

# A value within this relative error of a limit counts as equal to it: 0.3 / 3 is below 0.1 in floating point.
_RELATIVE_TOLERANCE = 1e-12
_NAN_SUBSTITUTE = -1.0  # ratios and percentages are never negative


class Interval(NamedTuple):
    """A closed interval of floats."""

    minimum: float
    maximum: float


ANY = Interval(_NAN_SUBSTITUTE, np.inf)  # the only interval that contains NaN


def make_range(*, gt: float | None = None, ge: float = 0, lt: float | None = None, le: float = np.inf) -> Interval:
    """Return the interval of values that are > `gt` (or ≥ `ge`) and < `lt` (or ≤ `le`), allowing for rounding."""
    lower_factor, upper_factor = 1 - _RELATIVE_TOLERANCE, 1 + _RELATIVE_TOLERANCE
    minimum = ge * lower_factor if gt is None else gt * upper_factor
    maximum = le * upper_factor if lt is None else lt * lower_factor
    return Interval(minimum, maximum)


class DecisionTable:
    """Rows of an outcome and one interval per variable. The first row whose intervals all match gives the result."""

    def __init__(self, rows: Sequence[tuple[Outcome, *tuple[Interval, ...]]], default: Outcome) -> None:
        self._outcomes = (*(row[0] for row in rows), default)
        self._minima, self._maxima = np.array([row[1:] for row in rows]).T[..., None]

    def classify_values(self, values: Floats) -> Findings:
        """Return the outcome for each row of `values` (samples, variables)."""
        values_by_variable = np.fmax(values.T, _NAN_SUBSTITUTE)[:, None]
        is_match = ((values_by_variable >= self._minima) & (values_by_variable <= self._maxima)).all(axis=0)
        return Findings(self._outcomes, find_first_true(is_match))
