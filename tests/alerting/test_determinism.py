import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.cli import main
from monitor.domain.events import Acknowledge, AlarmEvent, Mark, Shelve, Tick
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality, Sample
from monitor.domain.timestamps import DAY_S, HOUR_S, format_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.errors import UserError
from tests.alerting.helpers import (
    ARC_MIX,
    THERMAL_MIX,
    create_engine,
    generate_history,
    get_model,
    get_transitions,
    make_ramp,
    make_step,
    merge_by_time,
    replay_inputs,
    select_callouts,
    select_events,
    to_time_s,
)


@cache
def generate_eventful_history():
    """Return samples with overheating, an arc, a gap, a dropout and a degassing."""
    samples = generate_history(
        60,
        make_ramp(THERMAL_MIX, 6, 10, end_day=25),
        make_step(ARC_MIX, 40, 20),
        gain=lambda day: 0.1 if day > 40 else 1,
        quality=lambda day: Quality.DROPOUT * (33 < day < 34),
    )
    return [sample for sample in samples if not to_time_s(26) < sample.time_s < to_time_s(29)]


@cache
def generate_live_inputs():
    commands = [
        Shelve(asset="T1", time_s=to_time_s(15.01), by="ann", duration_s=DAY_S),
        Acknowledge(asset="T1", time_s=to_time_s(31.01), by="ann"),
        Mark(asset="T1", time_s=to_time_s(41.01), by="ann", maintenance="degassed", performed_at_s=to_time_s(40)),
    ]
    # Tick while reminders are due, because a restarted engine treats a long time with no tick as a stop.
    ticks = [Tick(time_s) for time_s in np.arange(to_time_s(20), to_time_s(31.1), 500.0).tolist()]
    return merge_by_time(
        [replace(sample, received_s=sample.time_s) for sample in generate_eventful_history()], commands, ticks
    )


@settings(max_examples=12)
@given(st.data())
def test_events_are_independent_of_batching_and_restarts(data):
    inputs, control_engine = generate_live_inputs(), create_engine()
    expected_result = control_engine.process_batch(inputs)
    split_indices = data.draw(st.lists(st.integers(0, len(inputs)), min_size=8, max_size=16))
    engine, events, audit = create_engine(), [], []
    for start_index, stop_index in pairwise([0, *sorted(split_indices), len(inputs)]):
        result = engine.process_batch(inputs[start_index:stop_index])
        events, audit = events + result.events, audit + result.audit
        if data.draw(st.booleans()):
            engine = create_engine(engine.serialize_state("T1"))
    assert (events, audit) == (expected_result.events, expected_result.audit)
    assert engine.get_status("T1").alarms == control_engine.get_status("T1").alarms


def test_restart_after_every_sample_gives_the_same_events():
    saved_state, events = None, []
    for sample in generate_eventful_history()[:160]:
        engine = create_engine(saved_state)
        events += engine.process_batch([sample]).events
        saved_state = engine.serialize_state("T1")
    assert events == replay_inputs(generate_eventful_history()[:160])


def test_live_and_replayed_runs_give_the_same_events():
    ticks = [
        Tick(time_s) for time_s in np.arange(to_time_s(0), generate_eventful_history()[-1].time_s, HOUR_S / 3).tolist()
    ]
    live_samples = [replace(sample, received_s=sample.time_s + 2) for sample in generate_eventful_history()]
    live_inputs = sorted(
        [*live_samples, *ticks], key=lambda engine_input: getattr(engine_input, "received_s", engine_input.time_s)
    )
    replayed_events = replay_inputs(generate_eventful_history())
    assert replay_inputs(live_inputs) == replayed_events
    assert {event.event for event in replayed_events} >= {"raised", "escalated", "reminder", "cleared"}
    assert {event.alarm for event in replayed_events} == {"gas", "silence", "bad-data"}


def test_transformers_in_one_batch_are_independent():
    fleet = [Transformer("T1"), Transformer("T2", fluid="silicone"), Transformer("T3")]
    samples = [
        replace(sample, asset=transformer.name) for sample in generate_eventful_history() for transformer in fleet
    ]
    engine = Engine(fleet, get_model(), "configuration-1", site="north")
    events = engine.process_batch(samples).events
    assert [event for event in events if event.asset == "T1"] == replay_inputs(generate_eventful_history())
    assert len({event.id for event in events}) == len(events)
    assert engine.get_status("T2").diagnosis.methods["network"] is None


def test_state_is_bounded_and_survives_a_changed_configuration():
    engine = create_engine()
    engine.process_batch(generate_eventful_history()[:130])
    assert len(engine.serialize_state("T1")) < 8000
    reconfigured_engine = create_engine(
        engine.serialize_state("T1"), fluid="synthetic-ester", warning_ppm=(("h2", 10.0),)
    )
    assert reconfigured_engine.get_status("T1").alarms == engine.get_status("T1").alarms
    assert reconfigured_engine.get_status("T1").diagnosis.methods["network"] is None
    assert not select_events(
        reconfigured_engine.process_batch(generate_eventful_history()[130:150]).events, "gas", "raised", "cleared"
    )


