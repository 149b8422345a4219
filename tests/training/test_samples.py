"""Assignment of samples to cross-validation folds."""

import numpy as np

from monitor.domain.faults import FAULTS
from monitor.training.samples import LabelledSamples, assign_random_folds, assign_source_folds, split_folds
from tests.training.helpers import build_class_mask


def test_random_folds_are_stratified_and_duplicates_never_cross_a_split():
    rng = np.random.default_rng(0)
    ppm = rng.lognormal(4, 1, (60, 5)).round() * [1, 1, 1, 1, 0]
    duplicate_ppm = ppm + np.array([0, 0, 0, 0, 0.001])
    samples = LabelledSamples(np.vstack([ppm, duplicate_ppm]), build_class_mask(*FAULTS * 20), np.repeat([0, 1], 60))
    fold_indices = assign_random_folds(samples, 5, rng)
    assert (fold_indices[:60] == fold_indices[60:]).all()
    for _, test_mask in split_folds(samples, fold_indices):
        assert (samples.labels[test_mask, :6].sum(axis=0) == 4).all()
    assert not any(training_mask.any() for training_mask, _ in split_folds(samples, assign_source_folds(samples, 5)))


def test_source_folds_are_balanced_and_split_no_source():
    source_indices = np.repeat(np.arange(8), np.arange(1, 9))
    samples = LabelledSamples(np.ones((36, 5)), build_class_mask(*["PD"] * 36), source_indices)
    fold_indices = assign_source_folds(samples, 4)
    assert np.bincount(fold_indices).tolist() == [9, 9, 9, 9]
    assert len(set(zip(source_indices, fold_indices, strict=True))) == 8
