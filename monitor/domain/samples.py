"""Samples, and the quality of their values."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from msgspec import Struct, field

from monitor.domain.quantities import QUANTITIES

SampleOrigin = Literal["monitor", "lab"]


class Quality(IntEnum):
    """The validity of one value. Values with MISSING or above are unusable. The codes are stored, so never change."""

    GOOD = 0
    BELOW_DETECTION = 1  # the value is the detection limit, or 0 if that is unknown
    ABOVE_RANGE = 2  # the value is a lower bound
    MISSING = 3
    IMPOSSIBLE = 4  # not a number, or outside the quantity's range
    DROPOUT = 5  # a zero from a failed measurement
    UNRELIABLE = 6  # reported by the monitor
    WARMING_UP = 7  # reported by the monitor


ALL_GOOD = bytes(len(QUANTITIES))
BOUND_SIGNS: dict[int, str] = {Quality.BELOW_DETECTION: "<", Quality.ABOVE_RANGE: ">"}
_UNFLAGGED_CODES = bytes([Quality.GOOD, Quality.MISSING])


class Sample(Struct, frozen=True, gc=False):
    """One measurement of one transformer, as read. An invalid value is kept, and marked in `quality`."""

    asset: str
    time_s: float
    values: tuple[float, ...]  # one per quantity; NaN if not measured
    quality: bytes = ALL_GOOD  # one Quality per quantity, as reported; assess_quality completes it
    source: SampleOrigin = "monitor"
    received_s: float | None = None  # the daemon's clock at arrival; None for a sample from a file
    has_source_time: bool = field(default=True, name="stamped")  # False if time_s is from the daemon's clock


class PartialSample(NamedTuple):
    """Some of a sample's values, from a source that sends each quantity in its own message."""

    sample: Sample
    assembly_timeout_s: float  # how long to wait for the remaining values


def get_quality_flags(quality: bytes) -> dict[str, str]:
    """Return, by quantity, the lower-case name of each code in `quality` other than GOOD and MISSING."""
    if not quality.strip(_UNFLAGGED_CODES):
        return {}
    return {
        quantity: Quality(code).name.lower()
        for quantity, code in zip(QUANTITIES, quality, strict=True)
        if code not in _UNFLAGGED_CODES
    }


def pad_values(values: Sequence[float]) -> tuple[float, ...]:
    """Extend stored `values` with NaN for the quantities that were added after they were written."""
    return (*values, *[math.nan] * (len(QUANTITIES) - len(values)))


def pad_quality(quality: bytes) -> bytes:
    """Extend a stored `quality` with MISSING for the quantities that were added after it was written."""
    return quality.ljust(len(QUANTITIES), bytes([Quality.MISSING]))
