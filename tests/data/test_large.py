"""A corpus in the cache gives the same examples, messages and model as one in memory."""

import csv
import errno
import gzip
import io
import json
import logging
import os
import unicodedata

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from readers import read_pairs, read_text_lines
from toy_tasks import LINES

import seqsmith
from seqsmith.data import disk, large
from seqsmith.data.disk import DiskColumn, write_texts
from seqsmith.data.large import read_training_pairs, read_training_text
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import kind_of, one_target_each
from seqsmith.data.remembered import noted
from seqsmith.tasks.lm.settings import TextSettings
from seqsmith.text import token_cache
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

ROWS = [(f"{LINES[at % 90]} é{at % 700}", f"{LINES[at % 87].upper()} {at}") for at in range(1500)]


@pytest.fixture(autouse=True)
def everything_is_large(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(large, "LARGE_BYTES", 0)
    monkeypatch.setattr(large, "_PART_BYTES", 5001)
    monkeypatch.setattr(large, "_LINES_AT_ONCE", 400)
    monkeypatch.setattr(disk, "_PART_BYTES", 9000)
    caplog.set_level(logging.INFO, "seqsmith")


def lines(texts, end="\n"):
    return "".join(f"{text}{end}" for text in texts)


def tsv(rows=ROWS):
    return lines(map("\t".join, rows))


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def changed(rows, at, row):
    return [*rows[:at], row, *rows[at + 1 :]]


def jsonl(rows=ROWS):
    return lines(json.dumps({"source": one, "target": other}, ensure_ascii=False) for one, other in rows)


SOURCES, TARGETS = (lines(side) for side in zip(*ROWS, strict=True))
BROKEN_LINES = [(f'{source}\n\n"so",\n', target) for source, target in ROWS]
FILES = {
    "parallel": {"a": SOURCES, "b": TARGETS[:-1]},
    "references": {"a": SOURCES, "b": TARGETS, "c": SOURCES},
    "odd line ends": {"a": SOURCES.replace("red", "r\r\u2028\x85\f\t"), "b": TARGETS.replace("\n", "\r")},
    "notepad": {"a": SOURCES.replace("\n", "\r\n").encode("utf-16"), "b": TARGETS.encode("utf-8-sig")},
    "gzip, decomposed": {"a.gz": gzip.compress(unicodedata.normalize("NFD", SOURCES).encode()), "b": TARGETS},
    "windows": {"a": SOURCES.encode("cp1252"), "b": TARGETS},
    "unequal": {"a": SOURCES, "b": TARGETS + TARGETS},
    "cut gzip": {"a.gz": gzip.compress(SOURCES.encode())[:-99], "b": TARGETS},
    "empty": {"a": "", "b": ""},
    "two tables": {"a.tsv": tsv(), "b.tsv": tsv()},
    "tsv": {"a.tsv": tsv(changed(ROWS, 900, ('"open', "null")))},
    "no suffix": {"a": tsv().replace("\t", " ||| ").encode("utf-16")},
    "title and header": {"a.csv": "My data\n\n" + as_csv([("Target", "Source"), (), *ROWS], delimiter=";")},
    "no header": {"a.csv": as_csv(ROWS)},
    "empty rows": {"a.tsv": tsv([row if at % 170 else ("", "") for at, row in enumerate(ROWS)]) + "\n\n"},
    "quoted line breaks": {"a.csv": as_csv([("source", "target"), *changed(BROKEN_LINES, 1200, ())])},
    "greek question mark": {
        "a.csv": as_csv([("src", "tgt"), *changed(ROWS, 999, ("\u037e", "?"))], delimiter=";")
    },
    "joined with cat": {"a.csv": as_csv([("src", "tgt"), *ROWS[:600]]).encode("utf-8-sig") * 3},
    "quoted late": {"a.tsv": tsv(changed(ROWS, 1400, ('"say ""hi"""', "x")))},
    "cr only": {"a.tsv": tsv().replace("\n", "\r")},
    "unclosed quote": {"a.csv": as_csv(ROWS[:900]) + '"open,end\n' + as_csv(ROWS[900:])},
    "short row": {"a.tsv": tsv(changed(ROWS, 1234, ("alone",)))},
    "short row at the top": {"a.tsv": tsv(changed(ROWS, 12, ("alone",)))},
    "one column": {"a": SOURCES},
    "jsonl": {"a.jsonl": jsonl(changed(changed(ROWS, 700, ("\n\u0303", ["one", "two"])), 5, (1.5, None)))},
    "cut record": {"a.jsonl": jsonl(ROWS[:1100])[:-9] + "\n" + jsonl(ROWS[1100:])},
    "missing key": {"a.jsonl": jsonl() + '{"source": "x"}\n'},
}
WHOLE_FILES = {
    "json": {"a.json": json.dumps(ROWS, indent=1)},
    "json on one line": {"a.json": json.dumps(ROWS) + "\n\n"},
    "dictionary": {"a.dict": "a AH\nbe B IY\n"},
    "trees": {"a": lines(["(S (NP (DT the) (NN dog)) (VP (VBZ runs)))"] * 9)},
    "conversations": {"a": lines(["hi __eou__ hello __eou__"] * 9)},
}


def written(files):
    for name, content in files.items():
        with open(name, "wb") as file:  # noqa: PTH123
            file.write(content.encode() if isinstance(content, str) else content)
    return list(files)


def messages(caplog):
    said = sorted(record.getMessage() for record in caplog.records if "Storing" not in record.msg)
    caplog.clear()
    return said


def outcome(read, paths, caplog, **settings):
    try:
        pairs = one_target_each(read(paths, ReadOptions(**settings)))
    except seqsmith.InputError as error:
        caplog.clear()
        return str(error)
    assert isinstance(pairs["source"], DiskColumn) == (read is read_training_pairs)
    described = pairs.origin, pairs.unit, kind_of(pairs), pairs.digest(in_blocks=True), messages(caplog)
    return list(pairs["source"]), list(pairs["targets"]), list(pairs.lines), described


@pytest.mark.parametrize("case", FILES)
def test_files_are_read_as_in_memory(case, caplog):
    paths = written(FILES[case])
    expected = outcome(read_pairs, paths, caplog)
    assert [outcome(read_training_pairs, paths, caplog) for _ in ("cold", "warm")] == [expected] * 2


@pytest.mark.parametrize(
    "settings", [{"source_column": "2", "header": True}, {"detokenize": True}, {"encoding": "ascii"}]
)
def test_settings_are_followed_and_get_their_own_entry(settings, caplog):
    paths = written({"a.tsv": tsv([(f"{source} ,", target) for source, target in ROWS])})
    plain, chosen = (outcome(read_training_pairs, paths, caplog, **own) for own in ({}, settings))
    assert plain != chosen == outcome(read_pairs, paths, caplog, **settings)


@pytest.mark.parametrize("case", WHOLE_FILES)
def test_what_has_no_rows_of_lines_is_read_whole(case):
    paths = written(WHOLE_FILES[case])
    assert read_training_pairs(paths, ReadOptions()) == read_pairs(paths)


@pytest.mark.parametrize("read", [read_text_lines, read_training_text])
def test_a_table_gives_running_text_its_column(read):
    assert list(read(written({"a.jsonl": '{"text": "a"}'}), ReadOptions())["text"]) == ["a"]


def test_streamed_parallel_files_may_differ_by_blank_lines_at_the_end():
    pairs = read_training_pairs(written({"a.de": "a\nb\n\n \n", "a.en": "x\ny\n"}), ReadOptions())
    assert isinstance(pairs["source"], DiskColumn) and list(pairs["source"]) == ["a", "b"]


def test_a_table_from_the_cache_still_names_its_columns():
    paths = written({"a.tsv": "English\tGerman\ndog\tHund\ncat\tKatze\n"})
    for _ in ("cold", "warm"):
        pairs = read_training_pairs(paths, ReadOptions())
        assert isinstance(pairs["source"], DiskColumn)
        assert noted(pairs)["table"]["names"] == {"source": ["English"], "targets": ["German"]}


def test_the_size_that_decides_is_the_decompressed_one(monkeypatch):
    paths = written({"a.tsv.gz": gzip.compress(tsv().encode())})
    for more, stored in ((0, True), (1, False)):
        monkeypatch.setattr(large, "LARGE_BYTES", len(tsv().encode()) + more)
        assert isinstance(read_training_pairs(paths, ReadOptions())["source"], DiskColumn) == stored


def test_a_changed_file_or_a_damaged_entry_is_read_anew_and_an_old_entry_is_removed(tmp_path):
    old = read_training_pairs(written({"a.tsv": tsv()}), ReadOptions())["source"].folder.path
    os.truncate(old / "texts.utf8", 99)
    assert read_training_pairs("a.tsv", ReadOptions())["source"][-1] == ROWS[-1][0]
    os.utime(old, (0, 0))
    assert read_training_pairs(written({"a.tsv": tsv(ROWS[::-1])}), ReadOptions())["source"][0] == ROWS[-1][0]
    assert not old.exists()


def test_a_full_or_unusable_cache_is_named(tmp_path, monkeypatch, caplog):
    def fill(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(seqsmith.SeqsmithError, match=r"No space left.*SEQSMITH_CACHE"):
        read_training_pairs(written({"a.tsv": tsv()}), ReadOptions())
    assert not [path for path in (tmp_path / "cache" / "corpora").iterdir() if path.is_dir()]
    monkeypatch.setenv("SEQSMITH_CACHE", "a.tsv")
    assert read_training_pairs("a.tsv", ReadOptions()) == read_pairs("a.tsv")
    assert "held in memory" in caplog.text


TOKENIZERS = [
    Tokenizer.learn([*LINES, "a.b  ▁"], TokenizerSettings(detach=detach)) for detach in (False, True)
]


@given(st.lists(st.text(" \t\n.▁\ufdd0\ufdd6\0thedogZß", max_size=12), max_size=5))
def test_cutting_each_word_once_gives_the_same_ids(texts):
    for tokenizer in TOKENIZERS:
        (quick, unseen), (plain, expected) = (tokenizer.encode(texts * times, True) for times in (100, 1))
        assert (quick.ids.tolist(), quick.lengths.tolist()) == (
            plain.ids.tolist() * 100,
            plain.lengths.tolist() * 100,
        )
        assert {at: symbol for at, symbol in unseen.items() if at < len(texts)} == expected


def test_several_processes_give_the_ids_of_one(tmp_path, monkeypatch):
    texts = [f" {source}" for source, _ in ROWS]
    write_texts(tmp_path, [texts[:700], [], texts[700:]])
    tokenizer, plain_share, shares = (
        Tokenizer.learn(texts, TextSettings(tokens="byte")),
        token_cache._encode_share,
        [],
    )
    monkeypatch.setattr(token_cache, "_FEWEST_TEXTS_EACH", 10)
    monkeypatch.setattr(token_cache, "_encode_share", lambda *job: shares.append(job[2]) or plain_share(*job))
    stored, expected = DiskColumn(tmp_path).select(range(1499, 0, -7)), tokenizer.encode(texts[1499:0:-7])[0]
    for _ in ("cold", "warm"):
        found = token_cache.encode_corpus(tokenizer, stored, processes=2)
        assert isinstance(found.ids, np.memmap) and np.array_equal(found.ids, expected.ids)
        assert np.array_equal(found.lengths, expected.lengths)
    assert shares == [0]


COPIED = [(source, source[4:]) for source, _ in ROWS]
TRAININGS = {
    "subwords": ("seq2seq", tsv(changed(ROWS, 77, (" ", "x"))), {"model.max_length": 12, "metric": "loss"}),
    "copying": ("seq2seq", tsv(COPIED), {"metric": "loss"}),
    "sentences": ("lm", SOURCES + "\n\n", {}),
    "stream": ("lm", SOURCES, {"mode": "stream", "text.tokens": "character", "arch": "lstm"}),
    "one long line": ("lm", SOURCES[:5000].replace("\n", " "), {}),
}


@pytest.mark.parametrize("case", TRAININGS)
def test_the_model_and_the_messages_are_those_from_memory(case, tmp_path, monkeypatch, caplog):
    (task, content, settings), results = TRAININGS[case], []
    for threshold in (0, 10**9):
        monkeypatch.setattr(large, "LARGE_BYTES", threshold)
        small = {"model.width": 16, "training.validate_every": 9, **settings}
        model = seqsmith.train(task, written({"a": content}), steps=2, settings=small, out=f"{threshold}")
        files = toy.contents(model.folder) | {"log.jsonl": b""}
        results.append((files, [said for said in messages(caplog) if "valid:" not in said]))
        assert list((tmp_path / "cache" / "corpora").iterdir())
    assert results[0] == results[1]
