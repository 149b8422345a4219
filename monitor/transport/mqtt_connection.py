"""One connection to the MQTT broker, and the construction of topic names."""

import re
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from msgspec import Struct
from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from monitor.config.servers import Mqtt
from monitor.errors import UnavailableError
from monitor.transport.sockets import Waker

REPLY_TIMEOUT_S = 20.0
# A broker queues few messages beyond the client's in-flight window (Mosquitto: 1,000), and drops the rest.
RECEIVE_MAXIMUM = 30_000
MAX_PACKET_BYTES = 16 << 20
SESSION_NEVER_EXPIRES = 0xFFFFFFFF

_DEFAULT_PUBLISH_WINDOW = 20  # unconfirmed messages, if the broker states no Receive Maximum
_MAX_PUBLISH_WINDOW = 100
_MAX_FILTERS_PER_SUBSCRIBE = 100
_MAX_PACKETS_PER_READ = 250  # so that the caller regains control to apply back-pressure
_CONNACK_KEY = 0  # in the table of replies; no packet has this id
_UNSUPPORTED_PROTOCOL_VERSION = 132  # MQTT 5 reason codes
_QUOTA_EXCEEDED = 151


def escape_topic_level(name: str) -> str:
    """Percent-encode the characters of `name` that are syntax in a topic.

    >>> escape_topic_level("T1/A #2")
    'T1%2FA %232'
    """
    return re.sub(r"[%/+#]", lambda match: f"%{ord(match[0]):02X}", name)


def build_site_topic(site: str, *levels: str) -> str:
    """Return the topic dga/`site`/`levels`, with each level escaped."""
    return "/".join(["dga", *map(escape_topic_level, (site, *levels))])


