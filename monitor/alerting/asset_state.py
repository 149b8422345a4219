"""The state of one transformer, and how samples, timers, conditions and commands change it."""

from math import inf

from msgspec import Struct, field

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.clock import CLOCK_RECOVERY_SAMPLE_COUNT, MAX_CLOCK_SKEW_S, MonitorClock, has_invalid_time
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.event_collector import ENGINE_USER, EventCollector
from monitor.alerting.finding import CLOCK_CAUSE, LABORATORY_CAUSES, LABORATORY_MISMATCH_CAUSE, SILENCE_CAUSE
from monitor.alerting.gas_state import GasState
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.messages import instrument as instrument_messages
from monitor.alerting.observation import Observation
from monitor.alerting.rules.laboratory import LABORATORY_MAX_AGE_S, LaboratoryRule
from monitor.domain.events import (
    MARK_DETAIL_PREFIX,
    Acknowledge,
    AnyCommand,
    AuditEntry,
    Condition,
    Mark,
    Shelve,
    Unshelve,
)
from monitor.domain.timestamps import HOUR_S, format_time

# A timer that is more overdue at start-up shows that the daemon was stopped. A smaller clock change is not a step.
TIME_TOLERANCE_S = 600.0
_EPSILON_S = 1e-3


class AssetState(Struct, array_like=True):
    """All stored state of one transformer. Times are on its monitor's clock, except those named `daemon_…`."""

    registry: AlarmRegistry
    clock: MonitorClock = field(default_factory=MonitorClock)
    gas_state: GasState = field(default_factory=GasState)
    laboratory_rule: LaboratoryRule = field(default_factory=LaboratoryRule)
    latest_observation: Observation | None = None  # from the monitor
    clock_recovery_count: int = 0  # the samples in order that are still needed to clear the clock alarm
    needs_rebuild: bool = False  # gas_state does not reflect the stored samples

    def process_monitor_sample(
        self, collector: EventCollector, limits: AssetLimits, observation: Observation, has_source_time: bool
    ) -> bool:
        """Evaluate `observation` unless it is out of order, and return whether it is now the latest.

        `has_source_time` is False if the daemon assigned the sample's time.
        """
        clock, latest = self.clock, self.latest_observation
        if latest is None or clock.is_in_order(observation.time_s, observation.received_s):
            if clock.out_of_order_samples:
                clock.out_of_order_samples = []
            accepted_observations = [observation]
        elif collector.is_quiet and observation.time_s <= latest.time_s:
            self.needs_rebuild = True
            accepted_observations = []
        elif not has_source_time and observation.time_s < latest.time_s:  # the daemon's clock has stepped back
            accepted_observations = [observation]
        else:
            accepted_observations = clock.buffer_out_of_order(observation, latest)
        # Buffered samples count as discarded until a clock step releases them.
        collector.discarded_count += 1 - len(accepted_observations)
        for accepted_observation in accepted_observations:
            self._accept_sample(collector, limits, accepted_observation)
        return bool(accepted_observations)

    def process_laboratory_sample(
        self, collector: EventCollector, limits: AssetLimits, observation: Observation
    ) -> None:
        """Evaluate the laboratory result `observation`, which may arrive days after the oil was sampled."""
        last_sample_s = self.clock.last_sample_s
        if observation.received_s is not None:
            event_time_s = observation.received_s + self.clock.offset_s
        elif last_sample_s is not None:
            event_time_s = max(last_sample_s, observation.time_s)  # events never go back in time
        else:
            event_time_s = observation.time_s
            if not collector.is_quiet:  # in a replay with no monitor, these samples are the only clock
                self._fire_timers(collector, event_time_s, event_time_s)
        context = EvaluationContext(collector, self.registry, limits, observation, event_time_s)
        self.laboratory_rule.evaluate_sample(context, self.gas_state, last_sample_s)

    def _accept_sample(self, collector: EventCollector, limits: AssetLimits, observation: Observation) -> None:
        clock, registry = self.clock, self.registry
        time_s, received_s = observation.time_s, observation.received_s
        if clock.last_sample_s is None:
            interval_s = 0.0
            if received_s is not None and abs(time_s - received_s) > MAX_CLOCK_SKEW_S:
                registry.apply_clock_step(time_s - received_s)
        elif clock.has_stepped(observation):
            interval_s = self._handle_monitor_clock_step(collector, time_s, clock.last_sample_s)
        else:
            interval_s = time_s - clock.last_sample_s
            if clock.is_gap_ignored:
                clock.silence_deadline_s = inf
            if registry.alarms or clock.silence_deadline_s < time_s:
                self._fire_timers(collector, time_s, time_s if received_s is None else received_s)
                registry.announce_alarms(collector, time_s)  # in case an import was interrupted
            clock.update_cycle(interval_s)
        if clock.is_stale:
            registry.report_finding(collector, time_s, SILENCE_CAUSE, None)
        clock.record_sample(observation, limits.transformer.cycle_s)
        if has_invalid_time(observation):
            if not self.clock_recovery_count:
                finding = instrument_messages.build_invalid_time_finding(time_s)
                registry.report_finding(collector, time_s, CLOCK_CAUSE, finding)
            self.clock_recovery_count = CLOCK_RECOVERY_SAMPLE_COUNT
        elif self.clock_recovery_count:
            self.clock_recovery_count -= 1
            if not self.clock_recovery_count:
                registry.report_finding(collector, time_s, CLOCK_CAUSE, None)
        self.latest_observation = observation
        self.gas_state.evaluate_sample(EvaluationContext(collector, registry, limits, observation, time_s), interval_s)

    def _handle_monitor_clock_step(self, collector: EventCollector, time_s: float, previous_time_s: float) -> float:
        """Follow a step from `previous_time_s` to `time_s`. Return the estimated true interval in seconds."""
        interval_s = self.clock.cycle_s or HOUR_S
        step_s = time_s - interval_s - previous_time_s
        self.clock.is_unreliable = step_s < 0
        if abs(time_s - previous_time_s) > TIME_TOLERANCE_S:
            self.registry.apply_clock_step(step_s)
            finding = instrument_messages.build_clock_step_finding(previous_time_s, time_s)
            self.registry.report_finding(collector, time_s, CLOCK_CAUSE, finding)
            self.clock_recovery_count = CLOCK_RECOVERY_SAMPLE_COUNT
        return interval_s

    def finish_import(self, collector: EventCollector, limits: AssetLimits, daemon_time_s: float) -> None:
        """Raise the alarms that are still active after history was imported in quiet mode."""
        now_s = self.advance_time(collector, daemon_time_s)
        laboratory_sample = self.laboratory_rule.latest_observation
        if laboratory_sample is not None and now_s - laboratory_sample.time_s > LABORATORY_MAX_AGE_S:
            for cause in LABORATORY_CAUSES:
                self.registry.discard_unannounced_cause(collector, now_s, cause)
        self.registry.announce_alarms(collector, now_s)

    def is_rebuild_due(self) -> bool:
        """Return whether a rebuild is needed and can run: it ends at the latest sample, whose time must be valid."""
        last_sample_s = self.clock.last_sample_s
        if not self.needs_rebuild or last_sample_s is None:
            return False
        return not self.clock_recovery_count and not self.clock.is_misdated(last_sample_s)

    def get_next_deadline_s(self) -> float:
        """Return the time on the daemon's clock at which the next timer expires, or inf."""
        offset_s = self.clock.offset_s
        deadline_s = self.clock.silence_deadline_s - offset_s
        for alarm in self.registry.alarms.values():
            shelved_until_s = inf if alarm.shelved_until_s is None else alarm.shelved_until_s
            deadline_s = min(deadline_s, alarm.next_reminder_s - offset_s, shelved_until_s)
        return deadline_s

    def advance_time(self, collector: EventCollector, daemon_time_s: float) -> float:
        """Fire the timers that expire before `daemon_time_s`, and return that time on the monitor's clock."""
        now_s = daemon_time_s + self.clock.offset_s
        self._fire_timers(collector, now_s, daemon_time_s)
        return now_s

    def _fire_timers(self, collector: EventCollector, now_s: float, daemon_time_s: float) -> None:
        """Fire the expired silence, reminder and shelving timers in order, each with the time of its deadline."""
        clock, registry = self.clock, self.registry
        while True:
            next_deadline_s, next_alarm = clock.silence_deadline_s, None
            for alarm in registry.alarms.values():
                deadline_s = alarm.next_reminder_s
                if alarm.shelved_until_s is not None and alarm.shelved_until_s < daemon_time_s:
                    deadline_s = min(alarm.shelved_until_s + clock.offset_s, now_s - _EPSILON_S)
                if deadline_s < next_deadline_s:
                    next_deadline_s, next_alarm = deadline_s, alarm
            if next_deadline_s >= now_s:
                return
            if next_alarm is None:
                clock.silence_deadline_s, clock.is_stale = inf, True
                finding = instrument_messages.build_silence_finding(clock.last_sample_s)
                registry.report_finding(collector, next_deadline_s, SILENCE_CAUSE, finding)
            elif next_alarm.shelved_until_s is None:
                registry.send_reminder(collector, next_alarm, now_s)
            else:
                detail = f"{next_alarm.name}: the shelving period expired"
                collector.audit.append(
                    AuditEntry(next_alarm.shelved_until_s, registry.asset, "unshelved", ENGINE_USER, detail=detail)
                )
                registry.unshelve_alarm(collector, next_deadline_s, next_alarm)

    def resume_timers(self, limits: AssetLimits, daemon_time_s: float) -> bool:
        """Restart the timers that expired while the daemon was stopped. Return whether any timer changed."""
        clock = self.clock
        if clock.last_sample_s is not None:
            elapsed_s = daemon_time_s - (clock.last_sample_s - clock.offset_s)
            if elapsed_s < -TIME_TOLERANCE_S:
                self.handle_daemon_clock_step(daemon_time_s, elapsed_s)
        now_s = daemon_time_s + clock.offset_s
        if not limits.transformer.monitored:
            has_changed, clock.silence_deadline_s = clock.silence_deadline_s < inf, inf
        else:
            is_timer_unset = clock.silence_deadline_s == inf and self.registry.get_finding(SILENCE_CAUSE) is None
            if has_changed := is_timer_unset or clock.silence_deadline_s < now_s - TIME_TOLERANCE_S:
                clock.silence_deadline_s = now_s + clock.get_silence_timeout_s(limits.transformer.cycle_s)
                clock.is_stale = clock.is_gap_ignored = True
        for alarm in self.registry.alarms.values():
            if alarm.next_reminder_s < now_s - TIME_TOLERANCE_S:
                alarm.next_reminder_s, has_changed = now_s, True
        return has_changed

    def handle_daemon_clock_step(self, daemon_time_s: float, step_s: float) -> None:
        """Preserve each timer's remaining time after the daemon's clock stepped by `step_s` to `daemon_time_s`."""
        clock = self.clock
        if clock.last_sample_s is None:
            clock.silence_deadline_s += step_s
        # A sample that arrived after the step has already corrected the offset.
        elif abs(clock.last_sample_s - clock.offset_s - daemon_time_s) > abs(step_s) / 2:
            clock.offset_s, clock.is_unreliable = clock.offset_s - step_s, True
            clock.stale_at_s = clock.stale_at_s and clock.stale_at_s + step_s
        for alarm in self.registry.alarms.values():
            if alarm.shelved_until_s is not None:
                alarm.shelved_until_s += step_s

    def apply_condition(self, collector: EventCollector, condition: Condition) -> None:
        """Set or clear the cause that `condition` names."""
        now_s = self.advance_time(collector, condition.time_s)
        finding = instrument_messages.build_condition_finding(condition) if condition.active else None
        self.registry.report_finding(collector, now_s, condition.name, finding)

    def execute_command(self, collector: EventCollector, limits: AssetLimits, command: AnyCommand) -> None:
        """Apply an operator's `command`, and add it to the audit trail."""
        registry, now_s = self.registry, self.advance_time(collector, command.time_s)
        if isinstance(command, Mark):
            action, detail = str(command.maintenance), MARK_DETAIL_PREFIX + format_time(command.performed_at_s)
            self.apply_mark(collector, command)
            if self.latest_observation is not None:  # the rates from before the mark no longer apply
                self.gas_state.report_rises(
                    EvaluationContext(collector, registry, limits, self.latest_observation, now_s)
                )
        elif isinstance(command, Unshelve):
            alarms = registry.get_shelved_alarms(command.alarm)
            action, detail = "unshelved", ", ".join(alarm.name for alarm in alarms)
            for alarm in alarms:
                registry.unshelve_alarm(collector, now_s, alarm, command.by)
        else:
            alarm_names = ", ".join(alarm.name for alarm in registry.get_visible_alarms(command.alarm))
            match command:
                case Acknowledge():
                    action, detail = "acknowledged", alarm_names
                    registry.acknowledge_alarms(collector, now_s, command.alarm, command.by)
                case Shelve():
                    until_s = command.time_s + command.duration_s
                    action, detail = "shelved", f"{alarm_names} until {format_time(until_s)}"
                    registry.shelve_alarms(collector, now_s, command.alarm, until_s, command.by)
        collector.audit.append(AuditEntry(command.time_s, registry.asset, action, command.by, command.note, detail))

    def apply_mark(self, collector: EventCollector, mark: Mark) -> None:
        """Apply `mark` to the service state or to the detector. It adds no audit entry."""
        now_s = mark.time_s + self.clock.offset_s
        if mark.maintenance in ("in-service", "out-of-service"):
            self.registry.set_in_service(collector, now_s, mark.maintenance == "in-service")
            return
        performed_at_s = min(mark.performed_at_s + max(self.clock.offset_s, 0.0), now_s)
        if self.clock.last_sample_s is not None:
            self.gas_state.add_mark(mark.maintenance, performed_at_s - self.clock.last_sample_s)
        laboratory_sample = self.laboratory_rule.latest_observation
        if laboratory_sample is not None and laboratory_sample.time_s <= performed_at_s:
            self.registry.report_finding(collector, now_s, LABORATORY_MISMATCH_CAUSE, None)
