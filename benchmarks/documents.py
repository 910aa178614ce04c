"""Translated documents in their formats' own checkers, and the time and memory that a book takes.

    python benchmarks/documents.py MODEL l10n docx book --data DATA

MODEL translates German to English; with another, the checks hold all the same. `l10n` needs gettext's msgfmt,
and xmllint with --schema, the path of OASIS's xliff-core-1.2-strict.xsd. `docx` needs LibreOffice and
pdftotext.
"""

import argparse
import os
import random
import re
import subprocess
import textwrap
from pathlib import Path

import docx
import polib
from running import WORK, Finished, multi30k, parse_with, python

from seqsmith.data.io import read_lines


def translate(model: Path, source: Path) -> tuple[Path, Finished]:
    out = WORK / f"translated-{source.name}"
    return out, python("-m", "seqsmith", "translate", model, source, "--out", out, "--overwrite")


def check(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True).stdout


def l10n(arguments: argparse.Namespace) -> None:
    """Each file as it is, which must not change, and with its translations removed."""
    po, xliff = (arguments.data / "l10n" / name for name in ("sphinx.po", "focus-ios.xliff"))
    for source in (po, xliff):
        is_same = translate(arguments.model, source)[0].read_bytes() == source.read_bytes()
        print(f"{source.name}: {'unchanged' if is_same else 'CHANGED'}")

    catalogue = polib.pofile(str(po))
    for entry in catalogue:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    catalogue.save(str(WORK / po.name))
    out, _ = translate(arguments.model, WORK / po.name)
    for flags in ([], ["--use-fuzzy"]):
        check("msgfmt", "--check", *flags, "--output-file", os.devnull, out)
    filled = len(polib.pofile(str(out)).fuzzy_entries())
    print(f"{po.name} emptied: {filled} of {len(catalogue)} filled in, and msgfmt --check passes")

    emptied, count = re.subn(r"(?s)\s*<target>.*?</target>", "", xliff.read_text(encoding="utf-8"))
    emptied = re.sub(' build-num="[^"]*"', "", emptied)  # Xcode's own attribute, which the schema refuses
    (WORK / xliff.name).write_text(emptied, encoding="utf-8")
    out, _ = translate(arguments.model, WORK / xliff.name)
    check("xmllint", "--noout", "--nonet", *(["--schema", arguments.schema] if arguments.schema else []), out)
    filled = out.read_text(encoding="utf-8").count('state="needs-review-translation"')
    verdict = "valid" if arguments.schema else "well-formed"
    print(f"{xliff.name} emptied: {filled} of {count} filled in, and {verdict}")


def word(arguments: argparse.Namespace) -> None:
    """Every paragraph of the translation must be on LibreOffice's pages."""
    sentences, document = iter(read_lines(multi30k(arguments.data, "val")[0])), docx.Document()
    document.sections[0].header.paragraphs[0].text = next(sentences)
    document.add_heading(next(sentences))
    for style in (None, None, "List Bullet", "List Number", "Quote"):
        paragraph = document.add_paragraph(style=style)
        for at, part in enumerate(f"{next(sentences)} {next(sentences)}".split()):
            paragraph.add_run(f"{part} ").bold = at in (1, 2) or None
    for cell in document.add_table(1, 2, "Table Grid").rows[0].cells:
        cell.text = next(sentences)
    document.save(str(WORK / "report.docx"))
    out, _ = translate(arguments.model, WORK / "report.docx")
    profile = f"-env:UserInstallation={(WORK / 'libreoffice').as_uri()}"
    check("soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", WORK, out)
    shown = "".join(check("pdftotext", "-raw", out.with_suffix(".pdf"), "-").split())
    paragraphs = ["".join(paragraph.text.split()) for paragraph in docx.Document(str(out)).paragraphs]
    print(
        f"docx: LibreOffice shows {sum(one in shown for one in paragraphs)} of {len(paragraphs)} paragraphs"
    )


def book(arguments: argparse.Namespace) -> None:
    """Wrapped paragraphs of one to eight sentences. The first size measures starting the command."""
    sentences, draw = read_lines(multi30k(arguments.data, "train")[0]), random.Random(0)
    print("words    seconds  peak MiB")
    for size in (100, 25_000, 50_000, 100_000):
        paragraphs, done, words = [], 0, 0
        while words < size:
            paragraph = " ".join(sentences[done : (done := done + draw.randint(1, 8))])
            paragraphs.append(textwrap.fill(paragraph, 72, break_on_hyphens=False))
            words += len(paragraph.split())
        (WORK / "book.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
        _, run = translate(arguments.model, WORK / "book.txt")
        print(f"{words:7,}  {run.seconds:7.1f}  {run.peak_rss_mib:8.0f}", flush=True)


BENCHMARKS = {"l10n": l10n, "docx": word, "book": book}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--schema", type=Path)
    given = parse_with(parser, BENCHMARKS)
    for name in given.names:
        BENCHMARKS[name](given)
