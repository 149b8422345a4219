"""Conditions that report a one-off incident, and stay active for a fixed duration, across restarts too."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from monitor.daemon.pipeline import Pipeline
from monitor.domain.events import Condition
from monitor.storage.reader import StoreReader

_METADATA_KEY = "incidents"


class _TimedCondition(NamedTuple):
    condition: Condition
    duration_s: float

    def has_expired(self, now_s: float) -> bool:
        return abs(now_s - self.condition.time_s) >= self.duration_s  # abs: the clock may have been set back


class TimedConditions:
    """For the commit loop's thread only."""

    def __init__(self, store: StoreReader, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._pipeline = pipeline
        self._clock = clock
        entries = msgspec.json.decode(store.read_metadata(_METADATA_KEY) or b"[]", type=list[_TimedCondition])
        self._entries = {(entry.condition.asset, entry.condition.name): entry for entry in entries}

    def raise_condition(self, condition: Condition, duration_s: float) -> None:
        """Activate `condition` for `duration_s`, or restart its timer."""
        self._entries[condition.asset, condition.name] = _TimedCondition(condition, duration_s)
        self._save_entries()
        self._pipeline.process_items([condition])

    def clear_expired_conditions(self) -> None:
        now_s = self._clock()
        for key in [key for key, entry in self._entries.items() if entry.has_expired(now_s)]:
            condition = self._entries.pop(key).condition
            self._save_entries()
            if condition.asset in self._pipeline.assets:
                self._pipeline.process_items([msgspec.structs.replace(condition, time_s=now_s, active=False)])

    def _save_entries(self) -> None:
        self._pipeline.changes.metadata[_METADATA_KEY] = msgspec.json.encode(list(self._entries.values()))
