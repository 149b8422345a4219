"""Diagnoses the fault of a gas increase, as opposed to the accumulated gas."""

import numpy as np

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.detection import parameters
from monitor.alerting.finding import FaultDiagnosis
from monitor.domain.arrays import Floats
from monitor.domain.faults import DISCHARGE, FAMILIES, FAULTS
from monitor.domain.quantities import C2H2, FAULT_GASES, QUANTITIES
from monitor.inference.diagnosis.limits import is_mineral_main_tank
from monitor.inference.diagnosis.verdict import compute_family_probabilities, compute_fault_probabilities
from monitor.inference.methods.pentagons import classify_by_pentagon_2
from monitor.inference.models.family_model import FAMILY_MATRIX

_FAULT_GAS_COLUMNS = slice(len(FAULT_GASES))
_NON_DISCHARGE_MASK = np.array(FAMILIES) != DISCHARGE


def diagnose_increase(
    limits: AssetLimits, increase_ppm: Floats, sigma_ppm: Floats, previous_fault: str | None = None
) -> FaultDiagnosis:
    """Diagnose `increase_ppm`, which is NaN for an unmeasured gas, given its `sigma_ppm`. Both are by channel.

    Each increase x is shrunk to x³ / (x² + sigma²), so that noise cannot resemble a fault. `previous_fault` is kept
    while it remains plausible, so that the type does not oscillate at a zone boundary.
    """
    increase_ppm, sigma_ppm = increase_ppm[_FAULT_GAS_COLUMNS], sigma_ppm[_FAULT_GAS_COLUMNS]
    if not (increase_ppm > sigma_ppm).any():
        return FaultDiagnosis()
    positive_ppm = np.maximum(increase_ppm, 0.0)
    ppm = np.full((1, len(QUANTITIES)), np.nan)
    ppm[0, _FAULT_GAS_COLUMNS] = positive_ppm**3 / (positive_ppm**2 + sigma_ppm**2)
    probabilities = compute_fault_probabilities(ppm, limits.transformer, limits.model)[0]
    # Choose the family first, so that two discharge types that split their probability can outweigh one thermal type.
    family_probabilities = probabilities @ FAMILY_MATRIX
    if not (has_type := not np.isnan(probabilities[0])):
        family_probabilities = compute_family_probabilities(ppm, limits.transformer, limits.model)[0]
    if increase_ppm[C2H2] <= sigma_ppm[C2H2]:
        family_probabilities = family_probabilities * _NON_DISCHARGE_MASK
    if not family_probabilities.sum() > 0:  # also true for NaN
        return FaultDiagnosis()
    family_index = int(family_probabilities.argmax())
    if not has_type:
        return FaultDiagnosis(family=FAMILIES[family_index])

    odds = probabilities * FAMILY_MATRIX[:, family_index]
    if previous_fault is not None:
        odds[FAULTS.index(previous_fault)] *= parameters.FAULT_SWITCH_ODDS
    fault_index = int(odds.argmax())
    fault = FAULTS[fault_index]
    is_stray_gassing = (
        fault in ("PD", "T1")
        and is_mineral_main_tank(limits.transformer)
        and bool(classify_by_pentagon_2(ppm).match_codes("S")[0])
    )
    return FaultDiagnosis(fault, float(probabilities[fault_index]), is_stray_gassing, FAMILIES[family_index])
