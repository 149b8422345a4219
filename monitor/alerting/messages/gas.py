"""The operator-facing text of gas findings.

Rewording an action emits an `updated` event for each alarm that is active during the upgrade.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from math import ceil
from typing import Any

from monitor.alerting.asset_limits import CHANNELS, AssetLimits, Level
from monitor.alerting.finding import FaultDiagnosis, Finding
from monitor.alerting.messages.evidence import build_sample_evidence
from monitor.alerting.observation import Observation
from monitor.domain.events import Severity
from monitor.domain.faults import DISCHARGE, get_fault_name
from monitor.domain.quantities import C2H2
from monitor.domain.timestamps import format_time
from monitor.inference.diagnosis.reasons import QUANTITY_LABELS, capitalize_first_letter, join_words

_CRITICAL_PRECAUTIONS = (
    "Keep people clear, and consider reducing load or taking the transformer out of service for electrical tests."
)
_WARNING_FOLLOW_UP = "compare the gas with load and temperature, and plan tests."
_INSTRUCTIONS: dict[Severity, str] = {
    "advisory": "no call-out is needed",
    "warning": "take a laboratory sample",
    "critical": "have an engineer decide now whether the transformer may stay in service",
}
_ACTIONS: dict[Severity, str] = {
    "advisory": "Review it at the next routine check, and keep to routine laboratory samples.",
    "warning": f"Take a laboratory sample within days, {_WARNING_FOLLOW_UP}",
    "critical": f"Confirm with a laboratory sample at once. {_CRITICAL_PRECAUTIONS}",
}
# For a finding that is itself based on a laboratory sample.
_LABORATORY_INSTRUCTIONS: dict[Severity, str] = _INSTRUCTIONS | {"warning": "take a confirming sample"}
_LABORATORY_ACTIONS: dict[Severity, str] = _ACTIONS | {
    "warning": f"Take a confirming sample within days, {_WARNING_FOLLOW_UP}",
    "critical": f"Confirm with a second sample at once. {_CRITICAL_PRECAUTIONS}",
}
_TAP_CHANGER_NOTE = "The tap changer's gas can reach this tank: sample both, and compare the rise with its operations."
_STRAY_GASSING_NOTE = "Stray gassing of the oil is a possibility: some oils make H2, CH4 and C2H6 with no fault."
_ZONE_BOUNDARY_NOTE = "Measurement error alone could move this sample into another zone of the Duval triangle."


class Trend(IntEnum):
    """The way in which gas is rising. The values are stored."""

    RISING = 0
    SLOWED = 1
    OVER_MONTHS = 2
    ABOVE_WARNING_RATE = 3
    ABOVE_CRITICAL_RATE = 4


_TREND_QUALIFIERS = frozendict(
    {
        Trend.RISING: "",
        Trend.SLOWED: ", but no longer fast",
        Trend.OVER_MONTHS: " over months, faster than is typical",
        Trend.ABOVE_WARNING_RATE: " faster than the warning limit that is set",
        Trend.ABOVE_CRITICAL_RATE: " faster than the critical limit that is set",
    }
)


def format_channels(channels: Iterable[int]) -> str:
    """Return a list such as "H2, CH4 and C2H4", or "gas" if `channels` is empty."""
    return join_words([QUANTITY_LABELS[CHANNELS[channel]] for channel in channels] or ["gas"])


def format_sample_date(observation: Observation) -> str:
    """Return the UTC date of `observation` as YYYY-MM-DD."""
    return format_time(observation.time_s)[: len("YYYY-MM-DD")]


def format_rate_clause(channels: Sequence[int], trend: Trend, ppm_per_day: float, error_ppm_per_day: float) -> str:
    """Return a clause such as "H2 is rising (3.0 ± 0.4 ppm a day)"."""
    decimal_count = 0 if ppm_per_day >= 10 else 1 if ppm_per_day >= 1 else 2
    # Round the uncertainty up, and include the rounding of the rate, so that the stated interval holds the exact one.
    error_ppm_per_day = ceil(error_ppm_per_day * 10**decimal_count + 0.5) / 10**decimal_count
    rate_text = f"{ppm_per_day:.{decimal_count}f} ± {error_ppm_per_day:.{decimal_count}f} ppm a day"
    return f"{_format_subject(channels)} rising{_TREND_QUALIFIERS[trend]} ({rate_text})"


def format_increase_clause(channels: Sequence[int], trend: Trend, increase_ppm: float) -> str:
    """Return a clause such as "H2 has risen by 12 ppm", for gas whose current rate is unknown or not positive."""
    amount_text = f" by {increase_ppm:.{0 if increase_ppm >= 10 else 1}f} ppm" if increase_ppm >= 0.1 else ""
    qualifier = "" if trend == Trend.SLOWED else _TREND_QUALIFIERS[trend]
    return f"{format_channels(channels)} {'have' if len(channels) > 1 else 'has'} risen{amount_text}{qualifier}"


def format_level_clause(
    channels: Sequence[int], level: int, *, is_configured_critical: bool, is_stability_unknown: bool
) -> str:
    """Return a clause such as "H2 is above typical". `channels` is empty if only the gas pattern is abnormal."""
    level_text = {
        Level.ABNORMAL: "above typical" if channels else "not that of normal switching",
        Level.FAR_ABOVE_TYPICAL: "far above typical",
        Level.CONFIGURED_WARNING: "above the warning limit that is set",
        Level.CRITICAL: "above the critical limit that is set" if is_configured_critical else "at a pre-failure level",
    }[Level(level)]
    stability_text = " and not yet known to be stable" if is_stability_unknown else ""
    return f"{_format_subject(channels)} {level_text}{stability_text}"


def format_laboratory_increase_clause(channels: Sequence[int]) -> str:
    """Return a clause such as "H2 has risen since the one before"."""
    return f"{format_channels(channels)} {'have' if len(channels) > 1 else 'has'} risen since the one before"


def _format_subject(channels: Sequence[int]) -> str:
    return f"{format_channels(channels)} {'are' if len(channels) > 1 else 'is'}"


def build_gas_finding(
    limits: AssetLimits,
    observation: Observation,
    severity: Severity,
    clause: str,
    *,
    diagnosis: FaultDiagnosis,
    evidence: dict[str, Any],
    has_acetylene: bool,
    past_clause: str | None = None,
    is_gassing: bool = False,
    is_laboratory: bool = False,
    is_near_zone_boundary: bool = False,
) -> Finding:
    """Build a gas finding whose fact is `clause` plus the `diagnosis`, with the instruction for its `severity`.

    `evidence` is added to that of the `observation`. `has_acetylene` and `is_near_zone_boundary` add notes
    to the action. `is_laboratory` selects the wording for a laboratory sample. `past_clause` replaces
    `clause` once the finding has ended.
    """
    if is_laboratory:
        statement = f"In the laboratory sample of {format_sample_date(observation)}, {clause}"
        instruction, action_sentences = _LABORATORY_INSTRUCTIONS[severity], [_LABORATORY_ACTIONS[severity]]
    else:
        statement = capitalize_first_letter(clause)
        instruction, action_sentences = _INSTRUCTIONS[severity], [_ACTIONS[severity]]
    fault_text = ""
    if fault_name := get_fault_name(diagnosis.fault, diagnosis.family):
        fault_text = f", which points to a {fault_name}" + (f" ({diagnosis.fault})" if diagnosis.fault else "")
    if has_acetylene and limits.transformer.tap_changer_communicates:
        action_sentences.append(_TAP_CHANGER_NOTE)
    if diagnosis.is_stray_gassing:
        action_sentences.append(_STRAY_GASSING_NOTE)
    if is_near_zone_boundary:
        action_sentences.append(_ZONE_BOUNDARY_NOTE)
    return Finding(
        "gas",
        severity,
        f"{statement}{fault_text}: {instruction}.",
        fact=f"{capitalize_first_letter(past_clause or statement)}{fault_text}.",
        action=" ".join(action_sentences),
        fault=diagnosis.fault,
        confidence=diagnosis.confidence,
        family=diagnosis.family,
        evidence=build_sample_evidence(limits, observation) | evidence,
        is_gassing=is_gassing,
    )


def build_arc_indication_finding(limits: AssetLimits, observation: Observation) -> Finding:
    """Build the advisory for acetylene in a single, unconfirmed `observation`."""
    diagnosis = observation.diagnosis if observation.family == DISCHARGE else FaultDiagnosis()
    return Finding.from_statement(
        "gas",
        "advisory",
        f"Acetylene has reached {observation.ppm[C2H2]:g} ppm in one sample, which may be arcing",
        "watch the next sample",
        action="The next sample confirms or ends this. Meanwhile check for a Buchholz alarm or a recent through-fault.",
        fault=diagnosis.fault,
        confidence=diagnosis.confidence,
        family=diagnosis.family,
        evidence=build_sample_evidence(limits, observation),
        is_gassing=True,
    )
