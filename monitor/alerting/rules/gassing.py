"""The rules for rising gas: starts, follows and ends an episode, and reports each rise with the current rates."""

import numpy as np
from msgspec import Struct, field

from monitor.alerting.asset_limits import FAULT_CHANNELS
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.detector import Detection, GassingDetector
from monitor.alerting.detection.episode import Episode
from monitor.alerting.detection.history import FOUR_MONTH_SCALE, LATEST_ROW, OLDEST_ROW, TWO_DAY_ROW
from monitor.alerting.detection.instrument import Instrument, Restart
from monitor.alerting.detection.rates import Rates
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.finding import GASSING_CAUSE, LONG_TERM_RATE_CAUSE, RATE_LIMIT_CAUSE
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.messages.gas import Trend
from monitor.alerting.rules.episode_severity import evaluate_episode, resume_episode
from monitor.alerting.rules.long_term_rate import evaluate_long_term_rates
from monitor.alerting.rules.rate_limits import LIMIT_TRENDS, evaluate_rate_limits
from monitor.alerting.rules.rise import Rise
from monitor.domain.events import SEVERITY_RANKS

_REVIEW_INTERVAL_DAYS = 3.0  # between evaluations of the long-term rates


class GassingRules(Struct, array_like=True):
    """In each method, `invalid_channels` are those whose latest reading cannot show that a rise has stopped."""

    detector: GassingDetector = field(default_factory=GassingDetector)
    episode: Episode | None = None
    rises: dict[str, Rise] = {}  # by cause
    review_days: float = 0.0  # the time of the latest long-term review, on the baseline's axis

    def follow_restart(self, baseline: Baseline, restart: Restart) -> None:
        """Continue after `restart` has changed `baseline`."""
        self.detector.restart_test(baseline.now_days)
        if self.episode is not None:
            self.episode.follow_restart(baseline, restart.channels, is_marked=restart.is_marked)

    def detect_gassing(
        self,
        context: EvaluationContext,
        baseline: Baseline,
        instrument: Instrument,
        filtered_ppm: list[float],
        interval_s: float,
    ) -> bool:
        """Start an episode, or replace one that has accelerated. Return whether either happened."""
        episode, history, known_ppm_per_day = self.episode, baseline.history, None
        if episode is not None:
            history, known_ppm_per_day = episode.history, episode.add_sample(baseline, filtered_ppm, interval_s)
            is_new_arc = baseline.has_acetylene_step() and not episode.has_acetylene_step
            if episode.sample_count <= parameters.DEBOUNCE_SAMPLE_COUNT and not is_new_arc:  # its rates are unknown
                self.detector.restart_test(baseline.now_days)
                return False
        is_settling = instrument.is_recovering(baseline.now_days)
        detection = self.detector.detect_gassing(
            baseline, history, context.limits.fault_gas_mask, known_ppm_per_day, is_settling=is_settling
        )
        if detection is not None:
            self.episode = Episode.from_detection(baseline, detection, episode)
        return detection is not None

    def evaluate_rates(
        self, context: EvaluationContext, baseline: Baseline, instrument: Instrument, invalid_channels: list[int]
    ) -> bool:
        """Apply the configured rate limits and the long-term rule. Return whether that started an episode."""
        limits, now_days = context.limits, baseline.now_days
        if limits.rate_limits_ppm_per_day or RATE_LIMIT_CAUSE in self.rises:
            rise = evaluate_rate_limits(limits, baseline, self.rises.get(RATE_LIMIT_CAUSE))
            self._set_rise(context, RATE_LIMIT_CAUSE, rise, invalid_channels)
        if self.episode is not None or now_days - self.review_days < _REVIEW_INTERVAL_DAYS:
            return False
        self.review_days, rise = now_days, None
        if limits.has_typical_rates:
            # For weeks after a failure, the slow means still span it, and so cannot show whether the gas is rising now.
            may_warn = not instrument.is_recovering(now_days - parameters.REBOUND_DAYS)
            rise = evaluate_long_term_rates(limits, baseline, self.rises.get(LONG_TERM_RATE_CAUSE), may_warn=may_warn)
        if rise is None or rise.severity == "advisory":
            self._set_rise(context, LONG_TERM_RATE_CAUSE, rise, invalid_channels)
            return False
        onset_days = float(np.fmax.reduce(baseline.history.days[OLDEST_ROW, rise.channels]))
        self.episode = Episode.from_detection(baseline, Detection(FOUR_MONTH_SCALE, onset_days), None)
        self.episode.rising_channels = rise.channels
        self.detector.restart_test(now_days)
        return True

    def update_episode(
        self, context: EvaluationContext, baseline: Baseline, level: int, invalid_channels: list[int]
    ) -> None:
        """End the episode, or update its rise. `level` is the confirmed Level of the accumulated gas."""
        if (episode := self.episode) is None:
            return
        channel_mask = context.limits.fault_gas_mask.copy()
        channel_mask[episode.rising_channels] = 1.0
        is_valid = set(episode.rising_channels or FAULT_CHANNELS).isdisjoint(invalid_channels)
        rise = None
        if episode.has_stopped(baseline, channel_mask, is_valid=is_valid):
            self.episode = None
            baseline.history = baseline.history.select_rows(LATEST_ROW, TWO_DAY_ROW)  # its gas is no longer new
            self.detector.restart_test(baseline.now_days)
        else:
            is_sent = context.registry.in_service and not context.collector.is_quiet
            episode.update_deescalation(baseline, channel_mask, is_valid=is_valid, is_sent=is_sent)
            rise = evaluate_episode(context, baseline, episode, level)
        self._set_rise(context, GASSING_CAUSE, rise, [])
        if rise is not None:
            self.rises.pop(LONG_TERM_RATE_CAUSE, None)

    def report_rises(self, context: EvaluationContext, rates: Rates, *, is_escalation: bool) -> None:
        """Report each rise with `rates`. `is_escalation` means that gassing has just been confirmed."""
        for cause, rise in self.rises.items():
            finding = rise.build_finding(context.limits, context.observation, rates)
            context.report_finding(cause, finding, is_escalation=is_escalation and cause == GASSING_CAUSE)
        if GASSING_CAUSE in self.rises:  # it replaces a long-term rise, which is cleared last to keep the alarm active
            context.report_finding(LONG_TERM_RATE_CAUSE, None)

    def adopt_rises(self, baseline: Baseline, registry: AlarmRegistry, time_s: float) -> None:
        """Take over each rise in `registry` that is absent or less severe here, as of the sample at `time_s`."""
        for cause, trend in (LONG_TERM_RATE_CAUSE, Trend.OVER_MONTHS), (GASSING_CAUSE, Trend.RISING):
            finding = registry.get_finding(cause)
            if (
                finding is None
                or self._has_rise(cause, finding.severity)
                or self._has_rise(GASSING_CAUSE, finding.severity)
            ):
                continue
            rise = Rise.from_finding(finding, trend)
            if cause == LONG_TERM_RATE_CAUSE and rise.severity == "advisory":
                self.rises[cause] = rise
                continue
            self.episode, self.rises[GASSING_CAUSE] = resume_episode(baseline, rise, time_s), rise
            self.rises.pop(LONG_TERM_RATE_CAUSE, None)
            self.detector.restart_test(baseline.now_days)
        if (finding := registry.get_finding(RATE_LIMIT_CAUSE)) and not self._has_rise(
            RATE_LIMIT_CAUSE, finding.severity
        ):
            self.rises[RATE_LIMIT_CAUSE] = Rise.from_finding(finding, LIMIT_TRENDS[finding.severity])

    def _has_rise(self, cause: str, min_severity: str) -> bool:
        return cause in self.rises and SEVERITY_RANKS[self.rises[cause].severity] >= SEVERITY_RANKS[min_severity]

    def _set_rise(self, context: EvaluationContext, cause: str, rise: Rise | None, invalid_channels: list[int]) -> None:
        """Replace the rise of `cause`, unless that would lower it while one of its gases is invalid."""
        if (active_rise := self.rises.get(cause)) is not None:
            is_lower = rise is None or SEVERITY_RANKS[rise.severity] < SEVERITY_RANKS[active_rise.severity]
            if is_lower and not set(active_rise.channels).isdisjoint(invalid_channels):
                return
        if rise is not None:
            self.rises[cause] = rise
        elif self.rises.pop(cause, None):
            context.report_finding(cause, None)
