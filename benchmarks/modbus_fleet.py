"""Missed polls and CPU usage of the daemon on a fleet of simulated OPT100 monitors, a tenth of which have failed.

Another process serves the monitors. Half of the failed ones refuse connections, and half never respond.
"""

import multiprocessing
import resource
import time

from benchmarks.harness import format_modbus_transformer_toml, read_resource_usage, start_testbed
from benchmarks.workloads import scale_count
from monitor.config.modbus_profile import load_profile
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from monitor.simulation.signals import create_gas_signal

_PROFILE_NAME = "vaisala-opt100"
_POLL_INTERVAL_S = 5
_ANALYSIS_CYCLE_S = 60


def _is_failed(monitor_index):
    return monitor_index % 10 == 9


def _serve_monitors(monitor_count, pipe):
    """Send the monitors' ports through `pipe`, then serve them until `pipe` receives a message."""
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    profile = load_profile(_PROFILE_NAME)
    with Simulation() as simulation:
        signals = [create_gas_signal("healthy", profile, seed=seed) for seed in range(monitor_count)]
        monitors = [SimulatedMonitor(profile, signal, cycle_s=_ANALYSIS_CYCLE_S) for signal in signals]
        servers = [simulation.start_server(monitor) for monitor in monitors]
        for index in filter(_is_failed, range(monitor_count)):
            monitors[index].fault = "silent"
            if index % 20 == 19:
                servers[index].stop()
        pipe.send([server.link.port for server in servers])
        pipe.recv()


def _measure_polling(monitor_count, expected_poll_count):
    parent_pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.Process(target=_serve_monitors, args=(monitor_count, child_pipe), daemon=True).start()
    child_pipe.close()  # so that recv() raises EOFError if the child process fails
    toml = "".join(
        format_modbus_transformer_toml(index, port, _PROFILE_NAME, _POLL_INTERVAL_S)
        for index, port in enumerate(parent_pipe.recv())
    )
    duration_s = expected_poll_count * _POLL_INTERVAL_S  # the first polls are spread over one interval
    with start_testbed() as testbed:
        daemon = testbed.start_daemon(0, toml)
        usage_before = read_resource_usage(daemon)
        time.sleep(duration_s)
        usage_after, health_by_asset = read_resource_usage(daemon), daemon.get_status().health.assets
    parent_pipe.send("stop")
    missed_poll_count = sum(
        health.poll_failures + max(expected_poll_count - health.polls, 0)
        for name, health in health_by_asset.items()
        if not _is_failed(int(name))
    )
    return {
        "missed_poll_count": missed_poll_count,
        "core_percent": round(100 * (usage_after.cpu_s - usage_before.cpu_s) / duration_s, 1),
        "peak_mb": round(usage_after.peak_resident_mb),
    }


def run_benchmark(scale):
    """Yield (label, result) pairs for a small and a large fleet."""
    for monitor_count in sorted({scale_count(count, scale, 20) for count in (50, 500)}):
        result = _measure_polling(monitor_count, scale_count(13, scale))
        yield f"{monitor_count} monitors, polled every {_POLL_INTERVAL_S} s", result
