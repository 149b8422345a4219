"""Argument and interpreter checks of the deployment scripts and the Makefile."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import require_program

PROJECT_DIRECTORY = Path(__file__).parents[2]
OLD_PYTHON_SCRIPT = '[ "$1" = --version ] && echo "Python 3.11.2"'


def write_executable(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def stub_directory(tmp_path):
    """The first directory on the scripts' PATH. Its interpreters are too old."""
    directory = tmp_path / "bin"
    write_executable(directory / "id", "echo 1000")  # never root, so that a failing test cannot install anything
    for name in "python3", "python3.15":
        write_executable(directory / name, OLD_PYTHON_SCRIPT)
    return directory


def run_script(stub_directory, name, *arguments, python=""):
    environment = os.environ | {"PATH": f"{stub_directory}:{os.environ['PATH']}", "PYTHON": str(python)}
    command = [PROJECT_DIRECTORY / "deploy" / name, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_bundle_prints_usage_without_arguments(stub_directory):
    result = run_script(stub_directory, "bundle.sh")
    assert result.returncode == 2 and "bundle.sh DIRECTORY" in result.stderr


def test_bundle_rejects_a_non_empty_directory(stub_directory):
    result = run_script(stub_directory, "bundle.sh", stub_directory)
    assert result.returncode == 2 and f"must be new or empty, got {stub_directory}" in result.stderr


def test_installer_rejects_arguments(stub_directory):
    result = run_script(stub_directory, "install.sh", "--unknown")
    assert result.returncode == 1 and "got '--unknown'" in result.stderr


def test_installer_rejects_an_old_python(stub_directory):
    result = run_script(stub_directory, "install.sh", python=stub_directory / "python3")
    assert result.returncode == 1
    assert "requires Python 3.15 or later" in result.stderr and "is Python 3.11.2" in result.stderr


@pytest.mark.parametrize("prefix", ["/root/.pyenv", "/home/operator/python", "/tmp/python"])
def test_installer_rejects_a_python_that_the_sandbox_hides(stub_directory, prefix):
    write_executable(stub_directory / "python3.15", f"echo {prefix}/bin/python3.15")
    result = run_script(stub_directory, "install.sh")
    assert result.returncode == 1 and f"cannot run the Python in {prefix}" in result.stderr


def test_find_python_skips_old_interpreters_and_resolves_symbolic_links(stub_directory):
    result = run_script(stub_directory, "find-python.sh", sys.executable)
    assert (result.returncode, result.stdout) == (0, f"{Path(sys.executable).resolve()}\n")


def test_find_python_reports_the_system_version_if_none_is_supported(stub_directory):
    result = run_script(stub_directory, "find-python.sh")
    assert (result.returncode, result.stdout) == (1, "")
    assert "python3 is Python 3.11.2" in result.stderr and "PYTHON=" in result.stderr


@pytest.mark.parametrize("is_outdated", [True, False])
def test_make_recreates_the_virtual_environment_only_if_its_python_is_outdated(tmp_path, is_outdated):
    (tmp_path / "deploy").mkdir()
    for name in "Makefile", "pyproject.toml", "constraints.txt", "deploy/find-python.sh":
        shutil.copy(PROJECT_DIRECTORY / name, tmp_path / name)
    python_script = OLD_PYTHON_SCRIPT if is_outdated else f'exec "{sys.executable}" "$@"'
    write_executable(tmp_path / ".venv/bin/python", python_script)
    write_executable(tmp_path / ".venv/bin/pip", "")
    for name in "pyvenv.cfg", "has-demo":
        (tmp_path / ".venv" / name).touch()
    commands = subprocess.check_output([require_program("make"), "--dry-run", "demo"], cwd=tmp_path, text=True)
    assert ("venv --clear" in commands, "pip install" in commands) == (is_outdated, is_outdated)
