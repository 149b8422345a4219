"""Property-based tests of the file reader."""

import contextlib
import csv
import io
from datetime import UTC, datetime

from hypothesis import example, given, settings
from hypothesis import strategies as st

from monitor.domain.samples import Quality
from monitor.errors import UserError
from monitor.reporting.formats.csv_writer import format_value_cell, write_csv

TIMESTAMPS = st.datetimes(datetime.fromisoformat("1970-01-01"), datetime.fromisoformat("2060-01-01"))
FILE_FRAGMENTS = [
    *("h2", "CH4", "CO2 %", "Oil temp °F", "date", "time", "asset", "site", "limit", "ppm", "ND", "<", ">", "-", "e"),
    *("1", "0", "1.234", "1,5", "99999", "1e308", "01/02/24", "13/2/2024", "2024-10-27", "01:30", "Z", "+01", "Mar"),
    *(",", ",", ",", ";", "\t", "\n", "\n", "\n", "\r", '"', " ", ".", "\0", "²", "٣"),
]


@given(
    st.lists(
        st.tuples(
            TIMESTAMPS,
            st.sampled_from(["T1", "=cmd()", "+T", "-T", "@T", "'T", "'=T", 'a "b", c', "Total", "変圧器"]),
            st.floats(-1e6, 1e6),
            st.sampled_from([Quality.GOOD, Quality.BELOW_DETECTION, Quality.ABOVE_RANGE]),
        ),
        min_size=1,
    )
)
def test_written_csv_round_trips(read_samples, samples):
    file = io.StringIO()
    rows = [[timestamp.isoformat() + "Z", asset, format_value_cell(*reading)] for timestamp, asset, *reading in samples]
    write_csv(file, [["time", "asset", "h2"], *rows])
    assert not any(row[1].startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(file.getvalue())))
    result = read_samples(file.getvalue(), require_time=True)
    assert list(zip(result.times, result.assets, result.h2, result.quality["h2"], strict=True)) == [
        (timestamp.isoformat() + "Z", *fields) for timestamp, *fields in samples
    ]


@given(
    st.lists(st.tuples(TIMESTAMPS, st.integers(0, 10**8)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from(["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M", "%d %b %Y %H:%M", "%Y%m%d%H%M"]),
)
@example([(datetime(2000, 1, 13, tzinfo=UTC), 1_000_000)], ",", (" ", ","), 3, "%d/%m/%Y %H:%M")
def test_any_number_and_date_format_is_parsed_correctly_or_rejected_as_ambiguous(
    read_samples, samples, separator, marks, decimal_count, time_format
):
    thousands_separator, decimal_mark = marks
    values = [scaled_value / 10**decimal_count for _, scaled_value in samples]
    cells = [
        f"{value:,.{decimal_count}f}".translate(str.maketrans({",": thousands_separator, ".": decimal_mark}))
        for value in values
    ]
    if (separator, thousands_separator) == (",", "."):
        cells = [cell.replace(".", "") for cell in cells]  # between commas, 1.234 has a decimal point by convention
    file = io.StringIO()
    times = [timestamp.strftime(time_format) for timestamp, _ in samples]
    csv.writer(file, delimiter=separator).writerows([("Date", "H2"), *zip(times, cells, strict=True)])
    try:
        result = read_samples(file.getvalue(), require_time=True)
    except UserError as error:
        assert "--decimal" in str(error) or "--date-order" in str(error)
    else:
        assert (result.h2, result.times) == (
            values,
            [timestamp.strftime("%Y-%m-%dT%H:%M:00Z") for timestamp, _ in samples],
        )


@settings(max_examples=300)
@given(
    st.sampled_from([b"", b"date,asset,h2,ch4\n", b"h2;Date;Time\n"]),
    st.lists(st.sampled_from(FILE_FRAGMENTS), max_size=60).map(lambda fragments: "".join(fragments).encode())
    | st.binary(),
    st.booleans(),
)
def test_arbitrary_bytes_give_samples_or_a_user_error(read_samples, header, body, require_time):
    with contextlib.suppress(UserError):
        result = read_samples(header + body, require_time=require_time, timezone="Europe/London")
        assert result.row_numbers == sorted(set(result.row_numbers))
        assert len(result.row_numbers) == len(result.assets) == len(result.times) > 0
        assert not (require_time and None in result.times)
