"""Tokens for the race, from text that is on any machine."""

import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.quality import data
from benchmarks.quality.task import Rows

PIECE = re.compile(rb" ?[A-Z]?[a-z]+|\s+|[^\w\s]{1,3}|.")
BYTES_A_TOKEN = 4  # a little more than Python sources have


def python_sources() -> Iterator[Path]:
    """The standard library's, and those of the installed packages."""
    folders = dict.fromkeys(map(sysconfig.get_path, ("purelib", "stdlib")))
    for folder in folders:
        yield from sorted(x for x in Path(folder).rglob("*.py") if x.is_file())


def read(text: Path | None, most: int) -> bytes:
    found = bytearray()
    for file in python_sources() if text is None else [text]:
        with file.open("rb") as stream:
            found += stream.read(most - len(found))
        if len(found) >= most:
            break
    return bytes(found)


def tokenized(text: bytes, vocabulary: int) -> np.ndarray:
    """The commonest pieces of the text are tokens, and the rest are spelt in bytes."""
    pieces: list[bytes] = PIECE.findall(text)
    common = Counter(pieces).most_common(vocabulary - 256)
    index = {piece: (number,) for number, (piece, _) in enumerate(common, start=256)}
    return np.fromiter((x for piece in pieces for x in index.get(piece, piece)), np.int32)


def windows(text: Path | None, tokens: int, vocabulary: int, context: int) -> tuple[Rows, Rows]:
    """Training and held-out rows: about so many tokens, if the text has them."""
    found = tokenized(read(text, tokens * BYTES_A_TOKEN), vocabulary)
    if len(found) < 100 * context:
        raise ValueError(f"{text} holds {len(found):,} tokens; {100 * context:,} are needed")
    train, held_out = data.passages(found, context + 1)
    held_out = data.sample(held_out, 128)
    return Rows(train[:, :-1], train[:, 1:]), Rows(held_out[:, :-1], held_out[:, 1:])
