"""What a translation model can learn from beside its pairs: a word list, and text in the target language."""

from typing import NamedTuple, Self

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import PathText, Settings
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.lines import TEXT, require_text
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS, is_blank, kind_of, without_blanks
from seqsmith.data.reader import read
from seqsmith.data.remembered import as_trained
from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile


class SupplementSettings(Settings):
    dictionary: PathText | None = Field(
        default=None, description="A table of source words or phrases, each with a translation."
    )
    monolingual: PathText | None = Field(
        default=None, description="A file of more target text, with a sentence on each line."
    )


class Supplements(NamedTuple):
    dictionary: Dataset | None = None
    monolingual: Dataset | None = None

    @classmethod
    def read(cls, settings: SupplementSettings, train: Dataset, encoding: str | None) -> Self:
        """If the dictionary has the column names of the training table, they mean the same."""
        options, dictionary, text = ReadOptions(encoding=encoding), None, None
        if kind_of(train) != "pairs" and (path := settings.dictionary or settings.monolingual):
            raise InputError(f"it cannot help a model of {kind_of(train)}. Leave it out.", path)
        if settings.dictionary is not None:
            dictionary = without_blanks(read(settings.dictionary, PAIRS, as_trained(options, train)))
        if settings.monolingual is not None:
            text = require_text(read(settings.monolingual, TEXT, options))
            text = text.select(row for row, line in enumerate(text["text"]) if not is_blank(line))
        return cls(dictionary, text)

    def known_to(self, profile: Profile) -> Profile:
        """The profile with the dictionary's words, which are then not taken for new names."""
        if self.dictionary is None:
            return profile
        text = " ".join(self.dictionary["source"])
        words = dict.fromkeys(LETTERS.findall(text), 2) | profile.words
        return Profile(
            **(dict(profile) | {"words": words, "alphabet": "".join(sorted({*profile.alphabet, *text}))})
        )
