"""The edge-node rules of Sparkplug B 3.0, by the specification's ids, against Mosquitto and Tahu's decoder."""

import json
import time

import msgspec
import pytest

from monitor.domain.events import DAEMON_ASSET, Acknowledge
from monitor.outputs.scada.points import DAEMON_POINTS, TRANSFORMER_POINTS
from monitor.storage.reader import StoreReader
from monitor.transport import retry
from tests.outputs.scada.control_room import NODE_COMMAND_TOPIC, SPARKPLUG, SparkplugHost, get_metric_quality
from tests.readings import ARCING_PPM, HEALTHY_PPM
from tests.servers import wait_until

PRIMARY_HOST_TOML = SPARKPLUG + 'primary_host = "scada"\n'
H2, C2H2 = "SIML/H2ppm", "SIML/C2H2ppm"


@pytest.fixture
def start_node(broker, host, relay, daemon):
    """Start a node that reaches the broker through `relay`."""

    def start_daemon(toml=SPARKPLUG, names=("T1",), mqtt=""):
        daemon.start(f"[mqtt]\nport = {relay.port}\n{mqtt}\n{toml}", names)
        if "primary_host" not in toml:
            host.wait_for_message("DBIRTH", len(names))
        return daemon

    yield start_daemon
    daemon.stop()


def get_sparkplug_streams(relay):
    return [stream for stream in relay.client_streams if b"dga-north-sparkplug" in stream]


def wait_until_settled(daemon, host):
    """Block until the host has received every earlier message."""
    daemon.set_condition(DAEMON_ASSET, name := f"mark-{time.monotonic_ns()}")
    wait_until(lambda: name in host.get_live_values(None)["DGA/Alarms"])
    daemon.wait_until_delivered()


def test_topic_structure(start_node, host):
    start_node(names=["T1", "Süd/A+#"]).submit_hourly_readings(HEALTHY_PPM)
    host.wait_for_message("DDATA")
    assert {message.message.topic for message in host.get_messages()} == {
        "spBv1.0/grid/NBIRTH/north",
        "spBv1.0/grid/DBIRTH/north/T1",
        "spBv1.0/grid/DBIRTH/north/Süd%2FA%2B%23",
        "spBv1.0/grid/DDATA/north/T1",
    }


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_payloads_ndeath_is_the_will_of_a_clean_session(start_node, host, relay, protocol):
    start_node(mqtt=f'protocol = "{protocol}"')
    connect = get_sparkplug_streams(relay)[0]
    assert connect[connect.index(b"MQTT") + 5] == 0b0000_1110  # will at QoS 1, not retained; clean
    assert protocol != "5" or b"\x11\0\0\0\0" in connect[:30]  # the session expires at once
    relay.drop_connections()
    death = host.wait_for_message("NDEATH")
    assert (death.message.qos, death.message.retain, "seq" in death.payload) == (1, False, False)
    assert [(metric["name"], metric["type"], metric["value"]) for metric in death.payload["metrics"]] == [
        ("bdSeq", "Int64", 0)
    ]


def test_topics_nbirth_bdseq_matches_the_will_over_300_drops(start_node, host, relay, monkeypatch):
    for constant_name in ("MIN_RETRY_DELAY_S", "MAX_RETRY_DELAY_S"):
        monkeypatch.setattr(retry, constant_name, 0.001)
    start_node(mqtt='protocol = "3.1.1"')
    topics = []

    def count_births():
        topics.extend(message.topic for message in host.messages[len(topics) :])
        return topics.count("spBv1.0/grid/NBIRTH/north")

    for birth_count in range(2, 302):
        relay.drop_connections()
        wait_until(lambda birth_count=birth_count: count_births() == birth_count, poll_interval_s=0.002)
    lifecycle_messages = [(message.kind, message.values["bdSeq"]) for message in host.get_messages("NBIRTH", "NDEATH")]
    assert lifecycle_messages == [(kind, number % 256) for number in range(301) for kind in ("NBIRTH", "NDEATH")][:-1]


