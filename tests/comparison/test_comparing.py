"""`seqsmith compare`: training, resuming, failing, refusing, and its files."""

import csv
import json
import sys
from pathlib import Path

import browser
import pytest
import toy

import seqsmith
from seqsmith.architectures.registry import ARCHITECTURES, ENCODERS
from seqsmith.encoders import RecurrentEncoder
from seqsmith.tasks import TASKS

SMALL = toy.TINY | {"model.width": 16}
TEXTS = ["<script>alert(1)</script>", '<img src="x.png" onerror=alert(2)>', "</svg></table>&amp; $\\bad{$"]
NAMES = ["=1+1", "_<i>$\\x$</i> 日本語\x1b[31m", "x;@SUM(1)" + "long" * 30]


@pytest.fixture
def no_files(monkeypatch):
    monkeypatch.setattr(seqsmith.Comparison, "save", lambda self, out, overwrite: None)


@pytest.fixture
def table(tmp_path):
    return toy.write_lines(tmp_path / "words.tsv", map("\t".join, toy.TRAIN[:60]))


def compare(out, **options):
    given = {"arch": ["lstm", "gru"], "steps": 3, "settings": SMALL, "beam": 1} | options
    return seqsmith.compare("seq2seq", toy.TRAIN[:60], test=toy.VALID, out=out, **given)


def manifests(out):
    return {path.parent.name: json.loads(path.read_text()) for path in out.glob("models/*/model.json")}


def test_the_command_trains_variants_over_seeds_on_one_split(command, table, tmp_path):
    out, settings = (
        tmp_path / "out",
        [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))],
    )
    status, printed, _ = command(
        *("compare", "seq2seq", "--train", table, "--test", table, "--out", out, "--steps", 3, "--seeds", 2),
        *("--arch", "gru", "--arch", "wide=gru", "--set", "wide:model.width=32", "--beam", 1, *settings),
    )
    assert status == 0
    found = manifests(out)
    assert sorted(found) == ["gru.seed1", "gru.seed2", "wide.seed1", "wide.seed2"]
    assert len({(one["train_digest"], one["valid_digest"], one["steps"]) for one in found.values()}) == 1
    record = json.loads((out / "comparison.json").read_text(encoding="utf-8"))
    systems, metric = {one["name"]: one for one in record["systems"]}, record["metric"]
    assert systems["wide"]["parameters"] > 2 * systems["gru"]["parameters"]
    each = [
        seqsmith.load(out / run["source"]).evaluate(table, beam=1)[metric] for run in systems["gru"]["runs"]
    ]
    assert systems["gru"]["scores"][metric]["runs"] == pytest.approx(each)
    assert f"{sum(each) / 2:.2f}" in next(line for line in printed.splitlines() if line.startswith("gru "))
    report = (out / "report.html").read_text(encoding="utf-8")
    for title in (
        "Learning curves",
        "Quality against speed",
        "Quality against size",
        "Quality by input length",
    ):
        assert f'aria-label="{title}"' in report
    assert (out / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_a_phrase_based_system_gets_the_same_split_and_only_its_own_settings(tmp_path, no_files):
    pairs = [(" ".join(source), target) for source, target in toy.TRAIN[:60]]
    found = seqsmith.compare(
        "seq2seq", pairs, test=pairs, arch=["gru", "phrase"], steps=2, settings=SMALL, out=tmp_path, beam=1
    )
    assert next(iter(found.scores)) == "phrase" and "does not bind a statistical model" in str(found)
    wanted = seqsmith.load(tmp_path / "models" / "phrase.seed1").evaluate(pairs)
    assert found.scores["phrase"]["chrf"] == pytest.approx(wanted["chrf"])
    assert len({(one["train_digest"], one["valid_digest"]) for one in manifests(tmp_path).values()}) == 1


def test_it_resumes_without_training_or_decoding_again(tmp_path, monkeypatch, no_files):
    def stop_the_second(progress):
        if (tmp_path / "models" / "gru.seed1").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(tmp_path, on_progress=stop_the_second)
    before = toy.contents(tmp_path / "models" / "lstm.seed1")
    resumed = compare(tmp_path)
    assert toy.contents(tmp_path / "models" / "lstm.seed1") == before
    assert resumed.scores == compare(None).scores
    with pytest.raises(seqsmith.InputError, match="trained differently"):
        compare(tmp_path, steps=4)

    monkeypatch.setattr(
        type(TASKS["seq2seq"]), "outputs", lambda self, model, data, options: ["A"] * len(data)
    )
    assert compare(tmp_path).to_dict() == resumed.to_dict()
    assert compare(tmp_path, beam=2).scores != resumed.scores
    compare(tmp_path, arch={"lstm": "lstm", "gru": "rnn"}, overwrite=True)
    assert toy.contents(tmp_path / "models" / "lstm.seed1") == before
    assert manifests(tmp_path)["gru.seed1"]["request"]["arch"] == "rnn"


def test_a_failed_architecture_of_ones_own_does_not_lose_the_rest(
    command, table, tmp_path, monkeypatch, no_files
):
    class Broken(RecurrentEncoder):
        def forward(self, *given):
            raise RuntimeError("wrong shape")

    for registry in (ENCODERS, ARCHITECTURES):
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))
    seqsmith.register_encoder("broken", Broken)
    seqsmith.register_architecture("bad", {"encoder.name": "broken", "decoder.name": "recurrent"})
    seqsmith.register_architecture("mine", {"encoder.name": "cnn", "decoder.name": "recurrent"})
    status, printed, _ = command(
        *("compare", "seq2seq", "--train", table, "--test", table, "--out", tmp_path, "--steps", 1, "--json"),
        *("--arch", "bad", "--arch", "mine", "--set", "model.width=16", "--beam", 1),
    )
    record = json.loads(printed)
    assert status == 1 and record["failures"] == {"bad": "RuntimeError: wrong shape"}
    assert [one["name"] for one in record["systems"]] == ["mine"] and record["winner"] is None


