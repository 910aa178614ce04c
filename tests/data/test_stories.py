import json

import pytest
from readers import read_open_questions, read_questions

from seqsmith.core.errors import InputError
from seqsmith.tasks.qa.schema import split_sentences

BABI = (
    "1 Ann left.\n2 Who left? \tAnn\t1\n3 Bo ran.\n4 Who went?\tAnn,Bo\t1 3\n1 Cy sat.\n2 Who sat?\tCy\t1\n"
)
RECORDS = [
    (["Ann left."], "Who left?", "Ann"),
    ("Ann left. Bo ran.", "Who went?", ["Ann", "Bo"]),
    ("Cy sat.", "Who sat?", "Cy"),
]


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "qa.txt").write_text(text, encoding="utf-8")
        return tmp_path / "qa.txt"

    return write


def test_babi(write):
    found = read_questions([write(BABI)] * 2)
    assert found.extra["story"] == [1, 1, 2, 3, 3, 4]
    one = found.select([1])
    assert (one["story"], one["question"], one["answer"]) == (
        [["Ann left.", "Bo ran."]],
        ["Who went?"],
        ["Ann,Bo"],
    )
    assert (len(one), one.lines) == (1, [4])
    assert one.digest() != found.select([0]).digest()


def test_every_form_gives_the_same_questions(write):
    expected = read_questions(write(BABI)).digest()
    mappings = [{"answer": a, "Context": s, "question": q} for s, q, a in RECORDS]
    texts = ["\n".join(map(json.dumps, mappings)), BABI.replace("\t", "    ")]
    for found in [*map(read_questions, (RECORDS, mappings)), *(read_questions(write(t)) for t in texts)]:
        assert (found.digest(), found.extra["story"]) == (expected, [1, 1, 2])


def test_answers_may_be_absent_for_prediction(write):
    assert read_open_questions(write("1 Ann left.\n2 Who left?\n"))["answer"] == [""]
    record = {"story": ["Ann left."], "question": "Who?"}
    assert read_open_questions(record)["story"] == [["Ann left."]]
    assert read_open_questions([record, {**record, "answer": 2}])["answer"] == ["", "2"]


def test_sentences():
    assert split_sentences('Dr. Li paid 1.5. "Go!" No\nend') == ["Dr. Li paid 1.5.", '"Go!"', "No", "end"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 A.\n3 B?\tb\n", "line 2: the line is numbered 3 where 2"),
        ("1 A.\nB?\tb\n", "line 2: the line has no number"),
        ("1 A.\n2 B?\n", "line 2: the question has no answer"),
        ("1 A.\n", "no questions"),
        ('{"story": "A.", "questions": ["B?", "C?"], "answers": ["b", "c"]}', "line 1: .*several questions"),
        ('{"a": "x", "question": "y"}', "cannot tell the story"),
    ],
)
def test_errors(write, text, message):
    with pytest.raises(InputError, match=f"qa.txt.*{message}"):
        read_questions(write(text))


@pytest.mark.parametrize("task", [3, 19])
def test_public_data(public_data, task):
    assert len(read_questions(list(public_data.glob(f"babi/en/qa{task}_*_test.txt*")))) == 1000
