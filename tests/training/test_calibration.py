"""Fitting of the fusion weights and the candidate threshold."""

import numpy as np
import pytest

from monitor.inference.diagnosis.fusion import compute_zone_votes
from monitor.inference.models.network import compute_softmax
from monitor.training.calibration import fit_calibration
from monitor.training.samples import LabelledSamples


def test_calibration_reduces_the_weight_of_an_overconfident_learner():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (1500, 6))
    labels = np.eye(7, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    samples = LabelledSamples(rng.lognormal(4, 1, (1500, 5)), labels, np.zeros(1500, int))
    calibration, fused_probabilities = fit_calibration(compute_softmax(1.5 * logits, axis=1), samples)
    assert calibration.learner_weight == pytest.approx(1 / 1.5, abs=0.08)
    assert calibration.zones_weight <= 0.05
    coverage = np.mean(fused_probabilities[labels[:, :6]] >= calibration.candidate_threshold)
    assert coverage == pytest.approx(0.9, abs=0.01)


def test_calibration_prefers_the_zone_votes_to_a_random_learner():
    rng = np.random.default_rng(0)
    ppm = rng.lognormal(4, 1.5, (300, 5))
    samples = LabelledSamples(ppm, np.eye(7, dtype=bool)[compute_zone_votes(ppm).argmax(axis=1)], np.zeros(300, int))
    calibration, _ = fit_calibration(rng.dirichlet(np.ones(6), 300), samples)
    assert calibration.zones_weight > 5 * calibration.learner_weight
