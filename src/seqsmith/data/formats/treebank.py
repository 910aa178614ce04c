"""Treebanks in Penn brackets, as pairs of a sentence and its tree on one line."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.io import error_at, first_lines
from seqsmith.data.trees import (
    Tree,
    TreeError,
    build_tree,
    parse_tree,
    scan_trees,
    sentence_words,
    without_empty_elements,
)

TREE_SUFFIXES = (".ptb", ".mrg", ".tree", ".trees")
_NESTED_BRACKET = re.compile(r"\([^()]*\(")


def looks_like_trees(text: str) -> bool:
    """Whether the text and most of its lines open with a bracket, and brackets nest."""
    lines = first_lines(text)
    if not lines or not lines[0].startswith("("):
        return False
    bracketed = sum(line.startswith(("(", ")")) for line in lines)
    return bracketed > len(lines) / 2 and _NESTED_BRACKET.search(" ".join(lines)) is not None


def parse_treebank(text: str, origin: str) -> Dataset:
    """The trees of a file's text, however they are spread over lines."""
    try:
        return _from_trees(scan_trees(text), origin, "line")
    except TreeError as error:
        raise InputError(f"{error}. Correct the tree.", origin, error.line) from None


def parse_tree_texts(texts: Iterable[str], lines: Iterable[int], origin: str, unit: str) -> Dataset:
    """Texts that hold one tree each."""
    trees = ((line, _parse_at(text, origin, unit, line)) for text, line in zip(texts, lines, strict=True))
    return _from_trees(trees, origin, unit)


def with_checked_trees(pairs: Dataset) -> Dataset:
    """Pairs of a sentence and its trees, spelled as from a treebank. Their words must agree."""
    sources, targets, pruned = [], [], []
    for source, texts, line in zip(pairs["source"], pairs["targets"], pairs.lines, strict=True):
        words = sentence_words(source)
        written = [_parse_at(text, pairs.origin, pairs.unit, line) for text in texts]
        trees = [without_empty_elements(tree) for tree in written]
        for tree in trees:
            if cause := _difference(words, tree.words):
                raise error_at(cause, pairs.origin, pairs.unit, line)
        if trees != written:
            pruned.append(line)
        sources.append(" ".join(words))
        targets.append([build_tree(*tree) for tree in trees])
    _report_pruned(pruned, pairs.origin, pairs.unit)
    return pairs.with_columns(source=sources, targets=targets).with_info(format="trees")


def split_output_trees(lines: list[str], expected: int) -> list[str]:
    """A parser's outputs, which may be malformed: one a line, or else indented."""
    if len(lines) == expected:
        return lines
    blocks: list[list[str]] = []
    for line in filter(str.strip, lines):
        if not blocks or not line.startswith((" ", "\t", ")")):
            blocks.append([])
        blocks[-1].append(line)
    try:
        trees = [build_tree(*tree) for _, tree in scan_trees("\n".join(lines))]
    except TreeError:
        trees = []
    return trees or [" ".join(block) for block in blocks]


def _from_trees(trees: Iterable[tuple[int, Tree]], origin: str, unit: str) -> Dataset:
    rows, pruned, wordless = [], [], []
    for line, written in trees:
        tree = without_empty_elements(written)
        if not tree.words:
            wordless.append(line)
            continue
        if len(tree.actions) < len(written.actions):
            pruned.append(line)
        rows.append((line, " ".join(tree.words), [build_tree(*tree)]))
    _report_pruned(pruned, origin, unit)
    if wordless:
        place = f"{origin}, {name_lines(wordless, unit)}"
        check_loss(
            len(wordless), len(rows) + len(wordless), "the tree has no words", "Remove those trees.", place
        )
        logger.warning("%s: skipped trees without words (%s).", origin, name_lines(wordless, unit))
    return Dataset.from_rows(("source", "targets"), rows, origin, unit, format="trees")


def _parse_at(text: str, origin: str, unit: str, line: int) -> Tree:
    try:
        return parse_tree(text)
    except TreeError as error:
        raise error_at(f"{error}. Correct the tree.", origin, unit, line) from None


def _difference(sentence: list[str], tree: list[str]) -> str | None:
    if not tree:
        return "the tree has no words. Correct or remove it."
    for number, words in enumerate(zip_longest(sentence, tree), 1):
        if words[0] != words[1]:
            in_sentence, in_tree = ("missing" if word is None else repr(word) for word in words)
            return (
                f"word {number} is {in_sentence} in the sentence but {in_tree} in the tree. "
                "Split the sentence as the tree does, or give the trees alone."
            )
    return None


def _report_pruned(lines: list[int], origin: str, unit: str) -> None:
    if lines:
        place = name_lines(lines, unit)
        logger.info("%s: removed empty elements (-NONE-) and empty constituents (%s).", origin, place)
