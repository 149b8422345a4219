"""Delivers the outbox to one output, in order and at least once."""

import time
from collections.abc import Callable

from monitor.outputs.output import Output
from monitor.storage.reader import StoreReader
from monitor.storage.records import DeliveryReceipt
from monitor.transport.retry import STALL_TIMEOUT_S, ReconnectingWorker


class OutboxDispatcher(ReconnectingWorker):
    """Owns `store`. It only reads: `on_delivered` passes each receipt to the commit loop, which deletes the rows."""

    def __init__(self, output: Output, store: StoreReader, on_delivered: Callable[[DeliveryReceipt], None]) -> None:
        super().__init__(output.name, output.waker)
        self._output = output
        self._store = store
        self._on_delivered = on_delivered
        self._last_sequence = 0

    def run_iteration(self) -> bool:
        output = self._output
        rows = (
            self._store.read_outbox(self.name, self._last_sequence, output.max_batch_items) if output.connect() else []
        )
        if rows:
            sequences, item_counts, payloads = zip(*rows, strict=True)
            rejected_items = output.write(payloads)
            self._last_sequence = sequences[-1]
            self._on_delivered(DeliveryReceipt(self.name, self._last_sequence, sum(item_counts), rejected_items))
            if sum(item_counts) < output.max_batch_items:
                self.stop_event.wait(output.batch_interval_s)
        return output.publish_status() or bool(rows)

    def wait_for_work(self) -> None:
        self._output.wait_for_work()

    def is_alive(self) -> bool:
        return super().is_alive() or time.monotonic() - self._output.last_progress_s < STALL_TIMEOUT_S

    def disconnect(self, *, graceful: bool) -> None:
        self._output.close(graceful=graceful)
        if graceful:
            self._store.close()
