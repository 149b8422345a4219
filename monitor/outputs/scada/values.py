"""Computes the value of each SCADA point from a status, a sample or an event."""

from collections.abc import Mapping

import msgspec

from monitor.domain.events import SEVERITY_RANKS, AlarmEvent, AlarmStatus, AssetStatus
from monitor.domain.quantities import FAULT_GASES
from monitor.domain.timestamps import parse_time
from monitor.outputs.scada import points
from monitor.outputs.scada.points import FAULT_CODES, QUANTITY_BITS, OpcQuality, PointValue

type PointValues = dict[str, PointValue]  # by point name

_OFFLINE_ALARMS = ("link", "silence", "identity")  # while one is active, no data comes from the monitor
_BIT_MASK_POINTS = {"below_detection": points.BELOW_DETECTION.name, "above_range": points.ABOVE_RANGE.name}
_DIAGNOSTIC_GASES = frozenset((*FAULT_GASES, "co", "composite"))
_READING_POINT_NAMES = [(quantity, point.name) for quantity, point in points.READINGS.items()]
_RATE_POINT_NAMES = [(gas, point.name) for gas, point in points.RATES.items()]
_WARNING_RANK, _CRITICAL_RANK = SEVERITY_RANKS["warning"], SEVERITY_RANKS["critical"]


def to_milliseconds(time_s: float) -> int:
    """Return `time_s` as the unsigned millisecond timestamp that Sparkplug uses."""
    return max(round(time_s * 1000), 0)


def is_monitor_offline(status: AssetStatus) -> bool:
    return any(alarm.active and alarm.alarm in _OFFLINE_ALARMS for alarm in status.alarms)


def is_stale(status: AssetStatus, now_s: float) -> bool:
    return status.is_stale_at(now_s) or is_monitor_offline(status)


def get_sample_values(
    time_s: float | None,
    reading: Mapping[str, float],
    quality_flags: Mapping[str, str],
    rates_ppm_per_day: Mapping[str, float],
    fault: str | None,
) -> PointValues:
    """Return the values of SAMPLE_POINTS. `reading` has only the usable values; the other points are None."""
    values: PointValues = {name: reading.get(quantity) for quantity, name in _READING_POINT_NAMES}
    values |= {name: rates_ppm_per_day.get(gas) for gas, name in _RATE_POINT_NAMES}
    bit_masks = dict.fromkeys(_BIT_MASK_POINTS.values(), 0)
    for quantity, flag in quality_flags.items():
        if flag in _BIT_MASK_POINTS and quantity in QUANTITY_BITS:
            bit_masks[_BIT_MASK_POINTS[flag]] |= 1 << QUANTITY_BITS[quantity]
    values |= bit_masks
    values[points.DIAGNOSIS.name] = None if _DIAGNOSTIC_GASES.isdisjoint(reading) else FAULT_CODES[fault]
    values[points.SAMPLE_TIME.name] = None if time_s is None else to_milliseconds(time_s)
    return values


def get_latest_sample_values(status: AssetStatus) -> PointValues:
    time_s = None if status.time is None else parse_time(status.time)
    fault = status.diagnosis.fault if status.diagnosis else None
    return get_sample_values(time_s, status.reading, status.quality, status.rates_ppm_per_day, fault)


def get_alarm_values(status: AssetStatus) -> PointValues:
    """Return the points that the daemon has too. A test alarm affects only TEST_SEVERITY and ALARMS."""
    real_alarms = status.non_test_alarms
    monitor_ranks = [_get_rank(alarm) for alarm in real_alarms if alarm.kind == "monitor"]
    return {
        points.UNACKNOWLEDGED.name: any(
            not alarm.acknowledged and _get_rank(alarm) >= _WARNING_RANK for alarm in real_alarms
        ),
        points.SHELVED.name: any(alarm.shelved_until for alarm in real_alarms),
        points.MONITOR_SEVERITY.name: max(monitor_ranks, default=0),
        points.TEST_SEVERITY.name: max((_get_rank(alarm) for alarm in status.alarms if alarm.test), default=0),
        points.MESSAGE.name: status.most_severe_message,
        points.ALARMS.name: msgspec.json.encode(status.alarms).decode(),
    }


def get_transformer_values(status: AssetStatus, *, stale: bool) -> PointValues:
    """Return the points other than SAMPLE_POINTS. Without data, an alarm persists, but "no alarm" becomes unknown."""
    quality = _get_opc_quality(status, stale)
    is_active = any(alarm.active and alarm.kind == "gas" for alarm in status.non_test_alarms)
    values = get_alarm_values(status) | _get_gas_alarm_values(status.severity, status.fault, is_active=is_active)
    if quality == OpcQuality.BAD and status.severity is None:
        values[points.SEVERITY.name] = values[points.FAULT.name] = None
    values[points.QUALITY.name] = quality.value
    values[points.CONFIDENCE.name] = status.confidence
    values[points.IN_SERVICE.name] = status.in_service
    return values


def get_event_values(event: AlarmEvent) -> PointValues:
    """Return the point values at the time of `event`, as far as the event alone determines them."""
    values: PointValues = {points.EVENT.name: msgspec.json.encode(event).decode()}
    if event.event in ("raised", "escalated", "updated", "cleared"):
        is_active = event.event != "cleared"
        severity, fault = (event.severity, event.fault) if is_active else (None, None)
        if event.test:
            values[points.TEST_SEVERITY.name] = SEVERITY_RANKS[severity]
        elif event.kind == "gas":
            values |= _get_gas_alarm_values(severity, fault, is_active=is_active)
    return values


def _get_gas_alarm_values(severity: str | None, fault: str | None, *, is_active: bool) -> PointValues:
    rank = SEVERITY_RANKS[severity]
    return {
        points.SEVERITY.name: rank,
        points.FAULT.name: FAULT_CODES[fault],
        points.GAS_ALARM.name: rank >= _WARNING_RANK,
        points.CRITICAL.name: rank == _CRITICAL_RANK,
        points.ACTIVE.name: is_active and severity is not None,
    }


def _get_opc_quality(status: AssetStatus, stale: bool) -> OpcQuality:
    if stale or _DIAGNOSTIC_GASES.isdisjoint(status.reading):
        return OpcQuality.BAD
    has_monitor_warning = any(
        alarm.active and alarm.kind == "monitor" and _get_rank(alarm) >= _WARNING_RANK for alarm in status.alarms
    )
    has_unusable_value = bool(status.quality.keys() - status.reading.keys())
    return OpcQuality.UNCERTAIN if has_monitor_warning or has_unusable_value else OpcQuality.GOOD


def _get_rank(alarm: AlarmStatus) -> int:
    return SEVERITY_RANKS[alarm.severity]
