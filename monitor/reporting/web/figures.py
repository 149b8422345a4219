"""The SVG geometry of the Duval figures, computed from the same polygons that classify samples."""

from functools import cache

import numpy as np
from msgspec import Struct

from monitor.domain.arrays import Floats
from monitor.domain.quantities import QUANTITIES
from monitor.inference.methods.pentagons import Pentagon
from monitor.inference.methods.triangles import Triangle
from monitor.inference.methods.zones import ZONE_NAMES, Point
from monitor.reporting.web.formatting import format_formula

FIGURE_WIDTH, FIGURE_HEIGHT = 372, 350  # the SVG viewBox
_MARGIN = 30
_LABEL_RADIUS = 8.0  # a zone that cannot contain a circle of this radius is labelled from outside
_LABEL_GRID_SIZE = 41  # candidate label positions along each axis of a zone
_TICK_PERCENTS = (20, 40, 60, 80)

type Figure = Triangle | Pentagon


class FigureLabel(Struct, frozen=True):
    text: str
    position: Point
    leader_start: Point | None = None  # of the leader line, for a label outside its zone


class ZonePolygon(Struct, frozen=True):
    code: str
    name: str
    points: str  # the SVG attribute
    label: FigureLabel


class FigureBackground(Struct, frozen=True):
    """The parts of a figure that do not depend on a sample."""

    frame_points: str
    zones: list[ZonePolygon]
    gas_labels: list[FigureLabel]
    tick_labels: list[FigureLabel]


def project_samples(figure: Figure, ppm: Floats) -> list[Point]:
    """Return the SVG position of each row of `ppm` to which `figure` assigns a zone."""
    has_zone = ~figure.classify_samples(ppm).match_codes(None)
    return [_to_point(xy) for xy in _to_svg_coordinates(figure, figure.compute_points(ppm[has_zone]))]


@cache
def build_background(figure: Figure) -> FigureBackground:
    """Return the frame, zones and labels of `figure` in SVG coordinates."""
    frame = _to_svg_coordinates(figure, np.array(figure.frame))
    zones = []
    for zone in figure.zones:
        vertices = _to_svg_coordinates(figure, np.array(zone.vertices, float))
        label = _build_zone_label(zone.code, vertices, frame)
        zones.append(ZonePolygon(zone.code, ZONE_NAMES[zone.code], _format_points(vertices), label))
    formulas = [format_formula(QUANTITIES[gas_index]) for gas_index in figure.gases]
    if isinstance(figure, Pentagon):
        return FigureBackground(_format_points(frame), zones, _build_vertex_labels(formulas, frame), [])
    return FigureBackground(_format_points(frame), zones, *_build_edge_labels(formulas, frame, zones))


def _to_svg_coordinates(figure: Figure, xy: Floats) -> Floats:
    """Scale and centre `xy`, which is in the coordinates of `figure` with y upwards."""
    min_xy, max_xy = np.min(figure.frame, axis=0), np.max(figure.frame, axis=0)
    scale = (FIGURE_HEIGHT - 2 * _MARGIN) / (max_xy - min_xy)[1]
    svg_xy: Floats = (xy - (min_xy + max_xy) / 2) * [scale, -scale] + [FIGURE_WIDTH / 2, FIGURE_HEIGHT / 2]
    return svg_xy


def _build_vertex_labels(formulas: list[str], frame: Floats) -> list[FigureLabel]:
    return [
        FigureLabel(formula, _to_point(vertex + _to_unit_vector(vertex - frame.mean(axis=0)) * [22, 16]))
        for formula, vertex in zip(formulas, frame, strict=True)
    ]


def _build_edge_labels(
    formulas: list[str], frame: Floats, zones: list[ZonePolygon]
) -> tuple[list[FigureLabel], list[FigureLabel]]:
    """Return a triangle's gas labels and tick labels. The percentage of a gas increases towards its vertex."""
    gas_labels, tick_labels = [], []
    for formula, start, end in zip(formulas, np.roll(frame, 1, axis=0), frame, strict=True):
        midpoint = (start + end) / 2
        normal = _to_unit_vector(midpoint - frame.mean(axis=0))
        gas_labels.append(FigureLabel(f"% {formula}", _to_point(midpoint + normal * [50, 28])))
        for percent in _TICK_PERCENTS:
            position = start + (end - start) * percent / 100 + 12 * normal
            if all(np.linalg.norm(position - zone.label.position) > 2 * _LABEL_RADIUS for zone in zones):
                tick_labels.append(FigureLabel(str(percent), _to_point(position)))
    return gas_labels, tick_labels


def _build_zone_label(code: str, vertices: Floats, frame: Floats) -> FigureLabel:
    """Label a zone at the interior point farthest from its edges, or with a leader line if it is too narrow."""
    grid_axes = np.linspace(vertices.min(axis=0), vertices.max(axis=0), _LABEL_GRID_SIZE).T
    grid_points = np.stack(np.meshgrid(*grid_axes), axis=-1).reshape(-1, 2)
    clearances = _compute_clearances(grid_points, vertices)
    candidates = grid_points[clearances >= 0.9 * clearances.max()]
    anchor = candidates[np.linalg.norm(candidates - candidates.mean(axis=0), axis=1).argmin()]
    if clearances.max() >= _LABEL_RADIUS:
        return FigureLabel(code, _to_point(anchor))
    is_right_of_center = anchor[0] >= frame[:, 0].mean() - 0.5
    offset = np.array([25, -12] if is_right_of_center else [-25, 0])
    return FigureLabel(code, _to_point(anchor + offset), _to_point(anchor))


def _compute_clearances(points: Floats, vertices: Floats) -> Floats:
    """Return the distance from each of `points` to the nearest edge of the polygon `vertices`; -1 outside it."""
    edges, offsets = np.roll(vertices, -1, axis=0) - vertices, points[:, None] - vertices
    projections = np.clip((offsets * edges).sum(axis=2) / (edges**2).sum(axis=1), 0, 1)
    distances = np.linalg.norm(offsets - projections[..., None] * edges, axis=2).min(axis=1)
    # Winding number test: the angles that the edges subtend sum to ±2π inside, and to 0 outside.
    angles = np.arctan2(offsets[..., 1], offsets[..., 0])
    subtended_angles = (np.roll(angles, -1, axis=1) - angles + np.pi) % (2 * np.pi) - np.pi
    return np.where(abs(subtended_angles.sum(axis=1)) > np.pi, distances, -1)


def _to_unit_vector(xy: Floats) -> Floats:
    return xy / np.linalg.norm(xy)


def _to_point(xy: Floats) -> Point:
    x, y = xy.round(2).tolist()
    return x, y


def _format_points(points: Floats) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points.tolist())
