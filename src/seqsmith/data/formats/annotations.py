"""The JSON of doccano, Prodigy, spaCy and Label Studio: texts with spans at character offsets."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.formats.conll import TEXT_NAMES, WORD_NAMES
from seqsmith.data.offsets import Mark
from seqsmith.data.spans import spans_of
from seqsmith.data.table import as_text, is_collection

DOCCANO, PRODIGY, SPACY, LABEL_STUDIO = TOOLS = ("doccano", "prodigy", "spacy", "label-studio")
SPAN_KEYS = ("label", "labels", "entities", "ents", "spans", "annotations")
_TEXT_KEYS = (*TEXT_NAMES, "data", "content", "input")
_START_KEYS, _END_KEYS = ("start", "start_offset", "start_char"), ("end", "end_offset", "end_char")
_LABEL_KEYS = ("label", "labels", "type", "entity", "entity_group")
_ANNOTATOR_KEYS = ("_annotator_id", "_session_id", "annotator")
_PREDICTED = re.compile(r"prediction(_\d+)?")  # as `predict --out` adds them
_ANSWERS = {"reject": "rejected", "ignore": "ignored"}
BINARY = "partly annotated"  # a binary answer judges one span, and says nothing of the rest of its text


@dataclass
class Annotation:
    """What one annotator made of one text."""

    text: str
    marks: dict[str, list[Mark]] = field(default_factory=dict)  # by the key or group that lists them
    annotator: str | None = None
    skipped: str | None = None  # why it is no example, as in "rejected"
    target: str | None = None  # Label Studio's name for the text


def _first(record: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _listed(value: Any) -> list[Any]:
    return list(value) if is_collection(value) and not isinstance(value, Mapping) else []


def _is_offset(value: Any) -> bool:
    return (as_text(value) or "").removeprefix("-").isdecimal()


def _is_span(item: Any) -> bool:
    if isinstance(item, Mapping):
        return _first(item, _START_KEYS) is not None and _first(item, _LABEL_KEYS) is not None
    parts = _listed(item)
    return len(parts) >= 3 and _is_offset(parts[0]) and _is_offset(parts[1])


def span_keys(record: Mapping[str, Any]) -> list[str]:
    return [key for key, value in record.items() if any(map(_is_span, _listed(value)))]


def as_record(item: Any) -> Any:
    """spaCy's pair of a text and its entities as a mapping. Anything else stays."""
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        if isinstance(item[1], Mapping):
            return {"text": item[0], "ents": item[1].get("entities", []), "spans": item[1].get("spans", {})}
        if isinstance(item[1], list | tuple) and (not item[1] or _is_span(item[1][0])):
            return {"text": item[0], "ents": item[1]}
    return item


def has_words(record: Mapping[str, Any]) -> bool:
    """Whether a record lists its words, which then have tags and no offsets."""
    return any(isinstance(word, str) for key in WORD_NAMES for word in _listed(record.get(key))[:1])


def tool_of(records: Sequence[Any]) -> str | None:
    """The tool whose form these records have, or None if they hold no span annotations."""
    if not all(isinstance(record, Mapping) for record in records) or any(map(has_words, records)):
        return None
    for record in records:
        if "annotation_id" in record or isinstance(_task_of(record).get("data"), Mapping):
            return LABEL_STUDIO
        if "ents" in record or "paragraphs" in record or isinstance(record.get("spans"), Mapping):
            return SPACY
        if "_input_hash" in record or span_keys(record)[:1] == ["spans"]:
            return PRODIGY
        for span in (_listed(record[key])[0] for key in span_keys(record)):
            return LABEL_STUDIO if isinstance(span, Mapping) and "labels" in span else DOCCANO
    lists = [(key, one[key]) for one in records for key in SPAN_KEYS if key in one]
    if lists and all(is_collection(value) and not _listed(value) for _, value in lists):  # no text has a span
        return PRODIGY if lists[0][0] == "spans" else DOCCANO
    return None


