"""What taggers and classifiers share: the settings and the predictor of a model that embeds whole words."""

import json
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator

from seqsmith.core.settings import PathText, Settings, SettingsTree
from seqsmith.tasks.method import NeuralSettings
from seqsmith.tasks.predictor import Predictor
from seqsmith.text.lexicon import Feature, Lexicon
from seqsmith.text.tokenizer import ReadFile

Labels = dict[str, Any]  # what a model stores about its outputs; "names" lists them
_LEXICON, _LABELS = "lexicon.json", "labels.json"
_PRETRAINED_EXPORT = (
    "a model with a pretrained encoder runs only with PyTorch. Distil it into a small one that can be "
    "exported: train again with --teacher MODEL --unlabelled FILE in place of --pretrained."
)


class WordModelSettings(Settings):
    width: int = Field(128, ge=1, description="Width of the embeddings and of the encoder.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Dropout rate.")
    features: tuple[Feature, ...] = Field(
        ("word", "shape", "prefix", "suffix"),
        min_length=1,
        description="What has an embedding; they are added.",
    )
    characters: bool = Field(True, description="Also read each word's spelling with a convolution.")
    word_dropout: float = Field(
        1.0, ge=0, description="A feature seen n times is hidden in training at the rate a / (a + n)."
    )
    vectors: PathText | None = Field(None, description="A text file of pretrained word vectors.")
    most_vectors: int = Field(
        50_000, ge=0, description="Vectors kept from the top of that file, besides the training words'."
    )
    frozen_layers: int | None = Field(
        None, ge=0, description="The `pretrained` encoder's lowest layers, which stay fixed; fitted if unset."
    )
    tuned_layers: int | None = Field(
        None,
        ge=0,
        description="Its layers above those, which are trained; fitted if unset. Others are dropped.",
    )
    tuning_rate: float | None = Field(None, gt=0, description="Their peak learning rate; chosen if unset.")
    int8_features: bool | None = Field(
        None,
        description="Whether frozen layers read the training data with 8-bit products; if time is short.",
    )

    @field_validator("features")
    @classmethod
    def _each_once(cls, value: tuple[Feature, ...]) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(value))


class WordTaskSettings(NeuralSettings):
    arch: str = Field("lstm", description="The architecture whose encoder fills in [encoder].")
    pretrained: PathText | None = Field(
        None, description="A text encoder to start from: a hub name or a folder."
    )
    unlabelled: PathText | None = Field(None, description="A file of inputs for the --teacher to label.")
    most_unlabelled: int | None = Field(
        None, ge=1, description="How many of them, at random. Unset, all that half of the time allows."
    )
    model: WordModelSettings = WordModelSettings()
    encoder: dict[str, Any] = Field(default_factory=dict, description="An encoder's name and settings.")


class WordPredictor(Predictor):
    """A lexicon, a set of labels, and a network from one to the other."""

    Settings: ClassVar[type[WordTaskSettings]]

    def __init__(self, settings: WordTaskSettings, lexicon: Lexicon, labels: Labels) -> None:
        self.settings, self.lexicon, self.labels = settings, lexicon, labels
        self.can_compile = settings.pretrained is None
        self.export_obstacle = None if self.can_compile else _PRETRAINED_EXPORT

    @classmethod
    def from_files(cls, settings: SettingsTree, read: ReadFile) -> Self:
        """A stored model without its network."""
        return cls(cls.Settings.parse(settings), read(_LEXICON, Lexicon.from_json), read(_LABELS, json.loads))

    @property
    def kept_text(self) -> list[str]:
        kept = ["The labels. Those that turn a word into its lemma can spell out both."]
        if self.lexicon.version == 1:
            return [*kept, "The words and characters, and any n-grams, however rare."]
        kept.append(
            "The characters, and the words, parts of words and any n-grams that two or more examples have. "
            "Rarer ones are kept as hashes, which hide a word only from somebody who cannot guess it."
        )
        return kept + ["Every word that has a pretrained vector, however rare."] * bool(
            self.lexicon.vector_words
        )

    @property
    def base_model(self) -> str | None:
        return self.settings.pretrained if self.lexicon.pretrained else None

    def labels_file(self) -> dict[str, bytes]:
        return {_LABELS: json.dumps(self.labels, ensure_ascii=False, indent=0).encode()}

    def files(self) -> dict[str, bytes]:
        pretrained = self.lexicon.pretrained.files() if self.lexicon.pretrained else {}
        return {_LEXICON: self.lexicon.to_json(), **self.labels_file(), **pretrained}
