"""The page of `seqsmith serve`, in a browser."""

import json
from functools import partial
from pathlib import Path

import browser
import pytest
from local_server import serving

import seqsmith
from seqsmith.serve.limits import Limits
from seqsmith.tasks import TASKS

STORED = Path(__file__).parents[1] / "stored" / "models"
FAMILY = "👩\u200d👩\u200d👧"
HOSTILE = "<img/src=x/onerror=alert(1)> zwei </script><b>eins"


class TwoColumns:
    """A tagger whose tags are a word's length and its place. Each long word is a span."""

    task, _task, _predictor = "tag", TASKS["tag"], None

    def predict(self, inputs, **options):
        return list(map(self._record, inputs))

    def _record(self, text):
        words = text.split()
        offsets = [(text.index(word), text.index(word) + len(word)) for word in words]
        spans = [
            {"label": f"S{at}", "start": start, "end": end, "confidence": 1, "column": "length"}
            for at, (start, end) in enumerate(offsets)
            if end - start > 1
        ]
        output = [(word, len(word), f"P{at}") for at, word in enumerate(words)]
        found = {"offsets": offsets, "spans": spans, "confidences": [1] * len(words), "formatted": ""}
        return {"input": text, "output": output, "columns": ["length", "place"], **found}


@pytest.fixture(scope="module")
def models():
    loaded = {name: seqsmith.load(STORED / f"1-{name}") for name in ("transformer", "tag", "classify", "qa")}
    translator = seqsmith.load(STORED / "1-lstm")
    translator.predict = partial(translator.predict, split=True)
    return loaded | {"translator": translator, "columns": TwoColumns()}


@pytest.fixture(scope="module")
def opened(models):
    with serving(models, Limits(inputs=2)) as server, browser.visit(server.url) as visit:
        yield visit


@pytest.fixture
def visit(opened):
    """All tests share one page. Its only errors may be the refusals that a test asks for."""
    opened.resize(browser.DESKTOP)
    yield opened
    opened.page.unroute("**/predict")
    assert [error for error in opened.errors if "Failed to load" not in error] == []
    assert not opened.requests + opened.dialogs


def enter(visit, names, text):
    visit.page.locator("#models label").first.wait_for()
    choosing = (
        "(all, names) => all.forEach(one => { one.control.checked = names.includes(one.textContent); })"
    )
    visit.page.locator("#models label").evaluate_all(choosing, names.split())
    # In Firefox, `fill` drops line breaks.
    pasting = "(box, text) => { box.value = text; box.dispatchEvent(new Event('input')); }"
    visit.page.locator("#text").evaluate(pasting, text)


def run(visit, names, text):
    """A function that gives the texts of what a selector finds among the answers."""
    enter(visit, names, text)
    visit.page.press("#text", "Control+Enter")
    visit.page.locator("#status:not(.working)").wait_for(state="attached")
    return lambda selector: visit.page.locator(f"#results {selector}").all_text_contents()


def copied(visit):
    visit.page.evaluate(
        "addEventListener('copy', (e) => { window.copied = e.clipboardData.getData('text'); })"
    )
    visit.page.get_by_role("button", name="Copy").click()
    return visit.page.evaluate("window.copied")


def test_models_stand_side_by_side_and_text_stays_text(visit, models):
    texts = run(visit, "transformer tag classify qa", f"{HOSTILE}. Who?")
    cards = visit.page.locator("#results section")
    assert cards.count() == 4 and cards.nth(0).bounding_box()["y"] == cards.nth(1).bounding_box()["y"]
    assert texts(".pair .source") == [f"{HOSTILE}.", "Who?"] and f"{HOSTILE}." in cards.nth(3).text_content()
    assert " ".join(texts(".pair .output")) == models["transformer"].predict(f"{HOSTILE}. Who?")
    cards.nth(0).get_by_role("button", name="Inspect: Who?").click()
    cards.nth(0).locator("canvas").wait_for()
    assert texts(".axis")[:2] == ["output being written", "input attended to"] and texts(".key")
    cards.nth(0).locator(".token").first.click()
    assert cards.nth(0).locator(".bar").count() == 5
    assert not visit.page.locator("#results img, .problem:visible").count() and not visit.scrolls_sideways()


