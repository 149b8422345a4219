"""Assigns the key gas's type to a sample that is nearly all hydrogen or ethane.

The triangle ignores both gases, and the network reads ratios, so traces of the other gases would decide such a sample.
"""

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import DISCHARGES, FAULTS
from monitor.domain.quantities import C2H2, C2H4, C2H6, FAULT_GASES, H2

# The limits are fractions of the sum of the measured fault gases.
_MIN_DOMINANT_FRACTION = 0.8
_MAX_C2H4_FRACTION = 0.1
# For each gas: its type, and the C2H2 fraction above which a discharge stands. Discharges make H2, but little C2H6.
_RULES = ((H2, "PD", 0.01), (C2H6, "T1", 0.02))
_KEY_TYPE_WEIGHT = 2 / 3  # over one half, so that the type is the most probable; the others remain candidates
_IS_DISCHARGE = np.isin(FAULTS, DISCHARGES)


def apply_dominant_gas_rule(
    ppm: Floats, probabilities: Floats, keeps_discharge: Bools | bool = False
) -> tuple[Floats, Bools]:
    """Return the corrected `probabilities` (samples, FAULTS) for mineral oil, and a mask of the rows that changed.

    A row changes only if `ppm` has a dominant gas and another type is the most probable. A discharge is never
    replaced in the rows that `keeps_discharge` selects.
    """
    total_ppm = np.nansum(ppm.T[: len(FAULT_GASES)], axis=0)
    fault_indices = probabilities.argmax(axis=1)
    is_eligible = ~np.isnan(probabilities[:, 0]) & (ppm[:, C2H4] < _MAX_C2H4_FRACTION * total_ppm)
    is_changed = np.zeros(len(ppm), bool)
    for gas_index, key_fault, max_c2h2_fraction in _RULES:
        key_index = FAULTS.index(key_fault)
        row_mask = (
            is_eligible & (ppm[:, gas_index] >= _MIN_DOMINANT_FRACTION * total_ppm) & (fault_indices != key_index)
        )
        if not row_mask.any():
            continue
        has_acetylene = keeps_discharge | (ppm[:, C2H2] > max_c2h2_fraction * total_ppm)
        row_mask &= ~(_IS_DISCHARGE[fault_indices] & has_acetylene)
        corrected = (1 - _KEY_TYPE_WEIGHT) * probabilities + _KEY_TYPE_WEIGHT * np.eye(len(FAULTS))[key_index]
        probabilities = np.where(row_mask[:, None], corrected, probabilities)
        is_changed |= row_mask
    return probabilities, is_changed
