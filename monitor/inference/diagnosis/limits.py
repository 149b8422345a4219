"""Published gas levels, which decide whether a sample is abnormal before a fault type is assigned.

Each array of levels has one element per quantity, which is infinite where no level is published.
"""

from functools import lru_cache

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.quantities import C2H2, COMPOSITE, FAULT_GASES, QUANTITIES
from monitor.domain.transformer import Fluid, Transformer
from monitor.inference.methods.findings import has_any_in_row

# The columns that can indicate a fault. The carbon oxides indicate paper degradation, but no fault type.
FAULT_INDICATORS = [*range(len(FAULT_GASES)), COMPOSITE]
# By fault gas: the minimum at which a Vaisala OPT100 plots a Duval point. Below it, measurement error dominates.
SIGNIFICANT_PPM = np.array([50.0, 30.0, 30.0, 30.0, 4.0])
LOW_CONCENTRATION_PPM = 10.0  # below it, relative errors of 50 % are common (CIGRE TB 783)
RELATIVE_ACCURACY = 0.15  # the relative error that IEC 60567 allows a laboratory
_MIN_C2H2_LIMIT_PPM = 2.0  # a monitor cannot distinguish less from zero
COMPOSITE_RESPONSE = frozendict(h2=1.0, co=0.15, c2h2=0.08, c2h4=0.015)  # the sensitivities of a GE Hydran M2-X


def _create_levels(**levels_ppm: float) -> Floats:
    """Return a read-only array by quantity. The composite level is derived if all of its gases have a level."""
    if COMPOSITE_RESPONSE.keys() <= levels_ppm.keys():
        levels_ppm["composite"] = round(sum(levels_ppm[gas] * response for gas, response in COMPOSITE_RESPONSE.items()))
    levels = np.array([levels_ppm.get(name, np.inf) for name in QUANTITIES])
    levels.flags.writeable = False
    return levels


# Mineral oil in the main tank: CIGRE TB 771, and the upper ends of the 90 % typical ranges of IEC 60599.
CIGRE_PPM = {
    "typical": _create_levels(h2=118, ch4=85, c2h6=111, c2h4=56, c2h2=5, co=700, co2=6300),
    "intermediate 1": _create_levels(h2=200, ch4=135, c2h6=210, c2h4=120, c2h2=19, co=970, co2=11600),
    "intermediate 2": _create_levels(h2=280, ch4=180, c2h6=300, c2h4=200, c2h2=40, co=1180, co2=16700),
    "pre-failure": _create_levels(h2=725, ch4=400, c2h6=900, c2h4=800, c2h2=450, co=2100, co2=50000),
}
IEC_TYPICAL_PPM = _create_levels(h2=150, ch4=130, c2h6=90, c2h4=280, c2h2=20, co=600, co2=14000)
IEC_TYPICAL_PPM_PER_YEAR = _create_levels(h2=132, ch4=120, c2h6=90, c2h4=146, c2h2=4, co=1060, co2=10000)
# For a main tank that exchanges oil or gas with the tap changer.
IEC_COMMUNICATING_C2H2_PPM, IEC_COMMUNICATING_C2H2_PPM_PER_YEAR = 280.0, 37.0

# By fluid: the source and its typical levels.
_TYPICAL_LEVELS: dict[Fluid, tuple[str, Floats]] = {
    "mineral": ("CIGRE TB 771", CIGRE_PPM["typical"]),
    "soybean-ester": ("IEEE C57.155", _create_levels(h2=112, ch4=20, c2h6=232, c2h4=18, c2h2=1, co=161)),
    "sunflower-ester": ("IEEE C57.155", _create_levels(h2=35, ch4=25, c2h6=58, c2h4=16, c2h2=0, co=497)),
    "silicone": ("IEEE C57.146", _create_levels(h2=200, ch4=100, c2h6=30, c2h4=30, c2h2=1, co=3000, co2=30000)),
}
_C2H2_ONLY_LEVELS = _create_levels(c2h2=SIGNIFICANT_PPM[C2H2])
_NO_LEVELS = _create_levels()


def is_mineral_main_tank(transformer: Transformer) -> bool:
    """Return whether the model, the ratio methods and the IEEE, IEC and CIGRE tables apply to `transformer`."""
    return transformer.fluid == "mineral" and transformer.compartment == "main"


def get_typical_source(transformer: Transformer) -> str | None:
    """Return the publication that gives typical levels for `transformer`, or None if there is none."""
    if transformer.compartment != "main" or transformer.fluid not in _TYPICAL_LEVELS:
        return None
    return _TYPICAL_LEVELS[transformer.fluid][0]


@lru_cache(maxsize=256)
def get_typical_ppm(transformer: Transformer) -> Floats:
    """Return, by quantity, the level above which it is abnormal. A lower limit set in `transformer` replaces it."""
    if get_typical_source(transformer):
        levels_ppm = _TYPICAL_LEVELS[transformer.fluid][1].copy()
    elif transformer.compartment == "tap-changer":  # it produces acetylene at every operation
        levels_ppm = _NO_LEVELS.copy()
    else:
        levels_ppm = _C2H2_ONLY_LEVELS.copy()
    levels_ppm[C2H2] = max(levels_ppm[C2H2], _MIN_C2H2_LIMIT_PPM)
    for gas, limit_ppm in transformer.warning_ppm + transformer.critical_ppm:
        gas_index = QUANTITIES.index(gas)
        levels_ppm[gas_index] = min(levels_ppm[gas_index], limit_ppm)
    levels_ppm.flags.writeable = False
    return levels_ppm


def get_pre_failure_ppm(transformer: Transformer) -> Floats:
    """Return the pre-failure levels of CIGRE TB 771; infinite unless `transformer` is a mineral-oil main tank."""
    return CIGRE_PPM["pre-failure"] if is_mineral_main_tank(transformer) else _NO_LEVELS


def has_fault_indicator(quantity_mask: Bools) -> Bools:
    """Return, for each row of `quantity_mask` (samples, quantities), whether one of FAULT_INDICATORS is set."""
    return has_any_in_row(quantity_mask[:, FAULT_INDICATORS])


def find_rising_gases(ppm: Floats, deltas_ppm: Floats) -> Bools:
    """Return a mask (samples, fault gases) of the increases `deltas_ppm` that measurement error cannot explain.

    An increase must exceed both SIGNIFICANT_PPM and RELATIVE_ACCURACY·(current + previous), where current is from
    `ppm`.
    """
    current_ppm, increase_ppm = ppm[:, : len(FAULT_GASES)], deltas_ppm[:, : len(FAULT_GASES)]
    is_rising: Bools = (increase_ppm > SIGNIFICANT_PPM) & (
        increase_ppm > RELATIVE_ACCURACY * (2 * current_ppm - increase_ppm)
    )
    return is_rising
