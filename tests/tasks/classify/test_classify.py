import json
import random

import pytest
from toy import write_lines
from toy_words import reviews, succeed, train

import seqsmith
from seqsmith.networks.labellers import Classifier
from seqsmith.tasks import TASKS
from seqsmith.text.ngrams import split_any_script


@pytest.mark.parametrize(
    "settings",
    [
        {"model.pooling": "final", "model.ngrams": False, "model.networks": 2},
        {"model.pooling": "attention", "model.ngrams": False, "arch": "transformer"},
        {"model.pooling": "mean", "arch": "bytenet", "encoder.norm": "batch"},
        {"arch": "cnn", "encoder.kernel_widths": [3, 4, 5], "encoder.padding": "none", "model.ngrams": False},
    ],
)
def test_classifiers_learn_and_survive_saving(settings, tmp_path):
    model, unseen = train("classify", reviews(150), settings=settings, out=tmp_path), reviews(30, seed=1)
    assert model.evaluate(unseen)["accuracy"] == 100
    assert seqsmith.load(tmp_path).score(unseen) == model.score(unseen)


def test_classifying_from_the_command_line(tmp_path, command, caplog):
    rows = ["label,text", *(f'{label},"{text}"' for text, label in reviews(100))]
    data, folder = write_lines(tmp_path / "train.csv", rows), tmp_path / "model"
    succeed(
        command,
        "train",
        "classify",
        "--train",
        data,
        "--out",
        folder,
        "--steps",
        5,
        "--set",
        "model.width=16",
    )
    inputs = write_lines(tmp_path / "in.txt", ["a greatish film", "", "awful"])
    assert succeed(command, "predict", folder, inputs) == "good\n\nbad\n"
    record = json.loads(succeed(command, "predict", folder, inputs, "--json").splitlines()[0])
    assert next(iter(record["probabilities"])) == "good"
    assert sum(record["probabilities"].values()) == pytest.approx(1)
    test = write_lines(
        tmp_path / "test.csv", ["text,label", "awful,bad", "great,good", "great,new", "great,bad"]
    )
    scores = json.loads(succeed(command, "evaluate", folder, test, "--json"))
    assert scores["accuracy"] == 50
    assert scores["confusion"] == {"bad": {"bad": 1, "good": 1}, "good": {"good": 1}, "new": {"good": 1}}
    assert "line 4: a label never seen" in caplog.text
    assert command("predict", folder, inputs, "--beam", "2")[0] == 2


def test_without_a_budget_a_small_classifier_gets_several_networks_and_stops():
    model = seqsmith.train("classify", reviews(30), settings={"model.width": 8, "training.validate_every": 2})
    assert len(model.network.networks) == 5
    assert model.predict("great") == "good"


def test_several_labels():
    draw, topics = random.Random(0), ["art", "law", "sea"]
    chosen = [sorted(draw.sample(topics, draw.randint(0, 2))) for _ in range(150)]
    model = train("classify", [(f"on {' and '.join(own)} {draw.randrange(99)}", own) for own in chosen])
    assert [sorted(own) for own in model.predict(["on art and sea 3", "on 4"])] == [["art", "sea"], []]
    assert model.evaluate([("on law and sea 1", ["sea", "law"]), ("on art 2", ["law"])])["accuracy"] == 50
    assert len(model.predict("on 4", threshold=1e-12)) == 3


def test_balanced_weights_move_a_doubtful_text_to_the_rare_class():
    examples = [("plain", "common")] * 80 + [("doubtful", "common")] * 12 + [("doubtful", "rare")] * 8
    for weights, expected in (("none", "common"), ("balanced", "rare")):
        model = train("classify", examples, examples, settings={"model.class_weights": weights})
        assert model.predict("doubtful") == expected


def test_fine_tuning_a_classifier_keeps_what_its_ngrams_knew(tmp_path):
    train("classify", reviews(90), steps=1, out=tmp_path)
    more = [("so dull", "boring"), ("very dull", "boring"), *reviews(3, seed=5)]
    model = seqsmith.train("classify", more, more, init=tmp_path, steps=1)
    assert model.predict(["weird", "awful", "great", "so dull"]) == ["odd", "bad", "good", "boring"]


