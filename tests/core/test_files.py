"""What may be replaced, with which permissions, and what a killed run leaves."""

import gzip
import os
import stat

import pytest

from seqsmith import InputError
from seqsmith.core.files import OutputFile, OutputFolder

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and locks")


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "data").mkdir()
    (path := tmp_path / "data" / "corpus.txt").write_text("words")
    return path


def test_a_file_is_replaced_only_with_overwrite(corpus):
    with pytest.raises(InputError, match="--overwrite"):
        OutputFile(corpus)
    OutputFile(corpus, [None, "other.txt", [("a", "b")]], overwrite=True).write([b"new"])
    assert corpus.read_text() == "new"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = OutputFile(tmp_path / "late")
    (tmp_path / "late").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        output.write([b"new"])
    assert (tmp_path / "late").read_text() == "mine"


@posix
@pytest.mark.parametrize("spelling", ["data/../data/corpus.txt", "soft", "hard", "linked/corpus.txt"])
def test_an_input_is_never_replaced(corpus, tmp_path, spelling):
    (tmp_path / "soft").symlink_to(corpus)
    (tmp_path / "hard").hardlink_to(corpus)
    (tmp_path / "linked").symlink_to(corpus.parent)
    for out, given in ((tmp_path / spelling, corpus), (corpus, tmp_path / spelling)):
        with pytest.raises(InputError, match="never replaced"):
            OutputFile(out, [None, (str(given),)], overwrite=True)


def test_files_of_an_input_folder_and_of_any_model_are_never_replaced(corpus, tmp_path):
    with pytest.raises(InputError, match="part of the input"):
        OutputFile(corpus, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="holds the input"):
        OutputFolder(tmp_path, corpus, overwrite=True, earlier=["data"])
    (corpus.parent / "model.json").write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="part of a model"):
        OutputFile(corpus, overwrite=True)
    OutputFile(corpus.parent / "new.gz", corpus.parent).write([b"a", b"b"])
    assert gzip.decompress((corpus.parent / "new.gz").read_bytes()) == b"ab"


def test_a_bad_place_is_refused_before_anything_is_written(corpus, tmp_path):
    for place in (tmp_path, tmp_path / "no" / "such", corpus / "below"):
        with pytest.raises(InputError, match="cannot be written"):
            OutputFile(place, overwrite=True)
    OutputFile(tmp_path / "no" / "such", parents=True).write([b"made"])
    assert (tmp_path / "no" / "such").read_text() == "made"


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_replacing_keeps_the_permissions(corpus, mode):
    corpus.chmod(mode)
    OutputFile(corpus, overwrite=True).write([b"new"])
    assert stat.S_IMODE(corpus.stat().st_mode) == mode
    with OutputFolder(corpus.parent, overwrite=True, earlier=[corpus.name]).open() as draft:
        (draft / corpus.name).write_text("newer")
    assert (corpus.read_text(), stat.S_IMODE(corpus.stat().st_mode)) == ("newer", mode)


def test_a_failure_leaves_the_old_file_and_no_draft(corpus):
    with pytest.raises(KeyError), OutputFile(corpus, overwrite=True).open() as file:
        file.write(b"half")
        raise KeyError
    assert [path.read_text() for path in corpus.parent.iterdir()] == ["words"]


@posix
def test_the_next_run_removes_abandoned_drafts_but_not_live_ones(tmp_path):
    (tmp_path / f".{'a' * 32}.partial" / "graphs").mkdir(parents=True)
    (tmp_path / f".{'b' * 32}.partial").touch()
    (tmp_path / ".second.partial").touch()
    (tmp_path / ".download.partial").touch()  # another program's
    with OutputFile(tmp_path / "first").open() as file, OutputFolder(tmp_path).open() as draft:
        OutputFile(tmp_path / "second").write([b"2"])
        file.write(b"1")
        (draft / "third").write_text("3")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        ".download.partial",
        "first",
        "second",
        "third",
    ]
