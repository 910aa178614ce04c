"""Scoring any system's output."""

import os
from collections.abc import Iterable
from typing import Any

from seqsmith.api.caption_scoring import score_caption_files
from seqsmith.core.errors import InputError
from seqsmith.data.annotated import SPAN_TABLE, read_annotated, records_in, records_of, spans_for
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import EXCEL, PARQUET
from seqsmith.data.formats.conll import guess_format, parse_columns
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import holds_json
from seqsmith.data.formats.links import as_pharaoh
from seqsmith.data.formats.treebank import parse_tree_texts, parse_treebank, split_output_trees
from seqsmith.data.io import DataFile, split_lines
from seqsmith.data.normalising import encodable
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import (
    OUTPUTS,
    REFERENCES,
    file_lines,
    is_table,
    refuse_markup,
    without_blank_end,
)
from seqsmith.data.reader import read_file
from seqsmith.data.schema import Schema
from seqsmith.data.sentences import TAGGED
from seqsmith.data.tag_columns import asks_for_several
from seqsmith.metrics import report
from seqsmith.metrics.alignment import parse_links
from seqsmith.metrics.registry import LABEL_METRICS, REFERENCE_FREE_METRICS, TAG_METRICS, TREE_METRICS
from seqsmith.metrics.tagging import SPAN_METRICS, mark_spans, offset_measures
from seqsmith.metrics.text import note_normal_forms

Lines = str | os.PathLike[str] | Iterable[str]
_Source = DataFile | Iterable[str]


def metric(
    name: str, outputs: Lines, *references: Lines, encoding: str | None = None, **options: Any
) -> dict[str, Any]:
    """Score `outputs` against one or more sets of references. Each is a file, or a list of its lines.

    Of a CSV, Excel or Parquet table, one column is read, with the options `header`, `delimiter` and `sheet`.

    The result holds the score under `name`, and its signature. Options: `tokenizer` (BLEU), `lowercase`,
    `unit`. For the scores of trees, a file may be an indented treebank. For those of tags and words, it may
    be CoNLL or CoNLL-U, and the option `column` chooses the tags; or it holds span annotations. For `aer`,
    it holds word links.

    Captions may be COCO results and annotations, or timed sentences, whose option `skip_missing` leaves out
    the videos that have no predictions.
    """
    if not references and name not in REFERENCE_FREE_METRICS:
        raise InputError("give at least one set of references.")
    given_options = {key: value for key, value in options.items() if value is not None}
    reading = ReadOptions.parse(
        {key: given_options.pop(key, None) for key in ("header", "delimiter", "sheet")}
    )
    sources = [
        DataFile(given, encoding) if isinstance(given, str | os.PathLike) else given
        for given in (outputs, *references)
    ]
    if caption_scores := score_caption_files(name, sources, given_options):
        return caption_scores
    if name in TAG_METRICS and (wanted := _annotations(sources[1], given_options)):
        return _score_offsets(name, sources, wanted, given_options)
    if name in TAG_METRICS and any(map(_column_format, sources[1:])):
        return _score_columns(name, sources, given_options, reading.header)
    output_name, output_lines = _lines(sources[0], "the outputs", OUTPUTS, reading)
    if name == "aer":
        output_lines = _link_lines(output_lines, output_name)
    reference_sets = []
    for number, given in enumerate(sources[1:], 1):
        reference_name, lines = _lines(given, f"reference set {number}", REFERENCES, reading)
        unit = "tree" if name in TREE_METRICS else "line"
        if name in TREE_METRICS:
            lines = _reference_trees(lines, reference_name, isinstance(given, DataFile))
            if number == 1 and isinstance(outputs, str | os.PathLike):
                output_lines = split_output_trees(output_lines, len(lines))
        if name == "aer":
            lines = _link_lines(lines, reference_name, len(output_lines))
        if isinstance(given, DataFile):
            lines = without_blank_end(lines, len(output_lines), reference_name)
        if number == 1 and isinstance(sources[0], DataFile):
            output_lines = without_blank_end(output_lines, len(lines), output_name)
            if name not in LABEL_METRICS:
                refuse_markup(output_lines, lines, output_name)
        if isinstance(given, DataFile) and name not in ("aer", *LABEL_METRICS):
            refuse_markup(lines, output_lines, reference_name, "outputs")
        if len(lines) != len(output_lines):
            raise InputError(
                f"the numbers of {unit}s differ: {len(output_lines):,} in {output_name} and {len(lines):,} "
                f"in {reference_name}. Each set of references needs one {unit} for each output."
            )
        reference_sets.append(lines)
    by_example = list(zip(*reference_sets, strict=True)) or [("",)] * len(output_lines)
    note_normal_forms(output_lines, by_example)
    scores = report([name], output_lines, by_example, **given_options)
    return scores | {"examples": len(output_lines) - scores.get("without_reference", 0)}


def _annotations(source: _Source, options: dict[str, Any], are_outputs: bool = False) -> Dataset | None:
    """The texts and spans of an annotation tool's export, or None for anything else."""
    if not isinstance(source, DataFile) or source.suffix in (*EXCEL.suffixes, *PARQUET.suffixes):
        return None
    plain = ReadOptions()
    if holds_json(source, TAGGED, plain):
        return read_annotated(records_in(source), options.get("column"), are_outputs)
    if SPAN_TABLE.matches(source, TAGGED, plain):
        table = read_delimited(source, TAGGED, ReadOptions(header=True))
        return read_annotated(records_of(table), options.get("column"), are_outputs)
    return None


