"""A training loop that a whole trial can be traced through, and a plain network for it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

Loss = Callable[[Any, Array, Array], Array]  # of the parameters, a random key and the step
Edit = Callable[[Any, Any, Array], tuple[Any, Any]]  # of the parameters, the state and the step


class Run(NamedTuple):
    params: Any
    losses: Array  # each step's, on its own batch, before it was learnt from


def train(
    optimizer: optax.GradientTransformation,
    loss: Loss,
    params: Any,
    steps: int,
    edit: Edit = lambda params, state, step: (params, state),
) -> Run:
    """`edit` may change the parameters and the state before each step."""

    def advance(carry: Any, step: Array) -> tuple[Any, Array]:
        params, state = edit(carry[0], carry[1], step)
        key = jax.random.fold_in(jax.random.key(0), step)
        value, grads = jax.value_and_grad(loss)(params, key, step)
        updates, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), value

    start = params, optimizer.init(params)
    (params, _), losses = jax.lax.scan(advance, start, jnp.arange(steps))
    return Run(params, losses)


def dense_layers(widths: Sequence[int], seed: int = 0) -> list[dict[str, Array]]:
    keys = jax.random.split(jax.random.key(seed), len(widths) - 1)
    return [
        {"w": jax.random.normal(key, (a, b)) / a**0.5, "b": jnp.zeros(b)}
        for key, (a, b) in zip(keys, pairwise(widths), strict=True)
    ]


def forward(layers: Any, x: Array, activation: Callable[[Array], Array] = jax.nn.relu) -> Array:
    """Computes in the dtype of `x`."""
    for depth, layer in enumerate(layers):
        x = activation(x) if depth else x
        x = x @ layer["w"].astype(x.dtype) + layer["b"].astype(x.dtype)
    return x


class Labelled(NamedTuple):
    """Rows in ten classes."""

    inputs: Array
    labels: Array

    def batch(self, key: Array, size: int = 32) -> "Labelled":
        rows = jax.random.randint(key, (size,), 0, len(self.labels))
        return Labelled(jnp.asarray(self.inputs)[rows], jnp.asarray(self.labels)[rows])

    def network(self, seed: int = 0) -> list[dict[str, Array]]:
        return dense_layers((self.inputs.shape[1], 48, 48, 10), seed)


def cross_entropy(logits: Array, labels: Array) -> Array:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return losses.astype(jnp.float32).mean()
