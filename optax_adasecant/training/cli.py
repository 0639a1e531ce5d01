"""The two commands: turns each way that they can end into a line and a status.

They are installed even where the libraries that they need are not, so they import those late.
"""

import contextlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence

from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.flags import parse_predict_flags, parse_train_flags


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `adasecant-train` and returns its exit status."""
    try:
        with _command("adasecant-train: interrupted; a run with --out continues with --resume"):
            _train(argv)
    except TrainingError as error:
        return _failed("adasecant-train", error)
    return 0


def predict_main(argv: Sequence[str] | None = None) -> int:
    """Runs `adasecant-predict` and returns its exit status."""
    try:
        with _command("adasecant-predict: interrupted"):
            _predict(argv)
    except TrainingError as error:
        return _failed("adasecant-predict", error)
    return 0


def _train(argv: Sequence[str] | None) -> None:
    flags = parse_train_flags(argv)
    with _explained_failure("training failed"):
        from optax_adasecant.training import metrics, processes
        from optax_adasecant.training.run import settings_from, train

        settings = settings_from(flags.settings, flags.out if flags.resume else None)
        cluster = flags.cluster
        if cluster.coordinator is not None:
            processes.join(cluster.coordinator, cluster.num_processes, cluster.process_id)
        with _reporting(processes.is_leader()):
            history = train(settings, flags.out, resume=flags.resume)
        if not processes.is_leader():
            return
        last, best = history[-1], min(reversed(history), key=metrics.validation_error)
        print(_printable(f"Epoch {last['epoch']}: {metrics.summary(last)}"))
        if best is not last:
            print(_printable(f"Epoch {best['epoch']}, the best: {metrics.summary(best)}"))
        print(f"Saved in {_printable(flags.out)}" if flags.out else "Pass --out DIR to keep a run.")


def _predict(argv: Sequence[str] | None) -> None:
    flags = parse_predict_flags(argv)
    with _explained_failure("prediction failed"):
        from optax_adasecant.training.answers import write_answers

        summary = write_answers(**vars(flags))
        print(_printable(summary), file=sys.stdout if flags.out else sys.stderr)


def _failed(command: str, error: TrainingError) -> int:
    print(f"{command}: error:", *_printable(str(error)).splitlines(), file=sys.stderr)
    return 1


def _printable(text: str) -> str:
    """A file's name need not be Unicode, nor need the terminal take all of it."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, errors="replace").decode(encoding)


@contextlib.contextmanager
def _explained_failure(context: str) -> Iterator[None]:
    from jax.errors import JaxRuntimeError

    with (
        explained("install optax-adasecant[train]", ModuleNotFoundError),
        explained(context, OSError, MemoryError, JaxRuntimeError),
    ):
        yield


@contextlib.contextmanager
def _command(farewell: str) -> Iterator[None]:
    """Keeps messages to a line, and makes Ctrl-C end the process at once.

    A run's folder is built to survive that. `KeyboardInterrupt` would wait for the epoch in flight,
    and for the other processes.
    """

    def stop(*_: object) -> None:
        os.write(2, f"\n{farewell}\n".encode())
        os._exit(128 + signal.SIGINT)

    _quiet_libraries()
    previous = signal.signal(signal.SIGINT, stop)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print("Warning:", message, file=sys.stderr)
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextlib.contextmanager
def _reporting(is_wanted: bool) -> Iterator[None]:
    """Prints how the data is read, which the library only logs."""

    def show(record: logging.LogRecord) -> bool:
        if record.levelno == logging.INFO and is_wanted:
            print(_printable(record.getMessage()), flush=True)
        return False

    logger, handler = logging.getLogger("optax_adasecant.training"), logging.Handler()
    handler.addFilter(show)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)


def _quiet_libraries() -> None:
    warner = logging.StreamHandler()
    warner.setLevel(logging.WARNING)
    logging.basicConfig(format="Warning: %(message)s", handlers=[warner])
    # Under Orbax and TFDS, these log the faults that they go on to raise, some with tracebacks.
    for library in ("absl", "asyncio", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # Never put back, since those writes may end after the command has.
    sys.unraisablehook = _ignore_late_writes


def _ignore_late_writes(unraisable: "sys.UnraisableHookArgs") -> None:
    """When one write of a checkpoint fails, each of the others finds its event loop gone."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
