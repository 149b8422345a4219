"""Reads one consistent measurement from one monitor, and verifies that the monitor matches its profile."""

from typing import NamedTuple

from monitor.acquisition.modbus.bus import Bus, UnitSettings
from monitor.acquisition.modbus.decode import Measurement, decode_measurement
from monitor.acquisition.modbus.errors import ReadError, RequestRejectedError, UnreachableError
from monitor.acquisition.modbus.identity import create_word_order_error, find_mismatch, score_word_order
from monitor.acquisition.modbus.registers import Block, Replies, merge_replies, plan_blocks
from monitor.config.modbus import ModbusSource
from monitor.config.modbus_profile import Point, Profile
from monitor.domain.quantities import GASES

_MAX_ATTEMPTS = 3


class PollPlan(NamedTuple):
    """The requests of one poll, in the order in which they are sent."""

    optional_blocks: list[Block]  # the monitor may reject these
    required_blocks: list[Block]
    verification_blocks: list[Block]  # required blocks that are read again, to detect a change during the poll


def plan_poll(profile: Profile) -> PollPlan:
    """Return the requests that read a measurement under `profile`.

    A measurement is consistent if the status and the gases are the same after the last block as before it.
    """
    status_points: list[Point] = [*profile.status, *filter(None, [profile.timestamp])]
    gas_points = [point for name, point in profile.values.items() if name in GASES]
    required_alarms = [flag for flag in profile.alarms if not flag.optional]
    required_blocks = plan_blocks([*status_points, *profile.values.values(), *required_alarms], profile.blocks)
    required_blocks.sort(key=lambda block: (not block.contains_any(status_points), not block.contains_any(gas_points)))

    def is_verifiable(block: Block) -> bool:
        if profile.continuous:  # its values differ from one request to the next
            return block.contains_any(profile.status) and not block.contains_any(profile.values.values())
        return block.contains_any([*status_points, *gas_points])

    optional_blocks = {
        Block.from_point(flag)
        for flag in profile.alarms
        if not any(block.contains_any([flag]) for block in required_blocks)
    }
    return PollPlan(sorted(optional_blocks), required_blocks, list(filter(is_verifiable, required_blocks[:-1])))


class MeasurementReader:
    """Reads the monitor that `source` configures, over a `bus` that it may share with other readers."""

    def __init__(self, source: ModbusSource, bus: Bus) -> None:
        self.profile = source.resolved_profile
        self.plan = plan_poll(self.profile)
        self.is_responding = False  # whether the monitor sent any reply during the latest poll
        self._was_responding = False  # the same for the poll before
        self._unit = UnitSettings(source.unit_id, source.timeout_s, self.profile.request_gap_seconds)
        self._bus = bus
        self._verified_connection_id: int | None = None  # the bus's connection_count at the last identity check
        self._has_wrong_word_order = False
        self._cached_replies: Replies | None = None
        self._cached_measurement: Measurement | None = None

    async def read_measurement(self) -> Measurement:
        """Return the monitor's current measurement. Raises ReadError or ProfileMismatchError."""
        self._was_responding, self.is_responding = self.is_responding, False
        is_new_connection = not self._bus.is_connected or self._has_reconnected()
        if is_new_connection:
            await self._check_identity()
        replies = await self._read_consistent_replies()
        if self._cached_measurement and replies == self._cached_replies:
            return self._cached_measurement
        await self._bus.check_reply_order(self._unit)
        if not is_new_connection or self._has_reconnected():
            await self._check_identity()  # behind a converter, a monitor can be replaced while the connection is open

        registers = merge_replies(replies)
        if score := score_word_order(self.profile, registers):  # a score of 0 keeps the previous result
            self._has_wrong_word_order = score < 0
        if self._has_wrong_word_order:
            self._cached_replies = self._cached_measurement = None
            raise create_word_order_error(self.profile)
        self._cached_replies, self._cached_measurement = replies, decode_measurement(self.profile, registers)
        return self._cached_measurement

    async def read_optional_block(self, block: Block) -> tuple[int, ...] | None:
        """Return the words of `block`, or None if the monitor rejects the request. Raises ReadError."""
        try:
            return await self._read_block(block)
        except RequestRejectedError:
            return None

    def _has_reconnected(self) -> bool:
        return self._verified_connection_id != self._bus.connection_count

    async def _check_identity(self) -> None:
        self._verified_connection_id = None
        for check in self.profile.checks:
            words = await self.read_optional_block(Block.from_point(check))
            if error := find_mismatch(self.profile, check, words):
                raise error
        self._verified_connection_id = self._bus.connection_count

    async def _read_consistent_replies(self) -> Replies:
        """Read every block of the plan, and start again if the measurement changes meanwhile."""
        for _ in range(_MAX_ATTEMPTS):
            replies = {
                block: words for block in self.plan.optional_blocks if (words := await self.read_optional_block(block))
            }
            for block in self.plan.required_blocks:
                replies[block] = await self._read_block(block)
            if replies == self._cached_replies or await self._is_unchanged(replies):
                return replies
        raise ReadError("the values change between requests (if that is normal, set continuous = true in the profile)")

    async def _is_unchanged(self, replies: Replies) -> bool:
        for block in self.plan.verification_blocks:
            if await self._read_block(block) != replies[block]:
                return False
        return True

    async def _read_block(self, block: Block) -> tuple[int, ...]:
        """Read `block` with retries. An unresponsive monitor gets one attempt, since each attempt blocks the bus."""
        remaining_attempt_count = _MAX_ATTEMPTS if self.is_responding or self._was_responding else 1
        while True:
            remaining_attempt_count -= 1
            try:
                words = await self._bus.read_block(self._unit, block)
            except UnreachableError:
                if not remaining_attempt_count:
                    raise
            except ReadError:
                self.is_responding = True
                raise
            else:
                self.is_responding = True
                return words
