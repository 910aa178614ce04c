"""Checks of a data set that suit any task. Each is a function from a `Dataset` to findings about its rows."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.schema import Column
from seqsmith.data.seen import InputKey
from seqsmith.text.scripts import match_key, script_of

STOCK_PHRASE = 50  # characters, under which lines of running text or of conversations recur by nature
_LONGEST_WORD = 25
_USUAL_SCRIPT = 0.2  # the share of a column's texts in which a script must lead
_LEAST_USUAL, _FEWEST_LETTERS = 0.15, 4  # of a text: names and symbols may be in any script
_BEYOND_LATIN = re.compile(r"[^\x00-\u024f\u2000-\u206f]")
_ADDRESS = re.compile(r"\S*(?:://|www\.|@)\S*")


class Finding(NamedTuple):
    row: int
    kind: str
    message: str
    role: str | None = None  # the column at fault, if it is one
    removed: bool = True  # whether the row is left out of the clean data


Check = Callable[[Dataset], Iterable[Finding]]
Keys = Callable[[Dataset], Iterable[InputKey]]


def text_of(cell: Any) -> str | None:
    """The text of a cell that holds one, or a list of them."""
    if isinstance(cell, list | tuple) and all(isinstance(item, str) for item in cell):
        return " ".join(cell)
    return cell if isinstance(cell, str) else None


def place_of(data: Dataset, row: int, file: str | None = None) -> str:
    """Such as `line 3`, with the example's file unless it is this one."""
    place = f"{data.unit} {data.lines[row]}"
    return place if data.file_of(row) == file else f"{data.file_of(row)}, {place}"


def empty_cells(data: Dataset, columns: Sequence[Column]) -> Iterator[Finding]:
    """Rows that lack some of these columns. One that lacks them all is a gap between examples."""
    for row, cells in enumerate(zip(*(data[column.role] for column in columns), strict=True)):
        empty = [column for column, cell in zip(columns, cells, strict=True) if _is_empty(cell)]
        if 0 < len(empty) < len(columns):
            yield Finding(row, "empty", f"the {empty[0].noun} is empty.", empty[0].role)


def _is_empty(cell: Any) -> bool:
    text = text_of(cell)
    return text is not None and not text.strip()


def rows_by_input(keys: Iterable[InputKey]) -> dict[InputKey, list[int]]:
    """The rows of each input that is not blank. Case and spacing do not count, as for seen inputs."""
    rows: dict[InputKey, list[int]] = {}
    for row, key in enumerate(keys):
        if matched := match_key(key) if isinstance(key, str) else key:
            rows.setdefault(matched, []).append(row)
    return rows


def _shortest_unusual(rows: dict[InputKey, list[int]]) -> int:
    """The length under which these inputs recur by nature, as the words of running text do; or 0.

    In a list that was pasted twice, no entry is much more frequent than the rest.
    """
    again = [len(own) - 1 for key, own in rows.items() if len(own) > 1 and len(key) < _LONGEST_WORD]
    return _LONGEST_WORD * (sum(again) > max(20, sum(map(len, rows.values())) / 10, 1.5 * len(again)))


def repeats(
    data: Dataset,
    inputs: Keys,
    role: str | None = None,
    answer: Callable[[Any], Hashable] = repr,
    conflicts: bool = False,
    shortest: int = 0,
) -> Iterator[Finding]:
    """Rows that repeat an earlier one's input and, if there is a `role`, its `answer` in that column.

    With `conflicts`, also inputs with several answers, of which only a majority's is clean. Inputs under the
    `shortest` length recur by nature.
    """
    by_input = rows_by_input(inputs(data))
    shortest = max(shortest, _shortest_unusual(by_input))
    for key, rows in by_input.items():
        if len(rows) == 1:
            continue
        by_answer: dict[Hashable, list[int]] = {}
        for row in rows:
            by_answer.setdefault(role and answer(data[role][row]), []).append(row)
        for first, *others in by_answer.values() if len(key) >= shortest else ():
            for row in others:
                if (place := place_of(data, first, data.file_of(row))) != f"{data.unit} {data.lines[row]}":
                    yield Finding(row, "duplicate", f"it repeats {place}.")
        if conflicts and role:
            yield from _conflicts(data, role, list(by_answer.values()))


def _conflicts(data: Dataset, role: str, groups: list[list[int]]) -> Iterator[Finding]:
    groups = sorted((rows for rows in groups if not _is_empty(data[role][rows[0]])), key=len, reverse=True)
    for rank, rows in enumerate(groups if len(groups) > 1 else ()):
        other = groups[0 if rank else 1]
        for row in rows:
            here, there = (f"{text_of(data[role][at])!r:.60}" for at in (row, other[0]))
            place = place_of(data, other[0], data.file_of(row))
            message = f"the same input has {here} here and {there} in {place}."
            yield Finding(row, "conflicting-label", message, role, removed=len(rows) <= len(other))


def overlap(earlier: Dataset, later: Dataset, inputs: Keys) -> tuple[list[Finding], list[Finding]]:
    """The findings in each of two data sets that share inputs. The `later`, as a test set, stays whole."""
    found: tuple[list[Finding], list[Finding]] = ([], [])
    own, others = rows_by_input(inputs(earlier)), rows_by_input(inputs(later))
    if shortest := _shortest_unusual(own):
        logger.info("%s: short inputs recur as in running text, so they count as no overlap.", earlier.origin)
    for key in (key for key in own.keys() & others.keys() if len(key) >= shortest):
        in_later, in_earlier = place_of(later, others[key][0]), place_of(earlier, own[key][0])
        found[0].extend(Finding(row, "overlap", f"its input is also in {in_later}.") for row in own[key])
        message = f"its input is also in {in_earlier}."
        found[1].extend(Finding(row, "overlap", message, removed=False) for row in others[key])
    return found


def _letters_by_script(text: str) -> dict[str, int]:
    if "@" in text or "://" in text or "www." in text:
        text = _ADDRESS.sub("", text)
    is_latin = text.isascii() or _BEYOND_LATIN.search(text) is None
    counts = {"Latin": sum(map(str.isalpha, text))} if is_latin else Counter(map(script_of, text))
    return {script: count for script, count in counts.items() if script and count}


def wrong_script(data: Dataset, column: Column) -> Iterator[Finding]:
    """Texts with hardly a letter of the scripts that are usual in their column."""
    letters = [_letters_by_script((text_of(cell) or "")[:500]) for cell in data[column.role]]
    leading = Counter(max(own, key=own.__getitem__) for own in letters if own)
    usual = [script for script, count in leading.most_common() if count > _USUAL_SCRIPT * leading.total()]
    for row, own in enumerate(letters if 0 < len(usual) < len(leading) else ()):
        total = sum(own.values())
        if total >= _FEWEST_LETTERS and sum(own.get(script, 0) for script in usual) < _LEAST_USUAL * total:
            message = f"the {column.noun} is in {max(own, key=own.__getitem__)} script, not {usual[0]}."
            yield Finding(row, "wrong-script", message, column.role)


def labelled_checks(
    columns: Sequence[Column], inputs: Keys, answer: Callable[[Any], Hashable] = repr
) -> list[Check]:
    """For examples whose first column is a text, and whose last is the one right answer."""
    repeated = partial(repeats, inputs=inputs, role=columns[-1].role, answer=answer, conflicts=True)
    return [repeated, partial(wrong_script, column=columns[0])]
