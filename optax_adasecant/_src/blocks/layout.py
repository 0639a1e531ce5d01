"""What a block is: one array, or one layer of an array that stacks several.

Numbers that belong to whole blocks travel in one vector, in the order of the leaves. As a tree
they would inherit their parameters' sharding from Flax and `optax.tree.map_params`, and cost a
handful of tiny kernels for each leaf.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from optax_adasecant._src.blocks.numerics import ratio, root

_MISMATCH = "The gradients and params must have the shapes that init was given."

StackedAxes = Any | Callable[[Any], Any]
"""The axes that index layers: an int, a tuple of ints or None; a tree of those, which may be a
prefix of the parameters; or a function from the parameters to such a tree."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """How one array divides into blocks."""

    shape: tuple[int, ...]
    stacked: tuple[int, ...]
    row_axes: int | None = None  # how many inner axes make a matrix's rows, if the user has said

    @property
    def inner(self) -> tuple[int, ...]:
        """The axes that lie within a block."""
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.stacked)

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.stacked)

    @property
    def broadcast_shape(self) -> tuple[int, ...]:
        return tuple(n if axis in self.stacked else 1 for axis, n in enumerate(self.shape))

    @property
    def block_size(self) -> int:
        return math.prod(self.shape[axis] for axis in self.inner)

    def along(self, axis: int, vector: Any) -> Any:
        """A vector, shaped to broadcast along one axis."""
        return vector.reshape([-1 if i == axis else 1 for i in range(len(self.shape))])

    def sum(self, x: Array) -> Array:
        """Each block's sum, shaped to broadcast against `x`."""
        return jnp.sum(x, self.inner, keepdims=True)

    def mean(self, x: Array) -> Array:
        return self.sum(x) / max(self.block_size, 1)

    def mean_abs(self, x: Array) -> Array:
        """Each block's mean magnitude: a size that takes one pass and squares nothing."""
        return self.mean(jnp.abs(x))

    def rms(self, x: Array) -> Array:
        """Each block's root mean square, at any scale that the dtype can hold."""
        unit = jax.lax.stop_gradient(jnp.max(jnp.abs(x), self.inner, keepdims=True, initial=0))
        return unit * root(self.mean(ratio(x, unit) ** 2))


@dataclasses.dataclass(frozen=True)
class Blocks:
    """How a tree divides into blocks."""

    treedef: Any
    layouts: tuple[Layout, ...]
    dtypes: tuple[Any, ...]

    @classmethod
    def of(cls, tree: Any, stacked_axes: StackedAxes = None, row_axes: Any = None) -> Self:
        leaves, treedef = jax.tree.flatten(tree)
        axes = _per_leaf(tree, stacked_axes, "stacked_axes", _names_axes) if leaves else []
        rows = flags(row_axes, tree, "row_axes") if leaves else []
        layouts = tuple(map(_layout, (x.shape for x in leaves), axes, rows))
        return cls(treedef, layouts, tuple(x.dtype for x in leaves))

    @property
    def count(self) -> int:
        return sum(math.prod(layout.stack_shape) for layout in self.layouts)

    @property
    def dtype(self) -> Any:
        """The dtype of the per-block vectors: the widest of any leaf."""
        return max((jnp.dtype(jnp.float32), *self.dtypes), key=lambda dtype: dtype.itemsize)

    def leaves(self, tree: Any) -> list[Array]:
        """The leaves of a tree like this one, in its dtypes."""
        leaves = self.treedef.flatten_up_to(tree)
        # Or a gradient of another shape would be broadcast without a word.
        chex.assert_shape(
            leaves, [layout.shape for layout in self.layouts], custom_message=_MISMATCH
        )
        return [x.astype(dtype) for x, dtype in zip(leaves, self.dtypes, strict=True)]


def flags(mask: Any, params: Any, name: str) -> list[Any]:
    """Each leaf's entry in a mask: a prefix of the tree, or a function that returns one."""
    return _per_leaf(params, mask, name, lambda node: node is None)


def resharded(x: Array, spec: PartitionSpec) -> Array:
    """Moves `x` between explicit mesh axes. On automatic ones the compiler does that itself."""
    sharding = jax.typeof(x).sharding
    if not any(sharding.spec) and not any(spec):
        return x
    return jax.sharding.reshard(x, sharding.update(spec=spec))


def _names_axes(node: Any) -> bool:
    is_tuple = type(node) is tuple and all(isinstance(item, int) for item in node)
    return node is None or isinstance(node, int) or is_tuple


def _per_leaf(tree: Any, option: Any, name: str, is_value: Callable[[Any], bool]) -> list[Any]:
    # An Equinox module is callable, but there it is the tree of values itself.
    if callable(option) and jax.tree_util.all_leaves([option]):
        option = option(tree)
    if is_value(option) or jax.tree_util.all_leaves([option]):
        return [option] * len(jax.tree.leaves(tree))
    # By the keys' names, so that a plain dictionary also serves for an `nnx.State`.
    values = {_keys(path): x for path, x in jax.tree.leaves_with_path(option, is_leaf=is_value)}

    def value_at(path: Any) -> Any:
        keys = _keys(path)
        for depth in range(len(keys) + 1):
            if keys[:depth] in values:
                return values[keys[:depth]]
        raise ValueError(f"{name} is not a prefix of the parameters: it lacks {'.'.join(keys)}")

    return [value_at(path) for path, _ in jax.tree.leaves_with_path(tree)]


def _keys(path: Any) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in path)


def _layout(shape: tuple[int, ...], named: Any, rows: Any) -> Layout:
    axes = () if named is None else named if isinstance(named, tuple) else (named,)
    if not all(type(axis) is int and -len(shape) <= axis < len(shape) for axis in axes):
        raise ValueError(f"stacked_axes names {named!r}, not an axis of a leaf of shape {shape}")
    stacked = tuple(sorted({axis % len(shape) for axis in axes}))
    if rows is not None and not (type(rows) is int and 0 <= rows <= len(shape) - len(stacked)):
        raise ValueError(f"row_axes is {rows!r}, not a count of axes in a leaf of shape {shape}")
    return Layout(shape, stacked, rows)
