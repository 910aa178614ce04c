"""Writing a model as an ARPA file."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from seqsmith.core.notices import logger
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.core.threads import compiled
from seqsmith.statistical.ngram.arpa_rows import CONTROL_WORDS, ESCAPE_MARK, Bytes, escape, needs_escape
from seqsmith.statistical.ngram.model import NgramModel
from seqsmith.statistical.ngram.trie import Ids, Trie

_BUFFER_BYTES = 1 << 24
_NUMBER_BYTES = 20  # at most, with the separator
_UNIT = 10**7  # numbers have seven decimals
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"


def arpa_text(model: NgramModel, words: Sequence[str]) -> Iterator[bytes]:
    """The content of the file, in parts."""
    if len(words) != model.symbols - CONTROL_SYMBOLS or len(set(words)) < len(words) or not all(words):
        raise ValueError(f"the model needs {model.symbols - CONTROL_SYMBOLS:,} different words, none empty")
    awkward = [word for word in words if needs_escape(word)]
    spellings = [escape(word) for word in words] if awkward else words
    yield from _content(model, spellings, escaped=bool(awkward))
    if awkward:
        logger.warning(
            "Words that ARPA cannot hold (%d) are percent-escaped, such as %r as %s. "
            "seqsmith undoes this on reading; other tools need text that is escaped alike.",
            len(awkward),
            awkward[0],
            escape(awkward[0]),
        )


def _content(model: NgramModel, spellings: Sequence[str], escaped: bool) -> Iterator[bytes]:
    counts = [f"ngram {order}={count}" for order, count in enumerate(model.counts, 1)]
    yield "\n".join([*([ESCAPE_MARK] if escaped else []), "\\data\\", *counts, ""]).encode()
    controls = [CONTROL_WORDS.get(symbol, "") for symbol in range(CONTROL_SYMBOLS)]
    encoded = [spelling.encode() for spelling in (*controls, *spellings)]
    letters, bounds = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
    trie, longest = model.trie, max(map(len, encoded))
    contexts = np.repeat(
        np.arange(-1, len(trie.children), dtype=np.int32), np.append(model.symbols, trie.children)
    )
    for order, (end, count) in enumerate(zip(np.cumsum(trie.sizes).tolist(), model.counts, strict=True), 1):
        yield f"\n\\{order}-grams:\n".encode()
        row_bytes = order * (longest + 1) + 2 * _NUMBER_BYTES
        rows = 1 + _BUFFER_BYTES // row_bytes
        out, ngram = np.empty(rows * row_bytes, np.uint8), np.empty(order, np.int32)
        for begin in range(end - count, end, rows):
            used = _format_rows(trie, contexts, begin, min(end, begin + rows), letters, bounds, ngram, out)
            yield out[:used].tobytes()
    yield b"\n\\end\\\n"


@compiled
def _format_rows(
    trie: Trie, contexts: Ids, begin: int, end: int, letters: Bytes, bounds: Ids, ngram: Ids, out: Bytes
) -> int:
    at = np.int64(0)
    for row in range(begin, end):
        node = row
        for index in range(len(ngram) - 1, -1, -1):
            ngram[index], node = trie.words[node], contexts[node]
        at = _format_log10(min(trie.log_probs[row], np.float32(0)), out, at)
        for index in range(len(ngram)):
            out[at] = _SPACE if index else _TAB
            at += 1
            for letter in range(bounds[ngram[index]], bounds[ngram[index] + 1]):
                out[at] = letters[letter]
                at += 1
        if row < len(trie.backoffs) and (trie.children[row] or trie.backoffs[row]):
            out[at] = _TAB
            at = _format_log10(trie.backoffs[row], out, at + 1)
        out[at] = _NEWLINE
        at += 1
    return int(at)


@compiled
def _format_log10(natural_log: float, out: Bytes, at: int) -> int:
    """Write without trailing zeros, and return the position after. The logarithm of zero is -99."""
    value = -99.0 if natural_log == -math.inf else natural_log / math.log(10)
    units = int(min(abs(value), 1e9) * _UNIT + 0.5)
    if value < 0 and units:
        out[at] = _MINUS
        at += 1
    digits, decimals = 8, 7
    while units >= 10**digits:
        digits += 1
    while decimals and units % 10 == 0:
        units, digits, decimals = units // 10, digits - 1, decimals - 1
    end = at + digits + (decimals > 0)
    for position in range(end - 1, at - 1, -1):
        if decimals and position == end - 1 - decimals:
            out[position] = _POINT
        else:
            out[position] = _ZERO + units % 10
            units //= 10
    return end
