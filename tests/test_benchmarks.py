"""The benchmarks are too slow to run here, but they must still fit seqsmith."""

import ast
import importlib
import time
from pathlib import Path

import pytest

from seqsmith.storage.folder import ModelFolder
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.trainer import Trainer

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_what_a_benchmark_imports_exists(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "seqsmith":
            for name in (alias.name for alias in node.names):
                if not hasattr(importlib.import_module(node.module), name):
                    assert importlib.util.find_spec(f"{node.module}.{name}"), name


@pytest.mark.parametrize("problem", ["Adding", "Copy"])
def test_the_trainer_takes_the_objective_of_long_memory(problem, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(SCRIPTS[0].parent)
    long_memory = importlib.import_module("long_memory")
    learner = long_memory.Learner(getattr(long_memory, problem)(200), "RNN")
    untrained = learner.validate().loss
    settings = TrainingSettings(steps=20, learning_rate=0.005, validate_every=20)
    state = Trainer(learner, settings, ModelFolder(tmp_path), 1, time.monotonic()).run()
    assert state.best_scores["loss"] < untrained
