"""`train seq2seq --arch auto`: what it trains, what it keeps, and what a combination can do."""

import json
import logging
import random
import shutil
from types import SimpleNamespace

import pytest
import torch
import toy
import toy_translation
from safetensors.numpy import load_file

import seqsmith
from seqsmith import InputError
from seqsmith.core.settings import merge
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.seq2seq.auto import selection
from seqsmith.tasks.seq2seq.auto.plan import Plan
from seqsmith.tasks.seq2seq.auto.predictor import Combination
from seqsmith.tasks.seq2seq.auto.settings import AutoSettings, Vote
from seqsmith.tasks.seq2seq.neural import NeuralSeq2Seq
from seqsmith.tasks.seq2seq.text.profile import Profile

TRAIN, VALID = toy_translation.pairs(250), toy_translation.pairs(30, seed=1)
SOURCES, TARGETS = map(list, zip(*VALID, strict=True))
SYSTEMS = ["words", "subwords", "stems", "stems-to-subwords"]
TEXTS = [" ".join(f"w{n}" for n in random.Random(seed).sample(range(10**5), 12)) for seed in range(60)]


@pytest.fixture(scope="module", autouse=True)
def tiny_networks():
    """The network member takes a few steps, whatever time it is given."""
    fit = NeuralSeq2Seq.fit

    def briefly(self, train, valid, request, run):
        tiny = toy.TINY | {"model.width": 16, "training.steps": 6, "training.validate_every": 3}
        return fit(self, train, valid, merge(tiny, request), run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NeuralSeq2Seq, "fit", briefly)
        yield


def train(out, weights=None, **options):
    """With `weights`, the vote is settled in advance."""
    scores = {name: {"chrf": 50.0, "bleu": 20.0} for name in ("network", "auto")}
    with pytest.MonkeyPatch.context() as patch:
        if weights:
            patch.setattr(selection.Selection, "choose", lambda *_: Vote(weights=weights, scores=scores))
        return seqsmith.train("seq2seq", TRAIN, VALID, out=out, **{"time": "1h"} | options)


def members_of(folder):
    return sorted(path.name for path in (folder / "members").iterdir())


def manifest_of(folder):
    return json.loads((folder / "model.json").read_text())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    weights = {"words": 0.5, "stems": 0.4, "network": 0.1}
    return seqsmith.load(train(tmp_path_factory.mktemp("auto"), weights).folder)


def test_an_interrupted_run_resumes_and_keeps_only_what_helps(tmp_path, caplog):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, on_progress=interrupt)
    assert seqsmith.load(tmp_path).predict(SOURCES) == TARGETS
    with caplog.at_level(logging.INFO, "seqsmith"):
        caplog.clear()
        model = train(tmp_path)
    assert "Resuming" in caplog.text
    assert "building the" not in caplog.text
    manifest = manifest_of(tmp_path)
    assert set(manifest["tried"]) == {*SYSTEMS, "network", "auto"}
    assert all(name in caplog.text for name in manifest["tried"])
    assert (manifest["kept"], members_of(tmp_path)) == ({"words": 1.0}, ["network", "words"])
    assert manifest["validation"]["chrf"] == model.evaluate(VALID)["chrf"] == pytest.approx(100)
    assert "phrases" in model.predict(SOURCES[0], details=True)
    before = (tmp_path / "weights.safetensors").stat().st_mtime_ns
    assert train(tmp_path).predict(SOURCES) == TARGETS
    assert (tmp_path / "weights.safetensors").stat().st_mtime_ns == before
    train(tmp_path, steps=2, overwrite=True)
    assert not (tmp_path / "members").exists()


def test_a_network_that_wins_alone_ends_as_an_ordinary_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("seqsmith.tasks.seq2seq.auto.plan._NETWORK_WORDS", 0)
    monkeypatch.setattr("seqsmith.tasks.seq2seq.auto.translation._standing", lambda *_: 1.2)
    with caplog.at_level(logging.INFO, "seqsmith"):
        trained = train(tmp_path, {"network": 1.0})
    assert caplog.text.count("building the") == 1
    loaded = seqsmith.load(tmp_path)
    assert loaded.settings["arch"] == "transformer"
    assert not (tmp_path / "members").exists()
    assert loaded.predict(SOURCES[:3]) == trained.predict(SOURCES[:3])
    assert len(toy.log(tmp_path, "valid")) == 2


@pytest.mark.parametrize("options", [{"steps": 2}, {"settings": {"model.dropout": 0.3}}, {"time": 19}])
def test_a_setting_of_a_network_or_a_short_budget_means_a_network(tmp_path, options):
    assert train(tmp_path, arch="auto", **options).settings["arch"] == "transformer"


