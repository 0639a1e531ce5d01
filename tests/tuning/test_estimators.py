import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, datasets, model_selection
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from optax_adasecant.tuning import (
    Choice,
    Linear,
    PenalizedSVC,
    PenalizedSVR,
    SearchError,
    SelfTuningSVC,
    SelfTuningSVR,
    make_spiral,
    random_search,
)
from optax_adasecant.tuning._folds import Rows, balanced_subsets, draw_splits, draw_subset

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn.exceptions.ConvergenceWarning", "error::sklearn.exceptions.FitFailedWarning"
)

IRIS = datasets.load_iris(return_X_y=True)
# Versicolor and virginica overlap, so that a wrong fold or weight changes the accuracy.
OVERLAP = IRIS[0][50:130, :2], IRIS[1][50:130] - 1
POINT = {"C": (8.0, 8.0), "gamma": (2.0, 2.0)}
NEAR = {"C": (1, 100), "gamma": (0.1, 2)}
both = pytest.mark.parametrize("kind", [SelfTuningSVC, SelfTuningSVR])
both_methods = pytest.mark.parametrize("method", [SelfTuningSVC, PenalizedSVC])
KINDS = [SelfTuningSVC, SelfTuningSVR, PenalizedSVC, PenalizedSVR]


def quick(kind=SelfTuningSVC, **settings):
    return kind(**{"budget": 15, "cv": 3, "random_state": 0} | settings)


def fixed(kind=SelfTuningSVC, **settings):
    ranges = POINT | ({"epsilon": (0.1, 0.1)} if kind is SelfTuningSVR else {})
    return quick(kind, **{"budget": 1, "ranges": ranges, "scaling": "minmax"} | settings)


def published(**settings):
    return quick(PenalizedSVC, **settings)


def reference(**settings):
    return make_pipeline(MinMaxScaler((-1, 1)), SVC(C=8, gamma=2, **settings))


def sinc(rows, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (rows, 1))
    return X, np.sinc(X[:, 0]) + noise * rng.standard_normal(rows)


@parametrize_with_checks(
    [kind(budget=4, cv=2) for kind in KINDS],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "scikit-learn's own SVMs fail it too"
    },
)
@pytest.mark.filterwarnings("ignore:Classes .* have one row each")
def test_scikit_learn_conformance(estimator, check):
    # Some checks make their own copy without seeding it.
    check(clone(estimator).set_params(random_state=0))


@pytest.mark.parametrize("search", ["anneal", "grid", "coarse_to_fine", "random"])
@pytest.mark.parametrize(("kernel", "names"), [("rbf", ["C", "gamma"]), ("linear", ["C"])])
def test_learns_iris(search, kernel, names):
    model = published(search=search, kernel=kernel, budget=30).fit(*IRIS)
    assert list(model.best_params_) == names
    assert 0.9 < model.cv_accuracy_ <= 1
    assert model.score(*IRIS) > 0.93
    assert len(model.support_) < 40
    assert model.decision_function(IRIS[0]).shape == (150, 3)


def test_solves_the_noisy_spiral():
    model = published(budget=100, cv=5).fit(*make_spiral(noise=0.02, random_state=0))
    assert model.score(*make_spiral(noise=0.02, random_state=1)) > 0.95


@pytest.mark.parametrize("select", ["centre", "best"])
def test_reports_and_fits_the_selected_point(select):
    model = published(select=select, ranges={"C": (10, 11), "gamma": (0.2, 0.21)}).fit(*IRIS)
    assert model.search_result_.best.params != model.search_result_.centre.params
    chosen = getattr(model.search_result_, select)
    assert model.best_params_ == chosen.params == {"C": model.svm_.C, "gamma": model.svm_.gamma}
    assert (model.cv_accuracy_, model.cv_cost_) == (chosen.details["accuracy"], chosen.cost)
    assert model.cv_cost_ == pytest.approx(
        1 - model.cv_accuracy_ + np.sqrt(len(model.support_) / 150)
    )


