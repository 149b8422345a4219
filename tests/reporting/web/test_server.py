"""The limits on connections, and the life cycle of the page server."""

import json
import os
import resource
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest

from monitor.errors import UserError
from monitor.reporting.web import server
from monitor.reporting.web.pages import Page, PageRenderer
from tests.reporting.web.helpers import run_page_server
from tests.servers import is_port_open, wait_until

FLEET_REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
HEALTH_REQUEST = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def connection(client, monkeypatch):
    """A raw connection to the server, with a transfer timeout of 1 s."""
    monkeypatch.setattr(server, "TRANSFER_TIMEOUT_S", 1.0)
    with socket.create_connection(client.address, 30) as connection:
        yield connection


def read_until_closed(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def count_open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def test_new_connection_displaces_the_oldest_idle_one(client, exit_stack):
    idle_connections = [
        exit_stack.enter_context(socket.create_connection(client.address, 5))
        for _ in range(server.MAX_CONNECTIONS + 18)
    ]
    assert json.loads(client.fetch_body("/health"))["working"]
    assert [read_until_closed(connection) for connection in idle_connections[:19]] == [b""] * 19
    idle_connections[19].sendall(HEALTH_REQUEST)
    assert read_until_closed(idle_connections[19]).startswith(b"HTTP/1.1 200")


def test_incomplete_request_times_out(connection):
    connection.sendall(b"GET / HTTP/1.1\r\n")
    assert connection.recv(1) == b""


def test_sending_slowly_does_not_extend_the_request_timeout(connection):
    connection.sendall(b"GET / HTTP/1.1\r\nX-Padding: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            connection.sendall(b"x")
            time.sleep(0.05)


def test_reading_slowly_does_not_extend_the_response_timeout(connection, monkeypatch):
    page = Page("x" * (15 << 20))
    monkeypatch.setattr(PageRenderer, "render_fleet_page", Mock(return_value=page))
    connection.sendall(FLEET_REQUEST)
    for _ in range(30):
        connection.recv(64 << 10)
        time.sleep(0.1)
    assert len(read_until_closed(connection)) < len(page.html) - 30 * (64 << 10)


def test_rendering_time_does_not_count_towards_the_timeouts(connection, monkeypatch):
    monkeypatch.setattr(PageRenderer, "render_fleet_page", lambda *_: time.sleep(2) or Page("complete"))
    connection.sendall(FLEET_REQUEST)
    assert read_until_closed(connection).endswith(b"complete")


def test_connection_serves_only_one_request(connection):
    connection.sendall(HEALTH_REQUEST * 3)
    response = read_until_closed(connection)
    assert response.count(b"HTTP/1.1 200") == 1
    assert b"Connection: close" in response


def test_urgent_data_closes_the_connection_at_once(client):
    with socket.create_connection(client.address, server.TRANSFER_TIMEOUT_S / 2) as connection:
        connection.send(b"!", socket.MSG_OOB)
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""


def test_oversized_requests_are_rejected_with_security_headers(client):
    client.fetch_body("/health", Padding="x" * (server.MAX_REQUEST_BYTES - 200))
    client.fetch_body("/health", 431, Padding="x" * (server.MAX_REQUEST_BYTES - 50))
    client.fetch_body("/health", 413, **{"Content-Length": str(server.MAX_REQUEST_BYTES + 1)})


def test_malformed_request_returns_400_with_security_headers_and_logs_nothing(connection, caplog):
    connection.sendall(b"not HTTP at all\r\n\r\n")
    response = read_until_closed(connection)
    assert response.split()[1] == b"400"
    assert b"Content-Security-Policy" in response
    assert caplog.records == []


def test_descriptors_above_1023_are_served(config, site, exit_stack):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    exit_stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    for _ in range(1024):
        exit_stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    with run_page_server(config, site.status_cache) as client:
        client.fetch_body("/health")


def test_event_loop_does_not_wake_without_connections(config, site, monkeypatch):
    loop_spy = Mock(wraps=server.wasyncore.loop)
    monkeypatch.setattr(server.wasyncore, "loop", loop_spy)
    with run_page_server(config, site.status_cache):
        wait_until(lambda: loop_spy.called)
        time.sleep(1.2)
        assert loop_spy.call_count == 1


def test_stop_releases_the_port_the_threads_and_the_descriptors(config, site):
    initial_threads, initial_descriptor_count = set(threading.enumerate()), count_open_descriptors()
    for _ in range(3):
        with run_page_server(config, site.status_cache) as client:
            idle_connection = socket.create_connection(client.address, 5)
            client.fetch_body("/health")
        with idle_connection:
            assert idle_connection.recv(1) == b""
    wait_until(lambda: set(threading.enumerate()) <= initial_threads)
    assert count_open_descriptors() <= initial_descriptor_count


def test_port_in_use_is_a_user_error_and_run_after_stop_releases_the_port(config, site):
    first_server = server.PageServer(config, site.status_cache)
    with pytest.raises(UserError, match=f"web.listen.*{config.web.listen.port}"):
        server.PageServer(config, site.status_cache)
    first_server.stop()
    first_server.run()
    assert not is_port_open(config.web.listen.port)
