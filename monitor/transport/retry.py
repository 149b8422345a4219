"""The retry loop of every worker that connects to a server."""

import threading
import time
from abc import ABC, abstractmethod

import structlog

from monitor.errors import UnavailableError, UserError
from monitor.transport.sockets import Waker

MIN_RETRY_DELAY_S = 0.1
MAX_RETRY_DELAY_S = 5.0
STALL_TIMEOUT_S = 300.0  # much longer than any network timeout

log = structlog.get_logger()


class ReconnectingWorker(ABC):
    """Repeats `run_iteration` until stopped, with exponential backoff after an UnavailableError.

    Any other exception ends the daemon.
    """

    def __init__(self, name: str, waker: Waker) -> None:
        self.name = name
        self.last_error: str | None = None  # None while the server is reachable
        self.failing_since_s = 0.0  # monotonic
        self.waker = waker
        self.stop_event = threading.Event()
        self._last_iteration_s = time.monotonic()

    @abstractmethod
    def run_iteration(self) -> bool:
        """Connect if necessary, do a bounded amount of work, and return whether there was any."""

    @abstractmethod
    def wait_for_work(self) -> None:
        """Block until there may be work, for a bounded time."""

    @abstractmethod
    def disconnect(self, *, graceful: bool) -> None:
        """Close the connection. `graceful` is True on shutdown, and False after an error."""

    def run(self) -> None:
        retry_delay_s = MIN_RETRY_DELAY_S
        while not self.stop_event.is_set():
            self._last_iteration_s = time.monotonic()
            try:
                had_work = self.run_iteration()
                if self.last_error is not None:
                    log.info("server available again", worker=self.name)
                self.last_error, retry_delay_s = None, MIN_RETRY_DELAY_S
                if not had_work and not self.stop_event.is_set():  # the iteration may have consumed the wake-up
                    self.wait_for_work()
            except (UnavailableError, UserError) as error:  # UserError: a secret file is being replaced
                if self.last_error is None:
                    self.failing_since_s = time.monotonic()
                    log.warning("server unavailable; retrying", worker=self.name, cause=str(error))
                self.last_error = str(error)
                self.disconnect(graceful=False)
                self.stop_event.wait(retry_delay_s)
                retry_delay_s = min(2 * retry_delay_s, MAX_RETRY_DELAY_S)
        self.disconnect(graceful=True)
        self.waker.close()

    def stop(self) -> None:
        self.stop_event.set()
        self.waker.wake()

    def is_alive(self) -> bool:
        return time.monotonic() - self._last_iteration_s < STALL_TIMEOUT_S
