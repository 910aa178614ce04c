import gzip

import numpy as np
import pytest

from seqsmith.core.errors import InputError
from seqsmith.data.formats.vectors import read_vectors

ROWS = "the 0.5 1.0\nroute 66 2.0 3.0\nthe 9.0 9.0\nrare bad 1.0\ncafé -1e-1 4.0\n"


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=(), most=9):
        (tmp_path / "v.txt").write_bytes(content)
        return read_vectors(tmp_path / "v.txt", wanted, most)

    return read


@pytest.mark.parametrize(
    "content",
    [
        ROWS.encode(),
        gzip.compress(f"5 2\n{ROWS}".replace("\n", " \r\n").encode()),
        ROWS.replace("\n", "\r").encode("utf-16"),
        ROWS.replace("é", "e\u0301").replace(" ", "\t").encode("utf-8-sig"),
    ],
    ids=range(4),
)
def test_keeps_the_first_rows_and_the_wanted_ones(read, content):
    words, vectors = read(content, {"café", "the", "absent"}, most=2)
    assert words == ["the", "route 66", "café"]
    np.testing.assert_array_equal(vectors, np.float32([[0.5, 1], [2, 3], [-0.1, 4]]), strict=True)


def test_nothing_wanted_still_gives_the_width(read):
    assert read(ROWS.encode(), most=0)[1].shape == (0, 2)


def test_a_file_shorter_than_its_header_gets_a_warning(read, caplog):
    read(b"3 1\na 0.5\n")
    assert "announces 3 vectors, but there are 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 0.1 0.2\nb 0.1\n", "line 2: 1 values where the vectors have 2"),
        (b"1 2\nb 0.1 0.2 0.3\n", "line 2: 3 values"),
        (b"a 0.1 x\n", "line 1: 'x' is not a number"),
        (b"a 0.1 0.2\nb nan 0.2\n", "line 2: 'nan' is not a finite"),
        (b"a 0.1 1e50\n", "line 1: '1e50' is not a finite"),
        (b"1 8\nthe " + np.arange(8, dtype="f").tobytes(), "binary"),
        (gzip.compress(ROWS.encode())[:-9], "cut off"),
        (ROWS.encode("cp1252"), "line 5: .*--encoding"),
        (b"", "no vectors"),
    ],
    ids=range(9),
)
def test_errors(read, content, message):
    with pytest.raises(InputError, match=f"v.txt.*{message}"):
        read(content)
