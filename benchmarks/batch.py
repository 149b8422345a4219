"""Batch diagnosis: the API (CPU time) and the `diagnose` command, on a million samples and on one."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workloads import generate_random_ppm, scale_count, write_laboratory_csv
from monitor import api
from monitor.domain.quantities import TRENDED_GASES
from tests.servers import COMMAND

GAS_OPTIONS = ["--h2", "305", "--ch4", "100", "--c2h6", "33", "--c2h4", "161", "--c2h2", "541"]
_METHODS = (
    api.duval_triangle_1,
    api.duval_triangle_4,
    api.duval_triangle_5,
    api.duval_pentagon_1,
    api.duval_pentagon_2,
    api.rogers,
    api.doernenburg,
    api.iec_60599,
)
# On Linux a child inherits its parent's peak RSS, so a small intermediate process starts and measures the command.
_MEASUREMENT_SCRIPT = """
import os, subprocess, sys, time
start_s = time.monotonic()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(time.monotonic() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


def _measure_cpu_s(function, repeat_count=1):
    start_s = time.process_time()
    for _ in range(repeat_count):
        function()
    return (time.process_time() - start_s) / repeat_count


def _measure_diagnose_command(*arguments):
    command = [sys.executable, "-c", _MEASUREMENT_SCRIPT, *COMMAND, "diagnose", *arguments]
    wall_s, cpu_s, peak_mb = map(float, subprocess.check_output(command).split())
    return {"wall_s": round(wall_s, 2), "cpu_s": round(cpu_s, 2), "peak_mb": round(peak_mb)}


def _measure_api(sample_count):
    columns = dict(zip(TRENDED_GASES, generate_random_ppm(sample_count).T, strict=True))
    single_sample = api.gases(**{name: column[0] for name, column in columns.items()})
    api.diagnose(single_sample)  # loads the model outside the measurements

    def apply_methods():
        ppm = api.gases(**columns)
        return [method(ppm).codes for method in _METHODS]

    yield "API, eight methods, CPU s", round(_measure_cpu_s(apply_methods), 2)
    yield "API, verdict, CPU s", round(_measure_cpu_s(lambda: api.diagnose(api.gases(**columns)).faults), 2)
    single_sample_s = _measure_cpu_s(lambda: api.diagnose(single_sample).summary(0), 200)
    yield "API, verdict of one sample, CPU ms", round(1000 * single_sample_s, 2)


def run_benchmark(scale):
    """Yield (label, result) pairs. Each file is also diagnosed at a tenth of its size, to show how memory grows."""
    sample_count = scale_count(1_000_000, scale, 10)
    yield "samples", sample_count
    yield from _measure_api(sample_count)
    results = [_measure_diagnose_command(*GAS_OPTIONS) for _ in range(5)]
    yield "one sample from options, best of 5", min(results, key=lambda result: result["wall_s"])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "samples.csv")
        for label, is_dated in ("undated", False), ("dated", True):
            write_laboratory_csv(path, sample_count // 10, is_dated=is_dated)
            yield f"{label} file, a tenth, jsonl", _measure_diagnose_command(path, "--format", "jsonl")
            write_laboratory_csv(path, sample_count, is_dated=is_dated)
            for output_format in "table", "csv", "jsonl":
                yield f"{label} file, {output_format}", _measure_diagnose_command(path, "--format", output_format)
