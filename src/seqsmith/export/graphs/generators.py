"""The graphs of the networks that write a token at a time: encoder-decoders and language models."""

import numpy as np

from seqsmith.core.symbols import START
from seqsmith.export.graphs.layers import apply, array, lookup, product
from seqsmith.export.graphs.stacks import decode, encode
from seqsmith.export.graphs.timelines import Padded, Steps, padded_by
from seqsmith.export.graphs.values import Graph, Type, Value, concat, constant, named, op, ops, vector
from seqsmith.export.shortlist import Shortlist
from seqsmith.networks.copying import Pointer, WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.networks.language_model import BinaryFrames, LanguageModel
from seqsmith.runtime.cpu.shortlist import SYMBOLS_PER_TOKEN
from seqsmith.runtime.onnx import format as files


def _stepping(steps: Steps, hidden: Value, width: int) -> tuple[Graph, Value]:
    """The step's graph, and its result as the output layer gets it. A last norm's gain and bias wait."""
    received, kind = named("hidden", "rows", 1, width), Type(("rows", 1, width))
    if hidden.normalised is None:
        return Graph({"hidden": (hidden, kind)} | steps.stepped), received.within(hidden.bound)
    plain, gain, shift = hidden.normalised
    finished = (received.within(plain.bound) * gain + shift).within(None)
    finished.normalised = (received, gain, shift)
    return Graph({"hidden": (plain, kind)} | steps.stepped), finished


def _scores(scores: Value, *axes: int | str) -> Graph:
    return Graph({"scores": (scores, Type((*axes, "symbols")))})


def translator_graphs(network: EncoderDecoder, shortlist: Shortlist | None) -> dict[str, Graph]:
    source, layout = named("source", "batch", "length", dtype=np.int64), Padded.of_input()
    fed, steps, width = named("fed", "rows", 1, dtype=np.int64), Steps(layout), network.decoder.width
    embedded = apply(network.source_embedding or network.target_embedding, source)
    memory, inputs = encode(network.encoder, embedded, layout), apply(network.target_embedding, fed)
    if network.cursor is not None:
        inputs = inputs + _next_word(network.cursor, memory.at_tokens(layout), source, fed, steps)
    step, hidden = _stepping(steps, decode(network.decoder, inputs, memory, steps), width)
    log_probs = op("LogSoftmax", product(hidden, array(network.output_weight), array(network.prior)))
    output = _scores(log_probs, "rows", 1)
    if network.pointer is not None:
        mixed = _copy(network.pointer, memory.at_tokens(layout), source, fed, hidden, log_probs, steps)
        output = _scores(mixed, "batch", "beam")
    graphs = {files.START: Graph(steps.started), files.STEP: step, files.OUTPUT: output}
    return graphs | (_shortlisted(network, shortlist, source, hidden, steps) if shortlist else {})


def _next_word(cursor: WordCursor, encoded: Value, source: Value, fed: Value, steps: Steps) -> Value:
    layout, width = steps.batch, cursor.projection.out_features
    starts = op("Gather", cursor.starts_word, source) * op("Min", layout.positions, 1)
    numbers = op("Range", 0, layout.longest + 1, 1).unsqueeze(1)
    own = op("Where", layout.mask, op("CumSum", starts, 1), -1).unsqueeze(1)
    members = op("Equal", own, numbers).cast(np.float32)
    means = members / op("Max", members.reduce("Sum", 2, keep=True), 1.0) @ apply(cursor.projection, encoded)
    words = steps.context(means, "words", width)
    before = steps.state(layout.zeros(1).cast(np.int64), 1, dtype=np.int64)
    taken = before + op("Gather", cursor.takes_word, fed)
    steps.update(before, taken)
    at = op("Min", steps.by_sequence(taken, 1), op("Shape", words, start=1, end=2) - 1)
    return op("GatherND", words, at, batch_dims=1).reshape(-1, 1, width)


