"""The daemon process: signals, start-up, reloading and shutdown."""

import resource
import signal
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from monitor.config.site import Config
from monitor.daemon.logs import configure_logs
from monitor.daemon.site import Site
from monitor.daemon.supervisor import WorkerDiedError, WorkerSupervisor
from monitor.daemon.systemd import notify_systemd
from monitor.errors import UserError
from monitor.storage.state_directory import StateDirectory, is_corruption

MAX_OPEN_FILES = 1 << 16

log = structlog.get_logger()


class Service:
    """The daemon. `load_config` is called at start-up and at each reload."""

    def __init__(self, load_config: Callable[[], Config], clock: Callable[[], float] = time.time) -> None:
        self._load_config = load_config
        self._clock = clock
        self._supervisor: WorkerSupervisor | None = None
        self._is_stop_requested = self._is_reload_requested = False

    def stop(self, *_: object) -> None:
        """Request a shutdown. Safe in a signal handler and in any thread."""
        self._is_stop_requested = True
        self._wake_loop()

    def request_reload(self, *_: object) -> None:
        """Request that the configuration be loaded again. Safe in a signal handler and in any thread."""
        self._is_reload_requested = True
        self._wake_loop()

    def run(self) -> int:
        """Run on the main thread until stopped, and return the exit status."""
        signal.signal(signal.SIGTERM, self.stop)
        signal.signal(signal.SIGINT, self.stop)
        signal.signal(signal.SIGHUP, self.request_reload)
        _raise_open_file_limit()
        config = self._load_config()
        with StateDirectory(config.state_dir) as state_directory:
            try:
                self._run_until_stopped(config, state_directory)
            except sqlite3.DatabaseError as error:
                if is_corruption(error):
                    state_directory.flag_corruption()
                log.critical("the state database failed; exiting, to recover at the next start", cause=str(error))
                return 1
            except WorkerDiedError as error:
                log.critical("a worker has died; exiting, to be restarted", worker=str(error))
                return 1
        log.info("stopped")
        return 0

    def _wake_loop(self) -> None:
        if self._supervisor:
            self._supervisor.site.loop.submit_items([])

    def _run_until_stopped(self, config: Config, state_directory: StateDirectory) -> None:
        supervisor = self._start_workers(config, state_directory)
        while not self._is_stop_requested:
            supervisor.run_iteration()
            if self._is_reload_requested:
                self._is_reload_requested = False
                supervisor = self._reload_config(supervisor, state_directory)
        notify_systemd("STOPPING=1")
        supervisor.stop()
        supervisor.close()

    def _start_workers(self, config: Config, state_directory: StateDirectory) -> WorkerSupervisor:
        configure_logs(config.log_level)
        self._supervisor = WorkerSupervisor(Site(config, state_directory, self._clock))
        transformer_count = len(config.transformers)
        notify_systemd(f"READY=1\nSTATUS=Monitoring {transformer_count} transformers")
        log.info("ready", site=config.site, transformers=transformer_count, configuration=config.compute_fingerprint())
        return self._supervisor

    def _reload_config(self, supervisor: WorkerSupervisor, state_directory: StateDirectory) -> WorkerSupervisor:
        """Replace the workers with those of the new configuration, or keep the old one if the new one fails."""
        old_config = supervisor.site.config
        try:
            new_config = self._load_config()
            if new_config.state_dir != old_config.state_dir:
                raise UserError("state_dir cannot change in a reload; restart instead")
            if supervisor.site.loop.write_error:
                raise UserError("uncommitted readings are held in memory; free disk space first")
        except UserError as error:
            log.error("reload refused; the old configuration keeps running", cause=str(error))
            return supervisor
        notify_systemd(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        supervisor.stop()
        supervisor.close()
        try:
            return self._start_workers(new_config, state_directory)
        except UserError as error:  # such as a port that is in use
            log.error("the new configuration could not start; reverting to the old one", cause=str(error))
            return self._start_workers(old_config, state_directory)


def _raise_open_file_limit() -> None:
    """One connection per monitor can exceed the default soft limit of 1,024."""
    with suppress(ValueError, OSError):
        file_limit = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, file_limit))
