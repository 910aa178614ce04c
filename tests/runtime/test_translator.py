"""The engine's encoder-decoder, with PyTorch and the search in Python as its oracles.

`NUMBA_CPU_NAME=generic pytest tests/runtime` checks the build for processors without vector extensions.
"""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from stacks import DECODER_CASES, ENCODER_CASES, disturbed, round_robin

from seqsmith.architectures.assembly import build_stacks, complete_stack
from seqsmith.core.symbols import CONTROL_SYMBOLS, END
from seqsmith.data.batching import Sequences
from seqsmith.generation import SearchSettings, beam_search
from seqsmith.generation.masks import MinLength
from seqsmith.networks.copying import WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.runtime.cpu.operations import linear
from seqsmith.runtime.cpu.program import Program, Space, outlast
from seqsmith.runtime.cpu.stored import Dense, Unsupported, int8_arrays
from seqsmith.runtime.cpu.translator import CompiledTranslator, TranslatorShape
from seqsmith.runtime.cpu.workspace import Layout, Workspace

SYMBOLS = 37
ENCODERS = {name: case for name, case in ENCODER_CASES.items() if name != "unpadded-cnn"} | {
    "batch-norm-cnn": {"name": "cnn", "norm": "batch", "kernel_widths": [2, 3], "dilations": [1, 2]},
    "plain-transformer": {"name": "transformer", "bias": False, "positions": "none", "feed_forward": 7},
}
DECODERS = {name: case for name, case in DECODER_CASES.items() if name != "convcap"}  # for pictures
TRANSFORMER = {"name": "transformer", "heads": 2}


def build(encoder=TRANSFORMER, decoder=TRANSFORMER, width=24, copying=False, symbols=SYMBOLS):
    """A network with random weights, and the engine's arguments for it."""
    torch.manual_seed(0)
    small = {"width": width, "layers": 2}
    trees = complete_stack("encoder", small | encoder), complete_stack("decoder", small | decoder)
    source_symbols = None if copying else symbols
    network = EncoderDecoder(*build_stacks(*trees), source_symbols, symbols, copying, copying=copying)
    arrays = {name: tensor.numpy() for name, tensor in disturbed(network).state_dict().items()}
    return network, TranslatorShape(*trees, source_symbols, symbols, copying, copying), arrays


def texts(count, seed, symbols=SYMBOLS, longest=20):
    """Random sequences, the longest first."""
    random = np.random.default_rng(seed)
    lengths = sorted([0, longest, *random.integers(0, longest, count - 2)], reverse=True)
    return Sequences.pack([*random.integers(CONTROL_SYMBOLS, symbols, length), END] for length in lengths)


def scores(network, sources, targets, batch=None):
    with torch.inference_mode():
        return network.target_log_probs(sources, targets, np.arange(len(sources)) if batch is None else batch)


def found_by(engine, sources, batch=None, nbest=1, **settings):
    batch = np.arange(len(sources)) if batch is None else batch
    return engine.search(sources, batch, sources.lengths[batch] + 2, SearchSettings(**settings), nbest)


@pytest.mark.parametrize(("encoder", "decoder"), round_robin(ENCODERS, DECODERS, 2))
def test_every_stack_scores_as_in_pytorch(encoder, decoder):
    network, *arguments = build(ENCODERS[encoder], DECODER_CASES[decoder])
    sources, targets = texts(40, 0), texts(40, 1, longest=40).take(np.arange(40)[::-1])
    shuffled = np.random.default_rng(0).permutation(40)
    ours = scores(CompiledTranslator(*arguments), sources, targets, shuffled)
    np.testing.assert_allclose(ours, scores(network, sources, targets, shuffled), atol=2e-4)


@pytest.mark.parametrize("width", [2, 16, 68, 128])
def test_widths_that_do_and_do_not_fill_the_vectors(width):
    stack = {"name": "transformer", "heads": 1 if width == 2 else 2}
    network, *arguments = build(stack, stack, width)
    sources, targets = texts(13, 0), texts(13, 1)
    ours = scores(CompiledTranslator(*arguments), sources, targets)
    np.testing.assert_allclose(ours, scores(network, sources, targets), atol=2e-3 if width == 2 else 1e-4)