def _task_of(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """In cloud storage, Label Studio puts the task within each annotation."""
    return record["task"] if isinstance(record.get("task"), Mapping) and "result" in record else record


def fields_of(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """The part of a record that has its text."""
    data = _task_of(record).get("data")
    return data if isinstance(data, Mapping) else record


def text_key(records: Sequence[Mapping[str, Any]], trained: str | None = None) -> str | None:
    """Label Studio's texts have the name that the user gave them.

    It is the field that has the spans' own texts; or else that of training, a usual one or the longest.
    """
    spelled, lengths = Counter[str](), Counter[str]()
    for record in records:
        quoted = list(_quoted(record))
        for key, value in fields_of(record).items():
            if isinstance(value, str) and not key.endswith("_at") and key not in _ANNOTATOR_KEYS:
                spelled[key] += sum(value.startswith(text, start) for start, text in quoted)
                lengths[key] += len(value)
    usual = [trained, *_TEXT_KEYS]
    ranks = {key: -usual.index(key) if key in usual else -len(usual) for key in sorted(lengths)}
    return max(ranks, key=lambda key: (spelled[key], ranks[key], lengths[key]), default=None)


def _quoted(value: Any) -> Iterator[tuple[int, str]]:
    """The start and the text of each span, at any depth."""
    if isinstance(value, Mapping):
        if isinstance(value.get("start"), int) and isinstance(value.get("text"), str):
            yield value["start"], value["text"]
        value = list(value.values())
    for item in _listed(value):
        yield from _quoted(item)


def texts_of(record: Mapping[str, Any], tool: str | None, key: str | None) -> list[str]:
    """A record has one text, but for a document of spaCy 2 with its paragraphs. `key` may name it."""
    if "paragraphs" in record and tool == SPACY:
        return [_spacy_paragraph(one).text for one in _mappings(record["paragraphs"])]
    fields = fields_of(record)
    texts = [as_text(fields[one]) for one in ([key] if key else _TEXT_KEYS) if one in fields]
    if all(text is None for text in texts):
        raise InputError(f"the record has no text. Give it one under '{key or 'text'}'.")
    return [next(filter(None, texts), "")]


def _predicted_keys(record: Mapping[str, Any]) -> list[str]:
    return [key for key, value in record.items() if _PREDICTED.fullmatch(str(key)) and is_collection(value)]


def has_predictions(record: Mapping[str, Any]) -> bool:
    """Whether a record has Label Studio's predictions, or those that `predict --out` adds."""
    listed = _listed(record.get("predictions"))
    return bool(_predicted_keys(record)) or any(isinstance(one, Mapping) for one in listed)


def has_annotations(record: Mapping[str, Any]) -> bool:
    keys = {*span_keys(record), "annotations", "completions", "spans"} - {*_predicted_keys(record)}
    return any(is_collection(record.get(key)) and len(record[key]) for key in keys)


def annotations_in(
    record: Mapping[str, Any], tool: str, key: str | None, predictions: bool
) -> Iterator[Annotation]:
    """Those of one record, whose text `key` may name. With `predictions`, its newest ones instead."""
    if "paragraphs" in record and tool == SPACY:
        yield from map(_spacy_paragraph, _mappings(record["paragraphs"]))
        return
    (text,), added = texts_of(record, tool, key), _predicted_keys(record)
    if predictions and added:
        yield Annotation(text, {added[-1]: [one for item in record[added[-1]] for one in _marks(item)]})
        return
    if fields_of(record) is not record:
        yield from _label_studio_task(record, text, predictions)
        return
    keys = dict.fromkeys([*span_keys(record), *SPAN_KEYS])
    groups = {key: record[key] for key in keys if key in record and key not in added}
    if isinstance(groups.get("spans"), Mapping):
        groups |= groups.pop("spans")
    items = [
        (key, item) for key, value in groups.items() for item in _listed(value) if not isinstance(item, str)
    ]
    # Early doccano lists the spans of all users together.
    by_user: dict[Any, dict[str, list[Mark]]] = {}
    for key, item in items:
        is_keyed = isinstance(item, Mapping)
        if not (is_keyed and item.get("answer") in tuple(_ANSWERS)):
            user = as_text(item.get("user")) if is_keyed else ""
            by_user.setdefault(user, {}).setdefault(key, []).extend(_marks(item))
    skipped = BINARY if record.get("_view_id") == "ner" else _ANSWERS.get(str(record.get("answer")))
    if "annotation_id" in record and not as_text(record["annotation_id"]):
        skipped = "unannotated"
    for user, marks in by_user.items() or [("", {})]:
        annotator = user or as_text(_first(record, _ANNOTATOR_KEYS)) or None
        yield Annotation(text, marks, annotator, skipped)


def _mappings(value: Any) -> list[Mapping[str, Any]]:
    if value is not None and not (isinstance(value, list) and all(isinstance(one, Mapping) for one in value)):
        raise InputError(f"found {reprlib.repr(value)} in place of a list of objects. Export the data again.")
    return value or []


def _marks(item: Any) -> list[Mark]:
    """One for each label of a span."""
    if isinstance(item, Mapping):
        start, end, label, text = (
            _first(item, keys) for keys in (_START_KEYS, _END_KEYS, _LABEL_KEYS, ["text"])
        )
    else:
        start, end, label, text = *[*_listed(item), None, None, None][:3], None
    labels = [(as_text(one) or "").strip() for one in (_listed(label) if is_collection(label) else [label])]
    if not (_is_offset(start) and _is_offset(end) and labels and all(labels)):
        raise InputError(f"{reprlib.repr(item)} is no span. Give it a start, an end and a label.")
    offsets = [int(as_text(offset) or 0) for offset in (start, end)]
    return [Mark(one, offsets[0], offsets[1], text if isinstance(text, str) else None) for one in labels]


def _label_studio_task(record: Mapping[str, Any], text: str, predictions: bool) -> Iterator[Annotation]:
    """An annotation that is the ground truth overrules the others."""
    keys = ["predictions"] if predictions else ["annotations", "completions"]
    given = [record] if "result" in record else _mappings(_first(record, keys))
    done = [one for one in given if not (one.get("was_cancelled") or one.get("skipped"))]
    if not done:
        yield Annotation(text, skipped="cancelled" if given else "unannotated")
    for number, one in enumerate([one for one in done if one.get("ground_truth")] or done):
        user = one.get("completed_by")
        annotator = as_text(user.get("id") if isinstance(user, Mapping) else user) or f"#{number}"
        found = Annotation(text, annotator=annotator)
        for result in _mappings(one.get("result")):
            if isinstance(value := result.get("value"), Mapping) and value.get("labels"):
                found.marks.setdefault(str(result.get("from_name", "label")), []).extend(_marks(value))
                found.target = as_text(result.get("to_name"))
        yield found


def _spacy_paragraph(paragraph: Mapping[str, Any]) -> Annotation:
    """In the training format of spaCy 2, the entities are offsets or else the BILUO tags of the tokens."""
    tokens = [one for own in _mappings(paragraph.get("sentences")) for one in _mappings(own.get("tokens"))]
    words, raw = [str(token.get("orth", "")) for token in tokens], paragraph.get("raw")
    text = raw if isinstance(raw, str) and raw else " ".join(words)
    if text is raw and (entities := _listed(paragraph.get("entities"))):
        return Annotation(text, {"ents": [mark for item in entities for mark in _marks(item)]})
    offsets, end = [], 0
    for word in words:
        if (start := text.find(word, end)) < 0:
            raise InputError(f"the token {word!r} is not in the paragraph's raw text. Correct one of them.")
        offsets.append((start, end := start + len(word)))
    spans = spans_of([str(token.get("ner") or "O") for token in tokens])
    return Annotation(
        text, {"ents": [Mark(one, offsets[first][0], offsets[after - 1][1]) for one, first, after in spans]}
    )
