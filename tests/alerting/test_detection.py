import numpy as np
import pytest

from monitor.domain.faults import FAULTS
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S, parse_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.inference.diagnosis.verdict import diagnose_samples
from tests.alerting.helpers import (
    ARC_MIX,
    CORONA_MIX,
    HEALTHY_PPM,
    INSPECTED_D1_PPM,
    INSPECTED_T3_PPM,
    NOISE_PPM,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_event_day,
    get_model,
    get_transitions,
    make_ramp,
    make_sample,
    make_step,
    replay_inputs,
    select_callouts,
    select_events,
    to_time_s,
)


@pytest.mark.parametrize("cycle_hours", [1 / 6, 1, 4, 24])
@pytest.mark.parametrize(("noise", "digits"), [(0, 1), (1, 1), (1, 0), (0.3, 0), (3, 1)])
def test_healthy_transformer_raises_no_alarm(cycle_hours, noise, digits):
    assert (
        replay_inputs(generate_history(min(200, 30 * cycle_hours), cycle_hours=cycle_hours, noise=noise, digits=digits))
        == []
    )


def test_normal_ageing_raises_no_alarm():
    ageing_ppm_per_day = {"h2": 0.1, "ch4": 0.08, "c2h6": 0.05, "c2h4": 0.05, "co": 0.7, "co2": 8}
    assert replay_inputs(generate_history(500, make_ramp(ageing_ppm_per_day, 1, 0), cycle_hours=24)) == []


def test_constant_zeros_raise_no_alarm():
    zero_ppm = HEALTHY_PPM | {"c2h2": 0.0, "c2h4": 0.0}
    assert replay_inputs(generate_history(60, base_ppm=zero_ppm, noise=NOISE_PPM | {"c2h2": 0, "c2h4": 0})) == []


@pytest.mark.parametrize("cycle_hours", [1 / 6, 4, 24])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(
    ("mix", "family", "severity"),
    [(ARC_MIX, "D", "critical"), (THERMAL_MIX, "T", "warning"), (CORONA_MIX, "P", "warning")],
)
def test_ramp_raises_one_alarm_of_the_correct_fault_family(cycle_hours, noise, mix, family, severity):
    onset_day = min(20, 12 * cycle_hours)
    events = replay_inputs(
        generate_history(onset_day + 8, make_ramp(mix, 10, onset_day), cycle_hours=cycle_hours, noise=noise)
    )
    callouts = select_callouts(events)
    assert onset_day < get_event_day(callouts[0]) <= onset_day + 3
    assert len(select_events(events, "gas", "raised")) == 1
    assert len(callouts) <= 2
    assert (select_events(events, "gas")[-1].fault[0], select_events(events, "gas")[-1].severity) == (family, severity)


def test_evidence_contains_rate_onset_and_time_to_the_next_limit():
    engine = create_engine()
    event = select_callouts(engine.process_batch(generate_history(35, make_ramp(THERMAL_MIX, 6, 30))).events)[0]
    assert (event.model, event.configuration) == (get_model().id, "configuration-1")
    assert "laboratory" in event.action
    evidence = engine.get_status("T1").alarms[0].evidence
    assert evidence["rates_ppm_per_day"]["c2h4"] == pytest.approx(3, rel=0.3)
    assert 0 < evidence["rate_uncertainty_ppm_per_day"]["c2h4"] < 1
    assert abs(parse_time(evidence["onset"]) - to_time_s(30)) < DAY_S
    assert (evidence["next_limit"]["gas"], evidence["next_limit"]["days"]) == ("c2h4", pytest.approx(11, abs=5))


def test_published_rates_track_a_ramp():
    engine = create_engine()
    result = engine.process_batch(generate_history(40, make_ramp(THERMAL_MIX, 6, 20), noise=0))
    assert np.isnan(result.rates_ppm_per_day[0]).all()
    assert result.rates_ppm_per_day[100, 3] == pytest.approx(0, abs=1e-6)
    assert result.rates_ppm_per_day[-1, 3] == pytest.approx(3, rel=0.05)
    assert engine.get_status("T1").rates_ppm_per_day["c2h4"] == result.rates_ppm_per_day[-1, 3]


