"""The rule for accumulated gas: typical levels, pre-failure levels and configured limits."""

import math

import numpy as np
from msgspec import Struct

from monitor.alerting.asset_limits import CHANNEL_COLUMNS, AssetLimits, Level, get_channel_ppm
from monitor.alerting.detection.parameters import LEVEL_HOLD_SAMPLE_COUNT
from monitor.alerting.finding import Finding
from monitor.alerting.messages.evidence import to_gas_dict
from monitor.alerting.messages.gas import build_gas_finding, format_level_clause
from monitor.alerting.observation import Observation
from monitor.domain.events import Severity
from monitor.domain.faults import DISCHARGE, get_family
from monitor.domain.quantities import C2H2
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY


class LevelRule(Struct, array_like=True):
    """Debounces the Level and the fault type of a monitor's accumulated gas."""

    level: int = 0  # the confirmed Level
    previous_level: int = -1  # of the previous sample; -1 before the first
    exceeding_channels: list[int] = []  # the channels that determine the level
    lower_sample_count: int = 0  # consecutive valid samples that are clearly below the level
    reported_fault: str | None = None  # a type, or a family if the gases allow no type
    previous_fault: str | None = None  # of the previous sample
    same_fault_count: int = 0  # consecutive samples with that fault type
    is_stability_unknown: bool = False  # the level was reached with too little history to distinguish old gas from new
    is_arcing: bool = False  # two consecutive samples showed a discharge while the stability was unknown
    is_first_sample: bool = False  # the level is based on the very first sample, which cannot raise a critical alarm

    def update_state(
        self,
        limits: AssetLimits,
        observation: Observation,
        suspect_channels: list[int],
        *,
        is_history_short: bool,
        is_stable: bool,
    ) -> bool:
        """Add `observation`, and return whether the finding has changed.

        `suspect_channels` have no trusted reading in it. `is_history_short` means that the baseline is too recent to
        show stability, and `is_stable` that this sample shows it.
        """
        previous_level, fault = self.previous_level, observation.fault_code or observation.family
        is_transition_pending = (
            self.is_first_sample
            or is_stable
            or (self.is_stability_unknown and not self.is_arcing and _is_discharge(fault))
        )
        if (
            not is_transition_pending
            and observation.level == previous_level == self.level
            and fault == self.previous_fault == self.reported_fault
        ):
            self.lower_sample_count = 0
            return False
        if observation.level < previous_level and any(
            math.isnan(observation.ppm[CHANNEL_COLUMNS[channel]]) for channel in self.exceeding_channels
        ):
            return False  # the level is lower only because a gas is missing
        is_discharge_confirmed = _is_discharge(fault) and _is_discharge(self.previous_fault)
        self.same_fault_count = self.same_fault_count + 1 if fault == self.previous_fault else 1
        self.previous_level, self.previous_fault = observation.level, fault
        if observation.level > max(self.level, previous_level):
            self.exceeding_channels = [
                *_find_exceeding_channels(limits, observation, Level.ABNORMAL),
                *_find_exceeding_channels(limits, observation, observation.level),
            ]

        is_first_sample = previous_level < 0
        confirmed_level = observation.level if is_first_sample else min(observation.level, previous_level)
        is_valid = not suspect_channels or not any(channel in suspect_channels for channel in self.exceeding_channels)
        if confirmed_level > self.level:
            self.is_stability_unknown |= is_history_short
            self.is_arcing |= self.is_stability_unknown and is_discharge_confirmed
            self.is_first_sample = is_first_sample
            self._set_level(limits, observation, confirmed_level)
            return True
        if self.is_first_sample and observation.level >= self.level:
            self.is_first_sample, self.is_arcing = False, is_discharge_confirmed
            self._set_level(limits, observation, self.level)
            return True
        is_clearly_lower = observation.hysteresis_level < self.level
        self.lower_sample_count = self.lower_sample_count + is_valid if is_clearly_lower else 0
        if self.lower_sample_count >= LEVEL_HOLD_SAMPLE_COUNT:
            self._set_level(limits, observation, observation.level)
            return True
        if not self.level or is_clearly_lower:
            return False
        if self.is_stability_unknown and is_stable and is_valid:
            self.is_stability_unknown = self.is_arcing = False
        elif self.is_stability_unknown and is_discharge_confirmed and not self.is_arcing:
            self.is_arcing = True
        elif fault in (None, self.reported_fault) or (
            self.reported_fault and self.same_fault_count < LEVEL_HOLD_SAMPLE_COUNT
        ):
            return False
        self.reported_fault = fault
        return True

    def is_more_severe(self, other: LevelRule) -> bool:
        """Return whether this state gives a finding that `other` would not give, or would give a lower severity."""
        return (
            self.level > other.level
            or self.is_arcing > other.is_arcing
            or self.is_stability_unknown > other.is_stability_unknown
        )

    def _set_level(self, limits: AssetLimits, observation: Observation, level: int) -> None:
        self.level, self.lower_sample_count, self.reported_fault = (
            int(level),
            0,
            observation.fault_code or observation.family,
        )
        self.exceeding_channels = _find_exceeding_channels(limits, observation, level) if level else []
        if not level:
            self.is_stability_unknown = self.is_arcing = False

    def build_finding(self, limits: AssetLimits, observation: Observation) -> Finding | None:
        """Return the finding for the confirmed level with the evidence of `observation`, or None if it is normal."""
        level, is_stability_unknown = self.level, self.is_stability_unknown
        if not level:
            return None
        severity: Severity = "advisory"
        if (level == Level.CRITICAL and not self.is_first_sample) or (self.is_arcing and not limits.is_arcing_normal):
            severity = "critical"
        elif level >= Level.CONFIGURED_WARNING or (level == Level.FAR_ABOVE_TYPICAL and is_stability_unknown):
            severity = "warning"
        return build_level_finding(limits, observation, level, severity, is_stability_unknown=is_stability_unknown)


def build_level_finding(
    limits: AssetLimits,
    observation: Observation,
    level: int,
    severity: Severity,
    *,
    is_stability_unknown: bool,
    is_laboratory: bool = False,
    is_near_zone_boundary: bool = False,
) -> Finding:
    """Build the finding for an `observation` at `level`. The flags select wording, as in `build_gas_finding`."""
    limit_factor = 1 - RELATIVE_ACCURACY if observation.level < level else 1.0  # within the hysteresis band
    channels = _find_exceeding_channels(limits, observation, level, limit_factor)
    is_configured_critical = bool((get_channel_ppm(observation) > limits.configured_critical_ppm).any())
    clause = format_level_clause(
        channels, level, is_configured_critical=is_configured_critical, is_stability_unknown=is_stability_unknown
    )
    return build_gas_finding(
        limits,
        observation,
        severity,
        clause,
        diagnosis=observation.diagnosis,
        evidence={"limits_ppm": to_gas_dict(limits.level_limits_ppm[level - 1], channels)},
        has_acetylene=C2H2 in channels or observation.family == DISCHARGE,
        is_laboratory=is_laboratory,
        is_near_zone_boundary=is_near_zone_boundary,
    )


def _is_discharge(fault_or_family: str | None) -> bool:
    return DISCHARGE in (fault_or_family, get_family(fault_or_family))


def _find_exceeding_channels(
    limits: AssetLimits, observation: Observation, level: int, limit_factor: float = 1.0
) -> list[int]:
    is_exceeding = get_channel_ppm(observation) > limit_factor * limits.level_limits_ppm[level - 1]
    channels: list[int] = np.flatnonzero(is_exceeding).tolist()
    return channels
