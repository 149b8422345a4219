"""The full assessment of raw samples: verdict, severity, derived values and advice."""

import numpy as np
from msgspec import Struct

from monitor.domain.arrays import Bools, Floats, Qualities, SampleColumns
from monitor.domain.quantities import C2H2, CO, CO2, H2, N2, O2, TRENDED_GASES
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis import advice, severity
from monitor.inference.diagnosis.history import LaboratoryTrend, create_empty_trend
from monitor.inference.diagnosis.limits import is_mineral_main_tank
from monitor.inference.diagnosis.selection import MINERAL_MAIN_TANK_SCOPE
from monitor.inference.diagnosis.verdict import Diagnoses, diagnose_samples
from monitor.inference.methods import indicators
from monitor.inference.methods.findings import Findings, create_empty_findings, has_any_in_row
from monitor.inference.methods.registry import SUPPLEMENTARY_METHODS
from monitor.inference.models.model import Model
from monitor.normalization.quality import assess_quality, mask_unusable_values
from monitor.normalization.ratios import compute_ratios


class Assessment(Struct, frozen=True, kw_only=True):
    """The results for samples of one kind of transformer. Every array has one row per sample."""

    values: Floats  # as read, including unusable values
    quality: Qualities
    diagnoses: Diagnoses
    methods: dict[str, Findings]  # diagnoses.findings and SUPPLEMENTARY_METHODS, by method key
    figures: dict[str, Floats]  # derived values such as "tdcg_ppm"; NaN where one cannot be computed
    trend: LaboratoryTrend
    age_years: Floats  # NaN where unknown
    excess: severity.IeeeExceedances
    severity: dict[str, Findings]  # by severity scale
    paper: Findings
    stray_gassing: Findings
    reachable_zones: Bools  # one column per outcome of diagnoses.triangle: it is within measurement error
    action: Findings

    def zones_within_error(self, row: int) -> list[str]:
        """Return the other zones of the main triangle into which measurement error could move sample `row`."""
        triangle_findings = self.diagnoses.triangle
        codes = {triangle_findings.outcomes[index].code for index in np.flatnonzero(self.reachable_zones[row])}
        return sorted(code for code in codes if code and code != triangle_findings.outcome(row).code)


def assess_samples(
    samples: SampleColumns,
    transformer: Transformer,
    model: Model,
    trend: LaboratoryTrend | None = None,
    *,
    now_s: float = np.nan,
    solubility: tuple[float, float] | None = None,
) -> Assessment:
    """Check the quality of `samples`, diagnose them, and add severity and advice.

    `trend` has one row per sample. `now_s`, in seconds since 1970, gives the age of `transformer` for samples without
    a time. `solubility` is passed to `compute_relative_saturation`; it has a default only for mineral oil.
    """
    quality = assess_quality(samples.values, samples.quality)
    ppm = np.asfortranarray(mask_unusable_values(samples.values, quality))  # the methods read it by column
    trend = trend or create_empty_trend(len(ppm))
    diagnoses = diagnose_samples(ppm, transformer, model, trend.deltas_ppm)
    age_years = _compute_age_years(np.where(np.isnan(samples.time_s), now_s, samples.time_s), transformer.commissioned)
    exceedances = severity.find_ieee_exceedances(ppm, trend, age_years, transformer.sealed)

    severity_findings = _classify_severity(ppm, trend, exceedances, diagnoses)
    ratio_findings = {key: method(ppm) for key, method in SUPPLEMENTARY_METHODS.items()}
    is_in_scope = is_mineral_main_tank(transformer)
    if not is_in_scope:
        empty_findings = create_empty_findings(len(ppm), MINERAL_MAIN_TANK_SCOPE)
        severity_findings = dict.fromkeys(severity_findings, empty_findings)
        ratio_findings = dict.fromkeys(ratio_findings, empty_findings)
    needs_confirmation = exceedances.needs_confirmation & is_in_scope
    ieee_status = severity_findings["ieee_status"]

    return Assessment(
        values=samples.values,
        quality=quality,
        diagnoses=diagnoses,
        methods=diagnoses.findings | ratio_findings,
        figures=_compute_derived_values(ppm, transformer, solubility),
        trend=trend,
        age_years=age_years,
        excess=exceedances,
        severity=severity_findings,
        paper=advice.assess_paper_involvement(diagnoses, ratio_findings["co2_co"]),
        stray_gassing=advice.assess_stray_gassing(diagnoses),
        reachable_zones=advice.find_zones_within_error(ppm, transformer, diagnoses.triangle),
        action=advice.recommend_action(ppm, trend.deltas_ppm, diagnoses, ieee_status, needs_confirmation),
    )


def _classify_severity(
    ppm: Floats, trend: LaboratoryTrend, exceedances: severity.IeeeExceedances, diagnoses: Diagnoses
) -> dict[str, Findings]:
    findings_by_scale = {
        "ieee_status": severity.classify_ieee_status(exceedances),
        "iec_typical": severity.classify_iec_typical(ppm, trend, diagnoses.is_one_of("D2"), diagnoses.transformer),
        "cigre_level": severity.classify_cigre_level(ppm),
        "ieee_2008_condition": severity.classify_ieee_2008_condition(ppm),
    }
    has_no_gas = ~has_any_in_row(np.isfinite(ppm[:, : len(TRENDED_GASES)]))
    return {
        scale: findings.exclude_rows(has_no_gas, "no gas has a usable value")
        for scale, findings in findings_by_scale.items()
    }


def _compute_age_years(time_s: Floats, commissioning_year: int | None) -> Floats:
    """Return the calendar years from `commissioning_year` to each of `time_s`: at least 0, and NaN where unknown."""
    age_years = np.full(len(time_s), np.nan)
    if commissioning_year is not None:
        has_time = np.isfinite(time_s)
        calendar_years = time_s[has_time].astype("datetime64[s]").astype("datetime64[Y]").astype(float) + 1970
        age_years[has_time] = np.maximum(calendar_years - commissioning_year, 0)
    return age_years


def _compute_derived_values(
    ppm: Floats, transformer: Transformer, solubility: tuple[float, float] | None
) -> dict[str, Floats]:
    nan_values = np.full(len(ppm), np.nan)
    is_mineral = transformer.fluid == "mineral"
    solubility = solubility or (indicators.MINERAL_OIL_SOLUBILITY if is_mineral else None)
    co2_co_ratio, o2_n2_ratio, c2h2_h2_ratio = compute_ratios(ppm, [(CO2, CO), (O2, N2), (C2H2, H2)]).T
    return {
        "tdcg_ppm": indicators.compute_tdcg(ppm),
        "nei_oil": indicators.compute_nei_oil(ppm) if is_mineral else nan_values,
        "nei_paper": indicators.compute_nei_paper(ppm) if is_mineral else nan_values,
        "co2_co_ratio": co2_co_ratio,
        "o2_n2_ratio": o2_n2_ratio,
        "c2h2_h2_ratio": c2h2_h2_ratio,
        "saturation_percent": indicators.compute_relative_saturation(ppm, solubility) if solubility else nan_values,
    }
