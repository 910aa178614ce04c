"""The manual says what the code does. test_manual.py runs its examples."""

import re
import runpy

import manual
import pytest
import typer.main

from seqsmith.cli.app import app

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
_FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
# Of torchrun and pip.
_OTHER_PROGRAMS_FLAGS = {"--nproc-per-node", "--nnodes", "--node-rank", "--master-addr", "--no-compile"}


def flags_of(command):
    own = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


@pytest.fixture(scope="module")
def program():
    return typer.main.get_command(app)


@pytest.mark.parametrize("name", ["commands.md", "settings.md"])
def test_the_generated_references_are_current(name):
    render = runpy.run_path(str(manual.ROOT / "docs" / "generate.py"))["PAGES"][name]
    written = (manual.ROOT / "docs" / name).read_text(encoding="utf-8")
    assert written == render(), "run python docs/generate.py"


def test_the_reference_of_commands_has_every_flag(program):
    listed = set(re.findall(_FLAG, (manual.ROOT / "docs" / "commands.md").read_text(encoding="utf-8")))
    flags = {flag for flag in flags_of(program) if flag.startswith("--")}
    assert flags - listed == set()


def test_the_readme_lists_every_chapter():
    readme = (manual.ROOT / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| \[(\d+)\. .*?\]\((.*?)\)", readme, re.M)
    assert [int(number) for number, _ in listed] == list(range(1, len(manual.CHAPTERS) + 1))
    assert {manual.ROOT / target for _, target in listed} == set(manual.CHAPTERS)


@each_page
def test_the_commands_have_the_flags_that_the_manual_gives_them(page, program):
    """In prose and tables too. A flag that stands alone may be any command's."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    snippets = re.findall("`([^`]*)`", prose)
    commands = [one.text for one in manual.examples(page) if one.language == "sh"]
    for name, rest in re.findall(
        r"(?:^|\| |-m )seqsmith ([a-z]+)([^|#\n]*)", "\n".join(snippets + commands), re.M
    ):
        assert set(re.findall(_FLAG, rest)) <= flags_of(program.commands[name])
    if page.name != "benchmarks.md":  # whose scripts have flags of their own
        alone = " ".join(snippet for snippet in snippets if snippet.startswith("--"))
        assert set(re.findall(_FLAG, alone)) <= flags_of(program) | _OTHER_PROGRAMS_FLAGS


@each_page
def test_the_settings_that_the_manual_names_exist(page):
    sections = {"encoder": {"name"}, "decoder": {"name"}}
    for part in (manual.ROOT / "docs" / "settings.md").read_text(encoding="utf-8").split("\n#"):
        for section in re.findall(r"`\[(\w+)\]`", part.partition("\n")[0]):
            sections.setdefault(section, set()).update(re.findall(r"^\| `(\w+)`", part, re.M))
    assert "max_length" in sections["model"] and "cell" in sections["encoder"]
    named = re.findall(r"`(?:--set )?(\w+)\.([a-z_]+)[`=]", page.read_text(encoding="utf-8"))
    files = ("json", "onnx", "safetensors", "sentencepiece")
    assert [
        (part, key) for part, key in named if part in sections and key not in (*sections[part], *files)
    ] == []


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / target if target else page).read_text(encoding="utf-8", errors="replace")
        titles = re.findall(r"^#+ (.*)", text, re.M)
        headings = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert not anchor or anchor in headings, f"{target}#{anchor}"


@each_page
def test_links_to_code_lead_to_what_they_name(page):
    for name, target in re.findall(r"\[`(\w+)`\]\(([^)]*\.py)\)", page.read_text(encoding="utf-8")):
        code = (page.parent / target).read_text(encoding="utf-8")
        assert re.search(rf"^(?:class |def )?{name}\b", code, re.M), f"{target} does not define {name}"


def test_each_equation_links_to_its_code():
    text = (manual.ROOT / "docs" / "equations.md").read_text(encoding="utf-8")
    tables = re.findall(r"^\| Part \| Equation \| Code \|\n.*\n((?:\|.*\n)+)", text, re.M)
    rows = "".join(tables).splitlines()
    assert rows and [row for row in rows if "](../src/seqsmith/" not in row] == []


@each_page
def test_the_benchmark_scripts_that_the_manual_names_exist(page):
    named = r"(?:`|benchmarks/)([\w/]+\.py)" if page.name == "benchmarks.md" else r"benchmarks/([\w/]+\.py)"
    scripts = re.findall(named, page.read_text(encoding="utf-8"))
    assert [script for script in scripts if not (manual.ROOT / "benchmarks" / script).is_file()] == []
