"""Learning a profile from training pairs."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import regex

from seqsmith.core.notices import logger
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets, kind_of
from seqsmith.statistical.alignment.bitext import Bitext
from seqsmith.statistical.alignment.model import list_translations, train_aligner
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.tasks.seq2seq.text.casing import case_style, in_style
from seqsmith.tasks.seq2seq.text.profile import LETTERS, STAND_INS, Profile, folded_words
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL, count_sentences
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.tasks.seq2seq.text.spans import NUMBER, digits_of, find_spans, separators_of
from seqsmith.text.normal_form import NormalForm
from seqsmith.text.scripts import Casing, fold_case, is_unspaced, written_without_spaces

_COUNTED_PAIRS, _MEASURED_PAIRS = 60_000, 2000
_ALIGNED_CHARACTERS, _ALIGNED_A_SECOND = (300_000, 2_500_000), 5000  # of the sources; a second of budget
_LONGEST_ALIGNED = 60  # words
_RARE = 20  # a network needs about this many examples to copy a name faithfully
_COMMON_MARK = 100
_LEAST_EVIDENCE = 10  # examples, to depart from a default
_TRANSLATIONS = 4  # of each word in the lexicon
_FINAL_STOP = regex.compile(rf"(?r)( ?{TERMINAL})[^\w]*\Z")
_FIRST_WORD = regex.compile(
    rf"(?:^|[{TERMINAL}:][^\w\n]* |[\p{{Pi}}\"„])[^\w\n]*({LETTERS.pattern})", regex.V1 | regex.M
)
_INNER_STOP = regex.compile(r"(?<![\w.])(\p{L}{1,6}(?:\.\p{L}{1,3})*)\. +\w")
_WIDE = regex.compile(r"\p{ea=W}")  # one holds as much as two or three letters of an alphabet
_HANDLING = {
    "split": "lines are split into sentences",
    "protect": "numbers, tags and new names are carried over",
    "recase": "case follows the input",
}
_CODE = re.compile(r"[][(){}=_$<>|\\]")


class AlignedPair(NamedTuple):
    source: str
    target: str
    links: list[tuple[int, int]]  # between their `folded_words`


def spaced(data: Dataset, most: int) -> Dataset:
    return data.select(range(0, len(data), -(-len(data) // most)))


def is_translation(train: Dataset) -> bool:
    """Whether targets render their sources piece by piece: both are prose, of lengths that go together."""
    if kind_of(train) != "pairs" or train.info.get("source_columns", 1) > 1:
        return False
    some = spaced(train, _MEASURED_PAIRS)
    sides = list(some["source"]), list(first_targets(some))
    if not all(map(_is_prose, sides)):
        return False
    source, target = (
        np.log([1 + len(text) + 1.5 * len(_WIDE.findall(text)) for text in side]) for side in sides
    )
    low, usual, high = np.quantile(target - source, [0.25, 0.5, 0.75])
    stops = [np.mean([_FINAL_STOP.search(text) is not None for text in side]) for side in sides]
    is_formal = stops[0] > 0.6 and stops[1] < 0.1 and not written_without_spaces(sides[1])  # such as SQL
    return bool(abs(usual) < np.log(2.2) and high - low < 0.6 and not is_formal)


def _is_prose(texts: Sequence[str]) -> bool:
    text = " ".join(one[:1000] for one in texts)
    if written_without_spaces(texts):
        return len(text) >= 7 * len(texts)
    words = LETTERS.findall(text)
    letters = sum(map(len, words))
    are_words = len(words) >= 2 * len(texts) and letters >= 2.5 * len(words)  # and no single words, or phones
    return are_words and letters > 0.55 * len(text) and len(_CODE.findall(text)) < 0.05 * len(text)


class Study(NamedTuple):
    profile: Profile
    handling: TextHandling  # complete
    pairs: list[AlignedPair]  # some of the training pairs, if they are translations


def study(
    train: Dataset, given: TextHandling, seconds: float | None, initial: Profile | None = None
) -> Study:
    """Learn how the training text is written, and say what follows. A short budget aligns fewer pairs."""
    translates = is_translation(train) if initial is None else initial.translates
    handling = given.completed(translates)
    chosen = [what for name, what in _HANDLING.items() if getattr(handling, name)]
    aligned = int(np.clip(_ALIGNED_A_SECOND * (seconds or math.inf), *_ALIGNED_CHARACTERS))
    profile, pairs = _learn_profile(train, bool(chosen), aligned)
    kind = "translation" if translates else "no translation"
    logger.info("Text:     %s, so %s", kind, "; ".join(chosen) or "each input is read whole and as it is")
    return Study(profile if initial is None else _merged(profile, initial), handling, pairs)


def _learn_profile(train: Dataset, translates: bool, aligned: int) -> tuple[Profile, list[AlignedPair]]:
    """The profile and, for translation, pairs of about `aligned` characters with their word alignment."""
    some = spaced(train, _COUNTED_PAIRS)
    as_written = (targets[0] for targets in spaced(some, 10_000).original("targets"))
    facts: dict[str, Any] = (
        {"normal_form": NormalForm.learn(as_written)} if "targets" in some.originals else {}
    )
    if not translates:
        return Profile(**facts), []
    sources, targets = list(some["source"]), list(first_targets(some))
    facts |= _target_habits(targets) | _source_habits(sources, targets)
    profile = Profile(translates=True, **facts)
    measured = spaced(some, _MEASURED_PAIRS)
    step = 1 + sum(map(len, sources)) // aligned
    facts |= _numbers(sources[::step], targets[::step], profile) | _line_habits(
        measured["source"], first_targets(measured), profile
    )
    pairs, lexicon = _align(sources[::step], targets[::step])
    return Profile(translates=True, lexicon=lexicon, glosses=_glosses(pairs, profile), **facts), pairs


def _merged(new: Profile, old: Profile) -> Profile:
    """For a fine-tuned model, which still knows the words of its first training."""
    alphabet = "".join(sorted({*new.alphabet, *old.alphabet}))
    both = {"alphabet": alphabet, "words": old.words | new.words, "lexicon": old.lexicon | new.lexicon}
    return Profile(**(dict(new) | both | {"taught": old.taught}))


def _word_counts(texts: Sequence[str], words: Iterable[str]) -> tuple[Counter[str], Counter[str]]:
    """How often each word occurs, and how often it opens a sentence."""
    return Counter(words), Counter(_FIRST_WORD.findall("\n".join(texts)))


def _target_habits(targets: Sequence[str]) -> dict[str, Any]:
    some = targets[:: -(-len(targets) // 10_000)]
    counts, first = _word_counts(some, LETTERS.findall("\n".join(some)))
    inner = counts - first
    capitals = [
        word for word, count in inner.items() if word[0].isupper() and count > max(1, inner[word.lower()])
    ]
    return {"target_casing": Casing.learn(some).rules, "target_capitals": sorted(capitals)}


def _source_habits(sources: Sequence[str], targets: Sequence[str]) -> dict[str, Any]:
    by_pair = list(map(LETTERS.findall, sources))
    counts, first = _word_counts(sources, chain.from_iterable(by_pair))
    rare = {word for word, count in counts.items() if count < _RARE and word[0].isupper() and len(word) > 1}
    rare = {word for word in rare if counts[word] > first[word] or word.lower() not in counts}
    copied = Counter(
        word
        for words, target in zip(by_pair, targets, strict=True)
        for word in words
        if word in rare and word in target
    )
    names = {word for word, count in copied.items() if count >= 0.75 * counts[word]}
    inner = counts - first
    characters = Counter("".join(sources))
    habits = {
        "casing": Casing.learn(sources).rules,
        "alphabet": "".join(
            sorted(
                one
                for one, count in characters.items()
                if _is_learnable(one, count, len(sources)) and one not in STAND_INS
            )
        ),
        "capitalises_sentences": 2 * sum(count for word, count in first.items() if word[0].isupper())
        > first.total(),
        "capitalises_nouns": sum(word[0].isupper() and word not in names for word in inner)
        > 0.4 * len(inner),
    }
    # Of the new words with a capital, many must be copied. Otherwise the targets transliterate.
    # Where nouns have capitals too, few of those words are names.
    new = [word for word in rare if counts[word] == 1]
    least = (0.02 if habits["capitalises_nouns"] else 0.3) * len(new)
    copies = _share_script(sources, targets) and (
        len(new) < _LEAST_EVIDENCE or len(names.intersection(new)) >= least
    )
    words = {
        word: 1 + inner[word]
        for word, count in counts.items()
        if count > 1 and not (copies and word in names)
    }
    openers = [word for word, count in first.most_common(1000) if word.istitle() and count > 4]
    habits["openers"] = [
        word for word in openers if inner[word] <= first[word] / 10 and counts[word.lower()] > inner[word]
    ]
    ordinals, last_numbers = (
        len(re.findall(rf"\b\d\d?\.{after}", "\n".join(sources))) for after in (" ", "\n")
    )
    habits["has_ordinals"] = last_numbers < _LEAST_EVIDENCE + 3 * ordinals
    stopped = Counter(fold_case(word) for word in _INNER_STOP.findall("\n".join(sources)))
    folded = Counter[str]()
    for word in (word for word in counts if len(word) <= 6 and fold_case(word) in stopped):
        folded[fold_case(word)] += counts[word]
    abbreviations = [word for word, count in stopped.items() if count > 1 and count >= 0.8 * folded[word]]
    return habits | {"words": words, "copies_names": copies, "abbreviations": sorted(abbreviations)}


def _is_learnable(character: str, count: int, lines: int) -> bool:
    """A symbol, a punctuation mark or an odd space needs some examples before a model writes it reliably."""
    kind = unicodedata.category(character)[0]
    return kind in "LMN" or count >= (lines / 20 if character.isspace() else min(_COMMON_MARK, lines / 50))


def _share_script(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether most letters of the sources also occur in the targets."""
    letters, known = (
        Counter(filter(str.isalpha, "".join(sources[:200]))),
        set("".join(targets[:_MEASURED_PAIRS])),
    )
    return 2 * sum(count for letter, count in letters.items() if letter in known) > letters.total()


