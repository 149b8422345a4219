"""The objective that the trainers minimise: the loss of many networks on one training set, and its derivatives."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np

from monitor.inference.models.network import Activation, LayerValues, Layout, Reals

_BLOCK_VALUE_COUNT = 100_000  # networks are evaluated in blocks whose layer values fit the CPU cache

# Each maps the gradient with respect to an activation's outputs y to the gradient with respect to its inputs x.
_ACTIVATION_GRADIENTS: dict[Activation, Callable[[Reals, Reals, Reals], Reals]] = {
    "softmax": lambda gradient, x, y: y * (gradient - (gradient * y).sum(axis=-2, keepdims=True)),
    "radbas": lambda gradient, x, y: gradient * y * (-2 * x),
    "purelin": lambda gradient, x, y: gradient,
    "tansig": lambda gradient, x, y: gradient * (1 - np.square(y)),
    "poslin": lambda gradient, x, y: gradient * (x > 0),
}


class Objective(Protocol):
    """A function to minimise, evaluated at every row of `weights` (points, parameters) at once."""

    def compute_loss(self, weights: Reals) -> Reals:
        """Return the loss at each point."""

    def compute_gradient(self, weights: Reals) -> tuple[Reals, Reals]:
        """Return the loss and its gradient at each point."""

    def compute_hessian(self, weights: Reals) -> Reals:
        """Return the Gauss-Newton approximation of the Hessian, 2·JᵀJ, at each point."""


class NetworkLoss:
    """The Objective Σ w_i·loss_i + `weight_decay`·‖weights‖², where w is `sample_weights` normalised to sum to 1.

    loss_i is the squared error for a network with one output, and the cross-entropy for several. `inputs` is (inputs,
    samples), and its dtype sets the precision. `targets` is (outputs, samples).
    """

    def __init__(
        self, layout: Layout, inputs: Reals, targets: Reals, sample_weights: Reals, weight_decay: float = 0.0
    ) -> None:
        self._layout = layout
        self._inputs = np.ascontiguousarray(inputs)
        self._targets = np.ascontiguousarray(targets, inputs.dtype)
        self._sample_weights = (sample_weights / sample_weights.sum()).astype(inputs.dtype)
        self._weight_decay = weight_decay
        self._block_size = max(1, _BLOCK_VALUE_COUNT // (max(layout.layer_sizes) * inputs.shape[1]))
        self._layer_buffers: list[LayerValues] = []  # from the largest block so far

    def compute_loss(self, weights: Reals) -> Reals:
        sample_losses = [
            self._compute_sample_losses(self._run_forward_pass(block)[-1].sums)[0]
            for block in self._split_blocks(weights)
        ]
        loss: Reals = np.concatenate(sample_losses) @ self._sample_weights + self._compute_penalty(weights)
        return loss

    def compute_gradient(self, weights: Reals) -> tuple[Reals, Reals]:
        losses, gradients = [], []
        for block in self._split_blocks(weights):
            layers = self._run_forward_pass(block)
            sample_losses, output_gradient = self._compute_sample_losses(layers[-1].sums)
            deltas = self._backpropagate_gradient(block, layers, output_gradient * self._sample_weights)
            layer_gradients = [
                np.concatenate([delta @ layer.inputs.mT, delta.sum(axis=2, keepdims=True)], axis=2)
                for layer, delta in zip(layers, deltas, strict=True)
            ]
            losses.append(sample_losses @ self._sample_weights)
            gradients.append(np.hstack([gradient.reshape(len(block), -1) for gradient in layer_gradients]))
        loss = np.concatenate(losses) + self._compute_penalty(weights)
        return loss, np.concatenate(gradients) + 2 * self._weight_decay * weights

    def compute_hessian(self, weights: Reals) -> Reals:
        parameter_count = self._layout.parameter_count
        hessians = np.empty((len(weights), parameter_count, parameter_count))
        jacobian = np.empty((parameter_count, self._inputs.shape[1]), self._inputs.dtype)
        for hessian, network_weights in zip(hessians, weights.astype(self._inputs.dtype)[:, None], strict=True):
            self._fill_jacobian(network_weights, jacobian)
            hessian[:] = 2 * (jacobian @ jacobian.T)
        return hessians + 2 * self._weight_decay * np.eye(parameter_count)

    def _fill_jacobian(self, network_weights: Reals, jacobian: Reals) -> None:
        """Write the derivatives of one network's weighted residuals into `jacobian` (parameters, samples)."""
        layers = self._run_forward_pass(network_weights)
        sample_losses, output_gradient = self._compute_sample_losses(layers[-1].sums)
        if output_gradient.shape[1] == 1:
            residual_gradient = np.ones_like(output_gradient)
        else:  # Gauss-Newton needs a sum of squares, so the residual is the square root of the cross-entropy
            residual_gradient = output_gradient / (2 * np.sqrt(sample_losses[:, None] + 1e-12))
        residual_gradient = residual_gradient * np.sqrt(self._sample_weights)
        deltas = self._backpropagate_gradient(network_weights, layers, residual_gradient)
        start_index = 0
        for layer, delta in zip(layers, deltas, strict=True):
            unit_count, fan_in = delta.shape[1], layer.inputs.shape[-2]
            stop_index = start_index + unit_count * (fan_in + 1)
            layer_jacobian = jacobian[start_index:stop_index].reshape(unit_count, fan_in + 1, -1)
            np.multiply(delta[0, :, None], layer.inputs, out=layer_jacobian[:, :-1])
            layer_jacobian[:, -1] = delta[0]
            start_index = stop_index

    def _run_forward_pass(self, weights: Reals) -> list[LayerValues]:
        """Return layer values that are valid until the next call. Allocating them anew can double the training time."""
        network_count = len(weights)
        if not self._layer_buffers or network_count > len(self._layer_buffers[0].sums):
            self._layer_buffers = self._layout.run_forward_pass(weights, self._inputs)
            return self._layer_buffers
        buffers = [LayerValues(inputs[:network_count], sums[:network_count]) for inputs, sums in self._layer_buffers]
        return self._layout.run_forward_pass(weights, self._inputs, buffers)

    def _split_blocks(self, weights: Reals) -> Iterator[Reals]:
        for start_index in range(0, len(weights), self._block_size):
            yield weights[start_index : start_index + self._block_size].astype(self._inputs.dtype)

    def _compute_penalty(self, weights: Reals) -> Reals:
        penalty: Reals = self._weight_decay * np.vecdot(weights, weights)
        return penalty

    def _compute_sample_losses(self, outputs: Reals) -> tuple[Reals, Reals]:
        """Return each sample's loss, and its gradient with respect to `outputs` (networks, outputs, samples)."""
        if outputs.shape[1] == 1:
            residuals = outputs - self._targets
            return np.square(residuals[:, 0]), 2 * residuals
        logits = outputs - outputs.max(axis=1, keepdims=True)
        exponentials = np.exp(logits)
        normaliser = exponentials.sum(axis=1)
        cross_entropy = np.log(normaliser) - (logits * self._targets).sum(axis=1)
        return cross_entropy, exponentials / normaliser[:, None] - self._targets

    def _backpropagate_gradient(self, weights: Reals, layers: list[LayerValues], output_gradient: Reals) -> list[Reals]:
        """Return the gradient with respect to the sums of each of `layers`."""
        layer_weights = self._layout.split_weights(weights)
        deltas = [output_gradient]
        for layer_index in reversed(range(len(layers) - 1)):
            upstream_gradient = layer_weights[layer_index + 1][:, :, :-1].mT @ deltas[0]
            compute_delta = _ACTIVATION_GRADIENTS[self._layout.activations[layer_index]]
            deltas.insert(0, compute_delta(upstream_gradient, layers[layer_index].sums, layers[layer_index + 1].inputs))
        return deltas


def draw_initial_weights(layout: Layout, network_count: int, rng: np.random.Generator) -> Reals:
    """Return weights (`network_count`, parameters) for `layout`, uniform in ±√(3 / (fan-in + 1)).

    This gives the sums of each layer a variance near 1 on standardised inputs.
    """
    bounds = np.concatenate(
        [
            np.full((fan_in + 1) * unit_count, np.sqrt(3 / (fan_in + 1)))
            for fan_in, unit_count in pairwise(layout.layer_sizes)
        ]
    )
    return rng.uniform(-bounds, bounds, (network_count, layout.parameter_count))
