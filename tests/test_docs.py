"""The manual says what the code does."""

import re
import runpy
from pathlib import Path

import pytest
import typer.main

from seqsmith.cli.app import app
from seqsmith.encoders import ENCODERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_settings.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["render"]()


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ENCODERS, "_parts", dict(ENCODERS._parts))
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.S
    )
    assert len(examples) >= 3
    for example in examples:
        exec(example, {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_have_the_flags_that_the_manual_gives_them(page):
    commands = typer.main.get_command(app).commands
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
    for name, rest in re.findall(
        r"(?:^|\| |-m )seqsmith ([a-z]+)([^|#\n]*)", blocks.replace("\\\n", ""), re.M
    ):
        parts = [commands[name], *getattr(commands[name], "commands", {}).values()]
        known = {flag for part in parts for one in part.params for flag in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[a-z][a-z0-9-]*", rest)) <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / target if target else page).read_text(encoding="utf-8", errors="replace")
        titles = re.findall(r"^#+ (.*)", text, re.M)
        headings = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert not anchor or anchor in headings
