"""A transformer's `modbus` table: the connection settings of its monitor. Omitted keys default to the profile's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from monitor.config.modbus_profile import (
    BaudRate,
    Parity,
    Profile,
    StopBits,
    UnitId,
    WordOrder,
    find_profile,
    load_profile,
    read_profile,
)
from monitor.config.section import ConfigSection, Host, Port, Seconds, get_config_directory

Framing = Literal["tcp", "rtu"]


class LinkSettings(NamedTuple):
    """The connection settings of a bus, named as their configuration keys. Equal settings share one connection."""

    framing: Framing
    host: str = ""
    port: int = 0
    serial: str = ""
    baud: int = 0
    parity: str = ""
    stop_bits: int = 0

    def __str__(self) -> str:
        return self.serial or f"{self.host}:{self.port}"


class ModbusSource(ConfigSection):
    """The `modbus` table of one transformer."""

    profile: str
    host: Host | None = None
    port: Port = 502
    serial: str | None = Field(None, min_length=1)
    framing: Framing | None = None
    unit: UnitId | None = None
    baud: BaudRate | None = None
    parity: Parity | None = None
    stop_bits: StopBits | None = None
    poll_seconds: float = Field(60.0, ge=0.001)
    timeout_seconds: Seconds | None = None
    cycle_seconds: Seconds | None = None
    word_order: WordOrder | None = None
    address_offset: int = 0

    _profile: Profile = PrivateAttr()

    @property
    def resolved_profile(self) -> Profile:
        """The profile, with this table's `word_order` and `address_offset` applied."""
        return self._profile

    @property
    def cycle_s(self) -> float | None:
        return self.cycle_seconds or self._profile.cycle_seconds

    @property
    def timeout_s(self) -> float:
        return self.timeout_seconds or self._profile.timeout_seconds

    @property
    def unit_id(self) -> int:
        return self._profile.unit if self.unit is None else self.unit

    @property
    def link(self) -> LinkSettings:
        if self.serial is None:
            return LinkSettings(self.framing or "tcp", str(self.host).lower(), self.port)
        profile = self._profile
        return LinkSettings(
            "rtu",
            serial=self.serial,
            baud=self.baud or profile.baud,
            parity=self.parity or profile.parity,
            stop_bits=self.stop_bits or profile.stop_bits,
        )

    @field_validator("profile")
    @classmethod
    def _resolve_profile_path(cls, name: str, info: ValidationInfo) -> str:
        path = find_profile(name, get_config_directory(info))
        read_profile(path)  # validated here, so that its errors are reported under the `profile` key
        return name if path.stem == name.lower() else str(path)

    @field_validator("serial")
    @classmethod
    def _resolve_device_path(cls, device_path: str | None, info: ValidationInfo) -> str | None:
        return device_path and str((get_config_directory(info) / device_path).absolute())

    @model_validator(mode="after")
    def _check_link_and_load_profile(self) -> Self:
        if (self.host is None) == (self.serial is None):
            raise ValueError('set exactly one of host = "…" and serial = "/dev/…"')
        if self.serial and self.framing == "tcp":
            raise ValueError('framing = "tcp" is invalid with `serial`, which always uses RTU: remove `framing`')
        if self.host and (self.baud or self.parity or self.stop_bits):
            raise ValueError("baud, parity and stop_bits require `serial`; for a converter, set them in the converter")
        self._profile = load_profile(self.profile, self.word_order, self.address_offset)
        if self.link.framing == "rtu" and self.unit_id == 0:
            raise ValueError("unit 0 is the RTU broadcast address, which gets no reply: set `unit` to the monitor's")
        return self


def check_buses(sources: Mapping[str, ModbusSource]) -> None:
    """Raise ValueError if two `sources`, keyed by transformer name, share a bus but have different link settings."""
    first_link_by_endpoint: dict[str, tuple[str, LinkSettings]] = {}
    for name, source in sources.items():
        link = source.link
        endpoint = str(Path(link.serial).resolve() if link.serial else link)
        first_name, first_link = first_link_by_endpoint.setdefault(endpoint, (name, link))
        for key, value, first_value in zip(LinkSettings._fields, link, first_link, strict=True):
            if value != first_value:
                raise ValueError(
                    f"{first_name} and {name} share the Modbus link {link}, but their `{key}` is {first_value} and "
                    f"{value}: set the same `{key}` in both modbus tables"
                )
