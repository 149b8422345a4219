"""Encodes samples and alarm events as Sparkplug outbox entries, and decodes them into point values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched
from math import isnan
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.alerting.batch_result import BatchResult
from monitor.domain.events import AlarmEvent
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import QUANTITIES, TRENDED_GASES
from monitor.domain.samples import get_quality_flags, pad_quality
from monitor.outputs.scada.values import PointValues, get_sample_values
from monitor.storage.records import OutboxEntry

MAX_SAMPLES_PER_ENTRY = 250


class _OutboxPayload(msgspec.Struct, tag=1):
    """A stored format: a different layout needs a new tag. The number of quantities is implied by `quality`."""

    events: list[AlarmEvent] = []
    assets: list[str] = []  # one per sample
    # Little-endian doubles; for each sample: its time, fault index, quantities and rates.
    sample_rows: bytes = msgspec.field(default=b"", name="numbers")
    quality: bytes = b""  # for each sample, one code per quantity


class AssetUpdates(NamedTuple):
    """One asset's samples and events, each in order of arrival."""

    samples: list[PointValues]
    events: list[AlarmEvent]


def encode_entries(result: BatchResult) -> Iterator[OutboxEntry]:
    """Yield the outbox entries for the events and the monitor samples of `result`."""
    if result.events:  # first, so that a burst of samples cannot displace them from the live feed
        yield OutboxEntry(msgspec.msgpack.encode(_OutboxPayload(result.events)), len(result.events))
    monitor_rows = [row for row, sample in enumerate(result.samples) if sample.source == "monitor"]
    for rows in map(list, batched(monitor_rows, MAX_SAMPLES_PER_ENTRY, strict=False)):
        times_s, assets = [result.samples[row].time_s for row in rows], [result.samples[row].asset for row in rows]
        table = np.column_stack([times_s, result.fault[rows], result.ppm[rows], result.rates_ppm_per_day[rows]])
        payload = _OutboxPayload([], assets, table.astype("<f8").tobytes(), result.quality[rows].tobytes())
        yield OutboxEntry(msgspec.msgpack.encode(payload), len(rows))


def decode_entries(encoded_payloads: Iterable[bytes]) -> defaultdict[str, AssetUpdates]:
    """Return the content of outbox payloads, by asset."""
    updates: defaultdict[str, AssetUpdates] = defaultdict(lambda: AssetUpdates([], []))
    for encoded_payload in encoded_payloads:
        payload = msgspec.msgpack.decode(encoded_payload, type=_OutboxPayload)
        for asset, sample in zip(payload.assets, _decode_samples(payload), strict=True):
            updates[asset].samples.append(sample)
        for event in payload.events:
            updates[event.asset].events.append(event)
    return updates


def _decode_samples(payload: _OutboxPayload) -> Iterator[PointValues]:
    if not payload.assets:
        return
    quantity_count = len(payload.quality) // len(payload.assets)
    table = np.frombuffer(payload.sample_rows, "<f8").reshape(len(payload.assets), -1)
    for row, (time_s, fault_index, *numbers) in enumerate(table.tolist()):
        quality = pad_quality(payload.quality[row * quantity_count : (row + 1) * quantity_count])
        reading = _label_numbers(QUANTITIES, numbers[:quantity_count])
        rates_ppm_per_day = _label_numbers(TRENDED_GASES, numbers[quantity_count:])
        fault = FAULTS[int(fault_index)] if fault_index >= 0 else None
        yield get_sample_values(time_s, reading, get_quality_flags(quality), rates_ppm_per_day, fault)


def _label_numbers(names: Iterable[str], numbers: Iterable[float]) -> dict[str, float]:
    return {name: number for name, number in zip(names, numbers, strict=False) if not isnan(number)}
