"""`export --format ctranslate2`."""

import json
import operator
from pathlib import Path

import ctranslate2
import pytest
import toy
from stacks import disturbed

import seqsmith

STORED = Path(__file__).parents[1] / "stored" / "models"
WORDS = {"source.tokens": "word", "target.tokens": "word"}
PAIRS = [("a b <s> c d e", "x </s> y z y x"), ("c", "z y"), ("b a", "y")]


def both(**settings):
    return {"encoder": settings, "decoder": settings}


@pytest.mark.parametrize("int8", [False, True])
def test_it_writes_what_the_model_does(toy_model, int8, tmp_path):
    """Products of int8 differ between processors, so the exported weights are run in float32."""
    model, words = seqsmith.load(toy_model), [word for word, _ in toy.VALID]
    model.export("ctranslate2", tmp_path, int8=int8)
    assert ctranslate2.Translator(str(tmp_path), intra_threads=1).compute_type.startswith("int8") == int8
    translator = ctranslate2.Translator(str(tmp_path), intra_threads=1, compute_type="float32")
    for beam in (1, 5):
        results = translator.translate_batch([list(word) for word in words], beam_size=beam)
        found = [" ".join(result.hypotheses[0]) for result in results]
        changed = sum(map(operator.ne, found, model.predict(words, beam=beam)))
        # Rounded weights may break a near tie, and its beam stops by another rule.
        assert changed <= (2 if int8 else beam > 1)
    with pytest.raises(seqsmith.InputError, match="is for CTranslate2"):
        seqsmith.load(tmp_path)


def test_int8_weights_change_the_probabilities_a_little(toy_model, tmp_path):
    sources, targets = [list(word) for word, _ in toy.VALID], [phones.split() for _, phones in toy.VALID]

    def log_probabilities(folder, int8):
        seqsmith.load(toy_model).export("ctranslate2", folder, int8=int8)
        translator = ctranslate2.Translator(str(folder), intra_threads=1, compute_type="float32")
        return [token for result in translator.score_batch(sources, targets) for token in result.log_probs]

    exact, rounded = log_probabilities(tmp_path / "exact", False), log_probabilities(tmp_path / "int8", True)
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.1, abs=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        both(norm="post", positions="sinusoidal", activation="gelu") | {"model.tie_output": False},
        both(positions="learned", learned_positions=3, activation="swiglu", bias=False),
        both(positions="none") | {"model.shared_vocabulary": True},
        {"encoder": {"width": 24, "heads": 3, "layers": 2, "norm": "post"}, "decoder.heads": 2},
    ],
    ids=str,
)
def test_every_kind_of_transformer_gives_the_same_probabilities(settings, tmp_path):
    model = toy.train(None, {"model.shared_vocabulary": False} | WORDS | settings, PAIRS, PAIRS, steps=1)
    disturbed(model.network).prior[[0, 1, 3]] = -1e4  # it is told never to write these
    model.export("ctranslate2", tmp_path)
    sides = ([text.split() for text in side] for side in zip(*PAIRS, strict=True))
    found = ctranslate2.Translator(str(tmp_path), intra_threads=1).score_batch(*sides)
    for theirs, ours in zip(found, model.score(PAIRS), strict=True):
        assert theirs.log_probs == pytest.approx(ours["token_log_probabilities"], abs=1e-3)


def test_a_language_model_gives_the_same_probabilities(tmp_path):
    lines, settings = [source for source, _ in PAIRS], {"model.width": 16, "text.tokens": "word"}
    model = seqsmith.train("lm", lines * 2, lines, arch="transformer", steps=1, settings=settings)
    disturbed(model.network)
    model.export("ctranslate2", tmp_path)
    names = json.loads((tmp_path / "config.json").read_text())
    pieces = [[names["bos_token"], *line.split(), names["eos_token"]] for line in lines]
    found = ctranslate2.Generator(str(tmp_path), intra_threads=1).score_batch(pieces)
    for theirs, ours in zip(found, model.score(lines), strict=True):
        assert theirs.log_probs == pytest.approx(ours["token_log_probabilities"], abs=1e-3)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: seqsmith.load(STORED / "1-convs2s"), "the encoder is convs2s"),
        (lambda: toy.train(None, steps=1, decoder="lstm"), "the decoder is recurrent"),
        (lambda: toy.train(None, {"model.copy_source": True}, steps=1), "cannot copy"),
        (
            lambda: toy.train(None, {"data.format": "trees"}, *[[("a", "(S (N a))")]] * 2, steps=1),
            "grammar of trees",
        ),
        (lambda: seqsmith.load(STORED / "1-tag"), "no head for the task tag"),
        (
            lambda: seqsmith.train(
                "lm", ["a b"], ["a"], arch="transformer", steps=1, settings={"model.tiers": [2]}
            ),
            "softmax in tiers",
        ),
    ],
)
def test_a_refusal_names_the_reason(make, reason, tmp_path):
    with pytest.raises(seqsmith.InputError, match=f"{reason}.*Export it as onnx"):
        make().export("ctranslate2", tmp_path / "out")
    assert not list(tmp_path.iterdir())
