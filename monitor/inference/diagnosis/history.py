"""Deltas and rates between laboratory samples, as defined in IEEE C57.104-2019."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.arrays import Bools, Floats
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.timestamps import HOUR_S, YEAR_S

SPAN_TOLERANCE_MONTHS = 0.1  # a calendar month differs from a twelfth of a year by a day or more
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 3, 6
_MIN_SPAN_MONTHS, _MAX_SPAN_MONTHS = 4 - SPAN_TOLERANCE_MONTHS, 24 + SPAN_TOLERANCE_MONTHS
_MAX_MONITOR_CYCLE_S = 36 * HOUR_S


class LaboratoryTrend(NamedTuple):
    """Arrays with one row per sample and one column per trended gas; NaN where the history is insufficient."""

    deltas_ppm: Floats  # since the previous sample
    rates_ppm_per_year: Floats  # the least-squares slope of the latest 3 to 6 samples, if they span 4 to 24 months
    span_months: Floats  # of those samples


def create_empty_trend(sample_count: int) -> LaboratoryTrend:
    """Return a trend with `sample_count` rows of NaN."""
    return LaboratoryTrend(*np.full((len(LaboratoryTrend._fields), sample_count, len(TRENDED_GASES)), np.nan))


def compute_laboratory_trend(
    ppm: Floats, time_s: Floats, asset_indices: NDArray[np.integer]
) -> tuple[LaboratoryTrend, Bools]:
    """Return the trend of each row of `ppm`, and a mask of the rows that appear to come from an online monitor.

    A row is compared with the rows that have the same value in `asset_indices` and an earlier `time_s`. The rows may
    be in any order. Monitor rows get no trend, because sensor noise would always meet the standard's criterion of
    "any increase in C2H2".
    """
    trend, is_monitor_row = create_empty_trend(len(ppm)), np.zeros(len(ppm), bool)
    gas_ppm = ppm[:, : len(TRENDED_GASES)]
    row_indices = np.flatnonzero(np.isfinite(time_s) & ~np.isnan(gas_ppm).all(axis=1))
    if not len(row_indices):
        return trend, is_monitor_row
    row_indices = row_indices[np.lexsort((time_s[row_indices], asset_indices[row_indices]))]
    gas_ppm, time_s, asset_indices = gas_ppm[row_indices], time_s[row_indices], asset_indices[row_indices]

    # A series is the rows of one asset, and a group is the rows of a series that share a timestamp. Later rows are
    # compared with a group's maximum, so that the order of its rows does not matter.
    is_series_start = np.r_[True, asset_indices[1:] != asset_indices[:-1]]
    is_group_start = is_series_start | np.r_[True, time_s[1:] != time_s[:-1]]
    series_indices, group_indices = np.cumsum(is_series_start) - 1, np.cumsum(is_group_start) - 1
    group_start_indices = np.flatnonzero(is_group_start)
    group_ppm, group_time_s = np.fmax.reduceat(gas_ppm, group_start_indices), time_s[group_start_indices]
    is_monitor = _find_monitor_series(group_time_s, series_indices[group_start_indices])[series_indices]
    earlier_group_counts = np.where(is_monitor, 0, group_indices - group_indices[is_series_start][series_indices])

    changes_ppm, elapsed_months = [], []
    for lag in range(1, _MAX_SAMPLE_COUNT):
        lagged_indices = np.maximum(group_indices - lag, 0)
        has_lagged_group = (earlier_group_counts >= lag)[:, None]
        changes_ppm.append(np.where(has_lagged_group, gas_ppm - group_ppm[lagged_indices], np.nan))
        elapsed_months.append((time_s - group_time_s[lagged_indices])[:, None] * (12 / YEAR_S))

    # A gas that is missing from the previous group is compared with the latest group that has it.
    trend.deltas_ppm[row_indices] = reduce(_fill_missing_values, changes_ppm)
    rates_ppm_per_year, span_months = _fit_rates(np.array(changes_ppm), np.array(elapsed_months))
    trend.rates_ppm_per_year[row_indices] = rates_ppm_per_year
    trend.span_months[row_indices] = span_months
    is_monitor_row[row_indices] = is_monitor
    return trend, is_monitor_row


def _fill_missing_values(values: Floats, fallback_values: Floats) -> Floats:
    return np.where(np.isnan(values), fallback_values, values)


def _find_monitor_series(time_s: Floats, series_indices: NDArray[np.int64]) -> Bools:
    """Return, for each series, whether it has more times than a rate uses and most are a monitor cycle apart."""
    is_same_series = series_indices[1:] == series_indices[:-1]
    has_short_interval = np.r_[False, is_same_series & (np.diff(time_s) <= _MAX_MONITOR_CYCLE_S)]
    time_counts = np.bincount(series_indices)
    short_interval_counts = np.bincount(series_indices, has_short_interval)
    is_monitor: Bools = (time_counts > _MAX_SAMPLE_COUNT) & (2 * short_interval_counts > time_counts)
    return is_monitor


def _fit_rates(changes_ppm: Floats, elapsed_months: Floats) -> tuple[Floats, Floats]:
    """Return the least-squares slopes in ppm per year, and the months that their points span.

    The first axis of `changes_ppm` (y) and `elapsed_months` (x) is the lag; the sample itself is the point (0, 0).
    slope = (n·Σxy − Σx·Σy) / (n·Σx² − (Σx)²).
    """
    is_used = ~np.isnan(changes_ppm) & (elapsed_months <= _MAX_SPAN_MONTHS)
    x, y = elapsed_months * is_used, np.where(is_used, changes_ppm, 0)
    point_count, span_months, sum_x = is_used.sum(axis=0) + 1, x.max(axis=0), x.sum(axis=0)
    span_months[(point_count < _MIN_SAMPLE_COUNT) | (span_months < _MIN_SPAN_MONTHS)] = np.nan
    numerator = point_count * (x * y).sum(axis=0) - sum_x * y.sum(axis=0)
    denominator = np.where(np.isnan(span_months), np.nan, point_count * (x * x).sum(axis=0) - sum_x**2)
    return 12 * numerator / denominator, span_months
