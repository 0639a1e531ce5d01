"""All that turns a user's rows into the network's inputs. It is fitted once, and stored."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from optax_adasecant.training.data import columns
from optax_adasecant.training.data.extent import Extent
from optax_adasecant.training.data.scaling import Scaling
from optax_adasecant.training.errors import TrainingError


class Encoding(NamedTuple):
    shape: list[int]
    """Of a row, after a table's columns have become numbers."""
    columns: list[columns.Column] | None
    """None if the training data was not a table."""
    scaling: Scaling
    extent: Extent

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    def numbers(self, inputs: Any, source: str) -> np.ndarray:
        """Checks an array or an Arrow table, and returns it as unscaled `[rows, features]`."""
        if self.columns is not None:
            inputs = columns.encode(inputs, self.columns, source)
        elif not isinstance(inputs, np.ndarray):
            inputs = columns.encode_by_position(inputs, source)
        return flattened(inputs, self.shape, source)

    def scaled(self, rows: np.ndarray, source: str) -> np.ndarray:
        """The network's inputs, from what `numbers` returns."""
        scaled = self.scaling.apply(rows)
        if not np.isfinite(scaled).all():
            raise TrainingError(f"{source}: some inputs are too large for float32")
        return scaled


def flattened(inputs: np.ndarray, shape: Sequence[int], source: str) -> np.ndarray:
    """Checks that rows have `shape`, or that one of the two is the other laid flat."""
    if inputs.dtype.kind not in "buif":
        raise TrainingError(f"{source}: inputs must be real numbers, not {inputs.dtype}")
    ours, theirs = ([n for n in lengths if n != 1] for lengths in (shape, inputs.shape[1:]))
    one_is_flat = min(len(ours), len(theirs)) == 1 and math.prod(ours) == math.prod(theirs)
    if inputs.ndim == 0 or not (ours == theirs or one_is_flat):
        raise TrainingError(
            f"{source}: expected rows of {math.prod(shape)} values in the training shape "
            f"{tuple(shape)}, got rows of shape {inputs.shape[1:]}"
        )
    rows = inputs.reshape(len(inputs), math.prod(shape))
    if rows.dtype.kind == "f" and not (finite := np.isfinite(rows).all(axis=1)).all():
        raise TrainingError(f"{source}: input row {finite.argmin()} holds NaN or infinity")
    return rows
