"""Parquet files, as pandas, Polars and Hugging Face write them."""

import json
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.io import DataFile
from seqsmith.data.limits import check_expansion
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import ClassNames, Records, class_names_in

_MAGIC = b"PAR1"
_PANDAS_INDEX = "__index_level_"
_ROWS_AT_ONCE = 1024
_CELL_BYTES = 8  # the least that a value takes in memory


def is_parquet(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return file.suffix == ".parquet" or (file.content.startswith(_MAGIC) and file.content.endswith(_MAGIC))


def read_parquet(file: DataFile, schema: Schema, options: ReadOptions) -> Records:
    """A record for each row. A struct's fields become dotted names, as in `translation.de`."""
    arrow = require("pyarrow", file.name)
    parquet = require("pyarrow.parquet", file.name)
    rows, size, remedy = [], 0, "save it as JSON Lines"
    try:
        stored = parquet.ParquetFile(arrow.BufferReader(file.content))
        names = [name for name in stored.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
        check_expansion(
            len(file.content), stored.metadata.num_rows * len(names) * _CELL_BYTES, file.name, remedy
        )
        for batch in stored.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
            check_expansion(len(file.content), size := size + batch.nbytes, file.name, remedy)
            rows += batch.to_pylist()
    except InputError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError):
        raise InputError("this is not a readable Parquet file. Copy or save it again.", file.name) from None
    return Records(rows, list(range(1, len(rows) + 1)), file.name, "row", _class_names(stored.schema_arrow))


def _class_names(schema: Any) -> ClassNames:
    try:
        return class_names_in(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):  # another program wrote the file
        return {}


PARQUET = Format(is_parquet, read_parquet, (".parquet",))
