"""The channels that the detector tracks, and the limits that a transformer's configuration gives them."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from monitor.alerting.detection import parameters
from monitor.alerting.observation import Observation
from monitor.domain.arrays import Floats
from monitor.domain.events import Severity
from monitor.domain.quantities import C2H6, CO, FAULT_GASES, QUANTITIES, TRENDED_GASES
from monitor.domain.timestamps import DAY_S, YEAR_S
from monitor.domain.transformer import NATURAL_ESTERS, Transformer
from monitor.inference.diagnosis import limits
from monitor.inference.models.model import Model

# A `channel` is an index into CHANNELS. For a trended gas it equals the index into QUANTITIES.
CHANNELS = (*TRENDED_GASES, "composite")
CHANNEL_COLUMNS = [QUANTITIES.index(name) for name in CHANNELS]
COMPOSITE_CHANNEL = CHANNELS.index("composite")
FAULT_CHANNELS = [*range(len(FAULT_GASES)), COMPOSITE_CHANNEL]

TYPICAL_PPM_PER_DAY = limits.IEC_TYPICAL_PPM_PER_YEAR[CHANNEL_COLUMNS] * DAY_S / YEAR_S
_LIMIT_FACTORS = np.array([1.0, 1 - limits.RELATIVE_ACCURACY])[:, None, None]  # for the level and the hysteresis level


class Level(IntEnum):
    """The highest limit that the accumulated gas exceeds. The values are stored."""

    NORMAL = 0
    ABNORMAL = 1  # above a typical level, or diagnosed as a fault
    FAR_ABOVE_TYPICAL = 2
    CONFIGURED_WARNING = 3
    CRITICAL = 4  # above a pre-failure level or a configured critical limit


class AssetLimits:
    """The limits and the model of identically configured transformers.

    Arrays have one column per channel, and hold inf where there is no limit.
    """

    def __init__(self, transformer: Transformer, model: Model) -> None:
        self.transformer, self.model = transformer, model
        self.is_arcing_normal = transformer.compartment == "tap-changer"  # its contacts switch in the oil
        self.has_typical_rates = limits.is_mineral_main_tank(transformer)

        self.typical_ppm = limits.get_typical_ppm(transformer)[CHANNEL_COLUMNS]
        # CO and CO2 raise no level alarm unless a limit is configured for them.
        fault_gas_factors = np.where(np.isin(np.arange(len(CHANNELS)), FAULT_CHANNELS), 1.0, np.inf)
        abnormal_ppm = fault_gas_factors * self.typical_ppm
        pre_failure_ppm = fault_gas_factors * limits.get_pre_failure_ppm(transformer)[CHANNEL_COLUMNS]
        self.abnormal_ppm_by_gas = {
            gas: ppm for gas, ppm in zip(CHANNELS, abnormal_ppm.tolist(), strict=True) if ppm < np.inf
        }
        self.configured_critical_ppm = _to_channel_array(transformer.critical_ppm)
        # Row i holds the limits of Level i + 1.
        self.level_limits_ppm = np.array(
            [
                abnormal_ppm,
                parameters.FAR_ABOVE_TYPICAL_FACTOR * abnormal_ppm,
                _to_channel_array(transformer.warning_ppm),
                np.minimum(pre_failure_ppm, self.configured_critical_ppm),
            ]
        )
        # The configured rate limits by severity, most severe first; empty if there are none.
        self.rate_limits_ppm_per_day: dict[Severity, Floats] = {}
        if transformer.critical_ppm_per_day or transformer.warning_ppm_per_day:
            self.rate_limits_ppm_per_day = {
                "critical": _to_channel_array(transformer.critical_ppm_per_day),
                "warning": _to_channel_array(transformer.warning_ppm_per_day),
            }

        # Without a fault, ageing paper generates CO and CO2, other fluids generate CO, and natural esters C2H6.
        self.fault_gas_mask = np.isin(np.arange(len(CHANNELS)), FAULT_CHANNELS).astype(float)
        self.fault_gas_mask[C2H6] = transformer.fluid not in NATURAL_ESTERS
        self.trended_gas_mask = self.fault_gas_mask.copy()
        self.trended_gas_mask[CO] = transformer.fluid == "mineral"

    def classify_levels(self, ppm: Floats, fault_indices: NDArray[np.int8]) -> NDArray[np.int64]:
        """Return two rows: each sample's Level, and its Level with the limits lowered by the measurement accuracy.

        `ppm` has one row per sample and one column per quantity. A sample whose entry in `fault_indices` is not -1 is
        at least ABNORMAL.
        """
        limit_ratios = np.fmax.reduce(ppm.T[CHANNEL_COLUMNS] / self.level_limits_ppm[:, :, None], axis=1)
        exceeded_levels = (limit_ratios > _LIMIT_FACTORS) * np.arange(1, len(Level))[:, None]
        levels: NDArray[np.int64] = exceeded_levels.max(axis=1)
        return np.maximum(levels, fault_indices >= 0)


def get_channel_ppm(observation: Observation) -> Floats:
    """Return the values of `observation` by channel."""
    return np.array([observation.ppm[column] for column in CHANNEL_COLUMNS])


def _to_channel_array(gas_limits: tuple[tuple[str, float], ...]) -> Floats:
    return np.array([dict(gas_limits).get(name, np.inf) for name in CHANNELS])
