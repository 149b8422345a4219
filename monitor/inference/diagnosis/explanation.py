"""Formats the assessment of one sample as paragraphs of text."""

from math import isfinite

from monitor.domain.arrays import Floats
from monitor.domain.faults import DISCHARGES, FAMILY_NAMES, FAULT_NAMES, FAULTS, THERMAL_FAULTS
from monitor.domain.quantities import QUANTITY_TABLE, TRENDED_GASES
from monitor.domain.samples import BOUND_SIGNS, Quality
from monitor.inference.diagnosis.assessment import Assessment
from monitor.inference.diagnosis.reasons import (
    QUANTITY_LABELS,
    ReasonCode,
    describe_quantities,
    format_sentence,
    join_words,
)
from monitor.inference.methods.findings import Outcome

# The display name of each method key.
METHOD_NAMES = {
    "network": "Network",
    "duval_triangle_1": "Triangle 1",
    "duval_triangle_2": "Triangle 2",
    "duval_triangle_3": "Triangle 3",
    "duval_triangle_4": "Triangle 4",
    "duval_triangle_5": "Triangle 5",
    "duval_pentagon_1": "Pentagon 1",
    "duval_pentagon_2": "Pentagon 2",
    "rogers": "Rogers",
    "rogers_4": "Rogers 4",
    "doernenburg": "Doernenburg",
    "iec_60599": "IEC 60599",
    "iec_599_1978": "IEC 599:1978",
    "key_gas": "Key gas",
    "co2_co": "CO2/CO",
    "o2_n2": "O2/N2",
    "c2h2_h2": "C2H2/H2",
}
_DERIVED_VALUE_TEMPLATES = {
    "tdcg_ppm": "TDCG {} ppm",
    "co2_co_ratio": "CO2/CO {}",
    "o2_n2_ratio": "O2/N2 {}",
    "c2h2_h2_ratio": "C2H2/H2 {}",
    "nei_oil": "NEI oil {} kJ/kL",
    "nei_paper": "NEI paper {} kJ/kL",
    "saturation_percent": "water {} % of saturation",
}
_IMPLICIT_UNIT = "ppm"  # is omitted from the list of readings
_MAX_DISPLAYED_PROBABILITY = 0.99  # rounding must not suggest certainty
_THERMAL_TYPES, _DISCHARGE_TYPES = set(THERMAL_FAULTS), set(DISCHARGES)
# The fault types that agree with each method code that is not itself a fault type.
_COMPATIBLE_FAULTS = {
    "DT": _THERMAL_TYPES | _DISCHARGE_TYPES,
    "D1+D2": _DISCHARGE_TYPES,
    "arcing": _DISCHARGE_TYPES,
    "corona": {"PD"},
    "thermal": _THERMAL_TYPES,
    "hot-oil": _THERMAL_TYPES,
    "hot-paper": _THERMAL_TYPES,
    "C": _THERMAL_TYPES,
    "O": {"T1"},
    "S": {"T1"},
    "T3-H": {"T3"},
    "X1": {"D1", "T1"},
    "X3": {"D2", "T2", "T3"},
}


def explain_assessment(assessment: Assessment, row: int) -> dict[str, str]:
    """Return the paragraphs for sample `row` of `assessment`, by heading and in reading order, without empty ones."""
    paragraphs = {
        "Gases": _describe_readings(assessment, row),
        "Verdict": assessment.diagnoses.reason(row),
        "How sure": _describe_confidence(assessment, row),
        "Agreement": _describe_agreement(assessment, row),
        "Zone edge": _describe_zone_stability(assessment, row),
        "Paper": _describe_outcome(assessment.paper.outcome(row)),
        "Stray gassing": _describe_outcome(assessment.stray_gassing.outcome(row)),
        "Tap changer": _describe_contamination(assessment, row),
        "Severity": _describe_severity(assessment, row),
        "Trend": _describe_trend(assessment, row),
        "Figures": _describe_derived_values(assessment, row),
        "Next": assessment.action.outcome(row).text,
    }
    return {heading: text for heading, text in paragraphs.items() if text}


