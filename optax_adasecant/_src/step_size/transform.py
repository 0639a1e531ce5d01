"""The long-secant step size as an Optax transformation, around any direction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.checks import check_range, check_rate_and_decay, require_params
from optax_adasecant._src.blocks.layout import Blocks, Layout, StackedAxes
from optax_adasecant._src.blocks.numerics import reciprocal, root
from optax_adasecant._src.blocks.ordering import Queue
from optax_adasecant._src.blocks.trainable import on_trainable_leaves
from optax_adasecant._src.step_size import rule
from optax_adasecant._src.step_size.rule import BlockMemory


class SecantStepState(NamedTuple):
    """State of `block_adasecant` and `secant_step`."""

    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]
    anchor: optax.Params  # the far end of the chord: an average of past parameters
    blocks: BlockMemory  # each field is a vector, with an entry for each block
    inner_state: optax.OptState  # the direction's


def follow_chords(
    direction: optax.GradientTransformation,
    learning_rate: optax.ScalarOrSchedule,
    weight_decay: optax.ScalarOrSchedule | None,
    weight_decay_mask: Any | Callable[[optax.Params], Any],
    max_step: ArrayLike | None,
    stacked_axes: StackedAxes,
) -> optax.GradientTransformationExtraArgs:
    """Descends along `direction`, which keeps the gradient's sign and has elements near 0.3."""
    check_rate_and_decay(learning_rate, weight_decay)
    check_range("max_step", max_step, above_low=True)
    inner = optax.with_extra_args_support(direction)

    def init(params: optax.Params) -> SecantStepState:
        blocks = Blocks.of(params, stacked_axes)
        return SecantStepState(
            count=jnp.zeros([], jnp.int32),
            anchor=jax.tree.map(jnp.copy, params),
            blocks=BlockMemory(*(blocks.zeros() for _ in BlockMemory._fields)),
            inner_state=inner.init(params),
        )

    def update(
        updates: optax.Updates, state: Any, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, SecantStepState]:
        blocks = Blocks.of(state.anchor, stacked_axes)
        count = jnp.asarray(optax.safe_increment(state.count))
        if not blocks.count:
            return updates, state._replace(count=count)
        params = require_params(params, "The secant step size")
        tree = blocks.treedef.unflatten
        grads, thetas, anchors = map(blocks.leaves, (updates, params, state.anchor))

        grad_size, slope, size = _measure(blocks, grads, thetas, anchors)
        memory = _remember(blocks, state.blocks, grad_size, slope, size, max_step)
        active = grad_size != 0
        multiplier = _at(learning_rate, state.count, blocks.dtype)
        pull, onward = _chord_weights(memory, active, multiplier)

        numbers = blocks.deal(pull, reciprocal(memory.grad_scale))
        grads, anchors = _normalize_and_pull(grads, thetas, anchors, numbers)
        directions, inner_state = inner.update(tree(grads), state.inner_state, params, **extra_args)

        stride = multiplier * memory.step_size
        strength = rule.emphasis_strength(memory.age)
        numbers = blocks.deal(jnp.where(active, stride, 0), onward, reciprocal(size), strength)
        steps = list(map(_step, blocks.leaves(directions), thetas, anchors, numbers))
        if weight_decay is not None:
            shares = blocks.unpack(stride * _at(weight_decay, state.count, blocks.dtype))
            decays = blocks.flags(True if weight_decay_mask is None else weight_decay_mask, params)
            steps = list(map(_decayed, steps, thetas, shares, decays))
        if max_step is not None:
            steps = [_limited(step, max_step) for step in steps]
        return tree(steps), SecantStepState(count, tree(anchors), memory, inner_state)

    return on_trainable_leaves(optax.GradientTransformationExtraArgs(init, update))


