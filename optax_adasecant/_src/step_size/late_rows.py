"""A row of a table ages from its own first gradient, so that one first seen late still learns."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.step_size.rule import decay

UNSEEN = -1


def shapes(blocks: Blocks) -> list[tuple[int, ...]]:
    """Of each stack's births. A table is a matrix that is at least twice as tall as wide."""
    sides = [(stack.axis, stack.layout.block_shape) for stack in blocks.stacks]
    return [(*axis, x[0] if len(x) == 2 and x[0] >= 2 * x[1] > 0 else 0) for axis, x in sides]


def hastened(grad: Array, u: Array, births: Array, count: Array, age: Array, haste: Array) -> Any:
    """The direction, lengthened by each row's youth, and the rows' births."""
    if not births.size:
        return u, births
    births = jnp.where((births == UNSEEN) & jnp.any(grad != 0, 1), count, births)
    own_age = jnp.minimum((count - births).astype(age.dtype), age)[:, None]
    youth = decay(own_age) / decay(age) - 1
    longest = 32 + 4 * youth  # a row's first gradient makes its direction far longer than usual
    return jnp.clip((1 + haste * youth) * u, -longest, longest), births
