"""A linear classifier over sparse features, fitted as one support vector machine for each class."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.data.ngrams import SparseRows

_MOST_PASSES, _TOLERANCE = 30, 0.05


class SparseLinear(nn.Module):
    """Its weights are no parameters: `fit` sets them, and gradient descent leaves them alone."""

    weight: Tensor  # [features, classes]
    bias: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(features, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, rows: SparseRows) -> Tensor:
        """`[rows, classes]`: the margins."""
        offsets, columns, values = (torch.from_numpy(part).to(self.weight.device) for part in rows)
        sums = functional.embedding_bag(
            columns, self.weight, offsets[:-1], mode="sum", per_sample_weights=values
        )
        return sums + self.bias

    def fit(self, rows: SparseRows, belongs: NDArray[np.bool_], costs: NDArray[np.floating]) -> None:
        """Minimise `|change of the weights|² / 2 + sum(costs * max(0, 1 - sign * margin)²)`.

        `belongs`, which gives the signs, and `costs` are `[rows, classes]`.
        """
        from seqsmith.core.kernels.cpu.svm import descend

        signs, costs = np.where(belongs, 1, -1).astype(np.int8), np.ascontiguousarray(costs, np.float32)
        weights, duals = (
            torch.cat([self.weight, self.bias[None]]).cpu().numpy(),
            np.zeros(signs.shape, np.float32),
        )
        random = np.random.default_rng(0)
        for _ in range(_MOST_PASSES):
            if (
                descend(tuple(rows), signs, costs, random.permutation(len(signs)), duals, weights)
                < _TOLERANCE
            ):
                break
        self.weight.copy_(torch.from_numpy(weights[:-1]))
        self.bias.copy_(torch.from_numpy(weights[-1]))
