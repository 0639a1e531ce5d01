"""Every optimizer that a benchmark runs, by name. Each peer is set up as its authors advise."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax import contrib

import optax_adasecant
from benchmarks.soap import scale_by_soap

# Added outside the root. Optax's defaults for Adagrad and RMSprop guard inside it, which stalls
# them on the small gradients of a deep net.
GUARD = 1e-8


class Plan(NamedTuple):
    """What an optimizer may be told of a run. Most of ours read only the weight decay.

    The published rule and the baselines of its paper have no weight decay.
    """

    steps: Any = 1000
    rate: Any = 1e-3
    weight_decay: float = 0.0  # on matrices, in AdamW's units


def warm_up_and_decay(steps: int, peak: Any) -> optax.Schedule:
    """Rises linearly for 5% of the run, then falls linearly to zero."""
    rise = steps // 20
    return lambda count: peak * jnp.minimum((count + 1) / rise, (steps - count) / (steps - rise))


def layer_axes(path: Any) -> int:
    """1 for an array that stacks layers along its first axis. A model keeps those under `stack`."""
    return int("stack" in jax.tree_util.keystr(path))


def stacked_axes(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: 0 if layer_axes(path) else None, params)


def matrices(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, x: x.ndim - layer_axes(path) >= 2, params)


def input_axes(path: Any, x: Array) -> int:
    """How many leading axes of a kernel are its inputs. Attention's map to heads × features."""
    name = jax.tree_util.keystr(path)
    heads = any(word in name for word in ("query", "key", "'value'"))
    return 1 if heads else x.ndim - layer_axes(path) - 1


def hidden_matrices(params: Any) -> Any:
    """Muon's share of the parameters: its authors leave embeddings and the head to AdamW."""

    def axes(path: Any, x: Array) -> contrib.MuonDimensionNumbers | None:
        name = jax.tree_util.keystr(path)
        every, split = tuple(range(layer_axes(path), x.ndim)), input_axes(path, x)
        if len(every) < 2 or any(word in name for word in ("embed", "head", "output")):
            return None
        return contrib.MuonDimensionNumbers(every[:split], every[split:])

    return jax.tree.map_with_path(axes, params)


def momentum(plan: Plan, momentum: Any = 0.9) -> optax.GradientTransformation:
    """SGD with momentum, its rate falling linearly to 0."""
    return optax.sgd(lambda step: plan.rate * (1 - step / plan.steps), momentum)


def adadelta(plan: Plan) -> optax.GradientTransformation:
    return optax.adadelta(1.0, rho=0.95, eps=1e-6)


def adagrad(plan: Plan) -> optax.GradientTransformation:
    return optax.adagrad(plan.rate, initial_accumulator_value=0, eps=GUARD**2)


def rmsprop(plan: Plan) -> optax.GradientTransformation:
    return optax.rmsprop(plan.rate, eps=GUARD, eps_in_sqrt=False)


def adam(plan: Plan) -> optax.GradientTransformation:
    return optax.adam(plan.rate, eps=GUARD)


def adamw(plan: Plan) -> optax.GradientTransformation:
    schedule = warm_up_and_decay(plan.steps, plan.rate)
    return optax.adamw(schedule, weight_decay=plan.weight_decay, mask=matrices)


def nadamw(plan: Plan) -> optax.GradientTransformation:
    schedule = warm_up_and_decay(plan.steps, plan.rate)
    return optax.nadamw(schedule, b2=0.99, weight_decay=plan.weight_decay, mask=matrices)


def muon(plan: Plan) -> optax.GradientTransformation:
    return contrib.muon(
        warm_up_and_decay(plan.steps, plan.rate),
        weight_decay=plan.weight_decay,
        adam_b2=0.99,
        muon_weight_dimension_numbers=hidden_matrices,
        consistent_rms=0.2,  # lets one rate serve both Muon and its AdamW
    )


def soap(plan: Plan) -> optax.GradientTransformation:
    return optax.chain(
        # At these sizes NAdamW's decays beat the paper's 0.95 and 0.95.
        scale_by_soap(input_axes, layer_axes, b1=0.9, b2=0.99),
        optax.add_decayed_weights(plan.weight_decay, matrices),
        optax.scale_by_learning_rate(warm_up_and_decay(plan.steps, plan.rate)),
    )


