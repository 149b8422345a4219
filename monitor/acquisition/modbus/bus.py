"""One connection to a serial line, converter or monitor, which never accepts a reply for the wrong request.

An RTU reply has no transaction id, so a late reply could be mistaken for the reply to the next request. After an RTU
timeout, the bus therefore:

1. waits for the line to be idle, and reconnects;
2. repeats the unanswered request before any other to that unit, so that an even later reply is still a correct one;
3. waits for the line to be idle again, to discard the duplicate reply.

If the duplicate arrives later still, every reply is one request behind, and the last is left over. `check_reply_order`
detects that.
"""

import asyncio
import math
import time
from typing import NamedTuple

from pymodbus import ExcCodes, ModbusException, ModbusPdu
from pymodbus.pdu import PDUexception

from monitor.acquisition.modbus.connection import ModbusClient, connect_client, create_client
from monitor.acquisition.modbus.errors import ReadError, RequestRejectedError, UnreachableError
from monitor.acquisition.modbus.registers import Block
from monitor.config.modbus import LinkSettings
from monitor.config.modbus_profile import READ_DISCRETE_INPUTS, READ_HOLDING_REGISTERS, READ_INPUT_REGISTERS

_REJECTION_CODES = (ExcCodes.ILLEGAL_FUNCTION, ExcCodes.ILLEGAL_ADDRESS, ExcCodes.ILLEGAL_VALUE)
_GATEWAY_FAILURE_CODES = (ExcCodes.GATEWAY_PATH_UNAVIABLE, ExcCodes.GATEWAY_NO_RESPONSE)
_RECONNECT_DELAY_S = 0.05  # lets a single-connection converter release the previous connection
_DUPLICATE_REPLY_TIMEOUT_COUNT = 3  # longer than the two timeouts between a request and its repetition
_MAX_IDLE_WAIT_FACTOR = 3  # bounds the wait on a line with continuous noise
_RTU_FRAME_GAP_BITS = 3.5 * 11  # 3.5 characters
_MIN_RTU_FRAME_GAP_S = 0.00175


class UnitSettings(NamedTuple):
    """The address and timing of one monitor on a bus."""

    unit_id: int
    timeout_s: float
    request_gap_s: float


