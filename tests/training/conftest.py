"""Synthetic labelled data for the training tests."""

import numpy as np
import pytest

from monitor.domain.quantities import TRENDED_GASES

TYPICAL_PPM = {
    "PD": (2000, 120, 20, 1, 0, 300, 2000),
    "D1": (400, 60, 10, 50, 300, 300, 2000),
    "D2": (600, 300, 30, 500, 450, 300, 2000),
    "T1": (40, 300, 400, 30, 0, 300, 2000),
    "T2": (150, 600, 200, 400, 1, 300, 2000),
    "T3": (300, 900, 250, 2500, 40, 300, 2000),
    "N": (5, 3, 2, 1, 0, 300, 2000),
}


@pytest.fixture(scope="session")
def labelled_file(tmp_path_factory):
    """A CSV file with twelve synthetic samples of each class, in well-separated clusters."""
    rng = np.random.default_rng(0)
    lines = [",".join([*TRENDED_GASES, "label"])]
    for label, typical_ppm in TYPICAL_PPM.items():
        lines += [",".join([*map(str, ppm.round(1)), label]) for ppm in typical_ppm * rng.lognormal(0, 0.1, (12, 7))]
    path = tmp_path_factory.mktemp("labelled") / "cases.csv"
    path.write_text("\n".join(lines) + "\n")
    return path
