import math
import shutil

import numpy as np
import pytest

from benchmarks.quality import cli, gpt2, models, report, sweep, workloads
from benchmarks.quality.scores import Comparison, Scores
from benchmarks.quality.task import Rows, Task, Trainer, squared_error
from benchmarks.results import with_tables

X = np.linspace(-1, 1, 16, dtype=np.float32)[:, None]
# The best line through 2x + x² leaves the variance of x².
LEAST_SQUARES = np.var(X**2)


def parabola(sources):
    """A line through a parabola"""
    return Task(
        lambda rngs: models.Mlp((1, 1), rngs), Rows(X, 2 * X + X**2), None, 400, None, squared_error
    )


def test_a_lucky_first_seed_does_not_win():
    tried = set()

    def run(notch, seed):
        tried.add(notch)
        return [{(0, 0): 0.1, (0, 1): 5, (0, 2): 5}.get((notch, seed), abs(notch - 1) + 1)]

    assert sweep.tune(run, first_rate=1, seeds=3) == 1
    assert 2 in tried


def test_a_peer_is_tuned_on_its_best_checkpoint():
    curves = {-1: [3, 2], 0: [3, 1.5], 1: [1, None], 2: [None, None]}
    assert sweep.tune(lambda notch, seed: curves[notch], first_rate=1, seeds=1) == 1


def test_one_rate_is_the_best_over_development_alone():
    def runs(optimizer, workload, notch, seed):
        wanted = {"maxout": 40, "curve_fit": 1000}.get(workload, -2)
        assert workload in workloads.DEVELOPMENT
        return [math.exp((notch - wanted) ** 2 / 100)]

    counted = sum(workload.in_means for workload in workloads.DEVELOPMENT.values())
    notch, curves = sweep.choose(runs, "muon_fixed", "convnet", seeds=2)
    assert notch == round(-2 + 42 / counted)
    assert curves.shape == (2, 1)


def test_a_comparison_pairs_the_seeds_and_counts_a_miss():
    peer = np.array([[8, 6, 4, 5], [8, 6, 2, 3], [1, 1, 1, 1]])
    own = np.array([[5, 3, 3, 4], [5, 2, 1, 2]])
    assert Comparison.of(own, peer) == pytest.approx((2 / 3, 3 / 4, 1 / 8, 2 / 3))
    assert Comparison.of(peer[:1], own) == (4 / 3, 5 / 4, None, math.inf)


def test_runs_are_saved_skipped_and_reported(tmp_path, monkeypatch, capsys):
    only = {"parabola": workloads.Workload(parabola, first_rate=1e-4, seeds=2)}
    monkeypatch.setitem(workloads.WORKLOADS, "parabola", only["parabola"])
    monkeypatch.setitem(workloads.GROUPS, "set_aside", only)
    folder = f"--results={tmp_path}"
    flags = ["run", "--workloads", "set_aside", "--methods", "nadamw", "block", folder]
    assert cli.main(flags) == 0

    for method in ("nadamw", "block"):
        curves = Scores(tmp_path).get("parabola", method).curves
        assert curves.shape == (2, 20)
        np.testing.assert_allclose(curves.min(axis=1), LEAST_SQUARES, rtol=2e-3)
    # 400 steps at the rates that the search starts from cannot reach a slope of 2.
    assert Scores(tmp_path).get("parabola", "nadamw").rate >= 1e-2

    monkeypatch.delattr(Trainer, "__call__")
    assert cli.main(flags) == 0
    assert cli.main(["report", folder]) == 0
    out = capsys.readouterr().out
    assert "|block_adasecant|1.00" in out
    assert "|matrix_adasecant|–|" in out

    monkeypatch.setattr(Trainer, "__call__", lambda *_: [7.0], raising=False)
    again = ["run", "--workloads", "parabola", "--methods", "block", "--seeds=1", "--again", folder]
    assert cli.main(again) == 0
    assert Scores(tmp_path).get("parabola", "block").curves.tolist() == [[7.0]]
    assert Scores(tmp_path).get("parabola", "nadamw").curves.shape == (2, 20)


def test_fine_tuning_is_reported_over_the_best_adamw(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gpt2, "fine_tuning", parabola)
    assert cli.main(["distilgpt2", "--methods", "adamw", f"--results={tmp_path}"]) == 0
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()[2:]]
    ratios = {name: ratio for name, _, ratio in rows}
    assert ratios["block_adasecant"] == "–"
    assert float(ratios[gpt2.UNTRAINED]) > float(ratios["AdamW at 3e-05"]) > 1
    assert ratios["AdamW at 3e-04"] == "1.000"
    gpt2.forget_runs(tmp_path, ["adamw"])
    assert list(gpt2.saved_runs(tmp_path).entries) == [gpt2.UNTRAINED]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--methods", "adamm"], "adamm"),
        (["--seeds", "0"], "--seeds"),
        (["--workloads", "maxout", "--mnist", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_gets_one_line(flags, cause, tmp_path, capsys):
    assert cli.main(["run", *flags, f"--results={tmp_path}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_page_shows_the_saved_results():
    page = (cli.DOCS / cli.PAGE).read_text("utf-8")
    assert page == with_tables(page, report.tables(Scores(cli.RESULTS)))


@pytest.mark.slow
def test_the_page_is_rewritten_without_any_results(tmp_path):
    docs = shutil.copytree(cli.DOCS, tmp_path / "docs")
    assert cli.main(["page", f"--results={tmp_path}", f"--docs={docs}"]) == 0
    assert "|Muon, tuned|–|" in (docs / cli.PAGE).read_text("utf-8")
