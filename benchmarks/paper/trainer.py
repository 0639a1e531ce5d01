"""Starts, advances and scores runs, compiling as seldom as it can."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.optimizers import Plan
from benchmarks.paper.runs import Net, Recipe, Run
from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop
from optax_adasecant.training.data import Dataset, Split
from optax_adasecant.training.placement import Placement


class KnobsState(NamedTuple):
    knobs: dict[str, Any]
    inner: optax.OptState


def make_optimizer(recipe: Recipe) -> optax.GradientTransformation:
    """Reads its knobs from its state, so one compiled epoch serves all their values.

    `optax.inject_hyperparams` would trace every numeric default too, and cannot pass `**knobs`.
    """

    def build(knobs: dict[str, Any]) -> optax.GradientTransformationExtraArgs:
        options = knobs | dict(recipe.switches)
        plan = Plan(**{name: options.pop(name) for name in Plan._fields if name in options})
        return optax.with_extra_args_support(recipe.build(plan, **options))

    def init(params: optax.Params) -> KnobsState:
        knobs = {name: jnp.ones([], jnp.float32) for name in recipe.knob_names}
        return KnobsState(knobs, build(knobs).init(params))

    def update(
        updates: Any, state: Any, params: Any = None, **extra: Any
    ) -> tuple[Any, KnobsState]:
        updates, inner = build(state.knobs).update(updates, state.inner, params, **extra)
        return updates, KnobsState(state.knobs, inner)

    return optax.GradientTransformationExtraArgs(init, update)


class Trainer:
    """Trains on one data set."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.model = functools.cache(self._model)
        self.split = functools.lru_cache(maxsize=8)(self._split)
        self._evaluate = functools.cache(lambda net: loop.make_evaluate(self.model(net, 0)))
        self._epoch = functools.cache(self._make_epoch)
        self._first_state = functools.lru_cache(maxsize=1)(self._make_first_state)

    def start(self, run: Run) -> loop.TrainState:
        first: Any = self._first_state(run.net, run.recipe, run.seed)
        params, opt_state = jax.tree.map(jnp.copy, first)
        knobs = {name: np.array(run.knobs[name], np.float32) for name in opt_state.knobs}
        opt_state = opt_state._replace(knobs=Placement.create().replicate(knobs))
        return loop.TrainState(params, opt_state)

    def train_epoch(
        self, run: Run, state: loop.TrainState, epoch: int, rows: int | None = None
    ) -> tuple[loop.TrainState, float]:
        """Passes once over the first `rows`. Returns the state and the mean minibatch loss."""
        train = self._epoch(run.net, run.recipe, run.batch)
        key = jax.random.fold_in(jax.random.key(run.seed), epoch)
        state, losses = train(state, self.split("train", run.input_scale, rows), key)
        return state, float(np.asarray(losses).mean())

    def evaluate(self, net: Net, state: loop.TrainState, split: Split) -> loop.Scores:
        return self._evaluate(net)(state.params, split)

    def _model(self, net: Net, seed: int) -> MaxoutNetwork:
        return net.build(self.data.features, len(self.data.classes), seed)

    def _split(self, name: str, scale: float, rows: int | None = None) -> Split:
        inputs, labels = getattr(self.data, name)
        return jax.device_put(Split(inputs[:rows] * np.float32(scale), labels[:rows]))

    def _make_epoch(
        self, net: Net, recipe: Recipe, batch: int
    ) -> Callable[..., tuple[loop.TrainState, jax.Array]]:
        return loop.make_train_epoch(self.model(net, 0), make_optimizer(recipe), batch)

    def _make_first_state(self, net: Net, recipe: Recipe, seed: int) -> loop.TrainState:
        return loop.init_state(self.model(net, seed), make_optimizer(recipe))
