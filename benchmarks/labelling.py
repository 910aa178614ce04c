"""Tagging, segmentation, classification and question answering with default settings."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from running import WORK, logged, parse_arguments, python


@dataclass(frozen=True)
class Benchmark:
    task: str
    files: str  # a pattern within the data folder, with {} for the split
    splits: tuple[str, str | None, str]  # train, valid and test
    flags: str
    targets: Mapping[str, float]  # by the name of the score
    reading: tuple[str, ...] = ()  # flags that every command needs for these files

    def paths(self, data: Path) -> list[list[Path]]:
        return [sorted(data.glob(self.files.format(split))) if split else [] for split in self.splits]


_USUAL, _NO_VALID = ("train", "dev", "test"), ("train", None, "test")
_LATIN_1 = ("--encoding", "latin-1")
BENCHMARKS = {
    "upos": Benchmark("tag", "ud_english_ewt/*-{}.conllu*", _USUAL, "--time 5m", {"accuracy": 95}),
    "treebank": Benchmark(
        "tag",
        "ud_english_ewt/*-{}.conllu*",
        _USUAL,
        "--time 10m --column all",
        {"upos_accuracy": 95.5, "feats_accuracy": 95.5, "lemma_accuracy": 96.5},
    ),
    "entities": Benchmark("tag", "conll2003/eng.{}*", ("train", "testa", "testb"), "--time 10m", {"f1": 85}),
    "chinese": Benchmark("segment", "ud_chinese_gsd/*-{}.conllu*", _USUAL, "--time 5m", {"f1": 92}),
    "trec": Benchmark(
        "classify", "trec/TREC.{}*", _NO_VALID, "--time 2m --label-prefix-end :", {"accuracy": 91}, _LATIN_1
    ),
    "sst2": Benchmark("classify", "sst2/stsa.binary.{}*", _USUAL, "--time 2m", {"accuracy": 83}),
    "banking77": Benchmark("classify", "banking77/{}.csv*", _NO_VALID, "--time 2m", {"accuracy": 91.5}),
    # Every task has 1,000 test questions, so the error over all of them is the mean over the tasks.
    "babi": Benchmark("qa", "babi/en/qa*_{}.txt*", _NO_VALID, "", {"accuracy": 84}),
}


def run(name: str, data: Path) -> None:
    benchmark, model = BENCHMARKS[name], WORK / name
    files, valid, test = benchmark.paths(data)
    shutil.rmtree(model, ignore_errors=True)
    words = ["--train", *files, *(["--valid", *valid] if valid else []), *benchmark.flags.split()]
    words += benchmark.reading
    trained = python("-m", "seqsmith", "train", benchmark.task, *words, "--out", model, "--device", "cpu")
    evaluated = python("-m", "seqsmith", "evaluate", model, *test, *benchmark.reading, "--json")
    scores = json.loads(evaluated.output)
    results = (
        f"{score} {scores[score]:.2f} (target {target}: {'met' if scores[score] >= target else 'missed'})"
        for score, target in benchmark.targets.items()
    )
    print(
        f"{name}: {', '.join(results)}; "
        f"{logged(model, 'valid')[-1]['epoch']:.1f} epochs in {trained.seconds:.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    for chosen in names:
        run(chosen, folder)
