"""The test bed that the benchmarks share: servers, the daemon, a low-overhead publisher and resource measurement."""

import os
import re
import socket
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from monitor.storage.reader import StoreReader
from tests.servers import Daemon, InfluxDb, Mosquitto, Peer, wait_until

TIMEOUT_S = 900
_UNIT_FILE = Path(__file__).parents[1] / "systemd/dga-monitor.service"
_CONNECT_PACKET = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"  # MQTT 3.1.1, clean session, no keep-alive
_ACK_PACKET_BYTES = 4  # CONNACK and PUBACK


class Publisher:
    """Writes pre-encoded packets to the broker, which leaves the CPU to the processes under measurement."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_CONNECT_PACKET)
        self._socket.recv(_ACK_PACKET_BYTES)

    def publish_packets(self, packets):
        """Send `packets`, and return when the broker has acknowledged all of them."""
        writer = threading.Thread(target=self._socket.sendall, args=[b"".join(packets)])
        writer.start()
        pending_bytes = _ACK_PACKET_BYTES * len(packets)
        while pending_bytes:
            data = self._socket.recv(min(pending_bytes, 1 << 16))
            if not data:
                raise ConnectionError(f"the broker disconnected with {pending_bytes} bytes of PUBACK outstanding")
            pending_bytes -= len(data)
        writer.join()

    def close(self):
        self._socket.close()


class ResourceUsage(NamedTuple):
    """The resource usage of one process since it started. A megabyte is 10⁶ bytes."""

    cpu_s: float
    resident_mb: float
    peak_resident_mb: float
    written_bytes: int


def read_resource_usage(server):
    """Read the resource usage of `server`, a `tests.servers.Process`, from Linux's /proc."""
    proc_directory = Path(f"/proc/{server.process.pid}")
    user_ticks, system_ticks = (proc_directory / "stat").read_text().rpartition(")")[2].split()[11:13]
    text = (proc_directory / "status").read_text() + (proc_directory / "io").read_text()
    fields = dict(re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE))
    return ResourceUsage(
        cpu_s=(int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK"),
        resident_mb=int(fields["VmRSS"]) * 1024 / 1e6,
        peak_resident_mb=int(fields["VmHWM"]) * 1024 / 1e6,
        written_bytes=int(fields["write_bytes"]),
    )


def read_counter(daemon, name):
    """Read the counter `name` from the daemon's database, which unlike a status request costs the daemon no CPU."""
    with StoreReader.open(daemon.state_dir) as store:
        return store.read_counters()[name, ""]


def read_service_environment():
    """Return the environment variables that the systemd unit sets, except PATH."""
    environment = dict(re.findall(r"^Environment=(\w+)=(.*)$", _UNIT_FILE.read_text(), re.MULTILINE))
    del environment["PATH"]
    return environment


def format_fleet_toml(transformer_count, topic_template="in/T{}"):
    """Return the configuration of MQTT transformers T0, T1, …; `topic_template` is formatted with each index."""
    return "".join(
        f'[[transformers]]\nname = "T{index}"\nfluid = "mineral"\n'
        f'mqtt = {{ topic = "{topic_template.format(index)}" }}\n'
        for index in range(transformer_count)
    )


def format_modbus_transformer_toml(name, port, profile_name, poll_interval_s):
    """Return the configuration of a transformer whose monitor listens on the loopback `port`."""
    source = f'host = "127.0.0.1", port = {port}, profile = "{profile_name}", poll_seconds = {poll_interval_s}'
    return f'[[transformers]]\nname = "{name}"\nfluid = "mineral"\nmodbus = {{ {source} }}\n'


class Testbed:
    """A new broker, a publisher and optionally InfluxDB, in a temporary directory. `exit_stack` stops them."""

    def __init__(self, exit_stack, with_influxdb):
        self.exit_stack = exit_stack
        self.directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory(prefix="dga-bench-")))
        self.broker = exit_stack.enter_context(Mosquitto(self.directory / "broker"))
        self.influxdb = self._start_influxdb() if with_influxdb else None
        self.publisher = Publisher(self.broker.port)
        exit_stack.callback(self.publisher.close)

    def _start_influxdb(self):
        influxdb = self.exit_stack.enter_context(InfluxDb(self.directory / "influxdb"))
        influxdb.run_query("CREATE DATABASE dga")
        # Use one shard: creating one per week of back-dated readings would dominate InfluxDB's CPU time.
        influxdb.run_query("ALTER RETENTION POLICY autogen ON dga SHARD DURATION 5200w")
        return influxdb

    def start_daemon(self, transformer_count, extra_toml="", topic_template="in/T{}"):
        """Start the daemon with the unit's environment. `extra_toml` continues the `[mqtt]` table."""
        toml = self.influxdb.format_toml() if self.influxdb else ""
        toml += self.broker.toml + extra_toml + format_fleet_toml(transformer_count, topic_template)
        daemon = self.exit_stack.enter_context(Daemon(self.directory / "site", toml, read_service_environment()))
        with Peer(self.broker.port, "dga/+/status") as peer:
            peer.wait_until_online()
        return daemon

    def wait_for_points(self, measurement, expected_count):
        """Wait until InfluxDB has at least `expected_count` points in `measurement`."""

        def count_points():
            return sum(row["count"] for row in self.influxdb.run_query(f"SELECT count(h2) FROM {measurement}"))

        wait_until(lambda: count_points() >= expected_count, TIMEOUT_S, 0.2)


@contextmanager
def start_testbed(with_influxdb=True):
    """Provide a `Testbed`, and stop its processes on exit."""
    with ExitStack() as exit_stack:
        yield Testbed(exit_stack, with_influxdb)
