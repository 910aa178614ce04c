"""Tiny made-up files and models, under the names by which the manual's examples expect a user's own."""

import fnmatch
import functools
import itertools
import json
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import toy_pretrained
import toy_vision
from toy import write_lines

import seqsmith

_HELD_OUT = ("test", "val", "dev", "new", "gold", "output", "first", "second", "rules")
_ARPA = "\\data\\\nngram 1=4\n\n\\1-grams:\n-99\t<s>\n-0.4\t</s>\n-0.8\t<unk>\n-0.4\tdog\n\n\\end\\\n"
_EVENTS = [([0, 2], "A dog runs."), ([2, 4], "The cat sleeps.")]


def _words(consonants, vowels):
    syllables = ["".join(letters) for letters in itertools.product(consonants, vowels)]
    words = ["".join(parts) for parts in itertools.product(syllables, repeat=2)]
    return random.Random(consonants).sample(words, 1500)


# The sides share no invented word, or the models would copy.
_DICTIONARY = list(zip(_words("bdfghkwz", "aeiuäü"), _words("clmnprst", "aeiouy"), strict=True))


def pairs(count, words=60):
    draw = random.Random(count)
    drawn = [zip(*draw.choices(_DICTIONARY[:words], k=draw.randint(3, 6)), strict=True) for _ in range(count)]
    return [(f"Ein Hund {' '.join(de)} rennt.", f"The dog {' '.join(en)} runs at night.") for de, en in drawn]


_MANY_WORDS = pairs(600, 1500)  # a shortlist needs over 1,024 symbols


def _pairs_for(path):
    return pairs(4 if path.name.startswith(_HELD_OUT) else 60)


def _label(text):
    return ("card", "refund", "other")[len(text) % 3]


def _lines(form, header=()):
    """A file with `form(German, English)` for each pair."""
    return lambda path: write_lines(path, [*header, *itertools.starmap(form, _pairs_for(path))])


def _json(content):
    return lambda path: path.write_text(json.dumps(content), encoding="utf-8")


def _conllu(_, text):
    rows = enumerate(text.split(), 1)
    return "".join(
        f"{at}\t{word}\t{word}\t{'NOUN' if at % 2 else 'VERB'}" + "\t_" * 6 + "\n" for at, word in rows
    )


def _story(_, text):
    place = ("kitchen", "garden")[len(text) % 2]
    return f"1 Mary went to the {place}.\n2 Where is Mary?\t{place}\t1"


def _piano_rolls(path):
    import scipy.io

    rolls = np.empty((1, 6), object)
    for at in range(6):
        rolls[0, at] = (np.random.default_rng(at).random((10 + at, 88)) < 0.05).astype(np.uint8)
    scipy.io.savemat(path, {"traindata": rolls, "validdata": rolls[:, :2], "testdata": rolls[:, 2:4]})


def _backbone(page_folder):
    """A folder wins over the hub's model of the same name."""
    from seqsmith.tasks.captioning.settings import BackboneSettings

    if not (folder := page_folder / BackboneSettings().name).exists():
        toy_vision.save_backbone(folder, "dinov2")


def _picture(path):
    path.write_bytes(toy_vision.encoded(toy_vision.noise(sum(path.name.encode())), "JPEG"))


def _video(path):
    toy_vision.save_video(path, [toy_vision.noise(sum(path.name.encode()) + at) for at in range(8)], rate=2)


def _folder_of(write, suffix):
    def fill(folder):
        folder.mkdir()
        _backbone(folder.parent)
        for number in range(3):
            write(folder / f"{number}{suffix}")

    return fill


_captions = _lines(lambda _, en: f"{len(en) % 3}.jpg,{en}", ["image,caption"])
_timed = {"duration": 4, "timestamps": [at for at, _ in _EVENTS], "sentences": [text for _, text in _EVENTS]}
_predicted = [{"timestamp": at, "sentence": text} for at, text in _EVENTS]
_coco = [{"image_id": at, "caption": text} for at, (_, text) in enumerate(_EVENTS)]

