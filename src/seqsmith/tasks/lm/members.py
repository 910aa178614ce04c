"""One or several language models of text, of any kind, as one."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Sequences
from seqsmith.data.windows import Corpus
from seqsmith.generation import Stepper
from seqsmith.generation.steppers import Average, average
from seqsmith.tasks.lm.scoring import LanguageNetwork, corpus_log_probs
from seqsmith.text.tokenizer import Tokenizer


@runtime_checkable
class TextModel(Protocol):
    tokenizer: Tokenizer
    stream: bool  # it was trained to read on from one line into the next

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        """One for each id. Each line stands alone unless they are `joined`."""

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        """Steps that go on from `[batch, length]` tokens at the start of a line."""


class NeuralText:
    """Makes a `TextModel` of a task that has these."""

    network: LanguageNetwork
    stream: bool

    def _corpus(self, lines: Sequences, joined: bool) -> Corpus:
        return Corpus.of_text(lines, END if self.stream else START, joined)

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        return corpus_log_probs(self.network, self._corpus(lines, joined), batch_size)

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        first = END if self.stream else START
        return self.network.stepper(np.pad(prompts, ((0, 0), (1, 0)), constant_values=first))


def same_tokens(one: Tokenizer, other: Tokenizer) -> bool:
    how = [(side.settings.tokens, side.settings.decompose, side.settings.detach) for side in (one, other)]
    return one.pieces == other.pieces and how[0] == how[1]


class Mixture:
    """Interpolates its members' probabilities token by token."""

    def __init__(self, members: Sequence[object], weights: Sequence[float]) -> None:
        self._members = [member for member in members if isinstance(member, TextModel)]
        if len(self._members) < len(members):
            raise InputError("models of text and models of frames cannot be combined.")
        self.tokenizer, self._weights = self._members[0].tokenizer, weights
        self.stream = any(member.stream for member in self._members)
        if not all(same_tokens(self.tokenizer, member.tokenizer) for member in self._members):
            raise InputError(
                "language models can be combined only if they have the same tokens. "
                "Train the others with --set text.like=FIRST_MODEL."
            )

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        each = [
            member.token_log_probs(lines, joined and member.stream, batch_size) for member in self._members
        ]
        return average(each, self._weights)

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        steppers = [member.stepper(prompts) for member in self._members]
        return steppers[0] if len(steppers) == 1 else Average(steppers, self._weights)
