"""Additions to a verdict: paper involvement, stray gassing, sensitivity to measurement error, and the next action."""

from itertools import product

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import DISCHARGE, FAMILIES, THERMAL_FAULTS
from monitor.domain.quantities import C2H6, CO, CO2, FAULT_GASES
from monitor.domain.transformer import NATURAL_ESTERS, Transformer
from monitor.inference.diagnosis import limits
from monitor.inference.diagnosis.reasons import ReasonCode
from monitor.inference.diagnosis.selection import MINERAL_MAIN_TANK_SCOPE, classify_by_main_triangle
from monitor.inference.diagnosis.verdict import NO_FAMILY, NO_FAULT, Diagnoses
from monitor.inference.methods.findings import (
    Findings,
    Outcome,
    create_empty_findings,
    has_any_in_row,
    select_first_match,
)
from monitor.normalization.centroids import TRIANGLE_GASES

_LOW_CONCENTRATION_ACCURACY = 0.5  # the relative error below limits.LOW_CONCENTRATION_PPM
# Every combination of a negative and a positive error in the triangle's gases: (gases, combinations, 1).
_ERROR_SIGNS = np.array(list(product((-1, 1), repeat=len(TRIANGLE_GASES)))).T[..., None]
_SUBTYPE_METHOD_KEYS = ("duval_triangle_4", "duval_triangle_5", "duval_pentagon_2")


def _is_in_subtype_zone(diagnoses: Diagnoses, zone_code: str) -> Bools:
    return has_any_in_row(np.array([diagnoses.findings[key].match_codes(zone_code) for key in _SUBTYPE_METHOD_KEYS]).T)


def _has_discharge(diagnoses: Diagnoses) -> Bools:
    has_discharge: Bools = diagnoses.family == FAMILIES.index(DISCHARGE)
    return has_discharge


def assess_paper_involvement(diagnoses: Diagnoses, co2_co_findings: Findings) -> Findings:
    """Return "likely", "possible" or "no sign" for damage to the paper, from `diagnoses` and `co2_co_findings`."""
    if not limits.is_mineral_main_tank(diagnoses.transformer):
        return create_empty_findings(len(diagnoses.fault), f"the rules are {MINERAL_MAIN_TANK_SCOPE}")
    has_fault = diagnoses.fault != NO_FAULT
    has_paper_fault = has_fault & co2_co_findings.match_codes("paper-fault")
    has_low_ratio = co2_co_findings.match_codes("paper-fault", "paper-possible")
    is_in_zone_c = diagnoses.is_one_of(*THERMAL_FAULTS) & _is_in_subtype_zone(diagnoses, "C")
    has_high_oxides = diagnoses.above_typical[:, CO] | diagnoses.above_typical[:, CO2]
    has_high_oxides |= co2_co_findings.match_codes("paper-ageing")
    return select_first_match(
        (Outcome("likely", "CO2/CO is under 3, with CO over 1000 ppm"), has_paper_fault),
        (Outcome("possible", "a Duval figure shows zone C, in which paper is often found carbonised"), is_in_zone_c),
        (Outcome("possible", "CO2/CO is under 3"), has_low_ratio & (has_fault | has_high_oxides)),
        (Outcome("possible", "the carbon oxides are high, which ageing or oxidation also causes"), has_high_oxides),
        (Outcome(None, "CO and CO2 were not both measured"), co2_co_findings.match_codes(None)),
        default=Outcome("no sign", "the carbon oxides do not indicate paper damage"),
    )


def assess_stray_gassing(diagnoses: Diagnoses) -> Findings:
    """Return "possible" for the samples in `diagnoses` whose gas the fluid could produce without a fault."""
    is_abnormal = diagnoses.reason_code > ReasonCode.NOT_ABNORMAL
    is_low_energy = is_abnormal & ~_has_discharge(diagnoses) & ~diagnoses.is_one_of("T2", "T3")
    if diagnoses.transformer.fluid in NATURAL_ESTERS:
        text = "healthy natural esters make C2H6"
        has_stray_pattern = diagnoses.above_typical[:, C2H6]
    else:
        text = "a Duval figure shows zone S; some oils make H2, CH4 and C2H6 with no fault"
        has_stray_pattern = _is_in_subtype_zone(diagnoses, "S")
    return select_first_match(
        (Outcome("possible", text), is_low_energy & has_stray_pattern),
        default=Outcome(None, "nothing indicates stray gassing"),
    )


