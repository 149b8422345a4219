"""Value cells, separators, encodings, and rows that are not samples."""

import pytest

from monitor.domain.samples import Quality
from monitor.errors import UserError


@pytest.mark.parametrize(
    ("cells", "value", "quality"),
    [
        (["12", " 12.0 ", "1.2e1", "+12", "１２", "12 ppm", "12,0", "'12"], 12, Quality.GOOD),
        (["1,234.5", "1.234,5", "1 234,5", "1\xa0234.5", "1'234.5"], 1234.5, Quality.GOOD),
        (["<1", "< 1", "≤1", "<=1.0", "<1 ppm"], 1, Quality.BELOW_DETECTION),
        (["ND", "n.d.", "N/D", "BDL", "<LOD", "Not detected", "trace"], 0, Quality.BELOW_DETECTION),
        ([">5000", "≥ 5000"], 5000, Quality.ABOVE_RANGE),
        (["", " ", "-", "—", "n/a", "NA", "#N/A", "NaN", "null"], None, Quality.GOOD),
    ],
)
def test_cell_formats_parse_to_value_and_quality(read_samples, cells, value, quality):
    result = read_samples("h2;ch4\n" + "".join(f"{cell};1\n" for cell in cells))
    assert (result.h2, result.quality["h2"]) == ([value] * len(cells), [quality] * len(cells))
    assert "row" not in result.warnings


@pytest.mark.parametrize(
    "cell", ["abc", "inf", "1e999", "1_0", "1.2.3", "12 34", "5 %", "1-2", "#DIV/0!", "<", "1O", "大"]
)
def test_unreadable_cell_is_reported_and_its_row_kept(read_samples, cell):
    result = read_samples(f"h2;ch4\n1;2\n{cell};3\n")
    assert result.values == {"h2": [1, None], "ch4": [2, 3]}
    assert f"row 3: cannot read {cell!r} as h2" in result.warnings


@pytest.mark.parametrize(
    ("text", "expected_h2"),
    [
        ("h2;ch4\n1.234;0,5\n", 1234),
        ("h2;ch4\n1.234;0.5\n", 1.234),
        ("h2;ch4\n1,234;0,5\n", 1.234),
        ("h2\tch4\n1,234\t1,234,567\n", 1234),
        ("h2;ch4\n1,234;1\n" + "1;1\n" * 100 + "1;0.5\n", 1234),
        ("h2,ch4\n1.234,1\n", 1.234),
        ('h2,ch4\n1.234,"0,5"\n', 1234),
    ],
)
def test_decimal_mark_is_inferred_from_other_cells(read_samples, small_blocks, text, expected_h2):
    assert read_samples(text).h2[0] == expected_h2


@pytest.mark.parametrize("text", ["h2;ch4\n1.234;1\n", 'h2,ch4\n"1,234",1\n', "h2;ch4;co\n1.234;0.5;0,5\n"])
def test_ambiguous_decimal_mark_requires_the_option(read_samples, text):
    with pytest.raises(UserError, match=r"row 2: '1.234' may have.*--decimal point"):
        read_samples(text)
    assert {read_samples(text, decimal=mark).h2[0] for mark in ("point", "comma")} == {1.234, 1234}


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_every_separator_and_line_ending_is_accepted(read_samples, separator, line_ending):
    result = read_samples("\ufeffh2,ch4\n1,2\n\n,\n  \n3,4,".replace(",", separator).replace("\n", line_ending))
    assert (result.values, result.row_numbers) == ({"h2": [1, 3], "ch4": [2, 4]}, [2, 6])
    assert "row" not in result.warnings


def test_non_utf8_encoding_requires_the_option(read_samples):
    text = "asset,h2\nTrafo Süd,1\n"
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(UserError, match="--encoding"):
            read_samples(text.encode(encoding))
        assert read_samples(text.encode(encoding), encoding=encoding).assets == ["Trafo Süd"]
    with pytest.raises(UserError, match="not a text encoding"):
        read_samples(text, encoding="hex")


def test_limits_totals_and_repeated_headers_are_skipped(read_samples):
    result = read_samples(
        "date,note,h2,ch4\n,IEEE limit,100,120\n2024-01-01,limit,1,2\ndate,note,h2,ch4\n,,ppm,ppm\n"
        "2024-01-02,,3,4\n,over limit,500,6\nAverage,,2,3\nPrinted by the laboratory\n"
    )
    assert (result.h2, result.row_numbers) == ([1, 3, 500], [3, 6, 7])
    assert "limits or totals, skipped (2): 2, 8" in result.warnings
    assert "repeat the header, skipped (2): 4-5" in result.warnings
    assert "no measurement, skipped (1): 9" in result.warnings


@pytest.mark.parametrize("header", ["ch4,h2", "h2 (ppb),ch4", "x,h2,ch4"])
def test_second_table_with_different_columns_is_rejected(read_samples, header):
    with pytest.raises(UserError, match=r"row 3 (begins a table|changes the unit)"):
        read_samples(f"h2,ch4\n1,2\n{header}\n3,4\n")


def test_rows_with_the_wrong_cell_count_are_skipped(read_samples):
    result = read_samples("h2,ch4,co\n1,2,3\n1,5,2,3\n4,5,6\n7,8\n")
    assert result.row_numbers == [2, 4]
    assert "row 3: 4 cells" in result.warnings
    assert "row 5: 2 cells" in result.warnings


def test_omitted_trailing_cells_are_accepted_when_frequent(read_samples):
    assert read_samples("h2,ch4,co\n1,2\n3,4\n5,6,7\n").co == [None, None, 7]


def test_unmatched_quote_does_not_absorb_later_rows(read_samples, small_blocks):
    result = read_samples("note,h2,ch4\n" + '"two\nlines, here",1,2\n"open,3,4\nx,5,6\n6" pipe,7,8\n' * 20)
    assert result.h2 == [1, 3, 5, 7] * 20
    assert result.row_numbers[:5] == [2, 4, 5, 6, 7]


def test_warning_output_is_bounded(read_samples):
    result = read_samples("h2,ch4\n" + "1,2\nx,y\n" * 20_000)
    assert len(result.row_numbers) == 20_000
    assert len(result.warnings) < 3000
    assert "further rows with an unreadable value (19,980): 43, 45," in result.warnings


def test_error_for_no_samples_names_the_first_invalid_row(read_samples):
    with pytest.raises(UserError, match=r"no sample could be read. row 2: 4 cells"):
        read_samples("h2,ch4\n1,5,2,5\n")


def test_line_length_and_column_count_are_limited(read_samples):
    with pytest.raises(UserError, match="longer than 100,000"):
        read_samples("h2\n" + "1" * 500_000)
    with pytest.raises(UserError, match="more than 1,000 columns"):
        read_samples("h2" + ",x" * 2000 + "\n1\n")


def test_missing_path_and_directory_are_rejected(read_samples, tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv: No such file"):
        read_samples(tmp_path / "absent.csv")
    with pytest.raises(UserError, match="Is a directory"):
        read_samples(tmp_path)


def test_progress_is_reported_for_a_file_of_several_blocks(read_samples, small_blocks):
    assert "% read, " in read_samples("h2\n" + "1\n" * 100).progress_messages[0]
