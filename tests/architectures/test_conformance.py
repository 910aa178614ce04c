"""What must hold for any pairing of an encoder with a decoder.

Every registered stack and every architecture's halves are covered without being listed here.
"""

import itertools

import numpy as np
import pytest
import torch
from stacks import DECODER_CASES, ENCODER_CASES, NAMED, NAMED_DECODERS, NAMED_ENCODERS, round_robin

import seqsmith
from seqsmith.architectures.assembly import build_stacks, stack_preset
from seqsmith.architectures.registry import PRESETS
from seqsmith.blocks.stack import map_tree
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, PAD, START, UNKNOWN
from seqsmith.generation import beam_search
from seqsmith.networks.encoder_decoder import EncoderDecoder, NetworkStepper
from seqsmith.networks.tokens import Tokens

SYMBOLS = CONTROL_SYMBOLS + 3
SOURCES = [[4, 5, 6, 4, 2], [2], [6, 6, 5, 4, 5, 6, 4, 2], [5, 2]]
TARGETS = [[5, 4, 2], [4, 4, 6, 5, 6, 2], [2], [6, 5, 4, 2]]


# Every registered encoder meets every registered decoder, and each variant meets several others.
PAIRINGS = dict.fromkeys(
    [
        *itertools.product(
            *({stack_preset(side, name)["name"]: name for name in names}.values() for side, names in NAMED)
        ),
        *round_robin(ENCODER_CASES, DECODER_CASES, 3),
    ]
)


def tokens(sequences):
    lengths = np.array([len(sequence) for sequence in sequences])
    return Tokens.from_arrays(np.concatenate(sequences), lengths, torch.device("cpu"))


@pytest.fixture(scope="module", params=PAIRINGS, ids="/".join)
def network(request):
    torch.manual_seed(0)
    small = {"width": 16, "layers": 2, "dropout": 0.2}
    stacks = build_stacks(small | ENCODER_CASES[request.param[0]], small | DECODER_CASES[request.param[1]])
    stacks[1].encoder_gradient = 1.0  # ConvS2S shrinks it on purpose, which has a test of its own
    return EncoderDecoder(*stacks, SYMBOLS, SYMBOLS, tie_output=False).eval()


@torch.no_grad()
def full_pass(network, sources, targets):
    """The distribution before each target token, by sequence."""
    return network.log_probs(network(tokens(sources), tokens(targets))).split([len(ids) for ids in targets])


@torch.no_grad()
def search(network, sources, limit, beam, penalty=0.0, nbest=1):
    return beam_search(
        NetworkStepper(network, tokens(sources)), np.full(len(sources), limit), beam, penalty, nbest
    )


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_steps_equal_the_full_pass(network):
    """Two beams a sequence follow different targets, and swap places at every step."""
    targets = np.random.default_rng(0).integers(CONTROL_SYMBOLS, SYMBOLS, (len(SOURCES), 2, 6))
    twice = [source for source in SOURCES for _ in range(2)]
    expected = torch.stack(full_pass(network, twice, list(targets.reshape(-1, 6)))).unflatten(0, (-1, 2))
    inputs = np.concatenate([np.full((len(SOURCES), 2, 1), START), targets], 2)
    stepper, everyone = NetworkStepper(network, tokens(SOURCES)), np.arange(len(SOURCES))
    stepper.select(everyone, np.zeros((len(SOURCES), 2), np.int64))
    for position in range(6):
        order = [position % 2, 1 - position % 2]
        log_probs = stepper.step(inputs[:, order, position], position)
        assert_close(torch.from_numpy(log_probs), expected[:, order, position])
        stepper.select(everyone, np.tile([1, 0], (len(SOURCES), 1)))


@torch.no_grad()
def test_context_and_state_have_the_promised_axes(network):
    context, state = network.decoder.prepare(network.encode(tokens(SOURCES)))
    context_axes, state_axes = set(), set()
    map_tree(lambda leaf: context_axes.add(len(leaf)), context)
    map_tree(lambda leaf: state_axes.add(leaf.shape[:2]), state)
    assert context_axes <= {len(SOURCES)}
    assert state_axes == {(len(SOURCES), 1)}


def test_no_leak_from_the_future(network):
    (one,), (other,) = (full_pass(network, SOURCES[:1], [[4, 5, last, last, 2]]) for last in (4, 6))
    assert_close(one[:3], other[:3])
    assert not torch.allclose(one[3], other[3], atol=1e-5)


def test_no_leak_from_padding_or_the_batch(network):
    together = full_pass(network, SOURCES, TARGETS)
    for source, target, in_batch in zip(SOURCES, TARGETS, together, strict=True):
        assert_close(full_pass(network, [source], [target])[0], in_batch)


def test_no_gradient_reaches_the_future_or_other_sequences_in_training(network):
    source, target = tokens(SOURCES), tokens(TARGETS)
    source_vectors, target_vectors = (
        torch.randn(len(side.ids), 16, requires_grad=True) for side in (source, target)
    )
    network.train()
    try:
        outputs = network.decoder(
            target_vectors, target.layout, network.encoder(source_vectors, source.layout)
        )
    finally:
        network.eval()
    row = target.layout.offsets[3] + 2  # the third token of the last target
    grads = torch.autograd.grad(outputs[row] @ torch.randn(16), [source_vectors, target_vectors])
    source_rows, target_rows = (grad.any(1).nonzero()[:, 0].tolist() for grad in grads)
    assert source_rows == list(range(source.layout.offsets[3], source.layout.tokens))
    assert target_rows == [row - 2, row - 1, row]


