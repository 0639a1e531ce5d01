"""The files that `adasecant-predict` writes. It replaces only its own, as it left them."""

import contextlib
import hashlib
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image, PngImagePlugin

from optax_adasecant.training.data.cells import NUMBER
from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.paths import local_path, replace_file

_OUR_HEADER = re.compile(rb'("file",)?"prediction"[,\n]')
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PIXELS_KEY = "adasecant-predict"


def as_csv(files: list[str] | None, classes: list[Any], values: np.ndarray) -> bytes:
    """Arrow quotes all text, so that no separator within it starts a cell of its own."""
    columns = {} if files is None else {"file": pa.array(map(_inert, files))}
    if classes:
        columns["prediction"] = pa.array(map(_inert, classes)).take(values.argmax(axis=1))
        columns |= {f"probability_{c}": p for c, p in zip(classes, values.T, strict=True)}
    else:
        columns["prediction"] = values[:, 0]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def answers_file(name: str, log: Path) -> Path:
    """The path for `--out`, unless writing there would lose anything."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            if not _OUR_HEADER.match(file.read(64)):
                return False
        content = path.read_bytes()
        return _follow_from_probabilities(content) or _digest(content) in log.read_text()

    return _replaceable(name, is_ours, "answers", "--out")


def write_answers(path: Path, content: bytes, log: Path | None) -> None:
    """Predicted numbers show no sign of an edit, so their digest goes into `log`."""
    _write(path, content)
    if log is not None:
        with contextlib.suppress(OSError), log.open("a") as file:  # The run may be read-only.
            print(_digest(content), file=file)


def picture_file(name: str) -> Path:
    """The path for `--confusion-matrix`, unless writing there would lose anything."""

    def is_ours(path: Path) -> bool:
        with Image.open(path, formats=["PNG"]) as picture:
            return _PIXELS_KEY in picture.info and picture.info[_PIXELS_KEY] == _digest(
                picture.tobytes()
            )

    if not name.lower().endswith(".png"):
        raise TrainingError(f"--confusion-matrix must name a .png file, got {name}")
    return _replaceable(name, is_ours, "a matrix", "--confusion-matrix")


def write_picture(path: Path, content: bytes) -> None:
    """Adds the digest of its pixels, which a picture that was drawn on no longer has."""
    notes, signed = PngImagePlugin.PngInfo(), io.BytesIO()
    with Image.open(io.BytesIO(content)) as picture:
        notes.add_text(_PIXELS_KEY, _digest(picture.tobytes()))
        picture.save(signed, "PNG", pnginfo=notes)
    _write(path, signed.getvalue())


def _replaceable(name: str, is_ours: Callable[[Path], bool], what: str, flag: str) -> Path:
    path = local_path(name)
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
        if not path.exists() or (path.is_file() and (path.stat().st_size == 0 or is_ours(path))):
            return path
    raise TrainingError(
        f"{name} exists, and does not hold {what} as this command wrote it; "
        f"move it away, or choose another {flag}"
    )


def _follow_from_probabilities(content: bytes) -> bool:
    """Whether `as_csv` would write exactly this from the probabilities in it."""
    table = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types={"file": pa.string()}),
    )
    names = [name for name in table.column_names if name.startswith("probability_")]
    if len(names) < 2 or len(set(table.column_names)) < table.num_columns:
        return False
    values = np.column_stack([table[name].to_numpy().astype(np.float32) for name in names])
    files = table["file"].to_pylist() if "file" in table.column_names else None
    labels = [name.removeprefix("probability_") for name in names]
    spellings: list[list[Any]] = [labels]
    with contextlib.suppress(ValueError):
        spellings.append(list(map(int, labels)))
    is_whole = np.allclose(values.sum(axis=1), 1, atol=1e-4)
    return is_whole and any(as_csv(files, classes, values) == content for classes in spellings)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    with explained(f"cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)


def _inert(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = value.encode(errors="replace").decode()
    return f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text
