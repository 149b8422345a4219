"""The central stack's configuration, run without Docker by the real servers and the daemon on loopback."""

import getpass
import json
import re
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
import yaml

from monitor.config.load import load_config
from tests.deploy.grafana import DATASOURCE_PATH
from tests.readings import ARCING_PPM, HEALTHY_PPM, build_hourly_payloads
from tests.servers import SEARCH_PATH, Daemon, InfluxDb, Peer, Process, find_free_port, require_program, wait_until

CENTRAL_DIRECTORY = Path(__file__).resolve().parents[2] / "deploy" / "central"
COMPOSE_CONFIG = yaml.safe_load((CENTRAL_DIRECTORY / "compose.yaml").read_text())
SERVICES = COMPOSE_CONFIG["services"]
OTHER_SITE = "Süd yard (2)"


class CentralStack:
    """A copy of the stack's directory, with generated secrets."""

    def __init__(self, parent_directory):
        self.directory = shutil.copytree(
            CENTRAL_DIRECTORY, parent_directory / "central", ignore=shutil.ignore_patterns(".env", "secrets")
        )
        self.port = find_free_port()
        assert self.run_make_secrets(OTHER_SITE).returncode == 0

    def run_make_secrets(self, *sites):
        return subprocess.run([self.directory / "make-secrets.sh", *sites], capture_output=True, text=True)

    def read_secrets(self):
        logins = {path.name: path.read_text() for path in self.directory.glob("secrets/mqtt/*")}
        return logins | dict(line.split("=") for line in (self.directory / ".env").read_text().splitlines())

    def resolve_environment(self, service):
        secrets = self.read_secrets()
        return {
            key: re.sub(r"\$\{(\w+):\?.*}", lambda match: secrets[match[1]], value)
            for key, value in SERVICES[service]["environment"].items()
        }

    def create_broker(self):
        """Return a Mosquitto process with the command and configuration of its container."""
        require_program("mosquitto")
        container_root = self.directory / "container"
        shutil.copytree(self.directory / "mosquitto", container_root / "config")
        (container_root / "logins").symlink_to(self.directory / "secrets/mqtt")
        (container_root / "data").mkdir()
        config_path = container_root / "config/mosquitto.conf"
        text = config_path.read_text().replace("listener 1883", f"listener {self.port} 127.0.0.1")
        config_path.write_text(text.replace("/mosquitto", str(container_root)) + f"user {getpass.getuser()}\n")
        command = [argument.replace("/mosquitto", str(container_root)) for argument in SERVICES["mosquitto"]["command"]]
        broker = Process(container_root, command, {"PATH": SEARCH_PATH})
        broker.port = self.port
        return broker

    def connect_peer(self, user, *filters):
        password = self.read_secrets()[user]
        return Peer(self.port, *filters, prepare=lambda client: client.username_pw_set(user, password))

    def try_publish(self, user, password, topic="none"):
        """Connect and publish. Return the MQTT 5 reason code of the refused CONNACK, or else of the PUBACK."""
        reason_codes = []

        def on_connect(client, _userdata, _flags, reason_code, _properties):
            if reason_code.is_failure:
                reason_codes.append(reason_code)
            else:
                client.publish(topic, "", 1)

        def on_publish(_client, _userdata, _message_id, reason_code, _properties):
            reason_codes.append(reason_code)

        def poll_reason_codes():
            client.loop(0.1)
            return reason_codes

        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        client.username_pw_set(user, password)
        client.on_connect = on_connect
        client.on_publish = on_publish
        client.connect("127.0.0.1", self.port)
        wait_until(poll_reason_codes, poll_interval_s=0)
        client.disconnect()
        return reason_codes[0]


@pytest.fixture
def stack(tmp_path):
    return CentralStack(tmp_path)


def query_influxdb(influx, query, user="", password="", database="dga"):
    """Return the series that `query` gives, or the HTTP status if it is refused."""
    parameters = urllib.parse.urlencode({"q": query, "u": user, "p": password, "db": database})
    try:
        with urllib.request.urlopen(f"{influx.url}/query?{parameters}", b"", timeout=60) as response:
            return json.load(response)["results"][0].get("series", [])
    except urllib.error.HTTPError as error:
        return error.code


