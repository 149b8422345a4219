"""The dashboard and alert rule queries, run against an InfluxDB that two daemons have written to."""

import functools
import json
import signal
import time
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from monitor.domain.quantities import QUANTITIES
from monitor.domain.timestamps import DAY_S, HOUR_S, format_time
from monitor.inference.methods.pentagons import PENTAGON_1
from monitor.inference.methods.triangles import TRIANGLE_1
from tests.deploy.grafana import ALL_VALUES, DASHBOARDS, DashboardView, evaluate_alert_rule
from tests.readings import ARCING_PPM, HEALTHY_PPM
from tests.servers import Daemon, Mosquitto, Peer, find_free_port, wait_until

NORTH_SITE, SOUTH_SITE = "north", '2nd "South", O\'Hare/é'
ARCING_ASSET = "400/132 kV (T1) [A+B]"
HEALTHY_ASSETS = ["T1", "T10", "T.", 'O\'Brien "big", a=b', "Süd 变压器 ^$|*?{2}", "007"]
ESTER_ASSET, UNREACHABLE_ASSET = "ester", "unreachable monitor"
READING_COUNT = 24 * 12
ARCING_DURATION_HOURS = 24
NOW_S = time.time() // 60 * 60 - 60
LABORATORY_SAMPLES = {
    NOW_S - 400 * DAY_S: {"h2": 9, "ch4": 4, "c2h6": 3, "c2h4": 2, "c2h2": 0},  # before the dashboard's time range
    NOW_S - 20 * DAY_S: {"h2": 11, "ch4": 3, "c2h6": 2, "c2h4": 6, "c2h2": 0},
    NOW_S - 1800: {gas: ppm - 1 for gas, ppm in ARCING_PPM.items()},
}


def generate_payloads(baseline_ppm, final_ppm=frozendict()):
    """Yield hourly payloads up to now. With `final_ppm`, the gases ramp linearly to it over the last day."""
    for hour in range(1 - READING_COUNT, 1):
        ramp_fraction = max(0, 1 + hour / ARCING_DURATION_HOURS)
        gases = {gas: ppm + ramp_fraction * (final_ppm.get(gas, ppm) - ppm) for gas, ppm in baseline_ppm.items()}
        yield {"time": NOW_S + hour * HOUR_S, **gases, "co": 200 + hour % 5, "water": 8, "oil_temperature": 45}


def format_transformer_toml(name, topic, fluid="mineral", extra_toml=""):
    quoted_name = json.dumps(name, ensure_ascii=False)
    return f'[[transformers]]\nname = {quoted_name}\nfluid = "{fluid}"\nmqtt.topic = "{topic}"\n{extra_toml}\n'


