"""A whole training run, from settings to a folder of results."""

import contextlib
import functools
import hashlib
import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import psutil
from flax import nnx
from tqdm.auto import tqdm

from optax_adasecant.training import loop, processes
from optax_adasecant.training.checkpoints import History
from optax_adasecant.training.data import Dataset, load_dataset
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.folder import Description, RunFolder
from optax_adasecant.training.optimizers import make_optimizer
from optax_adasecant.training.placement import Placement
from optax_adasecant.training.settings import Settings

_logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_PICTURES = 30


def train(settings: Settings, out: str | Path | None = None, *, resume: bool = False) -> History:
    """Trains a maxout network and returns each epoch's metrics.

    Args:
      settings: The data, the model and the optimizer.
      out: The folder for settings, metrics, picture and checkpoints. Without it nothing is saved.
      resume: Whether to continue the run in `out`, if there is one.

    Raises:
      TrainingError: If the data, the settings or the folder are at fault, or training diverges.
    """
    if resume and out is None:
        raise TrainingError("--resume needs --out, the folder of the run")
    settings = settings.resolved()
    with processes.together():
        data = load_dataset(settings.dataset, settings.data_dir, settings.scaling)
        trainer = _Trainer(settings, data)
    description = Description.of(settings, data)
    plan = (settings.decisive(), settings.epochs, settings.layout, out is None, resume)
    processes.check_agreement(hashlib.sha256(repr(plan).encode()).hexdigest(), "settings")
    processes.check_agreement(description.fingerprint, "data")

    trainer.start()
    if out is None:
        for _ in trainer.remaining_epochs():
            pass
    else:
        folder = RunFolder(out)
        with _claimed(folder, description, resume):
            _train_in_folder(trainer, folder, description)
    return trainer.history


class _Trainer:
    """The compiled functions of a run, and how far it has come."""

    state: loop.TrainState

    def __init__(self, settings: Settings, data: Dataset) -> None:
        several = jax.process_count() > 1
        if several and settings.layout == "single":
            raise TrainingError("--layout single cannot use several processes")
        self.placement = Placement.create(
            settings.layout or ("data-parallel" if several else "single")
        )
        self.settings = settings
        self.data = data
        self.optimizer = make_optimizer(settings.optimizer, settings.learning_rate)
        make_model = functools.partial(settings.make_model, data.features, len(data.classes))
        _check_fits_in_memory(make_model, self.optimizer)
        self.model = make_model()
        self.history: History = []

    def start(self) -> None:
        """The first work that spans processes, so all must have come this far."""
        self.state = loop.init_state(self.model, self.optimizer, self.placement)

    def remaining_epochs(self) -> Generator[None, None, None]:
        """Yields after each epoch, with `state` and `history` brought up to date."""
        settings, data, placement = self.settings, self.data, self.placement
        train_epoch = loop.make_train_epoch(
            self.model, self.optimizer, settings.batch_size, placement
        )
        evaluate = loop.make_evaluate(self.model, placement)
        splits = placement.replicate((data.train, data.valid, data.test))
        with self._progress_bar() as bar:
            for epoch in range(len(self.history) + 1, settings.epochs + 1):
                start = time.perf_counter()
                self.state, losses = train_epoch(self.state, splits[0], self._key(epoch))
                train, valid, test = jax.device_get(
                    [evaluate(self.state.params, s) for s in splits]
                )
                if not (math.isfinite(train.nll) and _all_finite((losses, self.state.params))):
                    raise _Diverged(f"the loss or the weights turned non-finite in epoch {epoch}")
                metrics = {
                    "train_nll": float(train.nll),
                    "valid_error": _exact_fraction(valid.error, len(data.valid.labels)),
                    "test_error": _exact_fraction(test.error, len(data.test.labels)),
                }
                seconds = time.perf_counter() - start
                self.history.append({"epoch": epoch, **metrics, "seconds": seconds})
                yield
                bar.set_postfix(metrics, refresh=False)
                bar.update()

    def _key(self, epoch: int) -> jax.Array:
        """Depends on nothing but the seed and the epoch, so a checkpoint needs to hold no key."""
        # Counted down, since the initial weights use this seed's keys from 0 up.
        return jax.random.fold_in(jax.random.key(self.settings.seed), 2**32 - epoch)

    def _progress_bar(self) -> tqdm:
        devices = self.placement.mesh.devices
        return tqdm(
            desc=f"{self.settings.optimizer} on {devices.size} × {devices[0].device_kind}",
            total=self.settings.epochs,
            initial=len(self.history),
            unit="epoch",
            disable=not processes.is_leader(),
        )


