"""`train seq2seq --arch phrase` as users meet it."""

import gzip
import json
import logging
import math
import os
import random
import re
import time
from pathlib import Path

import pytest
import toy

import seqsmith
from seqsmith import InputError

NOUNS = {"Hund": "dog", "Katze": "cat", "Haus": "house", "Ball": "ball", "Garten": "garden", "Kind": "child"}
ADJECTIVES = {"rotes": "red", "kleines": "small", "altes": "old", "gutes": "good"}
VERBS = {"sieht": "sees", "sucht": "seeks", "mag": "likes"}


def sentences(count, seed):
    """The source has its adjectives after their nouns, so translating takes reordering."""
    draw, pairs = random.Random(seed), []

    def noun_phrase():
        noun, adjective = draw.choice(list(NOUNS)), draw.choice([None, *ADJECTIVES])
        article, translation = draw.choice([("das", "the"), ("ein", "one")])
        words = [article, noun, adjective], [translation, ADJECTIVES.get(adjective), NOUNS[noun]]
        return [" ".join(filter(None, side)) for side in words]

    for _ in range(count):
        subject, verb, thing, mark = noun_phrase(), draw.choice(list(VERBS)), noun_phrase(), draw.choice(".!")
        texts = f"{subject[0]} {verb} {thing[0]}{mark}", f"{subject[1]} {VERBS[verb]} {thing[1]}{mark}"
        pairs.append(tuple(text[0].upper() + text[1:] for text in texts))
    return pairs


TRAIN, VALID, TEST = sentences(300, 0), sentences(60, 1), sentences(30, 2)
SOURCES, TARGETS = map(list, zip(*TEST, strict=True))
QUICK = {"tuning.rounds": 2, "tuning.nbest": 20, "tuning.restarts": 2, "search.beam": 20}


def train(settings=None, pairs=TRAIN, valid=VALID, **options):
    settings = {"tuning.rounds": 0} | (settings or {})
    return seqsmith.train("seq2seq", pairs, valid, arch="phrase", settings=settings, **options)


def features_of(model):
    return model.predict(SOURCES[0], details=True)["features"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return seqsmith.load(train(QUICK | {"lm.classes": 4}, out=tmp_path_factory.mktemp("phrase")).folder)


def test_raw_text_goes_in_and_cased_text_comes_out(model):
    assert model.predict(SOURCES) == TARGETS
    assert model.evaluate(TEST)["bleu"] == pytest.approx(100)


def test_a_record_explains_its_score(model):
    weights = json.loads((model.folder / "features.json").read_text())
    record = json.loads(json.dumps(model.predict("Das Haus rotes mag ein Kind.", nbest=5, details=True)))
    assert record["output"] == record["nbest"][0]["output"] == "The red house likes one child."
    assert len({one["output"] for one in record["nbest"]}) == 5
    assert [one["score"] for one in record["nbest"]] == sorted(one["score"] for one in record["nbest"])[::-1]
    for one in record["nbest"]:
        assert one["score"] == pytest.approx(sum(weights[name] * one["features"][name] for name in weights))
        assert sorted(at for phrase in one["phrases"] for at in range(*phrase["span"])) == list(range(7))
        written = "".join(phrase["target"] for phrase in one["phrases"])
        assert written.replace(" ", "") == one["output"].lower().replace(" ", "")


@pytest.mark.parametrize("method", ["expected", "mert"])
def test_tuning_mends_bad_weights_whatever_the_threads(method):
    bad = {
        "tuning.method": method,
        "weights.words": 6.0,
        "weights.language_model": 0.0,
        "weights.distortion": -1.0,
    }
    assert train(bad).evaluate(TEST)["bleu"] < 70
    alone, shared = (train(bad | QUICK | {"tuning.rounds": 3}, threads=threads) for threads in (1, 3))
    assert alone.evaluate(TEST)["bleu"] > 90
    assert alone.predict(SOURCES, details=True) == shared.predict(SOURCES, details=True, batch_size=1)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Zoë sieht das Haus.", "Zoë sees the house."),
        ("Das Kind sieht ||| </s> 3.5!", "The child sees ||| </s> 3.5!"),
        ("Das Kind sieht das Gartenhaus.", "The child sees the garden house."),
        ("Das Kind kleiner sieht das HAUS.", "The small child sees the HOUSE."),
        (" ", ""),
    ],
)
def test_unknown_words_are_split_related_or_copied(model, source, target):
    assert model.predict([SOURCES[0], source, SOURCES[1]], distortion_limit=2, protect=False) == [
        TARGETS[0],
        target,
        TARGETS[1],
    ]


def test_a_very_long_text_is_trained_on_and_translated_whole():
    model = train(pairs=[*TRAIN, tuple(" ".join(side) for side in zip(*TRAIN[:40], strict=True))])
    record = model.predict(" ".join(SOURCES * 10), details=True, beam=5, split=False)
    assert max(phrase["span"][1] for phrase in record["phrases"]) > 2000
    written, expected = (
        re.findall(r"\w+", text.lower()) for text in (record["output"], " ".join(TARGETS * 10))
    )
    assert sorted(written) == sorted(expected)