@pytest.fixture(scope="module")
def fleet(influx, tmp_path_factory):
    directory, database = tmp_path_factory.mktemp("grafana"), f"dga_{uuid.uuid4().hex}"
    limits_toml = "limits = { warning_ppm = { h2 = 100 }, critical_ppm = { h2 = 700 } }"
    payloads_by_topic = {
        f"in/{index}": generate_payloads(HEALTHY_PPM | {"h2": 10 + index, "composite": 30})
        for index in range(len(HEALTHY_ASSETS))
    }
    payloads_by_topic |= {
        "in/arc": generate_payloads(HEALTHY_PPM, ARCING_PPM),
        "in/ester": generate_payloads(HEALTHY_PPM),
        "in/south": generate_payloads(HEALTHY_PPM | {"h2": 40}),
    }

    def query_health(condition):
        return influx.run_query(f"SELECT * FROM dga_health WHERE {condition}", database)

    def count_gas_points():
        return sum(row["count"] for row in influx.run_query("SELECT count(h2) FROM dga_gas", database))

    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(directory / "broker"))
        peer = stack.enter_context(Peer(broker.port, "dga/+/status"))
        server_toml = broker.toml + influx.format_toml(database)
        north_daemon = Daemon(
            directory / "north",
            server_toml
            + "".join(format_transformer_toml(name, f"in/{index}") for index, name in enumerate(HEALTHY_ASSETS))
            + format_transformer_toml(ARCING_ASSET, "in/arc", extra_toml=limits_toml)
            + format_transformer_toml(ESTER_ASSET, "in/ester", "synthetic-ester"),
        )
        unreachable_toml = (
            f'[[transformers]]\nname = "{UNREACHABLE_ASSET}"\nfluid = "mineral"\n[transformers.modbus]\n'
            f'host = "127.0.0.1"\nport = {find_free_port()}\nprofile = "vaisala-opt100"\npoll_seconds = 1\n'
        )
        south_daemon = Daemon(
            directory / "south",
            server_toml + format_transformer_toml(ARCING_ASSET, "in/south") + unreachable_toml,
            {"DGA_SITE": SOUTH_SITE},
        )
        for daemon in (north_daemon, south_daemon):
            stack.callback(daemon.spawn_process().kill)
        wait_until(lambda: len(peer.get_json_payloads("dga/+/status")) == 2, 60)
        for topic, payloads in payloads_by_topic.items():
            peer.publish_payloads(topic, *payloads)
        laboratory_path = directory / "laboratory.csv"
        rows = [
            ["time", *ARCING_PPM],
            *([format_time(time_s), *gases.values()] for time_s, gases in LABORATORY_SAMPLES.items()),
        ]
        laboratory_path.write_text("\n".join(",".join(map(str, row)) for row in rows))
        north_daemon.get_output("import", laboratory_path, "--source", "lab", "--asset", ARCING_ASSET)
        expected_point_count = len(payloads_by_topic) * READING_COUNT + len(LABORATORY_SAMPLES)
        wait_until(lambda: count_gas_points() == expected_point_count, 60)
        wait_until(lambda: query_health("monitor_level > 0"), 60)

        def trigger_health_report(daemon, command, asset, *options):
            """Run `command` and wait for the health report that the alarm change triggers."""
            start_ns = time.time_ns()
            daemon.get_output(command, asset, *options)
            wait_until(lambda: query_health(f"asset = '{asset}' AND time > {start_ns}"))

        trigger_health_report(south_daemon, "ack", UNREACHABLE_ASSET, "--by", "Ada")
        trigger_health_report(south_daemon, "shelve", UNREACHABLE_ASSET, "--by", "Bo", "--hours", 1)
        south_daemon.kill()
        north_daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: north_daemon.log.count(" ready ") == 2 and query_health("asset = 'T1' AND stale = 0"))
        for asset in ("T1", "_daemon"):
            trigger_health_report(north_daemon, "test-alarm", asset, "--severity", "critical", "--seconds", 3600)
        wait_until(lambda: len(influx.run_query("SELECT * FROM dga_alarm WHERE test = true", database)) == 2)
    last_south_report_ms = query_health("site != 'north'")[-1]["time"] // 10**6
    return SimpleNamespace(
        open_dashboard=functools.partial(DashboardView, influx, database),
        evaluate_rule=functools.partial(evaluate_alert_rule, influx, database),
        south_timeout_ms=last_south_report_ms + 5 * 60_000 + 1,
    )


def test_variables_list_site_and_asset_names_unchanged(fleet):
    for name in DASHBOARDS:
        assert fleet.open_dashboard(name).query_variable_options("site") == [SOUTH_SITE, NORTH_SITE]
    assert set(fleet.open_dashboard("transformer", site=NORTH_SITE).query_variable_options("asset")) == {
        ARCING_ASSET,
        ESTER_ASSET,
        *HEALTHY_ASSETS,
    }
    assert set(fleet.open_dashboard("transformer", site=SOUTH_SITE).query_variable_options("asset")) == {
        ARCING_ASSET,
        UNREACHABLE_ASSET,
    }


