"""The messages of programs, whose placeholders and inline HTML have to reach the translation intact."""

import re
from collections.abc import Collection, Iterable

from seqsmith.documents.segment import Piece, Tag, with_tags

_CONVERSION = r"(?:\*(?:\d+\$)?|\d+)?(?:\.(?:\*(?:\d+\$)?|\d*))?(?:hh|ll|[hlLqjzZt])?(?:[A-Za-z@]|<PRI\w+>)"
_ARGUMENT = r"(?:\d+\$|\([^()]*\))?"
_PRINTF = rf"%{_ARGUMENT}[-+#0' I]*+{_CONVERSION}"
_BRACES = r"\$?\{(?:[^{}]|\{[^{}]*+\})*+\}"
# Where no flag names the syntax, "50% off" is text, and ICU's plurals are left to the model's own layer.
_USUAL = rf"%%|%#@\w+@|%\{{\w+\}}|%{_ARGUMENT}[-+#0]*+{_CONVERSION}|%L?\d+"
_NAMED = r"\{\{\s*[\w.$-]+\s*\}\}|\$?\{[\w.]+\}"
_ICU = re.compile(r",\s*(?:plural|select|selectordinal)\s*,")
_ADDRESS = r"""https?://[!#-;=?-~]*[\w/}]"""  # whose %20 is no placeholder, and whose %s stays within it
_HTML = r"</?[A-Za-z][\w:-]*+(?:\s[^<>]*+)?/?>"

# By gettext's flag: the pattern of a placeholder, and how text spells the characters that would start one.
_PERCENT_LANGUAGES = (
    "c objc python javascript java-printf perl php ruby lua tcl awk elisp go boost gcc-internal"
)
_SYNTAXES: dict[str, tuple[str, dict[str, str]]] = {
    **dict.fromkeys(_PERCENT_LANGUAGES.split(), (rf"%[{{<]\w+[}}>][a-z]?|{_PRINTF}|%\d+%", {"%": "%%"})),
    **dict.fromkeys(("python-brace", "csharp", "rust", "c++"), (_BRACES, {"{": "{{", "}": "}}"})),
    **dict.fromkeys(("lisp", "scheme"), (r"~[-+\d,:@#vV]*+[^~]", {"~": "~~"})),
    **dict.fromkeys(("qt", "kde", "qt-plural"), (r"%L?(?:\d+|n)", {})),
    "java": (_BRACES, {"'": "''", "{": "'{'", "}": "'}'"}),
    "perl-brace": (r"\{\w+\}", {}),
    "sh": (r"\$\{\w+\}|\$[A-Za-z_]\w*", {"$": "＄"}),
}


class MessageSyntax:
    """The placeholders that a message's flags, such as `c-format`, announce, or else the usual ones."""

    def __init__(self, flags: Collection[str] = ()) -> None:
        known = [syntax for name, syntax in _SYNTAXES.items() if f"{name}-format" in flags]
        self._escapes = {letter: spelled for _, escapes in known for letter, spelled in escapes.items()}
        self._patterns = [*map(re.escape, self._escapes.values()), *(pattern for pattern, _ in known)]
        self._unescapable = (
            "|".join(pattern for pattern, escapes in known if not escapes) if known else _USUAL
        )

    def pieces(self, text: str) -> list[Piece]:
        """The text, with a tag for each placeholder, address and HTML tag."""
        usual = [_USUAL] if _ICU.search(text) else [_USUAL, _NAMED]
        patterns = "|".join([_HTML, _ADDRESS, *(self._patterns or usual)])
        return with_tags(text, re.compile(f"({patterns})"), self._piece)

    def placeholders(self, text: str) -> list[str]:
        """Also those within HTML tags."""
        found = re.findall("|".join(self._patterns or [_USUAL, _NAMED]), text)
        return [one for one in found if one not in self._escapes.values()]

    def escape(self, text: str) -> str:
        """Text in which nothing is taken for a placeholder. Without an escape, a look-alike serves."""
        if self._unescapable:
            text = re.sub(
                self._unescapable, lambda found: found[0].replace("%", "％").replace("{", "｛"), text
            )
        return text.translate(str.maketrans(self._escapes))

    def _piece(self, markup: str) -> Piece:
        if letter := next((letter for letter, spelled in self._escapes.items() if spelled == markup), None):
            return letter
        ordered = any(map(is_positional, self.placeholders(markup)))
        if not (tag := re.match(r"<(/?)([\w:-]+)", markup)) or markup.endswith("/>"):
            return Tag(markup, is_word=not markup.startswith("<br"), ordered=ordered)
        side = None if tag[2] == "br" else "close" if tag[1] else "open"
        return Tag(markup, side, tag[2], ordered=ordered)  # type: ignore[arg-type]


def is_positional(placeholder: str) -> bool:
    """Whether it takes whichever argument comes next, as `%s` and `{}` do."""
    return re.match(r"%(?![%({<]|\d+\$|L?\d+%?$|#@)|\{[:!}]|~", placeholder) is not None


def review_note(confidences: Iterable[float | None]) -> str | None:
    """What tells a translator which messages to check first."""
    lowest = min((one for one in confidences if one is not None), default=None)
    return None if lowest is None else f"Machine translation, confidence {lowest:.2f}"
