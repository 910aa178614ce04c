"""Exported models beside CTranslate2, fairseq and PyTorch, on Multi30k de-en.

With OMP_NUM_THREADS=1 it measures CPU time, and otherwise wall time. A model that is missing from the work
folder is trained first, which takes far longer than measuring.
"""

import json
import logging
import os
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import ctranslate2
import sacrebleu
import sentencepiece
from fairseq_peer import environment
from running import THREADS, WORK, multi30k, parse_arguments, python, train

import seqsmith
from seqsmith.architectures.registry import PRESETS
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.data.io import read_lines

Translate = Callable[[list[str]], list[str]]

CLOCK = time.process_time if THREADS == 1 else time.perf_counter
EXPORTS = WORK / "exports"
_WIDE = "model.width=256 model.shared_vocabulary=true target.vocabulary=8000 training.batch_tokens=1000"
_WIDE_TRANSFORMER = "".join(
    f" {side}.layers=3 {side}.heads=4 {side}.feed_forward=1024" for side in ("encoder", "decoder")
)
# By folder: the flags and the settings with which to train it.
MODELS = {
    "multi30k": ("--time 10m", ""),
    "multi30k-wide": ("--steps 600", _WIDE + _WIDE_TRANSFORMER),
    **{f"families/{arch}": (f"--arch {arch} --time 2m", "") for arch in ("lstm", "convs2s")},
    "untrained/lstm": ("--arch lstm --steps 1", f"{_WIDE} metric=loss encoder.layers=1 decoder.layers=1"),
    "untrained/convs2s": (
        "--arch convs2s --steps 1",
        f"{_WIDE} metric=loss encoder.layers=4 decoder.layers=3",
    ),
    **{
        f"brief/{arch}": (
            f"--arch {arch} --steps 250",
            "model.width=48 source.vocabulary=1000 target.vocabulary=1000 training.batch_tokens=600 "
            "metric=loss training.validate_every=250",
        )
        for arch in PRESETS
        if arch not in ("transformer", "lstm", "convs2s")
    },
}
_THEIR_BATCHES = {1: (16, 32, 64, 128), 5: (8, 16, 32, 64)}  # by beam
_TUNING_LINES, _SINGLE_LINES, _FAIRSEQ_LINES, _FAIRSEQ_LENGTH = 256, 100, 256, 15


def trained(data: Path, name: str) -> seqsmith.Model:
    if not (WORK / name / "weights.safetensors").exists():
        flags, settings = MODELS[name]
        assignments = (word for setting in settings.split() for word in ("--set", setting))
        train(name, multi30k(data, "train"), multi30k(data, "val"), *flags.split(), *assignments)
    return seqsmith.load(WORK / name, device="cpu", threads=THREADS)


def exported(model: seqsmith.Model, label: str, **options: object) -> seqsmith.Model:
    model.export("onnx", EXPORTS / label, overwrite=True, **options)
    return seqsmith.load(EXPORTS / label, threads=THREADS)


def race(runners: dict[str, Translate], lines: list[str], rounds: int) -> dict[str, tuple[float, list[str]]]:
    """Each one's least seconds, and its outputs. They take turns, so that a busy moment hits all alike."""
    results: dict[str, tuple[float, list[str]]] = {}
    for runner in runners.values():
        runner(lines[:8])
    for name, runner in [*runners.items()] * rounds:
        began = CLOCK()
        outputs = runner(lines)
        results[name] = min((CLOCK() - began, outputs), results.get(name, (float("inf"), [])))
    return results


class Theirs:
    """CTranslate2 in int8, from text to text."""

    def __init__(self, folder: Path) -> None:
        cutting = min(folder.glob("*.sentencepiece"))  # the source's, unless both sides share the target's
        self._pieces = sentencepiece.SentencePieceProcessor(model_file=str(cutting))
        self._translators = {
            workers: ctranslate2.Translator(
                str(folder), compute_type="int8", inter_threads=workers, intra_threads=THREADS // workers
            )
            for workers in {1, THREADS}
        }

    def translate(self, lines: list[str], workers: int, **options: object) -> list[str]:
        pieces = [self._pieces.encode(line, out_type=str) for line in lines]
        limit = 2 * max(map(len, pieces)) + 10
        found = self._translators[workers].translate_batch(pieces, max_decoding_length=limit, **options)
        return ["".join(one.hypotheses[0]).replace("▁", " ").strip() for one in found]


