"""A running average of the weights, which validates better than the weights themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    """Polynomial-decay averaging: its memory is a fixed `share` of the steps so far, whatever the budget."""

    def __init__(self, network: nn.Module, share: float) -> None:
        self._share = share
        self._weights = {name: weight.detach() for name, weight in network.named_parameters() if share}
        self.state: dict[str, Tensor] = {name: weight.clone() for name, weight in self._weights.items()}

    def update(self, step: int) -> None:
        if self.state:
            blend = 1 / (1 + self._share * (step - 1))
            torch._foreach_lerp_(list(self.state.values()), list(self._weights.values()), blend)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put the average into the network for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, weight in self._weights.items():
            held = weight.clone()
            weight.copy_(self.state[name])
            self.state[name] = held
