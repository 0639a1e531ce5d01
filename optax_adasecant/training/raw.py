"""Data as the readers hand it over: unscaled and unsplit, but not too large to hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optax_adasecant.training.errors import TrainingError

# Training holds the whole set in memory as float32, and this many values take 8 GiB.
MAX_VALUES = 2**31


class RawSplit(NamedTuple):
    """Inputs and labels in any shape and dtype, and what to call them in an error."""

    inputs: np.ndarray
    labels: np.ndarray
    source: str


class RawData(NamedTuple):
    """The splits that a source provides. Those it lacks are held out from `train` later."""

    train: RawSplit
    valid: RawSplit | None = None
    test: RawSplit | None = None


def check_size(shape: Sequence[int], source: object) -> None:
    """Refuses an array from its declared shape, before any of it is read."""
    if min(shape, default=1) < 1:
        raise TrainingError(f"{source} has shape {tuple(shape)}, so no values")
    if math.prod(shape) > MAX_VALUES:
        raise TrainingError(
            f"{source} claims {' × '.join(map(str, shape))} values, "
            f"more than the limit of {MAX_VALUES:,}"
        )
