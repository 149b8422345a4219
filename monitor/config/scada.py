"""The `[sparkplug]` and `[modbus_server]` tables."""

from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.config.section import Address, ConfigSection, ListenAddress, Seconds


def _validate_sparkplug_id(name: str) -> str:
    if set(name) & set("+/#") or not name.isprintable() or name != name.strip():
        raise ValueError(f"must contain no +, /, #, control character, or leading or trailing space, got {name!r}")
    return name


SparkplugId = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_validate_sparkplug_id)]


class Sparkplug(ConfigSection):
    group: SparkplugId
    primary_host: SparkplugId | None = None


class ModbusServer(ConfigSection):
    listen: ListenAddress = Address("127.0.0.1", 5020)
    max_connections: int = Field(16, ge=1, le=256)
    idle_seconds: Seconds = 300
