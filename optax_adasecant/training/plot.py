"""Draws a run's learning curves."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter


def learning_curve_png(history: Sequence[Mapping[str, float]], title: str) -> bytes:
    """Training loss and held-out errors by epoch, side by side."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    # The title holds a file's name, whose dollar signs are not mathematics.
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False, usetex=False)
    loss_axes, error_axes = figure.subplots(1, 2)
    epochs = [row["epoch"] for row in history]
    for axes, metric, label, colour in (
        (loss_axes, "train_nll", "training", "C0"),
        (error_axes, "valid_error", "validation", "C1"),
        (error_axes, "test_error", "test", "C2"),
    ):
        axes.plot(epochs, [row[metric] for row in history], ".-", label=label, color=colour)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(True, alpha=0.3)
    loss_axes.set_ylabel("Training NLL, dropout off")
    if any(row["train_nll"] > 0 for row in history):
        loss_axes.set_yscale("log")
    error_axes.set_ylabel("Error")
    error_axes.set_ylim(bottom=0)
    error_axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    error_axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
