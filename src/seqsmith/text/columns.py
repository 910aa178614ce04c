"""Sources of several columns, which arrive joined by tabs. Some may hold tags, such as `V;PST;3;SG`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from seqsmith.text.splitters import Splitter

TEXT, ONE_TAG = "text", "tag"  # kinds of column. Any other kind is the character between a column's tags.
_SEPARATORS = ";|,+ "
_MOST_NEW = 0.03  # how often a tag may be one that is seen only once
_LONGEST_TAG = 30


def column_kinds(sources: Sequence[str]) -> tuple[str, ...]:
    """The kind of each column, or nothing if none holds tags. Tags are few and recur."""
    rows = [source.split("\t") for source in sources]
    if len(set(map(len, rows))) != 1 or len(rows[0]) == 1:
        return ()
    tags = [_tags_in(cells) for cells in zip(*rows, strict=True)]
    most_varied = max(range(len(tags)), key=lambda at: len(tags[at][1]))
    kinds = [kind if _are_tags(counts) else TEXT for kind, counts in tags]
    if TEXT not in kinds:
        kinds[most_varied] = TEXT
    return tuple(kinds) if set(kinds) != {TEXT} else ()


def _tags_in(cells: Sequence[str]) -> tuple[str, Counter[str]]:
    """The likeliest kind of a column if it holds tags, and how often each then occurs."""
    kind = next(
        (mark for mark in _SEPARATORS if 5 * sum(mark in cell for cell in cells) > len(cells)), ONE_TAG
    )
    return kind, Counter(tag for cell in cells for tag in split_tags(cell, kind))


def _are_tags(counts: Counter[str]) -> bool:
    new = sum(count == 1 for count in counts.values())
    is_closed = new <= max(_MOST_NEW * counts.total(), min(10, counts.total() / 5))
    return is_closed and len(counts) <= 1000 and all(len(tag) <= _LONGEST_TAG for tag in counts)


def split_tags(cell: str, kind: str) -> list[str]:
    return [tag for part in ([cell] if kind == ONE_TAG else cell.split(kind)) if (tag := part.strip())]


def with_kinds(source: str, kinds: Sequence[str]) -> list[tuple[str, str]]:
    """Each cell of a source with its kind. A source without tabs is a text, and so is any further cell."""
    cells = source.split("\t")
    return list(zip(cells, [*kinds, *[TEXT] * len(cells)], strict=False)) if cells[1:] else [(source, TEXT)]


def without_tags(sources: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """The cells of text in each source."""
    return ["\t".join(cell for cell, kind in with_kinds(one, kinds) if kind == TEXT) for one in sources]


def is_tag(piece: str) -> bool:
    return piece[0] == "\t" and piece[1:2].isdecimal()


def split_columns(splitter: Splitter, sources: Sequence[str], kinds: Sequence[str]) -> list[list[str]]:
    """The pieces of each source's text, and then its tags, each as a tab, its column's number and itself."""
    split = splitter.split([text.strip(" ") for text in without_tags(sources, kinds)])
    return [[*pieces, *tag_pieces(source, kinds)] for pieces, source in zip(split, sources, strict=True)]


def tag_pieces(source: str, kinds: Sequence[str]) -> Iterator[str]:
    for number, (cell, kind) in enumerate(with_kinds(source, kinds), 1):
        if kind != TEXT:
            yield from (f"\t{number}:{tag}" for tag in split_tags(cell, kind))
