"""Assigns a role to each column of a table: a quantity, the time, the asset name or a requested text."""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from monitor.acquisition.files import dates
from monitor.acquisition.files.chunks import ReadOptions
from monitor.acquisition.files.diagnostics import FileDiagnostics, quote_cell
from monitor.acquisition.files.header_search import TablePreview, find_sample_table, parse_column_reference
from monitor.acquisition.files.headers import (
    GAS_QUANTITIES,
    QuantityHeader,
    TimeRank,
    fold_text,
    normalize_name,
    parse_concentration_unit,
    parse_quantity_header,
    parse_unit,
    rank_role_header,
    rank_time_header,
)
from monitor.acquisition.files.numbers import QuantityColumn, is_number, parse_cell
from monitor.acquisition.files.tables import Table, UnreadableFileError
from monitor.domain.quantities import FAULT_GASES, QUANTITIES, QUANTITY_TABLE, TRENDED_GASES
from monitor.domain.units import IDENTITY, PERCENT

_NON_QUANTITY_ROLES = ("time", "date", "asset", "label", "source", "fluid")

type _IndicesByRole = dict[str, list[int]]


class Layout(Struct, frozen=True, kw_only=True):
    """The columns of a table by role. Column indices are zero-based."""

    table: Table
    headers: list[str]
    quantity_columns: dict[str, QuantityColumn]
    time_indices: list[int]  # none, a timestamp, or a date and a time of day
    asset_indices: list[int]  # their cells are joined to form the asset name
    asset_prefix_indices: list[int]  # such as the substation; used only if the name alone is not unique
    asset_suffix_indices: list[int]  # such as the phase; used on the same condition
    text_indices: dict[str, int]  # by role
    unit_indices: list[int]  # columns that state each row's unit
    min_cell_count: int  # a shorter row is malformed


def find_layout(
    tables: list[Table], options: ReadOptions, text_roles: Sequence[str], diagnostics: FileDiagnostics
) -> Layout:
    """Return the layout of the only one of `tables` with gas columns, and report inferred columns to `diagnostics`.

    `options.columns` overrides the inference. `text_roles` names the text columns to look for.
    """
    headers_by_role = _parse_column_mappings(options, text_roles)
    preview = find_sample_table(tables, headers_by_role)
    mapped_indices = {
        role: [_resolve_column(preview, header) for header in headers if header]
        for role, headers in headers_by_role.items()
    }
    quantity_columns = _find_quantity_columns(preview, mapped_indices, options.columns_with, diagnostics)
    used_indices = {*indices for indices in mapped_indices.values()}
    used_indices |= {column.column_index for column in quantity_columns.values()}
    unused_indices = [index for index in range(len(preview.headers)) if index not in used_indices]

    time_indices = mapped_indices.get("date", [])[-1:] + mapped_indices.get("time", [])[-1:]
    if "time" not in mapped_indices or (time_indices and "date" not in mapped_indices):
        time_indices = _find_time_columns(preview, unused_indices, time_indices)
    unused_indices = [index for index in unused_indices if index not in time_indices]

    def find_columns(role: str) -> list[int]:
        return _rank_columns(preview, unused_indices, role)

    is_asset_mapped = "asset" in mapped_indices
    asset_indices = mapped_indices["asset"] if is_asset_mapped else find_columns("asset")[:1]
    text_indices = {
        role: mapped_indices[role][-1:] if role in mapped_indices else find_columns(role)[:1] for role in text_roles
    }

    indices_by_role = {"time": time_indices, "asset": asset_indices, **text_indices}
    inferred_indices = {role: indices for role, indices in indices_by_role.items() if role not in mapped_indices}
    _report_inferred_columns(preview, inferred_indices, diagnostics, include_sheet=len(tables) > 1)
    expected_gases = FAULT_GASES if "label" in text_roles else TRENDED_GASES  # labelled sets seldom have CO and CO2
    if missing_gases := [gas for gas in expected_gases if gas not in quantity_columns and gas not in mapped_indices]:
        diagnostics.add_warning(
            f"no column found for {', '.join(missing_gases)}; map one with --column {missing_gases[0]}=HEADER"
        )

    return Layout(
        table=preview.table,
        headers=preview.headers,
        quantity_columns=quantity_columns,
        time_indices=time_indices,
        asset_indices=asset_indices,
        asset_prefix_indices=[] if is_asset_mapped else find_columns("asset prefix"),
        asset_suffix_indices=[] if is_asset_mapped else find_columns("asset suffix"),
        text_indices={role: indices[0] for role, indices in text_indices.items() if indices},
        unit_indices=[
            index
            for index in unused_indices
            if normalize_name(preview.headers[index]) in ("unit", "units", "uom") and index not in asset_indices
        ],
        min_cell_count=_compute_min_cell_count(preview, quantity_columns),
    )


