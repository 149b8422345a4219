"""A read-only Modbus TCP server.

pymodbus's server is not used: it answers diagnostic and file requests by itself, buffers replies without bound for a
master that does not read them, and refuses a restarted master while dead connections fill its table.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Mapping
from typing import NamedTuple

from monitor.config.site import Config
from monitor.outputs.scada.points import MAX_HEARTBEAT
from monitor.outputs.scada.registers import UNIT_ID, RegisterMap
from monitor.storage.status_cache import StatusCache
from monitor.transport.async_worker import AsyncWorker
from monitor.transport.sockets import open_listener

HEARTBEAT_INTERVAL_S = 1.0

_MBAP_HEADER = struct.Struct(">HHHB")  # transaction id, protocol id, length of the unit id and PDU, unit id
_READ_REQUEST = struct.Struct(">BHH")  # function code, address, register count
_MAX_PDU_BYTES = 253
_MAX_READ_REGISTERS = 125
_READ_FUNCTION_CODES = (3, 4)  # holding and input registers
_ACCEPTED_UNIT_IDS = (UNIT_ID, 0, 255)  # over TCP, 0 and 255 address the server itself
_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS, _ILLEGAL_VALUE, _NO_SUCH_UNIT = 1, 2, 3, 11


def build_response(register_map: RegisterMap, unit_id: int, request: bytes) -> bytes:
    """Return the response PDU for the non-empty `request` PDU."""
    function_code = request[0]
    if unit_id not in _ACCEPTED_UNIT_IDS:
        return _build_exception(function_code, _NO_SUCH_UNIT)
    if function_code not in _READ_FUNCTION_CODES:
        return _build_exception(function_code, _ILLEGAL_FUNCTION)
    if len(request) != _READ_REQUEST.size:
        return _build_exception(function_code, _ILLEGAL_VALUE)
    _, address, count = _READ_REQUEST.unpack(request)
    if not 1 <= count <= _MAX_READ_REGISTERS:
        return _build_exception(function_code, _ILLEGAL_VALUE)
    if address + count > register_map.register_count:
        return _build_exception(function_code, _ILLEGAL_ADDRESS)
    return bytes([function_code, 2 * count]) + register_map.read_registers(address, count)


def _build_exception(function_code: int, exception_code: int) -> bytes:
    return bytes([function_code | 0x80, exception_code])


class _ClientActivity(NamedTuple):
    """The smallest is evicted first: a client that never sent a request, or else the longest idle."""

    has_sent_request: bool
    last_activity_s: float  # monotonic


class ModbusServer(AsyncWorker):
    def __init__(self, config: Config, status_cache: StatusCache, slots: Mapping[str, int]) -> None:
        super().__init__()
        assert config.modbus_server
        self._settings = config.modbus_server
        self._status_cache = status_cache
        self._register_map = RegisterMap(status_cache, slots)
        self._clients: dict[asyncio.StreamWriter, _ClientActivity] = {}
        self._listener = open_listener(self._settings.listen, "modbus_server")

    def run(self) -> None:
        with self._listener:
            super().run()

    async def run_async(self) -> None:
        server = await asyncio.start_server(self._serve_client, sock=self._listener)
        async for now_s in self.iterate_heartbeats(HEARTBEAT_INTERVAL_S):
            if self._status_cache.get_health().is_operational:
                self._register_map.heartbeat = (self._register_map.heartbeat + 1) % (MAX_HEARTBEAT + 1)
            self._drop_idle_clients(now_s)
        server.close()
        for writer in list(self._clients):
            self._drop_client(writer)
        if client_tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(client_tasks, timeout=1)

    def _drop_idle_clients(self, now_s: float) -> None:
        for writer, activity in list(self._clients.items()):
            if now_s - activity.last_activity_s > self._settings.idle_seconds:
                self._drop_client(writer)

    def _drop_client(self, writer: asyncio.StreamWriter) -> None:
        if self._clients.pop(writer, None):
            writer.transport.abort()

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= self._settings.max_connections:  # the new client may be a restarted master
            self._drop_client(min(self._clients, key=self._clients.__getitem__))
        self._clients[writer] = _ClientActivity(False, time.monotonic())
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            while True:
                header = await reader.readexactly(_MBAP_HEADER.size)
                transaction_id, protocol_id, length, unit_id = _MBAP_HEADER.unpack(header)
                if protocol_id != 0 or not 1 <= length - 1 <= _MAX_PDU_BYTES:
                    break  # not Modbus, so the start of the next request is unknown
                response = build_response(self._register_map, unit_id, await reader.readexactly(length - 1))
                if writer not in self._clients:
                    break
                self._clients[writer] = _ClientActivity(True, time.monotonic())
                writer.write(_MBAP_HEADER.pack(transaction_id, 0, len(response) + 1, unit_id) + response)
                await writer.drain()
                await asyncio.sleep(0)  # one client's queued requests must not starve the others
        except OSError, asyncio.IncompleteReadError:
            pass
        finally:
            self._drop_client(writer)
