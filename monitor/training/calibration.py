"""Fits the fusion weights and the candidate threshold to held-out predictions."""

from itertools import product

import numpy as np
from msgspec.structs import replace

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import FAULTS
from monitor.inference.diagnosis.fusion import compute_zone_votes, pool_probabilities
from monitor.inference.models.model import Calibration
from monitor.training.samples import LabelledSamples

MIN_SAMPLES_PER_FAULT = 5  # a fault type with fewer is left to the classic methods
_TARGET_COVERAGE = 0.9
_LEARNER_WEIGHT_GRID = np.arange(1, 41) / 20
_ZONES_WEIGHT_GRID = np.arange(21) / 20


def compute_log_loss(probabilities: Floats, labels: Bools) -> float:
    """Return the mean of −ln(p), where p is the sum of a row's `probabilities` over its true classes in `labels`."""
    return float(-np.log((probabilities * labels[:, : len(FAULTS)]).sum(axis=1)).mean())


def fit_calibration(learner_probabilities: Floats, fault_samples: LabelledSamples) -> tuple[Calibration, Floats]:
    """Return the calibration with the lowest log loss on `fault_samples`, and the fused probabilities that it gives.

    `learner_probabilities` (samples, FAULTS) must come from models that were not trained on those samples.
    """
    zone_votes = compute_zone_votes(fault_samples.ppm)
    labels = fault_samples.labels[:, : len(FAULTS)]
    untrained_faults = tuple(np.array(FAULTS)[labels.sum(axis=0) < MIN_SAMPLES_PER_FAULT].tolist())
    grid = (
        Calibration(learner_weight, zones_weight, untrained_faults=untrained_faults)
        for learner_weight, zones_weight in product(_LEARNER_WEIGHT_GRID.tolist(), _ZONES_WEIGHT_GRID.tolist())
    )

    def compute_fused_loss(calibration: Calibration) -> float:
        return compute_log_loss(pool_probabilities(learner_probabilities, zone_votes, calibration), labels)

    best_calibration = min(grid, key=compute_fused_loss)
    fused_probabilities = pool_probabilities(learner_probabilities, zone_votes, best_calibration)
    threshold = _fit_candidate_threshold(fused_probabilities, labels, fault_samples.compute_sample_weights())
    return replace(best_calibration, candidate_threshold=threshold), fused_probabilities


def _fit_candidate_threshold(probabilities: Floats, labels: Bools, sample_weights: Floats) -> float:
    """Return the probability threshold at which the candidates include the true class in 90 % of the samples.

    One threshold for all classes gives the smallest sets for a given coverage (Sadinle, Lei and Wasserman, 2019).
    """
    true_class_probabilities = (probabilities * labels).max(axis=1)
    # The most probable class is a candidate at any threshold, and no other class can have more than 0.5.
    max_thresholds = np.where(true_class_probabilities == probabilities.max(axis=1), 0.5, true_class_probabilities)
    return float(np.quantile(max_thresholds, 1 - _TARGET_COVERAGE, weights=sample_weights, method="inverted_cdf"))
