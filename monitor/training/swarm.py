"""Particle swarm optimisation, vectorised over the particles."""

from collections.abc import Callable

import numpy as np

from monitor.inference.models.network import Reals
from monitor.training.gradient import TrainingSteps

# The settings of the ANN-PSO paper. Unusually, its inertia increases over the iterations.
COGNITIVE_COEFFICIENT, SOCIAL_COEFFICIENT = 2.0, 1.0
INITIAL_INERTIA, FINAL_INERTIA = 0.4, 0.9
MAX_VELOCITY = 0.5  # per weight and iteration; without a limit, the swarm diverges at high inertia


def run_swarm(
    evaluate_positions: Callable[[Reals], tuple[Reals, Reals]],
    positions: Reals,
    iteration_count: int,
    rng: np.random.Generator,
) -> TrainingSteps:
    """Yield the best position so far, with the shape (1, parameters), and its loss, `iteration_count` times.

    `positions` is (particles, parameters). `evaluate_positions` returns the positions, which it may refine by gradient
    steps, and their losses. The update is v = inertia·v + c1·r1·(personal best − x) + c2·r2·(global best − x).
    """
    velocities = np.zeros(positions.shape)
    best_positions, best_losses = positions.copy(), np.full(len(positions), np.inf)
    for inertia in np.linspace(INITIAL_INERTIA, FINAL_INERTIA, iteration_count):
        positions, losses = evaluate_positions(positions)
        has_improved = losses < best_losses
        best_positions[has_improved], best_losses[has_improved] = positions[has_improved], losses[has_improved]
        best_index = int(best_losses.argmin())
        yield best_positions[[best_index]], best_losses[[best_index]]

        r1, r2 = rng.random((2, *positions.shape), np.float32)
        velocities *= inertia
        velocities += COGNITIVE_COEFFICIENT * r1 * (best_positions - positions)
        velocities += SOCIAL_COEFFICIENT * r2 * (best_positions[best_index] - positions)
        positions = positions + velocities.clip(-MAX_VELOCITY, MAX_VELOCITY, out=velocities)
