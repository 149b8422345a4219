"""The commands that act on a site."""

import csv
import io
import json

import pytest

from monitor.domain.timestamps import format_time
from tests.readings import (
    ARCING_PPM,
    HEALTHY_PPM,
    START_S,
    build_hourly_payloads,
    count_points,
    export_rows,
    get_sample_count,
)
from tests.servers import Daemon, format_mqtt_transformer, wait_until


@pytest.fixture
def arcing_site(broker, scada_client, start_daemon):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1") + format_mqtt_transformer("T2"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T2", *build_hourly_payloads(ARCING_PPM, range(2)))
    wait_until(lambda: daemon.get_status().transformers[0].severity == "critical")
    return daemon


def write_history(path, payloads, asset=None):
    text = io.StringIO()
    writer = csv.DictWriter(text, ["time", *["asset"] * bool(asset), *HEALTHY_PPM])
    writer.writeheader()
    writer.writerows(
        payload | {"time": format_time(payload["time"])} | ({"asset": asset} if asset else {}) for payload in payloads
    )
    path.write_text(text.getvalue())
    return path


def test_acknowledging_shelving_and_marking_are_audited_and_survive_a_kill(arcing_site, scada_client):
    daemon = arcing_site
    assert "NOT ACKNOWLEDGED" in daemon.get_output("status")
    assert "acknowledged" in daemon.get_output("ack", "T2", "--by", "operator", "--note", "=crew sent")
    daemon.get_output("shelve", "T2", "--hours", "2", "--by", "operator")
    daemon.get_output("mark", "T1", "degassed", "--at", "2026-05-01", "--by", "operator")
    daemon.kill()
    daemon.start()

    [alarm] = daemon.get_status().transformers[0].alarms
    assert (alarm.acknowledged, alarm.shelved_until is not None) == (True, True)
    audit_rows = [
        (row["asset"], row["action"], row["note"]) for row in export_rows(daemon, "audit") if row["by"] == "operator"
    ]
    assert audit_rows == [("T2", "acknowledged", "'=crew sent"), ("T2", "shelved", ""), ("T1", "degassed", "")]
    daemon.get_output("shelve", "T2", "--end")
    wait_until(lambda: scada_client.get_json_payloads("dga/north/T2/alert")[-1]["event"] == "unshelved")
    assert {row["id"] for row in export_rows(daemon, "alarms")} == {
        event["id"] for event in scada_client.get_json_payloads("dga/north/+/alert")
    }


def test_a_user_error_prints_one_line_and_exits_with_2(arcing_site):
    expected_errors = {
        ("ack", "T9"): "no transformer 'T9'",
        ("ack", "T1"): "has no alarm",
        ("shelve", "T2", "--hours", "nan"): "--hours must be",
        ("mark", "T1", "degassed", "--at", "2199-01-01"): "in the future",
        ("export", "--asset", "T9"): "no transformer 'T9'",
    }
    for command, expected_text in expected_errors.items():
        result = arcing_site.run_command(*command)
        assert (result.returncode, expected_text in result.stderr, result.stderr.count("\n")) == (2, True, 1)
    arcing_site.kill()
    assert "no daemon is running" in arcing_site.run_command("status").stderr


def test_import_stores_history_without_sending_past_alerts(tmp_path, broker, scada_client, influx, database):
    daemon = Daemon(
        tmp_path / "site",
        broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1") + format_mqtt_transformer("T2"),
    )
    daemon.get_output("import", write_history(tmp_path / "1.csv", build_hourly_payloads(HEALTHY_PPM, range(300)), "t1"))
    arc_path = write_history(
        tmp_path / "2.csv",
        build_hourly_payloads(HEALTHY_PPM, range(200))
        + build_hourly_payloads(HEALTHY_PPM | ARCING_PPM, range(200, 300)),
    )
    assert "--asset" in daemon.run_command("import", arc_path).stderr
    assert "300 monitor samples added" in daemon.get_output("import", arc_path, "--asset", "T2")

    with daemon:
        assert "0 monitor samples added, 300 already there" in daemon.get_output("import", arc_path, "--asset", "T2")
        lab_path = write_history(tmp_path / "lab.csv", build_hourly_payloads(HEALTHY_PPM, [100]), "T1")
        assert "1 lab samples added" in daemon.get_output("import", lab_path, "--source", "lab")
        wait_until(lambda: count_points(influx, database) == 601)
        events = wait_until(lambda: scada_client.get_json_payloads("dga/north/+/alert"))
        assert [(event["asset"], event["event"], event["severity"]) for event in events if event["kind"] == "gas"] == [
            ("T2", "raised", "critical")
        ]
    assert (
        influx.run_query("SELECT h2 FROM dga_gas WHERE source = 'lab'", database)[0]["time"]
        == (START_S + 360_000) * 10**9
    )


def test_history_that_is_imported_after_the_first_live_samples_is_still_learned(
    tmp_path, broker, scada_client, start_daemon
):
    old_gas = HEALTHY_PPM | {"ch4": 300.0, "c2h6": 120.0, "c2h4": 400.0}
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(old_gas, [3000, 3001]))
    wait_until(lambda: get_sample_count(daemon) == 2 and daemon.get_status().transformers[0].severity == "warning")
    daemon.get_output("import", write_history(tmp_path / "past.csv", build_hourly_payloads(old_gas, range(0, 3000, 4))))
    assert "rebuilt the detector" in daemon.log
    assert daemon.get_status().transformers[0].severity == "warning"  # only later samples may lower it
    scada_client.publish_payloads(
        "sensors/T1", *build_hourly_payloads(old_gas | {"c2h2": 40.0, "h2": 60}, [3002, 3003, 3004])
    )
    wait_until(lambda: daemon.get_status().transformers[0].severity == "critical")


def test_an_export_separates_invalid_values_and_round_trips_through_import(
    tmp_path, broker, scada_client, start_daemon
):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    bounded, dropout = HEALTHY_PPM | {"c2h2": "<0.5", "co": ">9000"}, dict.fromkeys(HEALTHY_PPM, 0)
    scada_client.publish_payloads("sensors/T1", {"time": START_S, **bounded}, {"time": START_S + 60, **dropout})
    wait_until(lambda: get_sample_count(daemon) == 2)
    first_row, second_row = export_rows(daemon, "samples")
    assert (first_row["c2h2"], first_row["co"], first_row["o2"], second_row["h2"]) == ("<0.5", ">9000.0", "", "")
    assert "h2=0(dropout)" in second_row["unusable"]

    (tmp_path / "export.csv").write_text(daemon.get_output("export", "--until", format_time(START_S)))
    copied_site = Daemon(tmp_path / "copy", format_mqtt_transformer("T1"))
    copied_site.get_output("import", tmp_path / "export.csv")
    assert export_rows(copied_site, "samples") == [first_row]


def test_status_compares_the_units_of_a_bank(broker, scada_client, start_daemon):
    daemon = start_daemon(broker.toml + "".join(format_mqtt_transformer(name, 'bank = "main"') for name in "ABC"))
    scada_client.wait_until_online()
    for name, methane in zip("ABC", (4.0, 45.0, 5.0), strict=True):
        scada_client.publish_payloads(f"sensors/{name}", HEALTHY_PPM | {"ch4": methane})
    wait_until(lambda: get_sample_count(daemon) == 3)
    [bank_line] = [line for line in daemon.get_output("status").splitlines() if line.startswith("Bank main")]
    assert "B" in bank_line.removeprefix("Bank")
    assert "CH4" in bank_line
    assert json.loads(daemon.get_output("status", "--format", "json"))["site"] == "north"