def test_gradients_equal_finite_differences(network):
    """Along one random direction through all weights, which checks every hand-written backward pass."""
    source, target = tokens(SOURCES), tokens(TARGETS)
    weights = dict(network.named_parameters())
    grads = torch.autograd.grad(network.loss(source, target, 0.1), list(weights.values()))
    torch.manual_seed(1)
    directions = [torch.randn_like(weight, dtype=torch.float64) for weight in weights.values()]

    @torch.no_grad()
    def loss_at(distance):
        pairs = zip(weights.items(), directions, strict=True)
        moved = {name: weight.double() + distance * direction for (name, weight), direction in pairs}
        logits = (
            torch.func.functional_call(network, moved, (source, target)) @ moved["output_embedding.weight"].T
        )
        return torch.nn.functional.cross_entropy(
            logits, target.ids, reduction="sum", label_smoothing=0.1
        ).item()

    slope = sum((grad * direction).sum().item() for grad, direction in zip(grads, directions, strict=True))
    assert slope == pytest.approx((loss_at(1e-8) - loss_at(-1e-8)) / 2e-8, rel=1e-3, abs=1e-3)


def test_beam_one_equals_greedy(network):
    limit = 4
    for source, (found,) in zip(SOURCES, search(network, SOURCES, limit, beam=1, penalty=1.0), strict=True):
        output = []
        while len(output) < limit:
            log_probs = full_pass(network, [source], [[*output, END]])[0][-1]
            log_probs[[PAD, START, UNKNOWN] + [END] * (not output)] = -torch.inf
            if log_probs.argmax() == END:
                break
            output.append(int(log_probs.argmax()))
        assert found.tokens == output


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(network, penalty):
    words = range(CONTROL_SYMBOLS, SYMBOLS)
    outputs = [[*ids, END] for length in (1, 2, 3) for ids in itertools.product(words, repeat=length)]
    for source, found in zip(SOURCES[:2], search(network, SOURCES[:2], 3, 40, penalty, nbest=4), strict=True):
        passes = full_pass(network, [source] * len(outputs), outputs)
        scores = {
            tuple(ids[:-1]): log_probs[range(len(ids)), ids].sum().item() / len(ids) ** penalty
            for ids, log_probs in zip(outputs, passes, strict=True)
        }
        best = sorted(scores.values(), reverse=True)[:4]
        assert [hypothesis.score for hypothesis in found] == pytest.approx(best, abs=1e-4)
        assert [scores[tuple(hypothesis.tokens)] for hypothesis in found] == pytest.approx(best, abs=1e-4)


def layers_to_see_it_all(side, name):
    return 1 if stack_preset(side, name)["name"] in ("recurrent", "transformer") else 3


def copy_and_reverse_pairs(letters):
    """The first symbol says which to do."""
    words = [word for length in (2, 3, 4) for word in itertools.product(letters, repeat=length)]
    pairs = [(" ".join([">", *word]), " ".join(word)) for word in words]
    pairs += [(" ".join(["<", *word]), " ".join(reversed(word))) for word in words]
    np.random.default_rng(0).shuffle(pairs)
    return pairs[100:], pairs[:100]


@pytest.mark.parametrize(
    ("encoder", "decoder"),
    dict.fromkeys(
        [*zip(PRESETS, PRESETS, strict=True), *round_robin(NAMED_ENCODERS, NAMED_DECODERS[::-1], 1)]
    ),
)
def test_it_learns_to_copy_and_reverse_and_survives_saving(encoder, decoder, tmp_path):
    # Without attention, or with only rotary positions to find its place by, a network learns far slower.
    is_slow = decoder in ("sutskever", "bytenet") or "transformer" in (encoder, decoder)
    letters, width, batch, steps = ("abcde", 48, 300, 200) if is_slow else ("abcd", 32, 250, 90)
    train, unseen = copy_and_reverse_pairs(letters)
    settings = {
        "model": {"width": width, "dropout": 0.0},
        "encoder.layers": layers_to_see_it_all("encoder", encoder),
        "decoder.layers": layers_to_see_it_all("decoder", decoder),
        "training": {"batch_tokens": batch, "learning_rate": 0.02, "validate_every": 1000, "sort_pool": 1},
    }
    model = seqsmith.train(
        "seq2seq",
        train,
        train[:5],
        out=tmp_path,
        encoder=encoder,
        decoder=decoder,
        steps=steps,
        settings=settings,
    )
    assert model.evaluate(unseen)["exact_match"] >= 90

    loaded = seqsmith.load(tmp_path)
    assert loaded.network is not model.network
    assert loaded.settings == model.settings
    assert loaded.score(unseen) == model.score(unseen)
    sources = [source for source, _ in unseen[:20]]
    assert loaded.predict(sources, details=True) == model.predict(sources, details=True)
