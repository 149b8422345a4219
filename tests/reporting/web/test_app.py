"""Routing, request validation, error responses and the limit on concurrent rendering."""

import json
import sqlite3
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from http.client import HTTPConnection
from unittest.mock import Mock

import pytest

from monitor.reporting.web import app
from monitor.reporting.web.pages import Page, PageRenderer
from tests.servers import wait_until


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS", "TRACE"])
def test_methods_other_than_get_and_head_return_405(client, method):
    for url in "/", "/health", "/missing":
        assert f"got {method!r}" in client.fetch_body(url, 405, method, body=b"x")


def test_head_returns_no_body(client):
    assert client.fetch_body("/", method="HEAD") == ""


def test_loopback_listener_accepts_only_loopback_host_headers(client):
    for url in "/", "/health", "/view.css", "/missing":
        assert "got 'elsewhere.invalid'" in client.fetch_body(url, 403, Host="elsewhere.invalid")
    for host in "localhost:9999", "LOCALHOST", "[::1]:80":
        client.fetch_body("/health", Host=host)
    client.fetch_body("/health", 400, Host="[")


def test_non_loopback_listener_accepts_any_host_header(config, site):
    test_client = app.create_app(config, site.status_cache, loopback_hostname=None).test_client()
    assert test_client.get("/health", headers={"Host": "gateway.invalid"}).status_code == 200


def test_only_the_two_static_files_are_served(client):
    assert ":root" in client.fetch_body("/view.css")
    assert "use strict" in client.fetch_body("/page.js")
    for url in "/static/view.css", "/../app.py", "/health/", "/a//b", "/%0A", "/%FF":
        assert "no such page" in client.fetch_body(url, 404)


def test_health_has_the_documented_keys(client):
    expected_keys = "time uptime_s working samples rejects free_mb database_mb model configuration destinations assets"
    assert list(json.loads(client.fetch_body("/health"))) == expected_keys.split()


@pytest.mark.parametrize(
    ("error", "expected_log_method"),
    [(sqlite3.OperationalError("detail"), "warning"), (KeyError("detail"), "exception")],
)
def test_exception_returns_500_without_details_and_is_logged(client, monkeypatch, error, expected_log_method):
    monkeypatch.setattr(PageRenderer, "render_fleet_page", Mock(side_effect=[error, Page("recovered")]))
    monkeypatch.setattr(app, "log", logger := Mock())
    assert client.fetch_body("/", 500) == "The request failed; see the daemon's log\n"
    assert [name for name, _, _ in logger.method_calls] == [expected_log_method]
    assert client.fetch_body("/") == "recovered"


@pytest.fixture
def blocked_renderer(monkeypatch):
    """A mock of `render_fleet_page` that blocks until its `release_event` is set."""
    release_event = threading.Event()
    renderer = Mock(side_effect=lambda _query: release_event.wait(30) and Page(""), release_event=release_event)
    monkeypatch.setattr(PageRenderer, "render_fleet_page", renderer)
    yield renderer
    release_event.set()


def fetch_status_code(address):
    connection = HTTPConnection(*address, timeout=30)
    connection.request("GET", "/")
    with connection.getresponse() as response:
        return response.status


def test_pages_render_one_at_a_time_and_health_responds_while_the_queue_is_full(client, blocked_renderer, caplog):
    request_count = app.MAX_PENDING_PAGES + 1
    with ThreadPoolExecutor(request_count) as executor:
        futures = [executor.submit(fetch_status_code, client.address) for _ in range(request_count)]
        wait(futures, return_when=FIRST_COMPLETED)
        client.fetch_body("/health")
        wait_until(lambda: blocked_renderer.called)
        assert blocked_renderer.call_count == 1
        blocked_renderer.release_event.set()
    assert sorted(future.result() for future in futures) == [200] * app.MAX_PENDING_PAGES + [503]
    assert caplog.records == []


def test_page_request_returns_503_after_the_render_lock_timeout(client, blocked_renderer, monkeypatch):
    monkeypatch.setattr(app, "RENDER_LOCK_TIMEOUT_S", 0.1)
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(fetch_status_code, client.address) for _ in range(2)]
        wait(futures, return_when=FIRST_COMPLETED)
        blocked_renderer.release_event.set()
    assert sorted(future.result() for future in futures) == [200, 503]
