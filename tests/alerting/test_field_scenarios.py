"""One test for each known failure mode of interpreting an online monitor in the field."""

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.domain.samples import Quality
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    INSPECTED_D1_PPM,
    INSPECTED_T3_PPM,
    OPT100_NOISE_PPM,
    STRAY_GASSING_MIX,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_event_day,
    get_transitions,
    make_laboratory_sample,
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


def test_year_of_noise_causes_no_callout_but_a_ramp_and_a_step_do():
    assert select_callouts(replay_inputs(generate_history(365, cycle_hours=1.5, noise=OPT100_NOISE_PPM))) == []
    assert (
        get_event_day(
            select_callouts(
                replay_inputs(
                    generate_history(40, make_ramp(THERMAL_MIX, 5, 30), cycle_hours=1.5, noise=OPT100_NOISE_PPM)
                )
            )[0]
        )
        < 35
    )
    assert (
        get_event_day(
            select_callouts(
                replay_inputs(generate_history(32, make_step(ARC_MIX, 20, 30), cycle_hours=1.5, noise=OPT100_NOISE_PPM))
            )[0]
        )
        < 30.3
    )


def test_unreliable_values_raise_bad_data_and_keep_the_gas_alarm():
    engine = create_engine()
    samples = generate_history(
        70, make_ramp(THERMAL_MIX, 8, 20, end_day=26), quality=lambda day: Quality.UNRELIABLE * (day > 26)
    )
    events = engine.process_batch(samples).events
    status = engine.get_status("T1")
    assert get_transitions(events, "bad-data") == [("raised", "warning")]
    assert (status.severity, status.reading, status.quality["h2"]) == ("warning", {}, "unreliable")


@pytest.mark.parametrize("gain_error", [-0.3, -0.1, 0.3])
@pytest.mark.parametrize("restart_day", [0, 30])
def test_settling_error_after_a_start_is_not_gassing(gain_error, restart_day):
    samples = generate_history(
        restart_day + 20,
        cycle_hours=1.5,
        gain=lambda day: 1 + gain_error * np.exp((restart_day - day) / 0.7) * (day >= restart_day),
        quality=lambda day: Quality.WARMING_UP * (restart_day <= day < restart_day + 0.15),
    )
    events = replay_inputs(samples)
    assert get_transitions(events) == []
    assert get_transitions(events, "warm-up") == [("raised", "advisory"), ("cleared", "advisory")]


def test_marked_calibration_resets_the_baseline():
    samples = generate_history(60, make_step({"h2": 20, "c2h4": 8, "c2h2": 3}, 1, 30))
    assert select_callouts(replay_inputs(samples))
    assert replay_inputs(merge_by_time(samples, [make_mark(29.9, "calibrated")])) == []


def test_backdated_mark_clears_the_alarm_and_a_later_fault_is_detected():
    samples = generate_history(70, make_step({"h2": 20, "c2h4": 8}, 1, 30), make_ramp(THERMAL_MIX, 5, 60))
    events = replay_inputs(merge_by_time(samples, [make_mark(32, "calibrated", performed_day=29.9)]))
    assert [event.event for event in select_events(events, "gas", "raised", "cleared")] == [
        "raised",
        "cleared",
        "raised",
    ]


@pytest.mark.parametrize("gain", [1.3, 2])
def test_acetylene_step_alarms_despite_a_common_gain_change(gain):
    options = {"base_ppm": HEALTHY_PPM | {"c2h2": 2}, "gain": lambda day: gain if day >= 30 else 1}
    assert (
        select_callouts(replay_inputs(generate_history(35, make_step(ARC_MIX, 20, 30), **options)))[-1].severity
        == "critical"
    )


def test_mark_does_not_suppress_a_large_acetylene_step():
    events = replay_inputs(
        merge_by_time(generate_history(35, make_step(ARC_MIX, 200, 30)), [make_mark(29.9, "calibrated")])
    )
    assert select_callouts(events)[-1].severity == "critical"


def test_unmarked_gain_change_is_not_gassing():
    assert select_callouts(replay_inputs(generate_history(60, gain=lambda day: 1 + 0.25 * (day >= 30)))) == []


@pytest.mark.parametrize("is_marked", [False, True])
def test_degassing_resets_the_baseline_and_the_rebound_is_not_diagnosed(is_marked):
    aged_ppm = HEALTHY_PPM | {"h2": 200, "ch4": 150, "c2h4": 250, "c2h2": 3}
    samples = generate_history(
        120, base_ppm=aged_ppm, gain=lambda day: 1 if day < 40 else 0.15 - 0.13 * np.exp((40 - day) / 20)
    )
    engine = create_engine()
    result = engine.process_batch(merge_by_time(samples, [make_mark(39.9, "degassed")] * is_marked))
    assert get_transitions(result.events) == [("raised", "warning"), ("updated", "advisory"), ("cleared", "advisory")]
    assert (result.fault[240:] == -1).all()
    (entry,) = result.audit
    assert (entry.action, entry.by) == (("degassed", "ann") if is_marked else ("new-baseline", "engine"))
    assert entry.time_s == pytest.approx(to_time_s(40), abs=9000)


