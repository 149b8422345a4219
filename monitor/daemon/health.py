"""The daemon's self-monitoring: its health figures, its own alarms, and the log of events and rejects."""

import time
from collections import Counter

import structlog

from monitor.acquisition.source import Source
from monitor.config.site import Config
from monitor.daemon.commit_loop import CommitLoop
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.timed_conditions import TimedConditions
from monitor.domain.events import DAEMON_ASSET, Condition, Severity
from monitor.domain.health import AssetHealth, ConnectionHealth, Health
from monitor.domain.timestamps import DAY_S, format_time, parse_time
from monitor.storage.records import INPUT_STAGE, REJECT_COUNT_PREFIX, SAMPLE_COUNT_KEY, Changes
from monitor.storage.state_directory import StateDirectory
from monitor.storage.status_cache import StatusCache
from monitor.transport.retry import ReconnectingWorker
from monitor.transport.worker import Worker

BYTES_PER_MB = 1e6
OUTAGE_ALARM_DELAY_S = 900.0
LOOP_STALL_TIMEOUT_S = 60.0
REJECT_LOG_INTERVAL_S = 60.0
DISK_HYSTERESIS_FACTOR = 1.1
MIN_PLAUSIBLE_TIME_S = parse_time("2025-01-01")  # a gateway with no battery-backed clock boots in 1970
_NOTIFYING_EVENTS = ("raised", "escalated", "reminder")
_LOG_LEVELS = {"advisory": "info", "warning": "warning", "critical": "error"}

log = structlog.get_logger()


