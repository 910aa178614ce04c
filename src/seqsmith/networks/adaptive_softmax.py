"""The adaptive softmax (Grave et al. 2017), with the token embeddings that it may share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.kernels.cross_entropy import projected_cross_entropy, projected_log_softmax
from seqsmith.networks.tokens import TokenEmbedding

_SCORED_AT_ONCE = 2**22  # logits

# From vectors, one softmax's weight and offsets, and each vector's class, to a result for each or for all.
_Measure = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


class AdaptiveSoftmax(nn.Module):
    """A language model's embeddings and output layer, with symbols split by frequency at `cutoffs`.

    The head chooses among the commonest symbols and the tail clusters. A second softmax chooses within a
    cluster. Probabilities stay exact, and most tokens need only the head.
    """

    order: Tensor  # [symbols]: the id at each rank
    prior: Tensor  # [symbols]: log frequencies by id, a fixed addition to the logits

    def __init__(
        self,
        symbols: int,
        width: int,
        cutoffs: Sequence[int] = (),
        tie_output: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.bounds, self.word_dropout = [0, *cutoffs, symbols], dropout
        self.embedding = TokenEmbedding(symbols, width)
        self.output_embedding = None if tie_output else TokenEmbedding(symbols, width)
        self.tier_embedding = TokenEmbedding(len(cutoffs), width) if cutoffs else None
        self.register_buffer("order", torch.arange(symbols))
        self.register_buffer("prior", torch.zeros(symbols))
        self.register_load_state_dict_post_hook(_check_order)

    def set_frequencies(self, counts: NDArray[np.integer], known: int = 0) -> None:
        """Set the ranks and the prior from counts. The first `known` symbols keep the first ranks."""
        self.order[known:] = known + torch.from_numpy(np.argsort(-counts[known:], kind="stable"))
        self.prior.copy_(torch.from_numpy(np.log((counts + 0.5) / (counts + 0.5).sum())))

    def embed(self, ids: Tensor) -> Tensor:
        """Return the embeddings, `[..., width]`. Word dropout zeroes a symbol throughout the batch."""
        vectors = self.embedding(ids)
        if not (self.training and self.word_dropout):
            return vectors
        kept = (torch.rand_like(self.prior) >= self.word_dropout) / (1 - self.word_dropout)
        return vectors * kept[ids, None]

    def softmaxes(self) -> list[tuple[Tensor, Tensor]]:
        """Return the weight and offsets of the head and each cluster. The head ends in a class for each."""
        weight = (self.output_embedding or self.embedding).weight
        if self.tier_embedding is None:
            return [(weight, self.prior)]
        sizes = [end - start for start, end in pairwise(self.bounds)]
        weights, priors = (part.index_select(0, self.order).split(sizes) for part in (weight, self.prior))
        shares = [prior.logsumexp(0, keepdim=True) for prior in priors[1:]]
        first = (torch.cat([weights[0], self.tier_embedding.weight]), torch.cat([priors[0], *shares]))
        return [first, *zip(weights[1:], priors[1:], strict=True)]

    def ranks(self) -> Tensor:
        """Return the frequency rank of each id."""
        return torch.zeros_like(self.order).scatter_(
            0, self.order, torch.arange(len(self.order), device=self.order.device)
        )

    def _by_cluster(
        self, hidden: Tensor, ids: Tensor, measure: _Measure
    ) -> list[tuple[Tensor | slice, Tensor]]:
        """For each softmax that some of the tokens need, return their rows and what `measure` gives."""
        first, *later = self.softmaxes()
        if not later:
            return [(slice(None), measure(hidden, *first, ids))]
        ranks = self.ranks()[ids]
        classes = ranks.clone()
        results: list[tuple[Tensor | slice, Tensor]] = []
        for index, ((start, end), softmax) in enumerate(zip(pairwise(self.bounds[1:]), later, strict=True)):
            rows = ((ranks >= start) & (ranks < end)).nonzero()[:, 0]
            if len(rows):
                classes[rows] = self.bounds[1] + index
                results.append((rows, measure(hidden.index_select(0, rows), *softmax, ranks[rows] - start)))
        return [*results, (slice(None), measure(hidden, *first, classes))]

    def loss(self, hidden: Tensor, ids: Tensor, smoothing: float = 0.0) -> Tensor:
        """Return the summed cross-entropy of `[tokens, width]` against the ids, `[tokens]`."""

        def summed(vectors: Tensor, weight: Tensor, offsets: Tensor, classes: Tensor) -> Tensor:
            return projected_cross_entropy(vectors, weight, classes, smoothing, offsets)

        return torch.stack([loss for _, loss in self._by_cluster(hidden, ids, summed)]).sum()

    def log_probs_of(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """Return the log-probability of each id, `[tokens]`."""
        total = self.prior.new_zeros(len(ids))
        for rows, log_probs in self._by_cluster(hidden, ids, _chosen_log_probs):
            total[rows] += log_probs
        return total

    def predictions(self) -> Callable[[Tensor], Tensor]:
        """Return a function from `[..., width]` to log-probabilities, valid until the weights change."""
        softmaxes, ranks, common = self.softmaxes(), self.ranks(), self.bounds[1]

        def log_probs(hidden: Tensor) -> Tensor:
            first, *later = (projected_log_softmax(hidden, *softmax) for softmax in softmaxes)
            if not later:
                return first
            parts = [part + first[..., common + index, None] for index, part in enumerate(later)]
            return torch.cat([first[..., :common], *parts], -1)[..., ranks]

        return log_probs


def _check_order(softmax: AdaptiveSoftmax, _: object) -> None:
    """Refuse stored ranks that are no permutation: they index a compiled loss that checks no bounds."""
    if not np.array_equal(np.sort(softmax.order.cpu().numpy()), np.arange(len(softmax.order))):
        raise ValueError("the ranks of its symbols are not all different")


def _chosen_log_probs(hidden: Tensor, weight: Tensor, offsets: Tensor, classes: Tensor) -> Tensor:
    rows = max(1, _SCORED_AT_ONCE // len(weight))
    return torch.cat(
        [
            projected_log_softmax(vectors, weight, offsets).gather(1, chosen[:, None])[:, 0]
            for vectors, chosen in zip(hidden.split(rows), classes.split(rows), strict=True)
        ]
    )
