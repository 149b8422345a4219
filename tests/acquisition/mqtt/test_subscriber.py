"""Subscriber against Mosquitto, with a fake sink whose commits the test controls."""

import json
import threading
import time
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from monitor.acquisition.mqtt.commands import CommandRouter
from monitor.acquisition.mqtt.routes import SampleRouter
from monitor.acquisition.mqtt.subscriber import Subscriber
from monitor.config.site import Config
from monitor.domain.quantities import H2
from monitor.domain.samples import Sample
from monitor.storage.records import Reject
from tests.servers import Peer, wait_until
from tests.transport.mqtt_packets import BOM_USER_PROPERTY, UNDECODABLE_PROPERTIES, publish_with_properties

COMMAND_TOPIC = "dga/north/T1/command"
FALLBACK_START_EVENT = "switching to MQTT 3.1.1"
FALLBACK_END_EVENT = "switching back to MQTT 5"


class FakeSink:
    write_error = None

    def __init__(self, auto_commit=True):
        self.auto_commit = auto_commit
        self.batches, self.commit_callbacks = [], []

    def submit_items(self, items, on_commit=None):
        if on_commit:
            self.batches.append(items)
            if self.auto_commit:
                on_commit()
            else:
                self.commit_callbacks.append(on_commit)

    @property
    def items(self):
        return [*batch for batch in self.batches]

    @property
    def h2_batches(self):
        return [[sample.values[H2] for sample in batch] for batch in self.batches]

    @property
    def h2_values(self):
        return [item.values[H2] for item in self.items if isinstance(item, Sample)]


@pytest.fixture
def start_subscriber(broker, exit_stack):
    """Start a Subscriber on its own thread; return it and a function that stops it."""

    def start_thread(sink, router_type=SampleRouter, **mqtt_options):
        transformers = [{"name": "T1", "fluid": "mineral", "mqtt": {"topic": "in"}}]
        config = Config(site="north", mqtt={"port": broker.port} | mqtt_options, transformers=transformers)
        status_cache = SimpleNamespace(clock=time.time, subscription_ready_events=[])
        subscriber = Subscriber(config, router_type(config), status_cache, sink)
        thread = threading.Thread(target=subscriber.run, daemon=True)

        def stop_subscriber():
            subscriber.stop()
            thread.join()

        thread.start()
        exit_stack.callback(stop_subscriber)
        assert status_cache.subscription_ready_events[0].wait(30)
        return subscriber, stop_subscriber

    return start_thread


@pytest.fixture
def log_entries():
    with capture_logs() as entries:
        yield entries


def get_log_events(log_entries):
    return [entry["event"] for entry in log_entries]


def test_messages_during_a_slow_commit_form_the_next_batch_and_are_submitted_on_stop(broker, start_subscriber):
    sink = FakeSink(auto_commit=False)
    subscriber, stop_subscriber = start_subscriber(sink, keepalive_seconds=2)
    with Peer(broker.port) as sensor:

        def publish_at_qos_0(*h2_values):
            for h2 in h2_values:
                sensor.client.publish("in", json.dumps({"h2": h2}))
            sensor.publish_payloads("other", "this PUBACK shows that the broker has read the earlier messages")

        sensor.publish_payloads("in", {"h2": 1})
        wait_until(lambda: sink.batches)
        publish_at_qos_0(2, 3)
        time.sleep(5)  # more than twice the keepalive interval
        assert (sink.h2_batches, subscriber.last_error) == ([[1]], None)
        sink.commit_callbacks.pop()()
        wait_until(lambda: sink.commit_callbacks)
        publish_at_qos_0(4, 5)
        stop_subscriber()
    assert sink.h2_batches == [[1], [2, 3], [4, 5]]


@pytest.mark.parametrize("properties", UNDECODABLE_PROPERTIES.values(), ids=UNDECODABLE_PROPERTIES)
def test_undecodable_properties_lose_and_duplicate_no_reading(properties, broker, start_subscriber, log_entries):
    start_subscriber(sink := FakeSink())
    messages = [({"h2": h2}, properties if h2 in (50, 120) else b"") for h2 in range(200)]
    publish_with_properties(broker.port, "in", messages)
    wait_until(lambda: FALLBACK_END_EVENT in get_log_events(log_entries))
    publish_with_properties(broker.port, "in", [({"h2": 200}, b"")])
    wait_until(lambda: 200 in sink.h2_values)
    assert sink.h2_values == list(range(201))
    assert get_log_events(log_entries) == [FALLBACK_START_EVENT, FALLBACK_END_EVENT]


