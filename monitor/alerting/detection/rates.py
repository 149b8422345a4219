"""The current rate of each gas, with its uncertainty. Every message and output takes its rates from here.

The slope between two adjacent rows of the history is an exponentially weighted regression. A slower pair is more
precise, but is biased if the rate has changed within its memory. So the rate is that of the slowest pair that, like
every faster one, agrees with the next slower pair.
"""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from monitor.alerting.asset_limits import CHANNELS, FAULT_CHANNELS
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.history import LATEST_ROW, MIN_LAG_DAYS, OLDEST_ROW, GasHistory
from monitor.domain.arrays import Floats

INTERVAL_SIGMAS = 2.0  # for a coverage of 95%
_FILTER_VARIANCE_FACTOR = 2.0  # the outlier filter holds a value for about two samples, which halves their number
_MIN_SPAN_DAYS = parameters.TIME_CONSTANTS_DAYS[1]  # a rate over a shorter history is mostly noise
# The fault gases share their source, so a change in one is a change in all. CO and CO2 each stand alone.
_IS_FAULT_CHANNEL = np.isin(np.arange(len(CHANNELS)), FAULT_CHANNELS)
_SHARED_CHANGES = (np.outer(_IS_FAULT_CHANNEL, _IS_FAULT_CHANNEL) | np.eye(len(CHANNELS), dtype=bool)).astype(float)


class RateInputs(NamedTuple):
    """A snapshot of a baseline. It is cheap to take, so that the rates of a whole batch are computed at once."""

    means: Floats
    weights: Floats
    channel_values: list[float]  # for each channel: noise, rounding, latest step and its duration; NaN if unmeasured

    @classmethod
    def from_baseline(cls, baseline: Baseline, history: GasHistory, *, is_current: bool) -> RateInputs:
        """Take the snapshot. A channel has a rate only if `is_current`, and the latest sample gave it a reading."""
        now_days = baseline.now_days if is_current else nan
        channel_values: list[float] = []
        for channel in baseline.channels:
            if channel.reading_days == now_days:
                step_ppm = channel.step_ppm if channel.step_ppm > channel.margin_ppm and not channel.is_jump else nan
                channel_values += channel.noise_ppm, channel.rounding_ppm, step_ppm, channel.step_days
            else:
                channel_values += nan, nan, nan, nan
        return cls(history.means, history.weights, channel_values)


class Rates(NamedTuple):
    """The last axis of each array is the channel. Both are NaN where there is no rate."""

    ppm_per_day: Floats
    uncertainty_ppm_per_day: Floats  # half of the 95% interval, excluding calibration error


def compute_rates(snapshots: Sequence[RateInputs]) -> Rates:
    """Return the rates of each of `snapshots`, one row each."""
    means, weights, channel_values = (np.array(arrays) for arrays in zip(*snapshots, strict=True))
    noise_ppm, rounding_ppm, step_ppm, step_days = channel_values.reshape(len(means), 1, -1, 4).transpose(3, 0, 1, 2)
    noise_ppm = np.maximum(noise_ppm, rounding_ppm)

    # The first candidate is a large, confirmed step between the last two readings: only it is unbiased at an onset.
    differences = means[:, :, :-1] - means[:, :, 1:]
    increases_ppm = np.concatenate([step_ppm, differences[:, 0]], axis=1)
    lags_days = np.concatenate([step_days, differences[:, 1]], axis=1)
    fast_weights, slow_weights = weights[:, :-1], weights[:, 1:]
    # The variance of the difference of two exponentially weighted means, in units of that of one reading.
    pair_variances = 1 / (2 * fast_weights - 1) + 1 / (2 * slow_weights - 1) - 2 / (fast_weights + slow_weights - 1)
    variances = np.concatenate(
        [np.full_like(step_ppm, 2.0), _FILTER_VARIANCE_FACTOR * np.maximum(pair_variances, 0.0)], axis=1
    )
    lags_days = np.where(lags_days > MIN_LAG_DAYS, lags_days, np.nan)
    slopes, sigmas = increases_ppm / lags_days, noise_ppm * np.sqrt(variances) / lags_days

    changes = np.abs(np.diff(slopes, axis=1, append=slopes[:, -1:]))
    has_changed = (changes > parameters.SIGNIFICANT_SIGMAS * sigmas) @ _SHARED_CHANGES > 0
    agreeing_counts = np.logical_and.accumulate(~has_changed, axis=1).sum(axis=1, keepdims=True)
    selected_indices = np.maximum(agreeing_counts - 1, np.isnan(step_ppm))
    slope, sigma, change = (np.take_along_axis(array, selected_indices, 1)[:, 0] for array in (slopes, sigmas, changes))
    has_rate = ~np.isnan(slope + sigma) & (means[:, 1, LATEST_ROW] - means[:, 1, OLDEST_ROW] >= _MIN_SPAN_DAYS)
    uncertainty = INTERVAL_SIGMAS * sigma + np.fmin(change, parameters.SIGNIFICANT_SIGMAS * sigma)
    return Rates(np.where(has_rate, slope, np.nan), np.where(has_rate, uncertainty, np.nan))
