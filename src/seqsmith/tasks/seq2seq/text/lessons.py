"""Pairs derived from the training data, which teach a network stand-ins and inputs of a few words."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import regex

from seqsmith.tasks.seq2seq.text.habits import usual_stop
from seqsmith.tasks.seq2seq.text.learning import AlignedPair
from seqsmith.tasks.seq2seq.text.masking import STAND_INS_BY_KIND, Masker
from seqsmith.tasks.seq2seq.text.profile import (
    NUMBER_STAND_INS,
    STAND_INS,
    Profile,
    folded_words,
)
from seqsmith.tasks.seq2seq.text.spans import find_spans
from seqsmith.text.scripts import UNSPACED, Casing, CasingRules, is_unspaced, is_word, word_offsets

Pair = tuple[str, str]
Range = tuple[int, int]  # of characters

# Each as a share of the training pairs, and as a count that is enough however many there are.
_REAL_SPANS, _MADE_UP_SPANS, _WORDS, _PHRASES = (0.25, 8000), (0.08, 3000), (0.08, 2500), (0.03, 1000)
_LONGEST_PHRASE = 3  # words
_JOINED = regex.compile(rf"[\p{{L}}--{UNSPACED}]{{2}}|\d\d", regex.V1)  # two characters of one word or number
_WORD_FORMS, _NUMBER_FORMS = (
    ("*", "*", "{} *"),
    ("* {}", "*"),
)  # where a stand-in * is put, beside a phrase {}


def make_lessons(
    pairs: Sequence[AlignedPair], profile: Profile, training_pairs: int, seed: int
) -> list[Pair]:
    """Sentences with spans masked on both sides, as in OpusTrainer; and words and phrases on their own."""
    if not pairs:
        return []
    draw = random.Random(seed)
    pairs = draw.sample(pairs, len(pairs))

    def count(limits: tuple[float, int]) -> int:
        return min(round(limits[0] * training_pairs), limits[1])

    real = list(islice(_real_spans(pairs, profile, draw), count(_REAL_SPANS)))
    made_up = islice(_made_up_spans(pairs, profile, draw), max(0, count(_MADE_UP_SPANS) - len(real) // 2))
    short = [
        *islice(profile.glosses.items(), count(_WORDS)),
        *islice(_phrases(pairs[::-1], profile, draw), count(_PHRASES)),
    ]
    # A short input reaches the model with the capital and the full stop of a sentence.
    targets = [pair.target for pair in pairs[:1000]]
    capitalise = 2 * sum(text[0].isupper() for text in targets) > len(targets)
    source_form = _as_sentence(profile.casing, profile.capitalises_sentences, profile.full_stop)
    target_form = _as_sentence(
        profile.target_casing, capitalise, profile.full_stop and usual_stop(targets, 0.5)
    )
    lessons = [*real, *made_up, *((source_form(source), target_form(target)) for source, target in short)]
    unseen = set(STAND_INS).difference(*(source for source, _ in lessons))  # as with very few pairs
    return [*lessons, *((one, one) for one in sorted(unseen))] if lessons else []


def _as_sentence(rules: CasingRules, capitalise: bool, stop: str) -> Callable[[str], str]:
    return lambda text: (Casing(rules).capitalise(text) if capitalise else text) + stop


def _real_spans(pairs: Sequence[AlignedPair], profile: Profile, draw: random.Random) -> Iterator[Pair]:
    """The pairs whose spans all stand in their target. Stand-ins are drawn, so that all are learned."""
    masker = Masker(profile, recase=False, protect=True, has_stand_ins=True)
    for source, target, _ in pairs:
        stand_ins = {kind: _rotated(own, draw.randrange(len(own))) for kind, own in STAND_INS_BY_KIND.items()}
        sentence = masker.mask(source, 0, len(source), find_spans(source, profile), stand_ins)
        for marker, mark in sentence.slots:
            if (start := _find_word(mark.span.text, target)) < 0:
                break
            target = target[:start] + marker + target[start + len(mark.span.text) :]
        else:
            if sentence.slots and not sentence.marks:
                yield sentence.text, target


def _rotated(text: str, by: int) -> str:
    return text[by:] + text[:by]


def _find_word(word: str, text: str) -> int:
    """Where it first stands whole, or -1."""
    start = text.find(word)
    while start >= 0 and any(at and _JOINED.match(text, at - 1) for at in (start, start + len(word))):
        start = text.find(word, start + 1)
    return start


def _phrase_pair(
    pair: AlignedPair, profile: Profile, draw: random.Random, least: int
) -> tuple[Range, Range] | None:
    """Where a random phrase and its translation are, if the links show that. It ends in a content word."""
    sources, targets = word_offsets(pair.source), word_offsets(pair.target)
    ends = [
        index for index, _ in pair.links if _is_content_word(pair.source[slice(*sources[index])], profile)
    ]
    if not ends:
        return None
    last = draw.choice(ends)
    first = max(0, last + 1 - draw.randint(least, _LONGEST_PHRASE))
    linked = [target for source, target in pair.links if first <= source <= last]
    low, high = min(linked), max(linked)
    if any(low <= target <= high and not first <= source <= last for source, target in pair.links):
        return None  # a word of its translation belongs to another
    in_source, in_target = (sources[first][0], sources[last][1]), (targets[low][0], targets[high][1])
    words = folded_words(f"{pair.source[slice(*in_source)]} {pair.target[slice(*in_target)]}")
    is_clean = all(map(is_word, words)) and any(source == first for source, _ in pair.links)
    return (in_source, in_target) if is_clean else None


def _is_content_word(word: str, profile: Profile) -> bool:
    """A noun if capitals show them, or else a word that is not short."""
    is_long = len(word) > 3 or not word.isascii()
    return is_long and word.isalpha() and (word[0].isupper() or not profile.capitalises_nouns)


def _made_up_spans(pairs: Sequence[AlignedPair], profile: Profile, draw: random.Random) -> Iterator[Pair]:
    """Stand-ins that replace a phrase on both sides, or stand before or after it."""
    for pair in pairs:
        chosen: list[tuple[Range, Range]] = []
        for _ in range(draw.choice((1, 2, 3))):
            new = _phrase_pair(pair, profile, draw, 1)
            if new and not any(_touch(old[side], new[side]) for old in chosen for side in (0, 1)):
                chosen.append(new)
        if chosen:
            forms = [
                draw.choice(_NUMBER_FORMS if one in NUMBER_STAND_INS else _WORD_FORMS).replace("*", one)
                for one in draw.sample(STAND_INS, len(chosen))
            ]
            in_source, in_target = zip(*chosen, strict=True)
            yield _with_forms(pair.source, in_source, forms), _with_forms(pair.target, in_target, forms)


def _touch(one: Range, other: Range) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def _with_forms(text: str, ranges: Sequence[Range], forms: Sequence[str]) -> str:
    """The text with each range put into its form, which gets a space only if the text has some."""
    for (start, end), form in sorted(zip(ranges, forms, strict=True), reverse=True):
        is_tight = is_unspaced(text[start]) and " " not in text[max(0, start - 1) : end + 1]
        text = (
            text[:start] + (form.replace(" ", "") if is_tight else form).format(text[start:end]) + text[end:]
        )
    return text


def _phrases(pairs: Sequence[AlignedPair], profile: Profile, draw: random.Random) -> Iterator[Pair]:
    for pair in pairs:
        if ranges := _phrase_pair(pair, profile, draw, 2):
            yield pair.source[slice(*ranges[0])], pair.target[slice(*ranges[1])]
