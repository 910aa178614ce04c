"""A made-up translation corpus, and a predictor that translates it word by word with no network."""

import random

from seqsmith.api.model import Model
from seqsmith.data.pairs import PAIRS
from seqsmith.data.reader import read
from seqsmith.generation.outputs import as_records
from seqsmith.tasks import TASKS
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.text.learning import study
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS, TextHandling
from seqsmith.text.scripts import words

NOUNS = {"Hund": "dog", "Vogel": "bird", "Mann": "man", "Bär": "bear", "Lehrer": "teacher", "Fuchs": "fox"}
ADJECTIVES = {"kleiner": "small", "roter": "red", "müder": "tired", "alter": "old"}
VERBS = {"rennt": "runs", "schläft": "sleeps", "wartet": "waits", "singt": "sings"}
PLACES = {"Garten": "garden", "Wald": "forest", "Schnee": "snow", "Keller": "cellar"}
WORDS = {"Ein": "A", "im": "in", "mit": "with", "und": "and"} | NOUNS | ADJECTIVES | VERBS | PLACES


def pairs(count=400, seed=0):
    """Adjectives follow their noun in the targets, so that alignment has something to find."""
    draw, made = random.Random(seed), []
    for number in range(count):
        noun, adjective, verb, place = (draw.choice(list(one)) for one in (NOUNS, ADJECTIVES, VERBS, PLACES))
        rest = draw.choice(
            [
                ["im", place],
                ["im", place],
                ["mit", f"Zorn{'aeiou'[number % 5]}{'bcdfghklmnprst'[number % 14]}{'ioa'[number % 3]}k"],
            ]
        )
        rest = ["mit", str(100 + number)] if number % 10 == 0 else rest
        described = [adjective, noun] if draw.random() < 0.7 else [noun]
        source, target = ["Ein", *described, verb, *rest], ["Ein", *described[::-1], verb, *rest]
        made.append((" ".join(source) + ".", " ".join(WORDS.get(word, word) for word in target) + "."))
    return made


def word_by_word(text):
    """As a weak network does, it stops at the first full stop and garbles what it does not know."""
    output = []
    for word in words(text):
        if word == ".":
            return " ".join(output) + "."
        output.append(WORDS.get(word, word if len(word) == 1 and ord(word) > 0xFFFF else "thing"))
        if len(output) > 1 and output[-2] in ADJECTIVES.values() and word in NOUNS:
            output[-2:] = output[:-3:-1]
    return " ".join(output)


class Stub(SentencePredictor):
    predict_options = (*TEXT_OPTIONS, "glossary")

    def __init__(self, data, translate):
        profile, handling, _ = study(read(data, PAIRS), TextHandling(), None)
        self.profile, self.settings = (
            profile.model_copy(update={"taught": True}),
            Seq2SeqSettings(text=handling),
        )
        self.translate, self.read = translate, []

    def predict(self, data, options):
        self.read += data["source"]
        found = [[{"output": self.translate(text) if text else "", "score": 0.0}] for text in data["source"]]
        return as_records(data["source"], found, nbest=False)

    def best_outputs(self, data, options):
        return [record["output"] for record in self.predict(data, options)]

    def score(self, data, options):
        raise NotImplementedError

    def files(self):
        return {}


def model(data=None, translate=word_by_word):
    return Model(None, TASKS["seq2seq"], Stub(data or pairs(), translate), None)
