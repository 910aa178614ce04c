"""The engine's taggers and classifiers, which restate `networks/labellers.py` and the word encoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.arguments import Pooling
from seqsmith.runtime.cpu.chains import CompiledChain
from seqsmith.runtime.cpu.program import BATCH, Constant, Program, Space, Value, outlast
from seqsmith.runtime.cpu.stacks import encode
from seqsmith.runtime.cpu.stacks.layers import Memory, layer_norm
from seqsmith.runtime.cpu.stored import Dense, Options, Weights, holds_int8
from seqsmith.runtime.cpu.workspace import CompiledNetwork, Layout, Workspace, call_kernel, new_rows
from seqsmith.storage.folder import Arrays
from seqsmith.text.lexicon import RESERVED_CHARACTERS, EncodedWords, Lexicon
from seqsmith.text.ngrams import SparseRows

_CHARACTER_WIDTH, _CHARACTER_KERNEL = 24, 4


@dataclass(frozen=True)
class LabellerShape:
    """The arguments of a `Labeller` and its `WordEncoder`, with settings for the encoder."""

    encoder: Mapping[str, Any]
    lexicon: Lexicon
    characters: bool
    labels: int


def _rows_from(kernel: str, count: int, table: Constant, *arguments: NDArray) -> NDArray[np.float32]:
    """The rows that a kernel makes from those of a table."""
    rows, out = new_rows(count, table.width)
    call_kernel(kernel, count, out, table, *arguments)
    return rows


class _Table:
    """Rows to be added up with weights, as in an embedding bag."""

    def __init__(self, rows: NDArray[np.float32]) -> None:
        self._size, self._rows = len(rows), op.constant(rows)

    def sums(self, offsets: NDArray, columns: NDArray, values: NDArray) -> NDArray[np.float32]:
        offsets, columns = np.ascontiguousarray(offsets, np.int64), np.ascontiguousarray(columns, np.int64)
        in_order = (
            offsets[0] == 0 and offsets[-1] == len(columns) == len(values) and (np.diff(offsets) >= 0).all()
        )
        if not in_order or columns.min(initial=0) < 0 or columns.max(initial=0) >= self._size:
            raise ValueError("the features do not fit the table")
        weights = np.ascontiguousarray(values, np.float32)
        return _rows_from("lookups.add_rows", len(offsets) - 1, self._rows, offsets, columns, weights)


class _Spelling:
    """The convolution over a word's characters. What each adds at each tap is worked out beforehand."""

    def __init__(self, weights: Weights, symbols: int, width: int) -> None:
        letters = weights["embedding"].tensor("weight", symbols, _CHARACTER_WIDTH) * np.float64(
            _CHARACTER_WIDTH**0.5
        )
        dense = weights["convolution", "projection"].linear(_CHARACTER_KERNEL * _CHARACTER_WIDTH, width)
        with np.errstate(all="ignore"):
            shares = np.stack([letters @ tap.T for tap in np.split(dense.weight, _CHARACTER_KERNEL, 1)], 1)
            shares[:, 1] += dense.bias  # the one tap that always has a character
            table = np.pad(shares, ((1, 0), (0, 0), (0, 0))).astype(np.float32)
        self._symbols, self._table = symbols, op.constant(table.reshape(-1, width))

    def __call__(self, spellings: Sequences) -> NDArray[np.float32]:
        ids, lengths = spellings.ids.astype(np.int64) + 1, np.ascontiguousarray(spellings.lengths, np.int64)
        if ids.min() < 1 or ids.max() > self._symbols or lengths.min() < 0 or lengths.sum() != len(ids):
            raise ValueError("the spellings do not fit the table")
        return _rows_from("lookups.spell", len(lengths), self._table, ids, lengths)


class _Pass:
    """A finished program over whole sequences, which may come in any order.

    With `words`, its ids are the rows of the `vectors` that this value is given.
    """

    def __init__(self, outputs: Value, words: Value | None = None) -> None:
        self._words, self._outputs = words, outlast(outputs)
        self._layout = Layout(*(value.program for value in (words, outputs) if value))

    def __call__(self, ids: NDArray, lengths: Indices, vectors: NDArray | None = None) -> NDArray[np.float32]:
        order, is_sorted = np.argsort(-lengths, kind="stable"), (lengths[1:] <= lengths[:-1]).all()
        rows: Any = slice(None) if is_sorted else Sequences(ids, lengths).rows(order)
        workspace = Workspace(self._layout)
        if self._words is not None:
            if vectors is None or ids.max(initial=0) >= len(vectors):
                raise ValueError("a token has no vector")
            workspace.read_words(self._words, vectors)
        workspace.read_sequences(self._outputs.program, ids[rows], lengths[order])
        count, places = (len(lengths), order) if self._outputs.block.per_sequence else (len(ids), rows)
        outputs = np.empty((count, self._outputs.width), np.float32)
        outputs[places] = workspace.view(self._outputs, count)
        return outputs


