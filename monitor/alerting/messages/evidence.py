"""Builds the `evidence` of gas findings. Its keys are published."""

from collections.abc import Iterable
from math import isnan
from typing import Any

import numpy as np

from monitor.alerting.asset_limits import CHANNEL_COLUMNS, CHANNELS, AssetLimits, Level
from monitor.alerting.observation import Observation
from monitor.domain.arrays import Floats
from monitor.inference.diagnosis.limits import get_typical_source, is_mineral_main_tank

_LIMIT_NAMES = frozendict({Level.ABNORMAL: "typical", Level.CONFIGURED_WARNING: "warning", Level.CRITICAL: "critical"})


def to_gas_dict(values: Floats, channels: Iterable[int] = range(len(CHANNELS))) -> dict[str, float]:
    """Return the `values` of `channels` by gas name, rounded to three decimals. NaN is left out."""
    rounded_values = values.round(3).tolist()
    return {CHANNELS[channel]: rounded_values[channel] for channel in channels if not isnan(rounded_values[channel])}


def build_sample_evidence(limits: AssetLimits, observation: Observation) -> dict[str, Any]:
    """Return the evidence that all gas findings share: the reading and the diagnosis of the accumulated gas."""
    transformer = limits.transformer
    ppm_by_gas = {
        gas: ppm
        for gas, column in zip(CHANNELS, CHANNEL_COLUMNS, strict=True)
        if not isnan(ppm := observation.ppm[column])
    }
    evidence: dict[str, Any] = {"ppm": ppm_by_gas, "accumulated_fault": observation.fault_code}
    if not is_mineral_main_tank(transformer):
        source = get_typical_source(transformer) or "none published, so trend and acetylene decide"
        evidence["typical_levels"] = f"{transformer.fluid}, {transformer.compartment}: {source}"
    return evidence


def predict_next_limit(
    limits: AssetLimits, ppm: Floats, ppm_per_day: Floats, rising_channels: list[int]
) -> dict[str, Any] | None:
    """Return the limit that one of `rising_channels` reaches first from `ppm` at the rates `ppm_per_day`, if any."""
    crossings = [
        ((limit_ppm - ppm[channel]) / ppm_per_day[channel], channel, limit_ppm, limit_name)
        for level, limit_name in _LIMIT_NAMES.items()
        for channel in rising_channels
        if ppm[channel] < (limit_ppm := limits.level_limits_ppm[level - 1, channel]) < np.inf
        and ppm_per_day[channel] > 0
    ]
    if not crossings:
        return None
    days, channel, limit_ppm, limit_name = min(crossings)
    return {"gas": CHANNELS[channel], "limit": limit_name, "ppm": float(limit_ppm), "days": round(float(days), 1)}
