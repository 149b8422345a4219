"""The base class and the field types that all configuration tables share."""

from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic_settings import NoDecode

from monitor.domain.timestamps import YEAR_S


class ConfigSection(BaseModel):
    """A configuration table. A misspelt key is an error, and no error echoes a value that may be a secret."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_boolean_as_number(cls, value: object, info: ValidationInfo) -> object:
        # pydantic's strict mode would do this, but environment variables supply every number as a string.
        if isinstance(value, bool) and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError(f"must be a number or a string, got {str(value).lower()}")
        return value


Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=YEAR_S)]


def _validate_host(host: str) -> str:
    if not host or host.count(":") == 1 or "/" in host or " " in host:
        # The value is not echoed: a pasted URL may contain a password.
        raise ValueError("must be a host name or an IP address, with no scheme, port or path")
    return host.strip("[]")


Host = Annotated[str, AfterValidator(_validate_host)]


class Address(NamedTuple):
    host: str
    port: int


def _parse_address(text: object) -> Address:
    host, _, port = str(text).rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f'must be HOST:PORT, such as "127.0.0.1:8650", got {text!r}')
    return Address(host.strip("[]"), int(port))


ListenAddress = Annotated[Address, NoDecode, BeforeValidator(_parse_address)]


def get_config_directory(info: ValidationInfo) -> Path:
    """Return the directory of the file that is being validated, against which relative paths are resolved."""
    return Path((info.context or {}).get("directory", ""))


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        # The value is not echoed: it may be the content of a key file.
        raise ValueError("must be a file path with no control character; in TOML, write a backslash twice")
    return get_config_directory(info) / path


LocalPath = Annotated[Path, AfterValidator(_resolve_path)]
