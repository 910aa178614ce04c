"""Finding the names in a sentence that a model would garble, or take for ordinary words."""

from dataclasses import dataclass

import regex

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.casing import SHORTEST_EMPHASIS, opens_sentence
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile, Style
from seqsmith.text.scripts import Offsets

_LONGEST_TITLE = 4  # letters, as in Herr, Frau and Prof
_LONGEST_SURNAME = 11  # a longer word that is made of known ones is a compound
_WORD_BEFORE = regex.compile(r"(?<=(?<!\w)(\w+)(\.? |-))")
# What belongs to the name that it precedes: initials, the O' of O'Brien, and the al- of al-Masri.
_PREFIX = regex.compile(r"(?<=(?<![\w.])((?:\p{Lu}\. ?){1,3}|O['’]|(?<=\w )\p{Lu}['’]|[AaEe]l-))")
_PARTICLES = regex.compile(r" (\p{Ll}{1,3})(?: \p{Ll}{1,3})? ")


def find_names(text: str, style: Style | None, profile: Profile) -> Offsets:
    """Where they are, each with all its parts. `style` is that of the text's case."""
    finder, names = _Finder(text, style, profile), Offsets()
    for word in LETTERS.finditer(text):
        start, end = word.span()
        gap = text[names[-1][1] : start] if names else None
        is_joined = gap is not None and _joins_names(gap, profile)
        if is_joined and (finder.is_name(word, beside_name=True) or finder.is_surname(word, names[-1])):
            names[-1] = names[-1][0], end
        elif word[0] not in profile.words and finder.is_name(word, finder.precedes_name(end)):
            prefix = _PREFIX.match(text, start)
            names.append((max(prefix.start(1), names[-1][1] if names else 0) if prefix else start, end))
    return names


def _joins_names(gap: str, profile: Profile) -> bool:
    """A space, a hyphen, or particles such as "van der" and "bin", unless the model must translate them."""
    if particles := _PARTICLES.fullmatch(gap):
        return particles[1] in ("von", "van") or particles[1] not in profile.words
    return gap in (" ", "-")


@dataclass(frozen=True)
class _Finder:
    text: str
    style: Style | None
    profile: Profile

    def is_name(self, match: regex.Match[str], beside_name: bool) -> bool:
        word, profile = clean(match[0]), self.profile
        if len(word) < 2 or word in profile.words or word.lower() == word.upper():
            return False
        if word.islower() and self.style != "lower":
            return False
        shows_case = self.style in (None, "uncapitalised")
        opens = opens_sentence(self.text, match.start())
        stands_out = shows_case and not (
            opens or profile.capitalises_nouns
        )  # its capital has no other reason

        if profile.usual_form(word) is not None:  # it is known in another case
            if word.isupper():  # a short one is an acronym, and a long one is stressed
                return stands_out and len(word) < SHORTEST_EMPHASIS
            return shows_case and not opens and (beside_name or self._follows_title(match.start()))
        if stands_out or beside_name or (relative := profile.relatives.of(word)) is None:
            return True
        if not (shows_case and profile.capitalises_nouns):
            return False
        # Müller and Steinbach could be nouns, but most nouns follow an article or an adjective.
        if len(word) > _LONGEST_SURNAME:
            return False
        return self._follows_title(match.start()) or (not relative.is_likely and self._is_bare(match.start()))

    def is_surname(self, match: regex.Match[str], name: tuple[int, int]) -> bool:
        """Whether a known noun goes on with the name before it, as in "Angela Fischer liest".

        Only a verb can follow the name that opens such a sentence, unless that is an inflected word.
        """
        before = self.text[name[0] : match.start()]
        return (
            self.profile.capitalises_nouns
            and self.style is None
            and match[0].istitle()
            and before.endswith(" ")
            and opens_sentence(self.text, name[0])
            and not before[:-1].endswith(tuple(self.profile.relatives.endings))
        )

    def precedes_name(self, end: int) -> bool:
        following = LETTERS.match(self.text, end + 1) if self.text[end : end + 1] in (" ", "-") else None
        if following is None or not (word := clean(following[0])).istitle():
            return False
        return self.profile.usual_form(word) is None and self.profile.relatives.of(word) is None

    def _follows_title(self, start: int) -> bool:
        """Whether the word before is short and always has a capital, as Mr and Frau do."""
        before = _WORD_BEFORE.match(self.text, start)
        if before is None or before[2] == "-" or not before[1].istitle() or len(before[1]) > _LONGEST_TITLE:
            return False
        return not (self.profile.usual_form(before[1]) or "").islower()

    def _is_bare(self, start: int) -> bool:
        """Whether no word that would go with a noun stands before it."""
        if before := _WORD_BEFORE.match(self.text, start):
            return before[2] == " " and before[1].lower() in self.profile.seldom_before_nouns
        return not self.text.endswith("  ", 0, start)  # where a number was
