import gzip
import math
import os
import random
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqsmith
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, PAD, START, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.io import read_lines
from seqsmith.statistical.ngram import (
    NgramModel,
    NgramSettings,
    advance,
    arpa_text,
    arpa_writing,
    estimate,
    looks_like_arpa,
    read_arpa,
)
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

LN10 = math.log(10)
SYMBOLS = 200
WORDS = [f"w{number}" for number in range(SYMBOLS - CONTROL_SYMBOLS)]
SPELLINGS = ["", "<s>", "</s>", "never-seen", *WORDS]
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-2\t<unk>
-0.4\ta\t-0.3
-0.6\tcafé\t-0.2

\\2-grams:
-0.1\t<s> a\t-0.15
-0.25\ta café
-0.35\tcafé </s>

\\3-grams:
-0.05\t<s> a café

\\end\\
"""


def write_arpa(model, words, path):
    OutputFile(path, overwrite=True).write(arpa_text(model, words))


def zipf_lines(count, seed):
    """Lines with enough rare n-grams of every order for estimated discounts."""
    chance, words = random.Random(seed), range(UNKNOWN, SYMBOLS - 3)
    weights = [rank**-1.5 for rank in range(1, len(words) + 1)]
    return [[*chance.choices(words, weights, k=chance.randrange(12)), END] for _ in range(count)]


def built(lines, symbols=SYMBOLS, threads=1, **settings):
    return estimate(Sequences.pack(lines), symbols, NgramSettings(**settings), threads)


def scores(model, lines, threads=1):
    return model.token_log_probs(Sequences.pack(lines), threads)


def each_token(lines, order):
    """Every token, after as much of its history as a model of this order sees."""
    return [(START, *line[: end + 1])[-order:] for line in lines for end in range(len(line))]


def all_states(model):
    return np.flatnonzero(model.tables.rows["key"] < 0)


def textbook_kneser_ney(lines, symbols, order, min_count=1, prune_from=3):
    """The interpolated formula over dictionaries: the probability of an n-gram's last word."""
    seen = Counter(ngram[start:] for ngram in each_token(lines, order) for start in range(len(ngram)))
    neighbours = Counter(ngram[1:] for ngram in seen)
    counts = {g: seen[g] if len(g) == order or g[0] == START else neighbours[g] for g in seen}
    following = defaultdict(list)
    for ngram in seen:
        following[ngram[:-1]].append(ngram)

    @cache
    def discounts(length):
        n = Counter(count for ngram, count in counts.items() if len(ngram) == length)
        if all(n[j] for j in (1, 2, 3, 4)):
            found = [j - (j + 1) * n[1] / (n[1] + 2 * n[2]) * n[j + 1] / n[j] for j in (1, 2, 3)]
            if min(found) > 0:
                return found
        return [0.5, 1, 1.5]

    def retained(ngram):
        if ngram not in seen or (len(ngram) >= prune_from and seen[ngram] < min_count):
            return 0
        return counts[ngram] - discounts(len(ngram))[min(counts[ngram], 3) - 1]

    @cache
    def probability(ngram):
        if not ngram:
            return 1 / (symbols - 2)
        siblings = following[ngram[:-1]]
        total = sum(counts[sibling] for sibling in siblings) or 1
        return (retained(ngram) + (total - sum(map(retained, siblings))) * probability(ngram[1:])) / total

    return probability


def assert_is_textbook(lines, test, symbols, **settings):
    model, probability = built(lines, symbols, **settings), textbook_kneser_ney(lines, symbols, **settings)
    expected = [math.log(probability(ngram)) for ngram in each_token(test, settings["order"])]
    np.testing.assert_allclose(scores(model, test), expected, atol=1e-5)
    assert_sums_to_one(model)


def assert_sums_to_one(model):
    distributions = model.distributions(all_states(model))
    np.testing.assert_allclose(np.exp(distributions.astype(float)).sum(axis=1), 1, atol=1e-5)
    assert np.isneginf(distributions[:, [PAD, START]]).all() and np.isfinite(distributions[:, END:]).all()


def read(tmp_path, content):
    path = tmp_path / "model.arpa"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_arpa(path)


@pytest.fixture(scope="module")
def model():
    return built(zipf_lines(400, 0), order=4)


