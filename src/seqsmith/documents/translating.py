"""From files to their translations: choosing formats and outputs, and translating segments in chunks."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.notices import held_notices, logger
from seqsmith.data.io import COMPRESSED_SUFFIXES, FilePath, as_paths, display_name, format_suffix, read_bytes
from seqsmith.documents import FORMATS, OTHER_EXTENSIONS
from seqsmith.documents.document import Source
from seqsmith.documents.segment import Record, Segment

Translate = Callable[[list[str]], list[Record]]  # a record has "output", and may have "confidence" or "error"
ShowProgress = Callable[[float], None]  # takes the share of the text that is done
CHUNK_CHARACTERS = 20_000


def translate_files(
    translate: Translate,
    files: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    language: str | None = None,
    overwrite: bool = False,
    progress: ShowProgress | None = None,
    other_inputs: object = (),
) -> list[Record]:
    """Translate each file, and return a summary of each. Nothing is written before all are translated."""
    if not (paths := as_paths(files)):
        raise InputError(f"give the path of a document, or a list of paths (given {files!r})")
    language = _language_code(language, "--language")
    contents = [read_bytes(path) for path in paths]
    formats = [_format_of(path, format) for path in paths]
    outputs = [
        OutputFile(place, [paths, other_inputs], overwrite, parents=place != Path(out))
        for place in _places(paths, formats, out)
    ]
    documents = [
        FORMATS[name](Source(display_name(path), content, encoding, language))
        for path, name, content in zip(paths, formats, contents, strict=True)
    ]
    translate = _quoting_in_warnings(translate)
    refused = translate_segments(translate, [one for each in documents for one in each.segments], progress)
    for output, content in zip(outputs, [document.write() for document in documents], strict=True):
        output.write([content])
    return [
        {"file": path, "out": str(output.path), **_counts(path, document.segments, refused)}
        for path, output, document in zip(paths, outputs, documents, strict=True)
    ]


def translate_source(
    translate: Translate, source: Source, progress: ShowProgress, most_texts: int
) -> tuple[bytes, Record]:
    """The translation of a document in memory, and its counts of segments. No file is opened."""
    source = replace(source, language=_language_code(source.language, "language"))
    document = FORMATS[_format_of(source.name, None)](source)
    progress(0)
    refused = translate_segments(_quoting_in_warnings(translate), document.segments, progress, most_texts)
    return document.write(), _counts(source.name, document.segments, refused)


def translate_segments(
    translate: Translate,
    segments: Sequence[Segment],
    progress: ShowProgress | None = None,
    most_texts: int | None = None,  # in a chunk
) -> dict[str, str]:
    """Give the segments their translations, and return the error of each source that the model refused."""
    by_source: dict[str, list[Segment]] = {}
    for segment in segments:
        by_source.setdefault(segment.source, []).append(segment)
    refused, done, total = {}, 0, sum(map(len, by_source))
    for sources in _chunks(list(by_source), most_texts):
        retried = []
        for source, record in zip(sources, translate(sources), strict=True):
            if "error" in record:
                refused[source] = record["error"]
            else:
                retried += [one for one in by_source[source] if not one.accept(record) and one.fragments()]
        if fragments := list(dict.fromkeys(text for segment in retried for text in segment.fragments())):
            records = dict(zip(fragments, translate(fragments), strict=True))
            for segment in retried:
                segment.accept_fragments([records[text] for text in segment.fragments()])
        done += sum(map(len, sources))
        if progress:
            progress(done / total)
    return refused


def _quoting_in_warnings(translate: Translate) -> Translate:
    """Say each of a model's warnings once, quoting the text that it names by its number in the chunk."""
    said = set()

    def quoting(texts: list[str]) -> list[Record]:
        with held_notices() as notices:
            records = translate(texts)
        for level, message in notices:
            found = re.fullmatch(r"[^:]*, items? (\d+)[^:]*: (.*)", message, re.DOTALL)
            if level >= logging.WARNING and (cause := found[2] if found else message) not in said:
                said.add(cause)
                place = f"at {_quoted(texts[int(found[1]) - 1])}, and perhaps later: " if found else ""
                logger.warning("%s%s", place, cause)
        return records

    return quoting


def _quoted(text: str) -> str:
    return repr(text[:60] + "…" * (len(text) > 60))


def _chunks(texts: list[str], most_texts: int | None) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        if (size := size + len(text)) >= CHUNK_CHARACTERS or len(chunk) == most_texts:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _language_code(given: str | None, option: str) -> str | None:
    if given is not None and not re.fullmatch(r"[A-Za-z]{2,8}([-_][A-Za-z0-9]{1,8})*", str(given)):
        raise InputError(f"{option} takes a code such as de or pt-BR (given {given!r})")
    return given and given.replace("_", "-")


def _named_format(name: str) -> str | None:
    name = OTHER_EXTENSIONS.get(name.lower().lstrip("."), name.lower().lstrip("."))
    return name if name in FORMATS.names() else None


def _format_of(path: str, chosen: str | None) -> str:
    if name := _named_format(str(chosen or format_suffix(path))):
        return name
    names = ", ".join(FORMATS.names())
    if chosen:
        raise InputError(f"unknown format '{chosen}'. Choose from: {names}.")
    cause = f"its extension names no format of documents. Save it as one of {names}, or name its --format."
    raise InputError(cause, display_name(path))


def _places(paths: list[str], formats: list[str], out: FilePath) -> list[Path]:
    """`out` itself for one file. In a folder, files lie as they do below the folder that holds them all."""
    if len(paths) == 1 and not os.path.isdir(out) and not os.fspath(out).endswith(("/", os.sep)):  # noqa: PTH112
        allowed = (None, formats[0], _named_format(format_suffix(paths[0])))
        if _named_format(format_suffix(out)) not in allowed:
            cause = f"a translation keeps its format, so give --out the extension .{formats[0]}."
            raise InputError(cause, out)
        return [Path(out)]
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    top = os.path.commonpath([path.parent for path in whole])
    places: dict[Path, str] = {}
    for path, given in zip(whole, paths, strict=True):
        unpacked = path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path
        if (place := Path(out, unpacked.relative_to(top))) in places:
            raise InputError(f"it would be written to {place}, as {places[place]} is. Name it once.", given)
        places[place] = given
    return list(places)


def _counts(path: str, segments: list[Segment], refused: dict[str, str]) -> Record:
    left = [segment.source for segment in segments if not segment.is_done]
    for source in left[:5]:
        cause = refused.get(source, "the model gave no usable translation.")
        logger.warning("%s: %s is left as it is: %s", path, _quoted(source), cause)
    return {
        "translated": len(segments) - len(left),
        "untranslated": len(left),
        "refused": sum(source in refused for source in left),
    }
