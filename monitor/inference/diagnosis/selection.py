"""Selects and runs the classic methods that apply to a transformer's fluid and compartment."""

from monitor.domain.arrays import Floats
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.limits import is_mineral_main_tank
from monitor.inference.methods import triangles
from monitor.inference.methods.findings import Findings, create_empty_findings
from monitor.inference.methods.registry import MINERAL_OIL_METHODS

# The texts for methods that do not apply.
MINERAL_MAIN_TANK_SCOPE = "for mineral oil in the main tank"
_MAIN_TRIANGLE_SCOPES = frozendict(
    duval_triangle_1="for mineral oil, with no switching arcs",
    duval_triangle_2="for tap changers",
    duval_triangle_3="for other fluids",
)
_MAIN_TANK_METHOD_KEYS = tuple(key for key in MINERAL_OIL_METHODS if key not in _MAIN_TRIANGLE_SCOPES)
CLASSIC_METHODS = (*_MAIN_TRIANGLE_SCOPES, *_MAIN_TANK_METHOD_KEYS)
# The zones of Triangle 1 that each of these triangles refines.
_PREREQUISITE_ZONES = frozendict(duval_triangle_4=("PD", "T1", "T2"), duval_triangle_5=("T2", "T3"))


def select_main_triangle(transformer: Transformer) -> tuple[int, triangles.Triangle]:
    """Return the number and the diagram of the CH4, C2H4 and C2H2 triangle that applies to `transformer`."""
    if transformer.compartment == "tap-changer":
        return 2, triangles.TRIANGLE_2
    if transformer.fluid == "mineral":
        return 1, triangles.TRIANGLE_1
    return 3, triangles.TRIANGLES_3[transformer.fluid]


def classify_by_main_triangle(ppm: Floats, transformer: Transformer) -> tuple[str, Findings]:
    """Return the method key of the main triangle of `transformer`, and its findings for `ppm`."""
    triangle_number, triangle = select_main_triangle(transformer)
    findings = triangles.classify_by_triangle_2(ppm) if triangle_number == 2 else triangle.classify_samples(ppm)
    return f"duval_triangle_{triangle_number}", findings


def run_classic_methods(ppm: Floats, transformer: Transformer) -> tuple[dict[str, Findings], Findings]:
    """Return the findings for `ppm` of each of CLASSIC_METHODS, and separately those of the main triangle.

    A method that does not apply to `transformer` gives no code, and its scope as the text.
    """
    triangle_key, triangle_findings = classify_by_main_triangle(ppm, transformer)
    findings_by_method = {
        key: create_empty_findings(len(ppm), _MAIN_TRIANGLE_SCOPES.get(key, MINERAL_MAIN_TANK_SCOPE))
        for key in CLASSIC_METHODS
    }
    findings_by_method[triangle_key] = triangle_findings
    if is_mineral_main_tank(transformer):
        findings_by_method |= {key: MINERAL_OIL_METHODS[key](ppm) for key in _MAIN_TANK_METHOD_KEYS}
        for key, zones in _PREREQUISITE_ZONES.items():
            is_out_of_scope = ~triangle_findings.match_codes(None, *zones)
            reason = f"only after {'/'.join(zones)} in Triangle 1"
            findings_by_method[key] = findings_by_method[key].exclude_rows(is_out_of_scope, reason)
    return findings_by_method, triangle_findings
