"""Compares the events of the synthetic scenarios with a recording, to detect any unintended change of the detector.

After an intended change, re-record and review the diff: `python -m tests.alerting.test_recorded_events`.
"""

import json
from functools import cache
from hashlib import blake2b
from pathlib import Path

import pytest

from monitor.domain.timestamps import format_time
from tests.alerting.helpers import create_engine
from tests.alerting.scenarios import SCENARIOS

RECORDING_PATH = Path(__file__).with_name("recorded_events.json")
TEXT_EVIDENCE_KEYS = {"typical_levels"}


def compute_digest(value):
    # Adding 0.0 turns -0.0, whose sign depends on rounding in the BLAS library, into 0.0.
    normalized_value = json.loads(json.dumps(value), parse_float=lambda text: float(text) + 0.0)
    return blake2b(json.dumps(normalized_value, sort_keys=True).encode(), digest_size=4).hexdigest()


def format_event(event):
    """Format the non-text fields of `event`, with a digest in place of its id and evidence."""
    evidence = {key: value for key, value in event.evidence.items() if key not in TEXT_EVIDENCE_KEYS}
    digest = compute_digest([event.id, event.kind, event.sequence, evidence])
    return f"{event.time} {event.alarm} {event.event} {event.severity} {event.fault or '-'} {digest}"


def record_scenario(name):
    """Return a line for each event and audit entry of the scenario `name`. Reminders share one line."""
    inputs, transformer_fields = SCENARIOS[name]()
    result = create_engine(**transformer_fields).process_batch(inputs)
    lines = [format_event(event) for event in result.events if event.event != "reminder"]
    lines += [f"{format_time(entry.time_s)} audit {entry.action} {entry.note or '-'}" for entry in result.audit]
    if reminders := [format_event(event) for event in result.events if event.event == "reminder"]:
        lines.append(f"{len(reminders)} reminders {compute_digest(reminders)}")
    if result.discarded_count:
        lines.append(f"{result.discarded_count} samples discarded")
    return lines


@cache
def load_recording():
    return json.loads(RECORDING_PATH.read_text())


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_events_match_the_recording(name):
    assert record_scenario(name) == load_recording()[name]


if __name__ == "__main__":
    RECORDING_PATH.write_text(json.dumps({name: record_scenario(name) for name in SCENARIOS}, indent=1) + "\n")
