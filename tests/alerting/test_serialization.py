from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from monitor.alerting.finding import Finding
from monitor.alerting.serialization import deserialize_state, serialize_state
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality
from monitor.errors import UserError
from tests.alerting.helpers import (
    HEALTHY_PPM,
    create_engine,
    make_laboratory_sample,
    make_sample,
    to_time_s,
)

FORMAT_1_FINDING_FIELD_COUNT = 8
FORMAT_1_STATE = (Path(__file__).parent / "state-1.msgpack").read_bytes()
FORMAT_1_FIELD_NAMES = (
    "registry",
    "clock",
    "gas_state",
    "laboratory_rule",
    "latest_observation",
    "imported_state",
    "clock_recovery_count",
)


def get_observations(state):
    return [
        state.latest_observation,
        state.laboratory_rule.latest_observation,
        *state.clock.out_of_order_samples,
    ]


def test_restored_observations_are_padded_to_the_quantity_table():
    engine = create_engine()
    live_samples = [make_sample(day, HEALTHY_PPM, received_s=to_time_s(60)) for day in (60, 59)]
    engine.process_batch([*live_samples, make_laboratory_sample(58, HEALTHY_PPM)])
    state = deserialize_state("T1", engine.serialize_state("T1"))
    for observation in get_observations(state):  # as saved when the table had one row fewer
        observation.ppm, observation.quality = observation.ppm[:-1], observation.quality[:-1]
    saved_state = serialize_state(state)

    observations = get_observations(deserialize_state("T1", saved_state))
    assert len(observations) == 3
    for observation in observations:
        assert len(observation.ppm) == len(observation.quality) == len(QUANTITIES)
        assert (observation.ppm[-1], observation.quality[-1]) == (
            pytest.approx(float("nan"), nan_ok=True),
            Quality.MISSING,
        )
    restored_engine = create_engine(saved_state)
    assert restored_engine.get_status("T1").reading == HEALTHY_PPM
    assert restored_engine.announce_alarms("T1", to_time_s(60)).events == []


def test_finding_stored_without_a_fact_is_quoted_when_it_clears():
    finding = Finding.from_statement("gas", "warning", "H2 is rising", "take a laboratory sample")
    stored_fields = msgspec.to_builtins(finding)[:FORMAT_1_FINDING_FIELD_COUNT]
    restored_finding = msgspec.convert(stored_fields, Finding)
    assert restored_finding == replace(finding, fact="")
    assert restored_finding.cleared_message == 'Ended: the alarm "H2 is rising: take a laboratory sample."'


def decode_format_1_fields():
    return dict(zip(FORMAT_1_FIELD_NAMES, msgspec.msgpack.decode(FORMAT_1_STATE[1:]), strict=True))


def encode_format_1_state(**replaced_fields):
    return b"\x01" + msgspec.msgpack.encode(list((decode_format_1_fields() | replaced_fields).values()))


def test_format_1_keeps_everything_but_the_detector():
    fields = decode_format_1_fields()
    fields |= {"laboratory_rule": [fields["latest_observation"]], "clock_recovery_count": 5}
    state = deserialize_state("T1", encode_format_1_state(**fields))
    assert state.registry.get_visible_alarms("gas")[0].is_latched
    for name in "registry", "clock", "laboratory_rule", "latest_observation", "clock_recovery_count":
        value = getattr(state, name)
        expected_value = msgspec.convert(fields[name], type(value))
        assert msgspec.msgpack.encode(value) == msgspec.msgpack.encode(expected_value)  # NaN is not equal to itself


def test_migrated_state_is_saved_in_format_2_and_still_needs_a_rebuild():
    saved_state = create_engine(FORMAT_1_STATE).serialize_state("T1")
    assert saved_state[0] == 2
    assert list(create_engine(saved_state).find_due_rebuilds()) == ["T1"]


def test_format_1_state_of_an_unfinished_import_opens():
    saved_state = encode_format_1_state(imported_state=list(decode_format_1_fields().values()))
    assert create_engine(saved_state).serialize_state("T1") == create_engine(FORMAT_1_STATE).serialize_state("T1")


@pytest.mark.parametrize("gas_state_fields", [None, [1, "x"]])
def test_damaged_format_1_detector_is_rejected(gas_state_fields):
    with pytest.raises(UserError, match="damaged"):
        deserialize_state("T1", encode_format_1_state(gas_state=gas_state_fields))
