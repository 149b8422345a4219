"""The arguments that all rules share while they evaluate one sample."""

from msgspec import Struct

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.event_collector import EventCollector
from monitor.alerting.finding import Finding
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.observation import Observation


class EvaluationContext(Struct, frozen=True, gc=False):
    """One observation, its transformer's limits, and the destination of its findings."""

    collector: EventCollector
    registry: AlarmRegistry
    limits: AssetLimits
    observation: Observation
    event_time_s: float

    def report_finding(self, cause: str, finding: Finding | None, *, is_escalation: bool = False) -> None:
        """Set the `finding` of `cause`, or clear it with None. `is_escalation` escalates at equal severity."""
        self.registry.report_finding(self.collector, self.event_time_s, cause, finding, is_escalation=is_escalation)
