"""Language modelling as the trainer sees it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from seqsmith.core.notices import logger
from seqsmith.data.batching import training_batches
from seqsmith.data.windows import Corpus, Spans, cut, stream_batches
from seqsmith.kernels.packed import Layout
from seqsmith.metrics.base import perplexity
from seqsmith.networks.language_model import LanguageModel
from seqsmith.tasks.lm.scoring import corpus_log_probs
from seqsmith.training.launch import process_count
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings

_MOST_VALIDATED = 200_000  # tokens
_VALIDATED_IN_A_ROW = 512  # a longer stream is validated in parts side by side, which is much faster


class _Part(NamedTuple):
    """Some rows of a batch."""

    spans: Spans
    first_row: int


class LanguageObjective:
    """A recurrent model on a `stream` carries its state from batch to batch, and backpropagates in one."""

    def __init__(
        self,
        network: LanguageModel,
        training: TrainingSettings,
        train: Corpus,
        valid: Corpus,
        stream: bool,
        unit: str,
    ) -> None:
        self.network, self.unit = network, unit
        self._training, self._train, self._stream = training, train, stream
        self._valid = _validation_part(valid, max(_VALIDATED_IN_A_ROW, 2 * network.window))
        self._rows = max(1, round(min(training.batch_tokens, len(train)) / network.window))
        state = network.zero_state(self._rows) if stream else None
        self.carried: dict[str, Tensor] = {} if state is None else {"state": state}

    @property
    def validation_cost(self) -> float:
        return len(self._valid) * (0.4 if self.network.recurrent else 0.7)

    def batches(self, random: np.random.Generator) -> Sequence[Spans]:
        window, total = self.network.window, len(self._train)
        if self.carried:
            # Each process goes on with its own rows of a batch that is as many times as high.
            shares = np.arange(self._rows * process_count()).reshape(-1, self._rows)
            joined = stream_batches(total, shares.size, window, random)
            return [batch.take(share) for batch in joined for share in shares]
        whole = self._train.spans
        if self._stream:
            whole = whole._replace(starts=whole.starts + random.integers(total))
        pieces, _ = cut(whole, window, window)
        chosen = training_batches(
            pieces.lengths, self._training.batch_tokens, self._training.sort_pool, random
        )
        return [pieces.take(indices) for indices in chosen]

    def split(self, batch: Spans | _Part, parts: int) -> list[_Part]:
        spans, first = batch if isinstance(batch, _Part) else (batch, 0)
        shares = np.array_split(np.arange(len(spans.lengths)), min(parts, len(spans.lengths)))
        return [_Part(spans.take(share), first + share[0]) for share in shares]

    def loss(self, batch: Spans | _Part) -> tuple[Tensor, int]:
        spans, first = batch if isinstance(batch, _Part) else (batch, 0)
        network, rows = self.network, spans.rows() % len(self._train)
        state = self.carried["state"][first : first + len(spans.lengths)] if self.carried else None
        inputs, layout = network.tensor(self._train.inputs[rows]), Layout(spans.lengths, network.device)
        hidden, after = network(inputs, layout, None if state is None else state.clone())
        if state is not None and after is not None:
            state.copy_(after.detach().nan_to_num(0.0, 0.0, 0.0))
        targets = network.tensor(self._train.targets[rows])
        return network.symbols.loss(hidden, targets, self._training.label_smoothing), len(rows)

    def validate(self) -> Validation:
        loss = -float(corpus_log_probs(self.network, self._valid).mean(dtype=np.float64))
        shown = {"perplexity": perplexity(loss)} if self.unit == "tokens" and math.isfinite(loss) else {}
        return Validation({"loss": loss, **shown}, -loss, loss)


def _validation_part(valid: Corpus, longest: int) -> Corpus:
    pieces, _ = cut(valid.spans, longest, longest)
    if len(valid) <= _MOST_VALIDATED:
        return replace(valid, lengths=pieces.lengths)
    count = math.ceil(len(pieces.lengths) * _MOST_VALIDATED / len(valid))
    pieces = pieces.take(np.sort(np.random.default_rng(0).choice(len(pieces.lengths), count, replace=False)))
    rows = pieces.rows()
    logger.info("Validating on a fixed sample of %s of %s tokens.", f"{len(rows):,}", f"{len(valid):,}")
    return Corpus(valid.inputs[rows], valid.targets[rows], pieces.lengths)
