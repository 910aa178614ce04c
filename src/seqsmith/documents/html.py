"""HTML pages and fragments. The text of each block is a segment, and its inline elements are tags."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from html import unescape
from html.parser import HTMLParser
from itertools import accumulate

from seqsmith.core.errors import InputError
from seqsmith.documents.document import ATTRIBUTE, Document, Source, Template
from seqsmith.documents.segment import Piece, Tag, has_letters, with_tags, written


def _names(text: str) -> set[str]:
    return set(text.split())


# Template engines' code, as in {{ name }} and {% if a > b %}.
TEMPLATE_CODE = re.compile(r"(\{\{(?:[^{}]|\{[^{}]*+\})*+\}\}|\{%(?:[^%{]|%(?!\})|\{(?!%))*+%\})")
ENTITY = re.compile(r"&#?\w+;")
_DECLARATION = r"""(?is)\A.{0,1024}?<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*["']?([\w.:-]+)"""
_CODE = _names("code kbd samp var tt math svg script style pre textarea")
_PICTURES = _names("img input embed")
_VOID = _PICTURES | _names("area base br col hr link meta param source track wbr")
_INLINE = (_CODE - {"pre", "style"}) | _PICTURES
_INLINE |= _names("a abbr acronym b bdi bdo big br cite data del dfn em font i ins mark nobr output q")
_INLINE |= _names("picture rb rp rt ruby s small source span strike strong sub sup time u wbr")
# The open elements that a start tag ends, since their end tags may be left out.
_ENDED_BY = {
    **dict.fromkeys(_names("p div ul ol dl pre table blockquote section form hr h1 h2 h3 h4 h5 h6"), ("p",)),
    **dict.fromkeys(("dt", "dd"), ("p", "dt", "dd")),
    **dict.fromkeys(("td", "th"), ("p", "td", "th")),
    "tr": ("p", "td", "th", "tr"),
    "li": ("p", "li"),
    "option": ("option",),
}
_TEXT_ATTRIBUTES = ("alt", "title", "placeholder", "label", "aria-label")
_TEXT_METADATA = re.compile(r"keywords|(?:og:|twitter:)?(?:title|description)")


@dataclass(slots=True)
class Token:
    kind: str  # "start", "end", "text" or "other", such as a comment
    start: int
    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    is_void: bool = False
    end: int = 0

    def translates(self, inherited: bool) -> bool:
        """Whether the text of the element that it starts is translated."""
        if (choice := self.attributes.get("translate", "?").lower()) in ("yes", "", "no"):
            return choice != "no" and self.name not in ("script", "style")
        return (
            inherited
            and self.name not in _CODE
            and "notranslate" not in self.attributes.get("class", "").split()
        )


class _Tokenizer(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]

    @property
    def place(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self.tokens.append(Token("start", self.place, tag, attributes, tag in _VOID))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        self.tokens[-1].is_void = True

    def handle_endtag(self, tag: str) -> None:
        self.tokens.append(Token("end", self.place, tag))

    def handle_data(self, data: str) -> None:
        if not self.tokens or self.tokens[-1].kind != "text":
            self.tokens.append(Token("text", self.place))

    def handle_comment(self, data: str) -> None:
        self.tokens.append(Token("other", self.place))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokenize(text: str) -> tuple[list[Token], int | None]:
    """The tokens, and the offset of any tag or comment that never ends, where they stop."""
    tokenizer = _Tokenizer(text)
    try:
        tokenizer.feed(text)
        is_cut_off = re.match(r"<[A-Za-z/!?]", text[tokenizer.place :]) and not tokenizer.cdata_elem
        if not is_cut_off and not tokenizer.cdata_elem:
            tokenizer.close()
    except AssertionError:  # how the parser refuses `<![` before an unknown word
        is_cut_off = True
    tokens, end = tokenizer.tokens, tokenizer.place
    for token in reversed(tokens):
        token.end, end = end, token.start
    return tokens, tokenizer.place if is_cut_off else None


def read(source: Source) -> Document:
    file = source.text(_DECLARATION)
    template, (tokens, damage) = Template(file.text), tokenize(file.text)
    if damage is not None:
        cause = "a tag or comment starts here and never ends. Close it, or write &lt; for a plain <."
        raise InputError(cause, file.name, file.line_at(damage))
    Reader().read(template, tokens)
    for token in tokens if source.language else ():
        if token.kind == "start" and token.name == "html":
            for name in ("lang", "xml:lang") if "xml:lang" in token.attributes else ("lang",):
                template.set_attribute(token.start, token.end, name, str(source.language))
    return template.document(file, has_references=True)


class Reader:
    """Finds the segments of HTML, which may come in several parts, as it does within Markdown."""

    def __init__(self) -> None:
        self._open = [("", True)]  # each open element, and whether its text is translated
        self._counts = Counter[str]()

    @property
    def translates(self) -> bool:
        return self._open[-1][1]

    def read(self, template: Template, tokens: list[Token]) -> None:
        run: list[tuple[Token, Tag | None]] = []  # the inline content of the block so far; text has no tag
        kept: Token | None = None  # the start of an inline element that stays whole, such as code
        depth = 0  # of the elements around `kept`
        for token in tokens:
            translated = self._follow(template, token)
            if kept and len(self._open) > depth and not (translated and token.kind == "start"):
                continue
            if kept and len(self._open) == depth and (token.kind, token.name) == ("end", kept.name):
                kept.end = token.end
                run.append((kept, Tag(template.later(kept.start, kept.end), is_word=True)))
                kept = None
                continue
            is_inline = token.name in _INLINE or token.kind in ("text", "other")
            if kept or not is_inline or (not translated and token.kind != "start"):
                _add_run(template, run)
                run, kept = [], None
            elif token.kind == "start" and not translated and not token.is_void:
                kept, depth = token, len(self._open) - 1
            else:
                run.append((token, None if token.kind == "text" else inline_tag(template, token)))
        _add_run(template, run)

    def _follow(self, template: Template, token: Token) -> bool:
        """Keep track of the open elements, and return whether the token lies in translated text."""
        if token.kind == "start":
            while self._open[-1][0] in _ENDED_BY.get(token.name, ()):
                self._close()
            translates = token.translates(self.translates)
            if translates or (token.name == "textarea" and self.translates):
                translate_attributes(template, token)
            if not token.is_void:
                self._open.append((token.name, translates))
                self._counts[token.name] += 1
            return translates
        translates = self.translates
        if token.kind == "end" and self._counts[token.name]:
            while self._close() != token.name:
                pass
        return translates and self.translates

    def _close(self) -> str:
        name, _ = self._open.pop()
        self._counts[name] -= 1
        return name


def inline_tag(template: Template, token: Token) -> Tag:
    markup = template.later(token.start, token.end)
    if token.kind == "other" or token.is_void:
        return Tag(markup, is_word=token.name in _PICTURES)
    return Tag(markup, "open" if token.kind == "start" else "close", token.name)


def _add_run(template: Template, run: list[tuple[Token, Tag | None]]) -> None:
    """Links with no words between them, as in a menu, are translated one by one."""
    groups: list[list[tuple[Token, Tag | None]]] = [[]]
    in_link = has_words = False
    for token, tag in run:
        is_link = token.name == "a"
        in_link = token.kind == "start" if is_link else in_link
        if is_link and in_link:
            groups.append([])
        groups[-1].append((token, tag))
        if is_link and not in_link:
            groups.append([])
        has_words |= not (tag or in_link) and has_letters(unescape(template.text[token.start : token.end]))
    for group in filter(None, [run] if has_words else groups):
        texts = [tag or template.text[token.start : token.end] for token, tag in group]
        escape = escaping(text for text in texts if isinstance(text, str))
        pieces = [piece for text in texts for piece in (_pieces(text) if isinstance(text, str) else [text])]
        template.translate(group[0][0].start, group[-1][0].end, pieces, partial(written, escape=escape))


def translate_attributes(template: Template, token: Token) -> None:
    """The attributes of a start tag that readers see."""
    names, given = list(_TEXT_ATTRIBUTES), token.attributes
    if token.name == "meta" and _TEXT_METADATA.fullmatch(given.get("name") or given.get("property", "")):
        names.append("content")
    if token.name == "input" and given.get("type") in ("button", "reset", "submit") and "name" not in given:
        names.append("value")  # a named one's value is sent to the server
    for found in ATTRIBUTE.finditer(template.text, token.start, token.end):
        if found[1].lower() in names:
            translate_attribute(template, found)


def translate_attribute(template: Template, found: re.Match[str]) -> None:
    quote, value = (found[2][0], found[2][1:-1]) if found[2][0] in "\"'" else ('"', found[2])
    escape = escaping([value], {quote: "&quot;" if quote == '"' else "&#39;"})
    template.translate(*found.span(2), _pieces(value), lambda result: quote + written(result, escape) + quote)


def _pieces(text: str) -> list[Piece]:
    parts = with_tags(text, TEMPLATE_CODE, lambda code: Tag(code, is_word=code.startswith("{{")))
    return [unescape(part) if isinstance(part, str) else part for part in parts]


def spellings(texts: Iterable[str]) -> dict[str, str]:
    """The characters beyond ASCII that these texts write as entities, such as `&nbsp;`, and how."""
    found = ((unescape(entity), entity) for text in texts for entity in ENTITY.findall(text))
    return {letter: entity for letter, entity in found if len(letter) == 1 and not letter.isascii()}


def escaping(texts: Iterable[str], others: dict[str, str] | None = None) -> Callable[[str], str]:
    """How to write text in place of these."""
    table = str.maketrans({**spellings(texts), "&": "&amp;", "<": "&lt;", ">": "&gt;", **(others or {})})
    return lambda text: re.sub(r"\{(?=[{%])", "&#123;", text.translate(table))
