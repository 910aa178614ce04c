"""`seqsmith serve`, through real connections to servers that the tests start on this machine."""

import contextlib
import http.client
import itertools
import json
import logging
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from local_server import serving

import seqsmith
from seqsmith import InputError
from seqsmith.core.threads import map_in_threads
from seqsmith.serve.limits import Limits
from seqsmith.serve.running import listen
from seqsmith.serve.schema import Options, PredictRequest
from seqsmith.serve.served import Served, name_models
from seqsmith.tasks import TASKS

STORED = Path(__file__).parents[1] / "stored" / "models"
LIMITS = Limits(body_bytes=20_000, inputs=8, characters=200, queue=64)
STORY = ["Ann went to the hall.", "Bob went to the yard."]


@pytest.fixture(scope="module")
def models():
    return {
        name: seqsmith.load(STORED / f"1-{name}") for name in ("transformer", "lstm", "tag", "classify", "qa")
    }


@pytest.fixture(scope="module")
def server(models):
    with serving(models, LIMITS) as running:
        yield running


class Gated:
    """Only predicts, and holds its first call until the test has filled the queue."""

    task, _task, _predictor, languages = "seq2seq", TASKS["seq2seq"], None, ()

    def __init__(self, predict):
        self._predict, self.calls, self.entered, self.gate = predict, [], threading.Event(), threading.Event()

    def predict(self, inputs, **options):
        self.entered.set()
        assert self.gate.wait(30)
        self.calls.append(inputs)
        return self._predict(inputs, **options)


def shout(inputs, **options):
    if "bad" in inputs:
        raise InputError("it is bad.", "/secret/folder")
    if "crash" in inputs:
        raise RuntimeError("secret")
    return [text.upper() for text in inputs]


@contextlib.contextmanager
def queued(model, bodies, limits=LIMITS):
    """Yields a server on which all `bodies` wait behind a first request, and a list for their answers."""
    with serving({"gated": model}, limits) as server, contextlib.ExitStack() as stack:
        stack.callback(model.gate.set)
        connections, answers = [server.send("/predict", {"inputs": ["eins"]})], []
        assert model.entered.wait(30)
        for body in bodies:
            connections.append(server.send("/predict", body))
            for _ in range(2):  # the server's loop has taken the request in once it has answered these
                assert server.ask("/health") == (200, {"status": "ok"})
        yield server, answers
        model.gate.set()
        answers += [server.receive(connection) for connection in connections][1:]


@pytest.mark.parametrize(
    "name, sent, given, options",
    [
        ("transformer", ["zwei eins", ""], None, {"beam": 3, "nbest": 2}),
        ("lstm", ["zwei eins"], None, {"temperature": 3, "seed": 1, "prefix": "one", "ban": ["two"]}),
        ("tag", ["ask Zed in Lima.", ["in", "Lima"], "\ufeffask Ze\u0301d\r\nin Lima.\r\n"], None, {}),
        ("classify", ["so poor \ud800"], None, {}),
        ("qa", [{"story": STORY, "question": "Where is Bob?"}, " ".join([*STORY, "Where is Ann?"])],
         [(STORY, "Where is Bob?"), (STORY, "Where is Ann?")], {}),
    ],
)  # fmt: skip
def test_answers_are_those_of_predict(server, models, name, sent, given, options):
    for details in (False, True):
        status, answer = server.ask(
            "/predict", {"model": name, "inputs": sent, "options": options, "details": details}
        )
        wanted = models[name].predict(given or sent, details=details, **options)
        assert (status, answer["outputs"]) == (200, json.loads(json.dumps(wanted)))


def test_concurrent_clients_get_their_own_answers(server, models):
    texts = [" ".join(words) for words in itertools.product(("eins", "zwei", "drei", "fünf"), repeat=2)]
    asked = list(itertools.product(("lstm", "transformer"), texts))
    with ThreadPoolExecutor(32) as pool:
        answers = list(
            pool.map(lambda one: server.ask("/predict", {"model": one[0], "inputs": [one[1]]}), asked)
        )
    assert [answer["outputs"] for _, answer in answers] == [
        models[name].predict([text]) for name, text in asked
    ]


def test_waiting_requests_share_a_batch_if_their_options_allow():
    model = Gated(shout)
    options = [{}, {"beam": 2}, {}, {"seed": 1}, {"seed": 1}, {"beam": 2}]
    bodies = [{"inputs": [text], "options": own} for text, own in zip("abcdef", options, strict=True)]
    with queued(model, bodies) as (_, answers):
        pass
    assert [answer["outputs"] for _, answer in answers] == [[text] for text in "ABCDEF"]
    assert model.calls[1:] == [["a", "c"], ["b", "f"], ["d"], ["e"]]


