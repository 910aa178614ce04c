"""Choosing a captioner's tokenizer and the settings that a request leaves open."""

import math
from typing import TypeVar

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import check_loss
from seqsmith.generation.options import RELATIVE_LIMIT
from seqsmith.tasks.captioning.settings import CaptionerSettings, CaptionModelSettings
from seqsmith.text.choice import learn_tokenizer
from seqsmith.text.tokenizer import Tokenizer
from seqsmith.training.plan import Corpus, apply_plan, plan_for_request

Complete = TypeVar("Complete", bound=CaptionerSettings)

_LENGTH_MARGIN = 10  # tokens that an output may have beyond the longest training caption


def backbone_defaults(device: torch.device) -> SettingsTree:
    """A quarter of the usual pixels on a CPU. Both sizes are multiples of the common patches, 14 and 16."""
    return {"size": 112, "grid": 4} if device.type == "cpu" else {"size": 224, "grid": 7}


def tokenize(
    request: SettingsTree, captions: list[str], initial: Tokenizer | None, origin: str
) -> tuple[SettingsTree, Tokenizer, Sequences]:
    """The request with its token and search settings, the tokenizer, and the captions in its tokens."""
    if initial is None:
        tokenizer = learn_tokenizer("target", request.get("target", {}), captions, math.inf)
    else:
        tokenizer = initial.grown(captions)
    encoded, _ = tokenizer.encode(captions)
    most = request.get("model", {}).get("max_length", CaptionModelSettings().max_length)
    cause, remedy = f"a caption has more than {most:,} tokens", "Raise model.max_length."
    check_loss(int((encoded.lengths > most).sum()), len(captions), cause, remedy, origin)
    longest = max(int(encoded.lengths.max()), request.get("search", {}).get("min_length", 1))
    # No source sets a length, and longer captions mostly guess more.
    search = {"max_length": longest + _LENGTH_MARGIN, "length_penalty": 0.5}
    return merge({"search": search}, request, {"target": tokenizer.settings.model_dump()}), tokenizer, encoded


def check(kind: type[Complete], request: SettingsTree) -> Complete:
    """Refuse a faulty expanded request before any data is read, by completing it for a made-up corpus."""
    given = kind.parse(request)
    if request.get("search", {}).keys() & RELATIVE_LIMIT and not given.search.max_length:
        raise InputError("a caption has no source for its length to follow. Set search.max_length instead.")
    if given.target.tokens == "tree":
        raise InputError("captions are text, so target.tokens cannot be tree.")
    return sized(kind, request, Corpus(1000, 10_000, 100), torch.device("cpu"), fine_tuning=False)


def sized(
    kind: type[Complete], request: SettingsTree, corpus: Corpus, device: torch.device, fine_tuning: bool
) -> Complete:
    """The complete settings for an expanded request, by the rules for an encoder-decoder."""
    training = kind.parse(request).training
    budget = training.model_copy(update={"time": training.time and training.time * kind.relative_speed})
    plan = plan_for_request(request, ["decoder"], corpus, budget, device)
    return kind.parse(apply_plan(request, ["decoder"], plan, training, fine_tuning))
