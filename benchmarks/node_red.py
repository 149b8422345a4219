"""Node-RED as a baseline: it forwards the same readings from MQTT to InfluxDB, without diagnosis or a disk buffer."""

import json
import shutil
from pathlib import Path

from tests.servers import Process, find_free_port

_PARSE_SCRIPT = "const {ts, ...gases} = msg.payload, asset = msg.topic.split('/')[1];"
_SINGLE_POINT_SCRIPT = _PARSE_SCRIPT + "return {payload: [{...gases, time: ts}, {asset}]};"
_BATCH_POINT_SCRIPT = (
    _PARSE_SCRIPT + "return {payload: {measurement: 'gas', fields: gases, tags: {asset}, timestamp: ts}};"
)


def is_installed():
    """Return whether `node-red` is on the PATH. `node-red-contrib-influxdb` must be in the same node_modules."""
    return shutil.which("node-red") is not None


def _build_flow(testbed, is_batched):
    pipeline = [{"type": "mqtt in", "broker": "broker", "topic": "in/#", "qos": "1", "datatype": "json"}]
    if is_batched:
        pipeline += [
            {"type": "function", "outputs": 1, "func": _BATCH_POINT_SCRIPT},
            {"type": "join", "mode": "custom", "build": "array", "count": "5000", "timeout": "1"},
            {"type": "influxdb batch", "influxdb": "db", "precision": "s"},
        ]
    else:
        pipeline += [
            {"type": "function", "outputs": 1, "func": _SINGLE_POINT_SCRIPT},
            {"type": "influxdb out", "measurement": "gas", "influxdb": "db", "precision": "s"},
        ]
    broker = {"broker": "127.0.0.1", "port": testbed.broker.port, "clientid": "peer", "cleansession": False}
    database = {"hostname": "127.0.0.1", "port": testbed.influxdb.port, "protocol": "http", "database": "dga"}
    return [
        {"id": "tab", "type": "tab"},
        {"id": "broker", "type": "mqtt-broker", "protocolVersion": "4", "keepalive": "60", **broker},
        {"id": "db", "type": "influxdb", "influxdbVersion": "1.x", **database},
        *(
            node | {"id": f"n{index}", "z": "tab", "x": 1, "y": 1, "wires": [[f"n{index + 1}"]]}
            for index, node in enumerate(pipeline)
        ),
    ]


class NodeRed(Process):
    """Node-RED on the servers of `testbed`. It writes 5,000 points per request if `is_batched`, otherwise one."""

    def __init__(self, testbed, is_batched):
        directory, executable = testbed.directory / "node-red", shutil.which("node-red")
        settings_path = directory / "settings.js"
        options = ["--no-telemetry", "--userDir", str(directory), "--settings", str(settings_path)]
        super().__init__(directory, [executable, *options])
        settings = {
            "uiHost": "127.0.0.1",
            "uiPort": find_free_port(),
            "httpAdminRoot": False,
            "flowFile": "flow.json",
            "nodesDir": str(Path(executable).resolve().parents[1] / "node-red-contrib-influxdb"),
        }
        settings_path.write_text(f"module.exports = {json.dumps(settings)}")
        (directory / "flow.json").write_text(json.dumps(_build_flow(testbed, is_batched)))

    def is_ready(self):
        return "Connected to broker" in self.log
