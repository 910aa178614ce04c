"""Whatever a file holds, a parser gives a result or an InputError, in bounded time and memory.

`SEQSMITH_FUZZ=30` makes a longer run. With `NUMBA_BOUNDSCHECK=1` and an empty `NUMBA_CACHE_DIR`, it also
finds reads out of bounds in compiled code.
"""

import csv
import io
from contextlib import suppress

import pytest
from caps import cpu_seconds, more_memory
from fuzzing import EFFORT, SAMPLES, spoiled, swollen
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import read_open_questions

from seqsmith import InputError
from seqsmith.data.formats.conll import parse_columns
from seqsmith.data.formats.labelled_lines import parse_fasttext
from seqsmith.data.formats.links import as_pharaoh
from seqsmith.data.formats.vectors import read_vectors
from seqsmith.data.io import DataFile
from seqsmith.metrics.alignment import parse_links

BY_NAME = {sample.name: sample for sample in SAMPLES}
few = settings(max_examples=20 * EFFORT)
words = st.text("ab1é#\"',;|<>▁\xa0", max_size=4).map("w{}w".format)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_spoiled_file_is_read_or_refused(sample, folder):
    assert sample.read_spoiled(sample.text, folder)
    contents = [spoiled(sample.text, f"{sample.name} {case}") for case in range(25 * EFFORT)]
    contents += [swollen(sample.text, f"{sample.name} {case}", 50_000) for case in range(EFFORT // 2)]
    with more_memory(2**30):
        for content in contents:
            try:
                with cpu_seconds(3), suppress(InputError):
                    sample.read_spoiled(content, folder)
            except BaseException as error:
                error.add_note(f"The file began: {content[:500]!r}")
                raise


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("phrase-table", "\n\ufeff\n", "no phrase pairs"),
        ("reordering-table", "\n\ufeff\n", "no phrase pairs"),
        ("listed.txt", f"1 1 1\n1 {'9' * 5000} 1\n", "line 2: write a link as"),
        ("outputs.txt", "999999999999 1 1\n", "count from 1 to 10,000,000"),
        ("tags.txt", f"a/B c/D e/F {'g' * 5000}\n", r"line 1: 'g{40}' has no tag"),
    ],
    ids=lambda value: value[:16],
)
def test_rare_faults_are_named(name, content, message, folder):
    with pytest.raises(InputError, match=message):
        BY_NAME[name].read_spoiled(content, folder)


@few
@given(
    st.lists(st.lists(st.tuples(words, words), min_size=1, max_size=4), max_size=3), st.sampled_from("\t ")
)
def test_columns_are_read_as_written(sentences, gap):
    text = "\n".join("".join(f"{word}{gap}{tag}\n" for word, tag in rows) for rows in sentences)
    parsed = parse_columns(DataFile.of_text(text, "columns"), conllu=False)
    assert [[tuple(row.cells) for row in rows] for rows in parsed.sentences] == sentences


@few
@given(st.lists(words, max_size=3), st.lists(words, min_size=1, max_size=3), st.lists(words, max_size=3))
def test_labels_at_either_end_leave_the_text_whole(before, text, after):
    before, after = ([label.replace("\xa0", "") for label in side] for side in (before, after))
    marked = [[f"__label__{label}" for label in side] for side in (before, after)]
    line = " ".join([*marked[0], "  ".join(text), *marked[1]])
    assert parse_fasttext(line) == ("  ".join(text), before + after)


@few
@given(stories=st.lists(st.lists(st.tuples(words, st.none() | words), min_size=1, max_size=5), max_size=3))
def test_each_question_gets_the_statements_before_it(stories, folder):
    lines, expected = [], []
    for story in stories:
        for at, (text, answer) in enumerate(story):
            lines.append(f"{at + 1} {text}\t{answer}\t1\n" if answer else f"{at + 1} {text}\n")
            expected += [([told for told, own in story[:at] if not own], text, answer)] if answer else []
    (folder / "babi").write_bytes("".join(lines).encode())
    found = read_open_questions(folder / "babi")
    assert list(zip(found["story"], found["question"], found["answer"], strict=True)) == expected


@few
@given(rows=st.dictionaries(words, st.tuples(*[st.floats(-9, 9, width=32)] * 2), min_size=1, max_size=4))
def test_vectors_are_read_exactly(rows, folder):
    text = "".join(f"{word} {first!r} {second!r}\n" for word, (first, second) in rows.items())
    (folder / "vectors").write_bytes(text.encode())
    found, vectors = read_vectors(folder / "vectors", (), len(rows))
    assert dict(zip(found, map(tuple, vectors.tolist()), strict=True)) == rows


@few
@given(st.lists(st.sets(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1), max_size=4))
def test_a_list_of_links_equals_its_pharaoh_lines(pairs):
    listed = [f"{at} {one + 1} {two + 1} S" for at, links in enumerate(pairs, 1) for one, two in links]
    assert [parse_links(line)[0] for line in as_pharaoh(listed[::-1], "links")] == pairs


@few
@given(captions=st.lists(words, min_size=1, max_size=4), delimiter=st.sampled_from(",;\t"))
def test_captions_survive_any_delimiter(captions, delimiter, folder):
    rows, text = [[f"{at}.jpg", caption] for at, caption in enumerate(captions)], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["image", "caption"], *rows])
    assert BY_NAME["captions.csv"].read_spoiled(text.getvalue(), folder) == [[one] for one in captions]
