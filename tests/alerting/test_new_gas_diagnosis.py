"""The fault type, the family and the gases that an alarm names for an increase."""

import pytest

from tests.alerting.helpers import (
    ARC_MIX,
    CORONA_MIX,
    HEALTHY_PPM,
    INSPECTED_D1_PPM,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_transitions,
    make_ramp,
    make_sample,
    replay_inputs,
    select_callouts,
    select_events,
)

SMALL_MONITOR_GASES = ("h2", "c2h4", "c2h2", "co")


@pytest.mark.parametrize(("gas", "expected_fault"), [("c2h6", "T1"), ("h2", "PD")])
@pytest.mark.parametrize("ppm_per_day", [2, 20])
@pytest.mark.parametrize("seed", range(3))
def test_rise_of_one_gas_has_the_type_of_that_gas(gas, expected_fault, ppm_per_day, seed):
    events = replay_inputs(generate_history(45, make_ramp({gas: 1}, ppm_per_day, 20), seed=seed))
    assert select_callouts(events)
    assert {event.fault for event in select_events(events, "gas")} == {expected_fault}


@pytest.mark.parametrize(
    ("mix", "family"), [(ARC_MIX, "discharge"), (THERMAL_MIX, "thermal"), (CORONA_MIX, "partial-discharge")]
)
def test_small_monitor_names_the_family(mix, family):
    engine = create_engine()
    base_ppm = {gas: HEALTHY_PPM[gas] for gas in SMALL_MONITOR_GASES}
    last_event = engine.process_batch(generate_history(30, make_ramp(mix, 10, 20), base_ppm=base_ppm)).events[-1]
    status = engine.get_status("T1")
    assert (last_event.fault, last_event.family, status.family, status.alarms[0].family) == (None, *[family] * 3)
    assert "points to" in last_event.message


def test_small_monitor_without_history_finds_an_arc_critical():
    arc_ppm = {gas: INSPECTED_D1_PPM[gas] / 10 for gas in SMALL_MONITOR_GASES[:3]}
    events = replay_inputs([make_sample(0, arc_ppm), make_sample(0.1, arc_ppm)])
    assert get_transitions(events) == [("raised", "warning"), ("escalated", "critical")]
    assert {event.family for event in events} == {"discharge"}


@pytest.mark.parametrize("degassing_day", [22, 24, 30])
def test_message_names_only_measured_fault_gases_and_no_negative_rate(degassing_day):
    engine, messages = create_engine(), []
    for sample in generate_history(
        45, make_ramp(THERMAL_MIX, 30, 20, 24), gain=lambda day: 0.1 if day > degassing_day else 1
    ):
        engine.process_batch([sample])
        messages += [alarm.message for alarm in engine.get_status("T1").alarms]
    assert len(messages) > 40
    assert not [message for message in messages if "composite" in message or "CO2" in message or "(-" in message]
