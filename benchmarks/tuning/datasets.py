"""The five data sets, and their split into training and held-out rows."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from optax_adasecant.tuning import make_spiral

NAMES = ("wisconsin", "wine", "digits", "spiral", "diabetes")
MAX_TRAINING_ROWS = 300


@dataclass(frozen=True)
class Task:
    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray
    is_regression: bool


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


def load_task(name: str, wisconsin_file: Path, seed: int) -> Task:
    """A random split: half of the rows, up to `MAX_TRAINING_ROWS`, to train on."""
    loaders: dict[str, Any] = {
        "wisconsin": lambda: read_wisconsin(wisconsin_file),
        "wine": lambda: datasets.load_wine(return_X_y=True),
        "digits": lambda: datasets.load_digits(return_X_y=True),
        "spiral": lambda: make_spiral(500, noise=0.03, random_state=0),
        "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    }
    X, y = loaders[name]()
    if name == "digits":
        confusable = np.isin(y, [3, 5, 8, 9])
        X, y = X[confusable], y[confusable]
    is_regression = name == "diabetes"
    parts = train_test_split(
        X,
        y,
        train_size=min(len(y) // 2, MAX_TRAINING_ROWS),
        stratify=None if is_regression else y,
        random_state=seed,
    )
    return Task(*map(np.asarray, parts), is_regression=is_regression)
