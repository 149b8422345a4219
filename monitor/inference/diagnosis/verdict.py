"""The verdict for each sample: first whether the gas is abnormal, then which fault family and type would produce it."""

from collections.abc import Mapping
from itertools import compress
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.domain.arrays import Bools, Floats
from monitor.domain.events import DiagnosisSummary
from monitor.domain.faults import DISCHARGE, DISCHARGES, FAMILIES, FAULTS
from monitor.domain.quantities import C2H2, FAULT_GASES
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis import fusion, limits
from monitor.inference.diagnosis.dominant_gas import apply_dominant_gas_rule
from monitor.inference.diagnosis.reasons import ReasonCode, format_reason
from monitor.inference.diagnosis.selection import (
    MINERAL_MAIN_TANK_SCOPE,
    classify_by_main_triangle,
    run_classic_methods,
)
from monitor.inference.diagnosis.zone_probabilities import get_zone_candidates, get_zone_probabilities
from monitor.inference.methods.findings import (
    Findings,
    Indices,
    Outcome,
    create_empty_findings,
    find_first_true,
    has_any_in_row,
)
from monitor.inference.methods.zones import get_zone_outcome
from monitor.inference.models.family_model import FAMILY_MATRIX, predict_family_probabilities
from monitor.inference.models.model import Model
from monitor.inference.models.shipped_families import FAMILY_NETWORKS
from monitor.normalization.centroids import TRIANGLE_GASES, compute_pentagon_centroid, compute_triangle_centroid

NO_FAULT = NO_FAMILY = -1
_FAULT_CODES = np.array([*FAULTS, None])  # NO_FAULT indexes the last element
_FAMILY_CODES = np.array([*FAMILIES, None])
_FAMILY_INDICES = np.append(FAMILY_MATRIX.argmax(axis=1), NO_FAMILY)  # by fault index
_IS_DISCHARGE = np.array([fault in DISCHARGES for fault in FAULTS])
_MAX_C2H2_TRACE_PPM = 1.0
_NETWORK_OUTCOMES = (*map(get_zone_outcome, FAULTS), Outcome(None, "its gases are missing or zero"))


class Diagnoses(Struct, frozen=True, kw_only=True):
    """The verdicts for samples of one kind of transformer, one row each. Text is formatted only on demand."""

    transformer: Transformer
    fault: NDArray[np.int8]  # an index into FAULTS, or NO_FAULT
    probabilities: Floats  # one column per fault type, given that there is a fault; NaN where the gases allow no type
    family: NDArray[np.int8]  # an index into FAMILIES, or NO_FAMILY
    family_probabilities: Floats  # one column per family; NaN where `family` is NO_FAMILY
    candidates: Bools  # one column per fault type
    findings: dict[str, Findings]  # by method key, including "network"
    triangle: Findings  # of the CH4, C2H4 and C2H2 triangle that applies to the transformer
    triangle_xy: Floats  # centroids, in percent
    pentagon_xy: Floats
    reason_code: Indices  # ReasonCode values
    above_typical: Bools  # one column per quantity
    rising_gases: Bools  # one column per fault gas; evaluated only if the transformer has no typical levels
    missing_gases: Bools  # one column per fault gas

    @property
    def faults(self) -> NDArray[np.object_]:
        """Each sample's fault type, or None."""
        codes: NDArray[np.object_] = _FAULT_CODES[self.fault]
        return codes

    @property
    def families(self) -> NDArray[np.object_]:
        """Each sample's fault family, or None."""
        codes: NDArray[np.object_] = _FAMILY_CODES[self.family]
        return codes

    @property
    def methods(self) -> dict[str, NDArray[np.object_]]:
        """Each sample's code, or None, by method key."""
        return {key: findings.codes for key, findings in self.findings.items()}

    def is_one_of(self, *faults: str) -> Bools:
        """Return, for each sample, whether its fault type is one of `faults`."""
        return np.array([fault in faults for fault in _FAULT_CODES])[self.fault]

    def get_fault_code(self, row: int) -> str | None:
        """Return the fault type of sample `row`, or None."""
        return None if (fault_index := self.fault.item(row)) == NO_FAULT else FAULTS[fault_index]

    def get_family_code(self, row: int) -> str | None:
        """Return the fault family of sample `row`, or None."""
        return None if (family_index := self.family.item(row)) == NO_FAMILY else FAMILIES[family_index]

    def get_candidate_codes(self, row: int) -> list[str] | None:
        """Return the candidate fault types of sample `row`, or None if its gases allow no type."""
        return list(compress(FAULTS, self.candidates[row].tolist())) or None

    def reason(self, row: int) -> str:
        """Return the sentences that explain the verdict for sample `row`."""
        return format_reason(
            ReasonCode(self.reason_code.item(row)),
            self.get_fault_code(row),
            self.triangle.outcome(row),
            family=self.get_family_code(row),
            is_above_typical=self.above_typical[row].tolist(),
            is_rising=self.rising_gases[row].tolist(),
            is_missing=self.missing_gases[row].tolist(),
            transformer=self.transformer,
        )

    def summary(self, row: int) -> DiagnosisSummary:
        """Return the verdict for sample `row` as plain Python values, with None in place of NaN."""
        probabilities = self.probabilities[row].tolist()
        return DiagnosisSummary(
            fault=self.get_fault_code(row),
            family=self.get_family_code(row),
            reason=self.reason(row),
            probabilities=None if isnan(probabilities[0]) else dict(zip(FAULTS, probabilities, strict=True)),
            candidates=self.get_candidate_codes(row),
            methods={key: findings.outcome(row).code for key, findings in self.findings.items()},
            centroids={"triangle": _to_point(self.triangle_xy[row]), "pentagon": _to_point(self.pentagon_xy[row])},
        )


