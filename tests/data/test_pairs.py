import gzip
import io
import logging
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from readers import read_inputs, read_pairs

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import grouped_by_source

SOURCES, TARGETS = ["Käse", "Hund"], [["cheese"], ["dog"]]


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


def read_sources(path, *options):
    return read_inputs(Path(path), *options)["source"]


def texts_of(pairs):
    return pairs["source"], pairs["targets"]


def test_parallel_files_stay_aligned_and_keep_empty_sides(save):
    paths = save("s", "a\u2028b\tc\n\n\ufeffd\n"), save("t", "1\r\n2\r\n\r\n"), str(save("u.gz", "x\ny\nz"))
    pairs = read_pairs(paths)
    assert texts_of(pairs) == (["a\u2028b\tc", "", "d"], [["1", "x"], ["2", "y"], ["", "z"]])
    assert list(pairs.lines) == [1, 2, 3]


def test_unequal_parallel_files_are_refused_with_names_and_counts(save):
    with pytest.raises(InputError, match=r"train\.de has 3 and .*train\.en has 2"):
        read_pairs([save("train.de", "a\nb\nc\n"), save("train.en", "a\nb\n")])


def test_parallel_files_may_differ_by_blank_lines_at_the_end(save):
    assert texts_of(read_pairs([save("s", "Käse\nHund\n\n \n"), save("t", "cheese\ndog")])) == (
        SOURCES,
        TARGETS,
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lexiconp.txt", "ab 1.0 a b\nc 0.5 k\n"),
        ("lexiconp.txt", "ab\t1.0 a b\nc\t0.5 k\n"),
        ("l.dict", "ab 1 a b\nc 0.5 k\n"),
        ("l.dict", "ab\t0.99\t0.05\t1.0\t1.23\ta b\nc\tk\n"),
    ],
)
def test_the_probabilities_of_a_lexicon_are_no_phones(save, name, text):
    assert texts_of(read_pairs(save(name, text))) == (["ab", "c"], [["a b"], ["k"]])


def test_two_tables_are_not_paired_line_by_line(save):
    with pytest.raises(InputError, match="Join the tables"):
        read_pairs([save("a.csv", "a,b\n"), save("b.csv", "c,d\n")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.tsv", "Käse\tcheese\nHund\tdog\n"),
        ("p.txt", "Käse\tcheese\t\nHund\tdog\t"),
        ("p.dict", "Käse  cheese\r\nHund    dog\r\n"),
        ("p.dict", "source,target\nKäse,cheese\nHund,dog\n"),
        ("p.txt", ";;;\nsource;target;;\nKäse;cheese;;\nHund;dog;;\n"),
        ("p.txt", "Käse ||| cheese\nHund ||| dog\n"),
        ("p.csv.gz", "Käse;cheese\nHund;dog\n"),
        ("p.csv", "TARGET,Source\ncheese,Käse\ndog,Hund\n"),
        ("p.csv", ",input_text,Output Text\n0,Käse,cheese\n1,Hund,dog\n"),
        ("p.csv", "id,de,en\n1,Käse,cheese\n2,Hund,dog\n"),
        ("p.csv", "source,German,English sentence\nweb,Käse,cheese\nweb,Hund,dog\n"),
        ("p.csv", "pt-BR,eng_Latn\nKäse,cheese\nHund,dog\n"),
        ("p.csv", "German,translation\nKäse,cheese\nHund,dog\n"),
        ("p.csv", "text,source,target\nx,Käse,cheese\ny,Hund,dog\n"),
        ("p.tsv", "answer\tquestion\ncheese\tKäse\ndog\tHund\n"),
        ("p.json", '[["Käse", "cheese"], ["Hund", "dog"]]'),
        ("p.json", '[{"id": 1, "foo": "Käse", "bar": "cheese"}, {"id": 2, "foo": "Hund", "bar": "dog"}]'),
        ("p.json", '[{"summary": "cheese", "dialogue": "Käse"}, {"summary": "dog", "dialogue": "Hund"}]'),
        (
            "p.jsonl",
            '{"translation": {"de": "Käse", "en": "cheese"}}\n{"translation": {"en": "dog", "de": "Hund"}}',
        ),
    ],
)
def test_tables_need_no_settings(save, name, text):
    assert texts_of(read_pairs(save(name, text))) == (SOURCES, TARGETS)


