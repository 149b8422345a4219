"""Rebuilding a detector from stored samples and marks. The expected results come from an uninterrupted engine."""

from functools import cache
from itertools import batched

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.alerting.gas_state import GasState
from monitor.alerting.serialization import deserialize_state, serialize_state
from monitor.domain.events import Acknowledge, Mark, Shelve, Tick
from monitor.domain.samples import Quality, Sample
from monitor.domain.timestamps import DAY_S, YEAR_S
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    INSPECTED_T3_PPM,
    START_S,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_transitions,
    make_mark,
    make_ramp,
    make_sample,
    make_step,
    merge_by_time,
    overwrite_samples,
    select_callouts,
    to_live_samples,
    to_time_s,
)

HISTORY_DAYS = 90
SAMPLES_PER_DAY = 6


@cache
def generate_live_history(name):
    signals, options = {
        "healthy": ([], {}),
        "arc": ([make_ramp(ARC_MIX, 30, 50)], {}),
        "overheating": ([make_ramp(THERMAL_MIX, 10, 30)], {}),
        "slowing": ([make_ramp(THERMAL_MIX, 10, 20, 25), make_ramp(THERMAL_MIX, 1, 25)], {}),
        "eventful": (
            [make_ramp(THERMAL_MIX, 10, 10, 25), make_step(ARC_MIX, 100, 20), make_ramp(ARC_MIX, 30, 80)],
            {"gain": lambda day: 0.1 if day > 45 else 1, "quality": lambda day: Quality.DROPOUT * (33 < day < 35)},
        ),
    }[name]
    return to_live_samples(generate_history(HISTORY_DAYS, *signals, **options))


def split_history(name, day):
    samples = generate_live_history(name)
    return samples[: day * SAMPLES_PER_DAY], samples[day * SAMPLES_PER_DAY :]


def to_stored_samples(inputs):
    """Return the samples among `inputs` as the store would: in time order, and with no time of arrival."""
    return merge_by_time([replace(sample, received_s=None) for sample in inputs if isinstance(sample, Sample)])


def run_rebuild(engine, inputs, time_s, chunk_size=100):
    """Complete the due rebuild of T1 from the samples and marks among `inputs`, and return its events."""
    marks, events = [mark for mark in inputs if isinstance(mark, Mark)], []
    chunks = batched(to_stored_samples(inputs), chunk_size, strict=False)
    while engine.is_rebuild_due("T1"):
        result = engine.advance_rebuild("T1", next(chunks, ()), marks, time_s)
        assert result.audit == result.samples == []
        events += result.events
    return events


def create_flagged_engine(inputs):
    """Return an engine that has processed `inputs` and needs a rebuild."""
    engine = create_engine()
    engine.process_batch(inputs)
    engine.request_rebuild("T1")
    return engine


def get_state(engine):
    return deserialize_state("T1", engine.serialize_state("T1"))


def get_alarms_and_rates(engine):
    status = engine.get_status("T1")
    return status.alarms, status.rates_ppm_per_day


def serialize_detector(engine):
    state = get_state(create_engine())
    state.gas_state = get_state(engine).gas_state
    return serialize_state(state)


@pytest.fixture
def replayed_samples(monkeypatch):
    """The (time_s, interval_s) of each sample without a time of arrival that a detector has evaluated."""
    calls, evaluate_sample = [], GasState.evaluate_sample

    def record_call(gas_state, context, interval_s):
        if context.observation.received_s is None:
            calls.append((context.observation.time_s, interval_s))
        evaluate_sample(gas_state, context, interval_s)

    monkeypatch.setattr(GasState, "evaluate_sample", record_call)
    return calls


DAYS = st.integers(0, HISTORY_DAYS * 24).map(lambda hour: hour / 24)
MARKS = st.builds(
    lambda day, maintenance, age_days: make_mark(day, maintenance, day - age_days),
    DAYS,
    st.sampled_from(["degassed", "calibrated", "monitor-replaced", "out-of-service", "in-service"]),
    st.sampled_from([0, 0.1, 3, 30]),
)
ACKNOWLEDGEMENTS = st.builds(lambda day: Acknowledge(asset="T1", time_s=to_time_s(day), by="ann"), DAYS)


