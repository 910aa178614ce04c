"""Every task, encoder and decoder computes in its graph what it does in PyTorch.

Tracing them all takes minutes, so these tests run only under `SEQSMITH_EXPORTS=1`.
"""

import os

import numpy as np
import onnx
import pytest
import stored
import torch
from exports import FRAMES, LINES, assert_alike, exported, recorded
from stacks import DECODER_CASES, ENCODER_CASES, LANGUAGE_CASES, disturbed, round_robin

import seqsmith
from seqsmith.architectures.assembly import build_stacks
from seqsmith.blocks import Memory, StackSettings
from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Sequences
from seqsmith.data.windows import Corpus
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.export.writing import write_graphs
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.copying import WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.networks.language_model import LanguageModel
from seqsmith.runtime.onnx.generators import ExportedLanguageModel, ExportedTranslator
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.lm import scoring
from seqsmith.tasks.lm.neural import build_decoder

pytestmark = pytest.mark.skipif(not os.environ.get("SEQSMITH_EXPORTS"), reason="set SEQSMITH_EXPORTS=1")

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
# Sequences leave out of turn, and beams fork, widen and narrow.
KEPT = {3: [0, 3, 2], 9: [2, 1], 20: [1]}
WIDTHS = [3] * 6 + [5, 2] + [2] * 17 + [1] * 3


def sequences(*lengths, symbols=SYMBOLS):
    random = np.random.default_rng(sum(lengths))
    return Sequences.pack([*random.integers(4, symbols, length - 1), END] for length in lengths)


def written(network, folder):
    write_graphs(network, folder)
    for file in folder.glob("*.onnx"):
        onnx.checker.check_model(file)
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
    trees = (ENCODERS[encoder], DECODERS[decoder])
    stacks = build_stacks(
        *({"width": 16, "layers": 1 + ("channels" in one), "dropout": 0.2} | one for one in trees)
    )
    odd = [bool(id_ % 2) for id_ in range(SYMBOLS)]
    cursor = WordCursor(16, stacks[0].memory_shape.width, odd, odd) if has_cursor else None
    sources = None if copying else SYMBOLS
    return disturbed(EncoderDecoder(*stacks, sources, SYMBOLS, copying, copying=copying, cursor=cursor))


@pytest.mark.parametrize(
    ("turn", "pair"),
    list(enumerate(round_robin(ENCODERS, DECODERS, 1))),
    ids=lambda value: (
        "/".join(value) if isinstance(value, tuple) else ("plain", "copying", "trees")[value % 3]
    ),
)
def test_an_encoder_decoder_steps_and_scores_as_in_pytorch(turn, pair, tmp_path):
    network, symbols = translator(*pair, turn % 3 == 1, turn % 3 == 2), SYMBOLS + 3 * (turn % 3 == 1)
    exported = ExportedTranslator(written(network, tmp_path), 1, SYMBOLS, False)
    sources, targets = sequences(3, 1, 9, 6, symbols=symbols), sequences(2, 7, 1, 4, symbols=symbols)
    batch = np.arange(4)
    with torch.no_grad():
        assert_same_steps(*(one.stepper(sources, batch, symbols) for one in (exported, network)), symbols)
        for some in (batch, batch[1:2]):
            scored = (one.target_log_probs(sources, targets, some) for one in (exported, network))
            np.testing.assert_allclose(*scored, atol=2e-4)


class TorchEncoder(Encoder):
    def __init__(self, settings):
        super().__init__(settings)
        self.convolution, self.gru = (
            torch.nn.Conv1d(16, 16, 3, padding=1),
            torch.nn.GRU(16, 16, batch_first=True),
        )

    def forward(self, inputs, layout):
        return Memory(layout.unpad(self.gru(self.convolution(layout.pad(inputs).mT).mT)[0]), layout)


class SummingDecoder(Decoder):
    def forward(self, inputs, layout, memory):
        raise NotImplementedError("an export needs only the steps")

    def prepare(self, memory):
        mean = memory.layout.mean(memory.values)
        return {"mean": mean}, {"sum": torch.zeros_like(mean)[:, None]}

    def step(self, inputs, position, context, state):
        total = state["sum"] + inputs
        return total / (position + 1) + context["mean"][:, None], {"sum": total}


