"""The daemon's health figures. Encoded as JSON, `Health` is part of `status --format json`."""

from msgspec import Struct, field


class AssetHealth(Struct, frozen=True):
    sample_age_s: float | None
    polls: int
    poll_failures: int
    rejects: int


class ConnectionHealth(Struct, frozen=True):
    backlog: int  # items in the outbox
    rejects: int
    last_error: str | None = field(name="trouble")  # None while the server is reachable


class Health(Struct, frozen=True):
    time: str
    uptime_s: float
    is_operational: bool = field(name="working")  # no worker has stalled, and the database is writable
    samples: int  # stored since the site's first start
    rejects: int
    free_mb: float
    database_mb: float
    model: str  # its id
    configuration: str  # its fingerprint
    destinations: dict[str, ConnectionHealth]
    assets: dict[str, AssetHealth]
