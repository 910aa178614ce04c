"""The wheel works outside the checkout, in an environment that holds only what it requires."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import manual
import pytest
import toy
from manual_reader import is_run
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

STORED = Path(__file__).parent / "stored"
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
    return install(wheel, wheel, tmp_path)


def install(source, wheel, tmp_path, extras=()):
    """Runs a program of a new environment. Its dependencies are links to ours, in place of downloads."""
    pytest.importorskip("pip")
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    for found in required(described(wheel), extras):
        tops = {row[0].partition("/")[0] for row in csv.reader(found.read_text("RECORD").splitlines())}
        for top in tops - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"SEQSMITH_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
    variables |= {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    variables |= {"SEQSMITH_KERNELS": "torch"}  # a new copy would compile them all again

    def run(program, *words):
        words = [home / "bin" / program, *words]
        ended = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, encoding="utf-8")
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    pip = ["-m", "pip", "--isolated", "--python", home, "install", "--no-deps", "--no-compile"]
    run(sys.executable, *pip, *["--no-index"] * (source == wheel), source)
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


def test_the_light_install_has_every_dependency_but_pytorch():
    project = tomllib.loads((manual.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needs = {*project["dependencies"], *project["optional-dependencies"]["serve"]}
    listed = (manual.ROOT / "requirements-light.txt").read_text(encoding="utf-8").splitlines()[1:]
    assert set(listed) == {need for need in needs if Requirement(need).name != "torch"}


def test_the_default_kinds_of_model_run_without_pytorch_and_the_rest_names_it(tmp_path):
    kinds = ("combination", "inflection", "translator", "tagger", "segmenter", "classifier")
    folders = [STORED / "release_0.2" / kind for kind in kinds]
    folders += [STORED / "phrase_models" / "1-phrase", STORED / "models" / "1-ngram"]
    working = [f"predict {folder} text.txt" for folder in folders] + [
        f"translate {folders[0]} text.txt --out out.txt"
    ]
    needing = [
        "train lm --train text.txt --out lm",
        f"predict {STORED / 'models' / '1-trees'} text.txt",
        f"export {folders[2]} --format engine --out fast",
        f"inspect {folders[2]} eins --out page.html",
    ]
    (tmp_path / "text.txt").write_text("Ein Hund rennt.\n")
    (tmp_path / "pairs.parquet").write_bytes(b"PAR1")
    program = f"import sys; sys.modules['torch'] = sys.modules['pyarrow'] = None{_IN_TURN}"
    lines = [*working, *needing, f"evaluate {folders[2]} pairs.parquet"]
    *results, extra = json.loads(
        subprocess.check_output([sys.executable, "-c", program, *lines], cwd=tmp_path)
    )
    assert [status for status, _, _ in results] == [0] * len(working) + [2] * len(needing), results
    assert all(out.strip() for _, out, _ in results[: len(folders)]) and (tmp_path / "out.txt").read_text()
    assert all("pip install torch" in said for _, _, said in results[len(working) :])
    assert extra[2].endswith("pip install pyarrow\n")  # an extra would bring PyTorch along


def test_make_says_that_python_is_too_old(tmp_path):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 4)")
    words = ["make", "-f", manual.ROOT / "Makefile", ".venv/bin/python", f"PYTHON={sys.executable}"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    ended = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert "needs Python 3.11 or newer, but" in ended.stderr and "is 3.10" in ended.stderr
    assert ended.returncode and not (tmp_path / ".venv").exists()


@pytest.mark.skipif(not os.environ.get("SEQSMITH_INSTALLS"), reason="it is slow: set SEQSMITH_INSTALLS=1")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_tutorial_runs_outside_the_checkout(origin, wheel, tmp_path):
    """As one shell script, with few steps. Building from git fetches the build backend."""
    source = wheel if origin == "wheel" else f"git+{manual.ROOT.as_uri()}"
    run = install(source, wheel, tmp_path, extras=("demo", "plots", "serve"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = ["set -eo pipefail"]
    for example in manual.examples(manual.ROOT / "docs" / "tutorial.md"):
        text = re.sub(r"--time \w+", "--steps 20", example.text).replace(":8000", f":{port}")
        if example.language == "python":
            name = "prepare.py" if text.startswith("# prepare.py") else "example.py"
            script += [f"cat > {name} <<'END'\n{text}END", *["python example.py"] * (name == "example.py")]
        elif text.startswith("seqsmith serve"):
            script += [f"{text} --port {port} &", 'trap "kill $!" EXIT']
        elif is_run(example):
            flags = {"curl": "--fail --retry 8 --retry-connrefused", "seqsmith demo": "--time 90s &"}
            script.append(
                " ".join([text, *(more for start, more in flags.items() if text.startswith(start))])
            )
    printed = run(shutil.which("bash"), "-c", "\n".join(script))
    assert [
        text for text in ("words right", "exact_match", "standing", '"outputs":[') if text not in printed
    ] == []
    assert all((tmp_path / "tutorial" / name).is_file() for name in ("knight.html", "fast/README.md"))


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
