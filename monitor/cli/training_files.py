"""Validates and writes the output files of `train` and `evaluate`."""

import os
from collections.abc import Sequence
from pathlib import Path

from monitor.errors import UserError, require_extra

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def check_output_path(path: Path, protected_paths: Sequence[Path]) -> None:
    """Raise UserError if `path` cannot be written or is one of `protected_paths`. Call it before the training."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"cannot write {path}: it must be a file in an existing, writable directory")
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write {path}: it is not a regular file")
    if path.resolve() in {protected_path.resolve() for protected_path in protected_paths}:
        raise UserError(f"{path} would overwrite another file of this command: choose another name")


def check_plot_path(path: Path, protected_paths: Sequence[Path]) -> None:
    """Like `check_output_path`, and also require matplotlib and a supported image format."""
    require_extra("matplotlib", "train")
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise UserError(f"--plot {path}: the name must end in {' or '.join(_PLOT_SUFFIXES)}")
    check_output_path(path, protected_paths)


def write_file_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` by a rename, so that a daemon that is starting never reads a partial model."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise UserError(f"cannot write {path}: {error.strerror}") from None
