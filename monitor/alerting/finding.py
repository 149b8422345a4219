"""A finding is the result of one rule. The alarm registry stores findings by cause and derives events from them."""

from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import force_setattr

from monitor.domain.events import AlarmKind, Severity
from monitor.domain.faults import get_family

# Causes are keys in the stored state, so their values cannot change.
GASSING_CAUSE = "gassing"
LEVEL_CAUSE = "levels"
LONG_TERM_RATE_CAUSE = "creep"
RATE_LIMIT_CAUSE = "own-rate"
ARC_INDICATION_CAUSE = "arc-sign"
LABORATORY_CAUSE = "laboratory"
LABORATORY_MISMATCH_CAUSE = "lab-mismatch"
SILENCE_CAUSE = "silence"
LINK_CAUSE = "link"
CLOCK_CAUSE = "clock"
TEST_CAUSE = "test"

MONITOR_GAS_CAUSES = (GASSING_CAUSE, LEVEL_CAUSE, LONG_TERM_RATE_CAUSE, RATE_LIMIT_CAUSE, ARC_INDICATION_CAUSE)
INSTRUMENT_CAUSES = ("bad-data", "stuck", "zero-channel", "over-range", "warm-up", "no-oil-sample", "gain-error")
DETECTOR_CAUSES = (*MONITOR_GAS_CAUSES, *INSTRUMENT_CAUSES)
LABORATORY_CAUSES = (LABORATORY_CAUSE, LABORATORY_MISMATCH_CAUSE)


class FaultDiagnosis(NamedTuple):
    """The fault that some gas points to. The default means that the gases allow neither a type nor a family."""

    fault: str | None = None
    confidence: float | None = None  # the probability of that type
    is_stray_gassing: bool = False  # the pattern also fits stray gassing of the oil, which is not a fault
    family: str | None = None  # set whenever `fault` is


class Finding(Struct, frozen=True, array_like=True):
    """An abnormal condition, independent of acknowledgement, shelving and notification."""

    kind: AlarmKind
    severity: Severity
    message: str  # the fact and a short instruction
    action: str = ""  # the full instruction; a change of this text emits an `updated` event
    fault: str | None = None
    confidence: float | None = None  # the probability of `fault`
    evidence: dict[str, Any] = {}
    is_gassing: bool = False  # gas is being generated now
    fact: str = ""  # a sentence with no instruction; empty in findings that were stored before this field existed
    family: str | None = None  # set whenever `fault` is

    def __post_init__(self) -> None:
        if self.fault is not None:  # format 1 stored no family
            force_setattr(self, "family", get_family(self.fault))

    @classmethod
    def from_statement(
        cls, kind: AlarmKind, severity: Severity, statement: str, instruction: str, **optional_fields: Any
    ) -> Self:
        """Create a finding with the message "`statement`: `instruction`." Neither argument has a final full stop."""
        return cls(kind, severity, f"{statement}: {instruction}.", fact=f"{statement}.", **optional_fields)

    @property
    def cleared_message(self) -> str:
        """The message once the condition has ended, when its instruction no longer applies."""
        return f"Ended: {self.fact}" if self.fact else f'Ended: the alarm "{self.message}"'
