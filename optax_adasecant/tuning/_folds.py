"""Which rows are tuned on, and how they are split for cross-validation."""

import copy
import itertools
import math
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn import model_selection

from ._checks import check_count

Split = tuple[np.ndarray, np.ndarray]

# Identical rows may tie together no more of the data than a usual fold holds.
LARGEST_SHARE = 0.2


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
        seed = int(rng.integers(2**32))
        with warnings.catch_warnings():
            # Errors are pooled over the folds, so a class need not be tested in each.
            warnings.filterwarnings("ignore", "The least populated class")
            if isinstance(cv, str | Integral):
                splits = _own_splits(cv, rows, stratify, seed)
            else:
                splits = list(_seeded(cv, seed).split(rows.X, rows.y, rows.groups))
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


def _seeded(splitter: Any, seed: int) -> Any:
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy.copy(splitter)
        splitter.random_state = seed
    return splitter


def _own_splits(cv: Any, rows: Rows, stratify: bool, seed: int) -> list[Split]:
    """Folds that keep each group together, and identical rows too."""
    originals = _originals(rows.X)
    if rows.groups is not None:
        groups = _joined(rows.groups, originals)
        splitter = _own_splitter(cv, rows.y, groups, stratify, seed)
        return list(splitter.split(rows.X, rows.y, groups))
    # Copies follow their original, as scikit-learn's group splitters are slow on many groups.
    distinct, position = np.unique(originals, return_inverse=True)
    y = rows.y[distinct]
    splits = _own_splitter(cv, y, None, stratify, seed).split(distinct, y)
    tested = (np.isin(position, test) for _, test in splits)
    return [(np.flatnonzero(~is_tested), np.flatnonzero(is_tested)) for is_tested in tested]


def _originals(X: np.ndarray) -> np.ndarray:
    """For each row, the position of the first that is identical, or its own if it is common.

    New data will hold a common row too, as it holds each of a few categories. To hold all its
    copies out would test what the model is never asked.
    """
    _, first, which, counts = np.unique(
        X, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    is_common = (counts > LARGEST_SHARE * len(X)) | (len(first) ** 2 <= len(X))
    which = which.ravel()
    return np.where(is_common[which], np.arange(len(X)), first[which])


def _joined(groups: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """The groups, with those that share a row made one, unless that would overfill a fold."""
    labels, groups = np.unique(groups, return_inverse=True)
    shared = coo_array((np.ones(len(groups)), (groups, groups[originals])), (len(labels),) * 2)
    joined = connected_components(shared, directed=False)[1][groups]
    return groups if np.bincount(joined).max() > LARGEST_SHARE * len(groups) else joined


def _own_splitter(
    cv: Any, y: np.ndarray, groups: np.ndarray | None, stratify: bool, seed: int
) -> Any:
    grouped = groups is not None
    most_folds = len(y) if groups is None else len(np.unique(groups))
    if most_folds < 2:
        raise ValueError(f"Cross-validation needs at least 2 {'groups' if grouped else 'rows'}.")
    if isinstance(cv, str):
        return model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    n_splits = min(int(cv), most_folds)
    if stratify and np.bincount(y).max() > 1:
        n_splits = min(n_splits, int(np.bincount(y).max()))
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
