"""The models' input vectors, computed the same way in training and in diagnosis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, FAULT_GASES, H2
from monitor.normalization.centroids import compute_pentagon_centroid, compute_triangle_centroid
from monitor.normalization.ratios import GasPair, compute_ratios
from monitor.normalization.shares import compute_shares

# The nine input vectors of the ANN-PSO paper.
PublishedInputVector = Literal[
    "ppm", "percent", "doernenburg", "rogers", "iec", "triangle", "pentagon", "centroids", "rogers-doernenburg"
]
InputVector = Literal[PublishedInputVector, "log-ppm", "centroids-plus", "centroids-plus-amount"]
INPUT_VECTORS: tuple[InputVector, ...] = get_args(InputVector)
GasCount = Literal[5, 7]  # 5: the fault gases; 7: also CO and CO2

_FAULT_GAS_COUNT = len(FAULT_GASES)
_IEC_RATIOS = ((CH4, H2), (C2H2, C2H4), (C2H4, C2H6))
# Added to every percentage, so that a trace and a zero give similar inputs whatever the detection limit, and no ratio
# is infinite. Unlike an offset in ppm, it keeps the inputs independent of the total amount of gas.
_OFFSET_PERCENT = 0.1
# The thresholds at which the ratio methods change their result, and the ratio to which each applies.
_RATIO_THRESHOLDS = np.array([0.1, 1, 0.1, 1, 3, 1, 3])
_THRESHOLD_RATIOS = [(CH4, H2)] * 2 + [(C2H2, C2H4)] * 3 + [(C2H4, C2H6)] * 2
# Added to the total gas before its logarithm, so that a small increase is classified by its proportions only.
_TOTAL_OFFSET_PPM = 100.0


def _compute_offset_percent(ppm: Floats) -> Floats:
    return compute_shares(ppm, range(_FAULT_GAS_COUNT)) + _OFFSET_PERCENT


def _compute_ratio_features(ppm: Floats, extra_ratios: Sequence[GasPair] = ()) -> list[Floats]:
    return [compute_ratios(_compute_offset_percent(ppm), (*_IEC_RATIOS, *extra_ratios))]


def _compute_centroids(percent: Floats) -> list[Floats]:
    return [compute_triangle_centroid(percent), compute_pentagon_centroid(percent)]


def _compute_extended_features(ppm: Floats) -> list[Floats]:
    """Return both centroids, the percentages, their logarithms, and a smooth step at each ratio threshold."""
    percent = _compute_offset_percent(ppm)
    threshold_steps = np.tanh(3 * np.log(compute_ratios(percent, _THRESHOLD_RATIOS) / _RATIO_THRESHOLDS))
    return [*_compute_centroids(percent), percent, np.log(percent), threshold_steps]


def _compute_log_total(ppm: Floats) -> Floats:
    log_total: Floats = np.log(ppm.sum(axis=1, keepdims=True) + _TOTAL_OFFSET_PPM)
    return log_total


_FEATURE_FUNCTIONS: dict[InputVector, Callable[[Floats], Sequence[Floats]]] = {
    "ppm": lambda ppm: [ppm],
    "percent": lambda ppm: [_compute_offset_percent(ppm)],
    # As in the ANN-PSO paper. Doernenburg's own method uses C2H6/C2H2 in place of C2H4/C2H6.
    "doernenburg": partial(_compute_ratio_features, extra_ratios=[(C2H2, CH4)]),
    "rogers": partial(_compute_ratio_features, extra_ratios=[(C2H6, CH4)]),
    "iec": _compute_ratio_features,
    "triangle": lambda ppm: [compute_triangle_centroid(_compute_offset_percent(ppm))],
    "pentagon": lambda ppm: [compute_pentagon_centroid(_compute_offset_percent(ppm))],
    "centroids": lambda ppm: _compute_centroids(_compute_offset_percent(ppm)),
    "rogers-doernenburg": partial(_compute_ratio_features, extra_ratios=[(C2H2, CH4), (C2H6, CH4)]),
    "log-ppm": lambda ppm: [np.log1p(ppm)],
    "centroids-plus": _compute_extended_features,
    "centroids-plus-amount": lambda ppm: [*_compute_extended_features(ppm), _compute_log_total(ppm)],
}


def has_required_gases(ppm: Floats, gas_count: GasCount = 5) -> Bools:
    """Return, for each row of `ppm`, whether the first `gas_count` gases are measured and a fault gas is above 0."""
    is_complete: Bools = np.isfinite(ppm.T[:gas_count].sum(axis=0)) & (ppm.T[:_FAULT_GAS_COUNT].sum(axis=0) > 0)
    return is_complete


def compute_features(ppm: Floats, input_vector: InputVector, gas_count: GasCount) -> Floats:
    """Return `input_vector` as an array (features, samples). Each row of `ppm` must pass `has_required_gases`.

    With a `gas_count` of 7, CO and CO2 are appended: in ppm to the vector "ppm", and as log(1 + ppm) to the others.
    """
    fault_gas_features = _FEATURE_FUNCTIONS[input_vector](ppm[:, :_FAULT_GAS_COUNT])
    oxide_ppm = ppm[:, _FAULT_GAS_COUNT:gas_count]
    oxide_features = oxide_ppm if input_vector == "ppm" else np.log1p(oxide_ppm)
    return np.vstack([columns.T for columns in (*fault_gas_features, oxide_features)])


def compute_subset_features(subset_ppm: Floats) -> Floats:
    """Return the family model's inputs (2·gases, samples): the shares of `subset_ppm` (samples, gases) and their logs.

    The constants scale both to about ±2.
    """
    percent = compute_shares(subset_ppm, range(subset_ppm.shape[1])).T
    return np.vstack([percent / 25 - 1, np.log((percent + _OFFSET_PERCENT) / 100) / 2 + 1])
