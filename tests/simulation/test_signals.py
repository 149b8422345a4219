"""Synthetic gas signals."""

import numpy as np
import pytest

from monitor.config.modbus_profile import load_profile
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import QUANTITIES
from monitor.domain.timestamps import DAY_S
from monitor.inference.methods.triangles import classify_by_triangle_1
from monitor.simulation.signals import create_gas_signal

OPT100_PROFILE = load_profile("vaisala-opt100")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_signal_is_healthy_until_its_onset_and_then_is_diagnosed_as_its_fault(fault):
    gas_signal = create_gas_signal(fault, OPT100_PROFILE, seed=3, onset_s=DAY_S)
    assert gas_signal(DAY_S) == create_gas_signal("healthy", OPT100_PROFILE, seed=3)(DAY_S)
    assert gas_signal(DAY_S) != create_gas_signal("healthy", OPT100_PROFILE, seed=4)(DAY_S)
    values_ppm = np.array([[gas_signal(30 * DAY_S).get(name, np.nan) for name in QUANTITIES]])
    assert classify_by_triangle_1(values_ppm).codes[0] == fault


def test_a_quantity_without_a_synthetic_level_is_omitted():
    points = OPT100_PROFILE.values | {"unsimulated_quantity": OPT100_PROFILE.values["h2"]}
    extended_profile = OPT100_PROFILE.model_copy(update={"values": points})
    assert create_gas_signal("healthy", extended_profile)(0) == create_gas_signal("healthy", OPT100_PROFILE)(0)
