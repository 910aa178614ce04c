"""How large an encoder-decoder to train, and how, for a given amount of data and budget.

These are general rules of thumb, explained in docs/training.md. They use nominal device speeds instead of
a measurement, so that one command always builds the same model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch

from seqsmith.architectures.assembly import Side
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.training.budget import nominal_flops
from seqsmith.training.launch import process_count
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.sizing import (
    hints,
    rate_and_decay,
    size_stack,
    spare_capacity,
    stack_width,
    width_for_heads,
)

_ACCELERATOR_TOKENS_PER_SECOND = 200_000  # launching kernels limits small models
_STARTUP_SECONDS = 5
# A run with no budget is sized for half an hour; for longer if that reads less than the fewest epochs.
_OPEN_ENDED_SECONDS = (1800, 8 * 3600)
_OPEN_ENDED_EPOCHS = (3, 100)
_LONGEST_SIZED_SECONDS = 24 * 3600  # more epochs or steps than fit in this buy no larger model
_USEFUL_EPOCHS = 400
_TOKENS_READ_PER_WEIGHT = 4  # with fewer, a smaller model gets further in the same time
_WEIGHTS_PER_DATA_TOKEN = 10  # with more, a larger model only memorises


@dataclass(frozen=True)
class Shape:
    width: int
    encoder_layers: int
    decoder_layers: int

    @property
    def weights(self) -> int:
        """Of a Transformer, without embeddings. Other families get layer counts of similar cost."""
        return self.width**2 * (10 * self.encoder_layers + 14 * self.decoder_layers)

    def flops_per_token(self, symbols: int) -> float:
        elementwise = 2500 * self.width * (self.encoder_layers + self.decoder_layers)
        return 6 * (self.weights + self.width * symbols) + elementwise


_LADDER = [
    Shape(64, 2, 2),
    Shape(96, 2, 2),
    Shape(128, 3, 2),
    Shape(160, 3, 2),
    Shape(192, 4, 2),
    Shape(256, 4, 3),
    Shape(384, 6, 3),
    Shape(512, 6, 6),
    Shape(768, 8, 6),
]


@dataclass(frozen=True)
class Corpus:
    pairs: int
    tokens: float  # in one epoch: the mean of the two sides
    symbols: int  # in the target vocabulary
    unfolding: float = 1.2  # target tokens for each source token that few pairs exceed


@dataclass(frozen=True)
class Plan:
    corpus: Corpus
    shape: Shape
    tokens_read: float  # expected over the whole run
    batch_tokens: int

    @property
    def epochs(self) -> float:
        return self.tokens_read / self.corpus.tokens


def make_plan(
    corpus: Corpus,
    training: TrainingSettings,
    device: torch.device,
    launches: float,
    width: int | None = None,
) -> Plan:
    """The largest shape that the budget can train and the data can fill, or the nearest to a given width.

    `launches` is the family's cost on an accelerator, for each of a Transformer's.
    """

    def speed(shape: Shape) -> float:
        most = _ACCELERATOR_TOKENS_PER_SECOND * process_count() / (1 if device.type == "cpu" else launches)
        return min(nominal_flops(device) / shape.flops_per_token(corpus.symbols), most)

    def plan_for(shape: Shape) -> Plan:
        tokens = _affordable_tokens(corpus, speed(shape), training)
        given = "batch_tokens" in training.model_fields_set
        batch = training.batch_tokens if given else _batch_tokens(corpus, tokens, training.steps, device)
        return Plan(
            corpus, shape, min(tokens, batch * training.accumulate * (training.steps or math.inf)), batch
        )

    if width is not None:
        nearest = min(_LADDER, key=lambda shape: abs(shape.width - width))
        return plan_for(Shape(width, nearest.encoder_layers, nearest.decoder_layers))

    def fits(shape: Shape) -> bool:
        in_time = speed(shape) * (training.time or _LONGEST_SIZED_SECONDS)
        tokens_read = min(plan_for(shape).tokens_read, in_time)
        return shape.weights <= min(
            tokens_read / _TOKENS_READ_PER_WEIGHT, corpus.tokens * _WEIGHTS_PER_DATA_TOKEN
        )

    return plan_for(next(filter(fits, reversed(_LADDER)), _LADDER[0]))


def plan_for_request(
    request: SettingsTree,
    sides: Sequence[Side],
    corpus: Corpus,
    training: TrainingSettings,
    device: torch.device,
) -> Plan:
    """The plan for a checked request with these stacks, at the width that it gives, if any."""
    width = request.get("model", {}).get("width")
    launches = fmean(hints(side, request[side]).launches(request[side]) for side in sides)
    if width is None:
        unsized = [request[side] for side in sides if "width" not in request[side]]
        width = width_for_heads(make_plan(corpus, training, device, launches).shape.width, *unsized)
    return make_plan(corpus, training, device, launches, width)


def apply_plan(
    request: SettingsTree, sides: Sequence[Side], plan: Plan, training: TrainingSettings, fine_tuning: bool
) -> SettingsTree:
    """The request, with the plan's sizes and training recipe wherever it leaves them open."""
    sequential = any(hints(side, request[side]).runs_sequentially for side in sides)
    recipe = _training_settings(plan, training, sequential, fine_tuning)
    tree = merge({"model": _model_settings(plan), "training": recipe}, request)
    return tree | {side: _stack_settings(plan, side, tree) for side in sides}


