"""The values that a simulated monitor measures, as a pure function of time: synthetic, or from a recording."""

import math
import random
from collections.abc import Callable, Mapping

from monitor.config.modbus_profile import Profile
from monitor.domain.arrays import SampleColumns
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE, TRENDED_GASES
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S
from monitor.inference.diagnosis.limits import COMPOSITE_RESPONSE

# Maps the seconds since the start to values by quantity. An absent quantity is reported as missing.
type GasSignal = Callable[[float], Mapping[str, float]]

_HEALTHY_LEVELS = frozendict(
    h2=18, ch4=12, c2h6=14, c2h4=8, c2h2=0, co=240, co2=2100, o2=9000, n2=58000, water=8, oil_temperature=52
)
# Synthetic rates, in the order of TRENDED_GASES, with proportions well inside each fault's zone.
_RATES_PPM_PER_DAY = {
    "healthy": (0, 0, 0, 0, 0, 0, 0),
    "PD": (400, 30, 6, 0.2, 0, 0, 0),
    "D1": (120, 25, 5, 22, 110, 0, 0),
    "D2": (200, 60, 10, 100, 140, 10, 20),
    "T1": (25, 70, 60, 8, 0, 15, 120),
    "T2": (25, 100, 35, 60, 0.2, 20, 120),
    "T3": (45, 90, 30, 210, 3, 10, 40),
}
_RATES_PPM_PER_DAY |= {"overheating": _RATES_PPM_PER_DAY["T3"], "arcing": _RATES_PPM_PER_DAY["D2"]}
SIGNAL_NAMES = tuple(_RATES_PPM_PER_DAY)
_DAILY_AMPLITUDES = frozendict(oil_temperature=0.12, water=0.1, co=0.01, co2=0.02)  # as a fraction of the level
_SIGMAS_PER_REPEATABILITY = 3
_DEFAULT_NOISE_PERCENT = 5


def create_gas_signal(signal_name: str, profile: Profile, *, seed: int = 0, onset_s: float = 0.0) -> GasSignal:
    """Return a signal that is healthy until `onset_s`, and then rises at the rates of `signal_name`.

    It covers the quantities of `profile` for which a healthy level is defined. Its Gaussian noise has the profile's
    repeatability as 3 sigma, and depends only on `seed` and the time.
    """
    rates_ppm_per_day = dict(zip(TRENDED_GASES, _RATES_PPM_PER_DAY[signal_name], strict=True))

    def compute_values(elapsed_s: float) -> dict[str, float]:
        fault_age_days = max(0.0, elapsed_s - onset_s) / DAY_S
        daily_phase = math.sin(math.tau * elapsed_s / DAY_S)
        true_values = {
            name: level * (1 + _DAILY_AMPLITUDES.get(name, 0) * daily_phase)
            + rates_ppm_per_day.get(name, 0) * fault_age_days
            for name, level in _HEALTHY_LEVELS.items()
        }
        true_values["composite"] = sum(true_values[gas] * response for gas, response in COMPOSITE_RESPONSE.items())
        rng = random.Random(f"{seed} {float(elapsed_s)}")
        values = {}
        for name, point in profile.values.items():
            if (true_value := true_values.get(name)) is None:
                continue
            repeatability = max(point.noise, true_value * (point.noise_percent or _DEFAULT_NOISE_PERCENT) / 100)
            noisy_value = rng.gauss(true_value, repeatability / _SIGMAS_PER_REPEATABILITY) if true_value else 0.0
            values[name] = round(max(QUANTITY_TABLE[name].minimum, noisy_value), 1)
        return values

    return compute_values


def create_recorded_signal(recording: SampleColumns, cycle_s: float) -> GasSignal:
    """Return a signal that advances one row of `recording` every `cycle_s`, and then repeats the last row."""

    def get_row_values(elapsed_s: float) -> dict[str, float]:
        row_index = min(round(elapsed_s / cycle_s), len(recording.values) - 1)
        cells = zip(QUANTITIES, recording.values[row_index].tolist(), recording.quality[row_index], strict=True)
        # The value of "<2" is the detection limit, which must not be reported as a measured 2.
        return {name: 0.0 if quality == Quality.BELOW_DETECTION else value for name, value, quality in cells}

    return get_row_values
