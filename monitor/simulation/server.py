"""Serves simulated monitors over TCP, a serial port or a pseudo-terminal, from a background thread."""

import asyncio
import contextlib
import os
import random
import threading
import tty
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Self, cast

from pymodbus import ExcCodes, ModbusException, ModbusPdu
from pymodbus.framer import FRAMER_NAME_TO_CLASS

from monitor.acquisition.modbus.connection import FRAMER_TYPES, open_serial_port
from monitor.acquisition.modbus.registers import Block
from monitor.config.modbus import LinkSettings
from monitor.config.modbus_profile import READ_DISCRETE_INPUTS, READ_HOLDING_REGISTERS, READ_INPUT_REGISTERS
from monitor.simulation.device import SimulatedMonitor

EPHEMERAL_PORT_LINK = LinkSettings("tcp", "127.0.0.1", 0)
NEW_PTY_LINK = LinkSettings("rtu")
_MAX_BUFFERED_BYTES = 528  # two frames of the maximum size


class _ServerProtocol(asyncio.Protocol):
    """One client's connection. pymodbus's own server cannot send late or corrupt replies.

    `write_frame` sends a reply where the transport is read-only.
    """

    def __init__(self, server: BusServer, write_frame: Callable[[bytes], object] | None = None) -> None:
        self._server = server
        self._framer = FRAMER_NAME_TO_CLASS[FRAMER_TYPES[server.link.framing]](True, None)
        self._buffer = b""
        self._write_frame = write_frame

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._server.transports.add(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.transports.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        self._buffer = (self._buffer + data)[-_MAX_BUFFERED_BYTES:]
        while self._buffer:
            try:
                consumed_byte_count, request = self._framer.handleFrame(self._buffer, 0, 0)
            except ModbusException:
                consumed_byte_count, request = len(self._buffer), None
            self._buffer = self._buffer[consumed_byte_count:]
            if request is None:
                return
            self._handle_request(request)

    def _handle_request(self, request: ModbusPdu) -> None:
        if (monitor := self._server.monitors_by_unit.get(request.dev_id)) is None:
            return
        fault = monitor.draw_reply_fault()
        if fault == "disconnect" and self._server.link.host:
            self._transport.close()
        if fault in ("silent", "disconnect"):
            return
        reply = request.respondExp(ExcCodes.DEVICE_BUSY) if fault == "busy" else _build_reply(monitor, request)
        frame = self._framer.buildFrame(reply)
        if fault == "late":
            asyncio.get_running_loop().call_later(monitor.late_reply_delay_s, self._send_frame, frame)
        else:
            self._send_frame(random.Random(frame).randbytes(len(frame)) if fault == "garbage" else frame)

    def _send_frame(self, frame: bytes) -> None:
        if self._transport in self._server.transports:  # the connection may have closed before a late reply
            (self._write_frame or self._transport.write)(frame)


def _build_reply(monitor: SimulatedMonitor, request: ModbusPdu) -> ModbusPdu:
    if request.isError():  # pymodbus returns an undecodable request as the exception reply
        return request
    if request.function_code not in (READ_DISCRETE_INPUTS, READ_HOLDING_REGISTERS, READ_INPUT_REGISTERS):
        return request.respondExp(ExcCodes.ILLEGAL_FUNCTION)
    words = monitor.read_block(Block(request.function_code, request.address, request.count))
    if words is None:
        return request.respondExp(ExcCodes.ILLEGAL_ADDRESS)
    request.is_request = False  # pymodbus uses one class for a request and its reply
    if request.function_code == READ_DISCRETE_INPUTS:
        request.bits = [bool(word) for word in words]
    else:
        request.registers = words
    return request


class BusServer:
    """Serves the monitors of one bus on `loop`. It keeps its port or device across `stop` and `start`."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, monitors_by_unit: Mapping[int, SimulatedMonitor], link: LinkSettings
    ) -> None:
        self.monitors_by_unit = monitors_by_unit
        self.link = link  # `start` fills in an ephemeral port or a pseudo-terminal's path
        self.transports: set[asyncio.BaseTransport] = set()
        self._loop = loop
        self._listener: asyncio.Server | None = None
        self._pty_descriptors: tuple[int, int] | None = None

    def get_client_settings(self, unit_id: int | None = None) -> dict[str, Any]:
        """Return the keys of a `modbus` table that connect to `unit_id`, by default the first unit."""
        link = self.link
        settings: dict[str, Any] = {"serial": link.serial} if link.serial else {"host": link.host, "port": link.port}
        if link.framing == "rtu" and link.host:
            settings["framing"] = "rtu"
        return settings | {"unit": next(iter(self.monitors_by_unit)) if unit_id is None else unit_id}

    def start(self) -> None:
        """Start serving. Raises OSError if the address or device is unavailable."""
        self._run_coroutine(self._open_link())

    def stop(self) -> None:
        """Simulate a power failure: close all connections, and refuse new ones."""
        self._run_coroutine(self._close_link())

    def close(self) -> None:
        """Stop permanently, and release the pseudo-terminal."""
        self.stop()
        for descriptor in self._pty_descriptors or ():
            os.close(descriptor)

    def _run_coroutine(self, coroutine: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _open_link(self) -> None:
        link = self.link
        if link.host:
            self._listener = await self._loop.create_server(partial(_ServerProtocol, self), link.host, link.port)
            self.link = link._replace(port=self._listener.sockets[0].getsockname()[1])
        elif link.serial and not self._pty_descriptors:
            serial_port = open_serial_port(link)
            await self._loop.connect_read_pipe(partial(_ServerProtocol, self, serial_port.write), serial_port)
        else:
            # The client's end stays open here too; otherwise reads of the server's end fail when the client reconnects.
            server_descriptor, client_descriptor = self._pty_descriptors = self._pty_descriptors or os.openpty()
            tty.setraw(client_descriptor)
            self.link = link._replace(serial=os.ttyname(client_descriptor))
            read_file = os.fdopen(server_descriptor, "rb", buffering=0, closefd=False)
            write_frame = partial(os.write, server_descriptor)
            await self._loop.connect_read_pipe(partial(_ServerProtocol, self, write_frame), read_file)

    async def _close_link(self) -> None:
        if self._listener:
            self._listener.close()
        while self.transports:
            self.transports.pop().close()
        await asyncio.sleep(0)  # transports close in the loop's next iteration


class Simulation(contextlib.AbstractContextManager["Simulation"]):
    """Runs any number of servers on one background thread, until the end of the `with` block."""

    def __enter__(self) -> Self:
        self._servers: list[BusServer] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="simulation", daemon=True)
        self._thread.start()
        return self

    def start_server(
        self, monitors: SimulatedMonitor | Mapping[int, SimulatedMonitor], link: LinkSettings = EPHEMERAL_PORT_LINK
    ) -> BusServer:
        """Start a server on `link`. `monitors` is a mapping by unit id, or one monitor at its profile's unit id."""
        monitors_by_unit = {monitors.profile.unit: monitors} if isinstance(monitors, SimulatedMonitor) else monitors
        server = BusServer(self._loop, monitors_by_unit, link)
        server.start()
        self._servers.append(server)
        return server

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
