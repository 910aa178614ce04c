"""A neural language model: any decoder with no source, over tokens or binary frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.stack import Memory, select_beams, select_sequences
from seqsmith.data.batching import Indices
from seqsmith.decoders import Decoder
from seqsmith.generation import Scores
from seqsmith.generation.prompted import PromptedStepper
from seqsmith.kernels.packed import Layout, to_device
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.base import Network
from seqsmith.networks.tokens import TokenEmbedding


class BinaryFrames(nn.Module):
    """Embeds and predicts frames of on-off channels, each channel independently given the past.

    An input frame has one more channel, which marks the start.
    """

    prior: Tensor  # [channels]: the log-odds of each, a fixed addition to the logits

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.embedding = TokenEmbedding(channels + 1, width)
        self.output_embedding = TokenEmbedding(channels, width)
        self.register_buffer("prior", torch.zeros(channels))

    def set_frequencies(self, frames: NDArray[np.bool_]) -> None:
        on = frames.sum(0) + 0.5
        self.prior.copy_(torch.from_numpy(np.log(on / (len(frames) + 1 - on))))

    def embed(self, frames: Tensor) -> Tensor:
        """Embed `[..., channels + 1]` as `[..., width]`, with about unit variance however many are on."""
        weight = self.embedding.weight
        usually_on = self.prior.sigmoid().sum().clamp(min=1)
        return frames.to(weight.dtype) @ weight * (weight.shape[1] / usually_on).sqrt()

    def _logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.output_embedding.weight).to(self.prior.dtype) + self.prior

    def loss(self, hidden: Tensor, frames: Tensor, smoothing: float = 0.0) -> Tensor:
        """Return the cross-entropy, summed over frames and channels."""
        return -self.log_probs_of(hidden, frames * (1 - smoothing) + smoothing / 2).sum()

    def log_probs_of(self, hidden: Tensor, frames: Tensor) -> Tensor:
        """Return the log-probability of each frame, `[frames]`."""
        logits = self._logits(hidden)
        return -functional.binary_cross_entropy_with_logits(
            logits, frames.to(logits.dtype), reduction="none"
        ).sum(-1)

    def predictions(self) -> Callable[[Tensor], Tensor]:
        """Return a function from `[..., width]` to the log-odds of each channel."""
        return self._logits


class LanguageModel(Network):
    """A decoder that carries state reads sequences of any length; others read overlapping `window`s."""

    graphs = "language_model"
    ctranslate2_stacks = ("decoder",)

    def __init__(self, symbols: AdaptiveSoftmax | BinaryFrames, decoder: Decoder, window: int) -> None:
        super().__init__()
        self.symbols, self.decoder, self.window = symbols, decoder, window

    @property
    def device(self) -> torch.device:
        return self.symbols.prior.device

    @property
    def recurrent(self) -> bool:
        """Whether the decoder carries its state from one window to the next."""
        return self.decoder.carries_state

    def exported_facts(self) -> dict[str, Any]:
        return {"carries_state": self.decoder.carries_state}

    def ctranslate2_obstacle(self) -> str | None:
        if isinstance(self.symbols, BinaryFrames):
            return "it predicts tokens, not frames"
        return "it has no softmax in tiers (model.tiers)" if len(self.symbols.bounds) > 2 else None

    def tensor(self, symbols: NDArray) -> Tensor:
        """Return ids or frames as a tensor on the network's device."""
        return to_device(symbols, self.device, None if symbols.dtype == np.bool_ else torch.int64)

    def zero_state(self, batch: int) -> Tensor | None:
        """Return the initial state, or None if the decoder carries none."""
        if not self.decoder.carries_state:
            return None
        return self.symbols.prior.new_zeros(batch, *self.decoder.state_shape)

    def forward(
        self, inputs: Tensor, layout: Layout, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the vector that predicts each input's successor, `[tokens, width]`, and the next state."""
        vectors = self.symbols.embed(inputs)
        if state is not None and self.decoder.carries_state:
            return self.decoder.resume(vectors, layout, state)
        return self.decoder(vectors, layout, Memory.nothing(layout.batch, vectors)), None

    def read(
        self, inputs: NDArray, targets: NDArray, lengths: Indices, state: Tensor | None
    ) -> tuple[NDArray[np.float32], Tensor | None]:
        """Return each target's log-probability, and the state from which a later call can go on."""
        state = self.zero_state(len(lengths)) if state is None else state[: len(lengths)]
        hidden, state = self(self.tensor(inputs), Layout(lengths, self.device), state)
        return self.symbols.log_probs_of(hidden, self.tensor(targets)).cpu().numpy(), state

    def stepper(self, prompts: NDArray) -> "LanguageStepper":
        return LanguageStepper(self, prompts)


class _DecoderFeeder:
    """Runs a language model a step at a time for `PromptedStepper`."""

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
    """Continues prompts with a neural language model, for any search."""

    def __init__(self, network: LanguageModel, prompts: NDArray) -> None:
        super().__init__(_DecoderFeeder(network), prompts, None if network.recurrent else network.window)
