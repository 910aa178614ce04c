"""The complete settings of a sequence-to-sequence model."""

from typing import Any, Literal

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import PathText, Settings
from seqsmith.generation import SearchSettings
from seqsmith.tasks.method import NeuralSettings
from seqsmith.tasks.seq2seq.supplements import SupplementSettings
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.text.tokenizer import TokenizerSettings


class ModelSettings(Settings):
    width: int = Field(256, ge=1, description="Width of both stacks; their inner widths follow it.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Dropout rate of both stacks.")
    shared_vocabulary: bool = Field(
        False, description="One tokenizer, set under [target], and one embedding table for both sides."
    )
    tie_output: bool = Field(True, description="The output layer reuses the target embeddings.")
    copy_source: bool = Field(
        False, description="Tokens can be copied from the source, unseen ones too. It shares the vocabulary."
    )
    edits: bool = Field(
        False, description="The decoder keeps or deletes each letter of the source in turn, and adds others."
    )
    vectors: PathText | None = Field(
        None, description="Pretrained word vectors that the embeddings start from."
    )
    target_vectors: PathText | None = Field(None, description="Other vectors for the target side.")
    max_length: int = Field(
        1024,
        ge=2,
        description="Most tokens on a side. A longer training pair is left out. A longer input is split, "
        "if text.split allows it, or else refused.",
    )


class Seq2SeqSettings(SupplementSettings, NeuralSettings):
    arch: str = Field(
        "transformer",
        description="The architecture that fills in [encoder] and [decoder]. Without one, and "
        "without --steps, --epochs or a setting of a network, the command chooses auto.",
    )
    metric: Literal[
        "loss",
        "bleu",
        "chrf",
        "exact_match",
        "token_error_rate",
        "rouge_1",
        "rouge_2",
        "rouge_l",
        "bracket_f1",
    ] = Field(
        "bleu", description="The validation score, of greedy outputs, by which the saved weights are chosen."
    )
    source: TokenizerSettings = TokenizerSettings()
    target: TokenizerSettings = TokenizerSettings()
    text: TextHandling = TextHandling()
    model: ModelSettings = ModelSettings()
    encoder: dict[str, Any] = Field(default_factory=dict, description="An encoder's name and settings.")
    decoder: dict[str, Any] = Field(default_factory=dict, description="A decoder's name and settings.")
    search: SearchSettings = SearchSettings()

    def refuse_misfits(self) -> None:
        """Refuse settings of different sections that cannot hold together."""
        model = self.model
        if model.copy_source and not model.shared_vocabulary:
            raise InputError(
                "model.copy_source needs a shared vocabulary. Leave model.shared_vocabulary out."
            )
        if model.edits and (
            model.shared_vocabulary or {self.source.tokens, self.target.tokens} != {"character"}
        ):
            raise InputError("model.edits needs characters as tokens, with no shared vocabulary or copying.")
        if model.shared_vocabulary and self.encoder["width"] != self.decoder["width"]:
            raise InputError("a shared vocabulary needs the same encoder.width and decoder.width.")
        if model.shared_vocabulary and model.vectors and model.target_vectors:
            raise InputError("a shared vocabulary takes one file of vectors. Leave model.target_vectors out.")
        if self.source.tokens == "tree" or (self.target.tokens == "tree" and model.shared_vocabulary):
            raise InputError("tree tokens are for the target alone, with no shared vocabulary or copying.")
        if self.target.tokens == "tree" and self.source.detach:
            raise InputError("source.detach would split the words that trees are made over. Leave it out.")
