"""Inspecting a saved aligner."""

from typing import Any

import numpy as np

from seqsmith.api.aligning import Aligner
from seqsmith.core.errors import InputError
from seqsmith.pages.views import Findings, Matrix, Table, Views
from seqsmith.tasks.views import given_text, refuse_long


def describe_aligner(aligner: Aligner) -> Views:
    model = aligner._model
    rows: list[list[Any]] = [
        ["Task", "align"],
        ["Method", model.settings.method],
        ["Source words", len(model.sides[0].words)],
        ["Target words", len(model.sides[1].words)],
        ["Pairs of words", len(model.entries.targets)],
    ]
    return {"summary": Table(title="Summary", header=[], rows=rows)}


def inspect_links(aligner: Aligner, given: Any) -> Findings:
    """A pair of tokenised texts, or `source ||| target`."""
    sides = given.split("|||") if isinstance(given, str) else given
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise InputError("an aligner's input is a source and a target. Write 'source ||| target'.")
    source, target = (
        [word for word in given_text(side).replace("\t", " ").split(" ") if word] for side in sides
    )
    refuse_long(max(len(source), len(target)), unit="words")
    pair = (" ".join(source), " ".join(target))
    alignment = aligner.align([pair])
    weights = np.zeros((1, 1, len(target), len(source)), np.float32)
    weights[0, 0, alignment.target, alignment.source] = 1
    view = Matrix(
        title="Word alignment",
        rows=target,
        columns=source,
        row_label="target",
        column_label="source",
        weights=weights,
    )
    return Findings(" ||| ".join(pair), alignment[0], {"alignment": view}, next(alignment.pharaoh()))