# The first pattern that fits PAGE/NAME counts.
FILES = {
    "captioning.md/*.csv": _captions,
    "*/captions.csv": _captions,
    "*/requests.csv": _lines("{},{}".format, ["request,code"]),
    "*/*.csv": _lines(lambda de, en: f"{en},{_label(en)}", ["text,label"]),
    "*/terms.tsv": lambda path: write_lines(path, ["Hund\tdog"]),
    "*/*.tsv": _lines("{}\t{}".format),
    "deployment.md/train.de": lambda path: write_lines(path, [de for de, _ in _MANY_WORDS]),
    "deployment.md/train.en": lambda path: write_lines(path, [en for _, en in _MANY_WORDS]),
    "*/*.de": _lines(lambda de, en: de),
    "*/*.en": _lines(lambda de, en: en),
    "*/all-MiniLM-L6-v2": toy_pretrained.save_encoder,  # a folder wins over the hub's model
    "*/inbox.txt": _lines(lambda de, en: de),
    "*/rules.txt": _lines(lambda de, en: _label(de)),
    "*/spaced.txt": _lines(
        lambda de, en: "我们 喜欢 音乐 " + " ".join(chr(0x4E00 + ord(one)) for one in en[8:12])
    ),
    "*/qa*.txt": _lines(_story),
    "*/*.txt": _lines(lambda de, en: en),
    "*/guide.md": lambda path: write_lines(path, ["# Ein Hund", "", "Ein *Hund* rennt."]),
    "*/*.po": lambda path: write_lines(path, ['msgid "Ein Hund rennt."', 'msgstr ""']),
    "*/*.conllu": _lines(_conllu),
    "labelling.md/*.jsonl": _lines(lambda de, en: json.dumps({"text": en, "label": [[4, 7, "ANIMAL"]]})),
    "*/gold.links": _lines(lambda de, en: "0-0 1-1 2?2"),
    "*/other.arpa": lambda path: path.write_text(_ARPA),
    "*/*.mat": _piano_rolls,
    "*/*.jpg": _picture,
    "*/*.mp4": _video,
    "*/photos": _folder_of(_picture, ".jpg"),
    "*/videos": _folder_of(_video, ".mp4"),
    "*/results.json": _json(_coco),
    "*/captions*.json": _json({"images": [{"id": 0}, {"id": 1}], "annotations": _coco}),
    "*/predictions.json": _json({"results": {str(at): _predicted for at in range(3)}}),
    "*/train.json": _json({str(at): _timed for at in range(3)}),
    "*/val_?.json": _json({str(at): _timed for at in range(3)}),
}

_SHAPE = {"target.tokens": "subword", "target.vocabulary": 1200, "encoder.layers": 1, "decoder.layers": 1}
_TRANSLATOR = {"task": "seq2seq", "train": _MANY_WORDS, "valid": pairs(2), "settings": _SHAPE}
_NAMES = [
    (["Ada", "Lovelace", "saw", word], ["B-PER", "I-PER", "O", "B-LOC"]) for word, _ in _DICTIONARY[:20]
]
MODELS = {
    "de-en": _TRANSLATOR,
    "de-en-lstm": _TRANSLATOR | {"arch": "lstm"},
    "de-en-phrase": {"task": "seq2seq", "train": pairs(60), "arch": "phrase"},
    "entities": {"task": "tag", "train": _NAMES},
    "last-month": {"task": "classify", "train": [(text, _label(text)) for _, text in pairs(40)]},
}


@functools.cache
def _trained(name):
    """The temporary folder lasts as long as the cache holds it."""
    folder = tempfile.TemporaryDirectory()
    seqsmith.train(**MODELS[name], out=folder.name)
    return folder


def provide(page, name):
    """Make this in the working folder, if it is the name of something that users bring and is not there."""
    if page.name == "tutorial.md":  # whose reader has only a fresh clone
        return
    path = Path(name.replace("*", "1"))
    if len(name) > 80 or any(map(str.isspace, name)) or path.is_absolute() or path.exists():
        return
    if name in MODELS:
        shutil.copytree(_trained(name).name, path)
    for pattern, write in FILES.items():
        if fnmatch.fnmatchcase(f"{page.name}/{path.name}", pattern):
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)
            return


def public_files(data_set, names):
    """In place of a download: parallel lines, or else a table of pairs."""
    for name in names:
        form = {".de": "{0}", ".anno": "{0}", ".en": "{1}", ".code": "{1}"}.get(Path(name).suffix, "{0}\t{1}")
        yield name, "".join(form.format(*pair) + "\n" for pair in _pairs_for(Path(name))).encode()
