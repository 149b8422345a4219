"""A trained model, which maps gas concentrations to the probabilities of the fault types.

The encoded field names are stored in model files and hashed into the model id, so they never change.
"""

from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, field, json

from monitor.domain.arrays import Floats
from monitor.domain.faults import FAULTS
from monitor.inference.models.learners import Learner
from monitor.inference.models.network import Reals, compute_softmax
from monitor.normalization.features import GasCount, InputVector, compute_features, has_required_gases

CLASSES = (*FAULTS, "N")  # "N" (no fault) is only in models with `has_normal_class`
CLASS_NUMBERS = np.array([1.0, 2, 3, 4, 5, 6, 0])  # the target value of each class, for the output type "number"
OutputType = Literal["number", "classes"]  # one output that is read as a class number, or one output per class
_BLOCK_VALUE_COUNT = 100_000  # bounds the memory of a large batch, and keeps it in the CPU cache
_MIN_BLOCK_ROW_COUNT = 16
_PositiveFloat = Annotated[float, Meta(gt=0, le=1e12)]
_FusionWeight = Annotated[float, Meta(ge=0, le=100)]


class Encoding(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """The choice and standardisation of a learner's inputs."""

    input_vector: InputVector = field(name="inputs")
    gas_count: GasCount = field(name="gases")
    mean: list[float]
    scale: list[_PositiveFloat]

    @cached_property
    def _mean_and_scale(self) -> Floats:
        return np.array([self.mean, self.scale])[..., None]

    def encode_samples(self, ppm: Floats) -> Floats:
        """Return (features − mean) / scale for the rows of `ppm`, as an array (inputs, samples)."""
        mean, scale = self._mean_and_scale
        inputs: Floats = (compute_features(ppm, self.input_vector, self.gas_count) - mean) / scale
        return inputs


class Calibration(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The parameters of monitor.inference.diagnosis.fusion, fitted on held-out predictions."""

    learner_weight: _FusionWeight = 1.0
    zones_weight: _FusionWeight = 0.0
    candidate_threshold: Annotated[float, Meta(ge=0, le=1)] = field(default=0.1, name="candidate_probability")
    # The fault types with too few training samples.
    untrained_faults: tuple[Literal["PD", "D1", "D2", "T1", "T2", "T3"], ...] = field(default=(), name="unlearned")


class Model(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """A learner, with its input encoding and the calibration of its outputs."""

    encoding: Encoding
    learner: Learner
    output_type: OutputType = field(name="output")
    has_normal_class: bool = field(default=False, name="normal")
    logit_scale: _PositiveFloat = field(default=1.0, name="sharpness")  # converts least-squares outputs to logits
    calibration: Calibration = Calibration()
    metadata: dict[str, Any] = field(default_factory=dict, name="record")  # training data, settings and scores

    @cached_property
    def id(self) -> str:
        """The first 12 hexadecimal digits of the SHA-256 of all fields."""
        return sha256(json.encode(self, order="sorted")).hexdigest()[:12]

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that the learner was trained on."""
        return CLASSES if self.has_normal_class else FAULTS

    def predict_probabilities(self, ppm: Floats, *, include_normal: bool = False) -> Floats:
        """Return, for each row of `ppm`, the probability of each of FAULTS given that there is a fault.

        With `include_normal`, the columns are those of `classes`. A row is NaN if it fails `has_required_gases`.
        """
        class_count = len(self.classes if include_normal else FAULTS)
        probabilities = np.full((len(ppm), class_count), np.nan, order="F")  # callers read it by column
        row_indices = np.flatnonzero(has_required_gases(ppm, self.encoding.gas_count))
        block_row_count = max(_MIN_BLOCK_ROW_COUNT, _BLOCK_VALUE_COUNT // self.learner.values_per_sample)
        for start_index in range(0, len(row_indices), block_row_count):
            block_indices = row_indices[start_index : start_index + block_row_count]
            logits = self._compute_logits(self.encoding.encode_samples(ppm[block_indices]))
            probabilities[block_indices] = compute_softmax(logits[:, :class_count]).mean(axis=0).T
        return probabilities

    def _compute_logits(self, inputs: Reals) -> Reals:
        """Return the unnormalised log-probabilities (ensemble members, classes, samples)."""
        outputs = self.learner.compute_outputs(inputs)
        if self.output_type == "number":
            outputs = -np.square(outputs - CLASS_NUMBERS[: len(self.classes), None]) / 2
        return self.logit_scale * outputs
