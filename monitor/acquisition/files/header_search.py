"""Finds the separator and the header row among the titles, limits and units at the top of a table."""

import re
from collections import Counter
from functools import reduce
from itertools import islice, pairwise, takewhile, zip_longest

from msgspec import Struct, structs

from monitor.acquisition.files.dates import has_date
from monitor.acquisition.files.diagnostics import quote_cell
from monitor.acquisition.files.headers import (
    GAS_QUANTITIES,
    TimeRank,
    fold_text,
    normalize_name,
    parse_concentration_unit,
    parse_quantity_header,
    rank_time_header,
    split_words,
)
from monitor.acquisition.files.numbers import is_number
from monitor.acquisition.files.tables import Table, UnreadableFileError, is_blank_row, parse_lines

MAX_SEARCHED_LINE_COUNT = 100
MAX_COLUMN_COUNT = 1000
MAX_SUMMARY_LABEL_COLUMN_COUNT = 6  # the leading non-gas columns that are searched for a label such as "Limit"
_MAX_LIMIT_ROW_COUNT = 4  # more numeric rows than this under a header are samples, not a table of limits
_MAX_UNIT_ROW_COUNT = 3
_MAX_PREVIEW_CELL_COUNT = 20
_SEPARATORS = "\t;|,"
_SUMMARY_LABEL_PATTERN = re.compile(
    r"(?!.*(within|above|below|over|under|exceed|out of))"
    r"((\w+ ){0,5}(limits?|limite|thresholds?|grenzwerte?|typical values?|(alarm|warning|caution) levels?)( \w+){0,5}"
    r"|(grand |sub ?)?totals?|sum|count|(min|max)(imum)?( value)?|mean|average|avg|median|std|st(d|andard)? ?dev\w*)"
)


class TablePreview(Struct, frozen=True):
    """A table's header and its first sample rows."""

    table: Table  # with its separator and its last header row set
    header_row_number: int  # 0 if there is no header
    header_row: list[str]
    headers: list[str]  # `header_row` merged with the row above it and the unit rows below it
    sample_rows: list[list[str]]

    def get_cells(self, index: int) -> list[str]:
        """Return the first non-blank cells of column `index`."""
        cells = [row[index] for row in self.sample_rows if index < len(row) and row[index].strip()]
        return cells[:_MAX_PREVIEW_CELL_COUNT]

    def describe_column(self, index: int, *, include_number: bool = False) -> str:
        """Name column `index` for a message: by its header, and by its number if `include_number` or it has none."""
        header = self.headers[index].strip()
        return f"#{index + 1} {quote_cell(header)}" if include_number or not header else quote_cell(header)


def parse_column_reference(name: str) -> int | None:
    """Return the zero-based column index for a `name` such as #3, or None for any other name."""
    return int(name[1:]) - 1 if re.fullmatch("#[1-9][0-9]{0,3}", name) else None


def is_summary_label(cell: str) -> bool:
    """Return whether `cell` marks its row as limits or statistics, such as "IEEE limit" or "Average"."""
    return len(cell) <= 80 and bool(_SUMMARY_LABEL_PATTERN.fullmatch(" ".join(split_words(cell))))


def is_unit_row(row: list[str]) -> bool:
    """Return whether `row` has a unit, and no number or date."""
    cells = row[:MAX_COLUMN_COUNT]
    has_unit = any(
        len(cell) <= 20 and (parse_concentration_unit(cell) or "°" in cell or "mg/" in fold_text(cell))
        for cell in cells
    )
    return has_unit and not any(is_number(cell) or len(re.findall("[0-9]", cell)) > 3 for cell in cells)


def find_gas_columns(row: list[str]) -> dict[int, str]:
    """Return the gas by column index for the cells of `row` that name one."""
    gas_by_index = {}
    for index, cell in enumerate(row[:MAX_COLUMN_COUNT]):
        header = parse_quantity_header(cell) if re.search(r"[^\W\d]", cell) else None
        if header and header.quantity in GAS_QUANTITIES:
            gas_by_index[index] = header.quantity
    return gas_by_index


