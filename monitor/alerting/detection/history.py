"""The bounded history of a monitor: exponentially weighted means of each gas, on time scales from hours to months.

The sample times are averaged like the values, so the increase from a slow mean to a fast one, divided by the lag
between them, is a rate even for uneven sampling. Such a pair of rows is a "scale".
"""

from functools import lru_cache
from math import ceil
from typing import Self

import numpy as np
from msgspec import Struct, field

from monitor.alerting.asset_limits import CHANNELS
from monitor.alerting.detection.parameters import MAX_ABSENCE_DAYS, TIME_CONSTANTS_DAYS
from monitor.domain.arrays import Floats
from monitor.domain.timestamps import DAY_S

# Row indices, named after the approximate age of the mean.
LATEST_ROW, HALF_DAY_ROW, TWO_DAY_ROW, LAST_WEEK_ROW, LAST_MONTH_ROW, OLDEST_ROW = 0, 2, 3, 4, 6, 7

# Scale i is row i minus row i + SCALE_ROW_OFFSET. The scales are named after their approximate lags.
SCALE_ROW_OFFSET = 3
FASTEST_SCALE, FOUR_DAY_SCALE, FORTNIGHT_SCALE, SIX_WEEK_SCALE, FOUR_MONTH_SCALE = range(5)

MIN_LAG_DAYS = 1e-9  # two rows with a smaller lag hold the same samples

_SHAPE = len(TIME_CONSTANTS_DAYS), len(CHANNELS)
_TIME_CONSTANTS_S = DAY_S * np.array(TIME_CONSTANTS_DAYS)[:, None]


@lru_cache(maxsize=256)
def _get_update_factors(interval_s: int, is_present: tuple[bool, ...]) -> tuple[Floats, Floats]:
    """Return the decay of each weight, and the weight of the new sample. An absent channel is left unchanged."""
    increments = np.ones(_SHAPE) * is_present
    return np.exp(-interval_s * increments / _TIME_CONSTANTS_S), increments


class GasHistory(Struct, array_like=True):
    """Arrays have one row per time constant and one column per channel. They are replaced, never modified."""

    means: Floats = field(default_factory=lambda: np.full((2, *_SHAPE), np.nan))  # ppm, then days; NaN if never read
    weights: Floats = field(default_factory=lambda: np.ones(_SHAPE))  # the effective number of samples

    @property
    def ppm(self) -> Floats:
        """The mean concentrations."""
        return self.means[0, ...]

    @property
    def days(self) -> Floats:
        """The mean sample times."""
        return self.means[1, ...]

    def add_sample(self, ppm: list[float], now_days: float, interval_s: float) -> None:
        """Add `ppm`, which is NaN for an absent channel, `interval_s` after the previous sample.

        A gap ages the means by at most MAX_ABSENCE_DAYS, so the gas after it is compared with the gas before it.
        """
        is_present = tuple([value == value for value in ppm])  # a NaN test that is faster than math.isnan
        decays, increments = _get_update_factors(ceil(min(max(interval_s, 1.0), MAX_ABSENCE_DAYS * DAY_S)), is_present)
        sample = np.array([value if value == value else 0.0 for value in ppm] + [now_days] * len(ppm)).reshape(2, 1, -1)
        self.weights = self.weights * decays + increments
        self.means = self.means + (sample - self.means) * (increments / self.weights)

    def compute_increases(self) -> Floats:
        """Return the increases in ppm and their lags in days, each by scale and channel."""
        return self.means[:, :-SCALE_ROW_OFFSET] - self.means[:, SCALE_ROW_OFFSET:]

    def restart_channel(self, channel: int, ppm: float, time_days: float) -> None:
        """Replace the history of `channel` with the one value `ppm` at `time_days`, or with nothing if that is NaN."""
        self.means, self.weights = self.means.copy(), self.weights.copy()
        self.means[:, :, channel], self.weights[:, channel] = [[ppm], [time_days if ppm >= 0 else np.nan]], 1.0

    def copy_channels(self, source: GasHistory, channels: list[int]) -> None:
        """Replace the history of `channels` with that of `source`."""
        is_copied = np.isin(np.arange(len(CHANNELS)), channels)
        self.means = np.where(is_copied, source.means, self.means)
        self.weights = np.where(is_copied, source.weights, self.weights)

    def get_row(self, row: int) -> Self:
        """Return a history that has only `row`."""
        return type(self)(self.means[:, row : row + 1], self.weights[row : row + 1])

    def select_rows(self, first_row: int, last_row: int) -> Self:
        """Return a history in which each row outside `first_row` to `last_row` is a copy of the nearest of those."""
        rows = np.arange(len(TIME_CONSTANTS_DAYS)).clip(first_row, last_row)
        return type(self)(self.means[:, rows], self.weights[rows])


def find_slowest_row(duration_days: float) -> int:
    """Return the slowest row that holds under 5% from before the last `duration_days`: three time constants."""
    return max(int(np.searchsorted(TIME_CONSTANTS_DAYS, duration_days / 3)) - 1, LATEST_ROW)