def _score_offsets(
    name: str, sources: list[_Source], wanted: Dataset, options: dict[str, Any]
) -> dict[str, Any]:
    if name not in SPAN_METRICS or sources[2:] or options.keys() - {"column"}:
        cause = "span annotations have f1, precision and recall, with one file of references and no options."
        raise InputError(cause, wanted.origin)
    if (found := _annotations(sources[0], options, are_outputs=True)) is None:
        raise InputError("it holds spans at offsets. Give the outputs in such a file too.", wanted.origin)
    measure = offset_measures(spans_for(wanted, found), wanted["spans"])[name]
    return {name: measure.value, "signatures": {name: measure.signature}, "examples": len(wanted)}


def _column_format(source: _Source) -> str | None:
    """`conll` or `conllu`, or None for an example a line."""
    if not isinstance(source, DataFile) or is_table(source):
        return None
    guess = guess_format(source, columns=2)
    if guess.format != "conll":
        return "conllu" if guess.format == "conllu" else None
    # Labels such as `Group A` are columns too, but have neither sentence breaks nor spans.
    rows = [line.split() for line in split_lines(source.text)]
    has_sentences = [] in rows and not guess.in_doubt
    return "conll" if has_sentences or mark_spans([[row[-1] for row in rows if len(row) > 1]]) else None


def _score_columns(
    name: str, sources: list[_Source], options: dict[str, Any], header: bool | None
) -> dict[str, Any]:
    """Score the tags, or the words, of files with a word a line."""
    files = [source for source in sources if isinstance(source, DataFile)]
    if len(files) < len(sources):
        raise InputError("references in columns need outputs in a file. Give all as files, or all as lists.")
    settings = ReadOptions.parse({"column": options.pop("column", None), "header": header})
    if asks_for_several(settings.column):
        raise InputError("a metric scores one column at a time. Give --column one of them.")
    formats = [_column_format(file) for file in files]
    words = [_sentences(file, chosen, settings) for file, chosen in zip(files, formats, strict=True)]
    for file, sentences in zip(files[1:], words[1:], strict=True):
        if len(sentences) != len(words[0]):
            raise InputError(
                f"the numbers of sentences differ: {len(words[0]):,} in {files[0].name} and "
                f"{len(sentences):,} in {file.name}. Give both in one format, with the same sentences."
            )
    resegmented = not formats[0] or (formats[0] == "conllu" and words[0] != words[1])
    unit = options.setdefault("unit", "tags" if name == "accuracy" else "words" if resegmented else "spans")
    items = words if unit == "words" else _aligned_tags(files, settings)
    if unit == "spans" and not mark_spans(items[1]):
        cause = (
            f"its tags mark no spans, so they have no {name}. Use accuracy, or unit='words' for the words."
        )
        raise InputError(cause, files[1].name)
    # On a line of items, a space inside one would split it.
    inner_space = "" if unit == "words" else "\xa0"
    outputs, *references = (
        [" ".join(inner_space.join(item.split()) for item in sentence) for sentence in sentences]
        for sentences in items
    )
    return report([name], outputs, list(zip(*references, strict=True)), **options) | {
        "examples": len(outputs)
    }


def _sentences(file: DataFile, chosen: str | None, settings: ReadOptions) -> list[list[str]]:
    if chosen is None:
        return [line.split() for line in split_lines(file.normal_text) if line.strip()]
    parsed = parse_columns(file, chosen == "conllu", settings)
    return parsed.column(parsed.word_column)


def _aligned_tags(files: list[DataFile], settings: ReadOptions) -> list[list[list[str]]]:
    output, *references = (read_file(file, TAGGED, settings) for file in files)
    for reference in references:
        for index, (given, wanted) in enumerate(zip(output["words"], reference["words"], strict=False)):
            if given != wanted:
                cause = (
                    f"sentence {index + 1} has other words than in {reference.origin}, line "
                    f"{reference.lines[index]}. Tags can be compared only on the same words."
                )
                raise output.error(index, cause)
    return [list(data["tags"]) for data in (output, *references)]


def _reference_trees(lines: list[str], origin: str, from_file: bool) -> list[str]:
    if from_file:
        trees = parse_treebank("\n".join(lines), origin)
    else:
        trees = parse_tree_texts(lines, range(1, len(lines) + 1), origin, "item")
    return [tree for (tree,) in trees["targets"]]


def _link_lines(lines: list[str], origin: str, pairs: int | None = None) -> list[str]:
    lines = as_pharaoh(lines, origin, pairs)
    lowest: list[int] = []
    for number, line in enumerate(lines, 1):
        try:
            lowest += map(min, parse_links(line)[1])
        except InputError as error:
            raise InputError(error.cause, origin, number) from None
    if len(lowest) >= 50 and min(lowest) > 0:
        raise InputError("no link has position 0. Links such as 0-1 must count from 0, not from 1.", origin)
    return lines


def _lines(given: _Source, role: str, schema: Schema, reading: ReadOptions) -> tuple[str, list[str]]:
    if isinstance(given, DataFile):
        return given.name, file_lines(given, schema, reading)
    lines = list(given)
    if not all(isinstance(line, str) for line in lines):
        raise InputError(
            f"{role} must be a list of texts. Pass several sets of references as further arguments."
        )
    return role, list(map(encodable, lines))
