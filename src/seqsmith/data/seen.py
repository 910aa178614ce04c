"""Which inputs a model was trained on, as short hashes, so that a score can say how much of it is memory."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.storage.folder import RESUME, WEIGHTS, ModelFolder
from seqsmith.text.scripts import match_key

SEEN = "seen.safetensors"

InputKey = str | bytes  # a text, whose case, spacing and normal form do not count; or exact content


@dataclass(frozen=True)
class SeenInputs:
    """32 bits for each distinct input: too few to read it back, and one false match in 4,000 per million."""

    hashes: NDArray[np.uint32]  # sorted
    is_complete: bool  # false if the model, or one that it started from, kept no record

    @classmethod
    def of(cls, keys: Iterable[InputKey]) -> Self:
        """Without any inputs, as for a model that was imported, nothing is known."""
        hashes = np.setdiff1d(_hashed(keys), _BLANK)
        return cls(hashes, bool(len(hashes)))

    @classmethod
    def stored(cls, folder: ModelFolder) -> "SeenInputs":
        return folder.read(SEEN, cls.load) if SEEN in folder.manifest().get("files", ()) else NOT_RECORDED

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = safetensors.numpy.load(content)
        return cls(arrays["hashes"].ravel(), bool(arrays["is_complete"]))

    def dump(self) -> bytes:
        return safetensors.numpy.save({"hashes": self.hashes, "is_complete": np.array([self.is_complete])})

    def __or__(self, other: "SeenInputs") -> "SeenInputs":
        return SeenInputs(np.union1d(self.hashes, other.hashes), self.is_complete and other.is_complete)

    @property
    def is_known(self) -> bool:
        return bool(len(self.hashes))

    def among(self, keys: Iterable[InputKey]) -> NDArray[np.bool_]:
        """Which of these inputs were seen. A blank one counts as seen only if all the others were."""
        hashes = _hashed(keys)
        if not self.is_known:
            return np.zeros(len(hashes), bool)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        seen = self.hashes[places] == hashes
        return seen | (seen.any() and (seen | (hashes == _BLANK)).all())


def was_split_exactly(path: str | os.PathLike[str]) -> bool:
    """Whether a folder holds a run from before near-duplicates were kept together, to resume or recognise."""
    folder = ModelFolder(path)
    with suppress(InputError):  # it is new, or its fault is reported when it is locked
        manifest = folder.manifest()
        is_kept = folder.has(WEIGHTS) and bool(manifest.get("finished") or folder.has(RESUME))
        return is_kept and SEEN not in manifest.get("files", ())
    return False


def _hashed(keys: Iterable[InputKey]) -> NDArray[np.uint32]:
    contents = (match_key(key).encode(errors="replace") if isinstance(key, str) else key for key in keys)
    return np.fromiter((int.from_bytes(blake2b(one, digest_size=4).digest()) for one in contents), np.uint32)


_BLANK = _hashed([""])
NOT_RECORDED = SeenInputs.of([])