def _measure(
    blocks: Blocks, grads: list[Array], thetas: list[Array], anchors: list[Array]
) -> tuple[Array, Array, Array]:
    """Each block's gradient size, the downhill slope along its chord, and its own size."""

    def sums(layout: Layout, grad: Array, theta: Array, anchor: Array) -> tuple[Array, ...]:
        return layout.sum(jnp.abs(grad)), layout.sum(grad * (theta - anchor)), layout.sum(theta**2)

    columns = zip(*blocks.map(sums, grads, thetas, anchors), strict=True)
    grad_sum, rise, square_sum = map(blocks.pack, columns)
    # Sums of finite gradients can overflow. A gradient that is itself infinite shows regardless.
    grad_sum = jnp.minimum(grad_sum, jnp.finfo(blocks.dtype).max)
    slope = jnp.where(jnp.isfinite(rise), -rise, 0)
    return grad_sum / blocks.sizes(), slope, root(square_sum / blocks.sizes())


def _remember(
    blocks: Blocks,
    old: BlockMemory,
    grad_size: Array,
    slope: Array,
    size: Array,
    max_step: ArrayLike | None,
) -> BlockMemory:
    """Advances every block that has a gradient; the others keep their memory as it is."""
    typical, fresh = rule.typical_size(blocks.sizes()), old.grad_scale == 0
    # Starting here, not in `init`, lets users load weights between the two.
    start = jnp.where(fresh, rule.first_step_size(size, typical), old.step_size)
    old = old._replace(step_size=start)
    new = rule.advance(old, grad_size, jnp.where(fresh, 0, slope), size, typical)
    new = BlockMemory(*(jnp.where(grad_size == 0, *pair) for pair in zip(old, new, strict=True)))
    if max_step is None:
        return new
    return new._replace(step_size=jnp.minimum(new.step_size, jnp.asarray(max_step, size.dtype)))


def _chord_weights(memory: BlockMemory, active: Array, multiplier: Array) -> tuple[Array, Array]:
    """The share of the chord that the anchor covers, and the step as a share of the rest.

    With the anchor moved first, both arrays can be updated in place.
    """
    gamma, tau = rule.extrapolation(memory), rule.chord_length(memory.age)
    pull = jnp.where(memory.age == 0, 1, jnp.where(active, (1 + gamma) / tau, 0))
    # A multiplier above 1 would lengthen the chord faster than the anchor shortens it.
    onward = jnp.minimum(multiplier, 1) * gamma / (tau - 1 - gamma)
    return pull, jnp.where(active, onward, 0)


def _normalize_and_pull(
    grads: list[Array], thetas: list[Array], anchors: list[Array], numbers: list[list[Array]]
) -> tuple[list[Array], list[Array]]:
    """Scales each gradient, and moves each anchor the share `pull` of the way along its chord."""
    queue, scaled, pulled = Queue(), [], []
    for grad, theta, anchor, own in zip(grads, thetas, anchors, numbers, strict=True):
        pull, per_scale = (queue.wait(theta, number) for number in own)
        scaled.append(grad * per_scale)
        # Not `theta - anchor`, which XLA would share with the slope and so keep in memory.
        pulled.append(jnp.where(pull == 1, theta, anchor - pull * (anchor - theta)))
        queue.done(pulled[-1])
    return scaled, pulled


@jax.jit  # traced once for each shape
def _step(u: Array, theta: Array, anchor: Array, numbers: list[Array]) -> Array:
    """Δ: on along the chord, and down the direction."""
    stride, onward, per_size, strength = numbers
    emphasis = rule.emphasis(jnp.abs(theta) * per_size, strength)
    return onward * (theta - anchor) - stride * emphasis * u


def _decayed(step: Array, theta: Array, share: Array, decays: Any) -> Array:
    return step - jnp.where(decays, share, 0) * theta


def _limited(step: Array, max_step: ArrayLike) -> Array:
    limit = jnp.asarray(max_step, step.dtype)
    return jnp.clip(step, -limit, limit)


def _at(schedule: optax.ScalarOrSchedule, count: Array, dtype: Any) -> Array:
    return jnp.asarray(schedule(count) if callable(schedule) else schedule, dtype)
