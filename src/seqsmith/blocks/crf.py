"""A linear-chain conditional random field over packed batches (Lafferty et al. 2001)."""

from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn

from seqsmith.kernels.packed import Layout

_FLOOR = -30.0  # of a score below its token's best, so that products of probabilities never vanish


class CRF(nn.Module):
    """Transition scores between tags. Index `tags` stands for the start and the end of a sequence.

    `allowed`, `[tags + 1, tags + 1]`, is false for forbidden transitions. Without `learned`, all allowed ones
    score 0.
    """

    allowed: Tensor

    def __init__(self, tags: int, allowed: Tensor | None = None, learned: bool = True) -> None:
        super().__init__()
        allowed = torch.ones(tags + 1, tags + 1, dtype=torch.bool) if allowed is None else allowed
        self.register_buffer("allowed", allowed, persistent=False)
        # A table of scores, like an embedding, is no linear map to an optimiser.
        self.table = (
            nn.Embedding.from_pretrained(torch.zeros(allowed.shape), freeze=False) if learned else None
        )

    @property
    def transitions(self) -> Tensor:
        """The scores, `[from, to]`, with -inf for forbidden transitions."""
        scores = (
            torch.zeros_like(self.allowed, dtype=torch.float32) if self.table is None else self.table.weight
        )
        return scores.masked_fill(~self.allowed, -torch.inf)

    def forward(self, scores: Tensor, layout: Layout) -> "Chain":
        """Return the distribution over tag sequences, given each token's scores, `[tokens, tags]`."""
        transitions = self.transitions
        return Chain(scores.to(transitions.dtype), transitions, layout)


class Chain:
    """The distribution over the tag sequences of a batch."""

    def __init__(self, scores: Tensor, transitions: Tensor, layout: Layout) -> None:
        self.scores, self.transitions, self.layout = scores, transitions, layout

    def _previous(self, tags: Tensor) -> Tensor:
        return tags.roll(1).index_fill_(0, self.layout.first, self.scores.shape[1])

    def _sweep(self, weights: Tensor, links: Tensor) -> Tensor:
        """Run the forward algorithm, and return the message into each token, normalised on its own."""
        order = self.layout.time_major
        message, messages = links[-1:, :-1].expand(self.layout.batch, -1), []
        for here in weights[order.tokens].split(order.sizes):
            messages.append(message[: len(here)])
            belief = messages[-1] * here
            message = belief.div_(belief.sum(1, keepdim=True)) @ links[:-1, :-1]
        return torch.cat(messages)[order.restore]

    @cached_property
    def _messages(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The tokens' potentials, the forward and backward messages, and the transitions' potentials."""
        scores, reversal = self.scores.detach(), self.layout.reversal
        weights = (scores - scores.amax(1, keepdim=True)).clamp_(min=_FLOOR).exp_()
        links = self.transitions.detach().exp()
        with torch.autocast(scores.device.type, enabled=False):
            before, after = self._sweep(weights, links), self._sweep(weights[reversal], links.T)[reversal]
        return weights, before, after, links

    @cached_property
    def marginals(self) -> Tensor:
        """`[tokens, tags]`: the probability of each tag at each token."""
        weights, before, after, _ = self._messages
        joint = before * weights * after
        return joint / joint.sum(1, keepdim=True)

    def conditional_log_probs(self, tags: Tensor) -> Tensor:
        """Return each tag's log-probability given the earlier tags, `[tokens]`. They sum to the path's."""
        weights, _, after, links = self._messages
        choices = links[self._previous(tags), :-1] * weights * after
        return (choices.gather(1, tags[:, None])[:, 0] / choices.sum(1)).log()

    def loss(self, tags: Tensor) -> Tensor:
        """Return the summed negative log-likelihood. Its gradient is expected less observed counts."""
        (weights, before, after, links), layout = self._messages, self.layout
        beliefs = before * weights
        totals = beliefs.sum(1, keepdim=True)
        earlier = (beliefs / totals).roll(1, 0).index_fill_(0, layout.first, 0)
        later = weights * after / (beliefs * after).sum(1, keepdim=True)
        counts = torch.zeros_like(links)
        with torch.autocast(links.device.type, enabled=False):
            counts[:-1, :-1] = earlier.T @ later * links[:-1, :-1]
        counts[-1, :-1], counts[:-1, -1] = (
            self.marginals[rows].sum(0) for rows in (layout.first, layout.last)
        )
        ends = (beliefs / totals * after)[layout.last].sum(1)
        log_partition = totals.log().sum() + ends.log().sum() + self.scores.detach().amax(1).sum()

        finite = self.transitions.masked_fill(self.transitions.isinf(), 0)
        expected = (self.marginals * self.scores).sum() + (counts * finite).sum()
        observed = (
            self.scores.gather(1, tags[:, None]).sum() + self.transitions[self._previous(tags), tags].sum()
        )
        observed = observed + self.transitions[tags[layout.last], -1].sum()
        return log_partition + (expected - expected.detach()) - observed

    @torch.no_grad()
    def best(self) -> Tensor:
        """Return the tags of the likeliest sequences, `[tokens]`, by the Viterbi algorithm."""
        order, inner = self.layout.time_major, self.transitions[:-1, :-1]
        scores = self.scores.clone()
        scores[self.layout.first] += self.transitions[-1, :-1]
        scores[self.layout.last] += self.transitions[:-1, -1]
        totals = list(scores[order.tokens].split(order.sizes))
        for earlier, here in pairwise(totals):
            here += (earlier[: len(here), :, None] + inner).amax(1)
        tags = [order.tokens[:0]]
        for here in reversed(totals):
            here[: len(tags[-1])] += inner.T[tags[-1]]
            tags.append(here.argmax(1))
        return torch.cat(tags[::-1])[order.restore]
