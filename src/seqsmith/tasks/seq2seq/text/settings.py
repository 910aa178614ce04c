"""The `[text]` section of a seq2seq model's settings. Each is also an option of `predict`."""

from pydantic import Field

from seqsmith.core.settings import Settings


class TextHandling(Settings):
    split: bool | None = Field(
        default=None,
        description="Translate a line sentence by sentence.",
    )
    protect: bool | None = Field(
        default=None,
        description="Carry numbers, addresses, placeholders, tags, emoji and new names through.",
    )
    recase: bool | None = Field(
        default=None,
        description="Give the model its usual case and full stop, and the output the input's.",
    )
    truncate: bool | None = Field(
        default=None, description="Cut an input that is over model.max_length, instead of refusing it."
    )

    def completed(self, translates: bool) -> "TextHandling":
        """With the choice for a translator, or for another model, wherever none was made."""
        chosen = dict.fromkeys(("split", "protect", "recase"), translates)
        return TextHandling.parse(chosen | self.model_dump(exclude_none=True))


TEXT_OPTIONS = tuple(TextHandling.model_fields)
