"""A transformer's status as a badge. Missing or suspect data is never displayed as normal."""

from typing import NamedTuple

from monitor.domain.events import AssetStatus
from monitor.domain.faults import get_fault_name
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.reasons import capitalize_first_letter

STATUS_TITLES = frozendict(
    critical="Critical", warning="Warning", advisory="Advisory", unknown="Not watched", normal="No gas alarm"
)


class DisplayStatus(NamedTuple):
    style: str  # a key of STATUS_TITLES, and a CSS class
    title: str
    finding: str
    is_stale: bool


def get_display_status(status: AssetStatus, transformer: Transformer, now_s: float) -> DisplayStatus:
    """Return the badge for the `status` of `transformer`, with staleness evaluated at Unix time `now_s`."""
    is_stale = transformer.monitored and status.is_stale_at(now_s)
    if status.severity:
        finding = get_fault_name(status.fault, status.family) or "abnormal gas, of no clear type"
        return DisplayStatus(
            status.severity, STATUS_TITLES[status.severity], capitalize_first_letter(finding), is_stale
        )
    if not status.in_service:
        return DisplayStatus("unknown", "Out of service", "Alarms are suppressed until it returns to service", is_stale)
    if not transformer.monitored:
        return DisplayStatus("normal", STATUS_TITLES["normal"], "Laboratory samples only", is_stale)
    if is_stale and status.time:
        return DisplayStatus("unknown", "Stale data", "The monitor is silent", is_stale)
    if is_stale:
        return DisplayStatus("unknown", "No data", "No sample has come yet", is_stale)
    if not status.reading or any(alarm.active for alarm in status.non_test_alarms):
        return DisplayStatus("unknown", "Check monitor", "No gas alarm, but the readings are unreliable", is_stale)
    return DisplayStatus("normal", STATUS_TITLES["normal"], "", is_stale)
