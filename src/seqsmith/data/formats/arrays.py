"""The named arrays in an `.npz` or `.mat` file. Nothing is unpickled."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.io import DataFile
from seqsmith.data.limits import check_expansion

_UNPACK = "save it without compression"
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15
_MAT_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # how the header of formats 5 to 7 ends
_PACKED_AT_ONCE = 2**14


def read_arrays(file: DataFile) -> dict[str, Any]:
    name, content = file.name, file.content
    is_npz = content.startswith(b"PK")
    if not is_npz and file.suffix != ".mat":
        raise InputError("this is not an .npz or .mat file of frames.", name)
    try:
        return _from_npz(content, name) if is_npz else _from_mat(content, name)
    except InputError:
        raise
    except Exception as error:  # the two readers raise many kinds
        if "allow_pickle=False" in str(error):  # NumPy has no exception of its own for this
            cause = (
                "it holds pickled objects, which are never read. Save it as numpy.savez(file, *sequences)."
            )
            raise InputError(cause, name) from None
        raise InputError("the file is cut off or damaged. Copy it again.", name) from None


def _from_npz(content: bytes, name: str) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:  # it never unpacks more than the stated sizes
        check_expansion(len(content), sum(member.file_size for member in archive.infolist()), name, _UNPACK)
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def _from_mat(content: bytes, name: str) -> dict[str, Any]:
    loadmat = require("scipy.io", name).loadmat
    for unpacked in accumulate(_unpacked_sizes(content)):
        check_expansion(len(content), unpacked, name, _UNPACK)
    try:
        arrays = loadmat(io.BytesIO(content))
    except NotImplementedError:
        raise InputError("MATLAB's format 7.3 cannot be read. Save it with -v7.", name) from None
    return {key: value for key, value in arrays.items() if not key.startswith("__")}


def _unpacked_sizes(content: bytes) -> Iterator[int]:
    """The sizes that the compressed variables unpack to, in pieces. Each starts with its kind and length."""
    order, end = _MAT_BYTE_ORDERS.get(content[_MAT_HEADER_BYTES - 4 : _MAT_HEADER_BYTES]), _MAT_HEADER_BYTES
    while order and end + 8 <= len(content):
        kind, length = struct.unpack_from(f"{order}II", content, end)
        start, end = end + 8, min(end + 8 + length, len(content))
        if kind == _MAT_COMPRESSED:
            stream = zlib.decompressobj()
            for at in range(start, end, _PACKED_AT_ONCE):
                yield len(stream.decompress(content[at : min(at + _PACKED_AT_ONCE, end)]))