tiny_lines = st.lists(st.lists(st.integers(UNKNOWN, 9), max_size=8).map(lambda ids: [*ids, END]), min_size=1)


@given(tiny_lines, tiny_lines, st.integers(1, 7), st.integers(1, 3), st.integers(2, 4))
def test_tiny_texts_follow_the_formula(lines, test, order, min_count, prune_from):
    assert_is_textbook(lines, lines + test, 11, order=order, min_count=min_count, prune_from=prune_from)


@pytest.mark.parametrize("min_count", [1, 2])
def test_estimated_discounts_follow_the_formula(min_count, caplog):
    assert_is_textbook(zipf_lines(400, 0), zipf_lines(60, 1), SYMBOLS, order=4, min_count=min_count)
    assert not caplog.text


def test_little_text_gets_fixed_discounts_and_a_lower_order_with_notices(caplog):
    assert built([[4, 5, END], [5, END], [4, END], [END]], order=6).counts == [SYMBOLS - 1, 6, 4, 1]
    assert "fixed discounts 0.5, 1 and 1.5 for orders 1, 2, 3, 4" in caplog.text
    assert "No 5-gram occurs in the text, so the model has order 4" in caplog.text


def test_characters_get_fixed_discounts_for_unigrams(caplog):
    chance = random.Random(0)
    assert_sums_to_one(built([[*chance.choices(range(4, 30), k=40), END] for _ in range(200)], 30, order=3))
    assert "fixed discounts 0.5, 1 and 1.5 for orders 1, 2:" in caplog.text


def test_threads_change_nothing():
    lines = zipf_lines(50_000, 2)
    alone, shared = built(lines), built(lines, threads=3)
    assert all(np.array_equal(array, shared.arrays()[name]) for name, array in alone.arrays().items())
    assert np.array_equal(scores(alone, lines, 3)[-len(lines[-1]) :], scores(alone, lines[-1:]))


@pytest.mark.parametrize("lines", [[], [[4]], [[END, 4, END]], [[START, END]], [[SYMBOLS, END]], [[END], []]])
def test_text_that_breaks_the_contract_is_refused(lines):
    with pytest.raises(ValueError, match=r"no text|END|START"):
        built(lines)


def test_every_way_of_asking_agrees(model):
    for line in zipf_lines(20, 3):
        state = model.start
        for word, expected in zip(line, scores(model, [line]), strict=True):
            log_prob, following = advance(model.tables, state, word)
            assert log_prob == pytest.approx(expected, abs=1e-5)
            assert model.distributions([state])[0, word] == pytest.approx(expected, abs=1e-5)
            assert model.advance_all([state], [word]).tolist() == [following]
            state = following
        assert state == 0  # nothing follows END


def test_a_state_forgets_what_no_longer_matters():
    model = built([[4, 5, 6, END], [7, 6, END]], order=4)

    def after(*words):
        state = 0
        for word in words:
            state = advance(model.tables, state, word)[1]
        return state

    assert after(6, 5) == after(7, 5) == after(5) != after(4, 5)
    assert after(4, UNKNOWN) == 0


def test_foreign_states_and_tokens_are_refused(model):
    for states, tokens in [([1], [4]), ([-1], [4]), ([2**40], [4]), ([0], [SYMBOLS]), ([0, 0], [4])]:
        with pytest.raises(ValueError, match=r"states|token"):
            model.advance_all(states, tokens)
    with pytest.raises(ValueError, match="token"):
        scores(model, [[-1, END]])


def test_the_stored_form_keeps_its_meaning():
    model = NgramModel.from_arrays(
        {
            "sizes": np.array([5, 2], np.int64),
            "words": np.array([0, 1, 2, 3, 4, 4, END], np.int32),
            "log_probs": np.array([-np.inf, -np.inf, -1, -2, -3, -4, -5], np.float32),
            "children": np.array([0, 1, 0, 0, 1], np.int32),
            "backoffs": np.array([0, -0.25, 0, 0, -0.5], np.float32),
        }
    )
    assert scores(model, [[4, 4, END], [UNKNOWN, END]]).tolist() == [-4, -3.5, -5, -2.25, -1]


