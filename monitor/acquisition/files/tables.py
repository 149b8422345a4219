"""Presents a text file or a worksheet as blocks of rows of text, which can be iterated more than once."""

import codecs
import csv
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import compress, repeat
from pathlib import Path
lazy import subprocess
lazy import tempfile

import msgspec
import numpy as np
from msgspec import Struct

from monitor.acquisition.files.chunks import ReadOptions
from monitor.domain.arrays import Bools, Integers
from monitor.errors import UserError

BLOCK_CHARACTER_COUNT = 1 << 18
MAX_LINE_LENGTH = 100_000
MAX_CELL_LINE_COUNT = 30
MAX_PIPED_BYTES = 2 << 30
WORKBOOK_TIMEOUT_S = 120
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP (xlsx, ods) and OLE (xls)


class UnreadableFileError(UserError):
    """The file is rejected. `read_chunks` prefixes the message with the file's path."""


class RectangularRows(Sequence[list[str]]):
    """Rows of equal length in one flat list, which is several times faster to build and to slice by column."""

    def __init__(self, cells: list[str], column_count: int) -> None:
        self.cells, self.column_count = cells, column_count

    def __len__(self) -> int:
        return len(self.cells) // self.column_count

    def __getitem__(self, row_index: int) -> list[str]:  # type: ignore[override]
        start_index = range(0, len(self.cells), self.column_count)[row_index]
        return self.cells[start_index : start_index + self.column_count]


class Block(Struct, frozen=True):
    """Rows in file order. They may differ in length."""

    row_numbers: Integers
    rows: Sequence[list[str]]
    progress: float = 1.0  # the fraction of the file that has been read

    def count_cells(self) -> Integers:
        """Return the number of cells in each row."""
        if isinstance(self.rows, RectangularRows):
            return np.full(len(self.rows), self.rows.column_count)
        return np.fromiter(map(len, self.rows), np.int64, len(self.rows))

    def get_column(self, index: int) -> list[str]:
        """Return the cells of column `index`, with "" where a row is too short."""
        if isinstance(self.rows, RectangularRows) and index < self.rows.column_count:
            return self.rows.cells[index :: self.rows.column_count]
        return [row[index] if index < len(row) else "" for row in self.rows]

    def select_rows(self, mask: Bools) -> Block:
        """Return a block of the rows where `mask` is true."""
        if mask.all():
            return self
        rows = [self.rows[index] for index in np.flatnonzero(mask).tolist()]
        return Block(self.row_numbers[mask], rows, self.progress)


def select_items[Item](items: list[Item], mask: Bools) -> list[Item]:
    """Return the `items` where `mask` is true."""
    return items if mask.all() else list(compress(items, mask.tolist()))


def is_blank_row(row: list[str]) -> bool:
    """Return whether `row` has only white space."""
    return not "".join(row).strip()


class Table(Struct, frozen=True):
    """A delimited text file. For a worksheet, `path` is a temporary CSV copy and `sheet` is its name."""

    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None
    separator: str = ","
    last_header_row_number: int = 0

    def read_blocks(self) -> Iterator[Block]:
        """Yield the rows below the header, starting again from the top on each call."""
        size_bytes = max(self.path.stat().st_size, 1)
        first_line_number, unparsed_lines = 1, list[str]()
        for new_lines, position_bytes in self._read_line_batches():
            lines = unparsed_lines + new_lines
            line_indices, rows, parsed_count = parse_lines(lines, self.separator, has_more=position_bytes < size_bytes)
            row_numbers = first_line_number + line_indices
            block = Block(row_numbers, rows, position_bytes / size_bytes)
            block = block.select_rows(row_numbers > self.last_header_row_number)
            first_line_number, unparsed_lines = first_line_number + parsed_count, lines[parsed_count:]
            if block.rows:
                yield block

    def read_first_lines(self, line_count: int) -> list[str]:
        """Return at most `line_count` lines from the first block of the file."""
        lines, _ = next(self._read_line_batches(), ([], 0))
        return lines[:line_count]

    def _read_line_batches(self) -> Iterator[tuple[list[str], int]]:
        """Yield lines and the number of bytes read, which equals the file's size only for the last batch."""
        try:
            encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
            with self.path.open(encoding=encoding) as file:
                text = file.read(BLOCK_CHARACTER_COUNT)
                while text:
                    lines = (text + file.readline(MAX_LINE_LENGTH + 1)).removesuffix("\n").split("\n")
                    if max(map(len, lines)) > MAX_LINE_LENGTH:
                        raise UnreadableFileError(f"a line is longer than {MAX_LINE_LENGTH:,} characters")
                    position_bytes = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                    text = file.read(BLOCK_CHARACTER_COUNT)
                    yield lines, position_bytes - 1 if text else self.path.stat().st_size
        except UnicodeError:
            raise UnreadableFileError(
                f"the file is not valid {self.encoding}. Give its encoding, such as --encoding cp1252 or "
                "--encoding utf-16"
            ) from None
        except LookupError:
            raise UnreadableFileError(f"--encoding {self.encoding!r} is not a text encoding") from None


