"""Normalising is internal: the text as the user wrote it stays within reach."""

import csv
import json
import random
import unicodedata
from itertools import pairwise

import pytest

from seqsmith.api.echo import with_originals
from seqsmith.data import large
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import clean, original_spans
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import given_lines
from seqsmith.data.pairs import PAIRS, SOURCES, grouped_by_source, one_target_each
from seqsmith.data.reader import read

# Marks that compose or reorder, Hangul letters, two-part vowels, and characters that NFC splits or replaces.
LETTERS = "aeo \u0301\u0323\u0308é\u1100\u1161\u11a8\u0b47\u0b3e\u0958\u0344\u212b\u037e\u0f73\uf900中😀"


def random_texts(seed, count, letters=LETTERS):
    rng = random.Random(seed)
    return ["".join(rng.choices(letters, k=rng.randrange(12))) for _ in range(count)]


def test_spans_of_the_normalised_text_are_found_in_the_original():
    rng = random.Random(1)
    for text in random_texts(0, 2000, LETTERS + "\r\r\n\n\ufeff"):
        normal = clean(text)
        cuts = sorted({0, len(normal), *(rng.randint(0, len(normal)) for _ in range(3))})
        spans = original_spans(text, pairwise(cuts))
        assert all(end <= start for (_, end), (start, _) in pairwise(spans))
        assert unicodedata.normalize("NFC", "".join(text[a:b] for a, b in spans)).replace("\r", "") == (
            normal.replace("\r", "")
        )


def test_a_span_leaves_out_what_normalising_dropped():
    text = "\ufeffJose\u0301\r\nin Ko\u0308ln\r\n"
    spans = original_spans(text, [(0, 4), (8, 12)])
    assert [text[start:end] for start, end in spans] == ["Jose\u0301", "Ko\u0308ln"]


def saved(kind, pairs, folder):
    if kind == "memory":
        return pairs
    paths = [folder / name for name in kind.split()]
    if len(paths) == 2:
        for path, texts in zip(paths, zip(*pairs, strict=True), strict=True):
            path.write_text("".join(f"{text}\r\n" for text in texts), "utf-8", newline="")
    elif kind.endswith("jsonl"):
        paths[0].write_text("\n".join(json.dumps({"source": one, "target": two}) for one, two in pairs))
    else:
        with paths[0].open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, "excel" if kind.endswith("csv") else "excel-tab").writerows(pairs)
    return paths


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("kind", ["memory", "a.de a.en", "a.jsonl", "a.csv", "a.tsv"])
def test_every_format_keeps_the_original_beside_the_normalised_text(kind, on_disk, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(large, "LARGE_BYTES", 1 if on_disk else 2**30)
    pairs = [
        (f"s{one}.", f"t{two}.") for one, two in zip(random_texts(2, 60), random_texts(3, 60), strict=True)
    ]
    data = large.read_training_pairs(saved(kind, pairs, tmp_path), ReadOptions())
    normal = read([tuple(map(clean, pair)) for pair in pairs], PAIRS)
    assert data.digest() == normal.digest()
    assert normal.original("source") is normal["source"]
    chosen = one_target_each(data.select([7, 3, 50]))
    written = zip(chosen.original("source"), chosen.original("targets"), strict=True)
    assert [(source, target) for source, (target,) in written] == [pairs[7], pairs[3], pairs[50]]


def test_originals_survive_joining_and_grouping():
    parts = [read([pair], PAIRS) for pair in [("e\u0301", "o\u0308"), ("é", "x")]]
    joined = Dataset.join(parts)
    assert (joined["source"], joined.original("source")) == (["é", "é"], ["e\u0301", "é"])
    grouped = grouped_by_source(joined)
    assert (grouped["targets"], grouped.original("targets")) == ([["ö", "x"]], [["o\u0308", "x"]])


def test_json_escapes_are_normalised_like_files(tmp_path):
    (tmp_path / "a.json").write_text(r'[{"text": "e\u0301\r\nb \ud83d"}]')
    data = read(tmp_path / "a.json", SOURCES)
    assert (data["source"], data.original("source")) == (["é\nb \ufffd"], ["e\u0301\r\nb \ufffd"])


def test_records_repeat_the_original_input():
    texts = random_texts(4, 200, LETTERS + "\r\n\ufeff")
    data = read(texts, SOURCES)
    records = with_originals([{"input": text, "output": text} for text in data["source"]], data)
    assert [record["input"] for record in records] == texts
    assert [record["output"] for record in records] == list(map(clean, texts))


def test_outputs_of_other_systems_stay_as_given(tmp_path):
    texts = random_texts(5, 50)
    (tmp_path / "out").write_text("".join(f"{text}\n" for text in texts), "utf-8")
    assert given_lines(tmp_path / "out", ReadOptions()) == given_lines(texts, ReadOptions()) == texts
