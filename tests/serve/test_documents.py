"""Documents that are sent to the service."""

import base64
import contextlib
import io
import json
import threading
import zipfile
from pathlib import Path

import pytest
from local_server import serving

import seqsmith
from seqsmith.serve.limits import Limits
from seqsmith.serve.messages import without_flags
from seqsmith.tasks import TASKS
from seqsmith.tasks.seq2seq.text.job import TOO_LONG

STORED = Path(__file__).parents[1] / "stored" / "models"
LIMITS = Limits(body_bytes=20_000, inputs=2, characters=50)


def upload(name, content, **more):
    return {"name": name, "content": base64.b64encode(content).decode(), **more}


def events_of(server, body):
    with contextlib.closing(server.send("/document", body)) as connection:
        return list(map(json.loads, connection.getresponse()))


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", content)
    return packed.getvalue()


@pytest.fixture(scope="module")
def models():
    return {name: seqsmith.load(STORED / f"1-{name}") for name in ("lstm", "tag")}


@pytest.fixture(scope="module")
def server(models):
    with serving(models, LIMITS) as running:
        yield running


def test_a_document_comes_back_as_translate_writes_it(server, models, tmp_path):
    (file := tmp_path / "a.html").write_bytes("<html>\r\n<h1>eins</h1><p>zwei drei<p>fünf</html>".encode())
    models["lstm"].translate(file, tmp_path / "out.html", language="en")
    *shares, last = events_of(server, upload("A.HTM", file.read_bytes(), model="lstm", language="en"))
    assert base64.b64decode(last["content"]) == (tmp_path / "out.html").read_bytes() != file.read_bytes()
    assert [round(one["done"], 1) for one in shares] == [0, 0.8, 1]
    assert (last["translated"], last["untranslated"]) == (3, 0)


def test_a_segment_over_the_limit_is_kept_and_reported(server):
    last = events_of(server, upload("a.md", b"eins\n\n" + b"zwei " * 20, model="lstm"))[-1]
    assert base64.b64decode(last["content"]).endswith(b"zwei " * 20) and last["untranslated"] == 1
    assert "over the limit of 50 characters" in last["warnings"][0]


@pytest.mark.parametrize(
    "body, status, message",
    [
        (upload("a.pdf", b"%PDF"), 422, "Save it as one of"),
        (upload("a.txt", "eins\nfünf".encode("latin-1")), 422, "line 2: byte 0xFC is not valid utf-8. Save"),
        (upload("a.docx", b"eins"), 422, "not a readable docx"),
        (upload("a.docx", zipped(" " * 80_001)), 422, "unpacks to over 80,000 bytes"),
        (upload("a.txt", b"a" * 15_000), 413, "over the limit"),
        (upload("a.html", b"eins", language='"><'), 422, "a code such as"),
        (upload("a.txt", b"eins", model="tag"), 422, "does not translate"),
        ({"name": "a.txt", "content": "a.txt"}, 422, "not Base64"),
    ],
)
def test_a_wrong_document_is_told_why(server, body, status, message):
    found, answer = server.ask("/document", {"model": "lstm"} | body)
    assert found == status and message in answer["detail"] and "--" not in answer["detail"]


class Stepped:
    """Each call waits for the test's leave."""

    task, _task, _predictor, languages = "seq2seq", TASKS["seq2seq"], None, ()

    def __init__(self):
        self.calls, self.entered, self.leave = [], threading.Semaphore(0), threading.Semaphore(0)

    def predict(self, inputs, **options):
        self.calls.append(inputs)
        self.entered.release()
        assert self.leave.acquire(timeout=30)
        return [{"output": text.upper()} for text in inputs]


def test_a_document_takes_turns_with_other_requests_and_stops_when_its_client_leaves():
    def settle():
        assert [server.ask("/health")[0] for _ in range(3)] == [200] * 3

    model, text = Stepped(), "\n\n".join(letter * 3 for letter in "abcdefghijklmnop")
    with serving({"stepped": model}, LIMITS) as server:
        sending = server.send("/document", upload("a.md", text.encode()))
        assert model.entered.acquire(timeout=30)
        other = server.send("/predict", {"inputs": ["other"]})
        settle()
        model.leave.release()
        assert model.entered.acquire(timeout=30) and model.calls == [["aaa", "bbb"], ["other"]]
        sending.close()
        settle()
        model.leave.release(20)
        assert server.receive(other)[0] == 200 and server.ask("/predict", {"inputs": ["last"]})[0] == 200
        settle()
    assert ["eee", "fff"] not in model.calls


@pytest.mark.parametrize(
    "message, wanted",
    [
        (TOO_LONG, "it has more tokens than model.max_length allows. Shorten it."),
        ('its language is written as "und". Name it with --language.', 'its language is written as "und".'),
        ("'Yes, or use --all. Then go' is left as it is.", "'Yes, or use --all. Then go' is left as it is."),
    ],
)
def test_a_client_is_not_told_to_use_a_flag(message, wanted):
    assert without_flags(message) == wanted
