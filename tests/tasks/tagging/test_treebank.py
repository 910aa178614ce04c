import json
import random

import pytest
import torch
from toy import write_lines
from toy_words import sentences, succeed, train

import seqsmith

SCORES = ["upos_accuracy", "xpos_accuracy", "feats_accuracy", "lemma_accuracy", "accuracy"]


def treebank(count, seed=0, blank=False):
    """Such as `The mokis don't go del Alen.`, with new nouns and names in each sentence."""
    draw, lines = random.Random(seed), []
    for _ in range(count):
        noun, name = ("".join(draw.choices("aeiklmno", k=4)) for _ in range(2))
        plural = draw.random() < 0.5
        rows = [
            "1 The the DET DT _",
            f"2 {noun}s {noun} NOUN NNS Number=Plur" if plural else f"2 {noun} {noun} NOUN NN Number=Sing",
            *(
                "3-4 don't _ _ _ _",
                "3 do do AUX VB _",
                "4 n't not PART RB Polarity=Neg",
                "5 went go VERB VB _",
            ),
            *("6-7 del _ _ _ _", "6 de de ADP IN _", "7 el el DET DT _"),
            f"8 {name.title()} {name.title()} PROPN NNP Number=Sing",
            "9 . . PUNCT . _",
        ]
        cells = [row.split()[: 2 if blank else 6] for row in rows]
        lines += ["# note = kept", *("\t".join(own + ["_"] * (10 - len(own))) for own in cells), ""]
    return lines


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("treebank")
    data = write_lines(folder / "train.conllu", treebank(100))
    write_lines(folder / "test.conllu", treebank(4, seed=1))
    train("tag", data, out=folder / "model", steps=50, settings={"data.column": "all", "model.dropout": 0.0})
    return folder


def test_every_column_is_scored_and_filled_in_for_new_words(folder, tmp_path, command):
    scores = json.loads(succeed(command, "evaluate", folder / "model", folder / "test.conllu", "--json"))
    assert {name: scores[name] for name in scores["signatures"]} == dict.fromkeys(SCORES, 100)
    blank = write_lines(tmp_path / "in.conllu", treebank(4, seed=1, blank=True))
    assert succeed(command, "predict", folder / "model", blank).splitlines() == treebank(4, seed=1)


def test_a_mistake_counts_in_its_own_column_and_a_missing_lemma_in_none(folder, tmp_path, command):
    lines = [line.replace("\tRB\t", "\tIN\t").replace("\tgo\t", "\t_\t") for line in treebank(1, seed=1)]
    gold, model = write_lines(tmp_path / "gold.conllu", lines), seqsmith.load(folder / "model")
    assert [model.evaluate(gold)[name] for name in SCORES] == pytest.approx([100, 800 / 9, 100, 100, 800 / 9])
    some = succeed(command, "evaluate", folder / "model", gold, "--column", "lemma", "--column", 5, "--json")
    assert list(json.loads(some)["signatures"]) == ["lemma_accuracy", "xpos_accuracy", "accuracy"]
    assert model.evaluate(gold, column="xpos")["accuracy"] == pytest.approx(800 / 9)
    parts = [
        model.score(folder / "test.conllu", column=one)[0] for one in ("upos,xpos", "feats,lemma", "all")
    ]
    assert parts[0]["log_probability"] + parts[1]["log_probability"] == pytest.approx(
        parts[2]["log_probability"]
    )
    with pytest.raises(
        seqsmith.InputError, match="predicts the columns upos,xpos,feats,lemma, not upos,deprel"
    ):
        model.evaluate(gold, column=["upos", "deprel"])


def test_raw_text_becomes_conllu(folder, tmp_path, command):
    text = "The  mokis don't went del Ale\u0301n. Del Kim."
    shown = succeed(command, "predict", folder / "model", stdin=f"\n{text}\n".encode())
    assert shown.replace("2-", "1-", 1).split("\n\n")[0].splitlines() == [
        *("# newpar", "# sent_id = 1-1", "# text = The mokis don't went del Alén."),
        *(
            "\t".join([*row.split()[:6], "_", "_", "_", *(row.split()[6:] or "_")])
            for row in [
                *("1 The the DET DT _", "2 mokis moki NOUN NNS Number=Plur", "3-4 don't _ _ _ _"),
                *("3 do do AUX VB _", "4 n't not PART RB Polarity=Neg", "5 went go VERB VB _"),
                *("6-7 del _ _ _ _", "6 de de ADP IN _", "7 el el DET DT _"),
                *("8 Alén Alén PROPN NNP Number=Sing SpaceAfter=No", "9 . . PUNCT . _"),
            ]
        ),
    ]
    second = shown.split("\n\n", 1)[1].split("\n")
    assert second[:2] == ["# sent_id = 2-2", "# text = Del Kim."] and second[-2:] == ["", ""]
    assert [line.split("\t")[1] for line in second[2:-2]] == ["Del", "De", "el", "Kim", "."]
    model = seqsmith.load(folder / "model")
    assert model.predict(["", text], out=tmp_path / "out.conllu") == ["", shown]
    assert (tmp_path / "out.conllu").read_text(encoding="utf-8") == shown
    record = model.predict(text, details=True)
    assert record["output"][1] == ("mokis", "NOUN", "NNS", "Number=Plur", "moki")
    assert [text[start:end] for start, end in record["sentences"]] == [text[:-9], "Del Kim."]
    assert len(model.predict(text, details=True, split=False)["sentences"]) == 1


