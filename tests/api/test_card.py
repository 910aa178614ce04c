"""The model card of every kind of folder."""

import json
import shutil
from pathlib import Path

import pytest
import toy
import toy_pretrained
import toy_words
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import seqsmith
from seqsmith import InputError
from seqsmith.api.card import Subject, write_card
from seqsmith.api.facts import Base, Data, Facts, language_codes
from seqsmith.tasks import PURPOSES, TASKS

STORED = Path(__file__).parents[1] / "stored"
LINES = ["the dog runs", "the cat sleeps", "a dog sleeps"] * 4


def card(folder, name="README.md"):
    """As the Hub's own library reads it."""
    return ModelCard((folder / name).read_text(encoding="utf-8"))


def count(out, lines=LINES, **options):
    """The quickest model to train."""
    return seqsmith.train("lm", lines, lines, arch="ngram", out=out, **options)


def assert_no_file_names(folder, private):
    for path in filter(Path.is_file, folder.rglob("*")):
        assert str(private).encode() not in path.read_bytes(), path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    files = {
        "train": toy.TRAIN[:50],
        "valid": toy.VALID[:7],
        "test": toy.VALID[7:12],
        "list": toy.TRAIN[50:53],
    }
    paths = {
        name: toy.write_lines(folder / f"{name}.tsv", map("\t".join, rows)) for name, rows in files.items()
    }
    given = {
        "pairs": paths["train"],
        "valid": paths["valid"],
        "test": paths["test"],
        "dictionary": paths["list"],
    }
    return toy.train(folder / "model", steps=2, languages="no,pt_BR", **given)


def test_the_card_has_the_task_the_data_and_the_scores_with_their_signatures(trained):
    read, scores = card(trained.folder), trained.test_scores
    assert (read.data.pipeline_tag, read.data.library_name) == ("translation", "seqsmith")
    assert read.data.language == ["no", "pt"] and read.data["language_bcp47"] == ["pt-BR"]
    assert {one.metric_type: (one.metric_value, one.metric_args) for one in read.data.eval_results} == {
        name: (round(scores[name], 2), {"signature": how}) for name, how in scores["signatures"].items()
    }
    digest = json.loads((trained.folder / "model.json").read_text())["train_digest"]
    wanted = (
        f"Training: 50 examples, hash `{digest}`",
        "Validation: 7 examples",
        "Test: 5 examples",
        "predict .",
    )
    assert [text for text in (*wanted, *scores["signatures"].values()) if text not in read.text] == []
    assert seqsmith.load(trained.folder).languages == ("no", "pt-BR")
    assert_no_file_names(trained.folder, trained.folder.parent.name)


def test_an_export_says_that_its_scores_are_the_originals(trained, tmp_path):
    trained.export("engine", tmp_path, int8=True)
    read = card(tmp_path)
    assert "`engine` in `int8`" in read.text and "before it was exported" in read.text
    assert trained.test_scores["signatures"]["exact_match"] in read.text and not read.data.eval_results
    assert seqsmith.load(tmp_path).languages == ("no", "pt-BR")
    assert_no_file_names(tmp_path, trained.folder.parent.name)
    (tmp_path / "README.md").write_text("Mine.")
    trained.export("engine", tmp_path, overwrite=True)
    assert (tmp_path / "README.md").read_text() == "Mine."
    assert "`float32`" in card(tmp_path, "MODEL_CARD.md").text


def test_a_copy_keeps_its_scores_until_its_weights_change(trained, tmp_path):
    model = seqsmith.load(trained.folder)
    weight = next(model.network.parameters())
    model.save(tmp_path / "same")
    assert card(tmp_path / "same").content == card(trained.folder).content
    weight.data += 1
    model.save(tmp_path / "changed")
    read = card(tmp_path / "changed")
    assert not read.data.eval_results and "no test scores" in read.text and "50 examples" in read.text


def test_a_model_in_memory_saves_its_card(tmp_path):
    model = count(None, test=["a cat runs"], languages=["en"])
    model.save(tmp_path)
    assert card(tmp_path).data.language == ["en"]
    assert f"`perplexity` {model.test_scores['perplexity']:.2f}" in card(tmp_path).text


def test_running_the_command_again_adds_scores_and_languages_and_loses_none(tmp_path):
    count(tmp_path)
    assert "no test scores" in card(tmp_path).text
    count(tmp_path, test=["a cat runs"])
    count(tmp_path, languages="en")
    assert card(tmp_path).data.eval_results and card(tmp_path).data.language == ["en"]
    count(tmp_path, LINES[:2], overwrite=True)
    assert "no test scores" in card(tmp_path).text and "Training: 2 examples" in card(tmp_path).text


