"""A valid file for each parser written here, and ways to spoil it."""

import json
import os
import random
import re
from collections.abc import Callable
from typing import NamedTuple

from readers import read_labelled, read_pairs, read_questions, read_segmented, read_tagged, read_untagged

import seqsmith
from seqsmith.data.captions import CaptionRows
from seqsmith.data.formats.events import Events
from seqsmith.data.formats.vectors import read_vectors
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.statistical.alignment.bitext import read_bitext
from seqsmith.statistical.ngram import read_arpa
from seqsmith.statistical.phrase.moses import read_moses
from seqsmith.statistical.phrase.table import PhraseTable

# `SEQSMITH_FUZZ=30` makes 30 times as many cases.
EFFORT = int(os.environ.get("SEQSMITH_FUZZ", 1))


class Sample(NamedTuple):
    name: str
    read: Callable
    text: str

    def read_spoiled(self, content, folder):
        path = folder / self.name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.read(path)


def _pairs(path):
    return read_pairs(path, ReadOptions())


def _conversations(path):
    return read_pairs(path, ReadOptions(format="conversations", detokenize=True))


def _to_tag(path):
    return read_untagged(path, ReadOptions(), lambda word: False)


def _captions(path):
    return read(path, CaptionRows())["captions"]


def _events(path):
    return read(path, Events())


def _arpa(path):
    model, words = read_arpa(path)
    type(model).from_arrays(model.arrays()).distributions([model.start])
    return words


def _moses(path, reordering=None):
    target_ids = {}
    table = read_moses(path, reordering, {}, target_ids)
    try:
        return PhraseTable.from_arrays(table.arrays(), len(target_ids)).entries
    except ValueError as error:
        raise AssertionError("a table that was read could not be stored") from error


def _reordering(path):
    (path.parent / "beside").write_text(_PHRASES)
    return _moses(path.parent / "beside", path)


def _links(path):
    return seqsmith.metric("aer", ["0-0 1-1", "0-1"], path)


def _lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


_TREES = "(ROOT (S (NP (DT the) (NN dog))\n  (VP (VBZ runs) (-NONE- *))))\n( (NP (NN -LRB-) cat))\n"
_CONLL = "-DOCSTART- -X- O\n\n# id = 1\nAnn NNP B-PER\nLee NNP I-PER\nruns VBZ O\n\n# SYM O\nRome NNP B-LOC\n"
_CONLLU = (
    "# text = du chat\n1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n1\tde\tde\tADP\t_\t_\t3\tcase\t_\t_\n"
    "2\tle\tle\tDET\t_\t_\t3\tdet\t_\t_\n2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\n3\tchat\tchat\tNOUN\t_\t_\t0\troot\t_\t_\n\n"
)
_ARPA = (
    "\\data\\\nngram 1=5\nngram 2=3\nngram 3=1\n\n\\1-grams:\n-99\t<s>\t-0.3\n-0.7\t</s>\n-2\t<unk>\n"
    "-0.5\ta\t-0.2\n-6e-1\té\t-0.1\n\n\\2-grams:\n-0.2\t<s> a\t-0.1\n-0.3\ta é\n-0.4\té </s>\n\n"
    "\\3-grams:\n-0.1\t<s> a é\n\n\\end\\\n"
)
_PHRASES = "das ||| the ||| 0.5 0.4 0.3 0.2 ||| 0-0 ||| 4 5 2\ndas haus ||| the &#124; ||| 1 1 1 1e-3 2.718\n"
_CHAT = [{"role": "system", "content": "x"}, {"role": "user", "content": [{"text": "Hi"}]}, "Hello"]
_COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
    "annotations": [{"image_id": 1, "caption": "A dog."}, {"image_id": 2, "caption": "A cat."}],
}
_KARPATHY = {"images": [{"filename": "a.jpg", "sentences": [{"raw": "A dog."}, {"raw": "It runs."}]}]}
_EVENTS = {"v": {"duration": 9.5, "timestamps": [[0, 4.2], [5, 9]], "sentences": ["A dog.", "It runs."]}}
_COOKING = {"v": {"subset": "training", "annotations": [{"segment": [1, 3], "sentence": "Stir."}]}}

