"""The database schema, as a list of migrations. A released migration never changes.

The columns of `samples` follow the quantity table, so a new quantity needs no migration.
"""

import sqlite3

from monitor.domain.quantities import QUANTITIES
from monitor.errors import UserError

APPLICATION_ID = 0x44474131  # "DGA1"

MIGRATIONS = (
    """
    CREATE TABLE samples (
        asset TEXT NOT NULL, source TEXT NOT NULL, time_s REAL NOT NULL,
        h2 REAL, ch4 REAL, c2h6 REAL, c2h4 REAL, c2h2 REAL, co REAL, co2 REAL, o2 REAL, n2 REAL,
        water REAL, oil_temperature REAL, composite REAL,
        quality BLOB NOT NULL,
        PRIMARY KEY (asset, source, time_s)
    ) WITHOUT ROWID;
    CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, asset TEXT NOT NULL, json TEXT NOT NULL);
    CREATE INDEX events_by_asset ON events (asset, seq);
    CREATE TABLE audit (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, time_s REAL NOT NULL, asset TEXT NOT NULL,
        action TEXT NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL, detail TEXT NOT NULL
    );
    CREATE TABLE engine_states (asset TEXT PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT NOT NULL, items INTEGER NOT NULL, payload BLOB NOT NULL
    );
    CREATE INDEX outbox_by_destination ON outbox (destination, seq);
    CREATE TABLE rejects (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, time_s REAL NOT NULL, stage TEXT NOT NULL,
        asset TEXT NOT NULL, reason TEXT NOT NULL, payload BLOB NOT NULL
    );
    CREATE INDEX rejects_by_stage ON rejects (stage, seq);
    CREATE TABLE counters (name TEXT NOT NULL, asset TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (name, asset));
    CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    """,
)
VERSION = len(MIGRATIONS)
_NON_QUANTITY_COLUMNS = ("asset", "source", "time_s", "quality")


def read_version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def read_quantity_columns(connection: sqlite3.Connection) -> set[str]:
    """Return the quantities that have a column in `samples`."""
    rows = connection.execute("SELECT name FROM pragma_table_info('samples')")
    return {name for (name,) in rows if name not in _NON_QUANTITY_COLUMNS}


def check_compatibility(connection: sqlite3.Connection) -> None:
    """Raise UserError if a later release has written the database."""
    if (version := read_version(connection)) > VERSION:
        raise UserError(f"the state database has format {version}, from a later release; reinstall that release")
    if unknown_quantities := sorted(read_quantity_columns(connection) - set(QUANTITIES)):
        raise UserError(
            f"the state database holds {', '.join(unknown_quantities)}, from a later release or a modified quantity "
            "table; run a version that has these quantities"
        )


def migrate_schema(connection: sqlite3.Connection) -> None:
    """Apply each pending migration in its own transaction, then add a column for each new quantity."""
    check_compatibility(connection)
    for version in range(read_version(connection), VERSION):
        set_version = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version + 1};"
        connection.executescript(f"BEGIN IMMEDIATE; {MIGRATIONS[version]} {set_version} COMMIT;")
    stored_quantities = read_quantity_columns(connection)
    for quantity in QUANTITIES:
        if quantity not in stored_quantities:
            connection.execute(f'ALTER TABLE samples ADD COLUMN "{quantity}" REAL')
