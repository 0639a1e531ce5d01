"""The data sets, and their split into training and held-out rows."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from optax_adasecant.tuning import make_spiral


@dataclass(frozen=True)
class Task:
    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray
    is_regression: bool


@dataclass(frozen=True)
class Dataset:
    """Some data, and how many of its rows to train on.

    Attributes:
        load: Gives X and y. None stands for the Wisconsin file, which the user brings.
        splits: How many random splits to run.
    """

    load: Callable[[], Any] | None
    rows: int
    is_regression: bool = False
    splits: int = 1

    def task(self, wisconsin_file: Path, seed: int) -> Task:
        X, y = self.load() if self.load else read_wisconsin(wisconsin_file)
        stratify = None if self.is_regression else y
        parts = train_test_split(X, y, train_size=self.rows, stratify=stratify, random_state=seed)
        return Task(*map(np.asarray, parts), is_regression=self.is_regression)


def photo() -> tuple[np.ndarray, np.ndarray]:
    """The brightness of 6,500 pixels of scikit-learn's flower photograph, from their positions."""
    brightness = np.mean(datasets.load_sample_image("flower.jpg"), axis=2)
    positions = np.random.default_rng(0).integers(brightness.shape, size=(6500, 2))
    return positions, brightness[tuple(positions.T)]


def _bundled(load: Callable[..., Any], rows: int, **options: Any) -> Dataset:
    return Dataset(partial(load, return_X_y=True), rows, **options)


def _generated(
    make: Callable[..., Any], rows: int = 1500, is_regression: bool = False, **settings: Any
) -> Dataset:
    return Dataset(partial(make, rows + 5000, random_state=0, **settings), rows, is_regression)


DEVELOPMENT = {
    "iris": _bundled(datasets.load_iris, 100, splits=5),
    "wine": _bundled(datasets.load_wine, 120, splits=5),
    "cancer": _bundled(datasets.load_breast_cancer, 380, splits=5),
    "diabetes": _bundled(datasets.load_diabetes, 300, is_regression=True, splits=5),
    "spiral": Dataset(partial(make_spiral, 1000, noise=0.03, random_state=0), 300),
    "digits": _bundled(datasets.load_digits, 1200),
    "classification": _generated(datasets.make_classification, n_informative=8, flip_y=0.03),
    "friedman1": _generated(datasets.make_friedman1, is_regression=True, noise=0.5),
}
# No default was chosen on these.
SET_ASIDE = {
    "wisconsin": Dataset(None, 400, splits=5),
    "quantiles": Dataset(
        partial(datasets.make_gaussian_quantiles, n_samples=6500, n_features=5, random_state=0),
        1500,
    ),
    "friedman3": _generated(datasets.make_friedman3, is_regression=True, noise=0.1),
    "photo": Dataset(photo, 1500, is_regression=True),
    "hastie": _generated(datasets.make_hastie_10_2),
    "hastie_large": _generated(datasets.make_hastie_10_2, 15_000),
}
DATASETS = DEVELOPMENT | SET_ASIDE

# Two classes, the second drawn for 2% of the rows.
RARE = {
    f"{features} features, {informative} informative": _generated(
        datasets.make_classification,
        600,
        n_features=features,
        n_informative=informative,
        weights=[0.98],
    )
    for features, informative in [(6, 2), (10, 5), (20, 2), (20, 8)]
}


def read_wisconsin(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The complete rows of Wolberg and Mangasarian's Wisconsin Breast Cancer (original) data.

    Each line of the UCI file is an id, nine features from 1 to 10 ("?" if missing) and the class,
    2 for benign or 4 for malignant. Titles and headers above the data are skipped.
    """
    rows: list[list[float]] = []
    # Only digits matter, so a title in another encoding is no reason to stop.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), start=1):
        delimiter = next((mark for mark in ";\t|" if mark in line), ",")
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        is_heading = not rows and sum(cell[:1].isdigit() for cell in cells) < 2
        if not cells or is_heading:
            continue
        try:
            rows.append(_parse_row(cells))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    complete = np.array([row for row in rows if not np.isnan(row).any()])
    if not len(complete):
        raise ValueError(f"{path} has no complete rows; expected UTF-8 text in the UCI layout.")
    return complete[:, :-1], complete[:, -1].astype(int)


def _parse_row(cells: list[str]) -> list[float]:
    if len(cells) != 11:
        raise ValueError(f"expected an id, 9 features and a class, got {len(cells)} fields")
    *features, label = (np.nan if cell in ("?", "", "NA") else float(cell) for cell in cells[1:])
    if label not in (2, 4):
        raise ValueError(f"the class must be 2 or 4, got {cells[-1]!r}")
    if any(value < 1 or value > 10 for value in features):
        raise ValueError(f"features must be from 1 to 10, got {cells[1:-1]}")
    return [*features, label]
