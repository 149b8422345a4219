"""Polls every Modbus monitor on its schedule, in one event loop with one task per bus."""

import asyncio
import contextlib
import heapq
import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from monitor.acquisition.modbus.bus import Bus
from monitor.acquisition.modbus.connection import ignore_frame_errors
from monitor.acquisition.modbus.device_poller import DevicePoller, EmitCallback
from monitor.acquisition.source import Source, SourceContext
from monitor.config.modbus import LinkSettings, ModbusSource
from monitor.transport.async_worker import AsyncWorker

_STAGGER_S = 0.01  # between the first polls of successive monitors, to spread the load
_HEARTBEAT_INTERVAL_S = 5.0
_UNRESPONSIVE_TIME_FRACTION = 0.25  # of a bus's time, for all its unresponsive monitors together


class _ScheduledPoll(NamedTuple):
    due_s: float  # monotonic
    poller_index: int


class ModbusPoller(AsyncWorker, Source):
    """Polls `sources`, keyed by asset.

    `emit` receives each sample and condition on the thread of `run`. `clock` supplies their timestamps; the schedule
    uses the monotonic clock.
    """

    def __init__(
        self, sources: Mapping[str, ModbusSource], emit: EmitCallback, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__()
        self._buses = {link: Bus(link) for link in {source.link for source in sources.values()}}
        self._device_pollers = [
            DevicePoller(asset, source, self._buses[source.link], emit, clock) for asset, source in sources.items()
        ]

    def get_condition_names(self) -> dict[str, set[str]]:
        """Return the names of the link, identity and device conditions, by asset."""
        return {poller.asset: poller.get_condition_names() for poller in self._device_pollers}

    def get_poll_counters(self) -> dict[str, dict[str, int]]:
        """Return `polls`, `poll_failures` and `polls_skipped` (for lack of bus time), by asset."""
        return {poller.asset: dict(poller.counters) for poller in self._device_pollers}

    async def run_async(self) -> None:
        """Poll until `stop` is called, or until the task of a bus fails; then raise that task's exception."""
        asyncio.get_running_loop().set_exception_handler(ignore_frame_errors)
        tasks = [
            asyncio.create_task(self._poll_bus(self._buses[link], schedule))
            for link, schedule in self._create_schedules().items()
        ]
        for task in tasks:
            task.add_done_callback(lambda _: self.stop())

        async for _ in self.iterate_heartbeats(_HEARTBEAT_INTERVAL_S):
            pass
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):  # not a CancelledError
                raise result

    def _create_schedules(self) -> dict[LinkSettings, list[_ScheduledPoll]]:
        """Return a heap of first polls for each bus."""
        schedules: dict[LinkSettings, list[_ScheduledPoll]] = {link: [] for link in self._buses}
        start_s = time.monotonic()
        for index, poller in enumerate(self._device_pollers):
            delay_s = (index * _STAGGER_S) % poller.source.poll_seconds
            heapq.heappush(schedules[poller.source.link], _ScheduledPoll(start_s + delay_s, index))
        return schedules

    async def _poll_bus(self, bus: Bus, schedule: list[_ScheduledPoll]) -> None:
        """Poll the monitors on `bus`, earliest due time first, until cancelled."""
        unresponsive_indices: set[int] = set()
        with contextlib.closing(bus):
            while True:
                due_s, index = schedule[0]
                poller = self._device_pollers[index]
                await asyncio.sleep(due_s - time.monotonic())
                start_s = time.monotonic()
                await poller.poll_monitor()
                end_s = time.monotonic()

                backoff_s = 0.0
                if poller.reader.is_responding:
                    unresponsive_indices.discard(index)
                else:
                    unresponsive_indices.add(index)
                    if len(unresponsive_indices) < len(schedule):  # leave bus time for the responding monitors
                        attempt_s = min(end_s - start_s, 2 * poller.source.timeout_s)
                        backoff_s = attempt_s * (len(unresponsive_indices) / _UNRESPONSIVE_TIME_FRACTION - 1)

                # The schedule keeps its phase. Polls that are overdue by a whole period are skipped.
                period_s = poller.source.poll_seconds
                skipped_count = max(0, math.floor((end_s + backoff_s - due_s) / period_s) - 1)
                poller.counters["polls_skipped"] += skipped_count
                heapq.heapreplace(schedule, _ScheduledPoll(due_s + (skipped_count + 1) * period_s, index))


def create_modbus_source(context: SourceContext) -> ModbusPoller:
    """Return the poller for every `modbus` table in `context.config`."""
    return ModbusPoller(
        context.config.modbus_sources, lambda item: context.sink.submit_items([item]), context.status_cache.clock
    )
