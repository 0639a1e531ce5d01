"""One function per experiment: it makes a single run and returns what it measured."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, SVR

from optax_adasecant.tuning import SelfTuningSVC, SelfTuningSVR
from optax_adasecant.tuning._svm import iteration_cap

from .datasets import Task, load_task, read_wisconsin
from .peers import grid_search_cv, tpe_search

Record = dict[str, Any]

GRID = "GridSearchCV"
# Each peer is used as its users would: it takes its best point, not a centre of mass.
TUNERS: dict[str, dict[str, Any]] = {
    "Annealing": {},
    "Random": {"search": "random", "select": "best"},
    "TPE": {"search": tpe_search, "select": "best"},
    "Annealing, λ = 0": {"complexity_weight": 0},
}
SUBSET_ROWS = 100


def wisconsin(wisconsin_file: Path, *, class_weight: Any, seed: int, budget: int) -> Record:
    """The published experiment, and for the unweighted case `GridSearchCV`'s time beside ours."""
    X, y = read_wisconsin(wisconsin_file)
    cv = StratifiedKFold(10, shuffle=True, random_state=seed)
    model = SelfTuningSVC(cv=cv, budget=budget, class_weight=class_weight, random_state=seed)
    record = {
        "seconds": _timed_fit(model, X, y),
        "accuracy": model.cv_accuracy_,
        "n_support": len(model.support_),
        "cost": model.cv_cost_,
        "params": model.best_params_,
    }
    if class_weight is None:
        # The peer at its fastest: scaled beforehand, with no pipeline, and with our iteration cap.
        peer = grid_search_cv(SVC(max_iter=iteration_cap(len(y))), ["C", "gamma"], budget, cv)
        record["grid_seconds"] = _timed_fit(peer, MinMaxScaler((-1, 1)).fit_transform(X), y)
    return record


def comparison(
    wisconsin_file: Path, *, dataset: str, method: str, seed: int, budget: int
) -> Record:
    """Tunes with one method. All methods share a seed's split and folds."""
    task = load_task(dataset, wisconsin_file, seed)
    cv = (KFold if task.is_regression else StratifiedKFold)(5, shuffle=True, random_state=seed)
    if method == GRID:
        return _grid_comparison(task, cv, budget)
    model = _estimator(task, cv=cv, budget=budget, random_state=seed, **TUNERS[method])
    return {
        "seconds": _timed_fit(model, task.X_train, task.y_train),
        "score": model.score(task.X_test, task.y_test),
        "n_support": len(model.support_),
        "cost": model.cv_cost_,
        "params": model.best_params_,
    }


def centre(wisconsin_file: Path, *, dataset: str, subset: bool, seed: int, budget: int) -> Record:
    """One search's best point and centre, each fitted on all training rows of a fixed split."""
    task = load_task(dataset, wisconsin_file, seed=0)
    size = min(SUBSET_ROWS, len(task.y_train) // 2) if subset else None
    model = _estimator(task, budget=budget, tuning_size=size, random_state=seed)
    _timed_fit(model, task.X_train, task.y_train)
    result = model.search_result_
    record: Record = {"group_size": len(result.group)}
    for name, evaluation in [("best", result.best), ("centre", result.centre)]:
        fixed = {key: (value, value) for key, value in evaluation.params.items()}
        refit: Any = clone(model)
        refit.set_params(ranges=fixed, budget=1, tuning_size=None, max_iter=10**7)
        _timed_fit(refit, task.X_train, task.y_train)
        record[name] = {"params": evaluation.params, "score": refit.score(task.X_test, task.y_test)}
    return record


def _grid_comparison(task: Task, cv: Any, budget: int) -> Record:
    y_train, y_test, names = task.y_train, task.y_test, ["C", "gamma"]
    if task.is_regression:
        # The ranges of C and ε are for a standardized target; R² is the same either way.
        y_train, y_test = ((y - y_train.mean()) / np.std(y_train) for y in (y_train, y_test))
        names.append("epsilon")
    svm = (SVR if task.is_regression else SVC)(max_iter=iteration_cap(len(y_train)))
    pipeline = Pipeline([("scale", MinMaxScaler((-1, 1))), ("svm", svm)])
    search = grid_search_cv(pipeline, names, budget, cv, prefix="svm__")
    return {
        "seconds": _timed_fit(search, task.X_train, y_train),
        "score": search.score(task.X_test, y_test),
        "n_support": len(search.best_estimator_["svm"].support_),
        "params": {name: search.best_params_[f"svm__{name}"] for name in names},
    }


def _estimator(task: Task, **settings: Any) -> SelfTuningSVC | SelfTuningSVR:
    return (SelfTuningSVR if task.is_regression else SelfTuningSVC)(**settings)


def _timed_fit(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Process CPU seconds, which other work on the core disturbs less than wall time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # A search that Ctrl-C cut short must not be saved as a finished run.
        warnings.filterwarnings("error", "Search interrupted")
        start = time.process_time()
        model.fit(X, y)
        return time.process_time() - start
