"""How outputs are searched for. A model stores these as its defaults."""

from typing import Self

from pydantic import Field, ValidationInfo, field_validator

from seqsmith.core.settings import Settings

SAMPLING_SETTINGS = ("temperature", "top_k", "top_p")


class SearchSettings(Settings):
    beam: int = Field(5, ge=1, le=4096, description="Hypotheses kept at each step; 1 is greedy.")
    length_penalty: float = Field(
        1.0, ge=0, le=10, description="Hypotheses rank by log-probability / length to this power."
    )
    max_length_ratio: float = Field(2.0, ge=0, description="Output tokens allowed for each source token.")
    max_length_extra: int = Field(10, ge=1, description="Output tokens allowed on top of that.")
    min_length: int = Field(1, ge=1, le=2**31, description="Fewest tokens in an output.")
    max_length: int | None = Field(
        None, ge=1, le=2**31, description="Most tokens in an output, in place of the source-based limit."
    )
    no_repeat_ngram: int = Field(0, ge=0, description="No run of this many tokens occurs twice; 0 is off.")
    sample: bool | None = Field(
        None, description="Draw outputs at random. Unset, it is on if temperature, top_k or top_p is set."
    )
    temperature: float | None = Field(None, gt=0, description="Sampling: divides the log-probabilities.")
    top_k: int | None = Field(None, ge=1, description="Sampling: draw among this many likeliest tokens.")
    top_p: float | None = Field(
        None, gt=0, le=1, description="Sampling: draw among the likeliest tokens that make up this share."
    )
    mbr: int = Field(
        0, ge=0, le=1024, description="Of this many candidates, take the one most like the rest; 0 is off."
    )
    mbr_metric: str = Field("chrf", description="The score by which those candidates are compared.")

    @field_validator("max_length")
    @classmethod
    def _at_least_min_length(cls, value: int | None, info: ValidationInfo) -> int | None:
        if value is not None and value < info.data.get("min_length", 1):
            raise ValueError(f"it cannot be below min_length, which is {info.data['min_length']}")
        return value

    @property
    def samples(self) -> bool:
        if self.sample is not None:
            return self.sample
        return any(getattr(self, name) is not None for name in SAMPLING_SETTINGS)

    def greedy(self) -> Self:
        """The cheapest deterministic search under the same rules for length and repeats."""
        return self.model_copy(update={"beam": 1, "sample": False, "mbr": 0})