def one_at_a_time(translate: Translate) -> Translate:
    return lambda lines: [translate([line])[0] for line in lines]


def beside_ctranslate2(data: Path, name: str, rounds: int, split: str = "test_2016_flickr") -> None:
    """Ours runs at its defaults. Theirs gets the batch size that is fastest on validation lines."""
    model, pairs = trained(data, name), multi30k(data, "train")
    sources, references = map(read_lines, multi30k(data, split))
    tuning = read_lines(multi30k(data, "val")[0])[:_TUNING_LINES]
    ours = {
        "ours": exported(model, "int8", int8=True),
        "ours, shortlist": exported(model, "shortlist", int8=True, shortlist=pairs),
    }
    exact = exported(model, "float32")
    model.export("ctranslate2", EXPORTS / "ctranslate2", shortlist=pairs, overwrite=True)
    peer, maps = Theirs(EXPORTS / "ctranslate2"), {"theirs": False, "theirs, shortlist": True}
    for beam, sizes in _THEIR_BATCHES.items():
        runners = {label: partial(one.predict, beam=beam) for label, one in ours.items()}
        for label, use_vmap in maps.items():
            call = partial(peer.translate, workers=THREADS, beam_size=beam, use_vmap=use_vmap)
            choices = {f"{label}, batches of {size}": partial(call, max_batch_size=size) for size in sizes}
            tried = race(choices, tuning, rounds)
            best = min(tried, key=tried.__getitem__)
            runners[best] = choices[best]
        results = race(runners, sources, rounds)
        results |= race({"ours, float32": partial(exact.predict, beam=beam)}, sources, 1)
        theirs = list(results.values())[len(ours)][0]
        print(f"{name}, beam {beam}. Targets: 1.0 times, 1.3 with our shortlist; BLEU within 0.3 of float32")
        for label, (seconds, outputs) in results.items():
            bleu = sacrebleu.corpus_bleu(outputs, [references]).score
            speed = f"{len(sources) / seconds:6.0f} sentences/s {theirs / seconds:5.2f} times"
            print(f"  {label:36} {speed}  BLEU {bleu:.2f}")
    runners = {label: one.predict for label, one in ours.items()} | {
        f"{label}, {THREADS // workers} threads": partial(
            peer.translate, workers=workers, beam_size=5, use_vmap=use_vmap
        )
        for label, use_vmap in maps.items()
        for workers in {1, THREADS}
    }
    results = race(
        {label: one_at_a_time(one) for label, one in runners.items()}, sources[:_SINGLE_LINES], rounds
    )
    theirs = min(
        seconds for label, (seconds, _) in results.items() if "theirs" in label and "short" not in label
    )
    print(f"{name}, one sentence at a time, beam 5. Target: at most 1.5 times")
    for label, (seconds, _) in results.items():
        print(f"  {label:36} {1000 * seconds / _SINGLE_LINES:6.1f} ms {seconds / theirs:5.2f} times")


def equality(data: Path) -> None:
    sources = read_lines(multi30k(data, "test_2016_flickr")[0])
    print(f"Lines of {len(sources):,} on which float32 gives PyTorch's output, beam 5. Target: 99.5%")
    for name in (name for name in MODELS if "untrained" not in name and "wide" not in name):
        model = trained(data, name)
        both = zip(model.predict(sources), exported(model, "float32").predict(sources), strict=True)
        print(f"  {model.settings['arch']:12} {sum(one == other for one, other in both):,}", flush=True)


def _process_seconds(words: Sequence[object]) -> float:
    """The least of several runs. The first may compile bytecode, which an installed package has."""
    times = []
    for _ in range(4):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall = python(*words, environment={"PYTHONDONTWRITEBYTECODE": ""}).seconds
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before if THREADS == 1 else wall)
    return min(times)