SAMPLES = [
    Sample("pairs.csv", _pairs, 'Title,,\nid,source,target\n1,"a, ""b""\nc",d\n\n2,Käse,cheese\n'),
    Sample("declared.csv", _pairs, "sep=;\nde;en;ref2\nHund;dog;hound\nKatze;cat;\n"),
    Sample("pairs.tsv", _pairs, 'Hund\tdog\n"Katze\tcat\nein Haus\ta house\n'),
    Sample("spaced.txt", _pairs, "ABC  EY B IY\nDOG  D AO G\nCAT  K AE T\n"),
    Sample("pairs.jsonl", _pairs, _lines(*[{"translation": {"de": "Hund", "en": ["dog"]}, "id": 1}] * 2)),
    Sample("pairs.json", _pairs, _lines({"source": ["Hund", "Katze"], "target": ["dog", None]})),
    Sample("bitext.txt", lambda path: read_bitext(path, ReadOptions()), "a b ||| c\n\n ||| d\ne ||| f\n"),
    Sample("trees.ptb", _pairs, _TREES),
    Sample("trees.tsv", lambda path: read_pairs(path, ReadOptions(format="trees")), "a b\t(S (N a) b)\n"),
    Sample("scored.ptb", lambda path: seqsmith.metric("bracket_f1", path, path), _TREES),
    Sample("turns.txt", _pairs, "Hi , Ann . __eou__ I ' m here __eou__ Good __eou__\nA __eou__ B __eou__\n"),
    Sample("speakers.txt", _conversations, 'Ann: Hi , " you "\nBob: At 10:30\nor so\n\nAnn: A\nBob: B\n'),
    Sample("chats.jsonl", _conversations, _lines({"messages": _CHAT}, {"messages": ["a", "b"]})),
    Sample("chats.csv", _conversations, 'id,dialogue\n1,"[""Hi"", ""Hello""]"\n2,"A: x\nB: y"\n'),
    Sample("tags.conll", read_tagged, _CONLL),
    Sample("tags.conllu", read_tagged, _CONLLU),
    Sample("tags.txt", read_tagged, "Ann/NNP runs/VBZ 1/2/CD\nRome/NNP\n"),
    Sample("tags.jsonl", read_tagged, _lines(*[{"tokens": ["Ann", "runs"], "tags": ["B-PER", "O"]}] * 2)),
    Sample("untagged.conll", _to_tag, _CONLL),
    Sample("untagged.conllu", _to_tag, _CONLLU),
    Sample("untagged.txt", _to_tag, "Ann (the one) isn't at www.a.org/x, is she?\n\nNo...\n"),
    Sample("scored.conll", lambda path: seqsmith.metric("f1", path, path), _CONLL),
    Sample("segmented.conllu", read_segmented, _CONLLU),
    Sample("babi.txt", read_questions, "1 Ann left.\n2 Who left? \tAnn\t1\n1 Bob came.\n2 Who came? Bob 1\n"),
    Sample("stories.jsonl", read_questions, _lines({"story": "Dr. A left. B", "question": "?", "answer": 1})),
    Sample("labels.txt", read_labelled, "good a fine film\nbad so dull\n\ngood very fine\n"),
    Sample("fasttext.txt", read_labelled, "__label__a __label__b fine film\nso dull __label__c\n"),
    Sample("labels.csv", read_labelled, 'id,reviewText,Class Name\n1,"fine, a film",good\n2,so dull,bad\n'),
    Sample("labels.tsv", read_labelled, "a fine film\t1\nso dull\t0\nvery fine\t1\n"),
    Sample("model.arpa", _arpa, _ARPA),
    Sample("phrase-table", _moses, _PHRASES),
    Sample("reordering-table", _reordering, "das ||| the ||| 0.1 0.2 0.7 0.3 0.3 0.4\n"),
    Sample("pharaoh.txt", _links, "0-0 1?1\n0p1\n"),
    Sample("listed.txt", _links, "1 1 1 S\n1 2 0 P 0.5\n2 1 2\n"),
    Sample("outputs.txt", lambda path: seqsmith.metric("aer", path, path), "1 1 1 S\n2 1 2\n"),
    Sample("words.vec", lambda path: read_vectors(path, {"c"}, 2)[0], "3 2\na 0.1 -2\nb 66 1e-3 1.\nc 1 2\n"),
    Sample("glove.txt", lambda path: read_vectors(path, (), 9)[0], "a 0.1 0.2\n. . 0.3 0.4\né 0.5 0.6\n"),
    Sample("flickr.txt", _captions, "a.jpg#0\tA dog .\na.jpg#1 It runs .\nb.jpg#0\tA cat .\n"),
    Sample("captions.csv", _captions, "image,caption_1,caption_2\na.jpg,A dog.,It runs.\nb.jpg,A cat.,\n"),
    Sample("coco.json", _captions, _lines(_COCO)),
    Sample("karpathy.json", _captions, _lines(_KARPATHY)),
    Sample("activitynet.json", _events, _lines(_EVENTS)),
    Sample("youcook.json", _events, _lines({"database": _COOKING})),
]

