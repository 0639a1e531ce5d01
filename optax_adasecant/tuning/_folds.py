"""Which rows are tuned on, and how they are split for cross-validation."""

import copy
import itertools
import math
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import model_selection

from ._checks import check_count

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """Some rows of the data given to `fit`; `index` holds their positions in it."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def take(self, which: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[which]
        return type(self)(
            self.X[which], self.y[which], self.weights[which], groups, self.index[which]
        )


def as_splitter(cv: Any) -> Any:
    """Checks `cv`, and reads an iterable of splits into a list so that it can be used again."""
    if isinstance(cv, Integral):
        check_count("cv", cv, minimum=2)
        return cv
    if cv == "loo" if isinstance(cv, str) else hasattr(cv, "split"):
        return cv
    if isinstance(cv, str) or not np.iterable(cv):
        raise ValueError(
            f"cv must be a number of folds, 'loo', a splitter or (train, test) pairs, got {cv!r}."
        )
    return list(cv)


def draw_splits(
    cv: Any, rows: Rows, n_given: int, *, stratify: bool, rng: np.random.Generator
) -> list[Split]:
    """Training and test positions within `rows`, which come from `n_given` rows in all."""
    if isinstance(cv, model_selection.PredefinedSplit):
        cv = list(cv.split())
    if isinstance(cv, list):
        splits = [(_locate(a, rows, n_given), _locate(b, rows, n_given)) for a, b in cv]
    else:
        splitter = _seeded_splitter(cv, rows, stratify, seed=int(rng.integers(2**32)))
        with warnings.catch_warnings():
            # Errors are pooled over the folds, so a class need not be tested in each.
            warnings.filterwarnings("ignore", "The least populated class")
            splits = list(splitter.split(rows.X, rows.y, rows.groups))
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise ValueError("cv gave no split with both training and test rows.")
    return splits


def _locate(positions: Any, rows: Rows, n_given: int) -> np.ndarray:
    """Where in `rows` the user's row numbers (or mask) are, for those that are there at all."""
    located = np.full(n_given, -1)
    located[rows.index] = np.arange(len(rows))
    try:
        located = located[list(positions)]
    except IndexError as error:
        raise ValueError(f"cv does not fit the {n_given} rows of X: {error}") from None
    return located[located >= 0]


def _seeded_splitter(cv: Any, rows: Rows, stratify: bool, seed: int) -> Any:
    if not isinstance(cv, str | Integral):
        if getattr(cv, "random_state", 0) is None:
            cv = copy.copy(cv)
            cv.random_state = seed
        return cv

    grouped = rows.groups is not None
    most_folds = len(rows) if rows.groups is None else len(np.unique(rows.groups))
    if most_folds < 2:
        raise ValueError(f"Cross-validation needs at least 2 {'groups' if grouped else 'rows'}.")
    if isinstance(cv, str):
        return model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    n_splits = min(int(cv), most_folds)
    if stratify and np.bincount(rows.y).max() > 1:
        n_splits = min(n_splits, int(np.bincount(rows.y).max()))
        kind = model_selection.StratifiedGroupKFold if grouped else model_selection.StratifiedKFold
    else:
        kind = model_selection.GroupKFold if grouped else model_selection.KFold
    return kind(n_splits, shuffle=True, random_state=seed)


def strata(rows: Rows, stratify: bool) -> np.ndarray:
    """The labels that a subset should keep in proportion."""
    return rows.y if stratify else np.zeros(len(rows))


def thinned(split: Split, strata: np.ndarray, size: int, rng: np.random.Generator) -> Split:
    """A split whose training side is cut down to `size` rows, and its test side then to half that.

    Thinning each side, rather than splitting a subset, keeps what a splitter knows of the rows.
    """

    def cut(side: np.ndarray, most: int) -> np.ndarray:
        most = max(most, 10 * len(np.unique(strata[side])))
        return side[draw_subset(strata[side], most, rng)] if len(side) > most else side

    train, test = split
    return (cut(train, size), cut(test, size // 2)) if len(train) > size else split


def draw_subset(strata: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of `size` rows, in proportion to the strata.

    Each stratum first gets up to five rows, or a rare class would vanish from the folds.
    """
    members = [rng.permutation(np.flatnonzero(strata == s)) for s in np.unique(strata)]
    if size < 2 * len(members):
        raise ValueError(
            f"tuning_size gives {size} rows, but cross-validation needs {2 * len(members)} here."
        )
    priority = np.empty(len(strata))
    for positions in members:
        rank = np.arange(len(positions))
        priority[positions] = np.where(rank < 5, rank - 5, rank / len(positions))
    return np.sort(np.argsort(priority, kind="stable")[:size])


def balanced_subsets(y: np.ndarray, limit: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every subset with as many rows of each class as the rarest has, or `limit` distinct ones."""
    members = [np.flatnonzero(y == label) for label in np.unique(y)]
    size = min(map(len, members))
    if math.prod(math.comb(len(positions), size) for positions in members) <= limit:
        choices = itertools.product(*(itertools.combinations(m, size) for m in members))
        return [np.sort(np.concatenate(choice)) for choice in choices]
    drawn: dict[bytes, np.ndarray] = {}
    while len(drawn) < limit:
        subset = np.sort(np.concatenate([rng.choice(m, size, replace=False) for m in members]))
        drawn[subset.tobytes()] = subset
    return list(drawn.values())