@pytest.mark.parametrize("gases", [INSPECTED_D1_PPM, INSPECTED_T3_PPM])
@pytest.mark.parametrize("quality", [None, {"c2h4": Quality.ABOVE_RANGE}])
def test_first_sample_reports_the_fault_type_and_the_second_escalates(gases, quality):
    engine = create_engine()
    first_result = engine.process_batch([make_sample(0, gases, quality)])
    fault = FAULTS[diagnose_samples(first_result.ppm, Transformer(), get_model()).fault[0]]
    assert [(event.event, event.severity, event.fault) for event in first_result.events] == [
        ("raised", "warning", fault)
    ]
    second_events = engine.process_batch([make_sample(1 / DAY_S, gases, quality)]).events
    assert [(event.event, event.severity, event.fault) for event in second_events] == [("escalated", "critical", fault)]


def test_each_inspected_fault_is_raised_with_its_diagnosis(data_directory):
    table = np.genfromtxt(data_directory / "labelled/iec-tc10.csv", delimiter=",", names=True)
    assets = [f"case {index}" for index in range(len(table))]
    engine = Engine([Transformer(name) for name in assets], get_model())
    for day in 0, 0.1:
        samples = [
            make_sample(day, {gas: row[gas] for gas in HEALTHY_PPM}, asset=name)
            for name, row in zip(assets, table, strict=True)
        ]
        fault_indices = engine.process_batch(samples).fault
        for name, fault_index in zip(assets, fault_indices, strict=True):
            status = engine.get_status(name)
            assert status.fault == (FAULTS[fault_index] if fault_index >= 0 else None)
            assert status.severity == "critical" or not (day and status.fault in ("D1", "D2"))
    assert (fault_indices >= 0).sum() > 100


def test_minor_arcing_without_history_is_an_advisory_and_then_critical():
    arc_ppm = HEALTHY_PPM | {"h2": 20, "ch4": 4, "c2h6": 1, "c2h4": 3, "c2h2": 8}
    assert get_transitions(replay_inputs([make_sample(0, arc_ppm), make_sample(0.1, arc_ppm)])) == [
        ("raised", "advisory"),
        ("escalated", "critical"),
    ]


@pytest.mark.parametrize("preceding_sample_count", [1, 3, 200])
@pytest.mark.parametrize("cycle_hours", [1 / 3600, 4])
def test_arc_is_an_advisory_immediately_and_critical_on_the_next_sample(preceding_sample_count, cycle_hours):
    onset_day = (preceding_sample_count - 0.5) * cycle_hours / 24
    events = replay_inputs(
        generate_history(
            (preceding_sample_count + 2) * cycle_hours / 24, make_step(ARC_MIX, 60, onset_day), cycle_hours=cycle_hours
        )
    )
    assert get_transitions(events) == [("raised", "advisory"), ("escalated", "critical")]
    assert [get_event_day(event) for event in events] == pytest.approx(
        [preceding_sample_count * cycle_hours / 24, (preceding_sample_count + 1) * cycle_hours / 24], abs=1e-6
    )
    assert events[1].fault in ("D1", "D2")


def test_accumulated_thermal_gas_does_not_mask_a_new_arc():
    thermal_ppm = HEALTHY_PPM | {"ch4": 300, "c2h6": 100, "c2h4": 500}
    arc_event = select_callouts(replay_inputs(generate_history(42, make_step(ARC_MIX, 20, 40), base_ppm=thermal_ppm)))[
        -1
    ]
    assert (arc_event.severity, arc_event.fault[0], arc_event.evidence["accumulated_fault"][0]) == (
        "critical",
        "D",
        "T",
    )


def test_gas_far_above_typical_is_a_warning_until_it_is_stable():
    events = replay_inputs(generate_history(30, base_ppm=HEALTHY_PPM | {"ch4": 200, "c2h4": 300}))
    assert get_transitions(events) == [("raised", "warning"), ("updated", "advisory")]
    assert get_event_day(events[1]) == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize("cycle_hours", [1, 24])
