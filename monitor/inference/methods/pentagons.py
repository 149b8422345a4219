"""Duval Pentagons 1 and 2, for mineral oil. The same polygons are used to classify and to draw.

The vertices are those of IEEE C57.104-2019, except that three vertices that do not coincide in print are merged.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.inference.methods.findings import Findings, Outcome, find_first_true, require_fault_gases
from monitor.inference.methods.zones import Zone, get_zone_outcome
from monitor.normalization.centroids import PENTAGON_GASES, compute_pentagon_centroid

_BLOCK_ROW_COUNT = 2048  # keeps the (edges, samples) arrays in the CPU cache
_EDGE_TOLERANCE = 1e-9


class Pentagon:
    """A pentagon centred on the origin, with axes 40 long, divided into at most eight zones."""

    gases = PENTAGON_GASES
    frame = ((0.0, 40.0), (-38.0, 12.4), (-23.5, -32.4), (23.5, -32.4), (38.0, 12.4))  # in the order of `gases`
    compute_points = staticmethod(compute_pentagon_centroid)

    def __init__(self, *zones: Zone) -> None:
        self.zones = zones
        self._outcomes = (
            *(get_zone_outcome(zone.code) for zone in zones),
            Outcome(None, "the five gases are all zero"),
        )
        zone_masks_by_edge = _collect_edges(zones)
        self._bottom_x, self._bottom_y, top_x, self._top_y = np.array(list(zone_masks_by_edge)).T[..., None]
        self._inverse_slopes = (top_x - self._bottom_x) / (self._top_y - self._bottom_y)
        self._edge_zone_masks = np.array(list(zone_masks_by_edge.values()), np.uint8)[:, None]
        is_bit_set = (np.arange(256) >> np.arange(len(zones))[:, None]) & 1 == 1
        self._zone_index_by_mask = find_first_true(is_bit_set)

    def locate_points(self, points: Floats) -> Findings:
        """Return the zone of each (x, y) in `points`, by ray casting.

        A point on an edge belongs to the zone on its left, so a tie is never resolved towards a discharge.
        """
        zone_masks = np.empty(len(points), np.uint8)
        for start_index in range(0, len(points), _BLOCK_ROW_COUNT):
            block = slice(start_index, start_index + _BLOCK_ROW_COUNT)
            x, y = points[block].T
            crossing_x = self._bottom_x + (y - self._bottom_y) * self._inverse_slopes
            is_crossed = (y >= self._bottom_y) & (y < self._top_y) & (x - _EDGE_TOLERANCE > crossing_x)
            # A ray to the left crosses an odd number of edges only of the zone that contains the point.
            zone_masks[block] = np.bitwise_xor.reduce(is_crossed * self._edge_zone_masks, axis=0)
        return Findings(self._outcomes, self._zone_index_by_mask.take(zone_masks))

    def classify_samples(self, ppm: Floats) -> Findings:
        """Return the zone that contains the centroid of each row of `ppm`."""
        findings = self.locate_points(compute_pentagon_centroid(ppm))
        findings = findings.exclude_rows(_is_degenerate(ppm), "both gases adjacent to the dominant gas are zero")
        return require_fault_gases(findings, ppm)


def _collect_edges(zones: Sequence[Zone]) -> Counter[tuple[float, ...]]:
    """Map each non-horizontal edge (bottom x, bottom y, top x, top y) to a bit mask of the `zones` that it borders."""
    zone_masks_by_edge: Counter[tuple[float, ...]] = Counter()
    for zone_index, zone in enumerate(zones):
        for endpoints in pairwise((*zone.vertices, zone.vertices[0])):
            bottom, top = sorted(endpoints, key=lambda point: point[1])
            if bottom[1] < top[1]:
                zone_masks_by_edge[*bottom, *top] ^= 1 << zone_index
    return zone_masks_by_edge


def _is_degenerate(ppm: Floats) -> Bools:
    """Return, for each row, whether more than half of the gas is on axes whose two neighbours are zero.

    Such gas spans no area, so the centroid would depend only on the traces of the other gases.
    """
    wrapped_ppm = ppm.T[[PENTAGON_GASES[-1], *PENTAGON_GASES, PENTAGON_GASES[0]]]
    axis_ppm = wrapped_ppm[1:-1]
    has_zero_neighbours = wrapped_ppm[:-2] + wrapped_ppm[2:] == 0
    is_degenerate: Bools = 2 * (axis_ppm * has_zero_neighbours).sum(axis=0) > axis_ppm.sum(axis=0)
    return is_degenerate


_COMMON_ZONES = (
    Zone("PD", ((0, 33), (-1, 33), (-1, 24.5), (0, 24.5))),
    Zone("D1", ((0, 40), (38, 12.4), (32, -6.1), (4, 16), (0, 1.5))),
    Zone("D2", ((4, 16), (32, -6.1), (24.3, -30), (0, -3), (0, 1.5))),
    Zone("S", ((0, 1.5), (-35, 3.1), (-38, 12.4), (0, 40), (0, 33), (-1, 33), (-1, 24.5), (0, 24.5))),
)
PENTAGON_1 = Pentagon(
    *_COMMON_ZONES,
    Zone("T3", ((0, -3), (24.3, -30), (23.5, -32.4), (1, -32.4), (-6, -4))),
    Zone("T2", ((-6, -4), (1, -32.4), (-22.5, -32.4))),
    Zone("T1", ((-6, -4), (-22.5, -32.4), (-23.5, -32.4), (-35, 3.1), (0, 1.5), (0, -3))),
)
PENTAGON_2 = Pentagon(
    *_COMMON_ZONES,
    Zone("T3-H", ((0, -3), (24.3, -30), (23.5, -32.4), (2.5, -32.4), (-3.5, -3))),
    Zone("C", ((-3.5, -3), (2.5, -32.4), (-21.5, -32.4), (-11, -8))),
    Zone("O", ((-3.5, -3), (-11, -8), (-21.5, -32.4), (-23.5, -32.4), (-35, 3.1), (0, 1.5), (0, -3))),
)


def classify_by_pentagon_1(ppm: Floats) -> Findings:
    """Classify each row of `ppm` as one of the six fault types or stray gassing (Duval and Lamarre, 2014)."""
    return PENTAGON_1.classify_samples(ppm)


def classify_by_pentagon_2(ppm: Floats) -> Findings:
    """Classify each row of `ppm` like Pentagon 1, but with thermal zones O, C and T3-H (Duval and Lamarre, 2014)."""
    return PENTAGON_2.classify_samples(ppm)
