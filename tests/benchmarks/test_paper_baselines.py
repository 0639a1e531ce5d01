"""The baselines get the paper's budgets, and the best setting wins."""

import math

import pytest

from benchmarks.paper.baselines import GRIDS, Screening, tune
from benchmarks.paper.runs import Net


class Bowl:
    """Stands in for a lab. The best rate is 0.1 on the shortest runs, and 0.01 on longer ones."""

    def __init__(self):
        self.screened = set()

    def training_rows(self):
        return 1000

    def screen(self, run, epochs):
        self.screened.add((str(run), epochs))
        best = 0.1 if epochs < 1 else 0.01
        miss = abs(math.log(run.knobs["rate"] / best))
        return 1 + miss + abs(run.knobs.get("momentum", 0.9) - 0.9)


@pytest.mark.parametrize("method", GRIDS)
def test_tune_screens_the_papers_budget_and_follows_the_longer_runs(method):
    lab = Bowl()
    run = tune(lab, Net(2, 8, 2), method, Screening(0.5, 3), epochs=7)
    assert sum(epochs == 0.5 for _, epochs in lab.screened) == (30 if method == "momentum" else 15)
    assert run.knobs["rate"] == 0.01
    if method == "momentum":
        assert run.knobs == {"rate": 0.01, "momentum": 0.9, "steps": 70}


@pytest.mark.parametrize(("method", "rate"), [("adam", 0.0056), ("adagrad", 0.01)])
def test_slack_lowers_only_a_constant_rate(method, rate):
    run = tune(Bowl(), Net(2, 8, 2), method, Screening(0.5, 3, slack=0.7), epochs=7)
    assert run.knobs == {"rate": rate}
