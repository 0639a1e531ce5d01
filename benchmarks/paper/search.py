"""Tunes a baseline on short runs."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tqdm import tqdm

from benchmarks.paper.lab import Lab
from benchmarks.paper.methods import GRIDS
from benchmarks.paper.runs import Net, Run

CONSTANT_RATE = ("rmsprop", "adam")


class Screening(NamedTuple):
    """The lengths of the short runs, in epochs, and how their winner is picked."""

    everyone: float
    finalists: float
    slack: float = 0.0
    """A rate that never decays is lowered for as long as its NLL stays within this share of the
    best. The winner of a short run stalls on its own noise in a much longer one."""


def descend(loss: Callable[[int], float], start: int, size: int) -> int:
    """Walks over `range(size)` to an index whose neighbours are both no better.

    Lower indices are tried first, since longer runs favour lower rates.
    """
    for direction in (-1, 1):
        while 0 <= start + direction < size and loss(start + direction) < loss(start):
            start += direction
    return start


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
    best = descend(lambda index: loss(row[index], screening.finalists), start, len(row))
    if screening.slack and method in CONSTANT_RATE:
        bound = (1 + screening.slack) * loss(row[best], screening.finalists)
        while best > 0 and loss(row[best - 1], screening.finalists) <= bound:
            best -= 1
    return run_for(row[best], epochs)
