"""Range checks, dropout detection and masking."""

import numpy as np
import pytest

from monitor.domain.quantities import FAULT_GASES, QUANTITIES
from monitor.domain.samples import Quality
from monitor.normalization.quality import assess_quality, mask_unusable_values


def build_values(measurements):
    return np.array([[measurements.get(name, np.nan) for name in QUANTITIES]])


def find_quantities(measurements, quality):
    quality_codes = assess_quality(build_values(measurements))[0]
    return {name for name, code in zip(QUANTITIES, quality_codes, strict=True) if code == quality}


def test_values_outside_the_range_of_their_quantity_are_impossible():
    measurements = {"h2": -1, "ch4": 2e6, "co": 300, "oil_temperature": -20}
    assert find_quantities(measurements, Quality.IMPOSSIBLE) == {"h2", "ch4"}
    assert find_quantities(measurements, Quality.MISSING) == set(QUANTITIES) - measurements.keys()
    assert find_quantities({"oil_temperature": 300}, Quality.IMPOSSIBLE) == {"oil_temperature"}


@pytest.mark.parametrize(
    ("measurements", "expected_dropouts"),
    [
        (dict.fromkeys(FAULT_GASES, 0), set(FAULT_GASES)),
        (dict.fromkeys(FAULT_GASES, 0) | {"co": 200}, set()),
        ({"ch4": 0, "c2h4": 0, "c2h2": 0}, set()),
        ({"h2": 0, "co": 0}, {"h2", "co"}),
        ({"h2": 10, "co": 0}, set()),
        ({"h2": 10, "co": 0, "co2": 0, "o2": 0, "n2": 0}, {"co", "co2", "o2", "n2"}),
    ],
)
def test_only_implausible_zeros_are_dropouts(measurements, expected_dropouts):
    assert find_quantities(measurements, Quality.DROPOUT) == expected_dropouts


def test_source_quality_is_kept_and_applied_by_masking():
    values = build_values({"h2": 5, "ch4": -1, "c2h6": 7})
    source_quality = np.zeros(values.shape, np.uint8)
    source_quality[0, :3] = expected_quality = [Quality.BELOW_DETECTION, Quality.WARMING_UP, Quality.ABOVE_RANGE]
    quality = assess_quality(values, source_quality)
    assert quality[0, :3].tolist() == expected_quality
    np.testing.assert_equal(mask_unusable_values(values, quality)[0, :3], [0, np.nan, 7])
