"""Words with tags: made-up stems, edits, and the vote of several networks."""

import json
import random
import unicodedata

import pytest

import seqsmith
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.seq2seq.auto import inflection as contest
from seqsmith.tasks.seq2seq.edits import DELETE, KEEP, EditEncoding, edit_tokenizer
from seqsmith.tasks.seq2seq.inflection import with_made_up_stems
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

TAGS = [f"V;{polarity};{number}" for polarity in ("POS", "NEG") for number in ("SG", "PL")]


def inflect(lemma, tags):
    """Suffixes with vowel harmony."""
    stem, vowel = lemma[:-3], lemma[-2]
    return f"{stem}{f'n{vowel}z' * ('NEG' in tags)}d{vowel}{f'l{vowel}r' * ('PL' in tags)}"


def paradigms(count, seed=0):
    draw, rows = random.Random(seed), []
    for _ in range(count):
        vowels, tags = draw.choice(["aou", "eiü"]), draw.choice(TAGS)
        stem = "".join(draw.choice("bcfghjpstvy") + draw.choice(vowels) for _ in range(draw.randint(2, 4)))
        lemma = f"{stem}m{vowels[0]}k"
        rows.append((lemma, inflect(lemma, tags), tags))
    return rows


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "forms.train"
    path.write_text("".join("\t".join(row) + "\n" for row in paradigms(200)), "utf-8")
    return path


def test_made_up_stems_inflect_as_real_ones():
    lemmas, forms, tags = zip(*paradigms(100), strict=True)
    sources, targets = list(map("\t".join, zip(lemmas, tags, strict=True))), [[form] for form in forms]
    made = with_made_up_stems(Dataset.of(source=sources, targets=targets), seed=1)
    assert len({source for source, _ in made} - set(sources)) > 400
    assert all(inflect(*source.split("\t")) == form for source, form in made)
    assert with_made_up_stems(Dataset.of(source=lemmas, targets=targets), seed=1) == []


def test_a_network_reads_tags_whole_and_copies_letters(table, tmp_path):
    columns = {"data.source_column": ["1", "3"], "data.target_column": "2", "model.width": 16}
    seqsmith.train("seq2seq", table, out=tmp_path / "model", steps=1, settings=columns)
    model = seqsmith.load(tmp_path / "model")
    assert model.settings["model"]["copy_source"]
    assert list(model.settings["source"]["columns"]) == ["text", ";"]
    lemma, _, tags = paradigms(1)[0]
    assert model.predict(table, details=True, beam=1, max_length=2)[0]["input"] == f"{lemma}\t{tags}"


def as_pairs(rows):
    return [(f"{lemma}\t{tags}", form) for lemma, form, tags in rows]


def test_edits_turn_each_word_into_its_form():
    pairs = [
        *as_pairs(paradigms(40)),
        ("가다\tV;POS;SG", "갔다"),
        ("\tV;POS;SG", "x"),
        ("a b\tV;NEG;SG", "b  a"),
    ]
    sources, forms = zip(*pairs, strict=True)
    source = Tokenizer.learn(
        sources, TokenizerSettings(tokens="character", decompose=True, columns=("text", ";"))
    )
    encoding = EditEncoding(source, edit_tokenizer(source, forms), 100)
    edits = encoding.targets(Dataset.of(source=sources, targets=[[form] for form in forms]))
    assert [encoding.text(edits[row], text) for row, text in enumerate(sources)] == list(forms)
    stem = len(unicodedata.normalize("NFD", paradigms(1)[0][0][:-3]))
    assert edits[0][: stem + 3] == [KEEP] * stem + [DELETE] * 3
    assert encoding.text([KEEP, DELETE, KEEP, KEEP], "ßxq\tV") == "ßq"


def test_transducers_and_copying_networks_vote_by_default(tmp_path, monkeypatch):
    recipe = {
        "training.steps": 60,
        "training.batch_tokens": 200,
        "training.validate_every": 60,
        "model.width": 32,
    }
    monkeypatch.setattr(contest, "_RECIPE", recipe | {"encoder.layers": 1, "decoder.layers": 1})
    monkeypatch.setattr(contest, "_MEMBERS", ["edits", "network"])
    train, valid, out = as_pairs(paradigms(100)), as_pairs(paradigms(20, seed=1)), tmp_path / "model"
    sources, forms = map(list, zip(*valid, strict=True))

    def interrupt(_):
        if (out / "members" / "network").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        seqsmith.train("seq2seq", train, valid, out=out, on_progress=interrupt)
    transducer = seqsmith.load(out / "members" / "edits")
    assert seqsmith.load(out).predict(sources) == transducer.predict(sources)
    assert transducer.evaluate(valid)["exact_match"] >= 50
    with pytest.raises(seqsmith.InputError, match="prefix needs a network that writes letters"):
        transducer.predict(sources, prefix="a")

    seqsmith.train("seq2seq", train, valid, out=out)
    model, facts = seqsmith.load(out), json.loads((out / "model.json").read_text())
    assert facts["kept"] == {"edits": 0.5, "network": 0.5}
    assert model.evaluate(valid)["exact_match"] == facts["validation"]["exact_match"] >= 50
    outputs = model.predict(sources)
    assert model.predict(sources[0], prefix=forms[0][:2]) == outputs[0]
    assert model.score(valid[:1])[0]["log_probability"] < 0
    assert "members" in seqsmith.inspect(model, sources[0]).data
    model.export("engine", tmp_path / "export")
    assert seqsmith.load(tmp_path / "export").predict(sources) == outputs
    tuned = seqsmith.train("seq2seq", train, valid, init=out, steps=1)
    assert tuned.evaluate(valid)["exact_match"] >= 50
