"""How far a classifier's probabilities are from how often it is right, without and with calibration.

The error is the mean gap between confidence and accuracy over 15 groups of equal size, in points. With
several labels, the confidence is that of the whole set of labels.
"""

import csv
from pathlib import Path

import numpy as np
from running import parse_arguments
from xopen import xopen

import seqsmith

GROUPS, STEPS = 15, 400


def banking77(data: Path) -> list[list | None]:
    train, test = (
        list(map(tuple, csv.reader(xopen(data / "banking77" / name, encoding="utf-8"))))[1:]
        for name in ("train.csv.gz", "test.csv")
    )
    return [train, None, test]


def goemotions(data: Path) -> list[list | None]:
    files = (
        xopen(data / "goemotions" / f"{part}.tsv.gz", encoding="utf-8") for part in ("train", "dev", "test")
    )
    parts = ([line.split("\t") for line in file] for file in files)
    train, valid, test = ([(text, labels.split(",")) for text, labels, _ in rows] for rows in parts)
    return [train[:15_000], valid[:2000], test]


def measure(model: seqsmith.Model, test: list) -> str:
    records = model.predict([text for text, _ in test], details=True)
    outputs = (set(np.ravel(record["output"])) for record in records)
    right = np.array([output == set(np.ravel(true)) for output, (_, true) in zip(outputs, test, strict=True)])
    sure = np.array([record["confidence"] for record in records])
    groups = np.array_split(np.argsort(sure), GROUPS)
    error = 100 * np.mean([abs(sure[rows].mean() - right[rows].mean()) for rows in groups])
    loss, scores = -np.mean([one["log_probability"] for one in model.score(test)]), model.evaluate(test)
    shown = ", ".join(f"{name} {scores[name]:.1f}" for name in scores["signatures"])
    return f"calibration error {error:.2f}, log loss {loss:.3f}, {shown}"


def main() -> None:
    readers = {"banking77": banking77, "goemotions": goemotions}
    data, names = parse_arguments(__doc__, readers)
    for name in names:
        train, valid, test = readers[name](data)
        model = seqsmith.train("classify", train, valid, steps=STEPS, threads=1)
        after = measure(model, test)
        del model._predictor.labels["calibration"]
        print(f"{name}\n  without: {measure(model, test)}\n  with:    {after}", flush=True)


if __name__ == "__main__":
    main()
