"""The field `family` of events and statuses, and its display where there is no type."""

import json

import msgspec
import pytest

from monitor import api
from monitor.domain.events import AlarmEvent, AlarmStatus, AssetStatus, DiagnosisSummary
from monitor.domain.samples import Sample
from monitor.engine import Engine
from monitor.outputs.influxdb.line_protocol import format_alarm_line, format_sample_lines
from monitor.reporting.web.display_status import get_display_status

COMMON_FIELDS = {"alarm": "gas", "kind": "gas", "severity": "critical", "message": "", "action": ""}
TIME = "2026-01-01T00:00:00Z"
# Each record as the first release stored it, apart from `fault`.
FIELDS_BY_TYPE = {
    AlarmEvent: COMMON_FIELDS | {"id": "1", "time": TIME, "asset": "T1", "event": "raised"},
    AlarmStatus: COMMON_FIELDS | {"since": TIME, "active": True, "acknowledged": False, "shelved_until": None},
    DiagnosisSummary: {"reason": "", "probabilities": None, "candidates": None, "methods": {}, "centroids": {}},
    AssetStatus: dict.fromkeys(["time", "stale_at", "diagnosis", "confidence", "bank"])
    | {"asset": "T1", "stale": False, "reading": {}, "quality": {}, "rates_ppm_per_day": {}}
    | {"severity": "critical", "risk": 3.0, "in_service": True, "alarms": []},
}


def create_record(record_type, **fields):
    return record_type(**FIELDS_BY_TYPE[record_type], **fields)


@pytest.mark.parametrize("record_type", FIELDS_BY_TYPE)
def test_family_is_derived_on_construction_replacement_and_decoding(record_type):
    assert create_record(record_type, fault=None).family is None
    record = create_record(record_type, fault="D2")
    assert record.family == "discharge"
    assert msgspec.structs.replace(record, fault="T3").family == "thermal"
    for codec in (msgspec.json, msgspec.msgpack):
        assert codec.decode(codec.encode(FIELDS_BY_TYPE[record_type] | {"fault": "D2"}), type=record_type) == record


@pytest.mark.parametrize("record_type", FIELDS_BY_TYPE)
def test_family_without_a_type_survives_encoding(record_type):
    payload = msgspec.json.encode(create_record(record_type, fault=None, family="thermal"))
    assert json.loads(payload)["family"] == msgspec.json.decode(payload, type=record_type).family == "thermal"


def test_page_names_the_family_of_an_alarm_without_a_type():
    status = create_record(AssetStatus, fault=None, family="thermal")
    assert get_display_status(status, api.Transformer(), 0).finding == "Thermal fault"


def test_influxdb_lines_have_the_family_only_where_there_is_one():
    assert 'family="thermal"' in format_alarm_line("north", create_record(AlarmEvent, fault=None, family="thermal"))
    engine = Engine([api.Transformer(name=name) for name in ("T1", "T2")], api.load_model(), "test")
    values = api.gases(h2=[160, 10], c2h4=[71, 1], c2h2=[118, 0]).tolist()
    samples = [Sample(name, 1.7e9, tuple(row)) for name, row in zip(("T1", "T2"), values, strict=True)]
    _, discharge_line, _, healthy_line = format_sample_lines("north", engine.process_batch(samples))
    assert 'fault="none"' in discharge_line
    assert 'family="discharge"' in discharge_line
    assert "family" not in healthy_line