def find_sample_table(tables: list[Table], headers_by_role: dict[str, list[str]]) -> TablePreview:
    """Return the preview of the only one of `tables` that has gas columns. `headers_by_role` is from --column."""
    gas_headers = [*filter(None, headers) for role, headers in headers_by_role.items() if role in GAS_QUANTITIES]
    previews = [preview for table in tables if (preview := _preview_table(table, gas_headers))]
    previews = [preview for preview in previews if preview.sample_rows] or previews
    if len(previews) > 1:
        sheet_names = ", ".join(quote_cell(preview.table.sheet or "") for preview in previews[:30])
        raise UnreadableFileError(f"several sheets have gas columns: {sheet_names}. Choose one with --sheet")
    if previews:
        return previews[0]
    lines = (*table.read_first_lines(MAX_SEARCHED_LINE_COUNT) for table in tables)
    first_line = next((line for line in lines if normalize_name(line[:200])), None)
    if first_line is None:
        raise UnreadableFileError("the file is empty")
    raise UnreadableFileError(
        f"no gas column was found in the first {MAX_SEARCHED_LINE_COUNT} rows, which begin {quote_cell(first_line)}. "
        "Each gas needs its own column, with a header such as H2 or Methane; map any other with --column h2=HEADER"
    )


def _preview_table(table: Table, gas_headers: list[str]) -> TablePreview | None:
    lines = table.read_first_lines(MAX_SEARCHED_LINE_COUNT)
    text = "".join(lines)
    separators = [
        separator for separator in _SEPARATORS if separator == "," or (separator in text and table.sheet is None)
    ]
    searches = [_HeaderSearch(lines, separator, gas_headers) for separator in separators]
    search = max(searches, key=_HeaderSearch.score_separator)
    if not gas_headers and search.is_transposed():
        return None
    return search.build_preview(table) if search.has_gas_columns() else None


