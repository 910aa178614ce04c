"""Reading and writing phrase tables in Moses's format."""

import html
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.batching import Sequences
from seqsmith.data.io import FilePath, display_name, read_text
from seqsmith.statistical.phrase.table import (
    LONGEST_PHRASE,
    ORIENTATIONS,
    Entries,
    PhraseTable,
    number_phrases,
    offsets_of,
    runs,
    select,
)

_RESERVED = re.compile(r"[|\s\ufeff]")
_ENTITY = re.compile(r"&(?:amp|lt|gt|apos|quot|#\d{1,5});")

_LEAST_LOG = -100.0  # stands for a probability of 0, as in Moses
_FORM = "A row is: source ||| target ||| p(f|e) lex(f|e) p(e|f) lex(e|f), then optional links and counts."
_REORDERING_FORM = "A row is: source ||| target ||| six probabilities, as for msd-bidirectional-fe."
_WORD = re.compile(r"[^ \t]+")
_LINK = re.compile(r"(\d{1,4})-(\d{1,4})")

_PHRASES_AT_ONCE = 20_000


def escape(word: str) -> str:
    """Return the word with character references for the bars and spaces that a table cannot hold."""
    return _RESERVED.sub(lambda found: f"&#{ord(found[0])};", word)


def unescape(word: str) -> str:
    """Undo `escape`, and also what Moses's own tokenizer escapes."""

    def character(found: re.Match[str]) -> str:
        code = int(found[0][2:-1]) if found[0][1] == "#" else None
        return html.unescape(found[0]) if code is None else found[0] if 0xD800 <= code < 0xE000 else chr(code)

    return _ENTITY.sub(character, word)


class _Phrases:
    """One side of a table. Words that `ids` lacks are added to it."""

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids, self._words, self._lengths = ids, array("i"), array("q")

    def add(self, field: str) -> int:
        ids, words = self._ids, _WORD.findall(field)
        if len(words) > LONGEST_PHRASE:
            raise ValueError(f"a phrase has {len(words)} words, and at most {LONGEST_PHRASE} are allowed.")
        # A spelling that the training text has too is no escape.
        self._words.extend(
            ids[one] if one in ids else ids.setdefault(unescape(one), len(ids)) for one in words
        )
        self._lengths.append(len(words))
        return len(words)

    def sequences(self) -> Sequences:
        return Sequences(np.array(self._words, np.int32), np.array(self._lengths, np.int64))


def read_moses(
    path: FilePath,
    reordering_path: FilePath | None,
    source_ids: dict[str, int],
    target_ids: dict[str, int],
    encoding: str | None = None,
) -> PhraseTable:
    """The table, whose new words are added to the two vocabularies."""
    sources, targets = _Phrases(source_ids), _Phrases(target_ids)
    scores, counts, links, link_counts = array("f"), array("f"), array("i"), array("q")
    all_labelled = True  # each side of a hierarchical rule ends in a label such as [X]
    for line, fields in _rows(path, encoding, _FORM):
        all_labelled = all_labelled and all(side.rstrip().endswith("]") for side in fields[:2])
        try:
            lengths = sources.add(fields[0]), targets.add(fields[1])
            numbers, own_links, own_counts = (field.split() for field in [*fields, "", ""][2:5])
            if len(numbers) == 5 and numbers[4].startswith("2.718"):  # the phrase penalty of old tables
                numbers.pop()
            scores.extend(_logarithms(numbers, 4))
            links.extend(_link(link, *lengths) for link in own_links)
            link_counts.append(len(own_links))
            counts.extend([*map(_number, own_counts), 0.0, 0.0, 0.0][:3])
        except ValueError as error:
            raise InputError(f"{error} {_FORM}", display_name(path), line) from None
    if all_labelled:
        raise InputError("its rules are hierarchical. Give a phrase-based table.", display_name(path))
    size = len(link_counts)
    entries = Entries(
        targets.sequences(),
        Sequences(np.array(links, np.int32), np.array(link_counts, np.int64)),
        np.array(scores, np.float32).reshape(size, -1),
        np.zeros((size, 2 * ORIENTATIONS), np.float32),
        np.array(counts, np.float32).reshape(size, -1),
    )
    if reordering_path is not None:
        entries = replace(entries, reordering=_read_reordering(reordering_path, encoding, sources, targets))
    keys, nodes = _number_all(select(sources.sequences(), np.arange(size)))
    order = np.argsort(nodes, kind="stable")
    return PhraseTable.build(keys, nodes[order], entries.select(order))


