"""Measurements, each made once and saved at once, so that a stopped command picks up again."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tqdm import tqdm

from benchmarks.origin import Origin, current_origin
from benchmarks.paper.runs import Curve, Net, Point, Run
from benchmarks.paper.trainer import Trainer
from benchmarks.results import Results, rounded
from optax_adasecant.training.checkpoints import Checkpoints, History
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.loop import TrainState

SCREENING_ROWS = 10_000
CHECKPOINT_SECONDS = 100


class NotRunError(Exception):
    """A result is not saved, and there is no data to make it from."""


class Lab:
    """A folder of results, with a JSON file for each net. Data is read only if one is missing."""

    def __init__(self, folder: Path, make_trainer: Callable[[], Trainer] | None) -> None:
        self.folder = folder
        self._make_trainer = make_trainer
        self._origin = Results(folder / "origin.json")
        self._live: tuple[Run, TrainState, History] | None = None
        self._unsaved_seconds = 0.0

    @functools.cached_property
    def trainer(self) -> Trainer:
        if self._make_trainer is None:
            raise NotRunError
        trainer = self._make_trainer()
        data = trainer.data.fingerprint()[:16]
        if (saved := self._origin.get("data", lambda: data)) != data:
            raise TrainingError(
                f"{self.folder} holds results for the data {saved}, not {data}; "
                "name another folder with --out"
            )
        return trainer

    def results(self, net: Net) -> Results:
        return Results(self.folder / f"{net}.json")

    def origins(self) -> Iterator[tuple[str, Origin]]:
        """Each saved result's method and origin."""
        for path in self.folder.glob("*-keep*.json"):
            for key, origin in Results(path).origins.items():
                yield key.partition(",")[0], origin

    def training_rows(self) -> int:
        return self._origin.get("rows", lambda: len(self.trainer.data.train.labels))

    def curve(self, run: Run, epochs: list[int]) -> Curve:
        """The run's scores over whole splits, after each of `epochs`."""
        bar = tqdm(epochs, desc=f"{run.net} {run}", leave=False, disable=None)
        curve = [self._point(run, epoch) for epoch in bar]
        if self._unsaved_seconds > CHECKPOINT_SECONDS / 5:  # So that the run can be extended.
            self._save_checkpoint()
        return curve

    def screen(self, run: Run, epochs: float) -> float:
        """The NLL of the first training rows after a short run, which may be part of an epoch."""

        def measure() -> float | None:
            rows = round(epochs * self.training_rows()) if epochs < 1 else None
            state = self.trainer.start(run)
            for epoch in range(math.ceil(epochs)):
                state, _ = self.trainer.train_epoch(run, state, epoch, rows)
            split = self.trainer.split("train", run.input_scale, SCREENING_ROWS)
            return rounded(float(self.trainer.evaluate(run.net, state, split).nll))

        return _nll(self.results(run.net).get(f"{run} screened for {epochs:g}", measure))

    def scores(self, run: Run, epoch: int) -> dict[str, float | None]:
        """Scores every split. Nothing is saved."""
        state = self.state(run, epoch)
        train, valid, test = (
            self.trainer.evaluate(run.net, state, self.trainer.split(name, run.input_scale, None))
            for name in ("train", "valid", "test")
        )
        values = {"train_nll": train.nll, "valid_error": valid.error, "test_error": test.error}
        return {name: rounded(float(value)) for name, value in values.items()}

    def state(self, run: Run, epoch: int) -> TrainState:
        """Trains up to `epoch`, from the state in memory, else a checkpoint, else the start."""
        if self._live is None or self._live[0] != run or len(self._live[2]) > epoch:
            self._live, self._unsaved_seconds = (run, *self._resume(run, epoch)), 0.0
        _, state, history = self._live
        while len(history) < epoch:
            began = time.perf_counter()
            state, loss = self.trainer.train_epoch(run, state, len(history))
            history.append({"minibatch_loss": rounded(loss)})
            self._live = (run, state, history)
            self._unsaved_seconds += time.perf_counter() - began
            if self._unsaved_seconds > CHECKPOINT_SECONDS:
                self._save_checkpoint()
        return state

    def _point(self, run: Run, epoch: int) -> Point:
        measure = functools.partial(self.scores, run, epoch)
        entry = self.results(run.net).get(f"{run} at epoch {epoch}", measure)
        return Point(epoch, _nll(entry["train_nll"]), entry["valid_error"], entry["test_error"])

    def _checkpoints(self, run: Run) -> Checkpoints:
        # By commit, so that a run is never begun by one and credited to another.
        folder = self.folder / "checkpoints" / current_origin().commit
        return Checkpoints(folder / str(run.net) / str(run))

    def _resume(self, run: Run, epoch: int) -> tuple[TrainState, History]:
        state, checkpoints = self.trainer.start(run), self._checkpoints(run)
        usable = [saved for saved in checkpoints.epochs() if saved <= epoch]
        return checkpoints.restore(usable[-1], state) if usable else (state, [])

    def _save_checkpoint(self) -> None:
        assert self._live is not None
        run, state, history = self._live
        checkpoints = self._checkpoints(run)
        if len(history) > max(checkpoints.epochs(), default=0):
            checkpoints.save(state, history)
            checkpoints.prune()
        self._unsaved_seconds = 0.0


def _nll(saved: float | None) -> float:
    return math.inf if saved is None else saved
