"""SCADA commissioning steps, with the daemon as a process."""

import json
import re

import jsonschema
import pytest

from monitor.acquisition.mqtt.commands import CommandPayload
from monitor.config.load import load_config
from monitor.config.modbus_profile import load_profile
from monitor.domain.events import AlarmEvent, AlarmStatus, AssetStatus
from monitor.outputs.scada.points import DAEMON_POINTS, TRANSFORMER_POINTS
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from tests.outputs.scada import schemas
from tests.outputs.scada.control_room import SPARKPLUG, parse_point_list, read_point
from tests.readings import ARCING_PPM, HEALTHY_PPM, build_hourly_payloads, export_rows
from tests.servers import find_free_port, format_mqtt_transformer, wait_until


def test_points_follow_an_arc_a_monitor_outage_and_its_recovery(broker, host, start_daemon, exit_stack):
    monitor = SimulatedMonitor(load_profile("vaisala-opt100"), lambda _: HEALTHY_PPM | ARCING_PPM)
    bus = exit_stack.enter_context(Simulation()).start_server(monitor)
    bus.stop()
    source = f'host = "127.0.0.1", port = {bus.link.port}, profile = "vaisala-opt100", poll_seconds = 0.1'
    daemon = start_daemon(
        f'{broker.toml}{SPARKPLUG}[modbus_server]\nlisten = "127.0.0.1:{(port := find_free_port())}"\n'
        f'[[transformers]]\nname = "T1"\nfluid = "mineral"\nmodbus = {{ {source} }}\n'
    )
    rows = parse_point_list(daemon.get_output("points"))

    def read_register(name):
        return read_point(port, rows["T1", name])

    def is_alive():
        return host.get_messages("DBIRTH", "DDEATH")[-1].kind == "DBIRTH"

    host.wait_for_message("DDEATH")
    assert (read_register("DGA/Quality"), read_register("DGA/Severity"), read_register("SIML/C2H2ppm")) == (0, -1, None)
    bus.start()
    wait_until(lambda: read_register("SIML/C2H2ppm") == 541 and is_alive())
    monitor.set_values(HEALTHY_PPM | ARCING_PPM | {"c2h2": 550})
    wait_until(lambda: read_register("DGA/Severity") == 3)
    fault = daemon.get_status().transformers[0].fault
    assert fault in ("D1", "D2")
    assert f"{read_register('DGA/Fault'):.0f}={fault} " in rows["T1", "DGA/Fault"]["codes"]
    assert (read_register("SIML/C2H2ppm"), read_register("DGA/Quality")) == (550, 192)
    wait_until(lambda: host.get_live_values("T1")["SIML/C2H2ppm"] == 550)

    bus.stop()
    wait_until(lambda: read_register("DGA/Quality") == 0 and not is_alive())
    assert (read_register("SIML/C2H2ppm"), read_register("DGA/Severity")) == (None, 3)
    bus.start()
    wait_until(lambda: read_register("DGA/Quality") == 192 and is_alive())
    assert host.get_messages("DBIRTH")[-1].values["DGA/Severity"] == 3


def test_a_test_alarm_reaches_every_output_and_clears_without_affecting_the_real_alarm(
    broker, scada_client, host, influx, database, start_daemon
):
    daemon = start_daemon(
        f'{broker.toml}commands = true\n{SPARKPLUG}[modbus_server]\nlisten = "127.0.0.1:{(port := find_free_port())}"\n'
        + influx.format_toml(database)
        + format_mqtt_transformer("T1")
        + format_mqtt_transformer("T2")
    )
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, range(2)))
    scada_client.publish_payloads("sensors/T2", *build_hourly_payloads(HEALTHY_PPM, range(2)))
    wait_until(lambda: daemon.get_status().health.samples == 4)
    scada_client.publish_payloads("dga/north/T1/command", {"command": "shelve", "hours": 1})
    wait_until(lambda: daemon.get_status().transformers[0].alarms[0].shelved_until)
    statuses_before, rows = daemon.get_status().transformers, parse_point_list(daemon.get_output("points"))

    def get_test_events(name):
        return [
            (event["event"], event["severity"])
            for event in scada_client.get_json_payloads(f"dga/north/{name}/alert")
            if event["test"]
        ]

    daemon.get_output("test-alarm", "T2", "--severity", "critical", "--seconds", 600, "--by", "Ada")
    names = ("DGA/TestSeverity", "DGA/Severity", "SIML/InsAlm", "DGA/Unacknowledged")
    assert [read_point(port, rows["T2", name]) for name in names] == [3, 0, 0, 0]
    wait_until(lambda: [host.get_live_values("T2")[name] for name in names] == [3, 0, False, False])
    assert json.loads(host.get_live_values("T2")["DGA/Event"])["test"] is True
    wait_until(lambda: get_test_events("T2") == [("raised", "critical")])
    wait_until(lambda: influx.run_query("SELECT * FROM dga_alarm WHERE asset = 'T2' AND test = true", database))
    assert "still running" in daemon.run_command("test-alarm", "T2").stderr

    daemon.get_output("test-alarm", "T1", "--severity", "critical", "--seconds", 0.3)
    wait_until(lambda: get_test_events("T1") == [("raised", "critical"), ("cleared", "critical")])
    wait_until(
        lambda: (
            len(host.get_metric_series("T1", "DGA/Event")) and '"cleared"' in host.get_live_values("T1")["DGA/Event"]
        )
    )
    assert host.get_live_values("T1")["DGA/TestSeverity"] == read_point(port, rows["T1", "DGA/TestSeverity"]) == 0
    assert daemon.get_status().transformers[0] == statuses_before[0]
    assert ("T2", "test-alarm", "Ada") in [
        (row["asset"], row["action"], row["by"]) for row in export_rows(daemon, "audit")
    ]

    for name, (topic, _) in schemas.TOPICS.items():
        payloads = scada_client.get_json_payloads(topic.replace("<site>", "+").replace("<asset>", "+"))
        assert payloads
        validator = jsonschema.Draft202012Validator(schemas.read_published_schema(name))
        for payload in payloads:
            validator.validate(payload)


@pytest.mark.parametrize("name", schemas.TOPICS)
def test_the_published_schema_matches_the_structs(name):
    assert schemas.read_published_schema(name) == schemas.generate_schema(name), (
        "run: python -m tests.outputs.scada.schemas"
    )
    jsonschema.Draft202012Validator.check_schema(schemas.read_published_schema(name))
    assert not jsonschema.Draft202012Validator(schemas.read_published_schema(name)).is_valid({})


def test_the_manuals_examples_are_valid_and_name_real_points_and_every_field(tmp_path):
    manual, topics = ((schemas.SCHEMA_DIRECTORY.parent / name).read_text() for name in ("scada.md", "topics.md"))
    (tmp_path / "site.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert load_config(tmp_path / "site.toml").modbus_server
    assert set(re.findall(r"`((?:DGA|SIML)/\w+)`", manual)) <= {
        point.name for point in (*DAEMON_POINTS, *TRANSFORMER_POINTS)
    }
    jsonschema.validate(
        json.loads(re.search(r"```json\n(.*?)```", topics, re.DOTALL)[1]), schemas.read_published_schema("command")
    )
    for struct in (AlarmEvent, AssetStatus, AlarmStatus, CommandPayload):
        assert [field for field in struct.__struct_fields__ if f"`{field}`" not in topics] == []
