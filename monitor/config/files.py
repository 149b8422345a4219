"""Reads the configuration file without importing pydantic, which the operator commands do not need."""

import os
import tomllib
from pathlib import Path
from typing import Any

from monitor.errors import UserError

DEFAULT_STATE_DIR = "/var/lib/dga-monitor"
MAX_CONFIG_BYTES = 16 << 20


def read_toml(path: Path) -> dict[str, Any]:
    """Return the unvalidated content of the configuration at `path`. Raises UserError."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise UserError(f"{path} exceeds the size limit for a configuration, {MAX_CONFIG_BYTES >> 20} MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read the configuration {path}: {error.strerror}. Set it with --config") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def find_state_dir(config_path: Path) -> Path:
    """Return the site's state directory. No secret is read, so an operator without access to them can call this."""
    state_dir = os.environ.get("DGA_STATE_DIR") or read_toml(config_path).get("state_dir", DEFAULT_STATE_DIR)
    return config_path.absolute().parent / str(state_dir)
