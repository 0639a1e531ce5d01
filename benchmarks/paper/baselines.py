"""Tunes a baseline on short runs."""

import math
from typing import NamedTuple

from tqdm import tqdm

from benchmarks.paper.lab import Lab
from benchmarks.paper.runs import Net, Run
from benchmarks.search import best_notch


def log_spaced(lowest: float, per_decade: int, count: int) -> list[float]:
    return [float(f"{lowest * 10 ** (i / per_decade):.2g}") for i in range(count)]


# The paper's budgets: 15 rates, or 30 pairs. The rate rises along each row.
GRIDS: dict[str, list[list[dict[str, float]]]] = {
    "momentum": [
        [{"rate": rate, "momentum": beta} for rate in log_spaced(lowest, 3, 10)]
        for beta, lowest in ((0.5, 2e-3), (0.9, 1e-3), (0.99, 1e-4))
    ],
    "rmsprop": [[{"rate": rate} for rate in log_spaced(1e-5, 4, 15)]],
    "adagrad": [[{"rate": rate} for rate in log_spaced(3.16e-4, 4, 15)]],
    "adam": [[{"rate": rate} for rate in log_spaced(1e-5, 4, 15)]],
}
CONSTANT_RATE = ("rmsprop", "adam")


class Screening(NamedTuple):
    """The lengths of the short runs, in epochs, and how their winner is picked."""

    everyone: float
    finalists: float
    slack: float = 0.0
    """A rate that never decays is lowered for as long as its NLL stays within this share of the
    best. The winner of a short run stalls on its own noise in a much longer one."""


def tune(lab: Lab, net: Net, method: str, screening: Screening, epochs: int) -> Run:
    """Screens the whole grid, then moves the leader's rate for as long as longer runs improve."""

    def run_for(knobs: dict[str, float], epochs: float) -> Run:
        run = Run(net, method, knobs)
        if method == "momentum":  # Its rate reaches 0 at the end of every run, however short.
            per_epoch = math.ceil(lab.training_rows() * min(epochs, 1) / run.batch)
            run = run.but(knobs=knobs | {"steps": per_epoch * math.ceil(epochs)})
        return run

    def loss(knobs: dict[str, float], epochs: float) -> float:
        return lab.screen(run_for(knobs, epochs), epochs)

    places = [(row, index) for row in GRIDS[method] for index in range(len(row))]
    bar = tqdm(places, desc=f"{net} screening {method}", leave=False, disable=None)
    row, start = min(bar, key=lambda place: loss(place[0][place[1]], screening.everyone))
    best = best_notch(lambda i: loss(row[i], screening.finalists), [start], 0, len(row) - 1)
    if screening.slack and method in CONSTANT_RATE:
        bound = (1 + screening.slack) * loss(row[best], screening.finalists)
        while best > 0 and loss(row[best - 1], screening.finalists) <= bound:
            best -= 1
    return run_for(row[best], epochs)
