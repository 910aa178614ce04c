"""Records hold text as the user writes it, although a predictor reads and writes normalised text."""

from collections.abc import Iterator, Sequence
from typing import Any

from seqsmith.data.dataset import Dataset
from seqsmith.tasks.predictor import Predictor, Record
from seqsmith.text.normal_form import NormalForm

_ECHOES = ("input", "source", "target", "story")


def trained_form(predictor: Predictor) -> NormalForm:
    return NormalForm.model_validate(predictor.settings.data.normal_form or {})


def in_trained_form(records: list[Record], predictor: Predictor) -> list[Record]:
    """With the outputs' letters composed as those of the training text were."""
    if predictor.settings.data.normal_form:
        form = trained_form(predictor)
        for one in (one for record in records for one in (record, *record.get("nbest", ()))):
            one["output"] = form.apply(one["output"])
    return records


def with_originals(records: list[Record], data: Dataset) -> list[Record]:
    """Where a record repeats a text of its example, put the original in its place."""
    if not data.originals:
        return records
    by_row = len(records) == len(data)  # otherwise there is a record for each reference
    of_all = {} if by_row else dict(_spellings(data, range(len(data))))
    for row, record in enumerate(records):
        for key in record.keys() & _ECHOES:
            # A source and its target may differ only in their form.
            written = dict(_spellings(data, [row], key == "target")) if by_row else of_all
            value = record[key]
            originals = [
                written.get(text, text) if isinstance(text, str) else text for text in _listed(value)
            ]
            record[key] = originals if isinstance(value, list) else originals[0]
    return records


def output_of(record: Record) -> Any:
    """What `predict` gives without `details`."""
    return [candidate["output"] for candidate in record["nbest"]] if "nbest" in record else record["output"]


def _spellings(data: Dataset, rows: Sequence[int], last_wins: bool = False) -> Iterator[tuple[str, str]]:
    """Each normalised text of these rows with its original, ending with the first column or the last."""
    for role in data.columns if last_wins else reversed(list(data.columns)):
        for row in rows:
            texts = zip(_listed(data[role][row]), _listed(data.original(role)[row]), strict=True)
            yield from (pair for pair in texts if isinstance(pair[0], str))


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]
