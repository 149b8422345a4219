"""The top-level configuration and the `[[transformers]]` tables."""

import hashlib
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.files import DEFAULT_STATE_DIR
from monitor.config.modbus import ModbusSource, check_buses
from monitor.config.mqtt_source import MqttSource
from monitor.config.scada import ModbusServer, Sparkplug
from monitor.config.section import Address, ConfigSection, ListenAddress, LocalPath
from monitor.config.servers import InfluxDb, Mqtt
from monitor.domain.events import DAEMON_ASSET
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.transformer import Compartment, Fluid, Transformer
lazy from monitor.inference.models.file import load_model  # `check` loads numpy only for a custom model
lazy from monitor.inference.models.model import Model

SOURCE_KEYS = ("modbus", "mqtt")  # the keys of a transformer that give it an online monitor


def _validate_name(name: str) -> str:
    # InfluxDB's versions disagree on what a backslash in a tag means.
    if not name.isprintable() or "\\" in name or name != name.strip() or name == DAEMON_ASSET:
        raise ValueError(
            f"must contain no backslash, control character, or leading or trailing space, and must not be "
            f"{DAEMON_ASSET}, got {name!r}"
        )
    return name


def _validate_gas_limits(limits: dict[str, float]) -> dict[str, float]:
    for gas in limits.keys() - {*TRENDED_GASES, "composite"}:
        raise ValueError(f"`{gas}` cannot have a limit; use one of {', '.join(TRENDED_GASES)}, composite")
    return limits


def _to_lowercase(text: object) -> object:
    return text.lower() if isinstance(text, str) else text


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_validate_name)]
GasLimits = Annotated[dict[str, Annotated[float, Field(gt=0)]], AfterValidator(_validate_gas_limits)]


class Limits(ConfigSection):
    warning_ppm: GasLimits = {}
    critical_ppm: GasLimits = {}
    warning_ppm_per_day: GasLimits = {}
    critical_ppm_per_day: GasLimits = {}


class TransformerSettings(ConfigSection):
    name: Name
    fluid: Annotated[Fluid, BeforeValidator(_to_lowercase)]
    compartment: Annotated[Compartment, BeforeValidator(_to_lowercase)] = "main"
    commissioned: int | None = Field(default=None, ge=1880, le=2200)
    sealed: bool | None = None
    tap_changer_communicates: bool = False
    bank: Name | None = None
    limits: Limits = Limits()
    modbus: ModbusSource | None = None
    mqtt: MqttSource | None = None

    @model_validator(mode="after")
    def _validate_single_monitor(self) -> Self:
        if len(self.source_keys) > 1:
            keys = " and ".join(f"`{key}`" for key in self.source_keys)
            raise ValueError(f"set only one of {keys}; for two monitors, list the transformer under two names")
        return self

    @property
    def source_keys(self) -> list[str]:
        """Those of SOURCE_KEYS that are set."""
        return [key for key in SOURCE_KEYS if getattr(self, key) is not None]

    def build_transformer(self) -> Transformer:
        cycle_s = self.modbus.cycle_s if self.modbus else self.mqtt.cycle_seconds if self.mqtt else None
        limits: dict[str, Any] = {key: tuple(gas_limits.items()) for key, gas_limits in self.limits}
        properties = self.model_dump(exclude={"limits", *SOURCE_KEYS})
        return Transformer(**properties, **limits, cycle_s=cycle_s, monitored=bool(self.source_keys))


class Web(ConfigSection):
    listen: ListenAddress = Address("127.0.0.1", 8650)


class Storage(ConfigSection):
    keep_samples_days: float | None = Field(default=None, gt=0)  # None: no pruning
    min_free_mb: float = Field(default=256, ge=0)
    backup_hour_utc: int = Field(default=2, ge=0, le=23)


class Config(ConfigSection):
    site: Name = "site"
    state_dir: LocalPath = Path(DEFAULT_STATE_DIR)
    model: LocalPath | None = None  # None: the shipped model
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], BeforeValidator(_to_lowercase)] = (
        "info"
    )
    storage: Storage = Storage()
    mqtt: Mqtt | None = None
    influxdb: InfluxDb | None = None
    web: Web | None = None
    sparkplug: Sparkplug | None = None
    modbus_server: ModbusServer | None = None
    transformers: list[TransformerSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_transformers(self) -> Self:
        for name, count in Counter(transformer.name.casefold() for transformer in self.transformers).items():
            if count > 1:
                raise ValueError(f"transformers: the name {name!r} is used {count} times, ignoring case; rename one")
        check_buses(self.modbus_sources)
        return self

    @cached_property
    def transformers_by_name(self) -> dict[str, Transformer]:
        return {transformer.name: transformer.build_transformer() for transformer in self.transformers}

    @cached_property
    def loaded_model(self) -> Model:
        """Read once, so that the engine and the page use the same model even if the file is replaced."""
        return load_model(self.model)

    @property
    def modbus_sources(self) -> dict[str, ModbusSource]:
        return {transformer.name: transformer.modbus for transformer in self.transformers if transformer.modbus}

    @property
    def mqtt_sources(self) -> dict[str, MqttSource]:
        return {transformer.name: transformer.mqtt for transformer in self.transformers if transformer.mqtt}

    @property
    def broker(self) -> Mqtt | None:
        """The `[mqtt]` table, or its defaults if it is omitted but a source or an output needs a broker."""
        return self.mqtt or (Mqtt() if self.sparkplug or self.mqtt_sources else None)

    def has_source(self, source_key: str) -> bool:
        """Return whether any transformer has `source_key`, which is one of SOURCE_KEYS."""
        return any(source_key in transformer.source_keys for transformer in self.transformers)

    def build_client_id(self, role: str) -> str:
        """Return the fixed MQTT client id of the connection for `role`."""
        return f"{(self.mqtt and self.mqtt.client_id) or f'dga-{self.site}'}-{role}"

    def to_json(self) -> str:
        """Return the settings that differ from the defaults, with secrets masked."""
        return self.model_dump_json(exclude_defaults=True, exclude={"state_dir"})

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:12]
