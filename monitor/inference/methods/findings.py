"""The result type of every method: one outcome per sample, stored as an index into the possible outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.arrays import Bools, Floats
from monitor.domain.quantities import FAULT_GASES

type Indices = NDArray[np.uint8]


class Outcome(NamedTuple):
    """One possible result of a method."""

    code: str | None  # None: the method gives no result
    text: str  # the meaning of the code, or the reason that there is none


class Findings(NamedTuple):
    """One method's result for each sample."""

    outcomes: tuple[Outcome, ...]
    outcome_indices: Indices  # by sample: an index into `outcomes`

    @property
    def codes(self) -> NDArray[np.object_]:
        """Each sample's code, or None."""
        codes: NDArray[np.object_] = np.array([outcome.code for outcome in self.outcomes], object)[self.outcome_indices]
        return codes

    @property
    def texts(self) -> NDArray[np.object_]:
        """The meaning of each sample's code, or the reason that it has none."""
        texts: NDArray[np.object_] = np.array([outcome.text for outcome in self.outcomes], object)[self.outcome_indices]
        return texts

    def outcome(self, row: int) -> Outcome:
        """Return the code and the text of the sample with the index `row`."""
        return self.outcomes[self.outcome_indices.item(row)]

    def match_codes(self, *codes: str | None) -> Bools:
        """Return, for each sample, whether its code is one of `codes`."""
        return np.array([outcome.code in codes for outcome in self.outcomes]).take(self.outcome_indices)

    def exclude_rows(self, is_excluded: Bools, reason: str) -> Findings:
        """Return a copy in which the samples marked by `is_excluded` have no code, and `reason` as their text."""
        reason_index = np.uint8(len(self.outcomes))
        outcome_indices = np.maximum(self.outcome_indices, is_excluded * reason_index)
        return Findings((*self.outcomes, Outcome(None, reason)), outcome_indices)


def create_empty_findings(sample_count: int, reason: str) -> Findings:
    """Return findings in which all `sample_count` samples have no code, and `reason` as their text."""
    return Findings((Outcome(None, reason),), np.zeros(sample_count, np.uint8))


def find_first_true(conditions: Bools) -> Indices:
    """Return each sample's first true row of `conditions` (conditions, samples), or the row count if none is true."""
    condition_count = len(conditions)
    # Several times faster than argmax along the first axis.
    priorities = np.arange(condition_count, 0, -1, dtype=np.uint8)[:, None]
    first_indices: Indices = condition_count - (conditions * priorities).max(axis=0)
    return first_indices


def select_first_match(*cases: tuple[Outcome, Bools], default: Outcome) -> Findings:
    """Give each sample the outcome of the first of `cases` whose mask is true for it, or else `default`."""
    outcomes, conditions = zip(*cases, strict=True)
    return Findings((*outcomes, default), find_first_true(np.array(conditions)))


def has_any_in_row(mask: Bools) -> Bools:
    """Return `mask.any(axis=1)`, computed much faster for many rows and few columns."""
    has_any: Bools = np.logical_or.reduce(np.ascontiguousarray(mask.T))
    return has_any


def has_missing_gas(ppm: Floats, gas_indices: Sequence[int]) -> Bools:
    """Return, for each row of `ppm`, whether one of the columns `gas_indices` is NaN."""
    return has_any_in_row(np.isnan(ppm[:, list(gas_indices)]))


def require_fault_gases(findings: Findings, ppm: Floats) -> Findings:
    """Return `findings` with no code for the rows of `ppm` that lack one of the five fault gases."""
    return findings.exclude_rows(has_missing_gas(ppm, range(len(FAULT_GASES))), "needs all five fault gases")
