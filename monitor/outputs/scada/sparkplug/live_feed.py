"""Passes new outbox entries to the Sparkplug thread, together with the statuses that resulted from them.

The status cache alone is not enough: it keeps only the last sample of a burst, and may lead or lag the outbox.
"""

import threading
from collections.abc import Callable, Iterable

from monitor.domain.events import AssetStatus
from monitor.storage.records import OutboxEntry
from monitor.storage.status_cache import StatusCache

MAX_LIVE_ITEMS = 2000  # a longer queue would delay current values, so the excess is sent as history
STATUS_TIMEOUT_S = 5.0


class LiveFeed:
    """`offer_entry` and `on_update` run on the commit loop's thread, and the rest on the Sparkplug thread."""

    def __init__(self, status_cache: StatusCache, on_update: Callable[[], None]) -> None:
        self._status_cache = status_cache
        self._on_update = on_update
        self._condition = threading.Condition()
        self._statuses = dict(status_cache.statuses)
        self._changed_statuses: dict[str, AssetStatus] = {}
        self._pending_payloads: list[bytes] = []  # their statuses have not been published yet
        self._ready_payloads: list[bytes] = []
        self._item_count = 0
        self._subscription = status_cache.subscribe_to_changes(self._on_status_change)

    def offer_entry(self, entry: OutboxEntry) -> None:
        """Queue `entry` for live delivery, unless the queue is full."""
        with self._condition:
            if self._item_count < MAX_LIVE_ITEMS:
                self._item_count += entry.item_count
                self._pending_payloads.append(entry.payload)

    def wait_for_statuses(self, payloads: Iterable[bytes]) -> None:
        """Block until none of `payloads` is pending. An entry is in the outbox just before its status is published."""
        payload_set = set(payloads)
        with self._condition:
            self._condition.wait_for(lambda: payload_set.isdisjoint(self._pending_payloads), STATUS_TIMEOUT_S)

    def pop_updates(self, *, all_statuses: bool = False) -> tuple[dict[str, AssetStatus], list[bytes]]:
        """Return the changed statuses, or all of them, and the payloads that led to the changes."""
        with self._condition:
            statuses = dict(self._statuses) if all_statuses else self._changed_statuses
            payloads = self._ready_payloads
            self._changed_statuses, self._ready_payloads, self._item_count = {}, [], 0
        return statuses, payloads

    def _on_status_change(self) -> None:
        statuses = {asset: self._status_cache.statuses[asset] for asset in self._subscription.pop_changed_assets()}
        with self._condition:
            self._statuses |= statuses
            self._changed_statuses |= statuses
            self._ready_payloads += self._pending_payloads
            self._pending_payloads = []
            self._condition.notify_all()
        self._on_update()
