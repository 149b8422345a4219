"""Parses value cells: numbers with either decimal mark, bounds such as <1, and words such as ND."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from monitor.acquisition.files.chunks import DecimalMark
from monitor.acquisition.files.diagnostics import quote_cell
from monitor.acquisition.files.headers import normalize_name, parse_concentration_unit, parse_unit
from monitor.acquisition.files.tables import Block, Table, UnreadableFileError
from monitor.domain.arrays import Floats, Qualities
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality
from monitor.domain.units import IDENTITY, Unit

# White space that workbook.py appends to a numeric cell, whose point is therefore a decimal point.
NUMERIC_CELL_MARKER = "\x1f"
UNREADABLE = 255  # returned instead of a Quality for a cell that cannot be parsed

_MAX_CELL_LENGTH = 60
_MAX_SUBSTITUTE_COUNT = 10_000
_MISSING_WORDS = {"", "na", "nan", "null", "none", "nm", "nt", "nr", "nodata", "missing", "notmeasured", "nottested"}
_NOT_DETECTED_WORDS = {"nd", "nn", "bdl", "bld", "nil", "tr", "trace", "traces", "notdetected", "nondetect", "absent"}
_DETECTION_LIMIT_WORDS = {"dl", "mdl", "lod", "loq", "ld", "lq", "rl"}
_QUALITY_BY_BOUND_SIGN = dict.fromkeys("<≤", Quality.BELOW_DETECTION) | dict.fromkeys(">≥", Quality.ABOVE_RANGE)

# The groups are the bound sign, the digits with their separators, the exponent and the unit.
_CELL_PATTERN = re.compile(
    r"'?(?:([<>≤≥])=?)?\s*([+-]?[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(e[+-]?[0-9]+)?\s*(\D.{0,7})?"
)
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBER_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(r"[+-]?([0-9]*|[1-9][0-9]{0,2}([,' ])([0-9]{2,3}\2)*[0-9]{3})(\.[0-9]*)?"),
    "comma": re.compile(r"[+-]?([0-9]*|[1-9][0-9]{0,2}([.' ])([0-9]{3}\2)*[0-9]{3})(,[0-9]*)?"),
}


class QuantityColumn(NamedTuple):
    """The position of a quantity in a table, and the unit of its cells."""

    column_index: int
    unit: Unit


class AmbiguousSeparatorError(Exception):
    """A cell such as 1,234, which is the argument, cannot be parsed without knowing the decimal mark."""


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number or a bound, with or without a concentration unit."""
    match = _match_cell(cell)
    return bool(match and (not match[4] or parse_concentration_unit(match[4])) and _find_valid_marks(match[2]))


def parse_cell(
    cell: str, decimal_mark: DecimalMark | None, quantity: str | None = None, unit: Unit = IDENTITY
) -> tuple[float, int]:
    """Return the unconverted value of `cell` and its quality, which is UNREADABLE if it cannot be parsed.

    `decimal_mark` is used only for an ambiguous cell; if it is None, such a cell raises AmbiguousSeparatorError.
    A unit in the cell must equal the column's `unit`. It is parsed as a unit of `quantity` (default: a concentration).

    >>> [parse_cell(cell, "comma")[0] for cell in ("1.234", "1.5", "<0,5", "1 234,5")]
    [1234.0, 1.5, 0.5, 1234.5]
    """
    match = _match_cell(cell)
    if match is None:
        return _parse_word(cell)
    bound_sign, digits, exponent, suffix = match.groups("")
    valid_marks = _find_valid_marks(digits)
    if not valid_marks or (suffix and _parse_suffix_unit(suffix, quantity) != unit):
        return math.nan, UNREADABLE
    if not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(digits):
        decimal_mark = valid_marks[0]
    elif exponent or cell.endswith(NUMERIC_CELL_MARKER):
        decimal_mark = "point" if "." in digits else "comma"
    elif decimal_mark is None:
        raise AmbiguousSeparatorError(cell)
    ungrouped_digits = re.sub("[,' ]" if decimal_mark == "point" else "[.' ]", "", digits)
    value = float(ungrouped_digits.replace(",", ".") + exponent)
    if not math.isfinite(value):
        return math.nan, UNREADABLE
    return value, _QUALITY_BY_BOUND_SIGN.get(bound_sign, Quality.GOOD)