def test_fleet_table_is_sorted_by_risk(fleet):
    first_row, *other_rows = fleet.open_dashboard("fleet", site=ALL_VALUES).query_rows("Transformers by risk")
    assert (first_row["site"], first_row["asset"], first_row["Gas alarm"], first_row["Unacknowledged"]) == (
        NORTH_SITE,
        ARCING_ASSET,
        3,
        1,
    )
    assert (
        first_row["Fault"] in ("D1", "D2")
        and first_row["Worst alarm"]
        and (first_row["Data"], first_row["In service"]) == (0, 1)
    )
    expected_assets = {(NORTH_SITE, name) for name in (ESTER_ASSET, *HEALTHY_ASSETS)} | {
        (SOUTH_SITE, ARCING_ASSET),
        (SOUTH_SITE, UNREACHABLE_ASSET),
    }
    assert sorted((row["site"], row["asset"]) for row in other_rows) == sorted(expected_assets)
    assert {(row["Gas alarm"], row["Fault"], row["Reporting"]) for row in other_rows} == {(0, "none", 1)}
    assert [(row["asset"], row["Data"]) for row in other_rows if row["Monitor alarm"]] == [(UNREACHABLE_ASSET, 1)]
    assert not any(row["Data"] for row in other_rows if row["site"] == NORTH_SITE)


@pytest.mark.parametrize(
    ("sites", "expected_row_count"), [([SOUTH_SITE], 2), ([SOUTH_SITE, NORTH_SITE], len(HEALTHY_ASSETS) + 4)]
)
def test_fleet_dashboard_filters_by_selected_sites(fleet, sites, expected_row_count):
    view = fleet.open_dashboard("fleet", site=sites)
    assert len(view.query_rows("Transformers by risk")) == expected_row_count
    assert {row["site"] for row in view.query_rows("Alarm events")} == set(sites)


def test_fleet_table_marks_transformers_of_a_silent_site_as_not_reporting(fleet):
    view = fleet.open_dashboard("fleet", site=[SOUTH_SITE])
    query = view.find_panel("Transformers by risk")["targets"][0]["query"].replace(
        "now()", f"{fleet.south_timeout_ms}ms"
    )
    assert [(series["tags"]["asset"], series["values"][0][-1]) for series in view.query_series(query)] == [
        (ARCING_ASSET, 0),
        (UNREACHABLE_ASSET, 0),
    ]


@pytest.mark.parametrize(
    ("site", "asset", "expected_h2_ppm"),
    [*((NORTH_SITE, name, 10 + index) for index, name in enumerate(HEALTHY_ASSETS)), (SOUTH_SITE, ARCING_ASSET, 40)],
)
def test_name_with_special_characters_selects_only_that_asset(fleet, site, asset, expected_h2_ppm):
    view = fleet.open_dashboard("transformer", site=site, asset=asset)
    frames = view.query_frames("Hydrogen")
    assert {row["Monitor"] for row in frames["A"]} == {expected_h2_ppm}
    assert frames["B"] == view.query_rows("Laboratory samples") == view.query_rows("Fault probabilities") == []
    assert [(row["Typical"], row["Warning"], row["Critical"]) for row in frames["C"]] == [(118, None, None)]
    assert [(row["site"], row["asset"]) for row in view.query_rows("Current state")] == [(site, asset)]
    assert view.query_annotations("Gas alarms") == []  # T1 has only a test alarm


def test_gas_charts_show_maxima_limits_and_laboratory_samples(fleet):
    view = fleet.open_dashboard("transformer", site=NORTH_SITE, asset=ARCING_ASSET)
    titles = {"h2": "Hydrogen", "ch4": "Methane", "c2h6": "Ethane", "c2h4": "Ethylene", "c2h2": "Acetylene"}
    for gas, title in titles.items():
        frames = view.query_frames(title)
        assert max(row["Monitor"] for row in frames["A"]) == pytest.approx(ARCING_PPM[gas])
        assert (
            frames["B"]
            == [{"Time": time_s * 1000, "Laboratory": gases[gas]} for time_s, gases in LABORATORY_SAMPLES.items()][1:]
        )
    assert [(row["Typical"], row["Warning"], row["Critical"]) for row in view.query_frames("Hydrogen")["C"]] == [
        (100, 100, 700)
    ]
    assert view.query_frames("Acetylene")["C"][0]["Typical"] == 5
    assert max(row["Monitor"] for row in view.query_rows("Carbon monoxide")) == 204
    assert view.query_rows("Carbon dioxide")[-1]["Monitor"] == 1500
    assert view.query_rows("Composite") == []
    assert fleet.open_dashboard("transformer", site=NORTH_SITE, asset="T1").query_rows("Composite")[-1]["Monitor"] == 30
    assert {(row["Water"], row["Oil temperature"]) for row in view.query_rows("Water")} == {(8, 45)}
    laboratory_frames = view.query_frames("Laboratory samples")
    assert [row["H₂"] for row in laboratory_frames["A"]] == [304, 11, 9]
    assert [row["Verdict"][0] for row in laboratory_frames["B"]] == ["D", "n", "n"]