def _parse_column_mappings(options: ReadOptions, text_roles: Sequence[str]) -> dict[str, list[str]]:
    """Return the headers that --column gives for each role."""
    headers_by_role: dict[str, list[str]] = {}
    for name, header in options.columns:
        role = name.strip().lower()
        if role not in (*_NON_QUANTITY_ROLES, *text_roles):
            if (quantity_header := parse_quantity_header(name)) is None:
                raise UnreadableFileError(
                    f"--column NAME must be one of {', '.join(QUANTITIES + _NON_QUANTITY_ROLES)}, "
                    f"got {quote_cell(name)}"
                )
            role = quantity_header.quantity
        headers_by_role.setdefault(role, []).append(header.strip())
    return headers_by_role


def _resolve_column(preview: TablePreview, name: str) -> int:
    """Return the index of the column that --column calls `name`: a header, or a number such as #3."""
    referenced_index = parse_column_reference(name)
    # Without its punctuation, #3 would match a header "3".
    for normalize in (fold_text, normalize_name) if referenced_index is None else (fold_text,):
        normalized_name = normalize(name)
        for headers in (preview.header_row, preview.headers):
            matching_indices = [index for index, header in enumerate(headers) if normalize(header) == normalized_name]
            if normalized_name and len(matching_indices) == 1:
                return matching_indices[0]
    if referenced_index is None or referenced_index >= len(preview.headers):
        listed_indices = range(min(len(preview.headers), 40))
        column_names = ", ".join(preview.describe_column(index, include_number=True) for index in listed_indices)
        raise UnreadableFileError(
            f"--column: {quote_cell(name)} is not the header of exactly one column. The columns are {column_names}"
        )
    return referenced_index


def _find_quantity_columns(
    preview: TablePreview, mapped_indices: _IndicesByRole, required_text: str, diagnostics: FileDiagnostics
) -> dict[str, QuantityColumn]:
    columns = {
        role: QuantityColumn(indices[-1], parse_unit(preview.headers[indices[-1]], role) or IDENTITY)
        for role, indices in mapped_indices.items()
        if role in QUANTITY_TABLE and indices
    }
    for quantity, candidates in _find_quantity_candidates(preview, mapped_indices, required_text).items():
        if (index := _choose_candidate(preview, quantity, candidates, diagnostics)) is not None:
            columns[quantity] = QuantityColumn(index, candidates[index].unit)
    if GAS_QUANTITIES.isdisjoint(columns):
        raise UnreadableFileError("no gas column is selected. Map one with --column, such as --column h2=HEADER")
    _reject_relative_percentages(
        preview, [index for gas, (index, unit) in columns.items() if gas in FAULT_GASES and unit == PERCENT]
    )
    return columns


def _find_quantity_candidates(
    preview: TablePreview, mapped_indices: _IndicesByRole, required_text: str
) -> dict[str, dict[int, QuantityHeader]]:
    """Return, for each unmapped quantity, the unmapped columns whose header names it and contains `required_text`."""
    used_indices = {*indices for indices in mapped_indices.values()}
    candidates: dict[str, dict[int, QuantityHeader]] = {}
    for index, header_text in enumerate(preview.headers):
        header = parse_quantity_header(header_text)
        if not header or index in used_indices or header.quantity in mapped_indices:
            continue
        cells = preview.get_cells(index)
        is_text_column = header.unknown_word_count and cells and not any(map(_is_value, cells))  # as in "Utility Co."
        if fold_text(required_text) in fold_text(header_text) and not is_text_column:
            candidates.setdefault(header.quantity, {})[index] = header
    return candidates


def _choose_candidate(
    preview: TablePreview, quantity: str, candidates: dict[int, QuantityHeader], diagnostics: FileDiagnostics
) -> int | None:
    """Prefer a column that is not in percent, then one with no unknown word. A tie is an error only for a gas."""
    ranks = {index: (header.unit == PERCENT, header.unknown_word_count > 0) for index, header in candidates.items()}
    best_index, *other_indices = sorted(candidates, key=ranks.__getitem__)
    if not other_indices:
        return best_index
    second_index = other_indices[0]
    if ranks[best_index] != ranks[second_index]:
        diagnostics.add_warning(
            f"{quantity} from {preview.describe_column(best_index)}, not {preview.describe_column(second_index)}"
        )
        return best_index
    names = " and ".join(preview.describe_column(index, include_number=True) for index in (best_index, second_index))
    hint = f"Choose one with --column {quantity}=#{best_index + 1}, or a set of columns with --columns-with TEXT"
    if QUANTITY_TABLE[quantity].is_gas:
        raise UnreadableFileError(f"{names} are both {quantity}. {hint}")
    diagnostics.add_warning(f"{names} are both {quantity}, so neither is read. {hint}")
    return None


def _is_value(cell: str) -> bool:
    return not math.isnan(parse_cell(cell, "point")[0]) or is_number(cell)


