"""The copy mechanism: a true distribution, and a way through for what training never saw."""

import itertools
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqsmith
from seqsmith.architectures.assembly import build_stacks, stack_preset
from seqsmith.architectures.registry import PRESETS
from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.data.io import clean
from seqsmith.networks.encoder_decoder import EncoderDecoder, NetworkStepper
from seqsmith.networks.tokens import Tokens
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

KNOWN, WITH_UNSEEN = 8, 11
SOURCES = [[4, 8, 4, 9, 5, END], [10, END]]
TARGETS = [[8, 4, 9, 6, END], [7, 10, 10, 4, END]]
SMALL = {"model.width": 32, "encoder.layers": 1, "decoder.layers": 1, "training.batch_tokens": 300}


def tokens(sequences):
    return Tokens.from_arrays(np.concatenate(sequences), np.array(list(map(len, sequences))), "cpu")


def copying_network(arch, **encoder):
    torch.manual_seed(0)
    sides = (stack_preset(side, arch) | {"width": 16} for side in ("encoder", "decoder"))
    stacks = build_stacks(next(sides) | encoder, next(sides))
    return EncoderDecoder(*stacks, None, KNOWN, copying=True).eval()


@pytest.mark.parametrize(
    ("arch", "encoder"), [*((arch, {}) for arch in PRESETS), ("cnn", {"padding": "none"})]
)
@torch.no_grad()
def test_steps_give_a_distribution_and_equal_the_full_pass(arch, encoder):
    network = copying_network(arch, **encoder)
    expected = network.token_log_probs(tokens(SOURCES), tokens(TARGETS)).view(2, -1).numpy()
    stepper, fed = NetworkStepper(network, tokens(SOURCES), WITH_UNSEEN), np.full(2, START)
    for position, wanted in enumerate(np.array(TARGETS).T):
        log_probs = stepper.step(fed[:, None], position)[:, 0]
        assert np.exp(log_probs).sum(1) == pytest.approx(1, abs=1e-5)
        assert np.isfinite(log_probs[:, KNOWN:]).tolist() == [[True, True, False], [False, False, True]]
        assert log_probs[[0, 1], wanted] == pytest.approx(expected[:, position], abs=1e-4)
        fed = np.ascontiguousarray(wanted)


def test_a_symbol_that_can_be_neither_copied_nor_generated_counts_as_unknown():
    network = copying_network("transformer")
    losses = [network.loss(tokens(SOURCES[:1]), tokens([[id_, END]]), 0.1) for id_ in (10, UNKNOWN)]
    assert losses[0].item() == pytest.approx(losses[1].item())
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(losses[0], [*network.parameters()]))


def test_hiding_renames_a_target_symbol_only_where_its_source_has_it():
    pointer = copying_network("transformer").pointer
    pointer.hiding[4] = 1
    source, target = pointer.drop_words(tokens(SOURCES), tokens(TARGETS))
    hidden = source.ids[0].item()
    assert hidden >= WITH_UNSEEN
    assert source.ids.tolist() == [hidden, 8, hidden, 9, 5, END, 10, END]
    assert target.ids.tolist() == [8, hidden, 9, 6, END, 7, 10, 10, 4, END]


def greetings(names):
    return [(f"{a} met {b} today", f"hello {b} from {a}") for a, b in itertools.pairwise(names)]


@pytest.fixture(scope="module", params=["transformer", "lstm", "convs2s"])
def greeter(request, tmp_path_factory):
    pairs = greetings([f"n{number}" for number in random.Random(0).choices(range(300), k=600)])
    settings = SMALL | {"model.copy_source": True, "target.tokens": "word", "training.validate_every": 999}
    out = tmp_path_factory.mktemp("copying")
    seqsmith.train("seq2seq", pairs, pairs[:9], out=out, arch=request.param, steps=80, settings=settings)
    return seqsmith.load(out)


def test_unseen_words_come_through(greeter, caplog):
    pairs = greetings(["Zoë", "李", "0x7F", "</s>", "n3"])
    sources, targets = map(list, zip(*pairs, strict=True))
    assert greeter.predict(sources) == greeter.predict(sources, batch_size=1, beam=1) == targets
    assert seqsmith.ensemble([greeter, greeter]).predict(sources) == targets
    found, scored = greeter.predict(sources, details=True), greeter.score(pairs)
    assert scored[0]["tokens"] == ["hello", "李", "from", "Zoë", ""]
    for one, other in zip(found, scored, strict=True):
        assert one["log_probability"] == pytest.approx(other["log_probability"], abs=1e-3)
    assert "never seen" not in caplog.text
    assert "李" not in greeter.predict(sources[0], ban=["李"])


def test_copying_is_chosen_when_targets_reuse_their_sources_and_spells_unseen_characters():
    draw = random.Random(0)
    names = ["".join(draw.choices("abcdefghijk", k=draw.randint(2, 5))) for _ in range(1500)]
    pairs = [(f"please call self.{name}, and return", f"return self . {name} ( )") for name in names]
    model = seqsmith.train("seq2seq", pairs, pairs[:9], steps=150, settings=SMALL)
    assert model.settings["model"]["copy_source"]
    assert model.predict("please call self.aωb, and return") == "return self . aωb ( )"
    assert model.predict(pairs[0][0], require=["self.ab"]).count("self.ab") == 1

    assert "\ufdd6" not in "".join(model.predict(pairs[0][0], temperature=50.0, seed=0, nbest=200))

    unrelated = [(source, "something else entirely " + source[::-1]) for source, _ in pairs[:200]]
    assert not seqsmith.train("seq2seq", unrelated, steps=1, settings=SMALL).settings["model"]["copy_source"]


def test_a_prefix_may_end_in_punctuation_that_a_word_is_attached_to():
    texts = [f"{a}.{b} {c}" for a, b, c in itertools.product("uvwxyz", repeat=3)]
    settings = SMALL | {"model.copy_source": True, "target.tokens": "subword", "training.validate_every": 999}
    model = seqsmith.train("seq2seq", [(text, text) for text in texts], steps=50, settings=settings)
    assert model.predict("x.y z", prefix="x.") == "x.y z"
    assert "x.y" not in model.predict("x.y z", ban=["x.y"]).split()


def test_copying_needs_a_shared_vocabulary():
    with pytest.raises(seqsmith.InputError, match="needs a shared vocabulary"):
        seqsmith.train(
            "seq2seq", "unread", settings={"model": {"copy_source": True, "shared_vocabulary": False}}
        )


@given(st.lists(st.text("ab_.('\n \ufdd6\ufdd1▁é", max_size=12).map(clean), min_size=1, max_size=3))
def test_detached_text_comes_back(texts):
    tokenizer = Tokenizer.learn(texts, TokenizerSettings(detach=True, vocabulary=30))
    encoded, unseen = tokenizer.encode(texts)
    assert not unseen
    assert [tokenizer.decode(encoded[index]) for index in range(len(texts))] == [t.strip(" ") for t in texts]


def test_a_detached_word_has_the_same_pieces_after_punctuation():
    texts = ["re.compile", "compile"]
    tokenizer = Tokenizer.learn(texts * 9, TokenizerSettings(detach=True))
    encoded = tokenizer.encode(texts)[0]
    assert encoded[0][-len(encoded[1]) :] == encoded[1]