def test_rate_charts_show_rising_acetylene_during_arcing(fleet):
    view = fleet.open_dashboard("transformer", site=NORTH_SITE, asset=ARCING_ASSET)
    assert 20 < view.query_rows("Rates of the fault gases")[-1]["C₂H₂"] < 1.5 * ARCING_PPM["c2h2"]
    assert abs(view.query_rows("Rates of the carbon oxides")[-1]["CO₂"]) < 1


def test_diagnosis_panels_and_annotations_report_arcing(fleet):
    view = fleet.open_dashboard("transformer", site=NORTH_SITE, asset=ARCING_ASSET)
    latest_row = view.query_rows("Fault probabilities")[-1]
    assert latest_row["D1"] + latest_row["D2"] > 0.8 and sum(latest_row.values()) - latest_row["Time"] == pytest.approx(
        1, abs=0.01
    )
    laboratory_row, healthy_row, *_, arcing_row = view.query_rows("Method comparison")
    assert (laboratory_row["Verdict"], laboratory_row["Duval Triangle 1"], healthy_row["Verdict"]) == (
        "none",
        "T3",
        "none",
    )
    assert {arcing_row[name] for name in ("Verdict", "Network", "Duval Triangle 1", "Duval Pentagon 1")} <= {"D1", "D2"}
    assert None not in arcing_row.values()
    annotations = view.query_annotations("Gas alarms")
    assert (
        {"raised"} <= {annotation["title"] for annotation in annotations}
        and annotations[0]["tags"] == "critical"
        and annotations[0]["text"]
    )
    assert {annotation["text"] for annotation in annotations} <= {
        row["Message"] for row in view.query_rows("Alarm events")
    }
    assert view.query_annotations("Monitor alarms") == []
    unreachable_view = fleet.open_dashboard("transformer", site=SOUTH_SITE, asset=UNREACHABLE_ASSET)
    assert [annotation["title"] for annotation in unreachable_view.query_annotations("Monitor alarms")] == ["raised"]
    assert [(row["Event"], row["By"]) for row in unreachable_view.query_rows("Alarm events")] == [
        ("shelved", "Bo"),
        ("acknowledged", "Ada"),
        ("raised", None),
    ]


@pytest.mark.parametrize(("title", "figure"), [("Duval Triangle 1", TRIANGLE_1), ("Duval Pentagon 1", PENTAGON_1)])
def test_duval_points_lie_inside_their_zone_outlines(fleet, title, figure):
    frames = fleet.open_dashboard("transformer", site=NORTH_SITE, asset=ARCING_ASSET).query_frames(title)
    normal_rows, path_rows, laboratory_rows, latest_rows = (frames.pop(ref_id) for ref_id in "ABCD")
    outlines = {list(rows[0])[1]: Polygon([list(map(float, row.values())) for row in rows]) for rows in frames.values()}
    assert len(outlines) == len(figure.zones)
    rows_by_series = {
        "Gas not abnormal": normal_rows,
        "Path": path_rows,
        "Laboratory": laboratory_rows,
        "Latest": latest_rows,
    }
    for name, rows in rows_by_series.items():
        assert rows
        for row in rows:
            point, outline = (row["x"], row[name]), outlines[row["Zone"]]
            # Outlines are inset, and the sign of `radius` that expands series depends on its orientation.
            assert outline.contains_point(point, radius=0.7) or outline.contains_point(point, radius=-0.7)
    assert (len(laboratory_rows), latest_rows[0]["Zone"][0], latest_rows[0]["Time"]) == (2, "D", NOW_S * 1000)
    expected_point = figure.compute_points(np.array([[ARCING_PPM.get(name, np.nan) for name in QUANTITIES]]))[0]
    assert [latest_rows[0]["x"], latest_rows[0]["Latest"]] == pytest.approx(expected_point, abs=1e-3)
    assert (path_rows[-1]["x"], path_rows[-1]["Path"]) == (latest_rows[0]["x"], latest_rows[0]["Latest"])
    ester_frames = fleet.open_dashboard("transformer", site=NORTH_SITE, asset=ESTER_ASSET).query_frames(title)
    assert not any(ester_frames[ref_id] for ref_id in "ABCD")


