"""Tokens as a person reads them, and the choices that a model had at each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import END, START
from seqsmith.data.io import clean
from seqsmith.generation import Stepper
from seqsmith.generation.stepper import on_host
from seqsmith.pages.views import Choices
from seqsmith.text.splitters import SPACE_MARK
from seqsmith.text.tokenizer import Tokenizer

MOST_TOKENS = 512  # attention grows with the square
ALTERNATIVES = 4
START_NAME = "⟨start⟩"
_CONTROL_NAMES = {START: START_NAME, END: "⟨end⟩"}


def given_text(value: Any, wanted: str = "one text") -> str:
    """The input as clean text. Anything else is refused, with `wanted` saying what would do."""
    if not isinstance(value, str):
        raise InputError(f"the input must be {wanted}, not {type(value).__name__}.")
    if not clean(value).strip():
        raise InputError("the input is blank. Give some text, or no input for the summary alone.")
    return clean(value)


def refuse_long(count: int, what: str = "the input", unit: str = "tokens") -> None:
    if count > MOST_TOKENS:
        raise InputError(f"{what} has {count:,} {unit}, and at most {MOST_TOKENS} are inspected. Shorten it.")


def token_names(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    """The tokens as text, with spaces, control symbols and the bytes of longer characters made visible."""

    def name(id_: int, piece: str | None) -> str:
        if not piece:
            return _CONTROL_NAMES.get(id_, "⟨unknown⟩")
        if tokenizer.settings.tokens == "byte" and not piece.isascii():
            return f"⟨{ord(piece):02X}⟩"
        return "".join(
            one if one.isprintable() else one.encode("unicode_escape").decode()
            for one in piece.replace(" ", "␣")
        )

    return [name(id_, piece) for id_, piece in zip(ids, tokenizer.spell(ids), strict=True)]


def likeliest(probabilities: NDArray, count: int, without: int | None = None) -> list[int]:
    """The positions of the `count` largest probabilities above 0, leaving out the position `without`."""
    ranked = np.argsort(-probabilities, kind="stable")[: count + 1].tolist()
    return [index for index in ranked if index != without and probabilities[index] > 0][:count]


def probabilities_after(stepper: Stepper, token: int, position: int) -> NDArray[np.float64]:
    """Feed one token to the stepper, and return the probability of each next token."""
    return np.exp(on_host(stepper.step(np.array([[token]], np.int64), position))[0, 0].astype(np.float64))


def token_choices(stepper: Stepper, tokenizer: Tokenizer, ids: list[int], title: str) -> Choices:
    """The probability of each of `ids`, with its alternatives. The new stepper is fed all but the last."""
    chosen, alternatives = [], []
    for position, (previous, id_) in enumerate(zip([START, *ids], ids, strict=False)):
        probabilities = probabilities_after(stepper, previous, position)
        others = likeliest(probabilities, ALTERNATIVES, without=id_)
        chosen.append(float(probabilities[id_]))
        alternatives.append(
            list(zip(token_names(tokenizer, others), probabilities[others].tolist(), strict=True))
        )
    key = f" {SPACE_MARK} stands for a space." if tokenizer.settings.tokens == "subword" else ""
    return Choices(
        title=title,
        note=f"The probability of each token, given those before it.{key}",
        tokens=token_names(tokenizer, ids),
        probabilities=chosen,
        alternatives=alternatives,
    )
