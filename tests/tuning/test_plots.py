import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold

from optax_adasecant.tuning import (
    Choice,
    Integer,
    Linear,
    SelfTuningSVC,
    anneal,
    grid_search,
    plots,
    random_search,
)

pytestmark = pytest.mark.filterwarnings("error")

QUIET = {"progress": False, "random_state": 0}
RANGES = {"a": (0.01, 100), "b": (0.01, 100), "c": (0.1, 10)}
NOT_MATHS = r"_$\oops{$"


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def cost(params):
    return math.inf if params["a"] > 50 else sum(math.log(v / 2) ** 2 for v in params.values()) / 99


def drawn(ax, label):
    ax.figure.canvas.draw()
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def test_surface_marks_the_best_point_the_group_and_the_centre():
    result = grid_search(cost, RANGES, budget=343, **QUIET)
    ax = plots.plot_cost_surface(result, "c", "a")
    np.testing.assert_allclose(drawn(ax, "group"), result.points[list(result.group)][:, [2, 0]])
    for name in ("best", "centre"):
        point = result.space.point(getattr(result, name).params)
        np.testing.assert_allclose(drawn(ax, name), [point[[2, 0]]])
    image = ax.collections[0].get_array()
    assert image.min() == result.best.cost
    assert image.mask[-1].all()
    assert not image.mask[0].any()


def test_a_single_axis_is_drawn_against_cost():
    result = anneal(cost, {"a": (0.01, 100), "fixed": (2, 2)}, budget=40, **QUIET)
    for plot in (plots.plot_cost_surface, plots.plot_search_path):
        expected = [[math.log(result.best.params["a"]), result.best.cost]]
        np.testing.assert_allclose(drawn(plot(result), "best"), expected)


@pytest.mark.parametrize("plot", [plots.plot_cost_surface, plots.plot_search_path])
def test_other_ranges_are_drawn_in_their_own_values(plot):
    ranges = {
        "shift": Linear(-1, 4),
        "depth": Integer(1, 3),
        "kind": Choice([NOT_MATHS, math.tanh]),
        "width": Integer(4, 64, log=True),
    }

    def cost(p):
        return abs(p["shift"] - 3) + abs(p["depth"] - 2) + (p["kind"] == NOT_MATHS) + 1 / p["width"]

    result = grid_search(cost, ranges, **QUIET)
    ax = plot(result)
    np.testing.assert_allclose(drawn(ax, "best"), [[3, 2]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("shift", "depth")
    assert all(tick == round(tick) for tick in ax.get_yticks())
    ax = plot(result, "kind", "width")
    np.testing.assert_allclose(drawn(ax, "best"), [[ax.get_xticks()[1], ax.get_yticks()[-1]]])
    assert [label.get_text() for label in ax.get_xticklabels()] == [NOT_MATHS, "tanh"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["4", "8", "16", "32", "64"]


def test_only_annealing_has_a_path():
    ranges = {"a": (0.1, 10), NOT_MATHS: (0.1, 10)}
    annealed, sampled = (s(cost, ranges, budget=40, **QUIET) for s in (anneal, random_search))
    left, right = plots.plot_search_paths({NOT_MATHS: annealed, "random": sampled})
    np.testing.assert_allclose(drawn(left, "moves"), annealed.points[list(annealed.path)])
    np.testing.assert_allclose(drawn(right, "evaluated"), sampled.points)
    assert "moves" not in right.get_legend_handles_labels()[1]


def test_equal_class_weights_give_the_unweighted_accuracy():
    X, y = (part[50:130] for part in load_iris(return_X_y=True))
    cv = StratifiedKFold(shuffle=True, random_state=0)
    model = SelfTuningSVC(cv=cv, ranges={"C": (1, 1), "gamma": (1, 1)}).fit(X, y)
    weights, accuracies = plots.plot_class_weight(model, X, y, steps=5).lines[0].get_data()
    assert (weights[2], accuracies[2]) == pytest.approx((0.5, model.cv_accuracy_))
    assert accuracies[0] < accuracies[2] > accuracies[-1]


@pytest.mark.parametrize("columns", [[NOT_MATHS], [NOT_MATHS, "b"]])
def test_regression_of_a_frame(columns):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, len(columns))), columns=columns)
    y = X[NOT_MATHS]
    ax = plots.plot_regression({NOT_MATHS: LinearRegression().fit(X, y)}, X, y)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(*ax.lines[-1].get_data())
    assert ax.get_legend().get_texts()[0].get_text() == NOT_MATHS


def test_decision_surface_of_a_frame_with_string_labels():
    X = pd.DataFrame({NOT_MATHS: [-2, -1, 1, 2], "b": [0, 1, 0, 1]})
    y = ["z", "z", NOT_MATHS, NOT_MATHS]
    ax = plots.plot_decision_surface(LogisticRegression().fit(X, y), X, y)
    ax.figure.canvas.draw()
    regions = ax.collections[0].get_array()
    assert (regions[100, 0], regions[100, -1]) == (1, 0)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [NOT_MATHS, "z"]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="two features"):
        plots.plot_decision_surface(None, *load_iris(return_X_y=True))
    with pytest.raises(ValueError, match="axis must be one of"):
        plots.plot_cost_surface(anneal(cost, RANGES, budget=5, **QUIET), "z")
