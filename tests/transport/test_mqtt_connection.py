"""MqttConnection against a scripted broker, which controls the bytes on the wire, and against Mosquitto."""

import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.servers import Mqtt
from monitor.errors import UnavailableError
from monitor.transport.mqtt_connection import (
    Message,
    MqttConnection,
    PacketDecodeError,
    ProtocolFallback,
    ReceivedMessage,
)
from monitor.transport.sockets import Waker
from tests.servers import wait_until
from tests.transport.mqtt_packets import (
    PINGRESP,
    UNDECODABLE_PROPERTIES,
    encode_publish,
    encode_string,
    publish_with_properties,
)

CONNACKS = {"5": b"\x20\x03\x00\x00\x00", "3.1.1": b"\x20\x02\x00\x00"}


def accept_client(listener, connack):
    broker_socket, _ = listener.accept()
    broker_socket.settimeout(30)
    broker_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    broker_socket.recv(4096)  # CONNECT
    broker_socket.sendall(connack)
    return broker_socket


@contextmanager
def connect_to_scripted_broker(protocol="5", **options):
    """Yield a connection, the broker's end of its socket, and the list of received messages."""
    received_messages = []
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool, closing(Waker()) as waker:
        accept_future = pool.submit(accept_client, listener, CONNACKS[protocol])
        settings = Mqtt(port=listener.getsockname()[1], protocol=protocol)
        connection = MqttConnection(settings, "test", waker, on_message=received_messages.append, **options)
        with accept_future.result() as broker_socket:
            yield connection, broker_socket, received_messages
        connection.abort_connection()


def process_events_until(connection, condition):
    wait_until(lambda: connection.process_network_events(0.01) or condition(), poll_interval_s=0)


message_strategy = st.builds(
    lambda topic, size, packet_id, retain: ReceivedMessage(topic, bytes([size % 256]) * size, packet_id, retain, False),
    st.text(min_size=1, max_size=20),
    st.sampled_from([0, 1, 100, 127, 128, 300, 16_384]),
    st.sampled_from([0, 1, 256, 65_535]),
    st.booleans(),
)
properties_strategy = st.binary(max_size=200).map(lambda correlation_data: b"\x09" + encode_string(correlation_data))


@given(st.lists(message_strategy, max_size=3), st.none() | properties_strategy, st.sets(st.integers(1, 400)))
def test_messages_arrive_complete_and_in_order_for_any_stream_segmentation(messages, properties, split_offsets):
    stream = b"".join(
        encode_publish(message.topic, message.payload, message.packet_id, message.retain, properties) + PINGRESP
        for message in messages
    )
    protocol = "3.1.1" if properties is None else "5"
    with connect_to_scripted_broker(protocol) as (connection, broker_socket, received_messages):
        for start, stop in pairwise([0, *sorted(split_offsets), len(stream) + 400]):
            broker_socket.sendall(stream[start:stop])
            connection.process_network_events(0)
        process_events_until(connection, lambda: len(received_messages) == len(messages))
    assert received_messages == messages


def test_one_call_reads_many_packets_and_only_acknowledged_ids_get_a_puback():
    with connect_to_scripted_broker() as (connection, broker_socket, received_messages):
        broker_socket.sendall(b"".join(encode_publish("a", b"1", packet_id) + PINGRESP for packet_id in range(50)))
        connection.process_network_events(0.1, read=False)
        assert received_messages == []
        connection.process_network_events(30)
        assert len(received_messages) == 50
        connection.acknowledge_messages([0, 7])
        assert broker_socket.recv(4096) == b"\x40\x02\x00\x07"
        assert connection.unacknowledged_ids == set(range(1, 50)) - {7}


@pytest.mark.parametrize(
    "packet",
    [
        pytest.param(b"\x30\xff\xff\xff\xff\x01", id="five-byte length"),
        pytest.param(b"\x32\x03\x00\x09a", id="truncated topic"),
        pytest.param(b"\x36\x06\x00\x01a\x00\x01\x00", id="QoS 3"),
        pytest.param(b"\x30\x04\x00\x01a\x05", id="truncated properties"),
        pytest.param(encode_publish("a", b"1", properties=b"\x7f\x00"), id="unknown property"),
        pytest.param(encode_publish("a", b"1", properties=b"\x03\x00\x01\xff"), id="invalid UTF-8 in a property"),
        # Mosquitto 2.0.11 forwards this one.
        pytest.param(encode_publish("a", b"1", properties=b"\x01\x02"), id="payload format indicator of 2"),
    ],
)
def test_malformed_packet_closes_the_connection_after_delivering_earlier_messages(packet):
    valid_packet = encode_publish("a", b"1", 7)
    with connect_to_scripted_broker() as (connection, broker_socket, received_messages):
        broker_socket.sendall(valid_packet + packet + valid_packet)
        with pytest.raises(PacketDecodeError):
            process_events_until(connection, lambda: False)
        with pytest.raises(UnavailableError, match="closed the connection"):
            connection.process_network_events(0)
    assert received_messages == [ReceivedMessage("a", b"1", 7, False, False)]


def test_topic_with_invalid_utf8_is_delivered_so_that_it_can_be_acknowledged():
    with connect_to_scripted_broker() as (connection, broker_socket, received_messages):
        broker_socket.sendall(encode_publish(b"a/\xff", b"1", 7))
        process_events_until(connection, lambda: received_messages)
    assert received_messages == [ReceivedMessage("\ufffd", b"1", 7, False, False)]


def test_fallback_is_deactivated_if_the_broker_does_not_accept_mqtt_311():
    fallback = ProtocolFallback()
    fallback.record_decode_error()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool, closing(Waker()) as waker:
        pool.submit(lambda: accept_client(listener, b"\x20\x02\x00\x01").close())
        with pytest.raises(UnavailableError):
            MqttConnection(Mqtt(port=listener.getsockname()[1]), "test", waker, fallback=fallback)
    assert not fallback.is_active


@pytest.mark.parametrize("properties", UNDECODABLE_PROPERTIES.values(), ids=UNDECODABLE_PROPERTIES)
def test_retained_message_with_undecodable_properties_arrives_after_the_fallback(properties, broker, exit_stack):
    publish_with_properties(broker.port, "a/\ufeff", [({"h2": 1}, properties)], retain=True)
    fallback, received_messages, waker = ProtocolFallback(), [], exit_stack.enter_context(closing(Waker()))

    def receive_retained_message():
        settings = Mqtt(port=broker.port)
        connection = MqttConnection(settings, "test", waker, fallback=fallback, on_message=received_messages.append)
        exit_stack.callback(connection.abort_connection)
        connection.subscribe_to_filters(["a/+"], send_retained=True)
        process_events_until(connection, lambda: received_messages)

    with pytest.raises(PacketDecodeError):
        receive_retained_message()
    receive_retained_message()
    assert [(message.topic, message.payload) for message in received_messages] == [("a/\ufeff", b'{"h2": 1}')]


def test_connection_works_with_a_file_descriptor_above_1023(broker, exit_stack):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, 2048), hard_limit))
    exit_stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    for _ in range(1024):
        exit_stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    received_messages, waker = [], exit_stack.enter_context(closing(Waker()))
    connection = MqttConnection(Mqtt(port=broker.port), "test", waker, on_message=received_messages.append)
    assert connection.subscribe_to_filters(["a"]) == []
    assert connection.publish_confirmed([Message("a", b"1")]) == []
    process_events_until(connection, lambda: received_messages)
    connection.close()
