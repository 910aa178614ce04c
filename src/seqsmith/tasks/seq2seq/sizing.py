"""Choosing the tokenizers and the settings that a request leaves open, from the data and the budget."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from seqsmith.architectures.assembly import SIDES, expand_names
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.pairs import first_targets, kind_of
from seqsmith.tasks.seq2seq.edits import edit_tokenizer
from seqsmith.tasks.seq2seq.inflection import is_inflection
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.task import overlap_metric
from seqsmith.text.choice import choose_columns, choose_token_kind, learn_tokenizer, share_words
from seqsmith.text.tokenizer import Tokenizer
from seqsmith.training.fine_tuning import keep_structure
from seqsmith.training.plan import Corpus, Plan, apply_plan, plan_for_request
from seqsmith.training.sizing import CHARACTERS_PER_SUBWORD, hints

_MEASURED_PAIRS = 3000
_FOR_EDITS = {"model.shared_vocabulary": False, "source.tokens": "character", "target.tokens": "character"}
_STRUCTURE = ("arch", "source", "target", "model", "encoder", "decoder")


def expand(request: SettingsTree, initial: Seq2SeqSettings | None) -> SettingsTree:
    """The request, with the settings that follow from its architecture or from the model to fine-tune."""
    expanded = expand_names(request, Seq2SeqSettings.parse(request).arch)
    if initial is None:
        needed = {"model.shared_vocabulary": True} if expanded.get("model", {}).get("copy_source") else {}
        return merge(_FOR_EDITS if expanded.get("model", {}).get("edits") else {}, needed, expanded)
    structure = initial.model_dump(include=set(_STRUCTURE), exclude_none=True)
    return keep_structure(structure, request, expanded, retrainable=("dropout",), adjustable=("max_length",))


def check(request: SettingsTree) -> None:
    """Refuse a faulty expanded request before any data is read, by completing it for a made-up corpus."""
    sized(request, Corpus(1000, 10_000, 100), torch.device("cpu"), fine_tuning=False)


def for_format(request: SettingsTree, train: Dataset) -> SettingsTree:
    """The request, with the defaults for trees or conversations."""
    implied: SettingsTree = {} if kind_of(train) == "pairs" else {"data.format": kind_of(train)}
    if kind_of(train) == "trees" and request.get("target", {}).get("tokens", "tree") == "tree":
        implied |= {"target.tokens": "tree", "model.shared_vocabulary": False, "metric": "bracket_f1"}
    request = merge(implied, request)
    check(request)
    wants_trees = request.get("target", {}).get("tokens") == "tree" or request.get("metric") == "bracket_f1"
    if wants_trees and kind_of(train) != "trees":
        raise InputError(
            "tree tokens and bracket_f1 need trees as targets. Add --format trees.", train.origin
        )
    return request


def choose_sharing(request: SettingsTree, train: Dataset) -> SettingsTree:
    """The request, with a shared vocabulary and copying if targets reuse their sources' words or stems."""
    if "shared_vocabulary" in request.get("model", {}):
        return request
    given = {side: request.get(side, {}) for side in ("source", "target")}
    texts = {"source": train["source"], "target": first_targets(train)}

    def reuses_words() -> bool:
        kinds = (given[side].get("tokens") or choose_token_kind(texts[side]) for side in texts)
        return share_words(texts["source"], texts["target"]) and all(kind == "subword" for kind in kinds)

    shared = (
        given["source"] == given["target"]
        and request["encoder"].get("width") == request["decoder"].get("width")
        and (is_inflection(train) or reuses_words())
    )
    return merge({"model": {"shared_vocabulary": shared, "copy_source": shared}}, request)


def learn_tokenizers(
    request: SettingsTree, train: Dataset, device: torch.device
) -> tuple[Tokenizer, Tokenizer]:
    """The source's and the target's tokenizer, which are one object if the vocabulary is shared."""
    readable = _rough_plan(request, train, device).tokens_read * CHARACTERS_PER_SUBWORD
    texts = {"source": train["source"], "target": first_targets(train)}
    given = {side: request.get(side, {}) for side in texts}
    if request["model"]["shared_vocabulary"]:
        if given["source"] not in ({}, given["target"]):
            raise InputError("a shared vocabulary is set under [target]: leave the [source] settings out.")
        texts = {"target": _both_sides(train)}
    if columns := choose_columns(train["source"]):
        reading = next(iter(texts))  # the side whose tokenizer reads the sources
        given[reading] = {"columns": columns} | given[reading]

    def learn(side: str) -> Tokenizer:
        # Only the target's vocabulary costs time, in the output layer.
        most = readable if side == "target" else math.inf
        return learn_tokenizer(
            side, given[side], texts[side], most, request["model"].get("copy_source", False)
        )

    if request["model"].get("edits"):
        return (source := learn("source")), edit_tokenizer(source, texts["target"])
    with ThreadPoolExecutor() as pool:  # SentencePiece learns without Python's lock
        tokenizers = list(pool.map(learn, texts))
    return tokenizers[0], tokenizers[-1]


