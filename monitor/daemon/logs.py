"""Logging to standard error, one line per entry, with a syslog priority prefix under the systemd journal."""

import logging
import os
import sys

import structlog
from structlog import processors
from structlog.typing import EventDict

_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}


def configure_logs(level: str) -> None:
    """Log the entries of `level`, such as "info", and above."""
    is_journal = _is_stderr_journal()
    render_pairs = processors.KeyValueRenderer()

    def render_entry(logger: object, method: str, entry: EventDict) -> str:
        timestamp, entry_level, traceback = entry.pop("timestamp"), entry.pop("level"), entry.pop("exception", "")
        # Whitespace is collapsed, so that a value with a newline cannot forge an entry.
        first_line = " ".join(f"{entry.pop('event')} {render_pairs(logger, method, entry)}".split())
        prefix = f"<{_SYSLOG_PRIORITIES[entry_level]}>" if is_journal else f"{timestamp} {entry_level:<7} "
        return "\n".join(prefix + line for line in [first_line, *traceback.splitlines()])

    add_timestamp = processors.TimeStamper("%Y-%m-%dT%H:%M:%SZ")
    structlog.configure(
        processors=[processors.add_log_level, add_timestamp, processors.format_exc_info, render_entry],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    # The libraries log every failed retry; our workers log each outage once.
    logging.basicConfig(level=logging.CRITICAL, format="%(name)s: %(message)s")
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


def _is_stderr_journal() -> bool:
    stderr_stat = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr_stat.st_dev}:{stderr_stat.st_ino}"
