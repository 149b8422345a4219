"""Collects the events and audit entries of one batch."""

from msgspec import Struct

from monitor.domain.events import AlarmEvent, AuditEntry

ENGINE_USER = "engine"  # the user name of automatic entries in the audit trail


class EventCollector(Struct):
    """The output of one batch, and the identifiers that each of its events carries."""

    site: str
    model_id: str
    configuration_id: str
    is_quiet: bool = False  # history is being imported, so no alarm is raised
    events: list[AlarmEvent] = []
    audit: list[AuditEntry] = []
    discarded_count: int = 0  # samples that were late, duplicated or implausibly dated
