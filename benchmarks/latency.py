"""Latency from publishing the sample that confirms arcing to receiving its alert, including both broker hops."""

import json
import queue
import time

import numpy as np

from benchmarks.harness import TIMEOUT_S, read_counter, start_testbed
from benchmarks.workloads import (
    START_TIME_S,
    encode_fleet_packets,
    encode_publish_packet,
    generate_fleet_ppm,
    scale_count,
)
from tests.readings import ARCING_PPM
from tests.servers import Peer, wait_until

_BACKLOG_TRANSFORMER_COUNT = 200
_MIN_BACKLOG_COUNT = 1000  # with fewer entries queued, the outbox no longer counts as draining
_ALERTS_PER_BACKLOG_CHECK = 10


def _measure_alert_latency(testbed, assets, should_continue=lambda: True):
    """Confirm arcing on each of `assets` in turn, for as long as `should_continue()` is true."""
    arrivals = queue.SimpleQueue()

    def on_alert(_client, _userdata, message):
        if json.loads(message.payload)["severity"] == "critical":
            arrivals.put((message.topic.split("/")[2], time.monotonic()))

    def wait_for_alert(expected_asset):
        while True:
            asset, arrival_s = arrivals.get(timeout=60)
            if asset == expected_asset:
                return arrival_s

    latencies_ms = []
    payload = {"ts": START_TIME_S + 3600, **ARCING_PPM, "h2": 310}
    with Peer(testbed.broker.port, "dga/+/+/alert") as subscriber:
        subscriber.client.on_message = on_alert
        for asset in assets:
            start_s = time.monotonic()
            testbed.publisher.publish_packets([encode_publish_packet(f"in/{asset}", payload)])
            latencies_ms.append(1000 * (wait_for_alert(asset) - start_s))
            time.sleep(0.02)
            if len(latencies_ms) % _ALERTS_PER_BACKLOG_CHECK == 0 and not should_continue():
                break
    median_ms, p99_ms = np.percentile(latencies_ms, [50, 99]).round(1).tolist()
    return {"alert_count": len(latencies_ms), "median_ms": median_ms, "p99_ms": p99_ms}


def run_benchmark(scale):
    """Yield (label, result) pairs for an idle daemon, and for one that is draining a backlog to InfluxDB."""
    alert_count = scale_count(300, scale)
    arcing_assets = [f"T{_BACKLOG_TRANSFORMER_COUNT + index}" for index in range(2 * alert_count)]
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(_BACKLOG_TRANSFORMER_COUNT + len(arcing_assets))
        first_payload = {"ts": START_TIME_S, **ARCING_PPM}
        testbed.publisher.publish_packets(
            [encode_publish_packet(f"in/{asset}", first_payload, index) for index, asset in enumerate(arcing_assets)]
        )
        testbed.wait_for_points("dga_gas", len(arcing_assets))
        yield "idle", _measure_alert_latency(testbed, arcing_assets[:alert_count])

        def read_backlog_count():
            return read_counter(daemon, "backlog:influxdb")

        testbed.influxdb.stop()
        ppm = generate_fleet_ppm(_BACKLOG_TRANSFORMER_COUNT, scale_count(2000, scale), faulty_fraction=0)
        packets = encode_fleet_packets(ppm)
        testbed.publisher.publish_packets(packets)
        expected_sample_count = len(arcing_assets) + alert_count + len(packets)
        wait_until(lambda: read_counter(daemon, "samples") == expected_sample_count, TIMEOUT_S, 0.5)
        initial_backlog_count = read_backlog_count()
        testbed.influxdb.start()
        wait_until(lambda: read_backlog_count() < initial_backlog_count, TIMEOUT_S)
        result = _measure_alert_latency(
            testbed, arcing_assets[alert_count:], lambda: read_backlog_count() > _MIN_BACKLOG_COUNT
        )
        yield f"while {len(packets):,} readings drain to InfluxDB", result