def test_backlog_with_undecodable_properties_is_drained_and_the_session_persists(broker, start_subscriber, log_entries):
    _, stop_subscriber = start_subscriber(sink := FakeSink())
    stop_subscriber()
    publish_with_properties(broker.port, "in", [({"h2": 0}, BOM_USER_PROPERTY)], retain=True)
    messages = [({"h2": h2}, BOM_USER_PROPERTY if h2 % 1000 == 0 else b"") for h2 in range(1, 3000)]
    publish_with_properties(broker.port, "in", messages)
    _, stop_subscriber = start_subscriber(sink)
    wait_until(lambda: FALLBACK_END_EVENT in get_log_events(log_entries))
    stop_subscriber()
    publish_with_properties(broker.port, "in", [({"h2": 3000}, b"")])
    start_subscriber(sink)
    wait_until(lambda: 3000 in sink.h2_values)
    assert sink.h2_values == list(range(3001))
    assert get_log_events(log_entries) == [FALLBACK_START_EVENT, FALLBACK_END_EVENT]


def test_reading_received_during_the_fallback_is_redelivered_unless_committed(broker, start_subscriber):
    _, stop_subscriber = start_subscriber(stalled_sink := FakeSink(auto_commit=False))
    publish_with_properties(broker.port, "in", [({"h2": 1}, BOM_USER_PROPERTY)])
    wait_until(lambda: stalled_sink.h2_values)
    stop_subscriber()
    start_subscriber(sink := FakeSink())
    assert wait_until(lambda: sink.h2_values) == [1]


def test_second_decode_error_keeps_mqtt_311_so_that_qos_0_readings_arrive(broker, start_subscriber, log_entries):
    start_subscriber(sink := FakeSink())
    publish_with_properties(broker.port, "in", [({"h2": 1}, BOM_USER_PROPERTY)])
    wait_until(lambda: FALLBACK_END_EVENT in get_log_events(log_entries))
    publish_with_properties(broker.port, "in", [({"h2": 2}, BOM_USER_PROPERTY)])
    wait_until(lambda: 2 in sink.h2_values)
    time.sleep(3)  # longer than a drained fallback lasts
    publish_with_properties(broker.port, "in", [({"h2": 3}, BOM_USER_PROPERTY)], qos=0)
    wait_until(lambda: sink.h2_values == [1, 2, 3])
    assert get_log_events(log_entries) == [FALLBACK_START_EVENT, FALLBACK_END_EVENT, FALLBACK_START_EVENT]


def build_command(note):
    return {"command": "ack", "note": str(note)}


def test_commands_around_undecodable_properties_are_submitted_exactly_once(broker, start_subscriber, log_entries):
    start_subscriber(sink := FakeSink(), CommandRouter)
    messages = [(build_command(index), BOM_USER_PROPERTY if index == 2 else b"") for index in range(5)]
    publish_with_properties(broker.port, COMMAND_TOPIC, messages)
    wait_until(lambda: FALLBACK_END_EVENT in get_log_events(log_entries))
    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command(5), b"")])
    wait_until(lambda: len(sink.items) >= 6)
    assert [command.note for command in sink.items] == list("012345")


def test_retained_commands_are_rejected_during_the_fallback_and_none_is_queued_for_a_restart(broker, start_subscriber):
    _, stop_subscriber = start_subscriber(sink := FakeSink(), CommandRouter)
    for expected_count in 1, 2:  # the first triggers the fallback, and the second is published during it
        publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command("old"), BOM_USER_PROPERTY)], retain=True)
        wait_until(lambda expected_count=expected_count: len(sink.items) == expected_count)
    assert [type(item) for item in sink.items] == [Reject, Reject]
    stop_subscriber()

    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command("sent while stopped"), b"")])
    start_subscriber(sink := FakeSink(), CommandRouter)
    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command("new"), b"")])
    assert [command.note for command in wait_until(lambda: sink.items)] == ["new"]


def test_retained_command_is_rejected_after_a_broker_restart_during_the_fallback(broker, start_subscriber, log_entries):
    subscriber, _ = start_subscriber(sink := FakeSink(), CommandRouter)
    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command(1), BOM_USER_PROPERTY)])
    wait_until(lambda: FALLBACK_END_EVENT in get_log_events(log_entries))
    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command(2), BOM_USER_PROPERTY)])
    wait_until(lambda: len(sink.items) == 2)
    broker.kill()
    wait_until(lambda: subscriber.last_error)
    broker.start()
    wait_until(lambda: not subscriber.last_error)
    publish_with_properties(broker.port, COMMAND_TOPIC, [(build_command(3), b"")], retain=True)
    assert type(wait_until(lambda: sink.items[2:])[0]) is Reject
