"""Keeps all blocks' sides in a few vectors, so that the state has no more arrays than Adam's.

A list of sides has every batch's rows, and then every batch's columns.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.batches import Batches, pooled, portions
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.matrices import matrix_shape
from optax_adasecant._src.blocks.meshes import shared_out
from optax_adasecant._src.directions.matrix import bases, rule
from optax_adasecant._src.directions.matrix.rule import Side


@functools.partial(jax.jit, static_argnums=0)
def fresh(batches: Batches) -> Side:
    shapes = _shapes(batches)
    mean_sq, mean_size = (
        jnp.zeros(sum(math.prod(x[i]) for x in shapes) + 1, batches.dtype) for i in (0, 1)
    )
    eyes = [jnp.broadcast_to(jnp.eye(x.basis[-1], dtype=batches.dtype), x.basis) for x in shapes]
    basis = pooled(eyes, batches.dtype)
    return Side(mean_sq, mean_size, basis, jnp.zeros_like(basis))


def by_batch(batches: Batches, pools: Side) -> tuple[list[Side], list[Side]]:
    """Each batch's rows, and each batch's columns."""
    pairs = zip(2 * batches.all, _sides(batches, pools), strict=True)
    sides = [Side(*(x.astype(batch.dtype) for x in side)) for batch, side in pairs]
    return sides[: len(batches.all)], sides[len(batches.all) :]


def refreshed(batches: Batches, mesh: Any, steps: Array, pools: Side) -> Side:
    """Pieces of one size are decomposed together."""
    sides = _sides(batches, pools)
    for size in sorted({side.basis.shape[-1] for side in sides if side.basis.size}):
        picked = [i for i, x in enumerate(sides) if x.basis.size and x.basis.shape[-1] == size]
        new = shared_out(rule.refreshed, mesh, _pieces([sides[i] for i in picked], size), steps)
        shapes = [[x.shape for x in sides[i]] for i in picked]
        for i, side in zip(picked, _portions(Side(*map(jnp.ravel, new)), shapes), strict=True):
            sides[i] = side
    return Side(*(pooled(field, batches.dtype) for field in zip(*sides, strict=True)))


def _pieces(sides: Sequence[Side], size: int) -> Side:
    shapes = (size,), (size,), (size, size), (size, size)
    fields = zip(zip(*sides, strict=True), shapes, strict=True)
    return Side(*(jnp.concatenate([x.reshape(-1, *shape) for x in xs]) for xs, shape in fields))


def _sides(batches: Batches, pools: Side) -> list[Side]:
    return _portions(pools, _shapes(batches))


def _portions(pools: Side, shapes: Sequence[Any]) -> list[Side]:
    fields: list[list[Array]] = list(map(portions, pools, zip(*shapes, strict=True)))
    return list(map(Side, *fields))


def _shapes(batches: Batches) -> list[Any]:
    """Sides that hold their arrays' shapes."""

    def shapes(layout: Layout, order: int) -> Any:
        side, other = matrix_shape(layout)[::order]
        pieces, size = bases.cut(side, other)
        lines: Any = (*layout.stack_shape, max(side, pieces * size))
        factors: Any = (*layout.stack_shape, pieces, size, size)
        sizes: Any = lines if min(side, other) > 1 else (0,)
        return Side(lines, sizes, factors, factors)

    return [shapes(batch.layout, order) for order in (1, -1) for batch in batches.all]
