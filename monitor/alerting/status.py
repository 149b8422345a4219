"""Derives a transformer's published status and risk ranking from its state."""

from math import isnan

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.asset_state import AssetState
from monitor.alerting.lifecycle import GAS_ALARM
from monitor.domain.events import SEVERITY_RANKS, AssetStatus, DiagnosisSummary, Severity
from monitor.domain.quantities import QUANTITIES, TRENDED_GASES
from monitor.domain.samples import get_quality_flags
from monitor.domain.timestamps import format_time

# The risk is the severity rank plus these two terms. Severity dominates, then gassing, then the amount of gas.
GASSING_RISK = 0.5
MAX_CONCENTRATION_RISK = 0.4


def build_status(
    state: AssetState, limits: AssetLimits, bank: str | None, diagnosis: DiagnosisSummary | None
) -> AssetStatus:
    """Build the status from `state`, the name of the transformer's `bank`, and its latest sample's `diagnosis`."""
    registry, latest, stale_at_s = state.registry, state.latest_observation, state.clock.stale_at_s
    reading: dict[str, float] = {}
    quality_flags: dict[str, str] = {}
    if latest is not None:
        reading = {name: value for name, value in zip(QUANTITIES, latest.ppm, strict=True) if value == value}  # not NaN
        if quality_flags := get_quality_flags(latest.quality):
            reading |= {name: 0.0 for name, flag in quality_flags.items() if flag == "below_detection"}

    severity: Severity | None = None
    fault, family, confidence, risk = None, None, None, 0.0
    alarm = registry.alarms.get(GAS_ALARM)
    if alarm is not None and (alarm.is_latched or (alarm.findings and (alarm.is_announced or registry.in_service))):
        finding = alarm.latched_finding or alarm.primary_finding
        severity, fault, family, confidence = finding.severity, finding.fault, finding.family, finding.confidence
        is_gassing = any(active_finding.is_gassing for active_finding in alarm.findings.values())
        risk = SEVERITY_RANKS[severity] + GASSING_RISK * is_gassing
    limit_ratios = [reading.get(gas, 0.0) / limit_ppm for gas, limit_ppm in limits.abnormal_ppm_by_gas.items()]
    max_limit_ratio = max(limit_ratios, default=0.0)
    risk += MAX_CONCENTRATION_RISK * max_limit_ratio / (1 + max_limit_ratio)

    gas_state = state.gas_state
    gas_rates = zip(TRENDED_GASES, gas_state.compute_rates().ppm_per_day.tolist(), strict=False)
    return AssetStatus(
        asset=registry.asset,
        time=None if latest is None else format_time(latest.time_s),
        stale_at=None if stale_at_s is None else format_time(stale_at_s),
        stale=state.clock.is_stale,
        reading=reading,
        quality=quality_flags,
        rates_ppm_per_day={gas: ppm_per_day for gas, ppm_per_day in gas_rates if not isnan(ppm_per_day)},
        diagnosis=diagnosis,
        severity=severity,
        fault=fault,
        family=family,
        instrument_state=None if latest is None else gas_state.instrument.get_state(gas_state.baseline),
        confidence=confidence,
        risk=risk,
        in_service=registry.in_service,
        bank=bank,
        alarms=[visible_alarm.to_status() for visible_alarm in registry.get_visible_alarms()],
    )