@settings(max_examples=60)
@given(
    st.sampled_from(["healthy", "arc", "overheating", "slowing", "eventful"]),
    st.lists(MARKS | ACKNOWLEDGEMENTS, max_size=5),
    st.data(),
)
def test_rebuilt_engine_gives_the_events_of_an_uninterrupted_one(name, commands, data):
    inputs = merge_by_time(generate_live_history(name), commands)
    control_engine = create_engine()
    expected_result = control_engine.process_batch(inputs)
    index = data.draw(st.integers(len(commands) + 1, len(inputs)), label="index of the request")
    engine = create_engine()
    results = [engine.process_batch(inputs[:index])]
    engine.request_rebuild("T1")
    restart_count = data.draw(st.integers(0, 2), label="restart count")
    while engine.is_rebuild_due("T1"):
        cursor_s, chunk_size = engine.get_rebuild_cursor_s("T1"), data.draw(st.integers(40, 400), label="chunk size")
        samples = [sample for sample in to_stored_samples(inputs[:index]) if sample.time_s > cursor_s][:chunk_size]
        marks = [mark for mark in inputs[:index] if isinstance(mark, Mark)]
        results.append(engine.advance_rebuild("T1", samples, marks, inputs[index - 1].time_s))
        live_inputs = inputs[index : index + data.draw(st.integers(0, 10), label="live input count")]
        results.append(engine.process_batch(live_inputs))
        index += len(live_inputs)
        if restart_count:
            engine = create_engine(engine.serialize_state("T1"))
            restart_count -= 1
    results.append(engine.process_batch(inputs[index:]))
    events = [*result.events for result in results]
    assert drop_reminders(events) == drop_reminders(expected_result.events)
    assert [*result.audit for result in results] == expected_result.audit
    assert get_alarms_and_rates(engine) == get_alarms_and_rates(control_engine)


def drop_reminders(events):
    """A restart merges overdue reminders, which also changes the ids of the events that have the same time."""
    return [replace(event, id="", sequence=0) for event in events if event.event != "reminder"]


@pytest.mark.parametrize("day", [26, 50, 70])
@pytest.mark.parametrize("name", ["slowing", "eventful"])
def test_rebuild_does_not_depend_on_the_replaced_detector(name, day):
    samples, later_samples = split_history(name, day)
    inputs = merge_by_time(samples, [make_mark(5, "calibrated"), make_mark(day - 0.1, "degassed", day - 4)])
    control_engine = create_engine()
    control_engine.process_batch(inputs)
    state = get_state(control_engine)
    state.gas_state, state.needs_rebuild = GasState(), True
    engine = create_engine(serialize_state(state))
    assert run_rebuild(engine, inputs, to_time_s(day)) == []
    assert get_alarms_and_rates(engine) == get_alarms_and_rates(control_engine)
    later_samples = to_stored_samples(later_samples)
    assert engine.process_batch(later_samples).events == control_engine.process_batch(later_samples).events


@pytest.mark.parametrize(
    "commands",
    [
        [],
        [Acknowledge(asset="T1", time_s=to_time_s(60), by="ann")],
        [Shelve(asset="T1", time_s=to_time_s(60), by="ann", duration_s=DAY_S)],
    ],
)
@pytest.mark.parametrize("stored_history", ["arc", "overheating", "healthy"])
def test_standing_alarm_is_neither_cleared_nor_lowered(commands, stored_history):
    engine = create_flagged_engine([*split_history("arc", 60)[0], *commands])
    [expected_alarm] = engine.get_status("T1").alarms
    assert expected_alarm.severity == "critical"
    assert run_rebuild(engine, split_history(stored_history, 60)[0], to_time_s(60)) == []
    assert engine.get_status("T1").alarms == [expected_alarm]


@pytest.mark.parametrize(("live_history", "event_name"), [("healthy", "raised"), ("overheating", "escalated")])
def test_new_or_more_severe_finding_is_announced_once(live_history, event_name):
    acknowledgement = Acknowledge(asset="T1", time_s=to_time_s(55), by="ann")
    engine = create_flagged_engine([*split_history(live_history, 55)[0], acknowledgement])
    events = run_rebuild(engine, split_history("arc", 55)[0], to_time_s(55))
    assert get_transitions(events) == [(event_name, "critical")]
    assert [event.time for event in events] == ["2026-02-25T00:00:00Z"]
    assert not engine.get_status("T1").alarms[0].acknowledged
    assert [event.event for event in engine.process_batch([Tick(to_time_s(55.05))]).events] == ["reminder"]


def test_fault_that_ended_in_the_history_raises_nothing():
    engine = create_flagged_engine(split_history("healthy", 90)[0])
    stored_samples = generate_history(90, make_step(ARC_MIX, 100, 10, end_day=20))
    assert run_rebuild(engine, stored_samples, to_time_s(90)) == []
    assert engine.get_status("T1").alarms == []


