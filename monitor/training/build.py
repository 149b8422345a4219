"""Builds a finished model: selects a configuration and calibrates by cross-validation, then trains on all samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.domain.arrays import Floats, Integers
from monitor.domain.faults import FAULTS
from monitor.inference.diagnosis.fusion import select_candidates
from monitor.training.calibration import compute_log_loss, fit_calibration
from monitor.training.config import TrainingConfig
from monitor.training.fit import FitResult, ProgressCallback, fit_model, prefix_progress
from monitor.training.samples import LabelledSamples, assign_random_folds, assign_source_folds, split_folds
from monitor.training.scores import Scores, compute_scores, select_most_probable

_FOLD_COUNT = 5
_MIN_SOURCE_FOLD_COUNT = 3
_MIN_TRAINING_FRACTION = 0.25  # of the faults, in every fold of whole sources


class BuildResult(NamedTuple):
    """A calibrated model with its cross-validated scores."""

    fit_result: FitResult
    config: TrainingConfig  # the selected one
    fold_description: str
    learner_scores: Scores
    verdict_scores: Scores  # after fusion with the classic methods


def build_model(
    samples: LabelledSamples, configs: Sequence[TrainingConfig], rng: np.random.Generator, on_progress: ProgressCallback
) -> BuildResult:
    """Train and calibrate a model on `samples`, with the one of `configs` that has the lowest held-out log loss."""
    fold_indices, fold_description = assign_folds(samples, rng)
    fault_samples = samples[samples.has_fault]

    def predict_held_out(config: TrainingConfig, stage: str) -> tuple[Floats, Floats]:
        """Return the probabilities of CLASSES for all samples, and those of FAULTS for the faulty samples."""
        class_probabilities, fault_probabilities = np.zeros(samples.labels.shape), np.zeros((len(samples), len(FAULTS)))
        for fold_number, (training_mask, test_mask) in enumerate(split_folds(samples, fold_indices), 1):
            on_fold_progress = prefix_progress(on_progress, f"{stage}, fold {fold_number}")
            model = fit_model(samples[training_mask], config, rng, on_fold_progress).model
            ppm = samples.ppm[test_mask]
            class_probabilities[test_mask, : len(model.classes)] = model.predict_probabilities(ppm, include_normal=True)
            fault_probabilities[test_mask] = model.predict_probabilities(ppm)
        return class_probabilities, fault_probabilities[samples.has_fault]

    def estimate_loss(config: TrainingConfig) -> float:
        # Gradient steps alone rank the configurations as well as a swarm does, in a fraction of the time.
        fast_config = replace(config, particle_count=0, member_count=min(config.member_count, 3))
        _, fault_probabilities = predict_held_out(fast_config, f"trying configuration {configs.index(config) + 1}")
        _, fused_probabilities = fit_calibration(fault_probabilities, fault_samples)
        return compute_log_loss(fused_probabilities, fault_samples.labels)

    config = configs[0] if len(configs) == 1 else min(configs, key=estimate_loss)
    class_probabilities, fault_probabilities = predict_held_out(config, "cross-validating")
    calibration, fused_probabilities = fit_calibration(fault_probabilities, fault_samples)
    fit_result = fit_model(samples, config, rng, prefix_progress(on_progress, "training on all samples"))
    model = replace(fit_result.model, calibration=calibration)

    is_scored = samples.has_fault | model.has_normal_class
    class_probabilities = class_probabilities[is_scored]
    learner_scores = compute_scores(
        select_most_probable(class_probabilities), samples.labels[is_scored], class_probabilities
    )
    candidates = select_candidates(fused_probabilities, model)
    verdict_scores = compute_scores(
        select_most_probable(fused_probabilities), fault_samples.labels, fused_probabilities, candidates
    )
    return BuildResult(fit_result._replace(model=model), config, fold_description, learner_scores, verdict_scores)


def assign_folds(samples: LabelledSamples, rng: np.random.Generator) -> tuple[Integers, str]:
    """Return the fold indices and their description.

    Folds of whole sources best predict the accuracy on another utility's data, so they are used if they leave enough
    samples for training.
    """
    fold_indices = assign_source_folds(samples, _FOLD_COUNT)
    fault_counts = [
        (training_mask & samples.has_fault).sum() for training_mask, _ in split_folds(samples, fold_indices)
    ]
    min_fault_count = _MIN_TRAINING_FRACTION * samples.has_fault.sum()
    if len(fault_counts) >= _MIN_SOURCE_FOLD_COUNT and min(fault_counts) >= min_fault_count:
        return fold_indices, f"{len(fault_counts)} folds of whole sources"
    return assign_random_folds(samples, _FOLD_COUNT, rng), f"{_FOLD_COUNT} random folds"
