"""Supplementary indicators, which do not give one of the six fault types."""

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, CO, CO2, H2, N2, O2, OIL_TEMPERATURE, WATER
from monitor.inference.methods.decision_table import ANY, DecisionTable, make_range
from monitor.inference.methods.findings import Findings, Outcome, find_first_true, has_missing_gas, require_fault_gases
from monitor.normalization.ratios import compute_ratios

SEALED_O2_N2_RANGE = make_range(le=0.2)
MINERAL_OIL_SOLUBILITY = (7.0895, 1567.0)  # A and B of compute_relative_saturation
_MOLAR_VOLUME_ML = 22400  # of an ideal gas at 0 °C and 101.3 kPa
_MAX_C2H2_TRACE_PPM = 2

_KEY_GAS_OUTCOMES = {
    C2H2: Outcome("arcing", "acetylene indicates arcing"),
    C2H4: Outcome("hot-oil", "ethylene indicates overheated oil"),
    H2: Outcome("corona", "hydrogen indicates partial discharge"),
    CO: Outcome("hot-paper", "carbon monoxide indicates overheated paper"),
}
_CO2_CO_TABLE = DecisionTable(
    [
        # outcome, CO2/CO, CO in ppm, CO2 in ppm
        (
            Outcome("paper-fault", "under 3 with CO over 1000 ppm: a fault may involve paper"),
            make_range(lt=3),
            make_range(gt=1e3),
            ANY,
        ),
        (Outcome("paper-possible", "under 3: paper may be involved, if there is a fault"), make_range(lt=3), ANY, ANY),
        (
            Outcome("paper-ageing", "over 10 with CO2 over 10000 ppm: mild heating of paper, or oxidation"),
            make_range(gt=10),
            ANY,
            make_range(gt=1e4),
        ),
    ],
    Outcome("normal", "no sign of paper damage"),
)
_O2_N2_TABLE = DecisionTable(
    [
        (Outcome("sealed", "0.2 or less: usual if sealed; otherwise oxygen is being used up"), SEALED_O2_N2_RANGE),
        (Outcome("depleted", "under 0.3: oxygen is being used up, or air enters a sealed unit"), make_range(lt=0.3)),
    ],
    Outcome("breathing", "usual for oil in contact with air"),
)
_C2H2_H2_TABLE = DecisionTable(
    [(Outcome("tap-changer", "over 2: gas from a tap changer may be reaching the main tank"), make_range(gt=2))],
    Outcome("normal", "no sign of gas from a tap changer"),
)


def classify_by_key_gas(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by its dominant combustible gas (IEEE C57.104-2008). CO is optional.

    The standard gives no decision rule. Arcing produces more H2 than C2H2, so here the result is "arcing" whenever
    C2H2 is at least 10 % of the total.
    """
    ppm_by_gas = np.fmax(ppm.T[: CO + 1], 0)
    max_ppm = ppm_by_gas.max(axis=0)
    is_dominant = ppm_by_gas[list(_KEY_GAS_OUTCOMES)] == max_ppm
    is_dominant[0] |= 10 * ppm_by_gas[C2H2] >= ppm_by_gas.sum(axis=0)  # row 0 is C2H2
    outcomes = (*_KEY_GAS_OUTCOMES.values(), Outcome(None, "the dominant gas is not a key gas"))
    findings = Findings(outcomes, find_first_true(is_dominant)).exclude_rows(max_ppm == 0, "the gases are all zero")
    return require_fault_gases(findings, ppm)


def classify_by_co2_co(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by CO2/CO, which indicates paper involvement in mineral oil (IEC 60599)."""
    ratio = compute_ratios(ppm, [(CO2, CO)])[:, 0]
    # CO2 below its detection limit would give a ratio of 0, although degrading paper produces both oxides.
    is_undefined = np.isnan(ratio) | (ppm[:, CO2] == 0)
    findings = _CO2_CO_TABLE.classify_values(np.array([ratio, ppm[:, CO], ppm[:, CO2]]).T)
    return findings.exclude_rows(is_undefined, "needs CO and CO2")


def classify_by_o2_n2(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by O2/N2, which indicates contact with air (IEC 60599, IEEE C57.104-2019)."""
    ratio = compute_ratios(ppm, [(O2, N2)])
    return _O2_N2_TABLE.classify_values(ratio).exclude_rows(~np.isfinite(ratio[:, 0]), "needs O2 and N2")


def classify_by_c2h2_h2(ppm: Floats) -> Findings:
    """Classify each row of `ppm` by C2H2/H2, which indicates contamination from a tap changer (IEC 60599).

    The tap changer's hydrogen escapes, while its acetylene stays dissolved.
    """
    return (
        _C2H2_H2_TABLE.classify_values(compute_ratios(ppm, [(C2H2, H2)]))
        .exclude_rows(ppm[:, C2H2] <= _MAX_C2H2_TRACE_PPM, "no more than a trace of C2H2")
        .exclude_rows(has_missing_gas(ppm, (C2H2, H2)), "needs C2H2 and H2")
    )


def compute_tdcg(ppm: Floats) -> Floats:
    """Return the total dissolved combustible gas of each row of `ppm`, in ppm; NaN if a gas is missing.

    TDCG = H2 + CH4 + C2H6 + C2H4 + C2H2 + CO (IEEE C57.104-2008).
    """
    total_ppm: Floats = ppm.T[: CO + 1].sum(axis=0)
    return total_ppm


def compute_nei_oil(ppm: Floats) -> Floats:
    """Return the normalized energy intensity of the hydrocarbons in each row of `ppm`, in kJ/kL.

    NEI = (77.7·CH4 + 93.5·C2H6 + 104.1·C2H4 + 278.3·C2H2) / 22400 (IEEE C57.104-2019, Annex F). It is meant for
    trending, and has no limit.
    """
    return (77.7 * ppm[:, CH4] + 93.5 * ppm[:, C2H6] + 104.1 * ppm[:, C2H4] + 278.3 * ppm[:, C2H2]) / _MOLAR_VOLUME_ML


def compute_nei_paper(ppm: Floats) -> Floats:
    """Return the normalized energy intensity of the carbon oxides in each row of `ppm`, in kJ/kL.

    NEI = (101.4·CO + 30.2·CO2) / 22400 (IEEE C57.104-2019, Annex F).
    """
    return (101.4 * ppm[:, CO] + 30.2 * ppm[:, CO2]) / _MOLAR_VOLUME_ML


def compute_relative_saturation(ppm: Floats, solubility: tuple[float, float] = MINERAL_OIL_SOLUBILITY) -> Floats:
    """Return the water content of each row of `ppm` in percent of saturation at its oil temperature.

    RS = 100·water / S, with log10(S) = A − B/T, water and S in ppm by mass, and T in kelvin. `solubility` is (A, B).
    The default is for mineral oil; individual oils differ by about 10 %.
    """
    a, b = solubility
    temperature_k = ppm[:, OIL_TEMPERATURE] + 273.15
    return 100 * ppm[:, WATER] / 10 ** (a - b / temperature_k)
