"""Quality codes for measured values: range checks, missing values and dropouts."""

import numpy as np

from monitor.domain.arrays import Bools, Floats, Qualities
from monitor.domain.quantities import CO, CO2, COMPOSITE, N2, O2, QUANTITY_TABLE, TRENDED_GASES
from monitor.domain.samples import Quality

_MIN_VALUES = np.array([quantity.minimum for quantity in QUANTITY_TABLE.values()])
_MAX_VALUES = np.array([quantity.maximum for quantity in QUANTITY_TABLE.values()])
_NEVER_ZERO_GASES = [CO2, O2, N2]  # oil in service always contains these, so a zero indicates a failed channel
_FAILED_REGISTER_VALUE = 0xFFFF  # what a gateway forwards from a 16-bit register that holds no measurement
_GAS_COLUMNS = [*range(len(TRENDED_GASES)), COMPOSITE]
_MAX_PLAUSIBLE_ZERO_COUNT = 3  # a monitor that measures up to three fault gases can truly read zero on all of them


def assess_quality(values: Floats, source_quality: Qualities | None = None) -> Qualities:
    """Return a Quality code for each of `values` (samples, quantities).

    Starts from `source_quality`, the codes that the source reported, and adds IMPOSSIBLE, MISSING and DROPOUT to the
    values that the source did not already mark as unusable.
    """
    quality = np.zeros_like(values, np.uint8) if source_quality is None else source_quality.copy("K")
    is_out_of_range = (values < _MIN_VALUES) | (values > _MAX_VALUES)
    is_out_of_range[:, _GAS_COLUMNS] |= values[:, _GAS_COLUMNS] == _FAILED_REGISTER_VALUE
    quality[(quality < Quality.MISSING) & is_out_of_range] = Quality.IMPOSSIBLE
    quality[(quality < Quality.MISSING) & np.isnan(values)] = Quality.MISSING
    quality[_find_dropouts(values, quality)] = Quality.DROPOUT
    return quality


def _find_dropouts(values: Floats, quality: Qualities) -> Bools:
    """Return a mask of the zeros that a monitor reports in place of a failed measurement."""
    is_zero = (values == 0) & (quality == Quality.GOOD)
    is_gas_zero = is_zero[:, : len(TRENDED_GASES)]
    is_gas_usable = quality[:, : len(TRENDED_GASES)] < Quality.MISSING
    is_all_zero = (is_gas_zero == is_gas_usable).all(axis=1)
    is_implausible = (is_gas_zero.sum(axis=1) > _MAX_PLAUSIBLE_ZERO_COUNT) | is_zero[:, CO] | is_zero[:, CO2]

    is_dropout: Bools = is_zero & (is_all_zero & is_implausible)[:, None]
    is_dropout[:, _NEVER_ZERO_GASES] = is_zero[:, _NEVER_ZERO_GASES]
    is_dropout[:, CO] |= is_zero[:, CO] & is_zero[:, CO2]
    return is_dropout


def mask_unusable_values(values: Floats, quality: Qualities) -> Floats:
    """Return `values` with NaN where `quality` is MISSING or worse, and 0 where it is BELOW_DETECTION."""
    return np.where(quality >= Quality.MISSING, np.nan, np.where(quality == Quality.BELOW_DETECTION, 0.0, values))
