"""Hybrid learning of a first-order Sugeno system (Jang, 1993).

Each epoch takes a gradient step on the membership functions, and then solves the rule coefficients by least squares.
"""

from collections.abc import Iterator

import numpy as np

from monitor.errors import UserError
from monitor.inference.models.learners import Anfis, append_bias_row, compute_bell_exponents, compute_rule_strengths
from monitor.inference.models.network import Reals

_BELL_COUNT = 3  # membership functions per input: low, medium and high
_MIN_BELL_WIDTH, _MIN_BELL_SLOPE = 0.01, 0.5  # a smaller slope would give the bell a cusp
_MAX_INPUT_COUNT = 7
_MAX_MATRIX_ELEMENT_COUNT = 30_000_000  # of the largest matrix in the least-squares step


class AnfisTrainer:
    """Fits `targets` (outputs, samples) from `inputs` (inputs, samples) by weighted least squares."""

    def __init__(self, inputs: Reals, targets: Reals, sample_weights: Reals, weight_decay: float) -> None:
        _check_problem_size(*inputs.shape)
        self._inputs, self._regressors, self._targets = inputs, append_bias_row(inputs), targets
        self._sample_weights = sample_weights / sample_weights.sum()
        self._weight_decay = max(weight_decay, 1e-9)  # there can be more coefficients than samples
        lowest_centres, highest_centres = np.percentile(inputs, [2, 98], axis=1)
        centres = np.linspace(lowest_centres, highest_centres, _BELL_COUNT).T
        # Adjacent bells intersect at a membership of 0.5.
        widths = np.maximum(centres[:, 1:2] - centres[:, :1], 0.2) / 2 * np.ones(_BELL_COUNT)
        self.bell_parameters: Reals = np.array([widths, np.full_like(widths, 2), centres])
        self._coefficients = self._solve_coefficients()

    def run_epochs(self) -> Iterator[float]:
        """Yield the mean squared error after each epoch, indefinitely."""
        step_size = 0.05
        loss, gradient = self.compute_gradient(self.bell_parameters)
        while True:
            self.bell_parameters = self.bell_parameters - step_size * gradient / (np.linalg.norm(gradient) + 1e-30)
            self.bell_parameters[:2] = np.maximum(self.bell_parameters[:2], [[[_MIN_BELL_WIDTH]], [[_MIN_BELL_SLOPE]]])
            self._coefficients = self._solve_coefficients()
            previous_loss = loss
            loss, gradient = self.compute_gradient(self.bell_parameters)
            step_size *= 1.1 if loss < previous_loss else 0.5
            yield loss

    def build_learner(self) -> Anfis:
        """Return the system with its current parameters."""
        rule_count = self._coefficients.shape[-1]
        return Anfis(self._coefficients.reshape(-1, rule_count).tolist(), self.bell_parameters.tolist())

    def compute_gradient(self, bell_parameters: Reals) -> tuple[float, Reals]:
        """Return the mean squared error and its gradient with respect to `bell_parameters`, for fixed coefficients."""
        input_count, sample_count = self._inputs.shape
        strengths = compute_rule_strengths(bell_parameters, self._inputs)
        residuals = ((self._coefficients @ strengths) * self._regressors).sum(axis=1) - self._targets
        loss = float(np.square(residuals).sum(axis=0) @ self._sample_weights)

        # Backpropagate through the weighted rule outputs, the normalisation, and the product of the memberships.
        coefficient_gradient = (2 * residuals * self._sample_weights)[:, None] * self._regressors
        strength_gradient = np.tensordot(self._coefficients, coefficient_gradient, ((0, 1), (0, 1)))
        log_strength_gradient = strengths * (strength_gradient - (strengths * strength_gradient).sum(axis=0))
        log_membership_gradient = [
            log_strength_gradient.reshape(_BELL_COUNT**input_index, _BELL_COUNT, -1, sample_count).sum(axis=(0, 2))
            for input_index in range(input_count)
        ]
        exponents = compute_bell_exponents(bell_parameters, self._inputs)
        exponent_gradient = np.array(log_membership_gradient) * np.expm1(-np.logaddexp(0, exponents))

        # The derivatives of the exponents with respect to the width, the slope and the centre.
        width, slope, centre = bell_parameters[..., None]
        offsets = self._inputs[:, None] - centre
        derivatives = [-2 * slope / width, exponents / slope, -2 * slope * offsets / (np.square(offsets) + 1e-300)]
        return loss, np.array([(exponent_gradient * derivative).sum(axis=2) for derivative in derivatives])

    def _solve_coefficients(self) -> Reals:
        """Return the coefficients (outputs, inputs + 1, rules) by ridge regression towards the mean target."""
        sqrt_weights = np.sqrt(self._sample_weights)
        sample_count = len(sqrt_weights)
        strengths = compute_rule_strengths(self.bell_parameters, self._inputs)
        regressors = self._regressors * sqrt_weights
        mean_target = (self._targets @ self._sample_weights)[:, None]
        targets = (self._targets - mean_target) * sqrt_weights
        if sample_count < len(strengths) * len(regressors):  # the dual system is smaller than the primal one
            dual_solution = self._solve_ridge((strengths.T @ strengths) * (regressors.T @ regressors), targets.T)
            coefficients: Reals = (dual_solution.T[:, None] * regressors) @ strengths.T
        else:
            design_matrix = (regressors[:, None] * strengths).reshape(-1, sample_count)
            solution = self._solve_ridge(design_matrix @ design_matrix.T, design_matrix @ targets.T)
            coefficients = solution.T.reshape(len(targets), len(regressors), -1)
        coefficients[:, -1] += mean_target
        return coefficients

    def _solve_ridge(self, gram_matrix: Reals, right_hand_side: Reals) -> Reals:
        gram_matrix[np.diag_indices_from(gram_matrix)] += self._weight_decay
        return np.linalg.solve(gram_matrix, right_hand_side)


def _check_problem_size(input_count: int, sample_count: int) -> None:
    if input_count > _MAX_INPUT_COUNT:
        raise UserError(f"ANFIS takes at most {_MAX_INPUT_COUNT} inputs, got {input_count}: choose other --inputs")
    coefficient_count = _BELL_COUNT**input_count * (input_count + 1)
    if sample_count * min(sample_count, coefficient_count) > _MAX_MATRIX_ELEMENT_COUNT:
        raise UserError(
            f"{sample_count} samples are too many for ANFIS with {input_count} inputs: use fewer samples or inputs"
        )
