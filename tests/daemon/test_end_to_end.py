"""The whole path, with the daemon as a process between real servers."""

import csv
import json
import signal
import socket
import subprocess
from datetime import UTC, datetime

from monitor.config.modbus_profile import load_profile
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from tests.readings import ARCING_PPM, HEALTHY_PPM, export_rows
from tests.servers import COMMAND, format_mqtt_transformer, wait_until

GASES_BY_HEADER = {
    "Hydrogen": "h2",
    "Methane": "ch4",
    "Acetylene": "c2h2",
    "Ethylene": "c2h4",
    "Ethane": "c2h6",
    "Carbon Monoxide": "co",
    "Carbon Dioxide": "co2",
    "Oxygen": "o2",
    "Water": "water",
}


def test_the_five_year_record_reaches_influxdb_once_and_without_its_dropouts(
    data_directory, broker, scada_client, influx, database, start_daemon
):
    with (data_directory / "series/uk-unit-c.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["MAIN: Hydrogen (ppm)"]]
    record = {
        datetime.strptime(row["Timestamp"], "%d/%m/%Y %H:%M").replace(tzinfo=UTC): {
            gas: float(row[f"MAIN: {header} (ppm)"]) for header, gas in GASES_BY_HEADER.items()
        }
        for row in rows
    }
    valid_readings = {int(time.timestamp()) * 10**9: gases for time, gases in record.items() if any(gases.values())}
    # When one write creates many shards, InfluxDB 1.6 sometimes omits one from queries until it is restarted.
    influx.run_query(f"CREATE DATABASE {database} WITH SHARD DURATION 520w")
    daemon = start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("C"))
    scada_client.wait_until_online()

    payloads = [{"time": time.isoformat(), **gases} for time, gases in record.items()]  # newest first, as exported
    scada_client.publish_payloads("sensors/C", *payloads, *payloads[:50])
    wait_until(
        lambda: (
            (health := daemon.get_status().health).samples == len(record)
            and not health.destinations["influxdb"].backlog
        ),
        90,
    )

    points = influx.run_query("SELECT * FROM dga_gas", database)
    assert (len(record), len(valid_readings)) == (7936, 7918)
    assert [point["time"] for point in points] == sorted(valid_readings)
    for point in points:
        assert (point["site"], point["asset"], point["source"]) == ("north", "C", "monitor")
        gases = valid_readings[point["time"]]
        dropout_gases = ("co2", "o2") if gases["co2"] else ("co", "co2", "o2")
        for gas, ppm in gases.items():
            assert point[gas] == (None if gas in dropout_gases and ppm == 0 else ppm)
    assert influx.run_query("SELECT count(fault) FROM dga_diagnosis", database)[0]["count"] == len(valid_readings)


def test_a_confirmed_arc_reaches_every_output(broker, scada_client, influx, database, start_daemon):
    daemon = start_daemon(
        broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1") + format_mqtt_transformer("T2")
    )
    scada_client.wait_until_online()
    scada_client.publish_payloads(
        "sensors/T2", *({"time": f"2026-01-01T0{hour}:00Z", **HEALTHY_PPM} for hour in (1, 2))
    )
    scada_client.publish_payloads("sensors/T1", *({"time": f"2026-01-01T0{hour}:00Z", **ARCING_PPM} for hour in (1, 2)))

    critical = wait_until(
        lambda: [
            event for event in scada_client.get_json_payloads("dga/north/T1/alert") if event["severity"] == "critical"
        ]
    )[0]
    assert (critical["time"], critical["kind"], critical["fault"][0]) == ("2026-01-01T02:00:00Z", "gas", "D")
    wait_until(lambda: scada_client.get_json_payloads("dga/north/T1/state")[-1]["severity"] == "critical")
    wait_until(lambda: scada_client.get_json_payloads("dga/north/T2/state")[-1]["reading"] == HEALTHY_PPM)
    assert scada_client.get_json_payloads("dga/north/T2/alert") == []
    wait_until(
        lambda: critical["id"] in [point["id"] for point in influx.run_query("SELECT * FROM dga_alarm", database)]
    )
    wait_until(lambda: influx.run_query("SELECT * FROM dga_health WHERE asset = 'T1' AND level = 3", database))
    assert daemon.get_output("status").splitlines()[2].split()[:3] == ["T1", "CRITICAL", critical["fault"]]
    assert json.loads(daemon.get_output("status", "T2", "--format", "json"))["transformers"][0]["severity"] is None


def test_systemd_is_notified_of_ready_watchdog_and_stopping(tmp_path, broker, scada_client, start_daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := f"\0dga-test-{broker.port}")
        systemd.settimeout(30)
        daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"), NOTIFY_SOCKET="@" + address[1:])
        assert systemd.recv(200).startswith(b"READY=1")
        assert systemd.recv(200) == b"WATCHDOG=1"
        scada_client.wait_until_online()
        assert daemon.stop() == 0
        wait_until(lambda: systemd.recv(200) == b"STOPPING=1")
    wait_until(lambda: scada_client.get_json_payloads("dga/north/status")[-1] == {"online": False})


