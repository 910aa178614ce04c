"""Every encoder and decoder computes in its graph what it does in PyTorch."""

import numpy as np
import onnx
import pytest
import torch
from stacks import DECODER_CASES, ENCODER_CASES, LANGUAGE_CASES, disturbed, round_robin

from seqsmith.architectures.assembly import build_stacks
from seqsmith.core.errors import InputError
from seqsmith.core.symbols import END, START
from seqsmith.core.threads import Runner
from seqsmith.data.batching import Sequences
from seqsmith.data.windows import Corpus
from seqsmith.export.graphs.generators import language_graphs, translator_graphs
from seqsmith.export.graphs.layers import apply, precision, product
from seqsmith.export.graphs.values import Graph, Type, named, op
from seqsmith.generation.batches import in_batches
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.copying import WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.networks.language_model import LanguageModel
from seqsmith.runtime.onnx.generators import ExportedLanguageModel, ExportedTranslator
from seqsmith.runtime.onnx.session import Session
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.lm import scoring
from seqsmith.tasks.lm.neural import build_decoder

SYMBOLS = 12
ENCODERS = ENCODER_CASES | {
    "batch-norm": {
        "name": "cnn",
        "norm": "batch",
        "activation": "tanh",
        "dilations": [1, 2],
        "residual": False,
    },
    "bare": {"name": "transformer", "positions": "none", "bias": False},
    "thirds": {"name": "bytenet", "unfold_ratio": 5 / 3, "unfold_extra": 2},
    "few-positions": {"name": "convs2s", "learned_positions": 3},
}
DECODERS = DECODER_CASES | {
    "additive-convcap": {"name": "convcap", "attention": "additive"},
    "normed-gru": {"name": "recurrent", "cell": "gru", "layer_norm": True, "attention": "none"},
}
# Sequences leave out of turn, and beams fork, widen and narrow, until the caches have had to grow.
KEPT = {3: [0, 3, 2], 9: [2, 1], 20: [1]}
WIDTHS = [3] * 6 + [5, 2] + [2] * 17 + [1] * 3


def sequences(*lengths, symbols=SYMBOLS):
    random = np.random.default_rng(sum(lengths))
    return Sequences.pack([*random.integers(4, symbols, length - 1), END] for length in lengths)


def written(graphs, folder):
    for name, graph in graphs.items():
        (folder / name).write_bytes(graph.serialise())
        onnx.checker.check_model(folder / name)
    return ModelFolder(folder)


@torch.no_grad()
def assert_same_steps(ours, theirs, symbols, tolerance=2e-4):
    random, tokens = np.random.default_rng(0), np.full((4, 1), START)
    for position, width in enumerate(WIDTHS):
        found, wanted = (stepper.step(tokens, position) for stepper in (ours, theirs))
        np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=tolerance)
        kept = np.array(KEPT.get(position, range(len(tokens))))
        beams = random.integers(tokens.shape[1], size=(len(kept), width))
        ours.select(kept, beams)
        theirs.select(kept, beams)
        tokens = random.integers(4, symbols, beams.shape)


def translator(encoder, decoder, copying=False, has_cursor=False):
    torch.manual_seed(0)
    small = {"width": 16, "layers": 2, "dropout": 0.2}
    stacks = build_stacks(small | ENCODERS[encoder], small | DECODERS[decoder])
    odd = [bool(id_ % 2) for id_ in range(SYMBOLS)]
    cursor = WordCursor(16, stacks[0].memory_shape.width, odd, odd) if has_cursor else None
    sources = None if copying else SYMBOLS
    return disturbed(EncoderDecoder(*stacks, sources, SYMBOLS, copying, copying=copying, cursor=cursor))


@pytest.mark.parametrize(
    ("turn", "pair"),
    list(enumerate(round_robin(ENCODERS, DECODERS, 3))),
    ids=lambda value: (
        "/".join(value) if isinstance(value, tuple) else ("plain", "copying", "trees")[value % 3]
    ),
)
def test_an_encoder_decoder_steps_and_scores_as_in_pytorch(turn, pair, tmp_path):
    network, symbols = translator(*pair, turn % 3 == 1, turn % 3 == 2), SYMBOLS + 3 * (turn % 3 == 1)
    exported = ExportedTranslator(written(translator_graphs(network, None), tmp_path), 1, SYMBOLS, False)
    sources, targets = sequences(3, 1, 9, 6, symbols=symbols), sequences(2, 7, 1, 4, symbols=symbols)
    batch = np.arange(4)
    with torch.no_grad():
        assert_same_steps(*(one.stepper(sources, batch, symbols) for one in (exported, network)), symbols)
        for some in (batch, batch[1:2]):
            scored = (one.target_log_probs(sources, targets, some) for one in (exported, network))
            np.testing.assert_allclose(*scored, atol=2e-4)


