"""The quality benchmark's pictures."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.quality.scores import BASELINE, Scores, geometric_mean, names
from benchmarks.quality.workloads import GROUPS, WORKLOADS

LABELS = {
    "muon": "Muon, tuned",
    "block_orthogonal": "block_adasecant, orthogonalised",
    "block": "block_adasecant",
    "prodigy": "Prodigy",
    "mechanic": "Mechanic",
    "schedule_free": "Schedule-Free AdamW",
    "adam": "Adam at 1e-3",
    "adasecant": "adasecant",
    "dog": "DoG",
}
WORST_SHOWN = 3


def headline(scores: Scores) -> Figure:
    """A dot for each workload's loss over tuned NAdamW's, and a bar at their geometric mean."""
    figure = Figure((9, 3.6), layout="constrained")
    for axes, group in zip(figure.subplots(1, 2, sharey=True), GROUPS, strict=True):
        workloads = names(group, full_batch=False)
        for row, method in enumerate(LABELS):
            ratios = scores.ratios(workloads, method)
            colour = "C3" if method.startswith("block") else "0.35"
            for ratio in ratios:
                marker = "o" if ratio < WORST_SHOWN else ">"
                axes.plot(min(ratio, WORST_SHOWN), row, marker, color=colour, alpha=0.35, ms=5)
            if mean := geometric_mean(ratios):
                axes.plot(mean, row, "|", color=colour, ms=16, mew=2.5)
                axes.text(
                    1.01,
                    row,
                    f"{mean:.2f}",
                    color=colour,
                    va="center",
                    transform=axes.get_yaxis_transform(),
                )
        axes.axvline(1, color="C0", lw=1)
        axes.set(xscale="log", xlim=(0.55, 1.06 * WORST_SHOWN), ylim=(len(LABELS) - 0.5, -0.5))
        axes.set_xticks([0.7, 1, 1.5, 2, 3], ["0.7", "1", "1.5", "2", "≥ 3"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(LABELS)), list(LABELS.values()))
        axes.set_title(f"{len(workloads)} workloads: {group}", fontsize=10)
    figure.supxlabel("Final held-out loss / tuned NAdamW's (lower is better)", fontsize=10)
    return figure


def curves(scores: Scores) -> Figure:
    """The mean learning curves of the main methods on every workload."""
    shown = {
        BASELINE: "C0",
        "muon": "C9",
        "prodigy": "0.6",
        "block": "C3",
        "block_orthogonal": "C1",
    }
    figure = Figure((11, 9), layout="constrained")
    grid = figure.subplots(-(-len(WORKLOADS) // 4), 4).ravel()
    for axes, name in zip(grid, WORKLOADS, strict=False):
        for method, colour in shown.items():
            if score := scores.get(name, method):
                mean = score.curves.mean(axis=0)
                shares = np.arange(1, len(mean) + 1) / len(mean)
                axes.semilogy(shares, mean, color=colour, label=LABELS.get(method, "NAdamW, tuned"))
        axes.set_title(name, fontsize=10)
        axes.tick_params(which="both", labelsize=7)
    for axes in grid[len(WORKLOADS) :]:
        axes.set_axis_off()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="lower right", borderaxespad=4)
    figure.supxlabel("Share of the run")
    figure.supylabel("Loss")
    return figure
