"""Computes each sample's laboratory trend in bounded memory, from a file in any row order.

A sample's predecessors can be anywhere in the file, so no sample with a time is yielded before all have been read. The
chunks are spooled to a temporary file. Their gas values are partitioned by asset into bucket files, and each bucket is
processed separately. A bucket preserves file order, so each chunk reads its trends sequentially from the buckets.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import IO
lazy from tempfile import TemporaryFile

import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.domain.arrays import Floats, Integers
from monitor.domain.quantities import TRENDED_GASES
from monitor.errors import UserError
from monitor.inference.diagnosis.history import LaboratoryTrend, compute_laboratory_trend
from monitor.normalization.quality import assess_quality, mask_unusable_values

_BUCKET_COUNT = 64
_NO_BUCKET = -1
_MAX_LABORATORY_SAMPLE_COUNT = 2000  # per asset: about weekly for forty years

# A bucket record holds the trended gases, the asset index and the time, all as float64.
_GAS_COUNT = len(TRENDED_GASES)
_ASSET_COLUMN, _TIME_COLUMN, _RECORD_WIDTH = _GAS_COUNT, _GAS_COUNT + 1, _GAS_COUNT + 2
_TREND_WIDTH = len(LaboratoryTrend._fields) * _GAS_COUNT


def attach_trends(
    chunks: Iterable[Chunk], on_warning: Callable[[str], None]
) -> Iterator[tuple[Chunk, LaboratoryTrend | None]]:
    """Yield each of `chunks` with its trend. Leading chunks with no time are yielded at once, with None.

    `on_warning` is called if some samples are so frequent that they are treated as an online monitor's.
    """
    with ExitStack() as stack:
        spool = None
        for chunk in chunks:
            if spool is None and np.isnan(chunk.time_s).all():
                yield chunk, None
                continue
            with _translate_disk_errors():
                spool = spool or _TrendSpool(stack)
                spool.add_chunk(chunk)
        if spool:
            with _translate_disk_errors():
                has_monitor_samples = spool.compute_trends()
            if has_monitor_samples:
                on_warning(
                    "Samples at most a day apart are treated as online monitor data, and get no IEEE deltas or rates. "
                    "Use `replay` for them."
                )
            yield from spool.read_chunks()


@contextmanager
def _translate_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot write a temporary file: {error.strerror}. Set TMPDIR to a directory with free space"
        ) from None


class _TrendSpool:
    """The temporary files of one input file. They are deleted when `stack` is closed."""

    def __init__(self, stack: ExitStack) -> None:
        def create_file() -> IO[bytes]:
            return stack.enter_context(TemporaryFile())

        self._chunk_file = create_file()
        self._chunk_count = 0
        self._bucket_files: dict[int, IO[bytes]] = defaultdict(create_file)
        self._index_by_asset: dict[str, int] = defaultdict(count().__next__)
        self._sample_counts = np.zeros(0, np.int64)  # by asset index

    def add_chunk(self, chunk: Chunk) -> None:
        """Spool `chunk`, and append its laboratory samples to their buckets."""
        asset_indices = np.array([self._index_by_asset[asset] for asset in chunk.assets], np.int64)
        is_laboratory = ~np.isnan(chunk.time_s)
        if "source" in chunk.texts:
            is_laboratory &= np.array(chunk.texts["source"], object) != "monitor"
        sample_counts = np.bincount(asset_indices[is_laboratory], minlength=len(self._index_by_asset))
        sample_counts[: len(self._sample_counts)] += self._sample_counts
        self._sample_counts = sample_counts
        # A bucket must fit in memory, and an online monitor's history might not.
        is_laboratory &= sample_counts[asset_indices] <= _MAX_LABORATORY_SAMPLE_COUNT

        ppm = mask_unusable_values(chunk.values, assess_quality(chunk.values, chunk.quality))
        records = np.column_stack([ppm[:, :_GAS_COUNT], asset_indices, chunk.time_s])
        bucket_indices = np.where(is_laboratory, asset_indices % _BUCKET_COUNT, _NO_BUCKET)
        for bucket_index, row_indices in _group_rows_by_bucket(bucket_indices):
            self._bucket_files[bucket_index].write(records[row_indices].tobytes())
        pickle.dump((chunk, bucket_indices.astype(np.int8)), self._chunk_file)
        self._chunk_count += 1

    def compute_trends(self) -> bool:
        """Replace each bucket's records with their trends. Return whether any samples count as a monitor's."""
        exceeds_limit = self._sample_counts > _MAX_LABORATORY_SAMPLE_COUNT
        has_monitor_samples = bool(exceeds_limit.any())
        for file in self._bucket_files.values():
            file.seek(0)
            records = _decode_matrix(file.read(), _RECORD_WIDTH)
            asset_indices = records[:, _ASSET_COLUMN].astype(np.int64)
            time_s = np.where(exceeds_limit[asset_indices], np.nan, records[:, _TIME_COLUMN])
            trend, is_monitor_sample = compute_laboratory_trend(records, time_s, asset_indices)
            has_monitor_samples |= bool(is_monitor_sample.any())
            file.seek(0)
            file.write(np.hstack(trend).tobytes())
            file.seek(0)
        self._chunk_file.seek(0)
        return has_monitor_samples

    def read_chunks(self) -> Iterator[tuple[Chunk, LaboratoryTrend]]:
        """Yield each spooled chunk with its trend. Call `compute_trends` first."""
        for _ in range(self._chunk_count):
            chunk, bucket_indices = pickle.load(self._chunk_file)  # safe: this process wrote it, and it has no path
            trends = np.full((len(chunk.row_numbers), _TREND_WIDTH), np.nan)
            for bucket_index, row_indices in _group_rows_by_bucket(bucket_indices):
                size_bytes = len(row_indices) * trends[0].nbytes
                trends[row_indices] = _decode_matrix(self._bucket_files[bucket_index].read(size_bytes), _TREND_WIDTH)
            yield chunk, LaboratoryTrend(*np.hsplit(trends, len(LaboratoryTrend._fields)))


def _group_rows_by_bucket(bucket_indices: Integers) -> Iterator[tuple[int, Integers]]:
    for bucket_index in set(bucket_indices.tolist()) - {_NO_BUCKET}:
        yield bucket_index, np.flatnonzero(bucket_indices == bucket_index)


def _decode_matrix(buffer: bytes, column_count: int) -> Floats:
    return np.frombuffer(buffer).reshape(-1, column_count)
