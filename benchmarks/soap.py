"""SOAP, Adam in the eigenbasis of Shampoo's factors: Algorithms 3 and 4 of arXiv:2409.11321.

Neither Optax nor PyPI has it for JAX.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array


class Block(NamedTuple):
    """One parameter, as a matrix. The moments are held in the eigenbasis."""

    mean: Array
    square: Array
    factors: dict[int, Array]  # by rotated axis
    bases: dict[int, Array]


class SoapState(NamedTuple):
    step: Array
    blocks: list[Block]


def _along(axis: int, matrix: Array, x: Array) -> Array:
    return x @ matrix.T if axis else matrix @ x


def _into(bases: dict[int, Array], x: Array) -> Array:
    for axis, basis in bases.items():
        x = _along(axis, basis.T, x)
    return x


def _out_of(bases: dict[int, Array], x: Array) -> Array:
    for axis, basis in bases.items():
        x = _along(axis, basis, x)
    return x


def _first_bases(block: Block) -> Block:
    bases = {axis: jnp.linalg.eigh(x)[1][:, ::-1] for axis, x in block.factors.items()}
    return block._replace(bases=bases)


def _next_bases(block: Block) -> Block:
    """One power iteration and a QR, with the columns in order of falling eigenvalue."""
    square, bases = block.square, {}
    for axis, basis in block.bases.items():
        image = block.factors[axis] @ basis
        order = jnp.argsort(-jnp.sum(basis * image, 0))
        square, bases[axis] = jnp.take(square, order, axis), jnp.linalg.qr(image[:, order])[0]
    return Block(_into(bases, _out_of(block.bases, block.mean)), square, block.factors, bases)


def scale_by_soap(
    row_axes: Callable[[Any, Array], int] = lambda path, x: x.ndim - 1,
    b1: float = 0.95,
    b2: float = 0.95,
    eps: float = 1e-8,
    refresh_every: int = 10,
    longest_side: int = 1024,
) -> optax.GradientTransformation:
    """SOAP's direction. The first gradient only sets the bases, and vectors get plain Adam.

    Args:
      row_axes: Given a parameter's path and value, how many leading axes make its matrix's rows.
      b1: Decay of the mean.
      b2: Decay of the square and of the factors.
      eps: Added outside the root.
      refresh_every: Steps between refreshes of the bases.
      longest_side: A longer side is not rotated, as the paper does for a vocabulary.
    """

    def as_matrices(tree: Any) -> list[Array]:
        leaves = jax.tree.leaves_with_path(tree)
        return [x.reshape(math.prod(x.shape[: row_axes(path, x)]), -1) for path, x in leaves]

    def init(params: Any) -> SoapState:
        def block(x: Array, matrix: Array) -> Block:
            sides = {i: n for i, n in enumerate(matrix.shape) if x.ndim > 1 and n <= longest_side}
            factors = {axis: jnp.zeros((n, n)) for axis, n in sides.items()}
            bases = {axis: jnp.eye(n) for axis, n in sides.items()}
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
            axis: b2 * factor + (1 - b2) * (grad.T @ grad if axis else grad @ grad.T)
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
