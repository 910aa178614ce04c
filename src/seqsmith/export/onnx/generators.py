"""The graphs of the networks that write a token at a time: encoder-decoders and language models.

`start` gives the context and the first state, `step` the decoder's vectors and the next state, and `output`
the scores of those vectors.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.blocks.stack import Memory, TensorTree, map_tree, select_beams
from seqsmith.export.onnx.examples import example_lengths, random_ids
from seqsmith.export.onnx.tracing import Graph, Tensors, layout_of
from seqsmith.export.shortlist import Shortlist
from seqsmith.kernels.traced import is_tracing
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.networks.language_model import BinaryFrames, LanguageModel
from seqsmith.networks.tokens import Tokens
from seqsmith.runtime.cpu.shortlist import SYMBOLS_PER_TOKEN
from seqsmith.runtime.onnx import format as files

_BEAMS_AND_POSITIONS = ((4, 2), (1, 0), (2, 9))  # of each example


def _named(prefix: str, tree: TensorTree) -> Tensors:
    leaves: list[Tensor] = []
    map_tree(lambda leaf: leaves.append(leaf) or leaf, tree)  # type: ignore[func-returns-value]
    return {f"{prefix}{number}": leaf for number, leaf in enumerate(leaves)}


class _Decoding:
    """Turns a network's trees of context and state into the named tensors of its graphs, and back."""

    def __init__(
        self,
        prepare: Callable[[Tensors], tuple[TensorTree, TensorTree]],
        advance: Callable[[Tensor, Tensor, TensorTree, TensorTree], tuple[Tensor, TensorTree]],
        sources: list[Tensors],
        draw_fed: Callable[[int, int], Tensor],
    ) -> None:
        self._prepare, self._advance, self._sources, self._draw_fed = prepare, advance, sources, draw_fed
        self._trees = dict(zip((files.CONTEXT, files.STATE), prepare(sources[0]), strict=True))
        self._steps = [
            self._after_steps(source, *sizes)
            for source, sizes in zip(sources, _BEAMS_AND_POSITIONS, strict=True)
        ]

    def tree(self, prefix: str, given: Tensors) -> TensorTree:
        numbers = itertools.count()
        return map_tree(lambda _: given[f"{prefix}{next(numbers)}"], self._trees[prefix])

    def _start(self, given: Tensors) -> Tensors:
        context, state = self._prepare(given)
        return _named(files.CONTEXT, context) | _named(files.STATE, state)

    def _step(self, given: Tensors) -> Tensors:
        context, state = (self.tree(prefix, given) for prefix in self._trees)
        for name, tensor in given.items():  # tell the tracer which sizes are the same
            shared = 2 if name.startswith(files.STATE) else name.startswith(files.CONTEXT)
            for axis in range(shared):
                torch._check(tensor.shape[axis] == given["fed"].shape[axis])
        hidden, state = self._advance(given["fed"], given["position"][0].long(), context, state)
        return {"hidden": hidden} | _named(files.NEXT + files.STATE, state)

    def _after_steps(self, source: Tensors, beam: int, steps: int) -> Tensors:
        """Return the inputs of a step that follows that many others."""
        (context, state), batch = self._prepare(source), len(source["lengths"])
        state = select_beams(state, torch.arange(batch), torch.zeros(batch, beam, dtype=torch.int64))
        for position in range(steps):
            state = self._advance(self._draw_fed(batch, beam), torch.tensor(position), context, state)[1]
        given = {"fed": self._draw_fed(batch, beam), "position": torch.tensor([steps], dtype=torch.int32)}
        return given | _named(files.CONTEXT, context) | _named(files.STATE, state)

    def graphs(self) -> dict[str, Graph]:
        has_start = bool(self._start(self._sources[0]))
        start = {files.START: Graph(self._start, self._sources)} if has_start else {}
        return start | {files.STEP: Graph(self._step, self._steps)}

    def stepped(self) -> list[Tensors]:
        """Return examples of all that an output layer may read."""
        return [given | {"hidden": self._step(given)["hidden"]} for given in self._steps]


