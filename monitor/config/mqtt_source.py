"""A transformer's `mqtt = {…}` table."""

from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from monitor.config.section import ConfigSection, Seconds
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE


class MqttSource(ConfigSection):
    topic: str = Field(min_length=1, max_length=1024)
    layout: Literal["object", "topic-per-gas"] = "object"
    fields: dict[str, str] = {}  # a quantity, or time: its dotted path in the payload, or its topic level
    units: dict[str, str] = {}
    match: dict[str, str | int] = {}  # dotted path: the value that identifies this transformer's messages
    timezone: str = "UTC"  # of times that carry no offset
    gather_seconds: Seconds = 5
    cycle_seconds: Seconds | None = None

    @field_validator("topic")
    @classmethod
    def _validate_topic_filter(cls, topic: str) -> str:
        *parent_levels, last_level = topic.split("/")
        has_partial_wildcard = any(len(level) > 1 and set(level) & {"+", "#"} for level in (*parent_levels, last_level))
        if has_partial_wildcard or "#" in parent_levels or not topic.isprintable():
            raise ValueError(
                f"must be a topic filter, in which + and # fill a whole level and # comes last, got {topic!r}"
            )
        if topic.startswith("$share/"):
            raise ValueError("a shared subscription would split a transformer's readings; remove $share/<group>/")
        return topic

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise ValueError(f"must be an IANA time zone, such as Europe/London, got {name!r}") from None
        return name

    @model_validator(mode="after")
    def _validate_quantities(self) -> Self:
        for name in (self.fields.keys() - {"time"} | self.units.keys()) - set(QUANTITIES):
            raise ValueError(f"`{name}` is not a quantity; use one of {', '.join(QUANTITIES)}")
        for name, unit in self.units.items():
            if unit not in (valid_units := QUANTITY_TABLE[name].input_units):
                raise ValueError(f"units.{name} must be one of {', '.join(valid_units)}, got {unit!r}")
        if self.layout == "topic-per-gas" and not self.topic.endswith(("+", "#")):
            raise ValueError(f'with layout = "topic-per-gas", topic must end in + or #, got {self.topic!r}')
        return self