def test_fault_present_from_the_first_sample_is_not_learned_as_normal(cycle_hours):
    events = replay_inputs(generate_history(60, make_ramp(THERMAL_MIX, 2, 0), cycle_hours=cycle_hours))
    assert get_event_day(select_callouts(events)[0]) <= 16
    assert get_transitions(events) == [("raised", "warning")] + [("updated", "warning")] * (len(events) - 1)


def test_high_level_that_rises_slowly_is_never_classified_as_stable():
    events = replay_inputs(
        generate_history(
            40, make_ramp(THERMAL_MIX, 3, 0), base_ppm=HEALTHY_PPM | {"ch4": 300, "c2h4": 500}, cycle_hours=24
        )
    )
    assert {event.severity for event in events} == {"warning"}


def test_carbon_monoxide_alone_warns_once_level_and_rate_are_both_above_typical():
    events = replay_inputs(generate_history(60, make_ramp({"co": 1, "co2": 2}, 25, 20)))
    assert [(event.severity, event.fault) for event in events] == [("advisory", None), ("warning", None)]


def test_long_term_rise_is_not_learned_as_normal():
    events = replay_inputs(generate_history(500, make_ramp(THERMAL_MIX, 0.5, 30), cycle_hours=12))
    assert select_callouts(events)[0].fault[0] == "T"
    assert len(select_callouts(events)) <= 2
    assert not select_events(events, "gas", "cleared")


def select_deescalations(events):
    return [
        event
        for event in select_events(events, "gas", "updated")
        if event.severity == "advisory" and event.time > select_callouts(events)[0].time
    ]


@pytest.mark.parametrize(
    "initial_signals",
    [
        (make_ramp(THERMAL_MIX, 0.5, 0),),
        (make_ramp(THERMAL_MIX, 2, 200, end_day=230), make_ramp(THERMAL_MIX, 1.3, 230)),
    ],
    ids=["slow", "slowed"],
)
@pytest.mark.parametrize(
    "new_signal", [make_ramp(THERMAL_MIX, 5, 300), make_ramp(ARC_MIX, 1, 300)], ids=["faster", "arc"]
)
def test_moderate_rise_deescalates_and_a_faster_or_new_fault_escalates_it(initial_signals, new_signal):
    events = replay_inputs(generate_history(315, *initial_signals, new_signal, cycle_hours=12))
    assert get_event_day(select_callouts(events)[0]) + 14 <= get_event_day(select_deescalations(events)[0]) < 300
    assert 300 < get_event_day(select_callouts(events)[1]) < 310
    assert not select_events(events, "gas", "cleared")


@pytest.mark.parametrize(
    "signal", [make_ramp(THERMAL_MIX, 3, 20), make_ramp(CORONA_MIX, 2, 20), make_ramp({"c2h2": 1}, 0.1, 20)]
)
def test_fast_rise_never_deescalates(signal):
    events = replay_inputs(generate_history(200, signal, cycle_hours=12))
    assert select_callouts(events)
    assert not select_deescalations(events)


def test_invalid_samples_do_not_deescalate_a_warning():
    slow_ramp = make_ramp(THERMAL_MIX, 0.5, 0)
    warning_day = get_event_day(select_callouts(replay_inputs(generate_history(300, slow_ramp, cycle_hours=12)))[0])
    events = replay_inputs(
        generate_history(
            300, slow_ramp, cycle_hours=12, quality=lambda day: {"c2h4": Quality.UNRELIABLE * (day > warning_day)}
        )
    )
    assert select_events(events, "gas")[-1].severity == "warning"


def test_imported_long_term_rise_is_raised_as_a_warning():
    engine = create_engine()
    engine.process_batch(generate_history(300, make_ramp(THERMAL_MIX, 0.5, 0), cycle_hours=12), quiet=True)
    assert get_transitions(engine.announce_alarms("T1", to_time_s(300)).events) == [("raised", "warning")]


def test_faster_fault_escalates_and_a_runaway_is_critical():
    events = replay_inputs(
        generate_history(
            60, make_ramp(THERMAL_MIX, 3, 20), make_ramp(THERMAL_MIX, 12, 35), make_ramp(THERMAL_MIX, 100, 50)
        )
    )
    callout_days = [get_event_day(event) for event in select_callouts(events)]
    assert any(35 < day < 38 for day in callout_days)
    assert not any(24 < day < 35 or 39 < day < 50 for day in callout_days)
    assert next(get_event_day(event) for event in events if event.severity == "critical") == pytest.approx(51, abs=1)


