"""Words with tags: made-up stems, and the tokens of a network."""

import random

import pytest

import seqsmith
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.seq2seq.inflection import with_made_up_stems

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
