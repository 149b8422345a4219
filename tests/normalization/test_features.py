"""The models' input vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.normalization.features import INPUT_VECTORS, compute_features


def test_input_vectors_match_the_published_definitions():
    ppm = np.array([[31.0, 192, 130, 31, 16]])
    h2, ch4, c2h6, c2h4, c2h2 = ppm[0] / 4 + 0.1
    iec_ratios = [ch4 / h2, c2h2 / c2h4, c2h4 / c2h6]
    triangle_xy = np.array([np.sqrt(3) / 2 * (c2h2 - c2h4), ch4 - (c2h2 + c2h4) / 2]) * 100 / (ch4 + c2h4 + c2h2) / 3
    expected_vectors = {
        "ppm": ppm[0],
        "percent": [h2, ch4, c2h6, c2h4, c2h2],
        "iec": iec_ratios,
        "doernenburg": [*iec_ratios, c2h2 / ch4],
        "rogers": [*iec_ratios, c2h6 / ch4],
        "rogers-doernenburg": [*iec_ratios, c2h2 / ch4, c2h6 / ch4],
        "triangle": triangle_xy,
        "centroids": [*triangle_xy, *compute_features(ppm, "pentagon", 5)[:, 0]],
    }
    for name, expected_vector in expected_vectors.items():
        assert compute_features(ppm, name, 5)[:, 0] == pytest.approx(expected_vector)
    assert compute_features(ppm * [1, 1, 1, 1, 0], "pentagon", 5)[:, 0] == pytest.approx([-17.3, -9.1], abs=0.15)


@given(st.lists(st.sampled_from([0.0, 1e-6, 1.0, 1e6]), min_size=7, max_size=7).filter(lambda gases: any(gases[:5])))
def test_every_input_vector_is_finite_when_gases_are_zero(gases):
    assert all(np.isfinite(compute_features(np.array([gases]), name, 7)).all() for name in INPUT_VECTORS)
