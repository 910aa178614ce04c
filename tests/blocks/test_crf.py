"""The CRF against enumeration, and the other blocks of the labelling tasks."""

import itertools
import json

import numpy as np
import pytest
import torch

from seqsmith.blocks import CRF, Layout, Memory, MemoryShape, Pooling, PositionEncoding
from seqsmith.networks.labellers import SparseLinear
from seqsmith.text.ngrams import NGrams, split_words

LENGTHS, TAGS = [2, 4, 1, 3], 3
LAYOUT = Layout(LENGTHS)


@pytest.fixture
def chain():
    torch.manual_seed(0)
    allowed = torch.ones(TAGS + 1, TAGS + 1, dtype=torch.bool)
    allowed[0, 1] = allowed[TAGS, 2] = allowed[1, TAGS] = False
    crf = CRF(TAGS, allowed)
    crf.table.weight.data.normal_()
    return crf(2 * torch.randn(LAYOUT.tokens, TAGS, requires_grad=True), LAYOUT)


def enumerated(chain):
    """For each sequence: every path, `[paths, length]`, and its log-probability."""
    for scores in chain.scores.split(LENGTHS):
        paths = torch.tensor(list(itertools.product(range(TAGS), repeat=len(scores))))
        ends = torch.nn.functional.pad(paths, (1, 1), value=TAGS)
        totals = scores[range(len(scores)), paths].sum(1) + chain.transitions[ends[:, :-1], ends[:, 1:]].sum(
            1
        )
        yield paths, totals.log_softmax(0)


def test_best_paths_and_marginals(chain):
    every = list(enumerated(chain))
    assert (
        chain.best().tolist() == torch.cat([paths[log_probs.argmax()] for paths, log_probs in every]).tolist()
    )
    one_hot = torch.nn.functional.one_hot
    marginals = [(one_hot(paths, TAGS) * log_probs.exp()[:, None, None]).sum(0) for paths, log_probs in every]
    torch.testing.assert_close(chain.marginals, torch.cat(marginals))


def test_loss_gradients_and_conditionals(chain):
    second_best = [
        (paths, log_probs, log_probs.argsort()[-2 + (paths.shape[1] == 1)])
        for paths, log_probs in enumerated(chain)
    ]
    tags = torch.cat([paths[index] for paths, _, index in second_best])
    expected = -sum(log_probs[index] for _, log_probs, index in second_best)
    torch.testing.assert_close(chain.loss(tags), expected)
    torch.testing.assert_close(-chain.conditional_log_probs(tags).sum(), expected)
    wrt = [chain.scores, chain.transitions]
    torch.testing.assert_close(torch.autograd.grad(chain.loss(tags), wrt), torch.autograd.grad(expected, wrt))


def test_long_sequences_and_extreme_scores_stay_finite(chain):
    torch.manual_seed(0)
    extreme = type(chain)(300 * torch.randn(3000, TAGS), chain.transitions, Layout([3000]))
    assert extreme.marginals.isfinite().all()
    assert extreme.loss(extreme.best()).isfinite()


@pytest.mark.parametrize("kind", ["max", "mean", "attention", "final"])
def test_pooling_sees_only_real_tokens(kind):
    torch.manual_seed(0)
    pooling, values = Pooling(kind, MemoryShape(4)), torch.randn(LAYOUT.tokens, 4) - 5
    plain = {"max": lambda one: one.amax(0), "final": lambda one: one[-1]}.get(kind, lambda one: one.mean(0))
    if kind == "attention":
        pooling.query.data.normal_()
        plain = lambda one: (pooling.key(one).tanh() @ pooling.query).softmax(0) @ one  # noqa: E731
    expected = torch.stack([plain(one) for one in values.split(LENGTHS)])
    torch.testing.assert_close(pooling(Memory(values, LAYOUT)), expected)


def test_position_weights_follow_the_authors_code_and_average_one():
    weights = PositionEncoding(width=5, span=7)(torch.arange(7))
    expected = [[1 + 4 * (k - 3) * (j - 4) / 35 for k in range(1, 6)] for j in range(1, 8)]
    torch.testing.assert_close(weights, torch.tensor(expected))
    torch.testing.assert_close(weights.mean(0), torch.ones(5))


def test_the_linear_model_reaches_the_optimum_of_its_loss():
    random = np.random.default_rng(0)
    sentences = [split_words(" ".join(random.choice(["ab", "bc", "cd", "de", "x!"], 4))) for _ in range(40)]
    ngrams = NGrams.learn(sentences, most=30)
    rows, belongs, costs = (
        ngrams.encode(sentences),
        random.random((40, 3)) < 0.4,
        random.uniform(0.1, 1, (40, 3)),
    )
    linear = SparseLinear(len(ngrams), 3)

    def slope():
        linear.weight = linear.weight.detach().requires_grad_()
        hinges = (1 - torch.tensor(belongs * 2 - 1) * linear(rows)).relu()
        loss = linear.weight.square().sum() / 2 + (torch.tensor(costs) * hinges**2).sum()
        (grad,) = torch.autograd.grad(loss, linear.weight)
        linear.weight = linear.weight.detach()
        return grad.norm()

    at_first = slope()
    linear.fit(rows, belongs, costs)
    assert slope() < 0.05 * at_first


def test_patterns_match_across_names_and_gaps():
    ngrams = NGrams.learn([["Who", "is", "Ada"], ["Who", "is", "Bo"]], most=999)
    names = list(json.loads(ngrams.to_json())["frequencies"])
    _, columns, values = ngrams.encode([["Who", "is", "Zed"]])
    found = {names[column]: value for column, value in zip(columns, values, strict=True)}
    assert {"xwho is X", "g is"} <= found.keys() and "gwho ada" not in names
    assert sum(value**2 for name, value in found.items() if name[0] == "x") == pytest.approx(0.36)


def test_ngram_vectors_are_tf_idf_with_two_unit_halves():
    ngrams = NGrams.learn([["b", "a", "c"], ["a"]], most=99)
    offsets, columns, values = ngrams.encode([["B", "b", "a", "?", "?", "?", "?", "?"], ["?"] * 5])
    assert offsets.tolist() == [0, len(columns), len(columns)]
    assert np.square(values).sum() == pytest.approx(2)
    weights = dict(zip(columns.tolist(), values, strict=True))  # 0 is the word a
    assert max(values) / weights[0] == pytest.approx((1 + np.log(2)) * (1 + np.log(3 / 2)))