def start(data: Path) -> None:
    model, line = trained(data, "multi30k"), EXPORTS / "line.txt"
    folder = exported(model, "int8", int8=True).folder
    line.write_text("Ein Hund rennt über eine Wiese.\n", encoding="utf-8")
    loading = "import os, sys, seqsmith; model = seqsmith.load(sys.argv[1])"
    theirs = _process_seconds(["-c", f"{loading}; os._exit(0)", model.folder])
    print(f"Start to first output. Target: a third of the {theirs:.2f} s of importing torch and loading")
    for label, words in (
        ("seqsmith.load", ["-c", f"{loading}; print(model.predict('Ein Hund.')); os._exit(0)", folder]),
        ("seqsmith predict", ["-m", "seqsmith", "predict", folder, line]),
    ):
        seconds = _process_seconds(words)
        print(f"  {label:18} {seconds:.2f} s {seconds / theirs:5.2f} times")


def _fairseq_flags(settings: dict) -> list[str]:
    width, flags = settings["model"]["width"], []
    for side in ("encoder", "decoder"):
        layers = settings[side]["layers"]
        if settings["arch"] == "lstm":
            flags += [f"--{side}-layers={layers}", f"--{side}-hidden-size={width}"]
        else:
            flags.append(f"--{side}-layers=[({width},3)]*{layers}")
        flags.append(f"--{side}-embed-dim={width}")
    family = ["--arch=lstm", "--encoder-bidirectional"] if settings["arch"] == "lstm" else ["--arch=fconv"]
    return [*family, *flags, f"--decoder-out-embed-dim={width}"]


def beside_fairseq(data: Path) -> None:
    """The weights do not carry over, so both decode networks of the same sizes to the same fixed length."""
    lines, jobs, ours = read_lines(multi30k(data, "test_2016_flickr")[0])[:_FAIRSEQ_LINES], [], {}
    for name in (name for name in MODELS if name.startswith(("families", "untrained"))):
        model = trained(data, name)
        kinds = {
            "PyTorch": model,
            "float32": exported(model, "float32"),
            "int8": exported(model, "int8", int8=True),
            "shortlist": exported(model, "shortlist", int8=True, shortlist=multi30k(data, "train")),
        }
        fixed = {"beam": 5, "min_length": _FAIRSEQ_LENGTH, "max_length": _FAIRSEQ_LENGTH}
        model.predict(lines[:32], **fixed)  # loads the kernels
        label = f"{model.settings['arch']}, width {model.settings['model']['width']}"
        ours[label] = race({kind: partial(one.predict, **fixed) for kind, one in kinds.items()}, lines, 1)
        source, target = model._predictor.encoding.source, model._predictor.encoding.target
        encoded = source.encode(lines)[0]
        jobs.append(
            {
                "flags": _fairseq_flags(model.settings),
                "symbols": [len(source), len(target)],
                "sources": [encoded[index] for index in range(len(lines))],
                "length": _FAIRSEQ_LENGTH,
                "batch_sizes": [32, 128],
                "clock": CLOCK.__name__,
            }
        )
    environment.install()
    path, script = EXPORTS / "fairseq.json", Path(environment.__file__).with_name("fixed_length.py")
    path.write_text(json.dumps(jobs))
    variables = os.environ | environment.ALLOCATOR | {"OMP_NUM_THREADS": str(THREADS)}
    subprocess.run([environment.PYTHON, "-P", "-W", "ignore", script, path], env=variables, check=True)
    print(f"Sentences/s with beam 5, to {_FAIRSEQ_LENGTH} tokens. Target: 3 times fairseq")
    for (label, results), theirs in zip(ours.items(), json.loads(path.read_text()), strict=True):
        speeds = {kind: len(lines) / seconds for kind, (seconds, _) in results.items()}
        shown = ", ".join(
            f"{kind} {speed:.0f} ({speed / theirs:.2f} times)" for kind, speed in speeds.items()
        )
        print(f"  {label}: fairseq {theirs:.0f}, {shown}")


BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "ctranslate2": partial(beside_ctranslate2, name="multi30k", rounds=2),
    "ctranslate2-wide": partial(beside_ctranslate2, name="multi30k-wide", rounds=1),
    "equality": equality,
    "start": start,
    "fairseq": beside_fairseq,
}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    keep_freed_memory()  # as the command does
    logging.getLogger("seqsmith").setLevel(logging.ERROR)
    for chosen in names:
        BENCHMARKS[chosen](folder)
