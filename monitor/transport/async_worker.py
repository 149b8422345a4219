"""The base class of a Worker whose thread runs an asyncio event loop."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

_STALL_TIMEOUT_S = 30.0


class AsyncWorker(ABC):
    def __init__(self) -> None:
        self._last_heartbeat_s = time.monotonic()
        self._is_stopping = False
        self._wake_loop: Callable[[], object] = lambda: None

    @abstractmethod
    async def run_async(self) -> None:
        """Start the work, consume `iterate_heartbeats` until it ends, and then clean up."""

    def run(self) -> None:
        try:
            asyncio.run(self.run_async())
        finally:
            self._last_heartbeat_s = -math.inf

    async def iterate_heartbeats(self, interval_s: float) -> AsyncIterator[float]:
        """Yield the monotonic time every `interval_s` until `stop` is called. `is_alive` depends on these yields."""
        loop, stop_event = asyncio.get_running_loop(), asyncio.Event()
        self._wake_loop = lambda: loop.call_soon_threadsafe(stop_event.set)
        while not self._is_stopping:
            self._last_heartbeat_s = time.monotonic()
            yield self._last_heartbeat_s
            with suppress(TimeoutError):
                await asyncio.wait_for(stop_event.wait(), interval_s)

    def stop(self) -> None:
        self._is_stopping = True
        with suppress(RuntimeError):  # the event loop is already closed
            self._wake_loop()

    def is_alive(self) -> bool:
        return time.monotonic() - self._last_heartbeat_s < _STALL_TIMEOUT_S
