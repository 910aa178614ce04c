"""Tagging and classifying from a pretrained encoder, and a student of the tagger.

Each run starts with an empty cache of features. With OMP_NUM_THREADS=1 a budget counts the process's CPU
seconds, so other work on the machine changes nothing, and one core for twice the time stands in for two.
The first benchmark's peer needs scikit-learn.
"""

import argparse
import csv
import gzip
import logging
import os
import random
import shutil
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from running import CLOCK, THREADS, WORK, logged, parse_with

import seqsmith

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_USUAL, _NO_VALID = ("train", "dev", "test"), ("train", None, "test")
_CONLL = ("conll2003/eng.{}*", ("train", "testa", "testb"))
_EXAMPLES_A_CLASS = 10


@dataclass(frozen=True)
class Benchmark:
    task: str
    files: str  # a pattern within the data folder, with {} for the split
    splits: tuple[str, str | None, str]  # train, valid and test
    encoder: str | None
    minutes: float  # on two cores
    measure: str
    target: float  # of `few-shot`, above its peer
    settings: dict[str, Any] = field(default_factory=dict)


BENCHMARKS = {
    "few-shot": Benchmark("classify", "banking77/{}.csv*", _NO_VALID, MINILM, 2, "accuracy", 1),
    "banking77": Benchmark("classify", "banking77/{}.csv*", _NO_VALID, MINILM, 5, "accuracy", 93.7),
    "sst2": Benchmark(
        "classify", "sst2/stsa.binary.{}*", _USUAL, "FacebookAI/roberta-base", 10, "accuracy", 89
    ),
    "entities": Benchmark("tag", *_CONLL, "google-bert/bert-base-cased", 20, "f1", 90),
    "student": Benchmark("tag", *_CONLL, None, 20, "f1", 87.5),  # of the model that `entities` leaves
    "swahili": Benchmark(
        "tag", "masakhaner/swa/{}.txt*", _USUAL, "FacebookAI/xlm-roberta-base", 20, "f1", 86
    ),
    # The published 50.3 takes this threshold too.
    "emotions": Benchmark(
        "classify", "goemotions/{}.tsv*", _USUAL, MINILM, 10, "macro_f1", 46, {"threshold": 0.3}
    ),
}


def read_text(path: Path) -> str:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def read_rows(path: Path, delimiter: str = ",") -> list[list[str]]:
    return list(csv.reader(read_text(path).splitlines(keepends=True), delimiter=delimiter))


def few_of_each(path: Path, seed: int) -> list[tuple[str, str]]:
    by_label = defaultdict(list)
    for text, label in read_rows(path)[1:]:
        by_label[label].append((text, label))
    draw = random.Random(seed)
    return [example for own in by_label.values() for example in draw.sample(own, _EXAMPLES_A_CLASS)]


def emotions(path: Path) -> list[tuple[str, list[str]]]:
    names = read_text(path.with_name("labels.txt")).split()
    return [(text, [names[int(one)] for one in ids.split(",")]) for text, ids, _ in read_rows(path, "\t")]


def unlabelled_text(data: Path) -> Path:
    """Wikipedia's sentences and the Wall Street Journal's. None is from Reuters, as CoNLL-2003 is."""
    (journal,), (wiki,) = data.glob("conll2000/train*"), data.glob("wikitext2/*train*")
    blocks = read_text(journal).strip().split("\n\n")
    lines = [" ".join(row.split()[0] for row in block.splitlines()) for block in blocks]
    for paragraph in (
        read_text(wiki).replace(" @-@ ", "-").replace(" @,@ ", ",").replace(" @.@ ", ".").splitlines()
    ):
        lines += [f"{one} ." for one in paragraph.strip().split(" . ")[:-1] if "<unk>" not in one]
    (WORK / "unlabelled.txt").write_text("\n".join(lines))
    return WORK / "unlabelled.txt"


def frozen_with_logistic_regression(train: list[tuple[str, str]], test: list[list[str]]) -> dict[int, float]:
    """The accuracy on the model's own sentence vectors, for scikit-learn's default C and two better ones."""
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)

    @torch.no_grad()
    def encoded(examples: list[Any]) -> tuple[Any, list[str]]:
        texts, labels = zip(*sorted(examples, key=lambda example: len(example[0])), strict=True)
        sums = []
        for start in range(0, len(texts), 64):
            batch = tokenizer(list(texts[start : start + 64]), padding=True, return_tensors="pt")
            sums.append((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1))
        return torch.nn.functional.normalize(torch.cat(sums)).numpy(), list(labels)

    known, unseen = encoded(train), encoded(test)
    return {
        cost: 100 * LogisticRegression(C=cost, max_iter=500).fit(*known).score(*unseen)
        for cost in (1, 10, 100)
    }


def words_a_second(model: Any, test: Path) -> float:
    sentences = [
        [row.split()[0] for row in block.splitlines()] for block in read_text(test).strip().split("\n\n")
    ]
    seconds = []
    for _ in range(3):
        began = CLOCK()
        model.predict(sentences)
        seconds.append(CLOCK() - began)
    return sum(map(len, sentences)) / min(seconds)


def run(name: str, data: Path, given_time: str | None, seed: int) -> None:
    benchmark, folder = BENCHMARKS[name], WORK / f"pretrained-{name}"
    train, valid, test = (
        next(data.glob(benchmark.files.format(split))) if split else None for split in benchmark.splits
    )
    options: dict[str, Any] = {"pretrained": benchmark.encoder, "settings": benchmark.settings, "seed": seed}
    if name == "few-shot":
        train = few_of_each(train, seed)
    elif name == "emotions":
        train, valid, test = map(emotions, (train, valid, test))
    elif name == "student":
        options |= {"teacher": WORK / "pretrained-entities", "unlabelled": unlabelled_text(data)}
    os.environ["SEQSMITH_CACHE"] = str(WORK / f"cache-{name}")
    for path in (folder, os.environ["SEQSMITH_CACHE"]):
        shutil.rmtree(path, ignore_errors=True)

    began, budget = CLOCK(), given_time or 60 * benchmark.minutes * 2 / THREADS
    model = seqsmith.train(benchmark.task, train, valid, out=folder, time=budget, device="cpu", **options)
    seconds, value, target = CLOCK() - began, model.evaluate(test)[benchmark.measure], benchmark.target
    if name == "few-shot":
        peer = frozen_with_logistic_regression(train, read_rows(test)[1:])
        print("peer:", ", ".join(f"{accuracy:.2f} at C={cost}" for cost, accuracy in peer.items()))
        target += max(peer.values())
    elif name == "student":
        own = seqsmith.train("tag", train, valid, steps=1, device="cpu", settings={"model.width": 128})
        speeds = [words_a_second(one, test) for one in (model, own)]
        print("words a second: {:,.0f}, and {:,.0f} for a tagger from scratch".format(*speeds))
    verdict, epochs = "met" if value >= target else "missed", logged(folder, "valid")[-1]["epoch"]
    result = f"{benchmark.measure} {value:.2f} (target {target:.2f}: {verdict})"
    print(f"{name}: {result}; {epochs:.1f} epochs in {seconds:.0f} s; threads: {THREADS}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", help="train for this long instead, such as 5m")
    parser.add_argument("--seed", type=int, default=1, help="which also draws the examples of few-shot")
    arguments = parse_with(parser, BENCHMARKS)
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    time.monotonic = time.process_time if THREADS == 1 else time.monotonic
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for chosen in arguments.names:
        run(chosen, arguments.data, arguments.time, arguments.seed)
