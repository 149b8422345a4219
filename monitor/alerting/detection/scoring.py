"""Scores increases of gas against their noise, and finds the explanation that fits them best."""

from typing import NamedTuple

import numpy as np

from monitor.alerting.asset_limits import CHANNELS, COMPOSITE_CHANNEL, FAULT_CHANNELS, TYPICAL_PPM_PER_DAY
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.explanations import is_clear_arc
from monitor.alerting.detection.history import SCALE_ROW_OFFSET, GasHistory
from monitor.alerting.detection.parameters import FAULT_PATTERNS, SIGNIFICANT_SIGMAS, THRESHOLD_SIGMAS
from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, CH4, CO, CO2, H2

SCALE_COUNT = len(parameters.SCALE_WEIGHTS)
_WANDER_LAG_DAYS = 10.0  # the lag that WANDER_FRACTIONS refers to
_WANDER_FRACTIONS = np.array(parameters.WANDER_FRACTIONS)
_AGEING_PPM_PER_DAY = parameters.AGEING_FRACTION * np.nan_to_num(TYPICAL_PPM_PER_DAY, posinf=0.0)
_SCALE_WEIGHTS = np.array(parameters.SCALE_WEIGHTS)[:, None]
_HYDROCARBONS = slice(CH4, C2H2 + 1)

# One column per pattern, with partial discharge first. A composite sensor responds mainly to H2.
_PATTERNS = np.zeros((len(CHANNELS), len(FAULT_PATTERNS)))
_PATTERNS[: C2H2 + 1] = np.array([fractions for _, fractions in FAULT_PATTERNS]).T
_PATTERNS[COMPOSITE_CHANNEL] = _PATTERNS[H2]
_PATTERN_THRESHOLDS = np.array([THRESHOLD_SIGMAS[explanation] for explanation, _ in FAULT_PATTERNS]) ** 2
MIN_THRESHOLD = min(THRESHOLD_SIGMAS.values()) ** 2


class Increases(NamedTuple):
    """Increases of gas. The last axis of each array is the channel, and an unmeasured one is NaN."""

    ppm: Floats
    lag_days: Floats
    start_ppm: Floats  # the level that each increase started from
    noise_ppm: Floats  # the sigma that the monitor's noise and drift give it
    sigma_ppm: Floats  # with the wander of the level and normal ageing too

    def select_scale(self, scale: int) -> Increases:
        """Return the increases on one scale."""
        return Increases(*(array[scale] for array in self))

    def has_clear_arc(self) -> bool:
        """Return whether the increase of C2H2, on one scale, is an arc whatever the noise."""
        return is_clear_arc(self.ppm[C2H2], self.start_ppm[C2H2])


def measure_increases(
    baseline: Baseline, start: GasHistory, end: GasHistory, *, is_settling: bool = False
) -> Increases:
    """Return the increases from the rows of `start` to those of `end`, less the rebound after a degassing."""
    ppm, lag_days = np.where(baseline.get_measured_mask(), end.means - start.means, np.nan)
    lag_days = np.maximum(lag_days, 0.0)
    learned_ppm, present_ppm, level_ppm, floor_ppm = np.array(
        [
            (
                channel.learned_noise_ppm + channel.prior_noise_ppm,
                channel.noise_ppm,
                channel.level_ppm,
                channel.floor_ppm,
            )
            for channel in baseline.channels
        ]
    ).T
    # With no rise the gas would still be at its start, so the noise that goes with a higher level does not count.
    white_noise_ppm = np.maximum(learned_ppm, present_ppm * np.minimum(start.ppm / (level_ppm + floor_ppm), 1.0))
    # The mean of an exponentially weighted row holds 1 / (2 * weight - 1) of the variance of one reading.
    white_fraction = 1 / (2 * end.weights - 1) + 1 / (2 * start.weights - 1)
    noise_variance = white_fraction * (parameters.NOISE_FACTOR * white_noise_ppm) ** 2 + floor_ppm**2
    relative_variance = _WANDER_FRACTIONS**2 * np.sqrt(lag_days / _WANDER_LAG_DAYS)
    if is_settling:
        relative_variance += parameters.SETTLING_FRACTION**2
    variance = noise_variance + relative_variance * start.ppm**2 + (_AGEING_PPM_PER_DAY * lag_days) ** 2
    ppm -= baseline.compute_rebound_ppm(start.days, end.days)
    return Increases(ppm, lag_days, start.ppm, np.sqrt(noise_variance), np.sqrt(variance))


