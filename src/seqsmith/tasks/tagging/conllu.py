"""Tagged text as CoNLL-U."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from seqsmith.data.formats.conll import BLANK, CONLLU_COLUMNS
from seqsmith.data.spans import OUTSIDE
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.tasks.tagging.schema import InputSentence
from seqsmith.text.multiword import MultiwordTokens

_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)
_MAY_HOLD_SPACES = ("form", "lemma", "misc")


def conllu_fields(columns: TagColumns) -> list[str]:
    """Where each column goes: the field of its name, or that which suits its tags, or else a key in MISC."""
    fields = [tags.name if tags.name in CONLLU_COLUMNS[2:] else "" for tags in columns]
    for index, tags in enumerate(columns):
        suiting = "lemma" if tags.is_lemma else "upos" if set(tags.names) <= _UNIVERSAL_TAGS else "xpos"
        key = tags.name.title() if tags.name.isalpha() else f"Tag{tags.name * tags.name.isdecimal()}"
        fields[index] = fields[index] or (key if tags.scheme or suiting in fields else suiting)
    return fields


def to_conllu(
    given: InputSentence, columns: Sequence[Sequence[str]], fields: Sequence[str], multiword: MultiwordTokens
) -> str:
    """An input's sentences, each with the blank line after it. The format demands NFC."""
    lines, paragraphs = [], set(given.paragraphs)
    for number, (first, after) in enumerate(given.bounds, 1):
        rows, text = [], ""
        for start, end in _tokens(given, first, after, multiword):
            form = _cell(given.text[given.offsets[start][0] : given.offsets[end - 1][1]], "form")
            is_attached = end < len(given.words) and given.offsets[end][0] == given.offsets[end - 1][1]
            text += form + " " * (not is_attached)
            spacing = ["SpaceAfter=No"] * is_attached
            if end - start > 1:
                rows.append(_row({"id": f"{start - first + 1}-{end - first}", "form": form}, spacing))
            for word in range(start, end):
                tags = {field: own[word] for field, own in zip(fields, columns, strict=True)}
                cells = {"id": str(word - first + 1), "form": given.words[word], **tags}
                rows.append(_row(cells, spacing if end - start == 1 else []))
        lines += ["# newpar"] * (first in paragraphs)
        lines += [f"# sent_id = {given.name}-{number}", f"# text = {text.rstrip()}", *rows, ""]
    return unicodedata.normalize("NFC", "".join(f"{line}\n" for line in lines))


def _tokens(
    given: InputSentence, first: int, after: int, multiword: MultiwordTokens
) -> Iterator[tuple[int, int]]:
    """The runs of words that are written as one token. Those of an expanded one have the same offsets."""

    def continues(word: int) -> bool:
        before, own = given.offsets[word - 1 : word + 1]
        return own == before or (own[0] == before[1] and multiword.are_one(*given.words[word - 1 : word + 1]))

    return pairwise([first, *(word for word in range(first + 1, after) if not continues(word)), after])


def _row(cells: dict[str, str], spacing: list[str]) -> str:
    others = [f"{key}={tag}" for key, tag in cells.items() if key not in CONLLU_COLUMNS and tag != OUTSIDE]
    learned = cells.get("misc", BLANK).split("|")
    misc = [*(one for one in learned if one != BLANK and not one.startswith("Space")), *others, *spacing]
    cells = cells | {"misc": "|".join(misc)}
    return "\t".join(_cell(cells.get(field, ""), field) for field in CONLLU_COLUMNS)


def _cell(text: str, field: str) -> str:
    return (" " if field in _MAY_HOLD_SPACES else "_").join(text.split()) or BLANK
