"""Reads a folder of pictures, with a subfolder for each class if they have labels."""

import contextlib
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from tqdm.auto import tqdm

from optax_adasecant.training.choices import SplitName
from optax_adasecant.training.data import labels, pictures
from optax_adasecant.training.data.raw import RawData, RawSplit, Reading, check_size, find_splits
from optax_adasecant.training.errors import TrainingError, explained, listed

_logger = logging.getLogger(__name__)

# Pillow knows more, but takes `.h5` and `.eps` for pictures too, and would run Ghostscript.
_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jpg", ".jpeg", ".jfif", ".png", ".pbm", ".pgm", ".ppm", ".pnm"),
    *(".tif", ".tiff", ".webp"),
)
_FORMATS = sorted({name for end, name in Image.registered_extensions().items() if end in _SUFFIXES})
_UNREADABLE = (".heic", ".heif", ".hif", ".jxl", ".jp2", ".psd", ".svg", ".tga", ".dcm")
_CAMERA_RAW = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2")
_HELD_OUT = ("holdout", "heldout", "eval", "evaluation")
_HIDDEN = (".", "__MACOSX", "@eaDir")
_FIRST_SIDEWAYS_ORIENTATION = 5


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES + _UNREADABLE + _CAMERA_RAW)


def read_pictures(path: Path, reading: Reading = Reading()) -> RawData:  # noqa: B008
    """Reads one picture, a folder, or a folder of folders called `train`, `val` and `test`."""
    with explained(f"cannot read {path}", OSError):
        root, files = (path, list(_walk(path))) if path.is_dir() else (path.parent, [path])
    parts, shape = _picture_names(root, files, reading.resuming), reading.shape
    if not parts:
        raise TrainingError(f"{path} holds no pictures")
    named = _split_folders(parts, reading, path)
    # Loose pictures beside the classes would otherwise have a say in the shape.
    wanted = set(named.values()) or {names[0] for names in parts if len(names) > 1 and not shape}
    if wanted and (unused := {names[0] for names in parts} - wanted):
        _logger.warning("%s: in no split or class, so not used: %s", path, listed(sorted(unused)))
        parts = [names for names in parts if names[0] in wanted]

    row_shape = _row_shape(shape, [root.joinpath(*names) for names in parts])
    check_size((len(parts), *row_shape), path, 4)
    depth = 1 if named else 0
    written = [names[depth] if len(names) > depth + 1 else "" for names in parts]
    found = labels.from_text(written, literal=True)

    def read_split(folder: str | None) -> RawSplit:
        rows = [at for at, names in enumerate(parts) if folder in (None, names[0])]
        names = ["/".join(parts[at]) for at in rows]
        inputs = np.empty((len(rows), *row_shape), np.float32)
        shown = tqdm(names, "Reading", unit="picture", delay=3, leave=False, disable=None)
        for row, name in enumerate(shown):
            inputs[row] = _pixels(root / name, row_shape)
        classes = found[rows] if np.ma.count(found[rows]) else None
        return RawSplit(inputs, classes, str(path / (folder or "")), names)

    splits = {split: read_split(folder) for split, folder in (named or {"train": None}).items()}
    return RawData(**splits, labels_are_classes=True)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Files in the order of their names. Links are followed, but not in a circle."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(_HIDDEN)]
    for entry in sorted(visible, key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _walk(Path(entry), (*above, real))
        elif entry.is_file() or is_picture(entry.name):
            yield Path(entry)


def _picture_names(root: Path, files: list[Path], resuming: bool) -> list[tuple[str, ...]]:
    """Refuses pictures that would be left out, and reports the other files."""
    names = [file.relative_to(root) for file in files]
    others = [str(name) for name in names if not name.name.lower().endswith(_SUFFIXES)]
    if not resuming and (lost := [name for name in others if _looks_like_picture(root / name)]):
        raise TrainingError(
            f"{root}: cannot read {listed(lost, 3)}; "
            "save such pictures as .png or .jpg files, or move them away"
        )
    if others:
        _logger.warning("%s: not pictures, so not used: %s", root, listed(others, 3))
    return [name.parts for name in names if name.name.lower().endswith(_SUFFIXES)]


def _looks_like_picture(file: Path) -> bool:
    with contextlib.suppress(Exception), Image.open(file, formats=_FORMATS):
        return True
    return is_picture(file.name)


def _split_folders(
    parts: list[tuple[str, ...]], reading: Reading, path: Path
) -> dict[SplitName, str]:
    """The top folders that are splits, like `train` or `seg_test`; none if they are classes."""
    tops = sorted({names[0] for names in parts if len(names) > 1})
    if set(tops) <= set(reading.classes):
        return {}
    by_word = {word: top for top in tops for word in re.findall("[a-z]+", top.lower())}
    by_word |= {re.sub(r"[\W_]", "", top.lower()): top for top in tops}
    named: dict[SplitName, str] = {s: by_word[word] for s, word in find_splits(by_word).items()}
    spare = [by_word[w] for w in _HELD_OUT if w in by_word and by_word[w] not in named.values()]
    vacant: list[SplitName] = [split for split in ("test", "valid") if split not in named]
    named.update(zip(vacant, dict.fromkeys(spare), strict=False))
    # Among buses and cars, `train` is a class.
    classes = {names[1] for names in parts if len(names) > 2 and names[0] == named.get("train")}
    if sorted(named.values()) == tops or (classes and len(named) > 1):
        return named
    twins = {n[0] for n in parts if len(n) > 2 and n[1] in classes} - {named.get("train")}
    if twins and not (reading.literal and reading.shape is None):
        raise TrainingError(
            f"{path}: {listed(sorted(twins))} and {named['train']!r} have the same subfolders; "
            "call held-out folders val and test or, if each is a class, pass --labels-are-classes"
        )
    return {}


def _row_shape(trained: Sequence[int] | None, files: list[Path]) -> tuple[int, ...]:
    """Height, width and channels."""
    lengths = [length for length in trained or () if length > 1]
    if len(lengths) == 2:
        return (*lengths, 1)
    if len(lengths) == 3 and lengths[2] <= 4:
        return tuple(lengths)
    sides, colours = zip(*map(_sides_and_colours, files), strict=True)
    resize = len(set(sides)) > 1 or pictures.must_resize(sides[0])
    return (*(pictures.RESIZED if resize else sides[0]), max(colours))


def _sides_and_colours(file: Path) -> tuple[tuple[int, int], int]:
    with _opened(file) as image:
        # Asking a PNG for its EXIF would decode it, unless the block came before the pixels.
        turn = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
        width, height = image.size
        sides = (width, height) if turn >= _FIRST_SIDEWAYS_ORIENTATION else (height, width)
        return sides, 1 if image.mode != "P" and Image.getmodebase(image.mode) == "L" else 3


def _pixels(file: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The picture as a viewer shows it, upright and on white, from 0 to 255."""
    height, width, channels = shape
    with _opened(file) as image:
        image.draft(None, (4 * width, 4 * height))  # A large JPEG decodes faster in part.
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            pixels = np.dstack([np.asarray(image)] * channels)
        elif image.has_transparency_data and channels in (1, 3) and image.mode[0] != "I":
            white = Image.new("RGBA", image.size, "white")
            pixels = pictures.planes(Image.alpha_composite(white, image.convert("RGBA")), channels)
        else:
            pixels = pictures.planes(image, channels)
    return pictures.resized(pixels, (height, width)) / (257 if pixels.dtype == np.uint16 else 1)


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    # Pillow raises many kinds of exception for a damaged file.
    with explained(f"cannot read the picture {file}", Exception):
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a turned one.
        yield Image.open(io.BytesIO(file.read_bytes()), formats=_FORMATS)
