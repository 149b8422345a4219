import pytest
from msgspec.structs import replace

from monitor.domain.events import Condition, Tick
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    INSPECTED_D1_PPM,
    INSPECTED_T3_PPM,
    START_S,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_event_day,
    get_transitions,
    make_ramp,
    make_sample,
    make_step,
    merge_by_time,
    replay_inputs,
    select_callouts,
    to_live_samples,
    to_time_s,
)


@pytest.mark.parametrize("gas", HEALTHY_PPM)
@pytest.mark.parametrize("ppm", [-1e4, 40, 5000])
def test_single_outlier_causes_no_callout(gas, ppm):
    events = replay_inputs(generate_history(45, make_step({gas: 1}, ppm, 30, end_day=30.1)))
    assert select_callouts(events) == []
    assert get_transitions(events) in ([], [("raised", "advisory"), ("cleared", "advisory")])


def test_two_methane_outliers_raise_no_alarm():
    assert replay_inputs(generate_history(45, make_step({"ch4": 1}, 30, 30, end_day=30.3))) == []


@pytest.mark.parametrize("gain", [0.0, 0.5])
def test_dip_and_recovery_are_not_gassing(gain):
    events = replay_inputs(generate_history(50, noise=0, gain=lambda day: gain if 30 <= day < 31.5 else 1))
    assert get_transitions(events) == []
    assert get_transitions(events, "bad-data") == ([] if gain else [("raised", "warning"), ("cleared", "warning")])


@pytest.mark.parametrize("failure", ["dropout", "stuck", "one channel at zero", "over-range", "missing"])
def test_failing_monitor_never_clears_a_gas_alarm(failure):
    valid_samples = generate_history(26, make_ramp(THERMAL_MIX, 10, 20))
    last_ppm = dict(zip(HEALTHY_PPM, valid_samples[-1].values, strict=False))
    noisy_readings = [
        dict(zip(HEALTHY_PPM, sample.values, strict=False))
        for sample in generate_history(40, base_ppm=last_ppm, seed=1)
    ]
    make_faulty_sample, expected_alarm = {
        "dropout": (lambda day, _: make_sample(day, dict.fromkeys(HEALTHY_PPM, 0)), "bad-data"),
        "stuck": (lambda day, _: make_sample(day, last_ppm), "stuck"),
        "one channel at zero": (lambda day, gases: make_sample(day, gases | {"c2h4": 0}), "bad-data"),
        "over-range": (lambda day, gases: make_sample(day, gases, {"c2h4": Quality.ABOVE_RANGE}), "over-range"),
        "missing": (lambda day, gases: make_sample(day, gases, {"c2h4": Quality.MISSING}), "bad-data"),
    }[failure]
    engine = create_engine()
    events = engine.process_batch(
        [*valid_samples, *(make_faulty_sample(26 + index / 6, gases) for index, gases in enumerate(noisy_readings))]
    ).events
    assert [(event.alarm, event.event) for event in events if event.kind == "monitor"] == [(expected_alarm, "raised")]
    assert engine.get_status("T1").severity == "warning"


def test_trace_that_drops_to_zero_is_not_a_sensor_failure():
    assert replay_inputs(generate_history(45, make_step({"c2h4": -1}, 100, 30))) == []


def test_stuck_alarm_names_the_channel():
    samples = generate_history(40)
    stuck_samples = [
        replace(sample, values=(31.0, *sample.values[1:])) if sample.time_s > to_time_s(30) else sample
        for sample in samples
    ]
    (event,) = replay_inputs(stuck_samples)
    assert (event.alarm, "H2:" in event.message) == ("stuck", True)


def test_noiseless_ramp_that_ends_is_not_stuck():
    assert {
        event.kind for event in replay_inputs(generate_history(60, make_ramp(THERMAL_MIX, 5, 10, end_day=20), noise=0))
    } == {"gas"}


def test_silence_is_raised_after_three_cycles_and_cleared_by_a_sample():
    engine = create_engine(cycle_s=HOUR_S)
    engine.process_batch(to_live_samples([make_sample(0, HEALTHY_PPM)]))
    idle_result = engine.process_batch([Tick(to_time_s(0) + 3 * HOUR_S - 1)])
    assert (idle_result.events, idle_result.changed_assets, engine.get_status("T1").stale) == ([], set(), False)
    (event,) = engine.process_batch([Tick(to_time_s(0) + 3 * HOUR_S + 1)]).events
    assert (event.alarm, event.time, engine.get_status("T1").stale) == ("silence", "2026-01-01T03:00:00Z", True)
    assert get_transitions(engine.process_batch(to_live_samples([make_sample(1, HEALTHY_PPM)])).events, "silence") == [
        ("cleared", "warning")
    ]


def test_missing_first_sample_is_silence_only_for_a_monitored_transformer():
    ticks = [Tick(to_time_s(day)) for day in range(4)]
    assert get_transitions(replay_inputs(ticks), "silence") == [("raised", "warning")]
    assert (
        replay_inputs([*ticks, make_sample(4, HEALTHY_PPM, source="lab"), Tick(to_time_s(60))], monitored=False) == []
    )