def _match_cell(cell: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'").strip("\0\ufeff\u200b").strip()
    return _CELL_PATTERN.fullmatch(text.lower()) if len(text) <= _MAX_CELL_LENGTH else None


def _parse_word(cell: str) -> tuple[float, int]:
    word = normalize_name(cell[:_MAX_CELL_LENGTH])
    if word in _NOT_DETECTED_WORDS or (word in _DETECTION_LIMIT_WORDS and "<" in cell):
        return 0.0, Quality.BELOW_DETECTION
    is_missing = word in _MISSING_WORDS and _QUALITY_BY_BOUND_SIGN.keys().isdisjoint(cell)
    return math.nan, Quality.GOOD if is_missing else UNREADABLE


def _parse_suffix_unit(suffix: str, quantity: str | None) -> Unit | None:
    if len(suffix.split()) > 1 or "/d" in suffix:  # a comment, or a daily rate
        return None
    return parse_unit(suffix, quantity) if quantity else parse_concentration_unit(suffix)


def _find_valid_marks(digits: str) -> list[DecimalMark]:
    return [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(digits)]


def _detect_decimal_marks(cells: Iterable[str]) -> set[DecimalMark]:
    """Return the decimal marks of the `cells` that are valid with only one mark."""
    marks: set[DecimalMark] = set()
    for cell in cells:
        is_informative = ("," in cell and marks != {"comma"}) or ("." in cell and marks != {"point"})
        if is_informative and not cell.endswith(NUMERIC_CELL_MARKER) and (match := _match_cell(cell)):
            valid_marks = _find_valid_marks(match[2])
            if len(valid_marks) == 1:
                marks.update(valid_marks)
    return marks


class ValueReader:
    """Parses the `quantity_columns` of `table`. If `decimal_mark` is None, it is detected from the cells."""

    def __init__(
        self, table: Table, quantity_columns: dict[str, QuantityColumn], decimal_mark: DecimalMark | None
    ) -> None:
        self._table = table
        self._quantity_columns = quantity_columns
        self._decimal_mark = decimal_mark
        self._is_detection_pending = decimal_mark is None
        self._detected_marks: set[DecimalMark] = set()
        self._substitutes: dict[str, str] = {}  # "inf" or "nan" for each cell that float() has rejected

    def read_values(self, block: Block) -> tuple[Floats, Qualities]:
        """Return the values of `block` in each quantity's own unit, and their qualities, which may be UNREADABLE."""
        values = np.full((len(block.rows), len(QUANTITIES)), np.nan)
        quality = np.zeros(values.shape, np.uint8)
        for quantity, (column_index, unit) in self._quantity_columns.items():
            quantity_index, cells = QUANTITIES.index(quantity), block.get_column(column_index)
            try:
                column_values, column_quality = self._parse_column(cells, quantity, unit)
            except AmbiguousSeparatorError as error:
                cell = error.args[0]
                raise UnreadableFileError(
                    f"row {block.row_numbers[cells.index(cell)]}: {quote_cell(cell)} may have a decimal mark or a "
                    "thousands separator, and no other cell determines which. Add --decimal point or --decimal comma"
                ) from None
            if unit != IDENTITY:
                with np.errstate(over="ignore"):
                    column_values = (column_values * unit.factor + unit.offset).round(9)
                has_overflowed = np.isinf(column_values)
                column_values[has_overflowed], column_quality[has_overflowed] = np.nan, UNREADABLE
            values[:, quantity_index], quality[:, quantity_index] = column_values, column_quality
        return values, quality

    def _parse_column(self, cells: list[str], quantity: str, unit: Unit) -> tuple[Floats, Qualities]:
        """Parse `cells` with float(), which is fast, and those that it rejects with `parse_cell`."""
        column_text = "\n".join(cells)
        if self._is_detection_pending and ("." in column_text or "," in column_text):
            self._detect_file_mark()
        if "_" in column_text:  # float() would accept 1_0
            values = np.full(len(cells), np.inf)
        else:
            values = self._parse_floats(self._normalize_decimal_marks(cells, column_text))
        quality = np.zeros(len(cells), np.uint8)
        rejected_indices = np.flatnonzero(np.isinf(values))
        rejected_cells = [cells[index] for index in rejected_indices.tolist()]
        distinct_cells = dict.fromkeys(rejected_cells)
        if self._detected_marks and not _detect_decimal_marks(distinct_cells) <= self._detected_marks:
            self._decimal_mark = None  # the file uses both marks
        readings = {cell: parse_cell(cell, self._choose_decimal_mark(cell), quantity, unit) for cell in distinct_cells}
        values[rejected_indices] = [readings[cell][0] for cell in rejected_cells]
        quality[rejected_indices] = [readings[cell][1] for cell in rejected_cells]
        return values, quality

    def _normalize_decimal_marks(self, cells: list[str], column_text: str) -> list[str]:
        """Turn decimal commas into points, and make float() reject any point that may be a thousands separator."""
        if self._decimal_mark == "point":
            return cells
        if self._decimal_mark == "comma":
            return column_text.replace(".", "?").replace(",", ".").split("\n")
        if "." in column_text and self._table.sheet is None:
            return column_text.replace(".", "?").split("\n")
        return [cell[:-1] if cell.endswith(NUMERIC_CELL_MARKER) else cell.replace(".", "?") for cell in cells]

    def _choose_decimal_mark(self, cell: str) -> DecimalMark | None:
        if self._decimal_mark:
            return self._decimal_mark
        # In a comma-separated file, a point is a decimal point by convention, unless other cells contradict it.
        is_comma_separated = self._table.separator == "," and self._table.sheet is None
        return "point" if is_comma_separated and "." in cell and not self._detected_marks else None

    def _detect_file_mark(self) -> None:
        """Scan the file up to the first block that has an unambiguous decimal mark."""
        self._is_detection_pending = False
        for block in self._table.read_blocks():
            cells = {*block.get_column(column.column_index) for column in self._quantity_columns.values()}
            self._detected_marks = _detect_decimal_marks(cells)
            if self._detected_marks:
                break
        self._decimal_mark = next(iter(self._detected_marks)) if len(self._detected_marks) == 1 else None

    def _parse_floats(self, cells: list[str]) -> Floats:
        """Return float() of each cell, with NaN for an empty cell and infinity for any other that it rejects."""
        with suppress(ValueError):
            texts = map(self._substitutes.get, cells, cells, strict=True) if self._substitutes else cells
            return np.fromiter(map(float, texts), np.float64, len(cells))
        if len(self._substitutes) > _MAX_SUBSTITUTE_COUNT:
            self._substitutes.clear()
        for cell in set(cells).difference(self._substitutes):
            try:
                float(cell)
            except ValueError:
                self._substitutes[cell] = "inf" if cell else "nan"
        return self._parse_floats(cells)