def _affordable_tokens(corpus: Corpus, speed: float, training: TrainingSettings) -> float:
    if not training.has_budget:
        fewest, most = (epochs * corpus.tokens for epochs in _OPEN_ENDED_EPOCHS)
        usual, longest = (speed * seconds for seconds in _OPEN_ENDED_SECONDS)
        return min(most, max(usual, min(fewest, longest)))
    in_time = speed * max(1, training.time - _STARTUP_SECONDS) if training.time else math.inf
    return min(in_time, corpus.tokens * (training.epochs or (_USEFUL_EPOCHS if training.time else math.inf)))


def _batch_tokens(corpus: Corpus, tokens_read: float, steps: int | None, device: torch.device) -> int:
    """The square root of the tokens read, which shares a larger budget between larger and more batches."""
    wanted = min(0.9 * math.sqrt(tokens_read), 0.8 * steps if steps else math.inf)
    wanted /= process_count()  # a step has a batch from each
    fewest, most = (500, 8000) if device.type == "cpu" else (2000, 16000)
    wanted = min(most, max(wanted, fewest, 8 * corpus.tokens / corpus.pairs))
    return max(200, int(round(min(wanted, corpus.tokens / 8 / process_count()), -2)))


def _model_settings(plan: Plan) -> SettingsTree:
    """Regularisation grows with the number of epochs, and with the weights for each token of data."""
    weights = plan.shape.weights + 2 * plan.shape.width * plan.corpus.symbols
    dropout = min(0.2, max(0.0, 0.065 * math.log(plan.epochs / 2))) * spare_capacity(
        weights, plan.corpus.tokens
    )
    # Tying slows learning, and pays only by giving rare symbols more to learn from.
    tie_output = plan.epochs > 3 and plan.corpus.symbols > 500
    return {"width": plan.shape.width, "dropout": round(dropout, 2), "tie_output": tie_output}


def _stack_settings(plan: Plan, side: Side, tree: SettingsTree) -> SettingsTree:
    stack, shape = tree[side], plan.shape
    width = stack_width(side, stack, shape.width)
    suggested: SettingsTree = {
        "dropout": tree["model"]["dropout"],
        "attention_width": max(1, width // 2),
        "unfold_ratio": plan.corpus.unfolding,
    }
    if hints(side, stack).runs_sequentially and tree["decoder"].get("attention") == "none":
        # Without attention the state carries everything, and both sides need the same depth to hand it over.
        stack = {"layers": shape.decoder_layers} | stack
    layers = shape.encoder_layers if side == "encoder" else shape.decoder_layers
    return size_stack(side, stack, width, layers, **suggested)


def _training_settings(
    plan: Plan, training: TrainingSettings, sequential: bool, fine_tuning: bool
) -> SettingsTree:
    steps = max(500.0, plan.tokens_read / plan.batch_tokens / training.accumulate)
    rate, decay = rate_and_decay(training, plan.shape.width, steps, plan.epochs, fine_tuning)
    long_sequences = plan.corpus.tokens / plan.corpus.pairs > 64
    chosen = {
        "batch_tokens": plan.batch_tokens,
        "learning_rate": rate,
        "weight_decay": max(0.05, decay),
        "warmup": round(max(0.02, 100 / steps), 2),
        "momentum": 0.85 if steps < 1500 else 0.9,
        "sort_pool": 10 if sequential or long_sequences else 1,
    }
    if not training.has_budget:
        chosen["patience"] = 10 if plan.corpus.tokens / plan.batch_tokens < 100 else 4
    elif training.time and not training.steps and plan.epochs > _USEFUL_EPOCHS / 4:
        chosen["epochs"] = _USEFUL_EPOCHS
    return chosen