def test_bdseq_does_not_count_attempts_that_never_reach_the_broker(broker, tahu, daemon, exit_stack):
    broker.stop()
    daemon.start(broker.toml + PRIMARY_HOST_TOML)
    wait_until(daemon.get_last_error)
    broker.start()
    exit_stack.callback((host := SparkplugHost(broker.port, tahu)).close)
    host.publish_state(True, 1)
    assert host.wait_for_message("NBIRTH").values["bdSeq"] == 0


@pytest.mark.parametrize(("protocol", "options"), [("5", 0b0010_1001), ("3.1.1", 1)])
def test_message_flow_edge_node_ncmd_subscribe(start_node, relay, protocol, options):
    start_node(mqtt=f'protocol = "{protocol}"')
    stream = get_sparkplug_streams(relay)[0]
    assert stream.index(NODE_COMMAND_TOPIC.encode() + bytes([options])) < stream.index(
        b"NBIRTH"
    )  # the low bits are the QoS
    assert b"DCMD" not in stream


def test_qos_is_0_and_nothing_is_retained(start_node, host):
    daemon = start_node()
    daemon.submit_hourly_readings(HEALTHY_PPM, HEALTHY_PPM)
    daemon.set_condition("T1", "link")
    wait_until_settled(daemon, host)
    assert {(message.kind, message.message.qos, message.message.retain) for message in host.get_messages()} == {
        (kind, 0, False) for kind in ("NBIRTH", "DBIRTH", "NDATA", "DDATA", "DDEATH")
    }


def test_seq_is_shared_by_node_and_devices_and_wraps(start_node, host):
    daemon = start_node(names=[f"T{number}" for number in range(130)])
    daemon.submit_items(*(daemon.build_sample(HEALTHY_PPM, f"T{number}") for number in range(130)))
    wait_until_settled(daemon, host)
    numbers = [message.payload["seq"] for message in host.get_messages()]
    assert len(numbers) > 256
    assert numbers == [number % 256 for number in range(len(numbers))]


def test_payloads_dbirth_order_and_births_list_every_metric(start_node, host):
    daemon = start_node(names=["T1", "T2"])
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    wait_until_settled(daemon, host)
    assert [message.kind for message in host.get_messages()[:3]] == ["NBIRTH", "DBIRTH", "DBIRTH"]
    birth_metrics = {message.device: message.metrics for message in host.get_messages("NBIRTH", "DBIRTH")}
    assert birth_metrics["T1"].keys() == {point.name for point in TRANSFORMER_POINTS if point.in_sparkplug}
    assert birth_metrics[None].keys() == {
        "bdSeq",
        "Node Control/Rebirth",
        *(point.name for point in DAEMON_POINTS if point.in_sparkplug),
    }
    assert all(
        metric["type"] and metric["timestamp"] for metrics in birth_metrics.values() for metric in metrics.values()
    )
    assert (birth_metrics["T1"][H2]["value"], birth_metrics["T1"][H2]["properties"]["engUnit"]["value"]) == (
        None,
        "ppm",
    )
    for message in host.get_messages("NDATA", "DDATA"):
        assert all(
            metric["type"] == birth_metrics[message.device][name]["type"] for name, metric in message.metrics.items()
        )


def test_operational_behavior_data_commands_rebirth(start_node, host):
    daemon = start_node()
    control = host.wait_for_message("NBIRTH").metrics["Node Control/Rebirth"]
    assert (control["type"], control["value"], "alias" in control) == ("Boolean", False, False)
    host.request_rebirth(False)
    host.request_rebirth(retain=True)
    host.publish_message(NODE_COMMAND_TOPIC, b"\xff no protobuf")
    wait_until_settled(daemon, host)
    wait_until_settled(daemon, host)
    assert len(host.get_messages("NBIRTH")) == 1

    host.request_rebirth()
    host.wait_for_message("DBIRTH", 2)
    assert [(message.kind, message.payload["seq"]) for message in host.get_messages()[-2:]] == [
        ("NBIRTH", 0),
        ("DBIRTH", 1),
    ]
    assert host.wait_for_message("NBIRTH", 2).values["bdSeq"] == 0
    assert not host.get_messages("NDEATH")


