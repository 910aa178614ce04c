"""Records results for `same_results.py`, using only the public names of the seqsmith on the path.

The arguments are the data folder, a scratch folder and the cases' names. Each case runs in a folder of its
own under relative paths, and leaves SCRATCH/NAME.json.
"""

import hashlib
import io
import json
import logging
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import safetensors.numpy
from same_results_cases import CASES, Case, Files
from same_results_samples import write_backbone

import seqsmith

# Keys whose values depend on the clock, the release or the bytes of a file that is compared by content.
INCIDENTAL = {"seconds", "training_seconds", "per_second", "seqsmith_version", "checksums"}
ANNOTATION_SUFFIXES = {"picture": ".txt", "video": ".json"}


class Run:
    """A case's files and models, in the current folder."""

    def __init__(self, case: Case, data: Path) -> None:
        self.case, self._data = case, data
        self.train, self.valid, self.test = map(self._write, (case.train, case.valid, case.test))
        self.inputs = Path((case.inputs or case.test[0]).write(data))
        if "backbone.name" in case.settings:
            write_backbone(case.settings["backbone.name"])

    def _write(self, files: Files) -> Any:
        names = []
        for sample in files:
            if suffix := ANNOTATION_SUFFIXES.get(sample.unit):
                names.append(sample.name + suffix)
            names.append(sample.write(self._data))
        return names[0] if len(names) == 1 else tuple(names) or None

    def fit(self, out: str, **changes: Any) -> seqsmith.Model:
        case = self.case
        given = {"train": self.train, "valid": self.valid, "steps": case.steps, "settings": case.settings}
        return seqsmith.train(case.task, out=out, **given | changes)

    @cached_property
    def model(self) -> seqsmith.Model:
        self.fit("model")
        return seqsmith.load("model")

    @cached_property
    def other(self) -> seqsmith.Model:
        """A second model of the same kind, which has learned less."""
        return self.fit("other", steps=self.case.steps and 3)

    def outputs(self, model: seqsmith.Model) -> dict[str, Any]:
        return {"predict": model.predict(self.inputs, details=True), "evaluate": model.evaluate(self.test)}


