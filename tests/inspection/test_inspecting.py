"""`seqsmith inspect`: what it finds must be what the model does."""

import json
import math
import threading
from pathlib import Path

import browser
import numpy as np
import pytest
import torch

import seqsmith
from seqsmith import InputError
from seqsmith.architectures.registry import DECODERS, ENCODERS
from seqsmith.blocks import Layout, Memory, MemoryShape
from seqsmith.blocks.attention import build_attention
from seqsmith.inspection.gradients import gradient_sizes, verdict
from seqsmith.kernels.attention import open_record, packed_attention, recording_attention
from seqsmith.networks.tracing import Call

STORED = Path(__file__).parents[1] / "stored" / "models"
SEQ2SEQ = ["bahdanau", "bytenet", "cnn-copying", "convs2s", "lstm", "tcn", "transformer", "trees"]
HOSTILE = "<img/src=x/onerror=alert(1)> </svg><script>alert(2)</script> $\\bad{$ \"q'&amp; 大学 \x00"
LINES = [f"the {animal} often {sound}" for animal, sound in (("dog", "barks"), ("cat", "purrs"))] * 20
PAIRS = [
    (f"{noun} {adjective}", f"{quality} {thing}")
    for noun, thing in (("chien", "dog"), ("chat", "cat"), ("livre", "book"))
    for adjective, quality in (("rouge", "red"), ("noir", "black"), ("vert", "green"))
]


def stored(name):
    return seqsmith.load(STORED / f"1-{name}")


def test_recorded_weights_are_those_that_the_kernels_use():
    torch.manual_seed(0)
    layout, queries, both = Layout([5]), torch.randn(5, 2, 16), torch.randn(5, 2, 2, 16)
    for causal in (False, True):
        with recording_attention() as records:
            attended = packed_attention(queries, both, layout, layout, causal)
        torch.testing.assert_close(torch.einsum("hqk,khw->qhw", records[0].weights, both[:, 1]), attended)

    attention = build_attention("additive", 16, 16, None)
    source = attention.prepare(torch.randn(1, 4, 16), torch.ones(1, 4, dtype=torch.bool))
    with recording_attention() as records:
        attend = attention.unroll(source, [1] * 5)
        contexts = torch.cat([attend(query[None]) for query in queries[:, 0]])
    torch.testing.assert_close(records[0].weights[0] @ source.values[0], contexts)


def test_recording_stays_in_its_thread_and_ends():
    seen = []
    with recording_attention() as records:
        other = threading.Thread(target=lambda: seen.append(open_record()))
        other.start()
        other.join()
    assert (seen, records, open_record()) == ([None], [], None)


@pytest.mark.parametrize("name", SEQ2SEQ)
def test_a_translation_is_shown_with_the_probabilities_of_its_search(name):
    model = stored(name)
    text = json.loads((model.folder / "expected.json").read_bytes())[-1]["input"]
    with torch.inference_mode():  # as a caller may have it
        found = seqsmith.inspect(model, text)
    record, tokens = model.predict(text, details=True), found.data["tokens"]
    assert found.output == record["output"]
    assert np.log(tokens["probabilities"]).sum() == pytest.approx(record["log_probability"], abs=1e-4)
    assert all(
        token not in dict(own) for token, own in zip(tokens["tokens"], tokens["alternatives"], strict=True)
    )
    assert ("attention" in found.data) == (name != "bytenet")
    for view in found.data.values():
        if view["kind"] == "matrix":
            assert view["weights"].shape[2:] == (len(view["rows"]), len(view["columns"]))
            np.testing.assert_allclose(view["weights"].sum(-1), 1, atol=1e-5)
    parameters = sum(weight.numel() for weight in model.network.parameters())
    assert sum(row[1] for row in found.data["parts"]["rows"]) == parameters
    assert set(found.data["gradient"]["series"]) == {"encoder", "decoder"}
    assert all(weight.grad is None for weight in model.network.parameters())


