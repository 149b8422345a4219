import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.domain.events import DAEMON_ASSET, Acknowledge, Condition, Mark, Shelve, Tick, Unshelve
from monitor.domain.timestamps import DAY_S
from monitor.errors import UserError
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    INSPECTED_D1_PPM,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_event_day,
    get_transitions,
    make_mark,
    make_ramp,
    make_sample,
    make_step,
    merge_by_time,
    replay_inputs,
    select_callouts,
    select_events,
    to_time_s,
)


def make_gas_condition(day, severity, name="device-alarm"):
    return Condition(
        "T1", to_time_s(day), name, severity is not None, "The monitor's alarm.", severity or "warning", "gas"
    )


def make_acknowledge_command(day, alarm=None):
    return Acknowledge(asset="T1", time_s=to_time_s(day), by="ann", note="seen", alarm=alarm)


def make_shelve_command(day, duration_days):
    return Shelve(asset="T1", time_s=to_time_s(day), by="ann", duration_s=duration_days * DAY_S)


def make_unshelve_command(day):
    return Unshelve(asset="T1", time_s=to_time_s(day), by="ann")


def get_event_names(events):
    return [event.event for event in events]


@pytest.fixture
def engine():
    return create_engine(monitored=False)


def test_critical_alarm_reminds_at_doubling_intervals_until_acknowledged(engine):
    result = engine.process_batch(
        [make_gas_condition(0, "critical"), Tick(to_time_s(0.5)), make_acknowledge_command(0.5), Tick(to_time_s(5))]
    )
    assert [(event.event, get_event_day(event) * 24) for event in result.events] == [
        ("raised", 0), ("reminder", 1), ("reminder", 3), ("reminder", 7), ("acknowledged", 12)
    ]  # fmt: skip
    assert [(entry.action, entry.by, entry.note, entry.detail) for entry in result.audit] == [
        ("acknowledged", "ann", "seen", "gas")
    ]


def test_cleared_critical_alarm_stays_visible_until_acknowledged(engine):
    assert get_event_names(
        engine.process_batch(
            [make_gas_condition(0, "critical"), make_gas_condition(0.01, None), Tick(to_time_s(3))]
        ).events
    ) == [
        "raised",
        "cleared",
    ]
    status = engine.get_status("T1")
    assert (status.severity, status.alarms[0].active) == ("critical", False)
    engine.process_batch([make_acknowledge_command(3)])
    assert (engine.get_status("T1").severity, engine.get_status("T1").alarms) == (None, [])


def test_cleared_condition_shows_its_message_without_the_hint(engine):
    conditions = [
        Condition("T1", to_time_s(day), "disk", day == 0, "Free space: 5 MB.", "critical", hint="Delete old files.")
        for day in (0, 0.01)
    ]
    events = engine.process_batch(conditions).events
    assert [event.message for event in events] == ["Free space: 5 MB. Delete old files.", "Ended: Free space: 5 MB."]
    assert engine.get_status("T1").alarms[0].message == "Ended: Free space: 5 MB."


def test_cleared_gas_alarm_shows_its_fact_without_the_instruction():
    events = replay_inputs(generate_history(32, make_step({"c2h2": 1}, 5, 30, end_day=30.1), noise=0))
    fact = "Acetylene has reached 5.3 ppm in one sample, which may be arcing"
    assert [event.message for event in events] == [f"{fact}: watch the next sample.", f"Ended: {fact}."]


def test_escalation_resets_the_acknowledgement_and_ends_shelving(engine):
    events = engine.process_batch(
        [
            make_gas_condition(0, "warning"),
            make_acknowledge_command(0.1),
            make_shelve_command(0.2, 5),
            make_gas_condition(1, "critical"),
        ]
    ).events
    assert get_event_names(events) == ["raised", "acknowledged", "shelved", "unshelved", "escalated"]
    (alarm,) = engine.get_status("T1").alarms
    assert (alarm.acknowledged, alarm.shelved_until) == (False, None)


