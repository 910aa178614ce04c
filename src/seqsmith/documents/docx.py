"""Word documents. Each paragraph's runs are rewritten, and every other part of the archive stays."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, takewhile
from xml.sax.saxutils import escape

from seqsmith.core.errors import InputError
from seqsmith.data.formats.editable import EditableText
from seqsmith.data.formats.xml_tree import XML_DECLARATION, Element, parse_xml
from seqsmith.data.limits import check_expansion
from seqsmith.documents.document import ATTRIBUTE, Document, Source, Template
from seqsmith.documents.html import translate_attribute
from seqsmith.documents.segment import Piece, Segment, Tag, joined

_TEXT_PART = re.compile(
    r".*wordprocessingml\.(?:(?:document|template)\.main|header|footer|(?:foot|end)notes)\+xml"
)
_STYLES_PART = re.compile(r".*wordprocessingml\.styles\+xml")
_CODE_STYLE = re.compile(r"(?i)verbatim|preformatted|sourcetext|(?<![a-z])code|code(?![a-z])|tok$")
_CONTAINERS = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent", "dir", "bdo")
_LETTERS = {"noBreakHyphen": "\u2011", "softHyphen": "", "lastRenderedPageBreak": "", "rPr": ""}
_WORDS = {"drawing", "pict", "object", "sym", "ruby", "AlternateContent", "fldSimple", "oMath", "pgNum"}
_INVISIBLE_PROPERTIES = ("lang", "noProof", "webHidden")
_MOVABLE = ("bookmarkStart", "bookmarkEnd", "commentRangeStart", "commentRangeEnd", "commentReference")
MOST_ELEMENTS = 5_000_000  # all are held in memory
_STYLE, _TAB = "style", "tab"  # names of tags


def read(source: Source) -> Document:
    archive, contents = _unpack(source)
    segments: list[Segment] = []
    parts: dict[str, Document] = {}

    if sum(content.count(b"</") + content.count(b"/>") for content in contents.values()) > MOST_ELEMENTS:
        raise InputError(f"it has over {MOST_ELEMENTS:,} XML elements. Split it.", source.name)

    def parse(name: str) -> tuple[EditableText, Element]:
        if name not in contents:
            raise InputError(f"its part {name} is missing. Save it again as a Word document.", source.name)
        file = EditableText(contents[name], f"{source.name}, {name}", None, XML_DECLARATION)
        return file, parse_xml(file)

    for listed in parse("[Content_Types].xml")[1].children("Override"):
        name = listed.attributes.get("PartName", "").lstrip("/")
        kind = listed.attributes.get("ContentType", "")
        is_wanted = _TEXT_PART.fullmatch(kind) or (source.language and _STYLES_PART.fullmatch(kind))
        if is_wanted and (name in contents or "main" in kind):
            file, root = parse(name)
            template = Template(file.text, segments)
            _add_part(template, root, source.language)
            parts[name] = template.document(file, has_references=True)
    if not parts:
        raise InputError("this archive holds no Word document. Save it as .docx.", source.name)

    def write() -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            new.comment = archive.comment
            for name, content in contents.items():
                new.writestr(copy(archive.getinfo(name)), parts[name].write() if name in parts else content)
        return packed.getvalue()

    return Document(segments, write)


def _unpack(source: Source) -> tuple[zipfile.ZipFile, dict[str, bytes]]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(source.content))
        entries = archive.infolist()
        unpacked = sum(one.file_size for one in entries)
        if unpacked > (source.most_unpacked or unpacked):
            raise InputError(f"it unpacks to over {source.most_unpacked:,} bytes. Split it.", source.name)
        check_expansion(len(source.content), unpacked, source.name, "split it")
        if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in entries):
            raise zipfile.BadZipFile  # Word has no other methods, and they unpack without a bound
        return archive, {one.filename: archive.open(one).read(one.file_size + 1) for one in entries}
    except InputError:
        raise
    except Exception:  # zipfile passes on whatever the decompressor raises
        cause = "this is not a readable docx file: it is damaged, has a password, or is an older .doc."
        raise InputError(f"{cause} Open it in Word, and save it as .docx.", source.name) from None


def _add_part(template: Template, root: Element, language: str | None) -> None:
    for element in root.descendants():
        is_own = element.namespace == root.namespace
        if is_own and element.name == "p" and not _is_code(element.child("pPr"), "pStyle"):
            _add_paragraph(template, element)
        elif is_own and element.name == "lang" and language and "val" in element.attributes:
            template.set_attribute(element.start, element.opened, f"{element.prefix}val", language)
        elif element.name == "docPr":  # a picture's description
            for found in ATTRIBUTE.finditer(template.text, element.start, element.opened):
                if found[1] in ("descr", "title"):
                    translate_attribute(template, found)


def _is_code(properties: Element | None, name: str) -> bool:
    style = properties and properties.child(name)
    return bool(style and _CODE_STYLE.search(style.attributes.get("val", "")))


@dataclass(frozen=True)
class _Text:
    """Text, how it looks, and the start of its run, up to the end of the run's properties."""

    text: str
    look: tuple[object, ...]
    opening: Tag