def test_a_translation_is_inspected_as_predict_makes_it():
    model, text = stored("transformer"), "Zwei eins 🙂! Drei vier."
    found = seqsmith.inspect(model, text)
    assert found.output == model.predict(text) and "🙂" in found.output
    assert "reads the first of 2 sentences as “" in found.data["tokens"]["note"]
    assert "🙂" not in found.data["tokens"]["note"] and "drei" not in "".join(
        found.data["attention"]["columns"]
    )


def test_a_given_target_gets_the_probabilities_of_score():
    model, pair = stored("transformer"), ("zwei eins", "five one")
    wanted = np.exp(model.score([pair])[0]["token_log_probabilities"])
    np.testing.assert_allclose(seqsmith.inspect(model, pair).data["tokens"]["probabilities"], wanted, 1e-3)


def test_the_summary_has_the_receptive_field_and_the_logged_losses():
    model = stored("tcn")
    found = seqsmith.inspect(model.folder)
    field = dict(found.data["summary"]["rows"])["Receptive field of the decoder"]
    assert field == np.flatnonzero(found.data["gradient"]["series"]["decoder"][1])[-1] + 1
    log = map(json.loads, (model.folder / "log.jsonl").read_text().splitlines())
    assert found.data["loss"]["series"]["training"][1] == [
        one["loss"] for one in log if one["event"] == "train"
    ]
    assert found.output is None


def test_the_gradient_vanishes_in_an_rnn_and_survives_elsewhere():
    def far_share(name, **settings):
        """At distances of 90 to 100, relative to the largest."""
        torch.manual_seed(0)
        kind, inputs = DECODERS[name], torch.randn(101, 32)
        decoder = kind(
            kind.Settings(width=32, **settings, **kind.Settings.without_source), MemoryShape(0)
        ).eval()
        sizes = gradient_sizes(
            Call(decoder, inputs, (Layout([101]), Memory.nothing(1, inputs))), is_causal=True
        )
        return sizes[90:].mean() / sizes.max()

    rnn, lstm = (far_share("recurrent", cell=cell, layers=1) for cell in ("rnn", "lstm"))
    others = [far_share("tcn", layers=5), far_share("transformer")]
    assert rnn < 1e-11 and lstm > 1e5 * rnn and min(others) > 1e-4


@pytest.mark.parametrize(
    "sizes, wanted",
    [
        (0.5 ** np.arange(60), "vanishes: it shrinks about tenfold with every 3 tokens"),
        (np.append(0.01 ** np.arange(20), np.zeros(9)), "vanishes"),  # until it underflows
        (0.93 ** np.arange(100), "fades, about tenfold with every 31 tokens"),
        (np.append(1, np.full(99, 0.0004)), "survives: it levels off at about 0.0004"),
        (0.7 ** np.arange(6), "too short"),
        (np.array([1, 0.1]), "too short"),
        (np.append(0.2 ** np.arange(7), np.zeros(30)), "exactly 0 beyond a distance of 6"),
    ],
)
def test_only_a_steady_steep_fall_is_called_vanishing(sizes, wanted):
    assert wanted in verdict(sizes)


def test_a_line_is_marked_with_the_cause_of_its_end():
    whole, cut = (seqsmith.inspect(stored("tcn"), given).data["gradient"] for given in ("zwei eins", None))
    assert (whole["ends"]["encoder"], cut["ends"]["encoder"]) == ("the sequence ends", "0 from here on")


def test_a_classifier_is_explained_by_whole_emoji():
    words = ["so", "👩\u200d👩\u200d👧", "🇩🇪", "🇫🇷", "poor"]
    rows = [(" ".join(words), "a"), ("fine", "b")]
    settings = {"model.width": 32, "model.pooling": "attention"}
    model = seqsmith.train("classify", rows, rows, arch="transformer", steps=1, settings=settings)
    found = seqsmith.inspect(model, "so 👩\u200d👩\u200d👧 🇩🇪🇫🇷 poor").data
    attention = found["encoder_attention"]
    assert found["influence"]["labels"] == found["pooling"]["labels"] == attention["rows"] == words
    np.testing.assert_allclose([sum(found["pooling"]["values"]), *attention["weights"].sum(-1).flat], 1, 1e-5)