def test_sentences_are_beside_their_translations_in_their_paragraphs(visit, models):
    lines = ["Zwei eins. Drei vier.", "", "- Zwei eins! Drei.", "", "Vier drei. Eins zwei."]
    texts, page = run(visit, "translator", "\n".join(lines)), visit.page
    records = models["translator"].predict(lines, details=True)
    sentences = [one for record in records[::2] for one in record["sentences"]]
    sentences[2] |= {side: f"- {sentences[2][side]}" for side in ("input", "output")}
    assert [one.locator(".pair").count() for one in page.locator(".line").all()] == [2, 2, 2]
    assert texts(".source") == [one["input"] for one in sentences]
    assert texts(".output") == [one["output"] for one in sentences]
    source, output = (page.locator(f".pair {side}").first.bounding_box() for side in (".source", ".output"))
    assert source["x"] + source["width"] <= output["x"] and abs(source["y"] - output["y"]) < 8

    page.get_by_label("Doubt below").fill("77")
    assert texts(".doubtful .source") == [one["input"] for one in sentences if one["confidence"] < 0.77]
    assert texts(".doubtful .source")[0] == "Drei."
    page.get_by_role("button", name="Next doubtful").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("<3>")
    wanted = [record["output"] for record in records]
    wanted[2] = f"{sentences[2]['output']} <3>"
    assert copied(visit) == "\n".join(wanted) and "Drei." not in texts(".doubtful .source")

    page.reload()
    assert run(visit, "translator", "Drei. Zwei eins.")(".output")[0] == "<3>"


@pytest.mark.parametrize("name", ["transformer", "classify"])
def test_each_line_is_an_input_unless_lines_are_joined(visit, models, name):
    assert run(visit, name, "eins\nso poor\n\nfünf")(".output") == models[name].predict(
        ["eins", "so poor", "fünf"]
    )
    visit.page.select_option("#unit", "paragraph")
    assert run(visit, name, "eins\nso poor\n\nfünf")(".source") == ["eins so poor", "fünf"]
    visit.page.select_option("#unit", "line")


def test_spans_are_marked_in_the_users_own_lines(visit):
    texts = run(visit, "tag", f"{FAMILY} 𝒳 ask  Zed in Lima.\n\nZed in Lima")
    assert texts("mark > :first-child") == ["Lima", "Lima"]
    assert [text.partition(" (LOC")[0] for text in texts(".marked")] == [
        f"{FAMILY} 𝒳 ask  Zed in Lima",
        "Zed in Lima",
    ]


@pytest.mark.parametrize(
    "text, order",
    [
        ("He said قال في Smith in London", [0, 1, 3, 2, 4, 5, 6]),
        ("قال John Smith في 12 مدينة", [5, 4, 3, 1, 2, 0]),
    ],
)
def test_each_tag_is_by_its_word_and_words_are_in_reading_order(visit, text, order):
    run(visit, "columns", text)
    words = [text.split()[at] for at in order]
    assert visit.left_to_right(".token bdi") == visit.left_to_right("mark > :first-child") == words
    assert visit.left_to_right("[data-column='1']") == [f" P{at}" for at in order]
    assert visit.left_to_right("mark .label") == [f" (S{at})" for at in order]
    visit.page.get_by_label("place").uncheck()
    assert visit.page.locator(".token b:visible").count() == len(words)


MOVED_BY_A_SPAN = """async (text) => {
  const { taggedText } = await import("./static/tagging.js");
  const words = [...text.matchAll(/\\S+/g)].map((word) => [word.index, word.index + word[0].length]);
  const order = (spans) => {
    const [line] = taggedText({ input: text, spans, output: [], offsets: [] }, { hiddenColumns: new Set() });
    document.body.append(line);
    const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT), range = new Range(), places = [];
    while (walker.nextNode()) {
      const node = walker.currentNode;
      for (let at = 0; at < node.length && !node.parentElement.closest(".label"); at++) {
        range.setStart(node, at);
        range.setEnd(node, at + 1);
        places.push(range.getBoundingClientRect().x);
      }
    }
    line.remove();
    return String(words.toSorted(([one], [other]) => places[one] - places[other]));
  };
  const spans = words.flatMap(([start], at) => words.slice(at).map(([, end]) => ({ start, end })));
  return spans.filter((span) => order([{ ...span, label: "X" }]) !== order([]));
}"""


