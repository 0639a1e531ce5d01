"""What is timed: a bare update, or a whole training step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from benchmarks.quality.models import Transformer
from benchmarks.quality.task import cross_entropy
from optax_adasecant.maxout import MaxoutNetwork


class Case(NamedTuple):
    params: Any
    inputs: tuple[Any, Any]  # taken in turn, so that no statistic settles to a denormal
    gradient: Callable[[Any, Any], Any]  # of the parameters and one of the inputs


def _normal(shapes: list[tuple[int, ...]], seed: int) -> list[jax.Array]:
    keys = jax.random.split(jax.random.key(seed), len(shapes))
    return [0.03 * jax.random.normal(key, shape) for key, shape in zip(keys, shapes, strict=True)]


def bare_update(shapes: list[tuple[int, ...]]) -> Case:
    return Case(_normal(shapes, 0), (_normal(shapes, 1), _normal(shapes, 2)), lambda _, g: g)


def matrices(count: int, side: int = 1024) -> Case:
    """Square matrices, with two vectors each."""
    return bare_update([(side, side), (side,), (side,)] * count)


def many_leaves(count: int) -> Case:
    """Small matrices and vectors in ten widths, as the layers of a network repeat a few shapes."""
    widths = (64 + 8 * (pair % 10) for pair in range(count // 2))
    return bare_update([shape for width in widths for shape in ((width, width), (width,))])


def _training(model: nnx.Module, batches: Any, forward: Callable[..., jax.Array]) -> Case:
    graph, params = nnx.split(model)

    def loss(params: Any, batch: Any) -> jax.Array:
        *inputs, labels = batch
        return cross_entropy(forward(nnx.merge(graph, params), *inputs), labels)

    return Case(params, tuple(batches), jax.grad(loss))


def maxout_step() -> Case:
    """The paper's 2-layer network, with dropout, at batch 100."""
    batches = (
        (jax.random.uniform(key, (100, 784)), key, jax.random.randint(key, (100,), 0, 10))
        for key in jax.random.split(jax.random.key(0))
    )
    return _training(MaxoutNetwork(784, 10, rngs=nnx.Rngs(0)), batches, MaxoutNetwork.__call__)


def transformer_step(width: int, depth: int, tokens: int) -> Case:
    """On windows of 128 bytes."""
    windows = jax.random.randint(jax.random.key(0), (2, tokens // 128, 129), 0, 256, jnp.int32)
    batches = ((x[:, :-1], x[:, 1:]) for x in windows)
    return _training(Transformer(width, depth, 128, nnx.Rngs(0)), batches, Transformer.__call__)
