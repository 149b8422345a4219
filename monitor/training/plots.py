"""Convergence plots and confusion matrices. This module requires matplotlib."""

import math
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from monitor.training.comparison import EvaluationResult
from monitor.training.config import TrainingConfig
from monitor.training.scores import CONFUSION_COLUMNS

_X_AXIS_LABELS = {"network": "iteration", "rbf": "neurons", "anfis": "epoch"}
_MAX_COLUMN_COUNT = 3


def plot_convergence(losses: Sequence[float], config: TrainingConfig, title: str) -> Figure:
    """Plot `losses` by iteration. If `config` has a swarm, its iterations are drawn in another colour."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    iterations = np.arange(1, len(losses) + 1)
    is_network = config.learner == "network"
    swarm_iteration_count = config.swarm_iteration_count if config.particle_count else 0
    if swarm_iteration_count:
        label = f"best of {config.particle_count} particles"
        axes.plot(iterations[:swarm_iteration_count], losses[:swarm_iteration_count], ".-", color="C1", label=label)
    if len(losses) > swarm_iteration_count:
        start_index = max(swarm_iteration_count - 1, 0)
        label = config.trainer if is_network else config.learner
        axes.plot(iterations[start_index:], losses[start_index:], label=label, zorder=1)
    loss_name = "cross-entropy" if is_network and config.output_type == "classes" else "mean squared error"
    axes.set(xlabel=_X_AXIS_LABELS[config.learner], ylabel=f"{loss_name} in training", title=title)
    if max(losses) > 10 * min(losses) > 0:
        axes.set_yscale("log")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def plot_confusion_matrices(results: Sequence[EvaluationResult]) -> Figure:
    """Plot one confusion matrix for each of `results`, in percent of each label's samples."""
    column_count = min(len(results), _MAX_COLUMN_COUNT)
    row_count = math.ceil(len(results) / _MAX_COLUMN_COUNT)
    figure = Figure((4.2 * column_count, 3.7 * row_count), layout="constrained")
    for subplot_number, result in enumerate(results, 1):
        counts = np.array(list(result.scores.confusion_matrix.values()))
        percent = 100 * counts / counts.sum(axis=1, keepdims=True)
        axes = figure.add_subplot(row_count, column_count, subplot_number)
        axes.imshow(percent, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        for y, x in np.argwhere(percent >= 0.5).tolist():
            text_colour = "white" if percent[y, x] > 55 else "black"
            axes.text(x, y, f"{percent[y, x]:.0f}", ha="center", va="center", color=text_colour)
        axes.set_xticks(range(len(CONFUSION_COLUMNS)), CONFUSION_COLUMNS)
        axes.set_yticks(range(len(counts)), list(result.scores.confusion_matrix))
        axes.set(xlabel="prediction (% of the row)", ylabel="label")
        axes.set_title(f"{result.name}: {result.scores.accuracy:.0f}%", parse_math=False)
    return figure


def render_figure(figure: Figure, suffix: str) -> bytes:
    """Return `figure` as an image file, in the format of a file name `suffix` such as ".png"."""
    buffer = BytesIO()
    figure.savefig(buffer, format=suffix[1:].lower(), dpi=110)
    return buffer.getvalue()
