"""Alarm episodes and maintenance records."""

from monitor.domain.events import AlarmEvent, AuditEntry
from monitor.domain.timestamps import DAY_S, format_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.inference.models.file import load_model
from monitor.reporting.web.timeline import MaintenanceRecord, SeverityPeriod, find_episodes, find_maintenance_records
from tests.reporting.web.helpers import START_S


def create_event(day_index, event_name, severity, fault=None, **overrides):
    time = format_time(START_S + day_index * DAY_S)
    fields = {"id": "", "asset": "T1", "alarm": "gas", "kind": "gas", "message": ""} | overrides
    return AlarmEvent(time=time, event=event_name, severity=severity, fault=fault, **fields)


def test_events_are_grouped_into_severity_periods_without_test_alarms():
    events = [
        create_event(0, "raised", "advisory"),
        create_event(1, "escalated", "critical", "D1"),
        create_event(2, "raised", "critical", alarm="test", test=True),
        create_event(2, "reminder", "critical", "D1"),
        create_event(3, "updated", "critical", "D2"),
        create_event(4, "cleared", "critical", "D2"),
        create_event(5, "acknowledged", "critical", "D2"),
        create_event(9, "raised", "warning", "T2"),  # ended by an import, without a "cleared" event
    ]
    status_without_alarms = Engine([Transformer("T1")], load_model()).get_status("T1")
    first_episode, second_episode = find_episodes(events, status_without_alarms)
    assert first_episode.periods == [
        SeverityPeriod("advisory", START_S, START_S + DAY_S),
        SeverityPeriod("critical", START_S + DAY_S, START_S + 4 * DAY_S),
    ]
    assert (first_episode.worst_event.fault, first_episode.events[-1].event) == ("D2", "acknowledged")
    assert second_episode.until_s is not None


def test_maintenance_record_has_the_time_at_which_the_work_was_performed():
    audit_entries = [
        AuditEntry(START_S + 9 * DAY_S, "T1", "degassed", "ann", detail=f"at {format_time(START_S)}"),
        AuditEntry(START_S, "T1", "acknowledged", "ann"),
    ]
    assert find_maintenance_records(audit_entries) == [MaintenanceRecord(START_S, "Degassed", "ann", "")]
