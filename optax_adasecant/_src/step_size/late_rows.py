"""A row of a table ages from its own first gradient, so that one first seen late still learns."""

import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.batches import Batches, pooled, portions
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.step_size.rule import decay

UNSEEN = -1
# Bounds on a direction's elements. A row's first gradient makes its own far above the usual.
HASTENED_ELEMENT, LONGEST_ELEMENT = 2, 32


def is_table(layout: Layout) -> bool:
    """Whether a block is shaped like an embedding: a matrix at least twice as tall as wide."""
    sides = [layout.shape[axis] for axis in layout.inner]
    return len(sides) == 2 and sides[0] >= 2 * sides[1] > 0


def unseen(batches: Batches) -> Array:
    return pooled([jnp.full(shape, UNSEEN) for shape in _shapes(batches)], jnp.int32)


def births_of(batches: Batches, pool: Array) -> list[Array]:
    """For each batch, the update at which each row first had a gradient."""
    return portions(pool, _shapes(batches))


def next_births(births: Array, row_grad: Array, count: Array) -> Array:
    return jnp.where((births == UNSEEN) & (row_grad != 0), count, births)


def youth(births: Array, count: Array, age: Array) -> Array:
    """How much larger the step size would be, in parts of itself, at each row's own age.

    That is doubled, as a young block's short chord would also repeat its steps at once.
    """
    own = jnp.where(births == UNSEEN, age, jnp.minimum((count - births).astype(age.dtype), age))
    return 2 * (decay(own) / decay(age) - 1)


def hastened(u: Array, youth: Array) -> Array:
    longest = LONGEST_ELEMENT + HASTENED_ELEMENT * youth
    return jnp.clip((1 + youth) * u, -longest, longest)


def _shapes(batches: Batches) -> list[tuple[int, ...]]:
    def shape(layout: Layout) -> tuple[int, ...]:
        if not is_table(layout):
            return (0,)
        return tuple(1 if i == layout.inner[-1] else n for i, n in enumerate(layout.shape))

    return batches.map(shape)
