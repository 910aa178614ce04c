"""Telling how a file of a model folder came to harm: cut off, altered, never fetched, or of wrong types."""

import json
import zlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

_CHUNK = 2**22
_LARGEST_HEADER = 100_000_000  # as in safetensors
_LFS_POINTER = b"version https://git-lfs"
# These give a network's or an aligner's arrays their meaning. Users may edit others, such as [search].
_FIXED_SECTIONS = (
    *("source", "target", "text", "encoder", "decoder"),
    *("method", "lowercase", "null_probability", "sparse_prior", "stems", "backoff", "spelling"),
)

COPY_AGAIN = "Copy the whole model folder again."
_TEXTS = list[str]
# By file name: the type of the whole, or of each entry that it must have.
_FORMS: dict[str, Any] = {
    "*.vocabulary.json": _TEXTS,
    "vocabulary.json": {"words": _TEXTS, "answers": _TEXTS},
    "lexicon.json": dict.fromkeys(("features", "entries", "characters", "vector_words"), _TEXTS),
    "labels.json": {"names": _TEXTS, "scheme": str | None},
    "*.words.json": {"words": _TEXTS, "habits": dict[str, str] | None},
}


def checksum(path: Path) -> dict[str, int]:
    """CRC-32, for speed: no hash could show forgery, since whoever alters a file can alter its record."""
    if path.suffix == ".json":  # git may have changed its line ends
        content = path.read_bytes().replace(b"\r\n", b"\n")
        return {"bytes": len(content), "crc32": zlib.crc32(content)}
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            crc = zlib.crc32(chunk, crc)
        return {"bytes": file.tell(), "crc32": crc}


def section_checksums(settings: Mapping[str, Any]) -> dict[str, int]:
    return {
        name: zlib.crc32(json.dumps(settings[name], sort_keys=True, default=str).encode())
        for name in _FIXED_SECTIONS
        if name in settings
    }


def difference_from_record(path: Path, recorded: Mapping[str, int]) -> str | None:
    """The cause and the remedy, if the file is not as it was written."""
    found = checksum(path)
    if all(recorded[key] == value for key, value in found.items()):
        return None
    tells_itself = path.suffix in (".json", ".safetensors") and found["bytes"]
    if harm := visible_harm(path):
        return harm
    if found["bytes"] < recorded["bytes"] and not tells_itself:
        return _cut_off(found["bytes"])
    return (
        "it is damaged or was altered: its checksum is not the one in model.json. "
        f'{COPY_AGAIN} If the change is your own, remove its entry under "checksums" there.'
    )


def visible_harm(path: Path) -> str | None:
    """The cause and the remedy, if a file that cannot be used shows them without any record."""
    if not path.is_file():
        return None
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            return "it is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
    ends_early = {".json": _json_ends_early, ".safetensors": _tensors_end_early, ".toml": _toml_ends_early}
    is_cut = size == 0 or (path.suffix in ends_early and ends_early[path.suffix](path))
    return _cut_off(size) if is_cut else None


def _cut_off(size: int) -> str:
    return f"it is damaged: it is cut off after {size:,} bytes. {COPY_AGAIN}"


def _json_ends_early(path: Path) -> bool:
    text = path.read_bytes().decode(errors="ignore").rstrip()
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        last_piece = not set(text[error.pos :]) & set(",]}")
        return last_piece or error.msg.startswith("Unterminated")
    except (ValueError, RecursionError):
        pass
    return False


def _tensors_end_early(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LARGEST_HEADER or size < 8 + length:
            return length <= _LARGEST_HEADER
        try:
            tensors: Iterable[Any] = json.loads(file.read(length)).values()
            return any(8 + length + one["data_offsets"][1] > size for one in tensors if "data_offsets" in one)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return False


def _toml_ends_early(path: Path) -> bool:
    return not path.read_bytes().endswith(b"\n")


def check_form(name: str, content: bytes) -> None:
    """Raise a ValueError if a vocabulary has wrong types, which without a checksum would show only in use."""
    for form in (form for pattern, form in _FORMS.items() if fnmatchcase(name, pattern)):
        stored = json.loads(content)
        if not isinstance(form, Mapping):
            _check("its content", stored, form)
        else:
            for key, kind in form.items():
                _check(f"its entry '{key}'", stored.get(key), kind)


def _check(what: str, value: Any, kind: Any) -> None:
    try:
        TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError:
        raise ValueError(f"{what} is not of the type {kind}") from None
