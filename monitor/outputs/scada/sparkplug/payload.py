"""Sparkplug B's topics, and the part of its protobuf payload that we use."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from monitor.domain.events import DAEMON_ASSET
from monitor.outputs.scada import points
from monitor.outputs.scada.points import PointType, PointValue
from monitor.transport.mqtt_connection import escape_topic_level

NAMESPACE = "spBv1.0"
BD_SEQ_METRIC = "bdSeq"
REBIRTH_METRIC = "Node Control/Rebirth"


class MetricQuality(IntEnum):
    BAD = 0
    GOOD = 192
    STALE = 500


class Datatype(NamedTuple):
    name: str
    code: int
    field_name: str  # of the Metric message


_INT32, _STRING = Datatype("Int32", 3, "uint32"), Datatype("String", 12, "string")
DATATYPES = {
    PointType.FLAG: Datatype("Boolean", 11, "bool"),
    PointType.CODE: _INT32,
    PointType.NUMBER: Datatype("Double", 10, "double"),
    PointType.TIME: Datatype("DateTime", 13, "uint64"),
    PointType.TEXT: _STRING,
}
_POINTS = {point.name: point for point in (*points.DAEMON_POINTS, *points.TRANSFORMER_POINTS) if point.in_sparkplug}
_METRIC_TYPES = {name: DATATYPES[point.type] for name, point in _POINTS.items()} | {
    BD_SEQ_METRIC: Datatype("Int64", 4, "uint64"),
    REBIRTH_METRIC: DATATYPES[PointType.FLAG],
}

# Each message's fields, by number: a name and a type. Brackets mark a repeated field.
_SCHEMA = {
    "Property": {1: ("type", "uint32"), 3: ("uint32", "uint32"), 8: ("string", "string")},
    "Properties": {1: ("keys", "[string]"), 2: ("values", "[Property]")},
    "Metric": {
        1: ("name", "string"),
        3: ("timestamp", "uint64"),
        4: ("datatype", "uint32"),
        5: ("is_historical", "bool"),
        7: ("is_null", "bool"),
        9: ("properties", "Properties"),
        10: ("uint32", "uint32"),
        11: ("uint64", "uint64"),
        13: ("double", "double"),
        14: ("bool", "bool"),
        15: ("string", "string"),
    },
    "Payload": {1: ("timestamp", "uint64"), 2: ("metrics", "[Metric]"), 3: ("seq", "uint64")},
}


def _build_payload_class() -> Any:
    file_descriptor = descriptor_pb2.FileDescriptorProto(name="dga_sparkplug.proto", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = file_descriptor.message_type.add(name=message_name)
        for number, (name, type_spec) in fields.items():
            field, type_name = message.field.add(name=name, number=number), type_spec.strip("[]")
            field.label = field.LABEL_OPTIONAL if type_name == type_spec else field.LABEL_REPEATED
            if type_name in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = field.Type.Value(f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file_descriptor.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _build_payload_class()

# Name, value, time in milliseconds, quality.
type Metric = tuple[str, PointValue, int, MetricQuality]


class SparkplugMessage(NamedTuple):
    """A message that has no sequence number yet."""

    type: str  # BIRTH, DATA or DEATH
    asset: str  # DAEMON_ASSET for the node
    metrics: Iterable[Metric] = ()
    is_historical: bool = False


def build_topic(group: str, site: str, message_type: str, asset: str = DAEMON_ASSET) -> str:
    """Return the node's or the device's topic. `message_type`, such as "DATA", has no N or D prefix."""
    if asset == DAEMON_ASSET:
        return f"{NAMESPACE}/{group}/N{message_type}/{escape_topic_level(site)}"
    return f"{NAMESPACE}/{group}/D{message_type}/{escape_topic_level(site)}/{escape_topic_level(asset)}"


def encode_message(message: SparkplugMessage, time_ms: int, sequence: int | None) -> bytes:
    """Return the protobuf payload of `message`. `sequence` is None only for NDEATH."""
    payload = _Payload(timestamp=time_ms, seq=sequence)
    add_metric, is_birth, is_historical = payload.metrics.add, message.type == "BIRTH", message.is_historical
    for name, value, metric_time_ms, quality in message.metrics:
        metric = add_metric()
        metric.MergeFromString(_encode_constant_fields(name, quality, is_birth, is_historical))
        metric.timestamp = metric_time_ms
        if value is None:
            metric.is_null = True
        else:
            setattr(metric, _METRIC_TYPES[name].field_name, value)
    encoded_payload: bytes = payload.SerializeToString()
    return encoded_payload


@cache
def _encode_constant_fields(name: str, quality: MetricQuality, is_birth: bool, is_historical: bool) -> bytes:
    # DATA should omit the datatype, but Eclipse Tahu's JavaScript decoder then reads every value as null.
    metric = _Payload().metrics.add(name=name, datatype=_METRIC_TYPES[name].code, is_historical=is_historical or None)
    metric.properties.keys.append("Quality")
    metric.properties.values.add(type=_INT32.code, uint32=quality)
    if is_birth and name in _POINTS and _POINTS[name].unit:
        metric.properties.keys.append("engUnit")
        metric.properties.values.add(type=_STRING.code, string=_POINTS[name].unit)
    encoded_fields: bytes = metric.SerializeToString()
    return encoded_fields


def is_rebirth_request(command_payload: bytes) -> bool:
    try:
        metrics = _Payload.FromString(command_payload).metrics
    except DecodeError:
        return False
    return any(metric.name == REBIRTH_METRIC and metric.bool for metric in metrics)
