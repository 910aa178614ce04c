"""How scripts part their words and change their case, from Unicode's properties and from training text.

This module imports nothing else of seqsmith, so that every layer can use it.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice, pairwise
from typing import Literal, Self

import regex

Offsets = list[tuple[int, int]]

# Character classes, for patterns compiled with `regex.V1`.
# A letter or mark of a script without spaces: lines break inside its runs, or its syllables end in a tsheg.
UNSPACED = (
    r"[[\p{L}\p{M}\p{Nl}]&&[\p{lb=SA}\p{lb=ID}\p{lb=CJ}\p{lb=NS}\p{lb=AK}\p{lb=AS}"
    r"\p{Han}\p{Katakana}\p{Tibetan}\p{Javanese}\p{Balinese}]--[\p{Hangul}\p{Latin}]]"
)
# The zero-width space, the Ethiopic wordspace, the tshegs, and ancient word dividers.
_OTHER_SEPARATORS = r"\u200b\u1361\u0f0b\u0f0c\u16eb\u2e31\U00010100\U0001039f\U000103d0\U0001091f"
SEPARATOR = rf"[\s\x1c-\x1f{_OTHER_SEPARATORS}]"

_UNSPACED = regex.compile(UNSPACED, regex.V1)
_SEPARATORS = regex.compile(f"{SEPARATOR}+", regex.V1)
_CHUNK = regex.compile(f"[^{SEPARATOR}]+", regex.V1)
_OTHER_SEPARATOR = re.compile(f"[{_OTHER_SEPARATORS}]")
_GRAPHEME = regex.compile(r"\X")
_WORD_BOUNDARY = regex.compile(r"\b", regex.V1 | regex.WORD)
_UNSPACED_LETTER = regex.compile(rf"(?={UNSPACED})\X", regex.V1)
_SPACE_IN_UNSPACED = regex.compile(f"(?<={UNSPACED}) +(?={UNSPACED})", regex.V1)
_WORD_CHARACTER = regex.compile(r"[\p{L}\p{N}]")
_GREEK = re.compile("[\u0370-\u03ff\u1f00-\u1fff]")  # a quick test, since millions of texts get a key
_GREEK_ACCENTS = regex.compile(r"(?<=\p{Greek})\p{Mn}+")
_GREEK_HIATUS = re.compile("(?<=[αεοΑΕΟ])\u0301([ιυ])(?!\u0308)")
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "BOPOMOFO")  # written together
_LONGEST_CACHED = 40  # characters
_SAMPLE = 20_000  # texts that are enough to learn a habit from


def is_unspaced(character: str) -> bool:
    """Whether the character is a letter of a script without spaces between words, such as Han or Thai."""
    return _UNSPACED.match(character) is not None


@cache
def script_of(character: str) -> str | None:
    """The script of a letter, which starts its Unicode name."""
    if unicodedata.category(character) not in ("Lu", "Ll", "Lo"):
        return None
    name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "unnamed").split()[0]
    return "Chinese or Japanese" if name in _EAST_ASIAN else name.title()


def is_separator(character: str) -> bool:
    """Whether the character only stands between words, as a space or the Ethiopic wordspace does."""
    return _SEPARATORS.match(character) is not None


def is_word(token: str) -> bool:
    """Whether the token holds a letter or a digit, and so is no mere punctuation or symbol."""
    return _WORD_CHARACTER.search(token) is not None


def written_without_spaces(texts: Iterable[str]) -> bool:
    """Whether much of the text is in a script without spaces, even if somebody has put spaces into it.

    One such letter holds about as much as three of an alphabet, so a quarter of the letters is enough.
    """
    text = "".join(text[:1000] for text in islice(texts, _SAMPLE))
    return not text.isascii() and 4 * len(_UNSPACED.findall(text)) > len(_WORD_CHARACTER.findall(text))


def lacks_word_spaces(texts: Iterable[str]) -> bool:
    """Whether splitting at spaces gives phrases and not words. It is false for segmented Chinese or Thai."""
    sample = [text[:1000] for text in islice(texts, _SAMPLE // 10)]
    text = "\n".join(sample)
    if written_without_spaces(sample):  # whose words have up to about four graphemes
        return len(_UNSPACED_LETTER.findall(text)) > 5 * len(_SPACE_IN_UNSPACED.findall(text))
    return len(_OTHER_SEPARATOR.findall(text)) > text.count(" ")


def graphemes(text: str) -> list[str]:
    """The characters as a reader sees them: a letter with its marks, or a whole emoji sequence."""
    return _GRAPHEME.findall(text)


def chunk_offsets(text: str) -> Offsets:
    """Where the runs between word separators are. Punctuation stays attached."""
    return [chunk.span() for chunk in _CHUNK.finditer(text)]


def word_offsets(text: str) -> Offsets:
    """Where the words and punctuation marks are, by Unicode's word boundaries (UAX 29).

    Joiners, combining marks and emoji sequences stay whole. Without a dictionary nothing tells where the
    words of an unspaced script end, so each of its graphemes counts as one.
    """
    offsets: Offsets = []
    for start, end in chunk_offsets(text):
        chunk = text[start:end]
        if chunk.isascii() and chunk.isalnum():
            offsets.append((start, end))
        else:
            cuts = (_cached_cuts if len(chunk) <= _LONGEST_CACHED else _cuts)(chunk)
            offsets += pairwise(start + cut for cut in cuts)
    return offsets


def _cuts(chunk: str) -> list[int]:
    """The word boundaries in a run without separators, its ends included."""
    cuts = {boundary.start() for boundary in _WORD_BOUNDARY.finditer(chunk)}
    cuts.update(edge for letter in _UNSPACED_LETTER.finditer(chunk) for edge in letter.span())
    cuts &= {grapheme.start() for grapheme in _GRAPHEME.finditer(chunk)}
    return sorted({0, *cuts, len(chunk)})


_cached_cuts = lru_cache(maxsize=2**15)(_cuts)


def words(text: str) -> list[str]:
    """The words and punctuation marks that `word_offsets` finds."""
    return [text[start:end] for start, end in word_offsets(text)]


def fold_case(text: str) -> str:
    """One spelling for a text in small letters and in capitals, whatever its language.

    Capitals lose the difference between `ß` and `ss`, the accents of Greek and, on many keyboards, that
    between the dotted and the dotless i, so the result has none of them. It is for matching, not for showing.
    """
    if text.isascii():
        return text.lower()
    if _GREEK.search(text):
        text = _GREEK_ACCENTS.sub("", unicodedata.normalize("NFD", text))
    folded = unicodedata.normalize("NFC", text).casefold()
    return unicodedata.normalize("NFC", folded.replace("ı", "i").replace("i\u0307", "i"))


def match_key(text: str) -> str:
    """The same string for texts that differ only in case, spacing or Unicode normal form.

    Model folders store hashes of it, so it never changes.
    """
    if not text.isascii():
        text = _OTHER_SEPARATOR.sub("", unicodedata.normalize("NFKC", text))
    return fold_case("".join(text.split()))


CasingRules = Literal["default", "turkic", "dutch"]


@dataclass(frozen=True)
class Casing:
    """Changes case as a language does. Store `rules`, and get the same casing back with `Casing(rules)`.

    `turkic` pairs `i` with `İ` and `ı` with `I`; `dutch` capitalises `ij` as one letter. What depends only on
    the script always holds: the final sigma, Greek capitals without accents, and Georgian without initials.
    """

    rules: CasingRules = "default"

    @classmethod
    def learn(cls, texts: Iterable[str]) -> Self:
        text = unicodedata.normalize("NFC", " ".join(text[:1000] for text in islice(texts, _SAMPLE)))
        # Turkish has a dotless i for every two dotted ones. Turkish names in other text stay far below.
        if 10 * (text.count("ı") + text.count("İ")) > text.count("i") + text.count("I"):
            return cls("turkic")
        whole, halved = (len(re.findall(rf"\b{start}[a-z]", text)) for start in ("IJ", "Ij"))
        return cls("dutch" if whole > halved else "default")

    def lower(self, text: str) -> str:
        text = text.replace("İ", "i").replace("I\u0307", "i")
        return (text.replace("I", "ı") if self.rules == "turkic" else text).lower()

    def upper(self, text: str) -> str:
        if self.rules == "turkic":
            text = text.replace("i", "İ")
        if not _GREEK_ACCENTS.search(decomposed := unicodedata.normalize("NFD", text)):
            return text.upper()
        # An accent that kept two vowels apart becomes a diaeresis: τσάι, ΤΣΑΪ.
        decomposed = _GREEK_HIATUS.sub("\\1\u0308", decomposed)
        bare = _GREEK_ACCENTS.sub(lambda marks: "\u0308" * ("\u0308" in marks[0]), decomposed)
        return unicodedata.normalize("NFC", bare.upper())

    def capitalise(self, word: str) -> str:
        """With a capital first letter. The rest stays as it is."""
        first, rest = self._initial(word)
        is_special = len(first) == 2 or (self.rules == "turkic" and first == "i")
        return (self.upper(first) if is_special else first.title()) + rest

    def decapitalise(self, word: str) -> str:
        """With a small first letter. The rest stays as it is."""
        first, rest = self._initial(word)
        return self.lower(first) + rest

    def _initial(self, word: str) -> tuple[str, str]:
        length = 2 if self.rules == "dutch" and word[:2] in ("ij", "IJ") else 1
        return word[:length], word[length:]