class _Diverged(TrainingError):
    """Training cannot go on, though nothing is wrong with the folder."""


def _check_fits_in_memory(
    make_model: Callable[[], nnx.Module], optimizer: optax.GradientTransformation
) -> None:
    """An accelerator reports that it is full, but on a CPU the process would just be killed."""
    if jax.default_backend() != "cpu":
        return
    params = nnx.to_pure_dict(nnx.state(nnx.eval_shape(make_model)))
    # The model, the state and the gradient each hold a set of parameters.
    held = jax.tree.leaves(([params] * 3, jax.eval_shape(optimizer.init, params)))
    needed = sum(leaf.size * leaf.dtype.itemsize for leaf in held)
    available = psutil.virtual_memory().total * jax.process_count()
    if needed > available:
        raise TrainingError(
            f"this network and optimizer need {needed / 2**30:.1f} GiB of memory, but there are "
            f"{available / 2**30:.1f}; lower --depth, --units or --pieces"
        )


def _exact_fraction(mean: jax.Array, rows: int) -> float:
    """Undoes float32's rounding, so that 230 mistakes in 10,000 rows read 0.023."""
    return round(float(mean) * rows) / rows


@jax.jit
def _all_finite(tree: object) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


@contextlib.contextmanager
def _claimed(folder: RunFolder, description: Description, resume: bool) -> Iterator[None]:
    """Locks the folder, having checked that this run would destroy nothing in it."""
    with contextlib.ExitStack() as stack:
        with processes.together():
            if processes.is_leader():
                stack.enter_context(folder.locked())
                if folder.holds_run() and not resume:
                    raise TrainingError(
                        f"{folder.path} holds an earlier run; "
                        "pass --resume to continue it, or choose another --out"
                    )
                if folder.holds_run():
                    folder.check_can_continue(description)
                elif resume:
                    _logger.warning("%s holds no run yet, so this one starts afresh", folder.path)
        yield


def _train_in_folder(trainer: _Trainer, folder: RunFolder, description: Description) -> None:
    saved = folder.checkpoints.epochs()
    processes.check_agreement(str(saved[-1:]), "checkpoints; --out must be on a shared disk")
    if saved:
        trainer.state, trainer.history = folder.checkpoints.restore(saved[-1], trainer.state)
    history = trainer.history

    def publish(*, picture: bool) -> None:
        with processes.together():
            if processes.is_leader():
                folder.checkpoints.prune()
                if history:
                    folder.write_metrics(history)
                if history and picture:
                    folder.write_picture(history, description.settings)

    with processes.together():
        if processes.is_leader():
            folder.write_description(description)
    with processes.together():
        if not folder.settings_file.exists():
            raise TrainingError(f"{folder.path} must be on a disk that all processes share")
    # An interrupted run may have saved a checkpoint and not yet its line.
    publish(picture=False)

    drawn = -math.inf
    try:
        with contextlib.closing(trainer.remaining_epochs()) as epochs:
            for _ in epochs:
                folder.checkpoints.save(trainer.state, history)
                is_due = time.monotonic() - drawn > _SECONDS_BETWEEN_PICTURES
                publish(picture=is_due)
                drawn = time.monotonic() if is_due else drawn
    except _Diverged as error:
        publish(picture=True)
        kept = (
            f"the checkpoint of epoch {len(history)} is kept"
            if history
            else "no checkpoint was saved"
        )
        raise TrainingError(f"{error}; {kept}") from None
    publish(picture=True)