@both_methods
@pytest.mark.parametrize("cv", ["loo", model_selection.KFold(4, shuffle=True, random_state=1)])
def test_features_are_scaled_inside_each_fold(cv, method):
    X, y = OVERLAP[0].copy(), OVERLAP[1]
    X[3] = 40  # an outlier, so that scaling before splitting would show
    splitter = cv
    if cv == "loo":
        copies = np.unique(X, axis=0, return_inverse=True)[1]
        splitter = model_selection.LeaveOneGroupOut().split(X, y, copies)
    expected = model_selection.cross_val_predict(reference(), X, y, cv=splitter)
    model = fixed(method, cv=cv).fit(X, y)
    assert model.cv_accuracy_ == pytest.approx(np.mean(expected == y))
    np.testing.assert_array_equal(model.support_, reference().fit(X, y)[-1].support_)


@pytest.mark.parametrize(("scaling", "steps"), [("auto", [StandardScaler()]), (None, [])])
def test_other_scalings(scaling, steps):
    expected = make_pipeline(*steps, SVC(C=8, gamma=2)).fit(*OVERLAP).decision_function(OVERLAP[0])
    actual = fixed(scaling=scaling).fit(*OVERLAP).decision_function(OVERLAP[0])
    np.testing.assert_allclose(actual, expected, atol=0.01)


@both_methods
def test_sample_weight_reaches_fitting_and_scoring(method):
    X, y = OVERLAP
    weights = np.random.default_rng(0).exponential(size=len(y))
    cv = model_selection.KFold(4, shuffle=True, random_state=0)
    params = {"svc__sample_weight": weights / weights.mean()}
    expected = model_selection.cross_val_predict(reference(), X, y, cv=cv, params=params) == y
    model = fixed(method, cv=cv).fit(X, y, sample_weight=1e6 * weights)
    assert model.cv_accuracy_ == pytest.approx(np.average(expected, weights=weights))
    assert model.cv_accuracy_ != pytest.approx(expected.mean())


@both
def test_rows_of_zero_weight_are_as_if_absent(kind):
    X, y = OVERLAP
    padded = np.r_[np.full((5, 2), 1e3), X], np.r_[[7] * 5, y]
    model = quick(kind).fit(*padded, sample_weight=np.r_[[0] * 5, np.ones(len(y))])
    expected = quick(kind).fit(X, y)
    assert model.best_params_ == expected.best_params_
    np.testing.assert_array_equal(model.support_, expected.support_ + 5)
    np.testing.assert_array_equal(model.support_vectors_, padded[0][model.support_])


@both
@pytest.mark.parametrize("cv", [4, "loo", model_selection.GroupKFold(4)])
def test_groups_stay_together(kind, cv):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(24, 6)), (4, 1)), np.tile(np.arange(24) % 2, 4)
    X += 1e-6 * rng.normal(size=X.shape)
    grouped = fixed(kind, cv=cv).fit(X, y, groups=np.tile([f"g{i}" for i in range(24)], 4))
    leaky = fixed(kind, cv=8).fit(X, y)
    assert leaky.search_result_.best.details["skill"] > 0.9
    assert grouped.search_result_.best.details["skill"] < 0.5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("cv", "groups"), [(5, None), ("loo", None), (5, np.arange(120))])
def test_identical_rows_stay_together(kind, cv, groups):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(40, 6)), (3, 1)), np.tile(np.arange(40) % 2, 3)
    assert fixed(kind, cv=cv).fit(X, y, groups=groups).search_result_.best.details["skill"] < 0.3


def test_copies_of_noise_are_not_learnable():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(150, 5)), (2, 1)), np.tile(rng.integers(2, size=150), 2)
    assert SelfTuningSVC(random_state=0).fit(X, y).cv_accuracy_ < 0.62


