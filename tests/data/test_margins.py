"""Headers, titles, units and totals are read right, or stop the command."""

import pytest
from readers import read_inputs, read_labelled, read_pairs, read_text_lines

from seqsmith.core.errors import InputError
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import without_blanks

WORDS = list(
    zip(
        ["dog", "cat", "house", "tree", "water", "bread"],
        ["hund", "katze", "haus", "baum", "wasser", "brot"],
        strict=True,
    )
)
SENTENCES = [(f"the {one} is here .", f"hier ist {two} .") for one, two in WORDS]
RUSSIAN = [(two, f"слово{'а' * at}") for at, (_, two) in enumerate(WORDS)]
PHONES = [(one, " ".join(one.upper())) for one, _ in WORDS]


@pytest.fixture
def save(tmp_path):
    def write(name, rows):
        delimiter = "," if name.endswith(".csv") else "\t"
        (tmp_path / name).write_text("".join(delimiter.join(row) + "\n" for row in rows), "utf-8")
        return tmp_path / name

    return write


def pairs_in(path, **options):
    data = read_pairs(path, ReadOptions(**options))
    return [(source, target) for source, (target,) in zip(data["source"], data["targets"], strict=True)]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize(
    ("above", "body", "below"),
    [
        ([("word", "lemma")], WORDS, []),
        ([("lemma", "form")], WORDS, []),
        ([("id", "en")], WORDS, []),
        ([("no", "en")], SENTENCES, []),
        ([("it", "es")], SENTENCES, []),
        ([("Details", "Values"), ("source", "target")], WORDS, []),
        ([("0", "1")], WORDS, []),
        ([("My words",)], WORDS, []),
        ([("单词表", ""), ("", "")], WORDS, []),
        ([("source", "target"), ("(text)", "[text]")], WORDS, []),
        ([("source", "target"), ("string", "string")], SENTENCES, []),
        ([], WORDS, [("Total", "")]),
        ([], SENTENCES, [("Yhteensä", "6")]),
        ([], [(one, str(len(one))) for one, _ in WORDS], [("Σύνολο", "25")]),
    ],
)
def test_rows_around_the_data_are_no_examples(save, name, above, body, below):
    assert pairs_in(save(name, [*above, *body, *below])) == body


@pytest.mark.parametrize(
    ("first", "body"),
    [
        (("it", "es"), WORDS),
        (("Frage", "Antwort"), SENTENCES),
        (("Englisch_1", "Deutsch_1"), WORDS),
        (("Wort", "Übersetzung"), RUSSIAN),
        (("单词", "翻译"), WORDS),
        (("word", "wurzel"), WORDS),
        (("Englanti", "Saksa"), [(one, two.title()) for one, two in WORDS]),
    ],
)
def test_a_first_row_in_doubt_stops_until_a_flag_settles_it(save, first, body):
    path = save("a.tsv", [first, *body])
    with pytest.raises(InputError, match=f"line 1: .*'{first[0]}', '{first[1]}'.*--no-header.*--header"):
        pairs_in(path)
    assert pairs_in(path, header=True) == body
    assert pairs_in(path, header=False) == [first, *body]


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "AH"), *PHONES],
        [("aa", "ɑː"), *PHONES],
        [("word", "W ER D"), *PHONES],
        [("Aaron", "Aarons"), *WORDS],
        [("form", "forms"), *WORDS],
        [("Hi.", "Hallo!"), *SENTENCES],
        [*WORDS, ("total", "gesamt")],
        [("source", "target"), ("text", "number"), *WORDS],
        [(word, str(at)) for at, word in enumerate(["zero", "one", "two", "three", "four", "five", "six"])],
    ],
)
def test_ordinary_word_lists_are_read_whole(save, rows):
    assert pairs_in(save("a.tsv", rows)) == [row for row in rows if row != ("source", "target")]


def test_a_title_with_a_delimiter_in_it_stops(save):
    with pytest.raises(InputError, match=r"'Export', 'May 2024' is an example or a title"):
        pairs_in(save("a.csv", [("Export", "May 2024"), (), *WORDS]))


def test_row_numbers_are_no_language(save):
    with pytest.raises(InputError, match="cannot tell the source and the target"):
        pairs_in(save("a.csv", [("id", "en"), *((str(at), one) for at, (one, _) in enumerate(WORDS))]))


def test_an_unknown_header_over_labels_is_no_class(save):
    rows = [(f"这部电影{'很' * at}", "好坏"[at % 2]) for at in range(10)]
    with pytest.raises(InputError, match="--header"):
        read_labelled(save("a.csv", [("文本", "标签"), *rows]))


def test_an_error_that_a_spreadsheet_wrote_is_no_text(save):
    assert pairs_in(save("a.csv", [("a", "#N/A"), ("#1", "b")])) == [("a", ""), ("#1", "b")]


def test_each_row_of_inputs_gets_its_output(save):
    rows = [("id", "source"), ("1", "a"), ("", ""), (), ("Total", ""), ("4", "b"), ()]
    assert read_inputs(save("a.csv", rows))["source"] == ["a", "", "", "", "b"]


def test_losing_over_a_tenth_of_the_pairs_stops():
    kept = [(f"s{at}", "t") for at in range(18)]
    assert len(without_blanks(read_pairs([*kept, *[("s", "")] * 2, *[("", "")] * 9]))) == 18
    with pytest.raises(InputError, match="one side is empty, so 3 of 21 examples would be lost"):
        without_blanks(read_pairs([*kept, *[("s", "")] * 3]))


def test_a_language_model_reads_the_text_column(save):
    path = save("a.csv", [("id", "text", "year"), ("1", '"a\nb"', "1999"), ("2", "c", "2000")])
    assert read_text_lines(path)["text"] == ["a", "b", "c"]
    assert read_text_lines(path, ReadOptions(format="lines"))["text"][0] == "id,text,year"
    with pytest.raises(InputError, match="--source-column"):
        read_text_lines(save("a.tsv", WORDS))
    assert read_text_lines(save("a.tsv", WORDS), ReadOptions(source_column=2))["text"][0] == "hund"
