"""LibreTranslate's routes, with its own Python client and with the other forms that clients send."""

import json
from urllib.error import HTTPError

import pytest
import toy_translation
from libretranslatepy import LibreTranslateAPI
from local_server import serving

from seqsmith import InputError
from seqsmith.serve.access import Access
from seqsmith.serve.limits import Limits
from seqsmith.serve.served import tell_languages

KEY, FORM = "k&y 1", {"Content-Type": "application/x-www-form-urlencoded"}
GERMAN, ENGLISH = "Ein Bär schläft im Wald.", "A bear sleeps in forest."


@pytest.fixture(scope="module")
def server():
    backwards = [(target, source) for source, target in toy_translation.pairs()]
    models = {
        "de-en": toy_translation.model(),
        "de-pt": toy_translation.model(translate=lambda _: "Um urso."),
        "en-pt": toy_translation.model(backwards, lambda _: "Um cão."),
    }
    tell_languages(models, ["de-en=de,en", "de-pt=de,pt-BR", "en-pt=en,pt-BR"])
    with serving(models, Limits(inputs=4, characters=200), Access(KEY)) as running:
        yield running


@pytest.fixture(scope="module")
def lone():
    with serving({"one": toy_translation.model()}) as running:
        yield running


def translate(server, q, **fields):
    return server.ask("/translate", {"q": q, "source": "de", "target": "en", "api_key": KEY} | fields)


def test_the_python_client_translates_detects_and_lists(server):
    client = LibreTranslateAPI(server.url, KEY)
    assert client.translate(GERMAN, "de", "en") == ENGLISH
    assert client.translate(ENGLISH, "auto", "pt") == "Um cão."
    assert [one["language"] for one in client.detect(ENGLISH)] == ["en", "de"]
    assert {one["code"]: one["targets"] for one in client.languages()} == {
        "de": ["en", "pt-BR"],
        "en": ["pt-BR"],
        "pt-BR": [],
    }
    for key in (None, "wrong"):
        with pytest.raises(HTTPError) as raised:
            LibreTranslateAPI(server.url, key).translate(GERMAN, "de", "en")
        assert (raised.value.code, json.load(raised.value)) == (403, {"error": "Invalid API key"})
    assert server.ask("/frontend/settings")[1]["keyRequired"]


def test_lines_and_the_spaces_between_them_stay(server):
    texts = [f" {GERMAN} {GERMAN}\r\n\n\t{GERMAN}\n", "", " \n"]
    wanted = [text.replace(GERMAN, ENGLISH) for text in texts]
    assert translate(server, texts) == (200, {"translatedText": wanted})
    assert translate(server, [GERMAN])[1] == {"translatedText": [ENGLISH]}


def test_auto_chooses_for_each_text_the_model_that_knows_it(server):
    answer = translate(server, [GERMAN, ENGLISH, GERMAN], source="auto", target="PT_br")[1]
    assert answer["translatedText"] == ["Um urso.", "Um cão.", "Um urso."]
    assert answer["detectedLanguage"] == [{"confidence": 100, "language": one} for one in ("de", "en", "de")]
    assert translate(server, "Кот спит.", source="auto")[1]["detectedLanguage"]["confidence"] == 0


def test_html_keeps_its_markup(server):
    page = '<meta charset="latin1"><p class="Hund">Ein <b>Bär</b> schläft.</p><code>Hund</code> &lt;'
    wanted = page.replace("Ein <b>Bär</b> schläft", "A <b>bear</b> sleeps")
    assert translate(server, page, format="html") == (200, {"translatedText": wanted})


def test_a_form_can_be_unescaped_repeated_or_in_parts(lone):
    body = f"source=de&target=en&q={GERMAN}"
    assert lone.ask("/translate", body.encode(), FORM)[1] == {"translatedText": ENGLISH}
    assert lone.ask("/translate", f"{body}&q={GERMAN}".encode(), FORM)[1] == {"translatedText": [ENGLISH] * 2}
    fields = {"q": GERMAN, "source": "de", "target": "en"}
    parts = (
        f'--b\r\nContent-Disposition: form-data; name="{key}"\r\n\r\n{one}\r\n' for key, one in fields.items()
    )
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    assert (
        lone.ask("/translate", f"{''.join(parts)}--b--\r\n".encode(), multipart)[1]["translatedText"]
        == ENGLISH
    )
    for body, headers in ((b"q=B%E4r&source=de&target=en", FORM), (b"junk", multipart), (b"q=a&" * 99, FORM)):
        status, answer = lone.ask("/translate", body, headers)
        assert status == 400 and "a form" in answer["error"]


def test_a_lone_model_without_languages_answers_any_pair(lone):
    client = LibreTranslateAPI(lone.url)
    assert client.translate(GERMAN, "sw", "yor") == client.translate(GERMAN, "auto", "en") == ENGLISH
    assert "en" in {one["code"]: one["targets"] for one in client.languages()}["de"]


def test_several_models_need_their_languages():
    models = dict.fromkeys("ab", toy_translation.model())
    with serving(models) as server:
        assert "not told their languages" in translate(server, GERMAN)[1]["error"]
        assert server.ask("/languages") == (200, [])
    with pytest.raises(InputError, match=r"NAME=de,en.*a, b"):
        tell_languages(models, ["de,en"])


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"source": "en", "target": "de"}, "en to de is not supported. This server has de to en"),
        ({"target": "pt-PT"}, "not supported"),
        ({"target": ""}, "wrong target"),
        ({"q": 3}, "wrong q"),
        ({"q": ["a"] * 5}, "1 to 4 texts"),
        ({"q": "a" * 201}, "201 characters"),
        ({"format": "pdf"}, "wrong format"),
        ({"q": "<p class='a", "format": "html"}, "never ends"),
    ],
)
def test_a_wrong_request_gets_libretranslates_form_of_error(server, fields, message):
    status, answer = translate(server, **{"q": GERMAN} | fields)
    assert status == 400 and message in answer["error"]


@pytest.mark.parametrize(
    "body, message", [(b"{}", "missing q"), (b"[1]", "JSON object"), (b"{", "JSON object")]
)
def test_a_body_that_is_no_request_is_told_so(lone, body, message):
    status, answer = lone.ask("/translate", body)
    assert status == 400 and message in answer["error"]


def test_another_sites_page_cannot_send_a_form(lone):
    for origin, status in (("https://site.test", 403), ("null", 403), ("moz-extension://abc", 200)):
        assert lone.ask("/translate", b"q=Hund&source=de&target=en", FORM | {"Origin": origin})[0] == status
