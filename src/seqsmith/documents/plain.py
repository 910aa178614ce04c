"""Plain text, with a paragraph on each line or wrapped at a margin."""

import re
from collections.abc import Iterator
from itertools import pairwise

from rich.cells import cell_len

from seqsmith.documents.document import Document, Source, Template
from seqsmith.documents.lines import ends_sentence, joint, unbreakable, wrapped
from seqsmith.documents.segment import text_of

_BLOCK = re.compile(r"(?:^[^\S\n]*+\S.*\n?)+", re.MULTILINE)
# What leads a line, such as indentation, quoting or a list's marker, and then its text.
_LINE = re.compile(
    r"^(?P<quote>(?:[^\S\n]|>)*+)(?P<item>(?:[-*+•]|\d{1,3}[.)])[^\S\n]+)?(?P<text>.*\S)?", re.M
)
_MARGINS = range(30, 133)  # the widths at which people wrap text
_FULL = 0.8  # a line is full if the next word would reach this share of the margin

Line = re.Match[str]


def read(source: Source) -> Document:
    file = source.text()
    template = Template(file.text)
    for block in _BLOCK.finditer(file.text):
        lines = [line for line in _LINE.finditer(file.text, *block.span()) if line[0]]
        margin = max(cell_len(line[0]) for line in lines)
        for paragraph in _paragraphs(lines, margin):
            _add_paragraph(template, paragraph, margin)
    return template.document(file)


def _paragraphs(lines: list[Line], margin: int) -> Iterator[list[Line]]:
    """Lines are joined only if sentences run on at the margin, as those of a list or a corpus do not."""
    continues = [_may_continue(line, following, margin) for line, following in pairwise(lines)]
    run_on = sum(full and not ends_sentence(line[0]) for line, full in zip(lines, continues, strict=False))
    is_prose = ends_sentence(lines[-1][0]) or any((line["text"] or " ")[0].islower() for line in lines[1:])
    has_sentences = any(ends_sentence(line[0]) for line in lines) or not lines[0][0].islower()
    is_wrapped = margin in _MARGINS and is_prose and has_sentences and 2 * run_on >= max(1, sum(continues))
    paragraph = [lines[0]]
    for line, is_joined in zip(lines[1:], continues, strict=True):
        if not (is_wrapped and is_joined):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph


def _may_continue(line: Line, following: Line, margin: int) -> bool:
    if following["item"] or not all(any(map(str.isalnum, one["text"] or "")) for one in (line, following)):
        return False
    is_indented = following.start("text") - following.start() > line.start("text") - line.start()
    if line["quote"].count(">") != following["quote"].count(">") or (is_indented and ends_sentence(line[0])):
        return False
    has_columns = "\t" in line["text"] or "   " in line["text"]
    reach = cell_len(f"{line[0]} {next(unbreakable(following['text']))}")
    return not has_columns and reach >= _FULL * margin


def _add_paragraph(template: Template, lines: list[Line], margin: int) -> None:
    first = lines[0]
    if len(lines) == 1:  # tabs and wide gaps separate columns
        for cell in re.finditer(r"[^\t ]+(?: {1,2}[^\t ]+)*", first["text"] or ""):
            start = first.start("text") + cell.start()
            template.translate(start, start + len(cell[0]), [cell[0]], text_of)
        return
    texts = [line["text"] for line in lines]
    pieces = [texts[0], *(joint(before, text) + text for before, text in pairwise(texts))]
    width = margin - max(line.start("text") - line.start() for line in lines)
    line_break = "\n" + lines[1]["quote"]
    template.translate(
        first.start("text"),
        lines[-1].end(),
        pieces,
        lambda result: line_break.join(wrapped(unbreakable(text_of(result)), width)),
    )
