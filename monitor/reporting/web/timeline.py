"""Builds a transformer's alarm episodes from its events, and its maintenance records from the audit trail."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

from msgspec import Struct

from monitor.domain.events import (
    NEW_BASELINE,
    SEVERITY_RANKS,
    AlarmEvent,
    AssetStatus,
    AuditEntry,
    Maintenance,
    Severity,
    parse_mark_time,
)
from monitor.domain.timestamps import parse_time
from monitor.inference.diagnosis.reasons import capitalize_first_letter
from monitor.reporting.web.history import AssetHistory

NEW_BASELINE_NAME = "New baseline"


class SeverityPeriod(Struct):
    severity: Severity
    since_s: float
    until_s: float | None = None  # None while the period is open


class AlarmEpisode(Struct):
    """One alarm, from when it was raised until it cleared."""

    worst_event: AlarmEvent  # the event that set the highest severity and the final fault type
    periods: list[SeverityPeriod]
    events: list[AlarmEvent]  # without reminders

    @property
    def since_s(self) -> float:
        return self.periods[0].since_s

    @property
    def until_s(self) -> float | None:
        return self.periods[-1].until_s

    @property
    def is_actionable(self) -> bool:
        return self.worst_event.kind == "gas" and self.worst_event.severity != "advisory"

    @property
    def actionable_periods(self) -> list[SeverityPeriod]:
        return [period for period in self.periods if period.severity != "advisory"]

    @property
    def actionable_since_s(self) -> float:
        """When the severity first exceeded advisory, or `since_s` if it never did."""
        return (self.actionable_periods or self.periods)[0].since_s


class MaintenanceRecord(Struct, frozen=True):
    """Maintenance that an operator recorded, or a baseline change that the engine inferred."""

    time_s: float
    name: str
    operator: str | None  # None if inferred
    note: str


class Timeline(NamedTuple):
    episodes: list[AlarmEpisode]
    maintenance_records: list[MaintenanceRecord]


def read_timeline(history: AssetHistory, status: AssetStatus) -> Timeline:
    """Return all episodes and maintenance records in `history`. The current `status` says which alarms are active."""
    return Timeline(
        find_episodes(history.read_events(), status), find_maintenance_records(history.read_audit_entries())
    )


def find_episodes(events: Iterable[AlarmEvent], status: AssetStatus) -> list[AlarmEpisode]:
    """Group `events` into episodes, oldest first, without test alarms. Only alarms active in `status` stay open."""
    episodes: list[AlarmEpisode] = []
    latest_episodes: dict[str, AlarmEpisode] = {}  # by alarm name
    for event in events:
        if event.test or event.event == "reminder":
            continue
        episode = latest_episodes.get(event.alarm)
        if event.event in ("raised", "escalated", "updated"):
            if episode and episode.until_s is None:
                _update_episode(episode, event)
            else:
                episode = AlarmEpisode(event, [SeverityPeriod(event.severity, parse_time(event.time))], [])
                episodes.append(episode)
                latest_episodes[event.alarm] = episode
        elif event.event == "cleared" and episode and episode.until_s is None:
            episode.periods[-1].until_s = parse_time(event.time)
        if episode:
            episode.events.append(event)
    # An import can end an alarm without a "cleared" event.
    active_alarm_names = {alarm.alarm for alarm in status.alarms if alarm.active}
    for alarm_name, episode in latest_episodes.items():
        if episode.until_s is None and alarm_name not in active_alarm_names:
            episode.periods[-1].until_s = parse_time(episode.events[-1].time)
    return episodes


def _update_episode(episode: AlarmEpisode, event: AlarmEvent) -> None:
    if event.severity != episode.periods[-1].severity:
        episode.periods[-1].until_s = time_s = parse_time(event.time)
        episode.periods.append(SeverityPeriod(event.severity, time_s))
    rank_change = SEVERITY_RANKS[event.severity] - SEVERITY_RANKS[episode.worst_event.severity]
    worst_event = episode.worst_event
    has_new_diagnosis = event.fault not in (None, worst_event.fault) or event.family not in (None, worst_event.family)
    if rank_change > 0 or (rank_change == 0 and has_new_diagnosis):
        episode.worst_event = event


def find_maintenance_records(audit_entries: Iterable[AuditEntry]) -> list[MaintenanceRecord]:
    """Return the maintenance and the baseline changes among `audit_entries`, ordered by when they occurred."""
    records = []
    for entry in audit_entries:
        if entry.action == NEW_BASELINE:
            name = "Degassing" if entry.note == "degassing" else NEW_BASELINE_NAME
            records.append(MaintenanceRecord(entry.time_s, name, None, entry.detail))
        elif entry.action in get_args(Maintenance):
            performed_at_s = parse_mark_time(entry.detail)  # often before `time_s`
            name = capitalize_first_letter(entry.action.replace("-", " "))
            records.append(MaintenanceRecord(performed_at_s, name, entry.by, entry.note))
    return sorted(records, key=lambda record: record.time_s)