def find_zones_within_error(ppm: Floats, transformer: Transformer, triangle_findings: Findings) -> Bools:
    """Return a mask (samples, outcomes of `triangle_findings`) of the zones within the measurement error of `ppm`.

    Each sample is classified by the main triangle of `transformer` with each gas at either end of its error range.
    """
    gas_indices = list(TRIANGLE_GASES)
    measured_ppm = ppm.T[gas_indices]
    is_low = measured_ppm < limits.LOW_CONCENTRATION_PPM
    accuracy = np.where(is_low, _LOW_CONCENTRATION_ACCURACY, limits.RELATIVE_ACCURACY)
    error_ppm = measured_ppm * accuracy
    perturbed_ppm = np.zeros((len(FAULT_GASES), _ERROR_SIGNS.shape[1], len(ppm)))
    perturbed_ppm[gas_indices] = measured_ppm[:, None] + _ERROR_SIGNS * error_ppm[:, None]
    _, perturbed_findings = classify_by_main_triangle(perturbed_ppm.reshape(len(FAULT_GASES), -1).T, transformer)
    is_reachable = np.zeros((len(ppm), len(triangle_findings.outcomes)), bool)
    is_reachable[np.arange(len(ppm)), perturbed_findings.outcome_indices.reshape(perturbed_ppm.shape[1:])] = True
    return is_reachable


_ACTION_TEXTS = {
    "remeasure": "Measure again, and check the monitor or the sample.",
    "inspect": "Sample again soon, compare with sister units, and plan an inspection of the contacts.",
    "trace-acetylene": "Sample the main tank and the tap changer now: the acetylene may come from either. "
    "If it rises faster than switching explains, treat it as arcing in the main tank.",
    "urgent": "Confirm with a laboratory sample at once. "
    "If the gas is rising, reduce load or take the unit out of service, and test it electrically.",
    "active": "The gas has risen since the previous sample, so treat the fault as active: sample again within days, "
    "compare the rise with load and temperature, and plan tests.",
    "investigate": "Sample again within a month to learn whether the fault is active. "
    "If the gas is rising, compare it with load and temperature, and plan tests.",
    "analyse": "Send a sample to a laboratory for a full analysis, and watch the trend.",
    "confirm": "Take a confirming sample within a month: the levels are low, but a gas has risen.",
    "review": "Sample again within a month and review the unit's history.",
    "watch": "Sample more often, and watch the trend.",
    "routine": "Keep to routine sampling.",
}


def recommend_action(
    ppm: Floats, deltas_ppm: Floats, diagnoses: Diagnoses, ieee_status: Findings, needs_confirmation: Bools
) -> Findings:
    """Return the next action for each row of `ppm`: the first in the order below whose condition it meets.

    `deltas_ppm` is the change since the previous sample. `needs_confirmation` marks the samples in which only a delta
    or a rate raised `ieee_status`.
    """
    transformer = diagnoses.transformer
    has_fault = diagnoses.fault != NO_FAULT
    has_discharge = _has_discharge(diagnoses)
    is_pre_failure = limits.has_fault_indicator(ppm > limits.get_pre_failure_ppm(transformer))
    lacks_limits = (diagnoses.reason_code == ReasonCode.NOT_ABNORMAL) & (limits.get_typical_source(transformer) is None)
    min_increase_ppm = np.fmax(2 * limits.RELATIVE_ACCURACY * ppm[:, : len(FAULT_GASES)], limits.SIGNIFICANT_PPM)
    has_increased = has_any_in_row(deltas_ppm[:, : len(FAULT_GASES)] > min_increase_ppm)
    conditions = {
        "remeasure": diagnoses.reason_code == ReasonCode.NO_GAS,
        "inspect": has_fault & (transformer.compartment == "tap-changer"),
        "trace-acetylene": has_discharge & ~is_pre_failure & transformer.tap_changer_communicates,
        "urgent": has_discharge | is_pre_failure,
        "active": (diagnoses.family != NO_FAMILY) & has_increased,
        "investigate": has_fault,
        "analyse": diagnoses.reason_code > ReasonCode.NOT_ABNORMAL,
        "confirm": needs_confirmation,
        "review": ieee_status.match_codes("3"),
        "watch": ieee_status.match_codes("2") | lacks_limits | has_any_in_row(diagnoses.above_typical),
    }
    return select_first_match(
        *((Outcome(code, _ACTION_TEXTS[code]), condition) for code, condition in conditions.items()),
        default=Outcome("routine", _ACTION_TEXTS["routine"]),
    )
