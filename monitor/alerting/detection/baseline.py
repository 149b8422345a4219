"""The trusted readings of one monitor, against which each new sample is judged."""

from copy import deepcopy
from math import inf, nan

import numpy as np
from msgspec import Struct, field

from monitor.alerting.asset_limits import CHANNELS
from monitor.alerting.detection import parameters
from monitor.alerting.detection.channel import Channel
from monitor.alerting.detection.explanations import Comparison, is_clear_arc
from monitor.alerting.detection.history import LAST_MONTH_ROW, LAST_WEEK_ROW, LATEST_ROW, OLDEST_ROW, GasHistory
from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, CO
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY

ALL_CHANNELS = tuple(range(len(CHANNELS)))
_DROP_MEMORY_DAYS = 4 * parameters.REBOUND_DAYS  # by then, a rebound is 98% complete


class Baseline(Struct, array_like=True):
    """Times are in days since the first sample. Lists of ppm are by channel, with NaN where there is no value."""

    channels: list[Channel] = field(default_factory=lambda: [Channel.from_index(index) for index in ALL_CHANNELS])
    history: GasHistory = field(default_factory=GasHistory)
    now_days: float = 0.0
    start_days: float = 0.0  # of the latest restart of all channels
    sample_count: int = 0  # since then
    drop_days: float = -inf  # the time of the latest accepted drop or marked degassing
    removed_ppm: Floats | None = None  # by it, if it was a degassing
    former_history: GasHistory | None = None  # from before that drop, in case it was a failure after all
    dropped_channels: list[int] = []  # in that drop

    def compare_sample(self, ppm: list[float], history: GasHistory | None = None) -> Comparison:
        """Return the readings `ppm` beside the means of `history`, or else of this baseline."""
        history = history or self.history
        margins_ppm = [channel.margin_ppm for channel in self.channels]
        return Comparison(ppm, history.ppm[_select_reference_row(history, ppm[CO])].tolist(), margins_ppm)

    def is_without_oil(self, comparison: Comparison) -> bool:
        """Return whether CO is falling in `comparison`, and has collapsed to that of air in one or several drops."""
        if not comparison.ppm[CO] < parameters.DROP_RATIO * comparison.baseline_ppm[CO]:
            return False
        comparisons = comparison, self.compare_sample(comparison.ppm, self.former_history)
        return any(each.is_collapse(each.find_drops()) and each.is_without_oil() for each in comparisons)

    def get_measured_mask(self) -> list[bool]:
        """Return, by channel, whether there is a recent trusted reading."""
        return [not channel.is_absent(self.now_days) for channel in self.channels]

    def find_suspect_channels(self) -> list[int]:
        """Return the channels whose latest reading was absent, withheld, repeated or an unconfirmed jump."""
        return [
            index
            for index, channel in enumerate(self.channels)
            if channel.is_jump
            or (channel.reading_days < self.now_days and channel.has_been_read)
            or (channel.repeat_count and channel.is_repeating and channel.reading_ppm > 0)
        ]

    def has_acetylene_step(self) -> bool:
        """Return whether the latest sample confirmed a step of C2H2 that is an arc, whatever came before."""
        acetylene, carbon_monoxide = self.channels[C2H2], self.channels[CO]
        step_ppm = acetylene.rise_ppm - parameters.ESCALATION_RATE_FACTOR * acetylene.previous_rise_ppm
        if acetylene.reading_days < self.now_days or not is_clear_arc(
            step_ppm, acetylene.level_ppm - acetylene.rise_ppm
        ):
            return False
        former_ppm = (1 + RELATIVE_ACCURACY) * self.history.ppm.item(LAST_MONTH_ROW, C2H2)
        is_end_of_dip = carbon_monoxide.rise_ppm > carbon_monoxide.margin_ppm and acetylene.level_ppm < former_ppm
        return step_ppm >= acetylene.min_step_ppm and not is_end_of_dip

    def add_readings(self, ppm: list[float], interval_s: float) -> list[float]:
        """Add the trusted readings `ppm`, `interval_s` after the previous sample. Return them without outliers."""
        now_days = self.now_days
        filtered_ppm = [nan] * len(ppm)
        for index, channel in enumerate(self.channels):
            if (reading_ppm := ppm[index]) >= 0:
                if channel.level_ppm >= 0:
                    filtered_ppm[index] = channel.add_reading(reading_ppm, now_days)
                else:
                    self.restart_channel(index, reading_ppm)
        self.history.add_sample(filtered_ppm, now_days, interval_s)
        self.sample_count += 1
        if not self.has_recent_drop():
            self.removed_ppm = None
            if CO not in self.dropped_channels:  # without CO, a late return cannot be told from a fault
                self.former_history = None
        return filtered_ppm

    def has_recent_drop(self) -> bool:
        """Return whether the gas may still be rebounding from the latest drop."""
        return self.now_days - self.drop_days <= _DROP_MEMORY_DAYS

    def restart_channel(self, channel: int, level_ppm: float = nan) -> None:
        """Discard the history of `channel`, and continue from `level_ppm`, or else from its next reading."""
        state = self.channels[channel]
        if level_ppm >= 0:  # the noise of a much higher level, or of a failed sensor, no longer applies
            max_noise_ppm = parameters.PRIOR_NOISE_PPM[channel] + RELATIVE_ACCURACY * level_ppm
            state.learned_noise_ppm = min(state.learned_noise_ppm, max_noise_ppm)
        state.restart_level(level_ppm, self.now_days)
        self.history.restart_channel(channel, level_ppm, self.now_days)

    def restart_all_channels(self, *, keep_acetylene: bool) -> list[int]:
        """Continue from the next readings, and return the channels that restart."""
        channels = [channel for channel in ALL_CHANNELS if channel != C2H2 or not keep_acetylene]
        for channel in channels:
            self.restart_channel(channel)
        self.start_days, self.sample_count = self.now_days, 0
        return channels

    def record_degassing(self, comparison: Comparison) -> None:
        """Expect part of the gas that `comparison` shows to be removed, now or in a recent degassing, to return."""
        removed_ppm = np.fmax(np.subtract(comparison.baseline_ppm, comparison.ppm), 0.0)
        if self.removed_ppm is not None:
            removed_ppm += self.removed_ppm * np.exp((self.drop_days - self.now_days) / parameters.REBOUND_DAYS)
        self.removed_ppm, self.drop_days = removed_ppm, self.now_days

    def compute_rebound_ppm(self, start_days: Floats | float, end_days: Floats | float) -> Floats | float:
        """Return the gas that diffuses back from the paper between two times, after the latest degassing."""
        if self.removed_ppm is None:
            return 0.0
        start_factor, end_factor = (
            np.exp(np.minimum(self.drop_days - days, 0.0) / parameters.REBOUND_DAYS) for days in (start_days, end_days)
        )
        rebound_ppm: Floats = parameters.REBOUND_FRACTION * self.removed_ppm * (start_factor - end_factor)
        return rebound_ppm

    def record_drop(self, comparison: Comparison, channels: list[int], *, is_degassing: bool) -> None:
        """Keep the history from before the drop of `channels`, or from before the first of several close drops."""
        if self.former_history is None or self.now_days - self.drop_days > parameters.REBOUND_DAYS:
            reference_row = _select_reference_row(self.history, comparison.ppm[CO])
            self.former_history, self.dropped_channels = self.history.select_rows(reference_row, OLDEST_ROW), []
        self.dropped_channels = sorted({*self.dropped_channels, *channels})
        if is_degassing:
            self.record_degassing(comparison)
        elif self.removed_ppm is None:
            self.drop_days = self.now_days

    def restore_former_history(self, comparison: Comparison) -> list[int]:
        """If the gases that dropped have all jumped back, undo that drop. Return the channels that were restored.

        A return of C2H2 is no evidence, because an arc looks the same.
        """
        if self.former_history is None:
            return []
        former_ppm = self.former_history.ppm[LAST_WEEK_ROW].tolist()
        witnesses = {channel for channel in self.dropped_channels if channel != C2H2 and comparison.ppm[channel] >= 0}
        low_channels = comparison._replace(baseline_ppm=former_ppm).find_drops()
        levels_ppm = [channel.level_ppm for channel in self.channels]
        # A jump is a drop in reverse.
        jumped_channels = Comparison(levels_ppm, comparison.ppm, comparison.margins_ppm).find_drops()
        if witnesses.intersection(low_channels) or not witnesses.intersection(jumped_channels):
            return []
        return self.undo_drop(list(ALL_CHANNELS) if CO in witnesses else sorted(witnesses))

    def undo_drop(self, channels: list[int]) -> list[int]:
        """Return `channels` to their history from before the latest drop, if that is known. Return those restored."""
        if self.former_history is None:
            return []
        self.history.copy_channels(self.former_history, channels)
        for channel in channels:
            self.channels[channel].restart_level(self.history.ppm.item(LAST_WEEK_ROW, channel), self.now_days)
        self.former_history, self.removed_ppm, self.drop_days = None, None, -inf
        return channels

    def copy_before(self, time_days: float) -> Baseline | None:
        """Return a baseline at `time_days` with only the means that are older, or None if there are none."""
        is_older = np.fmax.reduce(self.history.days, axis=1) < time_days - parameters.MAX_ABSENCE_DAYS
        if not is_older.any():
            return None
        history = self.history.select_rows(int(is_older.argmax()), OLDEST_ROW)
        baseline = Baseline(deepcopy(self.channels), history, time_days, self.start_days, self.sample_count)
        if self.drop_days < time_days:
            baseline.drop_days, baseline.removed_ppm = self.drop_days, self.removed_ppm
        for channel, level_ppm in zip(baseline.channels, history.ppm[LATEST_ROW].tolist(), strict=True):
            channel.restart_level(level_ppm, time_days)
        return baseline


def _select_reference_row(history: GasHistory, co_ppm: float) -> int:
    """Return last week's row, or last month's if `co_ppm` is far below that, so that a gradual collapse is seen too."""
    last_week_ppm, last_month_ppm = history.ppm.item(LAST_WEEK_ROW, CO), history.ppm.item(LAST_MONTH_ROW, CO)
    has_faded = co_ppm < parameters.DROP_RATIO * last_month_ppm and last_week_ppm < last_month_ppm
    return LAST_MONTH_ROW if has_faded else LAST_WEEK_ROW
