"""The rule for laboratory samples. They form a separate series and never enter the monitor's history."""

import numpy as np
from msgspec import Struct

from monitor.alerting.asset_limits import (
    CHANNEL_COLUMNS,
    FAULT_CHANNELS,
    TYPICAL_PPM_PER_DAY,
    AssetLimits,
    Level,
    get_channel_ppm,
)
from monitor.alerting.detection import parameters
from monitor.alerting.detection.new_gas_diagnosis import diagnose_increase
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.finding import LABORATORY_CAUSE, LABORATORY_MISMATCH_CAUSE, Finding
from monitor.alerting.gas_state import GasState
from monitor.alerting.messages.evidence import to_gas_dict
from monitor.alerting.messages.gas import build_gas_finding, format_laboratory_increase_clause
from monitor.alerting.messages.instrument import build_mismatch_finding
from monitor.alerting.observation import Observation
from monitor.alerting.rules.levels import build_level_finding
from monitor.domain.arrays import Floats
from monitor.domain.events import Severity
from monitor.domain.faults import DISCHARGE
from monitor.domain.quantities import C2H2, CO2
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S
from monitor.inference.diagnosis.advice import find_zones_within_error
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY
from monitor.inference.diagnosis.selection import classify_by_main_triangle

LABORATORY_MAX_AGE_S = 90 * DAY_S  # an older sample raises no alarm
_MAX_LEAD_S = DAY_S  # a sample that is dated further in the future is discarded
_COMPARISON_DAYS = 30.0  # an older sample is not compared with the monitor
_DATE_TOLERANCE_DAYS = 2  # a sample may lie this far outside the monitor's history and still be compared
_MISMATCH_FRACTION = 0.35  # of the larger value; each of the two may be in error by 15%
_MIN_SIGMAS = 2  # of the increase between two samples
_REPEATABILITY_PPM = 2 * np.array(parameters.PRIOR_NOISE_PPM)  # a smaller difference is not significant


class LaboratoryRule(Struct, array_like=True):
    """Compares each laboratory sample with the limits, the previous laboratory sample and the monitor."""

    latest_observation: Observation | None = None

    def evaluate_sample(
        self, context: EvaluationContext, gas_state: GasState, last_monitor_sample_s: float | None
    ) -> None:
        """Report the findings for the sample in `context`. `last_monitor_sample_s` is None if there is no monitor."""
        observation, previous_observation = context.observation, self.latest_observation
        if np.isnan(get_channel_ppm(observation)[FAULT_CHANNELS]).all():
            return
        received_s = observation.received_s
        is_future = received_s is not None and observation.time_s > received_s + _MAX_LEAD_S
        if is_future or (previous_observation is not None and observation.time_s <= previous_observation.time_s):
            context.collector.discarded_count += 1
            return
        self.latest_observation = observation

        now_days, age_days = gas_state.baseline.now_days, np.inf
        if last_monitor_sample_s is not None:
            age_days = (last_monitor_sample_s - observation.time_s) / DAY_S
            is_before_baseline = gas_state.baseline.start_days > max(now_days - age_days, 0.0)
            if age_days > LABORATORY_MAX_AGE_S / DAY_S or is_before_baseline:
                return
        # A monitor that measures the same gases and agrees is the better evidence of whether they are rising.
        is_redundant = _is_comparable(gas_state, age_days) and _compare_with_monitor(context, gas_state, age_days)
        finding = None
        if not is_redundant:
            finding = _evaluate_increase(context.limits, observation, previous_observation)
            finding = finding or _evaluate_level(context.limits, observation, previous_observation)
        # A sample from before the monitor confirmed the current gassing does not escalate it.
        episode = gas_state.gassing_rules.episode
        is_superseded = episode is not None and now_days - age_days < episode.callout_days
        is_escalation = finding is not None and finding.is_gassing and not is_superseded
        context.report_finding(LABORATORY_CAUSE, finding, is_escalation=is_escalation)


def _is_comparable(gas_state: GasState, age_days: float) -> bool:
    """Return whether the monitor's history covers the time `age_days` before its latest sample."""
    return (
        gas_state.baseline.sample_count > 0
        and gas_state.instrument.failure is None
        and -_DATE_TOLERANCE_DAYS < age_days < _COMPARISON_DAYS
        and age_days <= gas_state.baseline.now_days + _DATE_TOLERANCE_DAYS
    )


def _compare_with_monitor(context: EvaluationContext, gas_state: GasState, age_days: float) -> bool:
    """Set or clear the mismatch finding. Return whether the monitor agrees and covers all measured fault gases."""
    laboratory_ppm = get_channel_ppm(context.observation)
    monitor_ppm, uncertainty_ppm = _estimate_monitor_ppm(gas_state, age_days)
    tolerance_ppm = _MISMATCH_FRACTION * np.maximum(laboratory_ppm, monitor_ppm)
    excess_ppm = np.abs(laboratory_ppm - monitor_ppm) - tolerance_ppm - uncertainty_ppm
    if differing_channels := np.flatnonzero(excess_ppm[:CO2] > _REPEATABILITY_PPM[:CO2]).tolist():
        finding = build_mismatch_finding(context.observation, laboratory_ppm, monitor_ppm, differing_channels)
        context.report_finding(LABORATORY_MISMATCH_CAUSE, finding)
        return False
    context.report_finding(LABORATORY_MISMATCH_CAUSE, None)
    is_laboratory_only = np.isnan(monitor_ppm) & ~np.isnan(laboratory_ppm)
    return not is_laboratory_only[: C2H2 + 1].any()


