"""Batched feed-forward networks: the particles of a swarm, or the members of an ensemble, are rows of one array.

Layer values have the shape (networks, units, samples), so that every operation is vectorised over the samples.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

type Reals = NDArray[np.floating[Any]]  # single precision in training, double precision in diagnosis
Activation = Literal["softmax", "radbas", "purelin", "tansig", "poslin"]  # named as in the ANN-PSO paper


def compute_softmax(logits: Reals, out: Reals | None = None, *, axis: int = -2) -> Reals:
    """Return exp(`logits`), normalised to sum to 1 along `axis`. `out` is an optional result buffer."""
    exponentials: Reals = np.subtract(logits, logits.max(axis=axis, keepdims=True), out=out)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(axis=axis, keepdims=True)
    return exponentials


def _compute_relu(sums: Reals, out: Reals | None) -> Reals:
    zeros: Reals = np.zeros(sums.shape[-1], sums.dtype)  # np.maximum is twice as fast with a vector as with a scalar
    outputs: Reals = np.maximum(sums, zeros, out=out)
    return outputs


# Each takes a layer's sums and an optional result buffer.
ACTIVATIONS: dict[Activation, Callable[[Reals, Reals | None], Reals]] = {
    "softmax": compute_softmax,
    "radbas": lambda sums, out: np.exp(-np.square(sums, out=out), out=out),
    "purelin": lambda sums, out: sums,
    "tansig": lambda sums, out: np.tanh(sums, out=out),
    "poslin": _compute_relu,
}


class LayerValues(NamedTuple):
    """The values at one layer during a forward pass."""

    inputs: Reals
    sums: Reals  # weights @ inputs + bias, before the activation


class Layout(Struct, frozen=True, forbid_unknown_fields=True):
    """The architecture of a network. Its output layer is linear."""

    layer_sizes: tuple[int, ...] = field(name="sizes")  # the inputs, each hidden layer, the outputs
    activations: tuple[Activation, ...]  # one per hidden layer

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases in one network."""
        return sum((fan_in + 1) * unit_count for fan_in, unit_count in pairwise(self.layer_sizes))

    def split_weights(self, weights: Reals) -> list[Reals]:
        """Return a view (networks, units, fan-in + 1) of `weights` (networks, parameters) for each layer.

        The last column is the bias.
        """
        layer_weights, start_index = [], 0
        for fan_in, unit_count in pairwise(self.layer_sizes):
            stop_index = start_index + (fan_in + 1) * unit_count
            layer_weights.append(weights[:, start_index:stop_index].reshape(len(weights), unit_count, fan_in + 1))
            start_index = stop_index
        return layer_weights

    def run_forward_pass(self, weights: Reals, inputs: Reals, buffers: Sequence[LayerValues] = ()) -> list[LayerValues]:
        """Return the values at each layer, for `weights` (networks, parameters) and `inputs` (inputs, samples).

        `buffers` is the result of an earlier call with the same shapes. Its arrays are reused for the result,
        except for the inputs of the first layer, which are ignored.
        """
        layers: list[LayerValues] = []
        for layer_index, layer_weights in enumerate(self.split_weights(weights)):
            input_buffer, sum_buffer = buffers[layer_index] if buffers else (None, None)
            if layers:
                inputs = ACTIVATIONS[self.activations[layer_index - 1]](layers[-1].sums, input_buffer)
            sums = np.matmul(layer_weights[:, :, :-1], inputs, out=sum_buffer)
            sums += layer_weights[:, :, -1:]
            layers.append(LayerValues(inputs, sums))
        return layers

    def compute_outputs(self, weights: Reals, inputs: Reals) -> Reals:
        """Return the outputs (networks, outputs, samples) of `run_forward_pass`."""
        return self.run_forward_pass(weights, inputs)[-1].sums
