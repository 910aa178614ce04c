"""Markdown: CommonMark with tables, footnotes, formulas, front matter and HTML."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from rich.cells import cell_len

from seqsmith.documents import html
from seqsmith.documents.document import Document, Source, Template
from seqsmith.documents.lines import joint, wrapped
from seqsmith.documents.segment import Piece, Segment, Tag, joined, written

_FRONT_MATTER = re.compile(
    r"\A(?:---[ \t]*\n(?!\n).*?^(?:---|\.\.\.)|\+\+\+\n.*?^\+\+\+)[ \t]*$", re.S | re.M
)
# Lines that hold no prose: a container's fence, an alert's kind, a table of contents.
_DIRECTIVE = re.compile(r":::.*|\[![A-Za-z]+\]\s*|\[+_?TOC_?\]+\s*")
# Inline syntax of common dialects: a task's box, attributes such as {#id}, wiki links and template code.
_DIALECTS = re.compile(
    rf"(?P<mark>\A\[[ xX]\](?= )|\{{[#.:][^{{}}\n]*\}})|\[\[[^\[\]\n]+\]\](?!\()|{html.TEMPLATE_CODE.pattern}"
)
_BARE_ADDRESS = re.compile(r"(?:(?<=http)|(?<=https))://[\w./?=&%#~+:@-]*[A-Za-z\d/]", re.ASCII)
_TITLE = re.compile(r"""(?<=\s)(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')\s*\)\Z""")
_SPECIAL = re.compile(r"[\\`*\[\]<{$~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\A[(:]|[!#]\Z")
_BLOCK_START = re.compile(r"^ *(?:\d+(?=[.)])|(?=[-#>+=:!?|]))", re.MULTILINE)
_EMPHASIS = ("em", "strong", "s")
_SOFT = "\0"  # a space at which a line may break; the parser lets no NUL through


def read(source: Source) -> Document:
    file = source.text()
    return _Reader(file.text).template.document(file, has_references=True)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True).use(admon_plugin)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    parser.disable("inline")  # each paragraph is parsed in its turn
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.block.ruler.before("table", "directive", _directive, {"alt": ["paragraph"]})
    parser.inline.ruler.before("link", "dialects", _dialects)
    parser.inline.ruler.before("link", "bare_address", _bare_address)
    rules = parser.inline.ruler
    for name, rule in zip(rules.get_active_rules(), rules.getRules(""), strict=True):
        if name not in ("text", "emphasis", "strikethrough"):
            rules.at(name, partial(_with_place, rule))
    return parser


def _directive(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if not _DIRECTIVE.fullmatch(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line]):
        return False
    if not silent:
        state.line = line + 1
    return True


def _dialects(state: StateInline, silent: bool) -> bool:
    if not (found := _DIALECTS.match(state.src, state.pos, state.posMax)) or (silent and found[0][0] == "["):
        return False
    if not silent:
        state.push("mark" if found["mark"] or found[0].startswith("{%") else "word", "", 0)
    state.pos = found.end()
    return True


def _bare_address(state: StateInline, silent: bool) -> bool:
    """The rest of an address after its scheme, in which `__init__` is no emphasis."""
    if silent or not (found := _BARE_ADDRESS.match(state.src, state.pos, state.posMax)):
        return False
    state.pending, http, secure = state.pending.rpartition("http")
    state.push("word", "", 0).content = http + secure + found[0]
    state.pos = found.end()
    return True


