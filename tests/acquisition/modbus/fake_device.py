"""A Modbus server written from the specification, which shares no code with the product or with pymodbus."""

import os
import select
import socket
import struct
import threading
import time
import tty
from typing import NamedTuple

from tests.servers import find_free_port

GAS_PPM = {"ch4": 4.1, "c2h2": 3.0, "c2h4": 12.7, "c2h6": 8.3, "co": 310.5, "co2": 2750.0, "h2": 21.9, "water": 6.2}
OPT100_ADDRESSES = {"ch4": 20, "c2h2": 22, "c2h4": 24, "c2h6": 26, "co": 28, "co2": 30, "h2": 34, "water": 36}
ILLEGAL_ADDRESS, DEVICE_FAILURE, DEVICE_BUSY = 2, 4, 6  # Modbus exception codes


class Request(NamedTuple):
    unit_id: int
    function_code: int
    address: int
    address_count: int

    @property
    def addresses(self):
        return range(self.address, self.address + self.address_count)


def pack_registers(address, struct_format, value, low_first=False):
    """Return `value` as words by address, starting at `address`."""
    raw_bytes = struct.pack(struct_format, value)
    words = struct.unpack(f">{len(raw_bytes) // 2}H", raw_bytes)
    return dict(enumerate(words[::-1] if low_first else words, address))


def build_opt100_registers(low_first=True, **gas_overrides):
    """Return the registers of a running OPT100 that measures GAS_PPM with `gas_overrides`."""
    registers = {0: 0, 2: 1, 3: 0, 4: 0, 5: 0, 10: 0, 14: 0} | pack_registers(201, ">I", 1234567890, low_first)
    float_by_address = {32: 360.5, 38: 41.5, 40: 9.0, 42: 800.0}
    float_by_address |= {OPT100_ADDRESSES[name]: value for name, value in (GAS_PPM | gas_overrides).items()}
    for address, value in float_by_address.items():
        registers |= pack_registers(address, ">f", value, low_first)
    return registers


def append_crc(frame):
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return frame + struct.pack("<H", crc)


class OneShotFault:
    """An `on_request` hook that applies `action` to the first request for `address`. A float is a delay in seconds."""

    def __init__(self, action, address):
        self.action, self.address, self.has_triggered = action, address, False

    def __call__(self, request):
        if self.has_triggered or request.address != self.address:
            return None
        self.has_triggered = True
        return time.sleep(self.action) if isinstance(self.action, float) else self.action


class FakeDevice:
    """Serves `units`, {unit id: {address: word}}, on one connection at a time. `link_type` is tcp, rtu or pty.

    `on_request(request)` runs before each reply. It may sleep, or return "drop", "close", an exception code or the raw
    bytes to send. Like a converter, the device sends a late reply on whichever connection is open by then.
    """

    def __init__(self, link_type="tcp", units=None, discrete_inputs=None):
        self.link_type = link_type
        self.units = units or {240: build_opt100_registers()}
        self.discrete_inputs = discrete_inputs or {}
        self.on_request = lambda request: None
        self.requests = []
        self.overlap_count = 0  # requests that arrived before the previous one was answered
        self.connection_count = 0
        self.port = find_free_port()
        self._peer_descriptor = self._listener = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self.link_type == "pty":
            self._peer_descriptor, self._client_descriptor = os.openpty()
            tty.setraw(self._client_descriptor)
        else:
            self._listener = socket.create_server(("127.0.0.1", self.port))
        self._is_running, self._buffer = True, b""
        self._thread = threading.Thread(target=self._serve_requests, daemon=True)
        self._thread.start()

    def stop(self):
        if not self._is_running:
            return
        self._is_running = False
        self._thread.join()
        self._close_connection()
        if self._listener:
            self._listener.close()
        else:
            os.close(self._client_descriptor)

    def get_settings(self, **overrides):
        """Return the keys of a `modbus` table that polls this device."""
        settings = {"profile": "vaisala-opt100", "poll_seconds": 0.02, "timeout_seconds": 5}
        if self.link_type == "pty":
            settings["serial"] = os.ttyname(self._client_descriptor)
        else:
            settings |= {"host": "127.0.0.1", "port": self.port}
        if self.link_type == "rtu":
            settings["framing"] = "rtu"
        return settings | overrides

    def _close_connection(self):
        if self._peer_descriptor is not None:
            os.close(self._peer_descriptor)
        self._peer_descriptor, self._buffer = None, b""

    def _process_event(self, timeout_s):
        """Handle a new connection, received bytes or a disconnection. Return False if none occurs in `timeout_s`."""
        readable = self._listener if self._peer_descriptor is None else self._peer_descriptor
        if not select.select([readable], [], [], timeout_s)[0]:
            return False
        if self._peer_descriptor is None:
            self._peer_descriptor = self._listener.accept()[0].detach()
            self.connection_count += 1
            return True
        try:
            received_bytes = os.read(self._peer_descriptor, 1024)
        except ConnectionError:
            received_bytes = b""
        self._buffer += received_bytes
        if not received_bytes:
            self._close_connection()
        return True

    def _serve_requests(self):
        frame_length = 12 if self.link_type == "tcp" else 8
        while self._is_running:
            if len(self._buffer) < frame_length:
                self._process_event(0.02)
                continue
            frame, self._buffer = self._buffer[:frame_length], self._buffer[frame_length:]
            request = Request(*struct.unpack(">BBHH", frame[6:] if self.link_type == "tcp" else frame[:6]))
            self.requests.append(request)
            action = self.on_request(request)
            while self._process_event(0):
                pass
            self.overlap_count += bool(self._buffer)
            if action == "close":
                self._close_connection()
            elif action != "drop" and request.unit_id in self.units and self._peer_descriptor is not None:
                reply = action if isinstance(action, bytes) else self._build_reply(frame, request, action)
                os.write(self._peer_descriptor, reply)

    def _build_reply(self, request_frame, request, exception_code):
        unit_id, function_code, _, address_count = request
        table = self.discrete_inputs if function_code == 2 else self.units[unit_id]
        values = [table.get(address) for address in request.addresses]
        if exception_code or None in values:
            body = bytes([unit_id, function_code | 0x80, exception_code or ILLEGAL_ADDRESS])
        elif function_code == 2:
            byte_count = (address_count + 7) // 8
            packed_bits = sum(bit << bit_index for bit_index, bit in enumerate(values))
            body = bytes([unit_id, function_code, byte_count]) + packed_bits.to_bytes(byte_count, "little")
        else:
            body = struct.pack(f">BBB{address_count}H", unit_id, function_code, 2 * address_count, *values)
        if self.link_type == "tcp":
            return request_frame[:4] + struct.pack(">H", len(body)) + body
        return append_crc(body)
