"""Picture files, folders and tar files, and their pixels."""

import io
import os
import struct
import sys
import tarfile
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin
from toy_vision import encoded, noise

from seqsmith.core.errors import InputError
from seqsmith.data import limits
from seqsmith.data.media.pictures import as_picture, find_pictures
from seqsmith.data.media.pixels import decode_picture

GREY = np.tile(np.linspace(0, 255, 32).astype(np.uint8), (32, 1))
QUARTERS = np.kron([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.ones((16, 16, 1))).astype(
    np.uint8
)


def pixels_of(value):
    picture = as_picture(value)
    return decode_picture(picture.read(), picture.place, 32)


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


def save_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGB", name) for name in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000")]
    + [("P", "PNG"), ("P", "GIF"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")],
)
def test_colour_forms(mode, format):
    pixels = pixels_of(encoded(Image.fromarray(QUARTERS).convert(mode), format))
    assert (pixels.shape, pixels.dtype) == ((32, 32, 3), np.uint8)
    assert distance(pixels, QUARTERS) < (8 if format in ("JPEG", "WEBP") else 0.01)


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (GREY, "PNG"),
        (np.dstack([GREY, np.full_like(GREY, 255)]), "PNG"),
        *[(GREY.astype(np.uint16) * 257, name) for name in ("PNG", "TIFF", "PPM")],
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_grey_forms_of_any_depth_are_not_clipped(values, format):
    assert (pixels_of(encoded(values, format)) == GREY[..., None]).all()


def tiff(planes, photometric, order="<", deflate=False, tags=()):
    """A TIFF of 32 by 32 pixels with a strip for each channel. Pillow itself writes few such kinds."""
    strips = [plane.astype(plane.dtype.newbyteorder(order)).tobytes() for plane in planes]
    strips = list(map(zlib.compress, strips)) if deflate else strips
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8)
    directory, count, kind = TiffImagePlugin.ImageFileDirectory_v2(header), len(planes), planes[0].dtype
    directory.update({256: 32, 257: 32, 258: (8 * kind.itemsize,) * count, 259: 8 if deflate else 1})
    directory.update({262: photometric, 277: count, 278: 32, 284: 2 if count > 1 else 1})
    directory.update({339: (" uif".index(kind.kind),) * count, **dict(tags)})
    # Pillow counts the strips' offsets from the end of the directory.
    directory[273] = tuple(sum(map(len, strips[:at])) for at in range(count))
    directory[279] = tuple(map(len, strips))
    return header + directory.tobytes(8) + b"".join(strips)


DEEP = GREY.astype(np.uint16) * 257
TWELVE_BITS = np.packbits(np.unpackbits((DEEP >> 4).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:])
GREY_TIFFS = {
    "white is zero": ([255 - GREY], 0, "<>"),
    "white is zero, 16 bits": ([65535 - DEEP], 0, "<"),
    "white is zero, floats": ([1 - GREY / np.float32(255)], 0, "<>"),
    "floats": ([GREY / np.float32(255)], 1, "<>"),
    "32 bits": ([GREY * np.uint32(0x01010101)], 1, "<"),
    "signed, 8 bits": ([(GREY - 128).astype(np.int8)], 1, "<>"),
    "signed, 16 bits": ([(DEEP - 32768).astype(np.int16)], 1, "<>"),
}


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("kind", GREY_TIFFS)
def test_unusual_grey_tiffs(kind, deflate):
    planes, photometric, orders = GREY_TIFFS[kind]
    for order in orders:
        assert (pixels_of(tiff(planes, photometric, order, deflate)) == GREY[..., None]).all()


@pytest.mark.parametrize("deflate", [False, True])
def test_tiffs_of_deep_planes_of_twelve_bits_and_of_a_shallow_palette(deflate):
    planes = np.moveaxis(noise(0), 2, 0).astype(np.uint16) * 257
    for order in "<>":
        assert (pixels_of(tiff(planes, 2, order, deflate)) == noise(0)).all()
    assert distance(pixels_of(tiff([TWELVE_BITS], 1, "<", deflate, {258: 12})), GREY[..., None]) < 0.5
    reds = {320: (*range(256), *[0] * 512)}
    assert (pixels_of(tiff([GREY], 3, "<", deflate, reds)) == GREY[..., None] * [1, 0, 0]).all()


