"""TLS, passwords and tokens, against real Mosquitto and InfluxDB servers."""

import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from monitor.config.servers import Mqtt
from monitor.errors import UnavailableError
from monitor.transport.mqtt_connection import MqttConnection
from monitor.transport.sockets import Waker
from tests.readings import ARCING_PPM, get_daemon_alarms
from tests.servers import InfluxDb, Mosquitto, Peer, format_mqtt_transformer, require_program, wait_until
from tests.transport.mqtt_packets import encode_publish

SECRET = "c0rrect-horse"
NEW_KEY_OPTIONS = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def run_openssl(directory, arguments):
    subprocess.run([require_program("openssl"), *arguments.split()], cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def key_directory(tmp_path_factory):
    """Certificates and keys: two CAs, and three certificates that the first one signed."""
    directory = tmp_path_factory.mktemp("keys")

    def create_certificate(name, options):
        run_openssl(
            directory, f"req -x509 {NEW_KEY_OPTIONS} -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )

    for name in "ca", "other-ca":
        create_certificate(name, "-addext keyUsage=keyCertSign")
    for name, address in ("server", "127.0.0.1"), ("client", "127.0.0.1"), ("other-host", "127.0.0.9"):
        extensions = f"-addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE"
        create_certificate(name, f"-CA ca.pem -CAkey ca.key {extensions}")
    return directory


def create_tls_broker(directory, key_directory, certificate_name="server"):
    password_file = key_directory / "passwords"
    subprocess.run([require_program("mosquitto_passwd"), "-b", "-c", password_file, "north", SECRET], check=True)
    return Mosquitto(
        directory,
        f"cafile {key_directory}/ca.pem\ncertfile {key_directory}/{certificate_name}.pem\n"
        f"keyfile {key_directory}/{certificate_name}.key\nrequire_certificate true\npassword_file {password_file}",
    )


def format_client_tls_toml(key_directory, ca_name="ca"):
    return (
        f'ca_file = "{key_directory}/{ca_name}.pem"\n'
        f'cert_file = "{key_directory}/client.pem"\nkey_file = "{key_directory}/client.key"\n'
    )


def wait_for_output_error(daemon, output_name):
    return wait_until(lambda: daemon.get_status().health.destinations[output_name].last_error)


def test_mqtt_connects_with_client_certificate_and_systemd_credential(
    tmp_path, key_directory, exit_stack, start_daemon
):
    broker = exit_stack.enter_context(create_tls_broker(tmp_path / "broker", key_directory))

    def configure_client(client):
        client.tls_set(key_directory / "ca.pem", key_directory / "client.pem", key_directory / "client.key")
        client.username_pw_set("north", SECRET)

    scada_client = exit_stack.enter_context(Peer(broker.port, "dga/#", prepare=configure_client))
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/dga_mqtt__password").write_text(SECRET + "\n")
    mqtt_toml = f'{broker.toml}username = "north"\n{format_client_tls_toml(key_directory)}'
    daemon = start_daemon(
        f'log_level = "debug"\n{mqtt_toml}{format_mqtt_transformer("T1")}',
        CREDENTIALS_DIRECTORY=str(tmp_path / "credentials"),
    )
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *({"time": 1.7e9 + offset_s, **ARCING_PPM} for offset_s in range(300)))
    wait_until(
        lambda: scada_client.get_json_payloads("dga/north/T1/alert") and daemon.get_status().health.samples == 300
    )
    visible_texts = [
        daemon.log,
        daemon.get_output("status", "--format", "json"),
        daemon.get_output("export", "audit"),
        daemon.get_output("check"),
        str([message.payload for message in scada_client.messages]),
    ]
    assert SECRET not in "".join(visible_texts)
    assert not get_daemon_alarms(daemon)


@pytest.mark.parametrize(
    ("certificate_name", "ca_name", "password", "expected_error"),
    [
        ("server", "other-ca", SECRET, "certificate verify failed"),
        ("other-host", "ca", SECRET, "mismatch"),
        ("server", "ca", "wr0ng-horse", "Not authorized"),
    ],
)
def test_failed_mqtt_authentication_is_reported_without_the_password(
    certificate_name, ca_name, password, expected_error, tmp_path, key_directory, exit_stack, start_daemon
):
    broker = exit_stack.enter_context(create_tls_broker(tmp_path / "broker", key_directory, certificate_name))
    mqtt_toml = f'{broker.toml}username = "north"\n{format_client_tls_toml(key_directory, ca_name)}'
    daemon = start_daemon(mqtt_toml + format_mqtt_transformer("T1"), DGA_MQTT__PASSWORD=password)
    assert expected_error in wait_for_output_error(daemon, "mqtt")
    assert password not in daemon.log


def test_ca_from_the_mosquitto_manual_is_accepted_with_chain_and_name_checks(tmp_path, exit_stack, monkeypatch):
    """The recipe in `man mosquitto-tls` omits X.509 extensions that Python's default context requires."""
    for name in "ca", "other-ca":
        options = f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
        run_openssl(tmp_path, f"req -new -x509 -days 1 -extensions v3_ca {NEW_KEY_OPTIONS} {options}")
    run_openssl(tmp_path, f"req -new {NEW_KEY_OPTIONS} -subj /CN=localhost -keyout server.key -out server.csr")
    run_openssl(tmp_path, "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 1")
    listener_options = f"allow_anonymous true\ncertfile {tmp_path}/server.crt\nkeyfile {tmp_path}/server.key"
    broker = exit_stack.enter_context(Mosquitto(tmp_path / "broker", listener_options))
    waker = exit_stack.enter_context(closing(Waker()))

    def open_connection(host, ca_name):
        return MqttConnection(Mqtt(host=host, port=broker.port, ca_file=tmp_path / f"{ca_name}.crt"), "test", waker)

    open_connection("localhost", "ca").close()
    with pytest.raises(UnavailableError, match="certificate verify failed"):
        open_connection("localhost", "other-ca")
    with pytest.raises(UnavailableError, match="mismatch"):
        open_connection("127.0.0.1", "ca")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))  # the system's trust store
    MqttConnection(Mqtt(host="localhost", port=broker.port, tls=True), "test", waker).close()


