"""Gradients are compared with finite differences, and each trainer solves a problem with a known solution."""

from itertools import islice

import numpy as np
import pytest

from monitor.inference.models.learners import compute_gaussian_responses, compute_rule_strengths
from monitor.inference.models.network import ACTIVATIONS, Layout, compute_softmax
from monitor.training.anfis import AnfisTrainer
from monitor.training.gradient import TRAINERS
from monitor.training.objective import NetworkLoss, draw_initial_weights
from monitor.training.rbf import RbfTrainer
from monitor.training.swarm import run_swarm

XOR_INPUTS = np.array([[-1.0, -1, 1, 1], [-1, 1, -1, 1]])
XOR_TARGETS = np.array([[0.0, 1, 1, 0]])


def compute_finite_differences(function, point, step_size=1e-6):
    steps = step_size * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([(function(point + step) - function(point - step)) / (2 * step_size) for step in steps])


def run_steps(steps, step_count):
    """Return the result of the last step."""
    return next(islice(steps, step_count - 1, None))


class RosenbrockObjective:
    """100·(y − x²)² + (1 − x)², whose minimum is at (1, 1)."""

    def compute_loss(self, weights):
        x, y = weights.T
        return 100 * (y - x**2) ** 2 + (1 - x) ** 2

    def compute_gradient(self, weights):
        x, y = weights.T
        return self.compute_loss(weights), np.column_stack([-400 * x * (y - x**2) - 2 * (1 - x), 200 * (y - x**2)])

    def compute_hessian(self, weights):
        jacobians = np.array([[[-20 * x, 10], [-1, 0]] for x in weights[:, 0]])
        return 2 * jacobians.mT @ jacobians


@pytest.mark.parametrize("output_count", [1, 6])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_network_gradient_matches_finite_differences(activation, output_count):
    rng = np.random.default_rng(1)
    layout = Layout((3, 4, 5, output_count), (activation, "softmax"))
    targets = rng.normal(size=(1, 9)) if output_count == 1 else compute_softmax(rng.normal(size=(output_count, 9)))
    objective = NetworkLoss(layout, rng.normal(size=(3, 9)), targets, rng.random(9), weight_decay=0.01)
    weights = draw_initial_weights(layout, 2, rng)
    losses, gradients = objective.compute_gradient(weights)
    assert losses == pytest.approx(objective.compute_loss(weights))
    for point, gradient in zip(weights, gradients, strict=True):
        expected_gradient = compute_finite_differences(
            lambda position: objective.compute_loss(position[None])[0], point
        )
        assert gradient == pytest.approx(expected_gradient, abs=1e-7)


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_hessian_matches_the_jacobian_of_the_residuals(activation, output_count):
    rng = np.random.default_rng(2)
    layout, inputs = Layout((2, 3, 3, output_count), (activation, "tansig")), rng.normal(size=(2, 8))
    targets = rng.normal(size=(1, 8)) if output_count == 1 else np.eye(3)[:, rng.integers(3, size=8)]

    def compute_residuals(position):
        outputs = layout.compute_outputs(position[None], inputs)[0]
        return (
            (outputs - targets)[0]
            if output_count == 1
            else np.sqrt(-(targets * np.log(compute_softmax(outputs))).sum(axis=0))
        )

    weights = draw_initial_weights(layout, 1, rng)
    jacobian = compute_finite_differences(compute_residuals, weights[0])
    hessian = NetworkLoss(layout, inputs, targets, np.ones(8)).compute_hessian(weights)[0]
    assert hessian == pytest.approx(2 * jacobian @ jacobian.T / 8, abs=1e-7)


def test_anfis_gradient_matches_finite_differences():
    rng = np.random.default_rng(3)
    anfis_trainer = AnfisTrainer(rng.normal(size=(3, 40)), rng.normal(size=(2, 40)), rng.random(40), weight_decay=0.01)
    expected_gradient = compute_finite_differences(
        lambda bell_parameters: anfis_trainer.compute_gradient(bell_parameters)[0], anfis_trainer.bell_parameters
    )
    assert anfis_trainer.compute_gradient(anfis_trainer.bell_parameters)[1].ravel() == pytest.approx(
        expected_gradient, abs=1e-7
    )
    assert np.abs(expected_gradient).max() > 1e-3


