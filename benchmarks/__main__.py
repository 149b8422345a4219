"""Run all benchmarks, which takes about 30 minutes, or only the named ones."""

import argparse
import importlib
import json
import os

lazy from benchmarks import swarm

BENCHMARK_NAMES = ("burst", "latency", "modbus_fleet", "endurance", "commands", "batch", "scada", "swarm")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", choices=BENCHMARK_NAMES, help="the benchmarks to run")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply workload sizes by this; 0.01 checks that the benchmarks run"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error(f"--scale must be above 0 and at most 1, got {arguments.scale}")
    return arguments


def run_benchmark(name, scale):
    """Return the (label, result) pairs of the benchmark `name`, with its workload multiplied by `scale`."""
    if name == "swarm":  # has a fixed size
        return swarm.measure_iteration_rates().items()
    return importlib.import_module(f"benchmarks.{name}").run_benchmark(scale)


def main():
    arguments = parse_arguments()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the command; must be set before numpy is imported
    for name in arguments.names or BENCHMARK_NAMES:
        print(name, flush=True)
        for label, result in run_benchmark(name, arguments.scale):
            print(f"  {label}: {json.dumps(result)}", flush=True)


if __name__ == "__main__":
    main()
