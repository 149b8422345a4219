"""MQTT input to the daemon process, through Mosquitto."""

from contextlib import closing

import pytest

from monitor.config.load import load_config
from monitor.daemon.site import Site
from monitor.domain.events import DAEMON_ASSET, Condition
from monitor.storage.state_directory import StateDirectory
from tests.readings import (
    ARCING_PPM,
    HEALTHY_PPM,
    build_hourly_payloads,
    export_rows,
    get_daemon_alarms,
    get_sample_count,
)
from tests.servers import Peer, format_mqtt_transformer, wait_until
from tests.transport.mqtt_packets import BOM_USER_PROPERTY, publish_with_properties


def stop_daemon(daemon, scada_client):
    daemon.stop()
    wait_until(lambda: scada_client.get_json_payloads("dga/north/status")[-1] == {"online": False})


def test_topic_per_gas_source_yields_one_sample_and_rejects_an_invalid_value(broker, scada_client, start_daemon):
    source = 'topic = "t/+", layout = "topic-per-gas", gather_seconds = 2, fields = { h2 = "Hydrogen" }'
    daemon = start_daemon(f'{broker.toml}[[transformers]]\nname = "T1"\nfluid = "mineral"\nmqtt = {{ {source} }}\n')
    scada_client.wait_until_online()
    for topic_level, payload in (("Hydrogen", "12.5"), ("co", "=1+1"), ("ch4", "4")):
        scada_client.publish_payloads(f"t/{topic_level}", payload)
    wait_until(lambda: get_sample_count(daemon) == 1)
    assert daemon.get_status().transformers[0].reading == {"h2": 12.5, "ch4": 4}
    assert daemon.get_status().health.assets["T1"].rejects == 1
    assert [(row["reason"], row["payload"]) for row in export_rows(daemon, "rejects")] == [
        ("t/co: co must be a number, got '=1+1'", "'=1+1")
    ]


def test_removed_topic_is_unsubscribed_and_undecodable_properties_are_ignored(broker, scada_client, start_daemon):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1") + format_mqtt_transformer("T2"))
    scada_client.wait_until_online()
    stop_daemon(daemon, scada_client)
    daemon.write_config(broker.toml + format_mqtt_transformer("T1"))
    daemon.start()
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T2", {"h2": 1})
    publish_with_properties(broker.port, "sensors/T1", [({"h2": h2}, BOM_USER_PROPERTY) for h2 in range(3)])
    wait_until(lambda: get_sample_count(daemon) == 3)
    assert daemon.get_status().health.rejects == 0


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_input_resumes_after_a_broker_restart_and_silence_raises_an_alarm(protocol, broker, scada_client, start_daemon):
    transformer_toml = format_mqtt_transformer("T1").replace(" }", ", cycle_seconds = 0.3 }")
    daemon = start_daemon(f'{broker.toml}protocol = "{protocol}"\n{transformer_toml}')
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", HEALTHY_PPM)
    wait_until(lambda: get_sample_count(daemon) == 1)
    broker.kill()  # the daemon's session is lost too
    with broker, Peer(broker.port, "dga/#") as sensor:

        def has_stale_state():
            states = sensor.get_json_payloads("dga/north/T1/state")
            return any(state["stale"] and state["reading"]["h2"] == 13 for state in states)

        sensor.wait_until_online()
        sensor.publish_payloads("sensors/T1", HEALTHY_PPM | {"h2": 13})
        wait_until(lambda: get_sample_count(daemon) == 2)
        wait_until(has_stale_state, 60)
        assert "monitor" in [alarm.kind for alarm in daemon.get_status().transformers[0].alarms if alarm.active]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_stored_retained_reading_is_ignored_and_a_live_one_is_accepted(protocol, broker, scada_client, start_daemon):
    scada_client.publish_payloads("sensors/T1", ARCING_PPM, retain=True)
    transformers_toml = format_mqtt_transformer("T1") + format_mqtt_transformer("T2")
    daemon = start_daemon(f'{broker.toml}protocol = "{protocol}"\n{transformers_toml}')
    for hour in range(3):
        scada_client.wait_until_online()
        scada_client.publish_payloads("sensors/T2", *build_hourly_payloads(HEALTHY_PPM, [hour]), retain=True)
        wait_until(lambda hour=hour: get_sample_count(daemon) == hour + 1)
        stop_daemon(daemon, scada_client)
        daemon.start()
    [t1_status] = [status for status in daemon.get_status().transformers if status.asset == "T1"]
    assert (t1_status.time, t1_status.stale) == (None, True)
    assert get_sample_count(daemon) == 3


def test_refused_subscription_alarm_survives_a_restart_and_clears_when_its_source_is_removed(broker, start_daemon):
    def get_alarm_events():
        return [row["event"] for row in export_rows(daemon, "alarms") if row["alarm"] == "subscription-in"]

    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    daemon.stop()
    broker.stop()  # a successful subscription would clear the alarm
    config = load_config(daemon.config)
    with StateDirectory(daemon.state_dir) as state_directory, closing(Site(config, state_directory)) as site:
        site.pipeline.process_items([Condition(DAEMON_ASSET, site.clock(), "subscription-in", True, "Refused.")])
        site.loop.commit_changes()

    daemon.start()
    assert "subscription-in" in get_daemon_alarms(daemon)
    assert get_alarm_events() == ["raised"]
    daemon.stop()
    daemon.write_config('[[transformers]]\nname = "T1"\nfluid = "mineral"\n')
    daemon.start()
    assert get_alarm_events() == ["raised", "cleared"]
