"""Decodes one MQTT payload to a sample, or raises PayloadError with the reason why it is invalid."""

import functools
import json
import math
import re
import reprlib
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from monitor.config.mqtt_source import MqttSource
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE
from monitor.domain.samples import ALL_GOOD, BOUND_SIGNS, PartialSample, Quality, Sample
from monitor.domain.timestamps import EPOCH_TICKS_PER_S
from monitor.storage.records import INPUT_STAGE, Reject
from monitor.transport.mqtt_connection import ReceivedMessage

MAX_PAYLOAD_BYTES = 64 << 10
MAX_REJECT_PAYLOAD_BYTES = 4096
TIME_KEYS = ("time", "timestamp", "ts")
MAX_TIME_S = 7_258_118_400.0  # the year 2200; InfluxDB's range ends in 2262

# YYYYMMDD[hhmm[ss]]. Read as epoch numbers, these would be dates before 1980.
_COMPACT_DATE_PATTERN = re.compile(r"(20\d\d(?:0[1-9]|1[0-2])[0-3]\d)((?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?)")
_MAX_EXACT_INTEGER = 1 << 53  # a larger integer may not fit a float
_TIME_COLUMN = -1  # the column index that stands for the timestamp
_MISSING_VALUES = [math.nan] * len(QUANTITIES)
_QUALITY_BY_BOUND_SIGN = {sign: Quality(quality) for quality, sign in BOUND_SIGNS.items()}

type _RawField = tuple[int | None, Any]  # a column index (None for an unknown key) and its JSON value


class PayloadError(ValueError):
    """A message is invalid. The text becomes the reason of its Reject."""


def reject_message(asset: str, message: ReceivedMessage, error: PayloadError, now_s: float) -> Reject:
    """Return the Reject for `message`, with its topic and payload truncated. `asset` is empty if unknown."""
    reason = f"{message.topic[:200]}: {error}"
    return Reject(now_s, INPUT_STAGE, asset, reason, message.payload[:MAX_REJECT_PAYLOAD_BYTES])


