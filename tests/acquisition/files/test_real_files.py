"""The reader on unmodified data files. The expected values were extracted with other tools."""

import csv
from datetime import UTC, datetime

import openpyxl

from monitor.domain.quantities import FAULT_GASES


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def convert_to_iso(text, time_format):
    return datetime.strptime(text, time_format).replace(tzinfo=UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_monitor_export_matches_csv_module(read_samples, data_directory):
    path = data_directory / "series/uk-unit-c.csv"
    result = read_samples(path, require_time=True)
    assert (len(result.row_numbers), result.row_numbers[0], result.times[0]) == (7936, 6, "2015-07-09T06:00:00Z")
    assert [getattr(result, gas)[-1] for gas in FAULT_GASES] == [2.0, 7.7, 9.1, 11.6, 0.0]
    rows = [row for row in read_csv_rows(path) if row["MAIN: Hydrogen (ppm)"]]
    names = {"h2": "Hydrogen", "ch4": "Methane", "c2h6": "Ethane", "c2h4": "Ethylene", "c2h2": "Acetylene"}
    names |= {"co": "Carbon Monoxide", "co2": "Carbon Dioxide", "o2": "Oxygen", "water": "Water"}
    assert result.values == {gas: [float(row[f"MAIN: {name} (ppm)"]) for row in rows] for gas, name in names.items()}
    assert result.times == [convert_to_iso(row["Timestamp"], "%d/%m/%Y %H:%M") for row in rows]
    assert "day first" in result.warnings
    assert "no measurement, skipped (6,356)" in result.warnings


def test_laboratory_fleet_export_matches_csv_module(read_samples, data_directory):
    path = data_directory / "exports/lab-fleet.csv"
    result, rows = read_samples(path, require_time=True), read_csv_rows(path)
    assert (len(result.row_numbers), len(set(result.assets)), result.times[-1]) == (714, 82, "2026-12-26T00:00:00Z")
    assert result.values == {
        gas: [float(row[f"{gas.upper()}(ppm)"]) for row in rows] for gas in (*FAULT_GASES, "co", "co2")
    }
    assert result.assets == [row["Sampling_point"] for row in rows]
    assert result.times == [convert_to_iso(row["Sampled_date"], "%m/%d/%Y %H:%M") for row in rows]


def test_asset_meter_export_matches_csv_module(read_samples, data_directory):
    path = data_directory / "exports/asset-meters.csv"
    result, rows = read_samples(path, require_time=True), read_csv_rows(path)
    assert (len(result.row_numbers), result.assets[0], result.times[0]) == (
        462,
        "10047622",
        "2023-07-21T14:59:29.753095Z",
    )
    assert result.times[-1] == "2023-07-27T22:59:29.753095Z"
    headers = {gas: gas for gas in (*FAULT_GASES, "co", "co2", "o2", "n2")} | {"water": "h2o"}
    assert result.values == {gas: [float(row[header]) for row in rows] for gas, header in headers.items()}
    assert result.assets == [row["assetnum"] for row in rows]
    assert "UTC" not in result.warnings


def test_station_workbook_matches_openpyxl_with_dates_swapped_back(read_samples, data_directory):
    path = data_directory / "exports/station-sheet.xlsx"
    result = read_samples(path, require_time=True)
    sheet = openpyxl.load_workbook(path).active
    row_numbers = [row for row in range(7, 120) if sheet[f"F{row}"].value is not None]
    assert (result.row_numbers, len(row_numbers)) == (row_numbers, 89)
    columns = dict(zip(FAULT_GASES, "FGHIJ", strict=True))
    assert result.values == {
        gas: [sheet[f"{column}{row}"].value for row in row_numbers] for gas, column in columns.items()
    }
    asset_by_row = dict(zip(result.row_numbers, result.assets, strict=True))
    assert [asset_by_row[row] for row in (7, 11, 12, 100)] == [
        "SSTPS GT#6Y",
        "SSTPS GT#6Y",
        "SSTPS GT#6B",
        "KHSTPS UAT#2",
    ]
    # Typed as 2/11/00, 1/8/00, 22/7/00, 26/6/00, 2/2/00, newest first, into a month-first spreadsheet.
    assert [time[:10] for time in result.times[:5]] == [
        "2000-11-02",
        "2000-08-01",
        "2000-07-22",
        "2000-06-26",
        "2000-02-02",
    ]
    assert result.times[-1] == "1999-11-15T00:00:00Z"
    assert read_samples(path, stored_dates="keep").times[0] == "2000-02-11T00:00:00Z"


def test_labelled_set_returns_requested_text_columns(read_samples, data_directory):
    result = read_samples(data_directory / "labelled/dgalab.csv", text_roles=["label", "unseen", "source"])
    assert (len(result.row_numbers), result.texts["label"][0], result.texts["unseen"].count("1")) == (556, "PD", 345)
    assert "source" not in result.texts
