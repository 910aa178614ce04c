"""The inputs on which graphs are traced and checked."""

import torch
from torch import Tensor

from seqsmith.encoders import Encoder

_WIDEST_FIELD = 200


def example_lengths(encoder: Encoder | None = None) -> list[Tensor]:
    """Return the lengths of three batches: a usual one to trace, the smallest, and a larger one.

    The first stays longer than one token even in an encoder that shortens its inputs.
    """
    lost = min((encoder and encoder.receptive_field) or 0, _WIDEST_FIELD)
    return [torch.tensor(lengths) for lengths in ([7 + lost, 2, 5], [1], [3, 1, 29 + lost, 12, 2])]


def random_ids(symbols: int, lengths: Tensor, *shape: int) -> Tensor:
    """Return `[batch, longest, *shape]`, with zeros as padding."""
    ids = torch.randint(symbols, (len(lengths), int(lengths.max()), *shape))
    ids[torch.arange(ids.shape[1]) >= lengths[:, None]] = 0
    return ids
