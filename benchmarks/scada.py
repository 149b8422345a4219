"""Wall time and the daemon's CPU time for Sparkplug B and the Modbus server on a large fleet."""

import struct
import time

from benchmarks.harness import TIMEOUT_S, read_counter, read_resource_usage, start_testbed
from benchmarks.workloads import START_TIME_S, encode_fleet_packets, generate_fleet_ppm, scale_count
from monitor.domain.timestamps import HOUR_S
from monitor.outputs.scada.registers import BLOCK_REGISTERS, get_block_address
from tests.outputs.scada.control_room import Master
from tests.servers import Peer, find_free_port, wait_until

_STORED_READING_COUNT = 20  # per transformer, while the primary host is offline
_SCAN_COUNT = 10
_READ_HOLDING_REGISTERS = 3
_REBIRTH_PAYLOAD = b"\x12\x1a\x0a\x14Node Control/Rebirth\x20\x0b\x70\x01"  # protobuf: that metric set to true


def _measure_action(daemon, action):
    cpu_before_s, start_s = read_resource_usage(daemon).cpu_s, time.monotonic()
    action()
    wall_s, cpu_s = time.monotonic() - start_s, read_resource_usage(daemon).cpu_s - cpu_before_s
    return {"wall_s": round(wall_s, 2), "cpu_s": round(cpu_s, 2)}


def _scan_registers(port, transformer_count):
    with Master(port) as master:
        for slot in [*range(transformer_count)] * _SCAN_COUNT:
            master.send_request(struct.pack(">BHH", _READ_HOLDING_REGISTERS, get_block_address(slot), BLOCK_REGISTERS))


def run_benchmark(scale):
    """Yield (label, result) pairs for each operation."""
    transformer_count, modbus_port = scale_count(1000, scale), find_free_port()
    stored_sample_count = transformer_count * _STORED_READING_COUNT
    ppm = generate_fleet_ppm(transformer_count, _STORED_READING_COUNT + 1)
    toml = f'[sparkplug]\ngroup = "grid"\nprimary_host = "scada"\n[modbus_server]\nlisten = "127.0.0.1:{modbus_port}"\n'
    with start_testbed(with_influxdb=False) as testbed, Peer(testbed.broker.port, "spBv1.0/grid/#") as host:
        daemon = testbed.start_daemon(transformer_count, toml)

        def wait_for_delivery(sample_count, output="sparkplug"):
            wait_until(lambda: read_counter(daemon, "samples") == sample_count, TIMEOUT_S)
            wait_until(lambda: not read_counter(daemon, f"backlog:{output}"), TIMEOUT_S)

        def request_rebirth():
            expected_count = len(host.messages) + transformer_count + 2  # the command itself, and the node's birth
            host.publish_payloads("spBv1.0/grid/NCMD/north", _REBIRTH_PAYLOAD)
            wait_until(lambda: len(host.messages) >= expected_count)

        def publish_live_samples():
            current_hour = (time.time() - START_TIME_S) / HOUR_S
            testbed.publisher.publish_packets(encode_fleet_packets(ppm[-1:], current_hour))
            wait_for_delivery(stored_sample_count + transformer_count)

        testbed.publisher.publish_packets(encode_fleet_packets(ppm[:-1]))
        wait_for_delivery(stored_sample_count, "mqtt")
        time.sleep(5)  # lets the daemon publish the JSON state messages first
        host.messages.clear()
        host.publish_payloads("spBv1.0/STATE/scada", {"online": True, "timestamp": 1})
        wait_until(lambda: host.messages, poll_interval_s=0.001)
        yield "transformers", transformer_count
        yield "births, then stored samples", _measure_action(daemon, lambda: wait_for_delivery(stored_sample_count))
        yield "one rebirth", _measure_action(daemon, request_rebirth)
        yield "one live sample per transformer, from MQTT", _measure_action(daemon, publish_live_samples)
        result = _measure_action(daemon, lambda: _scan_registers(modbus_port, transformer_count))
        yield f"{_SCAN_COUNT} Modbus scans", result
        yield "peak MB", round(read_resource_usage(daemon).peak_resident_mb)