@pytest.mark.parametrize("is_in_service", [True, False])
def test_rebuild_deescalates_only_a_warning_that_was_sent(is_in_service):
    samples = to_live_samples(generate_history(300, make_ramp(THERMAL_MIX, 0.5, 0), cycle_hours=12))
    inputs = samples if is_in_service else [make_mark(-1, "out-of-service"), *samples, make_mark(300, "in-service")]
    engine = create_flagged_engine(inputs)
    expected_detector, expected_alarms = serialize_detector(engine), engine.get_status("T1").alarms
    assert engine.get_status("T1").severity == ("advisory" if is_in_service else "warning")
    assert run_rebuild(engine, inputs, to_time_s(300)) == []
    assert (serialize_detector(engine), engine.get_status("T1").alarms) == (expected_detector, expected_alarms)

    engine = create_flagged_engine(samples[-1:])
    assert [event.severity for event in run_rebuild(engine, samples, to_time_s(300))] == ["warning"]


def test_rebuild_changes_neither_the_clock_nor_the_latest_sample():
    samples = generate_history(30)
    engine = create_engine()
    engine.process_batch(samples, quiet=True)
    engine.announce_alarms("T1", to_time_s(30))
    expected_clock, expected_status = get_state(engine).clock, engine.get_status("T1")
    engine.request_rebuild("T1")
    assert run_rebuild(engine, samples[:-1], to_time_s(400)) == []
    assert (get_state(engine).clock, engine.get_status("T1")) == (expected_clock, expected_status)


@pytest.mark.parametrize("misdated_time_s", [60.0, START_S - 26 * YEAR_S, to_time_s(61), START_S + 36 * YEAR_S])
def test_discarded_misdated_sample_is_not_learned(misdated_time_s):
    samples = split_history("healthy", 60)[0]
    misdated_sample = replace(make_sample(0, INSPECTED_T3_PPM), time_s=misdated_time_s, received_s=to_time_s(30))
    inputs = [*samples[:180], misdated_sample, *samples[180:]]
    engine = create_flagged_engine(inputs)
    expected_detector, expected_status = serialize_detector(engine), engine.get_status("T1")
    assert run_rebuild(engine, inputs, to_time_s(60)) == []
    assert (serialize_detector(engine), engine.get_status("T1")) == (expected_detector, expected_status)


@pytest.mark.parametrize("misdated_day", [-700, 10.01, 45.01, 59.8])
def test_discarded_sample_with_a_plausible_date_raises_no_callout(misdated_day):
    samples = split_history("healthy", 60)[0]
    misdated_sample = make_sample(misdated_day, HEALTHY_PPM | INSPECTED_T3_PPM, received_s=to_time_s(30))
    inputs = [*samples[:180], misdated_sample, *samples[180:]]
    engine = create_flagged_engine(inputs)
    events = run_rebuild(engine, inputs, to_time_s(60)) + engine.process_batch(split_history("healthy", 60)[1]).events
    assert select_callouts(events) == []


@pytest.mark.parametrize("error_days", [-START_S / DAY_S, -2000, -20.01, 10.01, 13000])
def test_samples_of_a_wrong_clock_are_skipped(error_days, replayed_samples):
    """The clock is wrong from day 30 to day 40, and the rebuild waits until it is right."""
    true_samples = generate_history(60)
    misdated_samples = to_live_samples(true_samples[180:240], error_days * DAY_S)
    earlier_samples, later_samples = to_live_samples(true_samples[:180]), to_live_samples(true_samples[240:])
    engine = create_flagged_engine([*earlier_samples, *misdated_samples])
    assert not engine.is_rebuild_due("T1")
    engine.process_batch(later_samples)
    assert list(engine.find_due_rebuilds()) == ["T1"]
    assert run_rebuild(engine, [*earlier_samples, *misdated_samples, *later_samples], to_time_s(60)) == []
    first_s, last_s = misdated_samples[0].time_s, misdated_samples[-1].time_s
    assert [time_s for time_s, _ in replayed_samples] == [
        sample.time_s for sample in earlier_samples + later_samples if not first_s <= sample.time_s <= last_s
    ]


def test_clock_step_restarts_a_rebuild_in_progress():
    true_samples = generate_history(40)
    samples = to_live_samples(true_samples[:180])
    engine = create_flagged_engine(samples)
    engine.advance_rebuild("T1", to_stored_samples(samples[:100]), [], to_time_s(30))
    assert engine.get_rebuild_cursor_s("T1") == samples[99].time_s
    engine.process_batch(to_live_samples(true_samples[180:], -3.01 * DAY_S))
    assert engine.get_rebuild_cursor_s("T1") == -float("inf")


def test_pruned_history_is_carried_over_from_the_replaced_detector(monkeypatch, replayed_samples):
    samples = split_history("healthy", 60)[0]
    engine, seed, ages_s = create_flagged_engine(samples), GasState(), []
    monkeypatch.setattr(GasState, "copy_history_before", lambda _, age_s: ages_s.append(age_s) or seed)
    run_rebuild(engine, samples[300:], to_time_s(60))
    assert ages_s == [samples[-1].time_s - samples[300].time_s]
    assert replayed_samples[:2] == [(samples[300].time_s, 0.0), (samples[301].time_s, DAY_S / SAMPLES_PER_DAY)]
    state = get_state(engine)
    state.gas_state = seed
    assert serialize_state(state) == engine.serialize_state("T1")