@pytest.mark.parametrize("name", ["transformer", "post-norm-learned", "lstm", "gru", "convs2s", "bytenet"])
def test_int8_stays_close_and_ignores_the_rest_of_the_batch(name, tmp_path, monkeypatch):
    monkeypatch.setattr("seqsmith.export.graphs.layers._LEAST_WORK_BY_ROW", 0)
    network, sources, targets = translator(name, name), sequences(3, 1, 9, 6), sequences(2, 7, 1, 4)
    with precision(int8=True):
        exported = ExportedTranslator(written(translator_graphs(network, None), tmp_path), 1, SYMBOLS, False)
    together = exported.target_log_probs(sources, targets, np.arange(4))
    alone = [exported.target_log_probs(sources, targets, np.array([index])) for index in range(4)]
    np.testing.assert_allclose(together, np.concatenate(alone), atol=1e-5)
    with torch.no_grad():
        assert 1e-4 < abs(together - network.target_log_probs(sources, targets, np.arange(4))).max() < 0.15


@pytest.mark.parametrize("width", [256, 512])
@pytest.mark.parametrize("before", [torch.nn.Identity, torch.nn.LayerNorm, torch.nn.ReLU])
def test_int8_products_survive_outliers_and_zeros(width, before, tmp_path):
    random, module = (
        np.random.default_rng(0),
        disturbed(before() if before is torch.nn.ReLU else before(width)),
    )
    weight, bias, rows = (
        random.standard_normal(shape, np.float32) for shape in ((300, width), 300, (4, width))
    )
    rows[0], rows[1, 7], rows[2] = 0, 1e4, -abs(rows[2]) / 50
    inputs = named("rows", 4, width)
    with precision(int8=True):
        result = product(apply(module, inputs), weight, bias)
    folder = written({"graph": Graph({"result": (result, Type((4, 300)))})}, tmp_path)
    wanted = module(torch.from_numpy(rows)).detach().numpy() @ weight.T
    errors = Session(folder, "graph", 1).run({"rows": rows})["result"] - bias - wanted
    assert (errors.std(1) <= 0.1 * wanted.std(1) + 1e-6).all()
    assert (tmp_path / "graph").stat().st_size < weight.nbytes / 3


@pytest.mark.parametrize(
    "decoder", [*LANGUAGE_CASES.values(), {"name": "feedforward", "context": 1}], ids=str
)
def test_a_language_model_steps_and_scores_as_in_pytorch(decoder, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_RECURRENT_STEPS", 8)
    torch.manual_seed(0)
    vocabulary = AdaptiveSoftmax(SYMBOLS, 16, cutoffs=(3, 7))
    vocabulary.set_frequencies(np.random.default_rng(0).integers(0, 50, SYMBOLS))
    network = disturbed(LanguageModel(vocabulary, build_decoder({"width": 16} | decoder), window=7))
    exported = ExportedLanguageModel(written(language_graphs(network), tmp_path), 1, 7, network.recurrent)
    prompts = sequences(9, 9, 9, 9).ids.reshape(4, 9)
    assert_same_steps(exported.stepper(prompts), network.stepper(prompts), SYMBOLS)
    corpus = Corpus.of_text(sequences(3, 30, 1, 8, 17))
    np.testing.assert_allclose(
        *(scoring.corpus_log_probs(one, corpus) for one in (exported, network)), atol=2e-4
    )


def test_a_batch_too_large_for_the_memory_is_halved(tmp_path):
    zeros = op("ConstantOfShape", named("size", 1, dtype=np.int64))
    session = Session(written({"graph": Graph({"zeros": (zeros, Type(("size",)))})}, tmp_path), "graph", 1)

    def run(batch):
        session.run({"size": np.array([1 if len(batch) <= fits else 2**55], np.int64)})
        return [len(batch)] * len(batch)

    fits = 2
    assert in_batches([Runner(1)], run, [np.arange(4)]) == [2] * 4
    fits = 0
    with pytest.raises(InputError, match="not enough memory"):
        in_batches([Runner(1)], run, [np.arange(4)])
