"""The searches that ours are compared with. Each SVM search takes standardized data."""

from typing import Any, Literal, Unpack

import numpy as np
import optuna
from sklearn.base import clone, is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,  # pyright: ignore[reportAttributeAccessIssue]
    check_cv,
)

from optax_adasecant.tuning import Recorder, SearchOptions, SearchResult, SearchSpace, run_search
from optax_adasecant.tuning._search import Cost
from optax_adasecant.tuning._space import Ranges

GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.01, 0.1, 1]}
TRIALS = 25


def grid(svm: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    return GridSearchCV(svm, GRID).fit(X, y).best_estimator_


def halving(svm: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    return HalvingGridSearchCV(svm, GRID, random_state=seed).fit(X, y).best_estimator_


def optuna_study(svm: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    """TPE over the grid's ranges and ε, with the default pruner judging after each fold."""
    ranges = {name: (values[0], values[-1]) for name, values in GRID.items()}
    if not is_classifier(svm):
        ranges["epsilon"] = (0.01, 1)
    splitter: Any = check_cv(5, y, classifier=is_classifier(svm))

    def objective(trial: optuna.Trial) -> float:
        model: Any = clone(svm)
        model.set_params(**_suggest(trial, ranges))
        scores = []
        for train, test in splitter.split(X, y):
            scores.append(model.fit(X[train], y[train]).score(X[test], y[test]))
            trial.report(float(np.mean(scores)), len(scores))
            if trial.should_prune():
                raise optuna.TrialPruned
        return float(np.mean(scores))

    study = _study("maximize", seed)
    study.optimize(objective, n_trials=TRIALS)
    return svm.set_params(**study.best_params).fit(X, y)


def tpe_search(
    cost: Cost, ranges: Ranges, *, budget: int, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Optuna's default sampler, callable as an estimator's `search`."""
    space = SearchSpace(ranges)

    def optimize(recorder: Recorder) -> None:
        _study("minimize", int(recorder.rng.integers(2**32))).optimize(
            lambda trial: recorder.evaluate(space.point(_suggest(trial, ranges))), n_trials=budget
        )

    return run_search(optimize, cost, space, budget, **options)


def _study(direction: Literal["minimize", "maximize"], seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(direction=direction, sampler=optuna.samplers.TPESampler(seed=seed))


def _suggest(trial: optuna.Trial, ranges: Any) -> dict[str, float]:
    return {name: trial.suggest_float(name, *bounds, log=True) for name, bounds in ranges.items()}
