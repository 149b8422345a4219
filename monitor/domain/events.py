"""The engine's inputs other than samples, and its outputs: alarm events, audit entries and statuses."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import Struct, field
from msgspec.structs import force_setattr

from monitor.domain.faults import get_family
from monitor.domain.samples import Sample
from monitor.domain.timestamps import parse_time

Severity = Literal["advisory", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
SEVERITY_RANKS: dict[str | None, int] = {
    name: rank for rank, name in enumerate((None, *SEVERITIES))
}  # also sent to SCADA
AlarmKind = Literal["gas", "monitor"]
EventName = Literal["raised", "escalated", "updated", "reminder", "cleared", "acknowledged", "shelved", "unshelved"]
Maintenance = Literal["degassed", "calibrated", "monitor-replaced", "out-of-service", "in-service"]
InstrumentState = Literal["healthy", "failing", "recovering", "rebaselined"]

# The asset of alarms about the daemon itself, such as low disk space. No transformer may have this name.
DAEMON_ASSET = "_daemon"
MAX_SHELVING_HOURS = 30 * 24
NEW_BASELINE = "new-baseline"  # stored: the action of the audit entry for a change that the engine detected
MARK_DETAIL_PREFIX = "at "  # stored: the audit entry of a Mark has this and the time of the work as its `detail`


class Tick(Struct, frozen=True):
    """Advances the daemon's clock to `time_s`, which fires the timers for silence, reminders and shelving."""

    time_s: float


class Condition(Struct, frozen=True):
    """An alarm state that is detected outside the engine, such as a failed connection. It is idempotent."""

    asset: str
    time_s: float
    name: str  # one alarm per asset and name
    active: bool
    message: str = ""  # a sentence that states the fact
    severity: Severity = "warning"
    kind: AlarmKind = "monitor"
    hint: str = ""  # a sentence on what to do; it follows `message` while the condition is active


class Command(Struct, frozen=True, kw_only=True, tag=True):
    """An operator's command. It is recorded in the audit trail."""

    asset: str
    time_s: float
    by: str
    note: str = ""


class Acknowledge(Command, frozen=True, kw_only=True):
    alarm: str | None = None  # None: every alarm of the asset


class Shelve(Command, frozen=True, kw_only=True):
    duration_s: float
    alarm: str | None = None


class Unshelve(Command, frozen=True, kw_only=True):
    alarm: str | None = None


class Mark(Command, frozen=True, kw_only=True):
    maintenance: Maintenance = field(name="what")
    performed_at_s: float = field(name="at_s")


AnyCommand = Acknowledge | Shelve | Unshelve | Mark
Input = Sample | Tick | Condition | AnyCommand


def _derive_family(record: AlarmEvent | AlarmStatus | DiagnosisSummary | AssetStatus) -> None:
    """Set `record.family` if there is a `record.fault`. It also runs on decoding, as older records lack the field."""
    if family := get_family(record.fault):
        force_setattr(record, "family", family)


class AlarmEvent(Struct, frozen=True, kw_only=True):
    """Encoded as JSON, this is the payload of the alert topic and a line of `replay`."""

    id: str
    time: str
    asset: str
    alarm: str
    kind: AlarmKind
    event: EventName
    severity: Severity
    fault: str | None
    message: str
    test: bool = False
    action: str = ""
    evidence: dict[str, Any] = {}
    by: str | None = None
    model: str = ""
    configuration: str = ""
    sequence: int = 1  # counts the asset's events that have the same time
    family: str | None = None  # last, so that the released columns of `export alarms` keep their positions

    def __post_init__(self) -> None:
        _derive_family(self)


class AuditEntry(Struct, frozen=True):
    time_s: float
    asset: str
    action: str  # acknowledged, shelved, unshelved, a Maintenance value, configuration, model, …
    by: str
    note: str = ""
    detail: str = ""


class AlarmStatus(Struct, frozen=True, kw_only=True):
    """An active alarm, or a critical one that has cleared but is not yet acknowledged."""

    alarm: str
    kind: AlarmKind
    severity: Severity
    fault: str | None
    message: str
    action: str
    since: str
    active: bool
    acknowledged: bool
    shelved_until: str | None
    test: bool = False
    evidence: dict[str, Any] = {}
    family: str | None = None

    def __post_init__(self) -> None:
        _derive_family(self)


class DiagnosisSummary(Struct, frozen=True, kw_only=True):
    """The diagnosis of one sample's accumulated gas."""

    fault: str | None
    reason: str
    probabilities: dict[str, float] | None
    candidates: list[str] | None
    methods: dict[str, str | None]
    centroids: dict[str, tuple[float, float] | None]
    family: str | None = None

    def __post_init__(self) -> None:
        _derive_family(self)


class AssetStatus(Struct, frozen=True, kw_only=True):
    """An asset's current status. Encoded as JSON, this is the payload of the state topic."""

    asset: str
    time: str | None  # of the latest monitor sample
    stale_at: str | None  # when that sample becomes stale, by the daemon's clock
    stale: bool  # also True before the first sample
    reading: dict[str, float]  # the usable values of that sample
    quality: dict[str, str]  # lower-case Quality names of its values that are neither good nor missing
    rates_ppm_per_day: dict[str, float]
    diagnosis: DiagnosisSummary | None
    severity: Severity | None  # of the gas alarm
    fault: str | None  # of that alarm
    confidence: float | None  # the probability of that fault type
    risk: float  # for ranking only: higher is worse
    in_service: bool
    bank: str | None
    alarms: list[AlarmStatus]
    family: str | None = None  # of the gas alarm
    instrument_state: InstrumentState | None = None  # None until the monitor has sent a sample

    def __post_init__(self) -> None:
        _derive_family(self)

    @property
    def non_test_alarms(self) -> list[AlarmStatus]:
        """The alarms other than test alarms."""
        return [alarm for alarm in self.alarms if not alarm.test]

    @property
    def most_severe_message(self) -> str:
        """The message of the most severe alarm, with gas alarms first among equals; empty if there is none."""
        worst_alarm = max(
            self.non_test_alarms, key=lambda alarm: (SEVERITY_RANKS[alarm.severity], alarm.kind == "gas"), default=None
        )
        return worst_alarm.message if worst_alarm else ""

    def is_stale_at(self, now_s: float) -> bool:
        """Return whether the data is stale at `now_s`. `stale` alone is not updated once the daemon has stopped."""
        return self.stale or (self.stale_at is not None and parse_time(self.stale_at) < now_s)


def parse_mark_time(detail: str) -> float:
    """Return the time of the work from the `detail` of a Mark's audit entry."""
    return parse_time(detail.removeprefix(MARK_DETAIL_PREFIX))


def sort_by_risk(statuses: Iterable[AssetStatus]) -> list[AssetStatus]:
    """Return `statuses` with the highest risk first."""
    return sorted(statuses, key=lambda status: -status.risk)
