"""Decodes pictures of any mode and size into arrays that a dense network can take."""

import io
from collections.abc import Iterable

import numpy as np
import png
from PIL import Image

# A dense network cannot take large or ragged images, so those are resized.
_MAX_SIDE = 64
RESIZED = (32, 32)
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_BIT_DEPTH = 24


def must_resize(sides: Iterable[int | None]) -> bool:
    """Whether pictures with these sides, None if one varies, become `RESIZED`."""
    return any(side is None or side > _MAX_SIDE for side in sides)


def decode(content: bytes, channels: int, dtype: np.dtype) -> np.ndarray:
    """As TFDS decodes with TensorFlow. Without, it ignores palettes and the declared channels."""
    image = Image.open(io.BytesIO(content))
    if dtype == np.float32:  # Each number's four bytes are stored as a colour.
        return planes(image, 4).view(np.float32)
    if image.format == "PNG" and channels >= 3 and content[_PNG_BIT_DEPTH] == 16:
        # Pillow keeps only the high byte of 16-bit colours.
        width, height, rows, _ = png.Reader(bytes=content).asRGBA()
        pixels = np.array(list(rows), np.uint16).reshape(height, width, 4)[..., :channels]
    else:
        pixels = planes(image, channels)
    if pixels.dtype == dtype:
        return pixels
    return (pixels >> 8).astype(dtype) if dtype == np.uint8 else pixels.astype(dtype) * 257


def planes(image: Image.Image, channels: int) -> np.ndarray:
    """Looks up a palette, and adds or drops colour and alpha. Pillow would clip 16-bit grey."""
    if image.mode.startswith("I"):
        grey = np.asarray(image).clip(0, 2**16 - 1).astype(np.uint16)
        alpha = [np.full_like(grey, 2**16 - 1)] * (channels % 2 == 0)
        return np.stack([grey] * (channels - len(alpha)) + alpha, axis=-1)
    if image.mode == "P" and image.has_transparency_data:
        image = image.convert("RGBA")
    return np.atleast_3d(np.asarray(image.convert(_MODES[channels])))


def resized(image: np.ndarray, sides: tuple[int, int] = RESIZED) -> np.ndarray:
    """Stretches `[height, width, channels]` to other sides, in float32."""
    if image.shape[:2] == sides:
        return image.astype(np.float32)
    height, width = sides
    channels = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, -1, 0))
    stretched = (plane.resize((width, height), Image.Resampling.BILINEAR) for plane in channels)
    return np.dstack([np.asarray(plane) for plane in stretched])
