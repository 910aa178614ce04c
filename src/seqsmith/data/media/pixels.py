"""Encoded pictures to pixels. Training and prediction both decode here."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.media.colours import Pixels, as_rgb, eight_bits

MOST_PIXELS = 120_000_000
# Pillow reads more, but hands some, such as EPS, to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000")
_HEIC = re.compile(rb"....ftyphe[iv][cx]", re.DOTALL)
_ORIENTATION_TAG = 0x0112
_TURNS_UPRIGHT = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def decode_picture(content: bytes, place: str, size: int) -> Pixels:
    """The whole picture, upright and in RGB, stretched to `[size, size, 3]`."""
    pillow = require("PIL.Image")
    pillow.init()  # fills OPEN; naming a format that this build lacks would raise KeyError
    if _HEIC.match(content):
        raise InputError("HEIC pictures are not read. Save it as JPEG or PNG.", place)
    with _blaming(place):
        image = pillow.open(io.BytesIO(content), formats=[name for name in _FORMATS if name in pillow.OPEN])
        _refuse_oversized(image, place)
        image.draft(None, (size, size))  # a JPEG is decoded at as little as an eighth of its size
        small = as_rgb(image).resize((size, size), pillow.Resampling.BICUBIC, reducing_gap=3.0)
        return np.array(_upright(small, image))


def encode_image(image: Any, place: str) -> bytes:
    """A PIL image as the content of a lossless file."""
    content = io.BytesIO()
    with _blaming(place):
        _refuse_oversized(image, place)
        _upright(as_rgb(image), image).save(content, "PPM")
    return content.getvalue()


def image_from_array(array: NDArray[Any], place: str) -> Any:
    """A PIL image of `[height, width]` or `[height, width, 1 to 4 channels]`."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not shaped or not array.size or array.dtype.kind not in "biuf":
        cause = f"an array of {array.dtype} and shape {array.shape} is not a picture."
        raise InputError(f"{cause} Give [height, width] or [height, width, channels].", place)
    if array.dtype != np.uint8:
        white = 1 if array.dtype.kind in "bf" else 65535 if array.dtype == np.uint16 else 255
        if not (array.min() >= 0 and array.max() <= white):
            cause = f"its {array.dtype} values run from {array.min():g} to {array.max():g}."
            raise InputError(f"{cause} Give integers from 0 to 255, or floats from 0 to 1.", place)
        array = eight_bits(array, 0, white)
    return require("PIL.Image").fromarray(np.ascontiguousarray(array))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the picture."""
    pillow = require("PIL.Image")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about metadata, and about sizes that are checked here
            yield
    except (InputError, MemoryError):
        raise
    except pillow.DecompressionBombError:
        raise _oversized(place) from None
    except pillow.UnidentifiedImageError:
        cause = "this is not a picture in a known format, or its start is damaged. Save it as JPEG or PNG."
        raise InputError(cause, place) from None
    except Exception as error:  # each of Pillow's decoders has its own exceptions
        raise InputError(f"the picture is cut off or damaged ({error}). Copy it again.", place) from None


def _refuse_oversized(image: Any, place: str) -> None:
    if image.width * image.height > MOST_PIXELS:
        raise _oversized(place)


def _oversized(place: str) -> InputError:
    return InputError(f"the picture has more than {MOST_PIXELS // 10**6} million pixels. Shrink it.", place)


def _upright(image: Any, original: Any) -> Any:
    """`image`, turned as the EXIF data of the loaded `original` asks."""
    try:
        turn = _TURNS_UPRIGHT.get(original.getexif().get(_ORIENTATION_TAG))
    except Exception:  # broken metadata raises many kinds, and leaves the pixels usable
        return image
    return image.transpose(require("PIL.Image").Transpose[turn]) if turn else image
