"""Times are seconds since the Unix epoch internally, and ISO 8601 in UTC in every output."""

from datetime import UTC, datetime, timedelta

HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
YEAR_S = 365.25 * DAY_S

EPOCH_TICKS_PER_S = (1.0, 1e3, 1e6, 1e9)  # for epoch times in s, ms, µs and ns
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (naive, so that isoformat adds no offset)


def format_time(time_s: float) -> str:
    """Return `time_s` as ISO 8601 in UTC, with a fraction only if it has one.

    >>> format_time(1355443200.0)
    '2012-12-14T00:00:00Z'
    """
    return (_EPOCH + timedelta(seconds=time_s)).isoformat() + "Z"


def parse_time(text: str) -> float:
    """Return the ISO 8601 time in `text` as epoch seconds. Without an offset, it is in UTC. Raises ValueError."""
    timestamp = datetime.fromisoformat(text)
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
