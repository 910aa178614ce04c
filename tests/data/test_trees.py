import io
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers import read_inputs, read_pairs

from seqsmith.core.errors import InputError
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import grouped_by_source
from seqsmith.data.trees import build_tree, parse_tree, sentence_words, tree_actions

TREES = ReadOptions(format="trees")
DOG, SMILE = "(ROOT (S (NP-SBJ the dog) (VP (VBZ runs))))", "( (X (SYM :-RRB-) (CD 1\u00a0000)))"
INDENTED = "(ROOT\n  (S\n\t(NP-SBJ the dog)\n    (VP (VBZ runs) )\n))\n( (X (SYM :-RRB-)\n (CD 1\u00a0000)) )"
SENTENCES = ["the dog runs", ":) 1\u00a0000"]

LEAVES = st.sampled_from(["(NN a)", "(-LRB- -LRB-)", "(NP b c)", "(X d-RRB-\u2028e)"])
RANDOM_TREES = st.recursive(
    LEAVES,
    lambda children: st.builds(
        lambda label, parts, word: f"({label} {' '.join(parts)}{word})",
        st.sampled_from(["", "S", "NP-SBJ=1"]),
        st.lists(children, min_size=1, max_size=3),
        st.sampled_from(["", " bare"]),
    ),
)


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_actions():
    assert tree_actions("( (NP (DT the) dog))") == ["(", "(NP", "(DT)", "()", "NP)", ")"]
    assert tree_actions("(NN dog)") == ["(NN)"]
    assert sentence_words(" f-LRB-x-RRB-\t1\u00a0000 ") == ["f(x)", "1\u00a0000"]


@given(RANDOM_TREES)
def test_actions_and_words_rebuild_the_tree(tree):
    assert build_tree(tree_actions(tree), sentence_words(" ".join(parse_tree(tree).words))) == tree


def test_a_deep_tree():
    tree = "(S " * 20_000 + "a" + ")" * 20_000
    assert read_pairs([tree], TREES)["targets"] == [[tree]]


@pytest.mark.parametrize(
    "text", ["", "dog", "(S (N a)", "(N a))", "(N a) (N b)", "(N a) b", "(S (N) a)", "()"]
)
def test_malformed_trees_have_no_actions(text):
    with pytest.raises(ValueError, match=r"tree|empty"):
        tree_actions(text)


@pytest.mark.parametrize("actions", ["(S (N)", "(S (N) NP)", "(N) (S S)", "(S (N) (N) S)", "S) (N)"])
def test_actions_that_make_no_tree(actions):
    with pytest.raises(ValueError, match=r"action|tree|close"):
        build_tree(actions.split(), ["a"])


def test_a_bare_word_never_becomes_a_label():
    assert parse_tree(build_tree(["(", "()", "()", ")"], ["a", "b"])).words == ["a", "b"]


@pytest.mark.parametrize("name", ["a.mrg", "a.txt"])
@pytest.mark.parametrize("text", [INDENTED, f"{DOG}\r\n\r\n\ufeff{SMILE}\r\n", f"{DOG} {SMILE}"])
def test_layouts_of_a_treebank(save, name, text):
    pairs = read_pairs(save(name, text))
    assert (pairs["source"], pairs["targets"]) == (SENTENCES, [[DOG], [SMILE]])
    assert grouped_by_source(pairs.select([1])).info["format"] == "trees"
    assert read_pairs(pairs) is pairs


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(INDENTED.encode())))
    assert read_pairs("-").lines == [1, 6]


def test_empty_elements_are_removed_with_a_notice(save, caplog):
    caplog.set_level(logging.INFO, "seqsmith")
    pairs = read_pairs(save("a.mrg", "(S (V go))\n(S (NP (NP (-NONE- *))) (V go))\n(S (-NONE- 0))"))
    assert pairs["targets"] == [["(S (V go))"]] * 2
    assert "empty constituents (line 2)" in caplog.text
    assert "without words (line 3)" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{DOG}\n{DOG[:-1]}\n{DOG})", "line 2: the tree is not closed"),
        (f"{DOG}\n\n{DOG})", r"line 3: a '\)' closes nothing"),
        (f"Trees\n{DOG}", "line 1: the text 'Trees' stands outside"),
    ],
)
def test_errors_name_the_line(save, text, message):
    with pytest.raises(InputError, match=f"a.ptb, {message}"):
        read_pairs(save("a.ptb", text))


@pytest.mark.parametrize("name", ["a.txt", "a.trees"])
@pytest.mark.parametrize("delimiter", ["\t", "  ", " ||| "])
def test_pairs_of_bracketed_texts_stay_pairs(save, name, delimiter):
    pairs = read_pairs(save(name, f"{DOG}{delimiter}{SMILE}\n" * 2))
    assert (pairs.info["format"], pairs["source"]) == ("pairs", [DOG, DOG])


def test_sentences_with_their_trees(save):
    rows = list(zip(SENTENCES, [DOG, SMILE], strict=True))
    sentences = save("words", "the  dog runs\n:-RRB- 1\u00a0000")
    for data in (
        rows,
        [DOG, SMILE],
        [sentences, save("trees", f"{DOG}\n{SMILE}")],
        [sentences, save("indented", INDENTED)],
        save("a.csv", "\n".join(map(",".join, [("sentence", "tree"), *rows]))),
    ):
        pairs = read_pairs(data, TREES)
        assert (pairs.info["format"], pairs["source"], pairs["targets"]) == (
            "trees",
            SENTENCES,
            [[DOG], [SMILE]],
        )
    with pytest.raises(InputError, match="line 2: word 2 is 'cat' in the sentence but 'dog' in the tree"):
        read_pairs([save("s", "the dog runs\nthe cat runs"), save("t", f"{DOG}\n{DOG}")], TREES)


def test_inputs_from_a_treebank(save):
    detect, lines = ReadOptions(), f"{DOG}\n{SMILE}"
    assert read_inputs(save("a.ptb", INDENTED), detect, TREES)["source"] == SENTENCES
    assert read_inputs(save("a.txt", lines), detect, TREES)["source"] == SENTENCES
    assert read_inputs(save("a.txt", lines), detect)["source"] == [DOG, SMILE]
    assert read_inputs(save("a.ptb", lines), ReadOptions(format="pairs"))["source"] == [DOG, SMILE]
    assert read_inputs(save("a.txt", "( a ) one ( b )"), detect, TREES)["source"] == ["( a ) one ( b )"]


def test_gum(public_data):
    pairs = read_pairs(public_data / "gum_const" / "dev.ptb.gz")
    assert (len(pairs), pairs.info["format"]) == (1575, "trees")
    for source, (tree,) in zip(pairs["source"], pairs["targets"], strict=True):
        assert build_tree(tree_actions(tree), sentence_words(source)) == tree


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["samsum/val.json.gz"], 818),
        (["geoquery/train.txt"], 600),
        (["atis_lambda/train.txt.gz"], 4434),
        (["django/all.anno.gz", "django/all.code.gz"], 18805),
    ],
)
def test_public_pairs_are_not_taken_for_another_format(public_data, names, count):
    pairs = read_pairs([public_data / name for name in names])
    assert (len(pairs), pairs.info["format"]) == (count, "pairs")
