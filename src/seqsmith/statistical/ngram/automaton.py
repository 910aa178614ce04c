"""A back-off model as an automaton, laid out so that a query touches few cache lines.

Everything is in one array of 12-byte rows. A state is the index of a header row, and the words that can
follow it come directly after: all symbols by id for state 0, a short list for a state with few, and a
half-empty hash table otherwise. Most states thus fit in one cache line, and asking one state about many
words, as a decoder does, stays in the cache.

|            | `key`                  | `weight`        | `target`                    |
| header     | ~(number of word rows) | back-off weight | the next shorter state      |
| word row   | the word; PAD if empty | log-probability | the state after the word    |

Numba's cache notices changes only in a kernel's own file, so after changing this layout delete the
`__pycache__` of every module whose kernels call `advance`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import PAD
from seqsmith.core.threads import compiled
from seqsmith.statistical.ngram.trie import Ids, Trie, Weights

_ROW = np.dtype([("key", np.int32), ("weight", np.float32), ("target", np.int32)], align=True)
_LONGEST_LIST = 4


class Tables(NamedTuple):
    rows: NDArray[Any]


@compiled
def _first_slot(word: int, slots: int) -> int:
    return ((word * 0x9E3779B1) & 0xFFFFFFFF) * slots >> 32


@compiled
def advance(tables: Tables, state: int, word: int) -> tuple[float, int]:
    """Return the natural log-probability of `word` in `state`, and the next state. It checks no bounds."""
    rows = tables.rows
    header, backoff, found = int(np.int64(state)), 0.0, 0
    while header and not found:
        head = rows[np.uint64(header)]  # an unsigned index spares Numba's test for a negative one
        slots = ~head["key"]
        if slots <= _LONGEST_LIST:
            for row in range(header + 1, header + 1 + slots):
                if rows[np.uint64(row)]["key"] == word:
                    found = row
        else:
            row = header + 1 + _first_slot(word, slots)
            while rows[np.uint64(row)]["key"] != PAD:
                if rows[np.uint64(row)]["key"] == word:
                    found = row
                    break
                row = row + 1 if row < header + slots else header + 1
        if not found:
            backoff += head["weight"]
            header = head["target"]
    entry = rows[np.uint64(found if found else 1 + word)]
    return backoff + entry["weight"], int(np.int64(entry["target"]))


def build_tables(trie: Trie) -> Tables:
    """Return a trie's automaton, and replace each NaN log-probability in the trie by its backed-off one."""
    # An n-gram that nothing extends and that costs nothing to leave is no state: its suffix stands for it.
    spans = np.where(trie.children > _LONGEST_LIST, 2 * trie.children, trie.children) + 1
    spans[(trie.children == 0) & (trie.backoffs == 0)] = 0
    first = 1 + int(trie.sizes[0])
    total = first + int(spans.sum(dtype=np.int64))
    if total > np.iinfo(np.int32).max:
        raise InputError("the model has too many n-grams. Lower ngram.order or raise ngram.min_count.")
    states = np.where(spans > 0, first + np.cumsum(spans, dtype=np.int32) - spans, 0)
    tables = Tables(np.zeros(total, _ROW))
    _link(tables, trie, states, spans)
    return tables


@compiled
def _link(tables: Tables, trie: Trie, states: Ids, spans: Ids) -> None:
    """Enter the n-grams from short to long, so that `advance` can already find the suffix of each."""
    rows, end = tables.rows, 0
    rows[0]["key"] = ~trie.sizes[0]
    for context in range(-1, len(states)):
        header = np.int64(states[context] if context >= 0 else 0)
        begin, end = end, end + (trie.children[context] if context >= 0 else trie.sizes[0])
        slots = ~rows[header]["key"]
        for ngram in range(begin, end):
            word, row, shorter = np.int64(trie.words[ngram]), header + 1 + ngram - begin, 0
            if header:
                log_prob, shorter = advance(tables, np.int64(rows[header]["target"]), word)
                if np.isnan(trie.log_probs[ngram]):
                    trie.log_probs[ngram] = rows[header]["weight"] + log_prob
                if slots > _LONGEST_LIST:
                    row = header + 1 + _first_slot(word, slots)
                    while rows[row]["key"] != PAD:
                        row = row + 1 if row < header + slots else header + 1
            state = states[ngram] if ngram < len(states) else 0
            if state:
                rows[state]["key"] = ~(spans[ngram] - 1)
                rows[state]["weight"] = trie.backoffs[ngram]
                rows[state]["target"] = shorter
            rows[row]["key"] = word
            rows[row]["weight"] = trie.log_probs[ngram]
            rows[row]["target"] = state if state else shorter


def are_states(tables: Tables, states: NDArray[np.int64]) -> bool:
    inside = ((states >= 0) & (states < len(tables.rows))).all()
    return bool(inside and (tables.rows["key"][states] < 0).all())


@compiled
def score_sequences(tables: Tables, start: int, ids: Ids, bounds: NDArray[np.int64], out: Weights) -> None:
    for sequence in range(len(bounds) - 1):
        state = start
        for position in range(bounds[sequence], bounds[sequence + 1]):
            out[position], state = advance(tables, state, np.int64(ids[position]))


@compiled
def advance_in_place(tables: Tables, states: NDArray[np.int64], words: NDArray[np.int64]) -> None:
    for index in range(len(states)):
        states[index] = advance(tables, states[index], words[index])[1]


@compiled
def fill_distributions(tables: Tables, states: NDArray[np.int64], chain: Ids, out: Weights) -> None:
    """Start from the unigrams and let each longer context overwrite. `chain` has room for every order."""
    rows = tables.rows
    for index in range(len(states)):
        header, depth, backoff = states[index], 0, 0.0
        while header:
            chain[depth] = header
            depth += 1
            backoff += rows[header]["weight"]
            header = rows[header]["target"]
        for word in range(out.shape[1]):
            out[index, word] = backoff + rows[1 + word]["weight"]
        for level in range(depth - 1, -1, -1):
            header = chain[level]
            backoff -= rows[header]["weight"]
            for row in range(header + 1, header + 1 + ~rows[header]["key"]):
                if rows[row]["key"] != PAD:
                    out[index, rows[row]["key"]] = backoff + rows[row]["weight"]