def test_whether_there_are_several_labels_does_not_depend_on_the_split():
    examples = [("one", ["a", "b"]), ("two", ["a"]), ("three", ["b"])]
    for seed in range(6):
        assert isinstance(train("classify", examples, steps=1, seed=seed).predict("two"), list)


def test_a_label_is_never_lost_to_the_held_out_part():
    examples = [(f"text {number}", f"label {number}") for number in range(20)]
    assert len(train("classify", examples, steps=1).predict("text", details=True)["probabilities"]) == 20


def test_a_selection_without_several_labels_keeps_its_unlabelled_texts():
    examples = [("one", ["a", "b"]), ("two", ["a"]), ("three", [])]
    whole, valid = TASKS["classify"].split(examples, examples, {})
    model = train("classify", whole.select([1, 2]), valid, steps=1)
    assert model.evaluate(examples)["examples"] == 3
    assert isinstance(model.predict("two"), list)


def test_a_text_in_capitals_gets_the_probabilities_of_the_same_text_in_small_letters():
    words = {"kırık": "bad", "ılık": "bad", "iyi": "good", "şirin": "good", "süß": "good", "καλός": "good"}
    model = train(
        "classify", [(f"{word} {n}", label) for word, label in words.items() for n in range(5)], steps=3
    )
    small = model.predict([f"{word} ürün" for word in words], details=True)
    capitals = [f"{word}\xa0ÜRÜN" for word in ("KIRIK", "ILIK", "İYİ", "ŞİRİN", "SÜSS", "ΚΑΛΟΣ")]
    for one, same, label in zip(small, model.predict(capitals, details=True), words.values(), strict=True):
        assert one["probabilities"] == pytest.approx(same["probabilities"]) and one["output"] == label


def test_capitals_are_learned_where_many_texts_have_them():
    examples = [one for text, _ in reviews(40) for one in ((text.lower(), "calm"), (text.upper(), "loud"))]
    assert train("classify", examples).predict(["a film", "A FILM"]) == ["calm", "loud"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("አበበ፡ሄደ።", "አበበ ሄደ ።"), ("กินข้าว", "กิ น ข้ า ว"), ("घर\xa0गया।", "घर गया ।"), ("Café, 好", "Café , 好")],
)
def test_the_words_of_any_script_are_found(text, words):
    assert split_any_script(text, False) == words.split()


def test_a_very_long_text_is_read_whole_in_windows(monkeypatch):
    forward, lengths = Classifier.forward, []

    def watched(network, batch):
        lengths.extend(batch.lengths)
        return forward(network, batch)

    monkeypatch.setattr(Classifier, "forward", watched)
    examples = [*reviews(60), *((f"{text} " * 300, label) for text, label in reviews(60)[::29])]
    model = train("classify", examples, reviews(9), settings={"model.ngrams": False, "arch": "cnn"})
    long = "the film is great, I think " * 90 + "the film is awful, I think " * 600
    assert model.predict([examples[59][0], long, examples[30][0]]) == [
        examples[59][1],
        "bad",
        examples[30][1],
    ]
    assert max(lengths) <= 512


@pytest.mark.parametrize(
    ("yes", "no", "shown"), [(7, 0, "7"), (True, False, "true"), ("e\u0301", "a", "e\u0301")]
)
def test_labels_come_back_as_the_training_data_had_them(yes, no, shown, tmp_path, command):
    examples = [(text, yes if label == "good" else no) for text, label in reviews(30)]
    train("classify", examples, steps=1, out=tmp_path)
    model = seqsmith.load(tmp_path)
    assert repr([model.predict("great"), model.predict("awful", nbest=2)]) == repr([yes, [no, yes]])
    assert succeed(command, "predict", tmp_path, stdin=b"great\n\n") == f"{shown}\n\n"


def test_the_end_of_a_very_long_word_is_read():
    assert "".join(words := split_any_script("acgt" * 30 + "nnn", False)) == "acgt" * 30 + "nnn"
    assert max(map(len, words)) == 20
