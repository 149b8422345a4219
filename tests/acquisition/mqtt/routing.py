"""Helpers that pass MQTT messages to a router without a broker."""

import json
import math

from monitor.acquisition.mqtt.routes import SampleRouter
from monitor.config.site import Config
from monitor.domain.quantities import QUANTITIES
from monitor.transport.mqtt_connection import ReceivedMessage

NOW_S = 1_800_000_000.0
NOON_S = 1_798_891_200.0  # 2027-01-02T12:00Z


def create_router(previous_assets=(), **sources):
    """Return a SampleRouter. Each keyword is a transformer's name, and its value is that transformer's `mqtt` table."""
    transformers = [{"name": name, "fluid": "mineral", "mqtt": source} for name, source in sources.items()]
    return SampleRouter(Config.model_validate({"site": "north", "transformers": transformers}), previous_assets)


def route_payload(router, topic, payload, now_s=NOW_S):
    """Pass `payload` to `router`. Anything but bytes is encoded as JSON."""
    payload_bytes = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return router.route_message(ReceivedMessage(topic, payload_bytes, 1, False, False), now_s)


def get_measured_values(sample):
    return {name: value for name, value in zip(QUANTITIES, sample.values, strict=True) if not math.isnan(value)}
