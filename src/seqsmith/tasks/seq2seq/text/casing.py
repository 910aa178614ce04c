"""Giving a sentence the case that a model was trained on, and its translation the case that it had."""

from collections.abc import Iterator, Sequence

import regex

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile, Style
from seqsmith.tasks.seq2seq.text.spans import Span, pair_up
from seqsmith.text.scripts import Casing

SHORTEST_EMPHASIS = 4  # letters; a shorter word in capitals is taken for an acronym
LONGEST_MINOR_WORD = 3  # a title may leave it without a capital
_SMALL_WORD = regex.compile(r"(?<![\w'’])\p{Ll}[\p{L}\p{M}]*")
_MAY_BE_CAPITALS = regex.compile(r"\p{Uppercase}(?!\p{Ll})")
_OPENS_SENTENCE = regex.compile(r"(?<=\A[^\w]*|[\p{Sentence_Terminal}:][^\w]+|[\p{Pi}\p{Ps}\"„])")


def opens_sentence(text: str, at: int) -> bool:
    """Whether any word could have a capital here: at the start, after a colon, or in quotation marks."""
    return _OPENS_SENTENCE.match(text, at) is not None


def case_style(words: Sequence[str], profile: Profile) -> Style | None:
    """How these words depart from the case of the training sources, if they do."""
    if not words:
        return None
    text = " ".join(words)
    if text.isupper():
        is_acronym = len(words) == 1 and (profile.usual_form(text) or text) == text
        is_usual = is_acronym or len(text) == 1 or all(word in profile.words for word in words)
        return None if is_usual else "upper"
    if _is_title(words, profile):
        return "title"
    if not (words[0].islower() and profile.capitalises_sentences):
        return None
    lost_capital = text.islower() and any(not (profile.usual_form(one) or one).islower() for one in words[1:])
    return "lower" if lost_capital else "uncapitalised"


def _is_title(words: Sequence[str], profile: Profile) -> bool:
    """Every long word has a capital, and enough usually have none to outweigh the short ones that lack it."""
    if not all(word[0].isupper() for word in words if len(word) > LONGEST_MINOR_WORD):
        return False
    raised = sum(len(word) > 1 and profile.has_unusual_capital(word) for word in words[1:])
    small = sum(word.islower() for word in words)
    return raised >= (max(2, small - 1) if small else 1)


def respellings(text: str, offset: int, style: Style | None, profile: Profile) -> Iterator[Span]:
    """Spans for the words of `text` that the model should read in another case.

    `text` is blank where there are other spans already, and starts at `offset` in its line.
    """
    if style is None and profile.capitalises_sentences and not _MAY_BE_CAPITALS.search(text):
        return
    for match in LETTERS.finditer(text):
        may_differ = match[0].isupper() or not profile.capitalises_sentences
        if style is None and (not may_differ or match[0] in profile.words):
            continue
        if (
            style == "title"
            and match[0].isupper()
            and (len(match[0]) > 1 or text.startswith(".", match.end()))
        ):
            continue  # an acronym
        word, start, end = clean(match[0]), offset + match.start(), offset + match.end()
        usual = profile.usual_form(word)
        is_stressed = (
            style is None and word.isupper() and len(word) >= SHORTEST_EMPHASIS and usual is not None
        )
        if style in ("upper", "lower", "title") or is_stressed:
            form = usual or _guessed_form(word, profile)
        else:
            form = word if profile.capitalises_sentences else usual or word
        if (style or is_stressed) and profile.capitalises_sentences and opens_sentence(text, match.start()):
            form = Casing(profile.casing).capitalise(form)
        if is_stressed:  # a pair of empty tags, between which the output is put in capitals
            opening, closing = Span(start, start, "opening", ""), Span(end, end, "closing", "")
            pair_up(opening, closing)
            yield from (opening, Span(start, end, "respelled", form), closing)
        elif form != word:
            yield Span(start, end, "respelled", form)


def _guessed_form(word: str, profile: Profile) -> str:
    casing, relative = Casing(profile.casing), profile.relatives.of(word)
    is_noun = profile.capitalises_nouns and not (relative and relative.word.islower())
    return casing.capitalise(casing.lower(word)) if is_noun else casing.lower(word)


def in_style(output: str, style: Style | None, source: str, profile: Profile) -> str:
    """The output in the case of its `source`, as the user wrote that."""
    casing, first = Casing(profile.target_casing), LETTERS.search(output)
    if style in profile.unfollowed or first is None:
        return output
    if style == "upper":
        return casing.upper(output)
    if style == "lower":
        return casing.lower(output)
    before, word, after = output[: first.start()], first[0], output[first.end() :]
    if style == "uncapitalised":
        keeps_capital = word in profile.target_capitals or not word.istitle() or any(map(str.isalnum, before))
        return output if keeps_capital else before + casing.decapitalise(word) + after
    # A model that was trained on lower case writes no first capital.
    needs_capital = (style or not profile.capitalises_sentences) and source.lstrip('¿¡"“„«(')[:1].isupper()
    if needs_capital and not before.strip('¿¡"“„«( '):
        output = before + casing.capitalise(word) + after
    if style == "title":
        minor = LONGEST_MINOR_WORD if _SMALL_WORD.search(source) else 0
        return _SMALL_WORD.sub(lambda one: casing.capitalise(one[0]) if one[0][minor:] else one[0], output)
    return output
