"""Runs the equations over every batch of a tree."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from optax_adasecant._src.blocks.batches import Batches, pooled
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.matrices import from_matrices, to_matrices
from optax_adasecant._src.blocks.meshes import mesh_of, partitioned_freely
from optax_adasecant._src.blocks.ordering import when
from optax_adasecant._src.directions.interface import Formula, Inputs, ready
from optax_adasecant._src.directions.matrix import pools, rule
from optax_adasecant._src.directions.matrix.rule import Side


class MatrixState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    next_refresh: Array
    mean: optax.Updates  # M, the last direction
    sides: Side  # each field is one vector for all blocks' rows and columns
    concentration: Array  # for each block, how far its gradients are from full rank


@dataclasses.dataclass(frozen=True)
class Matrix:
    """A `Direction` that undoes the correlations among a layer's inputs, and among its outputs."""

    def init(self, batches: Batches, params: Any) -> MatrixState:
        return MatrixState(
            steps=jnp.zeros([], jnp.int32),
            next_refresh=jnp.zeros([], jnp.int32),
            mean=optax.tree.zeros_like(params),
            sides=pools.fresh(batches),
            concentration=batches.zeros() + 1,
        )

    def update(
        self, batches: Batches, state: MatrixState, inputs: Inputs
    ) -> tuple[list[Formula], MatrixState]:
        joined = state._replace(mean=inputs.recalled)
        new = _update(batches, mesh_of(inputs.params), joined, inputs.grads, inputs.ages)
        return list(map(ready, new.mean)), new._replace(mean=batches.split(new.mean, state.mean))

    def recall(self, state: MatrixState) -> Any:
        return state.mean


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(batches: Batches, mesh: Any, old: Any, grads: list[Array], ages: Array) -> Any:
    ages, advance = stop_gradient(ages), functools.partial(_advance_all, batches)
    means, (sides, found) = partitioned_freely(advance, grads, old, ages)
    due = old.steps >= old.next_refresh
    # `eigh` has no derivative at repeated eigenvalues, so Q is a constant to `jax.grad`.
    refresh = functools.partial(pools.refreshed, batches, mesh, old.steps)
    turned = when(due, refresh, stop_gradient(sides))
    return MatrixState(
        steps=jnp.asarray(optax.safe_increment(old.steps)),
        next_refresh=jnp.where(due, old.steps + rule.wait(old.steps), old.next_refresh),
        mean=means,
        sides=turned._replace(
            mean_sq=jnp.where(due, turned.mean_sq, sides.mean_sq),
            mean_size=jnp.where(due, turned.mean_size, sides.mean_size),
        ),
        concentration=rule.next_concentration(old.concentration, found, ages),
    )


def _advance_all(batches: Batches, grads: list[Array], old: Any, ages: Array) -> Any:
    """The means, and then the pools and each block's concentration."""
    gap = rule.gap(old.steps)
    numbers = batches.deal(ages, rule.caution(old.concentration, ages))
    results = batches.map(_advance, grads, old.mean, *pools.by_batch(batches, old.sides), numbers)
    means, rotated, rows, columns, found = zip(*results, strict=True)
    mean_sq, mean_size = (
        pooled([side[i] for side in rows + columns], batches.dtype) for i in (0, 1)
    )
    sides = old.sides._replace(mean_sq=mean_sq, mean_size=mean_size)

    def sample(covariance: Array) -> Array:
        now = pools.by_batch(batches, stop_gradient(sides._replace(covariance=covariance)))
        weights = batches.deal(rule.sample_weight(ages, gap))
        left, right = zip(*batches.map(_sample, stop_gradient(rotated), *now, weights), strict=True)
        return pooled(left + right, batches.dtype)

    covariance = when(old.steps % gap == 0, sample, stop_gradient(sides.covariance))
    return list(means), (sides._replace(covariance=covariance), batches.pack(found))


@functools.partial(jax.jit, static_argnums=0)  # traced once for each shape
def _advance(
    layout: Layout, grad: Array, mean: Array, rows: Side, columns: Side, numbers: list[Array]
) -> Any:
    matrices = to_matrices(layout, grad), to_matrices(layout, mean)
    age, scale = (x.reshape(layout.stack_shape) for x in numbers)
    mean, *rest = rule.advance(*matrices, rows, columns, age, scale)
    return from_matrices(layout, mean), *rest


@functools.partial(jax.jit, static_argnums=0)
def _sample(layout: Layout, w: Array, rows: Side, columns: Side, weight: list[Array]) -> Any:
    return rule.sampled(w, rows, columns, weight[0].reshape(layout.stack_shape))
