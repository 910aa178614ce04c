"""Finding the names in a sentence that a model would garble, or take for ordinary words."""

from dataclasses import dataclass

import regex

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.casing import SHORTEST_EMPHASIS, opens_sentence
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile, Style
from seqsmith.text.scripts import Offsets

_LONGEST_TITLE = 4  # letters, as in Herr, Frau and Prof
_LONGEST_SURNAME = 11  # a longer word that is made of known ones is a compound
_LONGEST_GAP = 9  # characters between two parts of a name, with particles
_WORD_BEFORE = regex.compile(r"(?<=(?<!\w)(\w+)(\.? |-))")
# What belongs to the name that it precedes: initials, the O' of O'Brien, and the al- of al-Masri.
_PREFIX = regex.compile(r"(?<=(?<![\w.])((?:\p{Lu}\. ?){1,3}|O['’]|(?<=\w )\p{Lu}['’]|[AaEe]l-))")
_PARTICLES = regex.compile(r" (\p{Ll}{1,3})(?: \p{Ll}{1,3})? ")


def is_ordinary(word: str, profile: Profile) -> bool:
    """Whether a model reads the word as it is in any sentence with the usual case and with no name."""
    if word in profile.words or (word.islower() and word.isalpha()):
        return True
    if "-" in word:
        return all(is_ordinary(part, profile) for part in word.split("-"))
    is_compound = (
        profile.capitalises_nouns and len(word) > _LONGEST_SURNAME and word.istitle() and word.isalpha()
    )
    return is_compound and profile.usual_form(word) is None and profile.relatives.of(word) is not None


def find_names(text: str, style: Style | None, profile: Profile) -> Offsets:
    """Where they are, each with all its parts. `style` is that of the text's case."""
    finder, names = _Finder(text, style, profile), Offsets()
    for word in LETTERS.finditer(text):
        if style != "lower" and word[0].islower():
            continue
        start, end = word.span()
        if names and start - names[-1][1] <= _LONGEST_GAP and finder.continues(names[-1], word):
            names[-1] = names[-1][0], end
        elif word[0] not in profile.words and finder.is_name(word):
            prefix = _PREFIX.match(text, start)
            start = prefix.start(1) if prefix else start
            if names and not text[names[-1][1] : start].strip():
                start = min(start, names.pop()[0])
            names.append((start, end))
    return names


def may_be_misread(text: str, start: int, end: int, profile: Profile) -> bool:
    """Whether a model that copies new words might still take this name for a form of a known word.

    A single word after an article is left to it, since that may be a rare noun that it knows.
    """
    words = LETTERS.findall(clean(text[start:end]))
    may_be_noun = profile.capitalises_nouns and len(words) == 1
    if may_be_noun and not (_is_bare(text, start, profile) or _follows_title(text, start, profile)):
        return False
    return any(map(profile.relatives.resembles_known, words))


@dataclass(frozen=True)
class _Finder:
    text: str
    style: Style | None
    profile: Profile

    def is_name(self, match: regex.Match[str], follows_name: bool = False) -> bool:
        word, start, profile = clean(match[0]), match.start(), self.profile
        if len(word) < 2 or word in profile.words or word.lower() == word.upper():
            return False
        shows_case, opens = self.style in (None, "uncapitalised"), opens_sentence(self.text, start)
        stands_out = shows_case and not (
            opens or profile.capitalises_nouns
        )  # nothing else explains a capital
        is_beside_name = follows_name or self._precedes_name(match.end())

        if profile.usual_form(word) is not None:  # it is known in another case
            if word.isupper():  # a short one is an acronym, and a long one is stressed
                return stands_out and len(word) < SHORTEST_EMPHASIS
            return shows_case and not opens and (is_beside_name or _follows_title(self.text, start, profile))
        if stands_out or is_beside_name or (relative := profile.relatives.of(word)) is None:
            return True
        if not (shows_case and profile.capitalises_nouns) or len(word) > _LONGEST_SURNAME:
            return False
        # Müller and Steinbach could be nouns, but most nouns follow an article or an adjective.
        is_bare = not relative.is_likely and _is_bare(self.text, start, profile)
        return is_bare or _follows_title(self.text, start, profile)

    def continues(self, name: tuple[int, int], word: regex.Match[str]) -> bool:
        """Whether the word is a further part of the name before it."""
        written, gap = self.text[name[0] : name[1]], self.text[name[1] : word.start()]
        if gap == ". ":  # which ended no sentence, so it follows a title such as Dr
            return len(written) <= _LONGEST_TITLE and word[0].istitle()
        if gap == " " and word[0].istitle() and self.profile.capitalises_nouns and self.style is None:
            # In "Angela Fischer liest", only a verb could follow the name. An adjective has an ending.
            is_inflected = written.endswith(tuple(self.profile.relatives.endings))
            if opens_sentence(self.text, name[0]) and not is_inflected:
                return True
        if particles := _PARTICLES.fullmatch(gap):  # such as "van der" or "bin", unless it must be translated
            is_joined = particles[1] in ("von", "van") or particles[1] not in self.profile.words
        else:
            is_joined = gap in (" ", "-")
        return is_joined and self.is_name(word, follows_name=True)

    def _precedes_name(self, end: int) -> bool:
        following = LETTERS.match(self.text, end + 1) if self.text[end : end + 1] in (" ", "-") else None
        if following is None or not (word := clean(following[0])).istitle():
            return False
        return self.profile.usual_form(word) is None and self.profile.relatives.of(word) is None


def _follows_title(text: str, start: int, profile: Profile) -> bool:
    """Whether the word before this place is short and always has a capital, as Mr and Frau do."""
    before = _WORD_BEFORE.match(text, start)
    if before is None or before[2] == "-" or not before[1].istitle() or len(before[1]) > _LONGEST_TITLE:
        return False
    return not (profile.usual_form(before[1]) or "").islower()


def _is_bare(text: str, start: int, profile: Profile) -> bool:
    """Whether no word that would go with a noun stands before this place."""
    before = _WORD_BEFORE.match(text, start)
    return before is None or (before[2] == " " and before[1].lower() in profile.seldom_before_nouns)
