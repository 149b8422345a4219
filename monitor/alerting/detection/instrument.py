"""The state of the instrument: decides which readings describe the oil, and when the baseline restarts."""

from enum import StrEnum
from math import inf, isnan, nan

from msgspec import Struct

from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import ALL_CHANNELS, Baseline
from monitor.alerting.detection.channel import Channel
from monitor.alerting.detection.explanations import Comparison, is_placeholder
from monitor.alerting.detection.history import LAST_WEEK_ROW, LATEST_ROW, find_slowest_row
from monitor.alerting.detection.parameters import HOLD_DAYS, RECOVERY_DAYS
from monitor.domain.events import InstrumentState, Maintenance
from monitor.domain.quantities import C2H2, CO, H2
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY

MAX_PENDING_MARK_COUNT = 4


class Failure(StrEnum):
    """The reason that a whole sample is withheld. Each value is the cause of an alarm."""

    NO_OIL = "no-oil-sample"
    GAIN = "gain-error"
    PLACEHOLDER = "bad-data"


class Drop(Struct, array_like=True):
    """A fall of one gas that is withheld until it has lasted."""

    start_days: float
    first_ppm: float
    min_ppm: float = inf
    sample_count: int = 0


class Restart(Struct, frozen=True):
    """A change of the baseline."""

    channels: list[int]
    changed_channels: list[int] = []  # those of them that caused it
    is_marked: bool = False  # by an operator
    audit_note: str | None = None  # if the change belongs in the audit trail
    age_days: float = 0.0  # since the drop that caused it began


class Screening(Struct, frozen=True, gc=False):
    """The result for one sample."""

    trusted_ppm: list[float]  # by channel; NaN where the reading is absent or withheld
    is_withheld: bool = False  # the sample as a whole is not trusted
    restart: Restart | None = None