@pytest.mark.parametrize("edit", [lambda _: b"# Mine\n", lambda old: old + b"Mine.\n", lambda old: old[1:]])
def test_a_readme_that_the_user_wrote_or_edited_is_never_replaced(tmp_path, edit, caplog):
    out, readme = tmp_path / "out", tmp_path / "out" / "README.md"
    count(out)
    readme.write_bytes(own := edit(readme.read_bytes()))
    count(out, LINES[:2], overwrite=True)
    assert readme.read_bytes() == own and "2 examples" in card(out, "MODEL_CARD.md").text
    assert "is your own and is kept" in caplog.text

    other = count(tmp_path / "other")
    (other.folder / "README.md").write_text("Another.")
    other.save(out, overwrite=True)
    assert readme.read_bytes() == own and "12 examples" in card(out, "MODEL_CARD.md").text
    other.save(tmp_path / "copy")
    assert (tmp_path / "copy" / "README.md").read_text() == "Another."

    readme.unlink()
    count(out)
    assert "12 examples" in card(out).text and not (out / "MODEL_CARD.md").exists()


def test_a_card_with_windows_line_endings_is_still_renewed(tmp_path):
    count(tmp_path)
    (tmp_path / "README.md").write_bytes((tmp_path / "README.md").read_bytes().replace(b"\n", b"\r\n"))
    count(tmp_path, languages="en")
    assert card(tmp_path).data.language == ["en"]


@pytest.mark.parametrize(
    "name, said, unsaid",
    [
        ("release_0.2/combination", ["`stems-to-subwords`", "Phrase tables", "memorised", "32-bit hash"], []),
        ("release_0.2/translator", ["vocabulary", "occur more than once"], ["Phrase tables", "PyTorch"]),
        ("release_0.2/engine-int8", ["Exported as `engine`"], ["PyTorch"]),
        ("release_0.2/classifier", ["labels", "n-grams", "as hashes"], ["however rare"]),
        ("models/1-tag", ["however rare"], ["as hashes", "32-bit hash"]),
        ("models/1-ngram", ["whole lines can be rebuilt"], ["memorised"]),
        ("models/1-qa", ["whole words", "with PyTorch"], []),
    ],
)
def test_the_card_says_what_each_kind_of_folder_keeps(name, said, unsaid, tmp_path):
    seqsmith.load(STORED / name).save(tmp_path)
    text = card(tmp_path).text
    assert [one for one in said if one not in text] == [one for one in unsaid if one in text] == []
    seqsmith.load(tmp_path)


def test_an_aligner_has_a_card(tmp_path):
    seqsmith.align([("a b", "A B"), ("b", "B")], save=tmp_path, method="ibm1", threads=1)
    assert "Training: 2 examples" in card(tmp_path).text and "Every word" in card(tmp_path).text
    assert "--test" not in card(tmp_path).text


def test_a_pretrained_start_names_its_base_model_but_not_its_path(tmp_path):
    encoder = toy_pretrained.save_encoder(tmp_path / "private-place" / "my-bert")
    toy_words.train("classify", toy_words.reviews(20), steps=1, pretrained=encoder, out=tmp_path / "model")
    read = card(tmp_path / "model")
    assert "Base model: `my-bert`" in read.text and "with PyTorch" in read.text and not read.data.base_model
    assert_no_file_names(tmp_path / "model", "private-place")


def test_only_a_hub_name_is_a_base_model_of_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clients" / "bert").mkdir(parents=True)
    assert Base.named("clients/bert") == Base(name="bert", is_on_hub=False)
    model = count("model")
    model._record(Facts(base=Base.named("FacebookAI/xlm-roberta-base")))
    assert card(tmp_path / "model").data.base_model == "FacebookAI/xlm-roberta-base"


def test_text_from_the_user_stays_text(tmp_path):
    model, odd = count(tmp_path), "`` <b>x</b> [y](z) 👩\n---\n# no: {'\"\u2028"
    scores = {odd: 1.0, "nan": float("nan"), "signatures": {odd: odd, "nan": ""}}
    facts = Facts(base=Base(name=odd, is_on_hub=False)).with_test(Data(hash=odd), scores)
    write_card(tmp_path, Subject.of(model._task, model._predictor), facts)
    (result,) = card(tmp_path).data.eval_results
    assert result.metric_type.startswith("`` <b>x</b> [y](z) 👩")
    page = MarkdownIt().render(card(tmp_path).text)
    assert page.count("&lt;b&gt;x") == 4 and page.count("<h1>") == 1
    assert "<b>" not in page and "<a " not in page and "<hr" not in page


def test_a_model_opens_whatever_its_card_records(tmp_path):
    folder = Path(shutil.copytree(STORED / "models" / "1-ngram", tmp_path / "model"))
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"card": {"languages": ["<b>"]}}))
    assert seqsmith.load(folder).languages == ()


@pytest.mark.parametrize("given", ["de", "de-en", "de,en,fr", "German,English", ["de", ""], "de,en\nx"])
def test_a_translator_takes_two_language_codes(given):
    with pytest.raises(InputError, match="as in de,en"):
        language_codes(given, is_pair=True)


def test_every_task_has_a_purpose():
    assert set(PURPOSES) == set(TASKS.names())


def test_the_card_says_that_an_earlier_models_text_can_be_kept(tmp_path):
    seqsmith.load(STORED / "finished" / "fine-tuned").save(tmp_path / "tuned")
    assert "their own training text" in card(tmp_path / "tuned").text
    assert "their own training text" not in card(count(tmp_path / "new").folder).text
