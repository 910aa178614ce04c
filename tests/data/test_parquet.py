"""Parquet is one format for every schema that reads tables."""

import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from readers import read_inputs, read_labelled, read_pairs, read_questions, read_segmented, read_tagged

from seqsmith import InputError
from seqsmith.data import limits
from seqsmith.data.options import ReadOptions

TABLES = {
    "pairs": (read_pairs, {"target": ["cheese", "dog"], "source": ["Käse", "Hund"]}),
    "labels": (read_labelled, {"text": ["so fine", "so dull"], "label": [1, 0]}),
    "several labels": (read_labelled, {"text": ["so fine", "so dull"], "labels": [["a", "b"], []]}),
    "tags": (read_tagged, {"tokens": [["Ann", "runs"], ["Go"]], "tags": [["B-PER", "O"], ["O"]]}),
    "words": (read_segmented, {"words": [["李华", "住"], ["上海"]]}),
    "questions": (read_questions, {"story": [["Ann left."]], "question": ["Who left?"], "answer": ["Ann"]}),
}


@pytest.mark.parametrize("case", TABLES)
def test_a_file_of_pandas_or_polars_reads_as_its_columns_do(case, tmp_path):
    read, columns = TABLES[case]
    frame = pd.DataFrame(columns)
    frame.index = [f"row {at}" for at in range(len(frame))]
    frame.to_parquet(tmp_path / "a.parquet")
    pl.DataFrame(columns).write_parquet(tmp_path / "no extension")
    assert (
        read(tmp_path / "a.parquet").columns
        == read(tmp_path / "no extension").columns
        == read(columns).columns
    )


def test_the_struct_of_a_hub_translation_set_gives_two_languages(tmp_path):
    parquet.write_table(
        pa.table({"id": [1], "translation": [{"de": "Hund", "en": "dog"}]}), tmp_path / "a.parquet"
    )
    assert read_pairs(tmp_path / "a.parquet").columns == {"source": ["Hund"], "targets": [["dog"]]}
    assert read_inputs(tmp_path / "a.parquet", ReadOptions(source_column="en"))["source"] == ["dog"]


def test_a_bad_cell_a_damaged_file_and_a_missing_package_are_named(tmp_path, monkeypatch):
    path = tmp_path / "a.parquet"
    parquet.write_table(pa.table({"source": ["a", "b"], "target": [None, b"\xff"]}), path)
    with pytest.raises(InputError, match=r"a\.parquet, row 2: 'target' holds"):
        read_pairs(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read_pairs(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pip install 'seqsmith\[parquet\]'"):
        read_pairs(path)


def test_a_file_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 10**6)
    parquet.write_table(
        pa.table({"source": ["a" * 1000] * 5000, "target": ["b"] * 5000}), tmp_path / "a.parquet"
    )
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read_pairs(tmp_path / "a.parquet")
