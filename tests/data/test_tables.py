import csv
import datetime
import io
import json
import logging
import sys

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.core.errors import InputError
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import choose_format
from seqsmith.data.schema import Column, Schema
from seqsmith.data.table import Records, table_from_memory


class Labelled(Schema):
    columns = (Column("label", "label", names=("label",)),)
    formats = (JSON, DELIMITED)


def cells_of(table):
    return [list(row) for row in zip(*map(table.texts, range(table.width)), strict=True)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def write_and_read(name, content, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        given = DataFile(folder / name), Labelled(), ReadOptions(**options)
        rows = choose_format(*given).read(*given)
        return rows.table() if isinstance(rows, Records) else rows

    return write_and_read


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("t.csv", 'text,label\n"a, b",null\nNA,1.50\n', [2, 3]),
        ("t.csv", "text;label\r\na, b;null\r\nNA;1.50", [2, 3]),
        ("t.csv", 'text, label\n"a, b", null\nNA, 1.50\n', [2, 3]),
        ("t.csv", 'text, label\n"a, b","null"\nNA, 1.50\n', [2, 3]),
        ("t.csv", 'text,label,\n"a, b",null,\nNA,1.50,\n', [2, 3]),
        ("t.csv", "sep=:\ntext:label\na, b:null\nNA:1.50\n", [3, 4]),
        ("t.csv", "My export;\n;\ntext;label\n\na, b;null\n;\nNA;1.50\n\n", [5, 7]),
        ("t.txt", "text;label\na, b;null\nNA;1.50\n", [2, 3]),
        ("t.txt", "text   label\na, b  null\nNA     1.50\n", [2, 3]),
        ("t.TSV", "Title\ntext\tlabel\na, b\tnull\nNA\t1.50\n", [3, 4]),
        ("t.jsonl", '{"text": "a, b", "label": "null"}\n\n{"label": 1.50, "text": "NA"}', [1, 3]),
        ("t.data", '{"text": "a, b", "label": "null"}\n{"text": "NA", "label": 1.50}', [1, 2]),
        ("t.json", '[{"text": "a, b", "label": "null"}, {"text": "NA", "label": 1.50}]', [1, 2]),
        ("t.json", '{"data": [{"text": "a, b", "label": "null"}, {"text": "NA", "label": 1.50}]}', [1, 2]),
        ("t.json", '{"text": ["a, b", "NA"], "label": ["null", 1.50]}', [1, 2]),
        ("t.json", '{"text": {"7": "a, b", "3": "NA"}, "label": {"7": "null", "3": 1.50}}', [1, 2]),
        ("t.csv", '\ufefftext,label\n"a, b",null\n\ufefftext,label\nNA,1.50\n', [2, 4]),
        ("t.jsonl", '{"text": "a, b", "label": "null"}\n\ufeff{"text": "NA", "label": 1.50}', [1, 2]),
    ],
)
def test_formats_give_the_same_table_with_their_own_line_numbers(read, name, content, lines):
    table = read(name, content)
    assert (table.names, cells_of(table)) == (["text", "label"], [["a, b", "null"], ["NA", "1.50"]])
    assert table.lines == lines


def test_header_title_and_empty_rows_are_announced(read, caplog):
    caplog.set_level(logging.INFO)
    read("t.csv", "Export\ntext,label\n\na,b\ntext,label\n")
    assert "skipped the repeated header in line 5" in caplog.text
    for notice in ("title above the header (line 1)", "line 2 is the header", "skipped empty line 3"):
        assert notice in caplog.text


def test_header_and_delimiter_can_be_set(read):
    assert cells_of(read("t.csv", "text,label\na,b\n", header=False)) == [["text", "label"], ["a", "b"]]
    assert read("t.csv", "Title\nfoo,bar\na,b\n", header=True).names == ["foo", "bar"]
    assert cells_of(read("t.txt", "a => b\tc\n", delimiter=" => ")) == [["a", "b\tc"]]
    assert cells_of(read("t.csv", "a,b,c\td\n", delimiter="tab")) == [["a,b,c", "d"]]