def test_copying_scores_and_writes_unseen_symbols_as_in_pytorch():
    network, *arguments = build(copying=True)
    engine, everyone = CompiledTranslator(*arguments), np.arange(12)
    sources, targets = texts(12, 0, SYMBOLS + 30, 8), texts(12, 1, SYMBOLS + 30, 8)
    for wanted in (sources, targets):
        np.testing.assert_allclose(
            scores(engine, sources, wanted), scores(network, sources, wanted), atol=1e-4
        )
    with torch.inference_mode():
        expected = beam_search(network.stepper(sources, everyone, SYMBOLS + 30), sources.lengths + 2, 3, 1.0)
    ours = [best.tokens for (best,) in found_by(engine, sources, beam=3)]
    assert ours == [best.tokens for (best,) in expected]
    assert max(map(max, ours)) >= SYMBOLS


def test_a_cursor_over_the_source_scores_and_searches_as_in_pytorch():
    _, shape, _ = build(symbols=8)
    cursor = WordCursor(24, 24, [True] * 8, [id_ in (4, 5) for id_ in range(8)])
    network = EncoderDecoder(*build_stacks(shape.encoder, shape.decoder), 8, 8, False, cursor=cursor)
    arrays = {name: tensor.numpy() for name, tensor in disturbed(network).state_dict().items()}
    engine = CompiledTranslator(replace(shape, edits=True), arrays)
    sources, targets = texts(12, 0, 8, longest=6), texts(12, 1, 8, longest=40)  # which run past their ends
    np.testing.assert_allclose(scores(engine, sources, targets), scores(network, sources, targets), atol=1e-4)
    with torch.inference_mode():
        expected = beam_search(network.stepper(sources, np.arange(12), None), sources.lengths + 2, 3, 1.0)
    assert [one.tokens for (one,) in found_by(engine, sources, beam=3)] == [one.tokens for (one,) in expected]


@pytest.mark.parametrize("difference", [0, 1e-6, 1e-2, 1])
def test_a_greedy_search_finds_the_same_tokens_without_scores(difference):
    """Each symbol has a twin, which int8 may be unable to tell from it."""
    _, shape, arrays = build(symbols=300)
    table = arrays["output_embedding.weight"]
    table[150:], arrays["prior"][150:] = table[:150] + difference * table[150:], arrays["prior"][:150]
    engine, sources = CompiledTranslator(shape, arrays), texts(40, 0, 300)
    asked = sources, np.arange(40), sources.lengths + 2, SearchSettings(beam=1), 1
    with_scores, without = (engine.search(*asked, scored=scored) for scored in (True, False))
    assert [(one.tokens, one.capped) for (one,) in without] == [
        (one.tokens, one.capped) for (one,) in with_scores
    ]


def test_one_sentence_after_another_finds_what_a_batch_does():
    """They share a workspace, which must grow with their lengths and with their unseen symbols."""
    _, *arguments = build(copying=True)
    engine, sources = CompiledTranslator(*arguments), texts(5, 0, SYMBOLS + 900, 150)
    together = found_by(engine, sources, beam=2)
    for index in (4, 2, 0, 3, 1):
        ((ours,),), (expected,) = found_by(engine, sources, np.array([index]), beam=2), together[index]
        assert (ours.tokens, ours.score) == (expected.tokens, pytest.approx(expected.score, abs=1e-5))