def translator_graphs(network: EncoderDecoder, shortlist: Shortlist | None) -> dict[str, Graph]:
    known, readable = (
        len(network.prior),
        (network.source_embedding or network.target_embedding).num_embeddings,
    )
    sources = [
        {"source": random_ids(readable, lengths), "lengths": lengths}
        for lengths in example_lengths(network.encoder)
    ]

    def prepare(given: Tensors) -> tuple[TensorTree, TensorTree]:
        layout = layout_of(given["lengths"], given["source"])
        return network.prepare(Tokens(layout.unpad(given["source"]), layout))

    def output(given: Tensors) -> Tensors:
        if network.pointer is None:
            return {"scores": network.log_probs(given["hidden"])}
        symbols: Any = given["symbols"][0].item()
        torch._check(symbols >= known)
        context = decoding.tree(files.CONTEXT, given)
        return {"scores": network.predict(given["hidden"], given["fed"], context, symbols)}

    decoding = _Decoding(prepare, network.advance, sources, lambda *shape: torch.randint(known, shape))
    stepped = [
        one | {"symbols": torch.tensor([known + extra])} for extra, one in enumerate(decoding.stepped())
    ]
    graphs = decoding.graphs() | {files.OUTPUT: Graph(output, stepped)}
    return graphs | ({} if shortlist is None else _shortlist_graphs(network, shortlist, sources, stepped))


def _shortlist_graphs(
    network: EncoderDecoder, shortlist: Shortlist, sources: list[Tensors], stepped: list[Tensors]
) -> dict[str, Graph]:
    """The common symbols are one product for the batch. Each source adds those that its tokens vote for."""
    common, candidates, votes, head_starts = (
        torch.from_numpy(array)
        for array in (
            shortlist.common,
            shortlist.candidates.astype("int32"),
            shortlist.votes,
            shortlist.head_starts,
        )
    )
    network.register_buffer("common_weight", network.output_weight[common])

    def choose(given: Tensors) -> Tensors:
        source, batch = given["source"], given["source"].shape[0]
        tally = head_starts.expand(batch, -1).scatter_add(
            1, candidates[source].flatten(1).long(), votes[source].flatten(1)
        )  # padding has no votes
        most: Any = (
            (given["lengths"].max() * SYMBOLS_PER_TOKEN).clamp(max=len(head_starts) - len(common)).item()
        )
        torch._check(most > 1)
        torch._check(most <= len(head_starts))
        if is_tracing():
            own = tally.topk(most).indices
        else:  # for the check: among equals, ONNX takes the first, and PyTorch's `topk` takes any
            own = tally.argsort(dim=1, descending=True, stable=True)[:, :most]
        allowed = torch.arange(most) < given["lengths"][:, None] * SYMBOLS_PER_TOKEN
        return {
            f"{files.CONTEXT}weights": network.output_weight[own].mT,  # [batch, width, own]
            f"{files.CONTEXT}offsets": network.prior[own].masked_fill(~allowed, -torch.inf)[:, None],
            "listed": torch.cat([common.expand(batch, -1), own], 1),
        }

    def output(given: Tensors) -> Tensors:
        shared = functional.linear(
            given["hidden"], network.get_buffer("common_weight"), network.prior[common]
        )
        own = given["hidden"] @ given[f"{files.CONTEXT}weights"] + given[f"{files.CONTEXT}offsets"]
        return {"scores": torch.cat([shared, own], 2).log_softmax(2)}

    examples = [
        choose(source) | {"hidden": one["hidden"]} for source, one in zip(sources, stepped, strict=True)
    ]
    return {files.SHORTLIST: Graph(choose, sources), files.SHORT_OUTPUT: Graph(output, examples)}


def language_graphs(network: LanguageModel) -> dict[str, Graph]:
    ends, size = network.symbols, len(network.symbols.prior)

    def prepare(given: Tensors) -> tuple[TensorTree, TensorTree]:
        nothing = ends.prior.new_zeros(given["lengths"].shape[0], 1, 0)
        layout = layout_of(given["lengths"], nothing)
        return network.decoder.prepare(Memory(ends.prior.new_zeros(layout.tokens, 0), layout))

    def advance(
        fed: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        return network.decoder.step(ends.embed(fed), position, context, state)

    def draw_fed(*shape: int) -> Tensor:
        return (
            torch.rand(*shape, size + 1) < 0.3
            if isinstance(ends, BinaryFrames)
            else torch.randint(size, shape)
        )

    sources = [{"lengths": torch.ones_like(lengths)} for lengths in example_lengths()]
    decoding = _Decoding(prepare, advance, sources, draw_fed)
    vectors = [{"hidden": one["hidden"]} for one in decoding.stepped()]
    output = Graph(lambda given: {"scores": ends.predictions()(given["hidden"])}, vectors)
    return decoding.graphs() | {files.OUTPUT: output}