def grow_tokenizers(source: Tokenizer, target: Tokenizer, train: Dataset) -> tuple[Tokenizer, Tokenizer]:
    """The same tokenizers, with the symbols that are new in `train`."""
    if source is target:
        grown = (target.grown(_both_sides(train)),) * 2
    else:
        grown = (source.grown(train["source"]), target.grown(first_targets(train)))
    for side, old, new in zip(("source", "target"), (source, target), grown, strict=True):
        if len(new) > len(old):
            logger.info("The %s vocabulary grows from %s to %s.", side, f"{len(old):,}", f"{len(new):,}")
    return grown[0], grown[1]


def _both_sides(train: Dataset) -> Sequence[str]:
    """The sources and then the targets. Columns that are on disk stay there."""
    sources: Any = train["source"]
    return sources + first_targets(train)


def for_student(
    request: SettingsTree, train: Dataset, device: torch.device, widest: int | None
) -> SettingsTree:
    """The request, with defaults that make a student fast, and no wider than `widest`.

    A teacher's outputs are so regular that a shallow decoder learns them, and greedy search finds them.
    """
    expanded = expand(request, None)
    quick: SettingsTree = {"search.beam": 1}
    shaped = any(key in expanded[side] for side in SIDES for key in ("width", "heads"))
    if widest and not shaped and _rough_plan(expanded, train, device).shape.width > widest:
        quick["model.width"] = widest
    if (
        all(hints(side, expanded[side]).trades_layers for side in SIDES)
        and "layers" not in expanded["decoder"]
    ):
        # The encoder runs once, not at every step, so the layers cost less there (Kasai et al. 2021).
        shape = _rough_plan(merge(quick, expanded), train, device).shape
        quick |= {"decoder.layers": 1, "encoder.layers": shape.encoder_layers + shape.decoder_layers - 1}
    return merge(quick, request)


def _rough_plan(request: SettingsTree, train: Dataset, device: torch.device) -> Plan:
    characters = (sum(map(len, train["source"])) + sum(map(len, first_targets(train)))) / 2
    corpus = Corpus(len(train), characters / CHARACTERS_PER_SUBWORD, symbols=4000)
    return _plan(request, corpus, device)


def complete(
    request: SettingsTree,
    train: Dataset,
    source: Tokenizer,
    target: Tokenizer,
    device: torch.device,
    fine_tuning: bool,
) -> Seq2SeqSettings:
    """The complete settings for an expanded request."""
    measured = spaced(train, _MEASURED_PAIRS)
    source_lengths = source.encode(measured["source"])[0].lengths
    target_lengths = target.encode(first_targets(measured))[0].lengths
    tokens = len(train) * float(source_lengths.mean() + target_lengths.mean()) / 2
    usual_ratio = float(np.quantile(target_lengths / np.maximum(1, source_lengths - 1), 0.995))
    usual_ratio += bool(request["model"].get("edits"))  # every letter may be deleted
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
    corpus = Corpus(len(train), tokens, len(target), unfolding)
    return sized(merge(from_text, request, from_tokenizers), corpus, device, fine_tuning)


def _plan(request: SettingsTree, corpus: Corpus, device: torch.device) -> Plan:
    return plan_for_request(request, SIDES, corpus, Seq2SeqSettings.parse(request).training, device)


def sized(request: SettingsTree, corpus: Corpus, device: torch.device, fine_tuning: bool) -> Seq2SeqSettings:
    """The complete settings for a corpus of this size."""
    training, plan = Seq2SeqSettings.parse(request).training, _plan(request, corpus, device)
    settings = Seq2SeqSettings.parse(apply_plan(request, SIDES, plan, training, fine_tuning))
    settings.refuse_misfits()
    return settings


def _metric(target: Tokenizer, texts: Sequence[str]) -> str:
    """The validation score. Strings of few distinct symbols are judged symbol by symbol."""
    if target.settings.tokens == "word" and len(target) <= 2000:
        return "token_error_rate"
    return overlap_metric(texts)
