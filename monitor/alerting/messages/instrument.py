"""The operator-facing text of findings about the monitor, and of external conditions.

Rewording an action emits an `updated` event for each alarm that is active during the upgrade.
"""

from typing import NamedTuple

from monitor.alerting.finding import Finding
from monitor.alerting.messages.evidence import to_gas_dict
from monitor.alerting.messages.gas import format_channels, format_sample_date
from monitor.alerting.observation import Observation
from monitor.domain.arrays import Floats
from monitor.domain.events import Condition, Severity
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.samples import Quality
from monitor.domain.timestamps import format_time


class _FindingTemplate(NamedTuple):
    severity: Severity
    statement: str  # {gases} is replaced with the affected channels
    instruction: str
    action: str


_SERVICE_ACTION = (
    "Read the monitor's own diagnostics, and check its oil flow. If it stays so, take oil samples by hand."
)
_CLOCK_ACTION = (
    "Set the clock of the monitor, or of this computer where the monitor gives no time. Gas is still watched."
)
_MISMATCH_ACTION = (
    "Take a second laboratory sample. If it bears out the first, have the monitor calibrated, and mark that."
)
_TEMPLATES_BY_CAUSE = frozendict(
    {
        "bad-data": _FindingTemplate(
            "warning", "The monitor gives no usable reading of {gases}", "have it checked", _SERVICE_ACTION
        ),
        "stuck": _FindingTemplate(
            "warning", "The monitor repeats an identical reading of {gases}", "have it checked", _SERVICE_ACTION
        ),
        "no-oil-sample": _FindingTemplate(
            "warning",
            "The readings have collapsed as if no oil reaches the analyser, so the transformer is not monitored",
            "check the monitor's oil flow",
            "Check the monitor's valves, pump and oil lines, and take oil samples by hand until it works. "
            "If the oil was degassed, mark that.",
        ),
        "gain-error": _FindingTemplate(
            "warning",
            "CO, CO2 and the hydrocarbons have jumped together as if the monitor's gain is wrong, so only acetylene "
            "and hydrogen are monitored",
            "take a laboratory sample",
            "Take a laboratory sample within days, because a fault cannot be excluded. Have the monitor calibrated, "
            "and mark that.",
        ),
        "zero-channel": _FindingTemplate(
            "advisory",
            "The monitor has long read exactly 0 for {gases}, where it used to show noise",
            "have that channel checked",
            "At the next service, check that the channel responds. The monitor may now report low values as 0.",
        ),
        "over-range": _FindingTemplate(
            "advisory",
            "The monitor's range is too small for {gases}, so a further rise cannot be seen",
            "follow it by laboratory samples",
            "Take laboratory samples until the gas is back in range.",
        ),
        "warm-up": _FindingTemplate(
            "advisory",
            "The monitor is warming up, so {gases} cannot be judged yet",
            "wait for it",
            "Nothing, unless it lasts for days.",
        ),
    }
)
# The published keys of evidence["quality"], by channel.
_QUALITY_EVIDENCE_KEYS = (*TRENDED_GASES, "the composite reading")


def build_channel_finding(cause: str, channels: list[int], quality_codes: list[int]) -> Finding:
    """Build the finding for the instrument fault `cause` in `channels`. `quality_codes` is by channel."""
    template = _TEMPLATES_BY_CAUSE[cause]
    quality_by_gas = {
        _QUALITY_EVIDENCE_KEYS[channel]: Quality(quality_codes[channel]).name.lower() for channel in channels
    }
    return Finding.from_statement(
        "monitor",
        template.severity,
        template.statement.format(gases=format_channels(channels)),
        template.instruction,
        action=template.action,
        evidence={"quality": quality_by_gas},
    )


def build_silence_finding(last_sample_s: float | None) -> Finding:
    """Build the finding for a monitor that is silent since `last_sample_s`, or has never sent a sample if None."""
    if last_sample_s is None:
        silence_text = "has never sent a sample"
    else:
        silence_text = f"has sent no sample since {format_time(last_sample_s)}"
    return Finding.from_statement(
        "monitor",
        "warning",
        f"The monitor {silence_text}, so the transformer is not monitored",
        "check its power and its link",
        action="Check the monitor's power, display and link. If it stays down, take oil samples by hand.",
    )


def build_invalid_time_finding(time_s: float) -> Finding:
    """Build the finding for a sample time `time_s` that is in the future or comes from an unset clock."""
    statement = f"Samples are dated {format_time(time_s)}, which is not a plausible time"
    return Finding.from_statement("monitor", "warning", statement, "set the clock", action=_CLOCK_ACTION)


def build_clock_step_finding(previous_time_s: float, time_s: float) -> Finding:
    """Build the finding for a step of the sample times from `previous_time_s` to `time_s`."""
    statement = f"The samples' clock jumped from {format_time(previous_time_s)} to {format_time(time_s)}"
    return Finding.from_statement("monitor", "warning", statement, "check that it is now right", action=_CLOCK_ACTION)


def build_mismatch_finding(
    observation: Observation, laboratory_ppm: Floats, monitor_ppm: Floats, channels: list[int]
) -> Finding:
    """Build the finding for the `channels` in which the laboratory's `observation` disagrees with the monitor."""
    sample_date = format_sample_date(observation)
    return Finding.from_statement(
        "monitor",
        "warning",
        f"The laboratory sample of {sample_date} and the monitor disagree on {format_channels(channels)}",
        "sample again, and check the monitor's calibration",
        action=_MISMATCH_ACTION,
        evidence={
            "laboratory_ppm": to_gas_dict(laboratory_ppm, channels),
            "monitor_ppm": to_gas_dict(monitor_ppm, channels),
        },
    )


def build_condition_finding(condition: Condition) -> Finding:
    """Build the finding for an active `condition`. Its hint is part of the message only while it is active."""
    fact = condition.message or f"The condition '{condition.name}' is active."
    message = f"{fact} {condition.hint}" if condition.hint else fact
    return Finding(condition.kind, condition.severity, message, fact=fact)
