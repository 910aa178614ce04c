"""Cutting very long sentences, such as a CoNLL file without blank lines, into pieces to train on."""

from dataclasses import replace
from itertools import pairwise

from seqsmith.data.dataset import Dataset
from seqsmith.data.spans import spans_of, standard_tags
from seqsmith.tasks.tagging.inference import LONGEST_SENTENCE, WINDOW


def in_pieces(data: Dataset) -> Dataset:
    """With a row for each piece of a long sentence. Nothing is left out, and spans stay whole if they fit."""
    if max(map(len, data["words"])) <= LONGEST_SENTENCE:
        return data
    rows, pieces = [], []
    for row, words in enumerate(data["words"]):
        cuts = [0]
        if len(words) > LONGEST_SENTENCE:
            tags = [cells[row] for role, cells in data.columns.items() if role != "words"]
            spans = [span for own in tags for span in spans_of(*standard_tags([own]))]
            starts = {
                at: start for _, start, end in spans if end - start < WINDOW for at in range(start, end)
            }
            while (cut := cuts[-1] + WINDOW) < len(words):
                cuts.append(starts.get(cut, cut))
        rows += [row] * len(cuts)
        pieces += [slice(*bounds) for bounds in pairwise([*cuts, None])]
    repeated = data.select(rows)
    columns, originals = (
        {
            role: [cell[piece] for cell, piece in zip(cells, pieces, strict=True)]
            for role, cells in side.items()
        }
        for side in (repeated.columns, repeated.originals)
    )
    return replace(repeated, columns=columns, originals=originals)
