"""The benchmark's parts, and the published Wisconsin figures."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from benchmarks.tuning import experiments, report, runner
from benchmarks.tuning.datasets import read_wisconsin
from benchmarks.tuning.peers import grid_search_cv
from optax_adasecant.tuning import SelfTuningSVC

SAMPLE = "11,1,2,3,4,5,6,7,8,9,2\n12,1,1,1,1,1,?,1,1,1,2\n13,10,9,8,7,6,5,4,3,2,4\n"


@pytest.fixture
def wisconsin():
    if not (path := os.environ.get("ADASECANT_WISCONSIN_FILE")):
        pytest.skip("set ADASECANT_WISCONSIN_FILE to UCI's breast-cancer-wisconsin.data")
    return read_wisconsin(Path(path))


@pytest.mark.parametrize(
    ("class_weight", "accuracy", "n_support"), [(None, 0.96, 56), ("balanced", 0.963, 54)]
)
def test_wisconsin_figures(wisconsin, class_weight, accuracy, n_support):
    model = SelfTuningSVC(cv=10, class_weight=class_weight, random_state=0).fit(*wisconsin)
    assert len(model.search_result_.evaluations) == 440
    assert model.cv_accuracy_ >= accuracy
    assert len(model.support_) <= n_support
    assert model.cv_cost_ <= 0.315


def test_wisconsin_at_a_fixed_point(wisconsin):
    ranges = {"C": np.exp([5, 5]), "gamma": np.exp([-5, -5])}
    model = SelfTuningSVC(cv=10, budget=1, ranges=ranges, random_state=0).fit(*wisconsin)
    assert len(wisconsin[1]) == 683
    assert round(model.cv_accuracy_ * 683) >= 657
    assert abs(len(model.support_) - 52) <= 1


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        SAMPLE.replace("11,", '"1,000,025",'),
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace(",", ";").replace("\n", ";\n;;;\n"),
        SAMPLE.replace(",", "\t").replace("?", ""),
        "Exported 2024\n\nid,a,b,c,d,e,f,g,h,i,class\n" + SAMPLE.replace(",9,", ', "9" ,'),
    ],
)
def test_reads_the_file_however_it_was_saved(tmp_path, text):
    (tmp_path / "data").write_bytes(text.encode())
    X, y = read_wisconsin(tmp_path / "data")
    assert X.tolist() == [list(range(1, 10)), list(range(10, 1, -1))]
    assert y.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no complete rows"),
        (SAMPLE + "14,1,2\n", "line 4: expected an id"),
        (SAMPLE.replace("9,2\n", "9,3\n"), "line 1: the class"),
        (SAMPLE.replace("10,", "99,"), "line 3: features"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "data").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_wisconsin(tmp_path / "data")


def test_runs_are_saved_as_they_end_and_not_repeated(tmp_path):
    path, plan, calls = tmp_path / "runs.json", {"seed": range(3)}, []

    def run(seed):
        calls.append(seed)
        if calls == [0, 1]:
            raise KeyboardInterrupt
        return {"score": 10 * seed}

    with pytest.raises(KeyboardInterrupt):
        runner.run_plan(run, plan, path)
    runner.run_plan(run, plan, path)
    assert calls == [0, 1, 1, 2]
    assert runner.load(path) == [{"seed": seed, "score": 10 * seed} for seed in range(3)]


@pytest.mark.parametrize(
    ("names", "budget"),
    [(["C", "gamma"], 440), (["C", "gamma"], 216), (["C", "gamma", "epsilon"], 216)],
)
def test_the_grid_gets_an_equal_budget(names, budget):
    assert len(ParameterGrid(grid_search_cv(None, names, budget, cv=5).param_grid)) == budget


@pytest.mark.parametrize("method", [experiments.GRID, "TPE"])
def test_peers_learn(method):
    record = experiments.comparison(None, dataset="wine", method=method, seed=0, budget=16)
    assert record["score"] > 0.9


def test_spread():
    assert report.spread([{"C": np.e**3, "g": 1}, {"g": np.e**8, "C": np.e**-3}]) == pytest.approx(
        5
    )


@pytest.mark.parametrize("name", runner.PLANS)
def test_the_docs_show_the_saved_runs(name):
    page = (Path(__file__).parents[2] / "docs/tuning-results.md").read_text(encoding="utf-8")
    tables = report.tables(name, runner.RESULTS)
    assert tables
    for table in tables:
        assert table in page
