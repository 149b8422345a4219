import math
import threading
import time
from contextlib import ExitStack

import pytest

from monitor.config.load import load_config
from monitor.daemon.site import Site
from monitor.daemon.supervisor import WorkerSupervisor
from monitor.domain.events import Condition
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Sample
from monitor.storage.reader import StoreReader
from monitor.storage.state_directory import StateDirectory
from tests.outputs.scada.control_room import TcpRelay
from tests.servers import wait_until


class InProcessDaemon:
    """The daemon's real workers in this process, for a fast start and an adjustable clock."""

    def __init__(self, directory):
        self.config, self.clock_offset_s, self._stack = directory / "config.toml", 0.0, ExitStack()

    def get_time_s(self):
        return time.time() + self.clock_offset_s

    def start(self, toml, names=("T1",)):
        transformer_tables = "".join(f'[[transformers]]\nname = "{name}"\nfluid = "mineral"\n' for name in names)
        self.config.write_text(f'site = "north"\nstate_dir = "state"\n{toml}\n{transformer_tables}')
        config = load_config(self.config)
        self.site = Site(config, self._stack.enter_context(StateDirectory(config.state_dir)), self.get_time_s)
        supervisor, stop_event = WorkerSupervisor(self.site), threading.Event()

        def run_until_stopped():
            while not stop_event.is_set():
                supervisor.run_iteration()
            supervisor.stop()
            supervisor.close()

        (thread := threading.Thread(target=run_until_stopped, daemon=True)).start()
        for callback in (thread.join, lambda: self.site.loop.submit_items([]), stop_event.set):
            self._stack.callback(callback)
        return self

    def stop(self):
        self._stack.close()

    def submit_items(self, *items):
        self.site.loop.submit_items(items, (committed := threading.Event()).set)
        assert committed.wait(30)

    def build_sample(self, gases, asset="T1", age_s=0.0, **fields):
        values = tuple(float(gases.get(name, math.nan)) for name in QUANTITIES)
        return Sample(asset, round(self.get_time_s() - age_s, 3), values, received_s=self.get_time_s(), **fields)

    def submit_hourly_readings(self, *readings, asset="T1"):
        """Submit `readings` an hour apart, ending now."""
        ages_hours = range(len(readings) - 1, -1, -1)
        samples = [
            self.build_sample(gases, asset, 3600 * age_hours)
            for gases, age_hours in zip(readings, ages_hours, strict=True)
        ]
        self.submit_items(*samples)
        return samples

    def set_condition(self, asset, name, active=True):
        self.submit_items(Condition(asset, self.get_time_s(), name, active, f"The {name} has failed."))

    def get_backlog(self):
        return self.site.loop.get_backlog("sparkplug")

    def get_last_error(self):
        return self.site.status_cache.get_health().destinations["sparkplug"].last_error

    def query_store(self, query, *arguments):
        with StoreReader.open(self.site.config.state_dir) as store:
            return list(query(store, *arguments))

    def wait_until_delivered(self):
        wait_until(lambda: not self.get_backlog())


@pytest.fixture
def daemon(tmp_path):
    yield (daemon := InProcessDaemon(tmp_path))
    daemon.stop()


@pytest.fixture
def relay(broker, exit_stack):
    exit_stack.callback((relay := TcpRelay(broker.port)).close)
    return relay
