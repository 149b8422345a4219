"""Classification metrics."""

import numpy as np
from msgspec import Struct, field

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import FAULTS
from monitor.inference.models.model import CLASSES

CONFUSION_COLUMNS = (*CLASSES, "other")  # "other": no class was predicted, or several
_FAMILIES = np.array([name[0] for name in CLASSES])  # partial discharge, discharge, thermal or normal
_IS_SAME_FAMILY = _FAMILIES[:, None] == _FAMILIES
_Z_95 = 1.96


class Scores(Struct, frozen=True, omit_defaults=True):
    """Metrics, with proportions in percent. Samples labelled N count only in `recall` and `confusion_matrix`.

    The encoded names are published by `evaluate --format jsonl`, and stored in a model's metadata.
    """

    fault_count: int = field(name="faults")
    accuracy: float
    confidence_interval: tuple[float, float] = field(name="interval")  # the 95 % Wilson interval of the accuracy
    family_accuracy: float = field(name="family")
    recall: dict[str, float]  # by label; a label such as T1/T2 has its own entry
    confusion_matrix: dict[str, list[int]] = field(name="confusion")  # by label: a count for each of CONFUSION_COLUMNS
    brier_score: float | None = field(default=None, name="error")
    coverage: float | None = field(default=None, name="covered")  # the true class is among the candidates
    mean_candidate_count: float | None = field(default=None, name="candidates")


def select_most_probable(probabilities: Floats) -> Bools:
    """Return a mask (samples, CLASSES) of the maximum in each row of `probabilities`."""
    predictions: Bools = probabilities.argmax(axis=1)[:, None] == np.arange(len(CLASSES))
    return predictions


def compute_scores(
    predictions: Bools,
    labels: Bools,
    probabilities: Floats | None = None,
    candidates: Bools | None = None,
    repeat_count: int = 1,
) -> Scores:
    """Score `predictions` against `labels`, both masks (samples, CLASSES).

    A prediction is correct if it has at least one class, and all its classes are in the label. `probabilities` gives
    the Brier score, and `candidates` the coverage. `repeat_count` is how often each sample occurs in the arrays;
    repeats do not narrow the confidence interval.
    """
    has_fault = ~labels[:, len(FAULTS)]
    predicted_class_counts = predictions.sum(axis=1)
    is_correct = (predicted_class_counts > 0) & np.all(predictions <= labels, axis=1)
    is_correct_family = (predicted_class_counts > 0) & np.all(predictions <= labels @ _IS_SAME_FAMILY, axis=1)
    column_indices = np.where(predicted_class_counts == 1, predictions.argmax(axis=1), len(CLASSES))
    masks_by_label = _group_rows_by_label(labels)

    brier_score = coverage = mean_candidate_count = None
    if probabilities is not None:
        brier_score = round(_compute_brier_score(_pad_classes(probabilities)[has_fault], labels[has_fault]), 4)
    if candidates is not None:
        coverage = _to_percent((_pad_classes(candidates) * labels)[has_fault].any(axis=1).mean())
        mean_candidate_count = round(float(candidates[has_fault].sum(axis=1).mean()), 3)
    fault_count = int(has_fault.sum()) // repeat_count
    accuracy = float(is_correct[has_fault].mean())
    return Scores(
        fault_count=fault_count,
        accuracy=_to_percent(accuracy),
        confidence_interval=_compute_wilson_interval(accuracy, fault_count),
        family_accuracy=_to_percent(is_correct_family[has_fault].mean()),
        recall={label: _to_percent(is_correct[mask].mean()) for label, mask in masks_by_label.items()},
        confusion_matrix={
            label: np.bincount(column_indices[mask], minlength=len(CONFUSION_COLUMNS)).tolist()
            for label, mask in masks_by_label.items()
        },
        brier_score=brier_score,
        coverage=coverage,
        mean_candidate_count=mean_candidate_count,
    )


def _group_rows_by_label(labels: Bools) -> dict[str, Bools]:
    """Return a row mask for each distinct label, such as "D1" or "T1/T2", in the order of CLASSES."""
    distinct_labels = sorted(np.unique(labels, axis=0), key=lambda label: np.flatnonzero(label).mean())
    return {"/".join(np.array(CLASSES)[label]): (labels == label).all(axis=1) for label in distinct_labels}


def _pad_classes(columns: Floats | Bools) -> Floats:
    """Return `columns` with a column of zeros for the class N, if it has none."""
    return np.pad(columns.astype(np.float64), ((0, 0), (0, len(CLASSES) - columns.shape[1])))


def _compute_brier_score(probabilities: Floats, labels: Bools) -> float:
    """Return the mean squared error of `probabilities`. The classes of a label such as T1/T2 count as one."""
    true_class_errors = np.square(1 - (probabilities * labels).sum(axis=1))
    other_class_errors = np.square(probabilities * ~labels).sum(axis=1)
    return float((true_class_errors + other_class_errors).mean())


def _compute_wilson_interval(proportion: float, sample_count: int) -> tuple[float, float]:
    """Return the 95 % Wilson score interval in percent: (p + k/2 ± √(k·p·(1 − p) + k²/4)) / (1 + k), k = z²/n."""
    k = _Z_95**2 / sample_count
    centre = proportion + k / 2
    half_width = np.sqrt(k * proportion * (1 - proportion) + k**2 / 4)
    return _to_percent((centre - half_width) / (1 + k)), _to_percent((centre + half_width) / (1 + k))


def _to_percent(proportion: float) -> float:
    return round(100 * float(proportion), 2)
