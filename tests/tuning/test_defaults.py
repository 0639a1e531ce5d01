"""The default search."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

from optax_adasecant.tuning import (
    Choice,
    Evaluation,
    Linear,
    PenalizedSVC,
    SelfTuningSVC,
    SelfTuningSVR,
    _stages,
    _validation,
    make_spiral,
)
from optax_adasecant.tuning._folds import thinned
from optax_adasecant.tuning._losses import brier_losses, pairwise_outcomes, sparsest

pytestmark = pytest.mark.filterwarnings("error")

IRIS = datasets.load_iris(return_X_y=True)
MOONS = datasets.make_moons(900, noise=0.25, random_state=0)


@pytest.mark.parametrize(
    ("kind", "peer", "data"),
    [
        (SelfTuningSVR, SVR, datasets.make_friedman1(2200, noise=1, random_state=0)),
        (SelfTuningSVR, SVR, datasets.make_regression(2200, 8, noise=30, random_state=0)),
        (SelfTuningSVC, SVC, datasets.make_classification(2200, n_informative=6, random_state=0)),
    ],
    ids=["friedman", "linear", "classes"],
)
def test_as_accurate_as_a_grid(kind, peer, data):
    X, y = scale(data[0]), data[1] if peer is SVC else scale(data[1])
    grid = GridSearchCV(peer(), {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.01, 0.1, 1]})
    ours, theirs = (
        model.fit(X[:200], y[:200]).score(X[200:], y[200:])
        for model in (kind(random_state=0), grid)
    )
    assert ours >= theirs - 0.01


def test_finds_fine_structure_in_any_units():
    (X, y), (X_new, y_new) = (make_spiral(noise=0.02, random_state=seed) for seed in (0, 1))
    model = SelfTuningSVC(scaling=None, random_state=0).fit(1e3 + 50 * X, y)
    assert model.score(1e3 + 50 * X_new, y_new) > 0.95


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_short_search_fits_the_sparsest_of_its_best_points(kernel):
    model = SelfTuningSVC(kernel=kernel, random_state=0).fit(*IRIS)
    result = model.search_result_
    chosen = next(e for e in (*result.evaluations, result.centre) if e.params == model.best_params_)
    assert len(result.evaluations) <= 50
    assert not chosen.details["dropped"]
    assert model.cv_cost_ <= result.best.cost + 0.001
    assert chosen.details["n_support"] <= result.best.details["n_support"]
    assert model.cv_accuracy_ > 0.94


@pytest.mark.parametrize(("cv", "fits"), [(5, 1), (KFold(5), 3)])
def test_a_bad_point_is_dropped_early(fitted_sizes, cv, fits):
    # The second point's kernel is ten times as wide as the first's, and so nearly linear.
    model = SelfTuningSVC(cv=cv, budget=2, ranges={"C": (1, 1)}, random_state=0)
    model.fit(*datasets.make_circles(900, noise=0.05, random_state=0))
    assert model.search_result_.evaluations[1].details["dropped"]
    assert len(fitted_sizes) == 5 + fits + 1


def test_sparsity_is_taken_only_where_costs_cannot_be_told_apart():
    def choice(standard_error, *points):
        details = {"standard_error": standard_error, "slow": False}
        return sparsest(
            Evaluation({}, cost, details | {"n_support": n} | dict.fromkeys(flags, True))
            for cost, n, *flags in points
        ).details["n_support"]

    points = (0.1, 90), (0.1008, 60), (0.102, 10), (np.inf, 1)
    assert choice(0.05, *points) == 60
    assert choice(0.0005, *points) == 90
    assert choice(0.05, *points, (0.1, 5, "dropped"), (0.1, 6, "slow")) == 60


def test_brier_loss_ignores_the_scale_of_the_margins():
    margins, weights = np.repeat([1.0, -1.0], [80, 20]), np.ones(100)
    # The best probability for a row that is right four times in five is 0.8.
    assert brier_losses(margins, weights).mean() == pytest.approx(0.8 * 0.2, abs=0.001)
    np.testing.assert_allclose(
        brier_losses(1e-6 * margins, weights), brier_losses(margins, weights)
    )
    assert brier_losses(np.zeros(100), weights).mean() == 0.25


@pytest.mark.parametrize("labels", [[1, 3], [0, 2, 3, 4]])
def test_votes_and_margins_agree_with_libsvm(labels):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.choice(labels, 400)
    svm = SVC(C=100, decision_function_shape="ovo").fit(X[:100], y[:100])
    y[-1] = 5
    winners, margins = pairwise_outcomes(svm.decision_function(X), svm.classes_, y)
    np.testing.assert_array_equal(winners, svm.predict(X))
    assert np.all((winners == y)[margins > 0])
    assert np.mean((margins > 0) == (winners == y)) > 0.95
    assert margins[-1] == -1


@pytest.mark.parametrize("kind", [SelfTuningSVC, SelfTuningSVR])
def test_kept_distances_give_libsvms_own_cost(kind, monkeypatch):
    model = kind(budget=1, random_state=0)
    kept = model.fit(*MOONS).cv_cost_
    monkeypatch.setattr(_validation, "MAX_KEPT_DISTANCES", 0)
    assert kept != model.fit(*MOONS).cv_cost_ == pytest.approx(kept, rel=0.002)


def test_lowers_c_until_the_solver_converges():
    model = SelfTuningSVC(kernel="linear", scaling=None, max_iter=500, random_state=0)
    model.fit(5 * MOONS[0][:100], MOONS[1][:100])
    assert model.search_result_.evaluations[0].failure
    assert model.cv_accuracy_ > 0.75


@pytest.mark.parametrize("budget", [1, 7, 45])
def test_a_budget_is_the_number_of_points(budget):
    model = SelfTuningSVC(budget=budget, cv=2, random_state=0).fit(*IRIS)
    assert len(model.search_result_.evaluations) == budget


@pytest.mark.parametrize(
    ("settings", "weight", "exponent"),
    [
        ({"complexity_weight": 2}, 2, 0.5),
        ({"complexity_weight": 0}, 0, 0.5),
        ({"complexity_exponent": 1}, 1, 1),
    ],
)
def test_the_penalty_has_its_weight_and_exponent(settings, weight, exponent):
    model = PenalizedSVC(budget=15, cv=3, random_state=0, **settings).fit(*IRIS)
    penalty = weight * (len(model.support_) / 150) ** exponent
    assert model.cv_cost_ == pytest.approx(1 - model.cv_accuracy_ + penalty)


def test_other_kinds_of_range():
    ranges = {"C": Choice([1, 10]), "gamma": (0.1, 1), "epsilon": Linear(0, 0.3)}
    model = SelfTuningSVR(ranges=ranges, budget=8, cv=2, random_state=0).fit(*IRIS)
    assert model.best_params_["C"] in (1, 10)
    assert model.cv_r2_ > 0.9


@pytest.fixture
def fitted_sizes(monkeypatch):
    """Shrinks the stages, and records the number of rows in every fit."""
    sizes, fit = [], SVC.fit
    monkeypatch.setattr(_stages, "STAGES", (30, 120, 400))
    monkeypatch.setattr(
        SVC, "fit", lambda svm, X, *rest: sizes.append(len(X)) or fit(svm, X, *rest)
    )
    return sizes


def test_the_search_grows_while_that_pays(fitted_sizes):
    X, y = make_spiral(450, noise=0.02, random_state=0)
    model = SelfTuningSVC(random_state=0).fit(X, y)
    assert list(dict.fromkeys(fitted_sizes)) == [30, 120, 400, 900]
    assert model.score(*make_spiral(noise=0.02, random_state=1)) > 0.95


@pytest.mark.parametrize("cv", [5, PredefinedSplit(np.arange(900) % 3)])
def test_the_search_stops_growing_once_the_point_holds(fitted_sizes, cv):
    SelfTuningSVC(cv=cv, random_state=0).fit(*datasets.make_blobs(900, centers=2, random_state=1))
    assert set(fitted_sizes) == {30, 120, 900}


@pytest.mark.parametrize(
    ("settings", "size"),
    [({"budget": 3}, 720), ({"tuning_size": 200}, 160), ({"time_budget": 1e-9}, 30)],
)
def test_these_settings_search_in_one_stage(fitted_sizes, settings, size):
    SelfTuningSVC(random_state=0, **settings).fit(*datasets.make_blobs(900, random_state=1))
    assert set(fitted_sizes) == {size, 900}


def failing_in_the_second_stage(monkeypatch, error):
    def fit(svm, X, *rest, usual=SVC.fit):
        if len(X) == 120:
            raise error
        return usual(svm, X, *rest)

    monkeypatch.setattr(SVC, "fit", fit)
    return SelfTuningSVC(random_state=0)


def test_ctrl_c_in_a_later_stage_keeps_the_one_before(fitted_sizes, monkeypatch):
    model = failing_in_the_second_stage(monkeypatch, KeyboardInterrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        assert model.fit(*MOONS).score(*MOONS) > 0.8


def test_a_later_stage_that_fails_is_reported(fitted_sizes, monkeypatch):
    model = failing_in_the_second_stage(monkeypatch, MemoryError)
    with pytest.warns(FitFailedWarning, match="(?s)failed on 120 rows.*Traceback.*MemoryError"):
        assert model.fit(*MOONS).score(*MOONS) > 0.8


def test_thinning_keeps_the_sides_apart_and_a_rare_class_in():
    y = (np.arange(3000) % 500 == 0).astype(int)
    train, test = thinned(
        (np.arange(2000), np.arange(2000, 3000)), y, 100, np.random.default_rng(0)
    )
    assert (len(train), len(test), y[train].sum(), y[test].sum()) == (100, 50, 4, 2)
    assert train.max() < 2000 <= test.min()
