"""Edit scripts: the way from a word to its lemma, in a form that also fits other words.

A script changes the word's case, keeps its stem (the longest run that it shares with the lemma), and edits
what stands before and after that. Letters are decomposed, so that an accent or a Korean jamo is edited alone.
"""

import json
import unicodedata
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, Self

from seqsmith.text.scripts import Casing, fold_case

Edit = int | tuple[str, str]  # how many characters stay, or a text and what replaces it

# Of those that leave equally little to edit, the first is taken.
_CASES: dict[str, Callable[[Casing, str], str]] = {
    "lower": Casing.lower,
    "keep": lambda _, word: word,
    "title": lambda casing, word: casing.capitalise(casing.lower(word)),
    "upper": Casing.upper,
}
_LONGEST_EDITED = 100  # characters; comparing takes quadratic time


class EditScript(NamedTuple):
    """By default, it keeps any word as it is."""

    case: str = "keep"
    before: Sequence[Edit] = ()
    after: Sequence[Edit] = ()
    has_stem: bool = True  # otherwise it fits one word only, as that from `went` to `go` does

    @classmethod
    def between(cls, word: str, lemma: str, casing: Casing) -> Self:
        target = unicodedata.normalize("NFD", lemma)
        sources = {case: _cased(word, case, casing) for case in _CASES}
        for case in (case for case, source in sources.items() if source == target):
            return cls(case)
        matchers = {
            case: SequenceMatcher(None, source[:_LONGEST_EDITED], target[:_LONGEST_EDITED], autojunk=False)
            for case, source in sources.items()
        }
        case = max(matchers, key=lambda case: matchers[case].ratio())
        source, (start, first, size) = sources[case], matchers[case].find_longest_match()
        if not size or max(len(source), len(target)) > _LONGEST_EDITED:
            return cls(case, [(source, target)], has_stem=False)
        before = _edits(source[:start], target[:first])
        return cls(case, before, _edits(source[start + size :], target[first + size :]))

    def apply(self, word: str, casing: Casing) -> str | None:
        """The lemma, or None if the script does not fit the word."""
        source = _cased(word, self.case, casing)
        start, end = _length(self.before), len(source) - _length(self.after)
        if start >= end if self.has_stem else start != end:
            return None
        before, after = _edited(source[:start], self.before), _edited(source[end:], self.after)
        if before is None or after is None:
            return None
        return unicodedata.normalize("NFC", before + source[start:end] + after)

    @property
    def name(self) -> str:
        """What a model stores."""
        return json.dumps(self, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def named(cls, name: str) -> Self:
        script = cls(*json.loads(name))
        if script.case not in _CASES:
            raise ValueError(f"an edit script has the unknown case {script.case!r}")
        return script


def are_lemmas(pairs: Collection[tuple[str, str]]) -> bool:
    """Whether most tags share a start or an end with their words, and there are fewer scripts than tags."""
    folded = {(fold_case(word), fold_case(tag)) for word, tag in pairs if any(map(str.isalpha, word))}
    if 2 * sum(word[:2] == tag[:2] or word[-3:] == tag[-3:] for word, tag in folded) <= len(folded):
        return False
    return len({EditScript.between(*pair, Casing()).name for pair in pairs}) < len({tag for _, tag in pairs})


def _cased(word: str, case: str, casing: Casing) -> str:
    return unicodedata.normalize("NFD", _CASES[case](casing, word))


def _edits(source: str, target: str) -> list[Edit]:
    return [
        end - start if kind == "equal" else (source[start:end], target[first:after])
        for kind, start, end, first, after in SequenceMatcher(None, source, target).get_opcodes()
    ]


def _length(edits: Sequence[Edit]) -> int:
    """How many characters they take."""
    return sum(edit if isinstance(edit, int) else len(edit[0]) for edit in edits)


def _edited(text: str, edits: Sequence[Edit]) -> str | None:
    result = ""
    for edit in edits:
        old, new = (text[:edit],) * 2 if isinstance(edit, int) else edit
        if not text.startswith(old):
            return None
        result, text = result + new, text[len(old) :]
    return result