def test_arc_during_overheating_escalates_as_a_discharge():
    events = replay_inputs(generate_history(45, make_ramp(THERMAL_MIX, 10, 20), make_ramp(ARC_MIX, 5, 40)))
    assert len(select_callouts(events)) <= 3
    arc_event = next(event for event in events if event.severity == "critical")
    assert 40 < get_event_day(arc_event) < 42
    assert (arc_event.event, arc_event.fault[0]) == ("escalated", "D")


def test_alarm_clears_only_after_gassing_has_stopped():
    events = replay_inputs(generate_history(80, make_ramp(THERMAL_MIX, 2, 20, end_day=45)))
    (cleared_event,) = select_events(events, "gas", "cleared")
    assert 50 < get_event_day(cleared_event) < 65
    assert events[-1] is cleared_event


@pytest.mark.parametrize(
    ("gases", "family"), [(("h2",), None), (("h2", "co"), None), (("ch4", "c2h4", "c2h2"), "D"), (("h2", "c2h2"), None)]
)
def test_monitor_with_fewer_gases_detects_an_arc(gases, family):
    events = replay_inputs(
        generate_history(36, make_ramp(ARC_MIX, 15, 30), base_ppm={gas: HEALTHY_PPM[gas] for gas in gases})
    )
    assert events[0].kind == "gas"
    assert 30 < get_event_day(events[0]) < 32
    last_event = select_events(events, "gas")[-1]
    assert (last_event.fault and last_event.fault[0]) == family
    assert last_event.severity == ("critical" if "c2h2" in gases else "warning")


def test_intermittently_missing_gases_do_not_prevent_detection():
    rng = np.random.default_rng(1)
    samples = generate_history(
        40, make_ramp(THERMAL_MIX, 8, 30), quality=lambda _: {rng.choice(list(HEALTHY_PPM)): Quality.MISSING}
    )
    events = replay_inputs(samples)
    assert {event.kind for event in events} == {"gas"}
    assert 30 < get_event_day(events[0]) < 32
    assert events[-1].fault[0] == "T"


def test_crossing_a_detection_limit_is_not_an_increase():
    base_ppm = HEALTHY_PPM | {"h2": 25}
    samples = generate_history(
        60, base_ppm=base_ppm, quality=lambda day: {"h2": Quality.BELOW_DETECTION * (int(day / 7) % 2 == 0)}
    )
    assert replay_inputs(samples) == []


def test_tap_changer_alarms_on_overheating_but_not_on_switching():
    switching_mix = {"h2": 0.3, "ch4": 0.05, "c2h6": 0.01, "c2h4": 0.1, "c2h2": 0.54}
    base_ppm = {gas: 1000 * fraction for gas, fraction in switching_mix.items()}
    events = replay_inputs(
        generate_history(50, make_ramp(switching_mix, 20, 10), make_ramp(THERMAL_MIX, 100, 40), base_ppm=base_ppm),
        compartment="tap-changer",
    )
    assert get_event_day(events[0]) > 40
    assert (select_callouts(events)[0].severity, events[-1].fault[0]) == ("warning", "T")


def test_configured_level_limits_raise_and_escalate():
    limits = {"warning_ppm": (("co", 320.0),), "critical_ppm": (("co", 350.0),)}
    events = replay_inputs(generate_history(80, make_ramp({"co": 1}, 1, 0)), **limits)
    assert get_transitions(events) == [("raised", "warning"), ("escalated", "critical")]
    assert [get_event_day(event) for event in select_events(events, "gas")] == pytest.approx([20, 50], abs=3)


def test_configured_rate_limit_raises_and_clears():
    samples = generate_history(120, make_ramp({"co2": 1}, 30, 20, end_day=40))
    assert select_callouts(replay_inputs(samples)) == []
    events = replay_inputs(samples, warning_ppm_per_day=(("co2", 15.0),))
    assert get_transitions(events) == [("raised", "warning"), ("cleared", "warning")]
    assert 20 < get_event_day(events[0]) < 30
    assert 40 < get_event_day(events[1]) < 70