def _copy(
    pointer: Pointer, encoded: Value, source: Value, fed: Value, hidden: Value, generated: Value, steps: Steps
) -> Value:
    width, known, by_sequence = pointer.key.out_features, len(pointer.hiding), steps.by_sequence
    keys = steps.context((apply(pointer.key, encoded) * width**-0.5).transpose(0, 2, 1), width, "length")
    previous = op("Pad", source.slice(1, 0, -1), [1, 0], START, [1])
    ids, previous = (
        steps.context(one.unsqueeze(1), 1, "length", dtype=np.int64) for one in (source, previous)
    )
    bias = steps.context(steps.batch.bias.unsqueeze(1), 1, "length")

    continuing, generating = by_sequence(apply(pointer.gates, hidden), 2).split(1, 1)
    continues = op("Equal", previous, by_sequence(fed, 1)).cast(np.float32)
    scores = by_sequence(apply(pointer.query, hidden), width) @ keys + bias + continuing * continues
    choices = op("LogSoftmax", concat([scores, generating]))
    unseen = op("Max", named("symbols", 1, dtype=np.int64) - known, 0)
    mixed = padded_by(by_sequence(generated, known), 2, 0, unseen, -np.inf) + choices.slice(2, -1)

    ids, zeros = op("Expand", ids, vector(1, steps.beam, 1)), op("ConstantOfShape", op("Shape", mixed))
    shares = op("ScatterElements", zeros, ids, op("Exp", choices.slice(2, 0, -1)), axis=2, reduction="add")
    written, copied = (op("GatherElements", one, ids, axis=2) for one in (mixed, shares))
    copied = op("Log", copied)
    peak = op("Max", written, copied, -1e30)
    either = op("Log", op("Exp", written - peak) + op("Exp", copied - peak)) + peak
    return op("ScatterElements", mixed, ids, either, axis=2)


def _shortlisted(
    network: EncoderDecoder, shortlist: Shortlist, source: Value, hidden: Value, steps: Steps
) -> dict[str, Graph]:
    """The common symbols are one product for the batch. Each source adds those that its tokens vote for."""
    weight, prior, layout = array(network.output_weight), array(network.prior), steps.batch
    common, width, rest = shortlist.common, weight.shape[1], len(prior) - len(shortlist.common)
    candidates = op("Gather", shortlist.candidates.astype(np.int32), source).reshape(0, -1)
    votes = op("Gather", shortlist.votes, source).reshape(0, -1)  # padding has none
    tally = op("Expand", shortlist.head_starts, vector(op("Shape", layout.lengths), 1))
    tally = op("ScatterElements", tally, candidates, votes, axis=1, reduction="add")
    most = op("Min", layout.longest * SYMBOLS_PER_TOKEN, rest)
    own = ops(2, "TopK", tally, most.unsqueeze(0))[1]
    allowed = op("Less", op("Range", 0, most, 1), (layout.lengths * SYMBOLS_PER_TOKEN).unsqueeze(1))
    offsets = op("Where", allowed, op("Gather", prior, own), -np.inf).unsqueeze(1)
    symbols = concat([op("Expand", constant(common), vector(op("Shape", layout.lengths), 1)), own])
    chosen = {
        f"{files.CONTEXT}weights": (lookup(weight, own).transpose(0, 2, 1), Type(("batch", width, "own"))),
        f"{files.CONTEXT}offsets": (offsets, Type(("batch", 1, "own"))),
    }
    weights, offsets = (named(name, *kind.shape) for name, (_, kind) in chosen.items())
    shared = steps.by_sequence(product(hidden, weight[common], prior[common]), len(common))
    log_probs = op("LogSoftmax", concat([shared, steps.by_sequence(hidden, width) @ weights + offsets]))
    return {
        files.SHORTLIST: Graph(chosen | {"listed": (symbols, Type(("batch", "symbols"), np.int64))}),
        files.SHORT_OUTPUT: _scores(log_probs, "batch", "beam"),
    }


def language_graphs(network: LanguageModel) -> dict[str, Graph]:
    steps, ends = Steps(Padded.of_input()), network.symbols
    if isinstance(ends, BinaryFrames):
        weight = array(ends.embedding.weight)
        scale = np.sqrt(weight.shape[1] / max(1.0, float(ends.prior.sigmoid().sum())))
        inputs = named("fed", "rows", 1, len(weight), dtype=np.bool_).cast(np.float32) @ (weight * scale)
    else:
        inputs = apply(ends.embedding, named("fed", "rows", 1, dtype=np.int64))
    step, hidden = _stepping(steps, decode(network.decoder, inputs, None, steps), network.decoder.width)
    if isinstance(ends, BinaryFrames):
        scores = product(hidden, array(ends.output_embedding.weight), array(ends.prior))
    else:
        scores, *later = (op("LogSoftmax", product(hidden, *map(array, tier))) for tier in ends.softmaxes())
        if later:
            first, *shares = scores.split(ends.bounds[1], *[1] * len(later))
            ranked = concat([first, *(part + share for part, share in zip(later, shares, strict=True))])
            scores = op("Gather", ranked, ends.ranks(), axis=2)
    graphs = {files.STEP: step, files.OUTPUT: _scores(scores, "rows", 1)}
    return graphs | ({files.START: Graph(steps.started)} if steps.started else {})
