"""The site as a Sparkplug B 3.0 edge node, with a device for each transformer."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from monitor.alerting.batch_result import BatchResult
from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET, sort_by_risk
from monitor.errors import UnavailableError
from monitor.outputs.output import IDLE_TIMEOUT_S, Output
from monitor.outputs.scada.sparkplug.live_feed import LiveFeed
from monitor.outputs.scada.sparkplug.reporters import DeviceReporter, NodeReporter
from monitor.outputs.scada.sparkplug.session import SEQUENCE_MODULUS, PrimaryHost, Session
from monitor.outputs.scada.sparkplug.updates import decode_entries, encode_entries
from monitor.storage.records import OutboxEntry, RejectedItem
from monitor.storage.status_cache import StatusCache
from monitor.transport.mqtt_connection import ProtocolFallback

HOST_STATE_TIMEOUT_S = 0.5  # for the retained STATE to arrive after subscribing
MAX_CLOCK_STEP_BACK_S = 60.0  # after a larger step, hosts ignore our timestamps until the next birth


class SparkplugOutput(Output):
    """Sends each outbox entry live if the host is online when it is committed, and as history otherwise."""

    name = "sparkplug"
    max_batch_items = 1000

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        super().__init__()
        assert config.broker and config.sparkplug
        self._config = config
        self._idle_timeout_s = min(config.broker.keepalive_seconds / 4, IDLE_TIMEOUT_S)
        self._clock = status_cache.clock
        self._live_feed = LiveFeed(status_cache, self.waker.wake)
        self._host = PrimaryHost(config.sparkplug.primary_host) if config.sparkplug.primary_host else None
        self._protocol_fallback = ProtocolFallback()
        self._connect_count = 0
        self._session: Session | None = None
        self._reporters: dict[str, NodeReporter | DeviceReporter] = {}
        self._live_payload_hashes: set[int] = set()  # sent live in this session, and not yet confirmed
        self._last_clock_s = 0.0
        self._host_deadline_s = 0.0  # monotonic
        self._keep_session_on_error = False

    def encode(self, result: BatchResult) -> Iterator[OutboxEntry]:
        for entry in encode_entries(result):
            self._live_feed.offer_entry(entry)
            yield entry

    def connect(self) -> bool:
        if self._session and self._session.has_host_disconnected:
            self.close(graceful=True)
        session = self._session or self._open_session()
        if not session.is_host_online:
            return False
        previous_clock_s, self._last_clock_s = self._last_clock_s, self._clock()
        session.is_birth_due |= self._last_clock_s < previous_clock_s - MAX_CLOCK_STEP_BACK_S
        if session.is_birth_due:
            self._publish_births(session)
        return True

    def write(self, payloads: Sequence[bytes]) -> list[RejectedItem]:
        assert self._session
        self._live_feed.wait_for_statuses(payloads)
        self._publish_live_updates(self._session)
        rejected_items = []
        history = decode_entries(payload for payload in payloads if hash(payload) not in self._live_payload_hashes)
        for asset, updates in history.items():
            if reporter := self._reporters.get(asset):
                self._session.publish_messages(reporter.report_history(updates, self._clock()))
            else:
                reason = f"{asset} is no longer in the configuration"
                rejected_items.append(RejectedItem(msgspec.json.encode(updates), reason))
        self._session.confirm_delivery()
        self._live_payload_hashes.difference_update(map(hash, payloads))
        return rejected_items

    def publish_status(self) -> bool:
        session = self._session
        assert session
        if not session.is_host_online:
            return session.has_host_disconnected
        return session.is_birth_due or session.has_host_disconnected or self._publish_live_updates(session)

    def wait_for_work(self) -> None:
        session = self._session
        assert session
        session.connection.process_network_events(
            self._idle_timeout_s if session.is_host_online else HOST_STATE_TIMEOUT_S
        )
        is_waiting_for_host = not (session.is_host_online or session.has_host_disconnected)
        if self._host and is_waiting_for_host and time.monotonic() > self._host_deadline_s:
            # Reported as an outage, so that a misspelt primary_host shows in the status and raises an alarm.
            self._keep_session_on_error = True
            raise UnavailableError(f"the primary host is not online at {self._host.topic}")

    def close(self, *, graceful: bool) -> None:
        keep_session, self._keep_session_on_error = self._keep_session_on_error and not graceful, False
        if keep_session:
            return
        session, self._session = self._session, None
        self._live_payload_hashes.clear()
        if session and (graceful or session.has_host_disconnected):
            session.close()
        elif session:
            session.connection.abort_connection()

    def _open_session(self) -> Session:
        bd_seq = self._connect_count % SEQUENCE_MODULUS
        self._connect_count += 1
        try:
            self._session = Session(self._config, self._clock, self.waker, self._host, bd_seq, self._protocol_fallback)
        except UnavailableError as error:
            if isinstance(error.__cause__, OSError):  # no CONNECT reached the broker, so bdSeq is still unused
                self._connect_count -= 1
            raise
        self._session.subscribe_to_host()
        self._host_deadline_s = time.monotonic() + HOST_STATE_TIMEOUT_S
        return self._session

    def _publish_births(self, session: Session) -> None:
        session.is_birth_due = False
        statuses, _ = self._live_feed.pop_updates(all_statuses=True)  # the outbox delivers the payloads as history
        self._reporters = {DAEMON_ASSET: NodeReporter(session.bd_seq)}
        for status in sort_by_risk(statuses.values()):
            self._reporters.setdefault(status.asset, DeviceReporter(status))
        for asset, reporter in self._reporters.items():
            session.publish_messages(reporter.report_birth(statuses[asset], self._clock()))

    def _publish_live_updates(self, session: Session) -> bool:
        statuses, payloads = self._live_feed.pop_updates()
        updates = decode_entries(payloads)
        for asset in sorted(statuses, key=lambda asset: not updates[asset].events):  # those with events first
            session.publish_messages(self._reporters[asset].report_live(statuses[asset], updates[asset], self._clock()))
        self._live_payload_hashes.update(map(hash, payloads))
        if statuses:
            session.connection.process_network_events(0)  # publishing at QoS 0 does not read incoming commands
        return bool(statuses)