def test_every_copy_is_tested_once_and_apart_from_its_original():
    X = np.r_[np.arange(30.0), -0.0, [7] * 5, 8][:, None]
    y = np.arange(len(X)) % 2
    rows = Rows(X, y, np.ones(len(X)), None, np.arange(len(X)))
    splits = draw_splits(5, rows, len(X), stratify=True, rng=np.random.default_rng(0))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(X)))
    assert not any(np.isin(X[test], X[train]).any() for train, test in splits)


@pytest.mark.parametrize("groups", [None, np.arange(100) // 5])
def test_a_few_categories_are_not_held_out_whole(groups):
    X = np.random.default_rng(0).integers(2, size=(100, 3))
    assert SelfTuningSVC(random_state=0).fit(X, X.sum(axis=1) % 2, groups=groups).cv_accuracy_ == 1


def test_a_row_that_fills_half_the_data_is_in_every_fold():
    X, y = np.r_[np.zeros(50), np.arange(1, 51)][:, None], np.arange(100) % 2
    rows = Rows(X, y, np.ones(100), None, np.arange(100))
    splits = draw_splits(5, rows, 100, stratify=True, rng=np.random.default_rng(0))
    assert [(len(test), X[test].min()) for _, test in splits] == [(20, 0)] * 5


def test_a_row_that_all_groups_share_does_not_join_them():
    X, y = OVERLAP[0].copy(), OVERLAP[1]
    X[:4] = 0
    rows = Rows(X, y, np.ones(80), np.arange(80) % 4, np.arange(80))
    splits = draw_splits("loo", rows, 80, stratify=True, rng=np.random.default_rng(0))
    assert [set(test % 4) for _, test in splits] == [{0}, {1}, {2}, {3}]


class Spy(model_selection.GroupKFold):
    """Keeps the groups of every split, also when it is copied."""

    seen: ClassVar = []

    def split(self, X, y=None, groups=None):
        self.seen.append(groups)
        return super().split(X, y, groups)


@both
@config_context(enable_metadata_routing=True)
def test_groups_are_routed_to_the_splitter(kind):
    groups = np.arange(150) % 6
    Spy.seen.clear()
    make_pipeline(StandardScaler(), fixed(kind, cv=Spy(3))).fit(*IRIS, groups=groups)
    renamed = fixed(kind, cv=Spy(3).set_split_request(groups="site"))
    make_pipeline(renamed).fit(*IRIS, site=groups)
    make_pipeline(fixed(kind, cv=Spy(3)).set_fit_request(groups="lab")).fit(*IRIS, lab=groups)
    np.testing.assert_array_equal(Spy.seen, [groups] * 3)

    Spy.seen.clear()
    outer = {"cv": model_selection.GroupKFold(2), "params": {"groups": groups}}
    model_selection.cross_validate(fixed(kind, cv=Spy(3)), *IRIS, **outer, error_score="raise")
    assert [len(set(seen)) for seen in Spy.seen] == [3, 3]


@config_context(enable_metadata_routing=True)
def test_groups_are_asked_for_only_where_they_are_used():
    def asks(model):
        return bool(model.get_metadata_routing().consumes("fit", ["groups"]))

    assert asks(SelfTuningSVC())
    assert not asks(SelfTuningSVC().set_fit_request(groups=False))
    assert not asks(SelfTuningSVC(cv=model_selection.KFold()))


def test_grouped_folds_are_stratified():
    """Before scikit-learn 1.8, a shuffled StratifiedGroupKFold lost the stratification."""
    groups = np.arange(100) // 4
    y = (groups % 5 == 0).astype(int)
    rows = Rows(y[:, None], y, np.ones(100), groups, np.arange(100))
    for seed in range(5):
        splits = draw_splits(5, rows, 100, stratify=True, rng=np.random.default_rng(seed))
        assert [y[test].sum() for _, test in splits] == [4] * 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_seeded_fit_leaves_the_global_generator_alone(kind):
    before = pickle.dumps(np.random.get_state())
    cv = model_selection.ShuffleSplit(2)
    quick(kind, cv=cv, budget=3, ranges=NEAR).fit(*IRIS)
    assert pickle.dumps(np.random.get_state()) == before


def test_given_splits_keep_their_row_numbers_when_rows_are_left_out():
    X, y = OVERLAP
    folds = np.arange(len(y)) % 3
    weights = np.arange(len(y)) >= 10
    expected = fixed(cv=model_selection.PredefinedSplit(folds[10:])).fit(X[10:], y[10:])
    splitter = model_selection.PredefinedSplit(folds)
    for cv in (splitter, splitter.split()):
        assert fixed(cv=cv).fit(X, y, sample_weight=weights).cv_cost_ == expected.cv_cost_


def test_redrawn_folds_make_the_cost_noisy():
    for redraw in (False, True):
        costs = fixed(budget=6, redraw_folds=redraw).fit(*OVERLAP).search_result_.costs
        assert (np.ptp(costs) > 0) == redraw


@both
def test_same_result_at_any_n_jobs(kind):
    cv = model_selection.KFold(3, shuffle=True)
    one, two = (quick(kind, cv=cv, n_jobs=n).fit(*IRIS) for n in (1, 2))
    assert one.search_result_.evaluations == two.search_result_.evaluations
    np.testing.assert_array_equal(one.predict(IRIS[0]), two.predict(IRIS[0]))
    assert cv.random_state is None


def test_frames_strings_pipelines_and_pickles():
    X = pd.DataFrame(IRIS[0], columns=list("abcd"), index=np.arange(150)[::-1])
    y = pd.Series(np.array(["setosa", "versicolor", "virginica"])[IRIS[1]], index=X.index)
    pipeline = make_pipeline(StandardScaler(), quick(ranges=NEAR, budget=5))
    assert np.mean(model_selection.cross_val_predict(pipeline, X, y, cv=3) == y) > 0.9
    model = pickle.loads(pickle.dumps(quick().fit(X, y)))
    np.testing.assert_array_equal(
        model.predict(X), model.classes_[quick().fit(*IRIS).predict(IRIS[0])]
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[list("dcba")])


def test_balanced_weights_are_the_other_class_share():
    X, y = OVERLAP  # 50 and 30 rows
    expected = reference(class_weight={0: 30 / 80, 1: 50 / 80}).fit(X, y).decision_function(X)
    balanced = fixed(class_weight="balanced")
    searched = fixed(class_weight="search", ranges=POINT | {"weight_ratio": (5 / 3, 5 / 3)})
    for model in (balanced, searched):
        np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=0.01)


def test_balanced_weights_for_three_classes_are_normalized_inverse_frequencies():
    X, y = IRIS[0][25:], IRIS[1][25:]
    expected = reference(class_weight={0: 0.5, 1: 0.25, 2: 0.25}).fit(X, y).decision_function(X)
    actual = fixed(class_weight="balanced").fit(X, y).decision_function(X)
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize(("method", "budget"), [(SelfTuningSVC, None), (PenalizedSVC, 60)])
@pytest.mark.parametrize("class_weight", [None, "balanced", "search"])
def test_a_constant_does_not_win_on_a_rare_class(class_weight, method, budget):
    X, y = datasets.make_classification(
        2000, 10, weights=[0.9], flip_y=0.05, class_sep=0.8, random_state=1
    )
    model = quick(method, budget=budget, class_weight=class_weight)
    model.fit(X[:300], y[:300])
    assert balanced_accuracy_score(y[300:], model.predict(X[300:])) > 0.65


@pytest.mark.parametrize("class_weight", ["balanced", "search"])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_rare_class_is_found_as_well_as_by_an_untuned_balanced_svc(class_weight, seed):
    X, y = datasets.make_classification(
        5600, 10, n_informative=5, weights=[0.98], random_state=seed
    )
    untuned = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    ours, theirs = (
        balanced_accuracy_score(y[600:], model.fit(X[:600], y[:600]).predict(X[600:]))
        for model in (SelfTuningSVC(class_weight=class_weight, random_state=0), untuned)
    )
    assert ours >= theirs


@both_methods
def test_balanced_weights_reach_the_error_but_not_the_accuracy(method):
    X, y = OVERLAP
    cv = model_selection.StratifiedKFold(5)
    peer = reference(class_weight={0: 30 / 80, 1: 50 / 80})
    held_out = model_selection.cross_val_predict(peer, X, y, cv=cv)
    model = fixed(method, class_weight="balanced", cv=cv).fit(X, y)
    error = model.search_result_.best.details["error"]
    assert 1 - error == pytest.approx(balanced_accuracy_score(y, held_out))
    assert 1 - error != model.cv_accuracy_ == pytest.approx(np.mean(held_out == y))


def test_the_weight_search_starts_at_the_balanced_ratio():
    X, y = IRIS[0][48:], IRIS[1][48:] > 0
    model = quick(class_weight="search", budget=1).fit(X, y)
    assert model.best_params_["weight_ratio"] == pytest.approx(2 / 100)


def test_a_ratio_found_on_balanced_subsets_is_relative_to_balance():
    X, y = OVERLAP
    ranges = POINT | {"weight_ratio": (2, 2)}
    model = fixed(class_weight="search", balanced_subsets=True, max_subsets=1, ranges=ranges)
    expected = reference(class_weight={0: 1 / 3 * 30 / 50, 1: 2 / 3}).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=0.01)