def test_own_stacks_of_pytorchs_layers_step_as_in_pytorch(tmp_path):
    encoder = TorchEncoder(settings := StackSettings(width=16))
    network = EncoderDecoder(encoder, SummingDecoder(settings, encoder.memory_shape), SYMBOLS, SYMBOLS).eval()
    ours = ExportedTranslator(written(network, tmp_path), 1, SYMBOLS, False)
    with torch.no_grad():
        steppers = [one.stepper(sequences(3, 1, 40, 6), np.arange(4), SYMBOLS) for one in (ours, network)]
    assert_same_steps(*steppers, SYMBOLS)


@pytest.mark.parametrize(
    "decoder", [*LANGUAGE_CASES.values(), {"name": "feedforward", "context": 1}], ids=str
)
def test_a_language_model_steps_and_scores_as_in_pytorch(decoder, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_RECURRENT_STEPS", 8)
    torch.manual_seed(0)
    vocabulary = AdaptiveSoftmax(SYMBOLS, 16, cutoffs=(3, 7))
    vocabulary.set_frequencies(np.random.default_rng(0).integers(0, 50, SYMBOLS))
    network = disturbed(LanguageModel(vocabulary, build_decoder({"width": 16} | decoder), window=7))
    exported = ExportedLanguageModel(written(network, tmp_path), 1, 7, network.recurrent)
    prompts = sequences(9, 9, 9, 9).ids.reshape(4, 9)
    assert_same_steps(exported.stepper(prompts), network.stepper(prompts), SYMBOLS)
    corpus = Corpus.of_text(sequences(3, 30, 1, 8, 17))
    np.testing.assert_allclose(
        *(scoring.corpus_log_probs(one, corpus) for one in (exported, network)), atol=2e-4
    )


@pytest.mark.parametrize("name", ["cnn-copying", "trees", "segment", "classify", "qa", "frames"])
def test_every_task_gives_the_records_of_pytorch(name, tmp_path):
    if name == "frames":
        inputs = examples = FRAMES
        model = seqsmith.train("lm", FRAMES, FRAMES, steps=3, arch="gru", settings={"model.width": 16})
    else:
        model, (inputs, examples) = seqsmith.load(stored.FOLDERS[name]), recorded(name)
    ours = exported(model, tmp_path, int8=name == "cnn-copying")
    if name == "cnn-copying":
        found, wanted = ([one["log_probability"] for one in own.score(examples)] for own in (ours, model))
        assert found == pytest.approx(wanted, abs=0.1)
        return
    assert_alike(ours.predict(inputs, details=True), model.predict(inputs, details=True))
    assert_alike(ours.score(examples), model.score(examples))


@pytest.mark.parametrize(
    ("encoder", "pooling"),
    [("lstm", "final"), ("cnn", "final"), ("transformer", "attention"), ("bytenet", "mean")],
)
def test_labellers_of_other_kinds(encoder, pooling, tmp_path):
    (tmp_path / "vectors").write_text("a 1 2\nzebra -1 0.5\n")
    settings = {
        "model.width": 16,
        "model.vectors": tmp_path / "vectors",
        "training.average": 0,
        "encoder.layers": 1,
    }
    texts, unseen = [(line, line[0]) for line in LINES], ["zebra b", "", "?", "a " * 40]
    several = {
        "model": {"pooling": pooling, "networks": 1 + (encoder == "cnn"), "ngrams": encoder == "lstm"},
        "multiple_labels": True,
    }
    model = seqsmith.train("classify", texts, texts, steps=3, arch=encoder, settings=settings | several)
    ours = exported(model, tmp_path / "out")
    assert_alike(ours.predict(unseen, details=True), model.predict(unseen, details=True))


@pytest.mark.parametrize("plain", [False, True])
def test_memory_networks_of_other_kinds(plain, tmp_path):
    told = [(["a b c.", "d e.", "f."], "f?", "x"), (["c b a."], "d e?", "y"), ([], "g?", "y")]
    kind = {
        "tying": "layer-wise",
        "memory": 3,
        "position_encoding": not plain,
        "temporal_encoding": not plain,
    }
    model = seqsmith.train("qa", told, told, steps=2, settings={"model": kind})
    model.network.linear_left.fill_(plain)
    asked = [(["a b c d e f a b c."] * 5, "new?"), *(one[:2] for one in told)]
    assert_alike(exported(model, tmp_path).predict(asked, details=True), model.predict(asked, details=True))