@pytest.mark.parametrize(
    "text", ["He said قال في Smith in London.", "قال John Smith في 12 مدينة", "in 1999 שלום 7 עולם , 3 to ok"]
)
def test_no_span_moves_a_word_of_a_line_that_mixes_directions(visit, text):
    assert visit.page.evaluate(MOVED_BY_A_SPAN, text) == []


def test_a_long_text_gets_its_probabilities_and_a_longer_one_gets_one_message(visit):
    texts = run(visit, "classify", "so poor " * 360)
    assert len(texts(".bars .number")) == 3 and not visit.page.locator(".problem:visible").count()
    assert run(visit, "classify", "𝒳" * 4000)(".bars")  # which is 8,000 units of UTF-16
    assert run(visit, "classify tag transformer", "abcde " * 1000)("section") == []
    (message,) = visit.page.locator(".problem:visible").all_text_contents()
    assert "6,000 characters" in message and "--" not in message


def test_numbers_are_rounded_to_neither_certainty_nor_a_negative_zero(visit):
    written = "import('./static/dom.js').then(m => [m.percent(0.9998), m.percent(0.996), m.decimal(-0.001)])"
    assert visit.page.evaluate(written) == [">99.9%", "99.6%", "0.00"]


def test_a_question_needs_a_story(visit):
    texts = run(visit, "qa", "Where is Bob?")
    assert texts(".output") == [] and texts(".problem")[0].startswith("There is no story")


def test_a_phone_types_lines_a_reload_keeps_them_and_an_empty_box_clears_the_answers(visit):
    page = visit.page
    enter(visit, "tag", "Zed")
    page.press("#text", "Enter")
    page.locator(".marked").wait_for()
    assert run(visit, "tag", " ")("section") == []
    visit.resize(browser.PHONE)
    page.fill("#text", "Zed")
    page.press("#text", "Enter")
    page.keyboard.type("Lima")
    page.reload()
    page.locator("#text").wait_for()
    assert page.input_value("#text") == "Zed\nLima"


@pytest.mark.skipif(browser.IS_FIREFOX, reason="Playwright is not told of its downloads")
def test_a_dropped_document_is_downloaded_translated(visit, models):
    enter(visit, "translator tag", "")
    visit.page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["# eins\\n\\nfünf\\n"], "notes.md"));
      document.dispatchEvent(Object.assign(new Event("drop"), { dataTransfer }));
    }""")
    with visit.page.expect_download() as downloading:
        visit.page.get_by_role("link", name="Download").click()
    assert downloading.value.suggested_filename == "notes.translator.md"
    wanted = "# {}\n\n{}\n".format(*models["translator"].predict(["eins", "fünf"]))
    assert downloading.value.path().read_text("utf-8") == wanted


def test_the_page_asks_for_the_key_until_it_is_right(visit):
    def guard(route):
        if route.request.headers.get("authorization") == "Bearer right":
            return route.continue_()
        return route.fulfill(status=401, body=json.dumps({"detail": "send the key."}))

    visit.page.route("**/predict", guard)
    enter(visit, "tag classify", "Zed\nLima")
    visit.page.click("#run")
    for question, key in (("needs its API key", "wrong"), ("not accepted", "right")):
        visit.page.get_by_label(question).fill(key)
        visit.page.keyboard.press("Enter")
    visit.page.get_by_text("Done.").wait_for()
    assert visit.page.locator(".answer").count() == 4


def test_a_silent_server_gets_a_sign_of_work_and_then_a_message(visit):
    page, held = visit.page, []
    page.route("**/predict", lambda route: held.append(route))
    page.route("**/health", lambda route: route.abort())
    enter(visit, "tag", "Zed\nLima")
    page.click("#run")
    assert page.text_content("#status") == "Working…" and page.is_visible("#stop")
    page.get_by_text("The server does not answer").wait_for()
    page.unroute("**/health")
    held[0].continue_()
    page.get_by_text("Done.").wait_for()
    assert not page.is_visible("#problem")
