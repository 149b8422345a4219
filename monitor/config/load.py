"""Builds a Config from the TOML file, secret files and environment variables."""

import difflib
import os
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    NestedSecretsSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from monitor.config.files import read_toml
from monitor.config.servers import Server
from monitor.config.site import Config
from monitor.errors import UserError

MAX_REPORTED_ERRORS = 10


class _OverrideSettings(BaseSettings):
    """Merges the sources without validating: environment variables override secret files, which override the TOML."""

    model_config = SettingsConfigDict(
        env_prefix="DGA_", env_nested_delimiter="__", env_ignore_empty=True, extra="allow"
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        secrets_directory = os.environ.get("CREDENTIALS_DIRECTORY")
        return env_settings, NestedSecretsSettingsSource(file_secret_settings, secrets_directory, "ok"), init_settings


def load_config(path: Path) -> Config:
    """Load and validate the configuration at `path`. Raises a UserError that names each invalid key."""
    document = read_toml(path)
    try:
        return Config.model_validate(_apply_overrides(document), context={"directory": path.absolute().parent})
    except ValidationError as error:
        details = error.errors(include_input=False)[:MAX_REPORTED_ERRORS]
        lines = [_format_validation_error(detail, document) for detail in details]
        raise UserError("\n  ".join([f"{path} is invalid:", *lines])) from None
    except (SettingsError, OSError) as error:
        raise UserError(f"cannot read the DGA_ variables or the secret files: {error}") from None


def load_verified_config(path: Path) -> Config:
    """Load the configuration at `path`, and read each secret, certificate and model file that it names."""
    config = load_config(path)
    if os.path.isfile(config.state_dir):  # noqa: PTH113 (never raises PermissionError)
        raise UserError(f"state_dir must be a directory, but {config.state_dir} is a file")
    for _key, section in config:
        if isinstance(section, Server):
            section.verify_files()
    try:
        if config.model:
            _ = config.loaded_model
    except UserError as error:
        raise UserError(f"model: {error}") from error
    return config


def _apply_overrides(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` with the overrides of its top-level keys and tables. Arrays of tables have none."""
    fields: dict[str, Any] = {
        key: (dict[str, Any] | None if _find_section_type(field.annotation) else str | None, None)
        for key, field in Config.model_fields.items()
        if get_origin(field.annotation) is not list
    }
    settings_type = create_model("Overrides", __base__=_OverrideSettings, **fields)
    settings = settings_type(**{key: value for key, value in document.items() if key in fields})
    return document | settings.model_dump(exclude_none=True)


def _format_validation_error(detail: ErrorDetails, document: dict[str, Any]) -> str:
    *parent_keys, key = detail["loc"] or ("",)
    fields = _find_parent_section(parent_keys).model_fields
    match detail["type"]:
        case "extra_forbidden":
            similar_keys = difflib.get_close_matches(str(key).lower(), fields, 1)
            hint = f"did you mean `{similar_keys[0]}`?" if similar_keys else f"the valid keys are {', '.join(fields)}"
            message = f"unknown key; {hint}"
        case "missing" if key == "transformers":
            message = "missing; add a [[transformers]] table"
        case "missing":
            annotation = fields[key].annotation if key in fields else None
            choices = [choice for choice in get_args(annotation) if isinstance(choice, str)]
            message = f"missing; set it to one of {', '.join(choices)}" if choices else "missing; this key is required"
        case "dict_type" | "model_type":
            message = "must be a table"
        case "list_type":
            message = f"must be an array of tables; start each entry with [[{key}]]"
        case "value_error":
            message = str(detail["ctx"]["error"])
        case _:
            message = detail["msg"]
    return f"{_format_key_path(detail['loc'], document)}: {message}" if detail["loc"] else message


def _find_section_type(annotation: Any) -> type[BaseModel] | None:
    candidates = (annotation, *get_args(annotation))
    return next((model for model in candidates if isinstance(model, type) and issubclass(model, BaseModel)), None)


def _find_parent_section(parent_keys: list[str | int]) -> type[BaseModel]:
    section: type[BaseModel] = Config
    for key in parent_keys:
        if field := section.model_fields.get(str(key)):
            section = _find_section_type(field.annotation) or section
    return section


def _format_key_path(location: tuple[str | int, ...], document: dict[str, Any]) -> str:
    match location:
        case ("transformers", int(index), *child_keys):
            table = document["transformers"][index]
            name = table.get("name") if isinstance(table, dict) else None
            return ".".join([f"transformers[{name or f'#{index + 1}'}]", *map(str, child_keys)])
    return ".".join(map(str, location))
