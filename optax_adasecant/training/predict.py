"""Loads a trained network from its run's folder."""

import dataclasses
import math
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from jax.sharding import SingleDeviceSharding
from numpy.typing import ArrayLike

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.loop import TrainState
from optax_adasecant.training.scaling import Scaling

_ROWS_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A network that takes rows as the training data had them, and answers in its labels."""

    network: MaxoutNetwork
    classes: np.ndarray
    """The label that each column of `probabilities` stands for."""
    scaling: Scaling
    features: int

    def probabilities(self, inputs: ArrayLike) -> np.ndarray:
        """Maps unscaled rows, `[rows, ...]`, to `[rows, classes]`."""
        rows = np.asarray(inputs)
        if rows.ndim == 0 or math.prod(rows.shape[1:]) != self.features:
            raise ValueError(f"expected rows of {self.features} values, got shape {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("the inputs hold NaN or infinity")
        batches = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        logits = (self.network(self.scaling.apply(batch)) for batch in batches)
        return np.concatenate([jax.nn.softmax(batch) for batch in logits])

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """The most probable label of each unscaled row."""
        return self.classes[self.probabilities(inputs).argmax(axis=1)]


def load_classifier(out: str | Path) -> Classifier:
    """Reads the latest checkpoint in `out` onto one device, however many trained it."""
    folder = RunFolder(out)
    run = folder.read_description()
    epochs = folder.checkpoints.epochs()
    if not epochs:
        raise TrainingError(f"{folder.path} holds no checkpoint yet")
    graph, shapes = nnx.split(
        nnx.eval_shape(lambda: run.settings.make_model(run.features, len(run.classes)))
    )
    device = SingleDeviceSharding(jax.local_devices()[0])
    params = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=device), nnx.to_pure_dict(shapes)
    )
    state, _ = folder.checkpoints.restore(epochs[-1], TrainState(params, ()))
    network = nnx.merge(graph, state.params)
    return Classifier(network, np.asarray(run.classes), run.scaling, run.features)
