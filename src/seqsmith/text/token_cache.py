"""The token ids of stored texts: made once by several processes, and mapped from the cache.

Run as a module, this is one of those processes. `multiprocessing` would run the user's script again in each.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import seqsmith
from seqsmith.data.batching import Sequences
from seqsmith.data.cache import built_once, entry_path, mapped
from seqsmith.data.disk import DiskColumn
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

_IDS, _LENGTHS = "ids", "lengths.int64"
_JOB = "job"  # a subfolder with what the processes need, and what each has made
_TEXTS_AT_ONCE = 50_000
_FEWEST_TEXTS_EACH = 50_000  # or starting a process costs more than it saves


class _JobSettings(TokenizerSettings):
    keeps_outer_spaces: bool = False

    @property
    def outer_spaces(self) -> bool:
        return self.keeps_outer_spaces


def encode_corpus(tokenizer: Tokenizer, texts: Sequence[str], processes: int = 1) -> Sequences:
    """Each text's ids, as `Tokenizer.encode` gives them. Those of stored texts stay on disk too."""
    if not isinstance(texts, DiskColumn):
        starts = range(0, max(1, len(texts)), _TEXTS_AT_ONCE)
        parts = [tokenizer.encode(texts[start : start + _TEXTS_AT_ONCE])[0] for start in starts]
        ids, lengths = (
            np.concatenate([one.ids for one in parts]),
            np.concatenate([one.lengths for one in parts]),
        )
        return Sequences(ids, lengths)
    settings = tokenizer.settings.model_dump(include=set(TokenizerSettings.model_fields))
    settings["keeps_outer_spaces"] = tokenizer.settings.outer_spaces
    files = tokenizer.files(_JOB) | {"settings.json": json.dumps(settings).encode()}
    digests = [hashlib.sha256(part).hexdigest() for part in (*files.values(), texts.rows.tobytes())]
    count = max(1, min(processes, len(texts) // _FEWEST_TEXTS_EACH))

    def build(folder: Path) -> None:
        job = folder / _JOB
        job.mkdir()
        for name, content in files.items():
            (job / name).write_bytes(content)
        np.save(job / "rows.npy", texts.rows)
        _run_shares(job, Path(texts.folder), count)
        for name in (_IDS, _LENGTHS):
            with (job / f"0.{name}").rename(folder / name).open("ab") as whole:
                for share in range(1, count):
                    with (job / f"{share}.{name}").open("rb") as part:
                        shutil.copyfileobj(part, whole)
        shutil.rmtree(job)

    entry = built_once(entry_path("tokens", texts.folder.name, digests), build)
    return Sequences(
        mapped(entry / _IDS, _id_type(tokenizer)), np.asarray(mapped(entry / _LENGTHS, np.int64))
    )


def _id_type(tokenizer: Tokenizer) -> type[np.integer]:
    """Half the bytes leave twice as much of the corpus in memory."""
    return np.uint16 if len(tokenizer) <= 2**16 else np.int32


def _run_shares(job: Path, texts: Path, count: int) -> None:
    """This process takes the first share, and any that another failed at, which shows the cause."""
    home = str(Path(seqsmith.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([home, *filter(None, sys.path)])}
    with ExitStack() as scope:
        others = []
        for share in range(1, count):
            command = [sys.executable, "-Pm", __name__, *map(str, (job, texts, share, count))]
            other = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            others.append(scope.enter_context(other))
            scope.callback(other.kill)
        _encode_share(job, texts, 0, count)
        for share, other in enumerate(others, 1):
            if other.wait():
                _encode_share(job, texts, share, count)


def _encode_share(job: Path, texts: Path, share: int, count: int) -> None:
    settings = _JobSettings.parse(json.loads((job / "settings.json").read_bytes()))
    tokenizer = Tokenizer.from_files(_JOB, lambda name, parse: parse((job / name).read_bytes()), settings)
    rows = np.array_split(np.load(job / "rows.npy", mmap_mode="r"), count)[share]
    with (job / f"{share}.{_IDS}").open("wb") as ids, (job / f"{share}.{_LENGTHS}").open("wb") as lengths:
        for part in DiskColumn(texts, rows).parts():
            encoded = tokenizer.encode(part)[0]
            ids.write(encoded.ids.astype(_id_type(tokenizer)).data)
            lengths.write(encoded.lengths.data)


if __name__ == "__main__":
    _encode_share(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
