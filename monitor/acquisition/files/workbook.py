"""Converts worksheets to CSV files. Run as a script: WORKBOOK OUTPUT_DIRECTORY [SHEET].

It prints JSON: the list of sheet names, or an error message. It runs in its own process because python-calamine
allocates a sheet's whole bounding rectangle, which is gigabytes for two distant cells, and aborts if that fails.
Only an operating system limit can bound that allocation.
"""

import csv
import json
import sys
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
lazy import resource

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

MAX_UNPACKED_BYTES = 512 << 20
MAX_MEMORY_BYTES = 1536 << 20
MAX_CELL_COUNT = 20_000_000


class WorkbookError(Exception):
    """The workbook exceeds a limit, or does not have the requested sheet."""


def format_cell(cell: object) -> str:
    """Return the CSV text of a worksheet `cell`."""
    if isinstance(cell, float):
        # The suffix is numbers.NUMERIC_CELL_MARKER. It is not imported, so that this process does not load numpy.
        return str(int(cell)) if cell.is_integer() else f"{cell!r}\x1f"
    if isinstance(cell, str):
        return " ".join(cell.splitlines())  # so that line numbers equal row numbers
    return cell.value if isinstance(cell, CellError) else str(cell)


def read_rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """Yield the rows of `sheet` from row 1. A date in vertically merged cells is repeated in each of their rows."""
    if sheet.start is None or sheet.end is None:
        return
    row_count, column_count = sheet.end[0] + 1, sheet.end[1] + 1
    if row_count * column_count > MAX_CELL_COUNT:
        raise WorkbookError(f"sheet {sheet.name!r} spans more than {MAX_CELL_COUNT:,} cells; save its table as CSV")
    last_row_by_first_cell = {first_cell: last_cell[0] for first_cell, last_cell in sheet.merged_cell_ranges or ()}
    merged_column_indices = {index for _, index in last_row_by_first_cell if index < column_count}
    merged_dates: dict[int, tuple[int, date]] = {}  # by column index: the range's last row index, and its date
    sheet_rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row_index, cells in enumerate(sheet_rows):
        row: list[object] = [*[""] * (column_count - len(cells)), *cells]  # the library omits leading empty columns
        for column_index in merged_column_indices:
            if isinstance(cell := row[column_index], date) and (row_index, column_index) in last_row_by_first_cell:
                merged_dates[column_index] = last_row_by_first_cell[row_index, column_index], cell
            elif column_index in merged_dates and row_index <= merged_dates[column_index][0]:
                row[column_index] = merged_dates[column_index][1]
        yield [format_cell(cell) for cell in row]


def save_sheets(path: Path, output_directory: Path, requested_sheet: str | None) -> list[str]:
    """Write `requested_sheet`, or each visible sheet, to `output_directory` as 0.csv, 1.csv, …; return the names."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise WorkbookError(f"the workbook unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB; save it as CSV")
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)  # detects the format from the content, not the extension
    sheet_names = _select_sheets(workbook, requested_sheet)
    for index, name in enumerate(sheet_names):
        with (output_directory / f"{index}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(read_rows(workbook.get_sheet_by_name(name)))
    return sheet_names


def _select_sheets(workbook: CalamineWorkbook, requested_sheet: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if requested_sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if sheet.name.strip().casefold() == requested_sheet.strip().casefold()]:
        return names
    available_names = ", ".join(repr(sheet.name) for sheet in sheets[:30])
    raise WorkbookError(f"--sheet {requested_sheet!r} does not exist; the sheets are {available_names}")


def _limit_resources() -> None:
    limits = {resource.RLIMIT_AS: MAX_MEMORY_BYTES, resource.RLIMIT_FSIZE: MAX_UNPACKED_BYTES, resource.RLIMIT_CORE: 0}
    for resource_id, limit in limits.items():
        soft_limit, hard_limit = resource.getrlimit(resource_id)
        new_soft_limit = limit if soft_limit == resource.RLIM_INFINITY else min(limit, soft_limit)
        resource.setrlimit(resource_id, (new_soft_limit, hard_limit))


def main(path: str, output_directory: str, requested_sheet: str | None = None) -> None:
    if sys.platform == "linux":
        _limit_resources()
    try:
        print(json.dumps(save_sheets(Path(path), Path(output_directory), requested_sheet)))
    except WorkbookError as error:
        print(json.dumps(str(error)))
    except (CalamineError, zipfile.BadZipFile) as error:
        print(json.dumps(f"cannot be read as a workbook ({str(error)[:100]!r}); save its table as CSV"))


if __name__ == "__main__":
    main(*sys.argv[1:])
