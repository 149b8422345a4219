"""Readings for the daemon's tests."""

import csv

HEALTHY_PPM = {"h2": 12.0, "ch4": 4.1, "c2h6": 3.0, "c2h4": 2.0, "c2h2": 0.0, "co": 200.0, "co2": 1500.0}
ARCING_PPM = {"h2": 305, "ch4": 100, "c2h6": 33, "c2h4": 161, "c2h2": 541}  # Duval and dePablo 2001
START_S = 1_750_000_000


def build_hourly_payloads(gases, hours):
    """Return a payload for each of `hours` after START_S, with a small variation in H2."""
    return [{"time": START_S + 3600 * hour, **gases, "h2": gases["h2"] + hour % 7 / 10} for hour in hours]


def export_rows(daemon, table):
    return list(csv.DictReader(daemon.get_output("export", table).splitlines()))


def get_sample_count(daemon):
    return daemon.get_status().health.samples


def get_daemon_alarms(daemon):
    return {alarm.alarm: alarm for alarm in daemon.get_status().daemon.alarms if alarm.active}


def count_points(influx, database, field="h2"):
    return sum(row["count"] for row in influx.run_query(f"SELECT count({field}) FROM dga_gas", database))