@pytest.mark.parametrize("live_days", [1, 40])
def test_older_history_is_learned_whenever_it_is_imported(live_days):
    samples = split_history("healthy", 80)[0]
    split_index = len(samples) - live_days * SAMPLES_PER_DAY
    engine, control_engine = create_engine(), create_engine()
    control_engine.process_batch(samples)
    engine.process_batch(samples[split_index:])
    assert engine.process_batch(to_stored_samples(samples[:split_index]), quiet=True).events == []
    assert list(engine.find_due_rebuilds()) == []  # more history may follow
    assert run_rebuild(engine, samples, to_time_s(80)) == engine.announce_alarms("T1", to_time_s(80)).events == []
    assert serialize_detector(engine) == serialize_detector(control_engine)


def test_imported_history_shows_that_gas_is_rising():
    samples = split_history("overheating", 40)[0]
    engine = create_engine()
    assert select_callouts(engine.process_batch(samples[-1:]).events) == []
    engine.process_batch(to_stored_samples(samples[:-1]), quiet=True)
    assert run_rebuild(engine, samples, to_time_s(40)) == []
    [callout] = select_callouts(engine.announce_alarms("T1", to_time_s(40)).events)
    assert callout.fault.startswith("T")


def test_interrupted_import_is_learned_after_a_restart():
    engine = create_engine()
    engine.process_batch([make_sample(10, HEALTHY_PPM, received_s=to_time_s(10))])
    engine.process_batch(generate_history(5), quiet=True)
    assert list(create_engine(engine.serialize_state("T1")).find_due_rebuilds()) == ["T1"]


def test_transformer_without_a_monitor_sample_has_no_rebuild():
    engine = create_flagged_engine([])
    assert list(engine.find_due_rebuilds()) == []
    with pytest.raises(ValueError, match="no rebuild of T1 is due"):
        engine.advance_rebuild("T1", [], [], START_S)


@pytest.mark.parametrize(
    ("signal", "options", "transformer_fields"),
    [
        (make_step(ARC_MIX, 10, 58), {}, {}),
        (make_ramp(THERMAL_MIX, 5, 55), {}, {}),
        (make_ramp({"co": 1}, 5, 0), {}, {}),
        (make_ramp({"co2": 1}, 80, 50), {}, {"warning_ppm_per_day": (("co2", 20.0),)}),
        (make_step({}, 0, 0), {"base_ppm": HEALTHY_PPM | {"c2h4": 900}}, {}),
        (make_step({}, 0, 0), {"quality": lambda day: Quality.UNRELIABLE * (day > 58)}, {}),
    ],
    ids=["arc", "overheating", "long-term", "rate-limit", "level", "bad-data"],
)
def test_alarm_that_the_rebuild_did_not_reproduce_ends_only_on_later_valid_samples(signal, options, transformer_fields):
    engine, healthy_samples = create_engine(**transformer_fields), to_live_samples(generate_history(130))
    engine.process_batch(to_live_samples(generate_history(60, signal, **options)))
    (standing_alarm,) = engine.get_status("T1").alarms
    engine.request_rebuild("T1")
    assert run_rebuild(engine, healthy_samples[:360], to_time_s(60)) == []
    assert engine.get_status("T1").alarms == [standing_alarm]

    invalid_samples = [
        replace(sample, quality=bytes([Quality.DROPOUT]) * len(sample.quality)) for sample in healthy_samples[360:420]
    ]
    engine.process_batch(invalid_samples)
    alarm = engine.get_status("T1").alarms[0]
    assert (alarm.alarm, alarm.severity, alarm.active) == (standing_alarm.alarm, standing_alarm.severity, True)
    events = engine.process_batch(healthy_samples[420:]).events
    assert select_callouts(events) == []
    assert get_transitions(events, standing_alarm.alarm)[-1][0] == "cleared"


def test_baseline_from_before_the_stored_samples_reveals_a_failure_and_then_an_arc():
    samples = generate_history(120, make_step(ARC_MIX, 10, 100))
    samples = to_live_samples(
        overwrite_samples(samples, {gas: ppm / 100 for gas, ppm in HEALTHY_PPM.items()} | {"co2": 640}, 60, 110)
    )
    engine = create_flagged_engine(samples[:600])
    assert run_rebuild(engine, samples[540:600], to_time_s(100)) == []
    assert engine.get_status("T1").instrument_state == "failing"
    assert select_callouts(engine.process_batch(samples[600:]).events)[-1].severity == "critical"