def test_data_holds_only_changes_in_time_order_and_live_samples_are_sent_once(start_node, host):
    daemon = start_node()
    daemon.clock_offset_s = 4 * 3600
    earlier_samples = daemon.submit_hourly_readings(*({**HEALTHY_PPM, "h2": h2} for h2 in (12, 12.5, 13)))
    daemon.clock_offset_s += 3600
    samples = earlier_samples + daemon.submit_hourly_readings({**HEALTHY_PPM, "h2": 13.5})
    wait_until_settled(daemon, host)
    assert [(metric["value"], metric["timestamp"]) for metric in host.get_metric_series("T1", H2)] == [
        (sample.values[0], round(sample.time_s * 1000)) for sample in samples
    ]
    assert [metric["value"] for metric in host.get_metric_series("T1", "SIML/CH4ppm")] == [4.1]
    assert not host.get_metric_series("T1", H2, historical=True)
    for message in host.get_messages("DDATA"):
        times = [metric["timestamp"] for metric in message.payload["metrics"]]
        assert times == sorted(times)
        assert abs(message.payload["timestamp"] / 1000 - daemon.get_time_s()) < 3700


def test_operational_behavior_device_ddeath_and_alarms_of_a_dead_device(start_node, host):
    daemon = start_node()
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    daemon.set_condition("T1", "link")
    death = host.wait_for_message("DDEATH")
    assert death.payload["seq"] == host.get_messages()[host.get_messages().index(death) - 1].payload["seq"] + 1
    assert abs(death.payload["timestamp"] / 1000 - time.time()) < 60

    daemon.submit_items(Acknowledge(asset="T1", time_s=daemon.get_time_s(), by="Ada"))
    wait_until(
        lambda: host.get_live_values("T1")["DGA/Unacknowledged"] is False and host.get_messages()[-1].kind == "DDEATH"
    )
    daemon.set_condition("T1", "link", False)
    wait_until_settled(daemon, host)
    kinds = [message.kind for message in host.get_messages(device="T1")]
    assert all(kinds[index + 1] == "DBIRTH" for index, kind in enumerate(kinds) if kind == "DDEATH")
    assert (host.get_live_values("T1")["DGA/Severity"], host.get_live_values("T1")["DGA/Quality"]) == (3, 192)


@pytest.mark.parametrize(("protocol", "disconnect"), [("5", b"\xe0\x01\x04"), ("3.1.1", b"\xe0\x00")])
def test_intentional_disconnect_ndeath(start_node, host, relay, protocol, disconnect):
    start_node(mqtt=f'protocol = "{protocol}"').stop()
    assert host.wait_for_message("NDEATH").values == {"bdSeq": 0}
    wait_until(lambda: get_sparkplug_streams(relay)[0].endswith(disconnect))
    assert get_sparkplug_streams(relay)[0].count(b"NDEATH") == 2  # the will, and our own


def test_phid_wait_holds_everything_until_the_host_is_online(start_node, host, relay):
    host.publish_state(False, 1000)
    daemon = start_node(PRIMARY_HOST_TOML)
    wait_until(lambda: any(b"STATE/scada" in stream for stream in relay.client_streams))
    host.publish_message("spBv1.0/STATE/scada", "ONLINE")
    host.publish_message("spBv1.0/STATE/other", json.dumps({"online": True, "timestamp": 2000}))
    daemon.submit_hourly_readings(HEALTHY_PPM)
    assert "primary host is not online" in wait_until(daemon.get_last_error)
    assert (host.get_messages(), daemon.get_backlog()) == ([], 1)
    host.publish_state(True, 2000)
    assert wait_until(lambda: host.get_metric_series("T1", H2, historical=True))[0]["value"] == 12
    wait_until(lambda: not daemon.get_last_error())
    assert host.wait_for_message("NBIRTH").values["bdSeq"] == 0


