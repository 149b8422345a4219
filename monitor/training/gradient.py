"""The four gradient-based trainers.

Each minimises an `objective` independently from every row of `weights` (points, parameters), so that it can train
all particles of a swarm at once. Each yields the weights and their losses after every iteration, indefinitely.
"""

from collections.abc import Callable, Iterator

import numpy as np

from monitor.inference.models.network import Reals
from monitor.training.objective import Objective

type TrainingSteps = Iterator[tuple[Reals, Reals]]
type Trainer = Callable[[Objective, Reals], TrainingSteps]
_EPSILON = 1e-30  # prevents 0/0 at a point that has converged
_MAX_BACKTRACKING_STEPS = 20


def _compute_row_dots(left: Reals, right: Reals) -> Reals:
    """Return the dot product of each pair of rows, as a column."""
    dot_products: Reals = np.vecdot(left, right)[:, None]
    return dot_products


def run_levenberg_marquardt(objective: Objective, weights: Reals) -> TrainingSteps:
    """Take the steps −(H + λI)⁻¹·g, and increase the damping λ until the loss falls (Hagan and Menhaj, 1994)."""
    weights = weights.copy()
    damping = np.full(len(weights), 1e-2)
    identity = np.eye(weights.shape[1])
    while True:
        loss, gradient = objective.compute_gradient(weights)
        for i in range(len(weights)):  # one point at a time, because a Hessian has parameters² elements
            hessian = objective.compute_hessian(weights[i, None])[0]
            while damping[i] < 1e10:
                trial_weights = weights[i] - np.linalg.solve(hessian + damping[i] * identity, gradient[i])
                trial_loss = objective.compute_loss(trial_weights[None])[0]
                if trial_loss < loss[i]:
                    weights[i], loss[i], damping[i] = trial_weights, trial_loss, max(damping[i] / 5, 1e-9)
                    break
                damping[i] *= 5
        yield weights.copy(), loss


def run_one_step_secant(objective: Objective, weights: Reals) -> TrainingSteps:
    """Run memoryless BFGS with a backtracking line search (Battiti, 1992)."""
    loss, gradient = objective.compute_gradient(weights)
    direction = -gradient
    while True:
        step = _search_step_lengths(objective, weights, direction, loss, gradient) * direction
        weights, previous_gradient = weights + step, gradient
        loss, gradient = objective.compute_gradient(weights)
        yield weights, loss

        gradient_change = gradient - previous_gradient
        curvature = _compute_row_dots(step, gradient_change)
        is_convex = curvature > _EPSILON
        curvature = np.where(is_convex, curvature, 1)
        # With Shanno's scaling, the line search usually accepts a step length of 1.
        scale = curvature / (_compute_row_dots(gradient_change, gradient_change) + _EPSILON)
        change_coefficient = _compute_row_dots(step, gradient) / curvature
        step_coefficient = scale * _compute_row_dots(gradient_change, gradient) / curvature - 2 * change_coefficient
        secant_direction = step_coefficient * step + scale * (change_coefficient * gradient_change - gradient)
        direction = np.where(is_convex, secant_direction, -gradient)


def _search_step_lengths(objective: Objective, weights: Reals, direction: Reals, loss: Reals, gradient: Reals) -> Reals:
    """Return, as a column, each point's step length along `direction` that meets the Armijo condition, or 0."""
    step_lengths = np.ones((len(weights), 1))
    pending_indices = np.arange(len(weights))
    for _ in range(_MAX_BACKTRACKING_STEPS):
        step = (step_lengths * direction)[pending_indices]
        max_loss = loss[pending_indices] + 1e-4 * np.vecdot(step, gradient[pending_indices])
        is_accepted = objective.compute_loss(weights[pending_indices] + step) <= max_loss
        pending_indices = pending_indices[~is_accepted]
        if not pending_indices.size:
            break
        step_lengths[pending_indices] /= 3
    step_lengths[pending_indices] = 0
    return step_lengths


def run_rprop(objective: Objective, weights: Reals) -> TrainingSteps:
    """Run resilient backpropagation (Riedmiller and Braun, 1993).

    Each weight has its own step size, which grows while its gradient keeps its sign, and halves when the sign changes.
    """
    step_sizes = np.full(weights.shape, 0.02)
    signs = np.zeros(weights.shape)
    _, gradient = objective.compute_gradient(weights)
    while True:
        sign_products = np.sign(gradient) * signs
        step_sizes = np.clip(step_sizes * np.where(sign_products < 0, 0.5, 1 + 0.2 * sign_products), 1e-12, 1)
        signs = np.where(sign_products < 0, 0, np.sign(gradient))
        weights = weights - step_sizes * signs
        loss, gradient = objective.compute_gradient(weights)
        yield weights, loss


def run_scaled_conjugate_gradient(objective: Objective, weights: Reals) -> TrainingSteps:
    """Run conjugate gradient descent with a damping parameter in place of a line search (Møller, 1993)."""
    loss, gradient = objective.compute_gradient(weights)
    direction = -gradient
    damping = np.full((len(weights), 1), 1e-3)
    while True:
        direction = np.where(_compute_row_dots(direction, gradient) < 0, direction, -gradient)
        squared_norm = _compute_row_dots(direction, direction) + _EPSILON

        # Estimate the curvature along the direction by a finite difference that suits single precision.
        difference_step = 1e-3 / np.sqrt(squared_norm)
        _, shifted_gradient = objective.compute_gradient(weights + difference_step * direction)
        curvature = _compute_row_dots(direction, shifted_gradient - gradient) / difference_step
        damping = np.where(curvature + damping * squared_norm <= 0, -2 * curvature / squared_norm, damping)
        curvature = curvature + damping * squared_norm + _EPSILON

        descent_rate = -_compute_row_dots(direction, gradient)
        trial_weights = weights + descent_rate / curvature * direction
        trial_loss, trial_gradient = objective.compute_gradient(trial_weights)
        # The actual reduction of the loss, divided by the reduction that the quadratic model predicts.
        gain_ratio = 2 * curvature * (loss - trial_loss)[:, None] / (np.square(descent_rate) + _EPSILON)
        is_accepted = gain_ratio > 0
        beta = _compute_row_dots(trial_gradient, trial_gradient - gradient) / (descent_rate + _EPSILON)
        direction = np.where(is_accepted, beta * direction - trial_gradient, direction)
        weights = np.where(is_accepted, trial_weights, weights)
        gradient = np.where(is_accepted, trial_gradient, gradient)
        loss = np.where(is_accepted[:, 0], trial_loss, loss)

        damping = np.where(gain_ratio >= 0.75, damping / 4, damping)
        damping_increase = curvature * (1 - np.maximum(gain_ratio, -3)) / squared_norm
        damping = np.clip(np.where(gain_ratio < 0.25, damping + damping_increase, damping), 1e-15, 1e15)
        yield weights, loss


TRAINERS: frozendict[str, Trainer] = frozendict(
    lm=run_levenberg_marquardt,
    oss=run_one_step_secant,
    rprop=run_rprop,
    scg=run_scaled_conjugate_gradient,
)
