"""SOAP, Adam in the eigenbasis of Shampoo's factors: Algorithms 3 and 4 of arXiv:2409.11321."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array


class Block(NamedTuple):
    """One parameter, as a matrix or a stack of them. The moments are held in the eigenbasis."""

    mean: Array
    square: Array
    factors: dict[int, Array]  # by rotated axis
    bases: dict[int, Array]


class SoapState(NamedTuple):
    step: Array
    blocks: list[Block]


def _along(axis: int, matrix: Array, x: Array) -> Array:
    return x @ matrix.mT if axis else matrix @ x


def _into(bases: dict[int, Array], x: Array) -> Array:
    for axis, basis in bases.items():
        x = _along(axis, basis.mT, x)
    return x


def _out_of(bases: dict[int, Array], x: Array) -> Array:
    for axis, basis in bases.items():
        x = _along(axis, basis, x)
    return x


def _each(decompose: Callable[[Array], Array], x: Array) -> Array:
    """One matrix at a time on a CPU, where two batched calls can deadlock."""
    if x.ndim == 2:
        return decompose(x)
    return jax.lax.platform_dependent(x, cpu=lambda x: jax.lax.map(decompose, x), default=decompose)


def _eigenvectors(x: Array) -> Array:
    return jnp.linalg.eigh(x)[1][..., ::-1]


def _first_bases(block: Block) -> Block:
    bases = {axis: _each(_eigenvectors, x) for axis, x in block.factors.items()}
    return block._replace(bases=bases)


def _next_bases(block: Block) -> Block:
    """One power iteration and a QR, with the columns in order of falling eigenvalue."""
    square, bases = block.square, {}
    for axis, basis in block.bases.items():
        image = block.factors[axis] @ basis
        order = jnp.argsort(-jnp.sum(basis * image, -2, keepdims=True))
        square = jnp.take_along_axis(square, order if axis else order.mT, axis - 2)
        bases[axis] = _each(lambda x: jnp.linalg.qr(x)[0], jnp.take_along_axis(image, order, -1))
    return Block(_into(bases, _out_of(block.bases, block.mean)), square, block.factors, bases)


def scale_by_soap(
    row_axes: Callable[[Any, Array], int] = lambda path, x: x.ndim - 1,
    layer_axes: Callable[[Any], int] = lambda path: 0,
    b1: float = 0.95,
    b2: float = 0.95,
    eps: float = 1e-8,
    refresh_every: int = 10,
    longest_side: int = 1024,
) -> optax.GradientTransformation:
    """SOAP's direction. The first gradient only sets the bases, and vectors get plain Adam.

    Args:
      row_axes: Given a parameter's path and value, how many leading axes make its matrix's rows.
      layer_axes: Given its path, how many axes come before those, and stack separate layers.
      b1: Decay of the mean.
      b2: Decay of the square and of the factors.
      eps: Added outside the root.
      refresh_every: Steps between refreshes of the bases.
      longest_side: A longer side is not rotated, as the paper does for a vocabulary.
    """

    def as_matrices(tree: Any) -> list[Array]:
        def matrix(path: Any, x: Array) -> Array:
            layers, shape = x.shape[: layer_axes(path)], x.shape[layer_axes(path) :]
            return x.reshape(*layers, math.prod(shape[: row_axes(path, x)]), -1)

        return [matrix(*leaf) for leaf in jax.tree.leaves_with_path(tree)]

    def init(params: Any) -> SoapState:
        def block(x: Array, matrix: Array) -> Block:
            layers, shape = matrix.shape[:-2], matrix.shape[-2:]
            rotates = x.ndim - len(layers) > 1
            sides = {i: n for i, n in enumerate(shape) if rotates and n <= longest_side}
            factors = {axis: jnp.zeros((*layers, n, n)) for axis, n in sides.items()}
            bases = {i: jnp.broadcast_to(jnp.eye(n), (*layers, n, n)) for i, n in sides.items()}
            return Block(jnp.zeros_like(matrix), jnp.zeros_like(matrix), factors, bases)

        blocks = map(block, jax.tree.leaves(params), as_matrices(params))
        return SoapState(jnp.zeros([], jnp.int32), list(blocks))

    def step(grad: Array, block: Block, count: Array) -> tuple[Array, Block]:
        rotated = _into(block.bases, grad) * (count > 0)
        mean = b1 * block.mean + (1 - b1) * rotated
        square = b2 * block.square + (1 - b2) * rotated**2
        age = jnp.maximum(count, 1)
        adam = mean / (1 - b1**age) / (jnp.sqrt(square / (1 - b2**age)) + eps)
        factors = {
            axis: b2 * factor + (1 - b2) * (grad.mT @ grad if axis else grad @ grad.mT)
            for axis, factor in block.factors.items()
        }
        return _out_of(block.bases, adam), Block(mean, square, factors, block.bases)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, SoapState]:
        count = state.step
        steps = [step(*x, count) for x in zip(as_matrices(updates), state.blocks, strict=True)]
        blocks = jax.lax.switch(
            (count % refresh_every == 0) * (1 + (count > 0)),
            [list, lambda x: [*map(_first_bases, x)], lambda x: [*map(_next_bases, x)]],
            [block for _, block in steps],
        )
        directions = jax.tree.structure(updates).unflatten(x for x, _ in steps)
        directions = jax.tree.map(lambda x, grad: x.reshape(grad.shape), directions, updates)
        return directions, SoapState(count + 1, blocks)

    return optax.GradientTransformation(init, update)
