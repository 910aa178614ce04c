"""A language model: any decoder with no source, between the two ends that its symbols need."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.core.state import select_beams, select_sequences
from seqsmith.core.transfer import to_device
from seqsmith.data.batching import Indices
from seqsmith.decoders import Decoder, RecurrentDecoder
from seqsmith.models.binary_frames import BinaryFrames
from seqsmith.models.prompted import PromptedStepper
from seqsmith.models.vocabulary import Vocabulary
from seqsmith.search import Scores


class LanguageModel(nn.Module):
    """A recurrent one reads a sequence of any length. Others read it in overlapping `window`s."""

    def __init__(self, symbols: Vocabulary | BinaryFrames, decoder: Decoder, window: int) -> None:
        super().__init__()
        self.symbols, self.decoder, self.window = symbols, decoder, window

    @property
    def device(self) -> torch.device:
        return self.symbols.prior.device

    @property
    def recurrent(self) -> bool:
        return isinstance(self.decoder, RecurrentDecoder)

    def tensor(self, symbols: NDArray) -> Tensor:
        """Ids or frames, where the network is."""
        return to_device(symbols, self.device, None if symbols.dtype == np.bool_ else torch.int64)

    def zero_state(self, batch: int) -> Tensor | None:
        """What a recurrent model starts from; None for the others, which carry nothing."""
        if not isinstance(self.decoder, RecurrentDecoder):
            return None
        return self.symbols.prior.new_zeros(batch, *self.decoder.state_shape)

    def forward(
        self, inputs: Tensor, layout: Layout, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """`[tokens, width]`: the vector from which each input's successor is predicted; and the state."""
        vectors = self.symbols.embed(inputs)
        if state is not None and isinstance(self.decoder, RecurrentDecoder):
            return self.decoder.resume(vectors, layout, state)
        return self.decoder(vectors, layout, Memory.nothing(layout.batch, vectors)), None

    def read(
        self, inputs: NDArray, targets: NDArray, lengths: Indices, state: Tensor | None
    ) -> tuple[NDArray[np.float32], Tensor | None]:
        state = self.zero_state(len(lengths)) if state is None else state[: len(lengths)]
        hidden, state = self(self.tensor(inputs), Layout(lengths, self.device), state)
        return self.symbols.log_probs_of(hidden, self.tensor(targets)).cpu().numpy(), state

    def stepper(self, prompts: NDArray) -> "LanguageStepper":
        return LanguageStepper(self, prompts)


class _Feeder:
    @torch.no_grad()
    def __init__(self, network: LanguageModel) -> None:
        self._network, self._predict = network, network.symbols.predictions()

    @torch.no_grad()
    def restart(self, batch: int, beam: int) -> None:
        network = self._network
        self._context, state = network.decoder.prepare(Memory.nothing(batch, network.symbols.prior))
        everyone = torch.arange(batch, device=network.device)
        self._state = select_beams(state, everyone, everyone.new_zeros(batch, beam))

    @torch.no_grad()
    def feed(self, symbols: NDArray, position: int) -> Tensor:
        network = self._network
        vectors = network.symbols.embed(network.tensor(symbols))
        at = torch.tensor(position, device=network.device)
        hidden, self._state = network.decoder.step(vectors, at, self._context, self._state)
        return hidden

    @torch.no_grad()
    def predict(self, hidden: Tensor) -> Scores:
        scores = self._predict(hidden)
        return scores.numpy() if scores.is_cpu else scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        kept = self._network.tensor(sequences)
        self._context = select_sequences(self._context, kept)
        self._state = select_beams(self._state, kept, self._network.tensor(beams))


class LanguageStepper(PromptedStepper):
    def __init__(self, network: LanguageModel, prompts: NDArray) -> None:
        super().__init__(_Feeder(network), prompts, None if network.recurrent else network.window)
