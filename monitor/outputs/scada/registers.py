"""The points as Modbus registers: one block for the daemon, then one for each transformer's slot."""

import math
import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.domain.events import DAEMON_ASSET, AssetStatus
from monitor.domain.timestamps import parse_time
from monitor.errors import UserError
from monitor.outputs.scada import points, values
from monitor.outputs.scada.points import OpcQuality, Point, PointType
from monitor.outputs.scada.values import PointValues
from monitor.storage.status_cache import StatusCache

UNIT_ID = 1
BLOCK_REGISTERS = 64
MAX_SLOTS = 65_536 // BLOCK_REGISTERS - 1


class RegisterEncoding(NamedTuple):
    name: str  # for the point list
    layout: struct.Struct
    unknown_value: float


ENCODINGS = {
    PointType.FLAG: RegisterEncoding("int16", struct.Struct(">h"), 0),  # a master would read -1 as true
    PointType.CODE: RegisterEncoding("int16", struct.Struct(">h"), -1),
    PointType.SECONDS: RegisterEncoding("int32 high word first", struct.Struct(">i"), points.NO_SAMPLE_AGE_S),
    PointType.NUMBER: RegisterEncoding("float32 high word first", struct.Struct(">f"), math.nan),
}


def get_block_address(slot: int) -> int:
    return (slot + 1) * BLOCK_REGISTERS


def assign_initial_slots(assets: Iterable[str]) -> dict[str, int]:
    """Return the slots that a site which has never run would assign to `assets`."""
    return {asset: slot for slot, asset in enumerate(assets)}


def check_slots(slots: Mapping[str, int], assets: Iterable[str]) -> None:
    """Raise UserError if the slot of one of `assets` lies outside the Modbus address space."""
    if excess_assets := [asset for asset in assets if slots[asset] >= MAX_SLOTS]:
        raise UserError(
            f"modbus_server: its 65,536 addresses hold {MAX_SLOTS:,} transformers, including removed ones, whose slots "
            f"are never reused. {len(excess_assets):,} do not fit, starting with {excess_assets[0]!r}; move them to "
            "another site"
        )


class _BlockEncoder:
    def __init__(self, block_points: Iterable[Point]) -> None:
        self._fields = [
            (point.name, 2 * point.offset, ENCODINGS[point.type]) for point in block_points if point.offset is not None
        ]

    def encode_block(self, point_values: PointValues) -> bytearray:
        block = bytearray(2 * BLOCK_REGISTERS)
        for name, byte_offset, (_, layout, unknown_value) in self._fields:
            layout.pack_into(block, byte_offset, unknown_value if (value := point_values.get(name)) is None else value)
        return block


_DAEMON_ENCODER, _TRANSFORMER_ENCODER = _BlockEncoder(points.DAEMON_POINTS), _BlockEncoder(points.TRANSFORMER_POINTS)


class RegisterMap:
    """Encodes the registers from the status cache at each read, so that they are never out of date."""

    def __init__(self, status_cache: StatusCache, slots: Mapping[str, int]) -> None:
        self.heartbeat = 0
        self.register_count = get_block_address(min(len(slots), MAX_SLOTS))
        self._status_cache = status_cache
        self._assets_by_slot = {slot: asset for asset, slot in slots.items()}

    def read_registers(self, address: int, count: int) -> bytes:
        """Return `count` big-endian registers from `address` on, which must all be below `register_count`."""
        first_block, offset = divmod(address, BLOCK_REGISTERS)
        blocks = map(self._encode_block, range(first_block, (address + count - 1) // BLOCK_REGISTERS + 1))
        return b"".join(blocks)[2 * offset : 2 * (offset + count)]

    def _encode_block(self, block_index: int) -> bytearray:
        statuses = self._status_cache.statuses
        if block_index == 0:
            alarm_values = values.get_alarm_values(statuses[DAEMON_ASSET])
            return _DAEMON_ENCODER.encode_block(alarm_values | {points.HEARTBEAT.name: self.heartbeat})
        if status := statuses.get(self._assets_by_slot[block_index - 1]):
            return _TRANSFORMER_ENCODER.encode_block(_get_current_values(status, self._status_cache.clock()))
        return _TRANSFORMER_ENCODER.encode_block({points.QUALITY.name: OpcQuality.BAD})  # a removed transformer


def _get_current_values(status: AssetStatus, now_s: float) -> PointValues:
    stale = values.is_stale(status, now_s)
    point_values = values.get_transformer_values(status, stale=stale)
    if status.time is not None:
        age_s = round(now_s - parse_time(status.time))
        point_values[points.SAMPLE_AGE.name] = min(max(age_s, 0), points.NO_SAMPLE_AGE_S)
    # A register has no quality flag, so stale values are reported as unknown.
    return point_values if stale else point_values | values.get_latest_sample_values(status)
