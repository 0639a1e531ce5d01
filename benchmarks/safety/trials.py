"""Each trial trains with an optimizer through something that can ruin a run, and gives a loss.

They can be traced, so that a sweep of Adam's rate compiles once.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.safety.loop import Labelled, cross_entropy, dense_layers, forward, train

Optimizer = optax.GradientTransformation


def _classification(data: Labelled) -> Callable[..., Array]:
    def loss(layers: Any, key: Array, _: Array, columns: Any = slice(None)) -> Array:
        inputs, labels = data.batch(key)
        return cross_entropy(forward(layers, inputs[:, columns]), labels)

    return loss


def plain(optimizer: Optimizer, data: Labelled, steps: int) -> Array:
    """The loss over the last fifth of an undisturbed run."""
    return (
        train(optimizer, _classification(data), data.network(), steps).losses[-steps // 5 :].mean()
    )


def changing_data(optimizer: Optimizer, data: Labelled, first: int, each: int, tasks: int) -> Array:
    """After `first` steps the columns are shuffled, and again every `each`, `tasks` times.

    The loss is that of the last fifth of each of the later half of those tasks.
    """
    random = np.random.default_rng(0)
    orders = jnp.stack([random.permutation(data.inputs.shape[1]) for _ in range(tasks + 1)])

    def loss(layers: Any, key: Array, step: Array) -> Array:
        task = jnp.maximum((step - first) // each + 1, 0)
        return _classification(data)(layers, key, step, orders[task])

    losses = train(optimizer, loss, data.network(), first + each * tasks).losses
    return losses[first:].reshape(tasks, each)[tasks // 2 :, -each // 5 :].mean()


def rewound(layers: Any, data: Labelled) -> Any:
    del layers
    return data.network()


def new_head(layers: Any, data: Labelled) -> Any:
    return [*layers[:-1], data.network(seed=1)[-1]]


def pruned(layers: Any, data: Labelled) -> Any:
    del data
    return jax.tree.map(lambda x: x * (jnp.abs(x) > 1.5 * jnp.abs(x).mean()), layers)


EDITS = (rewound, new_head, pruned)


def edited(
    optimizer: Optimizer, data: Labelled, before: int, after: int, edit: Any, fresh: Any
) -> Array:
    """The loss `after` steps past `EDITS[edit]`, with the state kept or made `fresh`."""

    def change(layers: Any, state: Any) -> tuple[Any, Any]:
        layers = jax.lax.switch(edit, [lambda x, f=f: f(x, data) for f in EDITS], layers)
        return layers, optax.tree.where(fresh, optimizer.init(layers), state)

    def at_step(layers: Any, state: Any, step: Array) -> tuple[Any, Any]:
        return jax.lax.cond(step == before, change, lambda *same: same, layers, state)

    run = train(optimizer, _classification(data), data.network(), before + after, at_step)
    return run.losses[-after // 3 :].mean()


def raw_units(optimizer: Optimizer, rate: Any, height: Any, steps: int) -> Array:
    """χ² for each point of a fit of A·exp(−kt) + c, over the χ² of the true curve."""
    times, noise = jnp.linspace(0, 5, 200) / rate, 0.01 * height
    errors = np.random.default_rng(0).normal(size=200).astype(np.float32)
    observed = height * (jnp.exp(-rate * times) + 0.1) + noise * errors

    def loss(p: Any, *_: Any) -> Array:
        return jnp.mean(((p["A"] * jnp.exp(-p["k"] * times) + p["c"] - observed) / noise) ** 2)

    guess = {"A": 0.4 * height, "k": 3 * rate, "c": 0 * height}
    end = train(optimizer, loss, jax.tree.map(jnp.float32, guess), steps).params
    return loss(end) / np.mean(errors**2)


def late_rows(optimizer: Optimizer, before: int, after: int, late: Any, rows: int = 400) -> Array:
    """The error of the table's rows that first appear after `before` steps, over its start."""
    truth, start = jax.random.normal(jax.random.key(1), (2, rows, 8)) * jnp.array(
        [[[0.5]], [[0.1]]]
    )
    is_late = jnp.arange(rows)[:, None] >= rows - late

    def loss(table: Array, key: Array, step: Array) -> Array:
        pick_key, noise_key = jax.random.split(key)
        picks = jax.random.randint(pick_key, (16,), 0, jnp.where(step < before, rows - late, rows))
        noise = 0.3 * jax.random.normal(noise_key, (16, 8))
        return jnp.mean((table[picks] - truth[picks] - noise) ** 2)

    end = train(optimizer, loss, start, before + after).params
    return jnp.mean((end - truth) ** 2, where=is_late) / jnp.mean(
        (start - truth) ** 2, where=is_late
    )


def bad_row(optimizer: Optimizer, factor: Any, step: int = 2000) -> Array:
    """An online regression's excess loss, as long after one row was multiplied as before."""
    truth = jax.random.normal(jax.random.key(1), (32, 16)) / 4

    def loss(layers: Any, key: Array, now: Array) -> Array:
        x, noise = jax.random.normal(key, (2, 32, 32))
        seen = x.at[0].multiply(jnp.where(now == step, factor, 1))
        return jnp.mean((forward(layers, seen) - x @ truth - 0.3 * noise[:, :16]) ** 2)

    (end,) = train(optimizer, loss, dense_layers((32, 16)), 2 * step).params
    return jnp.mean(jnp.sum((end["w"] - truth) ** 2, 0) + end["b"] ** 2)


def masked(optimizer: Optimizer, data: Labelled, steps: int = 500) -> Array:
    """The share of the weights that moved, among those whose gradient a mask set to zero."""
    start, random = data.network(), np.random.default_rng(0)
    masks = jax.tree.map(lambda x: random.random(x.shape) < 0.5, start)
    pruning = optax.stateless(lambda grads, _: jax.tree.map(jnp.multiply, grads, masks))
    end = train(optax.chain(pruning, optimizer), _classification(data), start, steps).params
    moved = jax.tree.map(lambda a, b, mask: jnp.sum((a != b) & ~mask), start, end, masks)
    return jnp.divide(optax.tree.sum(moved), optax.tree.sum(jax.tree.map(np.logical_not, masks)))


def kernel(optimizer: Optimizer, shape: tuple[int, ...] = (3, 3, 128, 16)) -> Array:
    """The excess loss of a convolution's kernel, fitted to patches whose channels correlate."""
    truth, start = jax.random.normal(jax.random.key(1), (2, *shape)) / math.prod(shape[:-1]) ** 0.5
    mixing = jax.random.normal(jax.random.key(2), (4, shape[-2]))

    def loss(w: Array, key: Array, _: Array) -> Array:
        own, shared = jnp.split(
            jax.random.normal(key, (64, *shape[:-2], shape[-2] + 4)), [shape[-2]], -1
        )
        return jnp.mean(jnp.tensordot(0.3 * own + shared @ mixing, w - truth, w.ndim - 1) ** 2)

    return train(optimizer, loss, start, 300).losses[-30:].mean()
