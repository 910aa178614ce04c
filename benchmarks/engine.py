"""The compiled engine beside CTranslate2, fairseq and PyTorch, on Multi30k de-en.

With OMP_NUM_THREADS=1 it measures CPU time, and otherwise wall time. A model that is missing from the work
folder is trained first, which takes far longer than measuring.
"""

import json
import logging
import os
import resource
import subprocess
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import sacrebleu
import sentencepiece
from fairseq_peer import environment
from running import CLOCK, THREADS, WORK, multi30k, parse_arguments, python, train

import seqsmith
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.data.io import read_lines

Translate = Callable[[list[str]], list[str]]

EXPORTS = WORK / "exports"
_NARROW = "model.width=64 source.vocabulary=4000 target.vocabulary=4000 metric=loss"
_WIDE = "model.width=256 model.shared_vocabulary=true target.vocabulary=8000 training.batch_tokens=1000"
_WIDE_TRANSFORMER = "".join(
    f" {side}.layers=3 {side}.heads=4 {side}.feed_forward=1024" for side in ("encoder", "decoder")
)
# By folder: the flags and the settings with which to train it.
MODELS = {
    "multi30k": ("--time 10m", ""),
    "untrained/transformer": ("--steps 1", f"{_WIDE} metric=loss {_WIDE_TRANSFORMER}"),
    **{f"families/{arch}": (f"--arch {arch} --time 2m", "") for arch in ("lstm", "convs2s")},
    **{f"untrained/narrow-{arch}": (f"--arch {arch} --steps 1", _NARROW) for arch in ("lstm", "convs2s")},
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
        for arch in ("gru", "rnn", "sutskever", "bahdanau", "cnn", "tcn", "bytenet", "feedforward")
    },
}
_THEIR_BATCHES = {1: (16, 32, 64, 128), 5: (8, 16, 32, 64)}  # by beam
_TUNING_LINES, _FAIRSEQ_LINES, _FIXED_LENGTH = 256, 256, 15
_FIXED = {"min_length": _FIXED_LENGTH, "max_length": _FIXED_LENGTH}


def trained(data: Path, name: str) -> seqsmith.Model:
    if not (WORK / name / "weights.safetensors").exists():
        flags, settings = MODELS[name]
        assignments = (word for setting in settings.split() for word in ("--set", setting))
        train(name, multi30k(data, "train"), multi30k(data, "val"), *flags.split(), *assignments)
    return seqsmith.load(WORK / name, device="cpu", threads=THREADS)


def exported(model: seqsmith.Model, label: str, format: str = "engine", **options: object) -> seqsmith.Model:
    model.export(format, EXPORTS / label, overwrite=True, **options)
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

    def __init__(self, folder: Path, is_trained: bool) -> None:
        import ctranslate2

        self._is_trained = is_trained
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
        if not self._is_trained:
            limit = options["min_decoding_length"] = _FIXED_LENGTH + 1  # ours also takes a step for END
        found = self._translators[workers].translate_batch(pieces, max_decoding_length=limit, **options)
        return ["".join(one.hypotheses[0]).replace("▁", " ").strip() for one in found]


def one_at_a_time(translate: Translate) -> Translate:
    return lambda lines: [translate([line])[0] for line in lines]