def test_the_gradient_of_an_encoder_that_reads_backwards_is_found():
    kind = ENCODERS["recurrent"]
    encoder = kind(kind.Settings(width=8, layers=1, bidirectional=False, reverse=True))
    assert gradient_sizes(Call(encoder, torch.randn(4, 8), (Layout([4]),)), is_causal=False).all()


@pytest.mark.parametrize("arch", ["ngram", "transformer"])
def test_a_language_model_is_shown_with_the_probabilities_of_score(arch):
    small = {"model.width": 32, "model.window": 4, "text.tokens": "word"}
    options = {} if arch == "ngram" else {"steps": 2, "settings": small}
    model, text = seqsmith.train("lm", LINES, LINES[:2], arch=arch, **options), "the dog often barks the cat"
    found, wanted = seqsmith.inspect(model, text), np.exp(model.score([text])[0]["token_log_probabilities"])
    np.testing.assert_allclose(found.data["tokens"]["probabilities"], wanted[:-1], 1e-3)
    following = dict(zip(found.data["next"]["labels"], found.data["next"]["values"], strict=True))
    assert following["⟨end⟩"] == pytest.approx(wanted[-1], 1e-3)
    if arch == "transformer":
        attention = found.data["decoder_attention"]
        assert attention["columns"] == text.split()[-4:] and not np.triu(attention["weights"], 1).any()


def test_frames_are_shown_with_the_probabilities_of_score():
    scales = [np.eye(3)[np.arange(length) % 3] for length in range(4, 12)]
    model = seqsmith.train("lm", scales, scales, arch="gru", steps=2, settings={"model.width": 8})
    view = seqsmith.inspect(model, "0 | 1 | 2 | 0").data["frames"]
    on = view["weights"][0, 0].T[:-1]
    total = np.log(np.where(scales[0], on, 1 - on)).sum()
    assert total == pytest.approx(model.score(scales[:1])[0]["log_probability"], 1e-4)
    assert view["marks"] == [(0, 0), (1, 1), (2, 2), (0, 3)]


def test_phrases_and_links_are_where_the_words_are(tmp_path):
    model = seqsmith.train("seq2seq", PAIRS * 3, PAIRS, arch="phrase", settings={"tuning.rounds": 0})
    found = seqsmith.inspect(model, "chat noir xyz")
    view = found.data["alignment"]
    linked = [[view["columns"][x], view["rows"][y]] for y, x in np.argwhere(view["weights"][0, 0])]
    assert found.output == model.predict("chat noir xyz")
    assert linked == found.data["phrases"]["rows"] and ["xyz", "xyz"] in linked

    seqsmith.align(PAIRS * 3, method="ibm1", save=tmp_path / "aligner")
    found = seqsmith.inspect(tmp_path / "aligner", "chat noir ||| black cat")
    assert found.data["alignment"]["weights"][0, 0].tolist() == [[0, 1], [1, 0]]
    assert found.output == [(0, 1), (1, 0)]


def test_labellers_are_shown_as_they_predict():
    tagger, words = stored("tag"), ["ask", "Zed", "in", "Lima"]
    tags, (record,) = seqsmith.inspect(tagger, words).data["tokens"], tagger.predict([words], details=True)
    assert list(zip(tags["words"], tags["tokens"], strict=True)) == record["output"]
    for own, others in zip(tags["probabilities"], tags["alternatives"], strict=True):
        assert own + sum(dict(others).values()) == pytest.approx(1, abs=1e-4)

    segments = seqsmith.inspect(stored("segment"), "大学生学中国人").data["tokens"]
    assert segments["tokens"] == ["大学生", "学", "中国", "人"]

    influence = seqsmith.inspect(stored("classify"), "A greatish film!").data["influence"]
    assert influence["labels"][np.argmax(influence["values"])] == "greatish"

    answer = seqsmith.inspect(stored("qa"), "Ann went to the hall. Bob went to the yard. Where is Ann?")
    hops = answer.data["hops"]
    assert answer.output == "hall"
    assert hops["rows"][hops["weights"][0, 0, :, -1].argmax()] == "Ann went to the hall."


