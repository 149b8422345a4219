"""`diagnose --format csv`: one row per sample. The file reader reads the output back as the same samples."""

import csv
from collections.abc import Sequence
from io import StringIO

import msgspec
import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.acquisition.files.formula_escaping import escape_cell
from monitor.domain.arrays import Floats, Qualities
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import QUANTITIES, TRENDED_GASES
from monitor.domain.samples import Quality
from monitor.inference.diagnosis.assessment import Assessment
from monitor.reporting.formats.csv_writer import format_value_cell
from monitor.reporting.formats.diagnosis_columns import DiagnosisColumns, build_diagnosis_columns

type _Cell = float | str | None


class CsvFormatter:
    """Writes UTF-8 with CRLF line ends. Text cells are escaped so that a spreadsheet does not evaluate them."""

    def __init__(self) -> None:
        self._header: list[str] = []
        self._is_header_written = False

    def build_records(self, chunk: Chunk, assessment: Assessment) -> list[tuple[_Cell, ...]]:
        """Return the cells of each sample."""
        columns = build_diagnosis_columns(chunk, assessment)
        cells_by_header: dict[str, Sequence[_Cell]] = {
            "row": [row_number or None for row_number in chunk.row_numbers.tolist()],
            "asset": _escape_cells(chunk.assets),
            "time": columns.times,
            "fluid": [assessment.diagnoses.transformer.fluid] * len(chunk.row_numbers),
            **{
                quantity: _build_reading_cells(assessment.values[:, index], assessment.quality[:, index])
                for index, quantity in enumerate(QUANTITIES)
            },
            **{header: _escape_cells(texts) for header, texts in _collect_text_columns(assessment, columns).items()},
            **{header: _build_number_cells(values) for header, values in _collect_number_columns(columns).items()},
            "family": assessment.diagnoses.families.tolist(),  # last, so that the released columns keep their positions
        }
        self._header = list(cells_by_header)
        return list(zip(*cells_by_header.values(), strict=True))

    def encode_records(self, records: list[tuple[_Cell, ...]]) -> bytes:
        """Return `records` as CSV rows, after the header row on the first call."""
        buffer = StringIO()
        writer = csv.writer(buffer)
        if not self._is_header_written:
            writer.writerow(self._header)
            self._is_header_written = True
        writer.writerows(records)
        return buffer.getvalue().encode()


def _collect_text_columns(assessment: Assessment, columns: DiagnosisColumns) -> dict[str, Sequence[str | None]]:
    advice = {"paper": assessment.paper, "stray_gassing": assessment.stray_gassing}
    findings_by_header = assessment.methods | assessment.severity | advice
    return {
        "fault": assessment.diagnoses.faults.tolist(),
        "reason": columns.reasons,
        "candidates": [" ".join(codes or ()) for codes in columns.candidates],
        "zones_within_error": [" ".join(codes) for codes in columns.zones_within_error],
        **{header: findings.codes.tolist() for header, findings in findings_by_header.items()},
        "action": assessment.action.texts.tolist(),
    }


def _collect_number_columns(columns: DiagnosisColumns) -> dict[str, Floats]:
    matrices = (
        ([f"p_{fault}" for fault in FAULTS], columns.probabilities),
        (["triangle_x", "triangle_y"], columns.triangle_xy),
        (["pentagon_x", "pentagon_y"], columns.pentagon_xy),
        ([f"{gas}_delta" for gas in TRENDED_GASES], columns.deltas_ppm),
        ([f"{gas}_rate_per_year" for gas in TRENDED_GASES], columns.rates_ppm_per_year),
    )
    return {**dict(zip(headers, matrix.T, strict=True)) for headers, matrix in matrices} | columns.figures


def _escape_cells(texts: Sequence[str | None]) -> list[str | None]:
    escaped_by_text = {text: text and escape_cell(text) for text in set(texts)}
    return [escaped_by_text[text] for text in texts]


def _build_number_cells(values: Floats) -> list[_Cell]:
    """Return `values` with an empty cell for NaN and infinity."""
    is_finite = np.isfinite(values)
    cells: list[_Cell] = np.where(is_finite, values.astype(object), np.array(None)).tolist()
    # Python writes 1e+16 and 1e-05 where the JSON Lines format has 1e16 and 0.00001. The two formats must agree.
    magnitudes = np.abs(values)
    has_exponent = is_finite & (magnitudes > 0) & ((magnitudes < 1e-4) | (magnitudes >= 1e16))
    for index in np.flatnonzero(has_exponent).tolist():
        cells[index] = msgspec.json.encode(cells[index]).decode()
    return cells


def _build_reading_cells(values: Floats, quality: Qualities) -> list[_Cell]:
    cells = _build_number_cells(values)
    for index in np.flatnonzero((quality != Quality.GOOD) & (quality != Quality.MISSING)).tolist():
        cells[index] = format_value_cell(values.item(index), quality.item(index))
    return cells