def test_termination_host_offline_and_its_timestamp(start_node, host, relay):
    host.publish_state(True, 2000)
    daemon = start_node(PRIMARY_HOST_TOML)
    host.wait_for_message("DBIRTH")
    host.publish_state(False, 1999)
    wait_until_settled(daemon, host)
    wait_until_settled(daemon, host)
    assert not host.get_messages("NDEATH")

    host.publish_state(False, 2000)
    assert host.wait_for_message("NDEATH").values == {"bdSeq": 0}
    wait_until(lambda: [b"STATE/scada" in stream for stream in get_sparkplug_streams(relay)] == [True, True])
    host.publish_state(True, 1999)
    time.sleep(0.2)
    assert len(host.get_messages("NBIRTH")) == 1
    host.publish_state(True, 3000)
    assert host.wait_for_message("NBIRTH", 2).values["bdSeq"] == 1


def test_history_follows_the_birth_even_across_a_restart(start_node, host):
    daemon = start_node(PRIMARY_HOST_TOML)
    samples = daemon.submit_hourly_readings(HEALTHY_PPM, *({**ARCING_PPM, "h2": h2} for h2 in (305, 306, 307)))
    daemon.submit_items(daemon.build_sample({"h2": 999}, source="lab"))
    wait_until(daemon.get_last_error)
    daemon.stop()
    start_node(PRIMARY_HOST_TOML)
    host.publish_state(True, 1)
    history = wait_until(lambda: host.get_metric_series("T1", H2, historical=True))
    assert [(metric["value"], metric["timestamp"]) for metric in history] == [
        (sample.values[0], round(sample.time_s * 1000)) for sample in samples
    ]
    assert [message.kind for message in host.get_messages() if message.kind != "NDEATH"][:2] == ["NBIRTH", "DBIRTH"]
    assert host.get_metric_series("T1", "DGA/Severity", historical=True)[-1]["value"] == 3
    events = [json.loads(metric["value"]) for metric in host.get_metric_series("T1", "DGA/Event", historical=True)]
    stored_events = msgspec.json.decode(msgspec.json.encode(daemon.query_store(StoreReader.read_events)))
    assert events == stored_events[: len(events)]
    # The first reminder is due at about the time of the restart, so it may be sent live instead.
    assert [event["event"] for event in stored_events[len(events) :]] in ([], ["reminder"])
    assert host.get_live_values("T1")[H2] == 307


def test_history_keeps_what_was_written_to_a_dead_connection(start_node, host, relay):
    daemon = start_node()
    relay.is_discarding = True
    daemon.submit_hourly_readings(HEALTHY_PPM)
    wait_until(lambda: b"DDATA" in (stream := get_sparkplug_streams(relay)[0]) and stream.count(b"NCMD") == 2)
    assert daemon.get_backlog() == 1
    relay.is_discarding = False
    relay.drop_connections()
    assert wait_until(lambda: host.get_metric_series("T1", H2, historical=True))[0]["value"] == 12
    daemon.wait_until_delivered()


def test_late_samples_are_sent_as_history_and_never_replace_the_live_value(start_node, host):
    daemon = start_node()
    daemon.submit_hourly_readings(HEALTHY_PPM)
    daemon.submit_items(daemon.build_sample({**HEALTHY_PPM, "h2": 11}, age_s=7200))
    wait_until_settled(daemon, host)
    assert [metric["value"] for metric in host.get_metric_series("T1", H2, historical=True)] == [11]
    assert host.get_live_values("T1")[H2] == 12


