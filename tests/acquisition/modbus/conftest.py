"""Fixtures that start fake devices and pollers, and stop them after the test."""

from functools import partial

import pytest

from tests.acquisition.modbus import helpers
from tests.acquisition.modbus.fake_device import FakeDevice


@pytest.fixture
def start_device(exit_stack):
    return lambda *args, **kwargs: exit_stack.enter_context(FakeDevice(*args, **kwargs))


@pytest.fixture
def start_poller(exit_stack):
    return lambda **settings_by_asset: exit_stack.enter_context(helpers.RecordingPoller(**settings_by_asset))


@pytest.fixture
def write_profile(tmp_path):
    return partial(helpers.write_profile, tmp_path)
