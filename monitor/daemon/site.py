"""A site's state, opened for writing by the daemon, or by `import` while no daemon runs."""

import time
from collections.abc import Callable

import msgspec

from monitor.config.site import Config
from monitor.daemon.commit_loop import CommitLoop
from monitor.daemon.health import HealthMonitor
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.rebuilder import Rebuilder
from monitor.daemon.timed_conditions import TimedConditions
from monitor.domain.events import DAEMON_ASSET, Condition
from monitor.domain.timestamps import DAY_S
from monitor.outputs.registry import OUTPUTS
from monitor.outputs.scada.registers import check_slots
from monitor.storage.reader import SLOTS_KEY
from monitor.storage.state_directory import StateDirectory
from monitor.storage.status_cache import StatusCache


class Site:
    """Connects the store, the pipeline and the commit loop. It starts no thread and opens no connection."""

    def __init__(self, config: Config, state_directory: StateDirectory, clock: Callable[[], float] = time.time) -> None:
        self.config = config
        self.state_directory = state_directory
        self.clock = clock
        self.store, recovery_message = state_directory.open_store()
        try:
            self.status_cache = StatusCache(config.site, clock, lambda: self.health_monitor.get_health())
            self.outputs = [output.create(config, self.status_cache) for output in OUTPUTS if output.is_enabled(config)]
            self.pipeline = Pipeline(config, self.store, clock, self.outputs)
            self.loop = CommitLoop(state_directory, self.store, self.pipeline, self.status_cache, self.outputs)
            self.rebuilder = Rebuilder(self.store, self.pipeline, self.loop, clock)
            self.timed_conditions = TimedConditions(self.store, self.pipeline, clock)
            self.health_monitor: HealthMonitor = HealthMonitor(
                config, state_directory, self.pipeline, self.loop, self.status_cache, self.timed_conditions
            )
            if recovery_message:
                self._raise_recovery_alarm(recovery_message)
            self.slots = self._assign_slots()
            self.loop.commit_changes()
        except BaseException:
            self.store.close()
            raise

    def close(self) -> None:
        self.store.close()

    def _raise_recovery_alarm(self, message: str) -> None:
        hint = "Check the disk, and review the alarms since then."
        condition = Condition(DAEMON_ASSET, self.clock(), "database", True, message, "critical", hint=hint)
        self.timed_conditions.raise_condition(condition, DAY_S)

    def _assign_slots(self) -> dict[str, int]:
        slots = self.store.assign_slots(self.config.transformers_by_name)
        if self.config.modbus_server:
            check_slots(slots, self.config.transformers_by_name)  # before they become permanent
        self.pipeline.changes.metadata[SLOTS_KEY] = msgspec.json.encode(slots)
        return slots
