"""How translators cope with real text: several sentences a line, other case, and spans that must survive.

`python benchmarks/real_text.py multi30k swahili --arch transformer` trains a model on each set and measures
it. `--model` measures one that exists, and `--split valid` keeps the test set unseen.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sacrebleu
from running import THREADS, multi30k, parse_with, train

import seqsmith
from seqsmith.core.notices import held_notices
from seqsmith.data.io import read_lines

SETS: dict[str, Callable[[Path, str], list[Path]]] = {
    "multi30k": lambda data, split: multi30k(
        data, {"valid": "val", "test": "test_2016_flickr"}.get(split, split)
    ),
    "swahili": lambda data, split: [
        next((data / "mafand" / "en-swa").glob(f"{split.replace('valid', 'dev')}.{language}*"))
        for language in ("en", "swa")
    ],
}
PLANTED = 200  # sentences for each kind of span
SYLLABLES = [
    "ko",
    "wal",
    "czyk",
    "zu",
    "bren",
    "ola",
    "vik",
    "thar",
    "mi",
    "dro",
    "qui",
    "nesh",
    "yev",
    "gor",
]
PLAIN = {"split": False, "protect": False, "recase": False}


def made_up_name(draw: random.Random) -> str:
    return " ".join("".join(draw.sample(SYLLABLES, 3)).title() for _ in range(draw.randint(1, 2)))


SPANS: dict[str, Callable[[random.Random], str]] = {
    "numbers": lambda draw: str(draw.randint(13, 99_999)),
    "addresses": lambda draw: draw.choice(["https://example.org/a?b={}", "user{}@example.org"]).format(
        draw.randint(1, 999)
    ),
    "placeholders": lambda draw: draw.choice(["{name}", "%d", "%1$s", "%(count)s", "{{user}}", "{ $file }"]),
    "emoji": lambda draw: draw.choice(["😀", "👩‍👩‍👧", "🇩🇪", "❤️"]),
    "names": made_up_name,
}


def chrf(outputs: list[str], references: list[str], lowercase: bool = False) -> float:
    return round(sacrebleu.CHRF(lowercase=lowercase).corpus_score(outputs, [references]).score, 2)


def in_fours(lines: list[str]) -> list[str]:
    return [" ".join(lines[first : first + 4]) for first in range(0, len(lines), 4)]


def survival(model: seqsmith.Model, sources: list[str]) -> dict[str, float]:
    """The percentage of planted spans that an output holds once."""
    draw, found = random.Random(0), {}
    for kind in (*SPANS, "tags"):
        planted, wanted = [], []
        for source in draw.sample(sources, PLANTED):
            words = source.split(" ")
            at = draw.randrange(len(words))
            spans = ["<b>", "</b>"] if kind == "tags" else [SPANS[kind](draw)]
            words[at] = words[at].join(spans) if kind == "tags" else f"{spans[0]} {words[at]}"
            planted.append(" ".join(words))
            wanted.append(spans)
        rows = zip(planted, model.predict(planted), wanted, strict=True)
        kept = [
            all(output.count(span) == source.count(span) for span in spans) for source, output, spans in rows
        ]
        found[kind] = round(100 * float(np.mean(kept)), 1)
    return found


def ranks(values: list[float]) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]


def measure(model: seqsmith.Model, sources: list[str], references: list[str]) -> dict[str, object]:
    outputs, seconds = {}, {"default": np.inf, "plain": np.inf}
    for name in ["default", "plain"] * 2:
        began = time.process_time()
        outputs[name] = model.predict(sources, **(PLAIN if name == "plain" else {}))
        seconds[name] = min(seconds[name], time.process_time() - began)
    tidy = outputs["default"]
    confidences = [record["confidence"] for record in model.predict(sources, details=True)]
    scores = [chrf([output], [reference]) / 100 for output, reference in zip(tidy, references, strict=True)]
    uncased = {"tidy": tidy, "capitals": model.predict([line.upper() for line in sources])}
    uncased["lower"] = model.predict([line.lower() for line in sources])
    return {
        "bleu": {
            name: round(sacrebleu.corpus_bleu(own, [references]).score, 2) for name, own in outputs.items()
        },
        "speed_beside_plain": round(seconds["plain"] / seconds["default"], 3),
        "chrf_of_fours": {
            "one_to_a_line": chrf(in_fours(tidy), in_fours(references)),
            "four_to_a_line": chrf(model.predict(in_fours(sources)), in_fours(references)),
        },
        "chrf_without_case": {name: chrf(own, references, lowercase=True) for name, own in uncased.items()},
        "survival": survival(model, sources),
        "confidence": {
            "spearman": round(float(np.corrcoef(ranks(confidences), ranks(scores))[0, 1]), 3),
            "mean": round(float(np.mean(confidences)), 3),
            "mean_chrf": round(float(np.mean(scores)), 3),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="transformer")
    parser.add_argument("--time", default="5m")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", choices=("valid", "test"), default="test")
    parser.add_argument("--lines", type=int, help="measure on the first lines only")
    arguments = parse_with(parser, SETS)
    for name in arguments.names:
        files = {split: SETS[name](arguments.data, split) for split in ("train", "valid", arguments.split)}
        flags = ["--arch", arguments.arch, "--time", arguments.time]
        folder = arguments.model or train(f"real-text-{name}", files["train"], files["valid"], *flags)[0]
        sources, references = (read_lines(path)[: arguments.lines] for path in files[arguments.split])
        with held_notices():
            print(json.dumps({name: measure(seqsmith.load(folder, threads=THREADS), sources, references)}))


if __name__ == "__main__":
    main()
