"""The records that the store writes, and the keys of its counters."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct, field

from monitor.domain.events import AlarmEvent, AuditEntry
from monitor.domain.samples import Sample

INPUT_STAGE = "input"
ENGINE_STAGE = "engine"

type CounterKey = tuple[str, str]  # the counter's name, and its asset or ""

SAMPLE_COUNT_KEY: CounterKey = ("samples", "")
REJECT_COUNT_PREFIX = "rejects:"


def get_backlog_key(output_name: str) -> CounterKey:
    return f"backlog:{output_name}", ""


def get_reject_count_key(stage: str, asset: str) -> CounterKey:
    return REJECT_COUNT_PREFIX + stage, asset


class Reject(Struct, frozen=True):
    """Data that was permanently rejected, kept for `export rejects`."""

    time_s: float
    stage: str  # INPUT_STAGE, ENGINE_STAGE, or an output's name
    asset: str
    reason: str
    payload: bytes


class OutboxEntry(Struct, frozen=True):
    """One row of the outbox. It outlives an upgrade, so every later release must be able to deliver its payload."""

    payload: bytes
    item_count: int = 1  # the points or messages in it


class RejectedItem(NamedTuple):
    """An item that a destination will never accept."""

    payload: bytes
    reason: str


class DeliveryReceipt(NamedTuple):
    """Confirms an output's outbox rows up to and including `last_sequence`."""

    output_name: str
    last_sequence: int
    item_count: int
    rejected_items: list[RejectedItem]


class Changes(Struct):
    """The content of one transaction."""

    samples: list[Sample] = []
    quality: list[bytes] = []  # as assessed, one per sample
    events: list[AlarmEvent] = []
    audit: list[AuditEntry] = []
    engine_states: dict[str, bytes] = {}  # by asset
    outbox_entries: list[tuple[str, OutboxEntry]] = []  # each with its output's name
    delivered_sequences: dict[str, int] = {}  # by output: the last confirmed outbox row
    rejects: list[Reject] = []
    counter_increments: Counter[CounterKey] = field(default_factory=Counter)
    metadata: dict[str, bytes] = {}