class Bus:
    """Connects on demand. It must be used by a single task, one request at a time."""

    def __init__(self, link: LinkSettings) -> None:
        self.link = link
        self.connection_count = 0  # successful connections so far, which identifies the current one
        self._client: ModbusClient | None = None
        self._request_timeout: asyncio.Timeout | None = None
        self._unanswered_block_by_unit: dict[int, Block] = {}
        self._unverified_unit_ids: set[int] = set()  # their replies may be one request behind
        self._last_traffic_s = self._closed_at_s = -math.inf  # monotonic
        self._frame_gap_s = max(_RTU_FRAME_GAP_BITS / link.baud, _MIN_RTU_FRAME_GAP_S) if link.serial else 0.0

    @property
    def is_connected(self) -> bool:
        return self._client is not None and self._client.connected

    def close(self) -> None:
        """Close the connection. The next request reconnects."""
        if self._client is not None:
            self._client.close()
            self._client, self._closed_at_s = None, time.monotonic()

    async def read_block(self, unit: UnitSettings, block: Block) -> tuple[int, ...]:
        """Return the words or bits of `block` from `unit`. Raises ReadError."""
        if unanswered_block := self._unanswered_block_by_unit.get(unit.unit_id):
            await self._send_request(unit, unanswered_block)
            await self._wait_until_idle(_DUPLICATE_REPLY_TIMEOUT_COUNT * unit.timeout_s)
            del self._unanswered_block_by_unit[unit.unit_id]
            self._unverified_unit_ids.add(unit.unit_id)
        return _unpack_reply(await self._send_request(unit, block), block)

    async def check_reply_order(self, unit: UnitSettings) -> None:
        """Raise ReadError if the latest replies of `unit` may belong to earlier requests."""
        if unit.unit_id in self._unverified_unit_ids:
            last_reply_s = self._last_traffic_s
            await self._wait_until_idle(_DUPLICATE_REPLY_TIMEOUT_COUNT * unit.timeout_s)
            if self._last_traffic_s != last_reply_s:
                raise ReadError(
                    "replies arrive too late to be matched to their requests "
                    f"(timeout_seconds = {unit.timeout_s:g} may be too short)"
                )
            self._unverified_unit_ids.remove(unit.unit_id)

    async def _send_request(self, unit: UnitSettings, block: Block) -> ModbusPdu:
        """Return the reply to one request for `block`, which may be a Modbus exception. Raises ReadError."""
        gap_s = max(unit.request_gap_s, self._frame_gap_s)
        if (delay_s := self._last_traffic_s + gap_s - time.monotonic()) > 0:
            await asyncio.sleep(delay_s)
        client = await self._ensure_connected(unit.timeout_s)
        read_function = {
            READ_DISCRETE_INPUTS: client.read_discrete_inputs,
            READ_HOLDING_REGISTERS: client.read_holding_registers,
            READ_INPUT_REGISTERS: client.read_input_registers,
        }[block.function_code]
        try:
            async with asyncio.timeout(unit.timeout_s) as self._request_timeout:
                reply = await read_function(block.address, count=block.address_count, device_id=unit.unit_id)
            if _has_expected_length(reply, block):
                return reply
            error = ReadError(f"the reply for {block} has the wrong length")  # so earlier replies are suspect too
        except TimeoutError, ModbusException:
            cause = f"no reply within {unit.timeout_s:g} s" if client.connected else "the peer closed the connection"
            error = UnreachableError(cause)
        finally:
            self._request_timeout, self._last_traffic_s = None, time.monotonic()

        if self.link.framing == "rtu":
            self._unanswered_block_by_unit[unit.unit_id] = block
            await self._wait_until_idle(unit.timeout_s)
        self.close()  # also the only recovery from a half-open TCP connection, whose peer has lost power
        raise error

    async def _wait_until_idle(self, idle_s: float) -> None:
        deadline_s = time.monotonic() + _MAX_IDLE_WAIT_FACTOR * idle_s
        while (delay_s := min(self._last_traffic_s + idle_s, deadline_s) - time.monotonic()) > 0:
            await asyncio.sleep(delay_s)

    async def _ensure_connected(self, timeout_s: float) -> ModbusClient:
        if self._client is not None and self._client.connected:
            return self._client
        await asyncio.sleep(self._closed_at_s + _RECONNECT_DELAY_S - time.monotonic())
        self._client = client = create_client(self.link, self._on_packet, self._on_connection_change)
        try:
            await connect_client(client, self.link, timeout_s)
        except UnreachableError:
            self.close()  # starts the reconnect delay, since the diagnostic attempt may have connected
            raise
        self.connection_count += 1
        return client

    def _on_packet(self, _is_outgoing: bool, packet: bytes) -> bytes:
        self._last_traffic_s = time.monotonic()
        return packet

    def _on_connection_change(self, is_connected: bool) -> None:
        if not is_connected and self._request_timeout and not self._request_timeout.expired():
            self._request_timeout.reschedule(0)  # no reply can arrive, so fail the request now


def _has_expected_length(reply: ModbusPdu, block: Block) -> bool:
    if isinstance(reply, PDUexception):
        return True
    if block.function_code == READ_DISCRETE_INPUTS:
        return len(reply.bits) == math.ceil(block.address_count / 8) * 8  # padded to whole bytes
    return len(reply.registers) == block.address_count


def _unpack_reply(reply: ModbusPdu, block: Block) -> tuple[int, ...]:
    if isinstance(reply, PDUexception):
        code = reply.exception_code
        if code in _REJECTION_CODES:
            raise RequestRejectedError(f"the request for {block} was rejected (Modbus exception {code})")
        if code in _GATEWAY_FAILURE_CODES:
            raise UnreachableError(f"the gateway gets no reply from the monitor (Modbus exception {code})")
        raise ReadError(f"the monitor is busy or has failed (Modbus exception {code})")
    if block.function_code == READ_DISCRETE_INPUTS:
        return tuple(map(int, reply.bits[: block.address_count]))
    return tuple(reply.registers)
