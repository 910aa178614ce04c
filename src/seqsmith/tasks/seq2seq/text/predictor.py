"""What the text layer needs from a seq2seq predictor."""

from abc import abstractmethod
from collections.abc import Callable, Mapping

from seqsmith.data.dataset import Dataset
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.seq2seq.text.profile import FILE, LETTERS, Profile
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.text.tokenizer import ReadFile


class SentencePredictor(Predictor):
    """It takes each input as it is. The task puts a `TextJob` around its `predict` and `best_outputs`.

    Its settings have a section `text`, and its files include the profile's.
    """

    profile: Profile
    writes_trees = writes_edits = False
    copies_words = False  # whether it copies names and digits itself, and does better for seeing them

    @property
    def carries_stand_ins(self) -> bool:
        """Whether it writes a stand-in where it reads one, because it was taught to or copies new words."""
        return all(member.profile.taught for member, _ in self.members)

    @property
    def kept_text(self) -> list[str]:
        words = (
            "Words that occur more than once, names among them, with their counts and likely translations; "
            "recurring numbers and addresses that the targets write another way; and any dictionary's words."
        )
        return [*super().kept_text, words]

    def familiarity(self, text: str) -> float:
        """The share of its letters that are in known words or, in scripts without spaces, known alone."""
        words, unspaced = LETTERS.findall(text), [one for one in LETTERS.sub("", text) if one.isalpha()]
        known = sum(len(word) for word in words if self.profile.usual_form(word))
        known += sum(letter in self.profile.characters for letter in unspaced)
        return known / max(1, sum(map(len, words)) + len(unspaced))

    def ranked_outputs(self, data: Dataset, options: Options) -> list[Record]:
        """As `predict`, but a record needs only its "output" and "score", and any "nbest"."""
        return self.predict(data, options)

    def outputs(self, data: Dataset, options: Options) -> list[str]:
        """Only the "output" of each record."""
        return [record["output"] for record in self.ranked_outputs(data, options)]

    def fits(self, text: str) -> bool:
        """Whether it can read the whole of this input."""
        return True

    @abstractmethod
    def best_outputs(self, data: Dataset, options: Options) -> list[str]:
        """The output for each pair of a test set."""


def read_profile(
    read: ReadFile, handling: TextHandling, tokens: Callable[[], Mapping[str, int]], translates: bool
) -> Profile:
    """The stored profile. Release 0.1 stored none, and no `text.split`: there the source's `tokens` serve."""
    if handling.split is None:
        return Profile.of_vocabulary(tokens(), translates)
    return read(FILE, Profile.model_validate_json)
