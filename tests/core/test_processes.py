"""A process whose reader has gone trains on, and its forked children can use seqsmith."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import seqsmith

STORIES = Path(__file__).parents[1] / "stored" / "data" / "stories.txt"
SCRIPT = """
import multiprocessing, sys
import torch
import seqsmith
from seqsmith.cli.app import run
from seqsmith.kernels.elementwise import dropout

def work(threads):
    answer = seqsmith.load("model", threads=threads).predict([(["Ann went home."], "Where is Ann?")])
    return answer, dropout(torch.ones(999), 0.5).max().item(), torch.ones(2**20).sum().item()

assert run(["train", "qa", "--train", sys.argv[1], "--out", "model", "--steps", "2", "--threads", "2"]) == 0
torch.set_num_threads(2)
wanted = work(2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, [None, 2]).get(120) == [wanted] * 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_training_outlives_its_reader_and_a_pool_works_afterwards(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "script.py", str(STORIES)]
    ended = subprocess.run(command, cwd=tmp_path, stdout=writing, stderr=writing, timeout=300, check=False)
    os.close(writing)
    assert seqsmith.load(tmp_path / "model").task == "qa"
    assert ended.returncode == 0