@pytest.mark.parametrize(("trainer", "iteration_count"), [("lm", 40), ("oss", 300), ("scg", 300), ("rprop", 4000)])
def test_trainer_minimises_the_rosenbrock_function(trainer, iteration_count):
    weights, _ = run_steps(
        TRAINERS[trainer](RosenbrockObjective(), np.array([[-1.2, 1.0], [2.0, -1.0]])), iteration_count
    )
    assert weights == pytest.approx(np.ones((2, 2)), abs=0.02)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_trainer_learns_xor_and_remains_stable_after_convergence(trainer):
    layout = Layout((2, 4, 1), ("tansig",))
    objective = NetworkLoss(layout, XOR_INPUTS.astype(np.float32), XOR_TARGETS, np.ones(4))
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        weights, _ = run_steps(
            TRAINERS[trainer](objective, draw_initial_weights(layout, 3, np.random.default_rng(0))), 300
        )
    assert np.abs(layout.compute_outputs(weights, XOR_INPUTS) - XOR_TARGETS).max() < 0.02


@pytest.mark.parametrize("trainer", TRAINERS)
def test_networks_in_a_batch_train_independently(trainer):
    layout = Layout((2, 3, 1), ("tansig",))
    objective = NetworkLoss(layout, XOR_INPUTS, XOR_TARGETS, np.ones(4))
    initial_weights = draw_initial_weights(layout, 3, np.random.default_rng(0))
    batch_weights = run_steps(TRAINERS[trainer](objective, initial_weights), 5)[0]
    assert batch_weights[1] == pytest.approx(
        run_steps(TRAINERS[trainer](objective, initial_weights[1:2]), 5)[0][0], abs=1e-6
    )


def test_swarm_finds_the_global_minimum_of_the_rastrigin_function():
    def evaluate_rastrigin(points):
        return points, (np.square(points - 1) + 10 - 10 * np.cos(2 * np.pi * points)).sum(axis=1)

    rng = np.random.default_rng(0)
    steps = list(run_swarm(evaluate_rastrigin, rng.uniform(-5, 5, (40, 2)), 200, rng))
    assert steps[-1][0] == pytest.approx(np.ones((1, 2)), abs=1e-3)
    assert (np.diff([loss[0] for _, loss in steps]) <= 0).all()


def test_rbf_recovers_the_centres_that_generated_the_data():
    inputs = np.linspace(-5, 5, 101)[None]
    targets = np.array([[2.0, -1.0]]) @ compute_gaussian_responses(np.array([[-3.0], [3.0]]), 0.7, inputs) + 0.5
    rbf_trainer = RbfTrainer(inputs, targets, np.ones(101), 0.7, 0.0, np.random.default_rng(0))
    assert run_steps(rbf_trainer.add_neurons(), 2) < 1e-12
    assert np.ravel(rbf_trainer.build_learner().centres) == pytest.approx([-3, 3])
    assert rbf_trainer.build_learner().compute_outputs(inputs)[0] == pytest.approx(targets)


@pytest.mark.parametrize(
    "sample_count", [20, 200], ids=["fewer samples than coefficients", "more samples than coefficients"]
)
def test_anfis_fits_a_plane_exactly(sample_count):
    inputs = np.random.default_rng(0).uniform(-1, 1, (2, sample_count))
    targets = np.array([[2.0, -3.0]]) @ inputs + 1
    assert AnfisTrainer(inputs, targets, np.ones(sample_count), 0.0).build_learner().compute_outputs(inputs)[
        0
    ] == pytest.approx(targets, abs=1e-3)


def test_anfis_adapts_its_membership_functions_to_fit_sinc():
    inputs = np.random.default_rng(0).uniform(-2, 2, (2, 200))
    anfis_trainer = AnfisTrainer(inputs, np.sinc(inputs).prod(axis=0)[None], np.ones(200), 1e-8)
    initial_loss = anfis_trainer.compute_gradient(anfis_trainer.bell_parameters)[0]
    assert run_steps(anfis_trainer.run_epochs(), 80) < initial_loss / 3


def test_seven_inputs_give_2187_normalised_rule_strengths_for_extreme_values():
    bell_parameters = np.array([np.ones((7, 3)), np.full((7, 3), 2.0), np.tile([-1.0, 0, 1], (7, 1))])
    strengths = compute_rule_strengths(bell_parameters, np.array([[0.0, 1e80]] * 7))
    assert strengths.shape == (2187, 2)
    assert strengths.sum(axis=0) == pytest.approx([1, 1])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_reused_layer_buffers_do_not_affect_the_loss(activation):
    layout = Layout((2, 3, 3, 1), (activation, activation))
    objective = NetworkLoss(layout, XOR_INPUTS, XOR_TARGETS, np.ones(4))
    rng = np.random.default_rng(0)
    for network_count in 2, 5, 1, 5:
        weights = draw_initial_weights(layout, network_count, rng)
        expected_losses = np.square(layout.compute_outputs(weights, XOR_INPUTS) - XOR_TARGETS).mean(axis=(1, 2))
        assert objective.compute_loss(weights) == pytest.approx(expected_losses)
