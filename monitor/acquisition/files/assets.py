"""Determines the asset (transformer) name of each row."""

import unicodedata
from collections import Counter
from functools import cached_property

from monitor.acquisition.files.diagnostics import FileDiagnostics, quote_cell
from monitor.acquisition.files.formula_escaping import unescape_cell
from monitor.acquisition.files.headers import normalize_name
from monitor.acquisition.files.layout import Layout
from monitor.acquisition.files.tables import Block, is_blank_row

_MAX_NAME_COUNT = 100_000  # bounds the memory if the column holds a unique value per row, such as a sample number
_MIN_DISTINCT_NAME_FRACTION = 0.75  # with at least this fraction distinct, names are headings of groups of rows
_DITTO_MARKS = {'"', "''", "〃", "-do-", "ditto"}


def clean_cells(cells: list[str]) -> list[str]:
    """Return text `cells` in Unicode NFC, without padding and without formula escaping."""
    text = "".join(cells)
    if text.isascii() and "'" not in text and "\0" not in text and list(map(str.strip, cells)) == cells:
        return cells  # the fast path: there is nothing to clean
    cleaned_by_cell = {
        cell: unescape_cell(unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\0\ufeff\u200b").strip())
        for cell in set(cells)
    }
    return [cleaned_by_cell[cell] for cell in cells]


class AssetReader:
    """Reads the asset names of consecutive blocks of one table."""

    def __init__(self, layout: Layout, diagnostics: FileDiagnostics) -> None:
        self._layout = layout
        self._diagnostics = diagnostics
        self._canonical_names: dict[str, str] = {}  # the first spelling, by case-folded name
        self._last_cells: dict[int, str] = {}  # of the previous block, by column index
        self._is_grouped_by_column: dict[int, bool] = {}

    def read_assets(self, block: Block) -> list[str]:
        """Return the name for each row of `block`. Include rows with no values: a name may be above its samples."""
        columns = [self._read_column(block, index) for index in self._name_indices]
        if not columns:
            return [""] * len(block.rows)
        if len(columns) == 1:
            return self._unify_letter_case(columns[0])
        return self._unify_letter_case(["/".join(filter(None, cells)) for cells in zip(*columns, strict=True)])

    def _unify_letter_case(self, names: list[str]) -> list[str]:
        if len(self._canonical_names) > _MAX_NAME_COUNT:
            self._canonical_names.clear()
        canonical_names = [self._canonical_names.setdefault(name.casefold(), name) for name in names]
        if canonical_names != names:
            variant, canonical_name = next(
                pair for pair in zip(names, canonical_names, strict=True) if pair[0] != pair[1]
            )
            self._diagnostics.add_warning_once(
                "letter case",
                "names that differ only in letter case are treated as one transformer, such as "
                f"{quote_cell(variant)} and {quote_cell(canonical_name)}",
            )
        return canonical_names

    def _read_column(self, block: Block, column_index: int) -> list[str]:
        """Return a column's cells, with ditto marks, and blanks where that is unambiguous, filled from above."""
        cells = clean_cells(block.get_column(column_index))
        placeholders = _DITTO_MARKS.intersection(cells)
        if not all(cells):
            unnamed_rows = (block.rows[index] for index, cell in enumerate(cells) if not cell)
            if all(map(is_blank_row, unnamed_rows)) or self._is_grouped(column_index):
                placeholders.add("")
        if placeholders:
            cells = _fill_forward(cells, placeholders, self._last_cells.get(column_index, ""))
        self._last_cells[column_index] = cells[-1]
        return cells

    def _is_grouped(self, column_index: int) -> bool:
        """Return whether each name appears once, above its rows. If names recur, a blank could mean any of them."""
        if column_index not in self._is_grouped_by_column:
            header = self._layout.headers[column_index]
            name_counts: Counter[str] = Counter()
            for block in self._layout.table.read_blocks():
                name_counts.update(filter(None, clean_cells(block.get_column(column_index))))
                if len(name_counts) > _MAX_NAME_COUNT:
                    break
            del name_counts[header.strip()]
            distinct_count = len(name_counts)
            is_grouped = distinct_count == 1 or distinct_count >= _MIN_DISTINCT_NAME_FRACTION * name_counts.total() > 0
            self._is_grouped_by_column[column_index] = is_grouped
            if is_grouped:
                self._diagnostics.add_warning(f"blank cells in {quote_cell(header)} take the name from the row above")
        return self._is_grouped_by_column[column_index]

    @cached_property
    def _name_indices(self) -> list[int]:
        """The indices of the columns whose cells form the name."""
        layout = self._layout
        qualifier_indices = self._find_required_qualifiers()
        indices = [
            index
            for index in layout.asset_prefix_indices + layout.asset_indices + layout.asset_suffix_indices
            if index in qualifier_indices or index in layout.asset_indices
        ]
        if qualifier_indices:
            headers = " and ".join(quote_cell(layout.headers[index]) for index in indices)
            self._diagnostics.add_warning(
                f"transformers are identified by {headers}; --column asset=HEADER uses one column only"
            )
        return indices

    def _find_required_qualifiers(self) -> set[int]:
        """Return the prefix and suffix columns that have several values for one name, as when two sites have a T1."""
        layout = self._layout
        first_values: dict[int, dict[str, str]] = {  # by column index, then by name
            index: {} for index in layout.asset_prefix_indices + layout.asset_suffix_indices
        }
        required_indices: set[int] = set()
        if not first_values:
            return required_indices
        for block in layout.table.read_blocks():
            if layout.asset_indices:
                names = clean_cells(block.get_column(layout.asset_indices[0]))
            else:
                names = ["unnamed"] * len(block.rows)
            for index, first_value_by_name in first_values.items():
                for name, cell in set(zip(names, clean_cells(block.get_column(index)), strict=True)):
                    value = normalize_name(cell)
                    is_data_row = name and value and cell != layout.headers[index]
                    if is_data_row and first_value_by_name.setdefault(name, value) != value:
                        required_indices.add(index)
            if max(map(len, first_values.values())) > _MAX_NAME_COUNT:
                break
        return required_indices


def _fill_forward(cells: list[str], placeholders: set[str], previous_cell: str) -> list[str]:
    filled_cells = []
    for cell in cells:
        if cell not in placeholders:
            previous_cell = cell
        filled_cells.append(previous_cell)
    return filled_cells
