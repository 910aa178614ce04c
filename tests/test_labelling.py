"""The tag, segment, classify and qa tasks, from files to results."""

import io
import itertools
import json
import math
import random

import pytest
import torch
from toy import write_lines

import seqsmith
from seqsmith.architectures.registry import ENCODERS
from seqsmith.cli.app import run
from seqsmith.data.spans import Span, bioes_follows, tags_of
from seqsmith.data.stories import read_questions
from seqsmith.training.optimizer import Optimizer

SMALL = {
    "model.width": 32,
    "encoder.layers": 1,
    "training.validate_every": 999,
    "training.learning_rate": 0.02,
}


def train(task, data, valid=None, steps=40, settings=(), **options):
    return seqsmith.train(task, data, valid, steps=steps, settings=SMALL | dict(settings), **options)


def command(capsys, *words):
    assert run(list(map(str, words))) == 0
    return capsys.readouterr().out


def sentences(count, seed=0, scheme="bio"):
    """Names are known only by their capitals, and people and places by the word before them."""
    draw, found = random.Random(seed), []
    for _ in range(count):
        names = ["".join(draw.choices("aeiklmno", k=4)).title() for _ in range(3)]
        person = names[: draw.randint(1, 2)]
        words = ["ask", *person, "in", names[2], "."]
        spans = [Span("PER", 1, 1 + len(person)), Span("LOC", len(words) - 2, len(words) - 1)]
        found.append((words, tags_of(spans, len(words), scheme)))
    return found


def conll(examples):
    return [
        line for words, tags in examples for line in [*map(" X ".join, zip(words, tags, strict=True)), ""]
    ]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    train(
        "tag", write_lines(folder / "train.txt", conll(sentences(200, scheme="iob1"))), out=folder / "model"
    )
    return folder / "model"


@pytest.mark.parametrize("encoder", ENCODERS.names())
def test_every_encoder_learns_to_tag_unseen_names(encoder):
    model = train("tag", sentences(200), encoder=encoder, steps=60, settings={"model.dropout": 0.0})
    assert model.evaluate(sentences(50, seed=1))["f1"] > 95


def test_a_conll_file_comes_back_with_its_tags_in_the_users_scheme(tagger, tmp_path, capsys):
    lines = ["-DOCSTART- X O", "", *conll(sentences(3, seed=1, scheme="iob1"))]
    blanked = [line.rpartition(" ")[0] + " O" if line else "" for line in lines]
    assert command(capsys, "predict", tagger, write_lines(tmp_path / "in.txt", blanked)).splitlines() == lines
    shown = command(
        capsys, "evaluate", tagger, write_lines(tmp_path / "gold.txt", conll(sentences(9, seed=1)))
    )
    assert "accuracy   100.00" in shown
    assert "PER" in shown


def test_raw_text_gets_spans_with_offsets_and_confidence(tagger, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"ask  Ola Nilo in Lima.\n\n")))
    first, blank = map(json.loads, command(capsys, "predict", tagger, "--json").splitlines())
    found = [(span["label"], span["text"], span["start"], span["end"]) for span in first["spans"]]
    assert found == [("PER", "Ola Nilo", 5, 13), ("LOC", "Lima", 17, 21)]
    assert 0.5 < first["spans"][0]["confidence"] <= min(first["confidences"][1:3]) + 1e-6
    assert (blank["output"], blank["formatted"]) == ([], "")


@pytest.mark.parametrize("head", ["crf", "softmax"])
def test_only_legal_sequences_are_decoded_and_they_share_all_the_probability(head):
    model = train("tag", sentences(20, scheme="bioes"), steps=1, settings={"model.head": head})
    model.network.output.weight.data.normal_(generator=torch.Generator().manual_seed(0))
    for output in model.predict([words for words, _ in sentences(30, seed=1)]):
        tags = [None, *(tag for _, tag in output), None]
        assert all(map(bioes_follows, tags, tags[1:]))
    alone = ["O", "S-PER", "S-LOC"]
    paths = [[one, other] for one in alone for other in alone] + [["B-PER", "E-PER"], ["B-LOC", "E-LOC"]]
    scored = model.score([(["a", "B"], tags) for tags in paths])
    assert sum(math.exp(record["log_probability"]) for record in scored) == pytest.approx(1, abs=1e-4)