def prodigy(plan: Plan) -> optax.GradientTransformation:
    return contrib.prodigy(
        warm_up_and_decay(plan.steps, 1.0),
        safeguard_warmup=True,
        weight_decay=plan.weight_decay,
        weight_decay_mask=matrices,
    )


def schedule_free_kron(plan: Plan) -> optax.GradientTransformation:
    """ScheduleFree+ around PSGD's Kronecker direction. `update` needs the loss, as `value`."""
    import rollfast  # Its ScheduleFree+ needs Python 3.12, which the other peers do not.

    build: Any = rollfast.schedule_free_kron
    return build(
        1.0,
        plan.steps,
        weight_decay=plan.weight_decay,
        weight_decay_mask=matrices,
        schedule_free_plus=True,
        polyak_beta=0.9,  # a little better than its default of 0 on the two workloads tried
    )


def schedule_free_average(state: Any, params: Any) -> Any:
    return contrib.schedule_free_eval_params(state, params)


def last_iterate(state: Any, params: Any) -> Any:
    return params


def _described(plan: Plan) -> dict[str, Any]:
    """What ours are told of a workload."""
    decay = plan.weight_decay or None
    return {"weight_decay": decay, "weight_decay_mask": matrices, "stacked_axes": stacked_axes}


def matrix(plan: Plan, **options: Any) -> optax.GradientTransformation:
    return optax_adasecant.matrix_adasecant(**_described(plan), **options)


def matrix_with_budget(plan: Plan, **options: Any) -> optax.GradientTransformation:
    return matrix(plan, total_steps=plan.steps, **options)


def block(plan: Plan, **options: Any) -> optax.GradientTransformation:
    return optax_adasecant.block_adasecant(**_described(plan), **options)


def secant_adam(plan: Plan) -> optax.GradientTransformation:
    return optax_adasecant.secant_step(optax.scale_by_adam())


def adasecant(plan: Plan, **options: Any) -> optax.GradientTransformation:
    return optax_adasecant.adasecant(**options)


class Optimizer(NamedTuple):
    label: str
    build: Callable[..., optax.GradientTransformation]  # from a `Plan`
    has_rate: bool = False
    evaluated: Callable[[Any, Any], Any] = last_iterate  # the parameters to score, from the state

    @property
    def code(self) -> tuple[Any, ...]:
        """What a `Trainer` takes."""
        return self.build, self.evaluated


OPTIMIZERS = {
    "matrix": Optimizer("matrix_adasecant", matrix),
    "matrix_budget": Optimizer("matrix_adasecant, total_steps", matrix_with_budget),
    "block": Optimizer("block_adasecant", block),
    "block_orthogonal": Optimizer(
        "block_adasecant, orthogonalised", functools.partial(block, orthogonalize=True)
    ),
    "block_low_memory": Optimizer(
        "block_adasecant, low memory", functools.partial(block, low_memory=True)
    ),
    "secant_adam": Optimizer("secant_step(Adam)", secant_adam),
    "adasecant": Optimizer("adasecant", adasecant),
    "momentum": Optimizer("Momentum", momentum, has_rate=True),
    "adadelta": Optimizer("Adadelta", adadelta),
    "adagrad": Optimizer("Adagrad", adagrad, has_rate=True),
    "rmsprop": Optimizer("RMSprop", rmsprop, has_rate=True),
    "adam": Optimizer("Adam", adam, has_rate=True),
    "adamw": Optimizer("AdamW", adamw, has_rate=True),
    "nadamw": Optimizer("NAdamW", nadamw, has_rate=True),
    "muon": Optimizer("Muon", muon, has_rate=True),
    "soap": Optimizer("SOAP", soap, has_rate=True),
    "prodigy": Optimizer("Prodigy", prodigy),
    "schedule_free_kron": Optimizer(
        "ScheduleFree+ Kron", schedule_free_kron, evaluated=schedule_free_average
    ),
}
