"""SCADA peers: a Sparkplug host that decodes with Eclipse Tahu, a TCP relay for outages, and Modbus masters."""

import csv
import json
import math
import os
import re
import select
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.subscribeoptions import SubscribeOptions

from tests.servers import TOOLS_DIRECTORY, find_free_port, require_program, skip_or_fail_missing, wait_until

NODE_COMMAND_TOPIC = "spBv1.0/grid/NCMD/north"
SPARKPLUG = '[sparkplug]\ngroup = "grid"\n'


class TahuCodec:
    def __init__(self):
        if not (TOOLS_DIRECTORY / "node_modules/sparkplug-payload").is_dir():
            skip_or_fail_missing("npm's sparkplug-payload")
        self.process = subprocess.Popen(
            [require_program("node"), Path(__file__).with_name("tahu.js")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"NODE_PATH": str(TOOLS_DIRECTORY / "node_modules")},
        )

    def _convert_line(self, line):
        print(line, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def decode_payload(self, payload):
        return self._convert_line(payload.hex())

    def encode_payload(self, payload):
        return bytes.fromhex(self._convert_line(json.dumps(payload)))


class DecodedMessage(NamedTuple):
    kind: str
    device: str | None
    payload: dict
    message: object

    @property
    def metrics(self):
        return {metric["name"]: metric for metric in self.payload.get("metrics", [])}

    @property
    def values(self):
        return {name: metric["value"] for name, metric in self.metrics.items()}


def get_metric_quality(metric):
    return metric["properties"]["Quality"]["value"]


class SparkplugHost:
    """Records the QoS and the retain flag with which each message was published."""

    def __init__(self, port, tahu):
        self._tahu, self.messages, self._decoded_messages, subscribed = tahu, [], [], threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("spBv1.0/grid/#", options=SubscribeOptions(2, noLocal=True, retainAsPublished=True))
        self.client.loop_start()
        assert subscribed.wait(30)

    def get_messages(self, *kinds, device=...):
        for message in self.messages[len(self._decoded_messages) :]:
            _, _, kind, _, name = [*message.topic.split("/"), None][:5]
            self._decoded_messages.append(
                DecodedMessage(kind, name, self._tahu.decode_payload(message.payload), message)
            )
        return [
            message
            for message in self._decoded_messages
            if message.kind in (kinds or [message.kind]) and device in (..., message.device)
        ]

    def wait_for_message(self, kind, count=1, device=...):
        return wait_until(lambda: self.get_messages(kind, device=device)[count - 1 : count], poll_interval_s=0.002)[0]

    def get_metric_series(self, device, name, historical=False):
        """One metric's occurrences in data messages."""
        metrics = (
            metric
            for message in self.get_messages("DDATA", "NDATA", device=device)
            for metric in message.payload["metrics"]
        )
        return [
            metric for metric in metrics if metric["name"] == name and metric.get("isHistorical", False) == historical
        ]

    def get_live_values(self, device):
        """The value that a host would now show for each metric."""
        metrics = (
            metric for message in self.get_messages(device=device) for metric in message.payload.get("metrics", [])
        )
        return {metric["name"]: metric["value"] for metric in metrics if not metric.get("isHistorical")}

    def publish_message(self, topic, payload, retain=False):
        self.client.publish(topic, payload, 1, retain).wait_for_publish(30)

    def request_rebirth(self, value=True, retain=False):
        metric = {"name": "Node Control/Rebirth", "type": "Boolean", "value": value}
        self.publish_message(
            NODE_COMMAND_TOPIC, self._tahu.encode_payload({"timestamp": 1, "metrics": [metric]}), retain
        )

    def publish_state(self, online, timestamp):
        self.publish_message("spBv1.0/STATE/scada", json.dumps({"online": online, "timestamp": timestamp}), retain=True)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class TcpRelay(threading.Thread):
    """A relay to the broker. `client_streams` has each connection's bytes; `is_discarding` stops forwarding them."""

    def __init__(self, broker_port):
        super().__init__(daemon=True)
        self.port, self.client_streams, self.is_discarding = find_free_port(), [], False
        self._broker_port, self._client_sockets = broker_port, []
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.start()

    def run(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self._broker_port))
                self._client_sockets.append(client)
                self.client_streams.append(bytearray())
                threading.Thread(
                    target=self._forward_bytes, args=[client, server, self.client_streams[-1]], daemon=True
                ).start()

    def _forward_bytes(self, client, server, client_stream):
        with client, server, suppress(OSError):
            for endpoint in (client, server):
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if source is server:
                    client.sendall(data)
                    continue
                if not self.is_discarding:
                    server.sendall(data)
                client_stream += data

    def drop_connections(self):
        client_sockets, self._client_sockets = self._client_sockets, []
        for endpoint in client_sockets:
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()


def parse_point_list(text):
    return {(row["asset"], row["point"]): row for row in csv.DictReader(text.splitlines())}


def run_mbpoll(port, *options):
    command = [require_program("mbpoll"), "-1", "-0", "-B", "-o", "10", "-p", str(port), *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def read_point(port, row):
    """Read a point with mbpoll, using only its row of the point list."""
    kind = {"int16": "4", "int32": "4:int", "float32": "4:float"}[row["modbus_type"].split()[0]]
    result = run_mbpoll(port, "-a", row["modbus_unit"], "-r", row["modbus_address"], "-t", kind, "127.0.0.1")
    assert result.returncode == 0, result.stderr
    value = float(re.search(r"^\[\d+\]:.*?([-\w.+]+)\)?$", result.stdout, re.MULTILINE)[1])
    return None if math.isnan(value) else value


class Master(socket.socket):
    def __init__(self, port):
        super().__init__()
        self.settimeout(30)
        self.connect(("127.0.0.1", port))

    def send_request(self, request, unit=1):
        self.sendall(struct.pack(">HHHB", 77, 0, len(request) + 1, unit) + request)
        transaction, _, length, reply_unit = struct.unpack(">HHHB", self.recv(7, socket.MSG_WAITALL))
        assert (transaction, reply_unit) == (77, unit)
        return self.recv(length - 1, socket.MSG_WAITALL)

    def read_value(self, address, layout=">h"):
        return struct.unpack(
            layout, self.send_request(struct.pack(">BHH", 3, address, struct.calcsize(layout) // 2))[2:]
        )[0]

    def is_dropped(self):
        try:
            return self.recv(1) == b""
        except ConnectionResetError:
            return True
