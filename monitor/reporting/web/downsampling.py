"""Reduces any number of samples to a fixed number of time buckets, preserving the extremes."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf, nextafter

import numpy as np
from msgspec import Struct

from monitor.domain.arrays import Floats, SampleColumns
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality, SampleOrigin
from monitor.normalization.quality import mask_unusable_values
from monitor.reporting.web.history import AssetHistory

BUCKET_COUNT = 500


class Window(Struct, frozen=True):
    """A closed interval of Unix time."""

    since_s: float
    until_s: float

    @property
    def duration_s(self) -> float:
        return self.until_s - self.since_s

    def to_percent(self, time_s: float) -> float:
        """Return the position of `time_s` in the window, clipped to 0..100."""
        return round(min(max(100 * (time_s - self.since_s) / self.duration_s, 0.0), 100.0), 2)

    def has_overlap(self, since_s: float, until_s: float | None) -> bool:
        """Return whether the window intersects `since_s`..`until_s`, where None is an open end."""
        return since_s <= self.until_s and (until_s is None or until_s >= self.since_s)

    def __contains__(self, time_s: float) -> bool:
        return self.since_s <= time_s <= self.until_s


class DownsampledSeries(Struct, frozen=True):
    """A row for each bucket that has samples, and a column for each quantity; NaN where no value is usable."""

    time_s: Floats
    minimum: Floats
    median: Floats
    maximum: Floats
    sustained_maximum: Floats  # by quantity: the highest level that three consecutive samples all reached
    sample_count: int
    invalid_sample_count: int  # samples with a value that was read but is unusable


def downsample_history(history: AssetHistory, origin: SampleOrigin, window: Window) -> DownsampledSeries:
    """Reduce the samples from `origin` within `window`, holding one bucket of `history` in memory at a time."""
    times_s, bucket_statistics = [], []
    sample_count = invalid_sample_count = 0
    sustained_maximum = np.full(len(QUANTITIES), np.nan)
    previous_values = np.empty((0, len(QUANTITIES)))  # the last two samples, since a peak can span buckets
    for samples in _read_buckets(history, origin, window):
        values = mask_unusable_values(samples.values, samples.quality)
        times_s.append((samples.time_s[0] + samples.time_s[-1]) / 2)
        bucket_statistics.append(compute_min_median_max(values))
        sample_count += len(values)
        invalid_sample_count += int((samples.quality.max(axis=1) > Quality.MISSING).sum())
        extended_values = np.concatenate([previous_values, values])
        sustained_maximum = np.fmax(sustained_maximum, _compute_sustained_maximum(extended_values))
        previous_values = extended_values[-2:]
    minimum, median, maximum = np.reshape(bucket_statistics, (-1, 3, len(QUANTITIES))).transpose(1, 0, 2)
    # For a quantity that is not in every sample, consecutive buckets count instead.
    sustained_medians = [_compute_sustained_maximum(column[~np.isnan(column)]) for column in median.T]
    sustained_maximum = np.fmax(sustained_maximum, sustained_medians)
    return DownsampledSeries(
        np.array(times_s), minimum, median, maximum, sustained_maximum, sample_count, invalid_sample_count
    )


def compute_min_median_max(values: Floats) -> Floats:
    """Return three rows: the minimum, median and maximum of each column of `values`, ignoring NaN."""
    if len(values) == 1:
        return values[[0, 0, 0]]
    last_indices = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)  # NaN sorts last
    row_indices = [np.zeros_like(last_indices), last_indices // 2, (last_indices + 1) // 2, last_indices]
    minimum, lower_median, upper_median, maximum = np.sort(values, axis=0)[row_indices, range(values.shape[1])]
    return np.array([minimum, (lower_median + upper_median) / 2, maximum])


def _read_buckets(history: AssetHistory, origin: SampleOrigin, window: Window) -> Iterator[SampleColumns]:
    if history.find_last_time(origin, window.until_s) < window.since_s:
        return
    edges_s = np.linspace(window.since_s, nextafter(window.until_s, inf), BUCKET_COUNT + 1).tolist()
    for start_s, end_s in pairwise(edges_s):
        if samples := history.read_samples(origin, start_s, nextafter(end_s, -inf)):
            yield samples


def _compute_sustained_maximum(values: Floats) -> Floats:
    rolling_minimum = np.minimum(np.minimum(values[:-2], values[1:-1]), values[2:])
    sustained_maximum: Floats = np.fmax.reduce(rolling_minimum, initial=np.nan)
    return sustained_maximum
