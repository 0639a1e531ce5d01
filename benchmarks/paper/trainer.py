"""Starts, advances and scores runs, compiling as seldom as it can."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.paper import sparse
from benchmarks.paper.methods import FUSED_METHODS, METHODS, make_optimizer
from benchmarks.paper.runs import Net, Run
from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop
from optax_adasecant.training.data import Dataset, Split
from optax_adasecant.training.placement import Placement


class Trainer:
    """Trains on one data set, optionally with the kernels of `sparse` and `fused`."""

    def __init__(self, data: Dataset, skip_zeros: bool = False, fuse: bool = False) -> None:
        self.data = data
        self._skip_zeros = skip_zeros
        self._methods = FUSED_METHODS if fuse else METHODS
        self.model = functools.cache(self._model)
        self.split = functools.lru_cache(maxsize=8)(self._split)
        self._evaluate = functools.cache(lambda net: loop.make_evaluate(self.model(net, 0)))
        self._epoch = functools.cache(self._make_epoch)
        self._first_state = functools.lru_cache(maxsize=1)(self._make_first_state)

    def start(self, run: Run) -> loop.TrainState:
        first: Any = self._first_state(run.net, run.method, tuple(run.knobs), run.seed)
        params, opt_state = jax.tree.map(jnp.copy, first)
        knobs = {name: np.array(value, np.float32) for name, value in run.knobs.items()}
        opt_state = opt_state._replace(knobs=Placement.create().replicate(knobs))
        return loop.TrainState(params, opt_state)

    def train_epoch(
        self, run: Run, state: loop.TrainState, epoch: int, rows: int | None = None
    ) -> tuple[loop.TrainState, float]:
        """Passes once over the first `rows`. Returns the state and the mean minibatch loss."""
        train = self._epoch(run.net, run.method, tuple(run.knobs), run.batch)
        key = jax.random.fold_in(jax.random.key(run.seed), epoch)
        state, losses = train(state, self.split("train", run.input_scale, rows), key)
        return state, float(np.asarray(losses).mean())

    def evaluate(self, net: Net, state: loop.TrainState, split: Split) -> loop.Scores:
        return self._evaluate(net)(state.params, split)

    def _model(self, net: Net, seed: int, dense: bool = False) -> MaxoutNetwork:
        model = net.build(self.data.features, len(self.data.classes), seed)
        if self._skip_zeros and not dense:
            # Past the first layer, the zeros are mostly dropout's.
            for layer in model.hidden if net.hidden_keep <= 0.5 else model.hidden[:1]:
                layer.dot_general = sparse.dot_general
        return model

    def _split(self, name: str, scale: float, rows: int | None = None) -> Split:
        inputs, labels = getattr(self.data, name)
        return jax.device_put(Split(inputs[:rows] * np.float32(scale), labels[:rows]))

    def _make_epoch(
        self, net: Net, method: str, knob_names: tuple[str, ...], batch: int
    ) -> Callable[..., tuple[loop.TrainState, jax.Array]]:
        if net.widened_init:  # The initial weights play no part in the compiled code.
            plain = dataclasses.replace(net, widened_init=False)
            return self._epoch(plain, method, knob_names, batch)
        optimizer = make_optimizer(self._methods[method], knob_names)
        model = self.model(net, 0, method == "exact_curvature")  # It takes second derivatives.
        return loop.make_train_epoch(model, optimizer, batch)

    def _make_first_state(
        self, net: Net, method: str, knob_names: tuple[str, ...], seed: int
    ) -> loop.TrainState:
        optimizer = make_optimizer(self._methods[method], knob_names)
        return loop.init_state(self.model(net, seed), optimizer)