class HealthMonitor:
    """`get_health` and `are_workers_alive` are thread-safe. The rest runs on the commit loop's thread."""

    def __init__(
        self,
        config: Config,
        state_directory: StateDirectory,
        pipeline: Pipeline,
        loop: CommitLoop,
        status_cache: StatusCache,
        timed_conditions: TimedConditions,
    ) -> None:
        # The supervisor fills these three lists.
        self.workers: list[Worker] = []
        self.sources: list[Source] = []
        self.connections: list[ReconnectingWorker] = []
        self.backup_error: str | None = None
        self._min_free_bytes = config.storage.min_free_mb * BYTES_PER_MB
        self._state_directory = state_directory
        self._pipeline = pipeline
        self._loop = loop
        self._status_cache = status_cache
        self._clock = status_cache.clock
        self._timed_conditions = timed_conditions
        self._start_s = self._last_update_s = time.monotonic()
        self._next_reject_log_s = 0.0
        self._condition_states: dict[str, bool] = {}  # as last reported to the engine
        loop.observers.append(self._on_commit)

    def are_workers_alive(self) -> bool:
        return all(worker.is_alive() for worker in self.workers)

    def update_alarms(self) -> None:
        """Raise and clear the daemon's own alarms."""
        self._last_update_s = time.monotonic()
        self._timed_conditions.clear_expired_conditions()
        self._check_disk_space()
        self._set_condition(
            "clock",
            self._clock() < MIN_PLAUSIBLE_TIME_S,
            "The gateway's clock is not set, so samples without their own timestamp get a wrong time.",
            "Check NTP.",
        )
        self._set_condition(
            "backup", bool(self.backup_error), f"The backup failed ({self.backup_error}).", "Check the disk."
        )
        self._check_connections()

    def get_health(self) -> Health:
        now_s = self._clock()
        rejects_by_stage, rejects_by_asset = self._count_rejects()
        poll_counters = {**source.get_poll_counters() for source in self.sources}
        is_loop_running = time.monotonic() - self._last_update_s < LOOP_STALL_TIMEOUT_S
        return Health(
            time=format_time(now_s),
            uptime_s=round(time.monotonic() - self._start_s, 1),
            is_operational=is_loop_running and self.are_workers_alive() and not self._loop.write_error,
            samples=self._loop.counters[SAMPLE_COUNT_KEY],
            rejects=rejects_by_stage.total(),
            free_mb=round(self._state_directory.get_free_bytes() / BYTES_PER_MB),
            database_mb=round(self._state_directory.get_database_bytes() / BYTES_PER_MB, 1),
            model=self._pipeline.model.id,
            configuration=self._pipeline.config_fingerprint,
            destinations={
                worker.name: ConnectionHealth(
                    self._loop.get_backlog(worker.name), rejects_by_stage[worker.name], worker.last_error
                )
                for worker in self.connections
            },
            assets={
                status.asset: AssetHealth(
                    round(now_s - parse_time(status.time), 1) if status.time else None,
                    poll_counters.get(status.asset, {}).get("polls", 0),
                    poll_counters.get(status.asset, {}).get("poll_failures", 0),
                    rejects_by_asset[status.asset],
                )
                for status in self._status_cache.get_ranked_statuses()
            },
        )

    def _count_rejects(self) -> tuple[Counter[str], Counter[str]]:
        """Return the reject counts by stage and by asset."""
        by_stage, by_asset = Counter[str](), Counter[str]()
        for (name, asset), count in self._loop.counters.items():
            if name.startswith(REJECT_COUNT_PREFIX):
                by_stage[name.removeprefix(REJECT_COUNT_PREFIX)] += count
                by_asset[asset] += count
        return by_stage, by_asset

    def _check_disk_space(self) -> None:
        free_bytes = self._state_directory.get_free_bytes()
        required_bytes = self._min_free_bytes + self._state_directory.get_database_bytes()  # room for a backup
        is_low = free_bytes < required_bytes * (DISK_HYSTERESIS_FACTOR if self._condition_states.get("disk") else 1)
        message = (
            f"The state directory's disk has {free_bytes / BYTES_PER_MB:,.0f} MB free; storage.min_free_mb and a "
            f"backup need {required_bytes / BYTES_PER_MB:,.0f} MB."
        )
        self._set_condition("disk", is_low, message, "Free disk space.")
        if not is_low:
            self._state_directory.create_reserve_file()

    def _check_connections(self) -> None:
        descriptions = [
            f"{worker.name} has been unavailable for {OUTAGE_ALARM_DELAY_S / 60:.0f} minutes ({error}), with "
            f"{self._loop.get_backlog(worker.name):,} items queued"
            for worker in self.connections
            if (error := worker.last_error) and self._last_update_s - worker.failing_since_s > OUTAGE_ALARM_DELAY_S
        ]
        message = f"The connection {descriptions[0]}." if descriptions else ""
        self._set_condition("outage", bool(descriptions), message, "Check the server and the network.")

    def _set_condition(self, name: str, active: bool, message: str, hint: str, severity: Severity = "warning") -> None:
        if self._condition_states.get(name) != active:
            self._condition_states[name] = active
            condition = Condition(DAEMON_ASSET, self._clock(), name, active, message, severity, hint=hint)
            self._pipeline.process_items([condition])

    def _on_commit(self, changes: Changes) -> None:
        write_error = self._loop.write_error
        message = f"The state database cannot be written ({write_error}), so new readings are held only in memory."
        self._set_condition("storage", bool(write_error), message, "Free disk space now.", "critical")
        for event in changes.events:
            log_method = getattr(log, _LOG_LEVELS[event.severity] if event.event in _NOTIFYING_EVENTS else "info")
            log_method(f"{event.asset}: {event.severity} {event.event}: {event.message}", alarm=event.alarm)
        if changes.rejects:
            self._report_rejects(changes)

    def _report_rejects(self, changes: Changes) -> None:
        if time.monotonic() >= self._next_reject_log_s:
            self._next_reject_log_s = time.monotonic() + REJECT_LOG_INTERVAL_S
            count, reject = len(changes.rejects), changes.rejects[-1]
            log.warning("data rejected; see `export rejects`", count=count, stage=reject.stage, reason=reject.reason)
        for stage in {reject.stage for reject in changes.rejects} - {INPUT_STAGE}:
            message = f"Data was rejected by {stage}, and is kept in the state database."
            hint = "Run `dga-monitor export rejects` for the reason."
            condition = Condition(DAEMON_ASSET, self._clock(), f"refused-{stage}", True, message, hint=hint)
            self._timed_conditions.raise_condition(condition, DAY_S)
