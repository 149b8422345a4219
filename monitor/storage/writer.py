"""The only connection that writes to the state database."""

import math
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import astuple

from monitor.domain.quantities import QUANTITIES
from monitor.domain.timestamps import DAY_S
from monitor.storage.reader import StoreReader
from monitor.storage.records import INPUT_STAGE, Changes
from monitor.storage.schema import migrate_schema

# Any client of the broker can send invalid payloads, so only the latest are kept. Other stages keep all their rejects.
MAX_INPUT_REJECTS = 1000
MAX_ROWS_PER_PRUNE = 5000
_MAX_COUNTED_GAP_S = 7 * DAY_S  # a longer gap between samples does not count towards the retention period

_PRAGMAS = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    -- In pages and in bytes. Each commit changes the same pages, so fewer checkpoints mean less flash wear.
    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 50000000;
    -- Debian's build would overwrite each delivered outbox row with zeros.
    PRAGMA secure_delete = OFF;
"""
_SAMPLE_COLUMNS = ("asset", "source", "time_s", *(f'"{name}"' for name in QUANTITIES), "quality")
_INSERT_SAMPLE = (
    f"INSERT OR IGNORE INTO samples ({', '.join(_SAMPLE_COLUMNS)}) VALUES ({', '.join('?' * len(_SAMPLE_COLUMNS))})"
)
_INCREMENT_COUNTER = "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT (name, asset) DO UPDATE SET count = count + ?3"
_UPSERT_ENGINE_STATE = "INSERT INTO engine_states VALUES (?, ?) ON CONFLICT (asset) DO UPDATE SET state = ?2"
_DELETE_OLD_REJECTS = """DELETE FROM rejects WHERE stage = ?1
    AND seq <= (SELECT seq FROM rejects WHERE stage = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)"""
_DELETE_OLD_SAMPLES = """DELETE FROM samples WHERE asset = ?1 AND source = 'monitor' AND time_s IN
    (SELECT time_s FROM samples WHERE asset = ?1 AND source = 'monitor' AND time_s < ?2 ORDER BY time_s LIMIT ?3)"""


class Store(StoreReader):
    """Opens the database at `path`, creating or migrating it as necessary."""

    def __init__(self, path: Path) -> None:
        super().__init__(sqlite3.connect(path, check_same_thread=False))
        try:
            self.connection.executescript(_PRAGMAS)
            migrate_schema(self.connection)
        except BaseException:
            self.close()
            raise

    def commit_changes(self, batch: Iterable[Changes]) -> None:
        """Write all of `batch` durably in one transaction, or raise and write nothing."""
        with self.connection:
            for changes in batch:
                self._write_changes(changes)

    def prune_samples(self, asset: str, now_s: float, retention_s: float) -> int:
        """Delete some of the monitor samples that are older than `retention_s`, and return their number.

        Undelivered samples are not lost: the outbox has its own copy.
        """
        with self.connection:
            cutoff_s = self._find_retention_cutoff(asset, now_s, retention_s)
            return self.connection.execute(_DELETE_OLD_SAMPLES, (asset, cutoff_s, MAX_ROWS_PER_PRUNE)).rowcount

    def _write_changes(self, changes: Changes) -> None:
        rows_by_statement: dict[str, Iterable[Any]] = {
            _INSERT_SAMPLE: (
                (sample.asset, sample.source, sample.time_s, *sample.values, quality)
                for sample, quality in zip(changes.samples, changes.quality, strict=True)
            ),
            "INSERT INTO events VALUES (NULL, ?, ?)": [
                (event.asset, msgspec.json.encode(event).decode()) for event in changes.events
            ],
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)": list(map(astuple, changes.audit)),
            _UPSERT_ENGINE_STATE: list(changes.engine_states.items()),
            "DELETE FROM outbox WHERE destination = ? AND seq <= ?": list(changes.delivered_sequences.items()),
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?)": [
                (output_name, entry.item_count, entry.payload) for output_name, entry in changes.outbox_entries
            ],
            "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?)": list(map(astuple, changes.rejects)),
            _DELETE_OLD_REJECTS: [(INPUT_STAGE, MAX_INPUT_REJECTS)] if changes.rejects else [],
            _INCREMENT_COUNTER: [(*key, increment) for key, increment in changes.counter_increments.items()],
            "INSERT OR REPLACE INTO notes VALUES (?, ?)": list(changes.metadata.items()),
        }
        for statement, rows in rows_by_statement.items():
            if rows:
                self.connection.executemany(statement, rows)

    def _find_retention_cutoff(self, asset: str, now_s: float, retention_s: float) -> float:
        """Count `retention_s` back from the newest sample, skipping long gaps, so that a clock step deletes nothing."""
        cutoff_s, step_s, remaining_s = now_s, 0.0, retention_s
        while sample := self.read_newest_sample(asset, until_s=cutoff_s - step_s):
            if step_s and cutoff_s - step_s - sample.time_s < _MAX_COUNTED_GAP_S:
                cutoff_s, remaining_s = cutoff_s - step_s, remaining_s - step_s
            else:
                cutoff_s = sample.time_s
            if (step_s := min(remaining_s, _MAX_COUNTED_GAP_S)) <= 0:
                return cutoff_s
        return -math.inf