def measure_scales(baseline: Baseline, history: GasHistory, *, is_settling: bool = False) -> Increases:
    """Return the increases of `history` on each scale."""
    start, end = (
        GasHistory(history.means[:, rows], history.weights[rows])
        for rows in (slice(SCALE_ROW_OFFSET, None), slice(-SCALE_ROW_OFFSET))
    )
    return measure_increases(baseline, start, end, is_settling=is_settling)


def subtract_gain_change(increases: Increases) -> Floats:
    """Return the increases less the percentage by which both CO and CO2 have risen, by scale.

    A drift of the analyser's sensitivity, or a change of oil temperature, raises every gas in that proportion. So that
    this cannot hide an arc, C2H2 is corrected only as far as it has been below its oldest level.
    """
    oxides = slice(CO, CO2 + 1)
    oxide_ppm = increases.start_ppm[:, oxides] + SIGNIFICANT_SIGMAS * increases.noise_ppm[:, oxides]
    gain_change = np.fmax(np.fmin.reduce(increases.ppm[:, oxides] / oxide_ppm, axis=-1, keepdims=True), 0.0)
    correction_ppm = np.minimum(gain_change, parameters.GAIN_RATIO - 1) * increases.start_ppm  # more is no drift
    acetylene_ppm = increases.start_ppm[:, C2H2]
    correction_ppm[:, C2H2] = np.clip(acetylene_ppm[-1] - acetylene_ppm, 0.0, correction_ppm[:, C2H2])
    correction_ppm[:, oxides] = 0.0
    corrected_ppm: Floats = increases.ppm - correction_ppm
    return corrected_ppm


def compute_score_weights(increases: Increases, channel_mask: Floats) -> Floats:
    """Return the weighted inverse variances by scale and channel: 0 for an unmeasured gas or one not in the mask."""
    weights: Floats = np.fmax(_SCALE_WEIGHTS * channel_mask / increases.sigma_ppm[:SCALE_COUNT] ** 2, 0.0)
    return weights


def score_patterns(excess_ppm: Floats, weights: Floats) -> Floats:
    """Return the evidence of gassing on each scale, as a squared score over its threshold. Above 1 confirms it.

    Each fault pattern is a matched filter. A pattern does not count if one hydrocarbon alone fits much better, as in
    an outlier or carry-over, or if partial discharge fits at least as well. C2H2 alone also counts.
    """
    weighted_ppm = excess_ppm * weights
    projections = np.maximum(weighted_ppm @ _PATTERNS, 0.0)
    scores = projections**2 / np.maximum(weights @ _PATTERNS**2, np.finfo(float).tiny)
    if not weights[:, _HYDROCARBONS].any():  # nothing can corroborate hydrogen, and it must reveal every fault
        hydrogen_evidence: Floats = scores[:, 0] / THRESHOLD_SIGMAS["hydrogen-monitor"] ** 2
        return hydrogen_evidence
    gas_scores = np.maximum(weighted_ppm, 0.0) * excess_ppm
    is_best_fit = scores >= parameters.MIN_PATTERN_FRACTION * gas_scores[:, _HYDROCARBONS].max(axis=1, keepdims=True)
    is_best_fit[:, 1:] &= scores[:, 1:] > scores[:, :1]
    pattern_evidence = (is_best_fit * scores / _PATTERN_THRESHOLDS).max(axis=1)
    evidence: Floats = np.maximum(pattern_evidence, gas_scores[:, C2H2] / THRESHOLD_SIGMAS["single-gas"] ** 2)
    return evidence


def score_single_gases(excess_ppm: Floats, weights: Floats) -> Floats:
    """Return the evidence on each scale that any one fault gas is rising, in the unit of `score_patterns`."""
    scores = np.maximum(excess_ppm[:, FAULT_CHANNELS], 0.0) ** 2 * weights[:, FAULT_CHANNELS]
    evidence: Floats = scores.max(axis=1) / THRESHOLD_SIGMAS["single-gas"] ** 2
    return evidence
