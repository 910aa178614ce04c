"""The graphs of the networks that read their input once: taggers, classifiers and memory networks."""

from typing import Any

import numpy as np
import torch

from seqsmith.blocks.pooling import Pooling
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.export.graphs.convolutional import convolve
from seqsmith.export.graphs.layers import apply, array, lookup
from seqsmith.export.graphs.stacks import encode
from seqsmith.export.graphs.timelines import Memory, Padded
from seqsmith.export.graphs.values import Graph, Type, Value, concat, named, op
from seqsmith.networks.labellers import Classifier, Labeller, Tagger
from seqsmith.networks.memory_network import MemoryNetwork
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.runtime.onnx import format as files


def _ids(name: str, *shape: str) -> Value:
    return named(name, *shape, dtype=np.int64)


class _Words:
    """The inputs that stand for `EncodedWords`."""

    def __init__(self) -> None:
        self.layout, self._letters = Padded.of_input(), Padded.of_input("spelling_lengths", "distinct")
        self._features, self._words = (
            _ids("features", "batch", "length", "kinds"),
            _ids("words", "batch", "length"),
        )
        self._spellings, self._rows = (
            _ids("spellings", "distinct", "letters"),
            _ids("vector_rows", "distinct"),
        )

    def encoded_by(self, module: WordEncoder) -> Memory:
        summed = apply(module.features, self._features).reduce("Sum", 2)
        if module.spelling is not None:
            characters = apply(module.spelling.embedding, self._spellings)
            found = op("Relu", convolve(module.spelling.convolution, characters, self._letters))
            summed = summed + op("Gather", self._letters.zeroed(found).reduce("Max", 1) - 1.0, self._words)
        if module.projection is not None:
            projected = apply(module.projection, lookup(array(module.vectors), self._rows))
            summed = summed + op("Gather", projected, self._words)
        return encode(module.encoder, apply(module.norm, summed), self.layout)


def _label_scores(network: Labeller, vectors: Value) -> Value:
    return vectors @ network.output.weight.T + network.bias


def tagger_graphs(network: Tagger) -> dict[str, Graph]:
    words = _Words()
    scores = _label_scores(network, words.encoded_by(network.words).at_tokens(words.layout))
    return {files.NETWORK: Graph({"scores": (scores, Type(("batch", "length", len(network.bias))))})}


def _pooled(module: Pooling, memory: Memory) -> Value:
    """`[batch, 1, width]`."""
    values, layout = memory.values, memory.layout
    if module.kind == "final":
        return layout.at(values, layout.last) if memory.final_state is None else memory.final_state[-1][0]
    if module.kind == "mean":
        return layout.mean(values)
    if module.kind == "max":
        return (values + layout.bias.unsqueeze(2)).reduce("Max", 1, keep=True)
    scores = (op("Tanh", apply(module.key, values)) @ module.query[:, None]).reshape(0, -1)
    return op("Softmax", scores + layout.bias).unsqueeze(1) @ values


def classifier_graphs(network: Classifier) -> dict[str, Graph]:
    words = _Words()
    members: Any = network.networks
    scores = [_label_scores(one, _pooled(one.pooling, words.encoded_by(one.words))) for one in members]
    kind = Type(("batch", len(members[0].bias)))
    graphs = {files.NETWORK: Graph({"scores": (concat(scores, 1).reduce("Mean", 1), kind)})}
    if network.linear is not None:
        rows = op("Gather", network.linear.weight, _ids("ngrams", "batch", "length"))
        sums = (named("values", "batch", "length").unsqueeze(1) @ rows).reshape(0, -1)
        graphs[files.NGRAM_MODEL] = Graph({"scores": (sums + network.linear.bias, kind)})
    return graphs


def memory_graphs(network: MemoryNetwork) -> dict[str, Graph]:
    settings, layout, sentences = network.settings, Padded.of_input(), _ids("sentences", "distinct", "words")
    words, ages = (table.weight.unflatten(1, (-1, settings.width)) for table in (network.words, network.ages))
    read_words = words * (torch.arange(len(words), device=words.device) >= CONTROL_SYMBOLS)[:, None, None]
    vectors = op("Gather", read_words, sentences)  # [distinct, words, tables, width]
    if network.positions is not None:
        span = network.positions.span
        weights = network.positions(torch.arange(span, device=words.device))[:, None]
        places = op("Range", 0, op("Shape", sentences, start=1).reduce("Max", 0), 1)
        vectors, ages = vectors * op("Gather", weights, op("Min", places, span - 1)), ages * weights[-1]
    embedded = vectors.reduce("Sum", 1)
    memories = op("Gather", embedded, _ids("memories", "batch", "length"))
    if settings.temporal_encoding:
        memories = memories + op("Gather", ages, op("Min", layout.positions, settings.memory - 1))
    tables = [layout.zeroed(op("Gather", memories, table, axis=2)) for table in range(words.shape[1])]
    spare = op("Max", op("Sub", settings.memory, layout.longest), 0)
    unused = layout.zeros(1, 1) + op("Log", spare.cast(np.float32))
    places = op("Max", layout.lengths, settings.memory).unsqueeze(1, 2)  # [batch, 1, 1]
    beyond = op("Log", op("Less", layout.positions, places).cast(np.float32))  # 0, or minus infinity
    state, read = op("Gather", embedded, _ids("questions", "batch")).slice(1, 0, 1), []
    for hop in range(settings.hops):
        inputs, outputs = tables[hop : hop + 2] if network.adjacent else tables[1:3]
        scores = state @ inputs.transpose(0, 2, 1)
        read.append(
            scores
            if network.linear_left
            else op("Softmax", concat([scores + beyond, unused])).slice(2, 0, -1)
        )
        state = (state if network.mixing is None else apply(network.mixing, state)) + read[-1] @ outputs
    log_probs = op("LogSoftmax", state.reshape(0, -1) @ words[network.answers, -1].T)
    results = {
        "scores": (log_probs, Type(("batch", len(network.answers)))),
        "hops": (concat(read, 1), Type(("batch", settings.hops, "length"))),
    }
    return {files.NETWORK: Graph(results)}
