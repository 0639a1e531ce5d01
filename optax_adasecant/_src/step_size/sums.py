"""Sums over each block, taken in the way that costs least at the block's size.

Where an estimate does, a large block is summed over a sample of its rows.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.meshes import mesh_of
from optax_adasecant._src.step_size.late_rows import is_table

LEAST_SAMPLED = 2**17
# Adding more terms than this one by one is slow, and loses the last of them to rounding.
LONGEST_CHAIN = 2**15


def is_sampled(layout: Layout) -> bool:
    return layout.block_size >= LEAST_SAMPLED


def sample_size(layout: Layout) -> int:
    if not is_sampled(layout):
        return max(layout.block_size, 1)
    axis, stride = _sampling(layout)
    return layout.block_size // layout.shape[axis] * len(range(0, layout.shape[axis], stride))


def sample(layout: Layout, function: Callable[..., Array], *arguments: Any) -> Array:
    """An elementwise function on the sample, to be summed. It is worked out nowhere else."""
    if not is_sampled(layout):
        return function(*arguments)
    axis, stride = _sampling(layout)
    if mesh_of(arguments) is not None:  # where a slice would be exchanged between the devices
        picked = layout.along(axis, np.arange(layout.shape[axis]) % stride == 0)
        return jnp.where(picked, function(*arguments), 0)

    def rows(x: Array) -> Array:
        return jax.lax.slice_in_dim(x, 0, None, stride, axis) if x.ndim else x

    return function(*jax.tree.map(rows, arguments))


def sums(layout: Layout, *terms: Array) -> list[Array]:
    """`layout.sum` of each term. They have one shape."""
    count = math.prod(terms[0].shape[axis] for axis in layout.inner)
    if count < LONGEST_CHAIN:
        return _over(layout.inner, terms)
    if terms[0].shape != layout.shape and 1 < terms[0].shape[layout.inner[-1]] < LONGEST_CHAIN:
        terms = tuple(row_sums(layout, *terms))  # so that a sample need not be copied out
    return list(map(layout.sum, terms))


def row_sums(layout: Layout, *terms: Array) -> list[Array]:
    return _over(layout.inner[-1:], terms)


def _over(axes: tuple[int, ...], terms: tuple[Array, ...]) -> list[Array]:
    if mesh_of(terms) is not None:
        return [x.sum(axes, keepdims=True) for x in terms]
    if len(terms) > 1:
        return _in_one_loop(axes, terms)
    # XLA hands a lone sum to a library that copies its operands, and crawls on short rows.
    return [jnp.maximum(*_in_one_loop(axes, 2 * terms))]


def _sampling(layout: Layout) -> tuple[int, int]:
    """The axis, and a stride that is prime, so that it falls in step with no heads or gates."""
    # Few of a table's rows move at a time, so all of them must count.
    axis = layout.inner[-1] if is_table(layout) else max(layout.inner, key=layout.shape.__getitem__)
    return axis, 7 if layout.block_size < 4 * LEAST_SAMPLED else 31


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _in_one_loop(axes: tuple[int, ...], terms: tuple[Array, ...]) -> list[Array]:
    """XLA would compile three loops for each small sum."""
    zeros = tuple(np.zeros([], x.dtype) for x in terms)
    totals = jax.lax.reduce(terms, zeros, lambda a, b: tuple(map(jnp.add, a, b)), axes)
    return [jnp.expand_dims(x, axes) for x in totals]


@_in_one_loop.defjvp
def _in_one_loop_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> Any:
    return _in_one_loop(axes, *primals), [x.sum(axes, keepdims=True) for x in tangents[0]]
