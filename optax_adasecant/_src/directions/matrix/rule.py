"""The direction's equations, on stacks of matrices: `[..., rows, columns]`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.numerics import blend, growing_weight, ratio, root
from optax_adasecant._src.directions.matrix import whitening

MOMENTUM_WEIGHT = 1 / 2
SQUARE_GROWTH = 3
LONGEST_WAIT = 50
WINDOW = 256
# Whitening leaks rounding errors into rows whose gradient has died, and these must stay small.
DAMPING = 1e-6
GUARD = 1e-12


class Side(NamedTuple):
    """The statistics of a matrix's rows, or of its columns."""

    mean_sq: Array  # of each whitened row
    root: Array  # P
    spread: Array  # C


def spread_weight(age: Array) -> Array:
    """The first samples have low rank, so the identity counts as three."""
    return 1 / (4 + jnp.minimum(age / 14, 1000))


def wait(steps: Array) -> Array:
    """The steps until the next refresh. Covariances change fastest at first."""
    return jnp.clip(1 + steps // 10, 1, LONGEST_WAIT)


def concentration(sample: Array, other_side: int) -> Array:
    """1 for a gradient of full rank, and k for one that fills a k-th of the directions."""
    if not sample.size:
        return jnp.ones(sample.shape[:-3], sample.dtype)
    size = sample.shape[-1]
    return jnp.maximum(size * jnp.mean(sample**2, (-3, -2, -1)) - size / other_side, 1)


def next_concentration(old: Array, sample: Array, age: Array) -> Array:
    return blend(old, sample, 1 / jnp.minimum(1 + age / 6, 100))


def caution(concentration: Array, age: Array) -> Array:
    """A step of low rank changes much for a few examples, so it is taken as if at a later age."""
    return ((age + 50) / (age + 50 * jnp.minimum(concentration, 32) ** 0.7)) ** 0.9


def relative(mean_sq: Array) -> Array:
    return ratio(mean_sq, _mean(mean_sq, -1)[..., None])


def normalized(mean: Array, row_sq: Array, column_sq: Array, scale: Array) -> Array:
    """U = M/√V, where V is the product of the rows' and the columns' mean squares."""
    level = root(_mean(row_sq, -1)) + GUARD
    by_row = (scale / level)[..., None] * jax.lax.rsqrt(relative(row_sq) + DAMPING)
    by_column = jax.lax.rsqrt(relative(column_sq) + DAMPING)
    return mean * by_row[..., :, None] * by_column[..., None, :]


def window(white: Array, mean_sq: Array, axis: int, step: Array) -> tuple[Array, Array]:
    """Part of a long whitened side, another at each step: its lines hold the same examples."""
    length = white.shape[axis]
    if length <= 2 * WINDOW:
        return white, mean_sq
    start = step % -(-length // WINDOW) * WINDOW
    return (
        jax.lax.dynamic_slice_in_dim(white, start, WINDOW, axis),
        jax.lax.dynamic_slice_in_dim(mean_sq, start, WINDOW, -1),
    )


def covariance(
    side: Side, other: Side, white: Array, axis: int, step: Array
) -> tuple[Array, Array]:
    """A sample of C, and its concentration. The other side is evened out, as it may have no P."""
    other_axis, other_sq = -3 - axis, relative(other.mean_sq)
    if other.root.size:
        white, other_sq = window(white, other_sq, other_axis, step)
    even = white * jnp.expand_dims(jax.lax.rsqrt(other_sq + 1e-3), axis)
    sample = whitening.covariance(side.spread, jax.lax.stop_gradient(even), axis)
    return sample, concentration(sample, white.shape[other_axis])


def advance(
    grad: Array, mean: Array, rows: Side, columns: Side, step: Array, age: Array, scale: Array
) -> tuple[Array, Array, Side, Side, Array]:
    """U, M, the sides and the gradient's concentration. `age` and `scale` are `[...]`."""
    white = whitening.whiten(columns.root, whitening.whiten(rows.root, grad, -2), -1)
    weight = growing_weight(age, SQUARE_GROWTH)[..., None]
    rows = rows._replace(mean_sq=blend(rows.mean_sq, _mean(white**2, -1), weight))
    columns = columns._replace(mean_sq=blend(columns.mean_sq, _mean(white**2, -2), weight))
    mean = blend(mean, white, MOMENTUM_WEIGHT)

    row_sample, by_rows = covariance(rows, columns, white, -2, step)
    column_sample, by_columns = covariance(columns, rows, white, -1, step)
    weight = spread_weight(age)
    return (
        normalized(mean, rows.mean_sq, columns.mean_sq, scale),
        mean,
        rows._replace(spread=whitening.observe(rows.spread, row_sample, weight)),
        columns._replace(spread=whitening.observe(columns.spread, column_sample, weight)),
        by_columns if grad.shape[-1] < grad.shape[-2] else by_rows,
    )


def _mean(x: Array, axis: int) -> Array:
    """0 for an empty leaf."""
    return x.sum(axis) / max(x.shape[axis], 1)
