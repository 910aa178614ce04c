"""What is learned from few pairs, and what fine-tuning keeps."""

import toy_translation

from seqsmith.data.pairs import PAIRS
from seqsmith.data.reader import read
from seqsmith.tasks.seq2seq.text.learning import study
from seqsmith.tasks.seq2seq.text.lessons import make_lessons
from seqsmith.tasks.seq2seq.text.profile import STAND_INS, Profile
from seqsmith.tasks.seq2seq.text.settings import TextHandling


def studied(pairs, initial=None):
    found = study(read(pairs, PAIRS), TextHandling(), None, initial)
    return found.profile, make_lessons(found.pairs, found.profile, len(pairs), seed=0)


def test_few_pairs_still_teach_every_stand_in():
    _, lessons = studied(toy_translation.pairs(15))
    assert set(STAND_INS) <= set("".join(source for source, _ in lessons))


def test_a_script_without_spaces_gets_none_beside_a_stand_in():
    signs = dict(zip(toy_translation.WORDS.values(), map(chr, range(0x4E00, 0x4F00)), strict=False))
    pairs = [
        (source, "".join(signs.get(word, "") * 3 for word in target[:-1].split()) + "。")
        for source, target in toy_translation.pairs(200)
    ]
    targets = "".join(target for _, target in studied(pairs)[1])
    assert not set(STAND_INS).isdisjoint(targets)
    assert " " not in targets


def test_fine_tuning_keeps_what_the_first_training_showed():
    first, _ = studied(toy_translation.pairs())
    first = first.updated(taught=True, abbreviations=["bzw"], capitalises_nouns=True)
    tuned, _ = studied([("Hund schläft hier.", "Dog sleeps here.")] * 20, first)
    assert tuned.words["Hund"] == first.words["Hund"]
    assert (tuned.abbreviations, tuned.capitalises_nouns, tuned.copies_names) == (["bzw"], True, True)


def test_a_few_pairs_do_not_make_a_model_of_the_first_release_rely_on_stand_ins():
    tuned, lessons = studied(toy_translation.pairs(), Profile.of_vocabulary({"Hund": 1}, translates=True))
    assert (tuned.copies_names, lessons) == (False, [])
