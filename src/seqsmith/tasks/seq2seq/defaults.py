"""Completing a request: whatever the user left open is chosen from the data and the budget."""

import math

import numpy as np
import torch

from seqsmith.architectures.assembly import SIDES, applicable, complete_stack, expand_names
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.pairs import Pairs
from seqsmith.tasks.seq2seq import sizing
from seqsmith.tasks.seq2seq.examples import first_targets
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.text.tokenizer import Tokenizer
from seqsmith.training.fine_tuning import keep_structure
from seqsmith.training.sizing import CHARACTERS_PER_SUBWORD

_MEASURED_PAIRS = 3000
_STRUCTURE = ("arch", "source", "target", "model", "encoder", "decoder")


def expand(request: SettingsTree, initial: Seq2SeqSettings | None) -> SettingsTree:
    """The request with all that its names, or the model to fine-tune, fix."""
    expanded = expand_names(request, Seq2SeqSettings.parse(request).arch)
    if initial is None:
        needed = {"model.shared_vocabulary": True} if expanded.get("model", {}).get("copy_source") else {}
        return merge(needed, expanded)
    structure = initial.model_dump(include=set(_STRUCTURE), exclude_none=True)
    return keep_structure(structure, request, expanded, retrainable=("dropout",), adjustable=("max_length",))


def check(request: SettingsTree) -> None:
    """Complete an expanded request for imaginary data, which shows up its faults before any is read."""
    sized(request, sizing.Corpus(1000, 10_000, 100), torch.device("cpu"), fine_tuning=False)


def for_format(request: SettingsTree, train: Pairs) -> SettingsTree:
    """The request, with what the kind of data calls for."""
    implied: SettingsTree = {} if train.format == "pairs" else {"data.format": train.format}
    if train.format == "trees" and request.get("target", {}).get("tokens", "tree") == "tree":
        implied |= {"target.tokens": "tree", "model.shared_vocabulary": False, "metric": "bracket_f1"}
    request = merge(implied, request)
    check(request)
    wants_trees = request.get("target", {}).get("tokens") == "tree" or request.get("metric") == "bracket_f1"
    if wants_trees and train.format != "trees":
        raise InputError(
            "tree tokens and bracket_f1 need trees as targets. Add --format trees.", train.origin
        )
    return request


def readable_characters(request: SettingsTree, train: Pairs, device: torch.device) -> float:
    """About how much text the budget covers, before there are tokens to count."""
    return _rough_plan(request, train, device).tokens_read * CHARACTERS_PER_SUBWORD


def for_student(
    request: SettingsTree, train: Pairs, device: torch.device, widest: int | None
) -> SettingsTree:
    """The request, with what makes a model quick where it leaves that open.

    A teacher's outputs are so regular that a shallow decoder learns them, and greedy search finds them.
    """
    expanded = expand(request, None)
    quick: SettingsTree = {"search.beam": 1}
    shaped = any(key in expanded[side] for side in SIDES for key in ("width", "heads"))
    if widest and not shaped and _rough_plan(expanded, train, device).shape.width > widest:
        quick["model.width"] = widest
    if all(expanded[side]["name"] == "transformer" for side in SIDES) and "layers" not in expanded["decoder"]:
        # The encoder runs once, not at every step, so the layers cost less there (Kasai et al. 2021).
        shape = _rough_plan(merge(quick, expanded), train, device).shape
        quick |= {"decoder.layers": 1, "encoder.layers": shape.encoder_layers + shape.decoder_layers - 1}
    return merge(quick, request)


def _rough_plan(request: SettingsTree, train: Pairs, device: torch.device) -> sizing.Plan:
    characters = (sum(map(len, train.sources)) + sum(map(len, first_targets(train)))) / 2
    corpus = sizing.Corpus(len(train), characters / CHARACTERS_PER_SUBWORD, symbols=4000)
    return _plan(request, corpus, device)


def complete(
    request: SettingsTree,
    train: Pairs,
    source: Tokenizer,
    target: Tokenizer,
    device: torch.device,
    fine_tuning: bool,
) -> Seq2SeqSettings:
    """The complete settings for an expanded request."""
    measured = train.select(range(0, len(train), math.ceil(len(train) / _MEASURED_PAIRS)))
    source_lengths = source.encode(measured.sources)[0].lengths
    target_lengths = target.encode(first_targets(measured))[0].lengths
    tokens = len(train) * float(source_lengths.mean() + target_lengths.mean()) / 2
    usual_ratio = float(np.quantile(target_lengths / np.maximum(1, source_lengths - 1), 0.995))
    from_text = {
        "metric": _metric(target, first_targets(measured)),
        "search.max_length_ratio": math.ceil(12.5 * usual_ratio) / 10,
    }
    from_tokenizers = {
        "source": source.settings.model_dump(),
        "target": target.settings.model_dump(),
        "model.shared_vocabulary": source is target,
    }
    unfolding = float(np.clip(np.quantile(target_lengths / source_lengths, 0.9), 1, 64).round(2))
    corpus = sizing.Corpus(len(train), tokens, len(target), unfolding)
    return sized(merge(from_text, request, from_tokenizers), corpus, device, fine_tuning)


def _plan(request: SettingsTree, corpus: sizing.Corpus, device: torch.device) -> sizing.Plan:
    given = Seq2SeqSettings.parse(request)
    if "width" in given.model.model_fields_set:
        return sizing.make_plan(corpus, given.training, device, given.model.width)
    plan = sizing.make_plan(corpus, given.training, device)
    counts = [request[side].get("heads") for side in SIDES if "width" not in request[side]]
    multiple = 2 * math.lcm(*(count for count in counts if isinstance(count, int) and count > 0))
    return sizing.make_plan(corpus, given.training, device, math.ceil(plan.shape.width / multiple) * multiple)


def sized(
    request: SettingsTree, corpus: sizing.Corpus, device: torch.device, fine_tuning: bool
) -> Seq2SeqSettings:
    given, plan = Seq2SeqSettings.parse(request), _plan(request, corpus, device)
    recurrent = any(request[side]["name"] == "recurrent" for side in SIDES)
    chosen = {
        "model": sizing.model_settings(plan),
        "training": sizing.training_settings(plan, given.training, recurrent, fine_tuning),
    }
    tree = merge(chosen, request)
    for side in SIDES:
        width = StackSettings.parse({"width": request[side].get("width", plan.shape.width)}, side).width
        suggested = sizing.stack_settings(plan, side, request, width) | {"dropout": tree["model"]["dropout"]}
        tree[side] = complete_stack(side, applicable(side, request[side]["name"], suggested) | request[side])
    settings = Seq2SeqSettings.parse(tree)
    settings.refuse_misfits()
    return settings


def _metric(target: Tokenizer, texts: list[str]) -> str:
    """Strings of symbols are judged symbol by symbol; BLEU needs sentences with spaces in them."""
    if target.settings.tokens == "word" and len(target) <= 2000:
        return "token_error_rate"
    return "bleu" if sum(text.count(" ") for text in texts) >= 4 * len(texts) else "chrf"
