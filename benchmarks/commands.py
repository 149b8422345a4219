"""Wall time of each command as a whole process, and of the page, on small and large inputs."""

import itertools
import statistics
import subprocess
import time
import urllib.request

from benchmarks.batch import GAS_OPTIONS
from benchmarks.harness import start_testbed
from benchmarks.workloads import (
    format_csv_row,
    generate_random_ppm,
    scale_count,
    write_history_csv,
    write_laboratory_csv,
)
from monitor import api
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES
from tests.servers import COMMAND, find_free_port

_HOURS_IN_FIVE_YEARS = 43_830
_PUBLIC_RECORD_READING_COUNT = 7_936
_SIMULATOR_CONFIG_LINE_COUNT = 4


def _measure_wall_s(*arguments, repeat_count=1):
    """Return the median wall time of `dga-monitor *arguments`."""
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.monotonic()
        command = [*COMMAND, *map(str, arguments)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        durations_s.append(time.monotonic() - start_s)
    return round(statistics.median(durations_s), 2)


def _write_labelled_csv(path, sample_count):
    """Write random samples with the shipped model's most probable fault as the label, and return `path`."""
    ppm = generate_random_ppm(sample_count)[:, : len(FAULT_GASES)]
    diagnosis = api.diagnose(api.gases(**dict(zip(FAULT_GASES, ppm.T, strict=True))))
    with path.open("w") as file:
        file.write(format_csv_row(*FAULT_GASES, "label"))
        for row, fault_index in zip(ppm.tolist(), diagnosis.probabilities.argmax(axis=1), strict=True):
            file.write(format_csv_row(*row, FAULTS[fault_index]))
    return path


def _measure_short_commands(config_options, repeat_count):
    def measure_commands(*commands):
        for command in commands:
            yield f"{command[0]}, s", _measure_wall_s(*command, repeat_count=repeat_count)

    yield from measure_commands(["--help"], ["diagnose", *GAS_OPTIONS])
    yield from measure_commands(*([name, *config_options] for name in ("check", "status", "points")))
    yield from measure_commands(["mark", "T1", "calibrated", *config_options])
    yield "test-alarm, s", _measure_wall_s("test-alarm", "T2", *config_options)
    yield from measure_commands(["ack", "T2", *config_options], ["shelve", "T2", *config_options])


def _measure_simulation(directory):
    config_path = directory / "simulator.toml"
    command = [*COMMAND, "simulate", "--listen", f"127.0.0.1:{find_free_port()}"]
    start_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as simulator:
        try:
            config_path.write_text("".join(itertools.islice(simulator.stdout, _SIMULATOR_CONFIG_LINE_COUNT)))
            yield "simulate, until it listens, s", round(time.monotonic() - start_s, 2)
            yield "probe, s", _measure_wall_s("probe", "--config", config_path, repeat_count=3)
        finally:
            simulator.terminate()
    yield "demo, start and stop, s", round(_measure_wall_s("demo", "--no-browser", "--seconds", 1) - 1, 2)


def _measure_training(directory, scale):
    model_path = directory / "model.json"
    for sample_count in sorted({200, scale_count(2000, scale, 200)}):
        path = _write_labelled_csv(directory / "labelled.csv", sample_count)
        train_s = _measure_wall_s("train", path, "--no-plot", "--output", model_path)
        evaluate_s = _measure_wall_s("evaluate", path, "--model", model_path)
        yield f"{sample_count:,} labelled samples, s", {"train": train_s, "evaluate": evaluate_s}


def _measure_replay(directory, scale):
    path = directory / "history.csv"
    reading_count = scale_count(_PUBLIC_RECORD_READING_COUNT, scale)
    write_history_csv(path, 1, reading_count, cycle_hours=5.5)
    yield f"replay of {reading_count:,} readings 5.5 hours apart, s", _measure_wall_s("replay", path, repeat_count=3)

    reading_count = scale_count(2000, scale)
    for transformer_count in 20, 200:
        write_history_csv(path, transformer_count, reading_count)
        wall_s = _measure_wall_s("replay", path, "--format", "jsonl")
        result = {"wall_s": wall_s, "readings_per_s": round(transformer_count * reading_count / wall_s)}
        yield f"replay of {transformer_count} transformers × {reading_count:,} readings", result

    sample_count = scale_count(20_000, scale)
    write_laboratory_csv(path, sample_count, is_dated=True)
    yield f"replay of {sample_count:,} laboratory samples of random gas, s", _measure_wall_s("replay", path)


def _measure_history_commands(directory, config_options, web_port, scale):
    for asset, hour_count in ("T0", _HOURS_IN_FIVE_YEARS // 10), ("T1", _HOURS_IN_FIVE_YEARS):
        sample_count = scale_count(hour_count, scale)
        path = write_history_csv(directory / "history.csv", 1, sample_count)
        durations_s = {
            "import": _measure_wall_s("import", path, "--asset", asset, *config_options),
            "export": _measure_wall_s("export", "--asset", asset, *config_options),
            "report": _measure_wall_s("report", path),
        }
        start_s = time.monotonic()
        with urllib.request.urlopen(f"http://127.0.0.1:{web_port}/transformer?name={asset}&span=all") as response:
            response.read()
        yield f"{sample_count:,} samples, s", durations_s | {"page": round(time.monotonic() - start_s, 2)}


def run_benchmark(scale):
    """Yield (label, result) pairs for each command, with a daemon of 10 transformers running."""
    with start_testbed() as testbed:
        web_port = find_free_port()
        daemon = testbed.start_daemon(10, f'[web]\nlisten = "127.0.0.1:{web_port}"\n')
        config_options = ["--config", daemon.config]
        yield from _measure_short_commands(config_options, scale_count(7, scale))
        yield from _measure_simulation(testbed.directory)
        yield from _measure_training(testbed.directory, scale)
        yield from _measure_replay(testbed.directory, scale)
        yield from _measure_history_commands(testbed.directory, config_options, web_port, scale)