Item = _Text | Tag
_NO_TEXT = _Text("", (), Tag(""))


def _add_paragraph(template: Template, paragraph: Element) -> None:
    """Tabs divide a paragraph into segments, as they divide it into columns."""
    children = [child for child in paragraph.children() if child.name != "pPr"]
    stretches: list[list[Item]] = [[]]
    for item in _with_fields(_items(template, children), paragraph.prefix):
        stretches[-1].append(item)
        if isinstance(item, Tag) and item.name == _TAB:
            stretches.append([])
    styled = [_styled(_with_whole_words(stretch)) for stretch in stretches]
    segments = [(template.segment(pieces), usual) for pieces, usual in styled]

    def write() -> str | None:
        if not any(segment.is_changed for segment, _ in segments):
            return None
        return "".join(_runs(segment.result(), usual, paragraph.prefix) for segment, usual in segments)

    if any(segment.source for segment, _ in segments):
        template.rewrite(children[0].start, children[-1].end, write)


def _items(template: Template, elements: list[Element]) -> Iterator[Item]:
    for element in elements:
        name, inside = element.name, [one for one in element.children() if not one.name.endswith("Pr")]
        is_link = name == "fldSimple" and "HYPERLINK" in element.attributes.get("instr", "")
        if name == "r":
            yield from _run_items(template, element)
        elif (name in _CONTAINERS or is_link) and inside:
            yield Tag(template.later(element.start, inside[0].start), "open", name)
            yield from _items(template, inside)
            yield Tag(template.later(inside[-1].end, element.end), "close", name)
        elif name != "proofErr":  # which marks a misspelt word of the original
            yield Tag(template.later(element.start, element.end), name=name, is_word=name in _WORDS)


def _run_items(template: Template, run: Element) -> Iterator[Item]:
    """Each child that is no text becomes a run of its own."""
    properties = run.child("rPr")
    opening = template.later(run.start, properties.end if properties else run.opened)
    for child in run.children():
        is_text = child.name in _LETTERS or (child.name == "t" and not _is_code(properties, "rStyle"))
        if is_text and (text := _LETTERS.get(child.name, child.text)):
            yield _Text(text.replace("\n", " "), _look(properties), Tag(opening, "open", _STYLE))
        elif not is_text:
            name = {"ptab": _TAB, "instrText": f"instruction {child.text}"}.get(child.name, child.name)
            markup = partial(_run, run.prefix, opening, template.later(child.start, child.end))
            is_word = child.name in _WORDS or child.name == "t"
            yield Tag(markup, name=child.attributes.get("fldCharType", name), is_word=is_word)


def _look(properties: Element | None) -> tuple[object, ...]:
    """The properties that a reader can see. Word also splits runs by their language and their editing."""
    look = []
    for one in properties.descendants() if properties else ():
        values = sorted(item for item in one.attributes.items() if item[0] != "hint")
        if one.name not in _INVISIBLE_PROPERTIES and (values or one.name != "rFonts"):
            look.append((one.name, *values))
    return tuple(look)


def _run(prefix: str, opening: Callable[[], str], content: Callable[[], str]) -> str:
    return f"{opening()}{content()}</{prefix}r>"


