"""The long-secant step size as an Optax transformation, around any direction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant import _secant_rule as rule
from optax_adasecant._blocks import Blocks, Layout, StackedAxes
from optax_adasecant._checks import check_range, check_rate_and_decay, require_params
from optax_adasecant._numerics import reciprocal, root
from optax_adasecant._ordering import Queue
from optax_adasecant._secant_rule import BlockMemory
from optax_adasecant._trainable import on_trainable_leaves


class SecantStepState(NamedTuple):
    """State of `block_adasecant` and `secant_step`."""

    count: Array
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
        pull, onward = _chord_weights(memory, state.blocks.age, active, multiplier)

        queue = Queue()

        def prepare(_: Layout, grad: Array, theta: Array, anchor: Array, numbers: Any) -> Any:
            pull, unit = (queue.wait(theta, x) for x in numbers)
            anchor = jnp.where(pull == 1, theta, anchor - pull * (anchor - theta))
            queue.done(anchor)
            return grad * unit, anchor

        unit = reciprocal(memory.grad_scale)
        prepared = blocks.map(prepare, grads, thetas, anchors, blocks.deal(pull, unit))
        grads, anchors = zip(*prepared, strict=True)
        directions, inner_state = inner.update(tree(grads), state.inner_state, params, **extra_args)

        def step(
            _: Layout, u: Array, theta: Array, anchor: Array, decays: Any, numbers: Any
        ) -> Array:
            stride, shrink, onward, per_size, strength = numbers
            emphasis = rule.emphasis(jnp.abs(theta) * per_size, strength)
            delta = onward * (theta - anchor) - stride * emphasis * u
            if weight_decay is not None:
                delta -= jnp.where(decays, shrink, 0) * theta
            if max_step is None:
                return delta
            limit = jnp.asarray(max_step, delta.dtype)
            return jnp.clip(delta, -limit, limit)

        stride = multiplier * memory.step_size
        shrink = stride * _at(0 if weight_decay is None else weight_decay, state.count, size.dtype)
        numbers = (
            jnp.where(active, stride, 0),
            shrink,
            onward,
            reciprocal(size),
            rule.emphasis_strength(memory.age),
        )
        decays = blocks.flags(True if weight_decay_mask is None else weight_decay_mask, params)
        steps = blocks.map(
            step, blocks.leaves(directions), thetas, anchors, decays, blocks.deal(*numbers)
        )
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


def _chord_weights(
    memory: BlockMemory, last_age: Array, active: Array, multiplier: Array
) -> tuple[Array, Array]:
    """The share of the chord by which the anchor moves, and of what is left the parameters."""
    gamma, tau = rule.extrapolation(memory), rule.chord_length(memory.age)
    pull = jnp.where(memory.age == 0, 1, jnp.where(active, (1 + gamma) / tau, 0))
    # A multiplier above 1 would lengthen the chord faster than the anchor shortens it.
    onward = jnp.minimum(multiplier, 1) * gamma / (tau - 1 - gamma)
    return pull, jnp.where(active, onward, 0)


def _at(schedule: optax.ScalarOrSchedule, count: Array, dtype: Any) -> Array:
    return jnp.asarray(schedule(count) if callable(schedule) else schedule, dtype)
