"""A cache that limits the share of CPU time spent on recomputing a transformer's page."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from monitor.domain.events import AssetStatus

MAX_CACHE_ENTRIES = 12
# An entry's time to live, in multiples of the CPU time that computing it took.
CHANGED_STATUS_TTL_FACTOR = 25
UNCHANGED_STATUS_TTL_FACTOR = 1000  # without a new sample, only the clock changes a result


class _CacheEntry(NamedTuple):
    result: Any
    status: AssetStatus
    created_at_s: float  # monotonic
    cpu_time_s: float

    def is_fresh(self, status: AssetStatus) -> bool:
        # Every change to a transformer replaces its status object.
        ttl_factor = UNCHANGED_STATUS_TTL_FACTOR if self.status is status else CHANGED_STATUS_TTL_FACTOR
        return time.monotonic() - self.created_at_s < ttl_factor * self.cpu_time_s


class ResultCache:
    """A least-recently-used cache. Not thread-safe."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _CacheEntry] = OrderedDict()

    def get_or_compute[T](self, status: AssetStatus, key: Hashable, compute_result: Callable[[], T]) -> T:
        """Return the result for `key` and the asset of `status`, calling `compute_result` if it is absent or old."""
        entry = self._entries.pop((status.asset, key), None)
        if entry is None or not entry.is_fresh(status):
            start_cpu_time_s = time.thread_time()
            entry = _CacheEntry(compute_result(), status, time.monotonic(), time.thread_time() - start_cpu_time_s)
        self._entries[status.asset, key] = entry
        if len(self._entries) > MAX_CACHE_ENTRIES:
            self._entries.popitem(last=False)
        result: T = entry.result
        return result
