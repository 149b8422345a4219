"""The drawn Duval figures agree with the classification."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from monitor.inference.methods.pentagons import PENTAGON_1
from monitor.inference.methods.triangles import TRIANGLE_1, TRIANGLE_2, TRIANGLES_3
from monitor.reporting.web.diagnosis import plot_sample
from monitor.reporting.web.figures import build_background, project_samples

FIGURES = [TRIANGLE_1, TRIANGLE_2, *TRIANGLES_3.values(), PENTAGON_1]


def parse_polygon(svg_points):
    return Path([tuple(map(float, pair.split(","))) for pair in svg_points.split()])


def find_zone_codes(figure, point):
    """Return the codes of the zones that contain `point`, within the rounding of SVG coordinates."""
    nearby_points = np.add(point, [(0, 0), (0.03, 0.01), (-0.03, 0.01), (0, -0.03)])
    zones = build_background(figure).zones
    return {zone.code for zone in zones if parse_polygon(zone.points).contains_points(nearby_points).any()}


@settings(max_examples=100)
@given(st.sampled_from(FIGURES), st.lists(st.floats(1, 1000), min_size=5, max_size=5))
def test_sample_is_drawn_in_the_zone_of_its_classification(figure, gases_ppm):
    sample = plot_sample(figure, np.array([gases_ppm]))
    assert sample.zone_code in find_zone_codes(figure, sample.point)


@pytest.mark.parametrize("figure", FIGURES)
def test_zone_label_or_its_leader_line_starts_in_the_zone(figure):
    for zone in build_background(figure).zones:
        assert zone.code in find_zone_codes(figure, zone.label.leader_start or zone.label.position)


def test_sample_without_a_zone_has_no_point():
    ppm = np.array([[0, 0, 0, 0, 0], [50, np.nan, 5, 5, 5]])
    assert project_samples(TRIANGLE_1, ppm) == project_samples(PENTAGON_1, ppm) == []
