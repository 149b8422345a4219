"""A failed connection reports its cause."""

import asyncio
import errno
import fcntl
import os
import socket
from types import SimpleNamespace

import pytest

from monitor.acquisition.modbus import connection
from monitor.acquisition.modbus.bus import Bus, UnitSettings
from monitor.acquisition.modbus.errors import UnreachableError
from monitor.acquisition.modbus.registers import Block
from monitor.config.modbus import LinkSettings
from tests.servers import find_free_port


def create_serial_link(path):
    return LinkSettings("rtu", serial=str(path), baud=19200, parity="even", stop_bits=1)


def read_register(link):
    asyncio.run(Bus(link).read_block(UnitSettings(1, timeout_s=5, request_gap_s=0), Block(3, 0, 1)))


def test_a_refused_connection_is_reported():
    with pytest.raises(UnreachableError, match="cannot connect: Connection refused"):
        read_register(LinkSettings("tcp", "127.0.0.1", find_free_port()))


def test_a_missing_serial_port_is_reported(tmp_path):
    with pytest.raises(UnreachableError, match="cannot connect: No such file"):
        read_register(create_serial_link(tmp_path / "ttyUSB0"))


def test_a_serial_port_without_permission_is_reported(tmp_path, monkeypatch):
    port_path, original_open = tmp_path / "ttyUSB0", os.open

    def deny_port_access(path, *args, **kwargs):  # file modes would not stop root
        if path == str(port_path):
            raise PermissionError(errno.EACCES, "denied", path)
        return original_open(path, *args, **kwargs)

    monkeypatch.setattr(os, "open", deny_port_access)
    with pytest.raises(UnreachableError, match="cannot connect: Permission denied"):
        read_register(create_serial_link(port_path))


def test_a_serial_port_locked_by_another_program_is_reported(start_device):
    port_path = start_device("pty").get_settings()["serial"]
    with os.fdopen(os.open(port_path, os.O_RDONLY | os.O_NOCTTY), "rb", buffering=0) as port_file:
        fcntl.flock(port_file, fcntl.LOCK_EX)
        with pytest.raises(UnreachableError, match="the port is locked by another program"):
            read_register(create_serial_link(port_path))


def test_a_connection_timeout_is_reported():
    hanging_client = SimpleNamespace(connect=lambda: asyncio.sleep(60))
    link = LinkSettings("tcp", "127.0.0.1", find_free_port())
    with pytest.raises(UnreachableError, match=r"no connection within 0\.05 s"):
        asyncio.run(connection.connect_client(hanging_client, link, timeout_s=0.05))


def test_a_successful_diagnostic_connection_is_closed_without_sending():
    failing_client = SimpleNamespace(connect=lambda: asyncio.sleep(0, result=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = LinkSettings("tcp", *listener.getsockname())
        with pytest.raises(UnreachableError, match="fail intermittently"):
            asyncio.run(connection.connect_client(failing_client, link, timeout_s=5))
        with listener.accept()[0] as peer_socket:
            peer_socket.settimeout(5)
            assert peer_socket.recv(1) == b""
