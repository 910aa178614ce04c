"""`metric` reads a column of a table, and never its header or its other columns."""

import openpyxl
import pytest

import seqsmith

TEXTS = ["one, two", 'a "b" c']
TABLE = 'source,prediction,reference\nx,"one, two","one, two"\ny,no,"a ""b"" c"\n'


def test_outputs_and_references_are_found_by_their_names(tmp_path):
    (table := tmp_path / "both.csv").write_text(TABLE)
    assert seqsmith.metric("exact_match", TEXTS, table)["exact_match"] == 100
    scores = seqsmith.metric("exact_match", table, table)
    assert (scores["exact_match"], scores["examples"]) == (50, 2)


def test_columns_without_names_are_not_scored_as_one_text(tmp_path):
    (table := tmp_path / "pairs.csv").write_text("a b,x y\nc d,u v\n")
    with pytest.raises(seqsmith.InputError, match="cannot tell the reference"):
        seqsmith.metric("chrf", ["x y", "u v"], table)


def test_the_command_takes_a_sheet_and_a_header(tmp_path, command):
    book = openpyxl.Workbook()
    book.active.append(["other"])
    sheet = book.create_sheet("test")
    for text in ("Englisch", *TEXTS):
        sheet.append([text])
    book.save(truth := tmp_path / "truth.xlsx")
    flags = ("--sheet", "test", "--header")
    assert "100.00" in command("metric", "bleu_1", truth, truth, *flags)[1]
    assert "100.00" in command("metric", "chrf", "-", truth, *flags, stdin="\n".join(TEXTS).encode())[1]
