"""Sample builders and reference formulas for the inference tests."""

import numpy as np

from monitor import api


def build_ppm(h2, ch4, c2h6, c2h4, c2h2, **other_quantities):
    return api.gases(h2=h2, ch4=ch4, c2h6=c2h6, c2h4=c2h4, c2h2=c2h2, **other_quantities)


def compute_area_and_centroid(vertices):
    """Apply the shoelace formula to a polygon."""
    points = np.array(vertices, float)
    next_points = np.roll(points, -1, axis=0)
    cross_products = points[:, 0] * next_points[:, 1] - next_points[:, 0] * points[:, 1]
    return abs(cross_products.sum()) / 2, cross_products @ (points + next_points) / (3 * cross_products.sum())
