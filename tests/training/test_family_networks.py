"""The training of the family model."""

import runpy

import numpy as np
import pytest

from monitor.cli import train_families
from monitor.domain.faults import FAMILIES
from monitor.inference.models.shipped_families import FAMILY_NETWORKS

# Synthetic: H2, CH4, C2H6, C2H4, C2H2. The ratio of CH4 to C2H6 is the same for all, so it separates nothing.
PPM_BY_LABEL = {"PD": (900, 40, 20, 1, 0), "D2": (300, 60, 30, 150, 300), "T3": (80, 300, 150, 900, 5)}


def test_command_writes_only_the_subsets_that_separate_the_families(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    lines = [
        ",".join(map(str, [*(ppm * rng.lognormal(0, 0.3, 5)), label]))
        for label, ppm in PPM_BY_LABEL.items()
        for _ in range(40)
    ]
    data_path, module_path = tmp_path / "cases.csv", tmp_path / "families.py"
    data_path.write_text("\n".join(["h2,ch4,c2h6,c2h4,c2h2,label", *lines]))
    monkeypatch.setattr(train_families, "GAS_SUBSETS", [("ch4", "c2h6"), ("h2", "c2h4"), ("h2", "c2h4", "c2h2")])

    assert train_families.main([str(data_path), "--output", str(module_path), "--test", str(data_path)]) == 0
    networks = runpy.run_path(str(module_path))["FAMILY_NETWORKS"]
    assert ("ch4", "c2h6") not in networks
    assert "discharge" not in networks["h2", "c2h4"].min_probabilities
    assert networks["h2", "c2h4", "c2h2"].min_probabilities == dict.fromkeys(FAMILIES, 0)
    assert "named 100.0%, correct 100.0%" in capsys.readouterr().out.splitlines()[-1]


def test_missing_file_gives_one_message_and_status_2(tmp_path, capsys):
    assert train_families.main([str(tmp_path / "missing.csv")]) == 2
    assert "missing.csv" in capsys.readouterr().err


def test_documented_command_reproduces_the_shipped_network(data_directory, tmp_path, monkeypatch):
    gases = ("h2", "c2h4", "c2h2")
    monkeypatch.setattr(train_families, "GAS_SUBSETS", [gases])
    data_paths = [str(data_directory / "labelled" / name) for name in ("pool.csv", "iec-tc10.csv")]
    assert train_families.main([*data_paths, "--output", str(tmp_path / "families.py")]) == 0
    network = runpy.run_path(str(tmp_path / "families.py"))["FAMILY_NETWORKS"][gases]
    subset_ppm = np.random.default_rng(0).lognormal(3, 1, (200, 3))
    # The tolerance allows for another processor's floating-point rounding.
    expected_probabilities = pytest.approx(FAMILY_NETWORKS[gases].predict_probabilities(subset_ppm), abs=0.1)
    assert network.predict_probabilities(subset_ppm) == expected_probabilities
