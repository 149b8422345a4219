"""Classification metrics, compared with manually calculated values."""

import numpy as np
import pytest

from monitor.training.scores import compute_scores
from tests.training.helpers import build_class_mask


def test_accuracy_requires_every_predicted_class_to_be_in_the_label():
    labels = build_class_mask("T1/T2", "D2", "D2", "PD", "T3", "N")
    scores = compute_scores(build_class_mask("T2", "D1/D2", "D2", "", "N", "N"), labels)
    assert (scores.fault_count, scores.accuracy, scores.family_accuracy) == (5, 40, 60)
    assert scores.confidence_interval == pytest.approx((11.76, 76.93), abs=0.01)
    assert scores.recall == {"PD": 0, "D2": 50, "T1/T2": 100, "T3": 0, "N": 100}
    assert scores.confusion_matrix["D2"] == [0, 0, 1, 0, 0, 0, 0, 1]


def test_brier_score_and_coverage_merge_the_classes_of_a_label():
    probabilities = np.array([[0, 0, 0, 0.3, 0.3, 0.4]])
    scores = compute_scores(build_class_mask("T3"), build_class_mask("T1/T2"), probabilities, probabilities > 0.2)
    assert (scores.brier_score, scores.coverage, scores.mean_candidate_count) == (0.32, 100, 3)
