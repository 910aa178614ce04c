"""A COCO results file, joined with the captions of COCO annotation files."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.json import parse_document, read_records
from seqsmith.data.io import DataFile, clean


def looks_like_coco(text: str) -> bool:
    """Whether this is an annotation file."""
    return bool(re.match(r"\s*\{", text)) and '"annotations"' in text and '"image_id"' in text


def join_results(
    results: DataFile, annotations: Sequence[DataFile]
) -> tuple[list[str], list[list[str]], int]:
    """Each result's caption, the annotations of its picture, and how many pictures have no result."""
    references: dict[str, list[str]] = {}
    for file in annotations:
        for _, picture, caption in _annotations(file):
            references.setdefault(picture, []).append(caption)
    outputs = _outputs(results, references, " or ".join(file.name for file in annotations))
    if missing := [picture for picture in references if picture not in outputs]:
        counts = f"{len(missing):,} of the {len(references):,} annotated pictures"
        logger.warning("%s have no result and are left out: %s.", counts, name_lines(missing, "picture"))
    return list(outputs.values()), [references[picture] for picture in outputs], len(missing)


def results_by_annotation(results: DataFile, annotations: DataFile) -> dict[int, str]:
    """The result for the picture of each annotation that has one. They are counted from 1."""
    pictures = [picture for _, picture, _ in _annotations(annotations)]
    outputs = _outputs(results, set(pictures), annotations.name)
    return {number: outputs[picture] for number, picture in enumerate(pictures, 1) if picture in outputs}


def _annotations(file: DataFile) -> Iterator[tuple[str, str, str]]:
    document = parse_document(file)
    records = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(records, list):
        cause = 'this has no list of "annotations". Give the results first, then COCO annotation files.'
        raise InputError(cause, file.name)
    return _captions(records, range(1, len(records) + 1), "annotation", file.name)


def _outputs(results: DataFile, annotated: Container[str], names: str) -> dict[str, str]:
    outputs: dict[str, str] = {}
    records = read_records(results)
    for place, picture, caption in _captions(records.items, records.lines, records.unit, results.name):
        if picture in outputs:
            raise InputError(f"picture {picture} has a second caption. Keep one for each picture.", place)
        if picture not in annotated:
            cause = f"picture {picture} has no caption in {names}. Give the annotations of the same pictures."
            raise InputError(cause, place)
        outputs[picture] = caption
    if not outputs:
        raise InputError("there are no captions to score.", results.name)
    return outputs


def _captions(
    records: list[Any], numbers: Sequence[int], unit: str, origin: str
) -> Iterator[tuple[str, str, str]]:
    """The place, picture and caption of each record."""
    for number, record in zip(numbers, records, strict=True):
        place = f"{origin}, {unit} {number}"
        fields = record if isinstance(record, dict) else {}
        for key in ("image_id", "caption"):
            if not isinstance(fields.get(key), str):
                cause = f'it has no usable "{key}". Write it as {{"image_id": 42, "caption": "a dog runs"}}.'
                raise InputError(cause, place)
        yield place, fields["image_id"].removesuffix(".0"), clean(fields["caption"])
