"""Estimators that earlier releases pickled.

Each file in `stored/` holds an estimator, beside its data and what the release that fitted it said
of it. The file's name ends in that release, or in its format's number. Never write one again.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from optax_adasecant.tuning import PenalizedSVC, PenalizedSVR, SelfTuningSVC

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FILES = sorted((Path(__file__).parent / "stored").glob("*.pickle"))


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def stored(request):
    return pickle.loads(request.param.read_bytes())


def assert_predicts_as_stored(model, stored, tolerance):
    X = stored["X"]
    if "decisions" in stored:
        np.testing.assert_array_equal(model.predict(X), stored["predictions"])
        np.testing.assert_allclose(model.decision_function(X), stored["decisions"], atol=tolerance)
    else:
        np.testing.assert_allclose(model.predict(X), stored["predictions"], atol=tolerance)


def test_predicts_the_same_also_when_pickled_again(stored):
    for model in (stored["model"], pickle.loads(pickle.dumps(stored["model"]))):
        assert_predicts_as_stored(model, stored, 1e-9)


def test_settings_and_search_are_whole(stored):
    model = stored["model"]
    result = model.search_result_
    # The penalty's two settings were None where they did not apply, or had their defaults.
    settings = {
        name: value
        for name, value in stored["params"].items()
        if value is not None or not name.startswith("complexity_")
    }
    assert settings.items() <= model.get_params().items()
    assert isinstance(model, PenalizedSVC | PenalizedSVR) == ("complexity_weight" in settings)
    assert "random_state=0" in repr(model)
    assert repr(result) == stored["repr"]
    np.testing.assert_allclose(result.points, stored["points"])
    np.testing.assert_allclose(result.space.origin, 0)
    assert result.space.params(result.points[0]) == pytest.approx(result.evaluations[0].params)
    measure = "cv_accuracy_" if "decisions" in stored else "cv_r2_"
    tried = [result.centre, *result.evaluations]
    chosen = next(each for each in tried if each.params == model.best_params_)
    assert getattr(model, measure) == pytest.approx(1 - chosen.details["error"])
    for name, value in stored.get("attributes", {}).items():
        np.testing.assert_equal(getattr(model, name), value)


def test_a_refit_and_a_clone_repeat_the_search(stored):
    X, y, chosen = stored["X"], stored["y"], stored["model"].best_params_
    if class_weight := stored["params"].get("class_weight"):
        # Those releases scored without the class weights, so a new estimator is the reference.
        new = SelfTuningSVC(class_weight=class_weight, random_state=0).fit(X, y)
        chosen = new.best_params_
        stored |= {"predictions": new.predict(X), "decisions": new.decision_function(X)}
    for model in (clone(stored["model"]), stored["model"]):
        assert model.fit(X, y).best_params_ == pytest.approx(chosen, rel=1e-3)
        assert_predicts_as_stored(model, stored, 0.05)


def pickled_with_penalty(kind, weight, exponent):
    """An unfitted estimator, as the second format held it."""
    model = kind()
    vars(model).update(complexity_weight=weight, complexity_exponent=exponent)
    return pickle.dumps(model)


@pytest.mark.parametrize(("given", "meant"), [((0, None), (0, 0.5)), ((None, 2), (1, 2))])
def test_half_a_penalty_gets_the_other_halfs_default(given, meant):
    model = pickle.loads(pickled_with_penalty(SelfTuningSVC, *given))
    assert type(model) is PenalizedSVC
    assert (model.complexity_weight, model.complexity_exponent) == meant


class Derived(SelfTuningSVC):
    pass


def test_a_users_own_class_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="Derive its class from PenalizedSVC"):
        model = pickle.loads(pickled_with_penalty(Derived, 2, None))
    assert (type(model), model.complexity_weight) == (Derived, 2)
