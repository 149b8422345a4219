"""An episode of gassing, from its confirmation until valid samples show that it has stopped."""

from typing import Self

import numpy as np
from msgspec import Struct

from monitor.alerting.asset_limits import TYPICAL_PPM_PER_DAY
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.detector import Detection
from monitor.alerting.detection.history import (
    FORTNIGHT_SCALE,
    HALF_DAY_ROW,
    LATEST_ROW,
    MIN_LAG_DAYS,
    OLDEST_ROW,
    SCALE_ROW_OFFSET,
    SIX_WEEK_SCALE,
    GasHistory,
    find_slowest_row,
)
from monitor.alerting.detection.scoring import Increases, measure_increases, measure_scales
from monitor.alerting.finding import FaultDiagnosis
from monitor.domain.arrays import Floats
from monitor.domain.faults import DISCHARGE
from monitor.domain.quantities import C2H2


class Episode(Struct, array_like=True):
    """Times are on the baseline's axis. Arrays have one column per channel, with NaN for an unmeasured one."""

    scale: int  # that detected it
    onset_days: float
    start: GasHistory  # one row: the gas before the onset
    callout_days: float  # of the latest confirmation
    history: GasHistory  # since then, so that only further gas can escalate the alarm
    last_rise: GasHistory  # one row: the gas at the latest significant rise
    warning_days: float  # since when operators have had the warning
    background_ppm_per_day: Floats | None = None  # from the earlier fault that this one was added to
    sample_count: int = 0  # since callout_days
    quiet_sample_count: int = 0  # valid minus invalid samples since last_rise
    rising_channels: list[int] = []
    diagnosis: FaultDiagnosis = FaultDiagnosis()
    increase_ppm: Floats | None = None  # as last reported, including `earlier_ppm`
    earlier_ppm: Floats | None = None  # generated before a restart of the baseline
    diagnosed_ppm: Floats | None = None  # the increase that was diagnosed
    has_acetylene_step: bool = False
    is_critical: bool = False
    is_deescalated: bool = False

    @classmethod
    def from_detection(cls, baseline: Baseline, detection: Detection, previous: Episode | None) -> Self:
        """Create the episode for `detection`. It replaces the `previous` one, in whose history it was found."""
        history, now_days = baseline.history if previous is None else previous.history, baseline.now_days
        episode = cls(
            scale=detection.scale,
            onset_days=detection.onset_days,
            start=history.get_row(detection.scale + SCALE_ROW_OFFSET),
            callout_days=now_days,
            history=baseline.history.select_rows(LATEST_ROW, min(detection.scale, HALF_DAY_ROW)),
            last_rise=baseline.history.get_row(HALF_DAY_ROW),
            warning_days=now_days,
            has_acetylene_step=detection.is_arc,
        )
        if previous is not None:
            episode.rising_channels, episode.diagnosis = previous.rising_channels, previous.diagnosis
            episode.is_critical = previous.is_critical
            if previous.diagnosis.family != DISCHARGE:  # a discharge is diagnosed on all of its gas
                episode.background_ppm_per_day = previous.compute_known_rates()[-1]
                episode.background_ppm_per_day[C2H2] = 0.0
        return episode

    def add_sample(self, baseline: Baseline, filtered_ppm: list[float], interval_s: float) -> Floats:
        """Add the latest sample of `baseline` to the history since the call-out. Return the known rates before it."""
        known_ppm_per_day = self.compute_known_rates()
        self.history.add_sample(filtered_ppm, baseline.now_days, interval_s)
        if new_channels := np.flatnonzero(np.isnan(self.history.ppm[LATEST_ROW]) & ~np.isnan(filtered_ppm)).tolist():
            self.follow_restart(baseline, new_channels, is_marked=False)
        self.sample_count += 1
        return known_ppm_per_day

    def has_rate_history(self, now_days: float) -> bool:
        """Return whether the history since the call-out, which the onset does not bias, is long enough for a rate."""
        min_age_days = max(self.callout_days - self.onset_days, parameters.TIME_CONSTANTS_DAYS[HALF_DAY_ROW])
        return self.sample_count > parameters.DEBOUNCE_SAMPLE_COUNT and now_days - self.callout_days > min_age_days

    def compute_known_rates(self) -> Floats:
        """Return the rates that the alarm has already reported, by scale: the mean since the call-out, or less."""
        ppm, lag_days = self.history.compute_increases()
        mean_ppm, mean_lag_days = self.history.means[:, OLDEST_ROW - 1] - self.history.means[:, OLDEST_ROW]
        mean_ppm_per_day = mean_ppm / np.maximum(mean_lag_days, MIN_LAG_DAYS)
        rates: Floats = np.fmax(np.minimum(ppm / np.maximum(lag_days, MIN_LAG_DAYS), mean_ppm_per_day), 0.0)
        return rates

    def follow_restart(self, baseline: Baseline, channels: list[int], *, is_marked: bool) -> None:
        """Continue from the new baseline of `channels`. Unless it `is_marked`, earlier new gas still counts."""
        latest = baseline.history.get_row(LATEST_ROW)
        self.history.copy_channels(baseline.history, channels)
        self.last_rise.copy_channels(latest, channels)
        is_higher = (latest.ppm[0] > self.start.ppm[0]).tolist()
        moved_channels = [channel for channel in channels if is_marked or not is_higher[channel]]
        self.start.copy_channels(latest, moved_channels)
        if self.increase_ppm is not None:
            is_moved = np.isin(np.arange(len(self.increase_ppm)), moved_channels)
            self.earlier_ppm = np.where(
                is_moved, np.nan_to_num(self.increase_ppm), 0.0 if self.earlier_ppm is None else self.earlier_ppm
            )
        self.background_ppm_per_day = None
        if set(channels) & set(self.rising_channels):
            self.quiet_sample_count = 0

    def measure_increase(self, baseline: Baseline) -> Increases:
        """Return the gas that this fault has generated: from the latest sample at first, and from a mean later."""
        row = min(max(self.scale, find_slowest_row(baseline.now_days - self.callout_days)), HALF_DAY_ROW)
        increase = measure_increases(baseline, self.start, baseline.history.get_row(row)).select_scale(0)
        if self.background_ppm_per_day is None:
            return increase
        return increase._replace(ppm=increase.ppm - self.background_ppm_per_day * increase.lag_days)

    def is_diagnosis_due(self, increase_ppm: Floats) -> bool:
        """Return whether `increase_ppm` has grown enough since the last diagnosis, in total or in C2H2."""
        if self.diagnosed_ppm is None:
            return True
        diagnosed_ppm = np.fmax(self.diagnosed_ppm[: C2H2 + 1], 0.0)
        growth_ppm = np.fmax(increase_ppm[: C2H2 + 1] - diagnosed_ppm, 0.0) / parameters.REDIAGNOSIS_FRACTION
        acetylene_ppm = max(diagnosed_ppm[C2H2], parameters.ARCING_PPM)
        return bool(growth_ppm.sum() > diagnosed_ppm.sum() or growth_ppm[C2H2] > acetylene_ppm)

    def has_stopped(self, baseline: Baseline, channel_mask: Floats, *, is_valid: bool) -> bool:
        """Count the latest sample, and return whether enough time and valid samples have shown no further rise."""
        latest = baseline.history.get_row(HALF_DAY_ROW)
        increase = measure_increases(baseline, self.last_rise, latest).select_scale(0)
        normal_ppm = parameters.SLOW_RATE_FRACTION * TYPICAL_PPM_PER_DAY * increase.lag_days
        if (increase.ppm * channel_mask > normal_ppm + parameters.SIGNIFICANT_SIGMAS * increase.noise_ppm).any():
            self.last_rise, self.quiet_sample_count = latest, 0
            return False
        self.quiet_sample_count = max(self.quiet_sample_count + (1 if is_valid else -1), 0)
        # A slow fault needs longer to show itself: about twice the lag of its scale.
        min_days, max_days = parameters.QUIET_DAYS_RANGE
        lag_days = parameters.TIME_CONSTANTS_DAYS[self.scale + SCALE_ROW_OFFSET]
        quiet_days = baseline.now_days - max(float(np.fmax.reduce(self.last_rise.days[0])), self.callout_days)
        return (
            is_valid
            and quiet_days >= min(max(2 * lag_days, min_days), max_days)
            and self.quiet_sample_count >= parameters.LEVEL_HOLD_SAMPLE_COUNT
        )

    def update_deescalation(self, baseline: Baseline, channel_mask: Floats, *, is_valid: bool, is_sent: bool) -> None:
        """Lower the warning once operators have had time to react and the rise is moderate, and restore it if not."""
        now_days = baseline.now_days
        if not (self.is_deescalated or is_sent):
            self.warning_days = now_days
        if now_days - self.warning_days < parameters.STABILITY_DAYS or not is_valid:
            return
        scale = FORTNIGHT_SCALE if self.scale < SIX_WEEK_SCALE else SIX_WEEK_SCALE
        increase = measure_scales(baseline, baseline.history).select_scale(scale)
        max_factor = parameters.DEESCALATION_RATE_FACTORS[self.is_deescalated]
        limits_ppm = max_factor * TYPICAL_PPM_PER_DAY * np.maximum(increase.lag_days, MIN_LAG_DAYS)
        is_fast = bool(((increase.ppm - increase.noise_ppm) * channel_mask > limits_ppm).any())
        if is_fast and self.is_deescalated:
            self.warning_days = now_days
        self.is_deescalated = not is_fast
