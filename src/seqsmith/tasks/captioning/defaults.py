"""Completing a captioner's request. The rules are those of seq2seq, with features for a source."""

import math
from typing import TypeVar

import numpy as np
import torch

from seqsmith.architectures.assembly import applicable, complete_stack
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.tasks.captioning.settings import DescribingSettings
from seqsmith.tasks.seq2seq import sizing
from seqsmith.tasks.seq2seq.tokenizers import learn_tokenizer
from seqsmith.text.tokenizer import Tokenizer

Complete = TypeVar("Complete", bound=DescribingSettings)

IMAGINARY_CORPUS = sizing.Corpus(1000, 10_000, 100)  # on which a request's faults show before data is read
_LENGTH_MARGIN = 10


def caption_tokenizer(request: SettingsTree, captions: list[str], initial: Tokenizer | None) -> Tokenizer:
    if initial is not None:
        return initial.grown(captions)
    return learn_tokenizer("target", request.get("target", {}), captions, math.inf)


def from_captions(request: SettingsTree, tokenizer: Tokenizer, lengths: np.ndarray) -> SettingsTree:
    """The request, with its tokens. No source sets a length, and longer captions mostly guess more."""
    least = request.get("search", {}).get("min_length", 1)
    search = {"max_length": max(int(lengths.max()), least) + _LENGTH_MARGIN, "length_penalty": 0.5}
    return merge({"search": search}, request, {"target": tokenizer.settings.model_dump()})


def sized(
    kind: type[Complete], request: SettingsTree, corpus: sizing.Corpus, device: torch.device, tuning: bool
) -> Complete:
    """An expanded request, with sizes and a training recipe wherever it leaves them open."""
    given, decoder = kind.parse(request), request["decoder"]
    if {"max_length_ratio", "max_length_extra"} & request.get(
        "search", {}
    ).keys() and not given.search.max_length:
        raise InputError("a caption has no source for its length to follow. Set search.max_length instead.")
    if given.target.tokens == "tree":
        raise InputError("captions are text, so target.tokens cannot be tree.")
    time = given.training.time
    budget = (
        given.training.model_copy(update={"time": time * kind.relative_speed}) if time else given.training
    )
    width = given.model.width
    if "width" not in given.model.model_fields_set:
        heads = decoder.get("heads")
        multiple = 2 * heads if isinstance(heads, int) and heads > 0 else 1
        width = math.ceil(sizing.make_plan(corpus, budget, device).shape.width / multiple) * multiple
    plan = sizing.make_plan(corpus, budget, device, width)
    recipe = sizing.training_settings(plan, given.training, decoder["name"] == "recurrent", tuning)
    tree = merge({"model": sizing.model_settings(plan), "training": recipe}, request)
    width = StackSettings.parse({"width": decoder.get("width", width)}, "decoder").width
    suggested = sizing.stack_settings(plan, "decoder", request, width) | {"dropout": tree["model"]["dropout"]}
    return kind.parse(
        tree
        | {"decoder": complete_stack("decoder", applicable("decoder", decoder["name"], suggested) | decoder)}
    )
