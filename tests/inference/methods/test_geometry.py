"""The zone polygons tile each Duval diagram, and agree with its classification."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from monitor import api
from monitor.domain.quantities import TRENDED_GASES
from monitor.inference.methods.pentagons import PENTAGON_1, PENTAGON_2
from monitor.inference.methods.triangles import TRIANGLE_1, TRIANGLE_2, TRIANGLE_4, TRIANGLE_5, TRIANGLES_3
from tests.inference.helpers import build_ppm, compute_area_and_centroid

DIAGRAMS = [TRIANGLE_1, TRIANGLE_2, TRIANGLE_4, TRIANGLE_5, *TRIANGLES_3.values(), PENTAGON_1, PENTAGON_2]


def find_containing_zones(diagram, points):
    """Return a mask (zones, points)."""
    return np.array([Path([*zone.vertices, zone.vertices[0]]).contains_points(points) for zone in diagram.zones])


@pytest.mark.parametrize("diagram", DIAGRAMS)
def test_zones_tile_the_frame(diagram):
    # The pentagons' vertices are published with one decimal, so the outer ones are not exactly on the frame.
    expected_area = 3804.27 if len(diagram.frame) == 5 else compute_area_and_centroid(diagram.frame)[0]
    assert sum(compute_area_and_centroid(zone.vertices)[0] for zone in diagram.zones) == pytest.approx(expected_area)
    points = np.random.default_rng(0).dirichlet([0.6] * len(diagram.frame), 5000) @ np.array(diagram.frame)
    assert (find_containing_zones(diagram, points).sum(axis=0) == 1).all()


@pytest.mark.parametrize("diagram", DIAGRAMS)
def test_sample_is_plotted_in_the_zone_of_its_classification(diagram):
    ppm = np.random.default_rng(1).lognormal(3, 2, (5000, len(TRENDED_GASES)))
    zone_indices = find_containing_zones(diagram, diagram.compute_points(ppm)).argmax(axis=0)
    plotted_codes = [diagram.zones[zone_index].code for zone_index in zone_indices]
    assert [code or "ND" for code in diagram.classify_samples(ppm).codes] == plotted_codes
    assert set(plotted_codes) == {zone.code for zone in diagram.zones}


def test_triangle_1_has_its_published_vertices():
    published_percent = {  # (CH4, C2H4)
        "PD": [(100, 0), (98, 2), (98, 0)],
        "T1": [(98, 2), (80, 20), (76, 20), (96, 0), (98, 0)],
        "T2": [(80, 20), (50, 50), (46, 50), (76, 20)],
        "T3": [(50, 50), (0, 100), (0, 85), (35, 50)],
        "D1": [(87, 0), (64, 23), (0, 23), (0, 0)],
        "D2": [(64, 23), (47, 40), (31, 40), (0, 71), (0, 23)],
        "DT": [(96, 0), (46, 50), (35, 50), (0, 85), (0, 71), (31, 40), (47, 40), (87, 0)],
    }
    expected_vertices = {
        code: {(c2h4 + ch4 / 2, round(ch4 * 3**0.5 / 2, 6)) for ch4, c2h4 in vertices}
        for code, vertices in published_percent.items()
    }
    assert {code: {(x, round(y, 6)) for x, y in vertices} for code, vertices in TRIANGLE_1.zones} == expected_vertices


@given(st.lists(st.integers(1, 6), min_size=5, max_size=5), st.sampled_from([PENTAGON_1, PENTAGON_2]))
def test_point_on_an_edge_or_at_a_vertex_has_a_zone(gases, pentagon):
    assert pentagon.classify_samples(build_ppm(*gases)).codes[0] is not None
    inner_vertices = [(x, y) for zone in pentagon.zones for x, y in zone.vertices if np.hypot(x, y) < 34 and y > -32.4]
    assert None not in pentagon.locate_points(np.array(inner_vertices, float)).codes


@pytest.mark.parametrize(
    ("gases", "expected_zone"),
    [
        ((1000, 1, 1, 1, 1), "S"),  # exactly on the edge with D1
        ((1000, 0, 0, 0, 0), None),
        ((1000, 0, 0, 50, 0), None),
        ((1000, 1, 0, 2, 0), None),  # the only area is that of the traces, and it lies in D2
    ],
)
def test_degenerate_pentagon_gives_no_discharge(gases, expected_zone):
    ppm = build_ppm(*gases)
    assert np.isfinite(api.pentagon_centroid(ppm)).all()
    assert api.duval_pentagon_1(ppm).codes[0] == api.duval_pentagon_2(ppm).codes[0] == expected_zone
