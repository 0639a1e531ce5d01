"""The eigenbasis of a matrix's rows, or of its columns.

A side has a `basis`, Q, and the `covariance` of its gradients in that basis, C. From time to time
Q turns so that C is diagonal. A long side is cut into pieces, each with a Q and a C of its own:
both are `[..., pieces, size, size]`, and empty for a side that is not rotated.

A rotated matrix is `[..., column pieces, rows, size]`, which takes one transposition each way.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.lax import Precision
from jax.nn import relu

from optax_adasecant._src.blocks.numerics import ratio

LEAST_PIECE = 64
LONGEST_PIECE = 256
# A side this long that also dwarfs the other is a vocabulary, whose neighbours share nothing.
TABLE_SIDE, TABLE_RATIO = 1024, 8


class Cut(NamedTuple):
    pieces: int  # 0 if the side is not rotated
    size: int


def cut(side: int, other: int) -> Cut:
    """Pieces no longer than the other side keep the state in proportion to the parameters."""
    if min(side, other) <= 1 or side > max(TABLE_SIDE, TABLE_RATIO * other):
        return Cut(0, 0)
    # A little shorter in a transformer's widest layers, to stay within 2.5 times Adam's state.
    longest = max(other if side < 4 * other else other * 7 // 8, LEAST_PIECE)
    pieces = -(-side // min(longest, LONGEST_PIECE))
    return Cut(pieces, -(-side // pieces))


def rotated(rows: Array, columns: Array, x: Array) -> Array:
    """Q_Lᵀ·x·Q_R, padded with zeros to whole pieces."""
    ends = [max(_length(q) - n, 0) for q, n in zip((rows, columns), x.shape[-2:], strict=True)]
    x = _times_rows(rows.mT, jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, n) for n in ends]))
    if not columns.size:
        return x[..., None, :, :]
    return _product(x.reshape(*x.shape[:-1], *columns.shape[-3:-1]).swapaxes(-3, -2), columns)


def unrotated(rows: Array, columns: Array, w: Array, shape: tuple[int, ...]) -> Array:
    """Undoes `rotated`."""
    x = _whole(_product(w, columns.mT) if columns.size else w)
    return _times_rows(rows, x)[..., : shape[-2], : shape[-1]]


def row_products(basis: Array, w: Array) -> Array:
    """W·Wᵀ, in pieces."""
    pieces = _row_pieces(basis, _whole(w))
    return _product(pieces, pieces.mT)


def column_products(w: Array) -> Array:
    """Wᵀ·W, in pieces."""
    return _product(w.mT, w)


def diagonalized(covariance: Array, tilt: Array) -> tuple[Array, Array]:
    """The turn that makes C diagonal, strongest direction first, and C after it.

    Rounding must decide nothing. So the diagonal gains a ramp from `tilt` times its mean down to 0,
    which parts equal eigenvalues. And lines that have had no gradient get eigenvalues far from all
    others, which leave them last and in order, and their part of the turn is exact.
    """
    size = covariance.shape[-1]
    eye = jnp.eye(size, dtype=covariance.dtype)[None]
    ramp = eye * jnp.linspace(1, 0, size, dtype=eye.dtype)[None, None]
    diagonal = jnp.diagonal(covariance, axis1=-2, axis2=-1)[..., None]
    trace, unused = diagonal.sum(-2, keepdims=True), diagonal == 0
    marks = jnp.where(unused, 2 * eye - ramp, -tilt / size * ramp)
    values, turn = _eigh(marks - ratio(covariance, trace))
    values = values[..., None, :]
    return jnp.where(unused | (values > 0.5), jnp.round(turn), turn), trace * relu(-values) * eye


def _eigh(x: Array) -> tuple[Array, Array]:
    """One at a time on a CPU, where two batched calls can each wait for the other's thread."""
    together = lambda x: tuple(jnp.linalg.eigh(x))  # noqa: E731
    return jax.lax.platform_dependent(x, cpu=jax.vmap(sequential_vmap(together)), default=together)


def _length(basis: Array) -> int:
    return basis.shape[-3] * basis.shape[-1]


def _whole(w: Array) -> Array:
    return w.swapaxes(-3, -2).reshape(*w.shape[:-3], w.shape[-2], _length(w))


def _row_pieces(basis: Array, x: Array) -> Array:
    return x.reshape(*basis.shape[:-1], x.shape[-1])


def _times_rows(factor: Array, x: Array) -> Array:
    return _product(factor, _row_pieces(factor, x)).reshape(x.shape) if factor.size else x


def _product(a: Array, b: Array) -> Array:
    # A TPU's default has 8 bits, and the weak directions would drown in the error.
    return jnp.matmul(a, b, precision=Precision.HIGH)
