"""Groups a file's samples into one time series per asset and source."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.acquisition.files.diagnostics import MAX_ROUTINE_RANGE_COUNT, FileDiagnostics
from monitor.domain.arrays import SampleColumns, convert_rows_to_bytes
from monitor.domain.samples import Sample, SampleOrigin
from monitor.domain.timestamps import DAY_S

MAX_MONITOR_INTERVAL_S = 7 * DAY_S

_SOURCE_BY_CELL: dict[str, SampleOrigin] = {
    "lab": "lab",
    "laboratory": "lab",
    "monitor": "monitor",
    "online": "monitor",
}


def collect_series(
    chunks: Iterable[Chunk], default_source: SampleOrigin, diagnostics: FileDiagnostics
) -> dict[tuple[str, SampleOrigin], SampleColumns]:
    """Return the samples of `chunks` by (asset, source), in time order and without duplicate rows.

    `default_source` applies to rows that state none. Rows with a repeated time are reported to `diagnostics`.
    """
    series_index_by_key: dict[tuple[str, SampleOrigin], int] = defaultdict(count().__next__)
    chunk_arrays = []
    for chunk in chunks:
        cells = chunk.texts.get("source") or [""] * len(chunk.assets)
        sources = [_SOURCE_BY_CELL.get(cell.lower(), default_source) for cell in cells]
        series_indices = np.array([series_index_by_key[key] for key in zip(chunk.assets, sources, strict=True)])
        chunk_arrays.append((series_indices, chunk.row_numbers, chunk.time_s, chunk.values, chunk.quality))
    series_indices, row_numbers, time_s, values, quality = map(np.concatenate, zip(*chunk_arrays, strict=True))
    del chunk_arrays  # halves the peak memory
    sort_order = np.lexsort((time_s, series_indices))

    # Positions in sort_order of the rows that have the same series and time as their predecessor.
    tie_positions = np.flatnonzero((np.diff(series_indices[sort_order]) == 0) & (np.diff(time_s[sort_order]) == 0)) + 1
    tied_indices, previous_indices = sort_order[tie_positions], sort_order[tie_positions - 1]
    tied_values, previous_values = values[tied_indices], values[previous_indices]
    is_same_value = (tied_values == previous_values) | (np.isnan(tied_values) & np.isnan(previous_values))
    is_duplicate = (is_same_value & (quality[tied_indices] == quality[previous_indices])).all(axis=1)
    duplicate_rows = sorted(row_numbers[tied_indices[is_duplicate]].tolist())
    conflicting_rows = sorted(row_numbers[tied_indices[~is_duplicate]].tolist())
    diagnostics.count_rows(duplicate_rows, "duplicate rows, skipped", MAX_ROUTINE_RANGE_COUNT)
    diagnostics.count_rows(conflicting_rows, "rows with the same time as another but different values")
    diagnostics.flush_summary()

    sort_order = np.delete(sort_order, tie_positions[is_duplicate])
    indices_by_series = np.split(sort_order, np.cumsum(np.bincount(series_indices[sort_order]))[:-1])
    return {
        key: SampleColumns(time_s[indices], values[indices], quality[indices])
        for key, indices in zip(series_index_by_key, indices_by_series, strict=True)
    }


def build_samples(asset: str, columns: SampleColumns, source: SampleOrigin = "monitor") -> list[Sample]:
    """Return one Sample of `asset` and `source` for each row of `columns`."""
    value_rows = zip(*columns.values.T.tolist(), strict=True)
    quality_rows = convert_rows_to_bytes(columns.quality)
    return [
        Sample(asset, time_s, values, quality, source)
        for time_s, values, quality in zip(columns.time_s.tolist(), value_rows, quality_rows, strict=True)
    ]


def is_sparse(series: Iterable[SampleColumns]) -> bool:
    """Return whether the median sample interval of `series` is too long for an online monitor."""
    intervals_s = np.concatenate([np.diff(columns.time_s) for columns in series])
    return len(intervals_s) > 0 and bool(np.median(intervals_s) > MAX_MONITOR_INTERVAL_S)