def _reject_relative_percentages(preview: TablePreview, percent_indices: list[int]) -> None:
    """Reject fault gases in percent of their own sum, as in a Duval triangle. Percent by volume sums to far less."""
    totals = [
        sum(parse_cell(row[index].replace(",", "."), "point", unit=PERCENT)[0] for index in percent_indices)
        for row in preview.sample_rows
        if len(row) > max(percent_indices, default=0)
    ]
    if _is_majority([total > 50 for total in totals]):
        raise UnreadableFileError(
            f"{preview.describe_column(percent_indices[0])} and the other percent columns hold each gas's share of the "
            "total, but concentrations are required"
        )


def _find_time_columns(preview: TablePreview, unused_indices: list[int], mapped_indices: list[int]) -> list[int]:
    """Return the index of the sampling date's column, then that of the time of day if it is a separate column."""
    ranks = {index: rank for index in unused_indices if (rank := rank_time_header(preview.headers[index])) is not None}
    ranked_indices = mapped_indices + sorted(ranks, key=ranks.__getitem__)
    time_of_day_indices = [index for index in ranked_indices if _is_time_of_day_column(preview.get_cells(index))]
    date_indices = [index for index in ranked_indices if _is_date_column(preview.get_cells(index), ranks.get(index))]
    # A column whose header names the time is used even if its cells cannot be parsed, so that its rows are reported.
    date_indices += [
        index
        for index in ranked_indices
        if ranks.get(index, TimeRank.SAMPLING_TIME) < TimeRank.UNSPECIFIED and index not in time_of_day_indices
    ]
    if mapped_indices and mapped_indices[0] not in time_of_day_indices:
        date_index = mapped_indices[0]
    elif date_indices:
        date_index = date_indices[0]
    else:
        return mapped_indices

    has_time_of_day = any(re.search("[1-9]", dates.split_timestamp(cell)[1]) for cell in preview.get_cells(date_index))
    is_processing_date = ranks.get(date_index) == TimeRank.PROCESSING_TIME
    for index in time_of_day_indices:
        is_same_event = (ranks.get(index) == TimeRank.PROCESSING_TIME) == is_processing_date
        if index in mapped_indices or (is_same_event and not has_time_of_day):
            return [date_index, index]
    return [date_index]


def _is_time_of_day_column(cells: list[str]) -> bool:
    timestamp_parts = map(dates.split_timestamp, cells)
    return _is_majority([bool(time_text) and not date_text.strip() for date_text, time_text in timestamp_parts])


def _is_date_column(cells: list[str], rank: TimeRank | None) -> bool:
    if _is_majority([dates.has_date(cell) for cell in cells]):
        return True
    if rank == TimeRank.UNSPECIFIED:  # a number is a timestamp only under a header that mentions a time
        return False
    date_texts = [dates.split_timestamp(cell)[0] for cell in cells]
    return _is_majority([not math.isnan(dates.parse_numeric_timestamp(text)[0]) for text in date_texts])


def _is_majority(flags: list[bool]) -> bool:
    return sum(flags) > len(flags) / 2


def _rank_columns(preview: TablePreview, unused_indices: list[int], role: str) -> list[int]:
    """Return the `unused_indices` whose header suits `role`, best first. Empty columns come last."""
    sort_keys = {}
    for index in unused_indices:
        header_variants = [preview.headers[index], *preview.header_row[index : index + 1]]
        ranks = [rank for header in header_variants if (rank := rank_role_header(header, role)) is not None]
        cells = preview.get_cells(index)
        # The header "Unit" can mean a transformer or a unit of measurement.
        if ranks and not (role == "asset" and cells and all(map(parse_concentration_unit, cells))):
            sort_keys[index] = (not cells, min(ranks))
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _report_inferred_columns(
    preview: TablePreview, indices_by_role: _IndicesByRole, diagnostics: FileDiagnostics, *, include_sheet: bool
) -> None:
    clauses = []
    if include_sheet and preview.table.sheet:
        clauses.append(f"sheet {quote_cell(preview.table.sheet)}")
    if preview.header_row_number > 1:
        clauses.append(f"header in row {preview.header_row_number}")
    for role, indices in indices_by_role.items():
        if indices and [normalize_name(preview.headers[index]) for index in indices] != [role]:
            clauses.append(f"{role} from {' and '.join(map(preview.describe_column, indices))}")
    if clauses:
        diagnostics.add_warning("; ".join(clauses))


def _compute_min_cell_count(preview: TablePreview, quantity_columns: dict[str, QuantityColumn]) -> int:
    """Return the cell count that covers every quantity, or 0 if the file regularly omits trailing empty cells."""
    cell_count = max(column.column_index for column in quantity_columns.values()) + 1
    short_row_count = sum(len(row) < cell_count for row in preview.sample_rows)
    return 0 if short_row_count >= max(2, len(preview.sample_rows) / 10) else cell_count
