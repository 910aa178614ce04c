"""A run of text with inline markup: what a model is shown of it, and how its output is read back."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any, Literal

import regex

Record = dict[str, Any]
_SHOWN_TAG = re.compile(r"(</?[gx]\d+/?>)")
_CONTROL = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff"
# Text that has to pass the model as a tag: a tag's look-alike, a terminal's colour, a control character.
_LITERAL = re.compile(rf"(</?[gx]\d+/?>|\x1b\[[\d;]*+[A-Za-z]|[{_CONTROL}])")
_UNWRITABLE = re.compile(f"[{_CONTROL}]+")
_LEADING_PUNCTUATION = regex.compile(r"\A[\s\p{Terminal_Punctuation}\p{Pe}\p{Pf}]+")
_OPENING_SPACE = re.compile(r"((?:<g\d+>)++)(\s+)")
_CLOSING_SPACE = re.compile(r"(?<!\s)(\s++)((?:</g\d+>)+)")


@dataclass(frozen=True, eq=False, slots=True)
class Tag:
    """Markup within a text. An opening and a closing tag of one `name` are a pair.

    A tag that stands alone either `is_word`, as code or a picture is, or only marks a place, as a bookmark
    does. Marks keep their order, and so do words that are `ordered`, such as `%s`.
    """

    markup: str | Callable[[], str]  # a function if the markup holds translated text itself
    side: Literal["open", "close"] | None = None
    name: str = ""
    is_word: bool = False
    ordered: bool = False

    def written(self) -> str:
        return self.markup if isinstance(self.markup, str) else self.markup()


Piece = str | Tag
_LITERAL_NAME = "literal text"


def written(pieces: Iterable[Piece], escape: Callable[[str], str] = str) -> str:
    """The pieces in a file's syntax, given how it escapes text."""
    return "".join(escape(piece) if isinstance(piece, str) else piece.written() for piece in joined(pieces))


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The same, with no empty text and no two texts in a row."""
    result: list[Piece] = []
    for is_text, group in groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        run = list(group)
        result += [text_of(run)] if is_text else run
    return result


def text_of(pieces: Iterable[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def has_letters(piece: Piece) -> bool:
    return isinstance(piece, str) and any(map(str.isalpha, piece))


def with_tags(text: str, pattern: re.Pattern[str], tag: Callable[[str], Piece]) -> list[Piece]:
    """The text, with what `tag` makes of each match. The pattern's one group is the whole match."""
    return [tag(part) if at % 2 else part for at, part in enumerate(pattern.split(text)) if part]


def partners(pieces: Sequence[Piece]) -> dict[int, int]:
    """For each opening tag that is properly closed, the index of its closing tag."""
    found, unclosed = {}, list[tuple[int, str]]()
    for at, piece in enumerate(pieces):
        if isinstance(piece, Tag) and piece.side == "open":
            unclosed.append((at, piece.name))
        elif isinstance(piece, Tag) and piece.side == "close" and unclosed and unclosed[-1][1] == piece.name:
            found[unclosed.pop()[0]] = at
    return found


def _marks(pieces: Sequence[Piece]) -> set[int]:
    """The indices of the tags that only mark a place, which a tag without its partner does too."""
    closes = partners(pieces)
    tags = {at for at, piece in enumerate(pieces) if isinstance(piece, Tag) and not piece.is_word}
    return tags - {*closes, *closes.values()}


def core_of(pieces: Sequence[Piece]) -> slice:
    """What is left without the white space and marks at both ends, and the pairs around everything."""
    closes, marks = partners(pieces), _marks(pieces)

    def is_edge(at: int) -> bool:
        piece = pieces[at]
        return piece.isspace() if isinstance(piece, str) else at in marks

    start, end = 0, len(pieces)
    while start < end:
        if is_edge(start):
            start += 1
        elif is_edge(end - 1):
            end -= 1
        elif closes.get(start) == end - 1:
            start, end = start + 1, end - 1
        else:
            break
    return slice(start, end)


