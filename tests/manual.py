"""The manual's pages, and the examples on them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCES = ("commands.md", "equations.md", "settings.md")
CHAPTERS = [page for page in PAGES if page.parent.name == "docs" and page.name not in REFERENCES]

_BLOCK = re.compile(r"^( *)```(\S*)\n(.*?)^\1```", re.S | re.M)
_QUOTED = r"""'[^']*'|"[^"]*\""""


@dataclass(frozen=True)
class Example:
    language: str
    text: str  # one command line, or else a whole block
    line: int


def examples(page):
    """In the page's order. A block that names no language is taken for commands."""
    text = page.read_text(encoding="utf-8")
    for block in _BLOCK.finditer(text):
        indent, language, body = block[1], block[2] or "sh", block[3]
        body, line = re.sub(f"(?m)^{indent}", "", body), text.count("\n", 0, block.start(3)) + 1
        if language != "sh":
            yield Example(language, body, line)
            continue
        for command in re.finditer(r"^(?!\s*#)(?:\\\n|.)*\S", body, re.M):
            yield Example("sh", command[0].replace("\\\n", " "), line + body.count("\n", 0, command.start()))


def pipeline(command):
    """The words of each program between pipes. Of `[--flag]` the flag is kept; of `[a remark]`, nothing."""
    command = re.sub(
        rf"({_QUOTED})|\s\[(-[^]]*)\]|\s\[[^]]*\]", lambda one: one[1] or f" {one[2] or ''}", command
    )
    stages = re.findall(rf"(?:{_QUOTED}|[^|])+", re.match(rf"(?:{_QUOTED}|\S|\s(?!#))*", command)[0])
    return [shlex.split(stage) for stage in stages]