def start_influxdb(stack, exit_stack):
    """Start InfluxDB with the stack's settings, and create the users as the image does at its first start."""
    influx = InfluxDb(stack.directory / "influxdb")
    influx.env = settings = stack.resolve_environment("influxdb")
    exit_stack.enter_context(influx)
    admin_credentials, database = (
        (settings["INFLUXDB_ADMIN_USER"], settings["INFLUXDB_ADMIN_PASSWORD"]),
        settings["INFLUXDB_DB"],
    )
    query_influxdb(influx, "CREATE USER \"{}\" WITH PASSWORD '{}' WITH ALL PRIVILEGES".format(*admin_credentials))
    query_influxdb(influx, f"CREATE DATABASE {database}", *admin_credentials)
    for privilege in ("WRITE", "READ"):
        user, password = settings[f"INFLUXDB_{privilege}_USER"], settings[f"INFLUXDB_{privilege}_USER_PASSWORD"]
        query_influxdb(
            influx,
            f"CREATE USER {user} WITH PASSWORD '{password}'; GRANT {privilege} ON {database} TO {user}",
            *admin_credentials,
        )
    return influx


def test_compose_requires_every_password_without_a_default(stack):
    required_variables = set()
    for service in SERVICES.values():
        for key, value in service.get("environment", {}).items():
            if re.search("PASSWORD|SECRET", key):
                required_variables.add(re.fullmatch(r"\$\{(\w+):\?.+}", value)[1])
    assert required_variables == {name for name in stack.read_secrets() if name.isupper()}


def test_generated_secrets_are_unique_private_and_never_replaced(stack):
    secrets_before = stack.read_secrets()
    assert len(set(secrets_before.values())) == len(secrets_before) and {
        len(secret) for secret in secrets_before.values()
    } == {48}
    assert [(stack.directory / name).stat().st_mode & 0o077 for name in (".env", "secrets")] == [0, 0]
    output = stack.run_make_secrets("west").stdout
    secrets_after = stack.read_secrets()
    assert secrets_after.items() > secrets_before.items() and secrets_after.keys() - secrets_before.keys() == {
        "site-west",
        "sensors-west",
    }
    assert not any(secret in output for secret in secrets_after.values())


@pytest.mark.parametrize("site", ["", "a/b", "#", "+", "a:b", "a\nb", "--help"])
def test_site_name_with_reserved_characters_is_rejected(stack, site):
    secrets_before, result = stack.read_secrets(), stack.run_make_secrets("west", site)
    assert result.returncode == 2 and "usage" in result.stderr and stack.read_secrets() == secrets_before


def test_only_the_tls_proxy_listens_beyond_loopback():
    exposed_services = {
        name for name, service in SERVICES.items() for port in service.get("ports", []) if "127.0.0.1:" not in port
    }
    assert exposed_services == {"tls"} and SERVICES["tls"]["profiles"] == ["tls"]
    bind_options = dict(re.findall(r"bind :(\d+)(.*)", (CENTRAL_DIRECTORY / "haproxy.cfg").read_text()))
    assert set(bind_options) == {port.split(":")[1] for port in SERVICES["tls"]["ports"]}
    assert all(" ssl " in options for options in bind_options.values())


def test_every_mount_source_exists(stack):
    mounts = [*service["volumes"] for service in SERVICES.values()]
    for source in (mount["source"] if isinstance(mount, dict) else mount.split(":")[0] for mount in mounts):
        base_directory = CENTRAL_DIRECTORY if source.startswith("..") else stack.directory
        assert source in COMPOSE_CONFIG["volumes"] or (base_directory / source).exists()


def test_the_broker_does_not_start_without_logins(stack):
    for login_path in stack.directory.glob("secrets/mqtt/*"):
        login_path.unlink()
    broker = stack.create_broker().spawn_process()
    assert broker.process.wait(30) == 2 and "make-secrets.sh" in broker.log


