"""The demo's substation: three gassing scenarios, an accelerated clock and an embedded MQTT broker."""

import asyncio
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

lazy from amqtt.broker import Broker  # only in the `demo` extra

from monitor.config.modbus_profile import Profile
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Sample
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.simulation.signals import GasSignal, create_gas_signal

PROFILE_NAME = "vaisala-opt100"
_CLOCK_SPEED_FACTOR = HOUR_S  # one hourly measurement per real second
_HISTORY_DURATION_S = 21 * DAY_S
_BROKER_SHUTDOWN_TIMEOUT_S = 10


class Scenario(NamedTuple):
    """The gassing of one transformer in the demo."""

    asset: str
    signal_name: str
    onset_s: float  # simulated time since the start of the demo
    rate_factor: float  # scales the signal's rates, which are high to suit commissioning


SCENARIOS = (
    Scenario("TX-A", "healthy", 0, 0),
    Scenario("TX-B", "overheating", 0, 0.1),
    Scenario("TX-C", "arcing", 10 * HOUR_S, 0.25),
)


def create_accelerated_clock() -> Callable[[], float]:
    """Return a Unix-time clock that starts at the current hour, and advances one hour per second."""
    start_s, monotonic_start_s = math.floor(time.time() / HOUR_S) * HOUR_S, time.monotonic()
    return lambda: start_s + _CLOCK_SPEED_FACTOR * (time.monotonic() - monotonic_start_s)


def create_scenario_signal(scenario: Scenario, profile: Profile) -> GasSignal:
    """Return the signal of `scenario`, for the quantities and the noise of `profile`."""
    seed = SCENARIOS.index(scenario)
    healthy_signal = create_gas_signal("healthy", profile, seed=seed)
    fault_signal = create_gas_signal(scenario.signal_name, profile, seed=seed, onset_s=scenario.onset_s)

    def interpolate_values(elapsed_s: float) -> dict[str, float]:
        fault_values = fault_signal(elapsed_s)
        return {
            name: round(healthy_value + scenario.rate_factor * (fault_values[name] - healthy_value), 1)
            for name, healthy_value in healthy_signal(elapsed_s).items()
        }

    return interpolate_values


def generate_history(scenario: Scenario, profile: Profile, start_s: float) -> list[Sample]:
    """Return the hourly samples of `scenario` for the three fault-free weeks before the Unix time `start_s`."""
    gas_signal = create_scenario_signal(scenario, profile)
    samples = []
    for elapsed_s in range(-int(_HISTORY_DURATION_S), 0, int(HOUR_S)):
        values = gas_signal(elapsed_s)
        samples.append(
            Sample(scenario.asset, start_s + elapsed_s, tuple(values.get(name, math.nan) for name in QUANTITIES))
        )
    return samples


def find_free_port(preferred_port: int = 0) -> int:
    """Return `preferred_port` if it is free on loopback, and otherwise an ephemeral port."""
    with socket.socket() as test_socket:
        test_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            test_socket.bind(("127.0.0.1", preferred_port))
        except OSError:
            test_socket.bind(("127.0.0.1", 0))
        return int(test_socket.getsockname()[1])


@contextmanager
def run_embedded_broker() -> Iterator[int]:
    """Run an MQTT 3.1.1 broker on loopback in a background thread, and yield its port."""
    port, loop = find_free_port(), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start_broker() -> Broker:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        await broker.start()
        return broker

    broker = asyncio.run_coroutine_threadsafe(start_broker(), loop).result()
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_BROKER_SHUTDOWN_TIMEOUT_S)
