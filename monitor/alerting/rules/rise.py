"""A rise of gas that a rule has found. Its finding is rebuilt for each sample, so that it shows the current rates."""

from typing import Any, Self

import numpy as np
from msgspec import Struct

from monitor.alerting.asset_limits import CHANNELS, AssetLimits, get_channel_ppm
from monitor.alerting.detection.rates import Rates
from monitor.alerting.finding import FaultDiagnosis, Finding
from monitor.alerting.messages.evidence import predict_next_limit, to_gas_dict
from monitor.alerting.messages.gas import Trend, build_gas_finding, format_increase_clause, format_rate_clause
from monitor.alerting.observation import Observation
from monitor.domain.arrays import Floats
from monitor.domain.events import Severity
from monitor.domain.faults import get_family
from monitor.domain.quantities import C2H2
from monitor.domain.timestamps import format_time, parse_time


class Rise(Struct, array_like=True):
    """Everything in the finding except the reading and the rates."""

    severity: Severity
    trend: Trend
    channels: list[int]  # that the message names
    increase_ppm: Floats  # by channel; NaN where unmeasured
    diagnosis: FaultDiagnosis
    onset_s: float | None = None

    @classmethod
    def from_finding(cls, finding: Finding, trend: Trend) -> Self:
        """Recover the rise from the published evidence of `finding`, which another detector may have reported."""
        increases_by_gas = finding.evidence.get("increase_ppm", {})
        gases = finding.evidence.get("rising") or [
            gas for gas in CHANNELS[: C2H2 + 1] if increases_by_gas.get(gas, 0) > 0
        ]
        onset = finding.evidence.get("onset")
        return cls(
            finding.severity,
            trend,
            [CHANNELS.index(gas) for gas in gases],
            np.array([increases_by_gas.get(gas, np.nan) for gas in CHANNELS], float),
            FaultDiagnosis(finding.fault, finding.confidence, family=get_family(finding.fault) or finding.family),
            None if onset is None else parse_time(onset),
        )

    def build_finding(self, limits: AssetLimits, observation: Observation, rates: Rates) -> Finding:
        """Build the finding for the latest `observation`. The message has a rate only if it is clearly positive."""
        channels = self.channels
        ppm_per_day = float(rates.ppm_per_day[channels].sum())
        uncertainty_ppm_per_day = float(np.linalg.norm(rates.uncertainty_ppm_per_day[channels]))
        increase_ppm = float(np.fmax(self.increase_ppm[channels], 0.0).sum())
        clause = past_clause = format_increase_clause(channels, self.trend, increase_ppm)
        if ppm_per_day > uncertainty_ppm_per_day:
            clause = format_rate_clause(channels, self.trend, ppm_per_day, uncertainty_ppm_per_day)
        rising_channels = [
            channel for channel in channels if rates.ppm_per_day[channel] > rates.uncertainty_ppm_per_day[channel]
        ]
        evidence: dict[str, Any] = {
            "new_gas_fault": self.diagnosis.fault,
            "increase_ppm": to_gas_dict(self.increase_ppm),
            "rates_ppm_per_day": to_gas_dict(rates.ppm_per_day),
            "rate_uncertainty_ppm_per_day": to_gas_dict(rates.uncertainty_ppm_per_day),
            "next_limit": predict_next_limit(limits, get_channel_ppm(observation), rates.ppm_per_day, rising_channels),
            "rising": [CHANNELS[channel] for channel in channels],
        }
        if self.onset_s is not None:
            evidence["onset"] = format_time(self.onset_s)
        return build_gas_finding(
            limits,
            observation,
            self.severity,
            clause,
            past_clause=past_clause,
            diagnosis=self.diagnosis,
            evidence=evidence,
            has_acetylene=C2H2 in channels,
            is_gassing=True,
        )
