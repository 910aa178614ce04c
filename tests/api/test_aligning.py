"""`seqsmith align` and `metric aer` as users meet them."""

import csv
import gzip
import inspect
import json
import random
import unicodedata
from pathlib import Path

import pytest
import toy
from safetensors.numpy import load_file, save_file

import seqsmith
from seqsmith import InputError
from seqsmith.data.io import read_lines

METHODS = ["joint", "hmm", "diagonal", "ibm2", "ibm1"]
NOUNS = {"Hund": "dog", "Katze": "cat", "Bär": "ursus", "Tür": "door", "Vogel": "bird", "Kind": "youth"}
ADJECTIVES = {"rot": "crimson", "klein": "small", "alt": "old", "groß": "big"}
VERBS = {"sieht": "views", "sucht": "wants", "mag": "likes"}
STORED = Path(__file__).parents[1] / "stored" / "aligners"


def corpus(count, seed):
    """Pairs and their true links. Adjectives change places with nouns, and `ja` has no translation."""
    draw, pairs, gold = random.Random(seed), [], []
    for _ in range(count):
        nouns, adjectives = draw.sample(list(NOUNS), 2), draw.sample([*ADJECTIVES, None, None], 2)
        verb, particle = draw.choice(list(VERBS)), draw.choice(["ja", None, None])
        source = list(filter(None, [nouns[0], adjectives[0], verb, particle, nouns[1], adjectives[1]]))
        order = list(filter(None, [adjectives[0], nouns[0], verb, adjectives[1], nouns[1]]))
        pairs.append((" ".join(source), " ".join((NOUNS | ADJECTIVES | VERBS)[word] for word in order)))
        gold.append(" ".join(f"{at}-{order.index(word)}" for at, word in enumerate(source) if word in order))
    return pairs, gold


(PAIRS, GOLD), (NEW, NEW_GOLD) = corpus(150, 0), corpus(20, 1)


