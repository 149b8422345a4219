"""Encodes values into the registers of a profile: the inverse of `monitor.acquisition.modbus.decode`."""

import math
import struct
from collections.abc import Collection, Mapping

import numpy as np

from monitor.acquisition.modbus.registers import STRUCT_FORMATS, Block, RegisterKey, unpack_words
from monitor.config.modbus_profile import (
    READ_DISCRETE_INPUTS,
    FlagPoint,
    IdentityCheck,
    NumericPoint,
    Profile,
    ValuePoint,
)
from monitor.domain.quantities import QUANTITY_TABLE, Quantity


def encode_registers(
    profile: Profile, values: Mapping[str, float], active_flags: Collection[str] = (), time_s: float = 0.0
) -> dict[RegisterKey, int]:
    """Return every register that `profile` defines.

    `values` are keyed by quantity, in each quantity's own unit; an absent one is encoded as missing. `active_flags`
    names status flags by `means` and alarm flags by `name`. `time_s` is the measurement's Unix time.
    """
    registers = {key: 0 for span in profile.blocks for key in Block.from_point(span).register_keys}

    def store_bytes(point: NumericPoint, raw_bytes: bytes) -> None:
        registers.update(zip(Block.from_point(point).register_keys, unpack_words(point, raw_bytes), strict=True))

    unencodable_names = set()  # missing values with no sentinel, which only a status flag can mark
    for name, point in profile.values.items():
        raw_bytes = _encode_value(QUANTITY_TABLE[name], point, values.get(name, math.nan))
        if raw_bytes is None:
            unencodable_names.add(name)
        store_bytes(point, raw_bytes or bytes(2 * point.address_count))
    for check in profile.checks:
        store_bytes(check, _encode_constant(check))
    if timestamp := profile.timestamp:
        store_bytes(timestamp, _encode_number(timestamp, time_s / timestamp.scale))

    flag_states: list[tuple[FlagPoint, bool]] = [(alarm, alarm.name in active_flags) for alarm in profile.alarms]
    flag_states += [
        (status, status.means in active_flags or unencodable_names.issuperset(status.applies_to))
        for status in profile.status
    ]
    # Active flags are encoded last, so that they take precedence where two flags share bits.
    for flag, is_active in sorted(flag_states, key=lambda flag_state: flag_state[1]):
        key = flag.function, flag.address
        registers[key] = _encode_flag(registers.get(key, 0), flag, is_active)
    return registers


def _encode_value(quantity: Quantity, point: ValuePoint, value: float) -> bytes | None:
    """Return the big-endian bytes of `value`, or None if it is NaN and `point` cannot represent that."""
    sentinels: tuple[int, ...] = ()
    if math.isnan(value):
        sentinels = point.missing
        if not sentinels and point.type != "float32":
            return None
    factor, offset = point.get_conversion(quantity)
    number = (value - offset) / factor
    if value > (point.maximum or math.inf) or (point.type != "float32" and number >= np.iinfo(point.type).max):
        sentinels = point.clipped_high
    return sentinels[0].to_bytes(2 * point.address_count) if sentinels else _encode_number(point, number)


def _encode_constant(check: IdentityCheck) -> bytes:
    if isinstance(check.equals, str):
        return check.equals.encode().ljust(2 * check.address_count, b"\0")
    return _encode_number(check, check.equals)


def _encode_number(point: NumericPoint, number: float) -> bytes:
    """Return the big-endian bytes of `number`, saturated at the limits of the point's type."""
    if point.type == "float32":
        with np.errstate(over="ignore"):
            number = float(np.float32(number))
    else:
        limits = np.iinfo(point.type)
        number = round(min(max(number, limits.min), limits.max))
    return struct.pack(STRUCT_FORMATS[point.type], number)


def _encode_flag(word: int, flag: FlagPoint, is_active: bool) -> int:
    """Return `word` with the masked bits changed, if necessary, so that `flag` has the state `is_active`."""
    mask = 1 if flag.function == READ_DISCRETE_INPUTS else flag.mask
    lowest_bit = mask & -mask
    listed_patterns = flag.when if isinstance(flag.when, tuple) else ()
    candidate_patterns = (word & mask, 0, lowest_bit, *listed_patterns, mask)
    return word & ~mask | next((bits for bits in candidate_patterns if flag.is_active(bits) == is_active), 0)
