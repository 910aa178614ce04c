"""The engine's taggers and classifiers, with PyTorch as their oracle."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toy_words
from stacks import ENCODER_CASES, disturbed

import seqsmith
from seqsmith.architectures.assembly import build_encoder, complete_stack
from seqsmith.blocks.crf import CRF
from seqsmith.generation.viterbi import TagChain
from seqsmith.networks.labellers import Classifier, PooledLabeller, Tagger
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.runtime.cpu.chains import CompiledChain
from seqsmith.runtime.cpu.labellers import CompiledClassifier, CompiledTagger, LabellerShape
from seqsmith.text.lexicon import Lexicon
from seqsmith.text.ngrams import SparseRows
from seqsmith.training.checkpoint import weight_arrays

SENTENCES = [words * (1 + at % 9) for at, (words, _) in enumerate(toy_words.sentences(40))] + [["x"]]
LEXICON = Lexicon(("word", "suffix"), vector_words=["ask", "."], vector_width=3).grown(SENTENCES[:20])
WORDS, LABELS = LEXICON.encode(SENTENCES), 5


def shape_of(encoder, characters=True):
    torch.manual_seed(0)
    tree = complete_stack("encoder", {"width": 24} | ENCODER_CASES[encoder])
    return LabellerShape(tree, LEXICON, characters, LABELS)


def word_encoder(shape):
    return WordEncoder(shape.lexicon, build_encoder(shape.encoder), shape.characters)


def arrays_of(network):
    """With random numbers in what starts as zeros."""
    for tensor in disturbed(network).state_dict().values():
        if not tensor.any():
            tensor.normal_(std=0.3)
    return weight_arrays(network)


@torch.no_grad()
@pytest.mark.parametrize(("encoder", "learned"), [("lstm", True), ("transformer", False), ("tcn", True)])
def test_tags_score_as_in_pytorch(encoder, learned):
    shape, allowed = shape_of(encoder, characters=learned), torch.rand(LABELS + 1, LABELS + 1) > 0.3
    network = Tagger(word_encoder(shape), CRF(LABELS, allowed, learned))
    engine = CompiledTagger(shape, allowed.tolist(), learned, arrays_of(network))
    np.testing.assert_allclose(engine.tag_scores(WORDS), network.tag_scores(WORDS), atol=1e-4)
    np.testing.assert_array_equal(engine.transition_scores(), network.transition_scores())


@torch.no_grad()
@pytest.mark.parametrize("features", [("word",), ("word", "pair_before")])
def test_many_words_score_as_in_pytorch_whether_or_not_their_features_read_neighbours(features):
    sentences = [["ask", f"{chr(97 + at % 26)}{at}", "ask", "."] for at in range(400)]
    lexicon = Lexicon(features).grown(sentences)
    shape, words = replace(shape_of("lstm"), lexicon=lexicon), lexicon.encode(sentences)
    allowed = torch.ones(LABELS + 1, LABELS + 1, dtype=torch.bool)
    network = Tagger(word_encoder(shape), CRF(LABELS, allowed, False))
    engine = CompiledTagger(shape, allowed.tolist(), False, arrays_of(network))
    np.testing.assert_allclose(engine.tag_scores(words), network.tag_scores(words), atol=1e-4)


@pytest.mark.parametrize("tags", [1, 5, 16, 37])
def test_the_compiled_chain_finds_numpys_tags_and_probabilities(tags):
    random, lengths = np.random.default_rng(0), np.array([30, 7, 7, 2, 1])
    scores = random.integers(-3, 3, (lengths.sum(), tags)).astype(np.float32)  # which tie
    transitions = random.choice([-np.inf, -1, 0, 2], (tags + 1, tags + 1)).astype(np.float32)
    transitions[0, :] = transitions[:, 0] = 1  # so that some path is allowed
    ours, theirs = (chain(scores, transitions, lengths) for chain in (CompiledChain, TagChain))
    np.testing.assert_array_equal(ours.best(), theirs.best())
    np.testing.assert_allclose(ours.log_probs(ours.best()), theirs.log_probs(ours.best()), atol=1e-5)
    with pytest.raises(ValueError, match="do not fit"):
        CompiledChain(np.vstack([scores, scores]), transitions, lengths).best()


@torch.no_grad()
@pytest.mark.parametrize("pooling", ["max", "mean", "attention", "final"])
@pytest.mark.parametrize("encoder", ["gru", "cnn"])
def test_labels_score_as_in_pytorch(encoder, pooling):
    shape = shape_of(encoder)
    network = Classifier([PooledLabeller(word_encoder(shape), LABELS, pooling, 0) for _ in range(2)], 9)
    engine = CompiledClassifier(shape, 2, pooling, 9, arrays_of(network))
    np.testing.assert_allclose(engine.label_scores(WORDS), network.label_scores(WORDS), atol=1e-4)
    rows = SparseRows(np.array([0, 2, 2, 3]), np.array([8, 0, 4]), np.array([1, 0.5, 2], np.float32))
    np.testing.assert_allclose(engine.margins(rows), network.margins(rows), atol=1e-6)
    with pytest.raises(ValueError, match="do not fit"):
        engine.margins(rows._replace(columns=rows.columns + 1))


@pytest.mark.parametrize(
    ("task", "data"), [("tag", toy_words.sentences(60)), ("classify", toy_words.reviews(60))]
)
def test_a_stored_model_and_its_int8_export_predict_as_pytorch_does(task, data, tmp_path):
    trained = toy_words.train(task, data, data[:9], 20, out=tmp_path / "model")
    inputs = [one for one, _ in data]
    trained.export("engine", tmp_path / "int8", int8=True)
    loaded = seqsmith.load(tmp_path / "model", device="cpu")
    assert loaded._predictor.engine is not None
    assert trained.network is not None  # which now predicts
    assert (
        loaded.predict(inputs) == seqsmith.load(tmp_path / "int8").predict(inputs) == trained.predict(inputs)
    )
