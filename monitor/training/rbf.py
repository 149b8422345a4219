"""Forward selection of radial basis neurons by orthogonal least squares (Chen, Cowan and Grant, 1991)."""

from collections.abc import Iterator

import numpy as np

from monitor.inference.models.learners import Rbf, append_bias_row, compute_gaussian_responses
from monitor.inference.models.network import Reals

_MAX_CANDIDATE_COUNT = 1000
_BIAS_INDEX = -1  # of the bias row in the design matrix


class RbfTrainer:
    """Fits `targets` (outputs, samples) from `inputs` (inputs, samples). The neurons are centred on samples."""

    def __init__(
        self,
        inputs: Reals,
        targets: Reals,
        sample_weights: Reals,
        spread: float,
        weight_decay: float,
        rng: np.random.Generator,
    ) -> None:
        self._candidate_centres = rng.permutation(inputs.T)[:_MAX_CANDIDATE_COUNT]
        self._spread = spread
        self._selected_indices: list[int] = []
        candidate_count, sqrt_weights = len(self._candidate_centres), np.sqrt(sample_weights / sample_weights.sum())
        responses = append_bias_row(compute_gaussian_responses(self._candidate_centres, spread, inputs)) * sqrt_weights
        # The ridge penalty is one additional observation, with a target of 0, for each weight except the bias.
        penalty_columns = np.sqrt(weight_decay) * np.eye(candidate_count + 1, candidate_count)
        self._design_matrix = np.hstack([responses, penalty_columns])
        self._targets = np.hstack([targets * sqrt_weights, np.zeros((len(targets), candidate_count))])

    def add_neurons(self) -> Iterator[float]:
        """Add the neuron that reduces the loss most, and yield the loss, until no independent candidate remains."""
        design_matrix, residuals, latest_index = self._design_matrix.copy(), self._targets.copy(), _BIAS_INDEX
        projection = np.empty_like(design_matrix)  # reused, because it can be hundreds of megabytes
        while True:
            direction = design_matrix[latest_index] / np.linalg.norm(design_matrix[latest_index])
            design_matrix -= np.outer(design_matrix @ direction, direction, out=projection)
            residuals -= np.outer(residuals @ direction, direction)
            if self._selected_indices:
                yield float(np.square(residuals).sum())
            squared_norms = np.vecdot(design_matrix, design_matrix)
            candidate_indices = np.flatnonzero(squared_norms > 1e-12)
            if not candidate_indices.size:
                return
            squared_products = np.square(design_matrix @ residuals.T).sum(axis=1)
            loss_reductions = squared_products[candidate_indices] / squared_norms[candidate_indices]
            latest_index = int(candidate_indices[loss_reductions.argmax()])
            self._selected_indices.append(latest_index)

    def build_learner(self) -> Rbf:
        """Return the network with the neurons that have been added so far."""
        weights = np.linalg.lstsq(self._design_matrix[[*self._selected_indices, _BIAS_INDEX]].T, self._targets.T)[0]
        return Rbf(weights.T.tolist(), self._candidate_centres[self._selected_indices].tolist(), self._spread)
