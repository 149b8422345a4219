"""One Sparkplug session: an MQTT connection with its will, its sequence numbers, and the state of the primary host."""

import math
from collections.abc import Callable, Iterable

import msgspec
import structlog
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET
from monitor.errors import UnavailableError
from monitor.outputs.scada.sparkplug import payload
from monitor.outputs.scada.sparkplug.payload import MetricQuality, SparkplugMessage
from monitor.outputs.scada.values import to_milliseconds
from monitor.transport.mqtt_connection import Message, MqttConnection, ProtocolFallback, ReceivedMessage
from monitor.transport.sockets import Waker

SEQUENCE_MODULUS = 256

log = structlog.get_logger()


class _HostState(msgspec.Struct):
    online: bool
    timestamp: float


class PrimaryHost:
    """Outlives each session, so that an outdated STATE message is still recognised after a reconnection."""

    def __init__(self, name: str) -> None:
        self.topic = f"{payload.NAMESPACE}/STATE/{name}"
        self._last_birth_ms = -math.inf

    def parse_state(self, state_payload: bytes) -> bool | None:
        """Return whether the host is online, or None if `state_payload` is invalid or outdated."""
        try:
            state = msgspec.json.decode(state_payload, type=_HostState)
        except ValueError, RecursionError:
            if state_payload:
                log.warning("the primary host's STATE is not the JSON of Sparkplug 3.0", topic=self.topic)
            return None
        if state.timestamp < self._last_birth_ms:
            return None
        if state.online:  # only births count: a death may have a later timestamp than the birth that follows it
            self._last_birth_ms = state.timestamp
        return state.online


class Session:
    """Connects on construction. Every method but `close` may raise UnavailableError."""

    def __init__(
        self,
        config: Config,
        clock: Callable[[], float],
        waker: Waker,
        host: PrimaryHost | None,
        bd_seq: int,
        fallback: ProtocolFallback,
    ) -> None:
        assert config.broker and config.sparkplug
        self.bd_seq = bd_seq
        self.is_host_online = host is None
        self.has_host_disconnected = False  # it was online and went offline, so this session must end
        self.is_birth_due = True
        self._node_id = config.sparkplug.group, config.site
        self._clock = clock
        self._host = host
        self._sequence = 0
        self._command_topic = payload.build_topic(*self._node_id, "CMD")
        self.connection = MqttConnection(
            config.broker,
            config.build_client_id("sparkplug"),
            waker,
            will=self._build_death_message(),
            fallback=fallback,
            on_message=self._on_message,
        )

    def subscribe_to_host(self) -> None:
        """Subscribe to the node's commands and to the primary host's STATE."""
        if self.connection.subscribe_to_filters([self._command_topic], retain_as_published=True):
            log.error("hosts cannot request a rebirth; check the broker's access list", refused=self._command_topic)
        if self._host and self.connection.subscribe_to_filters([self._host.topic], send_retained=True):
            raise UnavailableError(f"the broker refuses the subscription to {self._host.topic}")

    def publish_messages(self, messages: Iterable[SparkplugMessage]) -> None:
        for message in messages:
            if (message.type, message.asset) == ("BIRTH", DAEMON_ASSET):
                self._sequence = 0
            encoded_message = payload.encode_message(message, to_milliseconds(self._clock()), self._sequence)
            self._sequence = (self._sequence + 1) % SEQUENCE_MODULUS
            topic = payload.build_topic(*self._node_id, message.type, message.asset)
            self.connection.publish_unconfirmed(topic, encoded_message)

    def confirm_delivery(self) -> None:
        """Block until the broker has read every published message, with the primary host still online.

        QoS 0 has no acknowledgement, but a broker reads a connection in order, so a later SUBACK serves as one.
        """
        self.connection.subscribe_to_filters([self._command_topic], retain_as_published=True)
        if self.has_host_disconnected:
            raise UnavailableError("the primary host has gone offline")

    def close(self) -> None:
        disconnect_reason = ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message")
        self.connection.close([self._build_death_message()], disconnect_reason if self.connection.is_v5 else None)

    def _on_message(self, message: ReceivedMessage) -> None:
        self.connection.acknowledge_messages([message.packet_id])
        if message.topic == self._command_topic:
            self.is_birth_due |= not message.retain and payload.is_rebirth_request(message.payload)
        elif self._host and (is_online := self._host.parse_state(message.payload)) is not None:
            self.has_host_disconnected |= self.is_host_online and not is_online
            self.is_host_online = is_online

    def _build_death_message(self) -> Message:
        now_ms = to_milliseconds(self._clock())
        death = SparkplugMessage(
            "DEATH", DAEMON_ASSET, [(payload.BD_SEQ_METRIC, self.bd_seq, now_ms, MetricQuality.GOOD)]
        )
        return Message(payload.build_topic(*self._node_id, "DEATH"), payload.encode_message(death, now_ms, None))
