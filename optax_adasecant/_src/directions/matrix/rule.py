"""The direction's equations, on one matrix. A *line* is a row or a column, once rotated."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import rsqrt

from optax_adasecant._src.blocks.numerics import GUARD, blend, mean, ratio, root, weight_of
from optax_adasecant._src.directions.matrix import bases

CAUTION = 1.2
DAMPING = 1e-4
LONGEST_GAP, LONGEST_WAIT = 4, 100
WEAK = 1e-3  # of the mean: a line this weak is not magnified in the other side's statistics


class Side(NamedTuple):
    """The statistics of a matrix's rows, or of its columns."""

    mean_sq: Any  # v, of each line
    basis: Any  # Q
    covariance: Any  # C, in that basis


def gap(steps: Array) -> Array:
    """The steps between samples of C. Covariances change fastest at first."""
    return jnp.minimum(1 + steps // 50, LONGEST_GAP)


def wait(steps: Array) -> Array:
    """The steps until Q next turns."""
    return jnp.minimum(1 + steps // 5, LONGEST_WAIT)


def line_weight(seen: Array) -> Array:
    return weight_of(1 + seen / 16)


def covariance_weight(seen: Array, gap: Array) -> Array:
    return weight_of(4 + jnp.minimum(seen / 40, 1000) / gap.astype(seen.dtype), jnp.inf)


def caution(concentration: Array, age: Array) -> Array:
    """A step of low rank changes much for a few examples, so it is taken as if at a later age."""
    return ((age + 75) / (age + 75 * jnp.sqrt(jnp.minimum(concentration, 32)))) ** CAUTION


def concentration(v: Array, square: Array) -> Array:
    """k, if gradients fill a k-th of the directions: at rank r, square/v has a variance of 2/r."""
    seen, usual = (ratio(x, mean(x)) for x in (square / (v + WEAK), v / (v + WEAK)))
    return jnp.maximum(jnp.sum((seen - usual) ** 2) / 2, 1)


def whitened(grad: Array, sides: Any, weight: Array) -> Any:
    """Z; each side's next v, and that over its mean; a sample of k; and Wᵀ."""
    rows, columns = sides
    padding = [(0, len(side.mean_sq) - n) for side, n in zip(sides, grad.shape, strict=True)]
    w = bases.turned(jnp.pad(grad, padding), rows.basis, columns.basis)
    squares = jax.vmap(mean, 1)(w**2), jax.vmap(mean)(w**2)
    vs = tuple(blend(side.mean_sq, x, weight) for side, x in zip(sides, squares, strict=True))
    shorter = int(grad.shape[1] < grad.shape[0])
    level = mean(vs[shorter])  # both sides have this mean
    relative = ratio(vs[0], level), ratio(vs[1], level)

    # Rotating leaves rounding errors in a line that has no gradient, hence the damping.
    damping = (DAMPING if side.basis.size else GUARD**2 for side in sides)
    left, right = (rsqrt(v + x) for v, x in zip(relative, damping, strict=True))
    z = w * right[:, None] * (left / (root(level) + GUARD))[None]
    z = bases.turned(z, columns.basis.mT, rows.basis.mT)[: len(grad), : grad.shape[1]]
    k = concentration(relative[shorter], squares[shorter]) if min(grad.shape) > 1 else 1.0
    return z, vs, relative, jnp.asarray(k, z.dtype), w


def averaged(m: Array, z: Array, grad: Array, caution: Array, weight: Array) -> Array:
    """Rotating mixes elements, and would move those that a mask keeps from having a gradient."""
    return blend(m, jnp.where(grad == 0, 0, caution * z.reshape(m.shape)), weight)


def sampled(w: Array, sides: Any, relative: Any, weight: Array) -> Any:
    """Each side's next C, from W with the other side evened out (KL-Shampoo, arXiv:2509.03378)."""

    def covariance(side: Side, other: Array, w: Array) -> Array:
        if not side.basis.size:
            return side.covariance
        x = bases.pieces_of(w * rsqrt(other + WEAK)[None], side.basis)
        return blend(side.covariance, bases.product(x, x.mT), weight)

    return covariance(sides[0], relative[1], w.T), covariance(sides[1], relative[0], w)


def next_turns(covariances: Array) -> Array:
    return jax.vmap(lambda x: bases.next_turn(x, DAMPING))(covariances)


def refreshed(side: Side, turn: Array) -> Side:
    """Turns a side's pieces, and their statistics with them."""
    mean_sq = jnp.sum(turn**2 * side.mean_sq.reshape(*turn.shape[:-1], 1), -2)
    with jax.default_matmul_precision("highest"):  # or errors would add up, turn after turn
        basis, covariance = side.basis @ turn, turn.mT @ side.covariance @ turn
    return Side(mean_sq.reshape(side.mean_sq.shape), basis, covariance)