def test_a_constant_does_not_win_on_a_noisy_regression():
    X, y = sinc(200, noise=0.45, seed=0)
    model = quick(PenalizedSVR, budget=120).fit(X, y)
    X_new, clean = sinc(500, noise=0, seed=1)
    assert model.score(X_new, clean) > 0.5

    def unguarded(evaluation):
        return evaluation.details["error"] + np.sqrt(evaluation.details["n_support"] / 200)

    # The test is a fair one: without the guard, the chosen model would lose to a constant's 1.
    assert unguarded(model.search_result_.best) > 1


def test_regression_does_not_depend_on_units():
    X, y = sinc(100, noise=0.05, seed=0)
    model = quick(SelfTuningSVR, budget=None).fit(X, y)
    assert list(model.best_params_) == ["C", "gamma", "epsilon"]
    assert model.score(*sinc(200, noise=0.05, seed=1)) > 0.8
    rescaled = fixed(SelfTuningSVR).fit(1e-20 * X, 1e6 * y + 5e6).predict(1e-20 * X)
    expected = fixed(SelfTuningSVR).fit(X, y).predict(X)
    np.testing.assert_allclose(rescaled / 1e6 - 5, expected, atol=0.01)


def test_cv_r2_is_the_weighted_r2_of_held_out_predictions():
    X, y = sinc(60, noise=0.2, seed=0)
    cv = model_selection.KFold(3)
    weights = np.tile([0.5, 1.5], 30)
    params = {"sample_weight": weights}
    held_out = model_selection.cross_val_predict(fixed(SelfTuningSVR), X, y, cv=cv, params=params)
    model = fixed(SelfTuningSVR, cv=cv).fit(X, y, **params)
    assert model.cv_r2_ == pytest.approx(r2_score(y, held_out, **params))