def test_csv_keeps_line_breaks_lone_cr_indents_and_long_fields(read):
    long, limit = "x" * 200_000, csv.field_size_limit()
    table = read("t.csv", f'text,label\r\n"one\r\ntwo",a\rb\r\n{long},  indented\r\n')
    assert cells_of(table) == [["one\ntwo", "a\rb"], [long, "  indented"]]
    assert table.lines == [2, 4]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "rows",
    [
        [['"open', "nan"], ["b", '"c"']],
        [["a", '"open'], ["b", 'close"']],
        [['"Hello."', '"Hallo."'], ["a", "b"]],
        [['"Yes," he said, "no"', '5" disk'], ['""', '"']],
    ],
)
def test_quotation_marks_in_a_tsv_are_text(read, rows):
    assert cells_of(read("t.tsv", "".join("\t".join(row) + "\n" for row in rows))) == rows


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("cell", ['Er sagte "Hallo".', '"Hi"', '"', "a\tb", "one\ntwo\nthree"])
def test_a_tsv_that_pandas_quoted_is_unquoted(read, cell, quoting):
    rows = [["a", "b"], [cell, " c"]]
    content = pd.DataFrame(rows).to_csv(sep="\t", index=False, header=False, quoting=quoting)
    assert cells_of(read("t.tsv", content)) == cells_of(read("t.txt", content)) == rows


def test_a_tsv_from_excel_is_unquoted_and_a_lone_mark_stays(read):
    assert read("t.tsv", '"a, b"\tc\nd\te\n').texts(0) == ["a, b", "d"]
    assert read("t.tsv", '"say ""hi"""\tc\n5" disk\te\n').texts(0) == ['say "hi"', '5" disk']


def test_a_message_names_only_the_first_of_very_many_columns(read):
    with pytest.raises(InputError, match=r"40 '39' and 960 more\."):
        read("t.json", json.dumps(dict.fromkeys(range(1000), "a"))).find_column("x", "--x")


CELLS = st.text('a,;"\t\n |é', max_size=6).map(lambda text: f"{text}.")


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(read, rows, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([["text", "label"], *rows])
    assert cells_of(read("t.csv", content.getvalue())) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tsv", "a\tb\nc\td\te\nf\tg\n", "line 2: 3 columns where the table has 2"),
        ("t.tsv", "b\tc\na\nd\te\n", "line 2: 1 column where the table has 2"),
        ("t.csv", "text,label,\na,b,c\n", "line 2: 3 columns"),
        ("t.tsv", 'a"\tb\nc\t"d\ne"\n', "line 3: 1 column.* To quote a field"),
        ("t.csv", 'text,label\na,b\n"open,c\nd,e\n', 'line 3: a field that opens with "'),
        ("t.csv", "a,b;c\nd,e;f\n", "--delimiter"),
        ("t.jsonl", '{"a": "b"}\n{"a": "c"\n{"a": "d"}\n', "line 2: not valid JSON"),
        ("t.json", '[\n{"a": "b"},\n{"a": }\n]', "line 3: not valid JSON"),
        ("t.jsonl", '{"a": "b"}\n{"b": "c"}\n', "line 2: 'a' is missing"),
        ("t.json", '[{"a": "b"}, {"a": [{"c": "d"}]}]', "item 2: 'a' holds"),
        ("t.json", '[{"a": "b"}, "c"]', "item 2: 'c' is not shaped like the first"),
        ("t.xlsx", "PK\x03\x04 cut off", "not a readable xlsx"),
    ],
)
def test_broken_tables_are_refused_with_their_place(read, name, content, message):
    with pytest.raises(InputError, match=message):
        cells_of(read(name, content))


def test_columns_are_found_by_name_case_dotted_name_and_number(read):
    table = read("t.jsonl", '{"ID": 7, "translation": {"de": "Hund", "en": "dog"}}')
    assert [table.find_column(choice, "--x") for choice in ("id", "translation.de", "EN", "2")] == [
        0,
        1,
        2,
        1,
    ]
    for choice in ("fr", "0", "4"):
        with pytest.raises(InputError, match=r"--x .* no column.*2 'translation\.de'"):
            table.find_column(choice, "--x")


