"""Delivery of alerts, states and Sparkplug messages from the daemon process to Mosquitto."""

import json
import signal

from tests.daemon.polled_monitor import PolledMonitor
from tests.readings import ARCING_PPM, export_rows, get_daemon_alarms
from tests.servers import Mosquitto, Peer, format_mqtt_transformer, wait_until
from tests.transport.mqtt_packets import BOM_USER_PROPERTY, publish_with_properties


def test_alert_stays_queued_without_a_puback_and_state_precedes_the_backlog(
    broker, scada_client, exit_stack, start_daemon
):
    polled_monitor = PolledMonitor(exit_stack)
    daemon = start_daemon(broker.toml + polled_monitor.toml)
    scada_client.wait_until_online()
    broker.process.send_signal(signal.SIGSTOP)  # its socket still accepts data
    polled_monitor.start_arcing()
    wait_until(lambda: daemon.get_status().transformers[0].severity == "critical")
    assert daemon.get_status().health.destinations["mqtt"].backlog > 0
    daemon.kill()
    broker.kill()

    with broker, Peer(broker.port, "dga/north/T1/#") as peer, daemon:
        wait_until(lambda: "critical" in [event["severity"] for event in peer.get_json_payloads("dga/north/T1/alert")])
        first_live_message = next(message for message in peer.messages if not message.retain)
        assert first_live_message.topic == "dga/north/T1/state"
        assert json.loads(first_live_message.payload)["severity"] == "critical"


def test_alert_denied_by_the_acl_is_rejected_and_raises_an_alarm(tmp_path, exit_stack, start_daemon):
    (tmp_path / "acl").write_text("topic readwrite sensors/#\ntopic readwrite dga/+/status\n")
    broker = exit_stack.enter_context(Mosquitto(tmp_path / "broker", f"allow_anonymous true\nacl_file {tmp_path}/acl"))
    sensor = exit_stack.enter_context(Peer(broker.port, "dga/+/status"))
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    sensor.wait_until_online()
    sensor.publish_payloads("sensors/T1", ARCING_PPM)
    wait_until(lambda: "refused-mqtt" in get_daemon_alarms(daemon))
    assert "dga/north/T1/alert: Not authorized" in export_rows(daemon, "rejects")[0]["reason"]


def test_retained_host_state_with_undecodable_properties_does_not_block_sparkplug(broker, exit_stack, start_daemon):
    host_state = {"online": True, "timestamp": 1}
    publish_with_properties(broker.port, "spBv1.0/STATE/scada", [(host_state, BOM_USER_PROPERTY)], retain=True)
    host = exit_stack.enter_context(Peer(broker.port, "spBv1.0/grid/#"))
    start_daemon(f'{broker.toml}[sparkplug]\ngroup = "grid"\nprimary_host = "scada"\n{format_mqtt_transformer("T1")}')

    def has_received(topic):
        return topic in [message.topic for message in host.messages]

    wait_until(lambda: has_received("spBv1.0/grid/DBIRTH/north/T1"))
    host.publish_payloads("sensors/T1", ARCING_PPM)
    wait_until(lambda: has_received("spBv1.0/grid/DDATA/north/T1"))
