"""Kill the daemon at random among broker and InfluxDB outages, and compare the outcome with an undisturbed run.

python -m tests.daemon.chaos --kills 100 --readings 50000
"""

import argparse
import random
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from monitor.config.modbus_profile import load_profile
from monitor.simulation.signals import create_gas_signal
from tests.readings import START_S
from tests.servers import Daemon, InfluxDb, Mosquitto, Peer, format_mqtt_transformer, wait_until

SIGNAL_NAMES = ("healthy", "T3", "D2", "healthy", "T1", "PD", "D1", "T2", "healthy", "T3")
# Readings dated hours apart are sent in seconds, while timers run on the wall clock. An odd cycle keeps a reminder
# from falling due within seconds of a reading, where their order would be a race.
CYCLE_S = 3 * 3600 + 7 * 60


def generate_readings(reading_count, seed):
    profile, step_count = load_profile("vaisala-opt100"), reading_count // len(SIGNAL_NAMES)
    generator = random.Random(seed)
    signals = [
        create_gas_signal(kind, profile, seed=index, onset_s=generator.uniform(0.5, 0.95) * step_count * CYCLE_S)
        for index, kind in enumerate(SIGNAL_NAMES)
    ]
    return [
        (f"T{index}", {"time": START_S - (step_count - step) * CYCLE_S, **gas_signal(step * CYCLE_S)})
        for step in range(step_count)
        for index, gas_signal in enumerate(signals)
    ]


def inject_failures(daemon, servers, kill_count, generator, progress):
    stopped_servers = set()
    for kill_index in range(kill_count):
        time.sleep(generator.uniform(0.1, 1.6))  # some kills hit the start-up
        if generator.random() < 0.25:
            server = generator.choice(servers)
            server.start() if server in stopped_servers else server.stop()
            stopped_servers ^= {server}
        daemon.kill()
        daemon.spawn_process()
        progress[0] = (kill_index + 1) / kill_count
    for server in stopped_servers:
        server.start()


def run_scenario(directory, readings, kill_count, seed):
    """Return the readings in InfluxDB, and each transformer's de-duplicated alerts in their order of arrival."""
    with ExitStack() as stack:
        broker, influx = (
            stack.enter_context(Mosquitto(directory / "broker")),
            stack.enter_context(InfluxDb(directory / "db")),
        )
        scada_client = stack.enter_context(Peer(broker.port, "dga/+/+/alert", "dga/+/status"))
        transformers = "".join(format_mqtt_transformer(f"T{index}") for index in range(len(SIGNAL_NAMES)))
        daemon = stack.enter_context(Daemon(directory / "site", broker.toml + influx.format_toml() + transformers))
        scada_client.wait_until_online()
        progress = [0.0 if kill_count else 1.0]
        failure_thread = threading.Thread(
            target=inject_failures, args=[daemon, [broker, influx], kill_count, random.Random(seed), progress]
        )
        failure_thread.start()
        for start in range(0, len(readings), 50):
            wait_until(lambda start=start: start <= (progress[0] + 1 / (kill_count + 1)) * len(readings), 120)
            wait_until(scada_client.client.is_connected, 300)
            scada_client.publish_messages(
                [(f"sensors/{asset}", payload) for asset, payload in readings[start : start + 50]]
            )
            time.sleep(0.8 * kill_count * 50 / len(readings))
        failure_thread.join()
        wait_until(daemon.is_ready)

        def is_delivered():
            health = daemon.get_status().health
            return health.samples >= len(readings) and not any(
                output.backlog for output in health.destinations.values()
            )

        wait_until(is_delivered, 120, 0.2)
        scada_client.publish_payloads(
            "dga/x/end/alert", {"id": "end", "asset": "end"}
        )  # a marker: all earlier alerts arrive before it
        wait_until(lambda: scada_client.get_json_payloads("dga/x/end/alert"))
        alerts = {event["id"]: event for event in scada_client.get_json_payloads("dga/north/+/alert")}
        points = influx.run_query("SELECT * FROM dga_gas")
        assert {point["id"] for point in influx.run_query("SELECT id FROM dga_alarm")} == alerts.keys()
    events = sorted(({**event, "configuration": ""} for event in alerts.values()), key=lambda event: event["asset"])
    return {(point["asset"], point["time"] // 10**9, point["h2"]) for point in points}, events


def compare_with_control(directory, reading_count, kill_count, seed):
    readings = generate_readings(reading_count, seed)
    _, control_events = run_scenario(directory / "control", readings, 0, seed)
    stored_readings, events = run_scenario(directory / "chaos", readings, kill_count, seed)
    lost_readings = {(asset, payload["time"], payload["h2"]) for asset, payload in readings} - stored_readings
    return {
        "readings": len(readings),
        "lost": len(lost_readings),
        "events": len(events),
        "same_events": events == control_events,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("kills", 100), ("readings", 50_000), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        print(compare_with_control(Path(scratch_directory), args.readings, args.kills, args.seed))