def test_acl_allows_each_login_to_publish_only_to_its_topics(stack, exit_stack):
    exit_stack.enter_context(stack.create_broker())
    secrets = stack.read_secrets()
    assert stack.try_publish(None, None) == stack.try_publish("scada", secrets["site-central"]) == "Not authorized"
    user_by_topic = {
        "sensors/central/T1": "sensors-central",
        f"sensors/{OTHER_SITE}/T1/h2": f"sensors-{OTHER_SITE}",
        "dga/central/T1/alert": "site-central",
        f"dga/{OTHER_SITE}/T1/state": f"site-{OTHER_SITE}",
        f"dga/{OTHER_SITE}/status": f"site-{OTHER_SITE}",
        "dga/central/T1/command": "scada",
        "spBv1.0/group/NDEATH/central": "site-central",
        f"spBv1.0/group/DDEATH/{OTHER_SITE}/T1": f"site-{OTHER_SITE}",
        "spBv1.0/group/NCMD/central": "scada",
        "spBv1.0/STATE/scada": "scada",
    }
    users = [name for name in secrets if not name.isupper()]
    for topic, expected_user in user_by_topic.items():
        assert [user for user in users if not stack.try_publish(user, secrets[user], topic).is_failure] == [
            expected_user
        ]


def test_readings_queued_during_an_outage_reach_scada_and_the_grafana_user(stack, exit_stack):
    broker, influx = exit_stack.enter_context(stack.create_broker()), start_influxdb(stack, exit_stack)
    assert (
        load_config(CENTRAL_DIRECTORY / "daemon/config.toml").mqtt.create_tls_context() is None
    )  # this listener has no TLS
    overrides = {
        "DGA_STATE_DIR": str(stack.directory / "site/state"),
        "DGA_MQTT__HOST": "127.0.0.1",
        "DGA_MQTT__PORT": str(stack.port),
        "DGA_MQTT__PASSWORD_FILE": str(stack.directory / COMPOSE_CONFIG["secrets"]["mqtt_password"]["file"]),
        "DGA_INFLUXDB__URL": influx.url,
    }
    daemon = Daemon(stack.directory / "site", "", stack.resolve_environment("daemon") | overrides)
    uncommented_toml = re.sub(
        r"^# (?=commands =|\[sparkplug]|group =)",
        "",
        (CENTRAL_DIRECTORY / "daemon/config.toml").read_text(),
        flags=re.M,
    )
    daemon.config.write_text(uncommented_toml)
    scada_peer = exit_stack.enter_context(stack.connect_peer("scada", "#"))
    other_site_peer = exit_stack.enter_context(stack.connect_peer(f"site-{OTHER_SITE}", "#"))
    exit_stack.enter_context(daemon)
    scada_peer.wait_until_online()
    wait_until(lambda: any("/DBIRTH/central/T1" in message.topic for message in list(scada_peer.messages)))
    daemon.stop()

    readings = build_hourly_payloads(HEALTHY_PPM, range(1500))  # more than Mosquitto's default queue limit
    readings += build_hourly_payloads(ARCING_PPM, range(1500, 1506))
    with stack.connect_peer("sensors-central") as sensor:
        sensor.publish_payloads("sensors/central/T1", *readings)
    broker.stop()
    broker.start()
    daemon.start()

    datasource, _ = yaml.safe_load(DATASOURCE_PATH.read_text())["datasources"]
    password = stack.resolve_environment("grafana")[datasource["secureJsonData"]["password"].removeprefix("$")]
    grafana_login = (datasource["user"], password, datasource["jsonData"]["dbName"])
    count_query = "SELECT count(h2) FROM dga_gas"
    wait_until(
        lambda: (
            [series["values"][0][1] for series in query_influxdb(influx, count_query, *grafana_login)]
            == [len(readings)]
        )
    )
    assert query_influxdb(influx, count_query) == 401
    assert query_influxdb(influx, count_query, "daemon", daemon.env["DGA_INFLUXDB__PASSWORD"]) == 403
    assert query_influxdb(influx, "DELETE FROM dga_gas", *grafana_login) == 403

    wait_until(
        lambda: any(event["severity"] == "critical" for event in scada_peer.get_json_payloads("dga/central/T1/alert"))
    )
    scada_peer.publish_payloads("dga/central/T1/command", {"command": "acknowledge"})
    wait_until(
        lambda: any(event["event"] == "acknowledged" for event in scada_peer.get_json_payloads("dga/central/T1/alert"))
    )
    assert not any(message.topic.startswith("sensors/") for message in scada_peer.messages)
    assert other_site_peer.messages == [] and "refuse" not in daemon.log
