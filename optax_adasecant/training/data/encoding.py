"""All that turns a user's rows into the network's inputs. It is fitted once, and stored."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from optax_adasecant.training.choices import ScalingRule
from optax_adasecant.training.data import columns
from optax_adasecant.training.data.cells import Format
from optax_adasecant.training.data.columns import Column
from optax_adasecant.training.data.extent import Extent
from optax_adasecant.training.data.scaling import Scaling, are_pixels, fit_scaling
from optax_adasecant.training.errors import TrainingError


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Indexed:
    """Float32 `[rows, features]` that holds categories as indices, and expands the rows taken."""

    cells: Any
    source: Any
    """For each feature: its column of `cells`, and below, its category's index or -1."""
    category: Any
    absent: Any
    """For each feature: its scaled 0, and below, its scaled 1."""
    present: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), len(self.source)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: Any) -> Any:
        rows, features = index if isinstance(index, tuple) else (index, slice(None))
        cells = self.cells[rows][..., self.source]
        where = (np if isinstance(cells, np.ndarray) else jnp).where
        marks = where(cells == self.category, self.present, self.absent)
        return where(self.category < 0, cells, marks)[..., features]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __jax_array__(self) -> jax.Array:
        return jnp.asarray(self[:])


class Encoding(NamedTuple):
    shape: list[int]
    """Of a row, with a feature for each of a table's categories."""
    columns: list[Column] | None
    """None if the training data was not a table."""
    scaling: Scaling
    extent: Extent
    """Of the features that are not categories."""
    target: Scaling | None = None
    """None if the labels are classes."""

    @classmethod
    def fit(
        cls, rows: np.ndarray, shape: list[int], table: list[Column] | None, rule: ScalingRule
    ) -> "Encoding":
        """Fits the scaling and the extent to training rows, as `numbers` returns them."""
        places, category = layout(table, math.prod(shape))
        if rule == "auto":
            is_picture = (category < 0).all() and are_pixels(rows.reshape(len(rows), *shape))
            rule = "range" if is_picture else "robust"
        pairs = zip(places, category, strict=True)
        features = (rows[:, at] if index < 0 else rows[:, at] == index for at, index in pairs)
        extent = Extent.of(rows[:, : np.count_nonzero(category < 0)], shared=rule == "range")
        return cls(shape, table, fit_scaling(features, rule), extent)

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    def numbers(self, inputs: Any, source: str) -> np.ndarray:
        """Checks an array or an Arrow table, and returns its rows flat and unscaled."""
        if self.columns is not None:
            return columns.encode(inputs, self.columns, source)
        if not isinstance(inputs, np.ndarray):
            # The network was trained on columns with no names, and has no filler for a gap.
            plain = [Column(name, Format(unit=""), filler=math.nan) for name in inputs.column_names]
            inputs = columns.encode(inputs, plain, source)
        return flattened(inputs, self.shape, source)

    def far_rows(self, rows: np.ndarray) -> np.ndarray:
        """Marks which of the rows that `numbers` returns lie far from the training rows."""
        _, category = layout(self.columns, self.features)
        return self.extent.far_rows(rows[:, : np.count_nonzero(category < 0)])

    def scaled(self, rows: np.ndarray, source: str) -> np.ndarray | Indexed:
        """The network's inputs, from what `numbers` returns."""
        places, category = layout(self.columns, self.features)
        count = np.count_nonzero(category < 0)
        scaled = self.scaling.of(category < 0).apply(rows[:, :count])
        if not np.isfinite(scaled).all():
            raise TrainingError(f"{source}: some inputs are too large for float32")
        if count == self.features:
            return scaled
        absent, present = self.scaling.apply(np.indices((2, self.features))[0])
        cells = np.hstack([scaled, rows[:, count:]], dtype=np.float32)
        return Indexed(cells, places, category, absent, present)


def layout(table: list[Column] | None, features: int) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, its place in a row of `columns.encode`, and its category's index or -1."""
    if table is None:
        return np.arange(features, dtype=np.int32), np.full(features, -1, np.int32)
    indices = [range(c.width) if c.categories else [-1] * c.width for c in table]
    category = np.array([index for each in indices for index in each], np.int32)
    is_number = category < 0
    places = np.where(is_number, is_number.cumsum(), is_number.sum() + (category == 0).cumsum())
    return places.astype(np.int32) - 1, category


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
