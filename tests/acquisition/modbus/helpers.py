"""Runs a ModbusPoller in a thread, inspects its samples, and writes test profiles."""

import threading

from monitor.acquisition.modbus.poller import ModbusPoller
from monitor.config.modbus import ModbusSource
from monitor.domain.events import Condition
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality, Sample
from tests.servers import wait_until


class RecordingPoller(ModbusPoller):
    """Polls `settings_by_asset` during a `with` block, and records the emitted samples and conditions."""

    def __init__(self, **settings_by_asset):
        self.emitted_items = []
        sources = {asset: ModbusSource(**settings) for asset, settings in settings_by_asset.items()}
        super().__init__(sources, self.emitted_items.append)
        self._thread = threading.Thread(target=self.run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop_and_join()

    def stop_and_join(self):
        self.stop()
        self._thread.join(10)
        assert not self._thread.is_alive()

    def get_samples(self, asset="T1"):
        return [item for item in self.emitted_items[:] if isinstance(item, Sample) and item.asset == asset]

    def get_conditions(self, name, asset="T1"):
        conditions = [item for item in self.emitted_items[:] if isinstance(item, Condition)]
        return [condition for condition in conditions if (condition.asset, condition.name) == (asset, name)]

    def get_condition_states(self, name, asset="T1"):
        return [condition.active for condition in self.get_conditions(name, asset)]

    def wait_for_sample(self, asset="T1", sample_count=2):
        """Return the latest sample after `sample_count` more. The second is from a poll that began after this call."""
        expected_count = len(self.get_samples(asset)) + sample_count
        wait_until(lambda: len(self.get_samples(asset)) >= expected_count, poll_interval_s=0.005)
        return self.get_samples(asset)[-1]

    def wait_for_condition(self, name, asset="T1"):
        """Return the condition `name` once it is active."""
        wait_until(lambda: self.get_condition_states(name, asset)[-1:] == [True], poll_interval_s=0.005)
        return self.get_conditions(name, asset)[-1]


def get_usable_values(sample):
    cells = zip(QUANTITIES, sample.values, sample.quality, strict=True)
    return {name: value for name, value, quality in cells if quality < Quality.MISSING}


def get_quality(sample, name):
    return Quality(sample.quality[QUANTITIES.index(name)])


def write_profile(directory, body, header='base = 0\nword_order = "high-first"\n'):
    """Write custom.toml in `directory`, and return its path as a string."""
    path = directory / "custom.toml"
    path.write_text(f'device = "Test monitor"\n{header}{body}')
    return str(path)