class _Labeller:
    """A word encoder and an output layer. `summarise` gives the vectors to label."""

    def __init__(
        self, shape: LabellerShape, weights: Weights, integers: bool, summarise: Callable[[Memory], Value]
    ) -> None:
        own, lexicon, width = weights["words"], shape.lexicon, Options(shape.encoder).count("width")
        own.tensor("hiding", len(lexicon))  # only for training
        self._features, self._scale = (
            _Table(own["features"].tensor("weight", len(lexicon), width)),
            width**0.5,
        )
        vectors = own.tensor("vectors", 1 + len(lexicon.vector_words), max(1, lexicon.vector_width))
        self._projected, self._spelled = None, None
        if lexicon.vector_words:
            dense = own["projection"].linear(lexicon.vector_width, width, bias=False)
            self._projected = _Pass(op.linear(op.look_up(Program(), vectors, BATCH.tokens, 0), dense))
        if shape.characters:
            self._spelled = _Spelling(own["spelling"], RESERVED_CHARACTERS + len(lexicon.characters), width)
        self._reads_context, vector = (
            lexicon.reads_context,
            Program(integers=integers).new(width, space=Space.WORDS),
        )
        inputs = op.spread(Program(integers=integers), layer_norm(vector, own["norm"]))
        if self._reads_context:  # tokens share no work, so it is best done in the cache, a few at a time
            inputs.program.spread_from.clear()
        summary = summarise(encode(inputs, shape.encoder, own["encoder"], by_token=True))
        output = weights["output"].tensor("weight", shape.labels, summary.width)
        self._scores = _Pass(op.linear(summary, Dense(output, weights.tensor("bias", shape.labels))), vector)

    def scores(self, words: EncodedWords) -> NDArray[np.float32]:
        """Tokens of the same word share one vector, unless their features depend on their neighbours."""
        tokens = np.arange(len(words.features), dtype=np.int32)
        distinct: Any  # the word of each vector
        if self._reads_context:
            features, rows, distinct = words.features, tokens, words.words.ids
        else:
            rows, distinct = words.words.ids, slice(None)
            examples = np.zeros(len(words.spellings), np.int64)  # a token of each word
            examples[rows] = tokens
            features = words.features[examples]
        offsets = np.arange(len(features) + 1) * features.shape[1]
        scales = np.full(features.size, self._scale)
        summed = self._features.sums(offsets, features.ravel(), scales)
        if self._spelled is not None:
            summed += (self._spelled(words.spellings) - 1)[distinct]
        if self._projected is not None:
            summed += self._projected(words.vector_rows, np.ones_like(words.vector_rows))[distinct]
        return self._scores(rows, words.lengths, summed)


class CompiledTagger(CompiledNetwork):
    """`allowed` and `learned` are as in `CRF`."""

    Chain = CompiledChain

    def __init__(
        self,
        shape: LabellerShape,
        allowed: Sequence[Sequence[bool]],
        learned: bool,
        arrays: Arrays,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads, shape, allowed, learned, arrays)
        weights, self.shares_words = Weights(arrays), not shape.lexicon.reads_context
        self._labeller = _Labeller(shape, weights, holds_int8(arrays), lambda memory: memory.values)
        table = weights["crf", "table"].tensor("weight", *np.shape(allowed)) if learned else 0
        self._transitions = np.where(allowed, table, -np.inf).astype(np.float32)
        weights.check_all_used()

    def tag_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self._labeller.scores(words)

    def transition_scores(self) -> NDArray[np.float32]:
        return self._transitions


def _pool(memory: Memory, kind: str, weights: Weights) -> Value:
    """As in `blocks/pooling.py`."""
    values, width = memory.values, memory.values.width
    if kind == "final":
        return memory.final_state[-1][0] if memory.final_state else op.pool(Pooling.LAST, values)
    if kind in ("mean", "max"):
        return op.pool(Pooling[kind.upper()], values)
    keys = op.tanh(op.linear(values, weights["key"].linear(width, width)))
    queries = op.assign(
        values.program.new(width, per_sequence=True), op.constant(weights.tensor("query", width))
    )
    return op.attend(queries, keys, values)


class CompiledClassifier(CompiledNetwork):
    def __init__(
        self,
        shape: LabellerShape,
        networks: int,
        pooling: str,
        ngrams: int,
        arrays: Arrays,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads, shape, networks, pooling, ngrams, arrays)
        weights, integers = Weights(arrays), holds_int8(arrays)
        self.shares_words = not shape.lexicon.reads_context
        self._networks = [
            _Labeller(shape, own, integers, partial(_pool, kind=pooling, weights=own["pooling"]))
            for own in (weights["networks", index] for index in range(networks))
        ]
        if ngrams:
            self._linear = _Table(weights["linear"].tensor("weight", ngrams, shape.labels))
            self._biases = weights["linear"].tensor("bias", shape.labels)
        self._blend = weights.tensor("blend", 2)
        weights.check_all_used()

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return np.mean([network.scores(words) for network in self._networks], 0)

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        return self._linear.sums(*ngrams) + self._biases

    def blend_weights(self) -> NDArray[np.float32]:
        return self._blend