@pytest.mark.parametrize(
    "first_row",
    [
        "word\tw ɝ d",
        "de\td ə",
        "question\tquestion",
        "input\tinputs",
        "German\tDeutsch",
        "source 1\ttarget 1",
    ],
)
def test_a_first_row_that_only_resembles_a_header_is_kept(save, first_row):
    assert read_pairs(save("p.tsv", f"{first_row}\na\tb\n"))["source"] == [first_row.split("\t")[0], "a"]


def test_a_first_row_that_nothing_sets_apart_is_data_until_the_user_says_otherwise(save):
    path = save("p.csv", "foo,bar\na,b\n")
    assert read_pairs(path)["source"] == ["foo", "a"]
    assert read_pairs(path, ReadOptions(header=True))["source"] == ["a"]
    assert texts_of(read_pairs(path, ReadOptions(source_column="BAR"))) == (["b"], [["a"]])


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("de,en,fr\na,b,c\n", "1 'de', 2 'en', 3 'fr'"),
        ("instruction,input,output\na,b,c\n", "1 'instruction', 2 'input', 3 'output'"),
        ("source,text,summary\na,b,c\n", "1 'source', 2 'text', 3 'summary'"),
        ("a,b,c\n", "1 'a', 2 'b', 3 'c'"),
    ],
)
def test_ambiguous_columns_are_named_and_can_be_chosen(save, text, found):
    with pytest.raises(InputError, match=f"{found}.*--source-column and --target-column"):
        read_pairs(save("p.csv", text))
    settings = ReadOptions.parse({"source_column": 3, "target_column": "1"})
    assert texts_of(read_pairs(save("p.csv", text), settings)) == (["c"], [["a"]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cmudict-0.7b", ";;; # CMUdict  --  0.07\n;;; \n;SEMI  S EH1\nread  R IY1 D\nread(1)  R EH1 D\n"),
        ("lexicon.dict", ";SEMI S EH1\n\nread R IY1 D \nread(2) R EH1 D # past\n"),
    ],
)
def test_pronouncing_dictionaries(save, name, text):
    expected = [";SEMI", "read", "read"], [["S EH1"], ["R IY1 D"], ["R EH1 D"]]
    assert texts_of(read_pairs(save(name, text))) == expected
    with pytest.raises(InputError, match=r"line [56]: 'alone' has no pronunciation"):
        read_pairs(save(name, f"{text}alone\n"))


def test_several_references(save):
    from_json = read_pairs(save("p.jsonl", '{"source": ["One.", "Two."], "target": ["a", "b"]}'))
    assert texts_of(from_json) == (["One. Two."], [["a", "b"]])
    assert read_pairs(save("p.csv", "src,ref1,ref2\nx,a,b\ny,c,\n"))["targets"] == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no examples"),
        ("source\ttarget\n", "no examples"),
        ("Yes, he runs.\nNo, he sits.\n", "one column"),
    ],
)
def test_a_file_without_pairs_is_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        read_pairs(save("train.en", text))


@pytest.mark.parametrize(
    "data",
    [
        [("Ka\u0308se", "cheese\n"), ("Hund", ["dog"])],
        zip(SOURCES, TARGETS, strict=True),
        [{"target": "cheese", "source": "Käse"}, {"source": "Hund", "target": "dog"}],
        {"de": SOURCES, "en": TARGETS},
        pd.DataFrame({"de": SOURCES, "en": TARGETS}).to_dict(),
        pd.DataFrame({"output": ["cheese", "dog"], "input": SOURCES}, index=[7, 3]),
        pl.DataFrame({"id": [1, 2], "output": ["cheese", "dog"], "input": SOURCES}),
        pd.DataFrame([["Käse", "cheese"], ["Hund", "dog"]]),
    ],
)
def test_data_in_memory_equals_a_file(data, save):
    pairs = read_pairs(data)
    assert texts_of(pairs) == (SOURCES, TARGETS)
    assert pairs.digest() == read_pairs(save("p.tsv", "Käse\tcheese\nHund\tdog")).digest()