@pytest.mark.parametrize("decoder", ["transformer", "lstm", "convs2s"])
@pytest.mark.parametrize(
    ("beam", "nbest", "penalty", "least"),
    [(1, 1, 1.0, 1), (1, 2, 0.0, 1), (2, 1, 0.0, 1), (5, 1, 1.0, 1), (5, 10, 0.6, 3), (70, 4, 2.0, 1)],
)
def test_the_compiled_search_finds_just_what_pythons_does(decoder, beam, nbest, penalty, least):
    _, shape, arrays = build(decoder=DECODER_CASES[decoder], symbols=150 if decoder == "lstm" else SYMBOLS)
    arrays["prior"][END] += 1.5  # so that some outputs end early, and others reach their limit
    engine, sources = CompiledTranslator(shape, arrays), texts(8 if beam > 5 else 70, 0, longest=9)
    stepper = MinLength(engine.stepper(sources, np.arange(len(sources)), None), len(sources), least)
    expected = beam_search(stepper, sources.lengths + 2, beam, penalty, nbest)
    assert (
        found_by(engine, sources, nbest=nbest, beam=beam, length_penalty=penalty, min_length=least)
        == expected
    )
    assert all(expected)


@pytest.mark.parametrize(
    "decoder", [name for name, case in DECODERS.items() if case["name"] != "transformer"]
)
def test_a_decoder_that_looks_back_a_few_steps_reuses_its_cells(decoder):
    _, shape, arrays = build(decoder=DECODERS[decoder])
    engine, sources, first = CompiledTranslator(shape, arrays), texts(2, 0), np.array([0])
    expected = beam_search(MinLength(engine.stepper(sources, first, None), 1, 90), np.array([90]), 3, 1.0, 3)
    assert engine.search(sources, first, np.array([90]), SearchSettings(beam=3, min_length=90), 3) == expected
    workspace, _ = engine._idle[0]
    assert len(workspace.spaces[Space.STATE]) < 3 * 45


@pytest.mark.parametrize("in_int8", [False, True])
@pytest.mark.parametrize("family", ["transformer", "lstm"])
def test_results_do_not_depend_on_the_batch(family, in_int8):
    _, shape, arrays = build(ENCODER_CASES[family], DECODER_CASES[family], width=40)
    engine, sources = CompiledTranslator(shape, int8_arrays(arrays) if in_int8 else arrays), texts(50, 0)
    alone = [found_by(engine, sources, np.array([index]), 2, beam=3)[0] for index in range(50)]
    assert found_by(engine, sources, nbest=2, beam=3) == alone


@pytest.mark.parametrize("family", ["transformer", "lstm", "convs2s"])
def test_int8_gives_the_scores_of_its_rounded_weights(family):
    network, shape, arrays = build(ENCODER_CASES[family], DECODER_CASES[family], width=40)
    rounded, sources, targets = int8_arrays(arrays), texts(13, 0), texts(13, 1)
    exact = scores(network, sources, targets)
    for name, array in arrays.items():
        array[...] = rounded[name] * rounded.get(f"{name}.scales", 1)
    ours = scores(CompiledTranslator(shape, rounded), sources, targets)
    errors = [abs(ours - other).mean() for other in (scores(network, sources, targets), exact)]
    assert 0 < errors[0] < errors[1] < 0.04  # the inputs are rounded too


@pytest.mark.parametrize("integers", [False, True])
def test_products_are_exact_for_every_tile_and_the_largest_integers(integers):
    random = np.random.default_rng(0)
    inputs = random.choice([-127, 127, 127, 127, 5], (13, 70)).astype(np.float32)
    weight = random.choice([-63, 63, 63, 63, 2], (90, 70)).astype(np.float32)
    program = Program(integers=integers)
    given = outlast(program.new(70))
    outputs = outlast(linear(given, Dense(weight, np.arange(90, dtype=np.float32))))
    layout = Layout(program)
    for rows in range(1, 14):
        workspace = Workspace(layout)
        workspace.read_sequences(program, np.zeros(rows, int), np.array([rows]), {given: inputs[:rows]})
        np.testing.assert_array_equal(workspace.view(outputs, rows), inputs[:rows] @ weight.T + np.arange(90))


def test_weights_that_are_not_numbers_give_no_output():
    _, shape, arrays = build()
    arrays["encoder.layers.0.feed_forward.expand.bias"][3] = np.nan
    assert found_by(CompiledTranslator(shape, arrays), texts(3, 0)) == [[], [], []]


