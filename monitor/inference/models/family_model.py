"""The family model: one small network for each subset of the fault gases that can indicate a fault family."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from monitor.domain.arrays import Floats
from monitor.domain.faults import FAMILIES, FAULTS, get_family
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.models.network import Layout, compute_softmax
from monitor.normalization.features import compute_subset_features

type GasSubset = tuple[str, ...]  # in the order of FAULT_GASES

# (FAULTS, FAMILIES): multiplying the probabilities of the types by it gives those of the families.
FAMILY_MATRIX = np.array([[get_family(fault) == family for family in FAMILIES] for fault in FAULTS], float)
_HIDDEN_UNIT_COUNT = 6
_GAS_BITS = 1 << np.arange(len(FAULT_GASES))


def get_gas_indices(gases: GasSubset) -> list[int]:
    """Return the column index of each of `gases`."""
    return [FAULT_GASES.index(gas) for gas in gases]


def create_layout(gas_count: int) -> Layout:
    """Return the architecture of the network for a subset of `gas_count` gases."""
    return Layout((2 * gas_count, _HIDDEN_UNIT_COUNT, len(FAMILIES)), ("tansig",))


class SubsetNetwork(Struct, frozen=True, dict=True, kw_only=True):
    """The classifier for one gas subset, with the limits that cross-validation set for it."""

    min_probabilities: dict[str, float]  # for each family that it may name
    weights: tuple[float, ...]

    @cached_property
    def _weight_array(self) -> Floats:
        return np.array([self.weights])

    def predict_probabilities(self, subset_ppm: Floats) -> Floats:
        """Return the probabilities (samples, FAMILIES) for `subset_ppm` (samples, gases), whose rows must not be 0."""
        layout = create_layout(subset_ppm.shape[1])
        logits = layout.compute_outputs(self._weight_array, compute_subset_features(subset_ppm))
        return self.mask_unsupported(compute_softmax(logits)[0].T)

    def mask_unsupported(self, probabilities: Floats) -> Floats:
        """Return `probabilities` with NaN in each row whose most probable family is below its minimum."""
        min_probabilities = np.array([self.min_probabilities.get(family, np.inf) for family in FAMILIES])
        is_supported = probabilities.max(axis=1) >= min_probabilities[probabilities.argmax(axis=1)]
        return np.where(is_supported[:, None], probabilities, np.nan)


def predict_family_probabilities(ppm: Floats, networks: Mapping[GasSubset, SubsetNetwork]) -> Floats:
    """Return the probabilities (samples, FAMILIES) from the one of `networks` for each row's measured fault gases.

    A row is NaN if there is no such network, if its gases are all 0, or if the network names no family for it.
    """
    gas_ppm = ppm[:, : len(FAULT_GASES)]
    subset_codes = (np.isfinite(gas_ppm) @ _GAS_BITS) * (gas_ppm > 0).any(axis=1)
    probabilities = np.full((len(ppm), len(FAMILIES)), np.nan)
    for subset_code in set(subset_codes.tolist()):
        gases = tuple(gas for index, gas in enumerate(FAULT_GASES) if subset_code >> index & 1)
        if network := networks.get(gases):
            row_mask = subset_codes == subset_code
            probabilities[row_mask] = network.predict_probabilities(gas_ppm[row_mask][:, get_gas_indices(gases)])
    return probabilities
