"""The JSON Schemas of our payloads. `python -m tests.outputs.scada.schemas` writes them to docs/schemas."""

import json
from pathlib import Path

import msgspec

from monitor.acquisition.mqtt.commands import CommandPayload
from monitor.domain.events import AlarmEvent, AssetStatus
from monitor.domain.faults import FAMILIES, FAULTS

SCHEMA_DIRECTORY = Path(__file__).resolve().parents[3] / "docs" / "schemas"
TOPICS = {
    "alert": ("dga/<site>/<asset>/alert", AlarmEvent),
    "state": ("dga/<site>/<asset>/state", AssetStatus),
    "status": ("dga/<site>/status", msgspec.defstruct("Status", [("online", bool)])),
    "command": ("dga/<site>/<asset>/command", CommandPayload),
}
TIME_FIELDS = ("time", "since", "stale_at", "shelved_until")


def generate_schema(name):
    topic, struct = TOPICS[name]
    schema = msgspec.json.schema(struct)
    for definition in schema["$defs"].values():
        definition.pop("description", None)  # docstrings are for developers
        if name == "command":
            continue
        fields = definition["properties"]
        definition["required"] = list(fields)  # fields with a default are sent too
        for field in fields.keys() & TIME_FIELDS:
            fields[field]["pattern"] = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$"
        if "fault" in fields:
            fields["fault"] = {"enum": [*FAULTS, None]}
            fields["family"] = {"enum": [*FAMILIES, None]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"The payload of {topic}"} | schema


def read_published_schema(name):
    return json.loads((SCHEMA_DIRECTORY / f"{name}.json").read_text())


if __name__ == "__main__":
    for topic_name in TOPICS:
        (SCHEMA_DIRECTORY / f"{topic_name}.json").write_text(json.dumps(generate_schema(topic_name), indent=2) + "\n")