@pytest.mark.parametrize("file_name", ["state-1.msgpack", "state-2.msgpack"])
def test_state_of_each_format_is_restored(file_name):
    """The file holds the state after the first 130 eventful samples. Never regenerate it: add a file per format."""
    engine = create_engine((Path(__file__).parent / file_name).read_bytes())
    assert (engine.get_status("T1").severity, engine.get_status("T1").time) == (
        "critical",
        format_time(generate_eventful_history()[129].time_s),
    )
    assert get_transitions(engine.process_batch(generate_eventful_history()[130:]).events)[-2:] == [
        ("updated", "advisory"),
        ("cleared", "advisory"),
    ]


@pytest.mark.parametrize(("saved_state", "expected_error"), [(b"\x7f", "later release"), (b"\x01\x93", "damaged")])
def test_unreadable_state_is_rejected(saved_state, expected_error):
    with pytest.raises(UserError, match=expected_error):
        create_engine(saved_state)


EXTREME_VALUES = st.sampled_from([np.nan, 0.0, 1e-300, 0.1, 1.0, 7.0, 50.0, 900.0, 1e6, -1.0, np.inf])
SAMPLE_RUNS = st.tuples(
    st.sampled_from([-400, -1, 0, 1e-6, 0.1, 1, 3, 40, 4000]),
    st.tuples(*[EXTREME_VALUES] * len(QUANTITIES)),
    st.sampled_from([0, 0, 0, *Quality]),
    st.sampled_from(["monitor", "monitor", "monitor", "lab"]),
    st.integers(1, 4),
)


@settings(max_examples=150)
@given(
    st.lists(SAMPLE_RUNS, max_size=12),
    st.sampled_from([{}, {"fluid": "natural-ester"}, {"compartment": "tap-changer"}]),
)
@pytest.mark.filterwarnings("error")
def test_arbitrary_samples_give_finite_and_serializable_output(sample_runs, transformer_fields):
    day, samples = 0.0, []
    for interval_days, values, quality, source, repeat_count in sample_runs:
        for _ in range(repeat_count):
            day += interval_days
            samples.append(Sample("T1", to_time_s(day), values, bytes([quality]) * len(QUANTITIES), source))
    engine = create_engine(**transformer_fields, warning_ppm_per_day=(("h2", 5.0),))
    result = engine.process_batch(samples)
    assert not np.isinf(result.rates_ppm_per_day).any()
    json.dumps(msgspec.to_builtins([result.events, engine.get_status("T1")]), allow_nan=False)
    assert (
        create_engine(engine.serialize_state("T1"), **transformer_fields).get_status("T1").alarms
        == engine.get_status("T1").alarms
    )


def test_replay_prints_the_engine_events(tmp_path, capsys):
    samples = generate_history(36, make_ramp(ARC_MIX, 10, 30))
    rows = [f"{format_time(sample.time_s)},T1,{','.join(map(str, sample.values[:7]))}" for sample in reversed(samples)]
    path = tmp_path / "history.csv"
    path.write_text("\n".join(["time,asset,h2,ch4,c2h6,c2h4,c2h2,co,co2", *rows, rows[5]]))
    assert main(["replay", str(path), "--format", "jsonl"]) == 0
    stdout, stderr = capsys.readouterr()
    printed_events = [
        (event["time"], event["event"], event["fault"], event["message"])
        for event in map(json.loads, stdout.splitlines())
    ]
    assert printed_events == [(event.time, event.event, event.fault, event.message) for event in replay_inputs(samples)]
    assert "mineral oil" in stderr.lower()
    assert main(["replay", str(path)]) == 0
    assert "critical" in capsys.readouterr().out


def test_replay_treats_sparse_samples_as_laboratory_samples(tmp_path, capsys):
    path = tmp_path / "unit.csv"
    path.write_text("date,h2,ch4,c2h6,c2h4,c2h2\n2024-01-15,30,20,15,10,0\n2025-01-15,305,100,33,161,541\n")
    assert main(["replay", str(path), "--format", "jsonl"]) == 0
    (event,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (event["asset"], event["severity"], event["time"]) == ("unit", "critical", "2025-01-15T00:00:00Z")


def test_real_record_reports_the_known_event_with_few_other_callouts(data_directory, capsys):
    assert main(["replay", str(data_directory / "series/uk-unit-c.csv"), "--format", "jsonl"]) == 0
    events = msgspec.json.Decoder(AlarmEvent).decode_lines(capsys.readouterr().out)
    known_event_callouts = [event for event in select_callouts(events) if "2012-12-14" < event.time < "2013-01-10"]
    assert known_event_callouts[0].time < "2012-12-18"
    assert known_event_callouts[0].fault[0] == "T"
    assert len(select_callouts(events)) - len(known_event_callouts) <= 9
    assert len(select_callouts(events, "monitor")) <= 14
