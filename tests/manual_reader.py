"""Does what a page of the manual says, in this process and in the working folder."""

import argparse
import ast
import glob
import json
import os
import re
import runpy
import subprocess
import tomllib
from pathlib import Path

import manual
import manual_files

# These do not run. `Reader._check_excused` checks what it can of them.
EXCUSED = {
    "pip install": "it needs a package index; test_installation.py installs the wheel",
    "python3 -m venv": "it makes an environment, and the tests already run in one",
    "source .venv/": "it enters that environment",
    "docker": "it needs a Docker engine",
    "make": "it installs packages, and then runs this suite or `seqsmith demo`",
}
_TOOLS = ("cat", "cut", "echo", "head", "mkdir", "paste", "printf", "sort", "tail", "tr", "wc")
_WRITING_FLAGS = ("--out", "--save", "--lexicon")
_PRINT_NO_RESULT = ("cache", "check", "translate", "train", "export", "inspect", "serve")
_SHOWN_ONLY = ("text", "json", "toml", "powershell")
_SAVED_AS = re.compile(r"# (\S+\.(?:toml|py))\n")  # a block that opens so is a file for later commands


def is_run(example):
    """Whether a `Reader` executes this example, and does not merely save it, check it or pass over it."""
    if example.language == "sh":
        return not example.text.startswith(tuple(EXCUSED))
    return example.language == "python" and not _SAVED_AS.match(example.text)


class Reader:
    """`command` runs seqsmith, and `servers` has a client for each address that was served."""

    def __init__(self, page, command, servers):
        self._page, self._command, self._servers = page, command, servers
        self._variables = {"__name__": "__main__"}

    def follow(self, example):
        if example.language == "sh":
            self._shell(example.text)
        elif named := _SAVED_AS.match(example.text):
            Path(named[1]).write_text(example.text, encoding="utf-8")
            self._provide(re.findall('"(.*?)"', example.text), [])
        elif example.language == "python":
            self._python(example)
        else:
            assert example.language in _SHOWN_ONLY, f"mark the block as sh, python or one of {_SHOWN_ONLY}"

    def _python(self, example):
        tree = ast.parse("\n" * (example.line - 1) + example.text)
        for statement in tree.body:
            nodes = list(ast.walk(statement))
            keywords = [node for node in nodes if isinstance(node, ast.keyword)]
            written = [_texts(ast.walk(node)) for node in keywords if f"--{node.arg}" in _WRITING_FLAGS]
            written = [name for names in written for name in names]
            self._provide(_texts(nodes), written)
            exec(compile(ast.Module([statement], []), str(self._page), "exec"), self._variables)
            _check_written(written)

    def _shell(self, line):
        stages, piped = manual.pipeline(line), ""
        if line.startswith(tuple(EXCUSED)):
            self._check_excused(stages[0])
            return
        for words in stages:
            while re.match(r"[A-Z_]+=", words[0]):  # such variables describe the user's machine
                words = words[1:]
            words, redirected = _without(words, ">")
            words, read = _without(words, "<")
            written = [name for flag in _WRITING_FLAGS for name in _without(words, flag)[1]]
            self._provide([word.rpartition("=")[2] for word in words[1:] + read], written + redirected)
            words = [one for word in words for one in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
            piped = self._program(words, Path(read[0]).read_text(encoding="utf-8") if read else piped)
            for name in redirected:
                Path(name).write_text(piped, encoding="utf-8")
            _check_written(written + redirected)

    def _program(self, words, piped):
        match words:
            case ["seqsmith", *arguments] | ["python", "-m", "seqsmith", *arguments]:
                return self._seqsmith(arguments, piped)
            case ["torchrun", *arguments]:  # as one process: test_distributed.py has several
                from torch.distributed.run import get_args_parser

                launch = get_args_parser().parse_args(arguments)
                assert launch.module and launch.training_script == "seqsmith"
                return self._seqsmith(launch.training_script_args, piped)
            case ["curl", *arguments]:
                return self._curl(arguments)
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
                return ""
            case ["cd", folder]:
                os.chdir(folder)
                return ""
        assert words[0] in _TOOLS, f"{words[0]} is neither run here nor excused"
        return subprocess.run(words, input=piped, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

    def _seqsmith(self, words, piped):
        status, out, err = self._command(*words, stdin=piped.encode())
        assert status == 0, err
        assert out.strip() or words[0] in _PRINT_NO_RESULT or "--out" in words, "it printed nothing"
        if "--json" in words:
            assert all(map(json.loads, out.splitlines()))
        return out

    def _curl(self, arguments):
        parser = argparse.ArgumentParser("curl")
        parser.add_argument("url")
        parser.add_argument("-H", "--header", action="append", default=[])
        parser.add_argument("-d", "--data", type=str.encode)
        parser.add_argument("-s", "--silent", action="store_true")
        request = parser.parse_args(arguments)
        address, route = re.fullmatch("http://([^/]+)(.*)", request.url).groups()
        assert address in self._servers, "no example has started a server there"
        headers = dict(header.split(": ", 1) for header in request.header)
        status, answer = self._servers[address].ask(route, request.data, headers)
        assert status == 200 and answer, answer
        return json.dumps(answer)

    def _provide(self, names, written):
        for name in names:
            if name not in written:
                manual_files.provide(self._page, name)

    def _check_excused(self, words):
        """The extras and targets that it names exist."""
        project = tomllib.loads((manual.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        for extras in re.findall(r"(?:\.|seqsmith)\[(.*?)\]", " ".join(words)):
            assert set(extras.split(",")) <= project["optional-dependencies"].keys(), f"no extra {extras}"
        if words[0] == "make":
            assert f"\n{words[1]}:" in (manual.ROOT / "Makefile").read_text(encoding="utf-8")


def _texts(nodes):
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _without(words, flag):
    """The other words, and a list of the one after the flag."""
    at = words.index(flag) if flag in words else len(words)
    return words[:at] + words[at + 2 :], words[at + 1 : at + 2]


def _check_written(names):
    for path in map(Path, names):
        files = [file for file in (path, *path.rglob("*")) if file.is_file()]
        assert any(file.stat().st_size for file in files), f"it did not write {path}"
