"""The `adasecant-train` command: turns each way that a run can end into a line and a status."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from optax_adasecant.training.errors import TrainingError, explained


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    try:
        with _exit_on_interrupt():
            _run(argv)
    except TrainingError as error:
        print("adasecant-train: error:", *str(error).splitlines(), file=sys.stderr)
        return 1
    return 0


def _run(argv: Sequence[str] | None) -> None:
    # The command is installed even where the libraries that it needs are not.
    with explained("install optax-adasecant[train]", ModuleNotFoundError):
        from jax.errors import JaxRuntimeError

        from optax_adasecant.training.flags import parse_flags
        from optax_adasecant.training.processes import is_leader
        from optax_adasecant.training.run import train

    # Under Orbax and TFDS, these log the faults that they go on to raise, some with tracebacks.
    for library in ("absl", "asyncio", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with explained("training failed", OSError, MemoryError, JaxRuntimeError):
        flags = parse_flags(argv)
        flags.cluster.join()
        last = train(flags.training, flags.out, resume=flags.resume)[-1]
    if is_leader():
        print(
            f"Epoch {last['epoch']}: training NLL {last['train_nll']:.4g}, "
            f"validation error {last['valid_error']:.2%}, test error {last['test_error']:.2%}"
        )
        print(f"Saved in {flags.out}" if flags.out else "Pass --out DIR to keep a run.")


@contextlib.contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """Makes Ctrl-C end the process at once, which a run's folder is built to survive.

    `KeyboardInterrupt` would wait for the epoch in flight, and for the other processes.
    """

    def stop(*_: object) -> None:
        os.write(2, b"\nadasecant-train: interrupted; a run with --out continues with --resume\n")
        os._exit(128 + signal.SIGINT)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