def test_a_bad_input_fails_only_its_own_request():
    with queued(Gated(shout), [{"inputs": [text]} for text in ("a", "bad", "b", "crash", "c")]) as (
        _,
        answers,
    ):
        pass
    assert [status for status, _ in answers] == [200, 422, 200, 500, 200]
    assert [answer["outputs"] for _, answer in answers[::2]] == [["A"], ["B"], ["C"]]
    assert "secret" not in json.dumps(answers)


def test_a_warning_reaches_only_the_client_whom_it_concerns(models, caplog):
    model, texts = Gated(models["lstm"].predict), ["eins", *(f"word{number}" for number in range(7)), "zwei"]
    with caplog.at_level(logging.INFO), queued(model, [{"inputs": [text]} for text in texts]) as (_, answers):
        pass
    quoted = [re.findall(r"word\d", " ".join(answer["warnings"])) for _, answer in answers]
    assert quoted == [[], *([text] for text in texts[1:-1]), []]
    assert model.calls[1] == texts and ["eins"] not in model.calls[2:] and "word" not in caplog.text


def test_a_client_that_leaves_is_not_computed_for():
    """One request is in the model when its client leaves, and one is waiting."""
    done = []
    model = Gated(lambda inputs, **options: map_in_threads(done.append, inputs, 1) and inputs)
    with serving({"gated": model}, LIMITS) as server, contextlib.ExitStack() as stack:
        stack.callback(model.gate.set)
        for text in ("running", "waiting"):
            connection = server.send("/predict", {"inputs": [text]})
            assert model.entered.wait(30) and server.ask("/health")[0] == 200
            connection.close()
        assert all(server.ask("/health")[0] == 200 for _ in range(5))  # by now the server has seen them leave
        model.gate.set()
        assert server.ask("/predict", {"inputs": ["stays"]})[1]["outputs"] == ["stays"]
    assert model.calls == [["running"], ["stays"]] and done == ["stays"]


def test_a_full_queue_is_refused_at_once_and_recovers():
    limits = Limits(inputs=2, queue=3)
    with queued(Gated(shout), [{"inputs": ["a", "b"]}], limits) as (server, answers):
        assert server.ask("/predict", {"inputs": ["c", "d"]})[0] == 503
        assert server.ask("/inspect", {"input": "a"}) == (422, {"detail": "gated can only predict."})
        fitting = server.send("/predict", {"inputs": ["e"]})
    assert answers[0][0] == server.receive(fitting)[0] == 200


def test_large_bodies_are_refused_before_they_end(server):
    headers = {"Content-Type": "application/json"}
    for more, sent in (
        ({"Content-Length": str(10**12)}, b""),
        ({"Transfer-Encoding": "chunked"}, (b"2710\r\n" + b" " * 10_000 + b"\r\n") * 3),
    ):
        connection = server.send("/predict", b"", headers | more)
        connection.send(sent)
        assert server.receive(connection)[0] == 413


def test_the_bodies_in_memory_are_bounded_together():
    body = json.dumps({"inputs": ["a"]}).ljust(990).encode()
    with queued(Gated(shout), [body] * 8, Limits(body_bytes=1000)) as (server, answers):
        assert server.ask("/predict", body)[0] == 503
    assert [status for status, _ in answers] == [200] * 8


@pytest.mark.parametrize(
    "body, status, message",
    [
        ({"inputs": ["a"] * 9}, 422, "1 to 8 inputs"),
        ({"inputs": []}, 422, "1 to 8 inputs"),
        ({"inputs": ["a", "a" * 201]}, 422, "input 2: it has 201 characters"),
        ({"model": "tag", "inputs": [["a"] * 101]}, 422, "201 characters"),
        ({"inputs": "a"}, 422, "inputs"),
        ({"inputs": ["a", 3]}, 422, "input 2"),
        ({"inputs": [["a"]]}, 422, "Send a string"),
        ({"inputs": ["a"], "options": {"beam": 4096}}, 422, "options.beam"),
        ({"inputs": ["a"], "options": {"temperature": float("nan")}}, 422, "temperature"),
        ({"inputs": ["a"], "options": {"\ud800": 1}}, 422, "options"),
        ({"model": "tag", "inputs": ["a"], "options": {"beam": 2}}, 422, "unknown option 'beam'"),
        ({"model": "qa", "inputs": ["Where is Bob?"]}, 422, "no story"),
        ({"model": "qa", "inputs": [{"story": " ", "question": "Where is Bob?"}]}, 422, "no story"),
        ({"model": "qa", "inputs": [{"story": None, "question": 3}]}, 422, "no story"),
        ({"model": None, "inputs": ["a"]}, 422, "name the model"),
        ({"model": "../lstm", "inputs": ["a"]}, 404, "Choose from"),
        ({"inputs": ["a"], "beam": 2}, 422, 'belongs in the "options"'),
        (b"{", 422, "not valid JSON"),
        (b'["a"]', 422, "must be a JSON object"),
        ('{"inputs": ["fünf"]}'.encode("latin-1"), 400, "UTF-8"),
    ],
)
def test_a_wrong_request_is_told_why(server, body, status, message):
    found, answer = server.ask("/predict", body if isinstance(body, bytes) else {"model": "lstm"} | body)
    assert found == status and message in answer["detail"]