class _HeaderSearch:
    """The search for a header in `lines`, split at one `separator`. `gas_headers` are the names given by --column."""

    def __init__(self, lines: list[str], separator: str, gas_headers: list[str]) -> None:
        line_indices, rows, _ = parse_lines(lines, separator)
        non_blank_indices = [index for index, row in enumerate(rows) if not is_blank_row(row)]
        self._separator = separator
        self._rows = [rows[index] for index in non_blank_indices]
        self._row_numbers = [int(line_indices[index]) + 1 for index in non_blank_indices]
        # The gas columns that are given by number.
        self._referenced_columns = {
            index for header in gas_headers if (index := parse_column_reference(header)) is not None
        }
        mapped_names = {normalize_name(header) for header in gas_headers if parse_column_reference(header) is None}
        # The gas column indices of each row that could be the header, by row index.
        self._candidates: dict[int, set[int]] = {}
        for row_index, row in enumerate(self._rows):
            cells = row[:MAX_COLUMN_COUNT]
            gas_columns = set(find_gas_columns(cells))
            if mapped_names:
                gas_columns |= {index for index, cell in enumerate(cells) if normalize_name(cell) in mapped_names}
            if gas_columns and len(gas_columns) >= sum(map(is_number, cells)):
                self._candidates[row_index] = gas_columns

    def has_gas_columns(self) -> bool:
        """Return whether a row names a gas, or a gas column is given by number."""
        return bool(self._candidates or self._referenced_columns)

    def score_separator(self) -> tuple[int, int, bool]:
        """Return a sort key: the gas column count, then the cell count. For a single column, the comma is preferred."""
        if self._candidates:
            gas_count, cell_count = max(
                (len(gas_columns), len(self._rows[row_index])) for row_index, gas_columns in self._candidates.items()
            )
        else:
            gas_count, cell_count = 0, max(map(len, self._rows), default=0)
        return gas_count, cell_count, cell_count == 1 and self._separator == ","

    def is_transposed(self) -> bool:
        """Return whether the gases are named down a column instead of along a row."""
        if any(len(gas_columns) > 1 for gas_columns in self._candidates.values()):
            return False
        column_gas_pairs = {*find_gas_columns(row).items() for row in self._rows}
        gas_counts = Counter(column_index for column_index, _ in column_gas_pairs)
        return max(gas_counts.values(), default=0) > 2

    def build_preview(self, table: Table) -> TablePreview:
        """Choose the header row, and return the preview of `table` with this separator."""
        table = structs.replace(table, separator=self._separator)
        if not self._candidates:  # the gas columns are given by number: the header is the row above the first sample
            sample_indices = self._find_sample_rows(0, len(self._rows), set())
            if not sample_indices or sample_indices[0] == 0:
                return TablePreview(table, 0, [], [""] * max(map(len, self._rows), default=0), self._rows)
            self._candidates[sample_indices[0] - 1] = self._referenced_columns
        header_index = self._choose_header_row()
        header_row = self._rows[header_index]
        if len(header_row) > MAX_COLUMN_COUNT:
            raise UnreadableFileError(f"the header has more than {MAX_COLUMN_COUNT:,} columns")
        following_rows = self._rows[header_index + 1 : header_index + 1 + _MAX_UNIT_ROW_COUNT]
        unit_rows = list(takewhile(is_unit_row, following_rows))
        last_header_index = header_index + len(unit_rows)
        gas_columns = self._candidates.get(header_index, set())
        sample_indices = self._find_sample_rows(last_header_index + 1, len(self._rows), gas_columns)
        return TablePreview(
            table=structs.replace(table, last_header_row_number=self._row_numbers[last_header_index]),
            header_row_number=self._row_numbers[header_index],
            header_row=header_row,
            headers=_merge_header_rows(self._get_upper_header_row(header_index), header_row, unit_rows),
            sample_rows=[self._rows[index] for index in sample_indices],
        )

    def _choose_header_row(self) -> int:
        """Return the index of the first candidate that has samples below it, unless those are a table of limits."""
        min_gas_count = min(max(map(len, self._candidates.values())), 2)
        row_indices = [index for index, gas_columns in self._candidates.items() if len(gas_columns) >= min_gas_count]
        sample_counts = {
            index: len(self._find_sample_rows(index + 1, next_index, self._candidates[index]))
            for index, next_index in pairwise([*row_indices, len(self._rows)])
        }

        def is_sample_header(index: int) -> bool:
            return sample_counts[index] > _MAX_LIMIT_ROW_COUNT or self._has_time_header(index)

        populated_indices = [index for index in row_indices if sample_counts[index]] or row_indices[-1:]
        header_index = next(filter(is_sample_header, populated_indices), populated_indices[0])
        return self._rows.index(self._rows[header_index])  # the header may be repeated above the first sample

    def _get_upper_header_row(self, header_index: int) -> list[str]:
        """Return the row directly above the header, unless it is a title, which has only one non-blank cell."""
        if header_index == 0 or self._row_numbers[header_index - 1] != self._row_numbers[header_index] - 1:
            return []
        row = self._rows[header_index - 1]
        return row if sum(bool(cell.strip()) for cell in row) > 1 else []

    def _has_time_header(self, row_index: int) -> bool:
        ranks = map(rank_time_header, self._rows[row_index][:MAX_COLUMN_COUNT])
        return any(rank in (TimeRank.SAMPLING_TIME, TimeRank.GENERIC_TIME) for rank in ranks)

    def _find_sample_rows(self, start_index: int, stop_index: int, named_gas_columns: set[int]) -> list[int]:
        gas_columns = named_gas_columns | self._referenced_columns
        return [index for index in range(start_index, stop_index) if _is_sample_row(self._rows[index], gas_columns)]


def _is_sample_row(row: list[str], gas_columns: set[int]) -> bool:
    if not any(is_number(row[index]) for index in gas_columns if index < len(row)):
        return False
    other_cells = [cell for index, cell in enumerate(row[:MAX_COLUMN_COUNT]) if index not in gas_columns]
    has_summary_label = any(map(is_summary_label, other_cells[:MAX_SUMMARY_LABEL_COLUMN_COUNT]))
    return not has_summary_label or any(map(has_date, other_cells))


def _merge_header_rows(upper_row: list[str], header_row: list[str], unit_rows: list[list[str]]) -> list[str]:
    """Fill each blank header from `upper_row`, unless that names a quantity, and append the cells of `unit_rows`."""
    headers = []
    columns = islice(zip_longest(upper_row, header_row, *unit_rows, fillvalue=""), len(header_row))
    for upper_cell, header_cell, *unit_cells in columns:
        header = header_cell if header_cell.strip() or parse_quantity_header(upper_cell) else upper_cell
        headers.append(reduce(_append_header_cell, unit_cells, header).strip())
    return headers


def _append_header_cell(header: str, cell: str) -> str:
    """Append to `header` the `cell` below it: a unit, or the rest of a word that was wrapped."""
    header, cell = header.strip(), cell.strip()
    is_word_fragment = cell.isalpha() and cell.islower() and len(cell) > 3 and not parse_concentration_unit(cell)
    return header + cell if is_word_fragment and not parse_quantity_header(header) else f"{header} {cell}".strip()
