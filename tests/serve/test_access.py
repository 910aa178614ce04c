"""The key and the log, through real connections."""

import logging
from pathlib import Path

import pytest
from local_server import JSON, serving

import seqsmith
from seqsmith import InputError
from seqsmith.serve.access import KEY_VARIABLE, Access

FOLDER = Path(__file__).parents[1] / "stored" / "models" / "1-lstm"
KEY = "s3cret-key"


@pytest.fixture(scope="module")
def model():
    return seqsmith.load(FOLDER)


@pytest.fixture(scope="module")
def server(model):
    with serving({"one": model}, access=Access(KEY)) as running:
        yield running


def test_every_route_needs_the_key_but_those_that_hold_nothing(server):
    keyed = {"Authorization": f"bearer {KEY}"}
    public = set()
    for route, methods in server.ask("/openapi.json", headers=keyed)[1]["paths"].items():
        body = {"q": "eins", "source": "de", "target": "en"} if "post" in methods else None
        assert server.ask(route, body, JSON | keyed)[0] not in (401, 403)
        if server.ask(route, body)[0] not in (401, 403):
            public.add(route)
    assert public == {"/health", "/languages", "/frontend/settings"}
    assert server.ask("/openapi.json")[0] == 401
    for route in ("/", "/static/page.js"):
        connection = server.send(route)
        assert connection.getresponse().status == 200
        connection.close()


@pytest.mark.parametrize(
    "header", ["", "Bearer", KEY, f"Basic {KEY}", f"Bearer {KEY}x", "Bearer s", "Bearer é"]
)
def test_a_wrong_key_is_refused(server, header):
    status, answer = server.ask(
        f"/predict?api_key={KEY}", {"inputs": ["a"]}, JSON | {"Authorization": header}
    )
    assert status == 401 and "Bearer" in answer["detail"]


def test_the_key_is_compared_in_constant_time(monkeypatch):
    compared = []
    monkeypatch.setattr("hmac.compare_digest", lambda *pair: compared.append(list(map(len, pair))))
    assert not Access(KEY).admits({}, KEY) and compared == [[32, 32]]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "site.test"])
def test_an_address_for_other_machines_needs_the_key_or_the_flag(host, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, " ")
    with pytest.raises(InputError, match=f"{KEY_VARIABLE}.*--allow-anyone"):
        Access.for_host(host, may_be_open=False, is_logged=True)
    assert Access.for_host(host, may_be_open=True, is_logged=True).key is None
    assert Access.for_host("[::1]", may_be_open=False, is_logged=True).key is None
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    assert Access.for_host(host, may_be_open=True, is_logged=True).key == KEY


def test_the_command_refuses_a_key_that_no_header_can_hold(command, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "Schlüssel")
    status, _, said = command("serve", FOLDER, "--port", 0)
    assert status == 2 and "ASCII" in said and "Schl" not in said


def test_the_log_holds_nothing_that_a_client_wrote(model, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "seqsmith")
    keyed, text = JSON | {"Authorization": f"Bearer {KEY}"}, "private"
    with serving({"one": model}, access=Access(KEY)) as server:
        server.ask("/predict", {"inputs": [text]}, keyed | {"X-Forwarded-For": text, "User-Agent": text})
        server.ask(f"/translate?q={text}&source=de&target=en&api_key={KEY}", b"", {})
        server.ask(f"/{text}")
        monkeypatch.setattr(model, "predict", lambda texts, **_: {}[texts[0]])
        server.ask("/predict", {"inputs": [text]}, keyed)
    lines = [" ".join(line.split()[1:5]) for line in caplog.messages if line.endswith(" ms")]
    assert lines == [
        "- POST /predict 200",
        "127.0.0.1 POST /translate 200",
        "127.0.0.1 GET - 401",
        "127.0.0.1 POST /predict 500",
    ]
    assert "failed with KeyError" in caplog.text and text not in caplog.text and KEY not in caplog.text


def test_the_log_can_be_turned_off(model, caplog):
    caplog.set_level(logging.INFO, "seqsmith")
    with serving({"one": model}, access=Access(is_logged=False)) as server:
        assert server.ask("/health")[0] == 200
    assert not caplog.messages
