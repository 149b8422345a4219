"""One test for each way in which a real monitor has passed for a faulty transformer, or has hidden one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    NOISE_PPM,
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
    overwrite_samples,
    replay_inputs,
    select_callouts,
    select_events,
    to_time_s,
)

AIR_PPM = {"h2": 0, "ch4": 4, "c2h6": 1, "c2h4": 0.5, "c2h2": 0.7, "co": 1.5, "co2": 640}
# Some oil still reaches the H2 sensor, and CO2 does not fall at all.
STARVED_PPM = {"h2": 42, "ch4": 2, "c2h6": 2, "c2h4": 0.5, "c2h2": 0.2, "co": 20, "co2": 2900}
GAINS = {"ch4": 7, "c2h6": 8, "c2h4": 3, "c2h2": 5, "co": 3.4, "co2": 3.6}
RAISED_AND_CLEARED = [("raised", "warning"), ("cleared", "warning")]


def make_gain_error(start_day, decay_days=20, base_ppm=HEALTHY_PPM):
    return lambda day, gas: (
        base_ppm[gas] * (GAINS.get(gas, 1) - 1) * np.exp((start_day - day) / decay_days) * (day >= start_day)
    )


def get_instrument_states(samples):
    """Return the distinct successive instrument states of `samples`."""
    engine, states = create_engine(), []
    for sample in samples:
        engine.process_batch([sample])
        if (state := engine.get_status("T1").instrument_state) not in states[-1:]:
            states.append(state)
    return states


@pytest.mark.parametrize("failed_ppm", [AIR_PPM, STARVED_PPM])
@pytest.mark.parametrize("base_ppm", [HEALTHY_PPM, HEALTHY_PPM | {"ch4": 70, "c2h6": 100, "co": 200, "co2": 9000}])
def test_missing_oil_sample_is_a_monitor_warning_and_its_recovery_is_no_fault(base_ppm, failed_ppm):
    samples = overwrite_samples(generate_history(200, base_ppm=base_ppm), failed_ppm, 40, 150)
    result = create_engine().process_batch(samples)
    assert {event.alarm for event in result.events} == {"no-oil-sample"}
    assert [get_event_day(event) for event in result.events] == pytest.approx([40.4, 153.5], abs=0.5)
    assert result.audit == []


def test_instrument_state_follows_a_failure_and_a_degassing():
    samples = generate_history(60, gain=lambda day: 0.2 if day >= 40 else 1)
    assert get_instrument_states(overwrite_samples(samples, AIR_PPM, 10, 20)) == [
        "recovering",
        "healthy",
        "failing",
        "recovering",
        "healthy",
        "rebaselined",
    ]
    assert create_engine().get_status("T1").instrument_state is None


def test_intermittent_oil_supply_raises_one_monitor_warning():
    rng, samples = np.random.default_rng(0), generate_history(120)
    for day in np.arange(40, 90, 2.0):
        samples = overwrite_samples(samples, AIR_PPM, day, day + rng.uniform(0.6, 1.8))
    events = replay_inputs(samples)
    assert (get_transitions(events, "no-oil-sample"), get_transitions(events)) == (RAISED_AND_CLEARED, [])


def test_missing_oil_sample_is_found_without_carbon_dioxide():
    base_ppm = {gas: HEALTHY_PPM[gas] for gas in ("h2", "c2h4", "c2h2", "co")}
    failed_ppm = {gas: AIR_PPM[gas] for gas in base_ppm}
    events = replay_inputs(overwrite_samples(generate_history(90, base_ppm=base_ppm), failed_ppm, 40, 70))
    assert (get_transitions(events, "no-oil-sample"), get_transitions(events)) == (RAISED_AND_CLEARED, [])


@pytest.mark.parametrize(
    ("mix", "ppm", "severity", "family"),
    [(ARC_MIX, 25, "critical", "discharge"), (THERMAL_MIX, 150, "warning", "thermal")],
)
def test_fault_during_a_failure_is_found_on_the_second_sample_after_it(mix, ppm, severity, family):
    samples = overwrite_samples(generate_history(160, make_step(mix, ppm, 100)), AIR_PPM, 40, 150)
    callout = select_callouts(replay_inputs(samples))[-1]
    assert (callout.severity, callout.family) == (severity, family)
    assert get_event_day(callout) == pytest.approx(150 + 1 / 6)


def test_missing_oil_sample_neither_clears_nor_lowers_a_gas_alarm():
    engine = create_engine()
    samples = generate_history(120, make_ramp(THERMAL_MIX, 20, 20, 30))
    events = engine.process_batch(overwrite_samples(samples, AIR_PPM, 30, 120)).events
    status = engine.get_status("T1")
    assert {event.severity for event in select_events(events, "gas")} == {"warning"}
    assert (status.severity, status.instrument_state, status.rates_ppm_per_day) == ("warning", "failing", {})


@pytest.mark.parametrize("maintenance", ["degassed", "calibrated", "monitor-replaced"])
def test_mark_does_not_make_air_the_baseline(maintenance):
    samples = overwrite_samples(generate_history(90), AIR_PPM, 40, 70)
    events = replay_inputs(merge_by_time(samples, [make_mark(39.9, maintenance)]))
    assert (get_transitions(events, "no-oil-sample"), get_transitions(events)) == (RAISED_AND_CLEARED, [])


@pytest.mark.parametrize("degassed_ppm", [AIR_PPM, STARVED_PPM])
def test_degassing_mark_ends_a_collapse_that_was_taken_for_a_failure(degassed_ppm):
    samples = overwrite_samples(generate_history(70), degassed_ppm, 40, 70)
    events = replay_inputs(merge_by_time(samples, [make_mark(50, "degassed", 40)]))
    assert get_transitions(events, "no-oil-sample") == RAISED_AND_CLEARED


def test_first_oil_after_a_start_on_air_is_no_fault():
    assert replay_inputs(overwrite_samples(generate_history(60), AIR_PPM, 0, 30)) == []


@pytest.mark.parametrize(("co_fraction", "co2_fraction"), [(0.02, 0.11), (0.055, 0.125), (0.28, 0.47), (0.5, 0.5)])
def test_degassing_is_not_taken_for_a_failure(co_fraction, co2_fraction):
    fractions = dict.fromkeys(HEALTHY_PPM, co2_fraction) | {"h2": co_fraction, "co": co_fraction}
    removed_ppm = {gas: ppm * (fractions[gas] - 1) for gas, ppm in HEALTHY_PPM.items()}
    result = create_engine().process_batch(generate_history(70, make_step(removed_ppm, 1, 40), noise=0.3))
    assert (result.events, [entry.note for entry in result.audit]) == ([], ["degassing"])


@pytest.mark.parametrize("gases", [tuple(HEALTHY_PPM), ("h2",), ("h2", "c2h4", "c2h2")])
def test_gas_that_is_back_where_it_was_is_no_fault(gases):
    base_ppm = {gas: (HEALTHY_PPM | {"h2": 90, "c2h4": 40})[gas] for gas in gases}
    samples = generate_history(120, base_ppm=base_ppm, gain=lambda day: 0.2 if 40 <= day < 90 else 1)
    result = create_engine().process_batch(samples)
    assert (result.events, [entry.note for entry in result.audit]) == ([], ["degassing", "recovery"])


@pytest.mark.parametrize("gap_days", [0, 80])
def test_decaying_gain_error_is_a_monitor_warning_and_no_gas_alarm(gap_days):
    base_ppm = HEALTHY_PPM | {"ch4": 70, "c2h6": 100}  # the error takes both past their pre-failure levels
    samples = generate_history(260, make_gain_error(120, base_ppm=base_ppm), base_ppm=base_ppm)
    events = replay_inputs([s for s in samples if not to_time_s(120 - gap_days) <= s.time_s < to_time_s(120)])
    assert get_transitions(events, "gain-error") == RAISED_AND_CLEARED
    assert [get_event_day(event) for event in select_events(events, "gain-error")] == pytest.approx([120.3, 179], abs=3)
    assert select_callouts(events) == []


def test_erratic_acetylene_during_a_gain_error_is_no_arc():
    spikes = [make_step({"c2h2": 1}, 30, day, day + 1) for day in (41, 45, 50)]
    assert select_callouts(replay_inputs(generate_history(60, make_gain_error(40), *spikes))) == []


def test_arc_during_a_gain_error_is_critical():
    (callout,) = select_callouts(replay_inputs(generate_history(60, make_gain_error(40), make_step(ARC_MIX, 40, 50))))
    assert (callout.severity, callout.family, get_event_day(callout)) == (
        "critical",
        "discharge",
        pytest.approx(50.17, abs=0.01),
    )


def test_lasting_acetylene_during_a_gain_error_is_critical_even_without_hydrogen():
    callout = select_callouts(replay_inputs(generate_history(60, make_gain_error(40), make_step({"c2h2": 1}, 50, 50))))[
        0
    ]
    assert (callout.severity, get_event_day(callout)) == ("critical", pytest.approx(52.2, abs=0.2))


def test_gain_error_on_every_gas_is_no_arc():
    events = replay_inputs(
        generate_history(50, base_ppm=HEALTHY_PPM | {"c2h2": 1.5}, gain=lambda day: 4 if day >= 40 else 1)
    )
    assert [event.alarm for event in events] == ["gain-error"]


@pytest.mark.parametrize("cycle_hours", [4, 24, 168])
@pytest.mark.parametrize("outage_days", [0, 14])
@pytest.mark.parametrize("h2_ppm_per_day", [0, 20])
def test_gas_that_goes_on_rising_with_the_oxides_is_no_gain_error(cycle_hours, outage_days, h2_ppm_per_day):
    rates = {"h2": h2_ppm_per_day, "ch4": 40, "c2h6": 12, "c2h4": 45, "co": 80, "co2": 500}
    base_ppm = HEALTHY_PPM | {"co": 60, "co2": 500}
    samples = generate_history(150, make_ramp(rates, 1, 100), base_ppm=base_ppm, cycle_hours=cycle_hours)
    events = replay_inputs([s for s in samples if not to_time_s(100) < s.time_s < to_time_s(100 + outage_days)])
    callouts = select_callouts(events)
    # Without hydrogen, only a further rise of CO refutes a gain error.
    assert get_event_day(callouts[0]) < 101 + outage_days + 3 * cycle_hours / 24 + 2 * (not h2_ppm_per_day)
    assert callouts[-1].severity == "critical"


def test_gases_that_all_exceed_the_range_are_no_placeholder():
    over_range_samples = [make_sample(day, dict.fromkeys(HEALTHY_PPM, 2000), Quality.ABOVE_RANGE) for day in (40, 40.2)]
    assert replay_inputs(generate_history(40) + over_range_samples)[-1].severity == "critical"


@pytest.mark.parametrize("gases", [("h2", "co"), ("h2", "c2h4", "c2h2", "co")])
def test_dead_carbon_monoxide_sensor_does_not_hide_hydrogen(gases):
    base_ppm = {gas: (HEALTHY_PPM | {"c2h4": 2})[gas] for gas in gases}
    samples = overwrite_samples(
        generate_history(60, make_ramp({"h2": 1}, 50, 50), base_ppm=base_ppm), {"co": 0}, 40, 60
    )
    assert get_event_day(select_callouts(replay_inputs(samples))[0]) < 51.5


@pytest.mark.parametrize("recovery_days", [0.01, 8, 30])
def test_gradual_failure_and_recovery_are_no_fault(recovery_days):
    base_ppm = HEALTHY_PPM | {"c2h2": 4}

    def compute_loss_ppm(day, gas):
        failed_fraction = np.interp(day, [60, 90, 110, 110 + recovery_days], [0, 1, 1, 0]).item()
        return failed_fraction * ((450 if gas == "co2" else 0) - base_ppm[gas])

    events = replay_inputs(generate_history(160, compute_loss_ppm, base_ppm=base_ppm, cycle_hours=8))
    assert (get_transitions(events, "no-oil-sample"), select_callouts(events)) == (RAISED_AND_CLEARED, [])


@pytest.mark.parametrize("maintenance", ["calibrated", "monitor-replaced"])
def test_mark_that_ends_a_failure_does_not_absorb_an_arc(maintenance):
    samples = generate_history(85, make_step({"c2h2": 1}, 20, 70), base_ppm=HEALTHY_PPM | {"c2h2": 12})
    events = replay_inputs(merge_by_time(overwrite_samples(samples, AIR_PPM, 60, 80), [make_mark(79.9, maintenance)]))
    assert get_event_day(select_callouts(events)[-1]) == pytest.approx(80 + 1 / 6)


@pytest.mark.parametrize("arc_day", [40.3, 40.5, 41])
def test_arc_just_after_a_callout_is_critical(arc_day):
    events = replay_inputs(generate_history(43, make_step(THERMAL_MIX, 60, 40), make_step({"c2h2": 1}, 6, arc_day)))
    assert [(event.severity, event.family) for event in select_callouts(events)] == [
        ("warning", "thermal"),
        ("critical", "discharge"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_proportion_to_a_high_level_does_not_escalate_again(seed):
    rng, samples = np.random.default_rng(seed), generate_history(90, make_step(ARC_MIX, 600, 20))
    noisy_samples = [
        replace(s, values=tuple((s.values * rng.normal(1, 0.04, len(s.values))).tolist())) for s in samples
    ]
    events = replay_inputs(noisy_samples)
    assert len(select_callouts(events)) == 1
    assert len(select_events(events, "gas")) <= 4


def test_calibration_mark_ends_a_lasting_gain_error():
    samples = generate_history(90, make_gain_error(40, decay_days=1e9))
    assert get_transitions(replay_inputs(samples), "gain-error") == RAISED_AND_CLEARED[:1]
    events = replay_inputs(merge_by_time(samples, [make_mark(60, "calibrated")]))
    assert get_transitions(events, "gain-error") == RAISED_AND_CLEARED


@pytest.mark.parametrize("fault_ppm", [{"h2": 300}, {"c2h4": 400}])
def test_fault_in_paper_is_not_taken_for_a_gain_error(fault_ppm):
    added_ppm = {"h2": 10, "ch4": 60, "c2h6": 20, "c2h4": 40, "co": 500, "co2": 3000} | fault_ppm
    events = replay_inputs(generate_history(45, make_step(added_ppm, 1, 40)))
    assert {event.alarm for event in events} == {"gas"}
    assert get_event_day(select_callouts(events)[0]) < 40.4


@pytest.mark.parametrize("ppm", [1, 1.6, 2.6])
@pytest.mark.parametrize("seed", range(4))
def test_one_reading_of_trace_acetylene_causes_no_callout(ppm, seed):
    events = replay_inputs(generate_history(50, make_step({"c2h2": 1}, ppm, 40, 40.1), seed=seed))
    assert get_transitions(events) in ([], [("raised", "advisory"), ("cleared", "advisory")])


def test_carry_over_from_an_arcing_sister_tank_is_not_critical():
    carry_over = [
        make_step({"c2h2": 1}, ppm, 40 + index / 3, 40 + (index + 1) / 3)
        for index, ppm in enumerate([0.5, 0.9, 1.5, 2.3, 1.7])
    ]
    events = replay_inputs(generate_history(60, *carry_over, cycle_hours=8))
    assert "critical" not in {event.severity for event in events}


@pytest.mark.parametrize("period_days", [30, 365])
@pytest.mark.parametrize("level_ppm", [90, 200])
def test_ethane_that_wanders_by_20_percent_causes_no_callout(level_ppm, period_days):
    def compute_wander_ppm(day, gas):
        return (gas == "c2h6") * 0.1 * level_ppm * -np.cos(2 * np.pi * day / period_days)

    samples = generate_history(500, compute_wander_ppm, base_ppm=HEALTHY_PPM | {"c2h6": level_ppm}, cycle_hours=8)
    assert select_callouts(replay_inputs(samples)) == []


def test_noisy_channel_that_reads_exactly_zero_is_an_advisory_until_it_responds():
    events = replay_inputs(overwrite_samples(generate_history(130), {"c2h2": 0}, 40, 120))
    assert [(event.alarm, event.event, event.severity) for event in events] == [
        ("zero-channel", "raised", "advisory"),
        ("zero-channel", "cleared", "advisory"),
    ]
    assert [get_event_day(event) for event in events] == pytest.approx([71, 120], abs=1)
    assert "C2H2" in events[0].message


@pytest.mark.parametrize("gases", [tuple(HEALTHY_PPM), ("h2", "c2h4", "c2h2", "co")])
@pytest.mark.parametrize(("placeholder", "arc_day"), [(65535, 40.3), (65535, 100), (9999, 40.3), (9999, 45)])
def test_placeholder_values_raise_no_gas_alarm_and_do_not_dull_a_later_arc(gases, placeholder, arc_day):
    samples = generate_history(
        110, make_step({"c2h2": 1}, 9.7, arc_day), base_ppm={gas: HEALTHY_PPM[gas] for gas in gases}
    )
    result = create_engine().process_batch(overwrite_samples(samples, dict.fromkeys(gases, placeholder), 40, 40.3))
    (callout,) = select_callouts(result.events)
    assert (callout.severity, callout.family, result.audit) == ("critical", "discharge", [])
    assert 0 < get_event_day(callout) - arc_day < 0.34


PAST_DISTURBANCES = st.tuples(
    st.sampled_from([AIR_PPM, STARVED_PPM, *({gas: ppm} for gas in HEALTHY_PPM for ppm in (0, 40, 60000))])
    | st.fixed_dictionaries(dict.fromkeys(HEALTHY_PPM, st.integers(0, 70000))),
    st.floats(0, 20),
    st.sampled_from([0.1, 0.3, 1, 5]),
)


@settings(max_examples=60)
@given(st.lists(PAST_DISTURBANCES, max_size=4), st.sampled_from([0.1, 0.5, 1]), st.sampled_from([28, 32, 60]))
def test_nothing_in_the_past_dulls_a_clear_arc(disturbances, acetylene_noise_ppm, arc_day):
    noise_ppm = NOISE_PPM | {"c2h2": acetylene_noise_ppm}
    samples = generate_history(arc_day + 0.4, make_step(ARC_MIX, 25, arc_day), noise=noise_ppm)
    for ppm_by_gas, start_day, duration_days in disturbances:
        samples = overwrite_samples(samples, ppm_by_gas, start_day, start_day + duration_days)
    callout = select_callouts(replay_inputs(samples))[-1]
    assert (callout.severity, get_event_day(callout)) == ("critical", pytest.approx(arc_day + 1 / 6))


@pytest.mark.parametrize(
    ("base_ppm", "signal"),
    [
        (HEALTHY_PPM | {"c2h4": 900}, make_step({}, 0, 0)),
        (HEALTHY_PPM, make_ramp(THERMAL_MIX, 100, 20)),
        (HEALTHY_PPM, make_step(ARC_MIX, 25, 20)),
    ],
    ids=["level", "runaway", "arc"],
)
def test_arc_escalates_a_standing_critical_alarm(base_ppm, signal):
    events = replay_inputs(generate_history(26, signal, make_step(ARC_MIX, 25, 25), base_ppm=base_ppm))
    standing_callout, callout = select_callouts(events)[-2:]
    assert (standing_callout.severity, get_event_day(standing_callout) < 25) == ("critical", True)
    assert (callout.event, callout.family, get_event_day(callout)) == (
        "escalated",
        "discharge",
        pytest.approx(25 + 1 / 6),
    )


def replace_acetylene(sample, ppm, quality):
    index = QUANTITIES.index("c2h2")
    values, codes = list(sample.values), bytearray(sample.quality)
    values[index], codes[index] = ppm, quality
    return replace(sample, values=tuple(values), quality=bytes(codes))


def test_higher_detection_limit_is_no_increase_but_a_reading_above_it_is():
    samples = [
        replace_acetylene(sample, 1 if index < 120 else 5, Quality.BELOW_DETECTION)
        for index, sample in enumerate(generate_history(60))
    ]
    assert replay_inputs(samples) == []
    arc_samples = [make_sample(day, HEALTHY_PPM | {"c2h2": 9}) for day in (60, 60.2)]
    assert select_callouts(replay_inputs(samples + arc_samples))[-1].severity == "critical"


def test_higher_detection_limit_of_a_laboratory_is_no_increase():
    samples = [
        replace_acetylene(make_laboratory_sample(day, HEALTHY_PPM), limit_ppm, Quality.BELOW_DETECTION)
        for day, limit_ppm in ((0, 1), (30, 5))
    ]
    assert replay_inputs(samples) == []


def test_fast_regrowth_of_carbon_monoxide_after_a_degassing_does_not_hide_a_fault():
    base_ppm = HEALTHY_PPM | {"ch4": 80, "c2h6": 100, "co": 600}
    signals = make_step(base_ppm, -0.9, 40), make_ramp({"co": 1}, 8, 40), make_ramp(THERMAL_MIX, 5, 50)
    events = replay_inputs(generate_history(60, *signals, base_ppm=base_ppm))
    assert [event.family for event in select_callouts(events)][:1] == ["thermal"]
