"""Scores learners and classic methods on the same samples."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.domain.arrays import Bools, Floats, Integers
from monitor.inference.diagnosis.dominant_gas import apply_dominant_gas_rule
from monitor.inference.diagnosis.fusion import predict_and_fuse, select_candidates
from monitor.inference.methods.registry import MINERAL_OIL_METHODS, Method
from monitor.inference.models.model import CLASSES, Model
from monitor.inference.models.network import ACTIVATIONS
from monitor.normalization.features import PublishedInputVector
from monitor.training.augmentation import apply_gain_noise
from monitor.training.build import build_model
from monitor.training.config import TrainingConfig
from monitor.training.fit import ProgressCallback, fit_model, prefix_progress
from monitor.training.gradient import TRAINERS
from monitor.training.labels import parse_label
from monitor.training.samples import LabelledSamples, split_folds
from monitor.training.scores import Scores, compute_scores, select_most_probable

GAIN_NOISE = 0.15  # the standard deviation of each gas's relative error, for `noisy_accuracy`
SWARM_SIZES = (40, 80, 100, 120)  # those of the ANN-PSO paper
_NOISE_DRAW_COUNT = 10
_BASELINE_METHOD_KEYS = (
    "duval_triangle_1",
    "duval_pentagon_1",
    "rogers",
    "rogers_4",
    "doernenburg",
    "iec_60599",
    "iec_599_1978",
)


class EvaluationResult(Struct, frozen=True, omit_defaults=True):
    """One row of the output of `evaluate`. The encoded names are published."""

    name: str
    scores: Scores
    noisy_accuracy: float
    # Means over the folds; None where nothing was trained.
    training_loss: float | None = field(default=None, name="loss")
    iteration_count: int | None = field(default=None, name="iterations")
    cpu_time_s: float | None = field(default=None, name="seconds")


class _Prediction(NamedTuple):
    classes: Bools
    probabilities: Floats | None = None
    candidates: Bools | None = None


type _Predictor = Callable[[Floats], _Prediction]
type _ModelTests = Sequence[tuple[Model, LabelledSamples]]  # each model with its test samples


def _predict_with_method(method: Method, ppm: Floats) -> _Prediction:
    findings = method(ppm)
    # Doernenburg's "arcing" means any discharge, whereas the label "arcing" means D2.
    labels = [parse_label("D" if code == "arcing" else code or "") or () for code, _ in findings.outcomes]
    classes_by_outcome = np.array([[name in label for name in CLASSES] for label in labels])
    return _Prediction(classes_by_outcome[findings.outcome_indices])


def _predict_with_learner(model: Model, ppm: Floats) -> _Prediction:
    probabilities = np.zeros((len(ppm), len(CLASSES)))
    probabilities[:, : len(model.classes)] = model.predict_probabilities(ppm, include_normal=True)
    return _Prediction(select_most_probable(probabilities), probabilities)


def _predict_with_fusion(model: Model, ppm: Floats) -> _Prediction:
    probabilities, _ = apply_dominant_gas_rule(ppm, predict_and_fuse(ppm, model)[1])
    return _Prediction(select_most_probable(probabilities), probabilities, select_candidates(probabilities, model))


def _score_predictors(
    name: str, tests: Sequence[tuple[_Predictor, LabelledSamples]], repeat_count: int = 1
) -> EvaluationResult:
    """Run each predictor in `tests` on its samples, with and without noise, and score all predictions together."""
    predictions = [predictor(samples.ppm) for predictor, samples in tests]
    classes, probabilities, candidates = (
        None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*predictions, strict=True)
    )
    assert classes is not None
    labels = np.concatenate([samples.labels for _, samples in tests])
    scores = compute_scores(classes, labels, probabilities, candidates, repeat_count)

    rng = np.random.default_rng(0)
    noisy_tests = [test for test in tests for _ in range(_NOISE_DRAW_COUNT)]
    noisy_classes = np.concatenate(
        [predictor(apply_gain_noise(samples.ppm, GAIN_NOISE, rng)).classes for predictor, samples in noisy_tests]
    )
    noisy_labels = np.concatenate([samples.labels for _, samples in noisy_tests])
    return EvaluationResult(name, scores, compute_scores(noisy_classes, noisy_labels).accuracy)


def _score_learner(name: str, model_tests: _ModelTests, repeat_count: int = 1) -> EvaluationResult:
    tests = [
        (partial(_predict_with_learner, model), samples[samples.has_fault | model.has_normal_class])
        for model, samples in model_tests
    ]
    return _score_predictors(name, tests, repeat_count)


def _score_verdict(name: str, model_tests: _ModelTests, repeat_count: int = 1) -> EvaluationResult:
    tests = [(partial(_predict_with_fusion, model), samples[samples.has_fault]) for model, samples in model_tests]
    return _score_predictors(f"{name} verdict", tests, repeat_count)


def score_classic_methods(samples: LabelledSamples) -> list[EvaluationResult]:
    """Return the results on `samples` of the classic methods that give fault types for mineral oil."""
    return [
        _score_predictors(key, [(partial(_predict_with_method, MINERAL_OIL_METHODS[key]), samples)])
        for key in _BASELINE_METHOD_KEYS
    ]


def score_model(name: str, model: Model, samples: LabelledSamples) -> list[EvaluationResult]:
    """Return the results on `samples` of `model` alone, and fused with the classic methods as in a verdict."""
    return [_score_learner(name, [(model, samples)]), _score_verdict(name, [(model, samples)])]


def cross_validate_configs(
    name: str,
    configs: Sequence[TrainingConfig],
    samples: LabelledSamples,
    folds_by_seed: dict[int, Integers],
    on_progress: ProgressCallback,
) -> list[EvaluationResult]:
    """Train and test a model for every fold in `folds_by_seed`, and return the pooled results.

    With several `configs`, the selection and the calibration are nested inside each fold, and the verdict is scored
    as well as the learner.
    """
    is_nested = len(configs) > 1
    fit_results, model_tests = [], []
    for seed, fold_indices in folds_by_seed.items():
        for fold_number, (training_mask, test_mask) in enumerate(split_folds(samples, fold_indices), 1):
            rng = np.random.default_rng([seed, fold_number])
            on_fold_progress = prefix_progress(on_progress, f"{name}, seed {seed}, fold {fold_number}")
            if is_nested:
                fit_result = build_model(samples[training_mask], configs, rng, on_fold_progress).fit_result
            else:
                fit_result = fit_model(samples[training_mask], configs[0], rng, on_fold_progress)
            fit_results.append(fit_result)
            model_tests.append((fit_result.model, samples[test_mask]))

    results = [_score_learner(name, model_tests, len(folds_by_seed))]
    if is_nested:
        results.append(_score_verdict(name, model_tests, len(folds_by_seed)))
    costs = [(losses[-1], len(losses), cpu_time_s) for _, losses, cpu_time_s in fit_results]
    mean_loss, mean_iteration_count, mean_cpu_time_s = np.mean(costs, axis=0).tolist()
    return [
        replace(
            result,
            training_loss=round(mean_loss, 4),
            iteration_count=round(mean_iteration_count),
            cpu_time_s=round(mean_cpu_time_s, 2),
        )
        for result in results
    ]


def generate_config_grid(base_config: TrainingConfig) -> Iterator[tuple[str, TrainingConfig]]:
    """Yield the ANN-PSO paper's 180 named variants of `base_config`: 9 input vectors, 4 trainers and 5 activations."""
    for input_vector, trainer, activation in product(get_args(PublishedInputVector), TRAINERS, ACTIVATIONS):
        activations = (activation, *base_config.activations[1:])
        config = replace(base_config, input_vector=input_vector, trainer=trainer, activations=activations)
        yield f"{input_vector} {trainer} {activation}", config