def test_pairs_in_memory_have_no_header_and_ignore_column_settings():
    pairs = read_pairs([("source", "target")], ReadOptions(source_column="de"))
    assert texts_of(pairs) == (["source"], [["target"]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no examples"),
        (None, "cannot read data"),
        ((["a", "b", "c"], ["x", "y", "z"]), r"zip\(sources, targets\)"),
        ([("a", "b"), "cd"], "item 2"),
        ([("a", b"b")], "item 1"),
        ({"a": "b"}, "must hold columns"),
        ({0: {"de": "a", "en": "b"}, 1: {"de": "c", "en": "d"}}, "must hold columns"),
    ],
)
def test_bad_data_in_memory_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_pairs(data)


def test_select_and_grouped_keep_line_numbers():
    def pairs_of(sources, targets, lines, origin):
        return Dataset({"source": sources, "targets": targets}, lines, origin)

    pairs = pairs_of(["b", "a", "b", "b"], [["1"], ["2"], ["3", "1"], ["1"]], [2, 3, 5, 6], "file")
    assert pairs.select([2, 1]) == pairs_of(["b", "a"], [["3", "1"], ["2"]], [5, 3], "file")
    assert grouped_by_source(pairs) == pairs_of(["b", "a"], [["1", "3"], ["2"]], [2, 3], "file")


def test_digest_tells_order_and_boundaries_apart():
    examples = [[("a", "bc")], [("ab", "c")], [("a", ["b", "c"])], [("a", "b"), ("c", "d")]]
    examples.append(examples[-1][::-1])
    assert len({read_pairs(data).digest() for data in examples}) == len(examples)


@pytest.mark.parametrize(
    ("name", "text", "column", "sources"),
    [
        ("in.txt", "source\n\na\tb\n", None, ["source", "", "a\tb"]),
        ("in.tsv", "a\tb\n\n", None, ["a\tb", ""]),
        ("in.tsv", "a\tb\nc\td\n", "2", ["b", "d"]),
        ("in.txt", "a\n\nb\n", "de", ["a", "", "b"]),
        ("in.csv", 'text\n"a, b"\n\n c\n', None, ["a, b", "", " c"]),
        ("in.csv", "id,question\n1,a\n2,\n", None, ["a", ""]),
        ("in.csv", "target,source\na,b\n", None, ["b"]),
        ("in.csv", "word,w\na,b\n", None, ["word", "a"]),
        ("in.csv", "", None, []),
        ("in.json", '["a", "", "b"]', None, ["a", "", "b"]),
        ("in.jsonl.gz", '{"id": 1, "source": ["a", "b"]}', None, ["a b"]),
    ],
)
def test_sources(save, name, text, column, sources):
    assert read_sources(save(name, text), ReadOptions(source_column=column)) == sources


def test_sentences_that_a_csv_name_cuts_at_their_commas_get_a_notice(save, caplog):
    caplog.set_level(logging.INFO)
    assert read_sources(save("in.csv", "Ja, er läuft.\nNein, sie geht.\n")) == ["Ja", "Nein"]
    assert "source column 1" in caplog.text


def test_a_table_on_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"de,en\nHund,dog\n")))
    assert read_sources("-", ReadOptions(source_column="en")) == ["dog"]


@pytest.mark.parametrize(
    ("name", "examples", "references", "start"),
    [
        ("cmudict/cmudict-0.7b.test.gz", 12855, 12855, "ABADI"),
        ("sigmorphon2021_g2p/fre_test.tsv", 1000, 1000, "aaron"),
        ("geoquery/train.txt", 600, 600, "where is c0"),
        ("atis_lambda/dev.txt", 491, 491, "ci0 to ci1"),
        ("samsum/val.json.gz", 818, 818, "A: Hi Tom"),
        ("scitldr/dev.jsonl.gz", 619, 1453, "Mixed precision"),
    ],
)
def test_public_data_sets(public_data, name, examples, references, start):
    pairs = read_pairs(public_data / name)
    assert (len(pairs), sum(map(len, pairs["targets"]))) == (examples, references)
    assert pairs["source"][0].startswith(start)
