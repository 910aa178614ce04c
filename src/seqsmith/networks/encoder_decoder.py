"""Any encoder joined to any decoder, between token embeddings and an output layer."""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.layers import Projection
from seqsmith.blocks.stack import Memory, TensorTree, select_beams, select_sequences
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.generation import Scores
from seqsmith.kernels.cross_entropy import (
    chosen_and_mean_log_probs,
    projected_cross_entropy,
    projected_log_softmax,
)
from seqsmith.networks.base import Graphs, Network
from seqsmith.networks.copying import Pointer, WordCursor
from seqsmith.networks.tokens import TokenEmbedding, Tokens

_SCORED_AT_ONCE = 2**24  # logits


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


class EncoderDecoder(Network):
    """A sequence-to-sequence network. With no `source_symbols`, both sides share their embeddings.

    `prior` is a fixed addition to the logits. Set to the symbols' log frequencies, it spares the network
    learning them. With `copying`, which needs shared embeddings, tokens can also be taken from the source.
    """

    graphs: ClassVar[Graphs | None] = "translator"
    takes_shortlist = True
    ctranslate2_stacks = ("encoder", "decoder")
    prior: Tensor

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        source_symbols: int | None,
        target_symbols: int,
        tie_output: bool = True,
        *,
        copying: bool = False,
        cursor: WordCursor | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder
        self.source_embedding = (
            TokenEmbedding(source_symbols, encoder.input_width) if source_symbols else None
        )
        self.target_embedding = TokenEmbedding(target_symbols, decoder.width)
        self.output_embedding = None if tie_output else TokenEmbedding(target_symbols, decoder.width)
        self.register_buffer("prior", torch.zeros(target_symbols))
        self.pointer = Pointer(decoder.width, encoder.memory_shape.width, target_symbols) if copying else None
        self.cursor = cursor

    @property
    def output_weight(self) -> Tensor:
        return (self.output_embedding or self.target_embedding).weight

    def set_prior(self, counts: NDArray[np.integer]) -> None:
        """Set the prior from how often each target symbol occurs."""
        self.prior.copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())))

    def arrange_for_decoding(self) -> None:
        """Store matrices column by column: a CPU then multiplies a few rows by them about a fifth faster."""
        linear = [module.weight for module in self.modules() if isinstance(module, nn.Linear | Projection)]
        for weight in (*linear, self.output_weight):
            if weight.is_cpu and isinstance(weight, nn.Parameter):
                weight.data = weight.data.T.contiguous().T

    def ctranslate2_obstacle(self) -> str | None:
        if self.pointer is not None:
            return "it cannot copy from the source (model.copy_source)"
        return None if self.cursor is None else "it cannot keep to the grammar of trees, or of edits"

    def encode(self, source: Tokens) -> Memory:
        return self.encoder((self.source_embedding or self.target_embedding)(source.ids), source.layout)

    def _decode(self, source: Tokens, target: Tokens, memory: Memory) -> Tensor:
        inputs = self.target_embedding(target.previous())
        if self.cursor is not None:
            inputs = inputs + self.cursor(
                self.cursor.prepare(memory.at_tokens(source.layout), source), target
            )
        return self.decoder(inputs, target.layout, memory)

    def forward(self, source: Tokens, target: Tokens) -> Tensor:
        """Return the vector from which each target token is predicted, `[target tokens, width]`."""
        return self._decode(source, target, self.encode(source))

    def loss(self, source: Tokens, target: Tokens, smoothing: float = 0.0) -> Tensor:
        """Return the cross-entropy, summed over the target's tokens."""
        if self.pointer is None:
            hidden = self(source, target)
            return projected_cross_entropy(hidden, self.output_weight, target.ids, smoothing, self.prior)
        if self.training:
            source, target = self.pointer.drop_words(source, target)
        chosen, mean = self._score(source, target)
        return -((1 - smoothing) * chosen + smoothing * mean).sum()

    def log_probs(self, hidden: Tensor) -> Tensor:
        """Apply the output layer to `[..., width]`, and return `[..., target symbols]`."""
        return projected_log_softmax(hidden, self.output_weight, self.prior)

    def token_log_probs(self, source: Tokens, target: Tokens) -> Tensor:
        """Return the log-probability of each target token, `[target tokens]`."""
        return self._score(source, target)[0]

    def _score(self, source: Tokens, target: Tokens) -> tuple[Tensor, Tensor]:
        """Return each target token's log-probability, and the output layer's mean one at its position."""
        memory = self.encode(source)
        hidden = self._decode(source, target, memory)
        known = target.ids.masked_fill(target.ids >= len(self.prior), UNKNOWN)
        rows = max(1, _SCORED_AT_ONCE // len(self.prior))
        parts = [
            chosen_and_mean_log_probs(vectors, self.output_weight, self.prior, ids)
            for vectors, ids in zip(hidden.split(rows), known.split(rows), strict=True)
        ]
        chosen, mean = torch.cat(parts, 1)
        if self.pointer is not None:
            copyable = self.pointer.prepare(memory.at_tokens(source.layout), source)
            chosen = self.pointer(hidden, chosen, target, copyable)
        return chosen, mean

    @property
    def hypotheses_at_once(self) -> int:
        return 640 if self.prior.is_cpu else 4096

    def batch_of(self, examples: Any, indices: Indices) -> Any:
        """Return the examples at `indices` on this device. All but `Sequences` make their own batches."""
        if not isinstance(examples, Sequences):
            return examples.batch(indices, self.prior.device)
        taken = examples.take(indices)
        return Tokens.from_arrays(taken.ids, taken.lengths, self.prior.device)

    def stepper(self, sources: Any, batch: Indices, symbols: int | None) -> NetworkStepper:
        return NetworkStepper(self, self.batch_of(sources, batch), symbols)

    def target_log_probs(self, sources: Any, targets: Sequences, batch: Indices) -> NDArray[np.float32]:
        source, target = self.batch_of(sources, batch), self.batch_of(targets, batch)
        return self.token_log_probs(source, target).cpu().numpy()

    def prepare(self, source: Tokens) -> tuple[TensorTree, TensorTree]:
        """Encode the source, and return the context and the first state for `step`."""
        memory = self.encode(source)
        context, state = self.decoder.prepare(memory)
        copyable, words = (
            None if part is None else part.prepare(memory.at_tokens(source.layout), source)
            for part in (self.pointer, self.cursor)
        )
        taken = None if self.cursor is None else source.ids.new_zeros(source.layout.batch, 1)
        return (context, copyable, words), (state, taken)

    def step(
        self, ids: Tensor, position: Tensor, context: TensorTree, state: TensorTree, symbols: int
    ) -> tuple[Tensor, TensorTree]:
        """Feed ids, `[batch, beam]`; return log-probabilities, `[batch, beam, symbols]`, and the state.

        `symbols` exceeds the vocabulary only when unseen symbols can be copied.
        """
        hidden, state = self.advance(ids, position, context, state)
        return self.predict(hidden, ids, context, symbols), state

    def advance(
        self, ids: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        """The first half of `step`: return the decoder's vectors, `[batch, beam, width]`, and the state."""
        (context, _, words), (state, taken) = context, state
        inputs = self.target_embedding(ids)
        if self.cursor is not None:
            word, taken = self.cursor.step(words, ids, taken)
            inputs = inputs + word
        hidden, state = self.decoder.step(inputs, position, context, state)
        return hidden, (state, taken)

    def predict(self, hidden: Tensor, ids: Tensor, context: TensorTree, symbols: int) -> Tensor:
        """The second half of `step`: return the log-probabilities."""
        log_probs, (_, copyable, _) = self.log_probs(hidden), context
        if self.pointer is None:
            return log_probs
        return self.pointer.step(hidden, log_probs, ids, copyable, symbols)
