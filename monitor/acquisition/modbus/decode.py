"""Decodes a monitor's registers into values, qualities, a timestamp and device alarms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.acquisition.modbus.registers import Registers, decode_number, get_words, pack_words
from monitor.config.modbus_profile import AlarmFlag, Profile, ValuePoint
from monitor.domain.quantities import PURE_GAS_PPM, QUANTITIES, QUANTITY_TABLE, Quantity
from monitor.domain.samples import Quality
from monitor.domain.timestamps import YEAR_S

_QUALITY_BY_STATUS = {"warming-up": Quality.WARMING_UP, "unreliable": Quality.UNRELIABLE, "missing": Quality.MISSING}
_MAX_INTEGER_BY_TYPE = {"int16": 2**15 - 1, "uint16": 2**16 - 1, "int32": 2**31 - 1, "uint32": 2**32 - 1}
# Below any monitor's resolution, and typical of a misread float: 3.0 with its words swapped is 2e-41.
_MIN_FLOAT_MAGNITUDE = 1e-4
# Values outside this range are evidence of a decoding error. It is wider than a quantity's valid range, which
# normalization enforces, so that a sensor fault such as -2 ppm is not taken for a wrong word order.
_MIN_DECODABLE_VALUE, _MAX_DECODABLE_VALUE = -1000.0, PURE_GAS_PPM
_MIN_TIMESTAMP_S, _MAX_TIMESTAMP_S = 30 * YEAR_S, 230 * YEAR_S  # the years 2000 and 2200


class DeviceAlarm(NamedTuple):
    """The state of an alarm that the monitor itself raises."""

    flag: AlarmFlag  # the first active flag with the alarm's name, or the first of all if none is active
    is_active: bool
    details: tuple[str, ...]  # the `text` and `bits` labels of the active flags


class Measurement(NamedTuple):
    """The decoded result of one poll."""

    values: tuple[float, ...]  # one per quantity
    quality: bytes  # one Quality per quantity
    time_s: float | None  # by the monitor's clock; None if it has none, or if it is not set
    alarms: tuple[DeviceAlarm, ...]


def decode_measurement(profile: Profile, registers: Registers) -> Measurement:
    """Decode `registers`, which must contain every point of `profile` except identity checks and optional alarms."""
    values, quality = [math.nan] * len(QUANTITIES), bytearray([Quality.MISSING] * len(QUANTITIES))
    active_flags = [flag for flag in profile.status if flag.is_active(registers[flag.function, flag.address])]
    for name, point in profile.values.items():
        index, quantity = QUANTITIES.index(name), QUANTITY_TABLE[name]
        values[index], quality[index] = decode_value(quantity, point, get_words(point, registers))
        # A value below detection counts as 0, which is wrong for a signed quantity such as a temperature.
        if quantity.minimum < 0 and quality[index] == Quality.BELOW_DETECTION:
            values[index], quality[index] = math.nan, Quality.MISSING
        if status_qualities := [_QUALITY_BY_STATUS[flag.means] for flag in active_flags if name in flag.applies_to]:
            quality[index] = max(status_qualities)
            if Quality.MISSING in status_qualities:
                values[index] = math.nan
    return Measurement(
        tuple(values), bytes(quality), _decode_timestamp(profile, registers), _decode_alarms(profile, registers)
    )


def decode_value(quantity: Quantity, point: ValuePoint, words: Sequence[int]) -> tuple[float, Quality]:
    """Return the value of `point` in the unit of `quantity`, and the quality that `words` alone imply."""
    bits = int.from_bytes(pack_words(point, words))
    if bits in point.missing:
        return math.nan, Quality.MISSING
    if bits in point.clipped_low:
        return point.detection_limit, Quality.BELOW_DETECTION
    if bits in point.clipped_high:
        full_scale = _scale_number(quantity, point, _MAX_INTEGER_BY_TYPE.get(point.type, math.inf))
        lower_bound = min(point.maximum or math.inf, full_scale)
        if _is_decodable(quantity, lower_bound):
            return lower_bound, Quality.ABOVE_RANGE
        return math.nan, Quality.UNRELIABLE

    value = _scale_number(quantity, point, decode_number(point, words))
    if math.isnan(value):
        return value, Quality.MISSING
    if not _is_decodable(quantity, value) or _has_swapped_word_pattern(point, bits, value):
        return value if math.isfinite(value) else math.nan, Quality.IMPOSSIBLE
    if point.maximum is not None and value >= point.maximum:
        return value, Quality.ABOVE_RANGE
    if point.detection_limit and 0 <= value <= point.detection_limit:
        return point.detection_limit, Quality.BELOW_DETECTION
    return value, Quality.GOOD


def _scale_number(quantity: Quantity, point: ValuePoint, number: float) -> float:
    factor, offset = point.get_conversion(quantity)
    return float(f"{number * factor + offset:.12g}")  # 123 × 0.1 is 12.3, not 12.300000000000001


def _is_decodable(quantity: Quantity, value: float) -> bool:
    return min(_MIN_DECODABLE_VALUE, quantity.minimum) <= value <= max(_MAX_DECODABLE_VALUE, quantity.maximum)


def _has_swapped_word_pattern(point: ValuePoint, bits: int, value: float) -> bool:
    if point.type == "float32":
        return 0 < abs(value) < _MIN_FLOAT_MAGNITUDE
    # A small 32-bit integer with its words swapped is a multiple of 65536.
    return point.has_word_order and bits & 0xFFFF == 0 and value > (point.maximum or 0)


def _decode_timestamp(profile: Profile, registers: Registers) -> float | None:
    if (point := profile.timestamp) is None:
        return None
    time_s = decode_number(point, get_words(point, registers)) * point.scale
    return time_s if _MIN_TIMESTAMP_S < time_s < _MAX_TIMESTAMP_S else None


def _decode_alarms(profile: Profile, registers: Registers) -> tuple[DeviceAlarm, ...]:
    alarms: dict[str, DeviceAlarm] = {}
    for flag in profile.alarms:
        word = registers.get((flag.function, flag.address))
        if word is None:  # an optional address that this firmware lacks
            continue
        alarm = alarms.setdefault(flag.name, DeviceAlarm(flag, False, ()))
        if flag.is_active(word):
            labels = (flag.text, *(label for bit_index, label in flag.bits.items() if word >> bit_index & 1))
            details = (*alarm.details, *filter(None, labels))
            alarms[flag.name] = DeviceAlarm(alarm.flag if alarm.is_active else flag, True, details)
    return tuple(alarms.values())
