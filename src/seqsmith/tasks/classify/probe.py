"""Logistic regression on a pretrained encoder's vector of each text, which is hard to beat on little data."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from seqsmith.text.lexicon import EncodedWords

Floats = NDArray[np.float32]
_COST = 10.0  # of the summed loss, beside half the squared weights
_MAXIMUM_SHARE = 0.6  # the length of the max-pooled part of a vector, beside the mean's 1
_MOST_ITERATIONS = 100
_NAME_BREAK = re.compile(r"[_./:|-]+|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Probe:
    centre: Floats  # [2, width]: of the training texts' vectors
    weight: Floats  # [2 * width, labels]
    bias: Floats

    @classmethod
    def untrained(cls, vectors: Floats, labels: int) -> Self:
        """For texts with vectors like these, which `text_vectors` gives."""
        return cls(
            vectors.mean(0), np.zeros((vectors[0].size, labels), np.float32), np.zeros(labels, np.float32)
        )

    def _inputs(self, vectors: Floats) -> Floats:
        centred = vectors - self.centre
        centred /= np.linalg.norm(centred, axis=2, keepdims=True).clip(1e-6)
        centred[:, 1] *= _MAXIMUM_SHARE
        return centred.reshape(len(vectors), -1)

    def scores(self, vectors: Floats) -> Floats:
        """`[texts, labels]`."""
        return self._inputs(vectors) @ self.weight + self.bias

    def fitted(self, vectors: Floats, belongs: NDArray[np.bool_], weights: Floats, multiple: bool) -> Self:
        """By L-BFGS from these weights. `belongs` and the loss's `weights` are `[texts, labels]`."""
        import torch
        from torch.nn import functional

        inputs, wanted, costs = (
            torch.tensor(part).float() for part in (self._inputs(vectors), belongs, weights)
        )
        weight, bias = (torch.tensor(part, requires_grad=True) for part in (self.weight, self.bias))
        # The inputs' channels are small, so the bias would otherwise need far smaller steps than the weights.
        bias_scale = inputs.std(correction=0).clamp(min=1e-3)
        bias.data /= bias_scale
        optimizer = torch.optim.LBFGS(
            [weight, bias],
            max_iter=_MOST_ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
            tolerance_change=1e-6,
        )

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            scores = torch.addmm(bias * bias_scale, inputs, weight)
            if multiple:
                total = functional.binary_cross_entropy_with_logits(scores, wanted, costs, reduction="sum")
            else:
                total = -(scores.log_softmax(1) * wanted * costs).sum()
            total = (total + weight.square().sum() / (2 * _COST)) / len(inputs)
            total.backward()
            return total

        optimizer.step(loss)
        return replace(self, weight=weight.detach().numpy(), bias=(bias.detach() * bias_scale).numpy())

    def dump(self) -> bytes:
        return safetensors.numpy.save(asdict(self))

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**safetensors.numpy.load(content))


def text_vectors(words: EncodedWords) -> Floats:
    """`[texts, 2, width]`: the mean and the maximum over each text's pieces."""
    assert words.reading is not None
    return words.reading.text_vectors(words.lengths)


def label_texts(names: Sequence[str]) -> list[str]:
    """`card arrival` for `card_arrival`: each is one more example. There are none unless all are words."""
    texts = [" ".join(_NAME_BREAK.sub(" ", name).lower().split()) for name in names]
    letters = {"".join(filter(str.isalpha, text)) for text in texts}
    are_words = len(letters) == len(names) and all(len(one) > 2 or not one.isascii() for one in letters)
    return texts if are_words else []
