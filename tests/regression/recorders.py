"""Records the product's outputs through its public interfaces, without the fields that hold English.

After an intended change of behaviour, rewrite the recordings with `python -m tests.regression.recorders [NAME ...]`.
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
from compression import zstd
from functools import partial
from pathlib import Path

from tests.servers import (
    COMMAND,
    PUBLIC_DATA_DIRECTORY,
    Daemon,
    InfluxDb,
    Mosquitto,
    Peer,
    format_mqtt_transformer,
    wait_until,
)

RECORDINGS_DIRECTORY = Path(__file__).with_name("recordings")
FLEET_UNITS = ("uk-a", "uk-c", "uk-f", "uk-h", "uk-j", "uk-m")
TEXT_FIELDS = {"message", "action", "reason", "method_reasons", "description"}
RUN_DEPENDENT_FIELDS = {"configuration", "stale_at"}  # they depend on port numbers and on the wall clock
START_S = 1_750_000_000
BASELINE_PPM = {"h2": 12, "ch4": 4, "c2h6": 3, "c2h4": 2, "c2h2": 0, "co": 200, "co2": 1500, "o2": 9000, "n2": 60000}


def remove_fields(value, names=TEXT_FIELDS):
    if isinstance(value, dict):
        return {key: remove_fields(item, names) for key, item in value.items() if key not in names}
    return [remove_fields(item, names) for item in value] if isinstance(value, list) else value


def run_command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def parse_csv(text):
    def parse_cell(cell):
        try:
            return float(cell) if cell[-1:].isdigit() else cell
        except ValueError:
            return cell

    return [{key: parse_cell(cell) for key, cell in row.items()} for row in csv.DictReader(text.splitlines())]


def write_laboratory_file(path):
    """Write 40 transformers with 8 quarterly samples each, with every kind of gas pattern, bound and omission."""
    generator = random.Random(1)
    quantities = [*BASELINE_PPM, "water", "oil_temperature"]
    rows = [["asset", "time", "fluid", *quantities]]
    for asset_index in range(40):
        fluid = generator.choice(["mineral"] * 5 + ["natural-ester", "synthetic-ester", "silicone"])
        levels = {gas: (ppm + 0.5) * 10 ** generator.uniform(-0.5, 1) for gas, ppm in BASELINE_PPM.items()}
        levels |= {"water": generator.uniform(2, 40), "oil_temperature": generator.uniform(20, 80)}
        growth = {gas: generator.choice([1, 1, 1.1, 1.8]) for gas in ("h2", "ch4", "c2h6", "c2h4", "c2h2", "co")}
        for quarter in range(8):
            cells = [round(levels[name] * growth.get(name, 1) ** quarter, 1) for name in quantities]
            cells[:9] = [generator.choices([ppm, "", f"<{ppm}", f">{ppm}"], [60, 2, 1, 1])[0] for ppm in cells[:9]]
            rows.append([f"T{asset_index}", f"{2020 + quarter // 4}-{1 + quarter % 4 * 3:02}-15", fluid, *cells])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def record_fleet_replay(unit, _directory):
    events = parse_json_lines(
        run_command("replay", PUBLIC_DATA_DIRECTORY / "fleet" / f"{unit}.csv", "--format", "jsonl")
    )
    return remove_fields(events, TEXT_FIELDS | {"ppm"})  # the readings themselves may not be redistributed


def record_laboratory_replay(directory):
    path = write_laboratory_file(directory / "laboratory.csv")
    return remove_fields(parse_json_lines(run_command("replay", path, "--source", "lab", "--format", "jsonl")))


def record_diagnosis(output_format, parse_output, directory):
    path = write_laboratory_file(directory / "laboratory.csv")
    return remove_fields(parse_output(run_command("diagnose", path, "--format", output_format)))


def record_points(directory):
    path = directory / "site.toml"
    outputs = 'site = "north"\nstate_dir = "state"\n[sparkplug]\ngroup = "grid"\n[modbus_server]\n'
    path.write_text(outputs + format_mqtt_transformer("T1") + format_mqtt_transformer("T2/B"))
    return remove_fields(parse_csv(run_command("points", "--config", path)), TEXT_FIELDS | {"codes"})


def generate_payloads(increase_ppm_per_hour, seed):
    """Yield 60 hourly payloads, whose gases start to rise after 40 hours."""
    generator = random.Random(seed)
    for hour in range(60):
        gases = {
            gas: round(ppm * generator.uniform(0.98, 1.02) + increase_ppm_per_hour.get(gas, 0) * max(hour - 40, 0), 1)
            for gas, ppm in BASELINE_PPM.items()
        }
        yield {"time": START_S + 3600 * hour, **gases, "water": "<2" if hour % 2 else ">30", "oil_temperature": 55}


def record_daemon_outputs(directory):
    """Record the gas alerts, the retained states and the InfluxDB points of three transformers."""
    faults = {"healthy": {}, "hot": {"h2": 2, "ch4": 4, "c2h4": 9}, "arcing": {"h2": 30, "c2h4": 16, "c2h2": 54}}
    with Mosquitto(directory / "broker") as broker, InfluxDb(directory / "influxdb") as influxdb:
        toml = broker.toml + influxdb.format_toml() + "".join(map(format_mqtt_transformer, faults))
        with Peer(broker.port, "dga/#") as peer, Daemon(directory / "site", toml) as daemon:
            peer.wait_until_online()
            for seed, (asset, increase) in enumerate(faults.items()):
                peer.publish_payloads(f"sensors/{asset}", *generate_payloads(increase, seed))
            wait_until(lambda: json.loads(daemon.get_output("status", "--format", "json"))["health"]["samples"] == 180)
            daemon.stop()
            wait_until(lambda: peer.get_json_payloads("dga/north/status")[-1] == {"online": False})
            records = [{"topic": topic} for topic in sorted({message.topic for message in peer.messages})]
            for asset in faults:
                records += [
                    *peer.get_json_payloads(f"dga/north/{asset}/alert"),
                    peer.get_json_payloads(f"dga/north/{asset}/state")[-1],
                ]
        for measurement in ("dga_gas", "dga_diagnosis", "dga_alarm"):
            records += influxdb.run_query(f"SELECT * FROM {measurement} GROUP BY *")
        records += influxdb.run_query("SHOW FIELD KEYS")
    return remove_fields(records, TEXT_FIELDS | RUN_DEPENDENT_FIELDS)


FLEET_RECORDERS = {f"replay-{unit}": partial(record_fleet_replay, unit) for unit in FLEET_UNITS}
RECORDERS = FLEET_RECORDERS | {
    "replay-laboratory": record_laboratory_replay,
    "diagnose-jsonl": partial(record_diagnosis, "jsonl", parse_json_lines),
    "diagnose-csv": partial(record_diagnosis, "csv", parse_csv),
    "points": record_points,
    "daemon": record_daemon_outputs,
}


def get_recording_path(name):
    return RECORDINGS_DIRECTORY / f"{name}.json.zst"


def read_recording(name):
    return json.loads(zstd.decompress(get_recording_path(name).read_bytes()))


def write_recording(name):
    with tempfile.TemporaryDirectory() as directory:
        records = RECORDERS[name](Path(directory))
    get_recording_path(name).write_bytes(zstd.compress(json.dumps(records).encode(), 19))


if __name__ == "__main__":
    for recording_name in sys.argv[1:] or RECORDERS:
        write_recording(recording_name)
