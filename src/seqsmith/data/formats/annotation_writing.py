"""Predicted spans as the records that doccano, Prodigy, spaCy and Label Studio import."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from seqsmith.data.formats.annotations import (
    DOCCANO,
    LABEL_STUDIO,
    PRODIGY,
    SPACY,
    SPAN_KEYS,
    fields_of,
    span_keys,
)
from seqsmith.data.offsets import to_utf16
from seqsmith.text.scripts import Offsets

# What tells of an earlier annotation, and would be wrong beside the new spans.
_OUTDATED = frozenset(
    (
        *SPAN_KEYS,
        "tokens",
        "sents",
        "relations",
        "answer",
        "annotator",
        "annotation_id",
        "annotation_approver",
        "paragraphs",
    )
)


_IN_GAP = re.compile(r"(?:(?<=\S) )?(\S+|\s*)")


class Prediction(NamedTuple):
    """A text's spans, as in a tagger's records, with what the tools take beside them."""

    text: str
    spans: Sequence[Mapping[str, Any]]
    words: Offsets
    sentences: Offsets
    source: Mapping[str, Any]  # the input's record, if it had one
    names: Mapping[str, str]  # as in the training data's `info["tool"]`


def _kept(found: Prediction) -> dict[str, Any]:
    """The input's own fields, such as its `id` and `meta`."""
    fields = fields_of(found.source)
    dropped = {*_OUTDATED, *span_keys(fields)} if fields is found.source else set()
    return {
        key: value
        for key, value in fields.items()
        if value != found.text and not key.startswith("_") and (key not in dropped or _is_plain(key, value))
    }


def _is_plain(key: str, value: Any) -> bool:
    """Whether a field with a name such as `label` is the user's own."""
    return key in SPAN_KEYS and isinstance(value, str) and bool(value)


def _doccano(found: Prediction) -> dict[str, Any]:
    """doccano counts as JavaScript does. A project with relations has another form."""
    offset = to_utf16(found.text)
    spans = [[offset(span["start"]), offset(span["end"]), span["label"]] for span in found.spans]
    if "relations" not in found.source and found.names.get("spans") != "entities":
        return {**_kept(found), "text": found.text, "label": spans}
    keys = ("id", "start_offset", "end_offset", "label")
    entities = [dict(zip(keys, [id_, *span], strict=True)) for id_, span in enumerate(spans)]
    return {**_kept(found), "text": found.text, "entities": entities, "relations": []}


def _tokens(found: Prediction) -> Offsets:
    """The words, and all between them but one space after each: spaCy's tokens must spell the whole text."""
    words = sorted(set(found.words))
    gaps = zip(
        [0, *(end for _, end in words)], [*(start for start, _ in words), len(found.text)], strict=True
    )
    others = (one.span(1) for gap in gaps for one in _IN_GAP.finditer(found.text, *gap))
    return sorted([*words, *((start, end) for start, end in others if start < end)])


def _prodigy(found: Prediction) -> dict[str, Any]:
    """With tokens, or Prodigy would refuse a span that does not fit its own."""
    text, tokens = found.text, _tokens(found)
    starts = [start for start, _ in tokens]
    spans = [
        {key: span[key] for key in ("start", "end", "label", "text")}
        | {
            "token_start": bisect_left(starts, span["start"]),
            "token_end": bisect_left(starts, span["end"]) - 1,
        }
        | {"score": span["confidence"]}
        for span in found.spans
    ]
    listed = [
        {"text": text[start:end], "start": start, "end": end, "id": id_, "ws": text[end : end + 1] == " "}
        for id_, (start, end) in enumerate(tokens)
    ]
    return {**_kept(found), "text": text, "tokens": listed, "spans": spans}


def _spacy(found: Prediction) -> dict[str, Any]:
    """What `Doc.from_json` takes."""
    return {
        **_kept(found),
        "text": found.text,
        "ents": [{key: span[key] for key in ("start", "end", "label")} for span in found.spans],
        "sents": [{"start": start, "end": end} for start, end in found.sentences],
        "tokens": [
            {"id": id_, "start": start, "end": end} for id_, (start, end) in enumerate(_tokens(found))
        ],
    }


def _label_studio(found: Prediction) -> dict[str, Any]:
    """A task with a prediction. Its names are those of the training data, or of the usual template."""
    fields, names = fields_of(found.source), found.names
    key = names.get("key", "text")
    if fields is not found.source and fields.get(key) != found.text:
        key = next((name for name, value in fields.items() if value == found.text), key)
    control = {"from_name": names.get("from_name", "label"), "to_name": names.get("to_name", "text")}
    results = [
        {"id": f"span{number}", **control, "type": "labels", "score": span["confidence"]}
        | {"value": {key: span[key] for key in ("start", "end", "text")} | {"labels": [span["label"]]}}
        for number, span in enumerate(found.spans, 1)
    ]
    score = min((span["confidence"] for span in found.spans), default=1.0)
    prediction = {"model_version": "seqsmith", "score": score, "result": results}
    return {"data": {**_kept(found), key: found.text}, "predictions": [prediction]}


WRITERS: dict[str, Callable[[Prediction], dict[str, Any]]] = {
    DOCCANO: _doccano,
    PRODIGY: _prodigy,
    SPACY: _spacy,
    LABEL_STUDIO: _label_studio,
}
