"""The interface of everything that the daemon runs on a thread of its own."""

from typing import Protocol


class Worker(Protocol):
    def run(self) -> None:
        """Work until `stop` is called. Returning early or raising ends the daemon.

        If `stop` was called first, release the resources and return at once.
        """

    def stop(self) -> None:
        """Make `run` return soon. Called from another thread."""

    def is_alive(self) -> bool:
        """Return False if the work has stalled, which stops the watchdog notifications. Called from another thread."""