def test_shelved_alarm_does_not_chatter_and_is_raised_on_expiry(engine):
    conditions = [make_gas_condition(day, "warning" if day % 2 else None) for day in range(2, 6)]
    events = engine.process_batch(
        [make_gas_condition(0, "warning"), make_shelve_command(1, 6), *conditions, Tick(to_time_s(9))]
    ).events
    assert [(event.event, get_event_day(event)) for event in events] == [
        ("raised", 0),
        ("shelved", 1),
        ("cleared", 2),
        ("raised", 7),
    ]


def test_out_of_service_defers_alarms_until_in_service(engine):
    assert (
        engine.process_batch(
            [make_mark(0, "out-of-service"), make_gas_condition(1, "critical"), Tick(to_time_s(2))]
        ).events
        == []
    )
    assert (engine.get_status("T1").in_service, engine.get_status("T1").severity) == (False, None)
    assert get_transitions(engine.process_batch([make_mark(3, "in-service")]).events) == [("raised", "critical")]


def test_external_gas_condition_shares_the_gas_alarm():
    events = replay_inputs(
        merge_by_time(
            generate_history(34, make_ramp(THERMAL_MIX, 10, 30)),
            [make_gas_condition(32, "warning"), make_gas_condition(33, None)],
        )
    )
    assert len(select_callouts(events)) == 1
    assert not select_events(events, "gas", "cleared")


def test_test_alarm_does_not_affect_the_real_status(engine):
    events = engine.process_batch(
        [make_mark(0, "out-of-service"), make_gas_condition(0, "critical", "test"), Tick(to_time_s(1))]
    ).events
    status = engine.get_status("T1")
    assert (status.severity, status.fault, status.risk, status.alarms[0].test) == (None, None, 0, True)
    events += engine.process_batch([make_gas_condition(1, None, "test")]).events
    assert [(event.alarm, event.event, event.test) for event in events] == [
        ("test", "raised", True),
        ("test", "cleared", True),
    ]
    assert engine.get_status("T1").alarms == []


def test_daemon_condition_raises_once_when_repeated(engine):
    conditions = [Condition(DAEMON_ASSET, to_time_s(day), "disk", True, "The disk is filling.") for day in (0, 1)]
    assert get_event_names(engine.process_batch([*conditions, Tick(to_time_s(9))]).events) == ["raised"]
    assert engine.get_status(DAEMON_ASSET).alarms[0].alarm == "disk"


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        (make_acknowledge_command(1, "stuck"), "it has: gas"),
        (make_unshelve_command(1), "no shelved alarm"),
        (make_shelve_command(1, 400), "at most"),
        (make_shelve_command(1, float("nan")), "at most"),
        (Acknowledge(asset="T9", time_s=to_time_s(1), by="ann"), "no transformer"),
        (
            Mark(asset="T1", time_s=to_time_s(1), by="ann", maintenance="degassed", performed_at_s=to_time_s(2)),
            "future",
        ),
    ],
)
def test_inapplicable_command_is_rejected(engine, command, expected_error):
    engine.process_batch([make_gas_condition(0, "warning")])
    with pytest.raises(UserError, match=expected_error):
        engine.validate_command(command)


def test_import_raises_only_alarms_that_are_still_active():
    ended_engine, active_engine = create_engine(), create_engine()
    assert ended_engine.process_batch(generate_history(60, make_step(ARC_MIX, 8, 20)), quiet=True).events == []
    assert (
        ended_engine.announce_alarms("T1", to_time_s(60)).events,
        ended_engine.get_status("T1").alarms,
        ended_engine.get_status("T1").stale,
    ) == (
        [],
        [],
        False,
    )
    active_engine.process_batch(generate_history(60, make_ramp(ARC_MIX, 8, 55)), quiet=True)
    assert get_transitions(active_engine.announce_alarms("T1", to_time_s(60)).events) == [("raised", "critical")]
    assert active_engine.announce_alarms("T1", to_time_s(60)).events == []


