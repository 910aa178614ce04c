"""A table through a model: every row and cell comes back, with a prediction and its confidence."""

import csv
import datetime
import json
import logging
import re
import string
import sys
import types
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from toy_words import reviews, succeed, train

import seqsmith
from seqsmith.api import tables
from seqsmith.api.console import showing_work

STORED = Path(__file__).parents[1] / "stored" / "models"
NUMBERS = {"bad": 0, "good": 10, "odd": -1}
HEADER = ["id", "note", "Beschreibung"]
ROWS = [
    ["007", "#N/A", "awful"],
    ["1e5", "-5", ""],
    ["2024-03-01", ' "so", he said; \r\tok', "great,\ncafe\u0301"],
    ["+49 30 12", "@anna", "weird"],
]
LABELS = [0, None, 10, -1]


@pytest.fixture(scope="module")
def model(tmp_path_factory, one_thread):
    rows = [{"Beschreibung": text, "Art": NUMBERS[label]} for text, label in reviews(90)]
    return train("classify", rows, steps=10, out=tmp_path_factory.mktemp("tables"))


def write_csv(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def rows_in(path):
    if path.suffix == ".xlsx":
        rows = openpyxl.load_workbook(path).active.values
        return [
            [openpyxl.utils.escape.unescape(one) if isinstance(one, str) else one for one in row]
            for row in rows
        ]
    if path.suffix in (".csv", ".tsv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))
    is_parquet = path.suffix == ".parquet"
    records = (
        pq.read_table(path).to_pylist()
        if is_parquet
        else list(map(json.loads, path.read_bytes().splitlines()))
    )
    return [list(records[0]), *(list(record.values()) for record in records)]


def texts(rows):
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


@pytest.mark.parametrize("second", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("first", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
def test_every_cell_survives_between_any_two_formats(model, first, second, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 3)
    once, twice = tmp_path / f"once.{first}", tmp_path / f"twice.{second}"
    assert model.predict(write_csv(tmp_path / "in.csv", [HEADER, *ROWS]), out=once) == LABELS
    assert model.predict(once, out=twice) == LABELS
    header, *rows = texts(rows_in(twice))
    assert header == [*HEADER, "prediction", "confidence", "prediction_2", "confidence_2"]
    assert [row[:3] for row in rows] == ROWS
    assert [row[3] for row in rows] == [row[5] for row in rows] == ["0", "", "10", "-1"]
    sure = [record["confidence"] for record in model.predict([row[2] for row in ROWS], details=True)]
    assert [float(row[6]) for row in rows] == pytest.approx(sure, abs=1e-4)


def test_the_command_keeps_a_files_layout_and_never_replaces_it(model, command, tmp_path):
    table, out = tmp_path / "in.csv", tmp_path / "out.csv"
    table.write_bytes("\ufeffExport März\r\n\r\nid;Beschreibung\r\n1;awful\r\n;\r\n2;great\r\n".encode())
    assert succeed(command, "predict", model.folder, table, "--out", out) == ""
    lines = [line.rpartition(";")[0] for line in out.read_bytes().decode().split("\r\n")]
    assert lines == [
        "\ufeffExport März;;",
        ";;",
        "id;Beschreibung;prediction",
        "1;awful;0",
        ";;",
        "2;great;10",
        "",
    ]
    for words, message in (
        (["--out", out], "add --overwrite"),
        (["--out", table, "--overwrite"], "never replaced"),
        (["--out", tmp_path / "out.xls"], "End its name in"),
        (["--out", tmp_path / "new.csv", "--json"], "Leave --json"),
    ):
        status, _, errors = command("predict", model.folder, table, *words)
        assert status == 2 and message in errors
    succeed(command, "predict", model.folder, "--out", out, "--overwrite", stdin=b"awful, so\ngreat\n")
    assert [row[:2] for row in rows_in(out)] == [["input", "prediction"], ["awful, so", "0"], ["great", "10"]]


def test_a_column_called_text_is_found_among_unknown_ones(model, tmp_path):
    model.predict(
        write_csv(tmp_path / "in.csv", [["", "a", "a", "Text"], [0, 1, 2, "great"]]),
        out=tmp_path / "out.jsonl",
    )
    header, row = rows_in(tmp_path / "out.jsonl")
    assert (header[:4], row[:5]) == (["column_1", "a", "a_2", "Text"], ["0", "1", "2", "great", 10])


def test_bare_quotation_marks_between_tabs_stay_bare(model, tmp_path):
    (table := tmp_path / "in.tsv").write_text('Beschreibung\tsize\n"great" film\t5"\n')
    model.predict(table, out=tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().splitlines()[1].startswith('"great" film\t5"\t10\t0.')


def test_no_text_becomes_a_formula(model, tmp_path):
    attacks = ["=1+1", "+1+1", "-2+cmd|' /C calc'!A0", "@SUM(1)", " =A1", "x;=SUM(1)"]
    records = [{"=name": text, "Beschreibung": "great"} for text in attacks]
    for name in ("out.xlsx", "out.csv"):
        model.predict(records, out=tmp_path / name)
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ("=name", *attacks)]
    guarded = ["'=name", *(f"'{text}" for text in attacks[:-1]), "x;'=SUM(1)"]
    assert [row[0] for row in rows_in(tmp_path / "out.csv")] == guarded
    with pytest.raises(seqsmith.InputError, match="row 2 has a text of over 32,767 characters"):
        model.predict([{"Beschreibung": "a" * 40_000}], out=tmp_path / "long.xlsx")


def test_amounts_and_phone_numbers_stay_as_they_are(model, tmp_path):
    cells = ["+49 (0)30 123-45", "+1-555-010-9999 x12", "-$5", "-1.200,00 €", "-5 EUR", "-1e-5", "-1-A1"]
    model.predict([{"cell": cell, "Beschreibung": "great"} for cell in cells], out=tmp_path / "out.csv")
    assert [row[0] for row in rows_in(tmp_path / "out.csv")[1:]] == [*cells[:-1], "'-1-A1"]


def test_each_level_of_an_index_is_written_once(model, tmp_path):
    frame = pd.DataFrame({"id": [7], "day": ["Mon"], "Beschreibung": ["great"]}).set_index("day")
    model.predict(frame.set_index("id", append=True, drop=False), out=tmp_path / "out.csv")
    assert [row[:3] for row in rows_in(tmp_path / "out.csv")] == [
        ["day", "id", "Beschreibung"],
        ["Mon", "7", "great"],
    ]


def test_a_table_with_an_empty_text_is_compared_with_its_own_predictions(model, tmp_path):
    rows = [["Beschreibung", "Art"], ["awful", 0], ["", 0], ["great", 10], ["weird", -1]]
    test = write_csv(tmp_path / "test.csv", rows)
    model.predict(test, out=tmp_path / "out.csv")
    found = seqsmith.compare("classify", test=test, models=[model], predictions=[tmp_path / "out.csv"])
    assert [scores["accuracy"] for scores in found.scores.values()] == [100, 100]


def test_a_workbook_keeps_all_but_the_new_cells_as_it_was(model, tmp_path):
    book, day = openpyxl.Workbook(), datetime.datetime(2024, 3, 1, 9, 30)
    book.active.append(["a note"])
    sheet = book.create_sheet("Tickets")
    for row in (
        ["March"],
        [],
        ["id", "day", "sum", "Beschreibung"],
        [7, day, "=1/3", "awful"],
        [],
        [8, None, 1 / 3, "great"],
    ):
        sheet.append(row)
    sheet["A4"].number_format, sheet["C6"].number_format = "000", "0.0"
    sheet["D3"].font = openpyxl.styles.Font(bold=True)
    book.save(table := tmp_path / "in.xlsx")
    model.predict(table, out=tmp_path / "out.xlsx")
    with zipfile.ZipFile(table) as old, zipfile.ZipFile(tmp_path / "out.xlsx") as new:
        assert [name for name in old.namelist() if old.read(name) != new.read(name)] == [
            "xl/worksheets/sheet2.xml"
        ]
    written = openpyxl.load_workbook(tmp_path / "out.xlsx")["Tickets"]
    assert [row[:4] for row in written.values] == list(sheet.values)
    assert [cell.value for cell in written["E"]] == [None, None, "prediction", 0, None, 10] and written[
        "F3"
    ].font.b
    model.predict(table, out=tmp_path / "out.jsonl")
    _, first, _, last = rows_in(tmp_path / "out.jsonl")
    assert (first[:2], last[:3]) == (["007", "2024-03-01 09:30:00"], [8, None, pytest.approx(1 / 3)])


@pytest.mark.parametrize(("used", "first"), [(None, 3), ("formula", 5), ("merged", 6)])
def test_new_columns_follow_the_last_used_one_and_not_the_last_formatted_one(model, tmp_path, used, first):
    book = openpyxl.Workbook()
    for number, row in enumerate((["id", "Beschreibung"], [1, "awful"], [2, "great"]), 1):
        book.active.append(row)
        for column in range(3, 27):
            book.active.cell(number, column).number_format = "yyyy"
    if used == "formula":
        book.active["D2"] = "=A2"
    if used == "merged":
        book.active.merge_cells("B3:E3")
    book.save(table := tmp_path / "in.xlsx")
    model.predict(table, out=tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [sheet.cell(row, first).value for row in (1, 2, 3)] == ["prediction", 0, 10]
    assert (sheet["D2"].value == "=A2", sheet["Z3"].number_format) == (used == "formula", "yyyy")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as written:
        places = re.findall(rb'<c r="(\w)2"', written.read("xl/worksheets/sheet1.xml"))
    assert b"".join(places) == string.ascii_uppercase.encode()


def test_json_and_parquet_keep_their_types(model, tmp_path):
    lines = [
        '{"Beschreibung": "great", "n": 1.50, "id": 12345678901234567890123, "m": {"a": [true, null]}',
        '{"n": "1"',
    ]
    (table := tmp_path / "in.jsonl").write_text("".join(f"{line}}}\n" for line in lines))
    for name in ("out.jsonl", "out.parquet", "out.json"):
        assert model.predict(table, out=tmp_path / name) == [10, None]
    written = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [line.partition(', "prediction"')[0] for line in written] == lines
    assert json.loads((tmp_path / "out.json").read_text()) == list(map(json.loads, written))
    assert rows_in(tmp_path / "out.parquet")[1][1:3] == ["1.50", "12345678901234567890123"]
    typed = {"n": pa.array([1, None], pa.int8()), "price": [Decimal("1.50"), None], "raw": [b"\xff", b""]}
    frame = pd.DataFrame({"Beschreibung": ["awful", None]}, index=["x", "y"])
    for arrow in (pa.table({"Beschreibung": ["awful", None], **typed}), pa.Table.from_pandas(frame)):
        pq.write_table(arrow, table := tmp_path / "in.parquet")
        model.predict(table, out=tmp_path / "out.parquet", overwrite=True)
        model.predict(table, out=tmp_path / "out.xlsx", overwrite=True)
        assert pq.read_table(tmp_path / "out.parquet").select(arrow.column_names).equals(pq.read_table(table))
    assert list(pd.read_parquet(tmp_path / "out.parquet").index) == ["x", "y"]


def test_frames_come_back_with_their_index(model, tmp_path):
    columns = {"n": [1, 2, 3], "Beschreibung": ["great", None, "awful"]}
    frame = pd.DataFrame(columns, index=pd.Index(["b", "a", "b"], name="ticket"))
    found = model.predict(frame, out=tmp_path / "out.csv")
    pd.testing.assert_frame_equal(found[list(columns)], frame)
    assert list(frame) == list(columns) and found["prediction"].tolist() == [10, pd.NA, 0]
    assert [row[0] for row in rows_in(tmp_path / "out.csv")] == ["ticket", "b", "a", "b"]
    assert model.predict(frame["Beschreibung"]) == [10, None, 0]
    assert list(model.predict(frame[:0])) == [*columns, "prediction", "confidence"]
    assert model.predict(pl.DataFrame(columns))["prediction"].to_list() == [10, None, 0]
    assert model.predict(pa.table(columns))["prediction"].to_pylist() == [10, None, 0]


def test_hugging_face_data_sets():
    datasets = pytest.importorskip("datasets")
    rows = [{"text": text, "label": label} for text, label in reviews(60)]
    data = datasets.Dataset.from_list(rows).class_encode_column("label").shuffle(seed=0)
    found = train("classify", data, steps=5).predict(data)
    assert (
        list(found["prediction"]) == list(data["label"]) and found.features["label"] == data.features["label"]
    )
    with pytest.raises(seqsmith.InputError, match=r"as in data\['train'\]"):
        train("classify", datasets.DatasetDict(train=data))


def test_a_translator_and_a_tagger_take_tables(tmp_path):
    speller, tagger = seqsmith.load(STORED / "1-lstm"), seqsmith.load(STORED / "1-tag")
    found = speller.predict(pd.DataFrame({"id": [1, 2], "source": ["abc", "cab"]}))
    assert (
        found["prediction"].tolist() == speller.predict(["abc", "cab"])
        and found["confidence"].between(0, 1).all()
    )
    words = ["ask", "Ann", "in", "Oslo"]
    tags = [tag for _, tag in tagger.predict([words])[0]]
    assert tagger.predict(pl.DataFrame({"tokens": [words]}))["prediction"].to_list() == [tags]
    table = write_csv(tmp_path / "in.tsv", [["id", "body"], [1, " ".join(words)], [2, ""]], delimiter="\t")
    wanted = " ".join(map("/".join, zip(words, tags, strict=True)))
    assert tagger.predict(table, out=tmp_path / "out.csv", source_column="body") == [wanted, ""]
    table = write_csv(tmp_path / "in.csv", [["word", "n"], *zip(words, "1234", strict=True), [], ["in", "5"]])
    tagger.predict(table, out=tmp_path / "words.csv")
    assert [row[2] for row in rows_in(tmp_path / "words.csv")] == [
        "prediction",
        *tags,
        "",
        tagger.predict("in")[0][1],
    ]


def test_python_says_which_columns_it_chose_unless_logging_is_set_up(model, monkeypatch, capsys):
    frame, logger = pd.DataFrame({"n": [1], "Beschreibung": ["great"]}), logging.getLogger("seqsmith")
    model.predict(frame)
    assert not capsys.readouterr().err
    monkeypatch.setattr(logger, "propagate", False)
    monkeypatch.setattr(logger, "handlers", [])
    train("classify", pd.DataFrame(reviews(30), columns=["body", "mood"]), steps=1).predict(
        frame.rename(columns={"Beschreibung": "body"})
    )
    said = capsys.readouterr().err
    assert (
        "text 'body', label 'mood'." in said
        and "reading 'body', as in training." in said
        and not logger.handlers
    )


def test_a_notebook_gets_a_bar(monkeypatch):
    shown = []
    output = types.SimpleNamespace(update=lambda content, raw: shown.append(content))
    shell = types.SimpleNamespace(
        get_ipython=lambda: types.SimpleNamespace(kernel=None),
        display=types.SimpleNamespace(display=lambda *_, **__: output),
    )
    monkeypatch.setitem(sys.modules, "IPython", shell)
    with showing_work() as show:
        show("<step>", 0.5)
    assert shown[0]["text/html"] == '<progress value="0.500"></progress> <code>&lt;step&gt;</code>'
    assert shown[1:] == [{"text/plain": ""}]


def test_saving(model, tmp_path):
    def sureness(one):
        return one.predict("great", details=True)["confidence"]

    own = train("classify", reviews(30), steps=1)
    own.save(tmp_path / "a")
    first = seqsmith.load(tmp_path / "a")
    assert sureness(first) == sureness(own) and first.evaluate(reviews(30)) == own.evaluate(reviews(30))
    own.network.blend.mul_(0.1)
    own.save(tmp_path / "b")
    assert (
        sureness(seqsmith.load(tmp_path / "b")) == pytest.approx(sureness(own), abs=1e-4) != sureness(first)
    )
    with pytest.raises(seqsmith.InputError, match="overwrite=True"):
        model.save(tmp_path / "a")
    with pytest.raises(seqsmith.InputError, match="holds files, but no model"):
        model.save(tmp_path, overwrite=True)
    model.save(tmp_path / "a", overwrite=True)
    assert seqsmith.load(tmp_path / "a").predict("great") == 10
    with pytest.raises(seqsmith.InputError, match="has been changed or removed"):
        first.save(tmp_path / "c")
