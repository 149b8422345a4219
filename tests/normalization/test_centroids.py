"""The Duval centroids, compared with the general formula for a polygon."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor import api
from tests.inference.helpers import build_ppm, compute_area_and_centroid


@pytest.mark.parametrize(
    ("compute_centroid", "gas_indices"), [(api.triangle_centroid, [1, 3, 4]), (api.pentagon_centroid, [0, 2, 1, 3, 4])]
)
@given(gases=st.lists(st.floats(0.01, 1e5), min_size=5, max_size=5))
def test_centroid_is_the_centre_of_area(compute_centroid, gas_indices, gases):
    ppm = build_ppm(*gases)
    percent = 100 * ppm[0, gas_indices] / ppm[0, gas_indices].sum()
    angles = np.radians(90 + 360 / len(gas_indices) * np.arange(len(gas_indices)))
    _, expected_centroid = compute_area_and_centroid(
        np.column_stack([percent * np.cos(angles), percent * np.sin(angles)])
    )
    assert compute_centroid(ppm)[0] == pytest.approx(expected_centroid, abs=1e-5)
