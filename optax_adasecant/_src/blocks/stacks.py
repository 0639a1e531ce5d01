"""From a tree to stacks of equal blocks and back, so that each rule is written for one block.

What is shaped like the parameters travels as a list, with an array `[blocks, ...]` for each stack.
A number that each block has travels in one vector, in the order of the leaves. As a tree it would
inherit its parameter's sharding from Flax and `optax.tree.map_params`.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from optax_adasecant._src.blocks.layout import Layout, PerLeaf, layout_of, per_leaf
from optax_adasecant._src.blocks.meshes import mesh_of

# Stacking leaves compiles their arithmetic once, but copies them at every update.
STACK_BELOW = 2**16


class Stack(NamedTuple):
    leaves: tuple[int, ...]  # their places in the tree
    places: tuple[int, ...]  # their blocks' places in a vector
    layout: Layout
    dtype: Any

    @property
    def axis(self) -> tuple[int, ...]:
        """A lone block gets no axis, or XLA could not update its arrays in place."""
        return () if len(self.places) == 1 else (len(self.places),)


@dataclasses.dataclass(frozen=True)
class Blocks:
    """How a tree divides into stacks of blocks. It is hashable, to be a static argument."""

    treedef: Any
    stacks: tuple[Stack, ...]

    @classmethod
    def of(
        cls, tree: Any, stacked_axes: PerLeaf, row_axes: PerLeaf = None, below: int = STACK_BELOW
    ) -> Self:
        leaves, treedef = jax.tree.flatten(tree)
        axes = per_leaf(stacked_axes, tree, "stacked_axes"), per_leaf(row_axes, tree, "row_axes")
        layouts = list(map(layout_of, (x.shape for x in leaves), *axes))
        starts = [0, *itertools.accumulate(math.prod(x.stack_shape) for x in layouts)]
        kinds: dict[tuple[Layout, Any], list[int]] = {}
        for i, leaf in enumerate(leaves):
            kinds.setdefault((layouts[i], leaf.dtype), []).append(i)
        # On a mesh, leaves of one shape may be sharded differently.
        below, stacks = below if mesh_of(tree) is None else 0, []
        for (layout, dtype), alike in kinds.items():
            for group in [alike] if math.prod(layout.shape) < below else [[i] for i in alike]:
                places = (place for i in group for place in range(starts[i], starts[i + 1]))
                stacks.append(Stack(tuple(group), tuple(places), layout, dtype))
        return cls(treedef, tuple(stacks))

    @property
    def count(self) -> int:
        return sum(len(stack.places) for stack in self.stacks)

    @property
    def dtype(self) -> Any:
        """Of the vectors: the widest of any leaf."""
        return np.result_type(np.float32, *(stack.dtype for stack in self.stacks))

    def zeros(self) -> Array:
        """A vector. It is never empty, as Orbax cannot save that."""
        return jnp.zeros(max(self.count, 1), self.dtype)

    def each(self, function: Callable[[Layout], Any]) -> np.ndarray:
        """For each block, numbers that follow from its shape."""
        values = {place: function(x.layout) for x in self.stacks for place in x.places}
        return np.array([values[place] for place in range(self.count)], self.dtype)

    def spread(self, flags: Sequence[Any]) -> Array:
        """A vector from a flag for each leaf."""
        layers = {i: math.prod(x.layout.stack_shape) for x in self.stacks for i in x.leaves}
        return jnp.array([x for i, x in enumerate(flags) for _ in range(layers[i])], bool)

    @functools.partial(jax.jit, static_argnums=0)
    def join(self, tree: Any) -> list[Array]:
        leaves = self.treedef.flatten_up_to(tree)

        def joined(stack: Stack) -> Array:
            own, stacked = [leaves[i] for i in stack.leaves], stack.layout.stacked
            message = "The gradients and params must have the shapes that init was given."
            chex.assert_shape(own, [stack.layout.shape] * len(own), custom_message=message)
            layers = jnp.stack([jnp.moveaxis(x, stacked, range(len(stacked))) for x in own])
            return layers.reshape(*stack.axis, *stack.layout.block_shape)

        return list(map(joined, self.stacks))

    @functools.partial(jax.jit, static_argnums=0)
    def split(self, arrays: list[Array]) -> Any:
        """Undoes `join`."""
        leaves = {}
        for (own, _, layout, _), x in zip(self.stacks, arrays, strict=True):
            inner = (n for axis, n in enumerate(layout.shape) if axis not in layout.stacked)
            for i, leaf in zip(own, x.reshape(len(own), *layout.stack_shape, *inner), strict=True):
                leaves[i] = jnp.moveaxis(leaf, range(len(layout.stacked)), layout.stacked)
        return self.treedef.unflatten([leaves[i] for i in range(len(leaves))])

    def numbers(self, vector: Array) -> Any:
        """A vector, as a tree like the parameters with a number for each layer."""
        shapes = {i: x.layout.stack_shape for x in self.stacks for i in x.leaves}
        return self.treedef.unflatten(portions(vector, [shapes[i] for i in sorted(shapes)]))

    def matrices(self, arrays: list[Array]) -> list[Array]:
        pairs = zip(self.stacks, arrays, strict=True)
        return [x.reshape(*stack.axis, *stack.layout.matrix_shape) for stack, x in pairs]

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `function` on each block's part of each list and vector. Scalars go to all blocks.

        The scalars that it returns come back as vectors, and its other arrays as lists.
        """

        def run(i: int, stack: Stack) -> Any:
            places = np.array(stack.places, np.int32).reshape(stack.axis)

            def part(x: Any) -> Any:
                x = x[i] if is_list(x) else x[places] if x.ndim else x
                # Vectors and pools are as wide as the widest leaf.
                return jax.tree.map(lambda y: y.astype(stack.dtype) if y.dtype == wide else y, x)

            own = jax.tree.map(part, arguments, is_leaf=is_list)
            axes = jax.tree.map(lambda x: 0 if x.ndim else None, own)
            return (jax.vmap(function, axes) if stack.axis else function)(*own)

        def gathered(*xs: Array) -> Any:
            return list(xs) if xs[0].ndim > len(self.stacks[0].axis) else pooled(xs, wide)[order]

        wide, order = self.dtype, np.argsort([i for stack in self.stacks for i in stack.places])
        return jax.tree.map(gathered, *itertools.starmap(run, enumerate(self.stacks)))


def is_list(x: Any) -> bool:
    return isinstance(x, list)


def pooled(parts: Sequence[Array], dtype: Any) -> Array:
    """One vector, never empty, for state that is not shaped like the parameters.

    With a part for each stack, it is the same whether or not leaves were stacked.
    """
    return jnp.concatenate([*(x.astype(dtype).ravel() for x in parts), jnp.zeros(1, dtype)])


def portions(pool: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Undoes `pooled`."""
    starts = itertools.accumulate(map(math.prod, shapes), initial=0)
    return [pool[i : i + math.prod(x)].reshape(x) for x, i in zip(shapes, starts, strict=False)]
