"""Block Adasecant, our extension: one long secant per block."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from optax_adasecant._blocks import Blocks, Layout
from optax_adasecant._numerics import blend_rms, ratio, root, unbiased_weight
from optax_adasecant._trainable import on_trainable_leaves


class SecantStepState(NamedTuple):
    count: jax.Array
    anchor: optax.Params
    step_size: Any
    grad_rms: Any
    slope_rms: Any
    inner_state: optax.OptState


def block_adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    weight_decay: float | None = None,
    weight_decay_mask: Any = None,
) -> optax.GradientTransformationExtraArgs:
    """An Adam-like direction whose step size each block finds along its chord."""
    direction = optax.scale_by_adam(b2=0.99, nesterov=True)
    if weight_decay is not None:
        decay = optax.add_decayed_weights(weight_decay, weight_decay_mask)
        direction = optax.chain(direction, decay)

    def init(params: optax.Params) -> SecantStepState:
        zeros, count = Blocks.of(params).zeros, jnp.zeros([], jnp.int32)
        anchor = jax.tree.map(jnp.copy, params)
        return SecantStepState(count, anchor, zeros(), zeros(), zeros(), direction.init(params))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, SecantStepState]:
        blocks, count = Blocks.of(params), state.count + 1
        step = count.astype(blocks.dtype)
        weight, calm = unbiased_weight(0.99, step), (1 + step / 100) ** -0.5
        grads, thetas, anchors = map(blocks.leaves, (updates, params, state.anchor))
        grad_rms = blend_rms(state.grad_rms, blocks.pack(blocks.map(Layout.rms, grads)), weight)
        grads = list(map(ratio, grads, blocks.unpack(grad_rms)))
        chords = list(map(jnp.subtract, thetas, anchors))
        slope = blocks.pack(
            blocks.map(lambda b, g, c: -ratio(b.mean(g * c), root(b.mean(c * c))), grads, chords)
        )
        slope_rms = blend_rms(state.slope_rms, slope, weight)
        size = blocks.pack(blocks.map(Layout.rms, thetas))
        rate = jnp.where(count == 1, jnp.where(size > 0, 0.01 * size, 1e-4), state.step_size)
        rate *= jnp.exp(0.07 * calm * (jnp.clip(ratio(slope, slope_rms), -2, 2) + 0.3))
        rate = jnp.minimum(rate, jnp.maximum(0.1 * calm * size, 1e-4))
        tree = blocks.treedef.unflatten
        steps, inner = direction.update(tree(grads), state.inner_state, params)
        steps = tree(map(jnp.multiply, blocks.leaves(steps), blocks.unpack(rate)))
        anchor = tree(a + c / (10 + step) for a, c in zip(anchors, chords, strict=True))
        return steps, SecantStepState(count, anchor, rate, grad_rms, slope_rms, inner)

    rule = optax.GradientTransformation(init, update)
    return on_trainable_leaves(optax.chain(rule, optax.scale_by_learning_rate(learning_rate)))