def _numbers(sources: Sequence[str], targets: Sequence[str], profile: Profile) -> dict[str, Any]:
    """Which spans the targets keep, and how they write numbers."""
    seen, kept, numbers = Counter[str](), Counter[str](), Counter[bool]()
    separators, zeros = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for source, target in zip(sources, targets, strict=True):
        for span in find_spans(source, profile):
            if span.is_address:
                continue
            if not (number := NUMBER.search(span.text)) or span.kind != "number" or span.text[0] == "%":
                seen[span.text] += 1
                kept[span.text] += span.text in target
                continue
            twin = next(
                (one for one in NUMBER.findall(target) if digits_of(one) == digits_of(number[0])), None
            )
            seen[number[0]] += 1
            kept[number[0]] += twin is not None
            numbers[twin is not None] += len(number[0]) > 1  # single digits are often spelled out
            if twin is not None:
                zeros[_zero(number[0]), _zero(twin)] += 1
                if len(keys := separators_of(number[0])) == len(written := separators_of(twin)):
                    separators.update(zip(keys, (key[0] for key in written), strict=True))
    usual = dict(pair for pair, count in reversed(separators.most_common()) if count > 1)
    if usual.get(",") == "." or usual.get(".000") == ",":
        usual = {",": ".", ".000": ","} | usual
    elif usual.get(".") == "," or usual.get(",000") == ".":
        usual = {".": ",", ",000": "."} | usual
    source_zero, zero = max(zeros, key=zeros.__getitem__, default=("0", "0"))
    return {
        "copies_numbers": numbers.total() < _LEAST_EVIDENCE or numbers[True] >= numbers[False],
        "rewritten": sorted(text for text, count in seen.items() if count > 2 and 2 * kept[text] < count),
        "separators": {key: one for key, one in usual.items() if key[0] != one},
        "digits": "" if zero == source_zero else "".join(chr(ord(zero) + digit) for digit in range(10)),
    }


