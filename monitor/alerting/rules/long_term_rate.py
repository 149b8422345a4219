"""The rule for rates over months, compared with the typical rates of IEC 60599."""

import numpy as np

from monitor.alerting.asset_limits import COMPOSITE_CHANNEL, TYPICAL_PPM_PER_DAY, AssetLimits
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.history import FOUR_MONTH_SCALE, SIX_WEEK_SCALE
from monitor.alerting.detection.new_gas_diagnosis import diagnose_increase
from monitor.alerting.detection.parameters import SLOW_RATE_FRACTION, STABILITY_DAYS
from monitor.alerting.detection.scoring import Increases, measure_scales, subtract_gain_change
from monitor.alerting.finding import FaultDiagnosis
from monitor.alerting.messages.gas import Trend
from monitor.alerting.rules.rise import Rise
from monitor.domain.arrays import Bools
from monitor.domain.quantities import C2H6, CO, H2
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY


def are_channels_stable(baseline: Baseline, channels: list[int]) -> bool:
    """Return whether noise and the typical rate explain the increase of all `channels` over the last weeks."""
    increase = measure_scales(baseline, baseline.history).select_scale(SIX_WEEK_SCALE)
    explained_ppm = increase.noise_ppm + TYPICAL_PPM_PER_DAY * np.maximum(increase.lag_days, 1.0)
    return bool((increase.ppm <= explained_ppm)[channels].all())


def evaluate_long_term_rates(
    limits: AssetLimits, baseline: Baseline, active_rise: Rise | None, *, may_warn: bool
) -> Rise | None:
    """Return the rise of the gases that have been rising for months, or None. `active_rise` adds hysteresis.

    It is an advisory at the typical rate, or at half of it for a fault gas above its typical level. With `may_warn`, it
    is a warning at half the typical rate if the gas has also grown a lot.
    """
    increases = measure_scales(baseline, baseline.history)
    weeks, months = increases.select_scale(SIX_WEEK_SCALE), increases.select_scale(FOUR_MONTH_SCALE)
    # As multiples of the typical rate. A short history gives none.
    weeks_rate, months_rate = (
        increase.ppm
        * limits.trended_gas_mask
        / (TYPICAL_PPM_PER_DAY * np.maximum(increase.lag_days, STABILITY_DAYS / 2))
        for increase in (weeks, months)
    )
    if active_rise is None and not (months_rate > SLOW_RATE_FRACTION).any():
        return None
    min_ppm = np.maximum(RELATIVE_ACCURACY * months.start_ppm, parameters.SIGNIFICANT_SIGMAS * months.noise_ppm)
    rate = np.where(
        (months.ppm > min_ppm) & (weeks.lag_days > STABILITY_DAYS / 2), np.minimum(weeks_rate, months_rate), 0
    )
    is_elevated = months.start_ppm + months.ppm > limits.typical_ppm
    is_warning = (rate > SLOW_RATE_FRACTION) & _has_grown(increases, is_elevated)
    # A warm transformer generates CO by normal ageing.
    is_warning[CO] = is_elevated[CO] and rate[CO] > parameters.DEESCALATION_RATE_FACTORS[0]
    if may_warn and is_warning.any():
        return Rise("warning", Trend.OVER_MONTHS, np.flatnonzero(is_warning).tolist(), months.ppm, FaultDiagnosis())

    rate_limit = np.where(is_elevated * limits.fault_gas_mask, SLOW_RATE_FRACTION, 1.0)
    is_rising = rate > rate_limit
    if active_rise is not None:
        is_rising[active_rise.channels] |= (weeks_rate > SLOW_RATE_FRACTION * rate_limit)[active_rise.channels]
    if not (channels := np.flatnonzero(is_rising).tolist()):
        return None
    diagnosis = FaultDiagnosis()
    if active_rise is not None and active_rise.channels == channels:
        diagnosis = active_rise.diagnosis
    elif channels != [CO]:
        diagnosis = diagnose_increase(limits, months.ppm, months.sigma_ppm)
    return Rise("advisory", Trend.OVER_MONTHS, channels, months.ppm, diagnosis)


def _has_grown(increases: Increases, is_elevated: Bools) -> Bools:
    """Return, by channel, whether the growth over four months is more than the seasons and a drifting gain explain."""
    fraction, elevated_fraction = parameters.LONG_TERM_GROWTH_FRACTIONS
    months, growth_ppm = increases.select_scale(FOUR_MONTH_SCALE), subtract_gain_change(increases)[FOUR_MONTH_SCALE]
    has_grown_a_little = is_elevated & (growth_ppm > elevated_fraction * months.start_ppm)
    has_grown_a_little[C2H6] = False  # it wanders by that much with the seasons
    # After a degassing, any gas multiplies for some weeks, and H2 for months.
    has_multiplied = (growth_ppm > fraction * months.start_ppm) & (months.lag_days > parameters.REBOUND_DAYS)
    has_multiplied[[H2, COMPOSITE_CHANNEL]] = False
    has_grown: Bools = has_grown_a_little | has_multiplied
    return has_grown
