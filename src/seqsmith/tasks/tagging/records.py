"""The record of a tagged input."""

from collections.abc import Sequence

import numpy as np

from seqsmith.tasks.predictor import Record
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.tasks.tagging.inference import Path
from seqsmith.tasks.tagging.schema import InputSentence


def tag_record(sentence: InputSentence, columns: TagColumns, paths: Sequence[Path], details: bool) -> Record:
    """Without `details`, it has no offsets, confidences or spans."""
    found = list(zip(columns, paths, strict=True))
    written = [tags.written(tags.decode(path.ids, sentence.words)) for tags, path in found]
    typed = [map(int, own) if tags.keeps_numbers else own for tags, own in zip(columns, written, strict=True)]
    record: Record = {"input": sentence.text, "output": list(zip(sentence.written, *typed, strict=True))}
    if details:
        confidences = [path.confidences() for path in paths]
        record |= {"offsets": sentence.offsets, "confidences": np.min(confidences, 0).tolist()}
    record["formatted"] = sentence.filled(*written)
    if details and columns.chained[0].scheme:
        record["spans"] = []
        for tags, path in found:
            for label, first, after in tags.spans(path.ids) if tags.scheme else ():
                start, end = sentence.offsets[first][0], sentence.offsets[after - 1][1]
                place = {"text": sentence.text[start:end], "start": start, "end": end}
                record["spans"].append(
                    {"label": tags.label(label), **place, "confidence": path.probability(first, after)}
                )
    return record
