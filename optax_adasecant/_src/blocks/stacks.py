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
        places = (tuple(range(*ends)) for ends in itertools.pairwise(starts))
        singles = ((i,) for i in range(len(leaves)))
        alone = cls(treedef, tuple(map(Stack, singles, places, layouts, (x.dtype for x in leaves))))
        # On a mesh, leaves of one shape may be sharded differently.
        return alone.merged(below if mesh_of(tree) is None else 0)

    def merged(self, below: int) -> Self:
        """With one stack for all equal leaves of fewer than so many elements."""
        kinds: dict[tuple[Layout, Any], list[Stack]] = {}
        for stack in self.stacks:
            kinds.setdefault((stack.layout, stack.dtype), []).append(stack)
        stacks = []
        for (layout, dtype), alike in kinds.items():
            leaves = tuple(i for stack in alike for i in stack.leaves)
            places = tuple(i for stack in alike for i in stack.places)
            small = math.prod(layout.shape) < below
            stacks += [Stack(leaves, places, layout, dtype)] if small else alike
        return type(self)(self.treedef, tuple(stacks))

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
            x = x.reshape(len(own), *layout.stack_shape, *inner)
            for place, i in enumerate(own):
                leaf = rows(x, (place,)) if len(own) > 1 else x[0]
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

        parts, treedef = jax.tree.flatten(arguments, is_leaf=is_list)
        vectors = [i for i, x in enumerate(parts) if not is_list(x) and x.ndim]
        table = jnp.stack([parts[i] for i in vectors] or [self.zeros()], 1)

        def run(i: int, stack: Stack) -> Any:
            numbers = dict(
                zip(vectors, jnp.unstack(rows(table, stack.places), axis=-1), strict=False)
            )
            own = [x[i] if is_list(x) else numbers.get(j, x) for j, x in enumerate(parts)]
            # Vectors and pools are as wide as the widest leaf.
            narrowed = lambda x: x.astype(stack.dtype) if x.dtype == wide else x  # noqa: E731
            own = jax.tree.map(narrowed, treedef.unflatten(own))
            axes = jax.tree.map(lambda x: 0 if x.ndim else None, own)
            return (jax.vmap(function, axes) if stack.axis else function)(*own)

        def gathered(*xs: Array) -> Any:
            return list(xs) if xs[0].ndim > len(self.stacks[0].axis) else pooled(xs, wide)[order]

        wide, order = self.dtype, np.argsort([i for stack in self.stacks for i in stack.places])
        return jax.tree.map(gathered, *itertools.starmap(run, enumerate(self.stacks)))


def rows(x: Array, places: tuple[int, ...]) -> Array:
    """Those rows of `x`, or that one row.

    XLA compiles equal loops once, which halves the time to compile. A lone index would be written
    into its loop and make it unequal, so it travels in a pair.
    """
    if len(places) != 1:
        return jnp.take(x, np.array(places, np.int32), 0, mode="clip")
    return rows(x, (*places, (places[0] - 1) % len(x)))[0]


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