@pytest.mark.parametrize(
    ("format", "mode"), [("TIFF", "RGB"), ("JPEG", "RGB"), ("PNG", "RGBA"), ("PNG", "P")]
)
def test_a_colour_profile_is_followed_unless_it_is_broken(format, mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")

    def shown(profile):
        return pixels_of(encoded(Image.fromarray(QUARTERS).convert(mode), format, icc_profile=profile))

    assert distance(shown(swapped), shown(None)[..., ::-1]) < 1
    assert (shown(srgb) == shown(None)).all() and (shown(b"broken") == shown(None)).all()


def test_what_is_transparent_is_white():
    expected = QUARTERS.copy()
    expected[:16, :16] = 255
    alpha = np.where((QUARTERS == (255, 0, 0)).all(axis=2), 0, 255).astype(np.uint8)
    palette = Image.fromarray(QUARTERS).convert("P")
    assert (pixels_of(encoded(np.dstack([QUARTERS, alpha]))) == expected).all()
    assert (pixels_of(encoded(palette, transparency=palette.getpixel((0, 0)))) == expected).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_once(format):
    for orientation in range(1, 9):
        image = Image.fromarray(QUARTERS).resize((64, 32), Image.Resampling.NEAREST)
        image.getexif()[0x0112] = orientation
        expected = np.asarray(ImageOps.exif_transpose(image).resize((32, 32)))
        assert (distance(expected, QUARTERS) < 8) == (orientation == 1)
        content = encoded(image, format, exif=image.getexif())
        assert distance(pixels_of(content), expected) < 10
        assert distance(pixels_of(Image.open(io.BytesIO(content))), expected) < 10


@pytest.mark.parametrize("exif", [b"MM\0*", b"II*\0\x08\0", b"not a TIFF header"])
def test_broken_metadata_leaves_the_pixels_usable(exif):
    assert (pixels_of(encoded(QUARTERS, exif=b"Exif\0\0" + exif)) == QUARTERS).all()


def test_a_picture_in_memory_equals_its_file(tmp_path):
    pixels, path = noise(0, 50), tmp_path / "dog.png"
    path.write_bytes(encoded(pixels))
    for value in (str(path), path.read_bytes(), Image.fromarray(pixels), pixels, pixels / 255):
        assert (pixels_of(value) == pixels_of(path)).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((3, 32, 32)), r"shape \(3, 32, 32\) is not a picture"),
        (np.full((8, 8), 200.0), "floats from 0 to 1"),
        (np.full((8, 8), np.nan), "run from nan"),
        (None, "None is not a picture"),
        (b"", "not a picture in a known format"),
        (b"<html>Not found</html>", "not a picture in a known format"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC pictures are not read"),
        ("absent.png", "absent.png: no such file"),
    ],
)
def test_what_is_no_picture_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        pixels_of(value)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_a_truncated_picture_is_named(format):
    content = encoded(noise(0, 64), format)
    for length in (10, len(content) // 2, len(content) * 9 // 10):
        with pytest.raises(InputError, match=r"^dog\.x: .*damaged"):
            decode_picture(content[:length], "dog.x", 32)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_oversized_picture_is_refused_by_its_header(side):
    with pytest.raises(InputError, match="more than 120 million pixels"):
        pixels_of(f"P5 {side} {side} 255\n".encode())


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(InputError, match=r"needs Pillow: pip install 'seqsmith\[vision\]'"):
        decode_picture(b"", "dog.png", 32)


def test_folders_are_sorted_and_hidden_files_passed_over(tmp_path):
    for name in ("b.JPG", "a/c.png", "a/._c.png", ".thumbs/d.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "circle").symlink_to(tmp_path)
    assert [picture.name for picture in find_pictures(tmp_path)] == ["a/c.png", "b.JPG"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "no pictures in it"),
        ("absent", "no such file"),
        pytest.param("a line of text " * 30, "no such file", id="too long for a path"),
        (os.devnull, "a pipe or a device"),
        ("a.zip", "Unpack it"),
        ("a.tar", "not a tar file"),
    ],
)
def test_places_without_pictures(name, message, tmp_path):
    for file in ("a.zip", "a.tar"):
        (tmp_path / file).write_text("words " * 200)
    with pytest.raises(InputError, match=message):
        find_pictures(tmp_path / name)


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_tar_members_are_read_in_place(compression, tmp_path):
    (tmp_path / "outside.png").write_bytes(b"outside")
    members = {"./a/1.png": b"one", "../2.png": b"two", "a/._1.png": b"", "a/link.png": "1.png"}
    path = tmp_path / "inner" / f"all.tar.{compression}".rstrip(".")
    path.parent.mkdir()
    save_tar(path, members | {"out.png": "../outside.png"}, f"w:{compression}")
    before = set(tmp_path.rglob("*"))
    found = {picture.name: picture.read() for picture in reversed(find_pictures(path))}
    assert found == {"a/1.png": b"one", "../2.png": b"two", "a/link.png": b"one"}
    assert set(tmp_path.rglob("*")) == before


def test_a_tar_file_that_unpacks_without_measure_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 50_000)
    assert len(find_pictures(save_tar(tmp_path / "real.tgz", {"a.png": encoded(noise(0, 200))}, "w:gz"))) == 1
    with pytest.raises(InputError, match=r"zeros\.tgz: it unpacks to over 200 times .* a plain tar file"):
        find_pictures(save_tar(tmp_path / "zeros.tgz", {"a.png": bytes(10**6)}, "w:gz"))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_cut_tar_file_is_refused(mode, tmp_path):
    members = {f"{number}.png": encoded(noise(number, 100)) for number in range(3)}
    path = save_tar(tmp_path / "all.tar", members, mode)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"all\.tar: the tar file is cut off"):
        find_pictures(path)
