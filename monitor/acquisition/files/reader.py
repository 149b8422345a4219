"""The entry point of the file reader, which every command uses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import compress
from pathlib import Path

import numpy as np

from monitor.acquisition.files.assets import AssetReader, clean_cells
from monitor.acquisition.files.chunks import Chunk, ReadOptions
from monitor.acquisition.files.dates import has_date
from monitor.acquisition.files.diagnostics import MAX_ROUTINE_RANGE_COUNT, FileDiagnostics, quote_cell
from monitor.acquisition.files.header_search import (
    MAX_SUMMARY_LABEL_COLUMN_COUNT,
    find_gas_columns,
    is_summary_label,
    is_unit_row,
)
from monitor.acquisition.files.headers import parse_concentration_unit, parse_unit
from monitor.acquisition.files.layout import Layout, find_layout
from monitor.acquisition.files.numbers import UNREADABLE, ValueReader
from monitor.acquisition.files.tables import Block, UnreadableFileError, is_blank_row, open_tables, select_items
from monitor.acquisition.files.time_column import TimeReader
from monitor.domain.arrays import Bools, Floats, Qualities
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality
from monitor.domain.units import IDENTITY

_DIGIT_DELETION_TABLE = str.maketrans("", "", "0123456789")


def read_chunks(
    path: Path,
    options: ReadOptions,
    *,
    on_warning: Callable[[str], None],
    on_progress: Callable[[str], None],
    require_time: bool = False,
    text_roles: Sequence[str] = (),
) -> Iterator[Chunk]:
    """Stream the samples of `path` ("-" is standard input) in file order.

    `on_warning` receives each assumption and each invalid row, and `on_progress` a message after each block.
    `require_time` reports and skips the rows with no time. `text_roles` names the text columns to return.
    Raises UserError if the file is ambiguous under `options`, or has no sample.
    """
    diagnostics = FileDiagnostics(path, on_warning)
    try:
        with ExitStack() as stack:
            layout = find_layout(open_tables(path, options, stack), options, text_roles, diagnostics)
            if require_time and not layout.time_indices:
                raise UnreadableFileError("no date column was found. Map one with --column time=HEADER")
            block_reader = _BlockReader(layout, options, diagnostics, require_time=require_time)
            sample_count = 0
            for block in layout.table.read_blocks():
                if chunk := block_reader.read_block(block):
                    sample_count += len(chunk.row_numbers)
                    diagnostics.flush_warnings()
                    yield chunk
                if block.progress < 1:
                    on_progress(f"{diagnostics.file_name}: {block.progress:.0%} read, {sample_count:,} samples")
            if not sample_count:
                cause = diagnostics.first_row_error or "No row has a value"
                raise UnreadableFileError(f"no sample could be read. {cause}")
            diagnostics.flush_summary()
    except UnreadableFileError as error:
        raise diagnostics.build_error(str(error)) from None
    except BrokenPipeError:  # raised by a callback's output, not by the file
        raise
    except OSError as error:
        raise diagnostics.build_error(error.strerror or str(error)) from None


class _BlockReader:
    """Separates the samples of each block from repeated headers, summary rows and invalid rows, which it reports."""

    def __init__(
        self, layout: Layout, options: ReadOptions, diagnostics: FileDiagnostics, *, require_time: bool
    ) -> None:
        self._layout = layout
        self._diagnostics = diagnostics
        self._require_time = require_time
        self._value_reader = ValueReader(layout.table, layout.quantity_columns, options.decimal)
        self._time_reader = TimeReader(layout, options, diagnostics, require_time=require_time)
        self._asset_reader = AssetReader(layout, diagnostics)
        self._header_gases = find_gas_columns(layout.headers)
        used_indices = {index for index, _ in layout.quantity_columns.values()} | set(layout.text_indices.values())
        other_indices = [index for index in range(len(layout.headers)) if index not in used_indices]
        self._summary_label_indices = {
            *other_indices[:MAX_SUMMARY_LABEL_COLUMN_COUNT],
            *layout.time_indices,
            *layout.asset_indices,
        }

    def read_block(self, block: Block) -> Chunk | None:
        """Return the samples of `block`, or None if it has none."""
        block = self._drop_malformed_rows(block)
        if not block.rows:
            return None
        self._reject_row_units(block)
        values, quality = self._value_reader.read_values(block)
        is_header = self._find_repeated_headers(block, values, quality)
        if is_header.all():
            return None
        if is_header.any():
            block, values, quality = block.select_rows(~is_header), values[~is_header], quality[~is_header]

        is_unreadable = quality == UNREADABLE
        quality[is_unreadable] = Quality.GOOD  # the value is NaN, so `assess_quality` marks it as missing
        has_value: Bools = np.any(~np.isnan(values), axis=1)
        time_cells, assets = self._time_reader.get_cells(block), self._asset_reader.read_assets(block)
        is_summary = self._find_summary_rows(block, time_cells) & has_value
        self._diagnostics.count_rows(block.row_numbers[is_summary].tolist(), "rows of limits or totals, skipped")
        self._report_unreadable_cells(block, is_unreadable & ~is_summary[:, None], has_value)
        self._report_valueless_rows(block, ~has_value & ~is_unreadable.any(axis=1))

        is_sample = has_value & ~is_summary
        if not is_sample.any():
            return None
        row_numbers, assets = block.row_numbers[is_sample], select_items(assets, is_sample)
        time_s = self._time_reader.parse_cells(select_items(time_cells, is_sample), row_numbers.tolist(), assets)
        if self._layout.asset_indices and "" in assets and any(assets):
            unnamed_rows = compress(row_numbers.tolist(), [not asset for asset in assets])
            self._diagnostics.count_rows(unnamed_rows, "rows with no transformer name")
        if self._require_time:
            has_time = ~np.isnan(time_s)
            is_sample[is_sample] = has_time
            row_numbers, assets, time_s = row_numbers[has_time], select_items(assets, has_time), time_s[has_time]
        texts = {
            role: clean_cells(select_items(block.get_column(index), is_sample))
            for role, index in self._layout.text_indices.items()
        }
        return Chunk(row_numbers, assets, time_s, values[is_sample], quality[is_sample], texts) if assets else None

    def _drop_malformed_rows(self, block: Block) -> Block:
        """Drop the rows with too many or too few cells, whose values may be shifted into the wrong columns."""
        column_count = len(self._layout.headers)
        cell_counts = block.count_cells()
        is_valid = (cell_counts >= self._layout.min_cell_count) & (cell_counts <= column_count)
        malformed_indices = []
        for index in np.flatnonzero(~is_valid).tolist():
            row = block.rows[index]
            if len(row) > column_count:
                is_valid[index] = is_blank_row(row[column_count:])
            else:  # a short row with no values is a note, or a name above its samples
                is_valid[index] = is_blank_row(list(self._get_quantity_cells(row).values()))
            if not is_valid[index]:
                if self._is_header_row(row):
                    self._validate_repeated_header(row, block.row_numbers[index])
                malformed_indices.append(index)

        def describe_error(error_index: int) -> str:
            return f"{cell_counts[malformed_indices[error_index]]} cells, but the header has {column_count}; skipped"

        row_numbers = block.row_numbers[malformed_indices].tolist()
        self._diagnostics.add_row_errors(row_numbers, "the wrong number of cells, skipped", describe_error)
        return block.select_rows(is_valid)

    def _reject_row_units(self, block: Block) -> None:
        """Reject the file if a unit column states anything but ppm, because units are not converted per row."""
        for column_index in self._layout.unit_indices:
            cells = block.get_column(column_index)
            for cell in dict.fromkeys(cells):
                if parse_concentration_unit(cell) not in (None, IDENTITY):
                    raise UnreadableFileError(
                        f"row {block.row_numbers[cells.index(cell)]} states its own unit, {quote_cell(cell)}. "
                        "Convert the row to ppm, or state the unit in the gas headers and remove the unit column"
                    )

    def _find_repeated_headers(self, block: Block, values: Floats, quality: Qualities) -> Bools:
        is_header = np.zeros(len(block.rows), np.bool_)
        has_only_text = np.isnan(values).all(axis=1) & (quality == UNREADABLE).any(axis=1)
        for index in np.flatnonzero(has_only_text).tolist():
            if self._is_header_row(block.rows[index]):
                self._validate_repeated_header(block.rows[index], block.row_numbers[index])
                is_header[index] = True
        row_numbers = block.row_numbers[is_header].tolist()
        self._diagnostics.count_rows(row_numbers, "rows that repeat the header, skipped", MAX_ROUTINE_RANGE_COUNT)
        return is_header

    def _get_quantity_cells(self, row: list[str]) -> dict[str, str]:
        columns = self._layout.quantity_columns
        return {quantity: row[index] if index < len(row) else "" for quantity, (index, _) in columns.items()}

    def _is_header_row(self, row: list[str]) -> bool:
        """Return whether `row` names gases or units."""
        cells = self._get_quantity_cells(row).values()
        if not any(_is_header_cell(cell) for cell in cells if not cell[:1].isdigit()):
            return False
        return self._has_gas_headers(row) or is_unit_row(row)

    def _has_gas_headers(self, row: list[str]) -> bool:
        return len(find_gas_columns(row)) >= (2 if len(self._header_gases) >= 2 else 1)

    def _validate_repeated_header(self, row: list[str], row_number: int) -> None:
        """Reject the file if `row` differs from the first header, because the layout would be wrong below it."""
        if self._has_gas_headers(row) and not find_gas_columns(row).items() <= self._header_gases.items():
            raise UnreadableFileError(
                f"row {row_number} begins a table with different columns. Put each table in its own file"
            )
        for quantity, cell in self._get_quantity_cells(row).items():
            if parse_unit(cell, quantity) not in (None, self._layout.quantity_columns[quantity].unit):
                raise UnreadableFileError(
                    f"row {row_number} changes the unit of {quantity} to {quote_cell(cell)}. "
                    "Put each table in its own file"
                )

    def _find_summary_rows(self, block: Block, time_cells: list[str]) -> Bools:
        """Return the mask of the rows of limits or totals. A row with a date is a sample, whatever its label."""
        is_summary = np.zeros(len(time_cells), np.bool_)
        undated_cells = {cell for cell in set(time_cells) if not (cell[:1].isdigit() or has_date(cell))}
        if not undated_cells:
            return is_summary
        is_undated = _compute_membership_mask(time_cells, undated_cells)
        undated_block = block.select_rows(is_undated)
        for column_index in self._summary_label_indices:
            # Deleting the digits leaves far fewer distinct cells to match.
            cells = "\n".join(undated_block.get_column(column_index)).translate(_DIGIT_DELETION_TABLE).split("\n")
            if labels := set(filter(is_summary_label, set(cells))):
                is_summary[is_undated] |= _compute_membership_mask(cells, labels)
        return is_summary

    def _report_unreadable_cells(self, block: Block, is_unreadable: Bools, has_value: Bools) -> None:
        row_indices = np.flatnonzero(is_unreadable.any(axis=1)).tolist()

        def describe_error(error_index: int) -> str:
            row_index = row_indices[error_index]
            quantity, *other_quantities = compress(QUANTITIES, is_unreadable[row_index])
            cell = self._get_quantity_cells(block.rows[row_index])[quantity]
            others_text = f" (also unreadable: {', '.join(other_quantities)})" if other_quantities else ""
            consequence = "treated as missing" if has_value[row_index] else "skipped"
            return f"cannot read {quote_cell(cell)} as {quantity}{others_text}; {consequence}"

        self._diagnostics.add_row_errors(block.row_numbers[row_indices].tolist(), "an unreadable value", describe_error)

    def _report_valueless_rows(self, block: Block, is_valueless: Bools) -> None:
        indices = [index for index in np.flatnonzero(is_valueless).tolist() if not is_blank_row(block.rows[index])]
        row_numbers = block.row_numbers[indices].tolist()
        self._diagnostics.count_rows(row_numbers, "rows with no measurement, skipped", MAX_ROUTINE_RANGE_COUNT)


@lru_cache(maxsize=4096)
def _is_header_cell(cell: str) -> bool:
    return bool(find_gas_columns([cell]) or is_unit_row([cell]))


def _compute_membership_mask(cells: list[str], members: set[str]) -> Bools:
    return np.fromiter(map(members.__contains__, cells), np.bool_, len(cells))