def test_plain_tags_and_one_never_seen_in_training(caplog):
    examples = [
        (words, ["NAME" if word.istitle() else "WORD" for word in words]) for words, _ in sentences(80)
    ]
    model = train("tag", examples)
    assert model.settings["model"]["head"] == "softmax"
    assert model.predict("ask Kim") == [("ask", "WORD"), ("Kim", "NAME")]
    scores = model.evaluate([(["ask", "Kim", "in", "."], ["WORD", "NAME", "WORD", "STOP"])])
    assert (scores["accuracy"], "f1" in scores) == (75, False)
    assert "never seen in training counts as an error" in caplog.text


def test_a_tag_without_a_prefix_among_spans_is_learned_as_outside_with_a_warning(caplog):
    examples = [(["a", "b"], ["B-X", "I-X"])] * 9 + [(["a", "c"], ["B-X", "PER"])]
    model = train("tag", examples, examples, steps=1)
    assert "item 10: tags without a prefix, such as 'PER', are learned as O" in caplog.text
    stray, outside = model.score([(["a", "c"], ["B-X", tag]) for tag in ("PER", "O")])
    assert stray["log_probability"] == pytest.approx(outside["log_probability"])


def test_a_taggers_validation_agrees_with_evaluate_and_score(tmp_path):
    known = sentences(9, seed=1)
    valid = [(["ask", "Acme"], ["O", "B-NEW"]), *known]
    model = train("tag", sentences(30), valid, steps=8, out=tmp_path)
    events = map(json.loads, (tmp_path / "log.jsonl").read_text(encoding="utf-8").splitlines())
    (logged,) = (event for event in events if event["event"] == "valid")
    terms = [term for record in model.score(known) for term in record["token_log_probabilities"]]
    assert logged["loss"] == pytest.approx(-sum(terms) / len(terms), rel=1e-4)
    assert logged["f1"] == model.evaluate(valid)["f1"] > 0


def test_results_do_not_depend_on_the_batch_and_an_ensemble_of_twins_changes_nothing(tagger):
    model, inputs = seqsmith.load(tagger), [words for words, _ in sentences(9, seed=2)] + [["ask"] * 2000]
    together = model.predict(inputs, details=True)
    for other in (
        model.predict(inputs, details=True, batch_size=1),
        seqsmith.ensemble([model] * 2).predict(inputs, details=True),
    ):
        for one, same in zip(together, other, strict=True):
            assert one["confidences"] == pytest.approx(same["confidences"], abs=1e-3)


def test_fine_tuning_adds_words_and_tags(tagger):
    more = [(["see", "Acme", "now"], ["O", "B-ORG", "O"])] * 10 + sentences(10, seed=3)
    model = seqsmith.train(
        "tag", more, more, init=tagger, steps=60, settings={"training.learning_rate": 0.02}
    )
    assert model.evaluate(more)["classes"]["ORG"]["f1"] == 100
    with pytest.raises(seqsmith.InputError, match="in the --init model"):
        seqsmith.train("tag", more, more, init=tagger, arch="cnn")


def test_pretrained_vectors_carry_over_to_words_that_training_lacks(tmp_path, caplog):
    draw = random.Random(0)
    words = {"".join(draw.choices("abcdefgh", k=6)): draw.choice(["up", "down"]) for _ in range(120)}
    rows = [f"{word} {1 if label == 'up' else -1} {draw.random()}" for word, label in words.items()]
    examples, vectors = list(words.items()), tmp_path / "vectors.txt"
    write_lines(vectors, rows)
    with caplog.at_level("INFO"):
        train(
            "classify",
            examples[:80],
            examples[80:100],
            settings={"model.vectors": vectors},
            out=tmp_path / "m",
        )
    assert "found for 100.0% of the training tokens" in caplog.text
    vectors.unlink()
    assert seqsmith.load(tmp_path / "m").evaluate(examples[100:])["accuracy"] == 100