def _estimate_monitor_ppm(gas_state: GasState, age_days: float) -> tuple[Floats, Floats]:
    """Interpolate the monitor's values `age_days` before its latest sample. Return them and their uncertainty."""
    history, sample_days = gas_state.baseline.history, gas_state.baseline.now_days - age_days
    # In ascending time, and without the noisy row of the latest sample.
    days, ppm = history.days[:0:-1].T, history.ppm[:0:-1].T
    estimated_ppm = np.array([np.interp(sample_days, *columns) for columns in zip(days, ppm, strict=True)])
    # Each mean includes later samples, so any change since then is also an uncertainty of the estimate.
    return estimated_ppm, np.abs(ppm[:, -1] - estimated_ppm)


def _evaluate_increase(
    limits: AssetLimits, observation: Observation, previous_observation: Observation | None
) -> Finding | None:
    """Return a finding if a fault gas has risen significantly, and faster than is typical."""
    if previous_observation is None or limits.is_arcing_normal:
        return None
    ppm, previous_ppm = get_channel_ppm(observation), get_channel_ppm(previous_observation)
    interval_days = (observation.time_s - previous_observation.time_s) / DAY_S
    # A value below the detection limit shows no increase, even if that limit has risen.
    is_below_detection = [observation.quality[column] == Quality.BELOW_DETECTION for column in CHANNEL_COLUMNS]
    increase_ppm = np.where(is_below_detection, np.minimum(ppm, previous_ppm), ppm) - previous_ppm
    noise_ppm = np.maximum(RELATIVE_ACCURACY / 2 * (ppm + previous_ppm), _REPEATABILITY_PPM)
    rate_fraction = parameters.SLOW_RATE_FRACTION if observation.level else 1.0
    is_significant = increase_ppm > _MIN_SIGMAS * noise_ppm
    is_rising = is_significant & (increase_ppm > TYPICAL_PPM_PER_DAY * interval_days * rate_fraction)
    rising_channels = [channel for channel in FAULT_CHANNELS if is_rising[channel] and limits.fault_gas_mask[channel]]
    if not rising_channels:
        return None
    diagnosis = diagnose_increase(limits, increase_ppm, noise_ppm / 2)
    is_arcing = C2H2 in rising_channels and diagnosis.family == DISCHARGE
    rate_interval_days = max(interval_days, 1.0)
    return build_gas_finding(
        limits,
        observation,
        "critical" if is_arcing or observation.level == Level.CRITICAL else "warning",
        format_laboratory_increase_clause(rising_channels),
        diagnosis=diagnosis,
        evidence={
            "new_gas_fault": diagnosis.fault,
            "increase_ppm": to_gas_dict(increase_ppm, rising_channels),
            "rates_ppm_per_day": to_gas_dict(increase_ppm / rate_interval_days, rising_channels),
            "rate_uncertainty_ppm_per_day": to_gas_dict(noise_ppm / rate_interval_days, rising_channels),
        },
        has_acetylene=C2H2 in rising_channels,
        is_gassing=True,
        is_laboratory=True,
        is_near_zone_boundary=diagnosis.fault is not None and _is_near_zone_boundary(limits, observation),
    )


def _evaluate_level(
    limits: AssetLimits, observation: Observation, previous_observation: Observation | None
) -> Finding | None:
    """Return a finding if the accumulated gas is abnormal."""
    level = observation.level
    if not level:
        return None
    is_stability_unknown = (
        previous_observation is None
        or observation.time_s - previous_observation.time_s < parameters.STABILITY_DAYS * DAY_S
    )
    is_arcing = is_stability_unknown and observation.family == DISCHARGE and not limits.is_arcing_normal
    was_discharge = previous_observation is not None and previous_observation.family == DISCHARGE
    severity: Severity
    if level == Level.CRITICAL or (is_arcing and was_discharge):
        severity = "critical"
    elif level == Level.CONFIGURED_WARNING or is_arcing or (is_stability_unknown and level == Level.FAR_ABOVE_TYPICAL):
        severity = "warning"
    else:
        severity = "advisory"
    return build_level_finding(
        limits,
        observation,
        level,
        severity,
        is_stability_unknown=is_stability_unknown,
        is_laboratory=True,
        is_near_zone_boundary=observation.fault_code is not None and _is_near_zone_boundary(limits, observation),
    )


def _is_near_zone_boundary(limits: AssetLimits, observation: Observation) -> bool:
    """Return whether measurement error could move `observation` into another zone of the Duval triangle."""
    ppm = np.array([observation.ppm])
    triangle_result = classify_by_main_triangle(ppm, limits.transformer)[1]
    return bool(find_zones_within_error(ppm, limits.transformer, triangle_result).sum() > 1)