def _with_place(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    """Run an inline rule, and note on the last token that it makes where its syntax starts and ends."""
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if len(state.tokens) > count:
        token = state.tokens[-1]
        token.meta = {"start": start, "end": state.pos}
        if rule in (rules_inline.link, rules_inline.image):
            bracket = start + (rule is rules_inline.image)
            token.meta["label_end"] = state.md.helpers.parseLinkLabel(state, bracket)
        elif rule is rules_inline.autolink:
            state.tokens[-3:] = [Token("word", "", 0, meta=token.meta)]
            del state.tokens_meta[-2:]
    return True


class _Reader:
    def __init__(self, text: str) -> None:
        self.template = Template(text)
        # The front matter is blanked, so that places stay the same.
        text = _FRONT_MATTER.sub(lambda found: re.sub(".", " ", found[0]), text).replace("\0", "\ufffd")
        self._lines = text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._environment: dict[str, Any] = {"references": {}}
        self._html, self._row = html.Reader(), (0, 0)  # a table's line, and the column that is reached in it
        for before, token in pairwise([Token("", "", 0), *_parser().parse(text, self._environment)]):
            if token.type == "html_block":
                self._add_html(token)
            elif token.type == "inline" and token.content and self._html.translates:
                if before.type in ("th_open", "td_open"):
                    self._add_cell(token)
                elif before.type != "admonition_title_open" or self._is_quoted(token):
                    self._add_paragraph(token, is_one_line=before.type != "paragraph_open")

    def _is_quoted(self, title: Token) -> bool:
        """Whether an admonition's title is written out. Otherwise the parser made it of the keyword."""
        return f'"{title.content}"' in self._lines[_line(title)]

    def _locate(self, token: Token, content: str) -> tuple[int, int, str]:
        """Where a block's content starts and ends, and what leads its further lines, as in a quotation."""
        first, parts = _line(token), content.split("\n")
        lines = self._lines[first : first + len(parts)]
        start = self._line_starts[first] + lines[0].rfind(parts[0].strip(" \t"))
        last = parts[-1].strip(" \t")
        end = self._line_starts[first + len(parts) - 1] + lines[-1].rfind(last) + len(last)
        leads = [
            line[: len(line.rstrip()) - len(part.rstrip())] for line, part in zip(lines, parts, strict=True)
        ]
        return start, end, max(leads[1:], key=len, default="")

    def _add_html(self, token: Token) -> None:
        part = Template(token.content.strip(" \t\n"), self.template.segments)
        self._html.read(part, html.tokenize(part.text)[0])
        start, end, lead = self._locate(token, part.text)
        self.template.rewrite(
            start,
            end,
            lambda: None if (new := part.written()) == part.text else new.replace("\n", f"\n{lead}"),
        )

    def _add_cell(self, token: Token) -> None:
        line, cell = _line(token), token.content.replace("|", r"\|")
        column = self._lines[line].index(cell, self._row[1] if self._row[0] == line else 0)
        self._row, start = (line, column + len(cell)), self._line_starts[line] + column
        write = self._inline(token.content, "# " if "|" in self._lines[line][:column] else "")
        self.template.rewrite(start, start + len(cell), lambda: (new := write()) and new.replace("|", r"\|"))

    def _add_paragraph(self, token: Token, is_one_line: bool) -> None:
        start, end, lead = self._locate(token, token.content)
        is_heading = is_one_line and self.template.text[self._line_starts[_line(token)] : start].strip("> ")
        write = self._inline(token.content, "# " if is_heading else "")
        self.template.rewrite(start, end, lambda: (new := write()) and new.replace("\n", f"\n{lead}"))

    def _inline(self, content: str, context: str) -> Callable[[], str | None]:
        """Add the segments of inline content, and return how to write it. `context` starts its line."""
        part = Template(content, self.template.segments)
        segment = part.segment(_pieces(part, self._parse(content)), flows=True)
        is_wrapped = re.search(r"(?<!  )(?<!\\)\n", content)
        width = max(40, *map(cell_len, content.split("\n"))) if is_wrapped else None

        def write() -> str | None:
            new = self._write(segment, content, context, width) or part.written()
            return None if new == content else new

        return write

    def _parse(self, content: str) -> list[Token]:
        return _parser().inline.parse(content, _parser(), self._scratch(), [])

    def _scratch(self) -> dict[str, Any]:
        return {"references": ChainMap({}, self._environment["references"])}

    def _write(self, segment: Segment, content: str, context: str, width: int | None) -> str | None:
        """The plainest spelling of the translation that is read back as the same text and tags."""
        if not segment.is_changed:
            return None
        result, entities = segment.result(), str.maketrans(html.spellings([content]))
        for escape, as_html in ((str, False), (_escape, False), (_escape, True)):
            pieces = [_spelled(piece, escape, entities, as_html) for piece in result]
            parts = [f"{part} " for part in "".join(pieces).split(_SOFT)]
            text = "\n".join(wrapped(parts, width or 2**31)).strip(" \n")
            if escape is not str and not context:
                text = _BLOCK_START.sub(r"\g<0>\\", text)
            blocks = _parser().parse(context + text, self._scratch())
            is_one_block = [block.content for block in blocks] == ["", text, ""]
            if is_one_block and _outline(_pieces(Template(text), self._parse(text))) == _outline(result):
                return text
        segment.output = None
        return None


def _line(token: Token) -> int:
    assert token.map is not None
    return token.map[0]


def _pieces(part: Template, tokens: list[Token], offset: int = 0) -> list[Piece]:
    """The text and tags of inline tokens, whose places count from `offset`."""
    pieces: list[Piece] = []
    rest = iter(tokens)
    for token in rest:
        start, end = (offset + token.meta.get(key, 0) for key in ("start", "end"))
        if token.type in ("text", "text_special"):
            pieces.append(token.content)
        elif token.type == "softbreak":
            pieces.append(joint(part.text[start - 1 : start], part.text[end : end + 1]))
        elif token.type == "hardbreak":
            pieces.append(Tag("\\\n" if part.text[start] == "\\" else "  \n", name="break"))
        elif token.tag in _EMPHASIS:
            pieces.append(Tag(token.markup, "open" if token.nesting > 0 else "close", f"*{token.tag}"))
        elif token.type == "link_open":
            pieces.append(Tag("[", "open", "link"))
        elif token.type == "link_close":
            pieces.append(Tag(_link_ending(part, token, offset), "close", "link"))
        elif token.type == "image":
            pieces.append(_image(part, token, offset))
        elif token.type == "html_inline":
            pieces.append(_html_tag(part, start, end, rest, offset))
        else:
            markup = token.content if token.type == "word" and token.content else part.text[start:end]
            pieces.append(Tag(markup, is_word=token.type not in ("mark", "footnote_ref")))
    return pieces


def _link_ending(part: Template, token: Token, offset: int) -> Callable[[], str]:
    """What follows a link's text. A link that its text names gets that name as its label."""
    start, label_end, end = (offset + token.meta[key] for key in ("start", "label_end", "end"))
    ending = part.text[label_end:end]
    if ending in ("]", "][]"):
        return partial(str, f"][{part.text[start:label_end].partition('[')[2]}]")
    if title := _TITLE.search(part.text, label_end, end):
        group = 1 if title[1] is not None else 2
        escape = partial(re.sub, rf"[\\{title[0][0]}]|&(?=#?\w+;)", r"\\\g<0>")
        part.translate(*title.span(group), [unescapeAll(title[group])], partial(written, escape=escape))
    return part.later(label_end, end)


def _image(part: Template, token: Token, offset: int) -> Tag:
    start, end = offset + token.meta["start"], offset + token.meta["end"]
    ending = _link_ending(part, token, offset)
    description = _pieces(part, token.children or [], start + 2)
    part.translate(start, end, description, lambda result: f"![{written(result, _escape)}{ending()}")
    return Tag(part.later(start, end), is_word=True)


def _html_tag(part: Template, start: int, end: int, rest: Iterator[Token], offset: int) -> Tag:
    """An element that is not translated, such as `<kbd>`, takes the tokens up to its end tag from `rest`."""
    tokens, _ = html.tokenize(part.text[start:end])
    tag = tokens[0] if tokens else html.Token("other", 0)
    tag.start, tag.end = start, end
    if tag.kind == "start" and tag.translates(True):
        html.translate_attributes(part, tag)
    elif tag.kind == "start" and not tag.is_void and f"</{tag.name}" in part.text[end:].lower():
        depth = 1
        for token in rest:
            if token.type == "html_inline" and (same := re.match(rf"(?i)<(/?){tag.name}\b", token.content)):
                depth += -1 if same[1] else 1
            if depth == 0:
                return Tag(part.text[start : offset + token.meta["end"]], is_word=True)
        return Tag(part.text[start:])
    return html.inline_tag(part, tag)


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _spelled(piece: Piece, escape: Callable[[str], str], entities: dict[int, str], as_html: bool) -> str:
    if isinstance(piece, str):  # a line that starts with a letter starts no block
        return re.sub(r"(?<!\\) (?=[^\W\d_])", _SOFT, escape(piece).translate(entities))
    if as_html and piece.name.startswith("*"):  # beside punctuation or within a word, stars are only stars
        return f"<{'/' * (piece.side == 'close')}{piece.name[1:]}>"
    return "<br>" if as_html and piece.name == "break" else piece.written()


def _outline(pieces: list[Piece]) -> str:
    """The text without its spaces, and where its tags stand."""
    return "".join("".join(piece.split()) if isinstance(piece, str) else "\0" for piece in joined(pieces))
