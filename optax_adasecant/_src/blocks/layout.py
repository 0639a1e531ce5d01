"""What a block is: one array, or one layer of an array that stacks several.

Numbers that belong to whole blocks travel in one vector, in the order of the leaves. As a tree
they would inherit their parameters' sharding from Flax and `optax.tree.map_params`, and cost a
handful of tiny kernels for each leaf.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from optax_adasecant._src.blocks.numerics import ratio, root

StackedAxes = Any | Callable[[Any], Any]
"""The axes that index layers: an int, a tuple of ints or None; a tree of those, which may be a
prefix of the parameters; or a function from the parameters to such a tree."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """How one array divides into blocks."""

    shape: tuple[int, ...]
    stacked: tuple[int, ...]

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

    @property
    def is_matrix(self) -> bool:
        """Whether a block has several rows and columns; its last axis indexes the columns."""
        return bool(self.inner) and 1 < self.shape[self.inner[-1]] < self.block_size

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
    def of(cls, tree: Any, stacked_axes: StackedAxes = None) -> Self:
        leaves, treedef = jax.tree.flatten(tree)
        axes = _per_leaf(tree, stacked_axes, "stacked_axes", _names_axes) if leaves else []
        layouts = tuple(_layout(x.shape, named) for x, named in zip(leaves, axes, strict=True))
        return cls(treedef, layouts, tuple(x.dtype for x in leaves))

    @property
    def count(self) -> int:
        return sum(math.prod(layout.stack_shape) for layout in self.layouts)

    @property
    def dtype(self) -> Any:
        """The dtype of the per-block vectors: the widest of any leaf."""
        return max((jnp.dtype(jnp.float32), *self.dtypes), key=lambda dtype: dtype.itemsize)

    def zeros(self) -> Array:
        """A per-block vector of zeros. It is never empty, as Orbax cannot save that."""
        return jnp.zeros(max(self.count, 1), self.dtype)

    def sizes(self) -> Array:
        """A per-block vector of element counts, in which an empty block counts as 1."""
        sizes = [max(layout.block_size, 1) for layout in self.layouts]
        layers = [math.prod(layout.stack_shape) for layout in self.layouts]
        return jnp.asarray(np.repeat(sizes, layers).astype(self.dtype))

    def leaves(self, tree: Any) -> list[Array]:
        """The leaves of a tree like this one, in its dtypes."""
        pairs = zip(self.treedef.flatten_up_to(tree), self.dtypes, strict=True)
        return [x.astype(dtype) for x, dtype in pairs]

    def flags(self, mask: Any, params: Any) -> list[Any]:
        """Each leaf's entry in a mask: a prefix of the tree, or a function that returns one."""
        return _per_leaf(params, mask, "The mask", lambda node: node is None)

    def map(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        """Calls `function(layout, *values)` for each leaf."""
        return [function(*row) for row in zip(self.layouts, *columns, strict=True)]

    def pack(self, values: Sequence[Array]) -> Array:
        """Joins each leaf's per-block values into one vector."""
        whole = (resharded(x, PartitionSpec()) for x in values)
        return jnp.concatenate([x.astype(self.dtype).ravel() for x in whole])

    def unpack(self, vector: Array) -> list[Array]:
        """Undoes `pack`: each leaf's values, shaped to broadcast against it."""
        values, start = [], 0
        for layout, dtype in zip(self.layouts, self.dtypes, strict=True):
            end = start + math.prod(layout.stack_shape)
            part = vector[start:end].astype(dtype).reshape(layout.stack_shape)
            values.append(jnp.expand_dims(part, layout.inner))
            start = end
        return values

    def deal(self, *vectors: Array) -> list[list[Array]]:
        """`unpack` for several vectors at once, with a list of values for each leaf.

        A slice would put its offset into the loop that reads it. Gathered by a table of indices,
        leaves of one shape get the same loop, which XLA compiles once.
        """
        table, hands, start = jnp.stack(vectors).ravel(), [], 0
        for layout, dtype in zip(self.layouts, self.dtypes, strict=True):
            end = start + math.prod(layout.stack_shape)
            indices = np.add.outer(self.count * np.arange(len(vectors)), np.arange(start, end))
            hand = table.at[indices.ravel()].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            hands.append(list(hand.astype(dtype).reshape(len(vectors), *layout.broadcast_shape)))
            start = end
        return hands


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
    values, prefix = jax.tree.flatten(option, is_leaf=is_value)
    try:
        subtrees = prefix.flatten_up_to(tree)
    except ValueError as error:
        raise ValueError(f"{name} is not a prefix of the parameters: {error}") from error
    return [x for x, sub in zip(values, subtrees, strict=True) for _ in jax.tree.leaves(sub)]


def _layout(shape: tuple[int, ...], named: Any) -> Layout:
    axes = () if named is None else named if isinstance(named, tuple) else (named,)
    if not all(type(axis) is int and -len(shape) <= axis < len(shape) for axis in axes):
        raise ValueError(f"stacked_axes names {named!r}, not an axis of a leaf of shape {shape}")
    return Layout(shape, tuple(sorted({axis % len(shape) for axis in axes})))
