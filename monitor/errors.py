"""The errors that do not indicate a defect in the program."""

import importlib.util


class UserError(Exception):
    """An invalid file, option or setting. The message names the cause and the fix; the exit status is 2."""


class UnavailableError(Exception):
    """A server is temporarily unusable. The caller retries, and no data is lost."""


def format_install_hint(extra: str) -> str:
    """Return the instruction for installing the optional dependency group `extra`."""
    return f"this needs the '{extra}' extra. In the project's directory, run: pip install '.[{extra}]'"


def require_extra(module: str, extra: str) -> None:
    """Raise UserError unless `module`, which the optional dependency group `extra` provides, is installed."""
    if importlib.util.find_spec(module) is None:
        raise UserError(format_install_hint(extra))