def test_only_translation_is_for_phrase_systems():
    def plan(pairs, seconds=600):
        data = Dataset.of(source=[source for source, _ in pairs], targets=[[target] for _, target in pairs])
        return Plan.of(
            data,
            seconds,
            SimpleNamespace(threads=2, resuming=False, initial=None, device=torch.device("cpu")),
        )

    assert not plan(TRAIN).network_may_win
    assert plan(TRAIN * 200).network_may_win
    assert not plan(TRAIN * 200, 60).network_may_win
    assert plan([(" ".join(SOURCES), " ".join(TARGETS))] * 9000, None) is None
    assert plan(toy.TRAIN) is None
    assert plan([(" ".join([source] * 6), target) for source, target in TRAIN]) is None


@pytest.mark.parametrize(
    ("errors", "kept"),
    [
        ({"a": 0.2, "b": 0.2, "c": 0.2, "network": 0.9}, {"a", "b", "c"}),
        ({"a": 0.5, "b": 0.5, "network": 0.0}, {"network"}),
        ({"a": 0.2, "b": 0.2, "network": 0.25}, {"a", "b", "network"}),
        ({"a": 0.0, "b": 0.3, "network": 0.3}, {"a"}),
    ],
)
def test_members_are_kept_only_if_they_gain(monkeypatch, errors, kept):
    """Each member garbles its own random share of the words."""
    draw = random.Random(0)
    outputs = {
        name: [
            " ".join(name * 5 if draw.random() < rate else word for word in text.split()) for text in TEXTS
        ]
        for name, rate in errors.items()
    }
    vote = vote_among(monkeypatch, outputs)
    assert set(vote.weights) == kept
    assert vote.scores["auto"]["chrf"] >= max(vote.scores[name]["chrf"] for name in errors)


@pytest.mark.parametrize(("right", "kept"), [(21, "words"), (40, "stems")])
def test_the_first_system_gives_way_only_to_one_that_is_better_beyond_chance(monkeypatch, right, kept):
    words, stems = [*TEXTS[:20], *["no"] * 40], [*["no"] * (60 - right), *TEXTS[-right:]]
    monkeypatch.setattr(selection, "rank", lambda pools, _: [[("no", 0)] for _ in pools])  # no vote helps
    assert set(vote_among(monkeypatch, {"words": words, "stems": stems}).weights) == {kept}


def vote_among(monkeypatch, outputs):
    """The choice among members that write these outputs for TEXTS, which are their own references."""
    settings, parts = AutoSettings(), {}
    for name, own in outputs.items():
        parts[name] = Combination(settings, {}, Vote(weights={name: 1}), Profile())
        parts[name].best_outputs = lambda *_, own=own: own
    monkeypatch.setattr(Combination, "carries_stand_ins", False)
    monkeypatch.setattr(selection, "draw", lambda member, *_: [{text: 1.0} for text in member.best_outputs()])
    everyone = Combination(settings, parts, Vote(weights=dict.fromkeys(parts, 1)), Profile())
    valid = Dataset.of(source=TEXTS, targets=[[text] for text in TEXTS])
    return selection.Selection(everyone, valid, None).choose()


def test_a_combination_translates_each_input_the_same_in_any_company(model):
    assert members_of(model.folder) == ["network", "stems", "words"]
    assert model.predict([*SOURCES, ""]) == [*TARGETS, ""]
    assert model.predict("", details=True)["log_probability"] == 0
    record = model.predict(SOURCES[3], nbest=4, details=True)
    beside = model.predict(SOURCES[:5], nbest=4, details=True)[3]
    for one, other in zip(record["nbest"], beside["nbest"], strict=True):
        assert one == pytest.approx(other, abs=1e-3)
    (scored,) = model.score([VALID[3]])
    assert (record["log_probability"], record["capped"]) == (pytest.approx(scored["log_probability"]), False)
    assert record["output"] == TARGETS[3]
    assert len({one["output"] for one in record["nbest"]}) == 4
    assert [one["score"] for one in record["nbest"]] == sorted(one["score"] for one in record["nbest"])[::-1]
    assert model.predict("Ein <b>Fuchs</b> wartet mit 4721") == "A <b>fox</b> waits with 4721"


def test_a_combination_obeys_constraints(model):
    text = "Ein Hund rennt im Wald."
    assert model.predict(text, glossary={"Hund": "poodle"}) == "A poodle runs in forest."
    assert "quickly" in model.predict(text, require="quickly")
    assert all("dog" not in one.split() for one in model.predict(text, ban="dog", nbest=2))


def test_every_control_keeps_the_quality_of_the_whole(model):
    """The network has had six steps, and translates nothing by itself."""
    some, wanted = SOURCES[:4], TARGETS[:4]
    assert not set(seqsmith.load(model.folder / "members" / "network").predict(some)) & set(wanted)
    assert model.predict(some, prefix=[text.split()[0] for text in wanted]) == wanted
    assert model.predict(some, top_p=0.3, seed=1) == wanted
    assert len(set(model.predict(some[0], temperature=1.5, nbest=6, seed=1))) > 1
    assert model.predict("Ein Hund rennt im Wald.", prefix="The fox").endswith(" in forest.")
    lm = seqsmith.train("lm", TARGETS, TARGETS[:3], arch="ngram", settings={"text.like": model.folder})
    assert model.predict(some, lm=lm) == model.predict(some, lm=lm, rerank=3) == wanted
    assert model.predict(some[0], min_length=1, details=True)["utility"] > 80
    assert isinstance(model.network, torch.nn.Module)