@pytest.mark.parametrize("task", ["seq2seq", "qa"])
def test_other_tasks_start_their_embeddings_from_vectors(task, tmp_path):
    vectors = write_lines(
        tmp_path / "vectors.txt", ["cat 1 0 2", "kitten 1 0 2", "dog 0 5 1", "unused 9 9 9"]
    )
    settings = {"model": {"vectors": vectors, "width": 2}, "training.learning_rate": 1e-9}
    if task == "seq2seq":
        data, settings = [("cat kitten dog", "x")] * 2, settings | {"source.tokens": "word"}
    else:
        data = [(["a."], "cat kitten dog?", "x")] * 2
    network = seqsmith.train(task, data, data, steps=1, settings=settings).network
    cat, kitten, dog = (network.source_embedding if task == "seq2seq" else network.words).weight[4:7]
    assert torch.allclose(cat, kitten, atol=1e-5)
    assert torch.allclose(dog, -2 * cat, atol=1e-5)


@pytest.mark.parametrize("task", ["tag", "classify", "qa"])
def test_a_resumed_run_equals_an_unbroken_one(task, tmp_path, monkeypatch):
    told = [([f"it is {label}."], text, label) for text, label in reviews(40)]
    data = {"tag": sentences(40), "classify": reviews(40), "qa": told}[task]
    options = {"steps": 6, "settings": {"model.width": 16, "training.validate_every": 2}}
    unbroken = seqsmith.train(task, data, data, out=tmp_path / "unbroken", **options)
    step, steps = Optimizer.step, itertools.count()

    def fail_at_the_fourth(*arguments, **named):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments, **named)

    monkeypatch.setattr(Optimizer, "step", fail_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        seqsmith.train(task, data, data, out=tmp_path / "broken", **options)
    resumed = seqsmith.train(task, data, data, out=tmp_path / "broken", **options)
    assert next(steps) == 8  # it went on from the second
    assert resumed.score(data) == unbroken.score(data)


def test_without_a_budget_a_small_classifier_gets_several_networks_and_stops():
    model = seqsmith.train("classify", reviews(30), settings={"model.width": 8, "training.validate_every": 2})
    assert len(model.network.networks) == 5
    assert model.predict("great") == "good"


def test_segmenting(tmp_path, capsys):
    draw = random.Random(0)
    lines = [" ".join(draw.choices(["中国", "人", "大学生", "学", "喜欢", "。"], k=6)) for _ in range(120)]
    train("segment", write_lines(tmp_path / "train.txt", lines[20:]), out=tmp_path / "model")
    raw = write_lines(tmp_path / "raw.txt", ["大学生喜欢中国。", "", "中 国人"])
    assert command(capsys, "predict", tmp_path / "model", raw) == "大学生 喜欢 中国 。\n\n中 国 人\n"
    model = seqsmith.load(tmp_path / "model")
    assert model.evaluate(lines[:20])["f1"] == 100
    assert model.evaluate([line.replace(" ", "\xa0") for line in lines[:20]])["f1"] == 100
    with pytest.raises(seqsmith.InputError, match="not trained for tag"):
        seqsmith.train("tag", sentences(9), init=tmp_path / "model")
    found = model.predict("人\u0e31 喜欢", details=True)
    assert (found["output"], found["offsets"]) == ("人\u0e31 喜欢", [(0, 2), (3, 5)])


def reviews(count, seed=0):
    draw, moods = random.Random(seed), {"good": ["fine", "great"], "bad": ["awful", "poor"], "odd": ["weird"]}
    labels = sorted(draw.choices(list(moods), k=count))
    return [
        (f"the {draw.randrange(99)} film is {draw.choice(moods[label])}, I think", label) for label in labels
    ]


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


def test_classifying_from_the_command_line(tmp_path, capsys, caplog):
    rows = ["label,text", *(f'{label},"{text}"' for text, label in reviews(100))]
    data, folder = write_lines(tmp_path / "train.csv", rows), tmp_path / "model"
    command(
        capsys, "train", "classify", "--train", data, "--out", folder, "--steps", 5, "--set", "model.width=16"
    )
    inputs = write_lines(tmp_path / "in.txt", ["a greatish film", "", "awful"])
    assert command(capsys, "predict", folder, inputs) == "good\n\nbad\n"
    record = json.loads(command(capsys, "predict", folder, inputs, "--json").splitlines()[0])
    assert next(iter(record["probabilities"])) == "good"
    assert sum(record["probabilities"].values()) == pytest.approx(1)
    test = write_lines(
        tmp_path / "test.csv", ["text,label", "awful,bad", "great,good", "great,new", "great,bad"]
    )
    scores = json.loads(command(capsys, "evaluate", folder, test, "--json"))
    assert scores["accuracy"] == 50
    assert scores["confusion"] == {"bad": {"bad": 1, "good": 1}, "good": {"good": 1}, "new": {"good": 1}}
    assert "line 4: a label never seen" in caplog.text
    assert run(["predict", str(folder), inputs, "--beam", "2"]) == 2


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


def test_a_warning_names_the_one_of_several_files_that_it_is_about(tagger, tmp_path, caplog):
    files = [write_lines(tmp_path / f"{tag}.txt", ["a X O", "", f"b X {tag}"]) for tag in ("O", "B-NEW")]
    seqsmith.load(tagger).evaluate(files)
    assert caplog.messages == [f"{files[1]}, line 3: a tag never seen in training counts as an error."]


def test_a_label_is_never_lost_to_the_held_out_part():
    examples = [(f"text {number}", f"label {number}") for number in range(20)]
    assert len(train("classify", examples, steps=1).predict("text", details=True)["probabilities"]) == 20


def stories(count, seed=0):
    draw, lines = random.Random(seed), []
    for _ in range(count):
        moves = [(draw.choice(["Ann", "Bob"]), draw.choice(["hall", "yard", "attic"])) for _ in range(4)]
        lines += [f"{number} {who} went to the {where}." for number, (who, where) in enumerate(moves, 1)]
        lines.append(f"5 Where is {moves[0][0]}?\t{dict(moves)[moves[0][0]]}\t1")
    return lines


@pytest.mark.parametrize("tying", ["adjacent", "layer-wise"])
def test_a_memory_network_answers_and_shows_what_it_read(tying, tmp_path, capsys):
    data, test = (
        write_lines(tmp_path / f"{seed}.txt", stories(size, seed)) for seed, size in enumerate((400, 40))
    )
    settings = {
        "model": {"tying": tying, "width": 20, "hops": 2, "memory": 6},
        "training.validate_every": 999,
    }
    seqsmith.train("qa", data, out=tmp_path / "model", epochs=25, settings=settings)
    assert json.loads(command(capsys, "evaluate", tmp_path / "model", test, "--json"))["accuracy"] == 100
    story = [
        "1 Ann went to the hall.",
        "2 Ann went to the yard.",
        "3 Bob went to the attic.",
        "4 Where is Ann?",
    ]
    found = json.loads(
        command(capsys, "predict", tmp_path / "model", write_lines(tmp_path / "in.txt", story), "--json")
    )
    assert (found["output"], len(found["story"]), len(found["hops"])) == ("yard", 3, 2)
    assert all(0 <= sum(hop) <= 1 + 1e-5 for hop in found["hops"])
    totals = [sum(weights) for weights in zip(*found["hops"], strict=True)]
    assert totals.index(max(totals)) == 1


@pytest.mark.parametrize("positions", [True, False])
@pytest.mark.parametrize("times", [True, False])
def test_order_matters_only_with_the_encodings(positions, times):
    told = [(["a b c.", "d e."], "f?", "x"), (["c b a.", "d e."], "f?", "x"), (["d e.", "a b c."], "f?", "x")]
    settings = {"model": {"position_encoding": positions, "temporal_encoding": times}}
    model = seqsmith.train("qa", [*told, ([], "g?", "y")], told, steps=1, settings=settings)
    first, words_turned, story_turned = (record["log_probability"] for record in model.score(told))
    assert (abs(first - words_turned) > 1e-5, abs(first - story_turned) > 1e-5) == (positions, times)


def test_linear_start_ends_and_a_long_story_is_reported(tmp_path, caplog):
    data = read_questions(write_lines(tmp_path / "train.txt", stories(40)))
    settings = {"model": {"linear_start": 0.5, "memory": 3}, "training.validate_every": 1}
    model = seqsmith.train("qa", data, data, epochs=2, settings=settings)
    for linear in (False, True):
        weights = [weight for record in model.predict(data, details=True) for weight in record["hops"][0]]
        assert (min(weights) < 0) == linear
        model.network.linear_left = torch.tensor(1)
    assert "only the newest 3 sentences" in caplog.text
