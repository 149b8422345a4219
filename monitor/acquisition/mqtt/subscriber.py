"""The MQTT source. A message is acknowledged only after its content has been committed."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import structlog

from monitor.acquisition.mqtt.commands import CommandRouter
from monitor.acquisition.mqtt.routes import SampleRouter
from monitor.acquisition.source import Sink, Source, SourceContext, SourceItem
from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET, Condition
from monitor.errors import UnavailableError
from monitor.storage.status_cache import StatusCache
from monitor.transport.mqtt_connection import (
    SESSION_NEVER_EXPIRES,
    MqttConnection,
    PacketDecodeError,
    ProtocolFallback,
    ReceivedMessage,
)
from monitor.transport.retry import ReconnectingWorker
from monitor.transport.sockets import Waker

# The number of messages per commit; the broker holds the rest. A commit costs the daemon and InfluxDB far more per
# transformer than per reading, so a larger fleet gets larger batches, up to a limit that bounds memory.
BATCH_SIZE_PER_TRANSFORMER = 10
MIN_BATCH_SIZE = 1000
MAX_BATCH_SIZE = 10_000
MAX_MESSAGES_DURING_COMMIT = 1000  # reading continues during a slow commit, so that PINGRESP packets still arrive
MAX_BATCH_FILL_TIME_S = 0.2
LINGER_S = 0.001  # a broker with a small in-flight window sends more as it reads the PUBACKs
FINAL_COMMIT_TIMEOUT_S = 2.0
DRAINED_IDLE_TIME_S = 1.0  # with no message for this long, the broker's queue is considered empty
PROTOCOL_SWITCH_EXPIRY_S = 10  # keeps a non-persistent session just long enough to resume it over MQTT 3.1.1

log = structlog.get_logger()


class _SuspendedSession(NamedTuple):
    """The state that passes to the next connection when the protocol version is switched."""

    is_subscribed: bool
    submitted_ids: set[int]  # the packet ids of messages that were submitted, but not acknowledged


class Subscriber(ReconnectingWorker, Source):
    """Receives the messages for one router, and submits them to the sink in batches.

    After a PacketDecodeError, it resumes the session over MQTT 3.1.1 (see ProtocolFallback). Once the broker's queue is
    empty, it returns to MQTT 5 for the larger in-flight window. After a second error it stays on 3.1.1, because each
    switch loses the QoS 0 messages that are in transit, including an undecodable one. On 3.1.1, the broker drops the
    part of a burst that exceeds its queue limit.
    """

    def __init__(
        self,
        config: Config,
        router: SampleRouter | CommandRouter,
        status_cache: StatusCache,
        sink: Sink,
        previous_filters: Iterable[str] = (),
    ) -> None:
        """Any of `previous_filters` that `router` no longer has are removed from the broker's session."""
        super().__init__(f"mqtt-{router.role}", Waker())
        assert config.broker
        self._settings = config.broker
        self._client_id = config.build_client_id(router.role)
        self._router = router
        self._removed_filters = sorted(set(previous_filters) - set(router.topic_filters))
        self._condition_name = f"subscription-{router.role}"
        self._clock = status_cache.clock
        self._sink = sink
        self._subscribed_event = threading.Event()
        status_cache.subscription_ready_events.append(self._subscribed_event)
        self._connection: MqttConnection | None = None

        fleet_batch_size = BATCH_SIZE_PER_TRANSFORMER * len(config.mqtt_sources)
        self._batch_size = min(max(fleet_batch_size, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        self._pending_items: list[SourceItem] = []  # the batch that is being filled
        self._pending_packet_ids: list[int] = []  # one per message of that batch; 0 at QoS 0
        self._committed_batches: deque[list[int]] = deque()  # packet ids to acknowledge; filled by the commit loop
        self._unacknowledged_count = 0  # of submitted messages

        self._fallback = ProtocolFallback()
        self._suspended_session: _SuspendedSession | None = None
        self._expected_duplicate_ids: set[int] = set()
        self._last_activity_s = 0.0  # monotonic time of the last connect or acknowledgement

    def get_condition_names(self) -> dict[str, set[str]]:
        return {DAEMON_ASSET: {self._condition_name}}

    def run_iteration(self) -> bool:
        try:
            return self._process_messages(self._connection or self._connect())
        except PacketDecodeError as error:
            self._start_fallback(error)
            return True

    def wait_for_work(self) -> None:
        assert self._connection
        can_block = self._has_capacity and not self._is_draining
        timeout_s = self._settings.keepalive_seconds / 4 if can_block else 1.0
        try:
            self._connection.process_network_events(timeout_s, read=self._has_capacity)
        except PacketDecodeError as error:
            self._start_fallback(error)

    def _process_messages(self, connection: MqttConnection) -> bool:
        """Acknowledge the committed batches, submit the next one, and return whether there may be more work."""
        self._acknowledge_committed(connection)
        connection.process_network_events(0, read=self._has_capacity)
        if self._pending_packet_ids and self._can_submit:
            self._fill_batch(connection)
            self._submit_batch()
            return True
        if self._is_draining and self._is_idle:
            self._end_fallback()
            return True
        return bool(self._committed_batches)

    @property
    def _can_submit(self) -> bool:
        # One batch at a time, so that the messages that arrive during a commit share the next one.
        # While the database is unwritable nothing is acknowledged, but the engine must still see every reading.
        return not self._unacknowledged_count or bool(self._sink.write_error)

    @property
    def _has_capacity(self) -> bool:
        return len(self._pending_packet_ids) < (self._batch_size if self._can_submit else MAX_MESSAGES_DURING_COMMIT)

    @property
    def _is_draining(self) -> bool:
        """Whether MQTT 3.1.1 is in use only until the broker's queue is empty."""
        return self._fallback.is_active and self._fallback.decode_error_count == 1

    @property
    def _is_idle(self) -> bool:
        has_messages = self._pending_packet_ids or self._unacknowledged_count
        return not has_messages and time.monotonic() - self._last_activity_s >= DRAINED_IDLE_TIME_S

    def _connect(self) -> MqttConnection:
        # Only the next attempt may resume a non-persistent session: later, its commands would be stale.
        suspended_session, self._suspended_session = self._suspended_session, None
        # The broker resends whatever an earlier connection left unacknowledged, so its pending PUBACKs are dropped.
        self._committed_batches, self._unacknowledged_count = deque(), 0
        is_persistent = self._router.is_persistent
        if not (is_persistent or suspended_session):  # a clean session holds no undecodable message
            self._fallback = ProtocolFallback()
        self._connection = connection = MqttConnection(
            self._settings,
            self._client_id,
            self.waker,
            clean_start=not (is_persistent or suspended_session),
            session_expiry_s=SESSION_NEVER_EXPIRES if is_persistent else PROTOCOL_SWITCH_EXPIRY_S,
            fallback=self._fallback,
            on_message=self._on_message,
        )
        resumed_session = suspended_session if connection.is_session_present else None
        self._expected_duplicate_ids = resumed_session.submitted_ids if resumed_session else set()
        # Subscribing again over MQTT 3.1.1 would fetch the retained messages and reset the subscription options.
        if not (resumed_session and resumed_session.is_subscribed):
            if self._router.needs_retain_flag and self._fallback.is_active:
                raise UnavailableError("the session was not resumed over MQTT 3.1.1; subscribing again over MQTT 5")
            self._update_subscriptions(connection)
        self._subscribed_event.set()
        self._last_activity_s = time.monotonic()
        return connection

    def _update_subscriptions(self, connection: MqttConnection) -> None:
        connection.unsubscribe_from_filters(self._removed_filters)
        refused_filters = connection.subscribe_to_filters(
            self._router.topic_filters, retain_as_published=self._router.needs_retain_flag
        )
        condition = Condition(
            DAEMON_ASSET,
            self._clock(),
            self._condition_name,
            active=bool(refused_filters),
            message=f"The MQTT broker refused the subscription to {', '.join(refused_filters[:3])}.",
            hint="Grant read access in the broker's access control list.",
        )
        self._sink.submit_items([condition])

    def _start_fallback(self, error: PacketDecodeError) -> None:
        duration = "until the broker's queue is empty" if self._is_draining else "until the daemon restarts"
        log.warning(
            "switching to MQTT 3.1.1",
            worker=self.name,
            duration=duration,
            cause=str(error),
            hint="publish at QoS 1, and set the broker's queue limit (max_queued_messages) above the largest burst",
        )
        self._suspend_session(graceful=False)

    def _end_fallback(self) -> None:
        log.info("switching back to MQTT 5", worker=self.name)
        self._fallback.is_active = False
        self._suspend_session(graceful=True)

    def _suspend_session(self, *, graceful: bool) -> None:
        """Disconnect, so that the next iteration resumes the session without a retry delay."""
        assert self._connection
        connection, is_subscribed = self._connection, self._subscribed_event.is_set()
        self.disconnect(graceful=graceful)
        self._suspended_session = _SuspendedSession(is_subscribed, connection.unacknowledged_ids)

    def _on_message(self, message: ReceivedMessage) -> None:
        if message.is_duplicate and message.packet_id in self._expected_duplicate_ids:
            self._expected_duplicate_ids.remove(message.packet_id)  # a command must not be executed twice
        elif (item := self._router.route_message(message, self._clock())) is not None:
            self._pending_items.append(item)
        self._pending_packet_ids.append(message.packet_id)
        # The session's backlog arrives before the SUBACK, while `_connect` is still waiting.
        if len(self._pending_packet_ids) >= self._batch_size and not self._subscribed_event.is_set():
            self._submit_batch()

    def _fill_batch(self, connection: MqttConnection) -> None:
        """Read until no more messages are waiting or the batch is full, so that a burst shares its commits."""
        start_s, message_count = time.monotonic(), 0
        while len(self._pending_packet_ids) > message_count and self._has_capacity:
            message_count = len(self._pending_packet_ids)
            elapsed_s = time.monotonic() - start_s
            if elapsed_s > MAX_BATCH_FILL_TIME_S:
                break
            connection.process_network_events(LINGER_S if elapsed_s < 3 * LINGER_S else 0)

    def _submit_batch(self) -> None:
        items, packet_ids = self._pending_items, self._pending_packet_ids
        self._pending_items, self._pending_packet_ids = [], []
        self._unacknowledged_count += len(packet_ids)
        committed_batches = self._committed_batches  # this connection's queue: a reconnect replaces the attribute

        def on_commit() -> None:
            committed_batches.append(packet_ids)
            self.waker.wake()

        self._sink.submit_items(items, on_commit)

    def _acknowledge_committed(self, connection: MqttConnection) -> None:
        while self._committed_batches:
            packet_ids = self._committed_batches.popleft()
            self._unacknowledged_count -= len(packet_ids)
            connection.acknowledge_messages(packet_ids)
            self._last_activity_s = time.monotonic()

    def disconnect(self, *, graceful: bool) -> None:
        connection, self._connection = self._connection, None
        if connection and graceful:  # read what has arrived: QoS 0 messages are not resent
            with suppress(UnavailableError):
                connection.process_network_events(0, read=self._has_capacity)
                self._fill_batch(connection)
        self._subscribed_event.clear()
        if self._pending_packet_ids:
            self._submit_batch()
        if connection and graceful:
            self._wait_for_final_commit(connection)
            connection.close()
        elif connection:
            connection.abort_connection()

    def _wait_for_final_commit(self, connection: MqttConnection) -> None:
        """Acknowledge the last batches, so that the broker does not resend them on the next connection."""
        deadline_s = time.monotonic() + FINAL_COMMIT_TIMEOUT_S
        while self._unacknowledged_count and time.monotonic() < deadline_s:
            self.waker.wait(0.05)
            self._acknowledge_committed(connection)


def create_sample_source(context: SourceContext) -> Subscriber:
    """Create the subscriber for the transformers' topics, and record its filters in `context.metadata`."""
    router = SampleRouter(context.config, context.known_assets)
    # The broker's session keeps every filter that was ever subscribed to, so removed ones must be unsubscribed.
    stored_filters = msgspec.json.decode(context.metadata.get("filters", b"[]"), type=list[str])
    all_filters = sorted({*stored_filters, *router.topic_filters})
    context.metadata["filters"] = msgspec.json.encode(all_filters)
    return Subscriber(context.config, router, context.status_cache, context.sink, all_filters)


def create_command_source(context: SourceContext) -> Subscriber:
    """Create the subscriber for the command topics."""
    return Subscriber(context.config, CommandRouter(context.config), context.status_cache, context.sink)
