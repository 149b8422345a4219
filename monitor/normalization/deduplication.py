"""Separates new samples from redelivered messages and repeated polls."""

import math
from collections import defaultdict
from typing import Protocol

from msgspec.structs import replace

from monitor.domain.quantities import COMPOSITE, GASES, QUANTITIES
from monitor.domain.samples import Quality, Sample, SampleOrigin
from monitor.domain.timestamps import HOUR_S
from monitor.domain.transformer import Transformer

DEFAULT_CYCLE_S = HOUR_S
# Further quantities for a time that already has a sample are stored as another sample, this much later.
SUPPLEMENT_OFFSET_S = 0.001
GAS_COLUMNS = (*range(len(GASES)), COMPOSITE)

type _SeriesKey = tuple[str, SampleOrigin]


class ConflictError(Exception):
    """A sample with other values is already stored for this time."""


class SampleLookup(Protocol):
    def read_newest_sample(self, asset: str, source: SampleOrigin = ..., until_s: float = ...) -> Sample | None: ...


def has_gas(sample: Sample) -> bool:
    return not all(math.isnan(sample.values[column]) for column in GAS_COLUMNS)


class SampleDeduplicator:
    """Compares each sample with those in `store`, and with those that it has passed but that are not yet committed."""

    def __init__(self, store: SampleLookup, transformers: list[Transformer]) -> None:
        self._store = store
        self._cycles_s = {transformer.name: transformer.cycle_s or DEFAULT_CYCLE_S for transformer in transformers}
        self._newest_times_s: dict[_SeriesKey, float] = {}
        # By asset, then by the measured columns: a source may spread its quantities over several messages.
        self._last_polls: dict[str, dict[tuple[int, ...], Sample]] = {}
        self._uncommitted_samples: dict[_SeriesKey, dict[float, Sample]] = defaultdict(dict)  # then by time

    def filter_sample(self, sample: Sample) -> Sample | None:
        """Return the sample to store, which the caller must commit, or None for a duplicate. Raises ConflictError."""
        series, time_s = (sample.asset, sample.source), sample.time_s
        if not sample.has_source_time and self._is_repeated_poll(sample):
            return None
        newest_time_s = self._newest_times_s.get(series)
        if newest_time_s is None:
            newest_sample = self._store.read_newest_sample(*series)
            newest_time_s = self._newest_times_s[series] = newest_sample.time_s if newest_sample else -math.inf
        uncommitted_samples = self._uncommitted_samples[series]
        if time_s > newest_time_s:
            self._newest_times_s[series] = time_s
        else:
            stored_sample = uncommitted_samples.get(time_s) or self._store.read_newest_sample(*series, time_s)
            if stored_sample and stored_sample.time_s == time_s:
                return self._resolve_time_collision(sample, stored_sample)
        uncommitted_samples[time_s] = sample
        return sample

    def mark_committed(self) -> None:
        """Record that every sample passed so far is now in the store."""
        self._uncommitted_samples.clear()

    def _resolve_time_collision(self, sample: Sample, stored_sample: Sample) -> Sample | None:
        new_values = {column: value for column, (value, _) in _get_deduplication_key(sample).items()}
        stored_values = {
            column: value for column in new_values if not math.isnan(value := stored_sample.values[column])
        }
        if not stored_values.items() <= new_values.items():
            raise ConflictError("a sample with other values is already stored for this time")
        if stored_values == new_values:
            return None
        return self.filter_sample(replace(sample, time_s=sample.time_s + SUPPLEMENT_OFFSET_S, has_source_time=True))

    def _is_repeated_poll(self, sample: Sample) -> bool:
        """Return whether `sample` equals the previous one within the monitor's cycle. If not, remember it."""
        if (last_polls := self._last_polls.get(sample.asset)) is None:
            stored_sample = self._store.read_newest_sample(sample.asset, until_s=sample.time_s)
            last_polls = {tuple(_get_deduplication_key(stored_sample)): stored_sample} if stored_sample else {}
            self._last_polls[sample.asset] = last_polls
        key = _get_deduplication_key(sample)
        last_poll = last_polls.get(tuple(key))
        if (
            last_poll
            and abs(sample.time_s - last_poll.time_s) < self._cycles_s[sample.asset]  # abs: the clock may step back
            and _get_deduplication_key(last_poll) == key
        ):
            return True
        last_polls[tuple(key)] = sample
        return False


def _get_deduplication_key(sample: Sample) -> dict[int, tuple[float, bool]]:
    """Return, by column, each measured value and whether the monitor flagged it as unreliable."""
    # Water and temperature are measured continuously. If their drift made a new sample, a single bad gas measurement
    # would be repeated, and so confirm itself.
    columns = GAS_COLUMNS if has_gas(sample) else range(len(QUANTITIES))
    values, quality = sample.values, sample.quality
    return {
        column: (values[column], quality[column] >= Quality.UNRELIABLE)
        for column in columns
        if not math.isnan(values[column])
    }
