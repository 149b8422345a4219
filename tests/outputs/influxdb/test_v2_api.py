"""Delivery to a fake of the v2 write API, built from its documentation. No real InfluxDB 2 or 3 is tested."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from monitor.config.servers import InfluxDb
from monitor.errors import UnavailableError
from monitor.outputs.influxdb.http_client import HttpStatusError, InfluxHttpClient
from tests.readings import HEALTHY_PPM, START_S, build_hourly_payloads
from tests.servers import format_mqtt_transformer, wait_until

TOKEN = "s3cret"
WRITE_TARGET = "/api/v2/write?bucket=gas+%26+oil&org=grid&precision=ns"


class WriteHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.request_count += 1
        lines = self.rfile.read(int(self.headers["Content-Length"])).decode().split("\n")
        status = self.server.choose_status(lines)
        if self.path != WRITE_TARGET:
            status = 404
        if self.headers["Authorization"] != f"Token {TOKEN}":
            status = 401

        if status == 204:
            self.server.stored_lines.update(lines)
            body = b""
        elif status == 502:
            body = "<html>Accès refusé</html>".encode("latin-1")
        else:
            body = json.dumps({"code": "invalid", "message": f"request with token {TOKEN} failed"}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", WRITE_TARGET)  # for the redirect statuses
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class FakeV2Server(ThreadingHTTPServer):
    """Responds to each write with the status that `choose_status` returns for its lines."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WriteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stored_lines = set()
        self.request_count = 0
        self.choose_status = lambda lines: 204

    def count_gas_lines(self):
        return sum(line.startswith("dga_gas") for line in list(self.stored_lines))


@pytest.fixture
def server(exit_stack):
    server = exit_stack.enter_context(FakeV2Server())
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    exit_stack.callback(server.shutdown)
    return server


@pytest.fixture
def daemon(server, broker, scada_client, start_daemon):
    influx_toml = f'[influxdb]\nurl = "{server.url}"\nbucket = "gas & oil"\norg = "grid"\n'
    daemon = start_daemon(broker.toml + influx_toml + format_mqtt_transformer("T1"), DGA_INFLUXDB__TOKEN=TOKEN)
    scada_client.wait_until_online()
    return daemon


def get_output_error(daemon):
    return daemon.get_status().health.destinations["influxdb"].last_error or ""


@pytest.mark.parametrize("status", [500, 422])
def test_line_that_always_fails_is_isolated_and_the_token_is_redacted(status, server, daemon, scada_client):
    server.choose_status = lambda lines: status if any("h2=77.0" in line for line in lines) else 204
    scada_client.publish_payloads(
        "sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(1, 20)), {"time": START_S, "h2": 77}
    )
    wait_until(lambda: server.count_gas_lines() == 19 and daemon.get_status().health.rejects == 1)
    assert TOKEN not in daemon.log + daemon.get_output("export", "rejects") + daemon.get_output("export", "audit")


@pytest.mark.parametrize("status", [503, 500, 400, 429, 401])
def test_error_for_every_write_is_retried_without_rejecting_lines(status, server, daemon, scada_client):
    server.choose_status = lambda lines: status
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(20)))
    wait_until(lambda: f"HTTP {status}" in get_output_error(daemon))
    server.choose_status = lambda lines: 413 if len(lines) > 8 else 204
    wait_until(lambda: server.count_gas_lines() == 20)
    assert daemon.get_status().health.rejects == 0


@pytest.mark.parametrize("status", [200, 502])
def test_proxy_response_is_not_a_confirmation(status, server, daemon, scada_client):
    server.choose_status = lambda lines: status
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(3)))
    wait_until(lambda: "is not InfluxDB" in get_output_error(daemon))
    server.choose_status = lambda lines: 204
    wait_until(lambda: server.count_gas_lines() == 3)


def post_line(url, **options):
    with closing(InfluxHttpClient(InfluxDb(url=url, bucket="gas & oil", token=TOKEN, **options))) as client:
        client.send_post("/api/v2/write", {"bucket": "gas & oil", "org": "grid", "precision": "ns"}, b"dga_gas h2=1.0")


@pytest.mark.parametrize("status", [302, 307, 429, 503])
def test_client_neither_retries_nor_follows_redirects(status, server):
    server.choose_status = lambda lines: status
    with pytest.raises(HttpStatusError, match=f"HTTP {status}"):
        post_line(server.url)
    assert server.request_count == 1


def test_request_to_an_unresponsive_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(UnavailableError, match="timed out"):
        post_line(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout_seconds=0.2)


def test_importing_the_output_does_not_import_the_client_library():
    script = "import sys, monitor.outputs.influxdb.output; sys.exit('influxdb_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