def parse_json(payload: bytes) -> Any:
    """Parse `payload` as JSON, also accepting NaN and Infinity."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise PayloadError(f"the payload has {len(payload)} bytes; the limit is {MAX_PAYLOAD_BYTES}")
    try:
        # Many gateways send NaN for one gas. That is invalid JSON, which only the slower parser accepts.
        return json.loads(payload) if b"NaN" in payload or b"Infinity" in payload else msgspec.json.decode(payload)
    except (ValueError, RecursionError) as error:
        raise PayloadError(f"the payload is not JSON: {error}") from None


def get_by_path(document: Any, path: str) -> Any:
    """Return the value at the dotted `path` through the objects and arrays of `document`; None if there is none.

    >>> get_by_path({"gases": [{"ppm": 4}]}, "gases.0.ppm")
    4
    """
    if isinstance(document, dict) and path in document:
        return document[path]
    for key in path.split("."):
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            document = document.get(key) if isinstance(document, dict) else None
    return document


def parse_number(name: str, raw_value: object) -> tuple[float, Quality]:
    """Parse a JSON number, or a numeric string in which `<` or `>` marks a bound. `name` appears in the error."""
    if raw_value is None or raw_value == "":
        return math.nan, Quality.GOOD
    bound_quality = _QUALITY_BY_BOUND_SIGN.get(raw_value[:1]) if isinstance(raw_value, str) else None
    try:
        if isinstance(raw_value, bool) or not isinstance(raw_value, int | float | str):
            raise ValueError
        return float(str(raw_value)[1:] if bound_quality else raw_value), bound_quality or Quality.GOOD
    except ValueError, OverflowError:
        raise PayloadError(f"{name} must be a number, got {reprlib.repr(raw_value)}") from None


def parse_timestamp(raw_value: object, timezone: ZoneInfo, now_s: float) -> float:
    """Return the epoch seconds of ISO 8601 text, or of an epoch number in seconds, or milli-, micro- or nanoseconds.

    Text without an offset is in `timezone`. If that local time occurs twice, the one nearer to `now_s` is chosen.
    """
    if type(raw_value) is int and 1e9 < raw_value < MAX_TIME_S:  # fast path
        return float(raw_value)
    try:
        if compact_date := _COMPACT_DATE_PATTERN.fullmatch(str(raw_value)):
            time_s = _parse_iso_time(f"{compact_date[1]}T{compact_date[2] or '00'}", timezone, now_s)
        elif isinstance(raw_value, str) and not raw_value.replace(".", "", 1).isdecimal():
            time_s = _parse_iso_time(raw_value, timezone, now_s)
        else:
            time_s = _convert_epoch_ticks(parse_number("time", raw_value)[0])
    except ValueError, OverflowError:
        raise PayloadError(f"time must be ISO 8601 or an epoch number, got {reprlib.repr(raw_value)}") from None
    if not 0 <= time_s < MAX_TIME_S:
        raise PayloadError(f"time must be between 1970 and 2200, got {reprlib.repr(raw_value)}")
    return time_s


def _parse_iso_time(text: str, timezone: ZoneInfo, now_s: float) -> float:
    parsed_time = datetime.fromisoformat(text)
    if parsed_time.tzinfo:
        return parsed_time.timestamp()
    candidates_s = [parsed_time.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1)]
    return min(candidates_s, key=lambda time_s: abs(time_s - now_s))


def _convert_epoch_ticks(tick_count: float) -> float:
    """Return `tick_count` in seconds, assuming the coarsest unit that gives a plausible date; infinity if none does."""
    candidates_s = (tick_count / ticks_per_s for ticks_per_s in EPOCH_TICKS_PER_S)
    return next((time_s for time_s in candidates_s if time_s < 10 * MAX_TIME_S), math.inf)


class PayloadDecoder:
    """Decodes the payloads of one transformer."""

    def __init__(self, asset: str, source: MqttSource) -> None:
        self.asset = asset
        self.source = source
        self._timezone = ZoneInfo(source.timezone)
        self._columns_by_key, self._columns_by_path = _build_column_maps(tuple(source.fields.items()))
        self._unit_conversions = [
            (QUANTITIES.index(name), *QUANTITY_TABLE[name].input_units[unit]) for name, unit in source.units.items()
        ]

    def decode_payload(self, topic: str, payload: bytes, now_s: float) -> Sample | PartialSample | None:
        """Decode `payload`, received at `now_s`. Return None for a per-gas `topic` that names no quantity."""
        if self.source.layout == "object":
            return self._decode_object(payload, now_s)
        last_level = topic.rpartition("/")[2]
        column_index = self._columns_by_path.get(last_level, self._columns_by_key.get(last_level.lower()))
        return None if column_index is None else self._decode_single_value(column_index, payload, now_s)

    def _decode_object(self, payload: bytes, now_s: float) -> Sample:
        document = parse_json(payload)
        if not isinstance(document, dict):
            raise PayloadError('the payload is not a JSON object; for bare values, set layout = "topic-per-gas"')
        column_indices = map(self._columns_by_key.get, map(str.lower, document))
        default_fields = zip(column_indices, document.values(), strict=True)
        mapped_fields = [(index, get_by_path(document, path)) for path, index in self._columns_by_path.items()]
        return self._build_sample(chain(default_fields, mapped_fields), now_s)

    def _decode_single_value(self, column_index: int, payload: bytes, now_s: float) -> PartialSample:
        is_json = payload.lstrip()[:1] in b'{"n'  # an object, a string or null; anything else is bare text
        document = parse_json(payload) if is_json else payload[:100].decode(errors="replace").strip()
        if isinstance(document, dict):
            document = {key.lower(): raw_value for key, raw_value in document.items()}
            if "value" not in document:
                raise PayloadError("the payload has no `value` key")
            raw_fields = [(column_index, document["value"]), *((_TIME_COLUMN, document.get(key)) for key in TIME_KEYS)]
        else:
            raw_fields = [(column_index, document)]
        return PartialSample(self._build_sample(raw_fields, now_s, is_partial=True), self.source.gather_seconds)

    def _build_sample(self, raw_fields: Iterable[_RawField], now_s: float, *, is_partial: bool = False) -> Sample:
        values, quality = _MISSING_VALUES.copy(), ALL_GOOD
        time_s, has_quantity, parse_error = None, False, None
        for column_index, raw_value in raw_fields:
            if column_index is None or raw_value is None:
                continue
            if column_index == _TIME_COLUMN:
                if time_s is None:
                    time_s = parse_timestamp(raw_value, self._timezone, now_s)
                continue
            if type(raw_value) is float or (type(raw_value) is int and abs(raw_value) < _MAX_EXACT_INTEGER):
                values[column_index], has_quantity = raw_value + 0.0, True  # fast path
                continue
            try:
                values[column_index], value_quality = parse_number(QUANTITIES[column_index], raw_value)
                has_quantity = True
            except PayloadError as error:  # "ERR" for one gas must not hide a fault that the others show
                parse_error, value_quality = error, Quality.IMPOSSIBLE
            if value_quality != Quality.GOOD:
                quality = quality[:column_index] + bytes([value_quality]) + quality[column_index + 1 :]

        if not has_quantity:
            if parse_error:
                raise parse_error
            if not is_partial:
                raise PayloadError("the payload has no gas value; if it uses other keys, map them with `fields`")
        for column_index, factor, offset in self._unit_conversions:
            values[column_index] = round(values[column_index] * factor + offset, 9)
        sample_time_s = now_s if time_s is None else time_s
        return Sample(self.asset, sample_time_s, tuple(values), quality, "monitor", now_s, time_s is not None)


@functools.cache  # a fleet shares a few mappings
def _build_column_maps(field_paths: tuple[tuple[str, str], ...]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the column index by default key, and by configured path. `field_paths` holds (name, path) pairs.

    A default key is omitted if its column has a configured path, or if a configured path has the same name.
    """
    default_columns = {name: index for index, name in enumerate(QUANTITIES)} | dict.fromkeys(TIME_KEYS, _TIME_COLUMN)
    columns_by_path = {path: default_columns[name] for name, path in field_paths}
    mapped_keys = {path.lower() for path in columns_by_path}
    columns_by_key = {
        key: index
        for key, index in default_columns.items()
        if index not in columns_by_path.values() and key not in mapped_keys
    }
    return columns_by_key, columns_by_path
