"""The benchmarks are too slow to run here, but what they import from seqsmith must exist."""

import ast
import importlib
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_what_a_benchmark_imports_exists(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "seqsmith":
            for name in (alias.name for alias in node.names):
                if not hasattr(importlib.import_module(node.module), name):
                    assert importlib.util.find_spec(f"{node.module}.{name}"), name
