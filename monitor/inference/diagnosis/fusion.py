"""Fuses the model's prediction with the votes of the classic methods into calibrated fault probabilities."""

from collections.abc import Mapping

import numpy as np

from monitor.domain.arrays import Bools, Floats
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.methods.findings import Findings
from monitor.inference.methods.registry import MINERAL_OIL_METHODS
from monitor.inference.models.model import Calibration, Model
from monitor.inference.models.network import compute_softmax
from monitor.normalization.features import has_required_gases
from monitor.normalization.shares import compute_shares

# Added to every fault type, so that neither the methods nor the learner can give one a probability of 0.
_VOTE_SMOOTHING = 0.03
_PROBABILITY_SMOOTHING = 1e-4
_METHOD_WEIGHTS = frozendict(duval_triangle_1=2, duval_pentagon_1=1, iec_60599=1, iec_599_1978=1)
# How the vote for a code is divided among PD, D1, D2, T1, T2 and T3.
_VOTES_BY_CODE: dict[str | None, Floats] = {
    **dict(zip(FAULTS, np.eye(len(FAULTS)), strict=True)),
    "D1+D2": np.array([0, 0.5, 0.5, 0, 0, 0]),
    "DT": np.array([0, 0.25, 0.35, 0.05, 0.1, 0.25]),
    "S": np.array([0.5, 0, 0, 0.5, 0, 0]),
    "normal": np.zeros(len(FAULTS)),
    None: np.zeros(len(FAULTS)),
}
# The five fault gases share half a vote in proportion to their concentrations. It decides the result where zero
# concentrations leave the other methods without a code.
_KEY_GAS_VOTES = np.array([_VOTES_BY_CODE[code] for code in ("PD", "T1", "T1", "T3", "D1+D2")]).T / 2
_EMPTY_CACHE: Mapping[str, Findings] = frozendict()


def compute_zone_votes(ppm: Floats, cached_findings: Mapping[str, Findings] = _EMPTY_CACHE) -> Floats:
    """Return each fault type's fraction of the votes for each row of `ppm`, as an array (samples, FAULTS).

    Triangle 1, Pentagon 1, both IEC ratio methods and the key gases vote. `cached_findings` holds, by method key,
    results for `ppm` that need not be computed again.
    """
    gas_fractions = np.nan_to_num(compute_shares(ppm, range(len(FAULT_GASES))).T / 100)
    votes = _VOTE_SMOOTHING + _KEY_GAS_VOTES @ gas_fractions
    for key, weight in _METHOD_WEIGHTS.items():
        findings = cached_findings.get(key) or MINERAL_OIL_METHODS[key](ppm)
        votes_by_outcome = np.array([_VOTES_BY_CODE[outcome.code] for outcome in findings.outcomes]).T
        votes += weight * votes_by_outcome.take(findings.outcome_indices, axis=1)
    vote_fractions: Floats = votes / votes.sum(axis=0)
    return vote_fractions.T


def pool_probabilities(learner_probabilities: Floats, zone_votes: Floats, calibration: Calibration) -> Floats:
    """Return the logarithmic pool of `learner_probabilities` and `zone_votes`, both (samples, FAULTS).

    p ∝ learner^learner_weight · votes^zones_weight, with the weights from `calibration`. Its `untrained_faults` keep
    their fraction of the votes, so that a model that was trained without arcs cannot hide one.
    """
    learner_logits = calibration.learner_weight * np.log(learner_probabilities.T + _PROBABILITY_SMOOTHING)
    zone_logits = calibration.zones_weight * np.log(zone_votes.T)
    pooled_probabilities = compute_softmax(learner_logits + zone_logits).T.astype(np.float64, copy=False)
    if not calibration.untrained_faults:
        return pooled_probabilities
    is_trained = ~np.isin(FAULTS, calibration.untrained_faults)
    trained_scale = (zone_votes @ is_trained) / (pooled_probabilities @ is_trained + 1e-300)
    return np.where(is_trained, pooled_probabilities * trained_scale[:, None], zone_votes)


def predict_and_fuse(
    ppm: Floats, model: Model, cached_findings: Mapping[str, Findings] = _EMPTY_CACHE
) -> tuple[Floats, Floats]:
    """Return the probabilities from `model` alone and the fused ones, each (samples, FAULTS), for mineral oil.

    Both are NaN for a row of `ppm` in which a fault gas is missing or all are zero. If a seven-gas model lacks only
    CO or CO2, the fused probabilities are the zone votes. `cached_findings` is passed to `compute_zone_votes`.
    """
    learner_probabilities = model.predict_probabilities(ppm)
    zone_votes = compute_zone_votes(ppm, cached_findings)
    pooled_probabilities = pool_probabilities(learner_probabilities, zone_votes, model.calibration)
    fused_probabilities = np.where(np.isnan(learner_probabilities), zone_votes, pooled_probabilities)
    fused_probabilities[~has_required_gases(ppm)] = np.nan
    return learner_probabilities, fused_probabilities


def select_candidates(probabilities: Floats, model: Model) -> Bools:
    """Return a mask of the `probabilities` that reach the threshold at which `model` has 90 % coverage.

    The most probable fault type is always a candidate, and a NaN row has none.
    """
    max_probabilities = probabilities.max(axis=1, keepdims=True)
    is_candidate: Bools = probabilities >= np.minimum(max_probabilities, model.calibration.candidate_threshold)
    return is_candidate
