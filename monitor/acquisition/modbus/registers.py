"""Groups a profile's points into read requests, and converts between registers and numbers."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.config.modbus_profile import (
    READ_DISCRETE_INPUTS,
    READ_HOLDING_REGISTERS,
    READ_INPUT_REGISTERS,
    AddressRange,
    NumericPoint,
    Point,
    WordOrder,
)

type RegisterKey = tuple[int, int]  # function code and address
type Registers = Mapping[RegisterKey, int]  # 16-bit words, or 0 and 1 for discrete inputs
type Replies = dict[Block, tuple[int, ...]]

MAX_REGISTERS_PER_REQUEST = 125
STRUCT_FORMATS = frozendict(int16=">h", uint16=">H", int32=">i", uint32=">I", uint64=">Q", float32=">f")
OPPOSITE_WORD_ORDER: Mapping[WordOrder, WordOrder] = {"high-first": "low-first", "low-first": "high-first"}
_TABLE_NAMES = {
    READ_DISCRETE_INPUTS: "discrete input",
    READ_HOLDING_REGISTERS: "holding register",
    READ_INPUT_REGISTERS: "input register",
}


class Block(NamedTuple):
    """The consecutive addresses of one read request."""

    function_code: int
    address: int
    address_count: int

    @classmethod
    def from_point(cls, point: Point) -> Block:
        return cls(point.function, point.address, point.address_count)

    def __str__(self) -> str:
        table_name = _TABLE_NAMES[self.function_code]
        if self.address_count > 1:
            return f"{table_name}s {self.address}-{self.end_address - 1}"
        return f"{table_name} {self.address}"

    @property
    def end_address(self) -> int:
        """The first address after the block."""
        return self.address + self.address_count

    @property
    def register_keys(self) -> list[RegisterKey]:
        return [(self.function_code, address) for address in range(self.address, self.end_address)]

    def contains_any(self, points: Iterable[Point]) -> bool:
        """Return whether any of `points` starts in this block."""
        return any(
            point.function == self.function_code and self.address <= point.address < self.end_address
            for point in points
        )


def plan_blocks(points: Iterable[Point], defined_ranges: Sequence[AddressRange] = ()) -> list[Block]:
    """Merge `points` into few requests, which split no point and span a gap only within one of `defined_ranges`."""
    blocks: list[Block] = []
    for block in sorted(map(Block.from_point, points)):
        if blocks and (merged_block := _merge_blocks(blocks[-1], block, defined_ranges)):
            blocks[-1] = merged_block
        else:
            blocks.append(block)
    return blocks


def _merge_blocks(first: Block, second: Block, defined_ranges: Sequence[AddressRange]) -> Block | None:
    """Return one block that covers `first` and `second`, which are in address order, or None if there is none."""
    if first.function_code != second.function_code:
        return None
    is_contiguous = second.address <= first.end_address or any(
        span.function_code == first.function_code
        and span.address <= first.end_address
        and second.address <= span.end_address
        for span in map(Block.from_point, defined_ranges)
    )
    address_count = max(first.end_address, second.end_address) - first.address
    if is_contiguous and address_count <= MAX_REGISTERS_PER_REQUEST:
        return first._replace(address_count=address_count)
    return None


def merge_replies(replies: Replies) -> Registers:
    """Return the words of all `replies`, keyed by function code and address."""
    return {key: word for block, words in replies.items() for key, word in zip(block.register_keys, words, strict=True)}


def get_words(point: Point, registers: Registers) -> list[int]:
    """Return the words of `point` in address order. Raises KeyError if `registers` lacks one."""
    return [registers[key] for key in Block.from_point(point).register_keys]


def find_words(point: Point, registers: Registers) -> list[int] | None:
    """Return the words of `point` in address order, or None if `registers` lacks one."""
    try:
        return get_words(point, registers)
    except KeyError:
        return None


def pack_words(point: NumericPoint, words: Sequence[int]) -> bytes:
    """Return `words` as big-endian bytes, undoing the word order and byte order of `point`."""
    ordered_words = words[::-1] if point.word_order == "low-first" else words
    return struct.pack(f"{'<' if point.swap_bytes else '>'}{len(words)}H", *ordered_words)


def unpack_words(point: NumericPoint, raw_bytes: bytes) -> list[int]:
    """Return big-endian `raw_bytes` as words in the word order and byte order of `point`."""
    words = list(struct.unpack(f"{'<' if point.swap_bytes else '>'}{len(raw_bytes) // 2}H", raw_bytes))
    return words[::-1] if point.word_order == "low-first" else words


def decode_number(point: NumericPoint, words: Sequence[int]) -> float:
    """Return the unscaled number in `words`. A float32 becomes its shortest decimal, as on the monitor's display."""
    (number,) = struct.unpack(STRUCT_FORMATS[point.type], pack_words(point, words))
    return float(str(np.float32(number))) if point.type == "float32" else number
