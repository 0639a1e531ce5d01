"""What a block is: one array, or one layer of an array that stacks several."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from optax_adasecant._src.blocks.checks import STATIC_ARGS

PerLeaf = Any | Callable[[Any], Any]
"""A value for all leaves, a tree of values that is a prefix of the parameters, or a function from
the parameters to either."""

LARGEST_WINDOW = 32


class Layout(NamedTuple):
    """How one array divides into blocks."""

    shape: tuple[int, ...]
    stacked: tuple[int, ...]  # the axes that index layers
    row_axes: int | None  # how many of a block's axes make its rows, if the user has said

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.stacked)

    @property
    def block_shape(self) -> tuple[int, ...]:
        """A scalar is a vector of one."""
        return tuple(n for axis, n in enumerate(self.shape) if axis not in self.stacked) or (1,)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        shape = self.block_shape
        split = input_axes(shape) if self.row_axes is None else self.row_axes
        return math.prod(shape[:split]), math.prod(shape[split:])


def input_axes(shape: tuple[int, ...]) -> int:
    """Where a kernel's inputs part from its outputs. A vector is one row."""
    if len(shape) >= 4:
        # A convolution's window comes first in Flax and last in Equinox. It is small and square.
        first, last = (max(x) * len(set(x)) for x in (shape[:-2], shape[2:]))
        if min(first, last) <= LARGEST_WINDOW:
            return len(shape) - 1 if first <= last else 1
    # In attention's kernels and 1-D convolutions, that is where the matrix is most nearly square.
    return min(range(len(shape)), key=lambda i: max(math.prod(shape[:i]), math.prod(shape[i:])))


def layout_of(shape: tuple[int, ...], named: Any, rows: Any) -> Layout:
    axes = () if named is None else named if isinstance(named, tuple) else (named,)
    if not all(type(axis) is int and -len(shape) <= axis < len(shape) for axis in axes):
        raise ValueError(f"stacked_axes names {named!r}, not an axis of a leaf of shape {shape}")
    stacked = tuple(sorted({axis % len(shape) for axis in axes}))
    if rows is not None and not (type(rows) is int and 0 <= rows <= len(shape) - len(stacked)):
        raise ValueError(f"row_axes is {rows!r}, not a count of axes in a leaf of shape {shape}")
    return Layout(shape, stacked, rows)


def per_leaf(option: PerLeaf, tree: Any, name: str) -> list[Any]:
    """Each leaf's value of an option."""

    def is_value(x: Any) -> bool:
        return x is None or (type(x) is tuple and all(type(axis) is int for axis in x))

    def keys(path: Any) -> tuple[str, ...]:
        """By name, so that a plain dictionary also serves for an `nnx.State`."""
        return tuple(jax.tree_util.keystr((key,), simple=True) for key in path)

    def value_at(path: tuple[str, ...]) -> Any:
        for depth in range(len(path) + 1):
            if path[:depth] in values:
                return values[path[:depth]]
        raise ValueError(f"{name} is not a prefix of the parameters: it lacks {'.'.join(path)}")

    paths = [keys(path) for path, _ in jax.tree.leaves_with_path(tree)]
    # An Equinox module is callable, but there it is the tree of values itself.
    if paths and callable(option) and jax.tree_util.all_leaves([option]):
        option = option(tree)
    if isinstance(option, jax.Array) and option.dtype.kind == "i":
        raise ValueError(f"{name} must be a Python int, not an array. {STATIC_ARGS}")
    values = {keys(path): x for path, x in jax.tree.leaves_with_path(option, is_leaf=is_value)}
    return list(map(value_at, paths))