def _zero(number: str) -> str:
    return chr(ord(number[0]) - int(number[0]))


def usual_stop(texts: Sequence[str], share: float) -> str:
    """The mark that ends most of the texts, if more than this share end in one."""
    stops = Counter(found[1] for text in texts if (found := _FINAL_STOP.search(text)))
    return stops.most_common(1)[0][0] if stops.total() > share * len(texts) else ""


def _line_habits(sources: Sequence[str], targets: Sequence[str], profile: Profile) -> dict[str, Any]:
    """How long the sources are, how they end, and which of their styles the targets do not take up."""
    styled, followed, stop = Counter[str](), Counter[str](), usual_stop(sources, 0.7)
    for source, target in zip(sources, targets, strict=True):
        if style := case_style(LETTERS.findall(source), profile):
            styled[style] += 1
            followed[style] += in_style(target, style, source, profile) == target
        if not _FINAL_STOP.search(source):
            styled["unfinished"] += 1
            followed["unfinished"] += not _FINAL_STOP.search(target)
    common = [style for style, count in styled.items() if count >= max(_LEAST_EVIDENCE, len(sources) / 50)]
    usual, longest = np.quantile(list(map(len, sources)), [0.9, 1])
    # Where no mark ends a sentence, as in Thai, length alone shows that a line holds several.
    is_unmarked = 2 * styled["unfinished"] > len(sources) and written_without_spaces(sources)
    return {
        "full_stop": stop if stop.strip() not in ("?", "!") else "",
        "unfollowed": sorted(style for style in common if 2 * followed[style] < styled[style]),
        "sentences": max(1, int(np.quantile([count_sentences(text, profile) for text in sources], 0.6))),
        "usual_length": max(60, int(usual)),
        "longest": max(60, int(usual * 1.3)) if is_unmarked else max(250, int(longest * 1.4)),
    }


def _align(
    sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[AlignedPair], dict[str, dict[str, float]]]:
    """The pairs that are short enough, with their links; and the lexicon."""
    split = zip(sources, targets, map(folded_words, sources), map(folded_words, targets), strict=True)
    kept = [row for row in split if all(0 < len(words) <= _LONGEST_ALIGNED for words in row[2:])]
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
