"""Ratios of gas concentrations."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.arrays import Floats

type GasPair = tuple[int, int]  # the column indices of a numerator and a denominator


def compute_ratios(ppm: Floats, gas_pairs: Sequence[GasPair]) -> Floats:
    """Return one column of ratios for each of `gas_pairs`. x/0 is infinite and 0/0 is NaN.

    >>> compute_ratios(np.array([[10.0, 5.0, 0.0]]), [(1, 0), (0, 2), (2, 2)]).tolist()
    [[0.5, inf, nan]]
    """
    numerator_indices, denominator_indices = map(list, zip(*gas_pairs, strict=True))
    with np.errstate(all="ignore"):
        ratios: Floats = ppm.T[numerator_indices] / np.abs(ppm.T[denominator_indices])  # a monitor can send -0.0
    return ratios.T
