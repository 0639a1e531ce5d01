"""Three experiments. Each is a table of runs, and each run returns what it measured."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.results import Results, rounded
from optax_adasecant.tuning import SelfTuningSVC, SelfTuningSVR

from . import peers
from .datasets import DATASETS, Dataset, Task, read_wisconsin

RESULTS = Path(__file__).parent / "results"

Record = dict[str, Any]
Key = tuple[Any, ...]


def ours(task: Task, seed: int) -> tuple[float, int]:
    """The held-out score and the number of support vectors of a default fit."""
    kind = SelfTuningSVR if task.is_regression else SelfTuningSVC
    model = kind(random_state=seed).fit(task.X_train, task.y_train)
    return float(model.score(task.X_test, task.y_test)), len(model.support_)


def peer(search: Callable[..., Any], task: Task, seed: int) -> tuple[float, int]:
    """The same for a peer, at its quickest: the data are standardized once, with no pipeline."""
    scaler = StandardScaler().fit(task.X_train)
    y, y_test = task.y_train, task.y_test
    if task.is_regression:
        y, y_test = ((part - y.mean()) / y.std() for part in (y, y_test))
    svm = search(SVR() if task.is_regression else SVC(), scaler.transform(task.X_train), y, seed)
    return svm.score(scaler.transform(task.X_test), y_test), len(svm.support_)


def compare(method: Callable[..., Any], dataset: Dataset, seed: int, file: Path) -> Record:
    task = dataset.task(file, seed)
    # Other work on the core disturbs the process's CPU time less than wall time.
    start = time.process_time()
    score, n_support = method(task, seed)
    seconds = time.process_time() - start
    return {"score": rounded(score), "n_support": n_support, "seconds": rounded(seconds)}


def wisconsin(class_weight: Any, seed: int, file: Path) -> Record:
    """The paper's experiment."""
    cv = StratifiedKFold(10, shuffle=True, random_state=seed)
    model = SelfTuningSVC(complexity_weight=1, cv=cv, class_weight=class_weight, random_state=seed)
    model.fit(*read_wisconsin(file))
    return {"accuracy": rounded(model.cv_accuracy_), "n_support": len(model.support_)}


def minimize(search: Any, dataset: Dataset, seed: int, file: Path) -> Record:
    """One search of the published cost. The seed changes the folds and the walk, not the rows."""
    task = dataset.task(file, seed=0)
    kind = SelfTuningSVR if task.is_regression else SelfTuningSVC
    model = kind(complexity_weight=1, search=search, budget=200, random_state=seed)
    result = model.fit(task.X_train, task.y_train).search_result_
    points = {
        name: [rounded(value) for value in np.log(list(point.params.values()))]
        for name, point in [("best", result.best), ("centre", result.centre)]
    }
    return {"cost": rounded(result.best.cost), **points}


METHODS = {
    "Default": ours,
    "Grid": partial(peer, peers.grid),
    "Halving": partial(peer, peers.halving),
    "Optuna": partial(peer, peers.optuna_study),
}
SEARCHES = {"Annealing": "anneal", "Random": "random", "TPE": peers.tpe_search}
EXPERIMENTS: dict[str, dict[Key, Callable[[Path], Record]]] = {
    "comparison": {
        (name, label, seed): partial(compare, method, dataset, seed)
        for name, dataset in DATASETS.items()
        for seed in range(dataset.splits)
        for label, method in METHODS.items()
    },
    "wisconsin": {
        (weights or "none", seed): partial(wisconsin, weights, seed)
        for weights in (None, "balanced")
        for seed in range(3)
    },
    "searches": {
        (name, label, seed): partial(minimize, search, DATASETS[name], seed)
        for name in ("wine", "spiral", "diabetes")
        for label, search in SEARCHES.items()
        for seed in range(3)
    },
}


def run(name: str, wisconsin_file: Path, folder: Path) -> None:
    """Makes those runs of an experiment that are not saved in `folder`."""
    read_wisconsin(wisconsin_file)  # a bad file should stop us now, not some runs later
    with threadpool_limits(1), warnings.catch_warnings():
        # A search that Ctrl-C cut short must not be saved as a finished run.
        warnings.filterwarnings("error", "Search interrupted")
        for key, measure in tqdm(EXPERIMENTS[name].items(), desc=name):
            store(name, folder).get(_text(key), partial(measure, wisconsin_file))


def saved(name: str, folder: Path) -> dict[Key, Record]:
    """The saved runs of an experiment."""
    entries = store(name, folder).entries
    return {key: entries[_text(key)] for key in EXPERIMENTS[name] if _text(key) in entries}


def store(name: str, folder: Path) -> Results:
    return Results(folder / f"{name}.json", ("scikit-learn", "numpy", "optuna"))


def _text(key: Key) -> str:
    return " ".join(map(str, key))