def beside_ctranslate2(data: Path, name: str, rounds: int, lines: int | None = None) -> None:
    """Ours runs at its defaults. Theirs gets the batch size that is fastest on validation lines.

    An untrained model writes a fixed number of tokens in both.
    """
    model, pairs, is_trained = trained(data, name), multi30k(data, "train"), "untrained" not in name
    sources, references = (read_lines(path)[:lines] for path in multi30k(data, "test_2016_flickr"))
    tuning = read_lines(multi30k(data, "val")[0])[: lines or _TUNING_LINES]
    ours = {
        "float32": model,
        "int8": exported(model, "int8", int8=True),
        "int8, shortlist": exported(model, "shortlist", int8=True, shortlist=pairs),
    }
    calls = {label: partial(one.predict, **{} if is_trained else _FIXED) for label, one in ours.items()}
    for label in ("float32", "int8") if is_trained else ():  # as CTranslate2 does none of this
        calls[f"{label}, no text handling"] = partial(calls[label], split=False, protect=False, recase=False)
    model.export("ctranslate2", EXPORTS / "ctranslate2", shortlist=pairs, overwrite=True)
    peer, maps = Theirs(EXPORTS / "ctranslate2", is_trained), {"theirs": False, "theirs, shortlist": True}

    def report(title: str, runners: dict[str, Translate], texts: list[str]) -> None:
        results = race(runners, texts, rounds)
        theirs = [seconds for label, (seconds, _) in results.items() if label.startswith("theirs")]
        print(f"{name}, {title}")
        for label, (seconds, outputs) in results.items():
            speed = (
                f"{len(texts) / seconds:6.0f} sentences/s {theirs['shortlist' in label] / seconds:5.2f} times"
            )
            bleu = sacrebleu.corpus_bleu(outputs, [references[: len(texts)]]).score
            print(f"  {label:36} {speed}" + f"  BLEU {bleu:.2f}" * is_trained, flush=True)

    def fastest(choices: dict[str, Translate], texts: list[str]) -> dict[str, Translate]:
        tried = race(choices, texts, min(2, rounds)) if len(choices) > 1 else dict.fromkeys(choices, 0)
        best = min(tried, key=tried.__getitem__)
        return {best: choices[best]}

    for beam, sizes in _THEIR_BATCHES.items():
        runners = {label: partial(call, beam=beam) for label, call in calls.items()}
        for label, use_vmap in maps.items():
            call = partial(peer.translate, workers=THREADS, beam_size=beam, use_vmap=use_vmap)
            choices = {f"{label}, batches of {size}": partial(call, max_batch_size=size) for size in sizes}
            runners |= fastest(choices, tuning)
        report(f"beam {beam}", runners, sources)
    runners = {label: one_at_a_time(call) for label, call in calls.items()}
    for label, use_vmap in maps.items():
        call = partial(peer.translate, beam_size=5, use_vmap=use_vmap)
        choices = {
            f"{label}, {THREADS // workers} threads": one_at_a_time(partial(call, workers=workers))
            for workers in {1, THREADS}
        }
        runners |= fastest(choices, tuning[:20])
    report("one sentence at a time, beam 5", runners, sources[: (lines or 400) // 4])


def equality(data: Path, names: Sequence[str]) -> None:
    sources = read_lines(multi30k(data, "test_2016_flickr")[0])
    print(f"Lines of {len(sources):,} on which float32 gives PyTorch's output, beam 5. Target: 99.5%")
    for name in names:
        model = trained(data, name)
        found = {"engine": model.predict(sources), "ONNX": exported(model, "onnx", "onnx").predict(sources)}
        assert model.network is not None  # from now on, PyTorch predicts
        wanted = model.predict(sources)
        counts = (f"{label} {sum(map(str.__eq__, outputs, wanted)):,}" for label, outputs in found.items())
        print(f"  {model.settings['arch']:12} {', '.join(counts)}", flush=True)


def _process(words: Sequence[object], kernels: str, rounds: int) -> tuple[float, float]:
    """The least seconds and peak MiB of several runs. The first compiles bytecode, as installing does."""
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(WORK / "bytecode")}
    results = []
    for _ in range(rounds):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        finished = python(*words, environment=variables | {"SEQSMITH_KERNELS": kernels})
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        results.append((used if THREADS == 1 else finished.seconds, finished.peak_rss_mib))
    return min(results)


def start(data: Path) -> None:
    """Run it by itself: a process's peak memory starts at its parent's."""
    folder, line = trained(data, "multi30k").folder, WORK / "line.txt"
    line.write_text("Ein Hund rennt über eine Wiese.\n", encoding="utf-8")
    print("seqsmith predict beside the PyTorch path. Targets: a third of the time to start, half the memory")
    for label, path, rounds in (("one line", line, 4), ("1,014 lines", multi30k(data, "val")[0], 1)):
        words = ["-m", "seqsmith", "predict", folder, path]
        (seconds, memory), theirs = _process(words, "", rounds), _process(words, "torch", rounds)
        print(f"  {label:12} {seconds:.2f} s of {theirs[0]:.2f}, {memory:.0f} MiB of {theirs[1]:.0f}")


def products(_: Path) -> None:
    """The engine's products beside a loop of nothing but multiply-adds in float32."""
    from numba import njit

    from seqsmith.kernels.cpu import processor
    from seqsmith.kernels.cpu.lanes import fill, multiply_add, total
    from seqsmith.runtime.cpu import operations, program, stored, workspace

    has_room = processor.has("avx512f")

    @njit
    def peak(turns: int, factor: float) -> float:
        x = fill(factor)
        a, b, c, d, e, f = fill(1), fill(2), fill(3), fill(4), fill(5), fill(6)
        g, h, i, j, k, m = fill(7), fill(8), fill(9), fill(10), fill(11), fill(12)
        for _ in range(turns):
            a, b, c = multiply_add(x, x, a), multiply_add(x, x, b), multiply_add(x, x, c)
            d, e, f = multiply_add(x, x, d), multiply_add(x, x, e), multiply_add(x, x, f)
            if has_room:
                g, h, i = multiply_add(x, x, g), multiply_add(x, x, h), multiply_add(x, x, i)
                j, k, m = multiply_add(x, x, j), multiply_add(x, x, k), multiply_add(x, x, m)
        return total(a + b + c + d + e + f + g + h + i + j + k + m)

    def rate(multiplications: int, work: Callable[[], object]) -> float:
        return (
            2e-9 * multiplications / min(timeit.repeat(work, timer=time.thread_time, repeat=20, number=5)) * 5
        )

    best = rate(10**5 * 96 * (1 + has_room), lambda: peak(10**5, 0.5))
    print(f"Products on one core, whose peak is {best:.0f} GFLOP/s in float32")
    for rows, inputs, outputs in ((30, 64, 4000), (288, 256, 1024), (5, 256, 8000)):
        rates = []
        for integers in (False, True):
            code, weight = program.Program(integers=integers), np.ones((outputs, inputs), np.float32)
            given = program.outlast(code.new(inputs))
            operations.linear(given, stored.Dense(weight, weight[:, 0]))
            space = workspace.Workspace(workspace.Layout(code))
            space.reserve(program.Space.SOURCE, rows)
            space.view(given, rows)[:] = 1
            rates.append(rate(rows * inputs * outputs, partial(space.run, code, rows)) / best)
        print(f"  {rows} x {inputs} x {outputs}: float32 {rates[0]:.0%} of that, int8 {rates[1]:.0%}")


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
    for name in (name for name in MODELS if name.startswith("untrained") and "transformer" not in name):
        model = trained(data, name)
        kinds = {
            "float32": model,
            "int8": exported(model, "int8", int8=True),
            "shortlist": exported(model, "shortlist", int8=True, shortlist=multi30k(data, "train")),
        }
        label = f"{model.settings['arch']}, width {model.settings['model']['width']}"
        ours[label] = race(
            {kind: partial(one.predict, beam=5, **_FIXED) for kind, one in kinds.items()}, lines, 1
        )
        source, target = model._predictor.encoding.source, model._predictor.encoding.target
        encoded = source.encode(lines)[0]
        jobs.append(
            {
                "flags": _fairseq_flags(model.settings),
                "symbols": [len(source), len(target)],
                "sources": [encoded[index] for index in range(len(lines))],
                "length": _FIXED_LENGTH,
                "batch_sizes": [32, 128],
                "clock": CLOCK.__name__,
            }
        )
    environment.install()
    path, script = EXPORTS / "fairseq.json", Path(environment.__file__).with_name("fixed_length.py")
    path.write_text(json.dumps(jobs))
    variables = os.environ | environment.ALLOCATOR | {"OMP_NUM_THREADS": str(THREADS)}
    subprocess.run([environment.PYTHON, "-P", "-W", "ignore", script, path], env=variables, check=True)
    print(f"Sentences/s with beam 5, to {_FIXED_LENGTH} tokens. Target: 5 times fairseq in int8")
    for (label, results), theirs in zip(ours.items(), json.loads(path.read_text()), strict=True):
        speeds = {kind: len(lines) / seconds for kind, (seconds, _) in results.items()}
        shown = ", ".join(
            f"{kind} {speed:.0f} ({speed / theirs:.2f} times)" for kind, speed in speeds.items()
        )
        print(f"  {label}: fairseq {theirs:.0f}, {shown}")


BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "ctranslate2": partial(beside_ctranslate2, name="multi30k", rounds=3),
    "ctranslate2-wide": partial(beside_ctranslate2, name="untrained/transformer", rounds=2, lines=128),
    "equality": partial(equality, names=["multi30k"]),
    "equality-families": partial(
        equality, names=[name for name in MODELS if name.startswith(("fam", "brief"))]
    ),
    "products": products,
    "start": start,
    "fairseq": beside_fairseq,
}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    keep_freed_memory()  # as the command does
    logging.getLogger("seqsmith").setLevel(logging.ERROR)
    for chosen in names:
        BENCHMARKS[chosen](folder)
