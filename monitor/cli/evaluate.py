"""`dga-monitor evaluate`: compare learners, trained models and the classic methods on labelled samples."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import json
from msgspec.structs import replace

from monitor.cli.labelled_files import add_labelled_file_arguments, combine_labelled_files, read_labelled_file
from monitor.cli.options import print_warning
from monitor.cli.progress import throttle_callback
from monitor.cli.training_files import check_plot_path, write_file_atomically
from monitor.cli.training_options import PRESET_HELP, add_training_arguments, build_configs, create_range_parser
from monitor.domain.arrays import Integers
from monitor.errors import UserError
from monitor.inference.models.file import load_model
from monitor.reporting.formats.text_table import align_columns
from monitor.training import comparison
from monitor.training.comparison import EvaluationResult
from monitor.training.config import PRESETS, TrainingConfig
from monitor.training.samples import TRAINING_ONLY_FOLD, LabelledSamples, assign_random_folds, assign_source_folds
lazy from monitor.training.plots import plot_confusion_matrices, render_figure

_MAX_SUBPLOT_COUNT = 18
_LEGEND = f"""\
accuracy, interval: percent correct among six types, with a 95% confidence interval. A result with no type or with
several is incorrect, so Doernenburg scores only by family. noisy: the accuracy with {comparison.GAIN_NOISE:.0%} noise \
on each gas.
Label columns: recall. error: the Brier score. covered: percent with the true type among the candidates.
types: the mean number of candidates. loss, iterations, seconds: means per training run."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_file_arguments(parser)
    model_group = parser.add_argument_group("what to compare with the classic methods (default: every preset)")
    model_group.add_argument("--preset", choices=list(PRESETS), action="append", default=[], help=PRESET_HELP)
    model_group.add_argument(
        "--model", action="append", default=[], metavar="FILE", help="a model file, or `shipped`; it is not retrained"
    )
    model_group.add_argument("--grid", action="store_true", help="the ANN-PSO paper's 180 networks")
    model_group.add_argument("--swarm-sizes", action="store_true", help="swarms of 40, 80, 100 and 120 particles")
    fold_group = parser.add_argument_group("cross-validation")
    fold_group.add_argument(
        "--folds", type=create_range_parser(int, 2, 100), default=5, metavar="N", help="the fold count (default: 5)"
    )
    fold_group.add_argument("--by-source", action="store_true", help="hold out whole sources")
    fold_group.add_argument(
        "--seeds", type=create_range_parser(int, 1, 100), default=1, metavar="N", help="repeat with N seeds"
    )
    fold_group.add_argument(
        "--also-train", type=Path, action="append", default=[], metavar="FILE", help="samples for training only"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="plot the confusion matrices (png, svg or pdf)")
    parser.add_argument("--format", choices=("table", "jsonl"), default="table")
    add_training_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    configs_by_name = _select_configs(args)
    if args.also_train and not configs_by_name:
        raise UserError("--also-train needs a model to train: add a --preset")
    models = {name: load_model(None if name == "shipped" else Path(name)) for name in args.model}
    if args.plot:
        check_plot_path(args.plot, [*args.files, *args.also_train])
    gas_count = max([args.gas_count or 5, *(model.encoding.gas_count for model in models.values())])
    test_files = [read_labelled_file(path, args, gas_count, args.where) for path in args.files]
    test_samples = combine_labelled_files(test_files)
    training_only_files = [read_labelled_file(path, args, gas_count, None) for path in args.also_train]
    all_samples = combine_labelled_files(test_files + training_only_files)

    results = comparison.score_classic_methods(test_samples)
    for name, model in models.items():
        results += comparison.score_model(f"{Path(name).name} model", model, test_samples)
    folds_by_seed = _assign_folds(test_samples, len(all_samples), args) if configs_by_name else {}
    on_progress = throttle_callback(print_warning)
    for name, configs in configs_by_name.items():
        results += comparison.cross_validate_configs(name, configs, all_samples, folds_by_seed, on_progress)
    results.sort(key=lambda result: -result.scores.accuracy)

    if args.format == "jsonl":
        print(json.Encoder().encode_lines(results).decode(), end="")
    else:
        print(_format_heading(test_samples, folds_by_seed, args), "", *_format_table(results), "", _LEGEND, sep="\n")
    if args.plot:
        figure = plot_confusion_matrices(results[:_MAX_SUBPLOT_COUNT])
        write_file_atomically(args.plot, render_figure(figure, args.plot.suffix))


