"""Builds MQTT packets byte by byte, including those that paho refuses to encode or decode."""

import json
import socket

PINGRESP = b"\xd0\x00"
DISCONNECT = b"\xe0\x00"


def prefix_length(body):
    """Prefix `body` with its length as an MQTT variable byte integer."""
    length, prefix = len(body), b""
    while length > 127:
        length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
    return prefix + bytes([length]) + body


def encode_string(text):
    data = text if isinstance(text, bytes) else text.encode()
    return len(data).to_bytes(2) + data


# PUBLISH properties that Mosquitto forwards and paho cannot decode.
BOM_USER_PROPERTY = b"\x26" + encode_string("serial") + encode_string("\ufeff" + "7" * 300)
UNDECODABLE_PROPERTIES = {
    "user-property": BOM_USER_PROPERTY,
    "content-type": b"\x03" + encode_string("\ufeffapplication/json"),
    "response-topic": b"\x08" + encode_string("reply/\ufeff"),
}


def encode_publish(topic, payload, packet_id=0, retain=False, properties=b""):
    """Encode a PUBLISH packet: at QoS 0 if `packet_id` is 0, and for MQTT 3.1.1 if `properties` is None."""
    qos = int(packet_id > 0)
    body = encode_string(topic) + packet_id.to_bytes(2) * qos
    body += b"" if properties is None else prefix_length(properties)
    return bytes([0x30 | qos << 1 | retain]) + prefix_length(body + payload)


def publish_with_properties(port, topic, messages, qos=1, retain=False):
    """Publish `messages`, pairs of a JSON document and encoded properties, in one write to the broker at `port`."""
    connect = b"\x10" + prefix_length(encode_string("MQTT") + b"\x05\x02\x00\x3c\x00" + encode_string("publisher"))
    packets = [
        encode_publish(topic, json.dumps(document).encode(), packet_id * qos, retain, properties)
        for packet_id, (document, properties) in enumerate(messages, start=1)
    ]
    with socket.create_connection(("127.0.0.1", port), 30) as client_socket:
        client_socket.sendall(b"".join([connect, *packets, DISCONNECT]))
        while client_socket.recv(65536):  # the broker closes the connection after it has processed every packet
            pass