def error_rate(alignment, gold):
    return seqsmith.metric("aer", list(alignment.pharaoh()), gold)["aer"]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def bars(pairs):
    return text_of(map(" ||| ".join, pairs)).encode()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with the corpus in the files `de` and `en`."""
    monkeypatch.chdir(tmp_path)
    for name, side in zip(("de", "en"), zip(*PAIRS, strict=True), strict=True):
        Path(name).write_text(text_of(side), encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_links_and_keeps_them_when_reloaded(method, tmp_path):
    trained = seqsmith.align(PAIRS, method=method, save=tmp_path)
    assert error_rate(trained, GOLD) < 5
    loaded = seqsmith.load_aligner(tmp_path)
    assert list(loaded.align(PAIRS)) == list(trained)
    assert list(seqsmith.align(PAIRS, **loaded.settings)) == list(trained)
    assert loaded.lexicon() == trained.aligner.lexicon()
    assert error_rate(loaded.align(NEW), NEW_GOLD) < 5
    strange = [("Hund neu mag Katze", "new dog likes cat"), ("", ""), ("nie gesehen", "never seen"), *NEW[:3]]
    assert list(loaded.align(strange)) == [loaded.align([pair])[0] for pair in strange]


@pytest.mark.parametrize(
    ("pair", "without"),
    [
        (("Zoë mag Amsterdam", "Amsterdam likes Zoe"), {"spelling": 0}),
        (("kleine mag Vogels", "bird likes smaller"), {"stems": []}),
    ],
)
def test_the_default_links_new_words_by_spelling_and_by_stem(pair, without):
    assert (0, 2) in seqsmith.align(PAIRS).aligner.align([pair])[0]
    assert (0, 2) not in seqsmith.align(PAIRS, **without).aligner.align([pair])[0]


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_side_gets_no_links_and_changes_no_others(method, caplog):
    pairs = [("", "lonely dog"), *PAIRS[:50], ("", ""), ("Hund allein", " "), *PAIRS[50:], ("", "")]
    links, plain = (seqsmith.align(one, method=method)[:] for one in (pairs, PAIRS))
    assert links == [[], *plain[:50], [], [], *plain[50:], []]
    assert "items 1, 53: one side is empty" in caplog.text


def test_a_pair_of_2000_words_is_aligned_whole_and_leaves_the_rest_alone():
    aligner = seqsmith.align(PAIRS).aligner
    long = tuple(" ".join(side) for side in zip(*PAIRS * 3, strict=True))
    alignment = aligner.align([NEW[0], long, NEW[1]])
    assert list(alignment.pharaoh())[::2] == NEW_GOLD[:2]
    assert len(long[0].split()) > 2000
    words = [side.split() for side in long]
    assert [(NOUNS | ADJECTIVES | VERBS)[words[0][at]] for at, _ in alignment[1]] == [
        words[1][at] for _, at in alignment[1]
    ]
    assert len(alignment[1]) > 0.95 * len(words[1])


def test_ibm2_stretches_its_table_over_long_pairs():
    long = tuple(" ".join(side) for side in zip(*PAIRS[:20], strict=True))
    alignment = seqsmith.align([*PAIRS, long], method="ibm2")
    assert seqsmith.metric("aer", list(alignment.pharaoh())[:-1], GOLD)["aer"] < 5
    assert max(alignment[-1])[0] > 60


def test_odd_tokens_are_plain_words_and_survive_saving(here, command):
    odd = ["|||", "</s>", "#x", '"', "null", "a\xa0b", "c\u2028d", "e\rf", "▁"]
    pairs = PAIRS + [(f"Hund mag {word}", f"dog likes {word}") for word in odd] * 3
    for name, side in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
        Path(name).write_bytes(text_of(side).encode())
    status, output, _ = command("align", "de", "en", "--save", "model")
    assert (status, output.split("\n")[len(PAIRS) : -1]) == (0, ["0-0 1-1 2-2"] * 3 * len(odd))
    assert {one[:2] for one in seqsmith.load_aligner("model").lexicon()} >= {(word, word) for word in odd}


ROWS = [*PAIRS[:70], ("", ""), ("Hund", ""), *PAIRS[70:]]
FORMS = {
    "bars.txt": bars(ROWS),
    "blank.txt": bars(ROWS).replace(b"\n ||| \n", b"\n\n").replace(b"||| \n", b"|||\n").rstrip(),
    "windows.txt": bars(ROWS).decode().replace("\n", "\r\n").encode("utf-16"),
    "decomposed.gz": gzip.compress(
        unicodedata.normalize("NFD", bars(ROWS[:9]).decode()).encode() + bars(ROWS[9:])
    ),
    "tabs.tsv": text_of(map("\t".join, ROWS)).replace("\n\t\n", "\n\n").encode(),
    "pairs.jsonl": text_of(
        json.dumps({"source": source, "target": target}) for source, target in ROWS
    ).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_input_gives_a_line_for_each_line(name, here, command):
    Path(name).write_bytes(FORMS[name])
    expected = text_of(seqsmith.align(ROWS).pharaoh())
    assert expected.split("\n")[69:73] == [GOLD[69], "", "", GOLD[70]]
    assert command("align", name)[:2] == command("align", stdin=FORMS[name])[:2] == (0, expected)


def test_the_command_saves_reuses_and_replaces(here, command):
    assert command("align", "de", "en", "--save", "model")[:2] == (0, text_of(GOLD))
    status, output, notices = command("align", "de", "en", "--save", "model")
    assert (status, output) == (0, text_of(GOLD))
    assert "already holds" in notices
    assert command("align", "--model", "model", stdin=bars(NEW))[:2] == (0, text_of(NEW_GOLD))
    for words, cause in (
        (("en", "de"), "other data"),
        (("de", "en", "--method", "hmm"), "method was 'joint'"),
    ):
        status, _, message = command("align", *words, "--save", "model")
        assert status == 2
        assert cause in message
        assert "Change --save" in message
    assert command("align", "de", "en", "--method", "hmm", "--save", "model", "--overwrite")[0] == 0
    assert seqsmith.load_aligner("model").settings["method"] == "hmm"
    assert "seqsmith align --model" in command("predict", "model", stdin=b"Hund")[2]


def test_a_saved_aligner_takes_another_symmetrisation():
    aligner, pair = seqsmith.align(PAIRS).aligner, [("Hund mag Katze", "dog dog likes cat")]
    assert (
        aligner.align(pair, symmetrisation="forward")[0] != aligner.align(pair, symmetrisation="reverse")[0]
    )
    assert set(aligner.align(pair, threshold=0.99)[0]) < set(aligner.align(pair, threshold=0.1)[0])


def test_the_lexicon_lists_translations_with_probabilities(here, command):
    assert command("align", "de", "en", "--lexicon", "lexicon.tsv.gz")[0] == 0
    header, *rows = (line.split("\t") for line in read_lines("lexicon.tsv.gz"))
    assert header == ["source", "target", "forward", "reverse", "links"]
    likely = {row[0]: row[1] for row in rows if min(float(row[2]), float(row[3])) > 0.9}
    assert likely == {word.lower(): other for word, other in (NOUNS | ADJECTIVES | VERBS).items()}
    dogs = next(float(row[4]) for row in rows if row[:2] == ["hund", "dog"])
    assert dogs == pytest.approx(sum("Hund" in source for source, _ in PAIRS), rel=0.15)


def test_a_lexicon_for_spreadsheets_holds_no_formulas(here, command):
    pairs = PAIRS + [('=1;=2 mag "a,b', '=1;=2 likes "a,b')] * 3
    assert command("align", "--lexicon", "lexicon.csv", stdin=bars(pairs))[0] == 0
    with Path("lexicon.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {(row["source"], row["target"]) for row in csv.DictReader(file)}
    assert rows >= {("'=1;'=2", "'=1;'=2"), ('"a,b', '"a,b'), ("bär", "ursus")}


@pytest.mark.parametrize(
    ("words", "stdin", "message"),
    [
        (["de", "-"], b"dog\n", "150"),
        ([], b"a ||| b\nc ||| d\nno bars\n", "line 3: it has no ` ||| `"),
        ([], b"a ||| b\nc ||| d ||| e\n", "line 2: it has 2 ` ||| `"),
        ([], b"", "no sentence pairs"),
        ([], "他们住在上海 ||| they all live in Shanghai\n".encode() * 2, "most sources are one token"),
        ([], b"a |||\n||| b\n", "no pair has words on both sides"),
        ([], b"a ||| b\n" + b"a " * 5001 + b"|||" + b" b" * 5000, "line 2: a pair of 5,001 and 5,000 words"),
        ([], b"a b\tc d\t0-0 1-1\n" * 3, "--target-column"),
        (["de"], b"", "Give the file of targets too"),
        (["de", "en", "--method", "ibm4"], b"", "diagonal"),
        (["de", "en", "--method", "hmm", "--threshold", "0.6"], b"", "'threshold' applies only"),
        (["de", "en", "--method", "hmm", "--set", "spelling=0"], b"", "'spelling' applies only"),
        (["de", "en", "--set", "iteration=2"], b"", "Did you mean 'iterations'"),
        (["de", "en", "--lexicon", "en"], b"", "never replaced"),
        (["de", "en", "--lexicon", "absent/file"], b"", "a folder that exists"),
        (["de", "en", "--model", "absent"], b"", "no such folder"),
        (["de", "en", "--model", STORED / "1-joint", "--method", "hmm"], b"", "was fixed"),
        (["de", "en", "--model", STORED.with_name("models") / "1-lstm"], b"", "a seq2seq model"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message(words, stdin, message, here, command):
    status, output, said = command("align", *words, stdin=stdin)
    assert (status, output) == (2, "")
    assert message in said


@pytest.mark.parametrize("name", ["starts", "targets", "counts", "forward.nulls", "reverse.positions"])
def test_a_damaged_aligner_is_reported(name, tmp_path):
    seqsmith.align(PAIRS, save=tmp_path)
    arrays = load_file(toy.forget_checksums(tmp_path) / "weights.safetensors")
    for damaged in (arrays[name][:-1], -1 - arrays[name]):
        save_file(arrays | {name: damaged}, tmp_path / "weights.safetensors")
        with pytest.raises(InputError, match="damaged"):
            seqsmith.load_aligner(tmp_path)


@pytest.mark.parametrize("name", ["1-joint", "1-diagonal"])
def test_a_stored_aligner_gives_its_recorded_links(name):
    recorded = json.loads((STORED / name / "expected.json").read_text(encoding="utf-8"))
    alignment = seqsmith.load_aligner(STORED / name).align([tuple(record["input"]) for record in recorded])
    assert list(alignment.pharaoh()) == [record["output"] for record in recorded]


def test_public_arguments_stay():
    assert list(inspect.signature(seqsmith.align).parameters)[:4] == ["data", "save", "overwrite", "threads"]
    translation = seqsmith.align(PAIRS).aligner.lexicon(min_probability=0.5)[0]
    assert translation._fields == ("source", "target", "forward", "reverse", "links")


# 4 links found and 3 sure; 1 found is sure and 1 more is possible: 1 - (1 + 2) / (4 + 3).
FOUND = "0-0 1-1 2-0\n\n1-1\n"
GOLD_FORMS = {
    "pharaoh": "0-0 1?1 2-2\n\n0-1 1p0\n",
    "column": "a b c\tx y z\t0-0 1?1 2-2\nd\tw\t\ne f\tu v\t0-1 1?0\n",
    "list": "0001 1 1 S\n0001 2 2 P\n0001 3 3 S\n\n2 1 0 S\n3 1 2\n3 2 1 P 0.5\n",
}


@pytest.mark.parametrize("form", GOLD_FORMS)
def test_the_error_rate_in_every_gold_format(form, here, command):
    Path("found").write_text(FOUND)
    Path("gold").write_text(GOLD_FORMS[form])
    scores = json.loads(command("metric", "aer", "found", "gold", "--json")[1])
    assert scores["aer"] == pytest.approx(100 * 4 / 7)
    assert "sure+possible" in scores["signatures"]["aer"]


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        (["0-0", "0:1"], "line 2: '0:1' is not a link"),
        (["1 1 1 S", "2 1 x S"], "line 2: write a link as"),
        (["1 1 1 S", "3 1 1 S"], "line 2: it names sentence 3"),
        (["0-0"], "numbers of lines differ"),
    ],
)
def test_bad_gold_links_are_refused(gold, message):
    with pytest.raises(InputError, match=message):
        seqsmith.metric("aer", ["0-0", "0-1"], gold)


def test_links_that_count_from_one_are_refused():
    with pytest.raises(InputError, match="must count from 0"):
        seqsmith.metric("aer", ["0-0"] * 50, ["1-1"] * 50)


def test_the_default_beats_the_plain_hmm_on_xlwa(public_data):
    folder = public_data / "xlwa" / "es"
    dev, train = (
        [line.split("\t") for line in read_lines(folder / name)] for name in ("dev.tsv", "train.tsv.gz")
    )
    errors = {}
    for method in ("joint", "hmm"):
        links = list(seqsmith.align([tuple(row[:2]) for row in dev + train], method=method).pharaoh())
        errors[method] = seqsmith.metric("aer", links[: len(dev)], folder / "dev.tsv")["aer"]
    assert errors["joint"] < 18 < errors["hmm"] < 35


def test_the_gold_links_of_hansards_are_all_read(public_data):
    """Only the 4,038 sure links count as missed; all 17,438 are right."""
    gold = public_data / "hansards" / "test.wa.nonullalign"
    assert seqsmith.metric("aer", gold, gold)["aer"] == 0
    possible = [line for line in read_lines(gold) if line.split()[3] == "P"]
    assert seqsmith.metric("aer", possible, gold)["aer"] == pytest.approx(100 * 4038 / 17438)
