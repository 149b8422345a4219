"""Assignment of MQTT messages to transformers."""

from monitor.domain.samples import Sample
from tests.acquisition.mqtt.routing import create_router, route_payload


def test_transformers_that_share_a_wildcard_are_distinguished_by_topic_asset_or_match():
    router = create_router(
        T1={"topic": "s/+/dga"}, T2={"topic": "s/+/dga"}, T3={"topic": "s/#", "match": {"dev.id": 7}}
    )

    def get_asset(topic, **payload):
        return route_payload(router, topic, {"h2": 1} | payload).asset

    assert get_asset("s/T2/dga") == "T2"
    assert get_asset("s/x/dga", asset="T1") == "T1"
    assert get_asset("s/y", dev={"id": 7}) == "T3"
    assert get_asset("s/T9/dga") == get_asset("s/y", dev={"id": 8}) == ""  # rejected


def test_only_transformer_on_a_wildcard_rejects_readings_that_name_another():
    router = create_router(previous_assets=["T2"], T1={"topic": "s/+/dga"})

    def is_accepted(topic, **payload):
        return isinstance(route_payload(router, topic, {"h2": 1} | payload), Sample)

    assert is_accepted("s/T1/dga")
    assert is_accepted("s/serial-77/dga")
    assert is_accepted("s/x/dga", asset="T1")
    assert not is_accepted("s/T2/dga")
    assert not is_accepted("s/T9/dga", asset="T9")
    assert not is_accepted("s/T1/dga", asset="T2")


def test_broad_wildcard_ignores_the_topics_of_the_site():
    assert route_payload(create_router(T1={"topic": "#"}), "dga/north/T1/state", {"h2": 1}) is None
