"""`diagnose --format jsonl`: one JSON object per sample."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.domain.arrays import Floats
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import QUANTITIES, TRENDED_GASES
from monitor.domain.samples import get_quality_flags
from monitor.inference.diagnosis.assessment import Assessment
from monitor.inference.methods.findings import Findings
from monitor.reporting.formats.diagnosis_columns import build_diagnosis_columns

type _JsonObject = dict[str, object]

# Omitted where empty: typed values have no row number, and a file need not have an asset or a time column.
_OPTIONAL_KEYS = ("row", "asset", "time")


class JsonLinesFormatter:
    """Writes UTF-8 with LF line ends. NaN and infinity are written as null."""

    def build_records(self, chunk: Chunk, assessment: Assessment) -> list[_JsonObject]:
        """Return the JSON object of each sample."""
        columns = build_diagnosis_columns(chunk, assessment)
        centroids = {"triangle": columns.triangle_xy, "pentagon": columns.pentagon_xy}
        records = _build_objects(
            {
                "row": chunk.row_numbers.tolist(),
                "asset": chunk.assets,
                "time": columns.times,
                **dict(zip(QUANTITIES, assessment.values.T.tolist(), strict=True)),
                "quality": [get_quality_flags(quality.tobytes()) for quality in assessment.quality],
                "fluid": [assessment.diagnoses.transformer.fluid] * len(chunk.row_numbers),
                "fault": assessment.diagnoses.faults.tolist(),
                "family": assessment.diagnoses.families.tolist(),
                "reason": columns.reasons,
                "probabilities": _build_optional_objects(FAULTS, columns.probabilities),
                "candidates": columns.candidates,
                "methods": _build_code_objects(assessment.methods),
                "method_reasons": _build_method_reasons(assessment.methods),
                "centroids": _build_objects({name: _build_optional_rows(xy) for name, xy in centroids.items()}),
                "zones_within_error": columns.zones_within_error,
                "paper": assessment.paper.codes.tolist(),
                "stray_gassing": assessment.stray_gassing.codes.tolist(),
                "severity": _build_code_objects(assessment.severity),
                "deltas_ppm": _build_optional_objects(TRENDED_GASES, columns.deltas_ppm),
                "rates_ppm_per_year": _build_optional_objects(TRENDED_GASES, columns.rates_ppm_per_year),
                "figures": _build_objects({name: values.tolist() for name, values in columns.figures.items()}),
                "action": assessment.action.texts.tolist(),
            }
        )
        for record in records:
            for key in _OPTIONAL_KEYS:
                if not record[key]:
                    del record[key]
        return records

    def encode_records(self, records: list[_JsonObject]) -> bytes:
        """Return `records` with one line for each."""
        return msgspec.json.Encoder().encode_lines(records)


def _build_objects(columns_by_key: Mapping[str, Iterable[object]]) -> list[_JsonObject]:
    """Transpose columns of equal length into one object per row."""
    return [dict(zip(columns_by_key, row, strict=True)) for row in zip(*columns_by_key.values(), strict=True)]


def _build_optional_rows(matrix: Floats) -> list[list[float] | None]:
    """Return the rows of `matrix`, with None for a row that has no finite value."""
    has_value = np.isfinite(matrix).any(axis=1).tolist()
    return [row if is_present else None for row, is_present in zip(matrix.tolist(), has_value, strict=True)]


def _build_optional_objects(keys: Sequence[str], matrix: Floats) -> list[_JsonObject | None]:
    return [None if row is None else dict(zip(keys, row, strict=True)) for row in _build_optional_rows(matrix)]


def _build_code_objects(findings_by_method: Mapping[str, Findings]) -> list[_JsonObject]:
    """Return each sample's code by method. A numeric code, such as an IEEE status, becomes a JSON number."""
    codes_by_method = {}
    for method, findings in findings_by_method.items():
        codes = [int(code) if code and code.isdigit() else code for code, _ in findings.outcomes]
        codes_by_method[method] = [codes[index] for index in findings.outcome_indices.tolist()]
    return _build_objects(codes_by_method)


def _build_method_reasons(findings_by_method: Mapping[str, Findings]) -> list[_JsonObject]:
    """Return, for each sample, the reason of each method that gives no code."""
    outcome_columns = [
        [findings.outcomes[index] for index in findings.outcome_indices.tolist()]
        for findings in findings_by_method.values()
    ]
    return [
        {method: outcome.text for method, outcome in zip(findings_by_method, outcomes, strict=True) if not outcome.code}
        for outcomes in zip(*outcome_columns, strict=True)
    ]