@pytest.mark.parametrize(("day", "expected"), [(20, [("raised", "critical")]), (400, [])])
def test_only_a_recent_laboratory_sample_raises_on_import(engine, day, expected):
    engine.process_batch(
        [make_sample(-300, HEALTHY_PPM, source="lab"), make_sample(0, INSPECTED_D1_PPM, source="lab")], quiet=True
    )
    assert get_transitions(engine.announce_alarms("T1", to_time_s(day)).events) == expected


def test_ticks_between_import_batches_raise_no_alarm():
    engine, samples = create_engine(), generate_history(60)
    events = engine.process_batch([Tick(to_time_s(400))]).events
    for batch in samples[:100], samples[100:]:
        events += (
            engine.process_batch(batch, quiet=True).events + engine.process_batch([Tick(to_time_s(400) + 1)]).events
        )
    assert events + engine.announce_alarms("T1", to_time_s(400) + 2).events == []
    assert engine.get_status("T1").stale


def test_late_laboratory_result_sends_no_past_reminders(engine):
    samples = [
        make_sample(day, gases, source="lab", received_s=to_time_s(30))
        for day, gases in [(0, HEALTHY_PPM), (9, INSPECTED_D1_PPM)]
    ]
    assert get_event_names(engine.process_batch([*samples, Tick(to_time_s(30) + 1)]).events) == ["raised"]


def test_latched_critical_alarm_keeps_its_fault_after_the_severity_falls():
    engine = create_engine()
    engine.process_batch(
        generate_history(60, make_step(ARC_MIX, 20, 30), base_ppm=HEALTHY_PPM | {"ch4": 300, "c2h6": 100, "c2h4": 500})
    )
    assert (engine.get_status("T1").severity, engine.get_status("T1").fault[0]) == ("critical", "D")
    engine.process_batch([make_acknowledge_command(60)])
    assert (engine.get_status("T1").severity, engine.get_status("T1").fault[0]) == ("advisory", "T")


OPERATIONS = {
    "advisory": lambda day: make_gas_condition(day, "advisory"),
    "warning": lambda day: make_gas_condition(day, "warning"),
    "critical": lambda day: make_gas_condition(day, "critical"),
    "second cause": lambda day: make_gas_condition(day, "warning", "other"),
    "first ends": lambda day: make_gas_condition(day, None),
    "second ends": lambda day: make_gas_condition(day, None, "other"),
    "ack": make_acknowledge_command,
    "shelve": lambda day: make_shelve_command(day, 0.5),
    "unshelve": make_unshelve_command,
    "out": lambda day: make_mark(day, "out-of-service"),
    "in": lambda day: make_mark(day, "in-service"),
    "tick": lambda day: Tick(to_time_s(day)),
}


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(list(OPERATIONS)), st.sampled_from([0, 0.01, 0.3, 1])), max_size=25))
def test_event_sequence_is_consistent_for_any_operations(operations):
    engine, day, events = create_engine(monitored=False), 0.0, []
    is_raised, has_unacknowledged_critical = False, False
    for operation, interval_days in operations:
        day += interval_days
        was_in_service = engine.get_status("T1").in_service
        new_events = engine.process_batch([OPERATIONS[operation](day)]).events
        for event in new_events:
            if event.event in ("raised", "cleared"):
                assert is_raised == (event.event == "cleared")
                is_raised = not is_raised
            elif event.event in ("escalated", "updated", "reminder"):
                assert is_raised
            if event.event == "reminder":
                assert has_unacknowledged_critical
            if event.event in ("raised", "escalated") and event.severity == "critical":
                has_unacknowledged_critical = True
            has_unacknowledged_critical &= event.event != "acknowledged"
        status = engine.get_status("T1")
        assert was_in_service or status.in_service or not select_callouts(new_events)
        assert status.severity == "critical" or not has_unacknowledged_critical
        for alarm in status.alarms:
            assert is_raised or not alarm.active or alarm.shelved_until or not status.in_service
        events += new_events
    assert [event.time for event in events] == sorted(event.time for event in events)
    assert len({event.id for event in events}) == len(events)
