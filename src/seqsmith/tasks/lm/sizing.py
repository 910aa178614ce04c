"""How large a language model to train, and how, for given data and budget."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from seqsmith.architectures.assembly import expand_one_side, needs_source
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.batching import Indices
from seqsmith.tasks.lm.settings import SequenceSettings
from seqsmith.training.budget import nominal_flops
from seqsmith.training.fine_tuning import keep_structure
from seqsmith.training.sizing import (
    hints,
    rate_and_decay,
    size_stack,
    spare_capacity,
    stack_width,
    width_for_heads,
)

Complete = TypeVar("Complete", bound=SequenceSettings)

_STRUCTURE = {"arch", "mode", "text", "channels", "model", "decoder"}
_RETRAINABLE = ("dropout", "word_dropout", "weight_dropout", "locked_dropout")
_SHAPES = ((32, 1), (64, 2), (96, 2), (128, 2), (192, 2), (256, 2), (256, 4), (384, 4), (512, 6), (768, 8))
_ACCELERATOR_TOKENS_PER_SECOND = 300_000
_OPEN_ENDED_SECONDS, _OPEN_ENDED_EPOCHS, _USEFUL_EPOCHS = 1800, 40, 100
_TOKENS_READ_PER_WEIGHT, _WEIGHTS_PER_DATA_TOKEN = 3, 10
_TIMED_TOKENS_PER_WEIGHT = 6  # against the clock, a larger model also reads less
_FIRST_TIER, _TIER_GROWTH = {"cpu": 1000}, 3
_ACCELERATOR_FIRST_TIER = 30_000


@dataclass(frozen=True)
class Amount:
    """How much training data there is."""

    tokens: int
    symbols: int
    long_line: int  # a length in tokens: little of the data is in longer lines
    stream: bool = False

    @classmethod
    def of(cls, lengths: Indices, symbols: int, stream: bool = False) -> "Amount":
        ascending = np.sort(lengths)
        ends = np.cumsum(ascending)
        return cls(int(ends[-1]), symbols, int(ascending[np.searchsorted(ends, 0.99 * ends[-1])]), stream)


def expand(request: SettingsTree, initial: SequenceSettings | None) -> SettingsTree:
    """The request, with the settings that its architecture or the model to fine-tune implies."""
    for name in (request.get("arch"), request.get("decoder", {}).get("name")):
        if needs_source(name):
            raise InputError(
                f"{name} is defined by how it reads a source, and a language model has none. "
                "Choose lstm, gru, rnn, transformer, tcn, convs2s, bytenet, feedforward or ngram."
            )
    expanded = expand_one_side(request, SequenceSettings().arch, "decoder")
    for key in without_source(expanded["decoder"]).keys() & expanded["decoder"].keys():
        raise InputError(f"decoder.{key} concerns a source, and a language model has none. Leave it out.")
    if initial is None:
        return expanded
    structure = initial.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    return keep_structure(structure, request, expanded, _RETRAINABLE, adjustable=("window",))


def without_source(tree: SettingsTree) -> SettingsTree:
    """The settings that turn off all of a decoder's attention to a source."""
    return hints("decoder", tree).without_source


def choose_tiers(symbols: int, device: torch.device) -> list[int]:
    """Ranks that triple. By Zipf's law, each tier then takes about the same share of the tokens."""
    tiers = [_FIRST_TIER.get(device.type, _ACCELERATOR_FIRST_TIER) * _TIER_GROWTH**step for step in range(8)]
    return [rank for rank in tiers if 2 * rank <= symbols]


def _weights(width: int, layers: int) -> int:
    """The weights of a Transformer, without embeddings. Other families get shapes of similar cost."""
    return 10 * layers * width**2


def _tokens_read(
    amount: Amount, given: SequenceSettings, shape: tuple[int, int], device: torch.device
) -> float:
    training, (width, layers) = given.training, shape
    tiers = choose_tiers(amount.symbols, device)
    outputs = tiers[0] + amount.symbols / 10 if tiers else amount.symbols
    flops = 7 * (_weights(*shape) + width * outputs) + 2500 * width * layers
    speed = min(nominal_flops(device) / flops, _ACCELERATOR_TOKENS_PER_SECOND)
    if not training.has_budget:
        return min(_OPEN_ENDED_EPOCHS * amount.tokens, max(speed * _OPEN_ENDED_SECONDS, 2 * amount.tokens))
    return min(
        speed * (training.time or math.inf),
        amount.tokens * (training.epochs or (_USEFUL_EPOCHS if training.time else math.inf)),
        (training.steps or math.inf) * training.accumulate * _batch_tokens(given, amount, math.inf, device),
    )


