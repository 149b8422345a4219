"""Trains the family model, and limits each of its networks to what held-out sources support."""

from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.domain.arrays import Floats, Integers
from monitor.domain.faults import DISCHARGE, FAMILIES, FAULTS
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.models.family_model import (
    FAMILY_MATRIX,
    GasSubset,
    SubsetNetwork,
    create_layout,
    get_gas_indices,
)
from monitor.normalization.features import compute_subset_features
from monitor.training.augmentation import build_training_set
from monitor.training.build import assign_folds
from monitor.training.config import PRESETS
from monitor.training.gradient import run_scaled_conjugate_gradient
from monitor.training.objective import NetworkLoss, draw_initial_weights
from monitor.training.samples import LabelledSamples, split_folds

# One gas has no proportions.
GAS_SUBSETS = tuple(
    gases for gas_count in range(2, len(FAULT_GASES) + 1) for gases in combinations(FAULT_GASES, gas_count)
)
# Selected by the log loss of H2, C2H4 and C2H2 on the held-out sources of the training pool.
_CONFIG = replace(
    PRESETS["shipped"].configs[0], class_balance=0.0, synthetic_weight=0.25, weight_decay=3e-4, max_iterations=200
)
_WEIGHT_DECIMAL_COUNT = 3
# A subset that reaches both on held-out sources separates the families, and names one for every sample.
_MIN_ACCURACY, _MIN_RECALL = 0.85, 0.6
# Any other subset names a family only from a minimum probability, and only if that reaches a minimum precision on
# held-out sources. The limits are stricter where an error can hide an arc.
_DISCHARGE_LIMITS, _NON_DISCHARGE_LIMITS = (0.7, 0.8), (0.9, 0.9)
_MIN_PREDICTION_COUNT = 30
# In an augmented sample whose subset is a smaller fraction of the five gases, the subset's proportions are noise.
_MIN_AUGMENTED_FRACTION = 0.2


class SubsetResult(NamedTuple):
    """A subset's network, and the held-out predictions that set its limits."""

    network: SubsetNetwork
    held_out_probabilities: Floats  # (faults, FAMILIES); NaN where the network names no family


def get_family_indices(samples: LabelledSamples) -> Integers:
    """Return the index into FAMILIES of the label of each of `samples`, which must all be faults."""
    family_indices: Integers = (samples.labels[:, : len(FAULTS)] @ FAMILY_MATRIX).argmax(axis=1)
    return family_indices


def train_subset_network(samples: LabelledSamples, gases: GasSubset, rng: np.random.Generator) -> SubsetResult:
    """Cross-validate a network for `gases` on `samples`, which must all be faults, and then train it on all of them."""
    subset_ppm = samples.ppm[:, get_gas_indices(gases)]
    has_gas = subset_ppm.any(axis=1)
    probabilities = np.full((len(samples), len(FAMILIES)), np.nan)
    for training_mask, test_mask in split_folds(samples, assign_folds(samples, rng)[0]):
        fold_network = _fit_network(samples[training_mask], gases, rng)
        probabilities[test_mask & has_gas] = fold_network.predict_probabilities(subset_ppm[test_mask & has_gas])
    min_probabilities = _select_min_probabilities(probabilities[has_gas], get_family_indices(samples)[has_gas], gases)
    network = replace(_fit_network(samples, gases, rng), min_probabilities=min_probabilities)
    return SubsetResult(network, network.mask_unsupported(probabilities))


def _fit_network(samples: LabelledSamples, gases: GasSubset, rng: np.random.Generator) -> SubsetNetwork:
    """Return a network without limits. The synthetic samples are labelled from all five gases, like the real ones."""
    ppm, fault_targets, sample_weights = build_training_set(samples, len(FAULTS), _CONFIG, rng)
    subset_ppm = ppm[:, get_gas_indices(gases)]
    min_subset_ppm = _MIN_AUGMENTED_FRACTION * ppm[:, : len(FAULT_GASES)].sum(axis=1)
    min_subset_ppm[: len(samples)] = 0  # the measured samples come first
    is_usable = subset_ppm.sum(axis=1) > min_subset_ppm
    layout = create_layout(len(gases))
    inputs = compute_subset_features(subset_ppm[is_usable]).astype(np.float32)
    targets = (fault_targets[is_usable] @ FAMILY_MATRIX).T
    objective = NetworkLoss(layout, inputs, targets, sample_weights[is_usable], _CONFIG.weight_decay)
    steps = run_scaled_conjugate_gradient(objective, draw_initial_weights(layout, 1, rng))
    weights, _ = next(islice(steps, _CONFIG.max_iterations, None))
    rounded_weights = tuple(weights[0].round(_WEIGHT_DECIMAL_COUNT).tolist())
    return SubsetNetwork(min_probabilities=dict.fromkeys(FAMILIES, 0.0), weights=rounded_weights)


def _select_min_probabilities(probabilities: Floats, true_indices: Integers, gases: GasSubset) -> dict[str, float]:
    """Return the minimum probability of each family that `gases` may name, given held-out `probabilities`."""
    predicted_indices = probabilities.argmax(axis=1)
    is_correct = predicted_indices == true_indices
    has_acetylene = "c2h2" in gases
    correct_counts = np.bincount(true_indices[is_correct], minlength=len(FAMILIES))
    recalls = correct_counts / np.maximum(np.bincount(true_indices, minlength=len(FAMILIES)), 1)
    if has_acetylene and is_correct.mean() >= _MIN_ACCURACY and recalls.min() >= _MIN_RECALL:
        return dict.fromkeys(FAMILIES, 0.0)

    min_probabilities = {}
    for family_index, family in enumerate(FAMILIES):
        min_probability, min_precision = _DISCHARGE_LIMITS if family == DISCHARGE else _NON_DISCHARGE_LIMITS
        outcomes = is_correct[probabilities[:, family_index] >= min_probability]
        is_reliable = len(outcomes) >= _MIN_PREDICTION_COUNT and outcomes.mean() >= min_precision
        if is_reliable and (has_acetylene or family != DISCHARGE):
            min_probabilities[family] = min_probability
    return min_probabilities