def test_workbook(read, caplog):
    caplog.set_level(logging.INFO)
    rows = [["Title"], [], ["text", "label"], [12, 2.5], [datetime.date(2024, 3, 1)]]
    table = read("t.xlsx", workbook(notes=[["Read me"]], data=rows))
    assert (cells_of(table), table.lines) == ([["12", "2.5"], ["2024-03-01", ""]], [4, 5])
    assert "reading the sheet 'data', not 'notes'" in caplog.text


def test_workbook_escapes_are_undone_and_cells_without_a_value_are_named(read, caplog):
    assert cells_of(read("t.xlsx", workbook(data=[["a_x000B_b_x000D_\nc", "_x0041_"]]))) == [
        ["a\vb\r\nc", "_x0041_"]
    ]
    assert not caplog.records
    assert cells_of(read("t.xlsx", workbook(data=[["a", "=A1"], ["#N/A", "b"]]))) == [
        ["a", ""],
        ["", "b"],
    ]
    assert "cells B1, A2" in caplog.text


def test_several_sheets_of_data_need_a_choice(read):
    content = workbook(train=[["text", "label"], ["a", "x"]], test=[["text", "label"], ["b", "y"]])
    with pytest.raises(InputError, match=r"'train', 'test'.*--sheet"):
        read("t.xlsx", content)
    assert cells_of(read("t.xlsx", content, sheet="Test")) == [["b", "y"]]


MOMENT = datetime.datetime(2024, 3, 1, 14, 5, 9)
SHOWN = [
    (7, "000", "007"),
    (0.5, "0%", "50%"),
    (0.125, "0%", "13%"),
    (1.5, "0.00", "1.50"),
    (0.1 + 0.2, "General", "0.3"),
    (1234567.5, '#,##0.00 "€"', "1,234,567.50 €"),
    (-5, "[$£-809]#,##0;[Red]\\([$£-809]#,##0\\)", "(£5)"),
    (-5, "0.0", "-5.0"),
    (5551234, "000-0000", "555-1234"),
    (12345, "0.00E+00", "1.23E+04"),
    (12, "@", "12"),
    (MOMENT, "dd.mm.yyyy", "01.03.2024"),
    (MOMENT, "d-mmm-yy h:mm AM/PM", "1-Mar-24 2:05 PM"),
    (MOMENT, 'yyyy"年"m"月"d"日"', "2024年3月1日"),
    (MOMENT, "mm-dd-yy", "2024-03-01"),
    (MOMENT.time(), "mm:ss", "05:09"),
]


def test_cells_are_read_as_they_are_shown_and_a_merged_one_applies_to_its_rows(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Title"])
    book.active.append(["text", "label"])
    for row, (value, code, _) in enumerate(SHOWN, 3):
        book.active.cell(row, 1, value).number_format = code
    book.active["B3"], book.active["B6"], book.active["B18"] = "x", "y", "z"
    for cells in ("A1:B1", "B3:B5", "B6:B17"):
        book.active.merge_cells(cells)
    book.save(content)
    table = read("t.xlsx", content.getvalue())
    assert table.texts(0) == [text for *_, text in SHOWN]
    assert "".join(table.texts(1)) == "xxx" + "y" * 12 + "z"


def test_class_names_come_from_hugging_face_metadata(read):
    features = {"tags": {"feature": {"names": ["O", "B-X"], "_type": "ClassLabel"}, "_type": "Sequence"}}
    metadata, content = {"huggingface": json.dumps({"info": {"features": features}})}, io.BytesIO()
    pq.write_table(pa.table({"id": [1], "tags": [[1, 0]]}, metadata=metadata), content)
    table = read("t.parquet", content.getvalue())
    assert table.class_names == {"tags": ["O", "B-X"]}


def test_workbook_without_openpyxl_names_the_install_command(read, monkeypatch):
    content = workbook(data=[["a", "b"]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"pip install 'seqsmith\[excel\]'"):
        read("t.xlsx", content)


def test_missing_values_of_a_data_frame_are_empty():
    frame = pd.DataFrame({"text": pd.array(["nan", None], dtype="string"), "label": [float("nan"), 3]})
    assert cells_of(table_from_memory(frame)) == [["nan", ""], ["", "3"]]
