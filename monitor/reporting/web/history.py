"""Read access to one transformer's samples, events and audit entries, in a state database or in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import override

import numpy as np
from msgspec.structs import astuple

from monitor.domain.arrays import SampleColumns
from monitor.domain.events import AlarmEvent, AuditEntry
from monitor.domain.samples import Quality, SampleOrigin
from monitor.domain.timestamps import YEAR_S
from monitor.inference.diagnosis.limits import FAULT_INDICATORS
from monitor.storage.reader import StoreReader

_MAX_GAP_S = 20 * YEAR_S  # samples before a longer gap are assumed to come from a clock that was not set


class AssetHistory(ABC):
    """All times are Unix seconds, all ranges are inclusive, and all results are in time order."""

    @abstractmethod
    def read_sample_chunks(self, origin: SampleOrigin, since_s: float, until_s: float) -> Iterable[SampleColumns]:
        """Return the samples from `origin` between `since_s` and `until_s`, with assessed quality."""

    @abstractmethod
    def find_last_time(self, origin: SampleOrigin, until_s: float) -> float:
        """Return the time of the last sample from `origin` up to `until_s`, or -inf if there is none."""

    @abstractmethod
    def read_events(self) -> Iterable[AlarmEvent]: ...

    @abstractmethod
    def read_audit_entries(self) -> Iterable[AuditEntry]: ...

    def read_samples(self, origin: SampleOrigin, since_s: float, until_s: float) -> SampleColumns | None:
        """Return the samples from `origin` between `since_s` and `until_s`, or None if there are none."""
        chunks = [astuple(chunk) for chunk in self.read_sample_chunks(origin, since_s, until_s)]
        return SampleColumns(*map(np.concatenate, zip(*chunks, strict=True))) if chunks else None

    def read_usable_samples(
        self, origin: SampleOrigin, since_s: float = -inf, until_s: float = inf
    ) -> SampleColumns | None:
        """Like `read_samples`, but only the samples that have a usable value of a fault indicator."""
        if not (samples := self.read_samples(origin, since_s, until_s)):
            return None
        is_usable = (samples.quality[:, FAULT_INDICATORS] < Quality.MISSING).any(axis=1)
        return SampleColumns(*(column[is_usable] for column in astuple(samples))) if is_usable.any() else None

    def find_first_time(self, origin: SampleOrigin, until_s: float) -> float:
        """Return the time of the first sample from `origin` up to `until_s`, or inf if there is none.

        The search runs backwards in decreasing steps, so that it stops at a gap of _MAX_GAP_S.
        """
        first_s, step_s = self.find_last_time(origin, until_s), YEAR_S
        if first_s == -inf:
            return inf
        while step_s >= 0.5:
            earlier_s = self.find_last_time(origin, first_s - step_s)
            if first_s - earlier_s < _MAX_GAP_S:
                first_s = earlier_s
            else:
                step_s /= 2
        return first_s


class StoredHistory(AssetHistory):
    """The history of `asset` in a site's state database."""

    def __init__(self, store: StoreReader, asset: str) -> None:
        self._store = store
        self._asset = asset

    @override
    def read_sample_chunks(self, origin: SampleOrigin, since_s: float, until_s: float) -> Iterable[SampleColumns]:
        return self._store.read_sample_chunks(self._asset, origin, since_s, until_s)

    @override
    def find_last_time(self, origin: SampleOrigin, until_s: float) -> float:
        sample = self._store.read_newest_sample(self._asset, origin, until_s)
        return sample.time_s if sample else -inf

    @override
    def read_events(self) -> Iterable[AlarmEvent]:
        return self._store.read_events(self._asset)

    @override
    def read_audit_entries(self) -> Iterable[AuditEntry]:
        return self._store.read_audit_entries(self._asset)


class InMemoryHistory(AssetHistory):
    """The samples of a history file, with the `events` and `audit_entries` that replaying them produced."""

    def __init__(
        self,
        samples_by_origin: Mapping[SampleOrigin, SampleColumns],
        events: Sequence[AlarmEvent] = (),
        audit_entries: Sequence[AuditEntry] = (),
    ) -> None:
        self._samples_by_origin = samples_by_origin
        self._events = events
        self._audit_entries = audit_entries

    @override
    def read_sample_chunks(self, origin: SampleOrigin, since_s: float, until_s: float) -> Iterator[SampleColumns]:
        if samples := self._samples_by_origin.get(origin):
            rows = slice(samples.time_s.searchsorted(since_s), samples.time_s.searchsorted(until_s, "right"))
            if rows.start < rows.stop:
                yield SampleColumns(*(column[rows] for column in astuple(samples)))

    @override
    def find_last_time(self, origin: SampleOrigin, until_s: float) -> float:
        return next((float(chunk.time_s[-1]) for chunk in self.read_sample_chunks(origin, -inf, until_s)), -inf)

    @override
    def read_events(self) -> Iterable[AlarmEvent]:
        return self._events

    @override
    def read_audit_entries(self) -> Iterable[AuditEntry]:
        return self._audit_entries