def _batch_tokens(given: SequenceSettings, amount: Amount, tokens_read: float, device: torch.device) -> int:
    if "batch_tokens" in given.training.model_fields_set:
        return given.training.batch_tokens
    wanted = min(0.9 * math.sqrt(tokens_read), 0.8 * (given.training.steps or math.inf))
    fewest, most = (500, 8000) if device.type == "cpu" else (4000, 32000)
    return max(100, int(round(min(max(wanted, fewest), most, amount.tokens / 16), -2)))


def _shape(amount: Amount, given: SequenceSettings, device: torch.device) -> tuple[int, int]:
    """The largest width and depth that the budget can train and the data can fill."""
    if "width" in given.model.model_fields_set:
        return given.model.width, min(_SHAPES, key=lambda shape: abs(shape[0] - given.model.width))[1]

    per_weight = _TIMED_TOKENS_PER_WEIGHT if given.training.time else _TOKENS_READ_PER_WEIGHT

    def fits(shape: tuple[int, int]) -> bool:
        trainable = _tokens_read(amount, given, shape, device) / per_weight
        return _weights(*shape) <= min(trainable, amount.tokens * _WEIGHTS_PER_DATA_TOKEN)

    width, layers = next(filter(fits, reversed(_SHAPES)), _SHAPES[0])
    return width_for_heads(width, given.decoder), layers


def _decoder(request: SettingsTree, width: int, layers: int, dropout: float) -> SettingsTree:
    """The decoder's settings with every default written out, and none that concerns a source."""
    width, fixed = stack_width("decoder", request, width), without_source(request)
    suggested: SettingsTree = {"dropout": dropout}
    if hints("decoder", request).prefers_width:  # one wide layer learns sooner than two narrow ones
        request = {"layers": max(1, layers // 2)} | request
        suggested |= {"hidden": 2 * width, "weight_dropout": dropout}
    decoder = size_stack("decoder", merge(request, fixed), width, layers, **suggested)
    return {key: value for key, value in decoder.items() if key not in fixed}


def expected_tokens(amount: Amount, given: SequenceSettings, device: torch.device) -> float:
    """How many tokens the whole run will read."""
    return _tokens_read(amount, given, _shape(amount, given, device), device)


def check(kind: type[SequenceSettings], request: SettingsTree) -> None:
    """Complete an expanded request for imaginary data, which shows up its faults before any is read."""
    complete(kind, request, Amount(10_000, 100, 50), torch.device("cpu"), tuning=False)


def complete(
    kind: type[Complete], request: SettingsTree, amount: Amount, device: torch.device, tuning: bool
) -> Complete:
    """An expanded request, with sizes and a training recipe wherever it leaves them open."""
    given = kind.parse(request)
    training, (width, layers) = given.training, _shape(amount, given, device)
    tokens_read = _tokens_read(amount, given, (width, layers), device)
    batch, epochs = _batch_tokens(given, amount, tokens_read, device), tokens_read / amount.tokens
    steps = max(500.0, tokens_read / batch / training.accumulate)
    sequential = hints("decoder", request["decoder"]).runs_sequentially

    spare = spare_capacity(_weights(width, layers) + width * amount.symbols, amount.tokens)
    dropout = round(min(0.4, max(0.0, 0.12 * math.log(epochs))) * spare, 2)
    window = (32 if sequential else 128) if amount.stream else int(min(512, max(64, amount.long_line)))
    model: SettingsTree = {"width": width, "dropout": dropout, "window": window}
    if "tiers" in type(given.model).model_fields:
        model |= {"tiers": choose_tiers(amount.symbols, device), "tie_output": amount.symbols > 500}

    rate, decay = rate_and_decay(training, width, steps, epochs, tuning)
    recipe = {
        "batch_tokens": batch,
        "learning_rate": rate,
        "weight_decay": decay,
        "warmup": round(max(0.02, 50 / steps), 2),
        "label_smoothing": 0.0,
        "sort_pool": 10 if sequential or amount.long_line > 128 else 1,
        "patience": None if training.has_budget else 4,
        "epochs": _USEFUL_EPOCHS
        if training.time and not training.steps and epochs > _USEFUL_EPOCHS / 4
        else None,
    }
    tree = merge({"model": model, "training": recipe}, request)
    return kind.parse(
        tree | {"decoder": _decoder(request["decoder"], width, layers, tree["model"]["dropout"])}
    )
