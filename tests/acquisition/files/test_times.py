"""Timestamp formats, the order of day and month, and time zones."""

import pytest

from monitor.errors import UserError


def build_csv(*times, header="time"):
    return f"{header};h2\n" + "".join(f"{time};1\n" for time in times)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25T14:30:00Z", "2024-03-25 14:30", "2024/3/25 2:30 PM", "2024-03-25T10:30:00.0000000-04:00"),
        *("25/03/2024 14:30", "3/25/24 2:30:00 p.m.", "25.03.2024, 14:30 Uhr", "14:30 25-03-2024", "25/03/2024 14h30"),
        *("25-Mar-24 14:30", "March 25th, 2024 at 2:30pm", "25MAR2024 14:30", "25. März 2024 14:30"),
        *("Mon, 25 Mar 2024 20:00:00 +0530", "Mon Mar 25 14:30:00 UTC 2024", "2024-03-25 16:30 UTC+2"),
        *("1711377000", "1711377000000", "1.711377e9", "45376.6041666667", "20240325T143000Z", "202403251430"),
        *("2024年3月25日 14:30", " 2024-03-25 14:30 ", "25MAR2024:14:30:00", "25.03.2024 14.30"),
    ],
)
def test_timestamp_formats_parse_to_the_same_time(read_samples, cell):
    assert read_samples(build_csv(cell), require_time=True).times == ["2024-03-25T14:30:00Z"]


def test_noon_and_midnight_are_parsed(read_samples):
    result = read_samples(build_csv("2024-01-01 12:05 AM", "2024-01-01 12:05 PM", "2024-01-01 24:00"))
    assert result.times == ["2024-01-01T00:05:00Z", "2024-01-01T12:05:00Z", "2024-01-02T00:00:00Z"]


def test_separate_date_and_time_columns_are_joined(read_samples):
    result = read_samples(
        "Report date,Time,Sample date,H2\n2024-04-01,2:30 PM,25/03/2024,1\n2024-04-01,,26/03/2024,1\n"
    )
    assert result.times == ["2024-03-25T14:30:00Z", "2024-03-26T00:00:00Z"]
    assert "time from 'Sample date' and 'Time'" in result.warnings


def test_date_column_without_a_header_is_detected(read_samples):
    assert read_samples(",serial,h2\n2024-03-25,45000,1\n").times == ["2024-03-25T00:00:00Z"]


@pytest.mark.parametrize(
    ("last_cell", "expected_first_date"), [("13/02/2024", "2024-02-01"), ("02/13/2024", "2024-01-02")]
)
def test_date_order_is_inferred_from_the_whole_column(read_samples, small_blocks, last_cell, expected_first_date):
    assert read_samples(build_csv(*["01/02/2024"] * 100, last_cell)).times[0][:10] == expected_first_date


@pytest.mark.parametrize("times", [("01/02/2024",), ("01/02/2024", "13/02/2024", "02/13/2024")])
def test_ambiguous_date_order_requires_the_option(read_samples, times):
    with pytest.raises(UserError, match=r"row 2: '01/02/2024' may be day first or month first.*--date-order"):
        read_samples(build_csv(*times), require_time=True)
    assert read_samples(build_csv(*times), require_time=True, date_order="mdy").times[0][:10] == "2024-01-02"


def test_ambiguous_date_is_only_a_warning_when_time_is_optional(read_samples):
    result = read_samples(build_csv("01/02/2024", "03/03/2024"))
    assert (result.h2, result.times) == ([1, 1], [None, "2024-03-03T00:00:00Z"])
    assert "--date-order" in result.warnings


def test_date_order_is_taken_from_the_header(read_samples):
    assert read_samples(build_csv("01/02/2024", header="Date (MM/DD/YYYY)")).times == ["2024-01-02T00:00:00Z"]


def test_ambiguous_two_digit_year_requires_the_option(read_samples):
    text = build_csv("24-01-15", "24-01-16")
    with pytest.raises(UserError, match="begin or end with its year"):
        read_samples(text, require_time=True)
    assert read_samples(text, date_order="ymd").times[1][:10] == "2024-01-16"
    assert [time[:10] for time in read_samples(build_csv("15/11/99", "1/2/00")).times] == ["1999-11-15", "2000-02-01"]


@pytest.mark.parametrize("cell", ["soon", "31/02/2024", "2024-01-01 25:00", "2024", "0001-01-01", "2024-01", ""])
def test_row_with_invalid_time_is_skipped_only_when_time_is_required(read_samples, cell):
    text = build_csv("2024-01-01", cell)
    assert read_samples(text).times == ["2024-01-01T00:00:00Z", None]
    result = read_samples(text, require_time=True)
    assert result.row_numbers == [2]
    assert "row 3: " in result.warnings


def test_missing_time_column_is_rejected_only_when_time_is_required(read_samples):
    assert read_samples("h2\n1\n").times == [None]
    with pytest.raises(UserError, match="--column time=HEADER"):
        read_samples("h2\n1\n", require_time=True)


def test_timezone_option_applies_to_times_without_an_offset(read_samples):
    text = build_csv("2024-01-01 12:00", "2024-07-01 12:00", "2024-07-01 12:00Z")
    assert "assumed to be UTC" in read_samples(text).warnings
    assert [time[11:16] for time in read_samples(text, timezone="Europe/Berlin").times] == ["11:00", "10:00", "12:00"]
    assert [time[11:16] for time in read_samples(text, timezone="UTC+5:30").times] == ["06:30", "06:30", "12:00"]
    with pytest.raises(UserError, match=r"--timezone must be a zone.*Mars/Olympus"):
        read_samples(text, timezone="Mars/Olympus")


def test_zone_abbreviation_requires_the_timezone_option(read_samples):
    text = build_csv("2024-07-01 12:00 BST")
    with pytest.raises(UserError, match="needs --timezone"):
        read_samples(text, require_time=True)
    assert read_samples(text, timezone="Europe/London").times == ["2024-07-01T11:00:00Z"]


@pytest.mark.parametrize("step", [1, -1])
def test_repeated_dst_hour_is_resolved_by_file_order(read_samples, small_blocks, step):
    local_times = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"][::step]
    text = "time,asset,h2\n" + "".join(
        f"2024-10-27 {local_time},{asset},1\n" for local_time in local_times for asset in "AB"
    )
    result = read_samples(text, timezone="Europe/London")
    assert result.times[::2] == result.times[1::2]
    assert [time[11:16] for time in result.times[::2]][::step] == ["23:30", "00:00", "00:30", "01:00", "01:30", "02:00"]
    assert "daylight saving time ends, resolved by file order (8): 4-11" in result.warnings


def test_nonexistent_local_time_is_reported(read_samples):
    result = read_samples(
        build_csv("2024-03-31 00:30", "2024-03-31 01:30", "2024-03-31 02:30"), timezone="Europe/London"
    )
    assert result.times == ["2024-03-31T00:30:00Z", None, "2024-03-31T01:30:00Z"]
    assert "row 3: '2024-03-31 01:30' does not exist in Europe/London" in result.warnings