def test_health_dashboard_shows_daemon_and_monitor_counters(fleet):
    view = fleet.open_dashboard("health", site=ALL_VALUES)
    sites = {row["site"]: row for row in view.query_rows("Sites")}
    assert (sites[NORTH_SITE]["Samples"], sites[NORTH_SITE]["Rejected"]) == (
        (len(HEALTHY_ASSETS) + 2) * READING_COUNT + len(LABORATORY_SAMPLES),
        0,
    )
    assert all(row["Reporting"] == 1 and row["Free disk"] > 0 for row in sites.values())
    monitors = {(row["site"], row["asset"]): row for row in view.query_rows("Monitors")}
    assert (
        monitors[SOUTH_SITE, UNREACHABLE_ASSET]["Failed polls"] > 0
        and monitors[SOUTH_SITE, UNREACHABLE_ASSET]["Sample age"] is None
    )
    assert 60 <= monitors[NORTH_SITE, ARCING_ASSET]["Sample age"] < HOUR_S
    for title, column in (("Backlog", "InfluxDB"), ("Backlog", "MQTT"), ("Free disk", "min"), ("Uptime", "min")):
        assert {row["site"] for row in view.query_rows(title) if row[column] >= 0} == {NORTH_SITE, SOUTH_SITE}
    assert [(row["site"], row["Alarm"]) for row in view.query_rows("Daemon alarm events")] == [(NORTH_SITE, "test")]


def test_health_charts_convert_counters_to_hourly_rates(fleet):
    view = fleet.open_dashboard("health", site=ALL_VALUES)

    def query_max_rates(title):
        # The daemons ran for only seconds, so the interval is shortened.
        query = view.find_panel(title)["targets"][0]["query"].replace("$__interval", "1ms")
        return {
            tuple(series["tags"].values()): max(rate for _, rate in series["values"])
            for series in view.query_series(query)
        }

    assert query_max_rates("Samples per hour")[NORTH_SITE,] > READING_COUNT
    assert query_max_rates("Rejected per hour")[NORTH_SITE,] == 0
    assert query_max_rates("Failed polls").keys() == {(UNREACHABLE_ASSET, SOUTH_SITE)}


def test_critical_alarm_rule_fires_for_real_alarms_but_not_test_alarms(fleet):
    for now_ms in (None, fleet.south_timeout_ms + 3_600_000):  # a silent site does not resolve the alert
        states = fleet.evaluate_rule("Critical alarm", now_ms)
        assert [labels for labels, is_firing in states.items() if is_firing] == [(NORTH_SITE, ARCING_ASSET)]
        assert states[NORTH_SITE, "T1"] is False


def test_silent_site_rule_fires_only_for_the_site_that_stopped_reporting(fleet):
    assert fleet.evaluate_rule("Silent site") == {(NORTH_SITE, None): False, (SOUTH_SITE, None): False}
    assert fleet.evaluate_rule("Silent site", fleet.south_timeout_ms) == {
        (NORTH_SITE, None): False,
        (SOUTH_SITE, None): True,
    }
    years_later_ms = fleet.south_timeout_ms + 10**11
    assert fleet.evaluate_rule("Silent site", years_later_ms) == {(NORTH_SITE, None): True, (SOUTH_SITE, None): True}
