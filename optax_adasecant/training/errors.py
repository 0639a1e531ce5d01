"""The one exception that stands for a fault in the user's input or surroundings."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator


class TrainingError(Exception):
    """A fault that the user can mend. The command prints its message, with no traceback."""


@contextlib.contextmanager
def explained(context: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turns the given kinds of exception into a `TrainingError` that opens with `context`."""
    try:
        yield
    except TrainingError:
        raise
    except kinds as error:
        raise TrainingError(f"{context}: {_summary(error, context)}") from error


def _summary(error: Exception, context: str) -> str:
    if isinstance(error, OSError) and error.strerror:
        is_named = error.filename is None or str(error.filename) in context
        return error.strerror if is_named else f"{error.strerror}: {error.filename}"
    # TensorStore buries the cause among temporary paths, source locations and specs.
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    text = str(error).partition(" [source locations=")[0].partition(" [tensorstore_spec=")[0]
    return " ".join(text.split()) or type(error).__name__


def listed(items: Iterable[object], at_most: int = 8) -> str:
    """The first few items, for a message."""
    items = list(items)
    more = f" and {len(items) - at_most:,} more" if len(items) > at_most else ""
    return ", ".join(repr(item)[:60] for item in items[:at_most]) + more
