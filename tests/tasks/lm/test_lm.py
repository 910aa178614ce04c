"""The `lm` task on text, as a user meets it."""

import itertools
import json
import logging
import math
import random

import numpy as np
import pytest
import toy
from toy import write_lines

import seqsmith
from seqsmith.training.optimizer import Optimizer

SOUNDS = {"dog": "barks", "cat": "purrs", "cow": "moos", "owl": "hoots"}
QUICK = {
    "model.width": 32,
    "model.dropout": 0.0,
    "training.batch_tokens": 200,
    "training.validate_every": 999,
}


def sentences(count, seed=0):
    """Each holds one free choice among four."""
    return [
        f"the {animal} often {SOUNDS[animal]}"
        for animal in random.Random(seed).choices(list(SOUNDS), k=count)
    ]


def story(count, seed=0):
    """Every second line follows from the one before."""
    animals = random.Random(seed).choices(list(SOUNDS), k=count)
    return [line for animal in animals for line in (f"a {animal}", f"it {SOUNDS[animal]}")]


def train(text, settings=(), steps=60, **options):
    return seqsmith.train("lm", text, text[:40], steps=steps, settings=QUICK | dict(settings), **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(sentences(300), out=tmp_path_factory.mktemp("lm"))


@pytest.fixture(scope="module")
def ngram(tmp_path_factory):
    return seqsmith.train("lm", sentences(300), arch="ngram", out=tmp_path_factory.mktemp("ngram"))


@pytest.fixture(params=["model", "ngram"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("arch", ["gru", "rnn", "transformer", "tcn", "convs2s", "bytenet", "feedforward"])
def test_every_family_gets_close_to_the_true_perplexity(arch):
    perplexity = train(sentences(300), arch=arch).evaluate(sentences(200, 1))["perplexity"]
    assert perplexity == pytest.approx(4 ** (1 / 5), rel=0.04)


def test_evaluate_follows_from_score_and_names_its_unit(either):
    text = [*sentences(3), "", "the <unk> often barks"]
    records, scores = either.score(text), either.evaluate(text)
    nats = -sum(record["log_probability"] for record in records)
    assert records[-1]["tokens"] == ["the", None, "often", "barks", ""]
    assert (scores["tokens"], scores["unit"], scores["unknown_rate"]) == (21, "word", pytest.approx(100 / 21))
    assert (scores["nll"], scores["perplexity"]) == pytest.approx((nats / 21, math.exp(nats / 21)))
    assert scores["bits_per_character"] == pytest.approx(nats / math.log(2) / (len("\n".join(text)) + 1))
    assert "unit:word" in scores["signatures"]["perplexity"]
    assert "unknown:4.76%" in scores["signatures"]["perplexity"]


def test_the_same_sentence_gets_the_same_score(either):
    first, _, again = either.score(["the cat often purrs", "the dog", "the cat often purrs"])
    assert first["log_probability"] == pytest.approx(again["log_probability"], abs=1e-5)
    with pytest.raises(seqsmith.InputError, match="cannot read a stream"):
        either.score(["the dog"], stream=True)


def test_predict_continues_each_prompt(either):
    prompts = ["the owl", "", "the cow often", "the dog"]
    for batch_size in (1, 64):
        assert either.predict(prompts, batch_size=batch_size) == ["often hoots", "", "moos", "often barks"]
    assert set(either.predict("the", nbest=4)) == {text[4:] for text in sentences(50)}
    found, (whole,) = either.predict("the owl", details=True), either.score(["the owl often hoots"])
    assert found["log_probability"] == pytest.approx(sum(whole["token_log_probabilities"][2:]), abs=1e-4)


def test_generate_draws_by_the_models_probabilities(either):
    text = either.generate(lines=200, seed=1)
    counts = [text.splitlines().count(line) for line in set(sentences(50))]
    assert min(counts) > 25
    assert sum(counts) > 190
    assert (
        text
        == "".join(either.generate(lines=200, seed=1, streaming=True))
        != either.generate(lines=200, seed=2)
    )
    assert list(either.generate("the cat", temperature=0, streaming=True)) == [
        "the cat",
        " often",
        " purrs",
        "\n",
    ]
    assert either.generate("the cat ", top_k=1, max_length=1) == "the cat often\n"


@pytest.mark.parametrize("arch", ["lstm", "transformer"])
def test_a_stream_remembers_the_line_before(arch):
    stream = train(story(300), {"mode": "stream", "model.window": 12}, steps=160, arch=arch)
    assert stream.evaluate(story(100, 1))["perplexity"] == pytest.approx(4 ** (1 / 6), rel=0.05)
    assert stream.evaluate(story(100, 1), stream=False)["perplexity"] > 4 ** (2 / 6)
    written = stream.generate("a owl\n", lines=21, top_p=0.7, seed=0).splitlines()
    assert written[:2] == ["a owl", "it hoots"]
    assert len(written) == 22
    assert [line[3:] for line in written[1::2]] == [SOUNDS[line[2:]] for line in written[::2]]


@pytest.mark.parametrize("tokens", ["character", "byte", "subword"])
def test_text_comes_back_as_it_was_written(tokens):
    line = "né ▁ </s> <unk>\tあ" if tokens == "subword" else "  né ▁ </s>\tあ "
    learned = train([line] * 50, {"text.tokens": tokens}, steps=40)
    assert learned.generate(temperature=0) == f"{line}\n"
    assert learned.predict(line[: line.index(" ▁")]) == line[line.index("▁") - (tokens != "subword") :]
    scores = learned.evaluate([line])
    words = len([word for word in line.split(" ") if word]) + 1
    assert scores["word_perplexity"] == pytest.approx(scores["perplexity"] ** (scores["tokens"] / words))


def test_punctuation_or_an_unspaced_word_may_follow_a_prompt():
    lines = ["well, then", "他在家, then", "well, then", "unhappy", "un moment"] * 9
    counted = seqsmith.train(
        "lm", lines, arch="ngram", settings={"text.tokens": "subword", "text.vocabulary": 20}
    )
    assert counted.predict(["well", "他在", "un"]) == [", then", "家, then", "moment"]
    assert counted.generate("well", temperature=0) == "well, then\n"


def test_subwords_are_learned_from_all_of_a_long_line():
    line = "aa bb " * 1000 + "zebra " * 1000
    counted = seqsmith.train("lm", [line], [line], arch="ngram", settings={"text.tokens": "subword"})
    assert counted.score(["zebra"])[0]["tokens"] == ["▁zebra", ""]


def test_an_open_vocabulary_learns_how_often_words_are_new(caplog):
    caplog.set_level(logging.INFO)
    text = [f"call {'home' if number % 2 else number}" for number in range(300)]
    (record,) = train(text, {"text.tokens": "word"}).score(["call Zed"])
    assert math.exp(record["log_probability"]) == pytest.approx(0.5, abs=0.08)
    assert "17% of the training tokens count as unknown" in caplog.text


@pytest.mark.parametrize("mode", ["sentence", "stream"])
@pytest.mark.parametrize(
    "text", [[f"line {n}" for n in range(20)], ["ab cd " * 700]], ids=["few", "one-long"]
)
def test_odd_shapes_of_text_train_without_validation_data(mode, text):
    trained = seqsmith.train("lm", text, steps=2, settings={"mode": mode})
    assert math.isfinite(trained.evaluate(text)["perplexity"])


@pytest.mark.parametrize("mode", ["sentence", "stream"])
def test_a_resumed_run_equals_an_unbroken_one(mode, tmp_path, monkeypatch):
    settings = {"mode": mode, "model.window": 8, "model.dropout": 0.2, "training.validate_every": 2}
    unbroken = train(story(200), settings, steps=6)
    step, steps = Optimizer.step, itertools.count()

    def fail_at_the_fourth(*arguments, **named):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments, **named)

    monkeypatch.setattr(Optimizer, "step", fail_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        train(story(200), settings, steps=6, out=tmp_path)
    assert train(story(200), settings, steps=6, out=tmp_path).score(story(9)) == unbroken.score(story(9))
    assert next(steps) == 8


def test_fine_tuning_adds_words_and_keeps_what_was_learned(tmp_path):
    train(sentences(300), {"model.tiers": [4, 8]}, out=tmp_path)
    text = ["the bee often hums"] * 30 + sentences(90)
    tuned = seqsmith.train("lm", text, text, init=tmp_path, steps=60)
    assert tuned.predict(["the bee", "the owl"]) == ["often hums", "often hoots"]
    assert sorted(tuned.network.symbols.order.tolist()) == list(range(16))


def test_saved_settings_build_the_same_model(either, tmp_path):
    valid = None if either.settings["arch"] == "ngram" else sentences(40)
    again = seqsmith.train("lm", sentences(300), valid, config=either.folder / "settings.toml")
    assert again.score(sentences(5)) == either.score(sentences(5))


def test_embeddings_can_start_from_vectors(tmp_path):
    vectors = write_lines(tmp_path / "v.txt", ["dog 1 0", "cat 1 0", "cow -1 0", "owl -1 0"])
    started = train(sentences(99), {"model.vectors": vectors, "training.learning_rate": 1e-9}, steps=1)
    dog, cat, cow = (started._predictor.tokenizer.encode([word])[0][0][0] for word in ("dog", "cat", "cow"))
    first = started.network.symbols.embedding.weight.detach()[:, 0]
    assert first[dog] == pytest.approx(first[cat]) == pytest.approx(-first[cow])


def test_a_network_and_an_ngram_model_interpolate(model, ngram):
    each = [one.score(["the dog purrs"])[0]["token_log_probabilities"] for one in (model, ngram)]
    both = seqsmith.ensemble([model, ngram], [3, 1])
    mixed = both.score(["the dog purrs"])[0]["token_log_probabilities"]
    assert np.exp(mixed) == pytest.approx(np.dot([0.75, 0.25], np.exp(each)), rel=1e-4)
    assert both.predict("the cow") == "often moos"
    with pytest.raises(seqsmith.InputError, match=r"text\.like"):
        seqsmith.ensemble([model, seqsmith.train("lm", story(9), arch="ngram")])


def test_an_arpa_file_goes_out_and_comes_back(ngram, command, tmp_path):
    assert command("export", ngram.folder, "--format", "arpa", "--out", tmp_path / "m.arpa")[0] == 0
    assert (
        command("train", "lm", "--arch", "ngram", "--train", tmp_path / "m.arpa", "--out", tmp_path / "m")[0]
        == 0
    )
    text = ["the dog often purrs", "new words"]
    assert seqsmith.load(tmp_path / "m").evaluate(text)["nll"] == pytest.approx(
        ngram.evaluate(text)["nll"], abs=1e-4
    )


def test_the_commands(model, command, tmp_path):
    text = write_lines(tmp_path / "text", sentences(5))
    assert json.loads(command("evaluate", model.folder, text, "--json")[1]) == model.evaluate(sentences(5))
    assert command("score", model.folder, text)[1].startswith(
        f"{model.score(text)[0]['log_probability']:.4f}\t"
    )
    assert command("predict", model.folder, stdin=b"the cow\r\n\r\n")[1] == "often moos\n\n"
    assert command("generate", model.folder, "--seed", 3, "--lines", 4)[1] == model.generate(seed=3, lines=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "bahdanau"}, "a language model has none"),
        ({"arch": "lstm", "settings": {"decoder.attention": "dot"}}, "decoder.attention concerns a source"),
        ({"settings": {"model.tiers": [5, 5]}}, "ascending"),
        ({"settings": {"model.tiers": [500]}}, "below the vocabulary"),
        ({"settings": {"text.like": "nowhere"}}, "no such folder"),
        ({"encoder": "lstm"}, "unknown setting 'encoder'"),
        ({"arch": "ngram"}, "--steps does not apply"),
        ({"arch": "phrase"}, "serves only the task seq2seq"),
        ({"train": ["", " "]}, "there is no text"),
        ({"train": ["a b", 3]}, "item 2: it must be a text, not int"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(seqsmith.InputError, match=message):
        seqsmith.train("lm", **{"train": sentences(30), "valid": sentences(3), "steps": 1} | options)


def test_generate_refuses_before_it_writes(model, toy_model, command):
    for words in (
        [toy_model],
        [model.folder, "--prompt", "a\nb"],
        [model.folder, "--prompt", "a", "--top-p", 2],
    ):
        assert command("generate", *words)[:2] == (2, "")


@pytest.fixture(scope="module")
def spelling_lm(toy_model):
    """It shares the toy model's tokens, and has seen only A."""
    return seqsmith.train("lm", ["A A A"] * 50, arch="ngram", settings={"text.like": toy_model})


def test_fusion_adds_the_weighted_log_probability_at_each_step(toy_model, spelling_lm):
    translator = seqsmith.load(toy_model)
    for weight, wanted in ((0.01, "A B C"), (30, "A A A")):
        found = translator.predict("abc", lm=spelling_lm, lm_weight=weight, details=True)
        own, advised = translator.score([("abc", wanted)])[0], spelling_lm.score([wanted])[0]
        assert found["output"] == wanted
        assert found["log_probability"] == pytest.approx(
            own["log_probability"] + weight * advised["log_probability"], abs=1e-3
        )


def test_reranking_orders_the_beam_by_all_three_models(toy_model, tmp_path, command):
    forward = seqsmith.load(toy_model)
    reverse = toy.train(tmp_path, pairs=[pair[::-1] for pair in toy.TRAIN], valid=None, steps=20)
    lm = seqsmith.train("lm", ["A B B"] * 9, arch="ngram", settings={"text.tokens": "character"})
    plain = forward.predict("abc", nbest=6, length_penalty=0, details=True)["nbest"]
    expected = {
        one["output"]: one["score"]
        + 2 * lm.score([one["output"]])[0]["log_probability"]
        + 0.3 * reverse.score([(one["output"], "abc")])[0]["log_probability"]
        for one in plain
    }
    options = {"lm": lm, "lm_weight": 2, "reverse": tmp_path, "reverse_weight": 0.3, "length_penalty": 0}
    blank, found = forward.predict(["", "abc"], nbest=3, rerank=6, details=True, **options)
    assert blank["output"] == ""
    assert [one["output"] for one in found["nbest"]] == sorted(expected, key=expected.get, reverse=True)[:3]
    assert found["score"] == pytest.approx(max(expected.values()), abs=1e-3)
    assert (
        command("predict", toy_model, "--reverse", tmp_path, "--reverse-weight", 0.01, stdin=b"abc")[1]
        == "A B C\n"
    )


def test_idle_or_wrong_advice_is_refused(toy_model, spelling_lm):
    for options, message in (
        ({"lm_weight": 1}, "applies only with lm"),
        ({"lm": toy_model}, "must be a model of the task lm"),
        ({"lm": spelling_lm, "rerank": 8, "beam": 4}, r"rerank \(8\) cannot exceed"),
        ({"reverse": toy_model, "beam": 1}, "nothing to rerank"),
        ({"lm": spelling_lm, "rerank": 8, "mbr": 4}, "Use one of them"),
    ):
        with pytest.raises(seqsmith.InputError, match=message):
            seqsmith.load(toy_model).predict("abc", **options)
