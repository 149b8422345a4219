"""Publishes alarm events, each asset's retained state and the site's online status as JSON over MQTT."""

import time
from collections.abc import Iterable, Sequence

import msgspec
import structlog

from monitor.alerting.batch_result import BatchResult
from monitor.config.site import Config
from monitor.domain.events import AlarmEvent, sort_by_risk
from monitor.outputs.output import Output
from monitor.storage.records import OutboxEntry, RejectedItem
from monitor.storage.status_cache import StatusCache
from monitor.transport.mqtt_connection import Message, MqttConnection, build_site_topic

# States without an alarm change are rate-limited, so that a burst is not slowed by states that are soon superseded.
MAX_ROUTINE_STATES_PER_BATCH = 50
MAX_ROUTINE_STATES_PER_S = 100
SUBSCRIPTION_TIMEOUT_S = 2.0

log = structlog.get_logger()


class MqttOutput(Output):
    name = "mqtt"

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        super().__init__()
        assert config.broker
        self._settings = config.broker
        self._client_id = config.build_client_id("out")
        self._status_cache = status_cache
        self._changes = status_cache.subscribe_to_changes(self.waker.wake)
        self._connection: MqttConnection | None = None
        self._next_routine_batch_s = 0.0  # monotonic
        self._refused_topics: set[str] = set()  # each is logged once

    def encode(self, result: BatchResult) -> Iterable[OutboxEntry]:
        return [OutboxEntry(msgspec.json.encode(event)) for event in result.events]

    def connect(self) -> bool:
        if self._connection is None:
            will = self._build_status_message(online=False)
            self._connection = MqttConnection(self._settings, self._client_id, self.waker, will=will)
            self._changes.pop_changed_assets()  # every state is published next
            statuses = sort_by_risk(self._status_cache.statuses.values())
            self._publish_retained([self._build_state_message(status.asset) for status in statuses])
            # A client that sees the site online may publish at once, so the subscriptions must exist first.
            for ready_event in self._status_cache.subscription_ready_events:
                ready_event.wait(SUBSCRIPTION_TIMEOUT_S)
            self._publish_retained([self._build_status_message(online=True)])
        return True

    def write(self, payloads: Sequence[bytes]) -> list[RejectedItem]:
        assert self._connection
        refusals = self._connection.publish_confirmed([self._build_alert_message(payload) for payload in payloads])
        return [RejectedItem(message.payload, reason) for message, reason in refusals]

    def publish_status(self) -> bool:
        is_routine_due = time.monotonic() >= self._next_routine_batch_s
        assets = self._changes.pop_changed_assets(MAX_ROUTINE_STATES_PER_BATCH if is_routine_due else 0)
        self._publish_retained([self._build_state_message(asset) for asset in assets])
        if assets and is_routine_due:
            delay_s = min(len(assets), MAX_ROUTINE_STATES_PER_BATCH) / MAX_ROUTINE_STATES_PER_S
            self._next_routine_batch_s = time.monotonic() + delay_s
        return bool(assets)

    def wait_for_work(self) -> None:
        assert self._connection
        idle_timeout_s = self._settings.keepalive_seconds / 4
        timeout_s = self._next_routine_batch_s - time.monotonic() if self._changes else idle_timeout_s
        self._connection.process_network_events(timeout_s)

    def close(self, *, graceful: bool) -> None:
        connection, self._connection = self._connection, None
        if connection and graceful:
            state_messages = map(self._build_state_message, self._changes.pop_changed_assets())
            connection.close([*state_messages, self._build_status_message(online=False)])
        elif connection:
            connection.abort_connection()

    def _publish_retained(self, messages: list[Message]) -> None:
        assert self._connection
        for message, reason in self._connection.publish_confirmed(messages):
            if message.topic not in self._refused_topics:
                self._refused_topics.add(message.topic)
                log.error("state not published; grant write access in the broker's access control list", cause=reason)

    def _build_alert_message(self, payload: bytes) -> Message:
        # Encoding it again adds the fields that an older release did not store.
        event = msgspec.json.decode(payload, type=AlarmEvent)
        return Message(build_site_topic(self._status_cache.site, event.asset, "alert"), msgspec.json.encode(event))

    def _build_state_message(self, asset: str) -> Message:
        payload = msgspec.json.encode(self._status_cache.statuses[asset])
        return Message(build_site_topic(self._status_cache.site, asset, "state"), payload, retain=True)

    def _build_status_message(self, *, online: bool) -> Message:
        payload = msgspec.json.encode({"online": online})
        return Message(build_site_topic(self._status_cache.site, "status"), payload, retain=True)
