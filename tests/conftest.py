import io
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(os.environ.get("SEQSMITH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set SEQSMITH_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tiny models gain nothing from more, and a busy machine then cannot stall the tests."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def one_thread_again():
    """CTranslate2 sets PyTorch's thread count along with its own, which would change later tests' weights."""
    import torch

    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory, one_thread):
    """The folder of a model that has learned the toy task. Tests must not change it."""
    import toy

    return toy.train(tmp_path_factory.mktemp("toy"), {"model.dropout": 0.0}, steps=300).folder


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command line, and gives its exit status, standard output and standard error."""
    from seqsmith.cli.app import run

    def call(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = run([str(word) for word in words])
        return status, *capsys.readouterr()

    return call
