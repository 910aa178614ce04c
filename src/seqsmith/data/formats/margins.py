"""Rows around a table's data that are no examples: an unknown header, a title, units and totals.

Each is judged by how it differs from the rows beside it, so that the language does not matter.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from seqsmith.data.schema import Schema

Row = Sequence[str]
FEWEST_ROWS = 5  # with fewer, nothing stands out
_NEARLY_ALL = 0.9
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")
_NAME = re.compile(r"[^\W\d][^\s.,;!?。、，！？؟।]*([ .][^\s.,;!?。、，！？؟।]+){0,2}")
_UNIT = re.compile(r"\([^()]{1,20}\)|\[[^\[\]]{1,20}\]|-|str(ing)?|text|int(eger)?|float|number|category")
_TOTAL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|razem|toplam|count|"
    r"итого|всего|合计|合計|总计|총계|합계|المجموع|कुल|รวม)\s?[:：]?"
)


def is_name(cell: str) -> bool:
    """Whether a cell could name a column. Phones, sentences and single letters cannot."""
    if len(cell) > 40 or not _NAME.fullmatch(cell):
        return False
    first, *others = cell.split()
    if others and not any(word.isalpha() and len(word) > 2 for word in (first, *others)):
        return False
    return len(cell) > 2 or cell[-1].isdigit() or unicodedata.east_asian_width(cell[0]) == "W"


def are_headings(row: Row) -> bool:
    return all(is_name(cell) and not cell[0].islower() for cell in row if cell)


def stands_out(first: Row, others: Sequence[Row], schema: Schema) -> bool:
    """Whether a first row looks like a header, although the schema does not know it as one."""
    cells, is_known = [cell for cell in first if cell], schema.is_usual_name
    if not cells or len(set(map(schema.meaning, cells))) < len(cells):
        return False
    if not all(is_name(cell) or is_known(cell) for cell in cells):
        return False
    # An inflection table starts with forms of one word, which may be a usual name, or capitalised.
    are_related = len(cells) > 1 and cells[0][:3].casefold() == cells[1][:3].casefold()
    if are_related and cells[0].isalpha() and cells[1].isalpha():
        return False
    columns = [(cell, list(filter(None, below))) for cell, *below in zip(first, *others, strict=True) if cell]
    # Short names are everyday words, and numbered ones may be made-up examples.
    telling = (cell for cell, below in columns if len(cell) > 3 and cell[-1].isalpha() and cell not in below)
    if len(cells) > 1 and any(map(is_known, telling)):
        return True
    if len(others) < FEWEST_ROWS:
        return False
    if any(_is_foreign(cell, below) for cell, below in columns if below):
        return True
    are_titled = len(cells) > 1 and all(cell.istitle() and cell not in below for cell, below in columns)
    return sum(_has_another_shape(cell, below) for cell, below in columns if below) >= (
        1 if are_titled else 2
    )


def _is_foreign(cell: str, below: Sequence[str]) -> bool:
    """In a script that the column lacks, a word above numbers, or outside a small set of values."""
    if _scripts(cell).isdisjoint(_scripts("".join(text[:40] for text in below))):
        return True
    counts = Counter(below)
    return cell not in counts and 1 < len(counts) <= len(below) / 4 and min(counts.values()) > 1


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(letter, "?").split()[0] for letter in set(text) if letter.isalpha()}


def _shape(text: str) -> tuple[bool, ...]:
    is_running_text = " " in text or len(text) > 15 or unicodedata.category(text[-1]) == "Po"
    return is_running_text, text[0].isupper(), text.isupper(), "_" in text or text[-1].isdigit()


def _has_another_shape(cell: str, below: Sequence[str]) -> bool:
    traits = zip(_shape(cell), *map(_shape, below), strict=True)
    return any(others.count(not own) >= _NEARLY_ALL * len(below) for own, *others in traits)


def numbers_the_columns(first: Row, others: Sequence[Row]) -> bool:
    """Whether this is the header `0, 1` that pandas gives to columns without names."""
    start = int(not first[0])  # after its index
    is_counting = len(first) > start + 1 and list(first[start:]) == list(map(str, range(len(first) - start)))
    return is_counting and bool(others) and not any(_NUMBER.fullmatch(row[start]) for row in others)


def title_length(rows: Sequence[Row], must_be_set_off: bool) -> int:
    """How many of the first rows of a table without a header are its title: lone cells, and empty rows."""
    counts = [sum(map(bool, row)) for row in rows]
    top = list(takewhile(lambda count: count < 2, counts))
    below = counts[len(top) :]
    if 1 not in top or len(below) < max(2, len(top)):
        return 0
    if top[-1] == 0:
        return len(top)
    return 0 if must_be_set_off or 1 in below else len(top)


def is_set_off(lines: Sequence[int]) -> bool:
    """Whether an empty row follows the first of these rows, and none of the others."""
    return len(lines) > FEWEST_ROWS and lines[1] > lines[0] + 1 and lines[-1] - lines[1] == len(lines) - 2


def holds_units(row: Row, others: Sequence[Row]) -> bool:
    """Whether the row below a header gives the units or types of the columns, as `(text), [1-5]` does."""
    cells = [(cell, list(filter(None, below))) for cell, *below in zip(row, *others, strict=True) if cell]

    def is_unit(cell: str, below: list[str]) -> bool:
        if below and all(map(_NUMBER.fullmatch, below)):
            return len(cell) <= 20 and not _NUMBER.fullmatch(cell) and cell not in below
        return bool(_UNIT.fullmatch(cell.lower())) and not any(_UNIT.fullmatch(one.lower()) for one in below)

    # `text` and `number` are also entries of a word list, and `number` translates as `number`.
    is_word_pair = all(cell.isalpha() for cell, _ in cells) and not any(
        " " in text or _NUMBER.fullmatch(text) for _, below in cells for text in below
    )
    return len(row) > 1 and len(others) > 1 and not is_word_pair and all(is_unit(*cell) for cell in cells)


def holds_totals(row: Row, above: Callable[[int], Sequence[str]]) -> bool:
    """Whether a last row sums up the others. `above` gives their cells in a column."""
    words = [cell for cell in row if cell and not _NUMBER.fullmatch(cell)]
    if len(row) < 2 or len(words) != 1 or len(words[0].split()) > 3:
        return False
    is_called_so = _TOTAL.fullmatch(words[0].casefold()) is not None
    numbers = [(cell, above(column)) for column, cell in enumerate(row) if _NUMBER.fullmatch(cell)]
    return any(_is_total(*number, is_called_so) for number in numbers) if numbers else is_called_so


def _is_total(cell: str, above: Sequence[str], is_called_so: bool) -> bool:
    if cell in above or (len(above) < FEWEST_ROWS and not is_called_so):
        return False
    values = [_value(text) for text in above if _NUMBER.fullmatch(text)]
    if len(values) < len(above) / 2:
        return is_called_so or _value(cell) == len(above)
    return math.isclose(_value(cell), sum(values)) or (is_called_so and _value(cell) == len(above))


def _value(number: str) -> float:
    whole = re.sub(r"[.,](?=\d{3}\b)", "", number)
    return float(whole.replace(",", ".")) if len(re.findall("[.,]", whole)) < 2 else math.nan
