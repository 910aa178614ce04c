"""Every example in the manual runs: a page at a time, in order.

The tutorial gets only what a fresh clone has. The other pages get the made-up files of manual_files.py.
"""

import contextlib
import re
import socket
import time

import local_server
import manual
import manual_files
import pytest
import toy
from manual_reader import EXCUSED, Reader, is_run

from seqsmith.api import training
from seqsmith.architectures.registry import ARCHITECTURES, DECODERS, ENCODERS
from seqsmith.cli import demo
from seqsmith.metrics import METRICS

PAGES = [page for page in manual.PAGES if any(map(is_run, manual.examples(page)))]


@pytest.fixture
def few_steps(monkeypatch):
    """Once its request has been checked, a network trains for 2 steps, unless it asks for 100 or fewer."""
    normalise = training.normalise

    def shortened(method, settings):
        request = normalise(method, settings)
        if method.trains_network:
            asked = request.get("training", {})
            kept = {key: value for key, value in asked.items() if key not in ("time", "epochs")}
            steps = asked.get("steps") or 2
            request["training"] = kept | {"steps": steps if steps <= 100 else 2}
        return request

    monkeypatch.setattr(training, "normalise", shortened)
    monkeypatch.setattr("seqsmith.cli.STARTED", time.monotonic())


@pytest.fixture
def made_up_public_data(monkeypatch, tmp_path):
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"an example tried to reach {host}")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.delenv("SEQSMITH_DATA", raising=False)
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("seqsmith.data.catalogue.download.download_files", manual_files.public_files)
    monkeypatch.setattr(demo, "read_cmudict", lambda: {word: [phones] for word, phones in toy.TRAIN[:60]})
    monkeypatch.setattr(demo, "_TEST_WORDS", 5)
    monkeypatch.setattr(demo, "_VALID_WORDS", 5)


@pytest.fixture
def servers(monkeypatch):
    """`serve` returns, and goes on in a thread on a free port. These are its clients, by asked address."""
    clients = {}
    with contextlib.ExitStack() as scope:

        def run(models, address, limits, access):
            clients[address] = client = scope.enter_context(local_server.serving(models, limits, access))
            listed = client.ask("/models", headers={"Authorization": f"Bearer {access.key}"})[1]
            assert [one["name"] for one in listed["models"]] == list(models)

        monkeypatch.setattr(
            "seqsmith.serve.running.listen", lambda *at: contextlib.nullcontext("{}:{}".format(*at))
        )
        monkeypatch.setattr("seqsmith.serve.running.run", run)
        yield clients


@pytest.fixture
def follow(command, servers, few_steps, made_up_public_data, monkeypatch, tmp_path):
    def follow_page(page):
        reader = Reader(page, command, servers)
        for example in manual.examples(page):
            try:
                reader.follow(example)
            except Exception as error:
                error.add_note(f"In the example at {page}:{example.line}\n{example.text}")
                raise

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for registry in (ENCODERS, DECODERS, ARCHITECTURES):  # examples register parts of their own
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))
    metrics = set(METRICS)
    yield follow_page
    for name in set(METRICS) - metrics:
        del METRICS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, follow):
    follow(page)


def opening_examples(page):
    """The examples of the first block, if it comes before any section and within the first ten lines."""
    opening = re.match(
        r"# .*\n(?:(?!#|```).*\n){0,9}```.*\n(?:(?!```).*\n)*", page.read_text(encoding="utf-8")
    )
    return [one for one in manual.examples(page) if opening and one.line <= opening[0].count("\n")]


@pytest.mark.parametrize("page", manual.CHAPTERS, ids=lambda page: page.name)
def test_each_chapter_opens_with_an_example_that_runs(page):
    assert any(map(is_run, opening_examples(page)))


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\n## Section\n\n```sh\nseqsmith --version\n```\n",
        "# Title\n\n" + "Prose.\n" * 10 + "```sh\nseqsmith --version\n```\n",
        "# Title\n\n```sh\npip install .\n```\n\n```sh\nseqsmith --version\n```\n",
        "# Title\n\n```text\nseqsmith --version\n```\n",
    ],
)
def test_a_late_or_unrun_example_is_no_opening(tmp_path, text):
    (page := tmp_path / "page.md").write_text(text)
    assert not any(map(is_run, opening_examples(page)))


def test_every_excuse_is_needed():
    lines = [example.text for page in PAGES for example in manual.examples(page)]
    assert [start for start in EXCUSED if not any(line.startswith(start) for line in lines)] == []


@pytest.mark.parametrize(
    ("language", "text", "cause"),
    [
        ("sh", "seqsmith metric \\\n  blue test.en test.en  # a remark", "unknown metric"),
        ("", "echo a | seqsmith metric bleu - test.en [--jason]", "No such option"),
        ("sh", "seqsmith metric bleu never.out test.en", "never.out"),
        ("sh", "seqsmith train lm --train text.txt --out lm --time 1fortnight", "duration"),
        ("sh", "echo | seqsmith predict de-en", "printed nothing"),
        ("sh", "seqsmith export de-en --out fast --help", "did not write fast"),
        ("sh", "pip install '.[plot]'", "plot"),
        ("sh", "curl http://127.0.0.1:8000/health", "no example has started a server"),
        ("sh", "seqsmth predict de-en test.de", "neither run here nor excused"),
        ("bash", "seqsmith --version", "mark the block"),
        ("python", "seqsmith.load('de-en')", "not defined"),
        ("python", "dict(out='de-en')", "did not write de-en"),
    ],
)
def test_a_wrong_example_fails(follow, tmp_path, language, text, cause):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n```{language}\n{text}\n```\n")
    with pytest.raises((AssertionError, NameError)) as raised:
        follow(page)
    assert cause in str(raised.value)
    assert "page.md:4\n" in raised.value.__notes__[0]
