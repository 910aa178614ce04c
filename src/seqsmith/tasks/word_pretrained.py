"""How much of a pretrained encoder the budget of a tagger or a classifier can run, and how much train."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Sequences
from seqsmith.networks.pretrained_reader import TAPS, PretrainedReader
from seqsmith.networks.pretrained_text import TextEncoder
from seqsmith.storage.cache import cache_limit, cache_root
from seqsmith.tasks.words import WordModelSettings, WordTaskSettings
from seqsmith.text.lexicon import Sentence
from seqsmith.training.budget import nominal_flops
from seqsmith.training.launch import process_count

OPEN_ENDED_SECONDS = 1800
_FEWEST_OPEN_SECONDS = 60  # with --steps, a second for each
_SAMPLE = 512  # sentences
_LOADING_SECONDS, _LOADED_BYTES_A_SECOND = 5, 100e6  # to import transformers; to read and store the weights
_HEAD_FLOPS, _HEAD_EPOCHS, _FEWEST_HEAD_SECONDS = (
    270 * 64**2,
    8,
    3,
)  # for a word; what the narrowest head needs
_MOST_READING = 0.6  # of the time
_MOST_UNKNOWN = 0.5  # of the pieces
_ALWAYS_ROOM = 2**28  # bytes of features
_FEWEST_WORDS_TO_TUNE = 20_000  # on fewer, frozen features are better
_TUNING_COST = 3.5  # of a layer's forward pass: the backward one, padding, and the optimiser
_TUNING_EPOCHS = {"cpu": 6}  # that must fit; 2 on other devices
_ENOUGH_TUNING_PIECES = 3_000_000  # however large an epoch is


class Depths(NamedTuple):
    frozen: int
    tuned: int = 0
    int8: bool = False


@dataclass(frozen=True)
class Costs:
    """What the parts of a run would take, in seconds."""

    available: float
    head: float  # the least that the network's own layers need
    reading: Mapping[bool, Sequence[float]]  # the data once, with or without int8, by frozen layers
    tuning: float  # of one layer, for the whole run


def choose_depths(costs: Costs, layers: int, useful: int) -> Depths:
    """All `layers` tuned; else the top half or more of the `useful` ones; else as many frozen as can read.

    With none, the network still has the pretrained embeddings, which cost nothing to read.
    """
    spare = costs.available - costs.head
    if layers * costs.tuning <= spare:
        return Depths(0, layers)
    for tuned in range(useful - 1, math.ceil(useful / 2) - 1, -1):
        if costs.reading[False][useful - tuned] + tuned * costs.tuning <= spare:
            return Depths(useful - tuned, tuned)
    allowed = min(spare, _MOST_READING * costs.available)
    for frozen in range(useful, 0, -1):
        exact, quick = costs.reading[False][frozen], costs.reading[True][frozen]
        # Exact products are kept where reading is a small part of the run anyway, or hardly slower.
        if exact <= min(allowed, max(allowed / 3, 1.25 * quick)):
            return Depths(frozen)
        if quick <= allowed:
            return Depths(frozen, int8=True)
    return Depths(0)


def start_reader(
    settings: WordTaskSettings,
    folder: Path,
    train: Sequence[Sentence],
    valid: Sequence[Sentence],
    device: torch.device,
    deadline: float | None,
) -> tuple[PretrainedReader | None, float]:
    """The encoder in `folder` cut to the budget, and the seconds that it will take to read the data.

    There is none, with a warning, if starting from scratch is better.
    Only a `deadline`, on the monotonic clock, makes the choice depend on a measurement or on the cache.
    """
    name, model, words = str(settings.pretrained), settings.model, sum(map(len, train))
    is_given = model.frozen_layers is not None or model.tuned_layers is not None
    head = max(_FEWEST_HEAD_SECONDS, _HEAD_EPOCHS * words * _HEAD_FLOPS / nominal_flops(device))
    if deadline is not None and not is_given:
        size = sum(path.stat().st_size for path in folder.glob("model*.safetensors"))
        loading, left = _LOADING_SECONDS + size / _LOADED_BYTES_A_SECOND, deadline - time.monotonic()
        if left < loading + min(head, 9 * loading):
            logger.warning("%s would take too much of the --time to load, so this trains from scratch.", name)
            return None, 0.0
    encoder, sentences = TextEncoder.from_pretrained(name, folder), [*train, *valid]
    layers = len(encoder.layers)
    useful = layers - layers // 4 if encoder.description.fills_masks else layers
    if is_given:
        return PretrainedReader(encoder, *_given_depths(model, layers, useful, name)), 0.0

    sample = sentences[:: math.ceil(len(sentences) / _SAMPLE)]
    split = np.concatenate([encoder.splitter.split(one).ids for one in sample])
    if (unknown := np.mean(split == encoder.splitter.unknown)) > _MOST_UNKNOWN:
        cause = f"{name} cannot spell {unknown:.0%} of this text, so this trains from scratch."
        logger.warning("%s Choose a model that knows its script, such as FacebookAI/xlm-roberta-base.", cause)
        return None, 0.0
    windows = PretrainedReader(encoder, 0).pieces(sample).windows
    per_word = len(windows.ids) / max(1, sum(map(len, sample)))
    pieces = per_word * sum(map(len, sentences))
    seconds = _seconds_for_a_piece(
        encoder, useful, windows, device, deadline is not None, model.int8_features
    )
    reading = {
        int8: [each * pieces * frozen for frozen in range(useful + 1)] for int8, each in seconds.items()
    }
    has_room = 2 * TAPS * encoder.width * pieces <= _room_for_features()
    for int8, frozen in ((int8, frozen) for int8 in seconds for frozen in range(1, useful + 1)):
        if not has_room or math.isinf(seconds[int8]):
            reading[int8][frozen] = math.inf
        elif deadline is not None:
            reading[int8][frozen] *= PretrainedReader(encoder, frozen, 0, int8).uncached_share(windows)

    tuned_pieces = min(_TUNING_EPOCHS.get(device.type, 2) * per_word * words, _ENOUGH_TUNING_PIECES)
    tuning = _TUNING_COST * seconds[False] * tuned_pieces / process_count()
    available = min(OPEN_ENDED_SECONDS, max(_FEWEST_OPEN_SECONDS, settings.training.steps or math.inf))
    costs = Costs(
        available if deadline is None else deadline - time.monotonic(),
        head,
        reading,
        tuning if words >= _FEWEST_WORDS_TO_TUNE else math.inf,
    )
    depths = choose_depths(costs, layers, useful)
    if model.int8_features and depths.frozen:
        depths = depths._replace(int8=True)
    if depths.frozen + depths.tuned < useful:
        limit = (
            "Give more --time" if has_room else "Their features do not fit the cache; raise SEQSMITH_CACHE_GB"
        )
        logger.info(
            "Only %d of the encoder's %d useful layers are used. %s for more.", depths.frozen, useful, limit
        )
    return PretrainedReader(encoder, *depths), min(
        reading[depths.int8][depths.frozen], reading[False][depths.frozen]
    )


def reader_settings(reader: PretrainedReader) -> SettingsTree:
    """The `model` settings that say how the encoder is used. Narrower layers bear a higher rate."""
    chosen = {"frozen_layers": reader.frozen, "tuned_layers": reader.tuned, "int8_features": reader.int8}
    rate = float(f"{0.04 / max(256, reader.encoder.width) * (2 if reader.frozen else 1):.1g}")
    return chosen | {"tuning_rate": rate if reader.tuned else None}


def describe_reader(reader: PretrainedReader) -> str:
    parts = [
        f"{count} {kind} layers"
        for count, kind in ((reader.frozen, "frozen"), (reader.tuned, "tuned"))
        if count
    ]
    how = " under ".join(parts) or "its embeddings only"
    return f"Encoder:  {reader.encoder.description.name}, {how}{', read with int8 products' * reader.int8}"


def _given_depths(model: WordModelSettings, layers: int, useful: int, name: str) -> Depths:
    tuned = model.tuned_layers or 0
    frozen = (
        max(0, (layers if tuned else useful) - tuned) if model.frozen_layers is None else model.frozen_layers
    )
    if frozen + tuned > layers:
        cause = f"it has {layers} layers, so {frozen} cannot be frozen and {tuned} tuned."
        raise InputError(f"{cause} Lower model.frozen_layers or model.tuned_layers.", name)
    return Depths(frozen, tuned, bool(model.int8_features and frozen))


def _seconds_for_a_piece(
    encoder: TextEncoder,
    useful: int,
    windows: Sequences,
    device: torch.device,
    measures: bool,
    int8: bool | None,
) -> dict[bool, float]:
    """For one layer, without and with int8 products. A small batch would not show an accelerator's speed."""
    if not measures or device.type != "cpu":
        weights = sum(weight.numel() for weight in encoder.layers[0].parameters())
        # Wide products run at twice the nominal speed, and take two operations for each weight.
        return {False: weights * process_count() / nominal_flops(device), True: math.inf}
    exact, quick = (PretrainedReader(encoder, useful, 0, kind) for kind in (False, True))
    return {
        False: exact.seconds_for_a_piece(windows),
        True: math.inf if int8 is False else quick.seconds_for_a_piece(windows),
    }


def _room_for_features() -> float:
    """In bytes: the cache's limit, and at most half of its disk's free space."""
    for folder in (cache_root(), *cache_root().parents):
        with suppress(OSError):
            return max(_ALWAYS_ROOM, min(cache_limit(), shutil.disk_usage(folder).free / 2))
    return _ALWAYS_ROOM
