"""Runs the engine's detector rebuilds on the stored history, in slices between the commit loop's batches."""

from collections.abc import Callable

import structlog

from monitor.daemon.commit_loop import CommitLoop
from monitor.daemon.pipeline import Pipeline
from monitor.storage.reader import StoreReader
from monitor.storage.records import ENGINE_STAGE, Reject

SAMPLES_PER_SLICE = 500  # bounds the memory, and the delay of live readings

log = structlog.get_logger()


class Rebuilder:
    """For the commit loop's thread only."""

    def __init__(self, store: StoreReader, pipeline: Pipeline, loop: CommitLoop, clock: Callable[[], float]) -> None:
        self._store = store
        self._pipeline = pipeline
        self._loop = loop
        self._clock = clock
        self._failed_assets: set[str] = set()  # they keep their detectors, and are retried at the next start

    def is_due(self, asset: str) -> bool:
        """Return whether `asset` has a rebuild that is in progress or can start."""
        return asset not in self._failed_assets and self._pipeline.engine.is_rebuild_due(asset)

    def find_next_asset(self) -> str | None:
        """Return the asset to rebuild in the background, if any."""
        if self._loop.write_error:
            return None
        return next(filter(self.is_due, self._pipeline.engine.find_due_rebuilds()), None)

    def run_slice(self, asset: str) -> None:
        """Advance the due rebuild of `asset`. The last slice leaves its changes in the pipeline, to be committed."""
        pipeline = self._pipeline
        self._loop.commit_changes()  # the store must hold every sample and mark that the engine has processed
        if self._loop.write_error:
            return
        cursor_s = pipeline.engine.get_rebuild_cursor_s(asset)
        samples = self._store.read_monitor_samples(asset, cursor_s, SAMPLES_PER_SLICE)
        marks = self._store.read_marks(asset)
        try:
            result = pipeline.engine.advance_rebuild(asset, samples, marks, self._clock())
        except Exception as error:  # exiting would repeat the failure at every start
            log.exception("the rebuild failed, so the detector is unchanged", asset=asset)
            self._failed_assets.add(asset)
            pipeline.roll_back_engine()
            pipeline.process_items([Reject(self._clock(), ENGINE_STAGE, asset, f"the rebuild failed: {error!r}", b"")])
            return
        if result.changed_assets:
            pipeline.record_history(result)
            log.info("rebuilt the detector from the stored samples", asset=asset)
