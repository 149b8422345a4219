"""Acknowledging and shelving over MQTT."""

import json
import time

import pytest

from monitor.domain.timestamps import format_time
from monitor.storage.reader import StoreReader
from tests.readings import ARCING_PPM
from tests.servers import wait_until

COMMAND_TOPIC = "dga/north/T1/command"
ACK_COMMAND = {"command": "acknowledge", "by": "shift lead", "note": "crew sent"}


def start_subscribed(daemon, broker, mqtt="commands = true\n"):
    daemon.start(broker.toml + mqtt)
    assert all(subscribed.wait(30) for subscribed in daemon.site.status_cache.subscription_ready_events)


def get_first_alarm(daemon):
    return daemon.site.status_cache.statuses["T1"].alarms[0]


def wait_for_reject_reasons(daemon, count):
    wait_until(lambda: daemon.site.status_cache.get_health().rejects >= count)
    return [reject.reason for reject in daemon.query_store(StoreReader.read_rejects)]


def test_commands_are_executed_and_audited(daemon, broker, scada_client):
    start_subscribed(daemon, broker)
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    scada_client.publish_payloads(
        COMMAND_TOPIC,
        ACK_COMMAND,
        {"command": "shelve", "alarm": "gas", "hours": 2},
        {"command": "unshelve", "by": "control room"},
    )
    wait_until(
        lambda: "unshelved" in [event["event"] for event in scada_client.get_json_payloads("dga/north/T1/alert")]
    )
    expected = [
        ("acknowledged", "shift lead (over MQTT)"),
        ("shelved", "SCADA (over MQTT)"),
        ("unshelved", "control room (over MQTT)"),
    ]
    assert [(event["event"], event["by"]) for event in scada_client.get_json_payloads("dga/north/T1/alert")][
        -3:
    ] == expected
    audit = daemon.query_store(StoreReader.read_audit_entries, "T1")
    assert ([(entry.action, entry.by) for entry in audit], audit[0].note) == (expected, "crew sent")


def test_commands_are_ignored_once_disabled_in_the_configuration(daemon, broker, scada_client):
    start_subscribed(daemon, broker)
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    daemon.stop()
    start_subscribed(daemon, broker, '[[transformers]]\nname = "T2"\nfluid = "mineral"\nmqtt = { topic = "in" }\n')
    scada_client.publish_payloads(COMMAND_TOPIC, ACK_COMMAND)
    scada_client.publish_payloads("in", ARCING_PPM)
    wait_until(lambda: daemon.site.status_cache.statuses["T2"].time)
    assert not get_first_alarm(daemon).acknowledged


def test_a_command_published_as_retained_is_rejected(daemon, broker, scada_client):
    start_subscribed(daemon, broker)
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    scada_client.publish_payloads(COMMAND_TOPIC, ACK_COMMAND, retain=True)
    assert "retained" in wait_for_reject_reasons(daemon, 1)[0]
    assert not get_first_alarm(daemon).acknowledged


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_commands_queued_at_the_broker_are_not_executed(daemon, broker, scada_client, protocol):
    start_subscribed(daemon, broker, mqtt := f'commands = true\nprotocol = "{protocol}"\n')
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    daemon.stop()
    scada_client.publish_payloads(COMMAND_TOPIC, ACK_COMMAND)
    scada_client.publish_payloads(COMMAND_TOPIC, ACK_COMMAND, retain=True)
    for _ in range(3):
        daemon.stop()
        start_subscribed(daemon, broker, mqtt)
        scada_client.publish_payloads(COMMAND_TOPIC, marker := {"command": f"mark-{time.monotonic_ns()}"})
        wait_until(lambda marker=marker: marker["command"] in wait_for_reject_reasons(daemon, 1)[-1])
        assert not get_first_alarm(daemon).acknowledged


def test_an_invalid_command_is_rejected_with_its_reason(daemon, broker, scada_client):
    start_subscribed(daemon, broker)
    daemon.submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    invalid_commands = [
        ("ack", "not JSON"),
        ({"command": "trip"}, "trip"),
        ({"command": "shelve"}, "needs `hours`"),
        ({"command": "shelve", "hours": 1e9}, "720"),
        ({**ACK_COMMAND, "alram": "gas"}, "alram"),
        ({**ACK_COMMAND, "alarm": "fire"}, "no alarm named"),
        ({**ACK_COMMAND, "time": format_time(time.time() - 3600)}, "old"),
        ({**ACK_COMMAND, "note": "two\nlines"}, "one line"),
        (json.dumps({**ACK_COMMAND, "by": "\ud83d"}), "command"),  # half an emoji, as a truncating sender leaves it
        (json.dumps({**ACK_COMMAND, "\ud83d": 1}), "command"),
    ]
    scada_client.publish_payloads(COMMAND_TOPIC, *(payload for payload, _ in invalid_commands))
    reasons = wait_for_reject_reasons(daemon, len(invalid_commands))
    assert all(any(expected_text in reason for reason in reasons) for _, expected_text in invalid_commands), reasons
    assert not get_first_alarm(daemon).acknowledged
