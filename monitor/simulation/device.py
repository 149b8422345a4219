"""One simulated monitor: its measuring cycle, and the faults that can be injected into it."""

import math
import random
import time
from collections.abc import Callable, Mapping

from monitor.acquisition.modbus.registers import Block, Registers
from monitor.config.modbus_profile import Profile
from monitor.domain.timestamps import HOUR_S
from monitor.simulation.encode import encode_registers
from monitor.simulation.signals import GasSignal

REPLY_FAULTS = {
    "silent": "sends no reply",
    "late": "replies after 1.5 times the profile's timeout",
    "busy": "replies with the exception 'device busy'",
    "garbage": "replies with random bytes",
    "disconnect": "closes the connection",
}
MEASUREMENT_FAULTS = {
    "swapped-words": "uses the opposite word order",
    "missing": "reports every value as missing",
    "zeros": "reports every value as zero",
    "stuck": "repeats its first measurement",
}


class SimulatedMonitor:
    """Samples `gas_signal` every `cycle_s` of `clock`, and holds the result in the registers of `profile`.

    `seed` determines which replies or measurements a fault affects. Any thread may change the public attributes while
    the monitor is being served.
    """

    def __init__(
        self,
        profile: Profile,
        gas_signal: GasSignal,
        *,
        clock: Callable[[], float] = time.time,
        cycle_s: float | None = None,
        seed: int = 0,
    ) -> None:
        self.profile = profile
        self.gas_signal = gas_signal
        self.active_flags: frozenset[str] = frozenset()  # status flags by `means`, and alarm flags by `name`
        self.fault: str | None = None  # a key of REPLY_FAULTS or MEASUREMENT_FAULTS
        self.fault_probability = 1.0  # per reply or per measurement
        self.late_reply_delay_s = 1.5 * profile.timeout_seconds
        self._clock = clock
        self._start_s = clock()
        self._cycle_s = cycle_s or profile.cycle_seconds or HOUR_S
        self._seed = seed
        self._rng = random.Random(seed)
        self._cache_key: object = None
        self._cached_registers: Registers = {}

    def set_values(self, values: Mapping[str, float]) -> None:
        """Report constant `values`, keyed by quantity, from now on. All other quantities are missing."""
        self.gas_signal = lambda _: values

    def draw_reply_fault(self) -> str | None:
        """Return the fault to inject into the next reply, if any."""
        fault = self.fault
        return fault if fault in REPLY_FAULTS and self._rng.random() < self.fault_probability else None

    def read_block(self, block: Block) -> list[int] | None:
        """Return the words of `block`, or None if the profile does not define all its addresses."""
        cycle_index = math.floor((self._clock() - self._start_s) / self._cycle_s)
        cache_key = (cycle_index, self.gas_signal, self.active_flags, self.fault, self.fault_probability)
        if self._cache_key != cache_key:
            self._cache_key, self._cached_registers = cache_key, self._generate_registers(cycle_index)
        try:
            return [self._cached_registers[key] for key in block.register_keys]
        except KeyError:
            return None

    def _generate_registers(self, cycle_index: int) -> Registers:
        has_fault = random.Random(f"{self._seed} {cycle_index}").random() < self.fault_probability
        fault = self.fault if has_fault else None
        elapsed_s = cycle_index * self._cycle_s
        values = self.gas_signal(0.0 if fault == "stuck" else elapsed_s)
        if fault in ("missing", "zeros"):
            values = dict.fromkeys(values, math.nan if fault == "missing" else 0.0)
        registers = encode_registers(self.profile, values, self.active_flags, self._start_s + elapsed_s)
        if fault == "swapped-words":
            for _, point in self.profile.iterate_numeric_points():
                if point.has_word_order:
                    keys = Block.from_point(point).register_keys
                    registers.update(zip(keys, [registers[key] for key in reversed(keys)], strict=True))
        return registers
