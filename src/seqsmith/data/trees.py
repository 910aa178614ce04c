"""Trees in Penn brackets. A tree is held flat, as actions and words, so no depth can overflow the stack.

`(NP` opens a constituent and `NP)` closes it; `(NN)` takes the next word under a tag, and `()` takes it bare.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

ROOT_LABELS = ("", "ROOT", "TOP")

_BARE_WORD, _EMPTY_ELEMENT = "()", "(-NONE-)"
# White space is ASCII only: treebanks keep a no-break space inside a word.
_WORD = re.compile(r"\S+", re.ASCII)
_PIECE = re.compile(
    r"\(\s*(?P<tag>[^\s()]++)\s+(?P<word>[^\s()]++)\s*\)|\(\s*(?P<label>[^\s()]*)|\)|(?P<bare>[^\s()]+)",
    re.ASCII,
)
_ESCAPE = re.compile("-[LR]RB-")


class TreeError(ValueError):
    """Text that is no tree. `line` counts from 1."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


class Tree(NamedTuple):
    """Top-down actions, and the unescaped words that they take."""

    actions: list[str]
    words: list[str]


def tree_actions(text: str) -> list[str]:
    """The top-down actions of one tree. Raises ValueError if it is malformed or has an empty constituent."""
    actions = parse_tree(text).actions
    for action, following in pairwise(actions):
        if opens(action) and _closes(following):
            raise TreeError(f"the constituent '{action})' is empty")
    return actions


def sentence_words(text: str) -> list[str]:
    """The words of a sentence, split and unescaped like those of a tree."""
    return [_unescape(word) for word in _WORD.findall(text)]


def build_tree(actions: Sequence[str], words: Sequence[str]) -> str:
    """The tree on one line. Raises ValueError unless the actions make one tree over all the words."""
    if (taken := sum(map(takes_word, actions))) != len(words):
        raise TreeError(f"the actions take {taken} words, but there are {len(words)}")
    remaining = (word.replace("(", "-LRB-").replace(")", "-RRB-") for word in words)
    pieces: list[str] = []
    labels: list[str] = []
    for action in actions:
        if pieces and not labels:
            raise TreeError(f"'{action}' follows the end of the tree")
        if opens(action):
            labels.append(action[1:])
            pieces.append(f" {action}")
        elif _closes(action):
            if not labels or action != f"{labels.pop()})":
                raise TreeError(f"'{action}' does not close the open constituent")
            pieces.append(")")
        elif action != _BARE_WORD:
            pieces.append(f" {action[:-1]} {next(remaining)})")
        elif labels and pieces[-1] != " (":
            pieces.append(f" {next(remaining)}")
        else:  # a bare word here would be read back as a label
            pieces.append(f" (X {next(remaining)})")
    if labels or not pieces:
        raise TreeError("the actions leave the tree unfinished")
    return "".join(pieces)[1:]


def parse_tree(text: str) -> Tree:
    """The only tree in a text, as written."""
    trees = list(scan_trees(text))
    if len(trees) != 1:
        raise TreeError(f"found {len(trees) or 'no'} trees where one is needed")
    return trees[0][1]


def scan_trees(text: str) -> Iterator[tuple[int, Tree]]:
    """Every tree in a text as written, with the line on which it starts."""
    tree, line, start = Tree([], []), 1, 0
    labels: list[str] = []
    for piece in _PIECE.finditer(text):
        tag, word, label, bare = piece.groups()
        if not labels:
            line, start = line + text.count("\n", start, piece.start()), piece.start()
            if bare:
                raise TreeError(f"the text {bare[:40]!r} stands outside any tree", line)
            if piece[0] == ")":
                raise TreeError(
                    "a ')' closes nothing: the tree before it lacks a '(' or ends too early", line
                )
        if label is not None:
            if labels and label == labels[0] and label in ROOT_LABELS and text[piece.start() - 1] == "\n":
                break  # the next tree: a spare bracket further on must not join the two
            labels.append(label)
            tree.actions.append(f"({label}")
        elif word or bare:
            tree.actions.append(f"({tag or ''})")
            tree.words.append(_unescape(word or bare))
        else:
            tree.actions.append(f"{labels.pop()})")
        if not labels:
            yield line, tree
            tree = Tree([], [])
    if labels:
        raise TreeError(f"the tree is not closed: it lacks {len(labels)} ')'", line)


def without_empty_elements(tree: Tree) -> Tree:
    """The tree without its `-NONE-` elements and the constituents that hold no word. Nothing may be left."""
    kept, words = Tree([], []), iter(tree.words)
    for action in tree.actions:
        if action == _EMPTY_ELEMENT:
            next(words)
        elif _closes(action) and opens(kept.actions[-1]):
            kept.actions.pop()
        else:
            kept.actions.append(action)
            if takes_word(action):
                kept.words.append(next(words))
    return kept


def tags_and_spans(tree: Tree) -> tuple[list[str], list[tuple[str, int, int]]]:
    """The tag of each word, and each constituent above the tags as its label, first word and end."""
    tags: list[str] = []
    spans, starts = [], []
    for action in tree.actions:
        if opens(action):
            starts.append(len(tags))
        elif _closes(action):
            spans.append((action[:-1], starts.pop(), len(tags)))
        else:
            tags.append(action[1:-1])
    return tags, spans


def opens(action: str) -> bool:
    return action.startswith("(") and not action.endswith(")")


def _closes(action: str) -> bool:
    return not action.startswith("(")


def takes_word(action: str) -> bool:
    return action.startswith("(") and action.endswith(")")


def closing_action(opening: str) -> str:
    return f"{opening[1:]})"


def _unescape(word: str) -> str:
    return _ESCAPE.sub(lambda escape: "(" if escape[0] == "-LRB-" else ")", word) if "RB-" in word else word
