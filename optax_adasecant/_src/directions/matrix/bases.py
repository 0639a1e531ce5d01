"""The eigenbasis of a matrix's rows, or of its columns.

A long side is cut into pieces, each with a basis of its own. So a basis is `[pieces, size, size]`,
and empty for a side that is not rotated.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import mean, ratio


def cut(layout: Layout, axis: int) -> tuple[int, int]:
    """How many pieces a side has, and their size, so that the state grows with the parameters."""
    side, other = layout.matrix_shape[axis], layout.matrix_shape[1 - axis]
    # Neighbours in a vocabulary share nothing. A kernel has more axes than any table.
    is_vocabulary = len(layout.block_shape) == 2 and side > max(1024, 8 * other)
    if min(side, other) <= 1 or is_vocabulary:
        return 0, 0
    # A little shorter in a transformer's widest layers, to stay within 2.5 times Adam's state.
    pieces = -(-side // min(max(other if side < 4 * other else other * 7 // 8, 64), 256))
    return pieces, -(-side // pieces)


def product(a: Array, b: Array) -> Array:
    # A TPU's default has 8 bits, and the weak directions would drown in the error.
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGH)


def pieces_of(x: Array, basis: Array) -> Array:
    return x.reshape(*basis.shape[:2], x.shape[1])


def turned(x: Array, first: Array, second: Array) -> Array:
    """(firstᵀ·x·second)ᵀ. It is left transposed, as transposing costs as much as a product."""
    x = product(first.mT, pieces_of(x, first)).reshape(x.shape).T if first.size else x.T
    return product(second.mT, pieces_of(x, second)).reshape(x.shape) if second.size else x


def next_turn(covariance: Array, shift: float) -> Array:
    """A turn that makes a piece's covariance more nearly diagonal: one step of the QR algorithm.

    Directions weaker than `shift` times the mean turn little, so that rounding counts for less.
    """
    variances = jnp.diag(covariance)
    order, eye = jnp.argsort(-variances), jnp.eye(len(variances), dtype=variances.dtype)
    shifted = (ratio(covariance, mean(variances)) + shift * eye)[order].T
    # One at a time on a CPU, where two batched calls can each wait for the other's thread.
    return jax.lax.platform_dependent(shifted, cpu=sequential_vmap(_q), default=_q)


def _q(x: Array) -> Array:
    return jnp.linalg.qr(x)[0]