def test_history_of_a_removed_transformer_is_rejected_and_blocks_nothing(start_node, host):
    daemon = start_node(PRIMARY_HOST_TOML, ["T1", "T2"])
    daemon.submit_items(daemon.build_sample(HEALTHY_PPM, "T2"), daemon.build_sample(HEALTHY_PPM, "T1"))
    wait_until(daemon.get_last_error)
    daemon.stop()
    host.publish_state(True, 1)
    start_node(PRIMARY_HOST_TOML).wait_until_delivered()
    assert wait_until(lambda: host.get_metric_series("T1", H2, historical=True))
    assert [message.reason for message in daemon.query_store(StoreReader.read_rejects)] == [
        "T2 is no longer in the configuration"
    ]


def test_quality_is_bad_for_a_null_and_stale_for_a_held_value(start_node, host):
    daemon = start_node()
    daemon.submit_hourly_readings({**HEALTHY_PPM, "ch4": -5})
    wait_until_settled(daemon, host)
    daemon.clock_offset_s += 3600
    daemon.submit_hourly_readings(HEALTHY_PPM)
    daemon.clock_offset_s += 3600
    daemon.submit_hourly_readings({**HEALTHY_PPM, "ch4": -5})
    daemon.set_condition("T1", "link")
    host.wait_for_message("DDEATH")
    assert [
        (metric["value"], get_metric_quality(metric)) for metric in host.get_metric_series("T1", "SIML/CH4ppm")
    ] == [(4.1, 192), (None, 0)]
    assert [(metric["value"], get_metric_quality(metric)) for metric in host.get_metric_series("T1", H2)] == [
        (12, 192),
        (12, 500),
    ]
    assert host.get_metric_series("T1", H2)[0]["properties"]["Quality"]["type"] == "Int32"
    assert [metric["value"] for metric in host.get_metric_series("T1", "DGA/Quality")][-1] == 0
    assert host.get_live_values("T1")["DGA/Severity"] is None


def test_a_rebirth_with_hour_old_values_has_each_value_its_quality_and_the_whole_alarm_state(start_node, host):
    daemon = start_node(names=["T1", "T2"])
    sample = daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)[-1]
    daemon.set_condition("T2", "link")
    daemon.set_condition(DAEMON_ASSET, "boiler")
    wait_until_settled(daemon, host)
    daemon.clock_offset_s = 3600
    message_count = len(host.get_messages())
    host.request_rebirth()
    wait_until(lambda: len(host.get_messages()) == message_count + 4)
    node_birth, first_birth, second_birth, death = host.get_messages()[message_count:]

    for metric in (metric for birth in (node_birth, first_birth, second_birth) for metric in birth.payload["metrics"]):
        assert abs(metric["timestamp"] / 1000 - daemon.get_time_s()) < 60
        assert get_metric_quality(metric) in (
            (0,) if metric["value"] is None else (192,) if metric in first_birth.payload["metrics"] else (192, 500)
        )
    status = daemon.site.status_cache.statuses["T1"]
    expected = {H2: 305, C2H2: 541, "DGA/Severity": 3, "SIML/InsAlm": True, "DGA/Unacknowledged": True}
    expected |= {"DGA/Fault": {"D1": 2, "D2": 3}[status.fault], "DGA/Confidence": status.confidence}
    expected |= {"DGA/SampleTime": round(sample.time_s * 1000), "DGA/Message": status.alarms[0].message}
    assert {name: first_birth.values[name] for name in expected} == expected
    assert [(alarm["alarm"], alarm["acknowledged"]) for alarm in json.loads(first_birth.values["DGA/Alarms"])] == [
        ("gas", False)
    ]
    assert (node_birth.values["DGA/MonitorSeverity"], "boiler" in node_birth.values["DGA/Alarms"]) == (2, True)
    assert (second_birth.values["DGA/MonitorSeverity"], death.kind, death.device) == (2, "DDEATH", "T2")


def test_a_clock_that_steps_back_causes_a_rebirth_at_the_new_time(start_node, host):
    daemon = start_node()
    daemon.clock_offset_s = -86400
    daemon.submit_hourly_readings(HEALTHY_PPM)
    assert host.wait_for_message("DBIRTH", 2).metrics[H2]["timestamp"] / 1000 == pytest.approx(
        daemon.get_time_s(), abs=60
    )
