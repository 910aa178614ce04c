"""Stories in any script, and answers as the training data wrote them."""

import json
import unicodedata

import pytest

import seqsmith
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.qa.encoding import Vocabulary
from seqsmith.tasks.qa.schema import split_sentences
from seqsmith.tasks.qa.task import QA


@pytest.mark.parametrize(
    ("story", "words"),
    [
        ("राम घर गया। सीता आई।", [["राम", "घर", "गया"], ["सीता", "आई"]]),
        ("علی گھر گیا۔ کہاں ہے؟", [["علی", "گھر", "گیا"], ["کہاں", "ہے"]]),
        ("አበበ፡ሄደ። እሱ፡ገዛ።", [["አበበ", "ሄደ"], ["እሱ", "ገዛ"]]),
        ("ទៅណា។មក។", [["ទៅ", "ណា"], ["ម", "ក"]]),
        ("İlkin'in ışığı. Ilıq İSTİ.", [["ilkin", "in", "ışığı"], ["ılıq", "isti"]]),
    ],
)
def test_sentences_and_words_are_found_in_any_script(story, words):
    sentences = split_sentences(story)
    vocabulary = Vocabulary.learn(Dataset.of(story=[sentences], question=["?"], answer=["x"]), None)
    assert list(map(vocabulary.words_of, sentences)) == words


def test_answers_are_compared_in_their_languages_case():
    data = Dataset.of(story=[["ışık"]] * 3, question=["?"] * 3, answer=["ışık", "izmir", "kır"])
    assert QA.measure(data, ["IŞIK", "İzmir", "kir"], {})["accuracy"].value == pytest.approx(200 / 3)


@pytest.mark.parametrize("answer", [unicodedata.normalize("NFD", "vườn"), 7, True])
def test_an_answer_keeps_its_form_and_type(answer, tmp_path, command):
    told = [{"story": "An đi.", "question": "Đâu?", "answer": answer}]
    seqsmith.train("qa", told, told, steps=1, out=tmp_path)
    assert json.dumps(seqsmith.load(tmp_path).predict(told)) == json.dumps([answer])
    greek = "1 Πήγε.\n2 Πού;\n".encode()
    assert command("predict", tmp_path, stdin=greek)[1] == f"{str(answer).lower()}\n"