def test_a_pair_too_long_to_align_is_left_out_and_named(caplog):
    long = ("Hund " * 20_000, "dog " * 20_000)
    assert train(pairs=[*TRAIN, long]).predict(SOURCES[0]) == TARGETS[0]
    assert "301: a side has over 1,024 words" in caplog.text
    with pytest.raises(InputError, match="2 of 12 examples would be lost"):
        train(pairs=[*TRAIN[:10], long, long])


def test_a_full_stop_inside_a_line_is_followed_by_a_space():
    model = train(pairs=[*TRAIN, ("Das Kind sieht U.S.A.", "The child sees U.S.A.")])
    line = "Das Kind sieht das Haus. Das Kind mag ein Hund."
    assert model.predict(line) == "The child sees the house. The child likes one dog."
    assert "house. " in model.predict(line, split=False)


@pytest.mark.parametrize(
    "settings",
    [{"source.subwords": 90, "target.subwords": 90}, {"source.stem": 3}, {"table.alignments": 5}],
    ids=["subwords", "stems", "alignments"],
)
def test_words_can_be_cut_and_aligned_in_other_ways(tmp_path, settings):
    model = seqsmith.load(train(settings | QUICK, out=tmp_path).folder)
    assert model.evaluate(TEST)["exact_match"] >= 90
    assert model.predict("Das Kind sieht Zoë.", protect=False) == "The child sees Zoë."
    assert "an old hut" in model.predict("Das Kind sieht ein Haus.", glossary={"ein Haus": "an old hut"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"glossary": {"Haus rotes": "barn", "Kind": "kid"}}, "The barn likes one kid."),
        ({"glossary": {"Kind": ["xyz", "dog"]}}, "The red house likes one dog."),
        ({"glossary": {"Das": "that"}}, "that red house likes one child."),
        ({"require": "child"}, "The red house likes one child."),
        ({"require": ["Kind", "a lot"]}, "The red house likes one Kind a lot."),
    ],
)
def test_a_required_phrase_takes_the_place_of_its_source(model, options, expected):
    assert model.predict(["", "Das Haus rotes mag ein Kind."], **options)[1] == expected


def test_a_dictionary_adds_words_and_is_part_of_the_run(tmp_path):
    path, out = tmp_path / "words.tsv", tmp_path / "model"
    path.write_text("Vogel\tbird\nNilpferd\triver horse\n")
    model = train({"dictionary": path}, out=out)
    assert model.predict("Das Vogel sieht ein Nilpferd.") == "The bird sees one river horse."
    assert model.settings["dictionary"] == "words.tsv"
    path.write_text("Vogel\tfowl\n")
    with pytest.raises(InputError, match="dictionary has changed"):
        train({"dictionary": path}, out=out)


def test_tokenised_text_comes_out_tokenised():
    def tokenised(pairs):
        return [tuple(f"{text[:-1].lower()} &quot; ||| {text[-1]}" for text in pair) for pair in pairs]

    model = train(pairs=tokenised(TRAIN), valid=tokenised(VALID))
    assert model.settings["target"]["tokenize"] is False
    assert model.evaluate(tokenised(TEST))["exact_match"] == 100


def test_twenty_examples_train_without_tuning(caplog):
    with caplog.at_level(logging.INFO, "seqsmith"):
        model = seqsmith.train("seq2seq", TRAIN[:20], arch="phrase")
    assert "too few to tune on" in caplog.text
    assert model.evaluate(TRAIN[:20])["exact_match"] >= 80


def test_a_spent_budget_leaves_a_usable_model(caplog):
    model = train(QUICK, time=1, started=time.monotonic() - 2)
    assert "not tuned" in caplog.text
    assert model.predict(SOURCES[0]) == TARGETS[0]


def test_the_noisy_channel_has_only_its_two_models():
    record = train({"noisy_channel": True}).predict(SOURCES[0], details=True)
    assert record["output"] == TARGETS[0]
    channel, jumps, prior = map(record["features"].pop, ("inverse_phrase", "distortion", "language_model"))
    assert not record["features"]
    assert math.exp(record["score"]) == pytest.approx(math.exp(channel) * 2**jumps * math.exp(prior))


def test_the_word_based_model_translates_word_by_word_and_drops_a_particle():
    pairs = [
        (source.replace(" sieht", " ja sieht") if n % 2 else source, target)
        for n, (source, target) in enumerate(TRAIN)
    ]
    record = train({"table.unit": "word"}, pairs).predict("Das Haus rotes ja sieht ein Kind.", details=True)
    assert record["output"] == "The red house sees one child."
    assert [phrase["span"][0] for phrase in record["phrases"] if phrase["target"]] == [0, 2, 1, 4, 5, 6, 7]
    assert all(phrase["span"][1] == phrase["span"][0] + 1 for phrase in record["phrases"])


