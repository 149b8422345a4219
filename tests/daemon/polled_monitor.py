"""A simulated Modbus monitor, for tests that need readings without a working broker."""

from monitor.config.modbus_profile import load_profile
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from tests.readings import ARCING_PPM, HEALTHY_PPM


class PolledMonitor:
    """Its hydrogen changes five times a second. `toml` configures transformer T1 to poll it."""

    def __init__(self, exit_stack):
        self._gases_ppm = HEALTHY_PPM
        device = SimulatedMonitor(load_profile("vaisala-opt100"), self._generate_gases, cycle_s=0.2)
        port = exit_stack.enter_context(Simulation()).start_server(device).link.port
        source = f'host = "127.0.0.1", port = {port}, profile = "vaisala-opt100", poll_seconds = 0.1'
        self.toml = f'[[transformers]]\nname = "T1"\nfluid = "mineral"\nmodbus = {{ {source} }}\n'

    def _generate_gases(self, elapsed_s):
        gases_ppm = self._gases_ppm
        return gases_ppm | {"h2": gases_ppm["h2"] + elapsed_s % 1}

    def start_arcing(self):
        self._gases_ppm = HEALTHY_PPM | ARCING_PPM
