"""Checks of pairs. Only translations are held to match their sources and to differ from them."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from seqsmith.core.notices import logger
from seqsmith.core.threads import usable_cores
from seqsmith.data.checks import STOCK_PHRASE, Finding, repeats, text_of
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.pairs import first_targets, is_blank, kind_of
from seqsmith.statistical.matching import match_pairs
from seqsmith.tasks.seq2seq.text.learning import is_translation
from seqsmith.tasks.seq2seq.text.profile import folded_words
from seqsmith.text.scripts import is_word, match_key, words

_FEWEST_PAIRS = 20  # to learn from them what a match is


def _filled_rows(pairs: Dataset) -> list[int]:
    both = enumerate(zip(pairs["source"], first_targets(pairs), strict=True))
    return [row for row, sides in both if not any(map(is_blank, sides))]


def _renders_sources(pairs: Dataset) -> bool:
    """As `is_translation`, for pairs of which many may be empty or shifted: each side is sorted by length."""
    if not (rows := _filled_rows(pairs)):
        return False
    some = spaced(pairs.select(rows), 2000)
    sources, targets = sorted(some["source"], key=len), sorted(first_targets(some), key=len)
    return is_translation(some.with_columns(source=sources, targets=[[text] for text in targets]))


def duplicates(pairs: Dataset) -> Iterator[Finding]:
    shortest = STOCK_PHRASE * (kind_of(pairs) == "conversations")
    return repeats(pairs, lambda data: data["source"], "targets", _target_key, shortest=shortest)


def _target_key(targets: list[str]) -> str:
    """In a word or its sounds, case and spaces may be all that is to be learned."""
    text = text_of(targets) or ""
    return match_key(text) if len(text) > 30 else text.strip()


def untranslated(pairs: Dataset) -> Iterator[Finding]:
    """Targets that copy their sources, unless they are mere names, or targets mostly keep the words."""
    if not _renders_sources(pairs):
        return
    some = spaced(pairs, 300)
    kept = [
        len(set(source.split()) & set(target.split())) > len(set(source.split())) / 2
        for source, target in zip(some["source"], first_targets(some), strict=True)
        if source != target
    ]
    if 2 * sum(kept) > len(kept):
        return  # as in correcting or simplifying
    for row, (source, targets) in enumerate(zip(pairs["source"], pairs["targets"], strict=True)):
        if any(abs(len(target) - len(source)) < 4 and _bare(target) == _bare(source) for target in targets):
            own = [word for word in words(source) if word[0].isalpha() and not {*word} & {*"./_"}]
            if len(own) > 3 or (len(own) > 1 and not all(word[0].isupper() for word in own)):
                yield Finding(row, "untranslated", "the target is a copy of the source.", "targets")


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, match_key(text)))


def misaligned(pairs: Dataset) -> Iterator[Finding]:
    """Pairs that do not translate each other, singly or in a run whose targets have slipped."""
    if not _renders_sources(pairs):
        logger.info("%s: these are no translations, so their alignment is not checked.", pairs.origin)
        return
    filled = set(_filled_rows(pairs))
    # A row with one side stays in its place, since it may be what shifted the others.
    rows = [
        row for row, text in enumerate(pairs["source"]) if row in filled or text or pairs["targets"][row][0]
    ]
    some = pairs.select(rows)
    sources, targets = (
        [folded_words(text) or [""] for text in side] for side in (some["source"], first_targets(some))
    )
    matches = match_pairs(sources, targets, usable_cores()) if len(filled) >= _FEWEST_PAIRS else None
    if matches is None:
        logger.info("%s: the pairs are too few or too loose to tell misaligned ones.", pairs.origin)
        return
    for offset, group in groupby(range(len(rows)), matches.offsets.tolist().__getitem__):
        run = np.fromiter(group, np.int64)
        first, last, unit = some.lines[run[0]], some.lines[run[-1]], pairs.unit
        for at in run[matches.is_mismatched[run]].tolist():
            if offset and at == run[0]:
                where = f"{abs(offset)} {unit}{'s' * (abs(offset) > 1)} {'below' if offset > 0 else 'above'}"
                message = (
                    f"a shift starts here: up to {unit} {last}, each source's translation is {where} it."
                )
                yield Finding(rows[at], "misaligned", message)
            elif offset:
                yield Finding(rows[at], "misaligned", f"it is in the shift that starts at {unit} {first}.")
            elif (
                rows[at] in filled
                and sources[at] != targets[at]
                and any(map(is_word, sources[at] + targets[at]))
            ):
                yield Finding(rows[at], "misaligned", "the target does not seem to translate the source.")