def test_a_score_is_that_of_the_whole(model):
    right, wrong = model.score([VALID[0], (SOURCES[0], TARGETS[1])])
    assert right["log_probability"] == pytest.approx(sum(right["token_log_probabilities"]))
    assert right["log_probability"] > max(wrong["log_probability"], right["network_log_probability"]) + 5
    found = model.predict(SOURCES[0], min_length=1, details=True)
    assert found["log_probability"] == pytest.approx(right["log_probability"], abs=1e-3)


def test_an_export_keeps_every_member_or_is_refused(model, tmp_path):
    for _ in range(2):
        model.export("engine", tmp_path / "whole", int8=True, overwrite=True)
    assert members_of(tmp_path / "whole") == members_of(model.folder)
    assert seqsmith.load(tmp_path / "whole", threads=1).predict(SOURCES) == TARGETS
    with pytest.raises(InputError, match="exported already"):
        seqsmith.load(tmp_path / "whole").export("engine", tmp_path / "again")
    for format in ("onnx", "ctranslate2"):
        with pytest.raises(InputError, match=r"cannot hold all.*--member network \(validation.*--teacher"):
            model.export(format, tmp_path / "refused", int8=True)
    with pytest.raises(InputError, match="Choose among words, stems, network"):
        model.export("engine", tmp_path / "refused", member="net")
    assert not (tmp_path / "refused").exists()
    model.export("engine", tmp_path / "alone", member="network")
    assert seqsmith.load(tmp_path / "alone").settings["arch"] == "transformer"


def test_init_continues_every_member(model, tmp_path):
    new = [(source.replace("Hund", "Igel"), target.replace("dog", "hedgehog")) for source, target in TRAIN]
    new = [pair for pair in new if "Igel" in pair[0] and "Wald" not in pair[0]]
    seqsmith.train("seq2seq", new[1:], VALID[:5], init=model.folder, steps=1, out=tmp_path)
    tuned = seqsmith.load(tmp_path)
    assert manifest_of(tmp_path)["kept"] == manifest_of(model.folder)["kept"]
    assert tuned.predict([*SOURCES, "Ein Igel rennt im Wald."]) == [*TARGETS, "A hedgehog runs in forest."]
    with pytest.raises(InputError, match=r"is a combination\. Leave --arch out"):
        seqsmith.train("seq2seq", new, init=model.folder, arch="transformer")


def test_pairs_that_were_held_out_return_to_the_phrase_systems(tmp_path, monkeypatch):
    monkeypatch.setattr("seqsmith.tasks.seq2seq.auto.translation.further_systems", lambda _: {})
    trained = seqsmith.train("seq2seq", TRAIN, out=tmp_path, time="1h")
    for model in (trained, seqsmith.load(tmp_path)):
        assert model.evaluate(TRAIN[::2])["seen_share"] == 100
    counts = load_file(tmp_path / "members" / "words" / "weights.safetensors")
    assert next(one for name, one in counts.items() if name.startswith("source.counts")).sum() == sum(
        len(source.split()) + 1 for source, _ in TRAIN
    )


def test_a_combination_is_inspected_joins_ensembles_and_teaches(model):
    views = seqsmith.inspect(model, SOURCES[0]).data
    assert {"members", "phrases", "tokens"} <= views.keys()
    both = seqsmith.ensemble([model, model.folder / "members" / "network"], [9, 1])
    assert both.predict(SOURCES[:4]) == TARGETS[:4]
    student = seqsmith.train("seq2seq", TRAIN[:30], VALID, teacher=model, steps=1)
    assert student.settings["search"]["beam"] == 1


def test_a_damaged_member_is_named(model, tmp_path):
    folder = shutil.copytree(model.folder, tmp_path / "copy")
    (folder / "members" / "stems" / "features.json").write_text("{}")
    with pytest.raises(InputError, match=r"stems.features\.json"):
        seqsmith.load(folder)


def test_a_network_learns_from_a_dictionary_and_back_translations(tmp_path, monkeypatch):
    learned, objective = [], NeuralSeq2Seq.objective

    def recording(self, predictor, train, valid):
        learned.extend(zip(train["source"], train["targets"], strict=True))
        return objective(self, predictor, train, valid)

    monkeypatch.setattr(NeuralSeq2Seq, "objective", recording)
    words, text = toy.write_lines(tmp_path / "words.tsv", ["Igel\thedgehog"]), tmp_path / "more.txt"
    toy.write_lines(text, [TARGETS[0], ""])
    train(None, steps=1, dictionary=words, monolingual=text)
    assert learned[-2:] == [("Igel", ["hedgehog"]), (SOURCES[0], [TARGETS[0]])]
    with pytest.raises(InputError, match="only to translate sentences"):
        toy.train(None, monolingual=text, steps=1)
