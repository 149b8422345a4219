"""Parses a table's time column to UTC, and reports the rows that have no valid time."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from itertools import chain

import numpy as np

from monitor.acquisition.files import dates
from monitor.acquisition.files.chunks import ReadOptions
from monitor.acquisition.files.date_convention import DateConvention, infer_date_convention, is_stored_date
from monitor.acquisition.files.diagnostics import FileDiagnostics, quote_cell
from monitor.acquisition.files.layout import Layout
from monitor.acquisition.files.tables import Block, UnreadableFileError
from monitor.acquisition.files.time_zones import LocalTimeConverter, parse_time_zone
from monitor.domain.arrays import Bools, Floats
from monitor.domain.timestamps import parse_time

_MIN_TIME_S, _MAX_TIME_S = parse_time(f"{dates.MIN_YEAR}-01-01"), parse_time(f"{dates.MAX_YEAR}-12-31")


class TimeReader:
    """Reads the times of consecutive blocks of one table. With `require_time`, an ambiguous date rejects the file."""

    def __init__(
        self, layout: Layout, options: ReadOptions, diagnostics: FileDiagnostics, *, require_time: bool
    ) -> None:
        self._layout = layout
        self._options = options
        self._diagnostics = diagnostics
        self._require_time = require_time
        self._converter = LocalTimeConverter(parse_time_zone(options.timezone)) if options.timezone else None
        self._ambiguous_dates: set[str] = set()

    def get_cells(self, block: Block) -> list[str]:
        """Return the timestamp text of each row of `block`, joining the date and time columns if there are two."""
        if not self._layout.time_indices:
            return [""] * len(block.rows)
        date_cells, *time_columns = map(block.get_column, self._layout.time_indices)
        if not time_columns:
            return date_cells
        date_texts = {cell: dates.split_timestamp(cell)[0].strip().removesuffix("T") for cell in set(date_cells)}
        return [
            f"{date_texts[date_cell]} {time_cell.strip()}".strip()
            for date_cell, time_cell in zip(date_cells, time_columns[0], strict=True)
        ]

    def parse_cells(self, cells: list[str], row_numbers: list[int], assets: list[str]) -> Floats:
        """Return `cells` in UTC seconds since the epoch, or NaN. `row_numbers` and `assets` are those of their rows."""
        if not self._layout.time_indices:
            return np.full(len(cells), np.nan)
        local_s, offset_s = self._parse_iso_cells(cells) or self._parse_mixed_cells(cells)
        local_s[(local_s < _MIN_TIME_S) | (local_s > _MAX_TIME_S)] = np.nan
        has_unresolved_zone = (offset_s == dates.ABBREVIATED_ZONE) & (self._converter is None)
        local_s[has_unresolved_zone] = np.nan
        is_local = np.isinf(offset_s) & ~np.isnan(local_s)
        time_s: Floats = local_s - np.where(is_local, 0.0, offset_s)
        if is_local.any() and self._converter is None:
            self._diagnostics.add_warning_once("UTC", "times are assumed to be UTC; --timezone sets another zone")
        elif is_local.any() and self._converter:
            local_indices = np.flatnonzero(is_local).tolist()
            local_assets = [assets[index] for index in local_indices]
            time_s[is_local], ambiguous_indices = self._converter.to_utc(local_s[is_local], local_assets)
            self._diagnostics.count_rows(
                [row_numbers[local_indices[index]] for index in ambiguous_indices],
                "rows in the hour that repeats when daylight saving time ends, resolved by file order",
            )
        if invalid_indices := np.flatnonzero(np.isnan(time_s)).tolist():
            invalid_indices = self._report_ambiguous_dates(cells, row_numbers, invalid_indices)
            self._report_invalid_times(cells, row_numbers, invalid_indices, is_local, has_unresolved_zone)
        return time_s

    def _report_ambiguous_dates(
        self, cells: list[str], row_numbers: list[int], invalid_indices: list[int]
    ) -> list[int]:
        """Report the first ambiguous date, and return the `invalid_indices` that have another cause."""
        if not self._ambiguous_dates:
            return invalid_indices
        date_texts, _ = dates.split_timestamps(cells)
        ambiguous_indices = {index for index in invalid_indices if date_texts[index] in self._ambiguous_dates}
        if ambiguous_indices:
            index = min(ambiguous_indices)
            message = f"row {row_numbers[index]}: {quote_cell(cells[index])} {self._convention.ambiguity_message}"
            if self._require_time:
                raise UnreadableFileError(message)
            self._diagnostics.add_warning_once("ambiguous date", f"{message}. Otherwise such rows have no time")
        return [index for index in invalid_indices if index not in ambiguous_indices]

    def _report_invalid_times(
        self,
        cells: list[str],
        row_numbers: list[int],
        invalid_indices: list[int],
        is_local: Bools,
        has_unresolved_zone: Bools,
    ) -> None:
        def describe_error(error_index: int) -> str:
            index = invalid_indices[error_index]
            quoted_cell = quote_cell(cells[index])
            if is_local[index]:  # it was parsed, so the conversion to UTC failed
                cause = (
                    f"{quoted_cell} does not exist in {self._options.timezone} (if the clock ignores daylight saving "
                    "time, give --timezone a fixed offset)"
                )
            elif has_unresolved_zone[index]:
                cause = f"the zone abbreviation in {quoted_cell} needs --timezone"
            elif cells[index].strip():
                cause = f"{quoted_cell} is not a valid date and time"
            else:
                cause = "the time is empty"
            return f"{cause}; skipped" if self._require_time else cause

        category = "no valid time, skipped" if self._require_time else "no valid time"
        self._diagnostics.add_row_errors([row_numbers[index] for index in invalid_indices], category, describe_error)

    def _parse_iso_cells(self, cells: list[str]) -> tuple[Floats, Floats] | None:
        """The fast path of `_parse_mixed_cells`, for text that is all ISO 8601. Returns None for any other cells."""
        if self._layout.table.sheet is not None or {cell[4:5] for cell in cells} != {"-"}:
            return None
        with suppress(ValueError, TypeError):  # TypeError: only some of the cells have a UTC offset
            timestamps = list(map(datetime.fromisoformat, cells))
            is_aware = timestamps[0].tzinfo is not None
            epoch = datetime.fromisoformat("1970-01-01T00:00Z" if is_aware else "1970-01-01T00:00")
            time_s = np.array([(timestamp - epoch).total_seconds() for timestamp in timestamps])
            return time_s, np.full(len(cells), 0.0 if is_aware else dates.NO_OFFSET)
        return None

    def _parse_mixed_cells(self, cells: list[str]) -> tuple[Floats, Floats]:
        """Return each cell's seconds since the epoch in its own zone, and that zone's UTC offset in seconds."""
        date_texts, time_texts = dates.split_timestamps(cells)
        parsed_dates = {text: self._parse_date(text) for text in set(date_texts)}
        date_s, date_offset_s = _unzip_pairs(parsed_dates[text] for text in date_texts)
        time_of_day_s, time_offset_s = _unzip_pairs(map(dates.parse_time_of_day, time_texts))
        return date_s + time_of_day_s, np.where(date_offset_s == dates.NO_OFFSET, time_offset_s, date_offset_s)

    def _parse_date(self, text: str) -> tuple[float, float]:
        """Parse a date or a numeric timestamp, with the result of `dates.parse_numeric_timestamp`."""
        numeric_timestamp = dates.parse_numeric_timestamp(text)
        if numeric_timestamp is not dates.INVALID_TIME:
            return numeric_timestamp
        possible_dates = self._find_possible_dates(text)
        if len(possible_dates) == 1:
            return dates.to_epoch_s(possible_dates.pop()), dates.NO_OFFSET
        if possible_dates:
            self._ambiguous_dates.add(text)
        return dates.INVALID_TIME

    def _find_possible_dates(self, text: str) -> set[date]:
        candidates = dates.parse_date_candidates(text)
        if None not in candidates:
            return {candidate for order, candidate in candidates.items() if order in self._convention.orders}
        stated_date = candidates[None]
        if self._layout.table.sheet is None or not is_stored_date(text) or stated_date.day > 12:
            return {stated_date}
        swapped_date = date(stated_date.year, stated_date.day, stated_date.month)
        return {swapped_date if is_swapped else stated_date for is_swapped in self._convention.swap_options}

    @cached_property
    def _convention(self) -> DateConvention:
        """The column's convention. It costs a pass over the file, so it is inferred only when a date needs it."""
        return infer_date_convention(self._layout, self._options, self._diagnostics)


def _unzip_pairs(pairs: Iterable[tuple[float, float]]) -> tuple[Floats, Floats]:
    interleaved_values = np.fromiter(chain.from_iterable(pairs), np.float64)
    return interleaved_values[0::2], interleaved_values[1::2]