def test_files_by_name_and_the_same_file_twice(command, table, tmp_path, no_files):
    right = toy.write_lines(tmp_path / "right.txt", [target for _, target in toy.TRAIN[:60]])
    wrong = toy.write_lines(tmp_path / "lr=3.txt", ["A"] * 60)
    given = [
        word
        for one in (right, right, wrong, f"both={right}", f"both={wrong}")
        for word in ("--predictions", one)
    ]
    _, printed, _ = command("compare", "seq2seq", "--test", table, "--out", tmp_path, "--json", *given)
    record = json.loads(printed)
    runs = {one["name"]: len(one["runs"]) for one in record["systems"]}
    assert runs == {"right.txt": 1, "right.txt (2)": 1, "both": 2, "lr=3.txt": 1}
    assert record["verdict"].startswith("No clear winner: right.txt and right.txt (2) have the same chrF.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": ["lstm"]}, "two or more systems"),
        ({"arch": ["lstm", "transfomer"]}, "Did you mean 'transformer'"),
        ({"arch": ["lstm", "ngram"]}, "serves only the task lm"),
        ({"arch": {"a": "lstm", "b": {"arch": "gru", "training.steps": 9}}}, "the same for all systems"),
        ({"settings": {"model.widht": 8}}, "unknown setting 'model.widht'"),
        ({"settings": {"encoder.name": "cnn"}}, "shared settings cannot name"),
        ({"metric": "blue"}, "Did you mean 'bleu'"),
        ({"tokenizer": "13b"}, "unknown BLEU tokenizer"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": 0}, "at least 1"),
        ({"time": "soon"}, "write a duration"),
        ({"models": ["no-such-model"]}, "not a model"),
        ({"models": [Path(__file__).parents[1] / "stored" / "models" / "1-tag"]}, "trained for tag"),
        ({"predictions": {"short": ["A"]}}, "1 outputs for the 20 examples"),
        ({"predictions": {"lstm": ["A"] * 20}}, "two systems are called lstm"),
        ({"arch": None, "predictions": dict.fromkeys("ab", ("A",) * 20)}, "train applies only to training"),
    ],
)
def test_bad_requests_are_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(seqsmith.InputError, match=message):
        compare(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_it_stops_before_training_without_matplotlib_or_over_foreign_files(tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(seqsmith.InputError, match="which no comparison wrote"):
        compare(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(seqsmith.InputError, match=r"pip install 'seqsmith\[plots\]'"):
        compare(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_groups_by_length_and_the_examples_that_differ_most():
    test = [(" ".join(["w"] * (2 if at < 30 else 9)) + f" {at}", "a b c d e f") for at in range(60)]
    worse = ["a b c d e f"] * 40 + ["a b c d e x"] * 19 + ["x"]
    given = {"worse": worse, "right": [target for _, target in test]}
    record = seqsmith.compare("seq2seq", test=test, predictions=given, metric="token_error_rate").to_dict()
    groups = [
        (one["shortest"], one["examples"], one["scores"]["worse"]) for one in record["by_length"]["groups"]
    ]
    assert groups == [(3, 30, 0), (10, 30, pytest.approx(100 * 25 / 180))]
    assert (record["winner"], record["examples"]["differing"]) == ("right", 20)
    first = record["examples"]["shown"][0]
    assert (first["number"], first["outputs"]["worse"]) == (60, {"text": "x", "score": 100})


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    out = tmp_path_factory.mktemp("marked-up")
    test = [(f"{text} {at}", f"{text} is right") for at in range(3) for text in TEXTS] + [
        ("y" * 5000, "z" * 300)
    ]
    outputs = {name: [f"{TEXTS[at]} is wrong"] * len(test) for at, name in enumerate(NAMES)}
    return seqsmith.compare("seq2seq", test=test, predictions=outputs, out=out), out


def test_names_stay_text_in_the_csv_and_on_the_terminal(marked_up):
    comparison, out = marked_up
    with (out / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["system"][:5]: row for row in csv.DictReader(file)}
    assert sorted(rows) == ["'=1+1", "_<i>$", "x;'@S"]
    assert float(rows["'=1+1"]["bleu"]) == comparison.scores["=1+1"]["bleu"]
    assert "\x1b" not in str(comparison) and "日本語" in str(comparison)


def test_the_report_in_a_browser(marked_up):
    with browser.visit(marked_up[1] / "report.html") as seen:
        for text in [*TEXTS, NAMES[0], NAMES[2], "(5,000 characters in all)"]:
            assert text in seen.text()
        assert "_<i>$\\x$</i> 日本語␛[31m" in seen.page.locator("svg").first.text_content()
        assert seen.page.locator("script, img, td i:not([style])").count() == 0
        seen.page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert not seen.scrolls_sideways(browser.PHONE) and not seen.scrolls_sideways(browser.DESKTOP)
        assert seen.errors == seen.requests == seen.dialogs == []


def test_the_test_data_may_be_several_files(command, tmp_path, no_files):
    files = [toy.write_lines(tmp_path / f"side{side}", [pair[side] for pair in toy.VALID]) for side in (0, 1)]
    given = ("--predictions", files[0], "--predictions", files[1])
    status, printed, _ = command("compare", "seq2seq", "--test", *files, *given, "--out", tmp_path)
    assert status == 0 and "side1 is the best" in printed


def test_files_of_outputs_may_end_in_blank_lines(tmp_path):
    texts = [target for _, target in toy.VALID]
    plain, padded, shifted = (
        toy.write_lines(tmp_path / name, lines)
        for name, lines in {"plain": texts, "padded": [*texts, "", " "], "shifted": ["", *texts]}.items()
    )
    found = seqsmith.compare("seq2seq", test=toy.VALID, predictions=[plain, padded])
    assert found.scores["padded"]["exact_match"] == 100
    for files in ((plain, padded), (padded, plain)):
        assert seqsmith.metric("exact_match", *files)["exact_match"] == 100
    with pytest.raises(seqsmith.InputError, match="21 outputs for the 20"):
        seqsmith.compare("seq2seq", test=toy.VALID, predictions=[plain, shifted])


@pytest.mark.parametrize("form", ["1\t-0.5\t{}", '{{"output": "{}"}}', "0 ||| {} ||| -0.5"])
def test_outputs_among_other_fields_are_refused(form, tmp_path):
    plain = toy.write_lines(tmp_path / "plain", [target for _, target in toy.VALID])
    marked = toy.write_lines(tmp_path / "marked", [form.format(target) for _, target in toy.VALID])
    assert seqsmith.metric("chrf", marked, marked)["chrf"] == 100
    with pytest.raises(seqsmith.InputError, match="marked: every line"):
        seqsmith.metric("chrf", marked, plain)
    with pytest.raises(seqsmith.InputError, match="marked: every line"):
        seqsmith.compare("seq2seq", test=toy.VALID, predictions=[plain, marked])


def test_a_notice_about_the_references_is_given_once(caplog):
    test = [(f"source {at}", f"cafe\u0301 {at}") for at in range(5)]
    caplog.set_level("INFO", "seqsmith")
    seqsmith.metric("bleu", ["café"] * 5, [target for _, target in test])
    (notice,) = caplog.messages
    caplog.clear()
    seqsmith.compare("seq2seq", test=test, predictions=dict.fromkeys("abc", ("café",) * 5))
    assert caplog.messages.count(notice) == 1


def test_labels_may_be_marked_as_fasttext_writes_them():
    outputs = {"fasttext": ["__label__good", "__label__good"], "right": ["good", "bad"]}
    found = seqsmith.compare("classify", test=[("so fine", "good"), ("so poor", "bad")], predictions=outputs)
    assert found.scores["fasttext"]["accuracy"] == 50


def test_a_warning_names_the_example_though_sources_repeat(toy_model, caplog):
    test = [("ab", "A B"), ("ab", "A B"), ("a語", "A")]
    found = seqsmith.compare("seq2seq", test=test, models=[toy_model], predictions={"none": ["x"] * 3})
    assert "item 3: symbols never seen" in caplog.text
    assert found.scores[toy_model.name]["chrf"] == pytest.approx(
        seqsmith.load(toy_model).evaluate(test)["chrf"]
    )
