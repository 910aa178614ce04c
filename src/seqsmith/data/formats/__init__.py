"""A parser for each file format, and the formats in which every task reads tables."""

from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.excel import EXCEL
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.parquet import PARQUET

# They are known by their first bytes, and tried before a schema's own formats, which all are text.
BINARY_TABLES = (
    EXCEL,
    PARQUET,
)
TABLE_SUFFIXES = tuple(suffix for format in (DELIMITED, JSON, *BINARY_TABLES) for suffix in format.suffixes)
