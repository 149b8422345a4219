"""Duval centroids: the centre of area of the polygon that the gas percentages span on equally spaced axes."""

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, H2
from monitor.normalization.shares import compute_shares

# The gas on each axis, anticlockwise from the top.
TRIANGLE_GASES = (CH4, C2H4, C2H2)
PENTAGON_GASES = (H2, C2H6, CH4, C2H4, C2H2)


def _compute_unit_vectors(axis_count: int) -> Floats:
    """Return the x (first row) and y (second row) of equally spaced unit vectors, anticlockwise from the top."""
    angles = np.radians(90 + 360 / axis_count * np.arange(axis_count))
    return np.array([np.cos(angles), np.sin(angles)]).round(15)


_TRIANGLE_AXES = _compute_unit_vectors(len(TRIANGLE_GASES))
_PENTAGON_AXES = _compute_unit_vectors(len(PENTAGON_GASES))
_NEXT_AXIS_INDICES = [1, 2, 3, 4, 0]
_PREVIOUS_AXIS_INDICES = [4, 0, 1, 2, 3]


def compute_triangle_centroid(ppm: Floats) -> Floats:
    """Return the centroid (x, y), in percent, of each row of `ppm`; NaN if a gas is missing or all three are zero.

    centroid = Σ p_i·u_i / 3, where p_i is the percentage of a gas and u_i the unit vector of its axis: CH4 at 90°,
    C2H4 at 210° and C2H2 at 330°. This is the network input of the ANN-PSO paper, not the point that is plotted in
    a Duval triangle.
    """
    centroid: Floats = _TRIANGLE_AXES @ compute_shares(ppm, TRIANGLE_GASES).T / 3
    return centroid.T


def compute_pentagon_centroid(ppm: Floats) -> Floats:
    """Return the centroid (x, y), in percent, of each row of `ppm`; NaN if a gas is missing or all five are zero.

    centroid = Σ w_i·p_i·u_i / 3, with w_i = p_i·(p_i-1 + p_i+1) / Σ p_j·p_j+1, where p_i is the percentage of a gas
    and u_i the unit vector of its axis. This is the shoelace formula of Duval and Lamarre (2014), grouped by vertex.

    If no two adjacent gases are present, the polygon has no area. The result is then the limit as the absent gases
    approach zero together: a finite network input, for which the pentagon methods give no zone.

    >>> compute_pentagon_centroid(np.array([[31.0, 192.0, 130.0, 31.0, 0.0]])).round(1).tolist()
    [[-17.3, -9.1]]
    """
    percent = compute_shares(ppm, PENTAGON_GASES).T
    vertex_areas = percent * (percent[_NEXT_AXIS_INDICES] + percent[_PREVIOUS_AXIS_INDICES])
    total_area = vertex_areas.sum(axis=0) / 2
    is_degenerate = total_area == 0
    vertex_weights = np.where(is_degenerate, percent, vertex_areas) / np.where(is_degenerate, 100, total_area)
    centroid: Floats = _PENTAGON_AXES @ (vertex_weights * percent) / 3
    return centroid.T
