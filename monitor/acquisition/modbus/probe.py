"""Reads each monitor once for commissioning, and keeps every reply, including those that the daemon would discard."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.acquisition.modbus.bus import Bus
from monitor.acquisition.modbus.connection import ignore_frame_errors
from monitor.acquisition.modbus.decode import decode_value
from monitor.acquisition.modbus.errors import ReadError
from monitor.acquisition.modbus.reader import MeasurementReader
from monitor.acquisition.modbus.registers import Block, Replies, find_words, merge_replies
from monitor.config.modbus import LinkSettings, ModbusSource
from monitor.config.modbus_profile import ADDRESS_SPACE_SIZE, ValuePoint
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE
from monitor.domain.samples import Quality
from monitor.normalization.quality import assess_quality

ADDRESS_SHIFTS = (-1, 1)  # the effect of a wrong `base`


@dataclass
class ProbeResult:
    """The replies of one monitor, up to the first `error`."""

    source: ModbusSource
    replies: Replies = field(default_factory=dict)
    rejected_blocks: list[Block] = field(default_factory=list)  # only those that the daemon requires
    shifted_replies: Replies = field(default_factory=dict)  # for each suspect value, at each of ADDRESS_SHIFTS
    error: ReadError | None = None


def assess_value(name: str, point: ValuePoint, words: Sequence[int]) -> tuple[float, Quality]:
    """Decode `words` as the quantity `name`, with the quality that the daemon would assign to that value alone."""
    value, decoded_quality = decode_value(QUANTITY_TABLE[name], point, words)
    values, qualities = np.full((1, len(QUANTITIES)), np.nan), np.zeros((1, len(QUANTITIES)), np.uint8)
    index = 0, QUANTITIES.index(name)
    values[index], qualities[index] = value, decoded_quality
    quality = Quality(assess_quality(values, qualities)[index])
    return float(
        value
    ), decoded_quality if quality == Quality.DROPOUT else quality  # DROPOUT depends on the other gases


def is_suspect_value(name: str, point: ValuePoint, words: Sequence[int]) -> bool:
    """Return whether `words` decode to a value of the quantity `name` that is impossible or above range."""
    _, quality = assess_value(name, point, words)
    return quality in (Quality.IMPOSSIBLE, Quality.ABOVE_RANGE)


def probe_monitors(sources: Mapping[str, ModbusSource]) -> dict[str, ProbeResult]:
    """Read each of `sources` once, with the buses in parallel, and return the results under the same keys."""
    results = {asset: ProbeResult(source) for asset, source in sources.items()}
    results_by_link: dict[LinkSettings, list[ProbeResult]] = defaultdict(list)
    for result in results.values():
        results_by_link[result.source.link].append(result)

    async def probe_buses() -> None:
        asyncio.get_running_loop().set_exception_handler(ignore_frame_errors)
        await asyncio.gather(*(_probe_bus(Bus(link), bus_results) for link, bus_results in results_by_link.items()))

    asyncio.run(probe_buses())
    return results


async def _probe_bus(bus: Bus, results: list[ProbeResult]) -> None:
    with contextlib.closing(bus):
        for result in results:
            try:
                await _probe_monitor(MeasurementReader(result.source, bus), result)
            except ReadError as error:
                result.error = error


async def _probe_monitor(reader: MeasurementReader, result: ProbeResult) -> None:
    profile, plan = reader.profile, reader.plan
    for block in (*map(Block.from_point, profile.checks), *plan.optional_blocks, *plan.required_blocks):
        if reply := await reader.read_optional_block(block):
            result.replies[block] = reply
        elif block in plan.required_blocks:
            result.rejected_blocks.append(block)

    registers = merge_replies(result.replies)
    for name, point in profile.values.items():
        block, words = Block.from_point(point), find_words(point, registers)
        # A point may be readable alone although the larger block that contains it was rejected.
        if words is None and (reply := await reader.read_optional_block(block)):
            result.replies[block] = reply
        if result.rejected_blocks or words is None or is_suspect_value(name, point, words):
            await _read_shifted_blocks(reader, block, result)


async def _read_shifted_blocks(reader: MeasurementReader, block: Block, result: ProbeResult) -> None:
    for shift in ADDRESS_SHIFTS:
        shifted_block = block._replace(address=block.address + shift)
        is_addressable = shifted_block.address >= 0 and shifted_block.end_address <= ADDRESS_SPACE_SIZE
        if is_addressable and (reply := await reader.read_optional_block(shifted_block)):
            result.shifted_replies[shifted_block] = reply
