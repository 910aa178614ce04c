"""Deciding from training pairs whether a model translates, and learning its profile."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
import regex

from seqsmith.core.ahead import taken_over
from seqsmith.core.notices import logger
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.pairs import first_targets, kind_of
from seqsmith.tasks.seq2seq.text.habits import line_habits, number_habits, source_habits, target_habits
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile, folded_words
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.text.normal_form import NormalForm
from seqsmith.text.scripts import fold_case, is_unspaced, written_without_spaces

_COUNTED_PAIRS, _MEASURED_PAIRS = 60_000, 2000
_ALIGNED_CHARACTERS, _ALIGNED_A_SECOND = (150_000, 2_500_000), 5000  # of the sources; a second of budget
_MOST_WORDS, _MOST_GRAPHEMES = 60, 160  # in a text that is aligned, with spaces and without
_FEWEST_TO_TEACH = 5000  # pairs, from which a trained network that knows no stand-ins can learn them
_TRANSLATIONS = 4  # of each word in the lexicon
_KEPT_BY_REWRITING = 0.6  # the share of a target's words that its source has too
# Keyboards without the Amharic or the Devanagari stop give colons, wordspaces or a bar for it.
_ENDS_AS_PROSE = regex.compile(rf"(?r)(?:{TERMINAL}|[:፡|])[^\w]*\Z")
_WIDE = regex.compile(r"\p{ea=W}")
_CODE = re.compile(r"[][(){}=_$<>|\\]")
_HANDLING = {
    "split": "lines are split into sentences",
    "protect": "numbers, tags and new names are carried over",
    "recase": "case follows the input",
}


class AlignedPair(NamedTuple):
    source: str
    target: str
    links: list[tuple[int, int]]  # between their `folded_words`


class Study(NamedTuple):
    profile: Profile
    handling: TextHandling  # complete
    pairs: list[AlignedPair]  # some of the training pairs, to make lessons of


def study(
    train: Dataset, given: TextHandling, seconds: float | None, initial: Profile | None = None
) -> Study:
    """Learn how the training text is written, and say what follows. A short budget aligns fewer pairs."""
    translates = is_translation(train) if initial is None else initial.translates
    kind = "translation" if translates else "no translation"
    if translates and initial is None and _keeps_most_words(train):
        # Mending case, stops, spelling or numbers is such a model's own work, and it can copy the rest.
        kind, usual = "rewriting in one language", TextHandling(protect=False, recase=False)
        given = usual.model_copy(update=given.model_dump(exclude_none=True))
    handling = given.completed(translates)
    chosen = [what for name, what in _HANDLING.items() if getattr(handling, name)]
    logger.info("Text:     %s, so %s", kind, "; ".join(chosen) or "each input is read whole and as it is")

    some, profile, pairs = spaced(train, _COUNTED_PAIRS), Profile(), list[AlignedPair]()
    if chosen:
        aligned = int(np.clip(_ALIGNED_A_SECOND * (seconds or math.inf), *_ALIGNED_CHARACTERS))
        profile, pairs = _learn_profile(some, aligned)
    if "targets" in some.originals:
        as_written = (targets[0] for targets in spaced(some, 10_000).original("targets"))
        profile = profile.updated(normal_form=NormalForm.learn(as_written))
    if initial is None:
        return Study(profile, handling, pairs)
    can_be_taught = initial.taught or len(train) >= _FEWEST_TO_TEACH
    return Study(_merged(profile, initial), handling, pairs if can_be_taught else [])


def is_translation(train: Dataset) -> bool:
    """Whether targets render their sources piece by piece: both are prose, of lengths that go together."""
    if kind_of(train) != "pairs" or train.info.get("source_columns", 1) > 1:
        return False
    some = spaced(train, _MEASURED_PAIRS)
    sources, targets = list(some["source"]), list(first_targets(some))
    if not (_is_prose(sources) and _is_prose(targets)):
        return False
    is_formal = _finished(sources) > 0.6 and _finished(targets) < 0.1 and not written_without_spaces(targets)
    return not is_formal and _lengths_go_together(sources, targets)  # SQL is formal


def _length(text: str) -> float:
    """In letters of an alphabet. A wide character, as of Chinese or Korean, holds two or three."""
    return len(text) + 1.5 * len(_WIDE.findall(text))


def _is_prose(texts: Sequence[str]) -> bool:
    """Whether they are runs of words, and not single words, phones, digits or code."""
    text = " ".join(one[:1000] for one in texts)
    if written_without_spaces(texts):
        return len(text) >= 7 * len(texts)
    words = LETTERS.findall(text)
    letters = "".join(words)
    are_words = len(words) >= 2 * len(texts) and _length(letters) >= 2.5 * len(words)
    return are_words and len(letters) > 0.55 * len(text) and len(_CODE.findall(text)) < 0.05 * len(text)


def _finished(texts: Sequence[str]) -> float:
    return fmean(_ENDS_AS_PROSE.search(text) is not None for text in texts)


def _lengths_go_together(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """A summary is far shorter than its source, and the length of a reply has little to do with it."""
    source, target = (np.log1p(list(map(_length, side))) for side in (sources, targets))
    low, usual, high = np.quantile(target - source, [0.25, 0.5, 0.75])
    lengths_vary = len(sources) >= 50 and min(source.std(), target.std()) > 0.2
    if lengths_vary and np.corrcoef(source, target)[0, 1] < 0.3:
        return False
    return bool(abs(usual) < np.log(2.2) and high - low < 0.6)


def _keeps_most_words(train: Dataset) -> bool:
    """True of correcting, punctuating, normalising and simplifying."""
    some = spaced(train, _MEASURED_PAIRS // 4)
    shares = []
    for source, target in zip(some["source"], first_targets(some), strict=True):
        own = set(folded_words(source))
        if words := [word for word in folded_words(target) if word[:1].isalpha()]:
            shares.append(fmean(word in own for word in words))
    return bool(shares) and median(shares) >= _KEPT_BY_REWRITING


def _learn_profile(pairs: Dataset, aligned: int) -> tuple[Profile, list[AlignedPair]]:
    """The profile, and pairs of about `aligned` characters with their word alignment."""
    sources, targets = list(pairs["source"]), list(first_targets(pairs))
    step = 1 + sum(map(len, sources)) // aligned

    def key() -> bytes:
        return hashlib.sha256(json.dumps([sources, targets, step]).encode()).digest()

    def learn() -> bytes:
        profile, aligned_pairs = _count_and_align(sources, targets, spaced(pairs, _MEASURED_PAIRS), step)
        return json.dumps([profile.model_dump(), aligned_pairs]).encode()

    fields, rows = json.loads(taken_over(key, learn))
    return Profile(**fields), [
        AlignedPair(source, target, list(map(tuple, links))) for source, target, links in rows
    ]


def _count_and_align(
    sources: Sequence[str], targets: Sequence[str], measured: Dataset, step: int
) -> tuple[Profile, list[AlignedPair]]:
    profile = Profile(translates=True, **source_habits(sources, targets), **target_habits(targets))
    aligned_pairs, lexicon = _align(sources[::step], targets[::step])
    learned = profile.updated(
        lexicon=lexicon,
        glosses=_glosses(aligned_pairs, profile),
        **number_habits(sources[::step], targets[::step], profile),
        **line_habits(measured["source"], first_targets(measured), profile),
    )
    return learned, aligned_pairs


def _merged(new: Profile, old: Profile) -> Profile:
    """For a fine-tuned model, which still knows what its first training taught it."""
    lists = ("abbreviations", "openers", "target_capitals")
    # A few new pairs say less about the language than the first training did.
    language = ("casing", "target_casing", "capitalises_nouns", "seldom_before_nouns")
    better = old if len(old.words) > len(new.words) else new
    return new.updated(
        taught=old.taught,
        # A model of release 0.1 lists few of the words that it knows, and the others are no names.
        copies_names=old.copies_names and better.copies_names,
        alphabet="".join(sorted({*new.alphabet, *old.alphabet})),
        words=dict(Counter(old.words) | Counter(new.words)),
        lexicon=old.lexicon | new.lexicon,
        glosses={word: one for word, one in old.glosses.items() if word not in new.words} | new.glosses,
        separators=old.separators | new.separators,
        longest=max(old.longest, new.longest),
        **{name: sorted({*getattr(old, name), *getattr(new, name)}) for name in lists},
        **{name: getattr(better, name) for name in language},
    )


def _align(
    sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[AlignedPair], dict[str, dict[str, float]]]:
    """The pairs that are short enough, with their links; and the lexicon."""
    from seqsmith.statistical.alignment.bitext import Bitext  # Numba is slow to import
    from seqsmith.statistical.alignment.model import list_translations, train_aligner
    from seqsmith.statistical.alignment.settings import AlignmentSettings

    split = zip(sources, targets, map(folded_words, sources), map(folded_words, targets), strict=True)
    most = [_MOST_GRAPHEMES if written_without_spaces(side) else _MOST_WORDS for side in (sources, targets)]
    kept = [row for row in split if 0 < len(row[2]) <= most[0] and 0 < len(row[3]) <= most[1]]
    if not kept:
        return [], {}
    ids: tuple[dict[str, int], dict[str, int]] = ({}, {})
    source, target = (
        Sequences.pack([own.setdefault(word, len(own)) for word in row[2 + side]] for row in kept)
        for side, own in enumerate(ids)
    )
    settings = AlignmentSettings(iterations=2, ibm1_iterations=2, lowercase=False)
    aligner, links = train_aligner(
        Bitext((source, target), (list(ids[0]), list(ids[1]))), settings, threads=1
    )
    lexicon: dict[str, dict[str, float]] = {}
    for entry in list_translations(aligner, 0.05):
        if entry.links > 1.5 and len(lexicon.setdefault(entry.source, {})) < _TRANSLATIONS:
            lexicon[entry.source][entry.target] = round(math.sqrt(entry.forward * entry.reverse), 2)
    return [AlignedPair(*row[:2], own) for row, own in zip(kept, links, strict=True)], lexicon


def _glosses(pairs: Sequence[AlignedPair], profile: Profile) -> dict[str, str]:
    """The words that mostly get one translation, the commonest first, as both are usually written."""
    counts, linked = Counter[tuple[str, ...]](), Counter[str]()
    for source, target, links in pairs:
        sources, targets = folded_words(source), folded_words(target)
        by_word: dict[int, list[int]] = {}
        for index, other in links:
            by_word.setdefault(index, []).append(other)
        counts.update((sources[index], *targets[own[0] : own[-1] + 1]) for index, own in by_word.items())
        linked.update(sources[index] for index in by_word)
    written = Counter(word for pair in pairs for word in pair.target.rstrip(".").split()[1:])
    spellings = {fold_case(word): word for word, _ in reversed(written.most_common()) if word.isalpha()}
    glosses: dict[str, str] = {}
    for (word, *translation), count in counts.most_common():
        usual = profile.usual_form(word) if count > max(1, linked[word] / 4) and len(word) > 2 else None
        if usual and all(part in spellings or is_unspaced(part[0]) for part in translation):
            joint = "" if is_unspaced(translation[0][0]) and translation[0] not in spellings else " "
            glosses.setdefault(usual, joint.join(spellings.get(part, part) for part in translation))
    return glosses
