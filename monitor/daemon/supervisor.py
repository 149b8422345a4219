"""Creates, runs and stops the workers of one configuration."""

import sqlite3
import threading
import time
from collections import ChainMap
from collections.abc import Sequence

import structlog

from monitor.acquisition.registry import SOURCES
from monitor.acquisition.source import Source, SourceContext
from monitor.daemon.control_server import ControlServer
from monitor.daemon.housekeeping import create_scheduler
from monitor.daemon.site import Site
from monitor.daemon.systemd import notify_systemd
from monitor.domain.events import Condition, Tick
from monitor.outputs.dispatcher import OutboxDispatcher
from monitor.outputs.registry import SERVERS
from monitor.storage.reader import StoreReader
from monitor.transport.retry import ReconnectingWorker
from monitor.transport.worker import Worker

TICK_INTERVAL_S = 1.0
STOP_TIMEOUT_S = 3.0  # for each stage of a shutdown; undelivered entries stay in the outbox

log = structlog.get_logger()


class WorkerDiedError(Exception):
    """A worker's thread has ended. The argument is the worker's class name."""


class WorkerSupervisor:
    """Takes ownership of `site`, and starts a thread for each worker."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._input_workers: list[Worker] = []
        self._output_workers: list[Worker] = []
        self._threads: dict[Worker, threading.Thread] = {}
        self._scheduler = create_scheduler(site)
        self._next_tick_s = 0.0  # monotonic
        try:
            self._create_output_workers()
            self._create_input_workers()
        except BaseException:
            for worker in self._input_workers + self._output_workers:
                worker.stop()
                worker.run()  # releases its port and returns
            site.close()
            raise
        workers = self._input_workers + self._output_workers
        site.health_monitor.workers = workers
        site.health_monitor.connections = [worker for worker in workers if isinstance(worker, ReconnectingWorker)]
        for worker in workers:
            self._threads[worker] = threading.Thread(target=self._run_worker, args=[worker], daemon=True)
            self._threads[worker].start()
        self._scheduler.start()

    def _create_output_workers(self) -> None:
        site, config = self.site, self.site.config
        for server in SERVERS:
            if server.is_enabled(config):
                self._output_workers.append(server.create(config, site.status_cache, site.slots))
        for output in site.outputs:
            store = StoreReader.open(config.state_dir)
            self._output_workers.append(
                OutboxDispatcher(output, store, lambda receipt: site.loop.submit_items([receipt]))
            )

    def _create_input_workers(self) -> None:
        site, sources = self.site, self.site.health_monitor.sources
        self._input_workers.append(ControlServer(site))
        metadata = ChainMap(site.pipeline.changes.metadata, site.store.read_all_metadata())
        context = SourceContext(site.config, site.status_cache, site.loop, site.slots, metadata)
        for registration in SOURCES:
            if registration.is_enabled(site.config):
                sources.append(registration.create(context))
                self._input_workers.append(sources[-1])
        self._clear_orphaned_conditions(sources)
        site.loop.commit_changes()

    def _clear_orphaned_conditions(self, sources: Sequence[Source]) -> None:
        """Clear the stored conditions of sources that have been removed from the configuration."""
        pipeline = self.site.pipeline
        prefixes = tuple(prefix for registration in SOURCES for prefix in registration.condition_prefixes)
        reported = {
            (asset, name)
            for source in sources
            for asset, names in source.get_condition_names().items()
            for name in names
        }
        pipeline.process_items(
            Condition(asset, self.site.clock(), cause, active=False)
            for asset in pipeline.assets
            for cause in pipeline.engine.get_active_causes(asset)
            if cause.startswith(prefixes) and (asset, cause) not in reported
        )

    def _run_worker(self, worker: Worker) -> None:
        try:
            worker.run()
        except sqlite3.DatabaseError as error:
            self.site.loop.submit_error(error)
        except Exception:
            log.exception("a worker failed", worker=type(worker).__name__)

    def run_iteration(self) -> None:
        """Run one commit, one slice of a rebuild and, once a second, the timers and checks. Raises WorkerDiedError."""
        site = self.site
        timeout_s = self._next_tick_s - time.monotonic()
        if asset := site.rebuilder.find_next_asset():
            site.rebuilder.run_slice(asset)
            timeout_s = 0.0
        site.loop.run_iteration(timeout_s)
        if time.monotonic() >= self._next_tick_s:
            self._next_tick_s = time.monotonic() + TICK_INTERVAL_S
            for worker, thread in self._threads.items():
                if not thread.is_alive():
                    raise WorkerDiedError(type(worker).__name__)
            site.loop.submit_items([Tick(site.clock())])
            site.health_monitor.update_alarms()
            if site.health_monitor.are_workers_alive():
                notify_systemd("WATCHDOG=1")

    def stop(self) -> None:
        """Stop the inputs, commit what they submitted, let reachable outputs deliver it, and stop the outputs."""
        loop = self.site.loop
        self._stop_workers(self._input_workers)
        loop.drain_queue()
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        dispatchers = [worker for worker in self._output_workers if isinstance(worker, OutboxDispatcher)]
        while time.monotonic() < deadline_s and any(
            loop.get_backlog(dispatcher.name) and not dispatcher.last_error for dispatcher in dispatchers
        ):
            loop.run_iteration(0.02)
        self._stop_workers(self._output_workers)
        loop.drain_queue()

    def _stop_workers(self, workers: list[Worker]) -> None:
        for worker in workers:
            worker.stop()
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        while time.monotonic() < deadline_s and any(self._threads[worker].is_alive() for worker in workers):
            self.site.loop.run_iteration(0.01)  # a source may be waiting for its last commit

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)
        self.site.close()
