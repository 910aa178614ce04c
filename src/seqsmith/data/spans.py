"""Tag schemes: between a tag for each word and labelled spans of words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Scheme = Literal["iob1", "bio", "bioes", "bilou", "bmes"]
OUTSIDE = "O"

_PREFIXES = frozenset("BIMESLU")
# Of a span of one word, and of the first, the inner and the last word of a longer one.
_SCHEMES = {"iob1": "IIII", "bio": "BBII", "bioes": "SBIE", "bilou": "UBIL", "bmes": "SBME"}
_MOST_STRAY_TAGS = 0.1  # the share of tags without a prefix, among all but O, that counts as mistakes


class Span(NamedTuple):
    """The words from `start` up to, but not including, `end`."""

    label: str
    start: int
    end: int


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
    """The scheme that most spans follow, or None for plain tags such as parts of speech."""
    sequences = list(sequences)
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
