"""What `inspect` shows of a memory network: the attention of its hops, and the likeliest answers."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.reader import read
from seqsmith.pages.views import Bars, Findings, Matrix, Views
from seqsmith.tasks.qa.predictor import AnswerPredictor
from seqsmith.tasks.qa.schema import OPEN_QUESTIONS, parse_question
from seqsmith.tasks.views import given_text

_MOST_ANSWERS = 10


def answer_views(predictor: AnswerPredictor, example: Any) -> Findings:
    """`example` is a story and a question, as a pair or a record, or one text that ends in the question."""
    (record,) = predictor.predict(read([_as_record(example)], OPEN_QUESTIONS), {"nbest": _MOST_ANSWERS})
    views: Views = {}
    if record["story"]:
        views["hops"] = Matrix(
            title="Memory hops",
            note="What each hop reads. Weight that is missing from a column went to empty memories.",
            rows=record["story"],
            columns=[str(hop) for hop in range(1, len(record["hops"]) + 1)],
            row_label="story",
            column_label="hop",
            weights=np.array(record["hops"], np.float32).T[None, None],
        )
    views["labels"] = Bars(
        title="The likeliest answers",
        labels=[str(one["output"]) for one in record["nbest"]],
        values=[one["score"] for one in record["nbest"]],
    )
    return Findings(" ".join([*record["story"], record["input"]]), str(record["output"]), views)


def _as_record(example: Any) -> Mapping[str, Any]:
    if isinstance(example, str):
        return parse_question(given_text(example))
    if isinstance(example, Mapping):
        return example
    is_pair = isinstance(example, tuple | list) and len(example) == 2
    if not is_pair or any(isinstance(one, os.PathLike) for one in example):
        raise InputError("the input must be (story, question), or one text that ends in the question.")
    return {"story": example[0], "question": example[1]}
