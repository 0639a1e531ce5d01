"""The direction's equations, on one matrix. A *line* is a row or a column, once rotated."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import rsqrt

from optax_adasecant._src.blocks.numerics import GUARD, blend, mean, ratio, root, weight_of
from optax_adasecant._src.directions.elementwise import momentum
from optax_adasecant._src.directions.matrix import bases

CAUTION = 0.9
DAMPING = 1e-4
LONGEST_ELEMENT = 6
LONGEST_GAP, LONGEST_WAIT = 4, 100
WEAK = 1e-3  # of the mean: a line this weak is not magnified in the other side's statistics


class Side(NamedTuple):
    """The statistics of a matrix's rows, or of its columns."""

    mean_sq: Array  # v, of each line
    basis: Array  # Q
    covariance: Array  # C, in that basis


def gap(steps: Array) -> Array:
    """The steps between samples of C. Covariances change fastest at first."""
    return jnp.minimum(1 + steps // 50, LONGEST_GAP)


def wait(steps: Array) -> Array:
    """The steps until Q next turns."""
    return jnp.minimum(1 + steps // 4, LONGEST_WAIT)


def relative(x: Array) -> Array:
    return ratio(x, mean(x))


def observed(side: Side, square: Array, age: Array) -> Side:
    return side._replace(mean_sq=blend(side.mean_sq, square, weight_of(1 + age / 24)))


def line_factors(side: Side) -> Array:
    """1/√v. Rotating leaves rounding errors in a line that has no gradient, hence the damping."""
    return rsqrt(relative(side.mean_sq) + (DAMPING if side.basis.size else GUARD**2))


def next_concentration(old: Array, side: Side, square: Array, age: Array) -> Array:
    """k, if gradients fill a k-th of the directions: at rank r, square/v has a variance of 2/r."""
    v = relative(side.mean_sq)
    surprise = relative(square / (v + WEAK)) - relative(v / (v + WEAK))
    return blend(old, jnp.maximum(jnp.sum(surprise**2) / 2, 1), weight_of(1 + age / 6, 100))


def caution(concentration: Array, age: Array) -> Array:
    """A step of low rank changes much for a few examples, so it is taken as if at a later age."""
    return ((age + 50) / (age + 50 * jnp.sqrt(jnp.minimum(concentration, 32)))) ** CAUTION


def advance(grad: Array, m: Array, sides: Any, k: Array, age: Array, seen: Array) -> Any:
    """The next momentum, sides and concentration, and Wᵀ. The sides have `seen` so many steps."""
    padding = [(0, len(side.mean_sq) - n) for side, n in zip(sides, grad.shape, strict=True)]
    w = bases.turned(jnp.pad(grad, padding), sides[0].basis, sides[1].basis)
    squares = jax.vmap(mean, 1)(w**2), jax.vmap(mean)(w**2)
    rows, columns = sides = tuple(map(observed, sides, squares, (seen, seen)))

    level = root(mean(rows.mean_sq)) + GUARD
    z = w * line_factors(columns)[:, None] * (line_factors(rows) / level)[None]
    z = caution(k, age) * jnp.clip(z, -LONGEST_ELEMENT, LONGEST_ELEMENT)
    z = bases.turned(z, columns.basis.mT, rows.basis.mT)[: len(grad), : grad.shape[1]]
    # Rotating mixes elements, and would move those that a mask keeps from having a gradient.
    m = momentum(m, jnp.where(grad == 0, 0, z), age)

    shorter = int(grad.shape[1] < grad.shape[0])
    return m, sides, next_concentration(k, sides[shorter], squares[shorter], age), w


def sampled(w: Array, sides: Any, seen: Array, gap: Array) -> Any:
    """Each side's next C, from W with the other side evened out (KL-Shampoo, arXiv:2509.03378)."""
    weight = weight_of(4 + jnp.minimum(seen / 20, 1000) / gap.astype(seen.dtype), jnp.inf)

    def covariance(side: Side, other: Side, w: Array) -> Array:
        if not side.basis.size:
            return side.covariance
        x = bases.pieces_of(w * rsqrt(relative(other.mean_sq) + WEAK)[None], side.basis)
        return blend(side.covariance, bases.product(x, x.mT), weight)

    return covariance(sides[0], sides[1], w.T), covariance(sides[1], sides[0], w)


def refreshed(piece: Side, steps: Array) -> Side:
    """Turns one piece of a side to its eigenbasis, and its lines' statistics with it."""
    tilt = 0.1 / (1 + steps.astype(piece.basis.dtype)) ** 2  # the first samples have low rank
    turn, values = bases.diagonalized(piece.covariance, tilt)
    basis = jnp.matmul(piece.basis, turn, precision="highest")
    return Side(jnp.sum(turn**2 * piece.mean_sq[:, None], 0), basis, jnp.diag(values))
