"""Fits one model with one configuration, without cross-validation or calibration."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.faults import FAULTS
from monitor.errors import UserError
from monitor.inference.models.learners import Learner, Network
from monitor.inference.models.model import CLASS_NUMBERS, CLASSES, Encoding, Model
from monitor.inference.models.network import Layout, Reals
from monitor.normalization.features import compute_features
from monitor.training.anfis import AnfisTrainer
from monitor.training.augmentation import build_training_set
from monitor.training.config import TrainingConfig
from monitor.training.gradient import TRAINERS
from monitor.training.objective import NetworkLoss, draw_initial_weights
from monitor.training.rbf import RbfTrainer
from monitor.training.samples import LabelledSamples
from monitor.training.swarm import run_swarm

type ProgressCallback = Callable[[str], None]

# Training stops early when the loss changes by less than this fraction over this many iterations.
_MIN_RELATIVE_LOSS_CHANGE, _CONVERGENCE_WINDOW_SIZE = 1e-4, 25
_MAX_LM_PARAMETER_COUNT = 2000


class FitResult(NamedTuple):
    """A model and the cost of fitting it."""

    model: Model
    losses: list[float]  # after each iteration, starting with those of the swarm; for an ensemble, the mean
    cpu_time_s: float


def prefix_progress(on_progress: ProgressCallback, prefix: str) -> ProgressCallback:
    """Return a callback that passes each message to `on_progress` after `prefix`."""
    return lambda message: on_progress(f"{prefix}: {message}")


def fit_model(
    samples: LabelledSamples, config: TrainingConfig, rng: np.random.Generator, on_progress: ProgressCallback
) -> FitResult:
    """Fit an uncalibrated model to `samples`. `on_progress` receives a message after each iteration."""
    start_time_s = time.process_time()
    has_normal_class = config.include_normal and not samples.has_fault.all()
    samples = samples if has_normal_class else samples[samples.has_fault]
    if not samples.has_fault.any():
        raise UserError("a fold leaves no faults to train on: give more labelled samples")
    class_count = len(CLASSES if has_normal_class else FAULTS)
    ppm, class_targets, sample_weights = build_training_set(samples, class_count, config, rng)
    encoding = _fit_encoding(ppm, config)
    inputs = encoding.encode_samples(ppm)
    targets = (class_targets @ CLASS_NUMBERS[:class_count])[None] if config.output_type == "number" else class_targets.T

    learner: Learner
    match config.learner:
        case "network":
            learner, losses = _train_networks(inputs, targets, sample_weights, config, rng, on_progress)
        case "rbf":
            rbf_trainer = RbfTrainer(inputs, targets, sample_weights, config.spread, config.weight_decay, rng)
            losses = _run_iterations(rbf_trainer.add_neurons(), config, on_progress)
            learner = rbf_trainer.build_learner()
        case "anfis":
            anfis_trainer = AnfisTrainer(inputs, targets, sample_weights, config.weight_decay)
            losses = _run_iterations(anfis_trainer.run_epochs(), config, on_progress)
            learner = anfis_trainer.build_learner()

    # Cross-entropy gives logits directly. A least-squares output is modelled as the target plus Gaussian noise, so its
    # scale is the inverse of the error variance.
    uses_cross_entropy = config.learner == "network" and config.output_type == "classes"
    logit_scale = 1.0 if uses_cross_entropy else len(targets) / max(losses[-1], 0.1)
    model = Model(encoding, learner, config.output_type, has_normal_class, logit_scale)
    return FitResult(model, losses, time.process_time() - start_time_s)


def _fit_encoding(ppm: Floats, config: TrainingConfig) -> Encoding:
    features = compute_features(ppm, config.input_vector, config.gas_count)
    standard_deviations = features.std(axis=1)
    if standard_deviations.max() < 1e-4:
        raise UserError(
            f"--inputs {config.input_vector} gives the same values for all samples of a fold: there is nothing to learn"
        )
    scale = np.where(standard_deviations > 1e-9, standard_deviations, 1)
    return Encoding(config.input_vector, config.gas_count, features.mean(axis=1).tolist(), scale.tolist())


def _run_iterations(steps: Iterator[float], config: TrainingConfig, on_progress: ProgressCallback) -> list[float]:
    """Collect the losses of `steps` until they converge, or reach the target or the iteration limit of `config`."""
    losses: list[float] = []
    for loss in islice(steps, config.max_iterations):
        losses.append(loss)
        on_progress(f"iteration {len(losses)}, loss {loss:.4f}")
        has_converged = (
            len(losses) > _CONVERGENCE_WINDOW_SIZE
            and abs(losses[-_CONVERGENCE_WINDOW_SIZE - 1] - loss) < _MIN_RELATIVE_LOSS_CHANGE * loss
        )
        if has_converged or loss <= config.target_loss:
            break
    return losses


def _train_networks(
    inputs: Reals,
    targets: Reals,
    sample_weights: Reals,
    config: TrainingConfig,
    rng: np.random.Generator,
    on_progress: ProgressCallback,
) -> tuple[Network, list[float]]:
    """Train an ensemble: each member with its own swarm, if `config` has one, and then all by gradient steps."""
    layout = Layout((len(inputs), *config.hidden_sizes, len(targets)), config.activations)
    uses_lm = config.trainer == "lm" or (config.particle_count > 0 and config.swarm_trainer == "lm")
    if uses_lm and layout.parameter_count > _MAX_LM_PARAMETER_COUNT:
        raise UserError(
            f"Levenberg-Marquardt takes at most {_MAX_LM_PARAMETER_COUNT} weights, got {layout.parameter_count}: "
            "choose another --trainer"
        )
    objective = NetworkLoss(layout, inputs.astype(np.float32), targets, sample_weights, config.weight_decay)
    weights = draw_initial_weights(layout, config.member_count, rng)
    swarm_losses: list[float] = []
    if config.particle_count:
        weights, swarm_losses = _run_member_swarms(objective, layout, config, rng, on_progress)

    def run_gradient_steps() -> Iterator[float]:
        nonlocal weights
        for step_weights, member_losses in TRAINERS[config.trainer](objective, weights):
            weights = step_weights
            yield float(member_losses.mean())

    gradient_losses = _run_iterations(run_gradient_steps(), config, on_progress)
    return Network(weights.round(6).tolist(), layout), swarm_losses + gradient_losses


def _run_member_swarms(
    objective: NetworkLoss,
    layout: Layout,
    config: TrainingConfig,
    rng: np.random.Generator,
    on_progress: ProgressCallback,
) -> tuple[Reals, list[float]]:
    """Return the best weights of one swarm per ensemble member, and the members' mean loss after each iteration."""

    def refine_positions(positions: Reals) -> tuple[Reals, Reals]:
        if not config.swarm_step_count:
            return positions, objective.compute_loss(positions)
        return next(islice(TRAINERS[config.swarm_trainer](objective, positions), config.swarm_step_count - 1, None))

    weights = np.empty((config.member_count, layout.parameter_count))
    mean_losses = np.zeros(config.swarm_iteration_count)
    for member_index in range(config.member_count):
        on_member_progress = prefix_progress(on_progress, f"swarm {member_index + 1} of {config.member_count}")
        initial_positions = draw_initial_weights(layout, config.particle_count, rng)
        steps = run_swarm(refine_positions, initial_positions, config.swarm_iteration_count, rng)
        for iteration_index, (best_position, best_loss) in enumerate(steps):
            weights[member_index] = best_position[0]
            mean_losses[iteration_index] += best_loss[0] / config.member_count
            on_member_progress(f"iteration {iteration_index + 1}, loss {best_loss[0]:.4f}")
    return weights, mean_losses.tolist()
