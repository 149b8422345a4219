"""The state directory of release 0.1.0 opens with all its records, and its outbox is delivered."""

import json

from tests.outputs.scada.control_room import SPARKPLUG
from tests.readings import ARCING_PPM, START_S, build_hourly_payloads, count_points, export_rows, get_sample_count
from tests.servers import wait_until
from tests.storage.release import create_upgraded_daemon


def test_stored_records_are_readable_before_the_first_start(tmp_path):
    daemon = create_upgraded_daemon(tmp_path, "")
    samples = export_rows(daemon, "samples")
    assert [(row["asset"], row["source"]) for row in samples] == (
        [("T1", "monitor")] * 33 + [("T2", "monitor")] * 5 + [("T2", "lab")] * 2
    )
    assert (samples[32]["c2h2"], samples[33]["water"], samples[33]["oil_temperature"]) == ("541.0", "<2.0", "55.5")
    assert [row["event"] for row in export_rows(daemon, "alarms")][:2] == ["raised", "escalated"]
    assert {(row["fault"], row["family"]) for row in export_rows(daemon, "alarms") if row["fault"]} == {
        ("D1", "discharge")
    }
    assert ("calibrated", "operator") in [(row["action"], row["by"]) for row in export_rows(daemon, "audit")]
    assert [row["payload"] for row in export_rows(daemon, "rejects")] == ["not JSON"]


def test_the_alarm_persists_and_undelivered_rows_are_delivered(tmp_path, broker, scada_client, host, influx, database):
    daemon = create_upgraded_daemon(tmp_path, broker.toml + SPARKPLUG + influx.format_toml(database))
    stored_event_ids = [row["id"] for row in export_rows(daemon, "alarms")]
    with daemon:
        [alarm] = [alarm for alarm in daemon.get_status().transformers[0].alarms if alarm.kind == "gas"]
        assert (alarm.severity, alarm.fault, alarm.active, alarm.acknowledged) == ("critical", "D1", True, False)

        wait_until(lambda: not any(output.backlog for output in daemon.get_status().health.destinations.values()))
        assert set(stored_event_ids) <= {
            point["id"] for point in influx.run_query("SELECT id FROM dga_alarm", database)
        }
        wait_until(lambda: len(host.get_metric_series("T2", "SIML/Tmp", historical=True)) == 5)
        acetylene = wait_until(lambda: host.get_metric_series("T1", "SIML/C2H2ppm", historical=True))
        assert [metric["value"] for metric in acetylene] == [0] * 30 + [541] * 3
        events = host.get_metric_series("T1", "DGA/Event", historical=True)
        assert [json.loads(metric["value"])["id"] for metric in events][: len(stored_event_ids)] == stored_event_ids

        assert {event["family"] for metric in events if (event := json.loads(metric["value"]))["fault"]} == {
            "discharge"
        }

        scada_client.wait_until_online()
        scada_client.publish_payloads("gases/T3/ch4", {"time": START_S, "value": 7})
        scada_client.publish_payloads(
            "sensors/T1", *build_hourly_payloads(ARCING_PPM, [32, 33])
        )  # the first is a duplicate
        wait_until(lambda: get_sample_count(daemon) == count_points(influx, database) == 42)
        assert (export_rows(daemon, "samples")[-1]["h2"], export_rows(daemon, "samples")[-1]["ch4"]) == ("21.5", "7.0")

        daemon.get_output("ack", "T1", "gas")
        wait_until(lambda: scada_client.get_json_payloads("dga/north/T1/alert")[-1]["event"] == "acknowledged")
        new_gas_events = {
            event["event"] for event in scada_client.get_json_payloads("dga/+/T1/alert") if event["kind"] == "gas"
        }
        assert new_gas_events <= {"reminder", "acknowledged"}