def test_a_constant_target():
    X = OVERLAP[0]
    np.testing.assert_allclose(quick(SelfTuningSVR).fit(X, np.full(80, 0.1)).predict(X), 0.1)


@both
def test_a_constant_column_is_ignored_even_if_it_changes_later(kind):
    X, y = OVERLAP
    model = fixed(kind).fit(np.c_[X, np.tile([0.3, 0.1 + 0.2], 40)], y)
    expected = fixed(kind).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(np.c_[X, np.full(80, 1e6)]), expected, atol=1e-6)


@pytest.mark.parametrize("size", [45, 0.3])
def test_tunes_on_a_subset_and_fits_all_rows(size):
    model = fixed(PenalizedSVC, tuning_size=size).fit(*IRIS)
    n_support = model.search_result_.best.details["n_support"]
    assert model.cv_cost_ == pytest.approx(1 - model.cv_accuracy_ + np.sqrt(n_support / 45))
    np.testing.assert_array_equal(model.support_, fixed().fit(*IRIS).support_)


def test_a_subset_is_proportional_but_keeps_rare_classes():
    y = np.repeat([0, 1, 2], [750, 250, 3])
    counts = np.bincount(y[draw_subset(y, 103, np.random.default_rng(0))])
    assert counts.tolist() == [75, 25, 3]


