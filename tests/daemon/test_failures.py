"""The daemon process under internal errors, unresponsive servers, signals and clock steps."""

import json
import signal
import socket
import sys
import time

import pytest

from monitor.domain.timestamps import YEAR_S
from tests.daemon.polled_monitor import PolledMonitor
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
from tests.servers import Daemon, format_mqtt_transformer, wait_until


@pytest.fixture
def polled_monitor(exit_stack):
    return PolledMonitor(exit_stack)


def create_patched_daemon(tmp_path, toml, patch_source):
    """Return a Daemon whose process executes the Python code `patch_source` first."""
    daemon = Daemon(tmp_path / "site", toml)
    script = f"{patch_source}\nimport sys, monitor.cli\nsys.exit(monitor.cli.main())"
    daemon.command = [sys.executable, "-c", script, "run", "--config", str(daemon.config)]
    return daemon


def get_transformer_status(daemon):
    return daemon.get_status().transformers[0]


def test_polling_and_alarms_continue_while_both_outputs_are_unresponsive(polled_monitor, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as listener:  # accepts connections, and never responds
        port = listener.getsockname()[1]
        outputs_toml = f'[mqtt]\nport = {port}\n[influxdb]\nurl = "http://127.0.0.1:{port}"\ndatabase = "d"\n'
        daemon = start_daemon(outputs_toml + polled_monitor.toml)
        wait_until(lambda: get_sample_count(daemon) > 3)
        polled_monitor.start_arcing()
        wait_until(lambda: get_transformer_status(daemon).severity == "critical")
        assert all(destination.backlog for destination in daemon.get_status().health.destinations.values())
        assert daemon.stop() == 0


def test_worker_exception_terminates_the_process(tmp_path, polled_monitor):
    patch_source = "from monitor.acquisition.modbus.poller import ModbusPoller\nModbusPoller.run = lambda self: 1 / 0"
    daemon = create_patched_daemon(tmp_path, polled_monitor.toml, patch_source).spawn_process()
    assert daemon.process.wait(30) == 1
    assert "ZeroDivisionError" in daemon.log
    assert "ModbusPoller" in daemon.log


def test_exception_in_the_message_callback_terminates_the_process_and_loses_no_reading(tmp_path, broker, scada_client):
    toml = broker.toml + format_mqtt_transformer("T1")
    patch_source = (
        "from monitor.acquisition.mqtt.routes import SampleRouter\nSampleRouter.route_message = lambda *_: 1 / 0"
    )
    with create_patched_daemon(tmp_path, toml, patch_source) as daemon:
        scada_client.wait_until_online()
        scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, range(2)))
        assert daemon.process.wait(30) == 1
    with Daemon(tmp_path / "site", toml):
        wait_until(
            lambda: "critical" in [event["severity"] for event in scada_client.get_json_payloads("dga/north/T1/alert")]
        )


def test_sample_that_raises_in_the_engine_is_rejected_and_the_others_are_processed(tmp_path, broker, scada_client):
    patch_source = """
from monitor.engine import Engine
original_process_batch = Engine.process_batch
def process_batch(self, items):
    if any(getattr(item, "values", [0])[0] == 666 for item in items):
        raise ZeroDivisionError
    return original_process_batch(self, items)
Engine.process_batch = process_batch
"""
    with create_patched_daemon(tmp_path, broker.toml + format_mqtt_transformer("T1"), patch_source) as daemon:
        scada_client.wait_until_online()
        scada_client.publish_payloads(
            "sensors/T1",
            *build_hourly_payloads(HEALTHY_PPM, range(5)),
            {"time": START_S + 1, "h2": 666},
            *build_hourly_payloads(HEALTHY_PPM, [5]),
        )
        wait_until(lambda: get_sample_count(daemon) == 6 and "refused-engine" in get_daemon_alarms(daemon))
        assert [json.loads(row["payload"])["h2"] for row in export_rows(daemon, "rejects")] == [666]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_stop_during_a_batch_stores_each_sample_exactly_once(
    stop_signal, broker, scada_client, influx, database, start_daemon
):
    daemon = start_daemon(broker.toml + influx.format_toml(database) + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(2000)))
    daemon.stop(stop_signal)
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(2000, 2100)))
    daemon.start()
    wait_until(lambda: count_points(influx, database) == get_sample_count(daemon) == 2100)
    assert daemon.get_status().health.rejects == 0


def set_clock_offset(tmp_path, offset_s):
    """Set the offset of the daemon's wall clock. The rename keeps the daemon from reading a partial file."""
    (tmp_path / "offset.tmp").write_text(str(offset_s))
    (tmp_path / "offset.tmp").replace(tmp_path / "offset")


def create_daemon_with_clock_offset(tmp_path, toml, offset_s):
    set_clock_offset(tmp_path, offset_s)
    patch_source = (
        "import time, pathlib\noriginal_time = time.time\n"
        f"time.time = lambda: original_time() + float(pathlib.Path({str(tmp_path / 'offset')!r}).read_text())"
    )
    return create_patched_daemon(tmp_path, toml, patch_source)


def test_polling_and_alarms_continue_after_the_clock_steps_back_a_year(tmp_path, polled_monitor):
    with create_daemon_with_clock_offset(tmp_path, polled_monitor.toml, 0) as daemon:
        wait_until(lambda: get_sample_count(daemon) > 3)
        initial_count = get_sample_count(daemon)
        set_clock_offset(tmp_path, -YEAR_S)
        wait_until(lambda: get_sample_count(daemon) > initial_count + 5)
        assert get_transformer_status(daemon).severity is None
        assert all(abs(rate) < 100 for rate in get_transformer_status(daemon).rates_ppm_per_day.values())
        polled_monitor.start_arcing()
        wait_until(lambda: get_transformer_status(daemon).severity == "critical")


def test_clock_in_1970_raises_an_alarm_and_its_correction_causes_no_burst(tmp_path, polled_monitor):
    with create_daemon_with_clock_offset(tmp_path, polled_monitor.toml, 100 - time.time()) as daemon:
        wait_until(lambda: get_sample_count(daemon) > 3 and "clock" in get_daemon_alarms(daemon))
        assert "clock" in [alarm.alarm for alarm in get_transformer_status(daemon).alarms]
        set_clock_offset(tmp_path, 0)
        wait_until(lambda: "clock" not in get_daemon_alarms(daemon) and get_transformer_status(daemon).time > "2000")
        status = daemon.get_status()
        assert status.health.assets["T1"].polls <= status.health.uptime_s / 0.1 + 5
        assert len(export_rows(daemon, "alarms")) < 10
        assert status.transformers[0].severity is None