def _format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer from 100 to 1e9.

    >>> [_format_number(value) for value in (0.01234, 1.4017, 12345.6)]
    ['0.0123', '1.4', '12346']
    """
    if 100 <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{round(value, 4) + 0:.3g}"  # adding 0 turns -0.0 into 0.0


def format_reading(value: float, quality: int) -> str:
    """Format `value` with "<" or ">" if `quality` makes it a bound, or as "ND" if its detection limit is unknown."""
    return "ND" if (quality, value) == (Quality.BELOW_DETECTION, 0) else f"{BOUND_SIGNS.get(quality, '')}{value:g}"


def _describe_readings(assessment: Assessment, row: int) -> str:
    readings = []
    quality_codes = assessment.quality[row].tolist()
    for quantity, value, quality in zip(QUANTITY_TABLE.values(), assessment.values[row], quality_codes, strict=True):
        if quality == Quality.MISSING:
            continue
        words = [QUANTITY_LABELS[quantity.name], format_reading(value, quality)]
        if quantity.unit != _IMPLICIT_UNIT:
            words.append(quantity.unit)
        if quality > Quality.MISSING:
            words.append(f"({Quality(quality).name.lower().replace('_', ' ')}: not used)")
        readings.append(" ".join(words))
    return ", ".join(readings)


def _describe_confidence(assessment: Assessment, row: int) -> str:
    diagnoses = assessment.diagnoses
    if diagnoses.get_fault_code(row) is None and (family := diagnoses.get_family_code(row)):
        probability = min(diagnoses.family_probabilities[row].max(), _MAX_DISPLAYED_PROBABILITY)
        return format_sentence(f"{FAMILY_NAMES[family]} {probability:.0%}, from the proportions of the measured gases")
    candidates = diagnoses.get_candidate_codes(row)
    if candidates is None or diagnoses.reason_code[row] in (ReasonCode.TRACES, ReasonCode.NO_ACETYLENE):
        return ""
    probabilities = dict(zip(FAULTS, diagnoses.probabilities[row].tolist(), strict=True))
    ranking = ", ".join(
        f"{fault} {min(probabilities[fault], _MAX_DISPLAYED_PROBABILITY):.0%} ({FAULT_NAMES[fault]})"
        for fault in sorted(candidates, key=lambda fault: -probabilities[fault])
    )
    if diagnoses.get_fault_code(row) is None:
        return "" if assessment.action.outcome(row).code == "routine" else f"Only if there were a fault: {ranking}."
    if diagnoses.reason_code[row] == ReasonCode.BY_TRIANGLE:
        return f"{ranking}. These probabilities are approximate: they are based on the zone alone."
    if diagnoses.reason_code[row] == ReasonCode.BY_DOMINANT_GAS:
        return f"{ranking}. These probabilities are approximate: they are based on the dominant gas."
    return f"{ranking}. This list contains the true type in about 90% of cases."


def _describe_agreement(assessment: Assessment, row: int) -> str:
    fault = assessment.diagnoses.get_fault_code(row)
    if fault is None:
        return ""
    agreeing_methods, disagreeing_methods = [], []
    for key, findings in assessment.diagnoses.findings.items():
        if (code := findings.outcome(row).code) is None:
            continue
        if fault in _COMPATIBLE_FAULTS.get(code, {code}):
            agreeing_methods.append(METHOD_NAMES[key])
        else:
            disagreeing_methods.append(f"{METHOD_NAMES[key]} ({code})")
    methods_by_label = {"For": agreeing_methods, "Against": disagreeing_methods}
    return " ".join(f"{label}: {join_words(methods)}." for label, methods in methods_by_label.items() if methods)


def _describe_zone_stability(assessment: Assessment, row: int) -> str:
    diagnoses = assessment.diagnoses
    if diagnoses.get_fault_code(row) is None and diagnoses.reason_code[row] != ReasonCode.NORMAL_SWITCHING:
        return ""
    zone = diagnoses.triangle.outcome(row).code
    if other_zones := assessment.zones_within_error(row):
        return f"Measurement error could move the point in the triangle from {zone} to {join_words(other_zones, 'or')}."
    return f"The point stays in the triangle's zone {zone} within measurement error." if zone else ""


def _describe_outcome(outcome: Outcome) -> str:
    return format_sentence(f"{outcome.code}: {outcome.text}") if outcome.code else ""


def _describe_contamination(assessment: Assessment, row: int) -> str:
    code, text = assessment.methods["c2h2_h2"].outcome(row)
    return f"C2H2/H2 is {text}." if code == "tap-changer" else ""


def _describe_severity(assessment: Assessment, row: int) -> str:
    status_code = assessment.severity["ieee_status"].outcome(row).code
    if status_code is None:
        return ""
    iec_outcome = assessment.severity["iec_typical"].outcome(row)
    cigre_outcome = assessment.severity["cigre_level"].outcome(row)
    return (
        f"{_describe_ieee_status(assessment, row, status_code)} "
        f"IEC 60599: {iec_outcome.code}, as {iec_outcome.text}. "
        f"CIGRE TB 771: {cigre_outcome.text}."
    )


def _describe_ieee_status(assessment: Assessment, row: int, status_code: str) -> str:
    exceedances, age_years = assessment.excess, assessment.age_years[row]
    section = "sealed" if exceedances.is_sealed[row] else "O2/N2 over 0.2 or unknown"
    age_text = _format_number(age_years) if isfinite(age_years) else "unknown"
    confirmation_note = ", to be confirmed" if assessment.action.outcome(row).code == "confirm" else ""
    heading = f"IEEE C57.104-2019 status {status_code} of 3{confirmation_note} ({section}, age {age_text})"
    masks_by_predicate = {
        "above the 95th percentile": exceedances.table_2[row],
        "above the 90th percentile": exceedances.table_1[row] & ~exceedances.table_2[row],
        "over the limit for a delta": exceedances.table_3[row],
        "over the limit for a rate": exceedances.table_4[row],
    }
    clauses = [describe_quantities(mask.tolist(), predicate) for predicate, mask in masks_by_predicate.items()]
    causes = "; ".join(filter(None, clauses))
    return f"{heading}: {causes}." if causes else f"{heading}."


def _describe_trend(assessment: Assessment, row: int) -> str:
    sentences = [
        _describe_changes("Since the previous sample, in ppm", assessment.trend.deltas_ppm[row]),
        _describe_changes("In ppm per year", assessment.trend.rates_ppm_per_year[row]),
    ]
    return " ".join(filter(None, sentences))


def _describe_changes(heading: str, changes: Floats) -> str:
    entries = [
        f"{QUANTITY_LABELS[gas]} {'+' if change > 0 else ''}{_format_number(change)}"
        for gas, change in zip(TRENDED_GASES, changes, strict=True)
        if isfinite(change)
    ]
    return f"{heading}: {', '.join(entries)}." if entries else ""


def _describe_derived_values(assessment: Assessment, row: int) -> str:
    return ", ".join(
        template.format(_format_number(value))
        for key, template in _DERIVED_VALUE_TEMPLATES.items()
        if isfinite(value := float(assessment.figures[key][row]))
    )
