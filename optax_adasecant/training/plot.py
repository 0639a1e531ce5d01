"""Draws a run's learning curves, and a confusion matrix."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

# With more classes than this, neither their names nor the counts could be read.
_MAX_NAMED_CLASSES = 40


def learning_curve_png(history: Sequence[Mapping[str, float]], title: str) -> bytes:
    """Training loss and held-out errors by epoch, side by side."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    # The title holds a file's name, whose dollar signs are not mathematics.
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False, usetex=False)
    loss_axes, error_axes = figure.subplots(1, 2)
    epochs = [row["epoch"] for row in history]
    is_regression = "valid_rmse" in history[0]
    loss, error = ("train_rmse", "rmse") if is_regression else ("train_nll", "error")
    for axes, metric, label, colour in (
        (loss_axes, loss, "training", "C0"),
        (error_axes, f"valid_{error}", "validation", "C1"),
        (error_axes, f"test_{error}", "test", "C2"),
    ):
        axes.plot(epochs, [row[metric] for row in history], ".-", label=label, color=colour)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(True, alpha=0.3)
    loss_axes.set_ylabel(f"Training {'RMSE' if is_regression else 'NLL'}, dropout off")
    if any(row[loss] > 0 for row in history):
        loss_axes.set_yscale("log")
    error_axes.set_ylabel("RMSE" if is_regression else "Error")
    error_axes.set_ylim(bottom=0)
    if not is_regression:
        error_axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    error_axes.legend()
    return _png(figure)


def confusion_matrix_png(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[object]
) -> bytes:
    """Counts rows by true and predicted class index. A true index of -1 is an unknown class."""
    names = [str(label)[:30] for label in classes]
    true_names = [*names, "(other)"] if (truth < 0).any() else names
    counts = np.zeros((len(true_names), len(names)), int)
    np.add.at(counts, (truth, predicted), 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)

    side = 3 + 0.35 * min(len(names), _MAX_NAMED_CLASSES)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="Share of the true class", format=PercentFormatter(xmax=1))
    axes.set(xlabel="Predicted", ylabel="True")
    if len(names) <= _MAX_NAMED_CLASSES:
        plain = {"parse_math": False, "usetex": False}
        turn = 90 if max(map(len, names)) > 3 else 0
        axes.set_xticks(range(len(names)), names, rotation=turn, **plain)
        axes.set_yticks(range(len(true_names)), true_names, **plain)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                color=colour,
                size=8,
            )
    return _png(figure)


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
