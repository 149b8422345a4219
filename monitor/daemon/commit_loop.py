"""The daemon's only writer: dequeues items, runs the pipeline, commits, and then notifies the other threads."""

import queue
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

import structlog

from monitor.daemon.pipeline import Pipeline, PipelineItem
from monitor.errors import UserError
from monitor.outputs.output import Output
from monitor.storage.records import Changes, get_backlog_key
from monitor.storage.state_directory import StateDirectory, is_corruption
from monitor.storage.status_cache import StatusCache
from monitor.storage.writer import Store

TARGET_ITEMS_PER_COMMIT = 2000  # a submission is never split, so a commit may be larger
# While the database is not writable, results are held in memory, unacknowledged. Above this count the daemon exits.
MAX_UNCOMMITTED_RECORDS = 200_000
WRITE_RETRY_INTERVAL_S = 1.0
_NO_CHANGES = Changes()

type Callback = Callable[[], None]

log = structlog.get_logger()


class CommitLoop:
    """The `submit_…` methods are thread-safe. The others belong to the thread that calls `run_iteration`."""

    def __init__(
        self,
        state_directory: StateDirectory,
        store: Store,
        pipeline: Pipeline,
        status_cache: StatusCache,
        outputs: Sequence[Output],
    ) -> None:
        self.counters = store.read_counters()  # as committed
        self.write_error: str | None = None
        self.observers: list[Callable[[Changes], None]] = []  # called after each commit attempt
        self._state_directory = state_directory
        self._store = store
        self._pipeline = pipeline
        self._status_cache = status_cache
        self._output_wakers = {output.name: output.waker for output in outputs}
        self._queue: queue.SimpleQueue[tuple[Sequence[PipelineItem] | Callback, Callback | None]] = queue.SimpleQueue()
        self._uncommitted_changes: list[Changes] = []
        self._commit_callbacks: list[Callback] = []
        self._next_retry_s = 0.0  # monotonic

    def submit_items(self, items: Sequence[PipelineItem], on_commit: Callback | None = None) -> None:
        """Queue `items`, and call `on_commit` once they are durable. Also safe in a signal handler."""
        self._queue.put((items, on_commit))

    def submit_call[T](self, function: Callable[[], T]) -> Future[T]:
        """Run `function` on the loop's thread. The future completes once its changes are committed."""
        future: Future[T] = Future()

        def call_function() -> None:
            try:
                result = function()
            except (UserError, sqlite3.OperationalError) as error:
                future.set_exception(error)
            else:
                self._commit_callbacks.append(lambda: future.set_result(result))

        self._queue.put((call_function, None))
        return future

    def submit_error(self, error: Exception) -> None:
        """Raise `error` on the loop's thread, which ends the daemon."""

        def raise_error() -> None:
            raise error

        self._queue.put((raise_error, None))

    def run_iteration(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for work, then process and commit one batch."""
        items, call = self._dequeue_batch(timeout_s)
        self._pipeline.process_items(items)
        if call:
            call()
        self.commit_changes()

    def drain_queue(self) -> None:
        """Process and commit everything that is queued now."""
        for _ in range(self._queue.qsize() + 1):
            self.run_iteration(0)

    def get_backlog(self, output_name: str) -> int:
        """Return the number of undelivered items of an output."""
        return self.counters[get_backlog_key(output_name)]

    def commit_changes(self) -> None:
        """Write the pipeline's pending changes, publish the new statuses, and acknowledge what is durable."""
        changes, statuses = self._pipeline.pop_changes()
        if changes != _NO_CHANGES:
            self._uncommitted_changes.append(changes)
        written_changes = self._write_changes()
        if statuses:  # even if the write failed: an arc must still be visible
            self._status_cache.update_statuses(statuses, {event.asset for event in changes.events})
        for written in written_changes:
            counters = self.counters.copy()  # replaced whole, so that other threads never see half a commit
            counters.update(written.counter_increments)
            self.counters = counters
            for output_name in {output_name for output_name, _ in written.outbox_entries}:
                self._output_wakers[output_name].wake()
        if not self._uncommitted_changes:
            self._pipeline.deduplicator.mark_committed()
            callbacks, self._commit_callbacks = self._commit_callbacks, []
            for callback in callbacks:
                callback()
        for observer in self.observers:
            observer(changes)

    def _dequeue_batch(self, timeout_s: float) -> tuple[list[PipelineItem], Callback | None]:
        """Return queued items, and the call that follows them in the queue, if any."""
        items: list[PipelineItem] = []
        with suppress(queue.Empty):
            while len(items) < TARGET_ITEMS_PER_COMMIT:
                submission, on_commit = self._queue.get(timeout=max(timeout_s, 0))
                if callable(submission):
                    return items, submission
                items += submission
                if on_commit:
                    self._commit_callbacks.append(on_commit)
                timeout_s = 0
        return items, None

    def _write_changes(self) -> list[Changes]:
        """Try to write all uncommitted changes in one transaction, and return those that were written."""
        if not self._uncommitted_changes or time.monotonic() < self._next_retry_s:
            return []
        try:
            self._store.commit_changes(self._uncommitted_changes)
        except sqlite3.DatabaseError as error:
            record_count = sum(1 + len(changes.samples) + len(changes.rejects) for changes in self._uncommitted_changes)
            if is_corruption(error) or record_count > MAX_UNCOMMITTED_RECORDS:
                raise
            self._schedule_retry(error)
            return []
        self.write_error = None
        written_changes, self._uncommitted_changes = self._uncommitted_changes, []
        return written_changes

    def _schedule_retry(self, error: sqlite3.DatabaseError) -> None:
        if self.write_error is None:
            log.error("cannot write to the state database; holding results in memory", cause=str(error))
        self.write_error, self._next_retry_s = str(error), time.monotonic() + WRITE_RETRY_INTERVAL_S
        first_changes, *later_changes = self._uncommitted_changes
        for changes in later_changes:  # keep only each transformer's latest state, to bound the memory
            first_changes.engine_states |= changes.engine_states
            changes.engine_states = {}
        self._state_directory.delete_reserve_file()
