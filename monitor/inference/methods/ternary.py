"""Geometry of ternary diagrams: coordinates, and the polygons of a decision table's zones."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from monitor.domain.arrays import Floats
from monitor.inference.methods.decision_table import DecisionTable
from monitor.inference.methods.zones import UNDETERMINED_ZONE, Zone

type _GridPoint = tuple[int, int]  # whole percentages of the first two gases
type _Edge = tuple[_GridPoint, _GridPoint]

# The (x, y) of 100 % of the first gas (top), the second (bottom right) and the third (bottom left).
TRIANGLE_VERTICES = np.array([[50, 50 * 3**0.5], [100, 0], [0, 0]])


def convert_percent_to_xy(percent: Floats) -> Floats:
    """Return the (x, y) of each row of `percent`, whose three columns sum to 100."""
    xy: Floats = percent @ TRIANGLE_VERTICES / 100
    return xy


def trace_zones(table: DecisionTable) -> tuple[Zone, ...]:
    """Return the polygons of the zones of `table`, sorted by code. All its limits must be whole percentages."""
    zones = []
    for code, edges in sorted(_find_boundary_edges(table).items()):
        for loop in _chain_edges(edges):
            vertices = convert_percent_to_xy(_append_third_percentage(np.array(_remove_collinear_points(loop))))
            zones.append(Zone(code, tuple((x, y) for x, y in vertices.tolist())))
    return tuple(zones)


def _find_boundary_edges(table: DecisionTable) -> dict[str, set[_Edge]]:
    """Classify each triangular cell of the 1 % grid, and return by code the edges that no two of its cells share."""
    edges_by_code: dict[str, set[_Edge]] = defaultdict(set)
    for i in range(100):
        cells = [((i, j), (i + 1, j), (i, j + 1)) for j in range(100 - i)]
        cells += [((i + 1, j), (i + 1, j + 1), (i, j + 1)) for j in range(99 - i)]
        codes = table.classify_values(_append_third_percentage(np.mean(cells, axis=1))).codes
        for code, cell in zip(codes, cells, strict=True):
            edges = edges_by_code[code or UNDETERMINED_ZONE]
            for start, end in pairwise((*cell, cell[0])):
                if (end, start) in edges:  # adjacent cells traverse their common edge in opposite directions
                    edges.remove((end, start))
                else:
                    edges.add((start, end))
    return edges_by_code


def _append_third_percentage(percent_pairs: Floats) -> Floats:
    return np.column_stack([percent_pairs, 100 - percent_pairs.sum(axis=1)])


def _chain_edges(edges: set[_Edge]) -> Iterator[list[_GridPoint]]:
    """Yield the closed loops that `edges` form, and empty the set. Two loops can touch at a vertex."""
    path: list[_GridPoint] = []
    while edges:
        start, end = min(edge for edge in edges if len(path) < 2 or edge[0] == path[-1])
        edges.remove((start, end))
        path = [*path[:-1], start]
        if end in path:
            loop_start_index = path.index(end)
            yield path[loop_start_index:]
            del path[loop_start_index:]
        path.append(end)


def _remove_collinear_points(loop: list[_GridPoint]) -> list[_GridPoint]:
    return [
        point
        for previous_point, point, next_point in zip(loop[-1:] + loop[:-1], loop, loop[1:] + loop[:1], strict=True)
        if (previous_point[0] + next_point[0], previous_point[1] + next_point[1]) != (2 * point[0], 2 * point[1])
    ]