@pytest.mark.parametrize("order", [1, 4])
def test_arrays_round_trip(order):
    model, test = built(zipf_lines(50, 0), order=order), zipf_lines(20, 1)
    assert np.array_equal(scores(NgramModel.from_arrays(model.arrays()), test), scores(model, test))


@pytest.mark.parametrize("name", ["sizes", "words", "log_probs", "children", "backoffs"])
def test_damaged_arrays_are_refused(model, name):
    whole = model.arrays()[name]
    damaged = [whole[:-1], whole[:0], whole.astype(np.float64), whole[None]]
    for place in (0, len(whole) // 2, -1):
        for value in (np.nan, np.inf) if whole.dtype.kind == "f" else (-1, 2**31 - 1):
            damaged.append(whole.copy())
            damaged[-1][place] = value
    if name == "words":
        damaged.append(np.concatenate([whole[:SYMBOLS], whole[: SYMBOLS - 1 : -1]]))
    others = {other: array for other, array in model.arrays().items() if other != name}
    for arrays in [others, *({**others, name: array} for array in damaged)]:
        with pytest.raises(ValueError, match="damaged"):
            NgramModel.from_arrays(arrays)


@pytest.mark.parametrize(("name", "order"), [("lm.arpa", 1), ("lm.arpa", 5), ("lm.arpa.gz", 3)])
def test_arpa_round_trip(tmp_path, name, order, monkeypatch):
    monkeypatch.setattr(arpa_writing, "_BUFFER_BYTES", 5000)
    model, test = built(zipf_lines(400, 0), order=order), zipf_lines(60, 1)
    write_arpa(model, WORDS, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b" if name.endswith("gz") else b"\\data\\\n")
    again, words = read_arpa(tmp_path / name)
    assert (words, again.counts) == (WORDS, model.counts)
    np.testing.assert_allclose(scores(again, test), scores(model, test), atol=1e-5)
    assert_sums_to_one(again)


@pytest.mark.parametrize("settings", [{"order": 2}, {"order": 5}, {"order": 4, "min_count": 2}])
def test_kenlm_gives_the_same_scores(tmp_path, settings):
    kenlm = pytest.importorskip("kenlm")
    model, test = built(zipf_lines(400, 0), **settings), zipf_lines(60, 1)
    write_arpa(model, ["<unk>", *WORDS[1:]], tmp_path / "lm.arpa")
    oracle = kenlm.Model(str(tmp_path / "lm.arpa"))
    texts = [" ".join("%3Cunk>" if id_ == 4 else SPELLINGS[id_] for id_ in line[:-1]) for line in test]
    expected = [log10 * LN10 for text in texts for log10, _, _ in oracle.full_scores(text)]
    np.testing.assert_allclose(scores(model, test), expected, atol=1e-5)


def test_awkward_words_are_escaped_reversibly_with_a_notice(tmp_path, caplog):
    words = ["<s>", "</s>", "<unk>", "<UNK>", " ", "a\tb\r\n", "%20", "%3Cs>", "5%", "% 1", "e\u0301", "é"]
    words += ["\0", "\\end\\", "#", "-1.5", "\xa0", "\u2028", "\ufeff", "\x85"]
    lines = [[*range(CONTROL_SYMBOLS, CONTROL_SYMBOLS + len(words)), END]]
    model = built(lines, CONTROL_SYMBOLS + len(words), order=3)
    write_arpa(model, words, tmp_path / "lm.arpa")
    assert "percent-escaped, such as '<s>' as %3Cs>" in caplog.text
    again, read_words = read_arpa(tmp_path / "lm.arpa")
    assert read_words == words
    np.testing.assert_allclose(scores(again, lines), scores(model, lines), atol=1e-5)


def test_other_tools_words_are_not_unescaped(tmp_path):
    assert read(tmp_path, ARPA.replace("café", "a%20b"))[1] == ["a", "a%20b"]


def test_a_failed_write_leaves_the_old_file(tmp_path, model, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(arpa_writing, "_format_rows", fill_the_disk)
    (tmp_path / "lm.arpa").write_text("old")
    with pytest.raises(InputError, match=r"lm\.arpa: cannot be written: No space"):
        write_arpa(model, WORDS, tmp_path / "lm.arpa")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


FORMS = {
    "clean": ARPA,
    "gzip": gzip.compress(ARPA.encode()),
    "crlf": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "cr": ARPA.replace("\n", "\r"),
    "utf-16": ARPA.encode("utf-16"),
    "decomposed": ARPA.replace("é", "e\u0301"),
    "spaces": ARPA.replace("\t", "  ").replace("\n", " \n ").replace("=", "=   "),
    "compact": ARPA.replace("\n\n", "\n").rstrip(),
    "preamble": "Made by a tool.\n\n" + ARPA,
    "numbers": ARPA.replace("-0.05", "-5E-2").replace("-99", "-Inf").replace("-2\t<u", "-.02e+02\t<u"),
    "capitals": ARPA.replace("<unk>", "<UNK>"),
    "empty order": ARPA.replace("3=1", "3=1\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_file_score_alike(tmp_path, form):
    model, words = read(tmp_path, FORMS[form])
    assert words == ["a", "café"]
    expected = [-0.1, -0.05, -0.35, -0.5 - 0.6, -0.2 - 2, -0.7, -0.1, -0.15 - 0.3 - 0.7]
    np.testing.assert_allclose(
        scores(model, [[4, 5, END], [5, UNKNOWN, END], [4, END]]) / LN10, expected, 1e-6
    )


def test_a_file_without_unk_gives_unknown_words_almost_nothing(tmp_path, caplog):
    model, _ = read(tmp_path, ARPA.replace("-2\t<unk>\n", "").replace("1=5", "1=4"))
    assert model.distributions([0])[0, UNKNOWN] == pytest.approx(-100 * LN10)
    assert "there is no <unk>" in caplog.text


@pytest.mark.parametrize("seed", range(12))
def test_any_set_of_ngrams_scores_by_the_back_off_rule(tmp_path, seed):
    """Contexts and suffixes are missing at random, rows are unsorted, and back-offs have either sign."""
    chance, order, ids = random.Random(seed), 2 + seed % 4, range(4, 7 + seed % 3 * 3)
    test = [[*chance.choices(ids, k=chance.randrange(9)), END] for _ in range(60)]
    candidates = sorted({g[start:] for g in each_token(test, order) for start in range(len(g) - 1)})
    ngrams = [(id_,) for id_ in (START, END, *ids)] + chance.sample(candidates, len(candidates) * 2 // 3)
    log10s = {ngram: -3 * chance.random() for ngram in ngrams}
    backoffs = {g: chance.uniform(-1, 0.2) for g in ngrams if len(g) < order and chance.random() < 0.6}
    text = "\\data\\\n"
    text += "".join(f"ngram {n}={sum(len(g) == n for g in ngrams)}\n" for n in range(1, order + 1))
    for n in range(1, order + 1):
        text += f"\\{n}-grams:\n"
        for g in (ngram for ngram in ngrams if len(ngram) == n):
            text += f"{log10s[g]} {' '.join(SPELLINGS[id_] for id_ in g)} {backoffs.get(g, '')}\n"

    def by_rule(ngram):
        return log10s[ngram] if ngram in log10s else backoffs.get(ngram[:-1], 0) + by_rule(ngram[1:])

    model = NgramModel.from_arrays(read(tmp_path, text + "\\end\\\n")[0].arrays())
    expected = [by_rule(ngram) * LN10 for ngram in each_token(test, order)]
    np.testing.assert_allclose(scores(model, test), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("\\data\\", "data", None, "no line"),
        ("\\data\\", "iARPA\n\n\\data\\", 1, "compile-lm"),
        ("ngram 2=3", "ngram 2=three", 3, "expected 'ngram 2=COUNT'"),
        ("ngram 2=3\n", "", 3, "expected 'ngram 2=COUNT'"),
        ("ngram 2=3", "ngram 2=2", 16, "more 2-grams than the 2"),
        ("ngram 1=5", "ngram 1=999999999999", 13, "1-grams end after 5 rows"),
        ("ngram 3=1\n", "", 17, "expected '\\end\\'"),
        ("\\2-grams:", "\\3-grams:", 13, "expected '\\2-grams:'"),
        ("-0.25", "-0,25", 15, "'-0,25' is not a number"),
        ("-0.25", "nan", 15, "not a number"),
        ("-0.25", "-1e", 15, "not a number"),
        ("-0.25", "-1e99", 15, "not a number"),
        ("-0.25", "0.25", 15, "positive"),
        ("-0.25\ta café", "-0.25\ta", 15, "too short"),
        ("-0.25\ta café", "-0.25\ta café a", 15, "'a' is not a number"),
        ("-0.15", "-0.15 -0.1", 14, "too long"),
        ("-0.25\ta café", "-0.25\ta tea", 15, "'tea' is not among the 1-grams"),
        ("-0.6\tcafé", "-0.6\ta", 11, "1-gram is listed twice"),
        ("café </s>", "<s> a", 16, "2-gram is listed twice"),
        ("\\end\\\n", "", 20, "cut off"),
        (" a café\n\n\\end\\\n", " a ca", 19, "cut off"),
        ("\\end\\\n", "\\end\\\n\n\\data\\\n", 23, "text after"),
    ],
)
def test_a_malformed_file_gets_its_line_number(tmp_path, old, new, line, cause):
    with pytest.raises(InputError) as raised:
        read(tmp_path, ARPA.replace(old, new))
    assert (raised.value.path, raised.value.line) == (str(tmp_path / "model.arpa"), line)
    assert cause in raised.value.cause


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(len(ARPA) - 1):
        with pytest.raises(InputError):
            read(tmp_path, ARPA[:length])


def test_arpa_is_told_from_text():
    assert all(looks_like_arpa(FORMS[form][:60]) for form in ("clean", "crlf", "spaces", "preamble"))
    assert not any(map(looks_like_arpa, ["", "ngram 1=5", "see C:\\data\\\nngram 1=5", "\\data\\\nand more"]))


def imported(path, content, **settings):
    path.write_bytes(content.encode())
    return seqsmith.train("lm", path, arch="ngram", settings=settings)


@pytest.mark.parametrize(
    "content", [f"\n{ARPA}".replace("\n", "\r"), "Made by a tool.\n" * 999 + ARPA], ids=len
)
def test_an_arpa_file_is_never_counted_as_text(tmp_path, content):
    (record,) = imported(tmp_path / "model.lm", content).score(["a café"])
    assert record["log_probability"] == pytest.approx(-0.5 * LN10)
    with pytest.raises(InputError, match="Give a language model in ARPA format"):
        imported(tmp_path / "model.arpa", content.replace("\\data\\", "data"))


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no names here")
def test_an_arpa_file_in_a_pipe_is_refused():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(ARPA.encode())
    with os.fdopen(reading), pytest.raises(InputError, match="Give it by name"):
        seqsmith.train("lm", Path(f"/dev/fd/{reading}"), arch="ngram")


def test_other_tokens_are_not_silently_imported_as_words(tmp_path):
    lines, path = ["a cat", "the cat sat"], tmp_path / "model.arpa"
    letters = seqsmith.train("lm", lines, arch="ngram", settings={"text.tokens": "character"})
    letters.export("arpa", path)
    with pytest.raises(InputError, match=r"text\.tokens=character"):
        seqsmith.train("lm", path, arch="ngram")
    copy = seqsmith.train("lm", path, arch="ngram", settings={"text.tokens": "character"})
    assert copy.evaluate(lines)["nll"] == pytest.approx(letters.evaluate(lines)["nll"], abs=1e-4)
    for word, kind in (("猫", "characters"), ("▁cat", "subwords")):
        with pytest.raises(InputError, match=f"its tokens are {kind}"):
            imported(path, ARPA.replace("café", word))
        assert imported(path, ARPA.replace("café", word), text={"tokens": "word"}).task == "lm"


def test_a_flag_for_networks_is_named():
    with pytest.raises(InputError, match="--epochs does not apply"):
        seqsmith.train("lm", ["a b"], arch="ngram", epochs=2)


def test_penn_treebank_reaches_the_published_perplexity(public_data):
    train, test = (read_lines(public_data / "ptb" / f"ptb.{split}.txt.gz") for split in ("train", "test"))
    tokenizer = Tokenizer.learn(train, TokenizerSettings(tokens="word"))
    model = estimate(tokenizer.encode(train)[0], len(tokenizer), NgramSettings(), 1)
    log_probs = model.token_log_probs(tokenizer.encode(test)[0], 1)
    assert math.exp(-log_probs.mean(dtype=float)) == pytest.approx(141.2, abs=0.1)
