"""The daemon's resource usage when idle, during a long InfluxDB outage, and with a long stored history."""

import time
import urllib.request

import numpy as np

from benchmarks.harness import (
    TIMEOUT_S,
    format_modbus_transformer_toml,
    read_counter,
    read_resource_usage,
    start_testbed,
)
from benchmarks.workloads import START_TIME_S, encode_fleet_packets, generate_fleet_ppm, scale_count
from monitor.config.modbus_profile import load_profile
from monitor.domain.quantities import GASES, QUANTITIES
from monitor.domain.samples import ALL_GOOD, Sample
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from monitor.simulation.signals import create_gas_signal
from monitor.storage.records import Changes
from monitor.storage.state_directory import StateDirectory
from tests.servers import find_free_port, wait_until

_PROFILE_NAME = "vaisala-opt100"
_HOURS_IN_TEN_YEARS = 87_660
_OUTAGE_STEP_COUNT = 10


def _publish_slowly(testbed, packets):
    """Publish `packets` far enough apart that each gets its own commit, as in normal operation."""
    for packet in packets:
        testbed.publisher.publish_packets([packet])
        time.sleep(0.02)


def _measure_idle_daemon(scale):
    day_count, idle_s = scale_count(5, scale), scale_count(120, scale)
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(10, f'[web]\nlisten = "127.0.0.1:{find_free_port()}"\n')
        packets = encode_fleet_packets(generate_fleet_ppm(10, 24 * day_count))
        time.sleep(2)
        initial_usage = read_resource_usage(daemon)
        _publish_slowly(testbed, packets)
        time.sleep(2)
        usage_before_idle = read_resource_usage(daemon)
        time.sleep(idle_s)
        usage_after_idle = read_resource_usage(daemon)
    sample_bytes_per_day = (usage_before_idle.written_bytes - initial_usage.written_bytes) / day_count
    idle_bytes_per_day = (usage_after_idle.written_bytes - usage_before_idle.written_bytes) * DAY_S / idle_s
    return {
        "core_percent": round(100 * (usage_after_idle.cpu_s - usage_before_idle.cpu_s) / idle_s, 2),
        "peak_mb": round(usage_after_idle.peak_resident_mb, 1),
        "written_mb_per_day": round((sample_bytes_per_day + idle_bytes_per_day) / 1e6, 1),
    }


def _measure_all_features(scale):
    """Measure peak memory with five Modbus and five MQTT transformers, every output, and every page requested."""
    profile, web_port = load_profile(_PROFILE_NAME), find_free_port()
    toml = f'[web]\nlisten = "127.0.0.1:{web_port}"\n[sparkplug]\ngroup = "grid"\n'
    toml += f'[modbus_server]\nlisten = "127.0.0.1:{find_free_port()}"\n'
    page_paths = ["", *(f"transformer?name={prefix}{index}&span=all" for prefix in "MT" for index in range(5))]
    with start_testbed() as testbed, Simulation() as simulation:
        for index in range(5):
            server = simulation.start_server(
                SimulatedMonitor(profile, create_gas_signal("healthy", profile, seed=index))
            )
            toml += format_modbus_transformer_toml(f"M{index}", server.link.port, _PROFILE_NAME, 1)
        daemon = testbed.start_daemon(5, toml)

        def measure_peak_mb_after_pages():
            for page_path in page_paths:
                with urllib.request.urlopen(f"http://127.0.0.1:{web_port}/{page_path}") as response:
                    response.read()
            return round(read_resource_usage(daemon).peak_resident_mb, 1)

        def is_backlog_delivered():
            return read_counter(daemon, "samples") > len(packets) and not read_counter(daemon, "backlog:sparkplug")

        packets = encode_fleet_packets(generate_fleet_ppm(5, scale_count(8760, scale, 60), faulty_fraction=0.2))
        _publish_slowly(testbed, packets[:240])
        peak_mb = measure_peak_mb_after_pages()
        testbed.publisher.publish_packets(packets[240:])
        wait_until(is_backlog_delivered, TIMEOUT_S, 0.5)
        return {"peak_mb": peak_mb, "backlog_count": len(packets), "backlog_peak_mb": measure_peak_mb_after_pages()}


def _measure_outage(transformer_count, hours_per_step):
    ppm = generate_fleet_ppm(transformer_count, _OUTAGE_STEP_COUNT * hours_per_step)
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(transformer_count)

        def wait_for_samples(expected_count):
            wait_until(lambda: read_counter(daemon, "samples") == expected_count, TIMEOUT_S, 0.5)

        testbed.influxdb.stop()
        resident_mb_per_step = []
        for first_hour in range(0, len(ppm), hours_per_step):
            end_hour = first_hour + hours_per_step
            testbed.publisher.publish_packets(encode_fleet_packets(ppm[first_hour:end_hour], first_hour))
            wait_for_samples(transformer_count * end_hour)
            resident_mb_per_step.append(round(read_resource_usage(daemon).resident_mb))
        database_mb = daemon.get_status().health.database_mb
        testbed.influxdb.start()
        start_s = time.monotonic()
        wait_until(lambda: not read_counter(daemon, "backlog:influxdb"), TIMEOUT_S, 0.5)
        drain_s = round(time.monotonic() - start_s)
        testbed.wait_for_points("dga_gas", transformer_count * len(ppm))
        return {"resident_mb_per_step": resident_mb_per_step, "database_mb": database_mb, "drain_s": drain_s}


def _store_history(state_path, transformer_count, hour_count):
    """Write `hour_count` hourly samples of each transformer directly to the database in `state_path`."""
    values = np.full((hour_count, len(QUANTITIES)), np.nan)
    values[:, : len(GASES)] = generate_fleet_ppm(1, hour_count)[:, 0]
    rows = list(map(tuple, values.tolist()))
    with StateDirectory(state_path) as state_directory, state_directory.open_store()[0] as store:
        for index in range(transformer_count):
            samples = [Sample(f"T{index}", START_TIME_S + HOUR_S * hour, row) for hour, row in enumerate(rows)]
            store.commit_changes([Changes(samples, [ALL_GOOD] * len(samples))])


def _measure_startup(transformer_count, hour_count, recent_hour_count):
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(transformer_count)
        packets = encode_fleet_packets(generate_fleet_ppm(transformer_count, recent_hour_count), hour_count)
        testbed.publisher.publish_packets(packets)
        testbed.wait_for_points("dga_gas", len(packets))
        daemon.stop()
        _store_history(daemon.state_dir, transformer_count, hour_count)
        start_s = time.monotonic()
        daemon.start()
        ready_s = round(time.monotonic() - start_s, 2)
        return {"ready_s": ready_s, "database_mb": daemon.get_status().health.database_mb}


def run_benchmark(scale):
    """Yield (label, result) pairs for each scenario."""
    yield "10 idle transformers, with MQTT, InfluxDB and the page", _measure_idle_daemon(scale)
    yield "10 transformers with all sources and outputs", _measure_all_features(scale)
    transformer_count, hours_per_step = 100, scale_count(1000, scale)
    reading_count = transformer_count * hours_per_step * _OUTAGE_STEP_COUNT
    yield f"{reading_count:,} readings with InfluxDB down", _measure_outage(transformer_count, hours_per_step)
    hour_count = scale_count(_HOURS_IN_TEN_YEARS, scale)
    for transformer_count in 10, 100:
        result = _measure_startup(transformer_count, hour_count, scale_count(500, scale))
        yield f"startup with {hour_count:,} hourly samples of each of {transformer_count} transformers", result
