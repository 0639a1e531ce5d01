"""A run's folder: its settings, metrics, picture and checkpoints."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from optax_adasecant.training.checkpoints import Checkpoints, History
from optax_adasecant.training.data import Dataset
from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.formats import check_version, versioned
from optax_adasecant.training.plot import learning_curve_png
from optax_adasecant.training.scaling import Scaling
from optax_adasecant.training.settings import Settings


class Description(NamedTuple):
    """The contents of `settings.json`: enough to check a resumed run, and to predict."""

    settings: Settings
    fingerprint: str
    features: int
    classes: list[Any]
    scaling: Scaling

    @classmethod
    def of(cls, settings: Settings, data: Dataset) -> "Description":
        return cls(settings, data.fingerprint(), data.features, data.classes, data.scaling)


class RunFolder:
    """The checkpoints are the record of a run. The metrics and the picture follow from them."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.settings_file = self.path / "settings.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.picture_file = self.path / "learning_curve.png"
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder and keeps other runs out. The lock goes when its process does."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with explained(f"cannot use {self.path} as a run's folder", OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise TrainingError(f"{self.path} is in use by another run") from None
        try:
            yield
        finally:
            lock.release()

    def holds_run(self) -> bool:
        """Whether anything that a run writes is there already."""
        ours = (self.settings_file, self.metrics_file, self.picture_file, self.checkpoints.folder)
        return any(map(os.path.lexists, ours))

    def check_can_continue(self, wanted: Description) -> None:
        """Raises unless training on here would give what an unbroken run of `wanted` gives."""
        stored = self.read_description()
        was, now = stored.settings.decisive(), wanted.settings.decisive()
        if changes := [f"{k} was {was[k]}, not {now[k]}" for k in was if was[k] != now[k]]:
            raise TrainingError(f"cannot resume {self.path}: {'; '.join(changes)}")
        if (stored.fingerprint, stored.classes) != (wanted.fingerprint, wanted.classes):
            raise TrainingError(f"cannot resume {self.path}: it was trained on other data")
        done = max(self.checkpoints.epochs(), default=0)
        if done > wanted.settings.epochs:
            raise TrainingError(
                f"cannot resume {self.path} with --epochs {wanted.settings.epochs}: "
                f"it has run {done} already"
            )
        if done == 0 and self.metrics_file.exists():
            raise TrainingError(f"cannot resume {self.path}: it has metrics but no checkpoint")

    def read_description(self) -> Description:
        file = self.settings_file
        with explained(f"cannot read {file}", OSError, ValueError, KeyError, TypeError):
            document = json.loads(file.read_bytes())
            check_version(document, file)
            data = document["data"] | {"scaling": Scaling(**document["data"]["scaling"])}
            return Description(Settings(**document["settings"]), **data)

    def write_description(self, description: Description) -> None:
        data = description._asdict() | {"scaling": description.scaling._asdict()}
        del data["settings"]
        document = versioned(settings=dataclasses.asdict(description.settings), data=data)
        _replace(self.settings_file, json.dumps(document, indent=2).encode() + b"\n")

    def write_metrics(self, history: History) -> None:
        """Rewrites the whole file, so that a reader never finds half a line."""
        _replace(self.metrics_file, "".join(json.dumps(row) + "\n" for row in history).encode())

    def write_picture(self, history: History, settings: Settings) -> None:
        source = Path(settings.dataset or settings.data_dir or "digits").name
        _replace(self.picture_file, learning_curve_png(history, f"{settings.optimizer}, {source}"))


def _replace(path: Path, content: bytes) -> None:
    """Leaves the old file or the new one, whenever the process dies or the disk fills."""
    partial = path.with_name(f".{path.name}.partial")
    with explained(f"cannot write {path}", OSError):
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
