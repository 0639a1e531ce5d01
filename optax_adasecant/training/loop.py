"""Jitted epochs and evaluation, for any Optax transformation."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training.data import Split
from optax_adasecant.training.placement import Placement

_EVALUATION_ROWS = 1024


class TrainState(NamedTuple):
    """All that an epoch changes. `nnx.update(model, state.params)` gives a model the result."""

    params: Any
    opt_state: optax.OptState


class Scores(NamedTuple):
    """Means over every row of a split, with dropout off."""

    nll: jax.Array
    """For real targets, half the squared error."""
    error: jax.Array
    """The share of mistakes or, for real targets, the squared error."""


def init_state(
    model: MaxoutNetwork,
    optimizer: optax.GradientTransformation,
    placement: Placement | None = None,
) -> TrainState:
    """Returns a state that shares no buffer with the model, so that an epoch may donate it."""
    placement = placement or Placement.create()

    def init(params: Any) -> TrainState:
        return jax.tree.map(jnp.copy, TrainState(params, optimizer.init(params)))

    params = nnx.to_pure_dict(nnx.state(model))
    shardings = placement.state_shardings(jax.eval_shape(init, params))
    return jax.jit(init, out_shardings=shardings)(params)


def make_train_epoch(
    model: MaxoutNetwork,
    optimizer: optax.GradientTransformation,
    batch_size: int,
    placement: Placement | None = None,
) -> Callable[[TrainState, Split, jax.Array], tuple[TrainState, jax.Array]]:
    """Returns the jitted `train_epoch(state, split, key) -> (state, loss of each step)`.

    An epoch visits every row in an order drawn from `key`, and donates `state`. The optimizer is
    given the parameters and, if it takes extra arguments, the batch's loss function as `obj_fn`
    and that function's current `value`.
    """
    placement = placement or Placement.create()
    graph = nnx.graphdef(model)
    update = optax.with_extra_args_support(optimizer).update

    def step(state: TrainState, batch: Split, key: jax.Array) -> tuple[TrainState, jax.Array]:
        def loss_fn(params: Any) -> jax.Array:
            return _nll(nnx.merge(graph, params)(batch.inputs, key), batch).mean()

        loss, grads = jax.value_and_grad(loss_fn)(state.params)
        updates, opt_state = update(
            grads, state.opt_state, state.params, value=loss, obj_fn=loss_fn
        )
        updated = nnx.merge(graph, optax.apply_updates(state.params, updates))
        updated.cap_column_norms()
        state = TrainState(nnx.to_pure_dict(nnx.state(updated)), opt_state)
        return placement.constrain_state(state), loss

    @functools.partial(jax.jit, donate_argnames="state")
    def train_epoch(
        state: TrainState, split: Split, key: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        order_key, dropout_key = jax.random.split(key)
        # The last batch is filled up from the first, as a short one would give a noisy step.
        batches = _in_batches(jax.random.permutation(order_key, len(split.labels)), batch_size)
        state, losses = jax.lax.scan(
            lambda state, xs: step(state, _take(split, xs[0], placement), xs[1]),
            state,
            (batches, jax.random.split(dropout_key, len(batches))),
        )
        return placement.constrain_state(state), losses

    return train_epoch


def make_evaluate(
    model: MaxoutNetwork, placement: Placement | None = None
) -> Callable[[Any, Split], Scores]:
    """Returns the jitted `evaluate(params, split) -> Scores`, which counts each row once."""
    placement = placement or Placement.create()
    graph = nnx.graphdef(model)

    @jax.jit
    def evaluate(params: Any, split: Split) -> Scores:
        def score(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
            batch = _take(split, rows, placement)
            logits = nnx.merge(graph, params)(batch.inputs)
            nll = _nll(logits, batch)
            return nll, 2 * nll if _has_targets(batch) else logits.argmax(axis=-1) != batch.labels

        count = len(split.labels)
        by_batch = jax.lax.map(score, _in_batches(jnp.arange(count), _EVALUATION_ROWS))
        return Scores(*(values.ravel()[:count].mean() for values in by_batch))

    return evaluate


def _in_batches(rows: jax.Array, batch_size: int) -> jax.Array:
    """Arranges row numbers as `[batches, batch_size]`, starting over to fill the last batch."""
    batch_size = min(batch_size, len(rows))
    return jnp.resize(rows, (math.ceil(len(rows) / batch_size), batch_size))


def _take(split: Split, rows: jax.Array, placement: Placement) -> Split:
    return placement.split_rows(Split(split.inputs[rows], split.labels[rows]))


def _has_targets(batch: Split) -> bool:
    return jnp.issubdtype(batch.labels.dtype, jnp.floating)


def _nll(logits: jax.Array, batch: Split) -> jax.Array:
    if _has_targets(batch):
        return optax.l2_loss(logits[:, 0], batch.labels)
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
