"""The figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.paper.experiments import CONTENDERS, Entry, TimedCurve
from benchmarks.paper.runs import Net

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_PALETTE = ("#D55E00", "#0072B2", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#000000")
_COLOURS: dict[str, str] = dict(zip(CONTENDERS, _PALETTE, strict=True))
_NLL = "Training NLL"


def contest(net: Net, entries: dict[str, Entry], paper: dict[int, float]) -> Figure:
    """Figure 1a or 1b."""
    figure, (loss, error) = _panels(2)
    for method, (_, curve) in entries.items():
        width = 2.4 if method == "adasecant" else 1.3
        style: dict[str, Any] = {"color": _COLOURS[method], "linewidth": width, "zorder": width}
        epochs, nll, _, test_error = np.array(curve).T
        loss.plot(epochs, nll, label=OPTIMIZERS[method].label, **style)
        error.plot(epochs, 100 * test_error, **style)
    _mark_paper(loss, paper, max(curve[-1].epoch for _, curve in entries.values()))
    loss.set(xlabel="Epoch", ylabel=_NLL, yscale="log", title=describe(net))
    error.set(xlabel="Epoch", ylabel="Test error, %", yscale="log")
    _plain_ticks(error)
    figure.legend(*loss.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def clock(curves: dict[str, TimedCurve]) -> Figure:
    """Figure 2."""
    figure, (axes,) = _panels(1)
    colours = (_COLOURS["adadelta"], _COLOURS["adasecant"], _COLOURS["adam"])
    for (name, (curve, seconds)), colour in zip(curves.items(), colours, strict=True):
        epochs, nll, *_ = np.array(curve).T
        axes.plot(epochs * seconds, nll, ".-", color=colour, label=name)
    axes.set(xlabel="Seconds of training", ylabel=_NLL, yscale="log")
    axes.legend()
    return figure


def describe(net: Net) -> str:
    start = "variance 1 / units" if net.widened_init else "N(0, 0.05²)"
    return f"{net.depth} × {net.units} × {net.pieces}, weights from {start}"


def _panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(2.5 + 4 * count, 4.2), dpi=110, layout="constrained")
    (panels,) = figure.subplots(1, count, squeeze=False)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _mark_paper(axes: Axes, paper: dict[int, float], last: int) -> None:
    if shown := [point for point in paper.items() if point[0] <= last]:
        style: dict[str, Any] = {"color": _COLOURS["adasecant"], "markeredgecolor": "black"}
        label = "Adasecant in the paper"
        axes.plot(*zip(*shown, strict=True), "*", markersize=13, label=label, zorder=4, **style)


def _plain_ticks(axes: Axes) -> None:
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
