"""The optimizers under test, and a small noisy problem to run them on."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.safety.loop import Labelled
from optax_adasecant import adasecant, block_adasecant, matrix_adasecant, secant_step


def around_adam(
    learning_rate=1.0,
    *,
    total_steps=None,
    weight_decay=None,
    weight_decay_mask=None,
    stacked_axes=None,
):
    return secant_step(
        optax.scale_by_adam(eps_root=1e-16),  # or Adam itself has no derivative at 0
        learning_rate,
        total_steps=total_steps,
        weight_decay=weight_decay,
        weight_decay_mask=weight_decay_mask,
        stacked_axes=stacked_axes,
    )


# One line here puts an optimizer through every test that takes `make`.
DEFAULTS = {
    "adasecant": adasecant,
    "block_adasecant": block_adasecant,
    "matrix_adasecant": matrix_adasecant,
}
OPTIMIZERS = DEFAULTS | {
    "orthogonal_low_memory": functools.partial(
        block_adasecant, orthogonalize=True, low_memory=True
    ),
    "secant_step": around_adam,
}
ELEMENTWISE = ("adasecant", "block_adasecant")
STEPS = 8


def draw(shape, seed=0, dtype=np.float32):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape), dtype)


def clusters():
    labels = np.arange(20_000) % 10
    inputs = 0.5 * draw((10, 24), 1)[labels] + draw((len(labels), 24), 2)
    return Labelled(inputs, labels)


def start(dtype=np.float32):
    return {"b": jnp.zeros(4, dtype), "w": draw((8, 4), dtype=dtype) / 4}


def gradients(params, steps=STEPS, seed=1):
    """A noisy gradient for each step, with a mean that is not zero."""
    return jax.tree.map(lambda x: draw((steps, *x.shape), seed, x.dtype) + 0.5, params)


def at(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


def stepper(optimizer):
    def step(carry, grads):
        params, state = carry
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    return step


def follow(optimizer, params, grads, state=None):
    """The parameters and the state after a sequence of gradients."""

    def run(params, grads, state):
        carry = params, optimizer.init(params) if state is None else state
        return jax.lax.scan(lambda c, g: (stepper(optimizer)(c, g), None), carry, grads)[0]

    return jax.jit(run)(params, grads, state)


@functools.cache
def plain_run(make):
    return follow(make(), start(), gradients(start()))


def descend(optimizer, loss, params, steps):
    """Minimises `loss(params, key, step)`; returns the parameters after every step."""

    def step(carry, draw):
        carry = stepper(optimizer)(carry, jax.grad(loss)(carry[0], *draw))
        return carry, carry[0]

    draws = jax.random.split(jax.random.key(0), steps), jnp.arange(steps)
    return jax.jit(lambda p: jax.lax.scan(step, (p, optimizer.init(p)), draws)[1])(params)


def assert_same_move(actual, expected, origin, tolerance=2e-3):
    """Compares how far two runs moved, as the parameters themselves would agree regardless."""
    for a, b, zero in zip(*map(jax.tree.leaves, (actual, expected, origin)), strict=True):
        a, b, zero = (np.asarray(x, np.float64) for x in (a, b, zero))
        moved = np.abs(b - zero).max()
        assert moved > 0
        np.testing.assert_allclose(a - zero, b - zero, rtol=0, atol=tolerance * moved)


def assert_finite(tree):
    chex.assert_tree_all_finite(jax.tree.map(lambda x: np.asarray(x, np.float64), tree))