def test_the_will_reports_a_killed_daemon_as_offline(broker, scada_client, start_daemon):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    daemon.kill()
    wait_until(lambda: scada_client.get_json_payloads("dga/north/status")[-1] == {"online": False})


def test_a_reload_keeps_alarms_and_an_invalid_one_keeps_the_old_configuration(broker, scada_client, start_daemon):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *({"time": hour * 3600 + 1.7e9, **ARCING_PPM} for hour in range(2)))
    wait_until(lambda: daemon.get_status().transformers[0].severity == "critical")

    daemon.write_config(broker.toml + "prot = 1\n" + format_mqtt_transformer("T1"))
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "did you mean `port`" in daemon.log)
    occupied_port_toml = f'[web]\nlisten = "127.0.0.1:{broker.port}"\n'
    for toml, start_count in ((occupied_port_toml, 2), (format_mqtt_transformer("T2"), 3)):
        daemon.write_config(broker.toml + format_mqtt_transformer("T1") + toml)
        daemon.process.send_signal(signal.SIGHUP)
        scada_client.publish_payloads(
            "sensors/T1",
            *(
                {"time": (100 * start_count + index) * 60 + 1.7e9, **ARCING_PPM, "h2": 306 + index}
                for index in range(99)
            ),
        )
        wait_until(lambda start_count=start_count: daemon.log.count(" ready ") == start_count)

    wait_until(lambda: daemon.get_status().health.samples == 200)
    assert [(entry.asset, entry.severity) for entry in daemon.get_status().transformers] == [
        ("T1", "critical"),
        ("T2", None),
    ]
    assert "reverting to the old one" in daemon.log
    assert "configuration" in [row["action"] for row in export_rows(daemon, "audit")[2:]]


def test_special_characters_in_names_are_escaped_in_topics_and_line_protocol(
    broker, scada_client, influx, database, start_daemon
):
    name = 'Süd 1/A,"x"=+#%'
    transformer = f'[[transformers]]\nname = {json.dumps(name)}\nfluid = "mineral"\nmqtt = {{ topic = "in" }}\n'
    start_daemon(broker.toml + influx.format_toml(database) + transformer)
    scada_client.wait_until_online()
    scada_client.publish_payloads("in", ARCING_PPM)
    assert (
        wait_until(lambda: scada_client.get_json_payloads('dga/north/Süd 1%2FA,"x"=%2B%23%25/alert'))[0]["asset"]
        == name
    )
    for measurement in ("dga_gas", "dga_diagnosis", "dga_alarm"):
        assert wait_until(lambda m=measurement: influx.run_query(f"SELECT * FROM {m}", database))[0]["asset"] == name


def test_faults_polled_over_modbus_get_the_same_type_as_in_diagnose(
    data_directory, exit_stack, broker, scada_client, start_daemon
):
    command = [*COMMAND, "diagnose", str(data_directory / "labelled/iec-tc10.csv"), "--format", "jsonl"]
    cases = list(map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines()))
    simulation, profile, toml = exit_stack.enter_context(Simulation()), load_profile("vaisala-opt100"), broker.toml
    for index, case in enumerate(cases):
        gases = {gas: case[gas] for gas in HEALTHY_PPM if case.get(gas) is not None}
        port = simulation.start_server(SimulatedMonitor(profile, lambda _, gases=gases: gases)).link.port
        source = f'host = "127.0.0.1", port = {port}, profile = "vaisala-opt100", poll_seconds = 1'
        toml += f'[[transformers]]\nname = "case {index}"\nfluid = "mineral"\nmodbus = {{ {source} }}\n'
    expected = {f"case {index}": case["fault"] for index, case in enumerate(cases) if case["fault"]}
    assert len(expected) >= 110
    assert sum(case["h2"] > 5000 for case in cases) >= 10  # beyond the monitor's range

    daemon = start_daemon(toml)
    wait_until(
        lambda: all(entry.polls >= 3 for entry in daemon.get_status().health.assets.values()), poll_interval_s=0.2
    )
    wait_until(lambda: not daemon.get_status().health.destinations["mqtt"].backlog)

    def get_alerted_faults():
        return {
            event["asset"]: event["fault"]
            for event in scada_client.get_json_payloads("dga/north/+/alert")
            if event["kind"] == "gas" and event["fault"]
        }

    wait_until(lambda: len(get_alerted_faults()) >= len(expected))
    assert get_alerted_faults() == expected
    assert daemon.get_status().health.samples == len(cases)  # many polls of one measurement are one sample


def test_the_demo_alerts_on_the_two_faulty_transformers_only():
    command = [*COMMAND, "demo", "--no-browser", "--seconds", "90"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        alerts = set()
        for line in demo.stdout:
            if len(words := line.split()) == 5 and words[1].startswith("dga/demo/"):
                alerts.add((words[1].split("/")[2], words[2], words[4][0]))
            if ("TX-C", "CRITICAL", "D") in alerts and ("TX-B", "WARNING", "T") in alerts:
                demo.send_signal(signal.SIGINT)
                break
        assert demo.communicate(timeout=30)[1] == ""
    assert {("TX-C", "CRITICAL", "D"), ("TX-B", "WARNING", "T")} <= alerts
    assert "TX-A" not in {asset for asset, *_ in alerts}
    assert demo.returncode == 0
