"""The alarm life cycle of one asset, after ISA-18.2: turns findings and operator commands into events."""

from hashlib import blake2b
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from monitor.alerting.event_collector import EventCollector
from monitor.alerting.finding import LINK_CAUSE, SILENCE_CAUSE, TEST_CAUSE, Finding
from monitor.domain.events import SEVERITY_RANKS, AlarmEvent, AlarmStatus, EventName
from monitor.domain.faults import DISCHARGE
from monitor.domain.timestamps import DAY_S, HOUR_S, format_time

GAS_ALARM = "gas"  # the one alarm that all gas findings share
MIN_REMINDER_INTERVAL_S = HOUR_S
MAX_REMINDER_INTERVAL_S = DAY_S
MAX_REMINDER_AGE_S = 31 * DAY_S  # limits the reminders for a gap of years in a replayed history


class Alarm(Struct, array_like=True):
    """One alarm, with the findings of all its causes."""

    name: str
    since_s: float
    findings: dict[str, Finding] = {}  # by cause; empty once the alarm has cleared
    last_finding: Finding | None = None  # the primary finding before the alarm cleared; None while it is active
    is_announced: bool = False  # its `raised` event has been emitted
    escalation_pending: bool = False  # it escalated while notifications were suppressed
    is_acknowledged: bool = False
    is_latched: bool = False  # it has been critical since the last acknowledgement
    latched_finding: Finding | None = None  # that critical finding, once it has ended
    shelved_until_s: float | None = None  # on the daemon's clock
    next_reminder_s: float = inf
    reminder_interval_s: float = MIN_REMINDER_INTERVAL_S

    @property
    def primary_finding(self) -> Finding:
        """The finding that events describe: the one of highest priority, or the last one after clearing."""
        return self.last_finding or max(self.findings.values(), key=_get_priority)

    def to_status(self) -> AlarmStatus:
        """Describe the alarm. An unacknowledged critical finding takes precedence even after it has ended."""
        finding = self.latched_finding or self.primary_finding
        return AlarmStatus(
            alarm=self.name,
            kind=finding.kind,
            severity=finding.severity,
            fault=finding.fault,
            family=finding.family,
            message=finding.cleared_message if self.latched_finding else finding.message,
            action=finding.action,
            since=format_time(self.since_s),
            active=bool(self.findings),
            acknowledged=self.is_acknowledged,
            shelved_until=None if self.shelved_until_s is None else format_time(self.shelved_until_s),
            test=self.name == TEST_CAUSE,
            evidence=finding.evidence,
        )


