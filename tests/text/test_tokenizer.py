import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers import read_pairs

from seqsmith.core.symbols import CONTROL_SYMBOLS, END, UNKNOWN
from seqsmith.data.batching import Sequences, sorted_batches, training_batches
from seqsmith.data.io import clean
from seqsmith.text.choice import choose_token_kind, share_words, should_decompose
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

KINDS = ["subword", "word", "character", "byte"]
AWKWARD = [
    "a </s> b <pad> <unk> <s> ||| c",
    "snake▁case ▁ and ▁▁x",
    "no\u00a0break #hash\ttab",
    "line\nbreak\u2028and\rmore\x0c\x85\x00",
    "\ufdd0 \ufdd1\ufdd2 \ufdd4\ufdd5 ▅ ⁇ ﬁ ①",
    "한국어 中文 🙂",
]


def learn(texts, kind, **settings):
    return Tokenizer.learn(texts, TokenizerSettings(tokens=kind, **settings))


def round_trip(tokenizer, texts):
    sequences, unseen = tokenizer.encode(texts)
    assert not unseen
    assert all(
        sequences[i][-1] == END and min(sequences[i][:-1], default=9) >= CONTROL_SYMBOLS
        for i in range(len(texts))
    )
    return [tokenizer.decode(sequences[index]) for index in range(len(texts))]


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_text_is_plain_text_and_survives_saving(kind):
    tokenizer = learn(AWKWARD, kind)
    files = tokenizer.files("side")
    loaded = Tokenizer.from_files("side", lambda name, parse: parse(files[name]), tokenizer.settings)
    assert round_trip(loaded, AWKWARD) == AWKWARD
    assert loaded.encode(AWKWARD)[0].ids.tolist() == tokenizer.encode(AWKWARD)[0].ids.tolist()


@given(
    st.lists(st.text(max_size=20).map(clean), min_size=1, max_size=4),
    st.sampled_from(["subword", "character", "byte"]),
)
def test_any_training_text_comes_back_but_for_outer_spaces(texts, kind):
    assert round_trip(learn(texts, kind, vocabulary=30), texts) == [text.strip(" ") for text in texts]


@pytest.mark.parametrize("size", [1, 12, 50_000, 2**31])
def test_subwords_adapt_to_the_text_and_spell_new_words(size):
    tokenizer = learn(["the cat sat", "the mat"] * 3, "subword", vocabulary=size)
    assert len(tokenizer) < 30
    assert round_trip(tokenizer, ["that chest  stem"]) == ["that chest  stem"]


def test_subwords_are_learned_from_a_huge_word_and_from_the_text_unk():
    assert max(map(len, learn(["ab" * 40_000], "subword").pieces)) > 8
    assert "unk" in learn(["<unk>"] * 3, "subword").pieces


@pytest.mark.parametrize("kind", ["subword", "character"])
def test_unseen_characters_are_named_and_approximated(kind):
    tokenizer = learn(["e t c"], kind)
    plain, unseen = tokenizer.encode(["e", "Été", "e☃☃t"])
    assert unseen == {1: "É", 2: "☃"}
    assert plain[2].count(UNKNOWN) == 2
    assert tokenizer.decode(tokenizer.encode(["Été"], approximate=True)[0][0]) == "ete"


@pytest.mark.parametrize("kind", KINDS)
def test_growing_keeps_old_ids(kind):
    old = learn(["ab ba"], kind)
    grown = old.grown(["ñ ab"])
    assert grown.encode(["ab ba"])[0][0] == old.encode(["ab ba"])[0][0]
    assert round_trip(grown, ["ab ñ"]) == ["ab ñ"]


def test_hangul_is_decomposed_so_that_unseen_syllables_are_known():
    syllables = [chr(code) for code in range(0xAC00, 0xD7A4, 5)]
    assert should_decompose(syllables)
    assert not should_decompose(["un été à la forêt"])
    assert round_trip(learn(syllables, "character", decompose=True), ["각"]) == ["각"]


def test_the_kind_of_token_follows_the_text():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), random.integers(3, 9))) for _ in range(3000)]
    sentences = [" ".join(random.choice(words, 9)) for _ in range(300)]
    assert choose_token_kind(words) == choose_token_kind(words[:20]) == "character"
    assert choose_token_kind([" ".join(word.upper()) for word in words[:20]]) == "word"
    assert choose_token_kind([" ".join(random.choice(words[:50], 9)) for _ in range(300)]) == "word"
    assert choose_token_kind(sentences) == choose_token_kind(sentences[:20]) == "subword"
    assert (
        choose_token_kind(["".join(map(chr, random.integers(0x4E00, 0x6000, 20))) for _ in range(100)])
        == "byte"
    )
    assert share_words(sentences, [sentence[:30] for sentence in sentences])
    assert not share_words(sentences, sentences[::-1])


@pytest.mark.parametrize(
    ("files", "kinds"),
    [
        (["sigmorphon2021_g2p/kor_dev.tsv"], ["character", "word"]),
        (["sigmorphon2021_g2p/hun_dev.tsv"], ["character", "word"]),
        (["cmudict/cmudict-0.7b.train-dev-1-21"], ["character", "word"]),
        (["multi30k/raw/val.de.gz", "multi30k/raw/val.en.gz"], ["subword", "subword"]),
    ],
)
def test_kinds_on_public_data(public_data, files, kinds):
    pairs = read_pairs([public_data / name for name in files])
    assert [
        choose_token_kind(side) for side in (pairs["source"], [texts[0] for texts in pairs["targets"]])
    ] == kinds


def test_taking_and_cutting_sequences():
    taken = Sequences.pack([[7, 2], [4, 5, 6, 8, 2], [2]]).take(np.array([1, 2, 0]), most=3)
    assert [taken[index] for index in range(3)] == [[4, 5, 2], [2], [7, 2]]


def test_taking_empty_sequences():
    sequences = Sequences.pack([[4, 5, 6, 2], []])
    assert sequences.take(np.array([1])).lengths.tolist() == [0]
    assert sequences.take(np.array([0, 1]), most=2).ids.tolist() == [4, 2]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=200), st.integers(1, 300), st.integers(1, 5))
def test_batches_hold_every_example_once_within_their_size(sizes, batch_tokens, pool):
    sizes = np.array(sizes)
    for_training = training_batches(sizes, batch_tokens, pool, np.random.default_rng(0))
    for_inference = sorted_batches(sizes, 7, batch_tokens)
    for batches in (for_training, for_inference):
        assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(sizes[batch].sum() <= 1.5 * batch_tokens + 60 for batch in for_training)
    assert all(len(batch) <= min(7, max(1, batch_tokens // sizes[batch].max())) for batch in for_inference)


def test_one_long_example_does_not_pad_a_whole_batch():
    sizes = np.array([15] * 2000 + [1000])
    batches = training_batches(sizes, 4000, 1, np.random.default_rng(0))
    assert max(len(batch) * sizes[batch].max() for batch in batches) <= 8 * 4000