def test_balanced_subsets_take_the_median():
    X, y = IRIS[0][44:58], IRIS[1][44:58]  # 6 and 8 rows, as in the paper's retinal data
    model = published(balanced_subsets=True, budget=4, cv=2, ranges=NEAR).fit(X, y)
    assert len(model.subset_results_) == 28
    centres = [result.centre for result in model.subset_results_]
    for name, value in model.best_params_.items():
        assert np.log(value) == pytest.approx(np.median([np.log(c.params[name]) for c in centres]))
    assert model.subset_accuracy_ == pytest.approx(
        np.mean([c.details["accuracy"] for c in centres])
    )
    assert model.cv_accuracy_ > 0.9
    assert model.score(X, y) == 1


def test_balanced_subsets_under_the_default_method():
    X, y = IRIS[0][46:55], IRIS[1][46:55]
    model = quick(balanced_subsets=True, budget=3).fit(X, y)
    assert (len(model.subset_results_), model.cv_accuracy_, model.score(X, y)) == (5, 1, 1)


def test_many_balanced_subsets_are_sampled():
    y = np.repeat([0, 1], [4, 60])
    subsets = balanced_subsets(y, 100, np.random.default_rng(0))
    assert len({tuple(subset) for subset in subsets}) == 100
    assert all(np.bincount(y[subset]).tolist() == [4, 4] for subset in subsets)


@pytest.mark.filterwarnings("error")
def test_classes_smaller_than_the_number_of_folds():
    for rows in (slice(47, 70), slice(47, 53)):
        X, y = IRIS[0][rows], IRIS[1][rows]
        assert quick(cv=10, ranges=NEAR, budget=3).fit(X, y).cv_accuracy_ == 1
    with pytest.warns(UserWarning, match=r"Classes \[0\] have one row"):
        assert fixed().fit(IRIS[0][49:70], IRIS[1][49:70]).cv_accuracy_ == pytest.approx(20 / 21)


def test_points_where_the_solver_stalls_fail():
    result = quick(kernel="linear", search="grid", budget=8).fit(*OVERLAP).search_result_
    largest = max(result.evaluations, key=lambda evaluation: evaluation.params["C"])
    assert "max_iter=10000" in largest.failure
    with pytest.raises(SearchError, match="did not converge within max_iter=1"):
        quick(max_iter=1).fit(*OVERLAP)


@pytest.mark.parametrize("subsets", [False, True])
def test_ctrl_c_leaves_a_fitted_model(subsets):
    def impatient(cost, ranges, **options):
        calls = []

        def interrupting(params):
            calls.append(params)
            if len(calls) > 5:
                raise KeyboardInterrupt
            return cost(params)

        return random_search(interrupting, ranges, **options)

    with pytest.warns(UserWarning, match="interrupted"):
        model = quick(search=impatient, ranges=NEAR, balanced_subsets=subsets).fit(*OVERLAP)
    assert len(model.search_result_.evaluations) == 5
    assert model.best_params_ == pytest.approx(model.search_result_.best.params)
    assert model.score(*OVERLAP) > 0.65


