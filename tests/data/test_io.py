import bz2
import gzip
import io
import lzma
import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.data.io import clean, decode, display_name, line_parts, read_lines, read_text, split_lines

LINES = ["Grüße aus Köln", "", "a “quoted” café"]
TEXT = "\n".join(LINES) + "\n"
SAVED_FORMS = {
    "plain": TEXT.encode(),
    "no final newline": TEXT[:-1].encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "converted twice": TEXT.replace("\n", "\r\r\n").encode(),
    "cr only": TEXT.replace("\n", "\r").encode(),
    "joined with cat": b"".join(f"{line}\r\n".encode("utf-8-sig") for line in LINES),
    "decomposed": unicodedata.normalize("NFD", TEXT).encode(),
    **{f"marked {name}": f"\ufeff{TEXT}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")},
    **{module.__name__: module.compress(TEXT.encode()) for module in (gzip, bz2, lzma)},
}


def streamed(path, encoding=None):
    return [line for part in line_parts(path, encoding, size=64) for line in part]


@pytest.fixture
def save(tmp_path):
    def write(content):
        (tmp_path / "file.txt").write_bytes(content)
        return tmp_path / "file.txt"

    return write


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_alike_from_file_and_standard_input(form, save, monkeypatch, caplog):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED_FORMS[form]), encoding="ascii"))
    path = save(SAVED_FORMS[form])
    assert read_lines(path) == read_lines("-") == list(map(clean, streamed(path))) == LINES
    assert not caplog.records


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\t", "\x1c", "\0", "\xa0"])
def test_only_a_line_feed_ends_a_line(inside, save):
    assert read_lines(save(f"a{inside}b\nc\n".encode())) == [f"a{inside}b", "c"]


@pytest.mark.parametrize(("content", "lines"), [(b"", []), (b"\n", [""]), (b" a \n\n", [" a ", ""])])
def test_empty_lines_and_spaces_are_kept(content, lines, save):
    assert read_lines(save(content)) == lines


@pytest.mark.parametrize(
    ("text", "encoding", "line"),
    [
        ("plain\n“café”\n", "cp1252", 2),
        ("Привет\n", "cp1251", 1),
        ("a\nb\n日本語\n", "shift_jis", 3),
        (TEXT, "utf-16-be", 1),
        ("plain ASCII\n" * 3, "utf-16-le", None),
        (TEXT, "utf-32", None),
    ],
)
def test_another_encoding_stops_until_it_is_named(text, encoding, line, save, caplog):
    path = save(text.encode(encoding))
    for read in (read_lines, streamed):
        with pytest.raises(InputError, match="--encoding") as refusal:
            read(path)
        assert refusal.value.line == line
        assert read(path, encoding) == split_lines(text)
    assert not caplog.records


def test_the_line_of_a_bad_byte_is_counted_across_blocks(save):
    path = save("Grüße\n".encode() * 200_000 + b"caf\xe9\n")
    with pytest.raises(InputError, match="line 200001: byte 0xE9 is not valid utf-8"):
        read_lines(path)


def test_a_byte_order_mark_overrules_the_named_encoding(save):
    assert read_lines(save(TEXT.encode("utf-8-sig")), "cp1251") == LINES
    assert read_lines(save(TEXT.encode("utf-16-le")), "utf-16") == LINES


def test_a_file_that_was_unpacked_under_its_old_name_is_read(tmp_path):
    (tmp_path / "text.gz").write_text(TEXT, encoding="utf-8")
    assert read_lines(tmp_path / "text.gz") == LINES


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"one\ntwo\n\xff\n", "utf-8", "line 3: byte 0xFF is not valid utf-8"),
        (b"one", "klingon", "unknown encoding 'klingon'"),
        (b"one", "hex", "unknown encoding 'hex'"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], None, "cut off"),
        (bz2.compress(TEXT.encode())[:-9], None, "cut off"),
        (lzma.compress(TEXT.encode())[:-9], None, "cut off"),
        (random.Random(0).randbytes(5000), None, "--encoding"),
        (bytes(100), None, "binary"),
        ("Непроизносимые словосочетания\n".encode("utf-16-le"), None, "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_content_is_refused(content, encoding, message, save):
    with pytest.raises(InputError, match=f"file.txt.*{message}"):
        read_text(save(content), encoding)


def test_missing_file_and_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(InputError, match="folder"):
        read_text(tmp_path)


def test_a_name_that_cannot_be_looked_up_is_refused(tmp_path):
    for use in (read_text, lambda path: list(line_parts(path)), OutputFile):
        with pytest.raises(InputError, match=r"cannot be (read|written)"):
            use(tmp_path / ("long" * 99))


def test_clean():
    assert clean("\ufeff cafe\u0301\r\nx\ry \r\n") == " café\nx\ry "
    assert clean("cut \ud83d") == "cut \ufffd"


@given(st.lists(st.text("ae\u0301 \t\r\u2028中", max_size=6), min_size=1, max_size=5))
def test_lines_in_memory_equal_lines_of_a_file(lines):
    content = "".join(f"{line}\r\n" for line in lines).encode()
    from_file = split_lines(
        unicodedata.normalize(
            "NFC", "".join(decode([content[at : at + 3] for at in range(0, len(content), 3)], "file"))
        )
    )
    assert from_file == [clean(line) for line in lines] == [clean(line) for line in from_file]


def test_display_name():
    assert [display_name("-"), display_name("a/b.txt")] == ["standard input", "a/b.txt"]


def test_trec_has_one_latin_1_byte(public_data):
    with pytest.raises(InputError, match=r"line 66: byte 0xF0.*--encoding"):
        read_lines(public_data / "trec" / "TREC.train.gz")
    lines = read_lines(public_data / "trec" / "TREC.train.gz", "latin-1")
    assert len(lines) == 5452 and "ð" in lines[65]
