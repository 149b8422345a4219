"""The rule for the rate limits in a transformer's configuration."""

import numpy as np
from msgspec.structs import replace

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.history import FOUR_MONTH_SCALE
from monitor.alerting.detection.new_gas_diagnosis import diagnose_increase
from monitor.alerting.detection.rates import INTERVAL_SIGMAS
from monitor.alerting.detection.scoring import measure_scales
from monitor.alerting.finding import FaultDiagnosis
from monitor.alerting.messages.gas import Trend
from monitor.alerting.rules.rise import Rise
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY

LIMIT_TRENDS = frozendict(warning=Trend.ABOVE_WARNING_RATE, critical=Trend.ABOVE_CRITICAL_RATE)
_SCALES = slice(FOUR_MONTH_SCALE)  # all but the slowest


def evaluate_rate_limits(limits: AssetLimits, baseline: Baseline, active_rise: Rise | None) -> Rise | None:
    """Return the rise that significantly exceeds the most severe limit, or None.

    `active_rise` continues until its rate is below its limit by more than the measurement accuracy.
    """
    increases = measure_scales(baseline, baseline.history)
    increases_ppm, margins_ppm = increases.ppm[_SCALES], INTERVAL_SIGMAS * increases.noise_ppm[_SCALES]
    lag_days = np.maximum(increases.lag_days[_SCALES], parameters.TIME_CONSTANTS_DAYS[1])
    for severity, limits_ppm_per_day in limits.rate_limits_ppm_per_day.items():
        limits_ppm = limits_ppm_per_day * lag_days
        is_active = active_rise is not None and active_rise.severity == severity
        is_exceeding = increases_ppm > ((1 - RELATIVE_ACCURACY) * limits_ppm if is_active else limits_ppm + margins_ppm)
        if not is_exceeding.any():
            continue
        increase = increases.select_scale(int(is_exceeding.any(axis=1).argmax()))
        if active_rise is not None and is_active:
            return replace(active_rise, increase_ppm=increase.ppm)
        channels, diagnosis = np.flatnonzero(is_exceeding.any(axis=0)).tolist(), FaultDiagnosis()
        if limits.fault_gas_mask[channels].any():
            diagnosis = diagnose_increase(limits, increase.ppm, increase.sigma_ppm)
        return Rise(severity, LIMIT_TRENDS[severity], channels, increase.ppm, diagnosis)
    return None
