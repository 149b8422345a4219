"""Simulated monitors on a server: their values, outages and injected faults."""

import os
import select
import struct
import subprocess

import pytest

from monitor.config.modbus import LinkSettings
from monitor.config.modbus_profile import TEMPLATE_PATH, load_profile
from monitor.domain.samples import Quality
from monitor.simulation.device import REPLY_FAULTS, SimulatedMonitor
from monitor.simulation.server import EPHEMERAL_PORT_LINK, NEW_PTY_LINK, Simulation
from monitor.simulation.signals import create_gas_signal
from tests.acquisition.modbus.fake_device import GAS_PPM, append_crc
from tests.acquisition.modbus.helpers import RecordingPoller, get_quality, get_usable_values
from tests.servers import require_program

OPT100_PROFILE = load_profile("vaisala-opt100")


@pytest.fixture
def simulation(exit_stack):
    return exit_stack.enter_context(Simulation())


def build_settings(server, profile_name="vaisala-opt100"):
    return server.get_client_settings() | {"profile": profile_name, "poll_seconds": 0.02, "timeout_seconds": 0.05}


def test_a_write_request_is_rejected(simulation):
    port = simulation.start_server(SimulatedMonitor(OPT100_PROFILE, lambda _: GAS_PPM)).get_client_settings()["port"]
    write_arguments = ["-a", "240", "-0", "-r", "0", "-o", "10", "-p", str(port), "127.0.0.1", "1"]
    result = subprocess.run([require_program("mbpoll"), *write_arguments], capture_output=True, text=True)
    assert "Illegal function" in result.stderr


@pytest.mark.parametrize("link", [EPHEMERAL_PORT_LINK, NEW_PTY_LINK], ids=["tcp", "pty"])
def test_a_restarted_server_serves_updated_values_and_flags(simulation, link):
    monitor = SimulatedMonitor(load_profile(str(TEMPLATE_PATH)), lambda _: {})
    server = simulation.start_server(monitor, link)
    with RecordingPoller(T1=build_settings(server, str(TEMPLATE_PATH))) as poller:
        assert get_usable_values(poller.wait_for_sample()) == {}
        server.stop()
        poller.wait_for_condition("link")
        monitor.set_values({"h2": 12.5, "c2h2": 9000, "oil_temperature": -3.5})
        server.start()
        assert get_usable_values(poller.wait_for_sample()) == {"h2": 12.5, "c2h2": 3276.7, "oil_temperature": -3.5}
        monitor.active_flags = frozenset({"alarm", "unreliable"})
        poller.wait_for_condition("device-alarm")
        assert get_quality(poller.wait_for_sample(), "c2h2") == Quality.UNRELIABLE


def test_an_existing_serial_device_is_served_across_a_restart(exit_stack):
    client_descriptor, device_descriptor = os.openpty()
    exit_stack.callback(os.close, client_descriptor)
    exit_stack.callback(os.close, device_descriptor)
    link = LinkSettings("rtu", serial=os.ttyname(device_descriptor), baud=19200, parity="even", stop_bits=1)
    with Simulation() as simulation:
        server = simulation.start_server(SimulatedMonitor(OPT100_PROFILE, lambda _: GAS_PPM), link)
        for _ in range(2):
            os.write(client_descriptor, append_crc(struct.pack(">BBHH", 240, 3, 22, 2)))
            assert select.select([client_descriptor], [], [], 10)[0]
            assert os.read(client_descriptor, 256) == append_crc(bytes([240, 3, 4, 0, 0, 0x40, 0x40]))
            server.stop()
            server.start()


def test_each_injected_fault_is_visible_to_the_poller(simulation):
    condition_by_fault = dict.fromkeys(REPLY_FAULTS, "link") | {"swapped-words": "identity"}
    settings_by_fault = {}
    for fault in (*condition_by_fault, "missing", "zeros", "stuck"):
        monitor = SimulatedMonitor(OPT100_PROFILE, create_gas_signal("healthy", OPT100_PROFILE), cycle_s=0.01)
        monitor.fault = fault
        settings_by_fault[fault] = build_settings(simulation.start_server(monitor))
    with RecordingPoller(**settings_by_fault) as poller:
        for fault, condition_name in condition_by_fault.items():
            poller.wait_for_condition(condition_name, fault)
            assert not poller.get_samples(fault)
        assert get_usable_values(poller.wait_for_sample("missing")) == {}
        assert get_usable_values(poller.wait_for_sample("zeros")) == dict.fromkeys(GAS_PPM, 0)
        assert get_usable_values(poller.wait_for_sample("stuck")) == get_usable_values(poller.get_samples("stuck")[0])