def _with_fields(items: Iterable[Item], prefix: str) -> list[Item]:
    """A field, such as a page number, is one word, since Word computes its text. A link's text is translated.

    So is that of a field that goes on in further paragraphs, as a table of contents does.
    """
    result: list[Item] = []
    begins: list[int] = []
    for item in items:
        result.append(item)
        if isinstance(item, Tag) and item.name == "begin":
            begins.append(len(result) - 1)
        elif isinstance(item, Tag) and item.name == "end" and begins:
            start = begins.pop()
            own = result[start:]
            names = [one.name if isinstance(one, Tag) else "" for one in own]
            instruction = "".join(name.partition(" ")[2] for name in names if name.startswith("instruction"))
            sides = Counter(one.side for one in own if isinstance(one, Tag))
            if sides["open"] != sides["close"]:
                continue
            if instruction.split()[:1] == ["HYPERLINK"] and "separate" in names:
                shown = names.index("separate") + 1
                opening = Tag(partial(_as_written, own[:shown], prefix), "open", "field")
                result[start:] = [opening, *own[shown:-1], replace(item, side="close", name="field")]
            else:
                result[start:] = [Tag(partial(_as_written, own, prefix), is_word=True)]
    return result


def _as_written(items: list[Item], prefix: str) -> str:
    runs = (
        _runs([one.text], one.opening, prefix) if isinstance(one, _Text) else one.written() for one in items
    )
    return "".join(runs)


def _with_whole_words(items: list[Item]) -> list[Item]:
    """Bookmarks and comments that start or end within a word move to its end."""
    result: list[Item] = []
    waiting: list[Item] = []
    for item in items:
        last = result[-1] if result else None
        is_in_word = isinstance(last, _Text) and last.text[-1].isalnum()
        if is_in_word and isinstance(item, Tag) and item.name in _MOVABLE:
            waiting.append(item)
            continue
        if waiting and isinstance(item, _Text):
            ending = "".join(takewhile(str.isalnum, item.text))
            if ending:
                result.append(replace(item, text=ending))
            item = replace(item, text=item.text[len(ending) :])
            if not item.text:
                continue
        result += [*waiting, item]
        waiting = []
    return result + waiting


def _styled(items: list[Item]) -> tuple[list[Piece], Tag]:
    """The pieces, with a pair around text that does not look as most does, and the usual run's start."""
    texts, depth = [], 0
    lengths = Counter[tuple[object, ...]]()  # of the text outside links
    for item in items:
        if isinstance(item, Tag):
            depth += {"open": 1, "close": -1, None: 0}[item.side]
        else:
            texts.append(item)
            lengths[item.look] += len(item.text) if depth <= 0 else 0
    # Plain text counts for more, so that a sentence that is mostly bold still has its bold part marked.
    usual = max(texts, key=lambda one: lengths[one.look] / (1 + len(one.look)) ** 2, default=_NO_TEXT)
    pieces: list[Piece] = []
    for look, group in groupby(_with_plain_spaces(items), lambda item: getattr(item, "look", None)):
        own = list(group)
        content = [item.text if isinstance(item, _Text) else item for item in own]
        if isinstance(first := own[0], _Text) and look != usual.look:
            content = [first.opening, *content, Tag("", "close", _STYLE)]
        pieces += content
    return pieces, usual.opening


def _with_plain_spaces(items: list[Item]) -> Iterator[Item]:
    """A run of one space looks as the text before it does."""
    last: Item | None = None
    for item in items:
        if isinstance(item, _Text) and item.text == " " and isinstance(last, _Text):
            item = replace(last, text=" ")
        yield item
        last = item


def _runs(pieces: list[Piece], usual: Tag, prefix: str) -> str:
    parts, opening = [], usual
    for piece in joined(pieces):
        if isinstance(piece, str):
            text = f'<{prefix}t xml:space="preserve">{escape(piece)}</{prefix}t>'
            parts.append(f"{opening.written()}{text}</{prefix}r>")
        elif piece.name == _STYLE:
            opening = piece if piece.side == "open" else usual
        else:
            parts.append(piece.written())
    return "".join(parts)
