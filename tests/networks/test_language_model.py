"""What must hold for any decoder as a language model, and for the adaptive softmax."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stacks import LANGUAGE_CASES

from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Sequences
from seqsmith.data.windows import Corpus, Spans, cut, stream_batches
from seqsmith.kernels.packed import Layout
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.language_model import LanguageModel, LanguageStepper
from seqsmith.tasks.lm import scoring
from seqsmith.tasks.lm.neural import LanguageObjective, build_decoder
from seqsmith.tasks.lm.scoring import corpus_log_probs
from seqsmith.training.settings import TrainingSettings

SYMBOLS = 12


def make(decoder, window=7):
    torch.manual_seed(0)
    vocabulary = AdaptiveSoftmax(SYMBOLS, 16, cutoffs=(3, 7))
    vocabulary.set_frequencies(np.random.default_rng(0).integers(0, 50, SYMBOLS))
    return LanguageModel(vocabulary, build_decoder({"width": 16, "dropout": 0.2} | decoder), window).eval()


@pytest.fixture(scope="module", params=LANGUAGE_CASES)
def network(request):
    return make(LANGUAGE_CASES[request.param])


def lines(*lengths):
    random = np.random.default_rng(1)
    return [[*random.integers(4, SYMBOLS, length - 1), END] for length in lengths]


def scored(network, texts, **options):
    return corpus_log_probs(network, Corpus.of_text(Sequences.pack(texts)), **options)


@pytest.mark.parametrize("prompt", [0, 3, 6, 7, 9, 10, 16])
@torch.inference_mode()
def test_steps_after_any_prompt_equal_scoring_also_past_the_window(network, prompt):
    """Two beams follow different texts, and swap places at every step."""
    texts = np.array(lines(24, 24))
    texts[1, :prompt] = texts[0, :prompt]
    expected = scored(network, texts).reshape(2, -1)
    stepper = LanguageStepper(network, np.array([[START, *texts[0, :prompt]]]))
    first = stepper.step(np.array([[START]]), 0)[0, 0]
    assert first[texts[:, prompt]] == pytest.approx(expected[:, prompt], abs=1e-4)
    stepper.select(np.array([0]), np.array([[0, 0]]))
    for place in range(prompt + 1, 24):
        order = [place % 2, 1 - place % 2]
        log_probs = stepper.step(texts[None, order, place - 1], place - prompt)[0]
        assert log_probs[[0, 1], texts[order, place]] == pytest.approx(expected[order, place], abs=1e-4)
        assert np.exp(log_probs).sum(1) == pytest.approx(1, abs=1e-5)
        stepper.select(np.array([0]), np.array([[1, 0]]))


def test_a_score_depends_on_neither_later_tokens_nor_other_lines(network, monkeypatch):
    texts = lines(5, 1, 30, 9)
    alone = [scored(network, [text]) for text in texts]
    monkeypatch.setattr(scoring, "_RECURRENT_STEPS", 4)
    for batch_size in (None, 2):
        assert scored(network, texts, batch_size=batch_size) == pytest.approx(np.concatenate(alone), abs=1e-4)
    assert scored(network, [texts[2][:11]]) == pytest.approx(alone[2][:11], abs=1e-4)


def test_every_weight_learns(network):
    corpus = Corpus.of_text(Sequences.pack(lines(6, 30)))
    hidden, _ = network(network.tensor(corpus.inputs), Layout(corpus.lengths))
    loss = network.symbols.loss(hidden, network.tensor(corpus.targets))
    assert all(grad.any() for grad in torch.autograd.grad(loss, list(network.parameters())))


def test_the_feed_forward_model_sees_exactly_its_context():
    network = make({"name": "feedforward", "context": 3}, window=50)
    changed = scored(network, [[4, 5, 6, 7, 8, 9, END]]) != scored(network, [[10, 5, 6, 7, 8, 9, END]])
    assert changed.tolist() == [True] * 4 + [False] * 3


@pytest.mark.parametrize("tiers", [(), (1,), (3, 7), (11,)])
def test_the_loss_in_tiers_is_that_of_the_whole_distribution(tiers):
    torch.manual_seed(0)
    vocabulary, counts = AdaptiveSoftmax(SYMBOLS, 8, tiers), np.random.default_rng(0).integers(0, 50, SYMBOLS)
    vocabulary.set_frequencies(counts)
    hidden, ids = torch.randn(40, 8, requires_grad=True), torch.randint(SYMBOLS, (40,))
    whole = -vocabulary.predictions()(hidden)[range(40), ids].sum()
    loss, weights = vocabulary.loss(hidden, ids), [hidden, *vocabulary.parameters()]
    torch.testing.assert_close(loss, whole)
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(whole, weights))
    untrained = vocabulary.predictions()(torch.zeros(8)).detach().exp().numpy()
    assert untrained == pytest.approx((counts + 0.5) / (counts + 0.5).sum(), rel=1e-4)


def test_a_stream_carries_the_state_from_batch_to_batch():
    network = make({"name": "recurrent"}, window=5)
    corpus = Corpus.of_text(Sequences.pack(lines(20, 25, 15)), joined=True)
    training = TrainingSettings(batch_tokens=15, label_smoothing=0)
    objective = LanguageObjective(network, training, corpus, corpus, stream=True, unit="tokens")
    batches = objective.batches(np.random.default_rng(0))
    total = sum(objective.loss(batch)[0].item() for batch in batches)
    rows = Spans(batches[0][:, 0], np.full(3, 20)).rows() % 60
    unbroken = Corpus(corpus.inputs[rows], corpus.targets[rows], np.full(3, 20))
    assert len(batches) == 4
    assert total == pytest.approx(-corpus_log_probs(network, unbroken).sum(), rel=1e-5)


def test_locked_dropout_keeps_its_mask_within_a_sequence():
    decoder = build_decoder({"name": "recurrent", "width": 32, "dropout": 0.5, "locked_dropout": True})
    inputs = torch.randn(9, 32, requires_grad=True)
    decoder.resume(inputs, Layout([4, 5]), torch.zeros(2, *decoder.state_shape))[0].sum().backward()
    masks = [tuple(row) for row in (inputs.grad == 0).tolist()]
    assert [len(set(part)) for part in (masks[:4], masks[4:], masks)] == [1, 1, 2]


def test_weight_dropout_hides_the_same_recurrent_weights_at_every_step():
    torch.manual_seed(0)
    decoder = build_decoder({"name": "recurrent", "width": 32, "layers": 1, "weight_dropout": 0.4})
    decoder.resume(torch.randn(9, 32), Layout([9]), torch.zeros(1, *decoder.state_shape))[0].sum().backward()
    assert (decoder.cells[0].recurrent.weight.grad == 0).float().mean() == pytest.approx(0.4, abs=0.03)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(2, 12))
def test_windows_score_every_token_once_with_half_a_window_before_it(lengths, window):
    lengths = np.array(lengths)
    starts = np.cumsum(lengths) - lengths
    windows, seen = cut(Spans(starts, lengths), window, window // 2)
    assert Spans(windows.starts + seen, windows.lengths - seen).rows().tolist() == list(range(lengths.sum()))
    assert windows.lengths.max() <= window
    assert (np.isin(windows.starts, starts) | (2 * seen >= window)).all()


@given(st.integers(1, 200), st.integers(1, 6), st.integers(2, 12))
def test_an_epoch_of_a_stream_covers_every_token(total, rows, window):
    batches = stream_batches(total, rows, window, np.random.default_rng(0))
    places = np.concatenate([batch.rows() for batch in batches])
    assert set(places % total) == set(range(total))
    assert len(places) < total + rows
    assert all(1 <= batch.lengths[0] <= window for batch in batches)
