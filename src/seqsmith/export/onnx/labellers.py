"""The graphs of the networks that read their input once: taggers, classifiers and memory networks."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from seqsmith.export.onnx.examples import example_lengths, random_ids
from seqsmith.export.onnx.tracing import Graph, Tensors, layout_of
from seqsmith.kernels.packed import Layout
from seqsmith.networks.labellers import Classifier, SparseLinear, Tagger
from seqsmith.networks.memory_network import MemoryNetwork, Stories
from seqsmith.networks.tokens import Tokens
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.runtime.onnx import format as files


def _word_examples(module: WordEncoder) -> list[Tensors]:
    characters = 1 if module.spelling is None else module.spelling.embedding.num_embeddings
    return [
        {
            "lengths": lengths,
            "features": random_ids(len(module.hiding), lengths, kinds),
            "words": random_ids(len(letters), lengths),
            "spellings": random_ids(characters, letters),
            "spelling_lengths": letters,
            "vector_rows": torch.randint(len(module.vectors), letters.shape),
        }
        for lengths, letters, kinds in zip(
            example_lengths(module.encoder), example_lengths(), (4, 1, 6), strict=True
        )
    ]


def _words(given: Tensors) -> tuple[Any, Layout]:
    """Return what stands for `EncodedWords`, with tensors for its arrays and layouts for its lengths."""
    layout = layout_of(given["lengths"], given["words"])
    letters = layout_of(given["spelling_lengths"], given["spellings"])
    words = SimpleNamespace(
        lengths=layout,
        features=layout.unpad(given["features"]),
        words=SimpleNamespace(ids=layout.unpad(given["words"]), lengths=layout),
        spellings=SimpleNamespace(ids=letters.unpad(given["spellings"]), lengths=letters),
        vector_rows=given["vector_rows"],
    )
    return words, layout


def tagger_graphs(network: Tagger) -> dict[str, Graph]:
    def scores(given: Tensors) -> Tensors:
        words, layout = _words(given)
        return {"scores": layout.pad(network(words).scores)}

    return {files.NETWORK: Graph(scores, _word_examples(network.words))}


def classifier_graphs(network: Classifier) -> dict[str, Graph]:
    def scores(given: Tensors) -> Tensors:
        return {"scores": network(_words(given)[0]).mean(0)}

    first: Any = network.networks[0]
    graphs = {files.NETWORK: Graph(scores, _word_examples(first.words))}
    return graphs | ({} if network.linear is None else {files.NGRAM_MODEL: _ngram_graph(network.linear)})


def _ngram_graph(linear: SparseLinear) -> Graph:
    def margins(given: Tensors) -> Tensors:
        return {"scores": (given["values"][:, None] @ linear.weight[given["ngrams"]])[:, 0] + linear.bias}

    ngrams = [random_ids(len(linear.weight), lengths) for lengths in example_lengths()]
    return Graph(
        margins, [{"ngrams": ids, "values": torch.rand(ids.shape)} for ids in ngrams], takes_int8=False
    )


def memory_graphs(network: MemoryNetwork) -> dict[str, Graph]:
    def packed(ids: Tensor, lengths: Tensor) -> Tokens:
        layout = layout_of(lengths, ids)
        return Tokens(layout.unpad(ids), layout)

    def answer(given: Tensors) -> Tensors:
        words, memories = given["sentences"], packed(given["memories"], given["lengths"])
        sentences = packed(words, torch.full_like(words[:, 0], words.shape[1]))  # padding adds nothing
        scores, read = network(Stories(sentences, given["questions"], memories.ids, memories.layout))
        return {"scores": scores.log_softmax(1), "hops": read}

    examples = [
        {
            "sentences": random_ids(network.words.num_embeddings, lengths),
            "questions": torch.randint(len(lengths), lengths.shape),
            "memories": random_ids(len(lengths), lengths),
            "lengths": lengths,
        }
        for lengths in example_lengths()
    ]
    return {files.NETWORK: Graph(answer, examples, takes_int8=False)}