class Message(NamedTuple):
    """A message to publish."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


class ReceivedMessage(Struct, frozen=True):
    topic: str
    payload: bytes
    packet_id: int  # 0 at QoS 0
    retain: bool
    is_duplicate: bool  # the DUP flag: the broker may have sent this message on an earlier connection


class PacketDecodeError(UnavailableError):
    """paho could not decode an MQTT 5 packet, and the connection is closed."""


class ProtocolFallback:
    """Selects MQTT 3.1.1 for one client's connections after a PacketDecodeError.

    paho rejects some MQTT 5 properties that brokers forward, such as a string that contains U+FEFF. If such a message
    is retained or queued in a session, it arrives again on every connection and blocks all others. MQTT 3.1.1 carries
    no properties, so it delivers the same message intact.
    """

    def __init__(self) -> None:
        self.is_active = False
        self.decode_error_count = 0

    def record_decode_error(self) -> None:
        self.is_active = True
        self.decode_error_count += 1


class MqttConnection:
    """A paho client, driven by the thread that owns it from CONNECT until the first error.

    paho's network thread and automatic reconnection are not used: with them, an exception in a callback ends the thread
    unnoticed, messages published offline accumulate in memory, and the will cannot change. Here every network error
    raises UnavailableError, and the owner creates a new connection.
    """

    def __init__(
        self,
        settings: Mqtt,
        client_id: str,
        waker: Waker,
        *,
        will: Message | None = None,
        clean_start: bool = True,
        session_expiry_s: int = 0,
        fallback: ProtocolFallback | None = None,
        on_message: Callable[[ReceivedMessage], None] = lambda _: None,
    ) -> None:
        """Connect and wait for the CONNACK. `waker` interrupts `process_network_events`.

        `session_expiry_s` applies to MQTT 5. On 3.1.1, the session outlives the connection unless `clean_start` is set.
        """
        self.is_session_present = False  # the broker resumed an existing session
        self.unacknowledged_ids: set[int] = set()  # the packet ids of received messages
        self._settings = settings
        self._waker = waker
        self._fallback = fallback or ProtocolFallback()
        self._on_message = on_message
        self._broker_label = f"the MQTT broker at {settings.host}:{settings.port}"
        self._is_established = False
        self._publish_window = _DEFAULT_PUBLISH_WINDOW
        self._replies: dict[int, Sequence[ReasonCode]] = {}  # by packet id
        self._decoded_messages: list[MQTTMessage] = []

        for version in self._select_versions():
            self.is_v5 = version == "5"
            self._client = self._create_client(client_id, will, clean_start)
            self._open_socket(clean_start, session_expiry_s)
            reason = self._wait_for_connack()
            if reason != _UNSUPPORTED_PROTOCOL_VERSION:
                break
        if reason.is_failure:
            raise UnavailableError(f"{self._broker_label} refused the connection: {reason}")
        self._is_established = True

    def _select_versions(self) -> list[str]:
        """Return the protocol versions to try, in order."""
        if self._fallback.is_active:
            return ["3.1.1"]
        return [self._settings.protocol] if self._settings.protocol else ["5", "3.1.1"]

    def _create_client(self, client_id: str, will: Message | None, clean_start: bool) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self.is_v5 else clean_start,
            protocol=MQTTProtocolVersion.MQTTv5 if self.is_v5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if tls_context := self._settings.create_tls_context():
            client.tls_set_context(tls_context)
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._settings.reveal_password())
        if will:
            client.will_set(*will)
        client.max_inflight_messages = 0  # unlimited: `publish_confirmed` enforces the window
        # The callbacks only store their arguments, so that any exception from `loop_read` is paho's own.
        client.on_connect = self._on_connect
        client.on_message = lambda _client, _userdata, message: self._decoded_messages.append(message)
        client.on_publish = lambda _client, _userdata, packet_id, reason, _: self._replies.update({packet_id: [reason]})
        client.on_subscribe = lambda _client, _userdata, packet_id, codes, _: self._replies.update({packet_id: codes})
        return client

    def _on_connect(
        self, _client: Client, _userdata: object, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        self._replies[_CONNACK_KEY] = [reason]
        self.is_session_present = flags.session_present
        self._publish_window = min(getattr(properties, "ReceiveMaximum", _DEFAULT_PUBLISH_WINDOW), _MAX_PUBLISH_WINDOW)

    def _open_socket(self, clean_start: bool, session_expiry_s: int) -> None:
        """Open the socket and send CONNECT."""
        host, port, keepalive_s = self._settings.host, self._settings.port, self._settings.keepalive_seconds
        try:
            if self.is_v5:
                properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
                properties.SessionExpiryInterval = session_expiry_s
                properties.ReceiveMaximum = RECEIVE_MAXIMUM
                properties.MaximumPacketSize = MAX_PACKET_BYTES
                self._client.connect(host, port, keepalive_s, clean_start=clean_start, properties=properties)
            else:
                self._client.connect(host, port, keepalive_s)
            self._set_no_delay(True)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(f"cannot reach {self._broker_label}: {error}") from error

    def _wait_for_connack(self) -> ReasonCode:
        try:
            return self._wait_for_reply(_CONNACK_KEY)[0]
        except UnavailableError:
            if _CONNACK_KEY in self._replies:  # paho closes the socket after a refusal
                return self._replies.pop(_CONNACK_KEY)[0]
            self._fallback.is_active = False  # the broker may accept MQTT 5 only
            raise UnavailableError(
                f"{self._broker_label} sent no CONNACK; check mqtt.tls, mqtt.cert_file and mqtt.protocol"
            ) from None

    def _create_closed_error(self) -> UnavailableError:
        return UnavailableError(f"{self._broker_label} closed the connection")

    def _get_socket(self) -> socket.socket:
        broker_socket = self._client.socket()
        if not isinstance(broker_socket, socket.socket) or broker_socket.fileno() < 0:  # negative after `abort`
            raise self._create_closed_error()
        return broker_socket

    def _set_no_delay(self, enabled: bool) -> None:
        if isinstance(broker_socket := self._client.socket(), socket.socket):
            with suppress(OSError):  # the next read or write reports a broken connection
                broker_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, enabled)

    def process_network_events(self, timeout_s: float, *, read: bool = True) -> None:
        """Wait up to `timeout_s` for traffic or a wake-up, then read, write and keep the connection alive.

        With `read` False, incoming data stays in the socket, which applies back-pressure to the broker.
        """
        broker_socket = self._get_socket()
        events = (select.POLLIN if read else 0) | (select.POLLOUT if self._client.want_write() else 0)
        self._waker.wait(0 if read and _has_buffered_data(broker_socket) else timeout_s, broker_socket.fileno(), events)
        if read:
            self._read_packets()
        if self._client.loop_write() or self._client.loop_misc():
            raise self._create_closed_error()

    def _read_packets(self) -> None:
        """Handle the packets that have arrived. paho reads only one per call."""
        # Read nothing beyond the CONNACK: `on_message` may use the connection, which its owner does not have yet.
        for _ in range(_MAX_PACKETS_PER_READ if self._is_established else 1):
            try:
                error_code = self._client.loop_read()
            except Exception as error:  # invalid properties raise MQTTException, UnicodeError, KeyError and others
                raise self._handle_decode_error(type(error).__name__) from error
            has_messages = self._dispatch_messages()
            if error_code == MQTTErrorCode.MQTT_ERR_PROTOCOL:
                raise self._handle_decode_error("MalformedPacket")
            if error_code:
                raise self._create_closed_error()
            if not has_messages and not (self._is_established and _is_readable(self._get_socket())):
                return

    def _dispatch_messages(self) -> bool:
        """Pass the decoded messages to `on_message`, and return whether there were any."""
        messages, self._decoded_messages = self._decoded_messages, []
        for message in messages:
            try:
                topic = message.topic
            except UnicodeDecodeError:  # forbidden by MQTT, but the message must still be acknowledged
                topic = "\N{REPLACEMENT CHARACTER}"
            if message.qos:
                self.unacknowledged_ids.add(message.mid)
            self._on_message(ReceivedMessage(topic, bytes(message.payload), message.mid, message.retain, message.dup))
        return bool(messages)

    def _handle_decode_error(self, error_name: str) -> UnavailableError:
        """Close the connection, activate the fallback if it can help, and return the error to raise."""
        self.abort_connection()
        if not (self.is_v5 and self._is_established):
            return UnavailableError(f"{self._broker_label} sent an invalid packet ({error_name})")
        self._fallback.record_decode_error()
        return PacketDecodeError(
            f"cannot decode an MQTT 5 packet from {self._broker_label} ({error_name}); "
            "check the properties that publishers set"
        )

    def acknowledge_messages(self, packet_ids: Iterable[int]) -> None:
        """Send a PUBACK for each of `packet_ids`, except for 0, which stands for a QoS 0 message."""
        self._set_no_delay(False)  # paho writes each PUBACK separately; let the kernel coalesce them
        for packet_id in filter(None, packet_ids):
            self._client.ack(packet_id, qos=1)
            self.unacknowledged_ids.discard(packet_id)
        self._set_no_delay(True)

    def _wait_for_reply(self, packet_id: int) -> Sequence[ReasonCode]:
        self._process_events_until(lambda: packet_id in self._replies)
        return self._replies.pop(packet_id)

    def _process_events_until(self, is_done: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        while not is_done():
            if time.monotonic() > deadline_s:
                self.abort_connection()
                raise UnavailableError(f"{self._broker_label} did not reply within {REPLY_TIMEOUT_S:g} s")
            self.process_network_events(1.0)

    def subscribe_to_filters(
        self, topic_filters: Sequence[str], *, send_retained: bool = False, retain_as_published: bool = False
    ) -> list[str]:
        """Subscribe to `topic_filters` at QoS 1, and return those that the broker refused.

        On MQTT 5, `send_retained` requests the stored retained messages, and `retain_as_published` keeps the retain
        flag on live ones. MQTT 3.1.1 always sends the former and clears the latter.
        """
        retain_handling = (
            SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE if send_retained else SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        options = SubscribeOptions(1, retainAsPublished=retain_as_published, retainHandling=retain_handling)
        refused_filters = []
        for filter_batch in batched(topic_filters, _MAX_FILTERS_PER_SUBSCRIBE, strict=False):
            _, packet_id = self._client.subscribe(
                [(topic_filter, options) for topic_filter in filter_batch]
                if self.is_v5
                else [(topic_filter, 1) for topic_filter in filter_batch]
            )
            if packet_id is None:
                raise self._create_closed_error()
            # Not strict: a SUBACK of the wrong length must not end the daemon.
            results = zip(filter_batch, self._wait_for_reply(packet_id), strict=False)
            refused_filters += [topic_filter for topic_filter, reason in results if reason.is_failure]
        return refused_filters

    def unsubscribe_from_filters(self, topic_filters: Sequence[str]) -> None:
        """Remove `topic_filters` from the session, without waiting for the reply."""
        if topic_filters:
            self._client.unsubscribe(list(topic_filters))

    def publish_confirmed(self, messages: Sequence[Message]) -> list[tuple[Message, str]]:
        """Publish `messages` in order, wait for each PUBACK, and return the refused ones with their reasons."""
        refusals = []
        for window in batched(messages, self._publish_window, strict=False):
            packet_ids = [self._client.publish(*message).mid for message in window]
            for message, packet_id in zip(window, packet_ids, strict=True):
                reason = self._wait_for_reply(packet_id)[0]
                if reason == _QUOTA_EXCEEDED:
                    raise UnavailableError(f"{self._broker_label} refused {message.topic}: {reason}")
                if reason.is_failure:
                    refusals.append((message, f"the broker refused {message.topic}: {reason}"))
        return refusals

    def publish_unconfirmed(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 0, and return once `payload` is written to the socket, which does not prove delivery."""
        # With a callback set, paho would construct PUBACK arguments for it, which costs more than the write.
        on_publish, self._client.on_publish = self._client.on_publish, None
        try:
            if self._client.publish(topic, payload).rc:
                raise self._create_closed_error()
            self._process_events_until(lambda: not self._client.want_write())
        finally:
            self._client.on_publish = on_publish

    def close(self, final_messages: Sequence[Message] = (), reason: ReasonCode | None = None) -> None:
        """Publish `final_messages` and send DISCONNECT with `reason`. If that fails, the broker publishes the will."""
        with suppress(UnavailableError):
            self.publish_confirmed(final_messages)
            self._client.disconnect(reason)
            self.process_network_events(1.0, read=False)
        self.abort_connection()

    def abort_connection(self) -> None:
        """Close the socket without DISCONNECT, so that the broker publishes the will."""
        if broker_socket := self._client.socket():
            broker_socket.close()


def _has_buffered_data(broker_socket: socket.socket) -> bool:
    """Return whether TLS holds the decrypted remainder of a record, which `poll` does not report."""
    return isinstance(broker_socket, ssl.SSLSocket) and broker_socket.pending() > 0


def _is_readable(broker_socket: socket.socket) -> bool:
    poller = select.poll()  # select() fails on descriptors above 1023
    poller.register(broker_socket, select.POLLIN)
    return _has_buffered_data(broker_socket) or bool(poller.poll(0))
