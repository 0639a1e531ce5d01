"""Reads a block of any number of axes as a matrix."""

import math

import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.layout import Layout


def matrix_shape(layout: Layout) -> tuple[int, int]:
    """Splits a block's axes into rows and columns where told, or where most nearly square.

    That parts the inputs from the outputs in a convolution, `(height, width, in, out)`, and in
    attention's `(features, heads, head_dim)` and `(heads, head_dim, features)` alike. A vector is
    one row.
    """
    sides = [layout.shape[axis] for axis in layout.inner]
    places = range(max(len(sides), 1)) if layout.row_axes is None else [layout.row_axes]
    return min(((math.prod(sides[:i]), math.prod(sides[i:])) for i in places), key=max)


def to_matrices(layout: Layout, x: Array) -> Array:
    """`[*stack_shape, rows, columns]`."""
    blocks = jnp.transpose(x, layout.stacked + layout.inner)
    return blocks.reshape(*layout.stack_shape, *matrix_shape(layout))


def from_matrices(layout: Layout, matrices: Array) -> Array:
    """Undoes `to_matrices`."""
    order = layout.stacked + layout.inner
    blocks = matrices.reshape([layout.shape[axis] for axis in order])
    return jnp.moveaxis(blocks, range(len(order)), order)