def test_ctrl_c_in_the_final_fit_keeps_the_search():
    class Interrupted(SelfTuningSVC):
        def _final_model(self, *arguments):
            raise KeyboardInterrupt

    model = quick(Interrupted, tuning_size=60)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*IRIS)
    assert len(model.search_result_.evaluations) == 15
    with pytest.raises(NotFittedError):
        model.predict(IRIS[0])


def test_time_budget_and_progress_reach_the_search(capsys):
    model = quick(time_budget=1e-9, progress=True, ranges=NEAR).fit(*IRIS)
    assert model.search_result_.stop_reason == "time_budget"
    assert "1/15" in capsys.readouterr().err


def test_a_failed_fit_changes_nothing():
    model = fixed(max_iter=1)
    with pytest.raises(SearchError):
        model.fit(*IRIS)
    with pytest.raises(NotFittedError):
        model.predict(IRIS[0])
    expected = model.set_params(max_iter=None).fit(*IRIS).predict(IRIS[0])
    with pytest.raises(SearchError):
        model.set_params(max_iter=1).fit(OVERLAP[0], OVERLAP[1] + 10)
    np.testing.assert_array_equal(model.predict(IRIS[0]), expected)


def test_a_refit_forgets_earlier_subsets():
    model = fixed(balanced_subsets=True).fit(*IRIS)
    assert not hasattr(model.set_params(balanced_subsets=False).fit(*IRIS), "subset_results_")


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({"kernel": "poly"}, {}, "kernel"),
        ({"search": "tpe"}, {}, "search"),
        ({"cv": 1}, {}, "cv"),
        ({"cv": "5"}, {}, "cv"),
        ({"cv": [([0, 999], [1])]}, {}, "150 rows"),
        ({"cv": model_selection.GroupKFold()}, {}, "groups"),
        ({"budget": 0}, {}, "budget"),
        ({"kind": PenalizedSVC, "complexity_weight": -1}, {}, "complexity_weight"),
        ({"tuning_size": 1.5}, {}, "tuning_size"),
        ({"tuning_size": 4}, {}, "tuning_size"),
        ({"ranges": {"c": (1, 2)}}, {}, "ranges.*'c'"),
        ({"kind": PenalizedSVC, "complexity_exponent": 0}, {}, "complexity_exponent"),
        ({"select": "sparse"}, {}, "select"),
        ({"random_state": "0"}, {}, "random_state"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"ranges": []}, {}, "ranges"),
        ({"ranges": {"C": Linear(0, 1)}}, {}, "ranges.*'C'.*positive"),
        ({"ranges": {"gamma": Choice([1, "scale"])}}, {}, "ranges.*'gamma'.*'scale'"),
        ({"class_weight": "search"}, {}, "two classes"),
        ({"class_weight": {"0": 2}}, {}, "label in class_weight"),
        ({}, {"X": np.where(IRIS[0] > 7, np.nan, IRIS[0])}, "X contains NaN"),
        ({}, {"y": np.where(IRIS[1], IRIS[1], np.nan)}, "y contains NaN"),
        ({}, {"y": ["a", "b", None] * 50}, "y has a missing value in row 2"),
        ({}, {"y": pd.Series(["a", pd.NA, "b"] * 50, dtype="string")}, "missing value in row 1"),
        ({}, {"groups": ["a", "b", None] * 50}, "groups has a missing value"),
        ({}, {"y": np.zeros(150)}, "one class"),
        ({}, {"sample_weight": -np.ones(150)}, "negative"),
        ({}, {"groups": [1, 2]}, "groups must have shape"),
        ({}, {"groups": np.zeros(150)}, "2 groups"),
    ],
)
def test_bad_input_is_named(settings, data, cause):
    with pytest.raises(ValueError, match=cause):
        quick(**settings).fit(**{"X": IRIS[0], "y": IRIS[1]} | data)
