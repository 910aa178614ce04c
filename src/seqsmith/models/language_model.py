"""A language model: any decoder with no source, between the two ends that its symbols need."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.core.state import select_beams, select_sequences
from seqsmith.data.windows import window_stride
from seqsmith.decoders import Decoder, RecurrentDecoder
from seqsmith.models.binary_frames import BinaryFrames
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

    def tensor(self, symbols: NDArray) -> Tensor:
        """Ids or frames, where the network is."""
        return torch.from_numpy(symbols).to(self.device, None if symbols.dtype == np.bool_ else torch.int64)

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


class LanguageStepper:
    """Cached steps after `prompts`, `[batch, length, ...]`, whose last entries stand in for the first input.

    When its window is full, a model without recurrence starts again from the later half. Scoring cuts its
    windows at the same places, so both give the same probabilities.
    """

    def __init__(self, network: LanguageModel, prompts: NDArray) -> None:
        self._network, self._predict = network, network.symbols.predictions()
        self._windowed = network.zero_state(1) is None
        inputs = network.tensor(prompts)[:, None]  # [batch, beam, length, ...]
        self._first, self._seen = inputs[:, :, -1], inputs[:, :, :0]
        length, stride = prompts.shape[1], window_stride(network.window)
        skipped = max(0, -(-(length - network.window) // stride)) * stride if self._windowed else 0
        self._restart(inputs[:, :, skipped:-1])

    def _restart(self, inputs: Tensor) -> None:
        batch, beam = inputs.shape[:2]
        self._context, state = self._network.decoder.prepare(
            Memory.nothing(batch, self._network.symbols.prior)
        )
        everyone = torch.arange(batch, device=inputs.device)
        self._state = select_beams(state, everyone, everyone.new_zeros(batch, beam))
        self._seen, self._position = inputs[:, :, :0], 0
        for symbols in inputs.unbind(2):
            self._feed(symbols)

    def _feed(self, symbols: Tensor) -> Tensor:
        if self._windowed:
            if self._position == self._network.window:
                self._restart(self._seen[:, :, window_stride(self._position) :])
            self._seen = torch.cat([self._seen, symbols[:, :, None]], 2)
        position = torch.tensor(self._position, device=symbols.device)
        vectors = self._network.symbols.embed(symbols)
        hidden, self._state = self._network.decoder.step(vectors, position, self._context, self._state)
        self._position += 1
        return hidden

    def step(self, tokens: NDArray, position: int) -> Scores:
        scores = self._predict(self._feed(self._network.tensor(tokens) if position else self._first))
        return scores.numpy() if scores.is_cpu else scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        kept, chosen = self._network.tensor(sequences), self._network.tensor(beams)
        self._context = select_sequences(self._context, kept)
        self._state, self._seen = select_beams((self._state, self._seen), kept, chosen)
