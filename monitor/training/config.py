"""The configuration of a training run, and the presets."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from monitor.inference.models.model import OutputType
from monitor.inference.models.network import Activation
from monitor.normalization.features import GasCount, InputVector

LearnerKind = Literal["network", "rbf", "anfis"]


class TrainingConfig(Struct, frozen=True, kw_only=True):
    """Hyperparameters. They are stored in a model's metadata, so their order and encoded names never change."""

    learner: LearnerKind = "network"
    input_vector: InputVector = field(name="inputs")
    gas_count: GasCount = field(default=5, name="gases")
    output_type: OutputType = field(default="number", name="output")
    include_normal: bool = field(default=False, name="normal")  # train a class for no fault, if the data has one
    max_iterations: int = field(name="iterations")  # gradient steps after the swarm, RBF neurons, or ANFIS epochs
    target_loss: float = field(default=0.0, name="goal")  # training stops when it is reached
    weight_decay: float = field(default=0.0, name="decay")  # the coefficient of the L2 penalty

    hidden_sizes: tuple[int, ...] = field(default=(), name="hidden")
    activations: tuple[Activation, ...] = ()
    member_count: int = field(default=1, name="members")  # networks in the ensemble
    trainer: str = "lm"  # a key of gradient.TRAINERS
    particle_count: int = field(default=0, name="particles")  # 0: no swarm
    swarm_iteration_count: int = field(default=20, name="swarm_iterations")
    swarm_trainer: str = "lm"
    swarm_step_count: int = field(default=2, name="swarm_steps")  # gradient steps per particle and swarm iteration
    spread: float = 2.0  # of an RBF neuron, in standard deviations of the inputs

    class_balance: float = field(default=0.0, name="balance")  # 1: equal weight per class; 0: equal weight per sample
    gain_noise: float = 0.0  # the standard deviation of each gas's relative error in the noisy copies
    offset_noise: float = 0.0  # the maximum standard deviation of their additive error, as a fraction of the total gas
    # The total weight of the synthetic samples that the classic methods label. The measured samples weigh 1.
    synthetic_weight: float = field(default=0.0, name="zones")


class Preset(Struct, frozen=True):
    """A value of --preset."""

    summary: str
    configs: tuple[TrainingConfig, ...]  # if there are several, cross-validation selects one


_ANN_CONFIG = TrainingConfig(
    input_vector="centroids", hidden_sizes=(10, 10), activations=("poslin", "softmax"), max_iterations=1000
)
_BP_CONFIG = TrainingConfig(
    input_vector="log-ppm", include_normal=True, hidden_sizes=(7, 7), activations=("tansig",) * 2, max_iterations=400
)
_RBF_CONFIG = TrainingConfig(
    learner="rbf", input_vector="log-ppm", include_normal=True, max_iterations=135, target_loss=0.015, weight_decay=1e-4
)
_ANFIS_CONFIG = TrainingConfig(
    learner="anfis", input_vector="log-ppm", include_normal=True, max_iterations=30, weight_decay=1e-3
)
# Robust to label noise, to class frequencies and to the total amount of gas, all of which vary between sources.
_MULTI_SOURCE_CONFIG = TrainingConfig(
    input_vector="centroids-plus",
    output_type="classes",
    hidden_sizes=(16,),
    activations=("poslin",),
    member_count=5,
    particle_count=20,
    swarm_iteration_count=10,
    swarm_trainer="rprop",
    swarm_step_count=4,
    trainer="scg",
    max_iterations=70,
    weight_decay=1.5e-3,
    class_balance=0.75,
    gain_noise=0.15,
    offset_noise=0.08,
    synthetic_weight=1.0,
)
# Also learns the class frequencies and gas amounts, which are informative within one source.
_SINGLE_SOURCE_CONFIG = replace(
    _MULTI_SOURCE_CONFIG, input_vector="centroids-plus-amount", class_balance=0.0, gain_noise=0.08, offset_noise=0.0
)

PRESETS = {
    "shipped": Preset(
        "the configuration of the shipped model",
        (
            _MULTI_SOURCE_CONFIG,
            replace(_SINGLE_SOURCE_CONFIG, synthetic_weight=0.1, weight_decay=2e-3),
            replace(_SINGLE_SOURCE_CONFIG, synthetic_weight=0.04, weight_decay=6e-4),
        ),
    ),
    "ann": Preset("the ANN-PSO paper's network of 171 parameters, trained by Levenberg-Marquardt", (_ANN_CONFIG,)),
    "ann-pso": Preset(
        "the same network, trained by a swarm of 120 particles",
        (replace(_ANN_CONFIG, particle_count=120, max_iterations=0),),
    ),
    "bp": Preset("the 7-7-1 backpropagation network", (_BP_CONFIG,)),
    "rbf": Preset("a radial basis network, with neurons added until a target loss", (_RBF_CONFIG,)),
    "anfis": Preset("Sugeno ANFIS with three bell functions per input", (_ANFIS_CONFIG,)),
}
