"""The direction's equations, on stacks of matrices. A *line* is a row or a column, once rotated."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import Precision, rsqrt

from optax_adasecant._src.blocks.numerics import GUARD, blend, growing_weight, ratio, root
from optax_adasecant._src.directions.matrix import bases

MOMENTUM_WEIGHT = 0.7
SQUARE_GROWTH = 8
LONGEST_GAP = 4
LONGEST_WAIT = 100
LONGEST_ELEMENT = 6
WEAK = 1e-3  # of the mean: a line this weak is not magnified in the other side's statistics


class Side(NamedTuple):
    """The statistics of a matrix's rows, or of its columns."""

    mean_sq: Array  # v, of each line
    mean_size: Array  # a, the running mean of each line's root mean square; a vector has none
    basis: Array  # Q
    covariance: Array  # C


def gap(steps: Array) -> Array:
    """The steps between samples of C. Covariances change fastest at first."""
    return jnp.minimum(1 + steps // 50, LONGEST_GAP)


def wait(steps: Array) -> Array:
    """The steps until Q next turns."""
    return jnp.minimum(1 + steps // 4, LONGEST_WAIT)


def tilt(steps: Array) -> Array:
    """The first samples have low rank, and leave part of the basis open."""
    return 0.1 / (1 + steps) ** 2


def sample_weight(age: Array, gap: Array) -> Array:
    return 1 / (4 + jnp.minimum(age / 14, 1000) / gap.astype(age.dtype))


def damping(age: Array) -> Array:
    """A direction that the loss ignores gets rounding errors, which add up in a long run."""
    return 2e-7 * jnp.clip(age, 50, 25_000)


def relative(x: Array) -> Array:
    return ratio(x, _mean(x))


def observed(side: Side, square: Array, weight: Array) -> Side:
    if side.mean_size.size:
        side = side._replace(mean_size=blend(side.mean_size, root(square), weight))
    return side._replace(mean_sq=blend(side.mean_sq, square, weight))


def presence(side: Side) -> Array:
    """How often each line has a gradient, beside the line that most often does."""
    share = ratio(side.mean_size**2, side.mean_sq)
    return ratio(share, jnp.max(share, -1, keepdims=True))


def line_factors(side: Side, age: Array) -> Array:
    """1/√v, less the boost that rarity alone would give, and a little more for weak directions."""
    v = relative(side.mean_sq)
    if not side.basis.size:
        return (root(presence(side)) if side.mean_size.size else 1) * rsqrt(v + GUARD**2)
    lift = (v + 0.1) ** -0.15
    return root(presence(side)) * rsqrt((v + damping(age)[..., None]) * _mean(lift**2)) * lift


def concentration(side: Side, square: Array) -> Array:
    """1 for a gradient of full rank, and k for one that fills a k-th of the directions.

    Under a gradient of rank r, a line's square over its mean has a variance of 2/r.
    """
    v = relative(side.mean_sq)
    surprise = relative(square / (v + WEAK)) - relative(v / (v + WEAK))
    return jnp.maximum(jnp.sum(surprise**2, -1) / 2, 1)


def next_concentration(old: Array, sample: Array, age: Array) -> Array:
    return blend(old, sample, 1 / jnp.minimum(1 + age / 6, 100))


def caution(concentration: Array, age: Array) -> Array:
    """A step of low rank changes much for a few examples, so it is taken as if at a later age."""
    return ((age + 50) / (age + 50 * jnp.sqrt(jnp.minimum(concentration, 32)))) ** 0.9


def advance(
    grad: Array, mean: Array, rows: Side, columns: Side, age: Array, scale: Array
) -> tuple[Array, Array, Side, Side, Array]:
    """M, W, the sides and the gradient's concentration. `age` and `scale` are `[...]`."""
    w = bases.rotated(rows.basis, columns.basis, grad)
    by_row, by_column = _mean(w**2).mean(-3)[..., 0], _mean(w**2, -2).reshape(columns.mean_sq.shape)
    weight = growing_weight(age, SQUARE_GROWTH)[..., None]
    rows, columns = observed(rows, by_row, weight), observed(columns, by_column, weight)

    per_level = 1 / (root(_mean(rows.mean_sq)) + GUARD)
    left, right = line_factors(rows, age), line_factors(columns, age)
    z = w * _of_rows(per_level * left) * _of_columns(right, w)
    z = jnp.clip(z, -LONGEST_ELEMENT, LONGEST_ELEMENT) * scale[..., None, None, None]
    mean = blend(mean, bases.unrotated(rows.basis, columns.basis, z, grad.shape), MOMENTUM_WEIGHT)

    shorter = (columns, by_column) if grad.shape[-1] < grad.shape[-2] else (rows, by_row)
    found = concentration(*shorter) if min(grad.shape[-2:]) > 1 else jnp.ones_like(age)
    return mean, w, rows, columns, found


def sampled(w: Array, rows: Side, columns: Side, weight: Array) -> tuple[Array, Array]:
    """Each side's next C, from W with the other side evened out (KL-Shampoo, arXiv:2509.03378)."""
    even_rows, even_columns = (rsqrt(relative(x.mean_sq) + WEAK) for x in (rows, columns))
    left, right, weight = rows.covariance, columns.covariance, weight[..., None, None, None]
    if left.size:
        left = blend(left, bases.row_products(left, w * _of_columns(even_columns, w)), weight)
    if right.size:
        right = blend(right, bases.column_products(w * _of_rows(even_rows)), weight)
    return left, right


def refreshed(pieces: Side, steps: Array) -> Side:
    """Turns each of a stack of pieces to its eigenbasis, and its lines' statistics with it."""
    turn, covariance = bases.diagonalized(pieces.covariance, tilt(steps.astype(pieces.basis.dtype)))
    carried = lambda x: jnp.sum(turn**2 * x[..., None], -2)  # noqa: E731
    basis = jax.lax.batch_matmul(pieces.basis, turn, precision=Precision.HIGHEST)
    return Side(carried(pieces.mean_sq), root(carried(pieces.mean_size**2)), basis, covariance)


def _mean(x: Array, axis: int = -1) -> Array:
    """0 for an empty leaf."""
    return x.sum(axis, keepdims=True) / max(x.shape[axis], 1)


def _of_rows(x: Array) -> Array:
    return x[..., None, :, None]


def _of_columns(x: Array, w: Array) -> Array:
    return x.reshape(*w.shape[:-2], 1, w.shape[-1])
