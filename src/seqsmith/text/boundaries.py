"""Where words end in a script without spaces: a logistic regression on the characters around each place."""

import base64
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
from seqsmith.text.scripts import UNSPACED

WORD_PART = r"[\p{L}\p{M}\p{N}\xad\u200c\u200d\u2060\u0f0b\u0f0c]"  # with joiners, and Tibetan's tshegs
_PLACE = regex.compile(
    rf"(?<={UNSPACED})(?={WORD_PART})(?!\p{{M}})|(?<={WORD_PART})(?={UNSPACED})(?!\p{{M}})", regex.V1
)
# Stored models depend on all that follows, up to the class.
_KINDS = [regex.compile(rf"\p{{{name}}}") for name in ("N", "Han", "Hiragana", "Katakana", "Latin", "M", "L")]
_REACH, _PADDING = 3, 8
# Each n-gram's start, counted from the place, and its length.
_CHARACTER_NGRAMS = [(at, n) for n in (1, 2, 3) for at in range(-_REACH, _REACH - n + 1)]
_KIND_NGRAMS = [(0, 0), (-1, 2), (-2, 3), (-1, 3), (-2, 4)]
_BITS, _MULTIPLIER = 18, np.uint64(0x9E3779B97F4A7C15)
_WORD_LENGTHS, _WORD_BITS = range(2, 9), 21  # of the known words, and of their hashes
_SCALE = 24  # a weight is stored as a byte, times this

_MOST_CHARACTERS = 1_000_000  # to learn from
_BATCH, _EPOCHS, _FEWEST_STEPS, _RATE = 1024, 6, 100, 0.3


class Boundaries:
    """The features and the known words are short hashes, so it holds no text."""

    def __init__(self, weights: NDArray[np.int8], known: NDArray[np.bool_]) -> None:
        self._weights, self._known = weights, known

    @classmethod
    def learn(cls, sentences: Iterable[Sequence[str]]) -> Self | None:
        """None if the sentences have no such script."""
        pieces, size = [], 0
        for words in sentences:
            if size < _MOST_CHARACTERS and _PLACE.search(joined := "".join(words)):
                pieces += [*words, " " * _REACH]
                size += len(joined)
        if not pieces:
            return None
        text, lengths = _Text("".join(pieces)), np.array(list(map(len, pieces)))
        starts = _PADDING + np.cumsum(lengths) - lengths
        counts = sum(
            np.bincount(text.word_hashes(n)[starts[lengths == n]], minlength=2**_WORD_BITS)
            for n in _WORD_LENGTHS
        )

        def seen_elsewhere(length: int) -> NDArray[np.bool_]:
            """A word does not count as known for its own sake, or no unknown one would be learned from."""
            found = np.take(counts, text.word_hashes(length))
            found[starts[lengths == length]] -= 1
            return found > 0

        weights = _fit(text.features(seen_elsewhere), np.isin(text.places, starts))
        return cls(np.clip(np.round(weights * _SCALE), -127, 127).astype(np.int8), np.greater(counts, 0))

    def find(self, text: str) -> list[int]:
        """The offsets between two words, of which at least one has a letter of such a script there."""
        read = _Text(text)
        features = read.features(lambda length: self._known[read.word_hashes(length)])
        return (read.places[self._weights[features].sum(1) > 0] - _PADDING).tolist()

    def to_text(self) -> str:
        content = self._weights.tobytes() + np.packbits(self._known).tobytes()
        return base64.b64encode(zlib.compress(content)).decode()

    @classmethod
    def from_text(cls, text: str) -> Self:
        content = zlib.decompressobj().decompress(base64.b64decode(text), 2**_BITS + 2**_WORD_BITS // 8)
        known = np.unpackbits(np.frombuffer(content, np.uint8, offset=2**_BITS)).reshape(2**_WORD_BITS)
        return cls(np.frombuffer(content, np.int8, 2**_BITS), known.astype(np.bool_))


class _Text:
    """A text between paddings, and the `places` in it where a word could end."""

    def __init__(self, text: str) -> None:
        text = " " * _PADDING + text + " " * 2 * _PADDING
        self.places = np.fromiter((place.start() for place in _PLACE.finditer(text)), np.int64)
        self._codes = np.fromiter(map(ord, text), np.uint64)
        self._kinds = np.fromiter(map(_kind, text), np.uint64)

    def word_hashes(self, length: int) -> NDArray[np.int32]:
        """Of the run of this length that starts at each character."""
        return _hashes(self._codes, np.arange(len(self._codes) - _PADDING), length, length, _WORD_BITS)

    def features(self, are_words: Callable[[int], NDArray[np.bool_]]) -> NDArray[np.int32]:
        """`[places, features]`. `are_words` says which runs of a length are known words."""
        places = self.places
        ngrams = [(self._codes, places + start, length) for start, length in _CHARACTER_NGRAMS]
        ngrams += [(self._kinds, places + start, length) for start, length in _KIND_NGRAMS]
        for length in _WORD_LENGTHS:  # whether a known word ends here, starts here, or goes across
            known = are_words(length)
            across = known[places[:, None] - np.arange(1, length)].any(1)
            ways = known[places - length] + 2 * known[places] + 4 * across
            ngrams.append((ways.astype(np.uint64), np.arange(len(places)), 1))
        return np.stack([_hashes(*one, seed, _BITS) for seed, one in enumerate(ngrams, 1)], 1)


def _hashes(
    symbols: NDArray[np.uint64], starts: Indices, length: int, seed: int, bits: int
) -> NDArray[np.int32]:
    hashes = np.full(len(starts), seed, np.uint64) * _MULTIPLIER
    for at in range(length):
        hashes = (hashes + symbols[starts + at]) * _MULTIPLIER
    return (hashes >> np.uint64(64 - bits)).astype(np.int32)


@lru_cache(2**14)
def _kind(character: str) -> int:
    return next((kind for kind, pattern in enumerate(_KINDS, 1) if pattern.match(character)), 0)


def _fit(features: NDArray[np.int32], ends: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The weights, by AdaGrad."""
    weights, squares = np.zeros(2**_BITS), np.full(2**_BITS, 0.1)
    random, batches = np.random.default_rng(0), -(-len(ends) // _BATCH)
    for _ in range(max(_EPOCHS, _FEWEST_STEPS // batches)):
        for batch in np.array_split(random.permutation(len(ends)), batches):
            errors = 0.5 + 0.5 * np.tanh(weights[features[batch]].sum(1) / 2) - ends[batch]
            used, inverse = np.unique(features[batch].ravel(), return_inverse=True)
            gradient = np.bincount(inverse, np.repeat(errors, features.shape[1]))
            squares[used] += gradient**2
            weights[used] -= _RATE * gradient / np.sqrt(squares[used])
    return weights
