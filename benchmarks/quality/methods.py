"""The optimizers under comparison, each set up as its authors advise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from optax import contrib

from benchmarks.quality import bounds
from benchmarks.quality.task import Method, Task
from optax_adasecant import adasecant, block_adasecant

ADAM_DEFAULT_RATE = 1e-3


def warm_up_steps(task: Task) -> int:
    return task.steps // 20


def warm_up_and_decay(task: Task, peak: Any) -> optax.Schedule:
    """Rises linearly for 5% of the run, then falls linearly to zero."""
    rise, fall = warm_up_steps(task), task.steps - warm_up_steps(task)
    return lambda count: peak * jnp.minimum((count + 1) / rise, (task.steps - count) / fall)


def matrices(params: Any) -> Any:
    return jax.tree.map(lambda x: x.ndim >= 2, params)


def hidden_matrices(params: Any) -> Any:
    """Muon's share of the parameters: its authors leave embeddings and the head to AdamW."""

    def axes(path: Any, x: Any) -> contrib.MuonDimensionNumbers | None:
        name = jax.tree_util.keystr(path)
        if x.ndim < 2 or any(word in name for word in ("embed", "head", "output")):
            return None
        return contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), x.ndim - 1)

    return jax.tree.map_with_path(axes, params)


def nadamw(task: Task, rate: Any) -> Method:
    schedule = warm_up_and_decay(task, rate)
    return Method(optax.nadamw(schedule, b2=0.99, weight_decay=task.weight_decay, mask=matrices))


def muon(task: Task, rate: Any) -> Method:
    optimizer = contrib.muon(
        warm_up_and_decay(task, rate),
        weight_decay=task.weight_decay,
        adam_b2=0.99,
        muon_weight_dimension_numbers=hidden_matrices,
        consistent_rms=0.2,  # lets one rate serve both Muon and its AdamW
    )
    return Method(optimizer)


def adam(task: Task) -> Method:
    return Method(optax.adamw(ADAM_DEFAULT_RATE, weight_decay=task.weight_decay, mask=matrices))


def prodigy(task: Task) -> Method:
    schedule = optax.cosine_decay_schedule(1.0, task.steps)
    decay = task.weight_decay
    return Method(contrib.prodigy(schedule, weight_decay=decay, weight_decay_mask=matrices))


def schedule_free(task: Task) -> Method:
    optimizer = contrib.schedule_free_adamw(
        warmup_steps=warm_up_steps(task), weight_decay=task.weight_decay
    )
    return Method(optimizer, contrib.schedule_free_eval_params)


class _Average(NamedTuple):
    count: Any
    params: Any


def _polynomial_average(power: int) -> optax.GradientTransformation:
    """Keeps the polynomial-decay average of the iterates, which DoG's authors evaluate."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, _Average]:
        weight = (1 + power) / (state.count + 1 + power)
        mean = optax.incremental_update(optax.apply_updates(params, updates), state.params, weight)
        return updates, _Average(state.count + 1, mean)

    return optax.GradientTransformation(
        lambda params: _Average(jnp.zeros([], jnp.int32), jax.tree.map(jnp.copy, params)), update
    )


def _decay_per_step(task: Task) -> float:
    """For methods whose step size is not in Adam's units: what AdamW takes at its default rate."""
    return ADAM_DEFAULT_RATE * task.weight_decay


def dog(task: Task) -> Method:
    decay = optax.add_decayed_weights(-_decay_per_step(task), matrices)
    optimizer = optax.chain(contrib.dog(), decay, _polynomial_average(8))
    return Method(optimizer, lambda state, params: state[-1].params)


def mechanic(task: Task) -> Method:
    base = optax.adamw(warm_up_and_decay(task, 1.0), weight_decay=task.weight_decay, mask=matrices)
    return Method(contrib.mechanize(base))


def published(task: Task) -> Method:
    return Method(adasecant(weight_decay=_decay_per_step(task) or None, weight_decay_mask=matrices))


def block(**options: Any) -> Callable[[Task], Method]:
    return lambda task: Method(
        block_adasecant(
            weight_decay=task.weight_decay or None, weight_decay_mask=matrices, **options
        ),
        observed=bounds.shares,
    )


TUNED: dict[str, Callable[[Task, Any], Method]] = {"nadamw": nadamw, "muon": muon}
UNTUNED_PEERS: dict[str, Callable[[Task], Method]] = {
    "adam": adam,
    "prodigy": prodigy,
    "schedule_free": schedule_free,
    "dog": dog,
    "mechanic": mechanic,
    "adasecant": published,
}
OURS: dict[str, Callable[[Task], Method]] = {
    "block": block(),
    "block_orthogonal": block(orthogonalize=True),
    "block_low_memory": block(low_memory=True),
}
METHODS = (*TUNED, *UNTUNED_PEERS, *OURS)
