"""The measurements. `data` is a folder of raw Multi30k files: {train,val,test_2016_flickr}.{de,en}.gz."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .environment import WORK, install, run
from .recipes import DECODING, FASTEST, THROUGHPUT, Recipe


@dataclass(frozen=True)
class TrainingSpeed:
    """Token counts are of target tokens, with end symbols and without padding."""

    tokens_per_second: float
    tokens_per_batch: float  # over the timed batches
    epoch_tokens_per_batch: float  # over all batches
    batches: int
    parameters: int
    peak_rss_mib: float  # Linux floors this at the calling process's own peak


@dataclass(frozen=True)
class TimeToBleu:
    """`seconds` covers training alone, and is None if the run ended below the target."""

    seconds: float | None
    curve: list[tuple[float, float]]  # (seconds, validation BLEU)
    preparation_seconds: float
    startup_seconds: float
    updates: int
    target_tokens: int
    parameters: int


@dataclass(frozen=True)
class TrainedModel:
    checkpoint: Path
    weights: Path  # .npz under fairseq's parameter names; tied weights appear once
    sentencepiece: Path
    dictionary: Path  # line n, from 0, is symbol n + 4, after <s> <pad> </s> <unk>


@dataclass(frozen=True)
class DecodingSpeed:
    sentences_per_second: float
    batch_size: int
    by_batch_size: dict[int, float]
    outputs: list[str]
    mean_pieces: float  # without the end symbol
    bleu: float


def training_speed(data: Path, model: str, seconds: float = 25.0) -> TrainingSpeed:
    """Training throughput of a model in THROUGHPUT, after three untimed updates."""
    if model not in THROUGHPUT:
        raise ValueError(f"model must be one of {', '.join(THROUGHPUT)}, not {model!r}")
    flags = THROUGHPUT[model].flags
    result = run("train", data=data, folder=_joint_corpus(data), flags=flags, warm_up=3, seconds=seconds)
    return TrainingSpeed(
        tokens_per_second=result["target_tokens"] / result["seconds"],
        tokens_per_batch=result["target_tokens"] / result["updates"],
        epoch_tokens_per_batch=result["epoch_tokens"] / result["epoch_batches"],
        batches=result["updates"],
        parameters=result["parameters"],
        peak_rss_mib=result["peak_rss_mib"],
    )


def time_to_bleu(data: Path, target: float = 30.0, recipe: Recipe = FASTEST) -> TimeToBleu:
    """Train until greedy validation sacreBLEU reaches `target`, checking more often towards the end."""
    install()
    checks = [recipe.updates * percent // 100 for percent in (25, 50, 65, 75, *range(80, 101, 2))]
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        folder = Path(scratch)
        preparation = _prepare(data, folder, recipe)
        result = run("train", data=data, folder=folder, flags=recipe.flags, validate_at=checks, target=target)
    curve = [(seconds, bleu) for seconds, bleu in result["curve"]]
    return TimeToBleu(
        seconds=next((seconds for seconds, bleu in curve if bleu >= target), None),
        curve=curve,
        preparation_seconds=preparation,
        startup_seconds=result["first_update"] - result["launched"],
        updates=result["updates"],
        target_tokens=result["target_tokens"],
        parameters=result["parameters"],
    )


def trained_transformer(data: Path) -> TrainedModel:
    """The "transformer" of `training_speed`, trained briefly on first use and then cached."""
    folder = _joint_corpus(data)
    model = TrainedModel(
        checkpoint=folder / "transformer.pt",
        weights=folder / "transformer.npz",
        sentencepiece=folder / "bpe.en.model",
        dictionary=folder / "dict.en.txt",
    )
    if not (model.checkpoint.exists() and model.weights.exists()):
        run("train", data=data, folder=folder, flags=DECODING.flags, save=model.checkpoint)
    return model


def decoding_speed(
    data: Path, checkpoint: Path, beam: int = 5, batch_sizes: Sequence[int] = (32, 64, 128)
) -> DecodingSpeed:
    """Speed of fairseq's generator alone on the length-sorted test set, at its best batch size."""
    result = run("decode", data=data, checkpoint=checkpoint, beam=beam, batch_sizes=list(batch_sizes))
    speeds = dict(result["speeds"])
    return DecodingSpeed(
        sentences_per_second=speeds[result["batch_size"]],
        batch_size=result["batch_size"],
        by_batch_size=speeds,
        outputs=result["outputs"],
        mean_pieces=result["mean_pieces"],
        bleu=result["bleu"],
    )


def _prepare(data: Path, folder: Path, recipe: Recipe) -> float:
    sizes = {"source_pieces": recipe.source_pieces, "target_pieces": recipe.target_pieces}
    return run("prepare", data=data, folder=folder, **sizes)["seconds"]


def _joint_corpus(data: Path) -> Path:
    """The corpus binarised with the joint vocabulary, cached."""
    folder = WORK / "fairseq-joint"
    if not (folder / "complete").exists():
        _prepare(data, folder, DECODING)
        (folder / "complete").touch()
    return folder
