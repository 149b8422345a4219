"""`dga-monitor train`: fit a model on labelled samples."""

import argparse
import importlib.util
from pathlib import Path

import numpy as np
from msgspec import to_builtins
from msgspec.structs import replace

from monitor.cli.labelled_files import add_labelled_file_arguments, combine_labelled_files, read_labelled_file
from monitor.cli.options import print_warning
from monitor.cli.progress import throttle_callback
from monitor.cli.training_files import check_output_path, check_plot_path, write_file_atomically
from monitor.cli.training_options import PRESET_HELP, add_training_arguments, build_configs
from monitor.errors import UserError, format_install_hint
from monitor.inference.models.file import FORMAT_NAME, encode_model
from monitor.training.build import BuildResult, build_model
from monitor.training.calibration import MIN_SAMPLES_PER_FAULT
from monitor.training.config import PRESETS
from monitor.training.scores import Scores
lazy from monitor.training.plots import plot_convergence, render_figure

_HEADER_BYTES = 100  # a model file names its format within them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_file_arguments(parser)
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="FILE", help="the model file to write")
    parser.add_argument("--preset", choices=list(PRESETS), default="shipped", help=PRESET_HELP)
    plot_group = parser.add_mutually_exclusive_group()
    plot_group.add_argument(
        "--plot", type=Path, metavar="FILE", help="the convergence plot (default: the model's name + -convergence.png)"
    )
    plot_group.add_argument("--no-plot", action="store_true", help="do not write a convergence plot")
    add_training_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    configs = build_configs([args.preset], args)[args.preset]
    check_output_path(args.output, args.files)
    _check_safe_to_overwrite(args.output)
    if plot_path := _select_plot_path(args):
        check_plot_path(plot_path, [*args.files, args.output])
    files = [read_labelled_file(path, args, configs[0].gas_count, args.where) for path in args.files]
    samples = combine_labelled_files(files)

    result = build_model(samples, configs, np.random.default_rng(args.seed), throttle_callback(print_warning))
    metadata = {
        "data": [file.build_metadata() for file in files],
        "reading": {"label": args.label, "where": args.where},
        "preset": args.preset,
        "seed": args.seed,
        "settings": result.config,
        "scores": {
            "held_out": result.fold_description,
            "learner": result.learner_scores,
            "verdict": result.verdict_scores,
        },
    }
    model = replace(result.fit_result.model, metadata=to_builtins(metadata))
    write_file_atomically(args.output, encode_model(model))

    sample_count = len(samples) if model.has_normal_class else samples.has_fault.sum()
    description = f"{args.preset}, inputs {result.config.input_vector}, {sample_count} samples"
    print(f"Model {model.id} is in {args.output}: {description}.")
    if untrained_faults := ", ".join(model.calibration.untrained_faults):
        print(
            f"Fewer than {MIN_SAMPLES_PER_FAULT} samples of {untrained_faults}: the classic methods decide those types."
        )
    _print_scores(result)
    if plot_path:
        figure = plot_convergence(result.fit_result.losses, result.config, f"{args.preset}, {sample_count} samples")
        write_file_atomically(plot_path, render_figure(figure, plot_path.suffix))
        print(f"The convergence plot is in {plot_path}.")


def _check_safe_to_overwrite(path: Path) -> None:
    """Raise UserError if `path` has content that is not a model."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError:
        return
    if header and FORMAT_NAME.encode() not in header:
        raise UserError(f"--output {path} exists and is not a model file: choose another name, or remove it")


def _select_plot_path(args: argparse.Namespace) -> Path | None:
    """Return the path of the convergence plot. Without matplotlib, the default plot is skipped with a warning."""
    explicit_path: Path | None = args.plot
    if explicit_path or args.no_plot:
        return explicit_path
    if importlib.util.find_spec("matplotlib") is None:
        print_warning(f"No convergence plot: {format_install_hint('train')}")
        return None
    model_path: Path = args.output
    return model_path.with_name(f"{model_path.stem}-convergence.png")


def _print_scores(result: BuildResult) -> None:
    coverage, mean_count = result.verdict_scores.coverage, result.verdict_scores.mean_candidate_count
    print(f"Held-out accuracy, in {result.fold_description}:")
    print(f"  the learner   {_format_scores(result.learner_scores)}")
    print(f"  the verdict   {_format_scores(result.verdict_scores)}")
    print(f"  candidates    include the true type for {coverage:.1f}%, with {mean_count:.2f} types on average")


def _format_scores(scores: Scores) -> str:
    lower_bound, upper_bound = scores.confidence_interval
    accuracy = f"{scores.accuracy:.1f}% ({lower_bound:.0f}–{upper_bound:.0f})"
    recall = ", ".join(f"{label} {percent:.0f}" for label, percent in scores.recall.items())
    return f"{accuracy}, {scores.family_accuracy:.1f}% by family; recall {recall}"