def test_pooling_by_attention_is_shown():
    texts = [("a good film", "yes"), ("a bad film", "no")] * 4
    settings = {"model.pooling": "attention", "model.width": 16}
    model = seqsmith.train("classify", texts, texts, arch="transformer", steps=2, settings=settings)
    found = seqsmith.inspect(model, "a good film").data
    assert math.isclose(sum(found["pooling"]["values"]), 1, abs_tol=1e-5)
    assert found["encoder_attention"]["rows"] == found["pooling"]["labels"] == ["a", "good", "film"]


@pytest.mark.parametrize(
    "name, given, message",
    [
        ("lstm", " ", "blank"),
        ("lstm", Path("notes.txt"), "must be a text"),
        ("lstm", "eins " * 513, "513 tokens"),
        ("classify", ["one", "two"], "must be one text"),
        ("qa", 3, "story, question"),
    ],
)
def test_a_wrong_input_is_refused(name, given, message):
    with pytest.raises(InputError, match=message):
        seqsmith.inspect(stored(name), given)


def test_an_ensemble_is_refused():
    with pytest.raises(InputError, match="one model"):
        seqsmith.inspect(seqsmith.ensemble([stored("lstm"), stored("lstm")]))


def test_figures_are_available_from_python():
    found = seqsmith.inspect(stored("convs2s"), "zwei eins")
    weights, image = (
        found.data["attention"]["weights"],
        found.figure("attention").axes[0].images[0].get_array(),
    )
    np.testing.assert_allclose(np.sort(image.compressed()), np.sort(weights, None))
    heights = [bar.get_height() for bar in found.figure("tokens").axes[0].patches]
    assert heights == found.data["tokens"]["probabilities"]
    with pytest.raises(InputError, match="Did you mean 'attention'"):
        found.figure("atention")


def test_the_command_spares_other_files_and_names_a_wrong_flag(command, tmp_path):
    (data := tmp_path / "train.de").write_text("kept")
    assert command("inspect", STORED / "1-qa", "--out", data)[0] == 2 and data.read_text() == "kept"
    status, _, error = command("inspect", STORED / "1-qa", "a", "--target", "b", "--out", tmp_path / "a.html")
    assert status == 2 and "--target" in error


def test_the_page_keeps_text_as_text_and_fits_a_phone(command, tmp_path):
    page, notebook = tmp_path / "page.html", tmp_path / "notebook.html"
    assert (
        command("inspect", STORED / "1-qa", "-", "--out", page, stdin=f"{HOSTILE[:-1]}\nWho?".encode())[0]
        == 0
    )
    notebook.write_text(seqsmith.inspect(stored("tag"), HOSTILE)._repr_html_(), "utf-8-sig")
    with browser.launched() as shared:
        with browser.visit(page, browser=shared) as visit:
            assert (
                HOSTILE[:-2] in visit.text()
                and "<img/src=x" in visit.page.locator("#hops svg").text_content()
            )
            assert not visit.page.locator("script, img").count() and not visit.scrolls_sideways()
            assert not visit.errors + visit.requests + visit.dialogs
        with browser.visit(notebook, browser=shared) as visit:
            frame = visit.page.frame_locator("iframe")
            assert (
                HOSTILE[:-1] in frame.locator(".said").text_content()
                and frame.locator("#gradient svg").is_visible()
            )
            assert not visit.requests + visit.dialogs
