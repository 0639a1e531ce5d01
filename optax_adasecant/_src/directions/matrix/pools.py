"""Keeps all blocks' sides in a few vectors, so that the state has no more arrays than Adam's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.batches import Batches, pooled, portions
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.matrices import matrix_shape
from optax_adasecant._src.blocks.meshes import shared_out
from optax_adasecant._src.blocks.ordering import when
from optax_adasecant._src.directions.matrix import whitening
from optax_adasecant._src.directions.matrix.rule import Side

Shapes = list[tuple[int, ...]]


@functools.partial(jax.jit, static_argnums=(0, 1))
def fresh(batches: Batches, axis: int) -> Side:
    """The pools of all rows, `axis=0`, or of all columns."""
    lines, factors = _shapes(batches, axis)
    mean_sq = pooled([jnp.zeros(shape) for shape in lines], batches.dtype)
    return Side(mean_sq, _identities(factors, batches.dtype), _identities(factors, batches.dtype))


def by_batch(batches: Batches, axis: int, pools: Side) -> list[Side]:
    lines, factors = _shapes(batches, axis)
    rows = zip(batches.all, *map(portions, pools, (lines, factors, factors)), strict=True)
    return [Side(*(x.astype(batch.dtype) for x in row)) for batch, *row in rows]


def renewed(
    batches: Batches, axis: int, old: Side, sides: list[Side], due: Array, mesh: Any
) -> Side:
    """Pools each batch's side again, and refreshes every P if that is `due`."""
    mean_sq = pooled([side.mean_sq for side in sides], batches.dtype)
    spread = pooled([side.spread for side in sides], batches.dtype)
    refresh = functools.partial(_refreshed, _shapes(batches, axis)[1], mesh)
    # `eigh` has no derivative at repeated eigenvalues, so P is a constant to `jax.grad`.
    return Side(mean_sq, *when(due, refresh, jax.lax.stop_gradient((old.root, spread))))


def _refreshed(shapes: Shapes, mesh: Any, pools: tuple[Array, Array]) -> tuple[Array, Array]:
    """Pieces of one size are decomposed together."""
    roots, spreads = (portions(pool, shapes) for pool in pools)
    for size in sorted({shape[-1] for shape in shapes} - {0}):
        picked = [i for i, shape in enumerate(shapes) if shape[-1] == size]
        stacks = (
            jnp.concatenate([x[i].reshape(-1, size, size) for i in picked])
            for x in (roots, spreads)
        )
        new = shared_out(whitening.refreshed, mesh, *stacks)
        for i, part in zip(picked, portions(new.ravel(), [shapes[i] for i in picked]), strict=True):
            roots[i] = part
    return pooled(roots, pools[0].dtype), _identities(shapes, pools[0].dtype)


def _identities(shapes: Shapes, dtype: Any) -> Array:
    return pooled([jnp.broadcast_to(jnp.eye(x[-1], dtype=dtype), x) for x in shapes], dtype)


def _shapes(batches: Batches, axis: int) -> tuple[Shapes, Shapes]:
    """Each batch's shape of `mean_sq`, and of P and C."""

    def shapes(layout: Layout) -> tuple[tuple[int, ...], tuple[int, ...]]:
        side, other = matrix_shape(layout)[:: -1 if axis else 1]
        pieces, size = whitening.cut(side, other)
        return (*layout.stack_shape, side), (*layout.stack_shape, pieces, size, size)

    pairs = batches.map(shapes)
    return [line for line, _ in pairs], [factor for _, factor in pairs]
