"""Grouping of a file's samples into time series."""

import argparse
import io

import pytest

from monitor.acquisition.files.history import build_samples
from monitor.cli.file_options import add_history_options, read_series
from monitor.domain.quantities import H2
from monitor.domain.samples import Quality
from monitor.domain.timestamps import format_time


@pytest.fixture
def read_piped_series(monkeypatch):
    def read_piped_text(text, *options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        parser = argparse.ArgumentParser()
        add_history_options(parser)
        return read_series("-", parser.parse_args(options))

    return read_piped_text


def test_series_are_grouped_by_asset_and_source_in_time_order(read_piped_series, capsys):
    series = read_piped_series(
        "time,asset,source,h2\n2024-01-03,A,,3\n2024-01-01,B,,9\n2024-01-02,A,Lab,7\n2024-01-01,A,monitor,1\n"
        "2024-01-03,A,,3\n2024-01-01,B,,8\n"
    )
    h2_by_series = {key: columns.values[:, H2].tolist() for key, columns in series.items()}
    assert h2_by_series == {("A", "monitor"): [1, 3], ("B", "monitor"): [9, 8], ("A", "lab"): [7]}
    output = capsys.readouterr()
    assert "standard input: duplicate rows, skipped (1): 6" in output.err
    assert "different values (1): 7" in output.err
    assert output.out == ""


def test_command_line_options_are_passed_to_the_reader(read_piped_series):
    options = ["--column", "h2=gas", "--date-order", "dmy", "--timezone", "+01:00", "--decimal", "comma"]
    [columns] = read_piped_series("date;gas\n01/02/2024;>1.234\n", *options).values()
    [sample] = build_samples("T1", columns, "lab")
    assert (sample.asset, sample.source, format_time(sample.time_s)) == ("T1", "lab", "2024-01-31T23:00:00Z")
    assert (sample.values[H2], sample.quality[H2]) == (1234, Quality.ABOVE_RANGE)
    assert len(sample.quality) == len(sample.values)