def test_a_word_gets_only_tags_that_training_had_together(folder):
    model = seqsmith.load(folder / "model")
    model.network.output.weight.data.normal_(generator=torch.Generator().manual_seed(0))
    found = {word[1:4] for word in model.predict("Go on, the old eels don't fly del Oslo to Rome in May.")}
    assert len(found) > 1 and found <= {tuple(line.split("\t")[3:6]) for line in treebank(9)}


def test_the_lines_of_a_wrapped_file_are_joined(folder, tmp_path, command):
    line = "The mokis don't went del " * 3 + "Kim"
    path = write_lines(tmp_path / "a book.txt", [line, "Alen.", "", "The eel"])
    shown = succeed(command, "predict", folder / "model", path, "--format", "conllu").splitlines()
    assert [one for one in shown if " = " in one] == [
        *("# sent_id = a_book-1-1", f"# text = {line} Alen.", "# sent_id = a_book-4-1", "# text = The eel")
    ]


def test_the_engine_pytorch_and_an_export_agree(folder, tmp_path):
    model, texts = seqsmith.load(folder / "model"), ["The lemons don't went del Oki. The eel.", "went " * 600]
    assert model._predictor.engine is not None
    compiled = model.predict(texts)
    model.export("engine", tmp_path / "export")
    assert seqsmith.load(tmp_path / "export").predict(texts) == compiled
    assert model.network and model.predict(texts) == compiled
    views = seqsmith.inspect(model, texts[0]).data
    assert views["columns"]["rows"][1] == ["lemons", "NOUN", "NNS", "Number=Plur", "lemon"]


def test_conllu_alone_still_gives_upos_and_lemmas_alone_are_scripts(folder):
    usual = train("tag", folder / "train.conllu", steps=1)
    assert len(usual.predict("The")[0]) == 2 and "NOUN" in usual._predictor.tags.names
    draw = random.Random(0)
    stems = ["".join(draw.choices("бвгклмн", k=4)) for _ in range(60)]
    pairs = [([f"{stem.title()}ами", "и"], [f"{stem}а", "и"]) for stem in stems]
    model = train("tag", pairs, steps=10)
    assert model.predict([["Книгами", "и", "дом"]]) == [[("Книгами", "книга"), ("и", "и"), ("дом", "дом")]]
    assert "\tКнигами\tкнига\t_\t" in model.predict("Книгами", output_format="conllu")


def test_fine_tuning_keeps_each_columns_tags_when_an_earlier_one_grows(folder, tmp_path):
    data = write_lines(
        tmp_path / "more.conllu", [line.replace("ADP", "SCONJ") for line in treebank(9, seed=2)]
    )
    settings = {"training.learning_rate": 1e-9}
    tuned = seqsmith.train(
        "tag", data, init=folder / "model", steps=1, settings=settings | {"data.column": "all"}
    )
    assert tuned.evaluate(folder / "test.conllu")["accuracy"] == 100
    with pytest.raises(seqsmith.InputError, match="predicts the columns upos,xpos,feats,lemma"):
        seqsmith.train("tag", data, init=folder / "model", steps=1)


def test_columns_of_spans_and_of_plain_tags_from_records(tmp_path, command):
    def records(count, seed):
        return [
            {"tokens": words, "case": [word[0].isupper() for word in words], "ner": tags}
            | {"chunk": ["O" if tag == "O" else f"{tag[0]}-NP" for tag in tags]}
            for words, tags in sentences(count, seed)
        ]

    settings = {"data.column": ["case", "ner", "chunk"]}
    model = train("tag", records(200, 0), test=records(9, 1), settings=settings, out=tmp_path / "model")
    assert [model.test_scores[name] for name in ("case_accuracy", "ner_f1", "chunk_f1")] == [100] * 3
    spans = model.predict("ask Ola in Lima.", details=True)["spans"]
    assert [(span["column"], span["label"]) for span in spans[1:3]] == [("ner", "LOC"), ("chunk", "NP")]
    words = write_lines(tmp_path / "in.conll", ["ask", "Ola", "in", "Lima", "."])
    assert succeed(command, "predict", tmp_path / "model", words).splitlines()[1] == "Ola\ttrue\tB-PER\tB-NP"
