"""Runs the equations over every batch of a tree."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.matrices import from_matrices, to_matrices
from optax_adasecant._src.blocks.meshes import mesh_of, partitioned_freely
from optax_adasecant._src.blocks.ordering import LARGE_LEAF
from optax_adasecant._src.directions.interface import Formula, Inputs, ready
from optax_adasecant._src.directions.matrix import pools, rule
from optax_adasecant._src.directions.matrix.rule import Side


class MatrixState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    next_refresh: Array
    mean: optax.Updates  # M, the momentum of the whitened gradient
    rows: Side  # each field is one vector for all blocks
    columns: Side
    concentration: Array  # for each block, how far its gradients are from full rank


@dataclasses.dataclass(frozen=True)
class Matrix:
    """A `Direction` that undoes the correlations among a layer's inputs, and among its outputs."""

    stack_below: ClassVar[int] = LARGE_LEAF

    def init(self, batches: Batches, params: Any) -> MatrixState:
        return MatrixState(
            steps=jnp.zeros([], jnp.int32),
            next_refresh=jnp.zeros([], jnp.int32),
            mean=optax.tree.zeros_like(params),
            rows=pools.fresh(batches, 0),
            columns=pools.fresh(batches, 1),
            concentration=batches.zeros() + 1,
        )

    def update(
        self, batches: Batches, state: MatrixState, inputs: Inputs
    ) -> tuple[list[Formula], MatrixState]:
        joined = state._replace(mean=batches.join(state.mean))
        directions, new = _update(
            batches, mesh_of(inputs.params), joined, inputs.grads, inputs.ages
        )
        return list(map(ready, directions)), new._replace(mean=batches.split(new.mean, state.mean))

    def recall(self, state: MatrixState) -> Any:
        return state.mean


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(
    batches: Batches, mesh: Any, old: Any, grads: list[Array], ages: Array
) -> tuple[list[Array], MatrixState]:
    ages = jax.lax.stop_gradient(ages)
    numbers = batches.deal(ages, rule.caution(old.concentration, ages))
    sides = pools.by_batch(batches, 0, old.rows), pools.by_batch(batches, 1, old.columns)
    results = batches.map(
        _advance_anywhere, grads, old.mean, *sides, numbers, [old.steps] * len(grads)
    )
    directions, means, rows, columns, found = (
        list(column) for column in zip(*((*a, *b) for a, b in results), strict=True)
    )
    due = old.steps >= old.next_refresh
    return directions, MatrixState(
        steps=jnp.asarray(optax.safe_increment(old.steps)),
        next_refresh=jnp.where(due, old.steps + rule.wait(old.steps), old.next_refresh),
        mean=means,
        rows=pools.renewed(batches, 0, old.rows, rows, due, mesh),
        columns=pools.renewed(batches, 1, old.columns, columns, due, mesh),
        concentration=rule.next_concentration(old.concentration, batches.pack(found), ages),
    )


def _advance_anywhere(layout: Layout, *arguments: Any) -> Any:
    return partitioned_freely(functools.partial(_advance, layout), *arguments)


@functools.partial(jax.jit, static_argnums=0)  # traced once for each shape
def _advance(
    layout: Layout,
    grad: Array,
    mean: Array,
    rows: Side,
    columns: Side,
    numbers: list[Array],
    step: Array,
) -> Any:
    """The results that are shaped like the gradient, and then the others."""
    matrices = to_matrices(layout, grad), to_matrices(layout, mean)
    age, scale = (x.reshape(layout.stack_shape) for x in numbers)
    u, mean, *rest = rule.advance(*matrices, rows, columns, step, age, scale)
    return (from_matrices(layout, u), from_matrices(layout, mean)), rest
