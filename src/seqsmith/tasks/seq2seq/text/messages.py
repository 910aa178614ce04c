"""The syntax of programs' messages that has text inside it: plurals, selections and access keys."""

import re
from typing import NamedTuple

import regex

from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile
from seqsmith.tasks.seq2seq.text.spans import blanked, find_spans
from seqsmith.text.scripts import Offsets

_BRACED = r"(?P<braced>\{(?:[^{}]++|(?&braced))*+\})"
# {count, plural, offset:1 =0 {branch} other {branch}}
_ICU_START = regex.compile(r"\{\s*[\w.]+\s*,\s*(?:plural|select|selectordinal)\s*,(?:\s*offset:\s*\d+)?")
_ICU = regex.compile(
    rf"{_ICU_START.pattern}(?:\s*[=\w.-]++\s*\{{(?P<branch>(?:[^{{}}]++|{_BRACED})*+)\}})+\s*\}}"
)
# { $count -> [one] branch *[other] branch }
_FLUENT_KEY = r"\*?\[\s*[\w.-]+\s*\]"
_FLUENT = regex.compile(
    rf"\{{[^{{}}>]+->\s*(?:{_FLUENT_KEY}(?P<branch>(?:(?!{_FLUENT_KEY})[^{{}}]|{_BRACED})*+))+\}}"
)
_QUOTING_APOSTROPHE = re.compile(r"'(?=[{#]|\Z)")

_LONGEST_LABEL = 80
_MARKED_WORD = regex.compile(r"(?<![^\s(\"-])(\p{L}*+)([&_])(\p{L}++)(?![\w;=/@]|\.\w)")
_OTHER_MARKUP = re.compile(r"`|[^\W_]_+(?!\w)")  # code, or the end of _emphasis_
_APPENDED_KEY = regex.compile(r" ?\(([&_])([A-Za-z0-9])\)(?=[.…:： ]*\Z)")


def branches(placeholder: str) -> Offsets:
    """Where the texts are, if this is a plural or a selection of ICU or Fluent."""
    found = _ICU.fullmatch(placeholder) or _FLUENT.fullmatch(placeholder)
    return found.spans("branch") if found else []


def as_branch(output: str, source: str, message: str) -> str:
    """In ICU an apostrophe before a brace would quote it, as in the French l'{name}."""
    return (
        _QUOTING_APOSTROPHE.sub("''", output) if "'" not in source and _ICU_START.match(message) else output
    )


class AccessKey(NamedTuple):
    """The letter that chooses a menu item, which is marked as in `&File`, `E_xit` or `文件(&F)`."""

    marker: str
    letter: str

    def put_into(self, label: str) -> str:
        """It marks the same letter, at the start of a word if possible, or else the first one."""
        words = list(LETTERS.finditer(blanked(label, find_spans(label, Profile()))))
        letters = [
            at for word in words for at in range(*word.span()) if label[at].lower() != label[at].upper()
        ]
        if not letters:  # the keys of a keyboard are not in this script
            end = len(label.rstrip(".…:： "))
            return f"{label[:end]}({self.marker}{self.letter.upper()}){label[end:]}"
        candidates = [*(word.start() for word in words), *letters]
        at = next((at for at in candidates if label[at].lower() == self.letter.lower()), letters[0])
        return label[:at] + self.marker + label[at:]


def without_access_key(text: str, profile: Profile) -> tuple[str, AccessKey | None]:
    """The text of a label, and the key that it marked. AT&T and user_name mark none."""
    if len(text) > _LONGEST_LABEL or ("&" not in text and "_" not in text):
        return text, None
    if appended := _APPENDED_KEY.search(text):
        return text[: appended.start()] + text[appended.end() :], AccessKey(appended[1], appended[2])
    marked = list(_MARKED_WORD.finditer(text))
    if len(marked) != 1 or _OTHER_MARKUP.search(text):
        return text, None
    before, marker, after = marked[0].groups()
    word, at = before + after, marked[0].start(2)
    is_known = profile.usual_form(word) is not None
    if before:
        is_key = is_known and (word.istitle() or (marker == "&" and word.islower()))
    else:  # _name is an identifier too, so only a short word such as _as counts in small letters
        is_key = marker == "&" or word.istitle() or word == "OK" or (is_known and len(word) <= 3 and at > 0)
    return (text[:at] + text[at + 1 :], AccessKey(marker, after[0])) if is_key else (text, None)
