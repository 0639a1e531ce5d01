"""Tokens for the race, from text that is on any machine."""

import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import ByteLevelBPETokenizer

from benchmarks.quality import data
from benchmarks.quality.task import Rows

PASSAGE = 2**14  # characters that are tokenised at once
BYTES_A_TOKEN = 5  # a little more than Python sources have


def python_sources() -> Iterator[Path]:
    """The standard library's, and those of the installed packages."""
    folders = dict.fromkeys(map(sysconfig.get_path, ("purelib", "stdlib")))
    for folder in folders:
        yield from sorted(x for x in Path(folder).rglob("*.py") if x.is_file())


def read(text: Path | None, most: int) -> str:
    found = bytearray()
    for file in python_sources() if text is None else [text]:
        with file.open("rb") as stream:
            found += stream.read(most - len(found))
        if len(found) >= most:
            break
    return found.decode(errors="replace")


def windows(text: Path | None, tokens: int, vocabulary: int, context: int) -> tuple[Rows, Rows]:
    """Training and held-out rows: about so many tokens, if the text has them."""
    whole = read(text, tokens * BYTES_A_TOKEN)
    passages = [whole[i : i + PASSAGE] for i in range(0, len(whole), PASSAGE)]
    tokenizer = ByteLevelBPETokenizer()
    sample = passages[:: 1 + len(passages) // 1000]
    tokenizer.train_from_iterator(sample, vocabulary, show_progress=False)
    found = np.hstack([[], *(x.ids for x in tokenizer.encode_batch(passages))]).astype(np.int32)
    if len(found) < 100 * context:
        raise ValueError(f"{text} holds {len(found):,} tokens; {100 * context:,} are needed")
    train, held_out = data.passages(found, context + 1)
    held_out = data.sample(held_out, 128)
    return Rows(train[:, :-1], train[:, 1:]), Rows(held_out[:, :-1], held_out[:, 1:])
