"""The figures."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.paper import published
from benchmarks.paper.experiments import Entry, TimedCurve
from benchmarks.paper.runs import Curve, Net, Point

LABELS = {
    "adasecant": "Adasecant",
    "block_adasecant": "Block Adasecant",
    "momentum": "Momentum",
    "rmsprop": "RMSprop",
    "adagrad": "Adagrad",
    "adadelta": "Adadelta",
    "adam": "Adam",
}
# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_PALETTE = ("#D55E00", "#000000", "#0072B2", "#009E73", "#E69F00", "#56B4E9", "#CC79A7")
_COLOURS = dict(zip(LABELS, _PALETTE, strict=True))
_NLL = "Training NLL"


def contests(entries: dict[Net, dict[str, Entry]], paper: dict[int, float]) -> Figure:
    """Figures 1a and 1b: a row for each net."""
    figure, rows = _panels(len(entries), 2)
    for (net, contest), (loss, error) in zip(entries.items(), rows, strict=True):
        for method, (_, curve) in contest.items():
            ours = method.endswith("adasecant")
            style = {"color": _COLOURS[method], "linewidth": 2.4 if ours else 1.3}
            epochs, nll, _, test_error = np.array(curve).T
            loss.plot(epochs, nll, label=LABELS[method], zorder=3 if ours else 2, **style)
            error.plot(epochs, 100 * test_error, zorder=3 if ours else 2, **style)
        _mark_paper(loss, paper, (entry.curve for entry in contest.values()))
        loss.set(xlabel="Epoch", ylabel=_NLL, yscale="log", title=describe(net))
        error.set(xlabel="Epoch", ylabel="Test error, %", yscale="log")
        _plain_ticks(error)
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def clock(curves: dict[str, TimedCurve]) -> Figure:
    """Figure 2."""
    figure, ((axes,),) = _panels(1, 1)
    colours = (_COLOURS["adadelta"], _COLOURS["adasecant"], _COLOURS["adam"])
    for (name, (curve, seconds)), colour in zip(curves.items(), colours, strict=True):
        epochs, nll, *_ = np.array(curve).T
        axes.plot(epochs * seconds, nll, ".-", color=colour, label=name)
    axes.set(xlabel="Seconds of training", ylabel=_NLL, yscale="log")
    axes.legend()
    return figure


def gap(curves: dict[str, Curve]) -> Figure:
    """Adasecant under each of the authors' settings, beside the paper's curve."""
    figure, ((axes,),) = _panels(1, 1)
    for (name, curve), colour in zip(curves.items(), _PALETTE, strict=False):
        epochs, nll, *_ = np.array(curve).T
        axes.plot(epochs, nll, ".-", color=colour, label=name)
    _mark_paper(axes, published.SHALLOW, curves.values())
    axes.set(xlabel="Epoch", ylabel=_NLL, yscale="log")
    axes.legend()
    return figure


def ablation(stages: dict[str, list[Point]], epsilons: dict[float, list[Point]]) -> Figure:
    """A dot for each seed."""
    figure, ((left, right),) = _panels(1, 2)
    dots: dict[str, Any] = {"color": _COLOURS["adasecant"], "alpha": 0.6}
    for name, points in stages.items():
        left.plot([p.train_nll for p in points], [name] * len(points), "o", **dots)
    left.axvline(np.mean([p.train_nll for p in stages["Defaults"]]), color="grey", linewidth=1)
    left.set(xlabel=_NLL)
    left.invert_yaxis()
    nll = [[p.train_nll for p in points] for points in epsilons.values()]
    right.plot(list(epsilons), nll, "o", **dots)
    right.plot(list(epsilons), np.mean(nll, axis=1), color="grey", linewidth=1)
    right.set(xlabel="ε", ylabel=_NLL, xscale="log", yscale="log")
    _plain_ticks(right)
    return figure


def describe(net: Net) -> str:
    start = "variance 1 / units" if net.widened_init else "N(0, 0.05²)"
    return f"{net.depth} × {net.units} × {net.pieces}, weights from {start}"


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(2.5 + 4 * columns, 0.7 + 3.5 * rows), dpi=110, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _mark_paper(axes: Axes, paper: dict[int, float], curves: Iterable[Curve]) -> None:
    last = max(curve[-1].epoch for curve in curves)
    if shown := [point for point in paper.items() if point[0] <= last]:
        style: dict[str, Any] = {"color": _COLOURS["adasecant"], "markeredgecolor": "black"}
        label = "Adasecant in the paper"
        axes.plot(*zip(*shown, strict=True), "*", markersize=13, label=label, zorder=4, **style)


def _plain_ticks(axes: Axes) -> None:
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
