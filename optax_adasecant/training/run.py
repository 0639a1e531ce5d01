"""A whole training run, from settings to a folder of results."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from optax_adasecant.training import processes
from optax_adasecant.training.checkpoints import History
from optax_adasecant.training.data import Dataset, prepare, sources
from optax_adasecant.training.data.dataset import prepare_as
from optax_adasecant.training.data.raw import RawData, Reading
from optax_adasecant.training.description import Description
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.network import make_network
from optax_adasecant.training.optimizers import make_optimizer
from optax_adasecant.training.paths import local_path
from optax_adasecant.training.placement import Placement
from optax_adasecant.training.settings import Settings
from optax_adasecant.training.trainer import Diverged, Trainer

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
    with processes.together():
        folder = None if out is None else RunFolder(out)
        earlier = folder.read_description() if resume and folder and folder.holds_run() else None
        settings = _with_absolute_paths(settings).with_optimizer(earlier and earlier.settings)
        settings = settings if earlier is None else settings.reading_as(earlier.settings)
        data = _load(settings, earlier)
        settings = settings.with_task("classification" if data.classes else "regression")
        trainer = _make_trainer(settings, data)
    description = Description(settings, data.fingerprint(), data.classes, data.encoding)
    plan = (settings.decisive(), settings.epochs, settings.layout, out is None, resume)
    processes.check_agreement(hashlib.sha256(repr(plan).encode()).hexdigest(), "settings")
    processes.check_agreement(description.fingerprint, "data")

    trainer.start()
    if folder is None:
        for _ in trainer.remaining_epochs():
            pass
    else:
        with _claimed(folder, description, resume):
            _train_in_folder(trainer, folder, description)
    return trainer.history


def settings_from(given: Mapping[str, Any], resumed: str | Path | None = None) -> Settings:
    """Lays the given settings over the defaults or, if `resumed` holds a run, over that run's."""
    folder = None if resumed is None else RunFolder(resumed)
    if folder is None or not folder.settings_file.exists():
        return Settings(**given)
    stored = folder.read_description().settings
    # What only described the old place of the data, or went with the old optimizer, lapses.
    lapsed: dict[str, Any] = {}
    if given.get("optimizer", stored.optimizer) != stored.optimizer:
        lapsed["learning_rate"] = None
    if given.get("dataset", stored.dataset) != stored.dataset:
        lapsed |= {"data_dir": None, "ignore_columns": ()}
    if given.get("data_dir") and not sources.is_named(stored.dataset, stored.data_dir):
        lapsed["dataset"] = None
    if not sources.is_table({"dataset": stored.dataset, **lapsed, **given}["dataset"]):
        lapsed |= {"label_column": None, "ignore_columns": ()}
    return dataclasses.replace(stored, **lapsed | dict(given))


def _with_absolute_paths(settings: Settings) -> Settings:
    data_dir = settings.data_dir and str(local_path(settings.data_dir))
    dataset = sources.absolute(settings.dataset, data_dir)
    return dataclasses.replace(settings, dataset=dataset, data_dir=data_dir)


def _load(settings: Settings, earlier: Description | None) -> Dataset:
    reading = Reading() if earlier is None else earlier.reading()._replace(resuming=True)
    reading = reading._replace(
        label_column=settings.label_column,
        ignore_columns=settings.ignore_columns,
        literal=settings.labels_are_classes,
    )
    if earlier is None or settings.encoding != earlier.settings.encoding:
        reading = reading.in_encoding(settings.encoding)
    raw = sources.read_labelled(settings.dataset, settings.data_dir, reading)
    if earlier is not None:
        return _as_before(raw, earlier)
    choices = settings.scaling, settings.column_types, settings.task
    return prepare(raw, *choices, labels_are_classes=settings.labels_are_classes)


def _as_before(raw: RawData, earlier: Description) -> Dataset:
    """The data under the stored scaling. If it is other data, its fingerprint will differ."""
    # Release 0.1.0 did not store its precision, and earlier releases knew fewer names of splits.
    in_float32 = earlier.encoding.scaling._replace(precision="float32")
    fewer = [raw._replace(**{name: None}) for name in ("valid", "test") if getattr(raw, name)]
    attempts = (
        prepare_as(splits, earlier.classes, encoding, literal=earlier.settings.labels_are_classes)
        for splits in (raw, *fewer)
        for encoding in (earlier.encoding, earlier.encoding._replace(scaling=in_float32))
    )
    first = next(attempts)
    if first.fingerprint() == earlier.fingerprint:
        return first
    return next((data for data in attempts if data.fingerprint() == earlier.fingerprint), first)


def _make_trainer(settings: Settings, data: Dataset) -> Trainer:
    several = jax.process_count() > 1
    if several and settings.layout == "single":
        raise TrainingError("--layout single cannot use several processes")
    assert settings.optimizer is not None
    outputs, target = len(data.classes) or 1, data.encoding.target
    return Trainer(
        functools.partial(make_network, data.features, outputs, **settings.network()),
        make_optimizer(settings.optimizer, settings.learning_rate),
        (data.train, data.valid, data.test),
        Placement.create(settings.layout or ("data-parallel" if several else "single")),
        batch_size=settings.batch_size,
        epochs=settings.epochs,
        seed=settings.seed,
        title=settings.optimizer,
        target_spread=target and target.spread[0],
    )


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


def _train_in_folder(trainer: Trainer, folder: RunFolder, description: Description) -> None:
    saved = folder.checkpoints.epochs()
    processes.check_agreement(str(saved[-1:]), "checkpoints; --out must be on a shared disk")
    if saved:
        trainer.state, trainer.history = folder.checkpoints.restore(saved[-1], trainer.state)
    history, settings = trainer.history, description.settings
    title = f"{settings.optimizer}, {Path(settings.dataset or settings.data_dir or 'digits').name}"

    def publish(*, picture: bool) -> None:
        with processes.together():
            if processes.is_leader():
                folder.checkpoints.prune()
                if history:
                    folder.write_metrics(history)
                if history and picture:
                    folder.write_picture(history, title)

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
    except Diverged as error:
        publish(picture=True)
        kept = (
            f"the checkpoint of epoch {len(history)} is kept"
            if history
            else "no checkpoint was saved"
        )
        raise TrainingError(f"{error}; {kept}") from None
    publish(picture=True)