_PIECE = re.compile(r'"[^"\n]*"|\w+|.', re.DOTALL)
_ODD_PIECES = [
    *"\t\n\r ,;|\"'()[]{}#:\\/-_.?%\0\x0b\x1a\x1f\x85\xa0\u2028\u3000\ufeff\u0301²٣İß😀",
    *("\n\n", "  ", "|||", "0", "1", "-1", "1e999", "nan", "inf", "9" * 10, "9" * 19, "9" * 5000),
    *("null", "true", "1.5", '""', "[]", "{}", "[[]]", '[{"a": null}]', '"\\ud800"', "NaN", "[" * 700),
    *("__label__", "__eou__", "-DOCSTART-", "B-", "<s>", "(-NONE- *)", "()", "sep=", "&#55296;", "\\end\\"),
]


def spoiled(text, seed):
    """The content of a file that differs from `text` in a few places."""
    draw, pieces = random.Random(seed), _PIECE.findall(text)
    for _ in range(draw.choice((1, 1, 2, 3, 6))):
        start = draw.randrange(len(pieces) + 1)
        end = start + draw.choice((0, 1, 1, 1, 2, 5, 20))
        elsewhere = draw.randrange(len(pieces) + 1)
        pieces[start:end] = draw.choice(
            [
                [],
                [draw.choice(_ODD_PIECES)],
                [draw.choice(_ODD_PIECES)],
                pieces[start:end] * draw.choice((2, 3, 30)),
                pieces[elsewhere : elsewhere + draw.choice((1, 1, 8))],
            ]
        )
    changed = "".join(pieces)
    if text.startswith("{") and draw.random() < 0.5:  # most changes of characters only break JSON's syntax
        changed = _lines(*(with_odd_value(json.loads(line), draw) for line in text.splitlines()))
    content, way = changed.encode(), draw.randrange(20)
    at = draw.randrange(len(content) + 1)
    if way == 0:
        return changed.encode("utf-16")[: 2 * at + 1 if at % 2 else None]
    return {1: content[:at], 2: content[at:], 3: content[:at] + draw.randbytes(3) + content[at:]}.get(
        way, content
    )


def with_odd_value(value, draw):
    """Parsed JSON, with one value inside it replaced or removed."""
    if not (value and isinstance(value, dict | list)) or draw.random() < 0.15:
        odd = [None, True, -1, 0.5, 10**400, float("nan"), "", "x", "\ud800", [], {}, [value], {"a": value}]
        return draw.choice(odd)
    copy, key = value.copy(), draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = with_odd_value(value[key], draw)
    if draw.random() < 0.1:
        del copy[key]
    return copy


def swollen(text, seed, length):
    """`text` with a short stretch of it, or an odd piece, repeated to about this length."""
    draw, pieces = random.Random(seed), _PIECE.findall(text)
    start = draw.randrange(len(pieces))
    unit = "".join(pieces[start : start + draw.choice((1, 1, 2, 2, 3, 5))])
    way = draw.randrange(6)
    if way < 2:
        unit = draw.choice(' \t\n1.,;"(#?:a') + (unit if way else "")
    elif way == 2:
        start = next((at + 1 for at in range(start, 0, -1) if pieces[at] == "\n"), 0)
        unit = "".join(pieces[start:]).partition("\n")[0] + "\n"
    return "".join([*pieces[:start], unit * (length // len(unit)), *pieces[start:]])
