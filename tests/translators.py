"""Plain functions that stand in for a model, and a way to translate a document in memory with one."""

import re

from seqsmith.documents import FORMATS
from seqsmith.documents.document import Source
from seqsmith.documents.translating import translate_segments

HOSTILE = '# a <b>b</b> & &amp; *c* _d_ | --> ]]> `e` [f](g) "h" \\ 5% {i} $j$ <x9/>\0\x1b\n\n- k \\'
HOSTILE_AS_TEXT = " ".join(HOSTILE.replace("\0\x1b", "").split())
_TAG = r"(</?[gx]\d+/?>)"


def upper(text):
    return "".join(part if at % 2 else part.upper() for at, part in enumerate(re.split(_TAG, text)))


def backwards(text):
    """The words in the opposite order, with the pairs of tags still around theirs."""
    parts = re.findall(rf"{_TAG[1:-1]}|\s+|(?:(?!{_TAG[1:-1]})\S)+", text)
    flipped = (re.sub(r"^<(/?)g", lambda tag: "<g" if tag[1] else "</g", part) for part in parts[::-1])
    return "".join(flipped)


def without_tags(text):
    return re.sub(_TAG, "", text).upper()


def hostile(text):
    return HOSTILE + "".join(re.findall(_TAG, text)).replace("</g", "z</g")


def translator(function, **fields):
    return lambda texts: [{"output": function(text), **fields} for text in texts]


def read(format, content, **choices):
    data = content.encode() if isinstance(content, str) else content
    return FORMATS[format](Source(f"file.{format}", data, **choices))


def shown(format, content):
    """What a model is given."""
    return [segment.source for segment in read(format, content).segments]


def translated(format, content, function=upper, confidence=None, **choices):
    """Text for text, and bytes for bytes."""
    document = read(format, content, **choices)
    fields = {} if confidence is None else {"confidence": confidence}
    translate_segments(translator(function, **fields), document.segments)
    return document.write().decode() if isinstance(content, str) else document.write()
