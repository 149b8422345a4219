"""Labelled samples, and their division into cross-validation folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.domain.arrays import Bools, Floats, Integers
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES
from monitor.errors import UserError

TRAINING_ONLY_FOLD = -1  # the fold index of samples that are never tested


@dataclass(frozen=True)
class LabelledSamples:
    """Samples with their true classes, one row each. Index it with a mask to get a subset."""

    ppm: Floats
    labels: Bools  # one column for each of CLASSES; if several are set, any one of them is correct
    source_indices: Integers

    def __len__(self) -> int:
        return len(self.ppm)

    def __getitem__(self, row_mask: Bools) -> LabelledSamples:
        return LabelledSamples(self.ppm[row_mask], self.labels[row_mask], self.source_indices[row_mask])

    @property
    def has_fault(self) -> Bools:
        """By sample: its label is not "N"."""
        return ~self.labels[:, len(FAULTS)]

    def compute_sample_weights(self) -> Floats:
        """Return n^(−1/4) for each sample, where n is the size of its source, so that no source dominates."""
        return np.bincount(self.source_indices).astype(np.float64)[self.source_indices] ** -0.25

    def group_duplicates(self) -> Integers:
        """Return a group index for each sample, shared by the samples whose fault gases agree to about 1 %.

        Public data sets copy from each other with different rounding, and with 0.001 in place of 0.
        """
        rounded_log_ppm = np.log1p(self.ppm[:, : len(FAULT_GASES)]).round(2)
        return np.unique(rounded_log_ppm, axis=0, return_inverse=True)[1].ravel()


def assign_random_folds(samples: LabelledSamples, fold_count: int, rng: np.random.Generator) -> Integers:
    """Return a fold index below `fold_count` for each of `samples`, stratified by label. Duplicates share a fold."""
    group_indices = samples.group_duplicates()
    _, first_row_indices = np.unique(group_indices, return_index=True)
    group_count = len(first_row_indices)
    if group_count < 2 * fold_count:
        raise UserError(f"{fold_count} folds need at least {2 * fold_count} distinct samples, got {group_count}")
    group_order = np.lexsort((rng.random(group_count), *samples.labels[first_row_indices].T))
    fold_indices: Integers = np.argsort(group_order)[group_indices] % fold_count
    return fold_indices


def assign_source_folds(samples: LabelledSamples, fold_count: int) -> Integers:
    """Return a fold index below `fold_count` for each of `samples`, such that no source is split.

    The sources are assigned in order of decreasing size, each to the fold that is smallest at that point.
    """
    source_sizes = np.bincount(samples.source_indices)
    fold_by_source, fold_sizes = np.zeros(len(source_sizes), np.int64), np.zeros(fold_count)
    for source_index in np.argsort(-source_sizes, kind="stable"):
        fold_by_source[source_index] = fold_sizes.argmin()
        fold_sizes[fold_by_source[source_index]] += source_sizes[source_index]
    return fold_by_source[samples.source_indices]


def split_folds(samples: LabelledSamples, fold_indices: Integers) -> Iterator[tuple[Bools, Bools]]:
    """Yield the training mask and the test mask of each fold. Duplicates of a test row are excluded from training."""
    group_indices = samples.group_duplicates()
    for fold_index in np.unique(fold_indices[fold_indices != TRAINING_ONLY_FOLD]):
        test_mask = fold_indices == fold_index
        yield ~np.isin(group_indices, group_indices[test_mask]), test_mask
