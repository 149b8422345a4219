"""Assembles samples from sources that send each quantity in its own message."""

import math
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from monitor.domain.samples import PartialSample, Sample, pad_quality, pad_values
from monitor.normalization.deduplication import DEFAULT_CYCLE_S, GAS_COLUMNS, has_gas


class SampleAssembler:
    """Holds one pending sample per asset. They are persisted, because their messages have been acknowledged."""

    def __init__(self, saved_state: bytes | None) -> None:
        saved = msgspec.msgpack.decode(saved_state, type=dict[str, PartialSample]) if saved_state else {}
        self._pending = {
            asset: PartialSample(_pad_sample(sample), timeout_s) for asset, (sample, timeout_s) in saved.items()
        }
        self._last_serialized = self._pending.copy()
        self._start_s: float | None = None

    def add_partial_sample(self, partial: PartialSample) -> Iterator[Sample]:
        """Merge `partial` into its asset's pending sample. If it starts a new measurement, yield the previous one."""
        sample, timeout_s = partial
        if pending := self._pending.get(sample.asset):
            age_s = abs((sample.received_s or 0) - (pending.sample.received_s or 0))
            if _starts_new_measurement(pending.sample, partial):
                yield pending.sample
            elif has_gas(pending.sample) or age_s <= timeout_s:
                sample = _merge_samples(pending.sample, sample)
            elif age_s <= DEFAULT_CYCLE_S:  # recent water or temperature: keep the values, but not their timestamp
                sample = _merge_samples(replace(pending.sample, has_source_time=False), sample)
        self._pending[sample.asset] = PartialSample(sample, timeout_s)

    def pop_expired_samples(self, now_s: float) -> Iterator[Sample]:
        """Yield the pending samples whose timeout has passed. One without any gas keeps waiting."""
        self._start_s = self._start_s or now_s  # after a restart, the broker may still hold the remaining values
        for asset, (sample, timeout_s) in list(self._pending.items()):
            waited_s = min(abs(now_s - (sample.received_s or 0)), abs(now_s - self._start_s))
            if waited_s >= timeout_s and has_gas(sample):
                del self._pending[asset]
                yield sample

    def serialize_if_changed(self) -> bytes | None:
        """Return the state for the constructor, or None if it is unchanged since the last call."""
        if self._pending == self._last_serialized:
            return None
        self._last_serialized = self._pending.copy()
        return msgspec.msgpack.encode(self._pending)


def _pad_sample(sample: Sample) -> Sample:
    return replace(sample, values=pad_values(sample.values), quality=pad_quality(sample.quality))


def _starts_new_measurement(pending: Sample, partial: PartialSample) -> bool:
    sample, timeout_s = partial
    value_pairs = [(pending.values[column], sample.values[column]) for column in GAS_COLUMNS]
    overlapping_pairs = [(old, new) for old, new in value_pairs if not math.isnan(old + new)]
    if not (pending.has_source_time and sample.has_source_time):
        return bool(overlapping_pairs)
    if sample.time_s == pending.time_s and all(old == new for old, new in overlapping_pairs):  # possibly redelivered
        return False
    return has_gas(pending) and (bool(overlapping_pairs) or abs(sample.time_s - pending.time_s) > timeout_s)


def _merge_samples(old_sample: Sample, new_sample: Sample) -> Sample:
    column_sources = [old_sample if math.isnan(value) else new_sample for value in new_sample.values]
    base_sample = old_sample if has_gas(old_sample) else new_sample  # a sample is dated by its first gas
    time_source = next(
        (sample for sample in (base_sample, old_sample, new_sample) if sample.has_source_time), base_sample
    )
    return replace(
        base_sample,
        time_s=time_source.time_s,
        has_source_time=time_source.has_source_time,
        values=tuple(sample.values[column] for column, sample in enumerate(column_sources)),
        quality=bytes(sample.quality[column] for column, sample in enumerate(column_sources)),
    )