@pytest.mark.parametrize("setting", ["monolingual", "lm.monolingual", "lm.arpa"])
def test_more_target_text_decides_between_translations(tmp_path, setting):
    pairs = TRAIN + [(source, target.replace("dog", "hound")) for source, target in TRAIN[:100]]
    path = tmp_path / "more.txt"
    path.write_text("".join(f"{target.replace('dog', 'hound')}\n\n" for _, target in TRAIN))
    if setting == "lm.arpa":
        lines = [f"{line[:-1].lower()} {line[-1]}" for line in path.read_text().splitlines() if line]
        seqsmith.train("lm", lines, lines[:5], arch="ngram").export("arpa", path, overwrite=True)
    assert train(pairs=pairs).predict("Das Kind mag ein Hund.") == "The child likes one dog."
    model = seqsmith.load(train({setting: path}, pairs, out=tmp_path / "model").folder)
    assert model.predict("Das Kind mag ein Hund.") == "The child likes one hound."
    path.write_text(path.read_text() + "\n")
    with pytest.raises(InputError, match=r"other data|has changed"):
        train({setting: path}, pairs, out=tmp_path / "model")


def test_exported_tables_give_the_same_model(tmp_path):
    original = train()
    original.export("moses", tmp_path)
    original.export("moses", tmp_path / "plain")
    assert gzip.decompress((tmp_path / "phrase-table.gz").read_bytes()) == (tmp_path / "plain").read_bytes()
    assert "\nHaus rotes ||| red house ||| " in (tmp_path / "plain").read_text()
    assert (tmp_path / "language-model.arpa.gz").exists()
    copy = train(
        {"table.moses": tmp_path / "plain", "table.moses_reordering": tmp_path / "reordering-table.gz"}
    )
    assert features_of(copy) == pytest.approx(features_of(original), abs=1e-4)
    assert "swap_before" not in features_of(train({"table.moses": tmp_path / "plain"}))


def test_the_saved_settings_train_the_same_model(model):
    again = seqsmith.train("seq2seq", TRAIN, VALID, config=model.folder / "settings.toml")
    assert again.predict(SOURCES, details=True) == model.predict(SOURCES, details=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training.epochs": 3}, "--epochs does not apply"),
        ({"weights.word": 1}, "Did you mean 'words'"),
        ({"weights.arpa_model": 1}, "no such feature"),
        ({"table.moses_reordering": "file"}, "needs table.moses"),
        ({"table.moses": "absent"}, "absent: no such file"),
        ({"lm.monolingual": "-"}, "must be a regular file"),
        ({"lm.monolingual": os.devnull}, "must be a regular file"),
        ({"source.stem": 4, "source.subwords": 50}, "Leave one out"),
        ({"search.distortion_limit": 61}, "search.distortion_limit"),
    ],
)
def test_settings_that_do_not_apply_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train(settings)


def test_uses_that_do_not_apply_are_refused(model, tmp_path):
    for use, message in [
        (lambda: model.predict(SOURCES, top_k=5), "top_k applies to neural models"),
        (lambda: model.evaluate(TEST, ban=["dog"]), "ban applies to neural models"),
        (lambda: model.predict(SOURCES, beam=0), "beam"),
        (lambda: model.score(TEST), "cannot score"),
        (lambda: model.export("arpa", tmp_path / "file"), "Choose moses"),
        (lambda: model.export("moses", tmp_path / "absent" / "file"), "cannot be written"),
        (lambda: seqsmith.ensemble([model, model]).score(TEST), "needs a network"),
    ]:
        with pytest.raises(InputError, match=message):
            use()


def test_a_damaged_model_is_reported(tmp_path):
    folder = toy.forget_checksums(train(out=tmp_path).folder)
    stored = json.loads((folder / "target.words.json").read_text())
    (folder / "target.words.json").write_text(json.dumps(stored | {"words": stored["words"][:3]}))
    with pytest.raises(InputError, match="damaged"):
        seqsmith.load(folder)


def test_a_stored_model_gives_its_recorded_results():
    folder = Path(__file__).parents[2] / "stored" / "phrase_models" / "1-phrase"
    model = seqsmith.load(folder)
    for recorded in json.loads((folder / "expected.json").read_text(encoding="utf-8")):
        record = model.predict(recorded["input"], details=True)
        assert record["output"] == recorded["output"]
        assert record["score"] == pytest.approx(recorded["score"], abs=1e-3)


def test_a_little_of_multi30k_translates(public_data):
    raw = public_data / "multi30k" / "raw"
    sides = [
        gzip.decompress((raw / f"train.{name}.gz").read_bytes()).decode().split("\n") for name in ("de", "en")
    ]
    pairs = list(zip(*sides, strict=True))
    assert train(pairs=pairs[:3000], valid=pairs[3000:3010]).evaluate(pairs[4000:4200])["bleu"] > 25


def test_closing_marks_stay_last_even_if_the_weights_reward_jumps():
    model = train({"weights.distortion": -20})
    outputs = model.predict([*SOURCES, 'Das Hund sieht ein Ball?"'])
    assert [output[-1] for output in outputs[:-1]] == [source[-1] for source in SOURCES]
    assert outputs[-1].endswith('?"') and not set(outputs) & set(TARGETS)
