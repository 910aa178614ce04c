"""Giving a sentence the case that a model was trained on, and finding the names that it would garble."""

from collections.abc import Iterator, Sequence

import regex
from rapidfuzz.distance import Prefix

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile, Style
from seqsmith.tasks.seq2seq.text.spans import Span, pair_up
from seqsmith.text.scripts import Casing

_SHORTEST_EMPHASIS = 4  # letters; a shorter word in capitals is taken for an acronym
_COMMON = 20  # occurrences, without which a part of three letters is a coincidence
_LONGEST_MINOR_WORD = 3  # a title may leave it without a capital
_TITLE_WORD = regex.compile(r"(?<![\w'’])\p{Ll}[\p{L}\p{M}]*")
_OPENS_SENTENCE = regex.compile(r"(?<=\A[^\w]*|[\p{Sentence_Terminal}:][^\w]+|[\p{Pi}\p{Ps}\"„])")


def case_style(words: Sequence[str], profile: Profile) -> Style | None:
    """How these words depart from the case of the training sources, if they do."""
    if (
        words
        and not words[0].islower()
        and any(len(word) > _LONGEST_MINOR_WORD and word.islower() for word in words)
    ):
        return None
    text = " ".join(words)
    if text.islower():
        if not profile.capitalises_sentences:
            return None
        lost_capital = any(not (profile.usual_form(word) or word).islower() for word in words[1:])
        return "lower" if lost_capital else "uncapitalised"
    if text.isupper():
        is_acronym = len(words) == 1 and (profile.usual_form(text) or text) == text
        return (
            None if is_acronym or len(text) == 1 or all(word in profile.words for word in words) else "upper"
        )
    if all(word[0].isupper() for word in words if len(word) > _LONGEST_MINOR_WORD):
        raised = sum(word.istitle() and (profile.usual_form(word) or "").islower() for word in words[1:])
        if raised > any(word.islower() for word in words):
            return "title"
    return "uncapitalised" if words and words[0].islower() and profile.capitalises_sentences else None


def respellings(
    text: str, offset: int, style: Style | None, profile: Profile, recase: bool, names: bool
) -> Iterator[Span]:
    """Spans for the words of `text` that the model should read in another case, and for its names.

    `text` is blank where there are other spans already, and starts at `offset` in its line.
    """
    casing, name = Casing(profile.casing), None
    hides_names = style in ("upper", "lower")  # then any word that is not known may be one
    for match in LETTERS.finditer(text):
        if style is None and match[0] in profile.words:
            continue
        word, start, end = clean(match[0]), offset + match.start(), offset + match.end()
        opens = bool(_OPENS_SENTENCE.match(text, match.start()))
        usual = profile.usual_form(word)
        is_beside_name = (name is not None and start == name.end + 1) or _precedes_name(
            text, match.end(), profile
        )
        has_reason = (
            opens or profile.capitalises_nouns or style in ("title", "upper", "lower")
        )  # for its capital
        is_marked = not has_reason or (usual is None and is_beside_name)
        if names and (hides_names or not word.islower()) and _is_name(word, usual, is_marked, profile):
            if name is not None and text[name.end - offset : match.start()] in (" ", "-"):
                name.text += text[name.end - offset : match.end()]
                name.end = end
            else:
                yield (name := Span(start, end, "word", match[0]))
            continue
        if not recase:
            continue
        is_emphasis = (
            style is None and word.isupper() and len(word) >= _SHORTEST_EMPHASIS and usual is not None
        )
        if style in ("upper", "lower", "title") or is_emphasis:
            form = usual or _guessed_form(word, profile)
        else:
            form = word if profile.capitalises_sentences else usual or word
        if opens and profile.capitalises_sentences and (style is not None or is_emphasis):
            form = casing.capitalise(form)
        if is_emphasis:  # a pair of empty tags, between which the output is put in capitals
            opening, closing = Span(start, start, "opening", ""), Span(end, end, "closing", "")
            pair_up(opening, closing)
            yield from (opening, Span(start, end, "respelled", form), closing)
        elif form != word:
            yield Span(start, end, "respelled", form)


def _is_name(word: str, usual: str | None, is_marked: bool, profile: Profile) -> bool:
    """`is_marked` says that its capital has no other reason, or that it stands beside a name."""
    if len(word) < 2 or word in profile.words or word.lower() == word.upper():
        return False
    if usual is not None:  # a long word in capitals is stressed, and a short one an acronym
        return is_marked and word.isupper() and len(word) < _SHORTEST_EMPHASIS
    return is_marked or known_relative(word, profile) is None


def _precedes_name(text: str, end: int, profile: Profile) -> bool:
    following = LETTERS.match(text, end + 1) if text[end : end + 1] == " " else None
    word = clean(following[0]) if following else ""
    return word.istitle() and _is_name(word, profile.usual_form(word), False, profile)


def known_relative(word: str, profile: Profile) -> str | None:
    """A known word that this one is a compound or an inflection of, so that the model may understand it."""
    casing = Casing(profile.casing)
    lower = casing.lower(word)
    for form in (casing.capitalise(lower), lower) if profile.capitalises_nouns else (lower,):
        parts = profile.parts.split(form)
        if parts and all(len(part) > 3 or profile.words[part] > _COMMON for part in parts):
            return parts[-1]
        if relative := profile.parts.relative(form):
            stem = Prefix.similarity(form, relative)
            if {form[stem:], relative[stem:]} <= profile.endings:
                return relative
    return None


def _guessed_form(word: str, profile: Profile) -> str:
    casing = Casing(profile.casing)
    is_noun = profile.capitalises_nouns and not (known_relative(word, profile) or "").islower()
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
    word = first[0]
    if style == "title":
        longest_minor = _LONGEST_MINOR_WORD if _TITLE_WORD.search(source) else 0
        output = _TITLE_WORD.sub(
            lambda one: casing.capitalise(one[0]) if len(one[0]) > longest_minor else one[0], output
        )
    if style == "uncapitalised":
        word = word if word in profile.target_capitals or not word.istitle() else casing.decapitalise(word)
    elif (
        (style or not profile.capitalises_sentences)
        and source[:1].isupper()
        and not output[: first.start()].strip('¿¡"“„« ')
    ):
        word = casing.capitalise(word)
    else:
        return output
    return output[: first.start()] + word + output[first.end() :]
