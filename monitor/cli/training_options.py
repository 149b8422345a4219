"""The options that `train` and `evaluate` share: the seed, and overrides of a preset's configuration."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from monitor.errors import UserError
from monitor.inference.models.model import OutputType
from monitor.inference.models.network import ACTIVATIONS
from monitor.normalization.features import INPUT_VECTORS
from monitor.training.config import PRESETS, LearnerKind, TrainingConfig
from monitor.training.gradient import TRAINERS

PRESET_HELP = "; ".join(f"{name}: {preset.summary}" for name, preset in PRESETS.items())
_MAX_HIDDEN_LAYER_COUNT, _MAX_LAYER_SIZE = 3, 100


def create_range_parser(number_type: type[int] | type[float], minimum: float, maximum: float) -> Callable[[str], float]:
    """Return an argparse type that accepts a `number_type` from `minimum` to `maximum`."""
    description = "an integer" if number_type is int else "a number"

    def parse_number(text: str) -> float:
        with suppress(ValueError):
            if minimum <= (value := number_type(text)) <= maximum:
                return value
        raise argparse.ArgumentTypeError(f"must be {description} from {minimum} to {maximum}, got {text!r}")

    return parse_number


def _parse_hidden_sizes(text: str) -> tuple[int, ...]:
    size_texts = text.split(",")
    has_valid_sizes = all(size.strip().isdecimal() and 1 <= int(size) <= _MAX_LAYER_SIZE for size in size_texts)
    if len(size_texts) > _MAX_HIDDEN_LAYER_COUNT or not has_valid_sizes:
        raise argparse.ArgumentTypeError(
            f"must be 1 to {_MAX_HIDDEN_LAYER_COUNT} layers of 1 to {_MAX_LAYER_SIZE} units, as in 10,10, got {text!r}"
        )
    return tuple(map(int, size_texts))


class _OverrideOption(NamedTuple):
    flag: str
    field_name: str  # of TrainingConfig, except for "first_activation"; also the argparse `dest`
    help_text: str
    parse_value: Callable[[str], Any] = str
    choices: Sequence[Any] | None = None
    metavar: str | None = None
    learner: LearnerKind | None = None  # the only learner to which it applies; None: all


_OVERRIDE_OPTIONS = (
    _OverrideOption(
        "--inputs",
        "input_vector",
        f"the input vector: {', '.join(INPUT_VECTORS)}",
        choices=INPUT_VECTORS,
        metavar="NAME",
    ),
    _OverrideOption("--gases", "gas_count", "the number of gases; 7 adds CO and CO2", int, choices=(5, 7)),
    _OverrideOption(
        "--head", "output_type", "one output read as a class number, or one per class", choices=get_args(OutputType)
    ),
    _OverrideOption(
        "--iterations",
        "max_iterations",
        "the maximum number of gradient steps, RBF neurons or ANFIS epochs",
        create_range_parser(int, 1, 100_000),
    ),
    _OverrideOption("--goal", "target_loss", "stop at this loss", create_range_parser(float, 0, 100)),
    _OverrideOption("--decay", "weight_decay", "the penalty on squared weights", create_range_parser(float, 0, 1)),
    _OverrideOption(
        "--spread",
        "spread",
        "the width of an RBF neuron, in standard deviations",
        create_range_parser(float, 0.01, 100),
        learner="rbf",
    ),
    _OverrideOption(
        "--hidden",
        "hidden_sizes",
        "the size of each hidden layer",
        _parse_hidden_sizes,
        metavar="N,N",
        learner="network",
    ),
    _OverrideOption(
        "--activation",
        "first_activation",
        "the activation of the first hidden layer",
        choices=list(ACTIVATIONS),
        learner="network",
    ),
    _OverrideOption(
        "--members", "member_count", "the size of the ensemble", create_range_parser(int, 1, 16), learner="network"
    ),
    _OverrideOption(
        "--trainer",
        "trainer",
        "the gradient trainer, in and after the swarm",
        choices=list(TRAINERS),
        learner="network",
    ),
    _OverrideOption(
        "--particles",
        "particle_count",
        "the size of the swarm; 0 for no swarm",
        create_range_parser(int, 0, 1000),
        learner="network",
    ),
    _OverrideOption(
        "--swarm-iterations",
        "swarm_iteration_count",
        "the number of swarm iterations",
        create_range_parser(int, 1, 100_000),
        learner="network",
    ),
    _OverrideOption(
        "--swarm-steps",
        "swarm_step_count",
        "the gradient steps per particle and swarm iteration; may be 0",
        create_range_parser(int, 0, 1000),
        learner="network",
    ),
)


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --seed and the override options to `parser`."""
    parser.add_argument(
        "--seed", type=create_range_parser(int, 0, 2**32), default=0, metavar="N", help="the random seed (default: 0)"
    )
    group = parser.add_argument_group("overrides of the preset")
    for option in _OVERRIDE_OPTIONS:
        group.add_argument(
            option.flag,
            dest=option.field_name,
            type=option.parse_value,
            choices=option.choices,
            metavar=option.metavar or (None if option.choices else "N"),
            help=option.help_text,
        )


def build_configs(preset_names: Sequence[str], args: argparse.Namespace) -> dict[str, list[TrainingConfig]]:
    """Return the configurations of each of `preset_names`, with the overrides in `args` that apply to its learner.

    Raises UserError if an override applies to none of them.
    """
    options = [option for option in _OVERRIDE_OPTIONS if getattr(args, option.field_name) is not None]
    unused_flags = {option.flag for option in options}
    configs_by_preset: dict[str, list[TrainingConfig]] = {name: [] for name in preset_names}
    for preset_name, configs in configs_by_preset.items():
        for config in PRESETS[preset_name].configs:
            applicable_options = [option for option in options if option.learner in (None, config.learner)]
            unused_flags -= {option.flag for option in applicable_options}
            overrides = {option.field_name: getattr(args, option.field_name) for option in applicable_options}
            configs.append(_apply_overrides(config, overrides))
    if unused_flags:
        raise UserError(f"{min(unused_flags)} does not apply to {' or '.join(preset_names) or 'a trained model'}")
    return configs_by_preset


def _apply_overrides(config: TrainingConfig, overrides: dict[str, Any]) -> TrainingConfig:
    if config.hidden_sizes:
        first_activation, *later_activations = config.activations
        layer_count = len(overrides.get("hidden_sizes", config.hidden_sizes))
        # Additional layers repeat the preset's later activations, or its only one.
        later_activations = (later_activations or [first_activation]) * layer_count
        first_activation = overrides.pop("first_activation", first_activation)
        overrides["activations"] = (first_activation, *later_activations)[:layer_count]
    if "trainer" in overrides:
        overrides["swarm_trainer"] = overrides["trainer"]
    config = replace(config, **overrides)
    if not config.particle_count and not config.max_iterations:
        raise UserError("--particles 0 leaves this preset with no training steps: also give --iterations")
    return config