def _read_reordering(
    path: FilePath, encoding: str | None, sources: _Phrases, targets: _Phrases
) -> np.ndarray:
    """The scores of the pairs read so far, in their order."""
    size, scores = len(sources.sequences()), array("f")
    for line, fields in _rows(path, encoding, _REORDERING_FORM):
        try:
            sources.add(fields[0])
            targets.add(fields[1])
            scores.extend(_logarithms(fields[2].split(), 2 * ORIENTATIONS))
        except ValueError as error:
            raise InputError(f"{error} {_REORDERING_FORM}", display_name(path), line) from None
    source_nodes, target_nodes = (_number_all(side.sequences())[1] for side in (sources, targets))
    _, pairs = np.unique(source_nodes.astype(np.int64) << 32 | target_nodes, return_inverse=True)
    given = np.array(scores, np.float32).reshape(-1, 2 * ORIENTATIONS)
    by_pair = np.tile(np.log(np.exp(given, dtype=np.float64).mean(axis=0)), (pairs.max() + 1, 1))
    by_pair[pairs[size:]] = given
    if lacking := np.count_nonzero(~np.isin(pairs[:size], pairs[size:])):
        message = "%s lacks %s of the %s phrase pairs; they get its mean probabilities."
        logger.warning(message, display_name(path), f"{lacking:,}", f"{size:,}")
    return by_pair[pairs[:size]].astype(np.float32)


def _number_all(phrases: Sequences) -> tuple[np.ndarray, np.ndarray]:
    return number_phrases(phrases.ids, offsets_of(phrases.lengths)[:-1], phrases.lengths)


def _rows(path: FilePath, encoding: str | None, form: str) -> Iterator[tuple[int, list[str]]]:
    text, name = read_text(path, encoding), display_name(path)
    if not re.search(r"[^\s\ufeff]", text):
        raise InputError(f"there are no phrase pairs in it. {form}", name)
    for line, row in enumerate(re.finditer("^\ufeff*(.*)$", text, re.MULTILINE), 1):
        fields = row[1].split("|||")
        if len(fields) >= 3 and fields[0].strip(" \t"):
            yield line, fields
        elif row[1].strip():
            cause = "the source phrase is empty." if len(fields) >= 3 else "it has fewer than three fields."
            raise InputError(f"{cause} {form}", name, line)


def _number(field: str) -> float:
    try:
        value = float(field)
    except ValueError:
        raise ValueError(f"{field[:40]!r} is not a number.") from None
    if not 0 <= value < 1e30:
        raise ValueError(f"{field[:40]} is neither a probability nor a count; logarithms are not read.")
    return value


def _logarithms(fields: list[str], count: int) -> list[float]:
    if len(fields) != count:
        raise ValueError(f"its third field has {len(fields)} values, not {count}.")
    return [max(math.log(value), _LEAST_LOG) if value else _LEAST_LOG for value in map(_number, fields)]


def _link(field: str, source_length: int, target_length: int) -> int:
    found = _LINK.fullmatch(field)
    if found is None or int(found[1]) >= source_length or int(found[2]) >= target_length:
        raise ValueError(f"{field[:40]!r} is not a link between the two phrases' words, such as 0-0.")
    return int(found[1]) * LONGEST_PHRASE + int(found[2])


def moses_text(
    table: PhraseTable, source_words: Sequence[str], target_words: Sequence[str], reordering: bool = False
) -> Iterator[bytes]:
    """Yield the phrase or reordering table in pieces, sorted by bytes as Moses's binarisers need."""
    source_words, target_words = ([escape(word) for word in words] for words in (source_words, target_words))
    nodes = np.flatnonzero(np.diff(table.offsets))
    sources = [
        " ".join([source_words[word] for word in table.source(node)]) + " |||" for node in nodes.tolist()
    ]
    order = sorted(range(len(nodes)), key=sources.__getitem__)
    for first in range(0, len(order), _PHRASES_AT_ONCE):
        some = order[first : first + _PHRASES_AT_ONCE]
        starts = table.offsets[nodes[some]]
        sizes = table.offsets[nodes[some] + 1] - starts
        entries = table.entries.select(runs(starts, sizes))
        values = _probabilities(entries.reordering) if reordering else _translation_fields(entries)
        targets = (" ".join([target_words[word] for word in ids]) for ids in _lists(entries.targets))
        rows = [
            f"{sources[source]} {target} ||| {fields}\n"
            for source, target, fields in zip(np.repeat(some, sizes).tolist(), targets, values, strict=True)
        ]
        yield "".join(sorted(rows)).encode()


def _probabilities(logarithms: np.ndarray) -> Iterator[str]:
    form = " ".join(["%.7g"] * logarithms.shape[1])
    return (form % tuple(row) for row in np.exp(logarithms, dtype=np.float64).tolist())


def _translation_fields(entries: Entries) -> Iterator[str]:
    spellings = [f"{source}-{target}" for source in range(LONGEST_PHRASE) for target in range(LONGEST_PHRASE)]
    rows = zip(_probabilities(entries.scores), _lists(entries.links), entries.counts.tolist(), strict=True)
    for scores, links, counts in rows:
        fields = f"{scores} ||| {' '.join([spellings[link] for link in links])}"
        yield f"{fields} ||| {counts[0]:.9g} {counts[1]:.9g} {counts[2]:.9g}" if any(counts) else fields


def _lists(sequences: Sequences) -> Iterator[list[int]]:
    ids = iter(sequences.ids.tolist())
    return (list(islice(ids, length)) for length in sequences.lengths.tolist())
