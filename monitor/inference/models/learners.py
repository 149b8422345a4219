"""The three kinds of trained learner: feed-forward networks, radial basis networks and ANFIS.

Each has the same three members:

- `compute_outputs(inputs)` maps an array (inputs, samples) to an array (ensemble members, outputs, samples).
- `has_valid_shapes(input_count, output_count)` checks the arrays that were read from a model file.
- `values_per_sample` is the size of the widest intermediate result for one sample, which sets the batch size.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct, field

from monitor.inference.models.network import Layout, Reals, compute_softmax

Matrix = list[list[float]]


def compute_gaussian_responses(centres: Reals, spread: float, inputs: Reals) -> Reals:
    """Return 2^(−‖x − c‖² / `spread`²) for each c in `centres` (neurons, inputs) and x in `inputs` (inputs, samples).

    The response is 1 at the centre and 0.5 at the distance `spread`.
    """
    squared_distances = np.square(centres).sum(axis=1)[:, None] - 2 * centres @ inputs + np.square(inputs).sum(axis=0)
    responses: Reals = np.exp2(-squared_distances / spread**2)
    return responses


def compute_bell_exponents(bell_parameters: Reals, inputs: Reals) -> Reals:
    """Return log(u) for the generalised bell membership function 1 / (1 + u) (Jang, 1993).

    u = |(x − centre) / width|^(2·slope). `bell_parameters` stacks the widths, slopes and centres, each of the shape
    (inputs, bells). `inputs` is (inputs, samples), and the result is (inputs, bells, samples).
    """
    width, slope, centre = bell_parameters[..., None]
    exponents: Reals = slope * np.log(np.square((inputs[:, None] - centre) / width) + 1e-300)
    return exponents


def compute_rule_strengths(bell_parameters: Reals, inputs: Reals) -> Reals:
    """Return the normalised firing strengths (rules, samples). A rule is the product of one membership per input.

    The arguments are those of `compute_bell_exponents`.
    """
    # Normalising each input's memberships also normalises their products, and avoids underflow far from the centres.
    memberships = compute_softmax(-np.logaddexp(0, compute_bell_exponents(bell_parameters, inputs)))
    strengths: Reals = memberships[0]
    for membership in memberships[1:]:
        strengths = (strengths[:, None] * membership).reshape(-1, inputs.shape[1])
    return strengths


def append_bias_row(values: Reals) -> Reals:
    """Return `values` (variables, samples) with an additional row of ones."""
    return np.vstack([values, np.ones(values.shape[1])])


class _BaseLearner(Struct, frozen=True, dict=True, forbid_unknown_fields=True, tag_field="kind"):
    weights: Matrix

    @cached_property
    def _weight_array(self) -> Reals:
        return np.array(self.weights)


class Network(_BaseLearner, frozen=True, tag="network"):
    """An ensemble of feed-forward networks with one layout. `weights` has one row per member."""

    layout: Layout

    @property
    def values_per_sample(self) -> int:
        return len(self.weights) * max(self.layout.layer_sizes)

    def has_valid_shapes(self, input_count: int, output_count: int) -> bool:
        layer_sizes = self.layout.layer_sizes
        return (
            len(layer_sizes) == len(self.layout.activations) + 2
            and (layer_sizes[0], layer_sizes[-1]) == (input_count, output_count)
            and min(layer_sizes) > 0
            and self._weight_array.shape[1:] == (self.layout.parameter_count,)
        )

    def compute_outputs(self, inputs: Reals) -> Reals:
        return self.layout.compute_outputs(self._weight_array, inputs)


class Rbf(_BaseLearner, frozen=True, tag="rbf"):
    """A Gaussian radial basis network. `weights` has one row per output, and one column per neuron plus a bias."""

    centres: Matrix
    spread: float

    @cached_property
    def _centre_array(self) -> Reals:
        return np.array(self.centres)

    @property
    def values_per_sample(self) -> int:
        return len(self.centres)

    def has_valid_shapes(self, input_count: int, output_count: int) -> bool:
        weight_shape = (output_count, len(self.centres) + 1)
        return self._centre_array.shape[1:] == (input_count,) and self._weight_array.shape == weight_shape

    def compute_outputs(self, inputs: Reals) -> Reals:
        responses = compute_gaussian_responses(self._centre_array, self.spread, inputs)
        return np.expand_dims(self._weight_array @ append_bias_row(responses), 0)


class Anfis(_BaseLearner, frozen=True, tag="anfis"):
    """A first-order Sugeno fuzzy system. `weights` has the shape (outputs × (inputs + 1), rules)."""

    bell_parameters: list[Matrix] = field(name="bells")  # see compute_bell_exponents

    @property
    def values_per_sample(self) -> int:
        return len(self.weights[0])

    def has_valid_shapes(self, input_count: int, output_count: int) -> bool:
        bell_shape = np.shape(self.bell_parameters)
        if bell_shape[:-1] != (3, input_count):
            return False
        rule_count = bell_shape[-1] ** input_count
        return self._weight_array.shape == (output_count * (input_count + 1), rule_count)

    def compute_outputs(self, inputs: Reals) -> Reals:
        coefficients = self._weight_array @ compute_rule_strengths(np.array(self.bell_parameters), inputs)
        coefficients = coefficients.reshape(-1, len(inputs) + 1, inputs.shape[1])
        outputs: Reals = (coefficients * append_bias_row(inputs)).sum(axis=1)
        return outputs[None]


Learner = Network | Rbf | Anfis
