"""Reading workbooks, and the limits on their size."""

import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from monitor.acquisition.files.workbook import WorkbookError, save_sheets
from monitor.errors import UserError


def test_typed_cells_keep_their_values(read_samples):
    header = ["Date", "Time", "Asset", "H2\n(ppm)", "CH4", "CO", "CO2"]
    row = [datetime.fromisoformat("2024-03-05"), time(14, 30), 1.1, 1.234, "<0,5", "1.234", "#DIV/0!"]
    result = read_samples({"Notes": [["Nothing here"]], "Gas": [[], [], [None, *header], [None, *row]]})
    assert result.values == {"h2": [1.234], "ch4": [0.5], "co": [1234]}
    assert (result.row_numbers, result.assets, result.times) == ([4], ["1.1"], ["2024-03-05T14:30:00Z"])
    assert "sheet 'Gas'" in result.warnings
    assert "row 4: cannot read '#DIV/0!' as co2" in result.warnings


def test_several_gas_sheets_require_the_sheet_option(read_samples):
    sheets = {"T1": [["H2"], [1]], "T2": [["H2"], [2]]}
    with pytest.raises(UserError, match=r"'T1', 'T2'. Choose one with --sheet"):
        read_samples(sheets)
    assert read_samples(sheets, sheet="t2").h2 == [2]
    with pytest.raises(UserError, match="--sheet 'T3' does not exist; the sheets are 'T1', 'T2'"):
        read_samples(sheets, sheet="T3")


def test_possible_day_month_swap_requires_the_option(read_samples):
    sheets = {"A": [["Date", "H2"], [date(2024, 2, 11), 1], ["22/7/2024", 1]]}
    with pytest.raises(UserError, match=r"row 2.*--stored-dates"):
        read_samples(sheets, require_time=True)
    assert [time[:10] for time in read_samples(sheets, stored_dates="swap").times] == ["2024-11-02", "2024-07-22"]
    sheets["A"].append([date(2024, 2, 13), 1])
    assert read_samples(sheets).times[0][:10] == "2024-02-11"


def test_merged_date_applies_to_each_of_its_rows(read_samples, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Date", "H2"], [date(2024, 3, 25), 1], [None, 2], [None, 3]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "book.xlsx")
    assert read_samples(tmp_path / "book.xlsx").times == ["2024-03-25T00:00:00Z", "2024-03-25T00:00:00Z", None]


@pytest.mark.parametrize("cell_reference", ["XFD1048576", "CL1000000", "V1000000"])
def test_sheet_with_a_distant_cell_is_rejected(cell_reference, read_samples, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["A2"], workbook.active[cell_reference] = "H2", 1, 1
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(UserError, match=r"save (its|the) table as CSV"):
        read_samples(tmp_path / "book.xlsx")


def test_archive_over_the_unpacked_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.acquisition.files.workbook.MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 << 20))
    with pytest.raises(WorkbookError, match="unpacks to more than 1 MB"):
        save_sheets(tmp_path / "book.xlsx", tmp_path, None)


def test_damaged_workbook_is_rejected(read_samples):
    with pytest.raises(UserError, match="workbook"):
        read_samples(b"PK\x03\x04" + bytes(100))
