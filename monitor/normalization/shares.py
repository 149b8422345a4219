"""Relative percentages of gases within a group."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.arrays import Floats


def compute_shares(ppm: Floats, gas_indices: Sequence[int]) -> Floats:
    """Return the columns `gas_indices` of `ppm` in percent of their sum.

    A row is NaN if one of these gases is missing or all are zero.

    >>> compute_shares(np.array([[10.0, 30.0, 0.0]]), [0, 1, 2]).tolist()
    [[25.0, 75.0, 0.0]]
    """
    ppm_by_gas = ppm.T[list(gas_indices)]  # numpy is much faster when the samples are the last axis
    total_ppm = ppm_by_gas.sum(axis=0)
    percent: Floats = 100 * ppm_by_gas / np.where(total_ppm > 0, total_ppm, np.nan)
    return percent.T