def separated(pieces: Iterable[Piece]) -> list[Piece]:
    """The same, with the outer white space of each text as pieces of its own."""
    parts = (_trimmed(piece) if isinstance(piece, str) else [piece] for piece in joined(pieces))
    return [part for group in parts for part in group if part]


def _trimmed(text: str) -> tuple[str, str, str]:
    core = text.strip()
    return text.partition(core) if core else (text, "", "")


def _fragment(text: str) -> tuple[str, str, str]:
    """Its words, and what surrounds them. Punctuation at its start belongs to the words before a tag."""
    return text.partition(_LEADING_PUNCTUATION.sub("", text).rstrip())


class Segment:
    """Text that is translated as a whole, usually a paragraph.

    The model is shown `source`, in which pairs are `<g1>…</g1>` and other tags `<x2/>`. It is empty if there
    are no letters to translate. In a format that `flows`, line breaks and runs of spaces are one space.
    """

    def __init__(self, pieces: Iterable[Piece], flows: bool = False) -> None:
        self._pieces = separated(part for piece in joined(pieces) for part in _with_literals(piece))
        self._core, self._flows = core_of(self._pieces), flows
        self._tags: dict[str, list[Piece]] = {}  # what each shown tag stands for
        self._marks, self._ordered = set[str](), set[str]()  # among the shown tags
        core = self._pieces[self._core]
        self.source = self._tidy("".join(self._shown(core))) if any(map(has_letters, core)) else ""
        self.output: str | None = None  # with the tags of `source`; None until it is translated
        self.confidence: float | None = None
        self._parts: list[str] = []  # the output's texts, with a tag between each two

    @property
    def is_done(self) -> bool:
        return self.output is not None or not self.source

    @property
    def is_changed(self) -> bool:
        return self.output not in (None, self.source)

    def result(self) -> list[Piece]:
        """The translation with every tag of the original, or else the original."""
        pieces = self._pieces
        if self.is_changed:
            groups = (self._tags[part] if at % 2 else [part] for at, part in enumerate(self._parts))
            core = [piece for group in groups for piece in group]
            pieces = [*pieces[: self._core.start], *core, *pieces[self._core.stop :]]
        return joined(map(_without_literal, pieces))

    def accept(self, record: Record) -> bool:
        """Take a translation of `source`, unless it is empty or its tags would damage the document."""
        parts = [""]
        for at, part in enumerate(_SHOWN_TAG.split(self._tidy(_output(record, self.source)))):
            if at % 2 and part in self._tags:
                parts += [part, ""]
            else:
                parts[-1] += part
        is_empty, source = not "".join(parts[::2]).strip(), _SHOWN_TAG.split(self.source)
        if is_empty or self._shape(parts) != self._shape(source):
            return False
        self._close_gaps(parts)
        self._parts, self.output, self.confidence = parts, "".join(parts), record.get("confidence")
        return True

    def fragments(self) -> list[str]:
        """The texts between the tags, to translate one by one if the model cannot place the tags."""
        texts = _SHOWN_TAG.split(self.source)[::2] if self._tags else []
        return [_fragment(text)[1] for text in texts if has_letters(text)]

    def accept_fragments(self, records: Sequence[Record]) -> None:
        """Take the translations of `fragments`, with the tags where they were."""
        parts = _SHOWN_TAG.split(self.source)
        with_letters = [at for at in range(0, len(parts), 2) if has_letters(parts[at])]
        for at, record in zip(with_letters, records, strict=True):
            before, text, after = _fragment(parts[at])
            if not (output := _output(record, text)):
                return
            parts[at] = before + output + after
        self._parts, self.output = parts, "".join(parts)
        self.confidence = min((one["confidence"] for one in records if "confidence" in one), default=None)

    def _shown(self, pieces: Sequence[Piece]) -> Iterator[str]:
        """The texts and the numbered tags of `source`, noting what each tag stands for."""
        closes, marks = partners(pieces), _marks(pieces)
        lettered = [0, *accumulate(map(has_letters, pieces))]  # the texts with letters before each index
        endings: dict[int, tuple[str, int]] = {}  # by index, a closing tag and the index after it
        at = number = 0
        while at < len(pieces):
            piece, end = pieces[at], at + 1
            if isinstance(piece, str):
                yield piece
                at = end
                continue
            if at in endings:
                shown, end = endings[at]
            elif at in closes and lettered[closes[at]] > lettered[at]:
                while closes.get(end) == closes[end - 1] - 1:  # pairs around the same words are shown as one
                    end += 1
                number += 1
                shown = f"<g{number}>"
                endings[closes[end - 1]] = f"</g{number}>", closes[at] + 1
            else:  # a pair with nothing to translate, such as a linked picture, is one word
                number += 1
                shown, end = f"<x{number}/>", closes.get(at, at) + 1
                if at in marks:
                    while end in marks:  # marks in a row are shown as one
                        end += 1
                    self._marks.add(shown)
                    self._ordered.add(shown)
            self._tags[shown] = list(pieces[at:end])
            if any(isinstance(one, Tag) and one.ordered for one in pieces[at:end]):
                self._ordered.add(shown)
            yield shown
            at = end

    def _tidy(self, text: str) -> str:
        """Spaces move out of pairs, since `**bold **` is no emphasis."""
        text = _CLOSING_SPACE.sub(r"\2\1", _OPENING_SPACE.sub(r"\2\1", text))
        return (re.sub(r"[ \t\n]+", " ", text) if self._flows else text).strip()

    def _close_gaps(self, parts: list[str]) -> None:
        """A model spaces a mark as it does a word, but a footnote's number touches the word before it."""
        source = _SHOWN_TAG.split(self.source)
        own = {source[at]: _spaces_around(source, at) for at in range(1, len(source), 2)}
        for at in range(1, len(parts), 2):
            if parts[at] in self._marks and all(_spaces_around(parts, at)):
                before, after = own[parts[at]]
                if not after:
                    parts[at + 1] = parts[at + 1][1:]
                elif not before:
                    parts[at - 1] = parts[at - 1][:-1]

    def _shape(self, parts: Sequence[str]) -> object:
        """What must not change: the tags, what each pair and mark lies in, and the order of the marks."""
        tags, unclosed, parents = parts[1::2], [""], {}
        for at, tag in enumerate(tags):
            if tag.startswith("</"):
                is_empty = tags[at - 1] == unclosed[-1] and not parts[2 * at].strip()
                if is_empty or unclosed[-1] != tag.replace("/", ""):
                    return None
                unclosed.pop()
            elif tag.startswith("<g") or tag in self._ordered:
                parents[tag] = unclosed[-1]
                if tag.startswith("<g"):
                    unclosed.append(tag)
        return sorted(tags), parents, [tag for tag in tags if tag in self._ordered]


def _spaces_around(parts: Sequence[str], at: int) -> tuple[bool, bool]:
    return parts[at - 1].endswith(" "), parts[at + 1].startswith(" ")


def _with_literals(piece: Piece) -> list[Piece]:
    if isinstance(piece, Tag):
        return [piece]
    return with_tags(piece, _LITERAL, lambda text: Tag(text, name=_LITERAL_NAME, is_word=text[0] == "<"))


def _without_literal(piece: Piece) -> Piece:
    return piece.written() if isinstance(piece, Tag) and piece.name == _LITERAL_NAME else piece


def _output(record: Record, source: str) -> str:
    """Without control characters, and without line breaks unless the source has some."""
    output = "" if "error" in record else _UNWRITABLE.sub(" ", record["output"])
    return (output if "\n" in source else output.replace("\n", " ")).strip()