def test_old_samples_received_now_are_not_silence():
    old_samples = [replace(sample, received_s=to_time_s(900)) for sample in generate_history(5)]
    assert replay_inputs([Tick(to_time_s(900)), *old_samples, Tick(to_time_s(900) + 60)]) == []


def test_link_failure_and_silence_share_one_alarm():
    link_down, link_up = (Condition("T1", to_time_s(day), "link", day < 7, "No answer.") for day in (5, 7))
    events = replay_inputs(
        [
            *to_live_samples(generate_history(5)),
            link_down,
            Tick(to_time_s(6)),
            link_up,
            *to_live_samples([make_sample(7.1, HEALTHY_PPM)]),
        ]
    )
    assert [(event.alarm, event.event) for event in events if event.event != "updated"] == [
        ("link", "raised"),
        ("link", "cleared"),
    ]
    assert get_event_day(events[-1]) == pytest.approx(7.1)


@pytest.mark.parametrize("is_sample_first", [False, True])
def test_restart_after_a_long_stop_sends_one_reminder(is_sample_first):
    stopped_engine = create_engine()
    stopped_engine.process_batch(to_live_samples(generate_history(5, make_step(ARC_MIX, 100, 4))))
    inputs = [Tick(to_time_s(40)), *to_live_samples([make_sample(40, HEALTHY_PPM | INSPECTED_D1_PPM)])][
        :: -1 if is_sample_first else 1
    ]
    events = (
        create_engine(stopped_engine.serialize_state("T1")).process_batch([*inputs, Tick(to_time_s(40) + 1)]).events
    )
    assert [event.event for event in events] == ["reminder"]


def test_monitor_failure_during_a_stop_raises_silence():
    stopped_engine = create_engine()
    stopped_engine.process_batch(to_live_samples(generate_history(5)))
    assert get_transitions(
        create_engine(stopped_engine.serialize_state("T1"))
        .process_batch([Tick(to_time_s(40)), Tick(to_time_s(41))])
        .events,
        "silence",
    )


@pytest.mark.parametrize("day", [10.01, 29.8, 400, 30000])
def test_single_late_or_future_sample_does_not_change_the_state(day):
    samples = to_live_samples(generate_history(40, make_ramp(THERMAL_MIX, 5, 33)))
    out_of_order_sample = make_sample(day, INSPECTED_T3_PPM, received_s=samples[180].received_s)
    control_engine, engine = create_engine(), create_engine()
    result = engine.process_batch([*samples[:181], out_of_order_sample, samples[180], *samples[181:]])
    assert result.events == control_engine.process_batch(samples).events
    assert engine.serialize_state("T1") == control_engine.serialize_state("T1")
    assert (result.fault[181] >= 0, result.discarded_count) == (True, 2)


def test_reversed_record_and_backfill_raise_no_alarm():
    samples = [
        replace(sample, received_s=to_time_s(60))
        for sample in generate_history(60, make_step(ARC_MIX, 100, 10, end_day=20))
    ]
    assert replay_inputs(samples[::-1]) == []
    assert replay_inputs([samples[-1], *samples[60:120]]) == []


@pytest.mark.parametrize("day", [-20000, 26000])
def test_implausible_date_in_a_file_does_not_mask_a_fault(day):
    events = replay_inputs(
        merge_by_time(generate_history(40, make_ramp(ARC_MIX, 10, 30)), [make_sample(day, HEALTHY_PPM)])
    )
    assert 30 < get_event_day(select_callouts(events)[0]) < 31
    assert get_event_day(events[-1]) < 40


@pytest.mark.parametrize(
    ("initial_error_s", "final_error_s"), [(0, -YEAR_S), (0, YEAR_S), (-START_S, 0), (0, -START_S)]
)
@pytest.mark.parametrize("has_source_time", [True, False])
def test_clock_step_is_reported_and_an_arc_is_still_detected(initial_error_s, final_error_s, has_source_time):
    samples = generate_history(26, make_step(ARC_MIX, 60, 24))
    inputs = []
    for sample in to_live_samples(samples[:120], initial_error_s) + to_live_samples(samples[120:], final_error_s):
        daemon_time_s = sample.received_s if has_source_time else sample.time_s
        inputs += [Tick(daemon_time_s), replace(sample, received_s=daemon_time_s, has_source_time=has_source_time)]
    result = create_engine().process_batch(inputs)
    assert {event.alarm for event in result.events} == {"clock", "gas"}
    assert get_transitions(result.events)[:2] == [("raised", "advisory"), ("escalated", "critical")]
    assert not (abs(result.rates_ppm_per_day[10:144, :5]) > 3).any()
    assert len({event.id for event in result.events}) == len(result.events)


def test_silence_is_detected_after_the_daemon_clock_steps_back():
    ticks = [Tick(to_time_s(5) - YEAR_S + day * DAY_S) for day in (0, 1)]
    assert get_transitions(
        replay_inputs([*to_live_samples(generate_history(5)), Tick(to_time_s(5)), *ticks]), "silence"
    ) == [("raised", "warning")]