def _to_point(xy: Floats) -> tuple[float, float] | None:
    x, y = xy.tolist()
    return None if isnan(x) else (x, y)


class _TypeEstimate(NamedTuple):
    probabilities: Floats
    is_triangle_only: Bools  # by sample: the model could not be used
    is_by_dominant_gas: Bools
    network_findings: Findings


def compute_fault_probabilities(ppm: Floats, transformer: Transformer, model: Model) -> Floats:
    """Return the probability of each of FAULTS for each row of `ppm`, whether or not its levels are abnormal.

    A row is NaN if its gases allow no type. `model` is used only if `transformer` is a mineral-oil main tank.
    """
    triangle_key, triangle_findings = classify_by_main_triangle(ppm, transformer)
    return _estimate_types(ppm, transformer, model, triangle_findings, {triangle_key: triangle_findings}).probabilities


def compute_family_probabilities(ppm: Floats, transformer: Transformer, model: Model) -> Floats:
    """Return the probability of each of FAMILIES for each row of `ppm`, whether or not its levels are abnormal.

    It is the sum of the types' probabilities where there are any, and comes from the family model elsewhere. A row is
    NaN if its gases allow no family.
    """
    probabilities: Floats = compute_fault_probabilities(ppm, transformer, model) @ FAMILY_MATRIX
    if (lacks_type := np.isnan(probabilities[:, 0])).any():
        probabilities[lacks_type] = _predict_untyped_families(ppm[lacks_type], transformer)
    return probabilities


def _predict_untyped_families(ppm: Floats, transformer: Transformer) -> Floats:
    # The family model would classify the gas of normal switching as a discharge.
    return predict_family_probabilities(ppm, {} if transformer.compartment == "tap-changer" else FAMILY_NETWORKS)


def diagnose_samples(
    ppm: Floats, transformer: Transformer, model: Model, deltas_ppm: Floats | None = None
) -> Diagnoses:
    """Return the verdict for each row of `ppm`, in which unusable values must be NaN.

    `deltas_ppm` is each gas's change since the previous laboratory sample. It is used only if `transformer` has no
    typical levels.
    """
    ppm = np.asfortranarray(ppm)  # the methods read it by column
    findings_by_method, triangle_findings = run_classic_methods(ppm, transformer)
    # No amount of hydrogen or ethane may hide acetylene that is measured accurately.
    keeps_discharge = ppm[:, C2H2] > limits.LOW_CONCENTRATION_PPM
    estimate = _estimate_types(ppm, transformer, model, triangle_findings, findings_by_method, keeps_discharge)
    candidates = get_zone_candidates(triangle_findings)
    is_by_zone = estimate.is_triangle_only & ~estimate.is_by_dominant_gas
    if not is_by_zone.all():
        model_candidates = fusion.select_candidates(estimate.probabilities, model)
        candidates = np.where(is_by_zone[:, None], candidates, model_candidates)

    is_above_typical = ppm > limits.get_typical_ppm(transformer)
    is_abnormal = limits.has_fault_indicator(is_above_typical)
    is_rising = np.zeros((len(ppm), len(FAULT_GASES)), bool)
    if transformer.compartment == "tap-changer":  # its gas accumulates in normal use, so the zone alone decides
        is_abnormal |= ~np.isnan(estimate.probabilities[:, 0])
    elif deltas_ppm is not None and not limits.get_typical_source(transformer):
        is_rising = limits.find_rising_gases(ppm, deltas_ppm)
        is_abnormal |= is_rising.any(axis=1)

    fault_indices = estimate.probabilities.argmax(axis=1)
    reason_codes = _select_reason_codes(ppm, triangle_findings, estimate, fault_indices, is_abnormal)
    fault_indices = np.where(reason_codes >= ReasonCode.BY_TRIANGLE, fault_indices, NO_FAULT)
    family_indices, family_probabilities = _select_families(
        ppm, transformer, estimate.probabilities, fault_indices, reason_codes
    )
    return Diagnoses(
        transformer=transformer,
        fault=fault_indices.astype(np.int8),
        probabilities=estimate.probabilities,
        family=family_indices.astype(np.int8),
        family_probabilities=family_probabilities,
        candidates=candidates,
        findings={"network": estimate.network_findings} | findings_by_method,
        triangle=triangle_findings,
        triangle_xy=compute_triangle_centroid(ppm),
        pentagon_xy=compute_pentagon_centroid(ppm),
        reason_code=reason_codes,
        above_typical=is_above_typical,
        rising_gases=is_rising,
        missing_gases=np.isnan(ppm[:, : len(FAULT_GASES)]),
    )