def test_a_request_cannot_name_a_file(server, models, tmp_path):
    (file := tmp_path / "own.txt").write_text("five\tfive\n")
    for option in ("lm", "reverse", "glossary", "encoding", "format", "mbr_metric"):
        status, answer = server.ask(
            "/predict", {"model": "lstm", "inputs": ["a"], "options": {option: str(file)}}
        )
        assert status == 422 and f"'{option}' is not an option" in answer["detail"]
    texts = {name for name, field in Options.model_fields.items() if "str" in str(field.annotation)}
    assert texts == {"prefix", "require", "ban", "output_format"}  # which take a file only as a Path
    banning = {"model": "lstm", "inputs": ["fünf"], "options": {"ban": [str(file)]}}
    assert server.ask("/predict", banning)[1]["outputs"] == ["five"]
    for name in models.keys() - {"qa"}:  # which needs a story
        answer = server.ask("/predict", {"model": name, "inputs": [str(file)], "details": True})[1]
        assert answer["outputs"][0]["input"] == str(file)


def test_other_sites_pages_are_kept_out(server):
    for host, status in (
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("site.test", 403),
        ("127.0.0.1.site.test", 403),
    ):
        assert server.ask("/health", headers={"Host": host})[0] == status
    body = {"model": "lstm", "inputs": ["eins"]}
    for headers in ({}, {"Content-Type": "text/plain; application/json"}):
        assert server.ask("/predict", body, headers)[0] == 415


def test_the_description_has_the_routes_and_the_limits(server):
    description = server.ask("/openapi.json")[1]
    assert set(description["paths"]) >= {"/health", "/models", "/predict", "/inspect", "/document"}
    assert {"413", "422", "503"} <= set(description["paths"]["/predict"]["post"]["responses"])
    assert "20,000 bytes" in description["info"]["description"]
    assert server.ask("/docs")[0] == 404


def test_names_are_distinct():
    assert name_models([Path("a/model"), Path("b/model/"), Path("c")]) == ["model", "model-2", "c"]


def test_a_port_in_use_is_reported(command):
    with listen("127.0.0.1", 0) as taken:
        status, _, error = command("serve", STORED / "1-qa", "--port", taken.getsockname()[1])
    assert status == 2 and "Choose another --port" in error


def test_the_command_serves_on_loopback_without_torch_until_it_is_stopped():
    program = (
        "import sys, types, seqsmith; sys.modules['torch'] = None;"
        "from seqsmith.tasks import TASKS;"
        "echo = types.SimpleNamespace(task='lm', _task=TASKS['lm'], _predictor=None);"
        "echo.predict = lambda texts, **_: texts;"
        "seqsmith.load = lambda *_, **__: echo;"
        "from seqsmith.cli.app import run; sys.exit(run(['serve', 'echo', '--port', '0']))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"Serving echo at http://127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
            ) as connection:
                connection.request(
                    "POST", "/predict", '{"inputs": ["a"]}', {"Content-Type": "application/json"}
                )
                assert json.load(connection.getresponse())["outputs"] == ["a"]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert re.fullmatch(r"\S+ 127.0.0.1 POST /predict 200 \d+ ms\n", process.stderr.read())
        finally:
            process.kill()


def test_an_object_names_the_columns_of_training_in_any_order():
    rows = [{"head": "a", "body": "b c", "label": "x"}, {"head": "d", "body": "e", "label": "y"}]
    model = seqsmith.train("classify", rows, rows, steps=1, settings={"data.source_column": ["head", "body"]})
    served = Served("table", model)
    (row,) = PredictRequest(inputs=[{"body": "b c", "id": 7, "note": None, "new": True, "head": 1.5}]).inputs
    assert served.read(row, 100) == "1.5\tb c"
    with pytest.raises(InputError, match="head"):
        served.read({"body": "b c", "title": "a"}, 100)
