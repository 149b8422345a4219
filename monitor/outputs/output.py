"""The interface of an output: a destination that is fed from the outbox, in order and at least once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from monitor.alerting.batch_result import BatchResult
from monitor.storage.records import OutboxEntry, RejectedItem
from monitor.transport.sockets import Waker

IDLE_TIMEOUT_S = 10.0


class Output(ABC):
    """A subclass needs `name`, `encode` and `write`; the other methods are optional.

    `encode` runs on the commit loop's thread. The others run on the output's own thread, and raise UnavailableError
    to be closed and retried. The constructor must not connect: `import` constructs outputs only to encode.
    """

    name: ClassVar[str]  # stored in the outbox rows, so it never changes
    max_batch_items: ClassVar[int] = 100  # per call of `write`, rounded up to a whole entry
    batch_interval_s: ClassVar[float] = 0.0  # delay after a write that emptied the outbox

    def __init__(self) -> None:
        self.waker = Waker()  # woken when an entry for this output is committed
        self.last_progress_s = 0.0  # monotonic; a long `write` updates it to show that it has not stalled

    @abstractmethod
    def encode(self, result: BatchResult) -> Iterable[OutboxEntry]:
        """Return the entries to deliver for `result`. They are committed in the same transaction as its samples."""

    @abstractmethod
    def write(self, payloads: Sequence[bytes]) -> list[RejectedItem]:
        """Block until the destination has confirmed or permanently rejected each payload; return the rejected items."""

    def connect(self) -> bool:
        """Connect unless already connected. Return False to postpone `write`."""
        return True

    def publish_status(self) -> bool:
        """Send changes of the current status, which bypass the outbox, and return whether there were any."""
        return False

    def wait_for_work(self) -> None:
        """Block on `waker` for a bounded time. Override it to keep a connection alive meanwhile."""
        self.waker.wait(IDLE_TIMEOUT_S)

    def close(self, *, graceful: bool) -> None:  # noqa: B027 (optional)
        """Close the connection. `graceful` is True on shutdown, and False after an error."""
