"""A tiny pronunciation task that trains in a moment."""

import itertools
import json
import random

import seqsmith

_WORDS = ["".join(letters) for length in (2, 3, 4) for letters in itertools.product("abcé", repeat=length)]
random.Random(0).shuffle(_WORDS)
_ALL = [(word, " ".join(word.upper())) for word in _WORDS]
TRAIN, VALID = _ALL[20:], _ALL[:20]

TINY = {"model.width": 32, "encoder.layers": 1, "decoder.layers": 1, "training.batch_tokens": 150}


def train(out, settings=(), pairs=TRAIN, valid=VALID, **options):
    tiny = {key: value for key, value in TINY.items() if "init" not in options or key.startswith("training")}
    return seqsmith.train("seq2seq", pairs, valid, out=out, settings=tiny | dict(settings), **options)


def log(folder, event):
    records = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == event]


def contents(folder):
    """The bytes of every visible file."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def forget_checksums(folder):
    """As in a folder whose maker altered it on purpose."""
    manifest = json.loads((folder / "model.json").read_text())
    manifest.pop("checksums", None)
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return str(path)
