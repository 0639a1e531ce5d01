"""Runs the equations over a tree. Equal leaves are stacked, and a mesh shares out their sides."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from optax_adasecant._src.blocks.meshes import copied_out, mesh_of, shared_out, spread_out
from optax_adasecant._src.blocks.numerics import blend, weight_of
from optax_adasecant._src.blocks.stacks import Blocks, Stack
from optax_adasecant._src.directions.elementwise import momentum_weight
from optax_adasecant._src.directions.interface import Direction, Inputs
from optax_adasecant._src.directions.matrix import bases, rule
from optax_adasecant._src.directions.matrix.rule import Side

# Beside four products, the copying costs little. The state's layout depends on this number.
STACK_BELOW = 2**23


class MatrixState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    next_refresh: Array
    mean: optax.Updates  # m
    sides: Side  # each field has a vector for every stack's rows, then for every stack's columns
    concentration: Array  # k, of each block


class Matrix(Direction):
    def init(self, blocks: Blocks, params: Any) -> MatrixState:
        counts = jnp.zeros([], jnp.int32), jnp.zeros([], jnp.int32)
        sides = _fresh(blocks.merged(STACK_BELOW), params)
        return MatrixState(*counts, optax.tree.zeros_like(params), sides, blocks.zeros() + 1)

    def update(self, blocks: Blocks, state: Any, inputs: Inputs, **_: Any) -> Any:
        return _update(blocks, state, inputs)


@functools.partial(jax.jit, static_argnums=0)
def _update(blocks: Blocks, old: MatrixState, inputs: Inputs) -> tuple[list[Array], MatrixState]:
    merged, mesh, age = blocks.merged(STACK_BELOW), mesh_of(inputs.params), inputs.age

    def restacked(arrays: list[Array], before: Blocks, after: Blocks) -> list[Array]:
        if mesh is not None:  # or the sides' sharding would spread to the parameters
            leaves = before.split(arrays)
            small = lambda x: copied_out(x, mesh) if x.size < STACK_BELOW else x  # noqa: E731
            return after.join(jax.tree.map(small, leaves))
        return arrays if before == after else after.join(before.split(arrays))

    seen = jnp.minimum(age, old.steps.astype(age.dtype))  # less only if an upgrade restarted them
    grads, sides = (
        merged.matrices(restacked(inputs.grads, blocks, merged)),
        _loaded(merged, old.sides),
    )
    z, vs, relative, k, w = merged.map(rule.whitened, grads, _paired(sides), rule.line_weight(seen))
    sides = [x._replace(mean_sq=v) for x, v in zip(sides, vs[0] + vs[1], strict=True)]
    z = restacked(z, merged, blocks)
    weights = rule.caution(old.concentration, age), momentum_weight(age)
    means = blocks.map(rule.averaged, inputs.last, z, inputs.grads, *weights)

    gap = rule.gap(old.steps)
    sampling, due = old.steps % gap == 0, old.steps >= old.next_refresh

    def sample(stored: Side) -> Side:
        sides = _loaded(merged, stored)
        arguments = w, _paired(sides), relative, rule.covariance_weight(seen, gap)
        left, right = merged.map(rule.sampled, *stop_gradient(arguments))
        sides = [x._replace(covariance=c) for x, c in zip(sides, left + right, strict=True)]
        return _when(due, refresh, _stored(sides, mesh))

    def refresh(stored: Side) -> Side:
        return _stored([_refreshed(x, mesh) for x in _loaded(merged, stored)], mesh)

    return means, MatrixState(
        steps=jnp.asarray(optax.safe_increment(old.steps)),
        next_refresh=jnp.where(sampling & due, old.steps + rule.wait(old.steps), old.next_refresh),
        mean=blocks.split(means),
        sides=_when(sampling, sample, _stored(sides, mesh)),
        concentration=blend(old.concentration, k, weight_of(1 + age / 6, 100)),
    )


def _when(due: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """Unlike a `cond`, this is also skipped under `vmap`. To `jax.grad` it is a constant."""
    once = lambda carry: (jnp.zeros_like(due), function(carry[1]))  # noqa: E731
    return jax.lax.while_loop(lambda carry: carry[0], once, (due, stop_gradient(value)))[1]


def _refreshed(side: Side, mesh: Any) -> Side:
    if not side.basis.size:
        return side
    pieces = side.covariance.reshape(-1, *side.basis.shape[-2:])
    return rule.refreshed(side, shared_out(rule.next_turns, mesh, pieces).reshape(side.basis.shape))


@functools.partial(jax.jit, static_argnums=0, keep_unused=True)
def _fresh(blocks: Blocks, params: Any) -> Side:
    def eye(x: Array) -> Array:
        return jnp.broadcast_to(jnp.eye(x.shape[-1], dtype=x.dtype), x.shape)

    return _stored([x._replace(basis=eye(x.basis)) for x in _zeros(blocks)], mesh_of(params))


def _zeros(blocks: Blocks) -> list[Side]:
    def side(stack: Stack, axis: int) -> Side:
        pieces, size = bases.cut(stack.layout, axis)
        lines = max(stack.layout.matrix_shape[axis], pieces * size)
        shapes = (lines,), (pieces, size, size), (pieces, size, size)
        return Side(*(jnp.zeros((*stack.axis, *x), stack.dtype) for x in shapes))

    return [side(stack, axis) for axis in (0, 1) for stack in blocks.stacks]


def _paired(sides: list[Side]) -> tuple[list[Side], list[Side]]:
    return sides[: len(sides) // 2], sides[len(sides) // 2 :]


def _stored(sides: list[Side], mesh: Any) -> Side:
    """Orbax saves no empty array, and `optax.tree.map_params` needs a leaf where there are none."""

    def vectors(field: int) -> Any:
        found = (side[field].ravel() for side in sides if side[field].size)
        return tuple(spread_out(x, mesh) for x in found) or jnp.zeros(1, jnp.float32)

    return Side(*map(vectors, range(3)))


def _loaded(blocks: Blocks, stored: Side) -> list[Side]:
    fields = [iter(jax.tree.leaves(x)) for x in stored]
    return [
        Side(
            *(
                next(x).reshape(like.shape) if like.size else like
                for x, like in zip(fields, side, strict=True)
            )
        )
        for side in _zeros(blocks)
    ]
