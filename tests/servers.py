"""Real servers for tests, each on a free loopback port: Mosquitto, InfluxDB, and the daemon as a process."""

import getpass
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

from monitor.daemon.control import ShowStatus, SiteStatus, send_request

TOOLS_DIRECTORY = Path(__file__).resolve().parents[1] / ".tools"
PUBLIC_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(TOOLS_DIRECTORY / "bin")])
PACKAGES = {"influxd": "influxdb", "mosquitto_passwd": "mosquitto", "mosquitto_sub": "mosquitto-clients"}
COMMAND = [sys.executable, "-m", "monitor"]
_port_generator = random.SystemRandom()


def skip_or_fail_missing(package):
    """Skip the test because `package` is missing; in CI, which installs everything, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {package} to run this test")


def require_program(program):
    return shutil.which(program, path=SEARCH_PATH) or skip_or_fail_missing(PACKAGES.get(program, program))


def find_free_port():
    # Below the range of ephemeral ports, so that the port stays free while its server restarts.
    while True:
        with socket.socket() as probe_socket:
            try:
                probe_socket.bind(("127.0.0.1", port := _port_generator.randrange(10_000, 32_000)))
            except OSError:
                continue
            return port


def wait_until(condition, timeout_s=30, poll_interval_s=0.02):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s"
        time.sleep(poll_interval_s)
    return value


def is_port_open(port):
    with socket.socket() as probe_socket:
        return probe_socket.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A restartable child process, whose output is captured in `log`."""

    def __init__(self, directory, command, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.command, self.env, self.process = directory, command, env or {}, None

    def is_ready(self):
        return is_port_open(self.port)

    def spawn_process(self):
        with (self.directory / "log").open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=os.environ | self.env)
        return self

    def start(self):
        self.spawn_process()
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), 60)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            return self.process.wait(30)
        return None

    def kill(self):
        return self.stop(signal.SIGKILL)

    @property
    def log(self):
        """The output since the last start."""
        return (self.directory / "log").read_bytes()[self._log_start :].decode(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Process):
    def __init__(self, directory, extra="allow_anonymous true", port=None):
        super().__init__(directory, [require_program("mosquitto"), "-c", str(directory / "mosquitto.conf")])
        self.port = port or find_free_port()
        (directory / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {directory}/\n"
            f"max_queued_messages 2000000\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{extra}\n"
        )

    @property
    def toml(self):
        return f'[mqtt]\nhost = "127.0.0.1"\nport = {self.port}\n'


class InfluxDb(Process):
    def __init__(self, directory, http="", port=None):
        super().__init__(directory, [require_program("influxd"), "-config", str(directory / "influxdb.conf")])
        self.port = port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        (directory / "influxdb.conf").write_text(
            f'reporting-enabled = false\nreporting-disabled = true\nbind-address = "127.0.0.1:{find_free_port()}"\n'
            f'[meta]\ndir = "{directory}/meta"\n[data]\ndir = "{directory}/data"\nwal-dir = "{directory}/wal"\n'
            "query-log-enabled = false\n[monitor]\nstore-enabled = false\n[ifql]\nenabled = false\n"
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false\n{http}\n'
        )

    def format_toml(self, database="dga"):
        return f'[influxdb]\nurl = "{self.url}"\ndatabase = "{database}"\n'

    def run_query(self, text, database="dga", **parameters):
        """Return the rows of every series, tags included, with times in nanoseconds."""
        form = urllib.parse.urlencode({"q": text, "db": database, "epoch": "ns"} | parameters).encode()
        with urllib.request.urlopen(f"{self.url}/query", form, timeout=60) as reply:
            result = json.load(reply)["results"][0]
        assert "not found" in result.get("error", "not found"), result
        return [
            series.get("tags", {}) | dict(zip(series["columns"], values, strict=True))
            for series in result.get("series", [])
            for values in series.get("values", [])
        ]

    def write_lines(self, lines, database="dga"):
        urllib.request.urlopen(f"{self.url}/write?db={database}", lines.encode(), timeout=30).close()


class Daemon(Process):
    """`dga-monitor run`, on a site named north. `toml` is the rest of its configuration."""

    def __init__(self, directory, toml, env=None):
        self.config, self.state_dir = directory / "config.toml", directory / "state"
        super().__init__(directory, [*COMMAND, "run", "--config", str(self.config)], env)
        self.write_config(toml)

    def write_config(self, toml):
        self.config.write_text(f'site = "north"\nstate_dir = "state"\n{toml}')

    def is_ready(self):
        return " ready " in self.log

    def run_command(self, *arguments):
        command = [*COMMAND, *map(str, arguments), "--config", str(self.config)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | self.env)

    def get_output(self, *arguments):
        """Run a command on this site, and return its output."""
        result = self.run_command(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def get_status(self):
        return send_request(self.state_dir, ShowStatus(), SiteStatus)


def format_mqtt_transformer(name, extra=""):
    topic = json.dumps(f"sensors/{name}")
    return f'[[transformers]]\nname = {json.dumps(name)}\nfluid = "mineral"\nmqtt = {{ topic = {topic} }}\n{extra}\n'


class Peer:
    """Another client of the broker, in the role of SCADA or a sensor. Its session outlives the broker's restarts."""

    def __init__(self, port, *filters, prepare=lambda client: None):
        self.messages, self._confirmed = [], set()
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, f"peer-{os.urandom(6).hex()}", clean_session=False)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_connect = lambda client, *_: client.subscribe(
            [(topic_filter, 1) for topic_filter in filters or ["none"]]
        )
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_publish = lambda _client, _data, mid, *_: self._confirmed.add(mid)
        self.client.reconnect_delay_set(0.1, 0.5)
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(30)

    def publish_payloads(self, topic, *payloads, retain=False):
        """Publish at QoS 1, and wait until the broker has them all. A dict is sent as JSON."""
        self.publish_messages([(topic, payload) for payload in payloads], retain)

    def publish_messages(self, messages, retain=False):
        for start in range(0, len(messages), 100):
            self._confirmed.clear()
            message_ids = {
                self.client.publish(topic, json.dumps(payload) if isinstance(payload, dict) else payload, 1, retain).mid
                for topic, payload in messages[start : start + 100]
            }
            wait_until(lambda message_ids=message_ids: message_ids <= self._confirmed, 120, 0.002)

    def get_json_payloads(self, topic_filter):
        return [
            json.loads(message.payload)
            for message in list(self.messages)
            if mqtt.topic_matches_sub(topic_filter, message.topic)
        ]

    def wait_until_online(self):
        wait_until(lambda: self.get_json_payloads("dga/+/status")[-1:] == [{"online": True}])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