@pytest.mark.parametrize("family", ["transformer", "lstm", "convs2s"])
def test_any_tensor_or_setting_that_does_not_fit_is_declined(family):
    _, shape, arrays = build(ENCODER_CASES[family] | {"layers": 1}, DECODER_CASES[family] | {"layers": 1})
    changes = [{name: array[:-1]} for name, array in arrays.items()]
    for change in [*changes, {"more": arrays["prior"]}, {"prior": arrays["prior"].astype(np.float64)}]:
        with pytest.raises(Unsupported):
            CompiledTranslator(shape, arrays | change)
    for change in (
        {"layers": 10**6},
        {"layers": "1"},
        {"width": 10**12},
        {"new": 1},
        {"name": ["x"]},
        {"hidden": 10**7},
    ):
        with pytest.raises(Unsupported):
            CompiledTranslator(
                TranslatorShape(shape.encoder | change, shape.decoder, SYMBOLS, SYMBOLS, False), arrays
            )
        with pytest.raises(Unsupported):
            CompiledTranslator(
                TranslatorShape(shape.encoder, shape.decoder | change, SYMBOLS, SYMBOLS, False), arrays
            )


@pytest.mark.parametrize(("encoder", "copying"), [("unpadded-cnn", False), ("bytenet", True)])
def test_lengths_that_it_cannot_follow_are_declined(encoder, copying):
    with pytest.raises(Unsupported):
        CompiledTranslator(*build(ENCODER_CASES[encoder], copying=copying)[1:])


def test_ids_and_lengths_are_checked():
    engine = CompiledTranslator(*build(copying=True)[1:])
    for ids in ([[-1, END]], [[SYMBOLS, END]], [[END], []]):
        with pytest.raises(ValueError, match=r"no symbol|empty"):
            engine.stepper(Sequences.pack(ids), np.arange(len(ids)), SYMBOLS)
    with pytest.raises(ValueError, match="hypotheses"):
        engine.stepper(texts(3, 0), np.arange(3), SYMBOLS).step(np.ones((3, 2), np.int64), 0)


def test_a_copy_has_code_of_its_own():
    engine, sources = CompiledTranslator(*build()[1:]), texts(5, 0)
    expected, sent = found_by(engine, sources), pickle.dumps(engine)
    del engine
    assert found_by(pickle.loads(sent), sources) == expected


def shortlisted(arrays, common, candidates):
    """Every source symbol calls for the same candidates, each less than the one before."""
    table = np.tile(candidates, (SYMBOLS, 1))
    votes = np.tile(np.linspace(1, 0.1, len(candidates), dtype=np.float32), (SYMBOLS, 1))
    return arrays | {
        "shortlist.common": np.array(common),
        "shortlist.candidates": table,
        "shortlist.votes": votes,
    }


def test_a_shortlist_is_the_same_as_ruling_out_the_other_symbols():
    _, shape, arrays = build()
    common, candidates = [0, 1, 2, 3, 30, 9], [20, 5, 36, 7, 11, 12, 13, 14, 15, 16]
    sources = texts(20, 0, longest=5)
    ours = found_by(CompiledTranslator(shape, shortlisted(arrays, common, candidates)), sources, nbest=2)
    for index, found in enumerate(ours):
        allowed = np.isin(np.arange(SYMBOLS), common + candidates[: 3 * sources.lengths[index]])
        masked = CompiledTranslator(shape, arrays | {"prior": np.where(allowed, arrays["prior"], -np.inf)})
        (expected,) = found_by(masked, sources, np.array([index]), nbest=2)
        assert [one.tokens for one in found] == [one.tokens for one in expected]
        assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=1e-4)


@pytest.mark.parametrize(
    ("common", "candidates"), [([0, 1, 2], [5]), ([0, 1, 2, 3], [SYMBOLS]), ([0, 1, 2, 3, -1], [5])]
)
def test_a_shortlist_of_other_symbols_is_declined(common, candidates):
    _, shape, arrays = build()
    with pytest.raises(Unsupported):
        CompiledTranslator(shape, shortlisted(arrays, common, candidates))
