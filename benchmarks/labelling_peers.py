"""The default tagger beside CRFsuite, and the default classifier beside a linear SVM: score, speed, memory.

It uses the models that `labelling.py upos banking77` leaves, and needs python-crfsuite and scikit-learn.
With OMP_NUM_THREADS=1 it measures CPU time, and otherwise wall time.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from labelling import BENCHMARKS
from running import CLOCK, WORK, parse_arguments, python

from seqsmith.data.options import ReadOptions
from seqsmith.tasks import TASKS

Predict = Callable[[list[Any]], list[list[str]]]
CRF, SVM = WORK / "upos.crfsuite", WORK / "banking77-svm"


def crf_features(words: list[str]) -> list[list[str]]:
    def own(word: str) -> list[str]:
        shape = f"{word.istitle()}{word.isupper()}{word.isdigit()}{'-' in word}"
        return [f"word={word.lower()}", f"shape={shape}", f"end3={word[-3:]}"]

    described = [["edge"], *map(own, words), ["edge"]]
    return [
        [
            *described[at + 1],
            *(f"end{size}={word[-size:]}" for size in (1, 2, 4)),
            *(f"start{size}={word[:size]}" for size in (1, 2, 3)),
            *(f"{side}:{feature}" for side in (0, 2) for feature in described[at + side]),
        ]
        for at, word in enumerate(words)
    ]


def vectorizers(vocabularies: list[Any]) -> list[Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    kinds = zip((("word", (1, 2)), ("char_wb", (2, 5))), vocabularies, strict=True)
    return [
        TfidfVectorizer(analyzer=analyzer, ngram_range=orders, sublinear_tf=True, vocabulary=vocabulary)
        for (analyzer, orders), vocabulary in kinds
    ]


def fit_crf(inputs: list[Any], wanted: list[list[str]]) -> None:
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1, "max_iterations": 100}, verbose=False)
    for words, tags in zip(inputs, wanted, strict=True):
        trainer.append(crf_features(words), tags)
    trainer.train(str(CRF))


def fit_svm(inputs: list[Any], wanted: list[list[str]]) -> None:
    from scipy.sparse import hstack
    from sklearn.svm import LinearSVC

    parts = vectorizers([None, None])
    svm = LinearSVC(C=0.5).fit(hstack([part.fit_transform(inputs) for part in parts]), np.ravel(wanted))
    SVM.with_suffix(".json").write_text(json.dumps([part.get_feature_names_out().tolist() for part in parts]))
    np.savez(
        SVM, *(part.idf_ for part in parts), np.ascontiguousarray(svm.coef_.T), svm.intercept_, svm.classes_
    )


def load_peer(name: str) -> Predict:
    if name == "upos":
        import pycrfsuite

        tagger = pycrfsuite.Tagger()
        tagger.open(str(CRF))
        return lambda sentences: [tagger.tag(crf_features(words)) for words in sentences]
    from scipy.sparse import hstack

    parts = vectorizers(json.loads(SVM.with_suffix(".json").read_text()))
    parts[0].idf_, parts[1].idf_, weights, biases, labels = np.load(SVM.with_suffix(".npz")).values()

    def predict(texts: list[Any]) -> list[list[str]]:
        margins = hstack([part.transform(texts) for part in parts], "csr") @ weights + biases
        return labels[margins.argmax(1), None].tolist()

    return predict


def load_ours(name: str) -> Predict:
    import seqsmith

    model = seqsmith.load(WORK / name, device="cpu")
    if name == "upos":
        return lambda sentences: [[tag for _, tag in output] for output in model.predict(sentences)]
    return lambda texts: [[label] for label in model.predict(texts)]


def examples(name: str, data: Path, split: int) -> tuple[list[Any], list[list[str]]]:
    benchmark = BENCHMARKS[name]
    read = TASKS[benchmark.task].read(benchmark.paths(data)[split], ReadOptions())
    inputs, wanted = ("words", "tags") if name == "upos" else ("text", "labels")
    return list(read[inputs]), list(read[wanted])


def measure(name: str, system: str, data: Path) -> dict[str, float]:
    """Accuracy on the test set, and labels a second in the best of three passes over it."""
    (inputs, wanted), predict = (
        examples(name, data, -1),
        (load_ours if system == "seqsmith" else load_peer)(name),
    )
    times = []
    for _ in range(3):
        began = CLOCK()
        outputs = predict(inputs)
        times.append(CLOCK() - began)
    right = np.concatenate(outputs) == np.concatenate(wanted)
    return {"accuracy": 100 * right.mean(), "speed": len(right) / min(times)}


def compare(name: str, data: Path) -> None:
    if not (CRF if name == "upos" else SVM.with_suffix(".npz")).exists():
        python(__file__, "fit", name, "peer", data)
    speeds = []
    for system in ("seqsmith", "peer"):
        finished = python(__file__, "measure", name, system, data)
        found = json.loads(finished.output)
        speeds.append(found["speed"])
        print(
            f"{name}, {system}: accuracy {found['accuracy']:.2f}, {found['speed']:,.0f} labels/s, "
            f"peak memory {finished.peak_rss_mib:.0f} MiB"
        )
    print(f"{name}: {speeds[0] / speeds[1]:.2f} times the peer's speed", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:  # each step has a process of its own, so that its peak memory is its own
        case ["fit", name, _, data]:
            (fit_crf if name == "upos" else fit_svm)(*examples(name, Path(data), 0))
        case ["measure", name, system, data]:
            print(json.dumps(measure(name, system, Path(data))))
        case _:
            folder, names = parse_arguments(__doc__, ["upos", "banking77"])
            for chosen in names:
                compare(chosen, folder)
