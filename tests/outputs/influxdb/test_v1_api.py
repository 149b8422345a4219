"""Delivery from the daemon process to a real InfluxDB 1.x server."""

import time

from tests.readings import (
    ARCING_PPM,
    HEALTHY_PPM,
    START_S,
    build_hourly_payloads,
    count_points,
    export_rows,
    get_daemon_alarms,
    get_sample_count,
)
from tests.servers import InfluxDb, format_mqtt_transformer, wait_until


def test_field_type_conflict_rejects_only_the_conflicting_line(broker, scada_client, influx, database, start_daemon):
    influx.run_query(f"CREATE DATABASE {database}")
    influx.write_lines(f"dga_gas,asset=other water=1i {START_S + 9 * 3600}000000000", database)
    daemon = start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads(
        "sensors/T1",
        *build_hourly_payloads(HEALTHY_PPM, range(9)),
        *build_hourly_payloads(HEALTHY_PPM | {"water": 5}, [9]),
        *build_hourly_payloads(HEALTHY_PPM, [10]),
    )
    wait_until(lambda: count_points(influx, database) == 10 and "refused-influxdb" in get_daemon_alarms(daemon))
    [reject] = export_rows(daemon, "rejects")
    assert "field type conflict" in reject["reason"]
    assert "water=5.0" in reject["payload"]


def test_points_beyond_the_retention_policy_are_rejected_not_retried(
    broker, scada_client, influx, database, start_daemon
):
    influx.run_query(f"CREATE DATABASE {database} WITH DURATION 7d")
    daemon = start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    day_offsets = [*range(-40, -30), *range(-5, 0)]
    scada_client.publish_payloads(
        "sensors/T1", *({"time": time.time() + day * 86400, **HEALTHY_PPM} for day in day_offsets)
    )
    wait_until(
        lambda: get_sample_count(daemon) == 15 and not daemon.get_status().health.destinations["influxdb"].backlog
    )
    rejected_rows = [row for row in export_rows(daemon, "rejects") if row["payload"].startswith("dga_gas")]
    assert (count_points(influx, database), len(rejected_rows)) == (5, 10)
    assert "retention" in rejected_rows[0]["reason"]


def test_two_events_with_the_same_timestamp_are_both_stored(broker, scada_client, influx, database, start_daemon):
    daemon = start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, [0]))
    wait_until(lambda: scada_client.get_json_payloads("dga/north/T1/alert"))
    daemon.get_output("shelve", "T1")
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, [1]))  # unshelves and escalates
    wait_until(lambda: len(scada_client.get_json_payloads("dga/north/T1/alert")) == 4)
    events = scada_client.get_json_payloads("dga/north/T1/alert")
    assert events[2]["time"] == events[3]["time"]
    expected_ids = {event["id"] for event in events}
    wait_until(
        lambda: {point["id"] for point in influx.run_query("SELECT id FROM dga_alarm", database)} >= expected_ids
    )


def test_values_in_exponent_notation_and_range_flags_are_stored(broker, scada_client, influx, database, start_daemon):
    start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", HEALTHY_PPM | {"c2h2": 1e-05, "co": ">2000", "co2": ">9000"})
    [point] = wait_until(lambda: influx.run_query("SELECT c2h2, co2, above_range FROM dga_gas", database))
    assert (point["c2h2"], point["co2"], point["above_range"]) == (1e-05, 9000, "co co2")


def test_queued_points_survive_an_outage_and_sample_pruning(tmp_path, broker, scada_client, start_daemon):
    influx = InfluxDb(tmp_path / "influxdb")
    daemon = start_daemon(
        broker.toml + influx.format_toml() + "[storage]\nkeep_samples_days = 1\n" + format_mqtt_transformer("T1")
    )
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(100)))
    wait_until(lambda: get_sample_count(daemon) == 100)
    wait_until(lambda: "cannot reach InfluxDB" in daemon.get_output("status"))
    daemon.stop()
    (daemon.state_dir / "backup.db").unlink()  # so that the next start runs the maintenance job
    daemon.start()
    wait_until(lambda: len(export_rows(daemon, "samples")) == 25)  # pruned, and still undelivered
    with influx:
        wait_until(lambda: count_points(influx, "dga") == 100)
