"""The interface of the `diagnose` output formats, and the columns that they share."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.acquisition.files.chunks import Chunk
from monitor.domain.arrays import Floats
from monitor.domain.timestamps import format_time
from monitor.inference.diagnosis.assessment import Assessment

DECIMAL_COUNT = 4


class DiagnosisFormatter[Record](Protocol):
    """An output format. It has two steps so that records assessed separately, by fluid, can be put in file order."""

    def build_records(self, chunk: Chunk, assessment: Assessment) -> list[Record]:
        """Return one record for each sample of `chunk`, whose rows correspond to those of `assessment`."""

    def encode_records(self, records: list[Record]) -> bytes:
        """Return `records` as the next part of the output. The first part includes the header, if there is one."""


class DiagnosisColumns(Struct, frozen=True, kw_only=True):
    """The formatted text and rounded numbers of the CSV and JSON Lines formats, with one row per sample."""

    times: list[str]  # "" where the sample has no time
    reasons: list[str]
    candidates: list[list[str] | None]
    zones_within_error: list[list[str]]
    probabilities: Floats
    triangle_xy: Floats
    pentagon_xy: Floats
    deltas_ppm: Floats
    rates_ppm_per_year: Floats
    figures: dict[str, Floats]


def build_diagnosis_columns(chunk: Chunk, assessment: Assessment) -> DiagnosisColumns:
    """Format and round the results in `assessment`, whose rows correspond to those of `chunk`."""
    diagnoses = assessment.diagnoses
    zone_indices = diagnoses.triangle.outcome_indices
    return DiagnosisColumns(
        times=format_times(chunk.time_s),
        reasons=map_distinct_rows(
            diagnoses.reason,
            diagnoses.reason_code,
            diagnoses.fault,
            diagnoses.family,
            zone_indices,
            diagnoses.above_typical,
            diagnoses.rising_gases,
            diagnoses.missing_gases,
        ),
        candidates=map_distinct_rows(diagnoses.get_candidate_codes, diagnoses.candidates),
        zones_within_error=map_distinct_rows(assessment.zones_within_error, zone_indices, assessment.reachable_zones),
        probabilities=round_probabilities(diagnoses.probabilities),
        triangle_xy=round_values(diagnoses.triangle_xy),
        pentagon_xy=round_values(diagnoses.pentagon_xy),
        deltas_ppm=round_values(assessment.trend.deltas_ppm),
        rates_ppm_per_year=round_values(assessment.trend.rates_ppm_per_year),
        figures={name: round_values(values) for name, values in assessment.figures.items()},
    )


def map_distinct_rows[Result](compute_result: Callable[[int], Result], *key_arrays: NDArray[Any]) -> list[Result]:
    """Return `compute_result(row_index)` for each row, calling it once for each distinct row of `key_arrays`.

    `key_arrays` must include everything that the result depends on.

    >>> map_distinct_rows(lambda row_index: f"row {row_index}", np.array([7, 8, 7]))
    ['row 2', 'row 1', 'row 2']
    """
    keys = list(map(tuple, np.column_stack(key_arrays).tolist()))
    row_index_by_key = {key: row_index for row_index, key in enumerate(keys)}
    result_by_key = {key: compute_result(row_index) for key, row_index in row_index_by_key.items()}
    return [result_by_key[key] for key in keys]


def format_times(times_s: Floats) -> list[str]:
    """Return `times_s` (seconds since the epoch) in ISO 8601, with "" for NaN."""
    return ["" if math.isnan(time_s) else format_time(time_s) for time_s in times_s.tolist()]


def round_values(values: Floats) -> Floats:
    """Round `values` to DECIMAL_COUNT decimals. Further digits are not significant, and vary with the batch size."""
    with np.errstate(over="ignore"):
        return values.round(DECIMAL_COUNT) + 0.0  # the addition turns -0.0 into 0.0


def round_probabilities(probabilities: Floats) -> Floats:
    """Round each row of `probabilities` down, and add the remainder to its largest, so that it still sums to 1."""
    scale = 10**DECIMAL_COUNT
    scaled = np.floor(probabilities * scale + 1e-6)
    scaled[np.arange(len(scaled)), probabilities.argmax(axis=1)] += scale - scaled.sum(axis=1)
    return round_values(scaled / scale)