def _estimate_types(
    ppm: Floats,
    transformer: Transformer,
    model: Model,
    triangle_findings: Findings,
    cached_findings: Mapping[str, Findings],
    keeps_discharge: Bools | bool = False,
) -> _TypeEstimate:
    """Use the fused probabilities where `model` applies, and those of the triangle's zone elsewhere.

    `keeps_discharge` is passed to `apply_dominant_gas_rule`.
    """
    zone_probabilities = get_zone_probabilities(triangle_findings)
    if not limits.is_mineral_main_tank(transformer):
        network_findings = create_empty_findings(len(ppm), MINERAL_MAIN_TANK_SCOPE)
        return _TypeEstimate(zone_probabilities, np.ones(len(ppm), bool), np.zeros(len(ppm), bool), network_findings)
    learner_probabilities, fused_probabilities = fusion.predict_and_fuse(ppm, model, cached_findings)
    outcome_indices = np.where(np.isnan(learner_probabilities[:, 0]), len(FAULTS), learner_probabilities.argmax(axis=1))
    is_triangle_only = np.isnan(fused_probabilities[:, 0])
    probabilities = np.where(is_triangle_only[:, None], zone_probabilities, fused_probabilities)
    probabilities, is_by_dominant_gas = apply_dominant_gas_rule(ppm, probabilities, keeps_discharge)
    network_findings = Findings(_NETWORK_OUTCOMES, outcome_indices.astype(np.uint8))
    return _TypeEstimate(probabilities, is_triangle_only, is_by_dominant_gas, network_findings)


def _select_reason_codes(
    ppm: Floats,
    triangle_findings: Findings,
    estimate: _TypeEstimate,
    fault_indices: NDArray[np.intp],
    is_abnormal: Bools,
) -> Indices:
    gas_indices = list(TRIANGLE_GASES)
    has_only_traces = (ppm.T[gas_indices] <= limits.SIGNIFICANT_PPM[gas_indices, None]).all(axis=0)
    conditions = {  # in the order of the codes' values; BY_FIVE_GASES is the default
        ReasonCode.NO_GAS: np.isnan(ppm.T[limits.FAULT_INDICATORS]).all(axis=0),
        ReasonCode.NORMAL_SWITCHING: triangle_findings.match_codes("N"),
        ReasonCode.NOT_ABNORMAL: ~is_abnormal,
        ReasonCode.NO_ZONE: np.isnan(estimate.probabilities[:, 0]),
        ReasonCode.TRACES: estimate.is_triangle_only & has_only_traces,
        ReasonCode.NO_ACETYLENE: _IS_DISCHARGE[fault_indices] & (ppm[:, C2H2] <= _MAX_C2H2_TRACE_PPM),
        ReasonCode.BY_TRIANGLE: estimate.is_triangle_only & ~estimate.is_by_dominant_gas,
        ReasonCode.BY_DOMINANT_GAS: estimate.is_by_dominant_gas,
    }
    return find_first_true(np.array(list(conditions.values())))


def _select_families(
    ppm: Floats,
    transformer: Transformer,
    fault_probabilities: Floats,
    fault_indices: NDArray[np.intp],
    reason_codes: Indices,
) -> tuple[NDArray[np.intp], Floats]:
    """Return each sample's family index and probabilities: of its type, or from the family model if it has none."""
    family_indices = _FAMILY_INDICES[fault_indices]
    probabilities = fault_probabilities @ FAMILY_MATRIX
    lacks_type = (reason_codes == ReasonCode.NO_ZONE) | (reason_codes == ReasonCode.TRACES)
    if lacks_type.any():
        untyped_ppm = ppm[lacks_type]
        probabilities[lacks_type] = estimates = _predict_untyped_families(untyped_ppm, transformer)
        most_probable_indices = estimates.argmax(axis=1)
        is_named = (
            ~np.isnan(estimates[:, 0])
            & has_any_in_row(untyped_ppm[:, : len(FAULT_GASES)] > limits.SIGNIFICANT_PPM)
            & ((most_probable_indices != FAMILIES.index(DISCHARGE)) | (untyped_ppm[:, C2H2] > _MAX_C2H2_TRACE_PPM))
        )
        family_indices[lacks_type] = np.where(is_named, most_probable_indices, NO_FAMILY)
    probabilities[family_indices == NO_FAMILY] = np.nan
    return family_indices, probabilities
