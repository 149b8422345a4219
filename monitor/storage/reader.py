"""Queries of the state database."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import msgspec
import numpy as np

from monitor.domain.arrays import SampleColumns
from monitor.domain.events import AlarmEvent, AuditEntry, Maintenance, Mark, parse_mark_time
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Sample, SampleOrigin, pad_quality
from monitor.errors import UserError
from monitor.storage.records import CounterKey, Reject
from monitor.storage.schema import check_compatibility, read_quantity_columns

DATABASE_NAME = "state.db"
SLOTS_KEY = "slots"  # in the metadata
_ROWS_PER_CHUNK = 2000


def connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)


class StoreReader:
    """One connection, for one thread at a time. Any number of readers can work concurrently with the one writer."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    @classmethod
    def open(cls, state_dir: Path) -> StoreReader:
        """Open the database in `state_dir` read-only. Raises UserError."""
        path = state_dir.absolute() / DATABASE_NAME
        try:
            connection = connect_read_only(path)
            connection.execute("PRAGMA cache_size = -256")  # KiB; the kernel's page cache is enough
            check_compatibility(connection)
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot read {path}: {error}. Has the daemon run, and may this user read it?") from error
        return StoreReader(connection)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _sample_query(self) -> str:
        # Only the writer adds the columns of new quantities, and it may not have run since the upgrade.
        stored_quantities = read_quantity_columns(self.connection)
        columns = ", ".join(f'"{name}"' if name in stored_quantities else "NULL" for name in QUANTITIES)
        return f"SELECT time_s, {columns}, quality FROM samples WHERE asset = ? AND source = ?"

    def read_sample_chunks(
        self, asset: str, source: SampleOrigin = "monitor", since_s: float = -math.inf, until_s: float = math.inf
    ) -> Iterator[SampleColumns]:
        """Yield the samples from `since_s` to `until_s` inclusive, in time order. No lock is held between chunks."""
        query = f"{self._sample_query} AND time_s BETWEEN ? AND ? ORDER BY time_s LIMIT {_ROWS_PER_CHUNK}"
        while rows := self.connection.execute(query, (asset, source, since_s, until_s)).fetchall():
            yield _convert_to_columns(rows)
            since_s = math.nextafter(rows[-1][0], math.inf)

    def read_newest_sample(
        self, asset: str, source: SampleOrigin = "monitor", until_s: float = math.inf
    ) -> Sample | None:
        """Return the last sample at or before `until_s`, if any."""
        query = f"{self._sample_query} AND time_s <= ? ORDER BY time_s DESC LIMIT 1"
        return next(iter(self._query_samples(query, asset, source, until_s)), None)

    def read_monitor_samples(self, asset: str, after_s: float, max_count: int) -> list[Sample]:
        """Return the first `max_count` monitor samples that are later than `after_s`, in time order."""
        query = f"{self._sample_query} AND time_s > ? ORDER BY time_s LIMIT ?"
        return self._query_samples(query, asset, "monitor", after_s, max_count)

    def _query_samples(self, query: str, asset: str, source: SampleOrigin, *parameters: float) -> list[Sample]:
        samples = []
        for time_s, *cells, quality in self.connection.execute(query, (asset, source, *parameters)):
            values = tuple(math.nan if cell is None else cell for cell in cells)
            samples.append(Sample(asset, time_s, values, pad_quality(quality), source))
        return samples

    def read_assets(self) -> list[str]:
        """Return every asset that has a sample, whether or not it is still configured."""
        assets, query = [""], "SELECT min(asset) FROM samples WHERE asset > ?"  # one index lookup per asset
        while asset := self.connection.execute(query, assets[-1:]).fetchone()[0]:
            assets.append(asset)
        return assets[1:]

    def read_events(self, asset: str | None = None, max_count: int = -1) -> Iterator[AlarmEvent]:
        """Yield the events of `asset`, or of all assets, oldest first. `max_count` keeps only the last few."""
        predicate = "?1 IS NULL" if asset is None else "asset = ?1"
        first_sequence = f"SELECT min(seq) FROM (SELECT seq FROM events WHERE {predicate} ORDER BY seq DESC LIMIT ?2)"
        query = f"SELECT json FROM events WHERE {predicate} AND seq >= ({first_sequence}) ORDER BY seq"
        cursor = self.connection.execute(query, (asset, max_count))
        return (msgspec.json.decode(text, type=AlarmEvent) for (text,) in cursor)

    def read_audit_entries(self, asset: str | None = None) -> Iterator[AuditEntry]:
        query = "SELECT time_s, asset, action, who, note, detail FROM audit WHERE ?1 IS NULL OR asset = ?1 ORDER BY seq"
        return (AuditEntry(*row) for row in self.connection.execute(query, (asset,)))

    def read_marks(self, asset: str) -> list[Mark]:
        """Return the marks of `asset` from the audit trail, in the order in which they were entered."""
        actions = get_args(Maintenance)
        query = f"""SELECT time_s, action, who, note, detail FROM audit
            WHERE asset = ? AND action IN ({", ".join("?" * len(actions))}) ORDER BY seq"""
        return [
            Mark(
                asset=asset, time_s=time_s, by=by, note=note, maintenance=action, performed_at_s=parse_mark_time(detail)
            )
            for time_s, action, by, note, detail in self.connection.execute(query, (asset, *actions))
        ]

    def read_rejects(self, asset: str | None = None) -> Iterator[Reject]:
        query = "SELECT time_s, stage, asset, reason, payload FROM rejects WHERE ?1 IS NULL OR asset = ?1 ORDER BY seq"
        return (Reject(*row) for row in self.connection.execute(query, (asset,)))

    def read_engine_states(self) -> dict[str, bytes]:
        return dict(self.connection.execute("SELECT asset, state FROM engine_states"))

    def read_counters(self) -> Counter[CounterKey]:
        rows = self.connection.execute("SELECT name, asset, count FROM counters")
        return Counter({(name, asset): count for name, asset, count in rows})

    def read_all_metadata(self) -> dict[str, bytes]:
        return dict(self.connection.execute("SELECT key, value FROM notes"))

    def read_metadata(self, key: str) -> bytes | None:
        rows = self.connection.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchall()
        return next((value for (value,) in rows), None)

    def assign_slots(self, assets: Iterable[str]) -> dict[str, int]:
        """Return each asset's index in the Modbus server's map: the stored ones, then the next ones for new `assets`.

        A slot is never reused. Nothing is written.
        """
        slots: dict[str, int] = msgspec.json.decode(self.read_metadata(SLOTS_KEY) or b"{}")
        for asset in assets:
            slots.setdefault(asset, len(slots))
        return slots

    def read_outbox(self, output_name: str, after_sequence: int, max_items: int) -> list[tuple[int, int, bytes]]:
        """Return the rows after `after_sequence` as (sequence, item_count, payload), until `max_items` is reached."""
        query = "SELECT seq, items, payload FROM outbox WHERE destination = ? AND seq > ? ORDER BY seq"
        rows, item_count, cursor = [], 0, self.connection.execute(query, (output_name, after_sequence))
        for row in cursor:
            rows.append(row)
            if (item_count := item_count + row[1]) >= max_items:
                break
        cursor.close()  # an open cursor would block checkpoints of the write-ahead log
        return rows


def _convert_to_columns(rows: list[Any]) -> SampleColumns:
    numbers = np.array([row[:-1] for row in rows], np.float64).reshape(-1, 1 + len(QUANTITIES))  # NULL becomes NaN
    encoded_quality = b"".join([row[-1] for row in rows])
    if len(encoded_quality) < len(rows) * len(QUANTITIES):
        encoded_quality = b"".join([pad_quality(row[-1]) for row in rows])
    quality = np.frombuffer(encoded_quality, np.uint8).reshape(-1, len(QUANTITIES))
    return SampleColumns(numbers[:, 0], numbers[:, 1:], quality)
