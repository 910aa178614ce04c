"""Speed and memory on Multi30k de-en, as ratios to fairseq measured in the same run."""

import json
import statistics
from pathlib import Path

import fairseq_peer
from running import WORK, logged, multi30k, parse_arguments, python, train

BLEU = 30
BLEU_BUDGET = ("--steps", 460, "--set", "training.batch_tokens=800")  # all else is left to the defaults
_VALIDATE_ONCE = ("--set", "training.validate_every=1000")
SEEDS = (1, 2, 3)
WARM_UP_STEPS, TIMED_STEPS = 3, 16

# fairseq's models and optimiser. Pieces that the text never uses are dropped, which leaves about 8,000.
_COMMON = (
    "model.width=256 model.dropout=0.1 model.tie_output=true model.shared_vocabulary=true "
    "training.optimizer=adamw training.learning_rate=0.0001 training.average=0 training.validate_every=1000 "
    "target.vocabulary=8350 metric=loss"
)
_SAME_MODEL = {
    "transformer": " ".join(
        f"{side}.layers=3 {side}.heads=4 {side}.feed_forward=1024 {side}.positions=sinusoidal"
        for side in ("encoder", "decoder")
    ),
    "lstm": "encoder.layers=1 decoder.layers=1 decoder.wiring=input-feeding decoder.attention=multiplicative",
    # fconv cannot share the source's embeddings, so ours get their second table by being untied.
    "convs2s": "encoder.layers=4 decoder.layers=3 model.tie_output=false "
    "encoder.learned_positions=1024 decoder.learned_positions=1024",
}
_TRAINING_TARGETS = {"transformer": 1.15, "lstm": 1.6, "convs2s": 1.25}


def show(name: str, ours: float, theirs: float, ratio: float, target: float | None = None) -> None:
    verdict = "" if target is None else f" (target {target}: {'met' if ratio >= target else 'missed'})"
    print(
        f"{name}: seqsmith {ours:,.1f}, fairseq {theirs:,.1f}, advantage {ratio:.2f} times{verdict}",
        flush=True,
    )


def time_to_bleu(data: Path) -> None:
    """Ours counts only if every seed gets there; its time is the median."""
    theirs = fairseq_peer.time_to_bleu(data / "multi30k" / "raw", BLEU)
    files, valid = multi30k(data, "train"), multi30k(data, "val")
    train("warm-up", valid, valid, "--steps", 1, "--set", "model.dropout=0.1")  # compiles the kernels
    scores, training, whole = [], [], []
    for seed in SEEDS:
        model, finished = train("time-to-bleu", files, valid, *BLEU_BUDGET, *_VALIDATE_ONCE, "--seed", seed)
        (start,), (last,) = logged(model, "start"), logged(model, "valid")
        scores.append(last["bleu"])
        training.append(last["seconds"] - last["duration"] - start["seconds"])
        whole.append(finished.seconds)
    print(f"valid BLEU: seqsmith {[round(score, 2) for score in scores]}, fairseq {theirs.curve[-1][1]:.2f}")
    if min(scores) < BLEU:
        raise SystemExit(f"seqsmith stayed below {BLEU}, so there is no ratio")
    if theirs.seconds is None:
        print(f"fairseq stayed below {BLEU}, so the ratios are lower bounds")
    their_training = theirs.curve[-1][0]
    their_whole = their_training + theirs.preparation_seconds + theirs.startup_seconds
    for name, ours, other in (
        ("of training", training, their_training),
        ("from raw files", whole, their_whole),
    ):
        median = statistics.median(ours)
        show(f"seconds {name} to BLEU {BLEU}", median, other, other / median, 5)


def training_speed(data: Path, arch: str) -> None:
    theirs = fairseq_peer.training_speed(data / "multi30k" / "raw", arch)
    settings = f"{_COMMON} {_SAME_MODEL[arch]} training.batch_tokens={round(theirs.tokens_per_batch)}"
    few = WORK / "few.tsv"
    few.write_text("Ein Hund rennt.\tA dog runs.\n")
    flags = ["--arch", arch, "--steps", WARM_UP_STEPS + TIMED_STEPS]
    flags += [word for setting in settings.split() for word in ("--set", setting)]
    train("warm-up", [few], [few], *flags, "--steps", 1)
    model, finished = train(
        "speed", multi30k(data, "train"), [few], *flags, environment=fairseq_peer.ALLOCATOR
    )
    first, *timed = (record for record in logged(model, "train") if record["step"] >= WARM_UP_STEPS)
    tokens, seconds, steps = (timed[-1][key] - first[key] for key in ("tokens", "seconds", "step"))
    parameters = logged(model, "start")[0]["parameters"]
    print(f"{arch} parameters: seqsmith {parameters:,}, fairseq {theirs.parameters:,}")
    print(f"{arch} tokens a batch: seqsmith {tokens / steps:,.0f}, fairseq {theirs.tokens_per_batch:,.0f}")
    speed, memory = tokens / seconds, finished.peak_rss_mib
    ratio = speed / theirs.tokens_per_second
    show(f"{arch} target tokens/s", speed, theirs.tokens_per_second, ratio, _TRAINING_TARGETS[arch])
    show(f"{arch} peak MiB", memory, theirs.peak_rss_mib, theirs.peak_rss_mib / memory, 1)


def decoding_speed(data: Path) -> None:
    raw = data / "multi30k" / "raw"
    model = fairseq_peer.trained_transformer(raw)
    theirs = fairseq_peer.decoding_speed(raw, model.checkpoint, batch_sizes=(64, 128, 256))
    script, sources = (
        Path(__file__).with_name("decode_fairseq_weights.py"),
        multi30k(data, "test_2016_flickr")[0],
    )
    ours = json.loads(python(script, model.weights, model.sentencepiece, sources).output)
    same = sum(one == other for one, other in zip(ours["outputs"], theirs.outputs, strict=True))
    print(
        f"the same output for {same} of {len(theirs.outputs)} sentences; fairseq's batch: {theirs.batch_size}"
    )
    speed = ours["sentences_per_second"]
    show("beam-5 sentences/s", speed, theirs.sentences_per_second, speed / theirs.sentences_per_second, 2)


BENCHMARKS = {
    "time-to-bleu": time_to_bleu,
    "transformer": lambda data: training_speed(data, "transformer"),
    "lstm": lambda data: training_speed(data, "lstm"),
    "convs2s": lambda data: training_speed(data, "convs2s"),
    "decoding": decoding_speed,
}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    for chosen in names:
        BENCHMARKS[chosen](folder)
