"""Compares the iteration rate of our vectorised swarm with that of pyswarms, which evaluates one particle at a time.

It needs the `bench` extra. The network is that of the ANN-PSO paper, with 171 parameters and 321 samples. The rates
are per second of CPU time, which is the least affected by other processes.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
lazy from pyswarms.single import GlobalBestPSO

from monitor.errors import require_extra
from monitor.inference.models.network import Layout, Reals
from monitor.normalization.features import compute_features
from monitor.training.comparison import SWARM_SIZES
from monitor.training.objective import NetworkLoss, draw_initial_weights
from monitor.training.swarm import COGNITIVE_COEFFICIENT, INITIAL_INERTIA, MAX_VELOCITY, SOCIAL_COEFFICIENT, run_swarm

LAYOUT = Layout((4, 10, 10, 1), ("poslin", "softmax"))
SAMPLE_COUNT = 321


def compute_particle_loss(weights: Reals, inputs: Reals, targets: Reals) -> float:
    """Return one network's mean squared error. It is specialised for LAYOUT, with our precision and memory order."""
    weights = weights.astype(np.float32)
    layer_1, layer_2, output_layer = weights[:50].reshape(10, 5), weights[50:160].reshape(10, 11), weights[160:]
    logits = layer_2[:, :-1] @ np.maximum(layer_1[:, :-1] @ inputs + layer_1[:, -1:], 0) + layer_2[:, -1:]
    exponentials = np.exp(logits - logits.max(axis=0))
    residuals = output_layer[:-1] @ exponentials / exponentials.sum(axis=0) + output_layer[-1] - targets[0]
    return float(residuals @ residuals) / len(residuals)


def _compute_particle_losses(positions: Reals, inputs: Reals, targets: Reals) -> Reals:
    return np.array([compute_particle_loss(position, inputs, targets) for position in positions])


def _run_vectorised_swarm(initial_positions: Reals, inputs: Reals, targets: Reals, iteration_count: int) -> None:
    objective = NetworkLoss(LAYOUT, inputs, targets, np.ones(SAMPLE_COUNT))

    def evaluate_positions(positions: Reals) -> tuple[Reals, Reals]:
        return positions, objective.compute_loss(positions)

    for _ in run_swarm(evaluate_positions, initial_positions, iteration_count, np.random.default_rng(0)):
        pass


def _run_pyswarms(initial_positions: Reals, inputs: Reals, targets: Reals, iteration_count: int) -> None:
    optimiser = GlobalBestPSO(
        *initial_positions.shape,
        {"c1": COGNITIVE_COEFFICIENT, "c2": SOCIAL_COEFFICIENT, "w": INITIAL_INERTIA},
        velocity_clamp=(-MAX_VELOCITY, MAX_VELOCITY),
        init_pos=initial_positions.copy(),
    )
    optimiser.optimize(_compute_particle_losses, iteration_count, verbose=False, inputs=inputs, targets=targets)


def _measure_cpu_time_s(function: Callable[[], None]) -> float:
    start_time_s = time.process_time()
    function()
    return time.process_time() - start_time_s


def measure_iteration_rates(iteration_count: int = 200, repeat_count: int = 5) -> dict[str, dict[str, float]]:
    """Return both iteration rates and their ratio for each swarm size, from the fastest of `repeat_count` runs."""
    require_extra("pyswarms", "bench")
    rng = np.random.default_rng(0)
    centroids = compute_features(rng.lognormal(4, 1.5, (SAMPLE_COUNT, 5)), "centroids", 5)
    inputs = np.ascontiguousarray(centroids / centroids.std(axis=1, keepdims=True), np.float32)
    targets = rng.integers(1, 7, (1, SAMPLE_COUNT)).astype(np.float32)

    results = {}
    with tempfile.TemporaryDirectory() as directory:
        # Without a logging configuration, pyswarms writes report.log to the working directory.
        logging_config_path = Path(directory, "logging.yaml")
        logging_config_path.write_text("{version: 1, incremental: true}")
        with mock.patch.dict(os.environ, LOG_CFG=str(logging_config_path)):
            for particle_count in SWARM_SIZES:
                positions = draw_initial_weights(LAYOUT, particle_count, rng)
                losses = NetworkLoss(LAYOUT, inputs, targets, np.ones(SAMPLE_COUNT)).compute_loss(positions)
                np.testing.assert_allclose(losses, _compute_particle_losses(positions, inputs, targets), 1e-4)
                implementations = [
                    partial(implementation, positions, inputs, targets, iteration_count)
                    for implementation in (_run_vectorised_swarm, _run_pyswarms)
                ]
                cpu_times_s = [list(map(_measure_cpu_time_s, implementations)) for _ in range(repeat_count)]
                vectorised_rate, pyswarms_rate = iteration_count / np.min(cpu_times_s, axis=0)
                results[f"{particle_count} particles"] = {
                    "iterations_per_s": round(vectorised_rate),
                    "pyswarms_iterations_per_s": round(pyswarms_rate),
                    "ratio": round(float(vectorised_rate / pyswarms_rate), 2),
                }
    return results
