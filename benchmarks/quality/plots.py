"""The quality benchmark's pictures."""

import statistics

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from benchmarks.quality.scores import BASELINE, Scores
from benchmarks.quality.sweep import COMPARED, METHODS
from benchmarks.quality.workloads import GROUPS, WORKLOADS

COLOURS = {"matrix": "C3", "block": "C1", BASELINE: "C0", "muon": "C9", "soap": "C2"}
BEST_SHOWN, WORST_SHOWN = 0.5, 2


def headline(scores: Scores) -> Figure:
    """A dot for each workload's loss over tuned NAdamW's, and a bar at their geometric mean."""
    methods = COMPARED
    figure = Figure((9, 3.4), layout="constrained")
    for axes, group in zip(figure.subplots(1, 2, sharey=True), GROUPS, strict=True):
        for row, method in enumerate(methods):
            if not (ratios := [x.best for x in scores.across(group, method)]):
                continue
            colour, mean = COLOURS.get(method, "0.35"), statistics.geometric_mean(ratios)
            shown = np.clip([*ratios, mean], BEST_SHOWN, WORST_SHOWN)
            axes.plot(shown[:-1], [row] * len(ratios), "o", color=colour, alpha=0.35, ms=5)
            axes.plot(shown[-1], row, "|", color=colour, ms=16, mew=2.5)
            beside = axes.get_yaxis_transform()
            axes.text(1.01, row, f"{mean:.2f}", color=colour, va="center", transform=beside)
        axes.axvline(1, color=COLOURS[BASELINE], lw=1)
        axes.set(xscale="log", xlim=(BEST_SHOWN / 1.05, WORST_SHOWN * 1.05))
        ticks = {BEST_SHOWN: f"≤ {BEST_SHOWN}", 0.7: "0.7", 1: "1", 1.4: "1.4"}
        axes.set_xticks([*ticks, WORST_SHOWN], [*ticks.values(), f"≥ {WORST_SHOWN}"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(methods)), [METHODS[method].label for method in methods])
        axes.set_ylim(len(methods) - 0.5, -0.5)
        count = sum(workload.in_means for workload in GROUPS[group].values())
        axes.set_title(f"{count} workloads: {group.replace('_', ' ')}", fontsize=10)
    figure.supxlabel("Best held-out loss / tuned NAdamW's (lower is better)", fontsize=10)
    return figure


def curves(scores: Scores) -> Figure:
    """The mean learning curves of ours and the tuned peers on every workload."""
    figure = Figure((12, 14), layout="constrained")
    grid = figure.subplots(len(WORKLOADS) // 4 + 1, 4).ravel()
    for axes, name in zip(grid, WORKLOADS, strict=False):
        for method, colour in COLOURS.items():
            if score := scores.get(name, method):
                mean = score.curves.mean(axis=0)
                axes.semilogy(np.arange(1, len(mean) + 1) / len(mean), mean, color=colour)
        axes.set_title(name, fontsize=10)
        axes.tick_params(which="both", labelsize=7)
    for axes in grid[len(WORKLOADS) :]:
        axes.set_axis_off()
    lines = [Line2D([], [], color=colour, label=METHODS[x].label) for x, colour in COLOURS.items()]
    grid[-1].legend(handles=lines, loc="center")
    figure.supxlabel("Share of the run")
    figure.supylabel("Held-out loss")
    return figure
