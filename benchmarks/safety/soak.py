"""Models to train for very long. Each has a way for its weights to drift at no cost in loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from benchmarks.safety.loop import Labelled, Loss, cross_entropy, dense_layers, forward, train

STRETCHES = 20
CONTEXT, WIDTH = 16, 32


class Model(NamedTuple):
    params: Any
    loss: Loss


def transformer(text: Array, dtype: Any = jnp.bfloat16) -> Model:
    """One layer over bytes. Softmax ignores the keys' bias, and the mean of the output's."""
    shapes = dict.fromkeys(("query", "key", "value", "mix"), (WIDTH, WIDTH))
    shapes |= {"mlp": (WIDTH, 2 * WIDTH, WIDTH), "head": (WIDTH, 128)}
    params: dict[str, Any] = {
        k: dense_layers(x, seed) for seed, (k, x) in enumerate(shapes.items())
    }
    table = jax.random.normal(jax.random.key(9), (128 + CONTEXT, WIDTH)) / WIDTH**0.5
    params |= {"bytes": table[:128], "places": table[128:], "gain": jnp.ones(WIDTH)}

    def loss(p: Any, key: Array, _: Array) -> Array:
        starts = jax.random.randint(key, (8, 1), 0, len(text) - CONTEXT)
        tokens = jnp.asarray(text)[starts + jnp.arange(CONTEXT + 1)].astype(jnp.int32) % 128
        x = (p["bytes"][tokens[:, :-1]] + p["places"]).astype(dtype)
        q, k, v = (forward(p[name], _standard(x)) for name in ("query", "key", "value"))
        weights = jax.nn.softmax(q @ k.mT / WIDTH**0.5, where=jnp.tri(CONTEXT, dtype=bool))
        x += forward(p["mix"], weights @ v)
        x += forward(p["mlp"], _standard(x))
        logits = forward(p["head"], _standard(x) * p["gain"].astype(dtype))
        return cross_entropy(logits, tokens[:, 1:])

    return Model(params, loss)


def _standard(x: Array) -> Array:
    return jax.nn.standardize(x.astype(jnp.float32)).astype(x.dtype)


def _classifier(data: Labelled, params: Any, dtype: Any, activation: Callable[..., Array]) -> Model:
    def loss(layers: Any, key: Array, _: Array) -> Array:
        inputs, labels = data.batch(key, 16)
        return cross_entropy(forward(layers, inputs.astype(dtype), activation), labels)

    return Model(params, loss)


def dead_units(data: Labelled) -> Model:
    """A bfloat16 network, half of whose first units never fire."""
    layers = dense_layers((data.inputs.shape[1], 32, 16, 10))
    layers[0]["b"] = layers[0]["b"].at[::2].set(-5)
    return _classifier(data, layers, jnp.bfloat16, jax.nn.relu)


def batch_norm(data: Labelled) -> Model:
    """Batch norm makes the loss ignore the hidden biases, and the scale of the hidden weights."""
    layers = dense_layers((data.inputs.shape[1], 16, 16, 10))
    return _classifier(data, layers, jnp.float32, lambda x: jnp.tanh(jax.nn.standardize(x, 0)))


def factors(dtype: Any = jnp.bfloat16) -> Model:
    """A noisy product of three matrices, any of which may grow as another shrinks."""
    truth = jax.random.normal(jax.random.key(1), (12, 12)) / 4

    def loss(layers: Any, key: Array, _: Array) -> Array:
        x, noise = jax.random.normal(key, (2, 16, 12))
        outputs = forward(layers, x.astype(dtype), lambda x: x).astype(jnp.float32)
        return jnp.mean((outputs - x @ truth - 0.3 * noise) ** 2)

    return Model(dense_layers((12, 24, 24, 12)), loss)


def narrow_weights(data: Labelled) -> Model:
    """Weights held in bfloat16, so that most late steps are below their last place."""
    layers = optax.tree.cast(dense_layers((data.inputs.shape[1], 16, 10)), jnp.bfloat16)
    return _classifier(data, layers, jnp.float32, jax.nn.gelu)


def soak(optimizer: optax.GradientTransformation, model: Model, steps: int) -> dict[str, Array]:
    """The last stretch's loss, its excess over the best in standard errors, and the top weight."""
    run = train(optimizer, model.loss, model.params, steps)
    stretches = run.losses.reshape(STRETCHES, -1)
    means, error = stretches.mean(1), stretches[-1].std() / stretches.shape[1] ** 0.5
    return {
        "loss": means[-1],
        "rise": (means[-1] - means.min()) / error,
        "largest": jnp.float32(optax.tree.norm(run.params, ord=jnp.inf)),
    }
