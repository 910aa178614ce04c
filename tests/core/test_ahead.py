"""Work that another process does while PyTorch is imported."""

import multiprocessing
import os
import sys

import pytest
import toy
import toy_translation

from seqsmith.api import head_start
from seqsmith.core.ahead import taken_over, working_ahead
from seqsmith.tasks import TASKS
from seqsmith.tasks.seq2seq.text import learning
from seqsmith.tasks.seq2seq.text.settings import TextHandling


def whose(key):
    return int(taken_over(lambda: key, lambda: b"%d" % os.getpid()))


@pytest.mark.parametrize(
    ("work", "is_taken"), [((whose, b"a"), True), ((whose, b"b"), False), ((int, "x"), False)]
)
def test_a_result_is_taken_over_only_for_the_same_inputs(capfd, work, is_taken):
    others = multiprocessing.active_children()
    with working_ahead(*work):
        assert (whose(b"a") != os.getpid()) == is_taken
        assert whose(b"a") == os.getpid()
    assert set(multiprocessing.active_children()) <= set(others) and capfd.readouterr() == ("", "")


def test_the_study_of_a_head_start_is_the_usual_one(tmp_path, monkeypatch):
    files = [tmp_path / "pairs.tsv"]
    toy.write_lines(files[0], map("\t".join, toy_translation.pairs()))
    train, _ = TASKS["seq2seq"].split(files, None, {"seed": 3})
    usual = learning.study(train, TextHandling(), None)
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        block = head_start.head_start("seq2seq", files, None, None, {"seed": 3}, threads=2)
    with block:
        monkeypatch.delattr(learning, "_count_and_align")
        assert learning.study(train, TextHandling(), None) == usual
    assert usual.pairs