def command(*words: object) -> str:
    """What a command prints. It runs in this process, which has already imported PyTorch."""
    output, errors = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    arguments = ["seqsmith", *map(str, words)]
    with patch.object(sys, "argv", arguments), redirect_stdout(output), redirect_stderr(errors):
        try:
            runpy.run_module("seqsmith", run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                errors.seek(0)
                raise RuntimeError(errors.read()) from None
    output.seek(0)
    return output.read()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def stored(name: str) -> dict[str, Any]:
    """A model folder's manifest, and digests of each tensor and each vocabulary."""
    folder = Path(name)
    contents = {path.name: json.loads(path.read_bytes()) for path in folder.glob("*.json")}
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors")
    return {
        "model.json": contents.pop("model.json"),
        "weights": {key: f"{one.dtype}{one.shape} {digest(one.tobytes())}" for key, one in tensors.items()},
        "files": {key: digest(json.dumps(one, sort_keys=True).encode()) for key, one in contents.items()},
    }


def check_training(run: Run) -> Any:
    return {"settings": run.model.settings, **stored("model")}


def check_predict(run: Run) -> Any:
    return [run.model.predict(run.inputs, details=True, **options) for options in ({}, *run.case.searches)]


def check_command(run: Run) -> Any:
    printed = command("predict", run.model.folder, run.inputs)
    return json.loads(printed) if printed.startswith("{") else printed.split("\n")


def check_generate(run: Run) -> Any:
    prompts = ("", run.case.example or "A man")
    return [run.model.generate(prompt, seed=1, max_length=20) for prompt in prompts]


def check_ensemble(run: Run) -> Any:
    return run.outputs(seqsmith.ensemble([run.model, run.other], [2, 1]))


def check_init(run: Run) -> Any:
    """Fine-tunes on the test data, which has words that the model has not seen."""
    reading = {key: value for key, value in run.case.settings.items() if key.startswith("data.")}
    model = run.fit("tuned", train=run.test, valid=run.test, init=run.model.folder, steps=3, settings=reading)
    return {"settings": model.settings, **stored("tuned")}


def check_teacher(run: Run) -> Any:
    model = run.fit("student", train=run.test, teacher=run.model.folder, steps=3)
    return {"settings": model.settings, **stored("student")}


def check_rerank(run: Run) -> Any:
    lm = seqsmith.train("lm", run.train[1], steps=3, settings={"text.like": str(run.model.folder)})
    reverse = run.fit("reverse", train=run.train[::-1], valid=None, steps=3)
    return {
        "fusion": run.model.predict(run.inputs, details=True, lm=lm),
        "reranking": run.model.predict(run.inputs, details=True, lm=lm, reverse=reverse, rerank=3),
    }


def check_export(run: Run, int8: bool = False) -> Any:
    folder = "onnx-int8" if int8 else "onnx"
    run.model.export("onnx", folder, int8=int8)
    return run.outputs(seqsmith.load(folder))


def check_compare(run: Run) -> Any:
    """A model trained here, a stored one, and a file of its predictions if they are for the test data."""
    case, predictions = run.case, None
    if case.task != "lm" and case.inputs is None:
        Path("predicted.txt").write_text(command("predict", run.model.folder, run.inputs), encoding="utf-8")
        predictions = {"file": "predicted.txt"}
    comparison = seqsmith.compare(
        case.task,
        run.train,
        run.valid,
        test=run.test,
        arch={"new": run.model.settings["arch"]},
        models={"stored": run.model.folder},
        predictions=predictions,
        settings={key: value for key, value in case.settings.items() if key != "arch"},
        steps=case.steps and 3,
    )
    if comparison.failures:
        raise RuntimeError(comparison.failures)
    return comparison.to_dict()


def check_inspect(run: Run) -> Any:
    found = seqsmith.inspect(run.model, run.case.example or str(min(run.inputs.iterdir())))
    views = dict(found.data)
    # The last column of the parts names internal classes.
    views["parts"] = [row[:2] for row in views["parts"]["rows"]]
    if "loss" in views:  # the training loss is logged by the clock
        views["loss"]["series"].pop("training", None)
    if "picture" in views:
        views["picture"] = views["picture"] | {"pixels": digest(views["picture"]["pixels"].tobytes())}
    return {"output": found.output, "views": views}


def check_align(run: Run) -> Any:
    columns = {"source_column": 1, "target_column": 2}
    alignment = seqsmith.align(run.train, save="aligner", **columns, **run.case.settings)
    aligner = seqsmith.load_aligner("aligner")
    Path("links.txt").write_text(
        "".join(f"{line}\n" for line in aligner.align(run.test, **columns).pharaoh())
    )
    return {
        "settings": aligner.settings,
        **stored("aligner"),
        "links": list(alignment.pharaoh()),
        "new links": Path("links.txt").read_text().splitlines(),
        "aer": seqsmith.metric("aer", "links.txt", run.test),
        "lexicon": aligner.lexicon(0.3),
        "inspect": seqsmith.inspect(aligner, run.case.example).data,
    }


CHECKS: dict[str, Callable[[Run], Any]] = {
    "training": check_training,
    "predict": check_predict,
    "evaluate": lambda run: run.model.evaluate(run.test),
    "score": lambda run: run.model.score(run.test),
    "command": check_command,
    "generate": check_generate,
    "ensemble": check_ensemble,
    "init": check_init,
    "teacher": check_teacher,
    "rerank": check_rerank,
    "export": check_export,
    "int8": lambda run: check_export(run, int8=True),
    "compare": check_compare,
    "inspect": check_inspect,
    "align": check_align,
}


def checks_of(case: Case) -> list[str]:
    if case.task == "align":
        return ["align"]
    scoring = case.task != "dense-caption" and case.settings.get("arch") != "phrase"
    return [
        "training",
        "predict",
        "evaluate",
        "command",
        *(["score"] if scoring else []),
        *case.checks.split(),
    ]


def plain(value: Any) -> Any:
    """The value as JSON holds it, without timings and without the path of the current folder."""
    if isinstance(value, dict):
        return {str(key): plain(one) for key, one in value.items() if key not in INCIDENTAL}
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    if isinstance(value, str | Path):
        return str(value).replace(f"{Path.cwd()}{os.sep}", "")
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def record(case: Case, data: Path) -> dict[str, Any]:
    """The results of the checks that ran, and the tracebacks of those that crashed."""
    run, results, crashes = Run(case, data), {}, {}
    for name in checks_of(case):
        try:
            results[name] = plain(CHECKS[name](run))
        except Exception:
            crashes[name] = traceback.format_exc(limit=-3)
            if name == "training":
                break
    return {"results": results, "crashes": crashes}


if __name__ == "__main__":
    data_folder, scratch = map(Path, sys.argv[1:3])
    logging.disable(logging.WARNING)
    for case_name in sys.argv[3:]:
        (scratch / case_name).mkdir()
        os.environ["SEQSMITH_CACHE"] = str(scratch / case_name / "cache")
        with chdir(scratch / case_name):
            outcome = json.dumps(record(CASES[case_name], data_folder))
        (scratch / f"{case_name}.json").write_text(outcome)
        print(case_name, flush=True)
