"""Creates and connects pymodbus clients, and determines why a connection attempt failed."""

import asyncio
import errno
import logging
import os
import struct
import termios
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pymodbus import FramerType, ModbusException
from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient
from serial import Serial  # type: ignore[import-untyped]

from monitor.acquisition.modbus.errors import UnreachableError
from monitor.config.modbus import LinkSettings

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs every failure; the daemon logs state changes

type ModbusClient = AsyncModbusTcpClient | AsyncModbusSerialClient

FRAMER_TYPES = frozendict(tcp=FramerType.SOCKET, rtu=FramerType.RTU)
_DISABLED_TIMEOUT_S = 1e6  # pymodbus has one timeout per connection; the bus applies one per unit instead


def ignore_frame_errors(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An event loop exception handler that drops pymodbus's errors on corrupt frames. The request fails anyway."""
    if not isinstance(context.get("exception"), ModbusException | struct.error):
        loop.default_exception_handler(context)


def create_client(
    link: LinkSettings, on_packet: Callable[[bool, bytes], bytes], on_connection_change: Callable[[bool], None]
) -> ModbusClient:
    """Return an unconnected client for `link` that does not time out, retry or reconnect by itself.

    `on_packet` and `on_connection_change` are pymodbus's `trace_packet` and `trace_connect` callbacks.
    """
    options: dict[str, Any] = {
        "framer": FRAMER_TYPES[link.framing],
        "timeout": _DISABLED_TIMEOUT_S,
        "retries": 0,
        "reconnect_delay": 0,
        "trace_packet": on_packet,
        "trace_connect": on_connection_change,
    }
    if link.serial:
        return AsyncModbusSerialClient(link.serial, **_get_serial_options(link), **options)
    return AsyncModbusTcpClient(link.host, port=link.port, **options)


async def connect_client(client: ModbusClient, link: LinkSettings, timeout_s: float) -> None:
    """Connect `client` to `link` within `timeout_s`, or raise an UnreachableError that names the cause."""
    try:
        async with asyncio.timeout(timeout_s):
            if await client.connect():
                return
        # connect() discards the OSError, so repeat the attempt without pymodbus to obtain it.
        async with asyncio.timeout(timeout_s):
            await _test_connection(link)
    except TimeoutError:
        raise UnreachableError(f"no connection within {timeout_s:g} s") from None
    except (OSError, ValueError, termios.error) as error:
        raise UnreachableError(f"cannot connect: {_format_connection_error(error, link)}") from None
    raise UnreachableError("cannot connect: connection attempts fail intermittently")


def open_serial_port(link: LinkSettings) -> Serial:
    """Open and lock the serial port of `link`. Raises OSError, ValueError or termios.error."""
    return Serial(link.serial, exclusive=True, write_timeout=1, **_get_serial_options(link))


async def _test_connection(link: LinkSettings) -> None:
    """Open `link` and close it at once without sending, since a converter may accept only one connection."""
    if link.serial:
        open_serial_port(link).close()
    else:
        transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, link.host, link.port)
        transport.close()


def _get_serial_options(link: LinkSettings) -> dict[str, Any]:
    # A pseudo-terminal, such as a converter's virtual port, rejects any parity setting.
    is_pseudo_terminal = Path(link.serial).resolve().is_relative_to("/dev/pts")
    parity_letter = "N" if is_pseudo_terminal else link.parity[0].upper()
    return {"baudrate": link.baud, "parity": parity_letter, "stopbits": link.stop_bits}


def _format_connection_error(error: Exception, link: LinkSettings) -> str:
    error_number = getattr(error, "errno", None) or 0  # negative for a name resolution error
    if error_number == errno.EWOULDBLOCK and link.serial:
        return "the port is locked by another program, such as the running daemon"
    return os.strerror(error_number) if error_number > 0 else str(error)
