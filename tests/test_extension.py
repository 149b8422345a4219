"""Each example of docs/contributing.md is applied to a copy of the package, which then runs as the daemon."""

import json
import re
import shutil
import textwrap
import urllib.request
from pathlib import Path

import pytest

from tests.outputs.scada.control_room import SPARKPLUG, parse_point_list, read_point
from tests.readings import ARCING_PPM, HEALTHY_PPM, START_S, build_hourly_payloads, count_points, export_rows
from tests.servers import Daemon, find_free_port, format_mqtt_transformer, wait_until
from tests.storage.release import create_upgraded_daemon

ROOT = Path(__file__).parents[1]


def read_examples(heading):
    section = (ROOT / "docs/contributing.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```(?:python|diff)\n(.*?)^ *```", section, re.S | re.M)
    return [textwrap.dedent(block).removeprefix("+") for block in blocks]


def insert_before(path, pattern, text):
    source = path.read_text()
    position = re.search(pattern, source, re.M).start()
    path.write_text(source[:position] + text + source[position:])


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "monitor", tmp_path / "checkout/monitor")


@pytest.fixture
def env(package):
    """Makes `python -m monitor` run the copy."""
    return {"PYTHONPATH": str(package.parent), "PYTHONSAFEPATH": "1"}


def test_a_new_quantity_needs_one_row_and_keeps_stored_state(
    package, env, tmp_path, broker, scada_client, host, influx, database
):
    [row] = read_examples("Add a quantity")
    insert_before(package / "domain/quantities.py", r"^\)\n\nQUANTITY_TABLE", row)
    modbus_port, web_port = find_free_port(), find_free_port()
    servers = f'[modbus_server]\nlisten = "127.0.0.1:{modbus_port}"\n[web]\nlisten = "127.0.0.1:{web_port}"\n'
    daemon = create_upgraded_daemon(
        tmp_path / "site", broker.toml + SPARKPLUG + influx.format_toml(database) + servers, env
    )
    assert [row["acidity"] for row in export_rows(daemon, "samples")] == [""] * 40

    with daemon:
        assert daemon.get_status().transformers[0].severity == "critical"
        wait_until(lambda: len(host.get_metric_series("T1", "SIML/C2H2ppm", historical=True)) == 33)
        scada_client.wait_until_online()
        scada_client.publish_payloads("gases/T3/ch4", {"time": START_S, "value": 7})
        scada_client.publish_payloads("sensors/T2", HEALTHY_PPM | {"acidity": 0.25})
        wait_until(lambda: scada_client.get_json_payloads("dga/north/T2/state")[-1]["reading"].get("acidity") == 0.25)
        wait_until(lambda: count_points(influx, database, "acidity") == 1)
        wait_until(lambda: host.get_live_values("T2")["DGA/Acidity"] == 0.25)
        assert read_point(modbus_port, parse_point_list(daemon.get_output("points"))["T2", "DGA/Acidity"]) == 0.25

        (tmp_path / "lab.csv").write_text("date,H2,Neutralisation number\n2026-01-15,12,0.3\n")
        daemon.get_output("import", tmp_path / "lab.csv", "--asset", "T2", "--source", "lab")
        assert [row["acidity"] for row in export_rows(daemon, "samples") if row["acidity"]] == ["0.25", "0.3"]
        with urllib.request.urlopen(f"http://127.0.0.1:{web_port}/transformer?name=T2", timeout=30) as response:
            assert "mg KOH/g" in response.read().decode()

    daemon.env = {}
    assert "holds acidity, from a later release" in daemon.run_command("run").stderr


def test_a_new_output_needs_three_files(package, env, broker, scada_client, start_daemon):
    module, config_key, import_line, registration = read_examples("Add an output")
    (package / "outputs/json_file.py").write_text(module)
    insert_before(package / "config/site.py", r"^    transformers: list", config_key)
    insert_before(package / "outputs/registry.py", r"^lazy from", import_line)
    insert_before(package / "outputs/registry.py", r'^    Registration\("MQTT"', registration)

    daemon = start_daemon('json_file = "archive/events.jsonl"\n' + broker.toml + format_mqtt_transformer("T1"), **env)
    assert "JSON file" in daemon.get_output("check")
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, range(2)))
    wait_until(lambda: daemon.get_status().health.destinations["json_file"].last_error)
    (daemon.directory / "archive").mkdir()
    wait_until(
        lambda: (
            daemon.get_status().health.samples == 2 and not daemon.get_status().health.destinations["json_file"].backlog
        )
    )
    events = map(json.loads, (daemon.directory / "archive/events.jsonl").read_text().splitlines())
    assert [event["id"] for event in events] == [row["id"] for row in export_rows(daemon, "alarms")]


def test_a_new_source_needs_three_files(package, env, tmp_path):
    module, config_key, import_line, registration = read_examples("Add a source")
    (package / "acquisition/constant.py").write_text(module)
    insert_before(package / "config/site.py", r"^    modbus: ", config_key)
    insert_before(package / "config/site.py", r'"modbus", "mqtt"\)', '"constant_h2_ppm", ')
    insert_before(package / "acquisition/registry.py", r"^lazy from", import_line)
    insert_before(package / "acquisition/registry.py", r"^    Registration\(", registration)

    toml = '[[transformers]]\nname = "T1"\nfluid = "mineral"\nconstant_h2_ppm = 21\n'
    with Daemon(tmp_path / "site", toml, env) as daemon:
        assert wait_until(lambda: daemon.get_status().transformers[0].reading) == {"h2": 21}
        assert "0 with no monitor" in daemon.get_output("check")
