"""The exact encoding of the `diagnose` output formats."""

import csv
import io
import json

import numpy as np
import pytest

from monitor.acquisition.files.chunks import Chunk
from monitor.domain.arrays import SampleColumns
from monitor.domain.quantities import FAULT_GASES, H2, QUANTITIES
from monitor.domain.samples import Quality
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.assessment import assess_samples
from monitor.inference.models.file import load_model
from monitor.reporting.formats.diagnosis_columns import round_probabilities
from monitor.reporting.formats.diagnosis_csv import CsvFormatter
from monitor.reporting.formats.diagnosis_json import JsonLinesFormatter
from monitor.reporting.formats.diagnosis_text import TableFormatter


def build_chunk(h2_ppm=305.0, h2_quality=Quality.GOOD, asset="T1"):
    values = np.full((1, len(QUANTITIES)), np.nan)
    values[0, : len(FAULT_GASES)] = h2_ppm, 100, 33, 161, 541
    quality = np.zeros(values.shape, np.uint8)
    quality[0, H2] = h2_quality
    return Chunk(np.array([2]), [asset], np.array([0.0]), values, quality, {})


def encode_chunk(formatter, chunk):
    samples = SampleColumns(chunk.time_s, chunk.values, chunk.quality)
    assessment = assess_samples(samples, Transformer("T1"), load_model(None))
    return formatter.encode_records(formatter.build_records(chunk, assessment))


def encode_csv_row(chunk):
    (row,) = csv.DictReader(io.StringIO(encode_chunk(CsvFormatter(), chunk).decode()))
    return row


def test_csv_is_utf8_with_crlf_and_one_header():
    formatter, chunk = CsvFormatter(), build_chunk(asset="Süd")
    header, first_row, remainder = encode_chunk(formatter, chunk).split(b"\r\n")
    assert header.startswith(b"row,asset,time,fluid,h2,")
    assert first_row.startswith("2,Süd,1970-01-01T00:00:00Z,mineral,305.0,".encode())
    assert remainder == b""
    assert encode_chunk(formatter, chunk) == first_row + b"\r\n"


@pytest.mark.parametrize("asset", ["=1+1", "+T", "-T", "@T", "'T"])
def test_csv_escapes_formulas_but_not_negative_numbers(asset):
    row = encode_csv_row(build_chunk(asset=asset))
    assert row["asset"] == "'" + asset
    assert row["triangle_y"].startswith("-10.4")


@pytest.mark.parametrize(
    ("h2_ppm", "h2_quality", "expected_cell"),
    [
        (0.0, Quality.GOOD, "0.0"),
        (1e-5, Quality.GOOD, "0.00001"),
        (1.0, Quality.BELOW_DETECTION, "<1.0"),
        (5000.0, Quality.ABOVE_RANGE, ">5000.0"),
        (-5.0, Quality.GOOD, ""),
        (np.nan, Quality.GOOD, ""),
    ],
)
def test_csv_reading_cell_shows_bounds_and_omits_unusable_values(h2_ppm, h2_quality, expected_cell):
    assert encode_csv_row(build_chunk(h2_ppm, h2_quality))["h2"] == expected_cell


def test_json_omits_an_empty_asset_and_writes_nan_as_null():
    output = encode_chunk(JsonLinesFormatter(), build_chunk(h2_ppm=np.nan, asset=""))
    assert output.startswith(b'{"row":2,"time":"1970-01-01T00:00:00Z","h2":null,"ch4":100.0,')
    assert output.endswith(b"}\n")
    assert json.loads(output)["deltas_ppm"] is None


@pytest.mark.parametrize(
    ("h2_ppm", "expected_cell"), [(0.05, "0.05"), (12.34, "12.3"), (99.96, "100"), (305.6, "306"), (123456, "123460")]
)
def test_table_precision_depends_on_magnitude(h2_ppm, expected_cell):
    chunk = build_chunk(h2_ppm)
    _, line = encode_chunk(TableFormatter(chunk), chunk).decode().splitlines()
    assert line.split()[4] == expected_cell


def test_table_escapes_control_characters():
    chunk = build_chunk(asset="T\x1b[2J")
    assert rb"T\x1b[2J" in encode_chunk(TableFormatter(chunk), chunk)


def test_rounded_probabilities_sum_to_one_and_keep_their_maximum():
    rounded = round_probabilities(np.array([[0.33333, 0.33334, 0.33333]]))
    assert rounded.tolist() == [[0.3333, 0.3334, 0.3333]]
