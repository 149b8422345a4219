"""The rule for an episode of gassing: which gases are rising, the fault that makes them, and how severe it is."""

import numpy as np

from monitor.alerting.asset_limits import CHANNEL_COLUMNS, AssetLimits, Level
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.episode import Episode
from monitor.alerting.detection.history import (
    FASTEST_SCALE,
    FOUR_MONTH_SCALE,
    HALF_DAY_ROW,
    LATEST_ROW,
    SIX_WEEK_SCALE,
    GasHistory,
)
from monitor.alerting.detection.new_gas_diagnosis import diagnose_increase
from monitor.alerting.detection.scoring import Increases
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.messages.gas import Trend
from monitor.alerting.rules.rise import Rise
from monitor.domain.events import Severity
from monitor.domain.faults import DISCHARGE
from monitor.domain.quantities import C2H2
from monitor.domain.timestamps import DAY_S
from monitor.inference.diagnosis.limits import CIGRE_PPM
from monitor.normalization.centroids import TRIANGLE_GASES

# A runaway exceeds both this rate and this increase, derived from the levels of CIGRE TB 771.
_RUNAWAY_PPM_PER_DAY = CIGRE_PPM["pre-failure"][CHANNEL_COLUMNS] / parameters.RUNAWAY_DAYS
_RUNAWAY_INCREASE_PPM = CIGRE_PPM["typical"][CHANNEL_COLUMNS]
_MAX_THERMAL_ACETYLENE_FRACTION = 0.15  # the boundary of the thermal zones of Duval Triangle 1


def evaluate_episode(context: EvaluationContext, baseline: Baseline, episode: Episode, level: int) -> Rise | None:
    """Update the rising channels, the diagnosis and the severity of `episode`, and return its rise.

    `level` is the confirmed Level of the accumulated gas. Normal switching in a tap changer gives None.
    """
    limits, increase = context.limits, episode.measure_increase(baseline)
    scores, min_score = (
        np.fmax(increase.ppm * limits.fault_gas_mask / increase.sigma_ppm, 0.0),
        parameters.SIGNIFICANT_SIGMAS,
    )
    if not episode.rising_channels:  # several gases together may have confirmed it
        min_score = min(min_score, scores.max() / 2)
    episode.rising_channels = sorted({*episode.rising_channels, *np.flatnonzero(scores > min_score).tolist()})
    if episode.is_diagnosis_due(increase.ppm):
        diagnosis = diagnose_increase(limits, increase.ppm, increase.sigma_ppm, episode.diagnosis.fault)
        episode.diagnosed_ppm = increase.ppm
        if diagnosis.family or limits.is_arcing_normal:
            is_same_fault = diagnosis.fault == episode.diagnosis.fault  # then keep the note, whose change is an event
            episode.diagnosis = diagnosis._replace(
                is_stray_gassing=diagnosis.is_stray_gassing or (is_same_fault and episode.diagnosis.is_stray_gassing)
            )
    if limits.is_arcing_normal:
        if episode.diagnosis.fault is None:
            return None
    elif episode.has_acetylene_step or _is_arcing(increase, episode.diagnosis.family):
        episode.is_critical = True
        if episode.diagnosis.family is None:
            episode.diagnosis = episode.diagnosis._replace(family=DISCHARGE)
    elif _is_runaway(limits, increase, baseline.now_days - episode.onset_days):
        episode.is_critical = True

    severity: Severity = "critical" if episode.is_critical or level == Level.CRITICAL else "warning"
    trend = Trend.OVER_MONTHS if episode.scale == FOUR_MONTH_SCALE else Trend.RISING
    if episode.is_deescalated and severity == "warning" and episode.diagnosis.family != DISCHARGE:
        severity, trend = "advisory", Trend.SLOWED if trend == Trend.RISING else trend
    onset_s = round(context.observation.time_s - (baseline.now_days - episode.onset_days) * DAY_S)
    episode.increase_ppm = increase.ppm if episode.earlier_ppm is None else increase.ppm + episode.earlier_ppm
    channels = (
        sorted({*episode.rising_channels, C2H2}) if episode.diagnosis.family == DISCHARGE else episode.rising_channels
    )
    return Rise(severity, trend, channels, episode.increase_ppm, episode.diagnosis, onset_s)


def resume_episode(baseline: Baseline, rise: Rise, time_s: float) -> Episode:
    """Return an episode that continues `rise`, which another detector reported, from the sample at `time_s`."""
    now_days, latest = baseline.now_days, baseline.history.get_row(HALF_DAY_ROW)
    onset_days = now_days - (time_s - (rise.onset_s or time_s)) / DAY_S
    start_means = np.array([latest.ppm - np.nan_to_num(rise.increase_ppm), np.minimum(latest.days, onset_days)])
    return Episode(
        scale=SIX_WEEK_SCALE if rise.trend == Trend.OVER_MONTHS else FASTEST_SCALE,
        onset_days=onset_days,
        start=GasHistory(start_means, latest.weights),
        callout_days=now_days,
        history=baseline.history.select_rows(LATEST_ROW, LATEST_ROW),
        last_rise=latest,
        warning_days=now_days - parameters.STABILITY_DAYS * (rise.severity == "advisory"),
        rising_channels=rise.channels,
        diagnosis=rise.diagnosis,
        increase_ppm=rise.increase_ppm,
        diagnosed_ppm=rise.increase_ppm,
        is_critical=rise.severity == "critical",
        is_deescalated=rise.severity == "advisory",
    )


def _is_arcing(increase: Increases, family: str | None) -> bool:
    """Return whether `increase` has significant acetylene that a fault of another `family` cannot explain."""
    acetylene_ppm = increase.ppm[C2H2]
    margin_ppm = parameters.SIGNIFICANT_SIGMAS * increase.sigma_ppm[C2H2]
    if not (acetylene_ppm - margin_ppm >= parameters.ARCING_PPM or increase.has_clear_arc()):
        return False
    triangle_total_ppm = np.fmax(increase.ppm[list(TRIANGLE_GASES)], 0.0).sum()
    return family in (None, DISCHARGE) or bool(acetylene_ppm > _MAX_THERMAL_ACETYLENE_FRACTION * triangle_total_ppm)


def _is_runaway(limits: AssetLimits, increase: Increases, age_days: float) -> bool:
    min_increase_ppm = np.maximum(_RUNAWAY_INCREASE_PPM, _RUNAWAY_PPM_PER_DAY * age_days)
    return bool((increase.ppm * limits.trended_gas_mask > min_increase_ppm).any())
