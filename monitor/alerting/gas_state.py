"""The per-sample pipeline of one monitor: screen the sample, trend it, and run each rule."""

from copy import deepcopy
from math import isnan

from msgspec import Struct, field

from monitor.alerting.asset_limits import CHANNEL_COLUMNS, FAULT_CHANNELS
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import ALL_CHANNELS, Baseline
from monitor.alerting.detection.instrument import Instrument, Restart, Screening
from monitor.alerting.detection.rates import RateInputs, Rates, compute_rates
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.event_collector import ENGINE_USER
from monitor.alerting.finding import (
    ARC_INDICATION_CAUSE,
    INSTRUMENT_CAUSES,
    LEVEL_CAUSE,
)
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.messages.gas import build_arc_indication_finding, format_channels
from monitor.alerting.rules.gassing import GassingRules
from monitor.alerting.rules.instrument import NORMAL_QUALITY_CODES, InstrumentRule
from monitor.alerting.rules.levels import LevelRule
from monitor.alerting.rules.long_term_rate import are_channels_stable
from monitor.domain.events import NEW_BASELINE, AuditEntry, Maintenance
from monitor.domain.quantities import C2H2
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S


class GasState(Struct, array_like=True):
    """The state of the detector and of the rules that evaluate a monitor's readings."""

    baseline: Baseline = field(default_factory=Baseline)
    instrument: Instrument = field(default_factory=Instrument)
    gassing_rules: GassingRules = field(default_factory=GassingRules)
    level_rule: LevelRule = field(default_factory=LevelRule)
    instrument_rule: InstrumentRule = field(default_factory=InstrumentRule)
    has_arc_indication: bool = False  # one unconfirmed sample indicates arcing

    def evaluate_sample(self, context: EvaluationContext, interval_s: float) -> None:
        """Run the observation in `context` through the detector and all rules, `interval_s` after the previous one."""
        observation, baseline, instrument = context.observation, self.baseline, self.instrument
        baseline.now_days += interval_s / DAY_S
        rules, episode = self.gassing_rules, self.gassing_rules.episode
        level_start_days = baseline.start_days if episode is None else max(baseline.start_days, episode.callout_days)
        ppm = self._get_readings(context)
        # Gases that all exceed the monitor's range are equal too.
        may_be_placeholder = observation.level > 0 and Quality.ABOVE_RANGE not in observation.quality
        screening = instrument.screen_sample(baseline, ppm, level_start_days, may_be_placeholder=may_be_placeholder)
        has_readings = not all(map(isnan, screening.trusted_ppm))
        filtered_ppm = baseline.add_readings(screening.trusted_ppm, interval_s) if has_readings else ppm
        if screening.restart is not None:
            rules.follow_restart(baseline, screening.restart)
            _audit_restart(context, screening.restart)
        suspect_channels = baseline.find_suspect_channels()
        if (
            suspect_channels
            or not has_readings
            or self.instrument_rule.debounce_counts
            or observation.quality.strip(NORMAL_QUALITY_CODES)
        ):
            self.instrument_rule.evaluate_sample(context, instrument, baseline, interval_s / DAY_S)
            if self.instrument_rule.warm_up_days:
                instrument.start_recovery(baseline.now_days)
        if not has_readings:
            self.report_rises(context)
            return
        invalid_channels = suspect_channels
        if screening.is_withheld:
            invalid_channels = list(ALL_CHANNELS)
        elif Quality.ABOVE_RANGE in observation.quality:  # a lower bound cannot show that gas has stopped rising
            invalid_channels = suspect_channels + [
                channel
                for channel, column in enumerate(CHANNEL_COLUMNS)
                if observation.quality[column] == Quality.ABOVE_RANGE
            ]
        is_escalation = rules.detect_gassing(context, baseline, instrument, filtered_ppm, interval_s)
        if not screening.is_withheld:
            is_escalation |= rules.evaluate_rates(context, baseline, instrument, invalid_channels)
        rules.update_episode(context, baseline, self.level_rule.level, invalid_channels)
        self.report_rises(context, is_escalation=is_escalation)
        if not screening.is_withheld and (observation.level or self.level_rule.level or self.level_rule.previous_level):
            self._evaluate_levels(context, suspect_channels, invalid_channels)
        if suspect_channels or self.has_arc_indication:
            self._evaluate_arc_indication(context, screening)

    def add_mark(self, maintenance: Maintenance, offset_s: float) -> None:
        """Record `maintenance` that was performed `offset_s` after the latest sample, or before it if negative."""
        self.instrument.add_mark(self.baseline, maintenance, self.baseline.now_days + offset_s / DAY_S)

    def get_rate_inputs(self) -> RateInputs:
        """Return the inputs of the current rates. After a mark, there are no rates until a sample has followed it."""
        baseline, episode = self.baseline, self.gassing_rules.episode
        history = (
            episode.history if episode is not None and episode.has_rate_history(baseline.now_days) else baseline.history
        )
        return RateInputs.from_baseline(baseline, history, is_current=not self.instrument.pending_marks)

    def compute_rates(self) -> Rates:
        """Return the current rate of each channel."""
        ppm_per_day, uncertainty_ppm_per_day = compute_rates([self.get_rate_inputs()])
        return Rates(ppm_per_day[0], uncertainty_ppm_per_day[0])

    def report_rises(self, context: EvaluationContext, *, is_escalation: bool = False) -> None:
        """Report each rise with the current rates. `is_escalation` means that gassing has just been confirmed."""
        if self.gassing_rules.rises:
            self.gassing_rules.report_rises(context, self.compute_rates(), is_escalation=is_escalation)

    def copy_history_before(self, age_s: float) -> GasState:
        """Return a state with only the history from more than `age_s` before the latest sample, and no findings."""
        baseline = self.baseline.copy_before(self.baseline.now_days - age_s / DAY_S)
        return GasState() if baseline is None else GasState(baseline)

    def adopt_findings(self, previous: GasState, registry: AlarmRegistry, time_s: float) -> None:
        """Take over each finding of `registry` that this state lacks, so that only valid samples can end it.

        `previous` is the state that reported them, and `time_s` the time of the latest sample.
        """
        self.gassing_rules.adopt_rises(self.baseline, registry, time_s)
        if registry.get_finding(LEVEL_CAUSE) is not None and previous.level_rule.is_more_severe(self.level_rule):
            self.level_rule = deepcopy(previous.level_rule)
        self.has_arc_indication |= registry.get_finding(ARC_INDICATION_CAUSE) is not None
        for cause in filter(registry.get_finding, INSTRUMENT_CAUSES):
            self.instrument_rule.debounce_counts.setdefault(cause, parameters.DEBOUNCE_SAMPLE_COUNT)

    def _get_readings(self, context: EvaluationContext) -> list[float]:
        """Return the ppm by channel. A value below the detection limit is no higher than it was."""
        observation = context.observation
        ppm = [observation.ppm[column] for column in CHANNEL_COLUMNS]
        if Quality.BELOW_DETECTION in observation.quality:
            for index, (column, channel) in enumerate(zip(CHANNEL_COLUMNS, self.baseline.channels, strict=True)):
                if observation.quality[column] == Quality.BELOW_DETECTION and channel.level_ppm < ppm[index]:
                    ppm[index] = channel.level_ppm
        return ppm

    def _evaluate_levels(
        self, context: EvaluationContext, suspect_channels: list[int], invalid_channels: list[int]
    ) -> None:
        level_rule, baseline, limits, observation = self.level_rule, self.baseline, context.limits, context.observation
        is_history_short = (
            baseline.now_days - baseline.start_days < parameters.STABILITY_DAYS
            or baseline.sample_count < parameters.LEVEL_HOLD_SAMPLE_COUNT
        )
        is_stable = (
            level_rule.is_stability_unknown
            and not is_history_short
            and self.gassing_rules.episode is None
            and set(FAULT_CHANNELS).isdisjoint(invalid_channels)
            and are_channels_stable(baseline, level_rule.exceeding_channels)
        )
        if level_rule.update_state(
            limits, observation, suspect_channels, is_history_short=is_history_short, is_stable=is_stable
        ):
            context.report_finding(LEVEL_CAUSE, level_rule.build_finding(limits, observation))

    def _evaluate_arc_indication(self, context: EvaluationContext, screening: Screening) -> None:
        """Report a jump of C2H2 in one sample, until the next reading confirms or refutes it."""
        if isnan(screening.trusted_ppm[C2H2]):
            return
        acetylene = self.baseline.channels[C2H2]
        min_jump_ppm = max(parameters.ARCING_PPM / 2, acetylene.min_step_ppm)
        has_jumped = acetylene.reading_ppm - acetylene.level_ppm >= min_jump_ppm and not context.limits.is_arcing_normal
        if has_jumped != self.has_arc_indication:
            self.has_arc_indication = has_jumped
            finding = build_arc_indication_finding(context.limits, context.observation) if has_jumped else None
            context.report_finding(ARC_INDICATION_CAUSE, finding)


def _audit_restart(context: EvaluationContext, restart: Restart) -> None:
    if (note := restart.audit_note) is not None:
        time_s = round(context.observation.time_s - restart.age_days * DAY_S)
        detail = f"{format_channels(restart.changed_channels)} {'returned' if note == 'recovery' else 'fell'}"
        context.collector.audit.append(
            AuditEntry(time_s, context.registry.asset, NEW_BASELINE, ENGINE_USER, note, detail)
        )
