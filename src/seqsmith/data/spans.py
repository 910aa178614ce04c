"""Tag schemes: between a tag for each word and labelled spans of words.

Tags are spelled as in `B-PER` and `O` here. `TagSpelling` leads from the user's spelling to that, and back.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple, Self

Scheme = Literal["iob1", "bio", "bioes", "bilou", "bmes"]
OUTSIDE = "O"

_PREFIXES = frozenset("BIMESLU")
# Of a span of one word, and of the first, the inner and the last word of a longer one.
_SCHEMES = {"iob1": "IIII", "bio": "BBII", "bioes": "SBIE", "bilou": "UBIL", "bmes": "SBME"}
_MOST_STRAY_TAGS = 0.1  # the share of tags without a prefix, among all but O, that counts as mistakes
_JOINERS = "-_.:/"
_USUAL_OUTSIDE = ("O", "o", "0", "_", "-")


class Span(NamedTuple):
    """The words from `start` up to, but not including, `end`."""

    label: str
    start: int
    end: int


class TagSpelling(NamedTuple):
    """How some data writes the tags of spans, such as `B_PER`, `b-per` or `PER-B`."""

    joiner: str = "-"
    label_first: bool = False
    lower: bool = False
    outside: str = OUTSIDE

    @classmethod
    def of(cls, sequences: Iterable[Sequence[str]]) -> Self | None:
        """The spelling that most of these tags follow, or None if none of them could open a span."""
        counts = Counter(chain.from_iterable(sequences))
        either_way = [
            {tag: parts for tag in counts if (parts := _parts(tag, label_first))}
            for label_first in (False, True)
        ]
        marked = max(either_way, key=lambda found: sum(map(counts.__getitem__, found)))
        letters = {letter.upper() for letter, _, _ in marked.values()}
        # Sizes (s, m, l) are no spans, but a sample may well have only spans of one word (S-PER).
        if not marked or (letters.isdisjoint("BI") and counts.keys().isdisjoint(("O", "o"))):
            return None
        letter, joiner, _ = marked[max(marked, key=lambda tag: (len(tag) > 1, counts[tag]))]
        others = [tag for tag, _ in counts.most_common() if tag not in marked]
        # Beside tags such as B-PER, the only other one is the outside tag, whatever it is called.
        outside = [tag for tag in others if tag in _USUAL_OUTSIDE or (joiner and len(others) == 1)]
        return cls(joiner or "-", marked is either_way[1], letter.islower(), [*outside, OUTSIDE][0])

    def standard(self, tag: str) -> str:
        """`B-PER` for `PER_B`, and `O` for `o`. A tag that is neither kind stays as it is."""
        if tag == self.outside or tag in _USUAL_OUTSIDE:
            return OUTSIDE
        if (parts := _parts(tag, self.label_first)) is None:
            return tag
        letter, _, label = parts
        return f"{letter.upper()}-{label}" if label else letter.upper()

    def written(self, tag: str) -> str:
        """The inverse of `standard`."""
        if tag == OUTSIDE:
            return self.outside
        prefix, label = split_tag(tag)
        parts = [prefix.lower() if self.lower else prefix, *[label] * bool(label)]
        return self.joiner.join(parts[::-1] if self.label_first else parts)


def _parts(tag: str, label_first: bool) -> tuple[str, str, str] | None:
    """The letter, the joiner and the label of a span's tag. A bare letter has neither of the others."""
    parts = (tag[-1:], tag[-2:-1], tag[:-2]) if label_first else (tag[:1], tag[1:2], tag[2:])
    return parts if parts[0].upper() in _PREFIXES and parts[1] in _JOINERS else None


def standard_tags(sequences: Iterable[Sequence[str]]) -> list[list[str]]:
    """The tags of spans in any spelling, in the standard one."""
    sequences = list(sequences)
    spelling = TagSpelling.of(sequences)
    standard = {
        tag: spelling.standard(tag) if spelling else tag for tag in set(chain.from_iterable(sequences))
    }
    return [[standard[tag] for tag in tags] for tags in sequences]


def split_tag(tag: str) -> tuple[str, str]:
    """The prefix and the label: `B` and `PER` for `B-PER`. A tag without a prefix is outside all spans."""
    prefix, _, label = tag.partition("-")
    return (prefix, label) if prefix in _PREFIXES else (OUTSIDE, "")


def spans_of(tags: Sequence[str]) -> list[Span]:
    """The spans in any scheme. As in conlleval, a tag that cannot continue a span starts one."""
    spans: list[Span] = []
    open_label = None
    for position, tag in enumerate(tags):
        prefix, label = split_tag(tag)
        if prefix in "IMEL" and label == open_label:
            spans[-1] = Span(label, spans[-1].start, position + 1)
        elif prefix != OUTSIDE:
            spans.append(Span(label, position, position + 1))
        open_label = label if prefix in "BIM" else None
    return spans


def tags_of(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """The tags of a sentence of `length` words with these spans, which must not overlap."""
    single, first, inner, last = tuple(_SCHEMES[scheme])
    tags = [OUTSIDE] * length
    previous = None
    for label, start, end in sorted(spans, key=lambda span: span[1]):
        prefixes = [single] if end - start == 1 else [first, *[inner] * (end - start - 2), last]
        if scheme == "iob1" and previous == (label, start):
            prefixes[0] = "B"
        tags[start:end] = [f"{prefix}-{label}" if label else prefix for prefix in prefixes]
        previous = (label, end)
    return tags


def detect_scheme(sequences: Iterable[Sequence[str]]) -> Scheme | None:
    """The scheme that most spans follow, in any spelling; or None for plain tags such as parts of speech."""
    sequences = standard_tags(sequences)
    counts = Counter(tag for tags in sequences for tag in tags if tag != OUTSIDE)
    stray = sum(count for tag, count in counts.items() if split_tag(tag)[0] == OUTSIDE)
    if not counts or stray > _MOST_STRAY_TAGS * counts.total():
        return None
    openings: Counter[str] = Counter()
    closings: Counter[str] = Counter()
    for tags in sequences:
        previous = None
        for label, start, end in spans_of(tags):
            closings[tags[end - 1][0]] += 1
            if previous != (label, start):  # straight after a span of its label, IOB1 has B too
                openings[tags[start][0]] += 1
            previous = (label, end)
    bioes, bilou = closings["E"] + closings["S"], closings["L"] + closings["U"]
    if bioes + bilou > closings.total() / 2:
        inner = {prefix: sum(count for tag, count in counts.items() if tag[0] == prefix) for prefix in "IM"}
        return "bilou" if bilou > bioes else "bmes" if inner["M"] > inner["I"] else "bioes"
    return "iob1" if openings["I"] > openings["B"] else "bio"


def bioes_follows(previous: str | None, tag: str | None) -> bool:
    """Whether BIOES allows `tag` after `previous`. None is the start or the end of the sentence."""
    previous_prefix, previous_label = split_tag(previous or OUTSIDE)
    prefix, label = split_tag(tag or OUTSIDE)
    if previous_prefix in "BI":
        return prefix in "IE" and label == previous_label
    return prefix not in "IE"
