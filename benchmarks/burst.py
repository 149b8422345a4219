"""Throughput from MQTT to InfluxDB, timed from the first message until InfluxDB has every point."""

import subprocess
import time

import numpy as np

from benchmarks import node_red
from benchmarks.harness import TIMEOUT_S, read_counter, read_resource_usage, start_testbed
from benchmarks.workloads import encode_fleet_packets, generate_fleet_ppm, scale_count
from tests.servers import require_program, wait_until


def _measure_burst(testbed, subscriber, packets, wait_for_delivery):
    time.sleep(1)
    usage_before, start_s = read_resource_usage(subscriber), time.monotonic()
    testbed.publisher.publish_packets(packets)
    wait_for_delivery()
    elapsed_s, usage_after = time.monotonic() - start_s, read_resource_usage(subscriber)
    return {
        "readings_per_s": round(len(packets) / elapsed_s),
        "cpu_s_per_100k": round((usage_after.cpu_s - usage_before.cpu_s) * 1e5 / len(packets), 1),
        "peak_mb": round(usage_after.peak_resident_mb),
    }


def _measure_daemon(ppm, extra_toml="", topic_template="in/T{}", **packet_options):
    packets = encode_fleet_packets(ppm, **packet_options)
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(ppm.shape[1], extra_toml, topic_template)

        def is_outbox_drained():
            return read_counter(daemon, "samples") == len(packets) and not read_counter(daemon, "backlog:influxdb")

        def wait_for_delivery():
            wait_until(is_outbox_drained, TIMEOUT_S, 0.1)  # cheaper to poll than InfluxDB
            testbed.wait_for_points("dga_gas", len(packets))

        return _measure_burst(testbed, daemon, packets, wait_for_delivery)


def _measure_node_red(ppm, is_batched):
    packets = encode_fleet_packets(ppm)
    with start_testbed() as testbed, node_red.NodeRed(testbed, is_batched) as subscriber:
        return _measure_burst(testbed, subscriber, packets, lambda: testbed.wait_for_points("gas", len(packets)))


def _measure_mosquitto_sub(ppm):
    packets = encode_fleet_packets(ppm)
    with start_testbed() as testbed:
        options = f"-h 127.0.0.1 -p {testbed.broker.port} -q 1 -t in/# -C {len(packets)}".split()
        with subprocess.Popen([require_program("mosquitto_sub"), *options], stdout=subprocess.DEVNULL) as subscriber:
            time.sleep(1)
            start_s = time.monotonic()
            testbed.publisher.publish_packets(packets)
            subscriber.wait(TIMEOUT_S)
        return {"readings_per_s": round(len(packets) / (time.monotonic() - start_s))}


def _format_size(ppm):
    reading_count, transformer_count, _ = ppm.shape
    return f"{transformer_count:,} transformers × {reading_count:,} readings"


def run_benchmark(scale):
    """Yield (label, result) pairs for bursts of several shapes. Node-RED is included if it is on the PATH."""
    large_fleet_ppm = generate_fleet_ppm(scale_count(1000, scale), 100)
    long_history_ppm = generate_fleet_ppm(20, scale_count(1500, scale, 3))
    # The subscribers alternate on each workload because the machine's speed drifts.
    for ppm in large_fleet_ppm, long_history_ppm:
        yield f"{_format_size(ppm)}: dga-monitor", _measure_daemon(ppm)
        if node_red.is_installed():
            yield f"{_format_size(ppm)}: Node-RED, stock", _measure_node_red(ppm, is_batched=False)
            yield f"{_format_size(ppm)}: Node-RED, batched", _measure_node_red(ppm, is_batched=True)
    yield f"{_format_size(long_history_ppm)}: mosquitto_sub", _measure_mosquitto_sub(long_history_ppm)

    random_ppm = np.random.default_rng(0).uniform(1, 200, large_fleet_ppm.shape).round(2)
    variants = [
        ("", generate_fleet_ppm(scale_count(100, scale), 100), {}),
        ("", generate_fleet_ppm(10, scale_count(3000, scale)), {}),
        (", grouped by transformer", long_history_ppm, {"group_by_transformer": True}),
        (", MQTT 3.1.1", long_history_ppm[: len(long_history_ppm) // 3], {"extra_toml": 'protocol = "3.1.1"\n'}),
        (", ISO times and one wildcard topic", large_fleet_ppm, {"topic_template": "in/+", "use_iso_time": True}),
        (", a day apart", large_fleet_ppm, {"cycle_hours": 24}),
        (", all in alarm", (12 * large_fleet_ppm).round(1), {}),
        (", random gas", random_ppm, {}),
        (", with Sparkplug B", large_fleet_ppm, {"extra_toml": '[sparkplug]\ngroup = "grid"\n'}),
    ]
    for label_suffix, ppm, options in variants:
        yield _format_size(ppm) + label_suffix, _measure_daemon(ppm, **options)
