"""The reason codes of a verdict, and the sentences that explain them."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import compress

from monitor.domain.faults import FAMILY_NAMES, FAULT_NAMES
from monitor.domain.quantities import C2H2, QUANTITY_TABLE
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.limits import get_typical_source
from monitor.inference.methods.findings import Outcome


class ReasonCode(IntEnum):
    """The basis of a verdict. A sample gets the first code that applies; only the last three come with a fault type.

    NO_ZONE and TRACES can come with a family.
    """

    NO_GAS = 0  # no fault gas and no composite reading is usable
    NORMAL_SWITCHING = 1  # zone N of Triangle 2
    NOT_ABNORMAL = 2  # no fault gas is above its typical level or rising
    NO_ZONE = 3  # the gases give no probabilities
    TRACES = 4  # only the triangle applies, and its three gases are too low
    NO_ACETYLENE = 5  # a discharge is most probable, but C2H2 is at most a trace
    BY_TRIANGLE = 6
    BY_DOMINANT_GAS = 7  # H2 or C2H6 is nearly all of the gas, and overrules the other methods
    BY_FIVE_GASES = 8


# The name of each quantity as the subject of a sentence.
QUANTITY_LABELS = frozendict(
    {name: quantity.short_label for name, quantity in QUANTITY_TABLE.items()}, composite="the composite reading"
)


def join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Join one or more `words` with commas, and with `conjunction` before the last.

    >>> join_words(["H2", "CH4", "CO"])
    'H2, CH4 and CO'
    """
    *leading_words, last_word = words
    return f"{', '.join(leading_words)} {conjunction} {last_word}" if leading_words else last_word


def capitalize_first_letter(text: str) -> str:
    """Unlike `str.capitalize`, leave the rest of `text` unchanged, which preserves "°C" and formulas."""
    return text[:1].upper() + text[1:]


def format_sentence(clause: str) -> str:
    """Return `clause` with a capital letter and a full stop."""
    return f"{capitalize_first_letter(clause)}."


def describe_quantities(quantity_mask: Iterable[bool], predicate: str) -> str:
    """Return a clause that applies `predicate` to the quantities in `quantity_mask`, or "" if there are none.

    >>> describe_quantities([True, True, False], "missing")
    'H2 and CH4 are missing'
    """
    labels = list(compress(QUANTITY_LABELS.values(), quantity_mask))
    return f"{join_words(labels)} {'are' if len(labels) > 1 else 'is'} {predicate}" if labels else ""


def format_reason(
    reason_code: ReasonCode,
    fault: str | None,
    triangle_outcome: Outcome,
    *,
    family: str | None,
    is_above_typical: list[bool],
    is_rising: list[bool],
    is_missing: list[bool],
    transformer: Transformer,
) -> str:
    """Return the sentences that explain one sample's `reason_code`, `fault` and `family`.

    `is_above_typical` is by quantity; `is_rising` and `is_missing` are by fault gas. The text contains no measured
    value, so callers can reuse it for all samples with the same arguments.
    """
    if reason_code == ReasonCode.NO_GAS:
        return "No fault gas has a usable value: each is missing, impossible, or zero as in a dropout."
    gas_clauses = [describe_quantities(is_above_typical, "above typical"), describe_quantities(is_rising, "rising")]
    evidence = ", and ".join(filter(None, gas_clauses))
    if reason_code == ReasonCode.NORMAL_SWITCHING:
        clauses = ["no fault: the gases are those of normal switching"]
    elif reason_code == ReasonCode.NOT_ABNORMAL:
        clauses = _explain_normal_levels(evidence, triangle_outcome, is_missing, transformer)
    elif fault is None and family:
        clauses = [
            f"{FAMILY_NAMES[family]}: {evidence}",
            _explain_missing_type(reason_code, triangle_outcome, is_missing),
            *(["a discharge cannot be excluded without C2H2"] if is_missing[C2H2] else []),
        ]
    elif fault is None:
        clauses = [f"{evidence}, but {_explain_missing_type(reason_code, triangle_outcome, is_missing)}"]
    else:
        clauses = _explain_fault(reason_code, fault, evidence, triangle_outcome)
    return " ".join(map(format_sentence, clauses + _list_caveats(transformer)))


def _explain_normal_levels(
    evidence: str, triangle_outcome: Outcome, is_missing: list[bool], transformer: Transformer
) -> list[str]:
    if transformer.compartment == "tap-changer":
        return [f"no fault can be identified from Triangle 2: {triangle_outcome.text}"]
    if get_typical_source(transformer):
        subject = "the measured fault gases" if any(is_missing) else "the fault gases"
        clauses = [f"no fault: {subject} are within typical levels"]
    else:
        acetylene_clause = "" if is_missing[C2H2] else "acetylene is low, and "
        clauses = [f"no fault can be identified: {acetylene_clause}no rise is known"]
    if evidence:
        clauses.append(f"{evidence}, which indicates paper degradation or oxidation, not a fault type")
    if any(is_missing):
        clauses.append(describe_quantities(is_missing, "missing"))
    return clauses


def _explain_missing_type(reason_code: ReasonCode, triangle_outcome: Outcome, is_missing: list[bool]) -> str:
    if reason_code == ReasonCode.NO_ACETYLENE:
        return "no type fits: the pattern is nearest to a discharge, yet there is no more than a trace of acetylene"
    if reason_code == ReasonCode.TRACES:
        return "CH4, C2H4 and C2H2 are too low to give a type"
    if any(is_missing):
        return f"there are too few gases for a type: {describe_quantities(is_missing, 'missing')}"
    return f"the gases give no type: {triangle_outcome.text}"


def _explain_fault(reason_code: ReasonCode, fault: str, evidence: str, triangle_outcome: Outcome) -> list[str]:
    zone_code, zone_meaning = triangle_outcome
    evidence = evidence or f"the gases lie in zone {zone_code} of the Duval triangle"
    clauses = [f"{fault}, {FAULT_NAMES[fault]}: {evidence}"]
    if reason_code == ReasonCode.BY_TRIANGLE:
        zone_clause = "" if zone_code == fault else f", whose zone {zone_code} means {zone_meaning}"
        clauses.append(f"the type is based on the triangle alone{zone_clause}")
    elif reason_code == ReasonCode.BY_DOMINANT_GAS:
        clauses.append("the type is that of the dominant gas, because the others are too low for their ratios to count")
    return clauses


def _list_caveats(transformer: Transformer) -> list[str]:
    """Return a clause for each way in which `transformer` is outside the scope of the published rules."""
    fluid_label = transformer.fluid.replace("-", " ")
    if transformer.compartment == "tap-changer":
        is_mineral = transformer.fluid == "mineral"
        return [] if is_mineral else [f"Triangle 2 is defined for mineral oil, not for {fluid_label}"]
    caveats = []
    if not get_typical_source(transformer):
        subject = fluid_label if transformer.compartment == "main" else "a vacuum tap changer"
        caveats.append(f"no typical levels are available for {subject}, so it is judged by trend and acetylene")
    if transformer.fluid == "natural-ester":
        caveats.append("the Triangle 3 of soybean ester is used")
    return caveats
