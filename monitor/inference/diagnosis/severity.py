"""Severity according to IEEE C57.104, IEC 60599 and CIGRE TB 771, for mineral oil in the main tank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.domain.arrays import Bools, Floats, Integers
from monitor.domain.quantities import C2H2, N2, O2, TRENDED_GASES
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis import limits
from monitor.inference.diagnosis.history import SPAN_TOLERANCE_MONTHS, LaboratoryTrend
from monitor.inference.methods.findings import Findings, Outcome, has_any_in_row, select_first_match
from monitor.inference.methods.indicators import SEALED_O2_N2_RANGE, compute_tdcg
from monitor.normalization.ratios import compute_ratios

_GAS_COUNT = len(TRENDED_GASES)
_TOLERANCE_PPM = 1e-6  # so that rounding error cannot put a delta or a rate above its limit

# IEEE C57.104-2019. The first axis is O2/N2: over 0.2, then 0.2 or less. The last is TRENDED_GASES.
_TABLE_1_PPM = np.array(  # 90th percentile; by age: unknown, 1–9, 10–30 and over 30 years
    [
        [
            [40, 20, 15, 50, 2, 500, 5000],
            [40, 20, 15, 25, 2, 500, 3500],
            [40, 20, 15, 60, 2, 500, 5500],
            [40, 20, 15, 60, 2, 500, 5500],
        ],
        [
            [80, 90, 90, 50, 1, 900, 9000],
            [75, 45, 30, 20, 1, 900, 5000],
            [75, 90, 90, 50, 1, 900, 10000],
            [100, 110, 150, 90, 1, 900, 10000],
        ],
    ],
    float,
)
_TABLE_2_PPM = np.array(  # 95th percentile
    [
        [
            [90, 50, 40, 100, 7, 600, 7000],
            [90, 60, 30, 80, 7, 600, 5000],
            [90, 60, 40, 125, 7, 600, 8000],
            [90, 30, 40, 125, 7, 600, 8000],  # the CH4 limit of 30 is inconsistent, but is as published
        ],
        [
            [200, 150, 175, 100, 2, 1100, 12500],
            [200, 100, 70, 40, 2, 1100, 7000],
            [200, 150, 175, 95, 2, 1100, 14000],
            [200, 200, 250, 175, 4, 1100, 14000],
        ],
    ],
    float,
)
# The limits for the delta between consecutive samples.
_TABLE_3_PPM = np.array([[25, 10, 7, 20, 0, 175, 1750], [40, 30, 25, 20, 0, 250, 2500]], float)
_TABLE_4_PPM_PER_YEAR = np.array(  # the limits for the rate; by span: 4–9 months, then 10–24 months
    [
        [[25, 4, 3, 7, 0, 100, 1000], [10, 3, 2, 5, 0, 80, 800]],
        [[50, 15, 15, 10, 0, 200, 1750], [20, 10, 9, 7, 0, 100, 1000]],
    ],
    float,
)
# IEEE C57.104-2008: the upper limits of conditions 1 to 3 for the same gases, and for TDCG.
_CONDITION_LIMITS_PPM = np.array(
    [
        [100, 120, 65, 50, 1, 350, 2500, 720],
        [700, 400, 100, 100, 9, 570, 4000, 1920],
        [1800, 1000, 150, 200, 35, 1400, 10000, 4630],
    ]
)
_CONDITION_OUTCOMES = (
    Outcome("1", "satisfactory"),
    Outcome("2", "more gas than normal"),
    Outcome("3", "high level of decomposition"),
    Outcome("4", "excessive decomposition"),
)


class IeeeExceedances(NamedTuple):
    """Masks (samples, trended gases) of the values above each table of IEEE C57.104-2019."""

    table_1: Bools
    table_2: Bools
    table_3: Bools
    table_4: Bools
    is_sealed: Bools  # by sample: the limits for O2/N2 of 0.2 or less were used

    @property
    def needs_confirmation(self) -> Bools:
        """By sample: only a delta or a rate is above its limit, which a single bad sample can cause."""
        return has_any_in_row(self.table_3 | self.table_4) & ~has_any_in_row(self.table_1)


def find_ieee_exceedances(
    ppm: Floats, trend: LaboratoryTrend, age_years: Floats, is_declared_sealed: bool | None
) -> IeeeExceedances:
    """Compare `ppm` and `trend` with Tables 1 to 4 of IEEE C57.104-2019.

    `age_years` is NaN where unknown. `is_declared_sealed` selects the limits for samples without an O2/N2 ratio.
    """
    o2_n2_ratio = compute_ratios(ppm, [(O2, N2)])[:, 0]
    is_sealed = np.where(np.isfinite(o2_n2_ratio), o2_n2_ratio <= SEALED_O2_N2_RANGE.maximum, bool(is_declared_sealed))
    section_indices = is_sealed.astype(np.intp)
    age_indices = np.isfinite(age_years).astype(np.intp) + (age_years >= 10) + (age_years > 30)
    rate_limits_by_span = _TABLE_4_PPM_PER_YEAR[section_indices]
    is_short_span = trend.span_months < 10 - SPAN_TOLERANCE_MONTHS
    rate_limits = np.where(is_short_span, rate_limits_by_span[:, 0], rate_limits_by_span[:, 1])
    gas_ppm = ppm[:, :_GAS_COUNT]
    return IeeeExceedances(
        table_1=gas_ppm > _TABLE_1_PPM[section_indices, age_indices],
        table_2=gas_ppm > _TABLE_2_PPM[section_indices, age_indices],
        table_3=trend.deltas_ppm > _TABLE_3_PPM[section_indices] + _TOLERANCE_PPM,
        # A gas that has returned to zero can still have a positive regression slope.
        table_4=(trend.rates_ppm_per_year > rate_limits + _TOLERANCE_PPM) & (gas_ppm > 0),
        is_sealed=is_sealed,
    )


def classify_ieee_status(exceedances: IeeeExceedances) -> Findings:
    """Return the DGA status "1", "2" or "3" of IEEE C57.104-2019 for each sample in `exceedances`."""
    return select_first_match(
        (
            Outcome("3", "identify the fault and assess the unit"),
            has_any_in_row(exceedances.table_2 | exceedances.table_4),
        ),
        (Outcome("2", "sample more often"), has_any_in_row(exceedances.table_1 | exceedances.table_3)),
        default=Outcome("1", "routine"),
    )


def classify_ieee_2008_condition(ppm: Floats) -> Findings:
    """Return the highest condition "1" to "4" of IEEE C57.104-2008 among the gases and TDCG of each row of `ppm`."""
    gas_and_tdcg_ppm = np.column_stack([ppm[:, :_GAS_COUNT], compute_tdcg(ppm)])
    return _classify_by_highest_level(gas_and_tdcg_ppm, _CONDITION_LIMITS_PPM, _CONDITION_OUTCOMES)


def classify_cigre_level(ppm: Floats) -> Findings:
    """Return the highest level of CIGRE TB 771 that a gas exceeds in each row of `ppm`."""
    outcomes = [Outcome("typical", "no gas is high")]
    outcomes += [Outcome(f"above {name}", f"a gas is above the {name} level") for name in limits.CIGRE_PPM]
    return _classify_by_highest_level(ppm, np.array(list(limits.CIGRE_PPM.values())), outcomes)


def _classify_by_highest_level(ppm: Floats, levels_ppm: Floats | Integers, outcomes: Sequence[Outcome]) -> Findings:
    """Give each row of `ppm` outcomes[n], where n counts the ascending rows of `levels_ppm` that it exceeds."""
    is_exceeded = (np.ascontiguousarray(ppm.T) > levels_ppm[..., None]).any(axis=1)
    return Findings(tuple(outcomes), is_exceeded.sum(axis=0, dtype=np.uint8))


def classify_iec_typical(ppm: Floats, trend: LaboratoryTrend, is_d2_fault: Bools, transformer: Transformer) -> Findings:
    """Return "normal", "alert" or "alarm" by comparing `ppm` and `trend` with the 90 % typical values of IEC 60599.

    In the samples marked by `is_d2_fault`, a high level or a high rate alone is an alarm.
    """
    typical_ppm = limits.IEC_TYPICAL_PPM[:_GAS_COUNT].copy()
    typical_ppm_per_year = limits.IEC_TYPICAL_PPM_PER_YEAR[:_GAS_COUNT].copy()
    if transformer.tap_changer_communicates:
        typical_ppm[C2H2] = limits.IEC_COMMUNICATING_C2H2_PPM
        typical_ppm_per_year[C2H2] = limits.IEC_COMMUNICATING_C2H2_PPM_PER_YEAR
    has_high_level = has_any_in_row(ppm[:, :_GAS_COUNT] > typical_ppm)
    has_high_rate = has_any_in_row(trend.rates_ppm_per_year > typical_ppm_per_year)
    return select_first_match(
        (Outcome("alarm", "a level and a rate are above typical"), has_high_level & has_high_rate),
        (Outcome("alarm", "gas is above typical, and the fault is D2"), (has_high_level | has_high_rate) & is_d2_fault),
        (Outcome("alert", "a level is above typical"), has_high_level),
        (Outcome("alert", "a rate is above typical"), has_high_rate),
        default=Outcome("normal", "nothing is above typical"),
    )