@pytest.mark.parametrize("is_fault_continuing", [False, True])
def test_alarm_is_evaluated_on_the_new_baseline_after_degassing(is_fault_continuing):
    fault_signal = make_ramp(THERMAL_MIX, 6, 20, end_day=np.inf if is_fault_continuing else 40)

    def compute_degassing_ppm(day, gas):
        return -0.9 * (HEALTHY_PPM[gas] + fault_signal(40, gas)) * (day >= 40)

    cleared_events = select_events(
        replay_inputs(generate_history(80, fault_signal, compute_degassing_ppm)), "gas", "cleared"
    )
    assert [47 < get_event_day(event) < 60 for event in cleared_events] == ([] if is_fault_continuing else [True])


def test_arc_immediately_after_degassing_is_detected():
    samples = generate_history(46, make_step(ARC_MIX, 200, 41), gain=lambda day: 1 if day < 40 else 0.1)
    assert get_event_day(next(event for event in replay_inputs(samples) if event.severity == "critical")) < 41.5


def test_laboratory_samples_do_not_affect_the_monitor_rates():
    monitor_samples = generate_history(60)
    laboratory_samples = [
        make_laboratory_sample(day + 0.01, {gas: 1.15 * ppm for gas, ppm in HEALTHY_PPM.items()}) for day in (20, 40)
    ]
    control_result, combined_result = (
        create_engine().process_batch(monitor_samples),
        create_engine().process_batch(merge_by_time(monitor_samples, laboratory_samples)),
    )
    assert combined_result.events == []
    is_monitor_row = [sample.source == "monitor" for sample in combined_result.samples]
    np.testing.assert_array_equal(combined_result.rates_ppm_per_day[is_monitor_row], control_result.rates_ppm_per_day)


def test_laboratory_mismatch_raises_both_alarms_until_the_next_sample():
    engine = create_engine()
    events = engine.process_batch(
        [*generate_history(40), make_laboratory_sample(33, HEALTHY_PPM | INSPECTED_D1_PPM)]
    ).events
    assert [(event.alarm, event.kind, event.fault) for event in events] == [
        ("lab-mismatch", "monitor", None),
        ("gas", "gas", "D1"),
    ]
    assert [event.event for event in engine.process_batch([make_laboratory_sample(40, HEALTHY_PPM)]).events] == [
        "cleared",
        "cleared",
    ]


def test_laboratory_sample_from_before_an_arc_raises_no_mismatch():
    samples, engine = generate_history(40), create_engine()
    arc_samples = [
        replace(sample, values=tuple(value + 150 * (index in (0, 4)) for index, value in enumerate(sample.values)))
        for sample in samples[-20:]
    ]
    events = engine.process_batch([*samples[:-20], *arc_samples, make_laboratory_sample(25, HEALTHY_PPM)]).events
    assert "critical" in [event.severity for event in events]
    assert "lab-mismatch" not in [event.alarm for event in events]


def test_laboratory_alarm_requests_a_confirming_sample():
    (event,) = replay_inputs([make_laboratory_sample(0, HEALTHY_PPM | {"ch4": 300, "c2h4": 500})])
    assert event.message.endswith("take a confirming sample.")
    assert event.action.startswith("Take a confirming sample")


@pytest.mark.parametrize("quiet", [False, True])
@pytest.mark.parametrize("gases", [INSPECTED_T3_PPM, {"ch4": 200, "c2h4": 300}])
@pytest.mark.parametrize("previous_samples", [[], [make_laboratory_sample(-100, HEALTHY_PPM)]])
def test_older_laboratory_sample_does_not_change_a_live_arc_alarm(quiet, gases, previous_samples):
    engine = create_engine()
    arc_event = select_callouts(engine.process_batch(generate_history(40, make_ramp(ARC_MIX, 15, 35))).events)[-1]
    events = (
        engine.process_batch([*previous_samples, make_laboratory_sample(20, HEALTHY_PPM | gases)], quiet=quiet).events
        + engine.announce_alarms("T1", to_time_s(40)).events
    )
    assert get_transitions(events) == []
    assert (engine.get_status("T1").severity, engine.get_status("T1").fault) == ("critical", arc_event.fault)