def _select_configs(args: argparse.Namespace) -> dict[str, list[TrainingConfig]]:
    """Return the configurations to cross-validate, by the name of their row in the output."""
    preset_names = args.preset or ([] if args.model or args.grid or args.swarm_sizes else list(PRESETS))
    base_preset_names = (["ann"] if args.grid else []) + (["ann-pso"] if args.swarm_sizes else [])
    configs_by_preset = build_configs(preset_names + base_preset_names, args)
    configs_by_name = {name: configs_by_preset[name] for name in preset_names}
    if args.grid:
        for name, config in comparison.generate_config_grid(configs_by_preset["ann"][0]):
            configs_by_name[name] = [config]
    if args.swarm_sizes:
        for particle_count in comparison.SWARM_SIZES:
            config = replace(configs_by_preset["ann-pso"][0], particle_count=particle_count)
            configs_by_name[f"swarm of {particle_count}"] = [config]
    return configs_by_name


def _assign_folds(test_samples: LabelledSamples, row_count: int, args: argparse.Namespace) -> dict[int, Integers]:
    """Return `row_count` fold indices for each seed. The rows after `test_samples` are used for training only."""
    if args.by_source and not test_samples.source_indices.any():
        raise UserError("--by-source needs at least two sources: give several files, or a column named source")
    folds_by_seed = {}
    for seed in range(args.seed, args.seed + args.seeds):
        if args.by_source:
            fold_indices = assign_source_folds(test_samples, args.folds)
        else:
            fold_indices = assign_random_folds(test_samples, args.folds, np.random.default_rng(seed))
        padding = (0, row_count - len(test_samples))
        folds_by_seed[seed] = np.pad(fold_indices, padding, constant_values=TRAINING_ONLY_FOLD)
    return folds_by_seed


def _format_heading(test_samples: LabelledSamples, folds_by_seed: dict[int, Integers], args: argparse.Namespace) -> str:
    fault_count = int(test_samples.has_fault.sum())
    heading = f"{fault_count} faults"
    if normal_count := len(test_samples) - fault_count:
        heading += f" and {normal_count} samples with no fault"
    if folds_by_seed:
        fold_count = folds_by_seed[args.seed].max() + 1
        heading += f", in {fold_count} {'folds of whole sources' if args.by_source else 'folds'}"
        if args.seeds > 1:
            heading += f" with each of {args.seeds} seeds"
    return f"{heading}."


def _format_table(results: Sequence[EvaluationResult]) -> list[str]:
    """Return the lines of a table of `results`, without the columns that are empty."""
    labels = max((list(result.scores.recall) for result in results), key=len)
    rows = [_format_row(result, labels) for result in results]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return align_columns([headings, *([row[heading] for heading in headings] for row in rows)], text_column_count=1)


def _format_row(result: EvaluationResult, labels: Sequence[str]) -> dict[str, str]:
    scores = result.scores
    return {
        "": result.name,
        "accuracy": _format_cell(scores.accuracy, 1),
        "interval": "{:.0f}–{:.0f}".format(*scores.confidence_interval),
        "family": _format_cell(scores.family_accuracy, 1),
        "noisy": _format_cell(result.noisy_accuracy, 1),
        **{label: _format_cell(scores.recall.get(label), 0) for label in labels},
        "error": _format_cell(scores.brier_score, 3),
        "covered": _format_cell(scores.coverage, 1),
        "types": _format_cell(scores.mean_candidate_count, 2),
        "loss": _format_cell(result.training_loss, 3),
        "iterations": _format_cell(result.iteration_count, 0),
        "seconds": _format_cell(result.cpu_time_s, 2),
    }


def _format_cell(value: float | None, decimal_count: int) -> str:
    return "" if value is None else f"{value:.{decimal_count}f}"
