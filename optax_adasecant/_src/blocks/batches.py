"""Small leaves of one shape, stacked so that their arithmetic is compiled once.

A batch of several leaves has a leading axis that runs over them. A batch of one is that leaf.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from optax_adasecant._src.blocks.layout import Blocks, Layout, resharded
from optax_adasecant._src.blocks.meshes import mesh_of
from optax_adasecant._src.blocks.ordering import LARGE_LEAF, computed_once

# Fewer leaves than this compile quickly enough apart, and then need not be copied.
LEAST_STACKED = 6


class Batch(NamedTuple):
    """Leaves that are worked on together."""

    leaves: tuple[int, ...]  # their places in the tree
    blocks: tuple[int, ...]  # their blocks' places in a per-block vector
    layout: Layout  # of all of them, stacked
    dtype: Any


@dataclasses.dataclass(frozen=True)
class Batches:
    """A tree's leaves, in batches. Hashable, so that it can be a static argument."""

    all: tuple[Batch, ...]
    dtype: Any  # of the per-block vectors

    @classmethod
    def of(cls, blocks: Blocks, placed_like: Any, stack_below: int = LARGE_LEAF) -> Self:
        """Nothing is stacked on a mesh, where leaves of one shape may be sharded differently."""
        stack_below = stack_below if mesh_of(placed_like) is None else 0
        kinds: dict[tuple[Layout, Any], list[int]] = {}
        for leaf, kind in enumerate(zip(blocks.layouts, blocks.dtypes, strict=True)):
            kinds.setdefault(kind, []).append(leaf)
        starts = [0, *itertools.accumulate(math.prod(x.stack_shape) for x in blocks.layouts)]

        def batch(layout: Layout, dtype: Any, leaves: Sequence[int]) -> Batch:
            places = tuple(i for leaf in leaves for i in range(starts[leaf], starts[leaf + 1]))
            if len(leaves) > 1:
                stacked = 0, *(axis + 1 for axis in layout.stacked)
                layout = Layout((len(leaves), *layout.shape), stacked, layout.row_axes)
            return Batch(tuple(leaves), places, layout, dtype)

        found = []
        for (layout, dtype), leaves in kinds.items():
            together = 0 < math.prod(layout.shape) < stack_below and len(leaves) >= LEAST_STACKED
            groups = [leaves] if together else [[leaf] for leaf in leaves]
            found += [batch(layout, dtype, group) for group in groups]
        return cls(tuple(found), blocks.dtype)

    def zeros(self) -> Array:
        """A per-block vector of zeros. It is never empty, as Orbax cannot save that."""
        return jnp.zeros(max(sum(len(batch.blocks) for batch in self.all), 1), self.dtype)

    def constant(self, function: Callable[[Layout], float]) -> Array:
        """A per-block vector of numbers that follow from the shapes."""
        values = {place: function(b.layout) for b in self.all for place in b.blocks}
        return jnp.asarray(np.array([values[place] for place in sorted(values)], self.dtype))

    def spread(self, flags: Sequence[Any]) -> Array:
        """A per-block vector from a flag for each leaf."""
        owners = {
            place: batch.leaves[i * len(batch.leaves) // len(batch.blocks)]
            for batch in self.all
            for i, place in enumerate(batch.blocks)
        }
        return jnp.asarray([flags[owners[place]] for place in sorted(owners)], bool)

    def join(self, tree: Any) -> list[Array]:
        """An array for each batch, from a tree like the parameters."""
        leaves = jax.tree.leaves(tree)
        return [_joined([leaves[i] for i in batch.leaves]) for batch in self.all]

    def split(self, arrays: Sequence[Array], like: Any) -> Any:
        """Undoes `join`."""
        leaves = {}
        for batch, x in zip(self.all, arrays, strict=True):
            leaves.update(zip(batch.leaves, _unstack(x) if batch.leaves[1:] else [x], strict=True))
        return jax.tree.structure(like).unflatten([leaves[i] for i in range(len(leaves))])

    def map(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        """Calls `function(layout, *values)` for each batch."""
        return [function(b.layout, *row) for b, *row in zip(self.all, *columns, strict=True)]

    def pack(self, values: Sequence[Array]) -> Array:
        """Joins each batch's per-block values into one vector, in the order of the leaves."""
        order = np.argsort([place for batch in self.all for place in batch.blocks])
        return _gather(pooled(values, self.dtype), order)

    def deal(self, *vectors: Array) -> list[list[Array]]:
        """For each batch, its part of each per-block vector, shaped to broadcast against it."""
        table, hands = jnp.stack(vectors).ravel(), []
        for batch in self.all:
            places = np.add.outer(len(vectors[0]) * np.arange(len(vectors)), batch.blocks)
            hand = _gather(table, places.ravel().astype(int)).astype(batch.dtype)
            hands.append(list(hand.reshape(len(vectors), *batch.layout.broadcast_shape)))
        return hands


def pooled(parts: Sequence[Array], dtype: Any) -> Array:
    """Joins state that is not shaped like the parameters into one vector, which is never empty.

    With a part for each batch, the vector is the same however the leaves were batched.
    """
    whole = (resharded(x, PartitionSpec()).astype(dtype).ravel() for x in parts)
    return jnp.concatenate([*whole, jnp.zeros(1, dtype)])


def portions(pool: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Undoes `pooled`."""
    starts = itertools.accumulate(map(math.prod, shapes), initial=0)
    return [pool[i : i + math.prod(x)].reshape(x) for x, i in zip(shapes, starts, strict=False)]


def _joined(leaves: list[Array]) -> Array:
    return _stack(leaves) if leaves[1:] else leaves[0]


@jax.jit
def _stack(leaves: list[Array]) -> Array:
    return jnp.stack(leaves)


@jax.jit
def _unstack(x: Array) -> list[Array]:
    height = x.shape[1] if x.ndim > 1 else 1
    rows = computed_once(x).reshape(len(x) * height, *x.shape[2:])
    places = np.arange(len(rows)).reshape(len(x), height)
    return [_gather(rows, own).reshape(x.shape[1:]) for own in places]


def _gather(x: Array, places: np.ndarray) -> Array:
    """A slice would put its offset into the loop that reads it, and XLA would compile each."""
    return x.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
