"""The pairs that a network learns beside the user's own: lessons, made-up stems and supplements."""

from typing import NamedTuple

from seqsmith.data.dataset import Dataset
from seqsmith.tasks.seq2seq.inflection import with_made_up_stems
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.tasks.seq2seq.text.learning import Study, study
from seqsmith.tasks.seq2seq.text.lessons import Pair, make_lessons
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.settings import TextHandling


class Groundwork(NamedTuple):
    """What several networks on the same data share."""

    study: Study
    supplementary: list[Pair]


def study_for(
    train: Dataset, given: TextHandling, seconds: float | None, initial: SentencePredictor | None
) -> Study:
    """A model that is fine-tuned keeps its profile, and its handling of text unless that is given anew."""
    if initial is None:
        return study(train, given, seconds)
    handling = initial.settings.text.model_copy(update=given.model_dump(exclude_unset=True))
    return study(train, handling, seconds, initial.profile)


def lay_groundwork(
    train: Dataset, given: Seq2SeqSettings, initial: SentencePredictor | None, threads: int
) -> Groundwork:
    studied = study_for(train, given.text, given.training.seconds_to_prepare_for, initial)
    if not (given.dictionary or given.monolingual):
        return Groundwork(studied, [])
    from seqsmith.tasks.seq2seq.phrase.back_translation import supplementary_pairs  # which compiles

    supplements = Supplements.read(given, train, given.data.encoding)
    pairs = supplementary_pairs(train, supplements, given.training.time, threads)
    return Groundwork(studied._replace(profile=supplements.known_to(studied.profile)), pairs)


def derive_pairs(train: Dataset, groundwork: Groundwork, seed: int) -> tuple[list[Pair], Study]:
    """The pairs, and the study with a profile that says whether they teach stand-ins."""
    studied, supplementary = groundwork
    profile = studied.profile
    lessons = make_lessons(studied.pairs, profile, len(train), seed) if studied.handling.protect else []
    profile = profile.model_copy(update={"taught": profile.taught or bool(lessons)})
    return [*lessons, *with_made_up_stems(train, seed), *supplementary], studied._replace(profile=profile)
