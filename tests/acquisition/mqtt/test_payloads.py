"""Decoding of MQTT payloads: values, units, timestamps and invalid input."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.acquisition.mqtt.commands import CommandRouter
from monitor.acquisition.mqtt.payloads import MAX_PAYLOAD_BYTES
from monitor.config.site import Config
from monitor.domain.quantities import C2H4, CO2, H2, QUANTITIES
from monitor.domain.samples import PartialSample, Quality, Sample
from monitor.storage.records import Reject
from tests.acquisition.mqtt.routing import NOON_S, NOW_S, create_router, get_measured_values, route_payload


def decode_payload(payload, now_s=NOW_S, **source_options):
    return route_payload(create_router(T1={"topic": "in"} | source_options), "in", payload, now_s)


def test_missing_values_stay_missing_and_keys_are_case_insensitive():
    payload = {"H2": 12, "ch4": None, "C2H2": "0.5", "co": "", "c2h4": "<1", "co2": ">9000", "vendor": "x"}
    sample = decode_payload(payload)
    assert get_measured_values(sample) == {"h2": 12, "c2h4": 1, "c2h2": 0.5, "co2": 9000}
    assert (sample.quality[C2H4], sample.quality[CO2]) == (Quality.BELOW_DETECTION, Quality.ABOVE_RANGE)
    assert (sample.time_s, sample.has_source_time) == (NOW_S, False)


def test_nan_literal_affects_only_its_own_gas():
    assert get_measured_values(decode_payload(b'{"h2": NaN, "c2h2": 7}')) == {"c2h2": 7}


def test_non_numeric_value_affects_only_its_own_gas():
    sample = decode_payload({"h2": "ERR", "c2h2": 80})
    assert (get_measured_values(sample), sample.quality[H2]) == ({"c2h2": 80}, Quality.IMPOSSIBLE)


@pytest.mark.parametrize(
    "timestamp",
    ["2027-01-02T12:00:00Z", "2027-01-02 13:00+01:00", "2027-01-02T12:00:00.0000000", NOON_S, str(int(NOON_S)),
     202701021200, "20270102120000", NOON_S * 1e3, NOON_S * 1e6, int(NOON_S) * 10**9],
)  # fmt: skip
@pytest.mark.parametrize("key", ["time", "ts", "Timestamp"])
def test_iso_compact_and_epoch_timestamps_are_parsed(key, timestamp):
    assert decode_payload({key: timestamp, "h2": 1}).time_s == NOON_S


def test_ambiguous_local_time_is_resolved_by_arrival_time():
    first_occurrence_s = 1_792_888_200  # 2026-10-25T00:30Z
    for time_s in (first_occurrence_s, first_occurrence_s + 3600):
        sample = decode_payload({"time": "2026-10-25T01:30", "h2": 1}, time_s + 5, timezone="Europe/London")
        assert sample.time_s == time_s


def test_configured_paths_units_and_timezone_are_applied():
    payload = {"at": "2027-01-02T13:00", "time": "uptime", "dga": {"H": [1500], "oil": 212}, "o2": 2.1, "h2": 9}
    fields = {"time": "at", "h2": "dga.H.0", "oil_temperature": "dga.oil"}
    units = {"h2": "ppb", "o2": "percent", "oil_temperature": "fahrenheit"}
    sample = decode_payload(payload, fields=fields, units=units, timezone="Europe/Berlin")
    assert (sample.time_s, get_measured_values(sample)) == (NOON_S, {"h2": 1.5, "o2": 21000, "oil_temperature": 100})


@pytest.mark.parametrize(
    ("payload", "expected_reason"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b"[" * 60_000, "not JSON"),
        (b" " * (MAX_PAYLOAD_BYTES + 1), f"the limit is {MAX_PAYLOAD_BYTES}"),
        ([1], "not a JSON object"),
        ({"hydrogen_level": 4}, "no gas value"),
        ({"h2": True}, "h2 must be a number, got True"),
        ({"h2": "x" * 10_000}, "h2 must be a number, got 'xxx"),
        ({"h2": 1, "time": "01/02/2027"}, "ISO 8601 or an epoch number, got '01/02/2027'"),
        ({"h2": 1, "time": -5}, "between 1970 and 2200, got -5"),
        ({"h2": 1, "time": "9999-01-01"}, "between 1970"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_payload_is_rejected_with_its_reason(payload, expected_reason):
    reject = decode_payload(payload)
    assert isinstance(reject, Reject)
    assert expected_reason in reject.reason
    assert reject.asset == "T1"
    assert len(reject.reason) < 300
    assert len(reject.payload) <= 4096


def test_per_gas_object_without_a_value_key_is_rejected():
    router = create_router(T1={"topic": "t/+", "layout": "topic-per-gas"})
    assert "no `value`" in route_payload(router, "t/h2", {"val": 5}).reason


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=30) | st.datetimes().map(str)
keys = st.sampled_from([*QUANTITIES, "time", "value", "a", "asset", "command", "hours", "by"])
documents = st.recursive(
    scalars, lambda children: st.lists(children, max_size=3) | st.dictionaries(keys, children, max_size=5)
)
SAMPLE_ROUTER = create_router(
    A={"topic": "a", "fields": {"h2": "a.0"}, "units": {"co": "percent"}, "timezone": "Asia/Tokyo"},
    B={"topic": "b/+", "layout": "topic-per-gas"},
    C={"topic": "c", "match": {"a": 1}},
)
COMMAND_ROUTER = CommandRouter(Config(site="north", transformers=[{"name": "A", "fluid": "mineral"}]))


@given(st.sampled_from(["a", "b/h2", "b/time", "c", "dga/north/A/command"]), st.binary() | documents)
def test_arbitrary_payload_raises_no_exception(topic, payload):
    item = route_payload(COMMAND_ROUTER if topic.endswith("command") else SAMPLE_ROUTER, topic, payload)
    sample = item.sample if isinstance(item, PartialSample) else item
    if isinstance(sample, Sample):
        assert 0 <= sample.time_s < 8e9
        assert all(type(value) is float for value in sample.values)
