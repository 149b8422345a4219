"""The wheel, the systemd unit and the container image."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from monitor.cli import main
from tests.servers import require_program

PROJECT_DIRECTORY = Path(__file__).parents[2]
UNIT_PATH = PROJECT_DIRECTORY / "systemd/dga-monitor.service"


def test_wheel_contains_every_package_file_and_runs_outside_the_checkout(tmp_path):
    source_directory = tmp_path / "source"
    shutil.copytree(
        PROJECT_DIRECTORY / "monitor", source_directory / "monitor", ignore=shutil.ignore_patterns("__pycache__")
    )
    expected_paths = {str(path.relative_to(source_directory)) for path in source_directory.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT_DIRECTORY / name, source_directory)
    build_script = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build_script], cwd=source_directory, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("monitor/")} == expected_paths
        wheel.extractall(tmp_path / "installed")

    script = "import sys, monitor.cli; print(monitor.cli.__file__); sys.exit(monitor.cli.main())"
    command = [sys.executable, "-c", script, "demo", "--no-browser", "--seconds", "1"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(str(tmp_path / "installed"))


def test_missing_extra_is_reported_with_its_install_command(monkeypatch, capsys):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *args: None if name == "amqtt" else find_spec(name, *args)
    )
    assert main(["demo"]) == 2
    assert re.search(r"pip install .*\[demo\]", capsys.readouterr().err)


def test_unit_and_image_limit_malloc_arenas():
    assert "Environment=MALLOC_ARENA_MAX=1" in UNIT_PATH.read_text().splitlines()
    assert "ENV MALLOC_ARENA_MAX=1" in (PROJECT_DIRECTORY / "deploy/central/Dockerfile").read_text().splitlines()


def test_package_installer_and_image_require_the_same_python():
    version = re.search(r'requires-python = ">=(.+)"', (PROJECT_DIRECTORY / "pyproject.toml").read_text())[1]
    assert f"min_version={version}" in (PROJECT_DIRECTORY / "deploy/find-python.sh").read_text().splitlines()
    assert f"FROM python:{version}-slim" in (PROJECT_DIRECTORY / "deploy/central/Dockerfile").read_text().splitlines()


def test_unit_is_valid_and_has_a_low_exposure_score():
    executable = require_program("systemd-analyze")
    verify_result = subprocess.run(
        [executable, "verify", "--recursive-errors=no", UNIT_PATH], capture_output=True, text=True
    )
    assert (verify_result.returncode, verify_result.stderr) == (0, "")
    security_result = subprocess.run(
        [executable, "security", "--offline=true", UNIT_PATH], capture_output=True, text=True, check=True
    )
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", security_result.stdout)[1]) <= 2.0
