"""The default model on small translation data, beside the single architectures in the same time.

MAFAND's BLEU uses the `intl` tokenizer, as its published scores do. `--arch` may be repeated, and
`auto` is then set beside the best of the others.
"""

import argparse
import gzip
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from costs import verdict
from running import THREADS, WORK, parse_with, python, train

SPEED = """
import pathlib, sys, time, seqsmith
model, path = seqsmith.load(sys.argv[1]), pathlib.Path(sys.argv[2])
model.predict(["The first call loads the compiled code."])
began = time.perf_counter()
print(len(model.predict(path)) / (time.perf_counter() - began))
"""
SORBIAN_PAIRS = 10_000


class Corpus(NamedTuple):
    pattern: str  # of the files, with {split} and {language}
    languages: tuple[str, ...]  # a table has only its extension
    time: str = "10m"
    splits: tuple[str, str, str] = ("train", "dev", "test")
    tokenizer: str = "13a"
    metrics: tuple[str, ...] = ("chrf", "bleu")


def _mafand(source: str, target: str, time: str = "10m") -> Corpus:
    return Corpus(
        f"mafand/{source}-{target}/{{split}}.{{language}}", (source, target), time, tokenizer="intl"
    )


MAFAND = {
    "fr-bam": _mafand("fr", "bam"),
    "en-lug": _mafand("en", "lug"),
    "en-yor": _mafand("en", "yor"),
    "en-swa": _mafand("en", "swa", "30m"),
}
SORBIAN = Corpus("sorbian/{split}.hsb-de.{language}", ("de", "hsb"), splits=("train", "devel", "devel_test"))
CORPORA = MAFAND | {
    **{
        f"es-{code}": Corpus(f"americasnlp2021/es-{code}/{{split}}.{{language}}", ("es", code))
        for code in ("bzd", "gn", "hch")
    },
    "de-hsb": SORBIAN,
    "de-en": Corpus(
        "multi30k/raw/{split}.{language}", ("de", "en"), splits=("train", "val", "test_2016_flickr")
    ),
    "en-ja": Corpus("enja/{split}.{language}", ("en", "ja"), tokenizer="char"),
    "french": Corpus("sigmorphon2021_g2p/fre_{split}.{language}", ("tsv",), metrics=("exact_match",)),
}


def lines_of(path: Path) -> list[bytes]:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).splitlines(
        True
    )


def files_of(data: Path, corpus: Corpus, split: str) -> list[Path]:
    """Japanese is written as it is in life, without spaces."""
    paths = [data / corpus.pattern.format(split=split, language=language) for language in corpus.languages]
    paths = [path if path.exists() else path.with_name(f"{path.name}.gz") for path in paths]
    if corpus.languages[-1] == "ja":
        (WORK / f"{split}.ja").write_bytes(b"".join(lines_of(paths[1])).replace(b" ", b""))
        paths[1] = WORK / f"{split}.ja"
    return paths


def measure(name: str, corpus: Corpus, files: list[list[Path]], *flags: object) -> dict[str, float]:
    """Train on the first two of the files, and print the scores on the third."""
    model, trained = train(f"low-resource-{name}", files[0], files[1], *flags)
    evaluated = python(
        "-m", "seqsmith", "evaluate", model, *files[2], "--tokenizer", corpus.tokenizer, "--json"
    )
    scores, speed = json.loads(evaluated.output), float(python("-c", SPEED, model, files[1][0]).output)
    kept = ", ".join(json.loads((model / "model.json").read_text()).get("kept", ())) or "one model"
    shown = ", ".join(f"{metric} {scores[metric]:.2f}" for metric in corpus.metrics)
    print(
        f"{name}: {shown}; {trained.seconds:.0f} s on {THREADS} "
        f"threads, {trained.peak_rss_mib:,.0f} MiB; {speed:.0f} sentences a second; {kept}",
        flush=True,
    )
    return scores


def monolingual(data: Path, arch: str, time: str | None) -> None:
    """The monolingual text leaves out the few lines that are validation or test references."""
    files = [files_of(data, SORBIAN, split) for split in SORBIAN.splits]
    few, text = [WORK / f"few.{language}" for language in SORBIAN.languages], WORK / "monolingual.hsb"
    for whole, part in zip(files[0], few, strict=True):
        lines = lines_of(whole)
        part.write_bytes(b"".join(lines[:: len(lines) // SORBIAN_PAIRS]))
    references = {*lines_of(files[1][1]), *lines_of(files[2][1])}
    more = lines_of(data / "sorbian" / "train2021.hsb-de.hsb.gz")
    text.write_bytes(b"".join(line for line in more if line not in references))
    flags = ("--arch", arch, "--time", time or SORBIAN.time)
    without = measure(f"de-hsb-few-{arch}", SORBIAN, [few, *files[1:]], *flags)
    helped = measure(f"de-hsb-monolingual-{arch}", SORBIAN, [few, *files[1:]], *flags, "--monolingual", text)
    gain = helped["bleu"] - without["bleu"]
    print(f"--monolingual adds {gain:.1f} BLEU (target 2: {verdict(gain >= 2)})")


def against_targets(scores: dict[str, dict[str, dict[str, float]]]) -> None:
    """The scores are by architecture, corpus and metric."""
    for arch, own in scores.items():
        if own.keys() >= MAFAND.keys():
            chrf, bleu = (fmean(own[name][metric] for name in MAFAND) for metric in ("chrf", "bleu"))
            print(
                f"MAFAND, {arch}: mean chrF {chrf:.1f} (target 44.5: {verdict(chrf >= 44.5)}), "
                f"mean BLEU {bleu:.1f} (target 15.5: {verdict(bleu >= 15.5)})"
            )
    singles = [own for arch, own in scores.items() if arch != "auto"]
    for name, auto in scores.get("auto", {}).items() if singles else ():
        for metric in CORPORA[name].metrics:
            lead = auto[metric] - max(own[name][metric] for own in singles)
            print(f"{name}: auto leads by {lead:.1f} in {metric} (target -0.5: {verdict(lead >= -0.5)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", action="append", help="default: auto")
    parser.add_argument("--time", help="train for this long instead, such as 5m")
    parser.add_argument("--student", action="store_true", help="distil the model of an earlier run of auto")
    arguments = parse_with(parser, [*CORPORA, "monolingual"])
    scores: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for arch in arguments.arch or ["transformer" if arguments.student else "auto"]:
        for name in arguments.names:
            if name == "monolingual":
                monolingual(arguments.data, arch, arguments.time)
                continue
            corpus = CORPORA[name]
            files = [files_of(arguments.data, corpus, split) for split in corpus.splits]
            flags = ("--arch", arch, "--time", arguments.time or corpus.time)
            if arguments.student:
                measure(
                    f"{name}-student", corpus, files, *flags, "--teacher", WORK / f"low-resource-{name}-auto"
                )
            else:
                scores[arch][name] = measure(f"{name}-{arch}", corpus, files, *flags)
    against_targets(scores)


if __name__ == "__main__":
    main()
