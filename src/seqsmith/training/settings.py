"""The trainer's settings."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from seqsmith.core.settings import Settings

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+)\s*(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"


def _seconds(value: Any) -> Any:
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if not isinstance(value, str) or re.fullmatch(r"-?[\d.]+", value):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise ValueError("write a duration as 90s, 10m, 2h or 1h30m")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]


# These leave the trained weights as they are, so a rerun may change them.
INCIDENTAL = ("tensorboard", "checkpoint_every")


class TrainingSettings(Settings):
    time: Seconds | None = Field(None, description="Time for the whole command, such as 10m, or seconds.")
    epochs: int | None = Field(None, ge=1, description="Passes over the data.")
    steps: int | None = Field(
        None, ge=1, description="Updates. Of several budgets, the first used up ends it."
    )
    batch_tokens: int = Field(2000, ge=1, description="Tokens in a batch: the mean of both sides, unpadded.")
    sort_pool: int = Field(
        1, ge=1, description="Batches that are sorted by length together; 1 leaves them fully random."
    )
    accumulate: int = Field(1, ge=1, description="Batches whose gradients make one update.")
    optimizer: Literal["muon", "adamw"] = Field(
        "muon", description="muon: Muon on hidden matrices and AdamW on the rest. adamw: AdamW on everything."
    )
    learning_rate: float = Field(
        0.003, gt=0, description="Peak rate. Muon's steps are scaled to AdamW's size."
    )
    embedding_rate: float = Field(1.0, ge=0, description="Multiplies the learning rate for embeddings.")
    momentum: float = Field(0.9, ge=0, lt=1, description="Muon's momentum, and AdamW's first beta.")
    weight_decay: float = Field(0.1, ge=0, description="Decoupled weight decay on matrices and embeddings.")
    schedule: Literal["linear", "cosine", "inverse-sqrt", "constant"] = Field(
        "linear", description="How the rate falls after warm-up."
    )
    warmup: float = Field(0.05, ge=0, le=1, description="Share of the budget over which the rate rises.")
    decay: float = Field(
        0.7, gt=0, le=1, description="Last share of the budget, over which it falls to zero."
    )
    clip: float = Field(1.0, ge=0, description="Largest gradient norm; 0 turns clipping off.")
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="Probability spread over all symbols.")
    average: float = Field(
        0.05,
        ge=0,
        le=0.5,
        description="Saved weights average about this last share of the steps; 0 for none.",
    )
    validate_every: int | None = Field(None, ge=1, description="Steps between validations; fitted if unset.")
    patience: int | None = Field(
        None, ge=1, description="Validations without progress before a short cool-down ends training."
    )
    checkpoint_every: Seconds = Field(120.0, description="Most time between two saves of the resume state.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="auto: bfloat16 on CUDA devices that have it, otherwise float32."
    )
    tensorboard: bool = Field(False, description="Also log to the model's tensorboard folder.")

    @property
    def seconds_to_prepare_for(self) -> float | None:
        """The budget that preparing the data should be small beside. Few steps take a minute at most."""
        return self.time or (self.steps / 20 if self.steps and self.steps < 1000 else None)

    @property
    def has_budget(self) -> bool:
        return any((self.time, self.epochs, self.steps))
