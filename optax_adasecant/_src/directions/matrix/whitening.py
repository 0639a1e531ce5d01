"""Whitens one side of a stack of matrices: the rows or the columns.

A side has a `root`, P = L^(-1/2), where L is the covariance of its gradients once the other side
is whitened (KL-Shampoo, arXiv:2509.03378). It also has a `spread`, C: the covariance that is left
after P. From time to time P takes C over, and C starts again from the identity. A long side is cut
into pieces, each with a P and a C of its own.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import Precision

from optax_adasecant._src.blocks.numerics import blend, ratio

LEAST_PIECE = 64
LONGEST_PIECE = 256
# A side this long that also dwarfs the other is a vocabulary, whose neighbours share nothing.
TABLE_SIDE, TABLE_RATIO = 1024, 8
EIGENVALUE_FLOOR = 1.5e-3  # of the mean eigenvalue


class Cut(NamedTuple):
    pieces: int  # 0 if the side is not whitened
    size: int


def cut(side: int, other: int) -> Cut:
    """Pieces no longer than the other side keep the state in proportion to the parameters."""
    if min(side, other) <= 1 or side > max(TABLE_SIDE, TABLE_RATIO * other):
        return Cut(0, 0)
    # A little shorter in a transformer's widest layers, to stay within 2.5 times Adam's state.
    longest = max(other if side < 4 * other else other * 7 // 8, LEAST_PIECE)
    pieces = -(-side // min(longest, LONGEST_PIECE))
    return Cut(pieces, -(-side // pieces))


def whiten(root: Array, x: Array, axis: int) -> Array:
    """P·x for rows, `axis=-2`, or x·P for columns. `root` is `[..., pieces, size, size]`."""
    if not root.size:
        return x
    pairs = zip(jnp.unstack(root, axis=-3), _pieces(x, root, axis), strict=True)
    products = [_product(p, piece) if axis == -2 else _product(piece, p) for p, piece in pairs]
    return jax.lax.slice_in_dim(jnp.concatenate(products, axis), 0, x.shape[axis], axis=axis)


def covariance(spread: Array, x: Array, axis: int) -> Array:
    """A sample of C. It gets the identity's trace, so that no one gradient swamps the others."""
    if not spread.size:
        return spread
    pieces = _pieces(x, spread, axis)
    products = jnp.stack(
        [_product(p, p.mT) if axis == -2 else _product(p.mT, p) for p in pieces], -3
    )
    return ratio(products, _trace(products) / spread.shape[-1])


def observe(spread: Array, sample: Array, weight: Array) -> Array:
    """Blends a sample into C, in the pieces that had a gradient."""
    return blend(spread, sample, jnp.where(_trace(sample) == 0, 0, weight[..., None, None, None]))


def refreshed(root: Array, spread: Array) -> Array:
    """The P for L = P⁻¹·C·P⁻¹, scaled so that L's mean eigenvalue is 1."""
    # Rounding must not leave C short of positive definite.
    guard = 1e-5 * spread.shape[-1] * jnp.eye(spread.shape[-1], dtype=spread.dtype)[None]
    with jax.default_matmul_precision("highest"):
        half = jax.scipy.linalg.solve_triangular(
            jnp.linalg.cholesky(spread + guard), root, lower=True
        )
        inverses, basis = jnp.linalg.eigh(half.mT @ half)
        values = 1 / jnp.maximum(inverses, 1e-7 * inverses[..., -1:])
        values = jnp.maximum(values / values.mean(-1, keepdims=True), EIGENVALUE_FLOOR)
        new = (basis * jax.lax.rsqrt(values)[..., None, :]) @ basis.mT
    return jnp.where(_related(root, spread), new, 0)


def _related(root: Array, spread: Array) -> Array:
    """Where P may be nonzero. Rounding must not tie a row that has had no gradient to the rest."""
    diagonal = jnp.eye(root.shape[-1], dtype=bool)[None]
    tied = jnp.any(((root != 0) | (spread != 0)) & ~diagonal, -1, keepdims=True)
    return diagonal | (tied & tied.mT)


def _trace(x: Array) -> Array:
    return jnp.diagonal(x, axis1=-2, axis2=-1).sum(-1)[..., None, None]


def _pieces(x: Array, factor: Array, axis: int) -> list[Array]:
    """As slices: one batched product would need a transposition, which costs a CPU as much."""
    count, size = factor.shape[-3:-1]
    padding = [(0, 0)] * x.ndim
    padding[axis] = (0, count * size - x.shape[axis])
    return jnp.split(jnp.pad(x, padding), count, axis)


def _product(a: Array, b: Array) -> Array:
    # A TPU's default has 8 bits, and P magnifies the error.
    return jnp.matmul(a, b, precision=Precision.HIGH)
