"""Any PIL image in 8-bit sRGB on white, as a viewer shows it."""

import io
import re
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.extras import require

Pixels = NDArray[np.uint8]

# TIFF's tags, and the values of theirs that matter here.
_BITS, _PHOTOMETRIC, _PLANAR, _COLOUR_MAP, _SAMPLE_FORMAT = 258, 262, 284, 320, 339
_WHITE_IS_ZERO, _SEPARATE_PLANES, _SIGNED = 0, 2, 2
_ROUNDING = 2  # levels by which a profile may differ from sRGB and still count as it


def as_rgb(image: Any) -> Any:
    """The image in the mode RGB. It is loaded, which also turns a TIFF upright and removes that tag."""
    pillow, profile = require("PIL.Image"), image.info.get("icc_profile")
    tags = image.tag_v2 if image.format == "TIFF" else {}
    if tags:
        image.tile = [_corrected(tile, tags) for tile in image.tile]
    image.load()
    if image.mode == "F" or image.mode.startswith("I") or _first(tags, _SAMPLE_FORMAT) == _SIGNED:
        image = pillow.fromarray(_grey_levels(image, tags))  # Pillow's own conversion clips at 255
    elif image.mode == "P" and max(tags.get(_COLOUR_MAP, [256])) < 256:  # old programs write 8 bits, not 16
        image = image.copy()
        image.putpalette(np.array(tags[_COLOUR_MAP], np.uint8).reshape(3, -1).T.tobytes())
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode == "LA" else "RGB")
    transform = _to_srgb(profile, image.mode) if profile and isinstance(profile, bytes) else None
    if transform or image.mode != "RGB":
        image = transform.apply(image) if transform else image.convert("RGB")
    return image if alpha is None else pillow.composite(image, pillow.new("RGB", image.size, "white"), alpha)


def eight_bits(values: NDArray[Any], black: float, white: float) -> Pixels:
    return np.rint((values.astype(np.float32) - black) * (255 / (white - black))).astype(np.uint8)


def _first(tags: Any, tag: int) -> Any:
    """The value of a tag that has one for each channel."""
    return tags.get(tag, [None])[0]


def _corrected(tile: Any, tags: Any) -> Any:
    """Pillow's plan for decoding a part of a TIFF, with the layout that its bytes really have."""
    layout, *others = tile.args
    if tile.codec_name == "libtiff":  # which has already put big-endian numbers in this machine's order
        layout = re.sub(r"^([IF];\d\d)B", r"\1N", layout)
    elif len(layout) == 1 and tags.get(_PLANAR) == _SEPARATE_PLANES and _first(tags, _BITS) == 16:
        layout += ";16B" if tags.prefix == b"MM" else ";16L"
    return tile._replace(args=(layout, *others))


def _grey_levels(image: Any, tags: Any) -> Pixels:
    """One channel of wide, signed or floating numbers. Their usual range is widened to hold them all."""
    values, bits = np.nan_to_num(np.asarray(image), posinf=0, neginf=0), _first(tags, _BITS)
    black, white = 0, 1 if image.mode == "F" else 65535
    if bits and image.mode != "F":
        if _first(tags, _SAMPLE_FORMAT) != _SIGNED:
            values, white = values.astype(np.uint32), 2**bits - 1
        elif bits <= 16:  # 32 signed bits are how Pillow saves values of 16
            values, black, white = values.astype(f"int{bits}"), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    levels = eight_bits(values, min(float(values.min()), black), max(float(values.max()), white))
    return 255 - levels if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else levels


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """The transform from an ICC profile. None if it changes nothing, or is broken, so viewers ignore it."""
    pillow, cms = require("PIL.Image"), require("PIL.ImageCms")
    try:
        transform = cms.buildTransform(io.BytesIO(profile), cms.createProfile("sRGB"), mode, "RGB")
    except cms.PyCMSError:
        return None
    sample = pillow.frombytes(mode, (256, 1), np.random.default_rng(0).bytes(256 * 4))
    change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING else None