def test_packets_left_in_the_tls_buffer_are_read_without_waiting_for_the_socket(key_directory, exit_stack):
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(key_directory / "server.pem", key_directory / "server.key")
    listener = exit_stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def send_one_record():
        broker_socket = exit_stack.enter_context(server_context.wrap_socket(listener.accept()[0], server_side=True))
        broker_socket.recv(4096)  # CONNECT
        broker_socket.sendall(b"\x20\x03\x00\x00\x00" + encode_publish("a", b"1") * 600)  # CONNACK and a backlog

    exit_stack.enter_context(ThreadPoolExecutor(1)).submit(send_one_record)
    settings, messages = Mqtt(port=listener.getsockname()[1], ca_file=key_directory / "ca.pem"), []
    connection = MqttConnection(
        settings, "test", exit_stack.enter_context(closing(Waker())), on_message=messages.append
    )
    exit_stack.callback(connection.abort_connection)
    deadline_s = time.monotonic() + 10
    while len(messages) < 600:
        connection.process_network_events(10)
        assert time.monotonic() < deadline_s


def test_password_for_a_remote_broker_implies_tls_unless_disabled():
    credentials = {"username": "north", "password": SECRET}
    assert Mqtt(host="broker.invalid", **credentials).uses_tls
    assert not Mqtt(host="broker.invalid", tls=False, **credentials).uses_tls
    assert not Mqtt(host="127.0.0.1", **credentials).uses_tls


def test_influxdb_verifies_the_certificate_and_rereads_the_password_file(
    tmp_path, key_directory, exit_stack, broker, scada_client, start_daemon
):
    with InfluxDb(tmp_path / "influxdb") as http_server:
        http_server.run_query(f"CREATE USER admin WITH PASSWORD '{SECRET}' WITH ALL PRIVILEGES")
    https_options = (
        "auth-enabled = true\nhttps-enabled = true\n"
        f'https-certificate = "{key_directory}/server.pem"\nhttps-private-key = "{key_directory}/server.key"'
    )
    https_server = exit_stack.enter_context(InfluxDb(tmp_path / "influxdb", https_options))
    influx_toml = https_server.format_toml().replace("http:", "https:")
    influx_toml += f'username = "admin"\npassword_file = "{tmp_path}/password"\n'
    (tmp_path / "password").write_text("wr0ng-horse")

    daemon = start_daemon(broker.toml + influx_toml + format_mqtt_transformer("T1"))
    assert "CERTIFICATE_VERIFY_FAILED" in wait_for_output_error(daemon, "influxdb")
    daemon.stop()
    daemon.write_config(
        f'{broker.toml}{influx_toml}ca_file = "{key_directory}/ca.pem"\n' + format_mqtt_transformer("T1")
    )
    daemon.start()
    assert "401" in wait_for_output_error(daemon, "influxdb")
    scada_client.publish_payloads("sensors/T1", ARCING_PPM)
    (tmp_path / "password").write_text(SECRET + "\n")
    wait_until(lambda: (health := daemon.get_status().health).samples and not health.destinations["influxdb"].backlog)
    assert "horse" not in daemon.log
    https_server.stop()
    with InfluxDb(tmp_path / "influxdb") as http_server:
        assert http_server.run_query("SELECT c2h2 FROM dga_gas")[0]["c2h2"] == 541
