"""The benchmark's parts, and the published Wisconsin figures."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.results import with_tables
from benchmarks.tuning import experiments, report
from benchmarks.tuning.datasets import DATASETS, read_wisconsin
from benchmarks.tuning.peers import tpe_search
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
    model = SelfTuningSVC(complexity_weight=1, cv=10, class_weight=class_weight, random_state=0)
    model.fit(*wisconsin)
    assert len(model.search_result_.evaluations) == 440
    assert model.cv_accuracy_ >= accuracy
    assert len(model.support_) <= n_support
    assert model.cv_cost_ <= 0.315


def test_wisconsin_at_a_fixed_point(wisconsin):
    ranges = {"C": np.exp([5, 5]), "gamma": np.exp([-5, -5])}
    model = SelfTuningSVC(complexity_weight=1, cv=10, budget=1, ranges=ranges, random_state=0)
    model.fit(*wisconsin)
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


@pytest.mark.parametrize("method", experiments.METHODS.values(), ids=experiments.METHODS)
def test_every_method_learns(method):
    assert experiments.compare(method, DATASETS["wine"], 0, None)["score"] > 0.9


def test_tpe_minimizes():
    result = tpe_search(lambda p: abs(p["x"] - 3), {"x": (0.1, 100)}, budget=40, random_state=0)
    assert result.best.cost < 0.5


def test_spread():
    assert report.spread([[3, 0], [-3, 8]]) == pytest.approx(5)


def test_the_page_shows_every_run():
    for name, runs in experiments.EXPERIMENTS.items():
        assert experiments.saved(name, experiments.RESULTS).keys() == runs.keys()
    page = (Path(__file__).parents[2] / "docs/results/tuning.md").read_text(encoding="utf-8")
    assert page == with_tables(page, report.tables(experiments.RESULTS))