def parse_lines(
    lines: list[str], separator: str, *, has_more: bool = False
) -> tuple[Integers, Sequence[list[str]], int]:
    """Split `lines` at `separator`. Return the index of each row's first line, the rows, and the parsed line count.

    With `has_more`, the last lines may be left unparsed, because a quoted cell could continue in the next batch.
    """
    text = separator.join(lines)
    if '"' not in text:
        separator_counts = set(map(str.count, lines, repeat(separator), strict=False))
        if len(separator_counts) == 1:
            return np.arange(len(lines)), RectangularRows(text.split(separator), separator_counts.pop() + 1), len(lines)
        return np.arange(len(lines)), [line.split(separator) for line in lines], len(lines)
    with suppress(csv.Error):
        rows = _parse_csv(lines, separator)
        if len(rows) == len(lines):
            return np.arange(len(lines)), rows, len(lines)
    start_indices, rows, line_index = [], [], 0
    while line_index < len(lines) - (MAX_CELL_LINE_COUNT if has_more else 0):
        row, line_count = _parse_first_row(lines[line_index : line_index + MAX_CELL_LINE_COUNT], separator)
        start_indices.append(line_index)
        rows.append(row)
        line_index += line_count
    return np.array(start_indices, np.int64), rows, line_index


def _parse_csv(lines: list[str], separator: str, *, strict: bool = True) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict))


def _parse_first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Return the first row and its line count. An unmatched quote, such as a ditto mark, must not absorb later rows."""
    if lines[0].count('"') % 2 == 0:
        return _parse_csv(lines[:1], separator, strict=False)[0], 1
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        row = next(reader)
        has_absorbed_row = any("\n" in cell and cell.count(separator) >= max(len(row) - 1, 1) for cell in row)
        if not has_absorbed_row:
            return [cell.replace("\n", " ") for cell in row], reader.line_num
    return lines[0].split(separator), 1


def open_tables(path: Path, options: ReadOptions, stack: ExitStack) -> list[Table]:
    """Return the table of a text file at `path`, or one per worksheet. Closing `stack` deletes any temporary files."""
    if str(path) == "-" or not path.is_file():
        path = _spool_pipe(path, stack)
    with path.open("rb") as file:
        if file.read(4) in _WORKBOOK_SIGNATURES:
            return _convert_workbook(path, options.sheet, _create_temporary_directory(stack))
    return [Table(path, options.encoding)]


def _create_temporary_directory(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dga-monitor-")))


def _spool_pipe(path: Path, stack: ExitStack) -> Path:
    """Copy a pipe to a temporary file, because the reader makes several passes."""
    pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    spool_path = _create_temporary_directory(stack) / "piped"
    with spool_path.open("wb") as file:
        while buffer := pipe.read(1 << 20):
            if file.tell() + file.write(buffer) > MAX_PIPED_BYTES:
                raise UnreadableFileError(f"the piped input exceeds {MAX_PIPED_BYTES >> 30} GB; pass a file instead")
    return spool_path


def _convert_workbook(path: Path, sheet: str | None, output_directory: Path) -> list[Table]:
    script_path = Path(__file__).with_name("workbook.py")
    sheet_arguments = [] if sheet is None else [sheet]
    command = [sys.executable, "-P", str(script_path), str(path), str(output_directory), *sheet_arguments]
    try:
        process = subprocess.run(command, capture_output=True, check=True, timeout=WORKBOOK_TIMEOUT_S)
    except subprocess.SubprocessError:
        raise UnreadableFileError(
            "the workbook is damaged or too large to open (one cell far from the table can cause this); "
            "select one sheet with --sheet, or save the table as CSV"
        ) from None
    result = msgspec.json.decode(process.stdout)  # the sheet names, or an error message
    if isinstance(result, str):
        raise UnreadableFileError(result)
    return [Table(output_directory / f"{index}.csv", sheet=name) for index, name in enumerate(result)]
