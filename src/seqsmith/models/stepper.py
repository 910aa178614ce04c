"""An encoder-decoder as the step function that the search sees."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.core.state import select_beams, select_sequences
from seqsmith.models.tokens import Tokens
from seqsmith.search import Scores

if TYPE_CHECKING:
    from seqsmith.models.encoder_decoder import EncoderDecoder


class NetworkStepper:
    """Holds the context and state of one batch while it is decoded.

    `symbols` counts the target vocabulary and any unseen symbols that can be copied.
    """

    def __init__(self, network: "EncoderDecoder", source: Tokens, symbols: int | None = None) -> None:
        self._network, self._device = network, source.layout.device
        self._context, self._state = network.prepare(source)
        self._symbols = symbols or len(network.prior)
        self._beams = (source.layout.batch, 1)

    def _tensor(self, array: NDArray[np.int64]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        at = torch.tensor(position, device=self._device)
        log_probs, self._state = self._network.step(
            self._tensor(tokens), at, self._context, self._state, self._symbols
        )
        return log_probs.numpy() if self._device.type == "cpu" else log_probs

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        kept = self._tensor(sequences)
        if len(sequences) < self._beams[0]:
            self._context = select_sequences(self._context, kept)
        if beams.shape != self._beams or beams.shape[1] > 1:  # a greedy step usually moves nothing
            self._state = select_beams(self._state, kept, self._tensor(beams))
        self._beams = (len(sequences), beams.shape[1])
