"""The images and text that the workloads learn from."""

import collections
import dataclasses
import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.quality.task import Rows
from optax_adasecant.training.data.idx import read_idx_folder

PASSAGE_BYTES = 1024
MIN_TEXT_BYTES = 200 * PASSAGE_BYTES


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where the data is."""

    mnist: Path = Path("data/mnist")
    """A folder with MNIST's four IDX files."""
    fashion_mnist: Path = Path("/usr/share/datasets/fashion-mnist")
    """The same for Fashion-MNIST; the default is Debian's `dataset-fashion-mnist`."""
    text: Path = Path("/usr/share/games/fortunes")
    """A text file, or a folder of `.u8` files; the default is Debian's `fortunes`."""


def images(folder: Path) -> tuple[Rows, Rows]:
    """Training and test images in [0, 1], with a channel axis."""
    data = read_idx_folder(folder)
    train, test = (
        Rows(split.inputs[..., None] / np.float32(255), split.labels.astype(np.int32))
        for split in (data.train, data.test)
        if split is not None
    )
    return train, test


def pooled(folder: Path, scale: float = 1.0) -> tuple[Rows, Rows]:
    """The images averaged down to 14 × 14, flattened and multiplied by `scale`."""
    train, test = (
        Rows(x.reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, 196) * np.float32(scale), y)
        for x, y in images(folder)
    )
    return train, test


def read_text(path: Path) -> bytes:
    files = sorted(path.glob("*.u8")) if path.is_dir() else [path]
    text = b"".join(file.read_bytes() for file in files)
    if len(text) < MIN_TEXT_BYTES:
        raise ValueError(f"{path} holds {len(text):,} bytes of text; {MIN_TEXT_BYTES:,} are needed")
    return text


def passages(tokens: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the tokens into passages and holds out every tenth, so that no window is in both."""
    cut = tokens[: len(tokens) // length * length].reshape(-1, length)
    held_out = np.arange(len(cut)) % 10 == 0
    return cut[~held_out], cut[held_out]


def sample(rows: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:count]


def next_bytes(text: bytes, context: int) -> tuple[Rows, Rows]:
    """Windows of text, each with the same window moved on by one byte."""
    train, held_out = (
        sliding_window_view(part, context + 1, axis=1)[:, ::7].reshape(-1, context + 1)
        for part in passages(np.frombuffer(text, np.uint8).astype(np.int32), PASSAGE_BYTES)
    )
    held_out = sample(held_out, 512)
    return Rows(train[:, :-1], train[:, 1:]), Rows(held_out[:, :-1], held_out[:, 1:])


def next_words(text: bytes, context: int, vocabulary: int) -> tuple[Rows, Rows]:
    """The same with words and punctuation marks. One token stands for all the rare ones."""
    words = re.findall(rb"\w+|[^\w\s]", text.lower())
    common = collections.Counter(words).most_common(vocabulary - 1)
    index = {word: number for number, (word, _) in enumerate(common, start=1)}
    tokens = np.array([index.get(word, 0) for word in words], np.int32)
    train, held_out = passages(tokens, 8 * (context + 1))
    train = sliding_window_view(train, context + 1, axis=1)[:, ::3].reshape(-1, context + 1)
    held_out = sample(held_out.reshape(-1, context + 1), 192)
    return Rows(train[:, :-1], train[:, 1:]), Rows(held_out[:, :-1], held_out[:, 1:])


def word_pairs(text: bytes, vocabulary: int, decoys: int = 4) -> tuple[Rows, Rows]:
    """Rows of a word, the next word and some random words. The target picks the next word."""
    words = re.findall(rb"\w+", text.lower())
    common = collections.Counter(words).most_common(vocabulary)
    index = {word: number for number, (word, _) in enumerate(common)}
    tokens = np.array([index[word] for word in words if word in index], np.int32)
    random = np.random.default_rng(0)

    def rows(part: np.ndarray) -> Rows:
        pairs = sliding_window_view(part, 2, axis=1).reshape(-1, 2)
        inputs = np.hstack([pairs, random.choice(tokens, (len(pairs), decoys))])
        return Rows(inputs, np.zeros(len(inputs), np.int32))

    train, held_out = passages(tokens, 128)
    return rows(train), rows(held_out)
