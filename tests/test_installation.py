"""The wheel works outside the checkout, in an environment that holds only what it requires."""

import csv
import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import manual
import pytest
import toy
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# One process runs several commands, since each new one would import torch again.
_IN_TURN = """
import contextlib, io, json, sys
from seqsmith.cli.app import run
results = []
for line in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        results.append([run(line.split()), out.getvalue(), err.getvalue()])
print(json.dumps(results))
"""
_NEED_AN_EXTRA = {
    "demo": "seqsmith[demo]",
    "serve model": "seqsmith[serve]",
    "export model --format onnx --out fast": "seqsmith[onnx]",
    "export model --format ctranslate2 --out fast": "seqsmith[ctranslate2]",
    "inspect model --out page.html": "seqsmith[plots]",
    "compare seq2seq --model model --test words phones --out report": "seqsmith[plots]",
    "evaluate model pairs.xlsx": "seqsmith[excel]",
    "train lm --train rolls.mat --out lm": "seqsmith[matlab]",
    "train caption --train captions.csv --out captioner": "seqsmith[vision]",
    "train lm --train phones --out lm --set training.tensorboard=true": "seqsmith[tensorboard]",
}


def required(distribution, extras=(), seen=None):
    """The installed distributions that pip would bring along with this one."""
    seen = set() if seen is None else seen
    for need in map(Requirement, distribution.requires or ()):
        wanted = not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if wanted and (key := (canonicalize_name(need.name), frozenset(need.extras))) not in seen:
            seen.add(key)
            yield (found := metadata.distribution(need.name))
            yield from required(found, need.extras, seen)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    from hatchling.builders.wheel import WheelBuilder

    folder = tmp_path_factory.mktemp("wheel")
    return Path(*WheelBuilder(str(manual.ROOT)).build(directory=str(folder), versions=["standard"]))


def described(wheel):
    (information,) = (one for one in zipfile.Path(wheel).iterdir() if one.name.endswith(".dist-info"))
    return metadata.PathDistribution(information)


@pytest.fixture
def installed(wheel, tmp_path):
    """Runs a program of a new environment. Its dependencies are links to ours, in place of downloads."""
    pytest.importorskip("pip")
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    for found in required(described(wheel)):
        tops = {row[0].partition("/")[0] for row in csv.reader(found.read_text("RECORD").splitlines())}
        for top in tops - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"SEQSMITH_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
    variables |= {"SEQSMITH_KERNELS": "torch"}  # a new copy would compile them all again

    def run(program, *words):
        words = [home / "bin" / program, *words]
        ended = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, encoding="utf-8")
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    pip = ["-m", "pip", "--isolated", "--python", home, "install", "--no-index", "--no-deps", "--no-compile"]
    run(sys.executable, *pip, wheel)
    assert Path(run("python", "-c", "import seqsmith; print(seqsmith.__file__)")).is_relative_to(home)
    return run


def test_the_wheel_holds_every_file_of_the_package(wheel):
    source = manual.ROOT / "src"
    files = (path for path in (source / "seqsmith").rglob("*") if path.is_file())
    expected = {path.relative_to(source).as_posix() for path in files if "__pycache__" not in path.parts}
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {name for name in expected if "/." not in name}
    assets = ("py.typed", "recipes/multi30k.toml", "data/catalogue/catalogue.toml", "serve/static/index.html")
    assert {f"seqsmith/{name}" for name in (*assets, "comparison/report.jinja")} <= held


def test_the_manual_lists_the_dependencies_that_an_exported_model_needs(wheel):
    needs = {need.name for need in map(Requirement, described(wheel).requires) if not need.marker}
    lines = [one.text for page in manual.PAGES for one in manual.examples(page)]
    (line,) = (line for line in lines if line.startswith("pip install") and "sentencepiece" in line)
    assert set(manual.pipeline(line)[0][2:]) == needs - {"torch", "numba"} | {"onnxruntime"}


def test_the_main_job_runs_without_extras_and_other_jobs_name_theirs(installed, tmp_path):
    assert "multi30k" in installed("seqsmith", "recipe")
    words, phones = zip(*toy.TRAIN[:60], strict=True)
    toy.write_lines(tmp_path / "words", words)
    toy.write_lines(tmp_path / "phones", phones)
    toy.write_lines(tmp_path / "captions.csv", ["image,caption", "a.png,A dog runs.", "b.png,A cat sleeps."])
    for name in ("a.png", "b.png", "rolls.mat"):
        (tmp_path / name).write_bytes(name.encode())
    with zipfile.ZipFile(tmp_path / "pairs.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")

    main_job = (
        "train seq2seq --train words phones --valid words phones --out model --steps 60",
        "predict model words",
        "evaluate model words phones --json",
    )
    results = json.loads(installed("python", "-c", _IN_TURN, *main_job, *_NEED_AN_EXTRA))
    assert [status for status, _, _ in results[:3]] == [0, 0, 0], results[:3]
    right = sum(one == wanted for one, wanted in zip(results[1][1].splitlines(), phones, strict=True))
    assert right > 30 and json.loads(results[2][1])["exact_match"] == pytest.approx(
        100 * right / 60, abs=0.01
    )
    for (line, extra), (status, _, message) in zip(_NEED_AN_EXTRA.items(), results[3:], strict=True):
        assert status == 2 and extra in message.partition("pip install")[2], (line, message)
