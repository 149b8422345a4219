"""Builds a training set: the measured samples, noisy copies, and synthetic samples labelled by the classic methods."""

from typing import NamedTuple

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.diagnosis.fusion import compute_zone_votes
from monitor.training.config import TrainingConfig
from monitor.training.samples import LabelledSamples

_FAULT_GAS_COLUMNS = slice(len(FAULT_GASES))
_COPIES_PER_SAMPLE = 3
_MAX_COPY_COUNT = 4000  # a large data set already covers the input space densely
_MIN_SYNTHETIC_COUNT, _MAX_SYNTHETIC_COUNT = 500, 2500
_OFFSET_NOISE_FACTORS = np.array([1, 0.5, 0.5, 0.5, 0.15])  # by fault gas: monitors resolve H2 worst and C2H2 best
_SYNTHETIC_GAIN_NOISE = 0.8  # large enough to reach regions without measured samples


class TrainingSet(NamedTuple):
    """Samples with soft labels and weights, one row each."""

    ppm: Floats
    targets: Floats  # one probability per class
    sample_weights: Floats


def apply_gain_noise(ppm: Floats, standard_deviation: float, rng: np.random.Generator) -> Floats:
    """Return `ppm` with each value multiplied by exp(N(0, `standard_deviation`²))."""
    return ppm * np.exp(standard_deviation * rng.standard_normal(ppm.shape))


def build_training_set(
    samples: LabelledSamples, class_count: int, config: TrainingConfig, rng: np.random.Generator
) -> TrainingSet:
    """Weight and augment `samples` according to `config`. The targets cover the first `class_count` of CLASSES."""
    targets = samples.labels[:, :class_count] / samples.labels.sum(axis=1, keepdims=True)
    sample_weights = samples.compute_sample_weights()
    class_weights = np.maximum(sample_weights @ targets, 1) ** -config.class_balance
    sample_weights *= targets @ class_weights
    measured_set = TrainingSet(samples.ppm, targets, sample_weights / sample_weights.sum())

    training_set = measured_set
    if config.gain_noise or config.offset_noise:
        training_set = _concatenate_sets(measured_set, _create_noisy_copies(measured_set, config, rng))
        training_set.sample_weights[:] /= training_set.sample_weights.sum()
    if config.synthetic_weight:
        synthetic_set = _create_synthetic_samples(measured_set, config.synthetic_weight, rng)
        training_set = _concatenate_sets(training_set, synthetic_set)
    return training_set


def _concatenate_sets(*training_sets: TrainingSet) -> TrainingSet:
    return TrainingSet(*map(np.concatenate, zip(*training_sets, strict=True)))


def _create_noisy_copies(measured_set: TrainingSet, config: TrainingConfig, rng: np.random.Generator) -> TrainingSet:
    sample_count = len(measured_set.ppm)
    copy_count = min(_COPIES_PER_SAMPLE * sample_count, _MAX_COPY_COUNT)
    row_indices = np.resize(rng.permutation(sample_count), copy_count)
    ppm = apply_gain_noise(measured_set.ppm[row_indices], config.gain_noise, rng)
    # Offset noise simulates an increase near a monitor's resolution, where traces appear and minor gases vanish.
    gas_ppm = ppm[:, _FAULT_GAS_COLUMNS]
    noise_scale_ppm = config.offset_noise * gas_ppm.sum(axis=1, keepdims=True) * rng.random((copy_count, 1))
    gas_ppm[:] = np.maximum(gas_ppm + noise_scale_ppm * _OFFSET_NOISE_FACTORS * rng.standard_normal(gas_ppm.shape), 0)
    has_gas = gas_ppm.any(axis=1)
    row_indices = row_indices[has_gas]
    return TrainingSet(ppm[has_gas], measured_set.targets[row_indices], measured_set.sample_weights[row_indices])


def _create_synthetic_samples(measured_set: TrainingSet, total_weight: float, rng: np.random.Generator) -> TrainingSet:
    """Return samples scattered widely around `measured_set`, with the classic methods' votes as their targets."""
    sample_count = min(max(2 * len(measured_set.ppm), _MIN_SYNTHETIC_COUNT), _MAX_SYNTHETIC_COUNT)
    ppm = measured_set.ppm[rng.choice(len(measured_set.ppm), sample_count, p=measured_set.sample_weights)]
    # Gain noise would leave a zero unchanged.
    ppm[:, _FAULT_GAS_COLUMNS] += 1e-3 * ppm[:, _FAULT_GAS_COLUMNS].sum(axis=1, keepdims=True)
    ppm = apply_gain_noise(ppm, _SYNTHETIC_GAIN_NOISE, rng)
    # A quarter get random proportions, including zeros, because an increase often involves only one or two gases.
    randomised_ppm = ppm[: sample_count // 4, _FAULT_GAS_COLUMNS]
    proportions = rng.dirichlet(np.full(len(FAULT_GASES), 0.4), len(randomised_ppm))
    randomised_ppm[:] = randomised_ppm.sum(axis=1, keepdims=True) * np.where(proportions < 0.02, 0, proportions)
    zone_votes = compute_zone_votes(ppm)
    targets = np.pad(zone_votes, ((0, 0), (0, measured_set.targets.shape[1] - zone_votes.shape[1])))
    return TrainingSet(ppm, targets, np.full(sample_count, total_weight / sample_count))