class Instrument(Struct, array_like=True):
    """Screens each sample against the baseline, which a failure leaves unchanged. Times are on the baseline's axis."""

    failure: Failure | None = None
    failed_co_ppm: float = nan  # follows CO downwards, with a lag, during a gain error
    low_acetylene_days: float = 0.0  # the latest time in a failure at which C2H2 showed no arc
    recovery_end_days: float = RECOVERY_DAYS
    drops: dict[int, Drop] = {}  # by channel
    pending_marks: list[tuple[Maintenance, float]] = []  # with the time of the work; applied by the first later sample

    def get_state(self, baseline: Baseline) -> InstrumentState:
        """Return the state after the latest sample."""
        if self.failure:
            return "failing"
        if self.is_recovering(baseline.now_days):
            return "recovering"
        return "rebaselined" if baseline.has_recent_drop() else "healthy"

    def is_recovering(self, now_days: float) -> bool:
        """Return whether the monitor may still be settling after a start, a mark, a warm-up or a failure."""
        return now_days < self.recovery_end_days

    def start_recovery(self, now_days: float) -> None:
        """End any failure, and allow for settling from `now_days`."""
        self.failure, self.recovery_end_days = None, now_days + RECOVERY_DAYS

    def is_dead(self, channel: int, now_days: float) -> bool:
        """Return whether `channel` has dropped from more than a trace to exactly 0, and stayed there."""
        drop = self.drops.get(channel)
        return drop is not None and drop.min_ppm == 0 and now_days - drop.start_days > RECOVERY_DAYS

    def add_mark(self, baseline: Baseline, maintenance: Maintenance, performed_days: float) -> None:
        """Queue `maintenance` for the first sample at or after `performed_days`."""
        if maintenance == "degassed" and self.failure == Failure.NO_OIL:  # the operator has explained the collapse
            baseline.restart_channel(CO)
        self.pending_marks = [*self.pending_marks, (maintenance, performed_days)][-MAX_PENDING_MARK_COUNT:]

    def screen_sample(
        self, baseline: Baseline, ppm: list[float], level_start_days: float, *, may_be_placeholder: bool
    ) -> Screening:
        """Explain the readings `ppm`, and restart `baseline` if that is needed.

        `level_start_days` is the latest time at which the gas changed abruptly. With `may_be_placeholder`, a sample
        whose gases are all equal is a failed read.
        """
        if may_be_placeholder and is_placeholder(ppm):
            self.failure, self.drops = Failure.PLACEHOLDER, {}
            return Screening([nan] * len(ppm), is_withheld=True)
        comparison = baseline.compare_sample(ppm)
        dropped_channels = comparison.find_drops()
        is_collapse = comparison.is_collapse(dropped_channels)
        is_without_oil = baseline.is_without_oil(comparison)
        if self.pending_marks and (restart := self._apply_mark(baseline, comparison, is_without_oil=is_without_oil)):
            return Screening(ppm, restart=restart)
        if is_without_oil:
            self.failure, self.drops = Failure.NO_OIL, {}
            if CO in baseline.dropped_channels and baseline.now_days - baseline.drop_days < parameters.REBOUND_DAYS:
                baseline.undo_drop(list(ALL_CHANNELS))  # it was the start of this failure
            return self._withhold_sample(baseline, baseline.compare_sample(ppm))
        if restored_channels := baseline.restore_former_history(comparison):
            self.start_recovery(baseline.now_days)
            screening = self.screen_sample(baseline, ppm, level_start_days, may_be_placeholder=may_be_placeholder)
            restart = Restart(restored_channels, baseline.dropped_channels, audit_note="recovery")
            return Screening(screening.trusted_ppm, screening.is_withheld, restart)
        has_co_risen = ppm[CO] > (1 + RELATIVE_ACCURACY) * comparison.baseline_ppm[CO]
        if has_co_risen and (oxide_screening := self._screen_oxide_rise(baseline, comparison)):
            return oxide_screening
        if self.failure and not is_collapse and not (isnan(ppm[CO]) and self.failure != Failure.PLACEHOLDER):
            self.start_recovery(baseline.now_days)
        if (dropped_channels or self.drops) and (
            restart := self._hold_drops(baseline, comparison, dropped_channels, level_start_days)
        ):
            return Screening(ppm, restart=restart)
        if is_collapse:
            return self._withhold_sample(baseline, comparison)
        if dropped_channels:
            return Screening([nan if channel in dropped_channels else value for channel, value in enumerate(ppm)])
        return Screening(ppm)

    def _withhold_sample(self, baseline: Baseline, comparison: Comparison) -> Screening:
        """Withhold the sample, except for a rise of C2H2 or H2 that the failure does not explain."""
        trusted_ppm, has_gain_error = [nan] * len(comparison.ppm), self.failure == Failure.GAIN
        if not (is_arc := comparison.shows_arc(has_gain_error=has_gain_error)):
            self.low_acetylene_days = baseline.now_days
        elif has_gain_error and comparison.does_hydrogen_refute_arc():  # a gain error makes C2H2 erratic, not lasting
            is_arc = baseline.now_days - self.low_acetylene_days > HOLD_DAYS
        is_trusted_by_channel = {
            C2H2: is_arc,
            H2: comparison.shows_hydrogen_fault(has_gain_error=has_gain_error),
        }
        for channel, is_trusted in is_trusted_by_channel.items():
            if is_trusted:
                trusted_ppm[channel] = comparison.ppm[channel]
            elif not isnan(comparison.ppm[channel]):
                baseline.channels[channel].discard_unconfirmed_reading()
        return Screening(trusted_ppm, is_withheld=True)

    def _screen_oxide_rise(self, baseline: Baseline, comparison: Comparison) -> Screening | None:
        """Screen a sample in which CO has risen abruptly. Return None if the instrument is not the cause."""
        co_ppm, history, now_days = comparison.ppm[CO], baseline.history, baseline.now_days
        age_days = now_days - history.days.item(LAST_WEEK_ROW, CO)
        is_gain_error = comparison.is_gain_error(age_days)
        if is_gain_error and self.failure != Failure.GAIN:
            is_gain_error = not comparison.does_hydrogen_refute_gain(age_days)
        is_baseline_new = baseline.sample_count < parameters.LEVEL_HOLD_SAMPLE_COUNT
        if comparison.is_first_with_oil() or (is_gain_error and is_baseline_new):  # the baseline was wrong
            self.start_recovery(now_days)
            return Screening(comparison.ppm, restart=Restart(baseline.restart_all_channels(keep_acetylene=True)))
        if not (self.failure == Failure.GAIN or self.is_recovering(now_days) or baseline.channels[CO].is_jump):
            self.failed_co_ppm = nan
        # A gain error is one step, which then stays or decays. Gas that goes on rising is real.
        is_step = co_ppm > parameters.GAIN_RATIO * baseline.channels[CO].level_ppm
        is_rising = co_ppm > (1 + RELATIVE_ACCURACY) * self.failed_co_ppm + comparison.margins_ppm[CO]
        is_decaying = co_ppm < self.failed_co_ppm and comparison.is_within_gain(parameters.GAIN_SPREAD_FACTOR)
        if not ((is_gain_error and is_step and not is_rising) or is_decaying):
            return None
        if isnan(self.failed_co_ppm):
            self.failed_co_ppm, self.low_acetylene_days = co_ppm, now_days
        self.failed_co_ppm += min(co_ppm - self.failed_co_ppm, 0.0) / history.weights.item(LAST_WEEK_ROW, CO)
        self.failure, self.drops = Failure.GAIN, {}
        return self._withhold_sample(baseline, comparison)

    def _hold_drops(
        self, baseline: Baseline, comparison: Comparison, dropped_channels: list[int], level_start_days: float
    ) -> Restart | None:
        """Time the drops. Accept all once one has lasted for HOLD_DAYS, or for as long as the level that it left."""
        ppm, now_days = comparison.ppm, baseline.now_days
        self.drops = {channel: drop for channel, drop in self.drops.items() if isnan(ppm[channel])} | {
            channel: self.drops.get(channel) or Drop(now_days, ppm[channel]) for channel in dropped_channels
        }
        start_times_days = []
        for channel in dropped_channels:
            drop = self.drops[channel]
            # Only during a failure, whose alarm shows that the samples are still withheld.
            if self.failure and channel == CO and ppm[CO] > drop.first_ppm + comparison.margins_ppm[CO]:
                self.drops = {index: Drop(now_days, ppm[index]) for index in dropped_channels}  # it is returning
                return None
            drop.sample_count, drop.min_ppm = drop.sample_count + 1, min(drop.min_ppm, ppm[channel])
            trace_ppm = parameters.TRACE_PPM_FACTOR * parameters.PRIOR_NOISE_PPM[channel]
            if (
                drop.sample_count >= parameters.DEBOUNCE_SAMPLE_COUNT
                and now_days - drop.start_days >= min(HOLD_DAYS, drop.start_days - level_start_days)
                and (ppm[channel] > 0 or comparison.baseline_ppm[channel] < trace_ppm)
            ):
                start_times_days.append(drop.start_days)
        if not start_times_days:
            return None
        start_days = min(start_times_days)
        is_degassing, channels = comparison.is_degassing(dropped_channels), dropped_channels
        audit_note = None
        if start_days - level_start_days >= HOLD_DAYS:  # otherwise the higher level was a transient
            audit_note = "degassing" if is_degassing else "recalibration"
            baseline.record_drop(comparison, dropped_channels, is_degassing=is_degassing)
        if is_degassing:
            channels = sorted({*dropped_channels, *baseline.restart_all_channels(keep_acetylene=True)})
            self.failure = None
        for channel in dropped_channels:
            # The minimum for C2H2, so that an arc during the hold does not become part of the new baseline.
            baseline.restart_channel(channel, self.drops[channel].min_ppm if channel == C2H2 else nan)
        self.drops = {}
        return Restart(channels, dropped_channels, audit_note=audit_note, age_days=now_days - start_days)

    def _apply_mark(self, baseline: Baseline, comparison: Comparison, *, is_without_oil: bool) -> Restart | None:
        """Discard the history from before the due marks, and return the restart if that leaves none."""
        now_days = baseline.now_days
        due_marks = [mark for mark in self.pending_marks if mark[1] <= now_days]
        maintenances = {maintenance for maintenance, _ in due_marks}
        # Work on the oil or the monitor can leave the analyser with air, which must not become the baseline.
        is_air = is_without_oil and ("degassed" not in maintenances or comparison.ppm[CO] < parameters.AIR_CO_PPM)
        if not due_marks or is_air:
            return None
        self.pending_marks = [mark for mark in self.pending_marks if mark not in due_marks]
        performed_days = max(days for _, days in due_marks)
        if baseline.start_days > 0 and performed_days <= baseline.start_days:  # the engine has already found the work
            baseline.former_history = None
            return None
        if not any(days < performed_days for days in baseline.history.days[LATEST_ROW].tolist()):
            baseline.history = baseline.history.select_rows(LATEST_ROW, find_slowest_row(now_days - performed_days))
            return None
        if "degassed" in maintenances:
            baseline.record_degassing(comparison)
        # Nothing else would show an arc that happened during a failure.
        channels = baseline.restart_all_channels(keep_acetylene=self.failure is not None)
        if "monitor-replaced" in maintenances:
            for channel in channels:
                baseline.channels[channel] = Channel.from_index(channel)
        baseline.former_history, self.drops, self.failed_co_ppm = None, {}, nan
        self.start_recovery(now_days)
        return Restart(channels, is_marked=True)