class AlarmRegistry(Struct, array_like=True):
    """The alarms of one asset. Times are on its monitor's clock, unless noted. An `alarm_name` of None means all."""

    asset: str
    alarms: dict[str, Alarm] = {}  # by group: the causes that one fault can produce share an alarm
    in_service: bool = True
    clock_epoch: int = 0  # counts clock steps, so that event ids stay unique when a time repeats
    last_event_s: float = -inf
    last_sequence_number: int = 0  # the number of events at last_event_s

    def report_finding(
        self,
        collector: EventCollector,
        time_s: float,
        cause: str,
        finding: Finding | None,
        *,
        is_escalation: bool = False,
    ) -> None:
        """Set the `finding` of `cause`, or clear it with None. `is_escalation` escalates at equal severity."""
        group = self._get_group(cause, finding)
        alarm = self.alarms.get(group)
        if finding is None:
            if alarm is not None and cause in alarm.findings:
                previous_finding = alarm.primary_finding
                del alarm.findings[cause]
                self._apply_transition(collector, time_s, alarm, previous_finding, is_escalation=False)
            return
        if alarm is None:
            alarm = self.alarms[group] = Alarm(GAS_ALARM if group == GAS_ALARM else cause, time_s, last_finding=finding)
        previous_finding = alarm.primary_finding
        if not alarm.findings:
            alarm.since_s, alarm.is_acknowledged, alarm.last_finding = time_s, False, None
        if is_escalation:  # move it to the front, because the first of equal priority is the primary finding
            alarm.findings = {cause: finding} | alarm.findings
        alarm.findings[cause] = finding
        self._apply_transition(collector, time_s, alarm, previous_finding, is_escalation=is_escalation)

    def discard_unannounced_cause(self, collector: EventCollector, time_s: float, cause: str) -> None:
        """Clear `cause` without an event, unless its alarm has been raised."""
        if any(cause in alarm.findings and not alarm.is_announced for alarm in self.alarms.values()):
            self.report_finding(replace(collector, is_quiet=True), time_s, cause, None)

    def get_finding(self, cause: str) -> Finding | None:
        """Return the active finding of `cause`, if any."""
        return next((alarm.findings[cause] for alarm in self.alarms.values() if cause in alarm.findings), None)

    def get_visible_alarms(self, alarm_name: str | None = None) -> list[Alarm]:
        """Return the active or latched alarms that match `alarm_name`."""
        return [
            alarm
            for alarm in self.alarms.values()
            if (alarm.findings or alarm.is_latched) and alarm_name in (None, alarm.name)
        ]

    def get_shelved_alarms(self, alarm_name: str | None = None) -> list[Alarm]:
        """Return the shelved alarms that match `alarm_name`, whether active or not."""
        return [
            alarm
            for alarm in self.alarms.values()
            if alarm.shelved_until_s is not None and alarm_name in (None, alarm.name)
        ]

    def announce_alarms(self, collector: EventCollector, time_s: float) -> None:
        """Emit each `raised` or `escalated` event that was suppressed and no longer is."""
        for alarm in self.alarms.values():
            is_pending = alarm.findings and (alarm.escalation_pending or not alarm.is_announced)
            if is_pending and not self._is_suppressed(collector, alarm):
                self._announce_alarm(collector, time_s, alarm)

    def acknowledge_alarms(self, collector: EventCollector, time_s: float, alarm_name: str | None, user: str) -> None:
        """Acknowledge the matching alarms for `user`, which releases their latches and stops their reminders."""
        for alarm in self.get_visible_alarms(alarm_name):
            if not alarm.is_acknowledged:
                alarm.is_acknowledged, alarm.next_reminder_s = True, inf
                alarm.is_latched, alarm.latched_finding = False, None
                self._emit_event(collector, time_s, alarm, "acknowledged", user)
        self._remove_inactive_alarms()

    def shelve_alarms(
        self, collector: EventCollector, time_s: float, alarm_name: str | None, until_s: float, user: str
    ) -> None:
        """Suppress the matching alarms until `until_s` on the daemon's clock, or until they escalate."""
        for alarm in self.get_visible_alarms(alarm_name):
            alarm.shelved_until_s, alarm.next_reminder_s = until_s, inf
            self._emit_event(collector, time_s, alarm, "shelved", user)

    def unshelve_alarm(self, collector: EventCollector, time_s: float, alarm: Alarm, user: str | None = None) -> None:
        """End the shelving of `alarm`. `user` is None if the shelving period expired."""
        alarm.shelved_until_s = None
        if alarm.is_announced or alarm.is_latched:
            self._emit_event(collector, time_s, alarm, "unshelved", user)
            self._restart_reminders(alarm, time_s)
        self.announce_alarms(collector, time_s)
        self._remove_inactive_alarms()

    def set_in_service(self, collector: EventCollector, time_s: float, in_service: bool) -> None:
        """Set the service state. Out of service, findings are still recorded, but raising them is deferred."""
        self.in_service = in_service
        for alarm in self.alarms.values():
            self._restart_reminders(alarm, time_s)
        self.announce_alarms(collector, time_s)

    def send_reminder(self, collector: EventCollector, alarm: Alarm, now_s: float) -> None:
        """Emit the due reminder of `alarm`, and schedule the next with exponential backoff."""
        due_s = max(alarm.next_reminder_s, now_s - MAX_REMINDER_AGE_S)
        self._emit_event(collector, due_s, alarm, "reminder")
        alarm.reminder_interval_s = min(2 * alarm.reminder_interval_s, MAX_REMINDER_INTERVAL_S)
        alarm.next_reminder_s = due_s + alarm.reminder_interval_s

    def apply_clock_step(self, step_s: float) -> None:
        """Shift the reminders by a step of `step_s` in the monitor's clock, and start a new clock epoch."""
        self.clock_epoch += 1
        self.last_event_s, self.last_sequence_number = -inf, 0
        for alarm in self.alarms.values():
            alarm.next_reminder_s += step_s

    def _get_group(self, cause: str, finding: Finding | None) -> str:
        finding = finding or self.get_finding(cause)
        if cause != TEST_CAUSE and finding is not None and finding.kind == "gas":
            return GAS_ALARM
        return SILENCE_CAUSE if cause == LINK_CAUSE else cause

    def _apply_transition(
        self, collector: EventCollector, time_s: float, alarm: Alarm, previous_finding: Finding, *, is_escalation: bool
    ) -> None:
        """Update `alarm` and emit its events after a change of its findings. `previous_finding` was the primary."""
        if alarm.findings and alarm.primary_finding.severity == "critical":
            alarm.latched_finding = None
        elif alarm.is_latched and alarm.latched_finding is None:
            alarm.latched_finding = previous_finding
        if not alarm.findings:
            alarm.last_finding = previous_finding
            if alarm.is_announced:
                self._emit_event(collector, time_s, alarm, "cleared")
            alarm.is_announced, alarm.next_reminder_s = False, inf
            self._remove_inactive_alarms()
            return
        finding = alarm.primary_finding
        is_more_severe = SEVERITY_RANKS[finding.severity] > SEVERITY_RANKS[previous_finding.severity]
        is_escalation = is_more_severe or (is_escalation and finding.severity != "advisory")
        if is_escalation:
            alarm.is_acknowledged = False
            if alarm.shelved_until_s is not None:
                alarm.shelved_until_s = None
                self._emit_event(collector, time_s, alarm, "unshelved")
        if self._is_suppressed(collector, alarm):
            alarm.escalation_pending |= is_escalation
        elif is_escalation or not alarm.is_announced:
            self._announce_alarm(collector, time_s, alarm)
        elif _get_update_key(finding) != _get_update_key(previous_finding):
            self._emit_event(collector, time_s, alarm, "updated")
        if finding.severity != "critical":
            alarm.next_reminder_s = inf

    def _is_suppressed(self, collector: EventCollector, alarm: Alarm) -> bool:
        is_out_of_service = not self.in_service and alarm.name != TEST_CAUSE
        return collector.is_quiet or alarm.shelved_until_s is not None or is_out_of_service

    def _announce_alarm(self, collector: EventCollector, time_s: float, alarm: Alarm) -> None:
        event_name: EventName = "escalated" if alarm.is_announced else "raised"
        alarm.is_announced, alarm.escalation_pending, alarm.is_acknowledged = True, False, False
        alarm.is_latched |= alarm.primary_finding.severity == "critical" and alarm.name != TEST_CAUSE
        self._emit_event(collector, time_s, alarm, event_name)
        self._restart_reminders(alarm, time_s)

    def _restart_reminders(self, alarm: Alarm, time_s: float) -> None:
        needs_acknowledgement = alarm.is_latched and alarm.is_announced and alarm.primary_finding.severity == "critical"
        needs_reminders = needs_acknowledgement and self.in_service and alarm.shelved_until_s is None
        alarm.reminder_interval_s = MIN_REMINDER_INTERVAL_S
        alarm.next_reminder_s = time_s + MIN_REMINDER_INTERVAL_S if needs_reminders else inf

    def _remove_inactive_alarms(self) -> None:
        """Remove cleared alarms, except latched ones, and shelved ones, which must stay suppressed if they recur."""
        self.alarms = {
            group: alarm
            for group, alarm in self.alarms.items()
            if alarm.findings or alarm.is_latched or alarm.shelved_until_s is not None
        }

    def _emit_event(
        self, collector: EventCollector, time_s: float, alarm: Alarm, event_name: EventName, user: str | None = None
    ) -> None:
        if collector.is_quiet and not alarm.is_announced:  # an announced alarm reports its end even in quiet mode
            return
        if time_s > self.last_event_s:
            self.last_event_s, self.last_sequence_number = time_s, 0
        self.last_sequence_number += 1
        timestamp, finding = format_time(self.last_event_s), alarm.primary_finding
        sequence_number, is_cleared = self.last_sequence_number, event_name == "cleared"
        id_fields = (collector.site, self.asset, self.clock_epoch, timestamp, sequence_number, alarm.name, event_name)
        collector.events.append(
            AlarmEvent(
                id=blake2b(repr(id_fields).encode(), digest_size=12).hexdigest(),
                time=timestamp,
                asset=self.asset,
                alarm=alarm.name,
                kind=finding.kind,
                event=event_name,
                severity=finding.severity,
                fault=finding.fault,
                family=finding.family,
                message=finding.cleared_message if is_cleared else finding.message,
                test=alarm.name == TEST_CAUSE,
                action="" if is_cleared else finding.action,
                evidence=finding.evidence,
                by=user,
                model=collector.model_id,
                configuration=collector.configuration_id,
                sequence=sequence_number,
            )
        )


def _get_priority(finding: Finding) -> tuple[int, bool, bool, bool]:
    """Order findings by severity, then critical arcing, then active gassing, then having a fault family."""
    is_arcing = finding.severity == "critical" and finding.family == DISCHARGE
    return SEVERITY_RANKS[finding.severity], is_arcing, finding.is_gassing, finding.family is not None


def _get_update_key(finding: Finding) -> tuple[str, str | None, str | None, str]:
    """Return the fields whose change emits an `updated` event."""
    return finding.severity, finding.fault, finding.family, finding.action
