"""scikit-learn's `GridSearchCV` and Optuna's TPE, over the tuner's own ranges."""

from typing import Any, Unpack

import numpy as np
import optuna
from sklearn.model_selection import GridSearchCV

from optax_adasecant.tuning import Recorder, SearchOptions, SearchResult, SearchSpace, run_search
from optax_adasecant.tuning._baselines import grid_shape
from optax_adasecant.tuning._search import Cost
from optax_adasecant.tuning._space import Ranges
from optax_adasecant.tuning._svm import DEFAULT_RANGES


def grid_search_cv(
    estimator: Any, names: list[str], budget: int, cv: Any, prefix: str = ""
) -> GridSearchCV:
    """A search of exactly `budget` points, as square a grid as that number allows."""
    space = SearchSpace({name: DEFAULT_RANGES[name] for name in names})
    shape = grid_shape(space, budget)
    if len(names) == 2:
        rows = max(n for n in range(1, int(budget**0.5) + 1) if budget % n == 0)
        shape = [budget // rows, rows]
    if np.prod(shape) != budget:
        raise ValueError(f"No even grid over {names} has {budget} points.")
    grid = {
        prefix + name: np.geomspace(*space.ranges[name], count)
        for name, count in zip(names, shape, strict=True)
    }
    return GridSearchCV(estimator, grid, cv=cv)


def tpe_search(
    cost: Cost, ranges: Ranges, *, budget: int, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Optuna's default sampler, callable as an estimator's `search`."""
    space = SearchSpace(ranges)
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def optimize(recorder: Recorder) -> None:
        def objective(trial: optuna.Trial) -> float:
            params = {n: trial.suggest_float(n, *bounds, log=True) for n, bounds in ranges.items()}
            return recorder.evaluate(space.point(params))

        sampler = optuna.samplers.TPESampler(seed=int(recorder.rng.integers(2**32)))
        optuna.create_study(sampler=sampler).optimize(objective, n_trials=budget)

    return run_search(optimize, cost, space, budget, **options)
