"""Writes samples, alarm events and health to InfluxDB 1.x, or to the v2 write API of InfluxDB 2 and 3."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from itertools import batched

import structlog

from monitor.alerting.batch_result import BatchResult
from monitor.config.site import Config
from monitor.outputs.influxdb.http_client import HttpStatusError, InfluxHttpClient
from monitor.outputs.influxdb.line_protocol import (
    format_alarm_line,
    format_health_lines,
    format_heartbeat_line,
    format_sample_lines,
)
from monitor.outputs.output import Output
from monitor.storage.records import OutboxEntry, RejectedItem
from monitor.storage.status_cache import StatusCache

HEALTH_INTERVAL_S = 60.0
MAX_LINES_PER_ENTRY = 1000
# Statuses that a single line can cause. Some versions return 500 for a field type conflict.
_LINE_ERROR_STATUSES = (400, 413, 422, 500)
_MAX_ATTEMPTS_ON_500 = 3

log = structlog.get_logger()


class InfluxDbOutput(Output):
    name = "influxdb"
    max_batch_items = 4000
    batch_interval_s = 0.05  # lets a steady stream of readings share requests, and the commits that confirm them

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        super().__init__()
        assert config.influxdb
        self._settings = config.influxdb
        self._status_cache = status_cache
        self._transformers = config.transformers_by_name
        self._changes = status_cache.subscribe_to_changes()
        self._http_client: InfluxHttpClient | None = None
        self._next_health_write_s = 0.0  # monotonic

    def encode(self, result: BatchResult) -> Iterable[OutboxEntry]:
        site = self._status_cache.site
        lines = format_sample_lines(site, result) + [format_alarm_line(site, event) for event in result.events]
        for entry_lines in batched(lines, MAX_LINES_PER_ENTRY, strict=False):
            yield OutboxEntry("\n".join(entry_lines).encode(), len(entry_lines))

    def connect(self) -> bool:
        if self._http_client is None:
            self._http_client = InfluxHttpClient(self._settings)
            self._ensure_database()
            self._next_health_write_s = 0.0
            self.publish_status()
        return True

    def _ensure_database(self) -> None:
        """Check that the server accepts writes, and create a missing InfluxDB 1.x database."""
        try:
            self._write_heartbeat()
        except HttpStatusError as error:
            database = self._settings.database
            if error.status != HTTPStatus.NOT_FOUND or not database:
                raise
            escaped_name = database.replace("\\", "\\\\").replace('"', '\\"')
            self._post_request("/query", {"q": f'CREATE DATABASE "{escaped_name}"'}, b" ", HTTPStatus.OK)
            self._write_heartbeat()
            log.info("created the InfluxDB database", database=database)

    def write(self, payloads: Sequence[bytes]) -> list[RejectedItem]:
        body = b"\n".join(payloads)
        error = self._try_write(body)
        return self._isolate_rejected_lines(body.split(b"\n"), error) if error else []

    def _isolate_rejected_lines(self, lines: list[bytes], error: HttpStatusError) -> list[RejectedItem]:
        """Bisect `lines`, whose write failed with `error`, to find the invalid ones. Writes are idempotent."""
        if re.search(rf"beyond retention policy dropped={len(lines)}\b", error.detail):
            return [RejectedItem(line, str(error)) for line in lines]
        if len(lines) == 1:
            return self._retry_line(lines[0])
        rejected_items = []
        middle_index = len(lines) // 2
        for half in lines[:middle_index], lines[middle_index:]:
            if half_error := self._try_write(b"\n".join(half)):
                rejected_items += self._isolate_rejected_lines(half, half_error)
        return rejected_items

    def _retry_line(self, line: bytes) -> list[RejectedItem]:
        """Reject `line` only if it fails again while the server accepts a heartbeat just before and after it."""
        for _ in range(_MAX_ATTEMPTS_ON_500):
            self._write_heartbeat()
            error = self._try_write(line)
            if error is None:
                return []
            if error.status != HTTPStatus.INTERNAL_SERVER_ERROR:
                break
        self._write_heartbeat()
        return [RejectedItem(line, str(error))]

    def publish_status(self) -> bool:
        """Write every asset's health once per HEALTH_INTERVAL_S, and an asset's health as soon as its alarms change.

        Health bypasses the outbox: only its current value matters, and queueing it would wear the flash storage.
        """
        cache = self._status_cache
        is_interval_over = time.monotonic() >= self._next_health_write_s
        changed_assets = self._changes.pop_changed_assets(0)
        if not (is_interval_over or changed_assets):
            return False
        statuses = [cache.statuses[asset] for asset in (list(cache.statuses) if is_interval_over else changed_assets)]
        lines = format_health_lines(cache.site, cache.get_health(), statuses, self._transformers)
        if error := self._try_write("\n".join(lines).encode()):
            self._write_heartbeat()  # raises if the server rejects every write
            log.warning("InfluxDB rejected health points", cause=str(error))
        if is_interval_over:
            self._next_health_write_s = time.monotonic() + HEALTH_INTERVAL_S
        return True

    def wait_for_work(self) -> None:
        self.waker.wait(self._next_health_write_s - time.monotonic())

    def close(self, *, graceful: bool) -> None:
        http_client, self._http_client = self._http_client, None
        if http_client:
            http_client.close()

    def _write_heartbeat(self) -> None:
        self._write_lines(format_heartbeat_line(self._status_cache.site).encode())

    def _try_write(self, body: bytes) -> HttpStatusError | None:
        """Write `body`. Return an error that its lines may have caused, and raise any other."""
        try:
            self._write_lines(body)
        except HttpStatusError as error:
            if error.status not in _LINE_ERROR_STATUSES:
                raise
            return error
        return None

    def _write_lines(self, body: bytes) -> None:
        settings = self._settings
        if settings.database:
            path, query = "/write", {"db": settings.database, "rp": settings.retention_policy}
        else:
            path, query = "/api/v2/write", {"bucket": settings.bucket, "org": settings.org, "precision": "ns"}
        self._post_request(path, query, body, HTTPStatus.NO_CONTENT)

    def _post_request(self, path: str, query: Mapping[str, str | None], body: bytes, expected_status: int) -> None:
        assert self._http_client
        self.last_progress_s = time.monotonic()  # isolating many lines takes many requests, which is not a stall
        self._http_client.send_post(path, query, body, expected_status)
