"""Runs the equations over a tree, and keeps all blocks' sides in three vectors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from optax_adasecant._src.blocks.meshes import mesh_of, shared_out
from optax_adasecant._src.blocks.stacks import Blocks, Stack, pooled, portions
from optax_adasecant._src.directions.interface import Direction, Inputs
from optax_adasecant._src.directions.matrix import bases, rule
from optax_adasecant._src.directions.matrix.rule import Side


class MatrixState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    next_refresh: Array
    mean: optax.Updates  # m
    sides: Side  # each field is a vector: every stack's rows, then every stack's columns
    concentration: Array  # k, of each block


class Matrix(Direction):
    haste = 2.6

    def init(self, blocks: Blocks, params: Any) -> MatrixState:
        counts = jnp.zeros([], jnp.int32), jnp.zeros([], jnp.int32)
        mean = optax.tree.zeros_like(params)
        return MatrixState(*counts, mean, _fresh(blocks), blocks.zeros() + 1)

    def update(self, blocks: Blocks, state: Any, inputs: Inputs, **_: Any) -> Any:
        return _update(blocks, state, inputs)


@functools.partial(jax.jit, static_argnums=0)
def _update(blocks: Blocks, old: MatrixState, inputs: Inputs) -> tuple[list[Array], MatrixState]:
    grads, last, age = blocks.matrices(inputs.grads), blocks.matrices(inputs.last), inputs.age
    gap, due = rule.gap(old.steps), old.steps >= old.next_refresh
    seen = jnp.minimum(age, old.steps.astype(age.dtype))  # less only if an upgrade restarted them
    arguments = grads, last, _by_stack(blocks, old.sides), old.concentration, age, seen
    means, (rows, columns), concentration, w = blocks.map(rule.advance, *arguments)
    mean_sq = pooled(rows.mean_sq + columns.mean_sq, blocks.dtype)

    def sample(covariance: Array) -> Array:
        sides = _by_stack(blocks, Side(mean_sq, old.sides.basis, covariance))
        left, right = blocks.map(rule.sampled, *stop_gradient((w, sides, seen, gap)))
        return pooled(left + right, blocks.dtype)

    covariance = _when(old.steps % gap == 0, sample, old.sides.covariance)
    refresh = functools.partial(_refreshed, blocks, mesh_of(inputs.params), old.steps)
    turned = _when(due, refresh, Side(mean_sq, old.sides.basis, covariance))
    sides = turned._replace(mean_sq=jnp.where(due, turned.mean_sq, mean_sq))
    next_refresh = jnp.where(due, old.steps + rule.wait(old.steps), old.next_refresh)
    steps = jnp.asarray(optax.safe_increment(old.steps))
    means = [m.reshape(like.shape) for m, like in zip(means, inputs.last, strict=True)]
    return means, MatrixState(steps, next_refresh, blocks.split(means), sides, concentration)


def _when(due: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """Unlike a `cond`, this is also skipped under `vmap`. To `jax.grad` it is a constant."""
    once = lambda carry: (jnp.zeros_like(due), function(carry[1]))  # noqa: E731
    return jax.lax.while_loop(lambda carry: carry[0], once, (due, stop_gradient(value)))[1]


def _refreshed(blocks: Blocks, mesh: Any, steps: Array, pools: Side) -> Side:
    """Pieces of one size are decomposed together."""
    shapes = _shapes(blocks)
    sides = _portions(pools, shapes)
    for size in {x.basis[-1] for x in shapes if all(x.basis)}:
        picked = [i for i, x in enumerate(shapes) if all(x.basis) and x.basis[-1] == size]
        v, *squares = _pooled(blocks, [sides[i] for i in picked])
        pieces = Side(v[:-1].reshape(-1, size), *(x[:-1].reshape(-1, size, size) for x in squares))
        new = shared_out(jax.vmap(rule.refreshed, (0, None)), mesh, pieces, steps)
        new = _portions(Side(*map(jnp.ravel, new)), [shapes[i] for i in picked])
        sides = [new[picked.index(i)] if i in picked else side for i, side in enumerate(sides)]
    return _pooled(blocks, sides)


@functools.partial(jax.jit, static_argnums=0)
def _fresh(blocks: Blocks) -> Side:
    sides = [Side(*map(jnp.zeros, shapes)) for shapes in _shapes(blocks)]
    eyes = (jnp.broadcast_to(jnp.eye(x.basis.shape[-1]), x.basis.shape) for x in sides)
    return _pooled(blocks, [x._replace(basis=eye) for x, eye in zip(sides, eyes, strict=True)])


def _by_stack(blocks: Blocks, pools: Side) -> tuple[list[Side], list[Side]]:
    sides = _portions(pools, _shapes(blocks))
    return sides[: len(blocks.stacks)], sides[len(blocks.stacks) :]


def _pooled(blocks: Blocks, sides: Sequence[Side]) -> Side:
    return Side(*(pooled(field, blocks.dtype) for field in zip(*sides, strict=True)))


def _portions(pools: Side, shapes: Sequence[Any]) -> list[Side]:
    return list(map(Side, *map(portions, pools, zip(*shapes, strict=True))))


def _shapes(blocks: Blocks) -> list[Any]:
    """Sides that hold their arrays' shapes."""

    def shapes(stack: Stack, axis: int) -> Any:
        pieces, size = bases.cut(stack.layout, axis)
        lines = max(stack.layout.matrix_shape[axis], pieces * size)
        return Side._make([(*stack.axis, lines), *2 * [(*stack.axis, pieces, size, size)]])

    return [shapes(stack, axis) for axis in (0, 1) for stack in blocks.stacks]