def test_degassing_after_weeks_of_dropouts_is_audited():
    samples = generate_history(
        70, gain=lambda day: 1 if day < 30 else 0.2, quality=lambda day: Quality.DROPOUT * (30 <= day < 53)
    )
    (entry,) = create_engine().process_batch(samples).audit
    assert (entry.action, entry.note, entry.time_s) == ("new-baseline", "degassing", to_time_s(53))


@pytest.mark.parametrize(("c2h4_ppm", "is_near_boundary"), [(310, True), (1500, False)])
def test_action_notes_a_laboratory_sample_near_a_zone_boundary(c2h4_ppm, is_near_boundary):
    (event,) = replay_inputs([make_laboratory_sample(0, HEALTHY_PPM | {"ch4": 300, "c2h6": 80, "c2h4": c2h4_ppm})])
    assert ("another zone" in event.action) == is_near_boundary


def test_action_notes_possible_stray_gassing():
    assert (
        "Stray gassing"
        in select_events(replay_inputs(generate_history(40, make_ramp(STRAY_GASSING_MIX, 8, 30))), "gas")[-1].action
    )
    assert (
        "Stray gassing"
        not in select_events(replay_inputs(generate_history(40, make_ramp(THERMAL_MIX, 8, 30))), "gas")[-1].action
    )


def test_communicating_tap_changer_changes_only_the_action():
    samples = generate_history(35, make_ramp(ARC_MIX, 5, 30))
    control_events, communicating_events = replay_inputs(samples), replay_inputs(samples, tap_changer_communicates=True)
    assert [(event.time, event.severity) for event in select_callouts(communicating_events)] == [
        (event.time, event.severity) for event in select_callouts(control_events)
    ]
    assert "tap changer" in select_callouts(communicating_events)[-1].action
    assert "tap changer" not in select_callouts(control_events)[-1].action


def test_ester_does_not_use_mineral_oil_levels():
    samples = generate_history(
        60, make_ramp({"c2h6": 1}, 1.5, 0), make_ramp(ARC_MIX, 10, 50), base_ppm=HEALTHY_PPM | {"c2h6": 250}
    )
    assert get_event_day(select_callouts(replay_inputs(samples))[0]) == 0
    events = replay_inputs(samples, fluid="natural-ester")
    assert 50 < get_event_day(events[0]) < 51.5
    assert select_callouts(events)[-1].severity == "critical"
    assert "natural-ester" in events[0].evidence["typical_levels"]


def test_stable_gas_ranks_below_the_same_level_reached_by_tripling():
    stable_engine, tripled_engine = create_engine(), create_engine()
    stable_events = stable_engine.process_batch(
        generate_history(365, base_ppm=HEALTHY_PPM | {"h2": 200}, cycle_hours=24)
    ).events
    tripled_events = tripled_engine.process_batch(
        generate_history(365, make_ramp({"h2": 1}, 133 / 365, 0), base_ppm=HEALTHY_PPM | {"h2": 67}, cycle_hours=24)
    ).events
    assert (select_callouts(stable_events), [event.severity for event in select_callouts(tripled_events)]) == (
        [],
        ["warning"],
    )
    assert "rising over months" in tripled_engine.get_status("T1").alarms[0].message
    assert (
        tripled_engine.get_status("T1").risk
        > stable_engine.get_status("T1").risk
        > create_engine().get_status("T1").risk
    )


def test_level_limits_apply_while_the_noise_is_being_learned():
    events = replay_inputs(
        [make_sample(0, HEALTHY_PPM), *(make_sample(day, HEALTHY_PPM | {"h2": 900}) for day in (0.1, 0.2))]
    )
    assert (select_callouts(events)[-1].severity, get_event_day(select_callouts(events)[-1])) == (
        "critical",
        pytest.approx(0.2),
    )


def test_losing_40_percent_of_polls_causes_no_chatter():
    rng = np.random.default_rng(0)
    samples = [
        sample for sample in generate_history(60, make_ramp(THERMAL_MIX, 5, 40), cycle_hours=1) if rng.random() > 0.4
    ]
    events = replay_inputs(samples, cycle_s=3600)
    assert len(select_callouts(events)) == 1
    assert (np.diff([sample.time_s for sample in samples]) > 3 * 3600).sum() > 40
    assert len(select_callouts(events, "monitor")) <= 3


def test_composite_sensor_alarms_without_a_fault_type():
    result = create_engine().process_batch(
        generate_history(60, make_ramp({"composite": 1}, 8, 30), base_ppm={"composite": 60})
    )
    assert 30 < get_event_day(select_callouts(result.events)[0]) < 33
    assert {event.fault for event in result.events} == {None}
    assert np.isnan(result.triangle_xy).all()
