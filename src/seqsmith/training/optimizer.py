"""Updating the weights: Muon and AdamW, the learning-rate schedule, and the running average."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from seqsmith.training.settings import TrainingSettings

# Each row (a, b, c) maps a singular value s to a s + b s^3 + c s^5. Each is the minimax fit to 1 over the
# range that the rows before it leave (Amsel et al. 2025); together they take [0.01, 1] to [0.72, 1.28].
_POLYNOMIALS = ((8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357))

_SECOND_BETA = 0.98

# The cost of updating a weight, where AdamW's is 1.
_MUON_COST, _MUON_COST_PER_ROW = 3, 0.1
_SMALLEST_SHARE = 2**17  # in that unit

OPEN_ENDED_WARMUP_STEPS = 100


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return `[count, rows, columns]` matrices with the same singular vectors and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(1e-20)
    gram = matrices @ matrices.mT
    squared = gram @ gram
    # The 8-norm of the singular values bounds the largest one tightly, which saves two iterations.
    bound = torch.linalg.vector_norm(squared, dim=(1, 2), keepdim=True).clamp_min(1e-20) ** 0.25
    matrices, gram, squared = matrices.div_(bound), gram.div_(bound**2), squared.div_(bound**4)
    # For wide matrices, iterating on the small Gram matrix and applying the product once is cheaper.
    wide = matrices.shape[2] > 1.5 * matrices.shape[1]
    product = None
    for index, (linear, cubic, quintic) in enumerate(_POLYNOMIALS):
        if index:
            factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        else:
            factor = squared.mul_(quintic).add_(gram, alpha=cubic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        if wide:
            product = factor if product is None else factor @ product
        else:
            matrices = factor @ matrices
        if index + 1 < len(_POLYNOMIALS):
            gram = factor @ gram @ factor if wide else matrices @ matrices.mT
    return matrices if product is None else product @ matrices


def muon_step(
    weights: list[Tensor],
    grads: list[Tensor],
    momenta: Tensor,
    rate: float,
    momentum: float,
    failed: Tensor | None = None,
) -> None:
    """Update weights of one shape together, unless `failed` holds. `momenta` is `[count, rows, columns]`."""
    stacked = torch.stack(grads).flatten(2)
    if failed is not None:
        stacked = torch.where(failed, momenta, stacked)
    momenta.lerp_(stacked, 1 - momentum)
    updates = orthogonalize(stacked.lerp_(momenta, momentum))  # Nesterov
    if failed is not None:
        updates = updates.masked_fill(failed, 0.0)
    adam_size = 0.2 * max(updates.shape[1:]) ** 0.5  # gives the update AdamW's usual root mean square
    shaped = [update.reshape(weight.shape) for update, weight in zip(updates, weights, strict=True)]
    torch._foreach_add_(weights, shaped, alpha=-rate * adam_size)


class Optimizer:
    """Muon for hidden matrices and AdamW for the rest, with a flat `state` that safetensors can store.

    It uses PyTorch's functional AdamW, because building a `torch.optim.Optimizer` imports the compiler,
    which takes seconds. A module with a `rate_share` is pretrained: it gets that share of the rate, by AdamW
    without decay.
    """

    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self._settings = settings
        self._weights: dict[str, Tensor] = {
            name: weight for name, weight in network.named_parameters() if weight.requires_grad
        }
        embeddings = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
        pretrained = {
            id(weight): share
            for module in network.modules()
            if isinstance(share := getattr(module, "rate_share", None), float)
            for weight in module.parameters()
        }
        self.state: dict[str, Tensor] = {}
        self._muon_groups: dict[str, list[str]] = defaultdict(list)  # by shape
        self._adam_groups: dict[tuple[float, float], list[str]] = defaultdict(list)  # by rate and decay
        for name, weight in self._weights.items():
            if id(weight) in pretrained:
                self._add_to_adam(name, pretrained[id(weight)], 0.0)
            elif id(weight) in embeddings:
                self._add_to_adam(name, settings.embedding_rate, settings.weight_decay)
            elif weight.ndim < 2:
                self._add_to_adam(name, 1.0, 0.0)
            elif settings.optimizer == "muon":
                self._muon_groups[f"momentum.{'x'.join(map(str, weight.shape))}"].append(name)
            else:
                self._add_to_adam(name, 1.0, settings.weight_decay)
        for key, names in self._muon_groups.items():
            first = self._weights[names[0]]
            self.state[key] = first.new_zeros(len(names), *first.flatten(1).shape)

    def _add_to_adam(self, name: str, rate: float, decay: float) -> None:
        self._adam_groups[rate, decay].append(name)
        weight = self._weights[name]
        self.state[f"mean.{name}"] = torch.zeros_like(weight)
        self.state[f"square.{name}"] = torch.zeros_like(weight)
        self.state[f"steps.{name}"] = torch.zeros((), device=weight.device)

    @torch.no_grad()
    def step(self, rate: float, count: int, loss: Tensor | float = 0.0, wait: bool = True) -> Tensor:
        """Update from gradients summed over `count` things, clear them, and return their norm.

        If the norm or `loss` is not finite, nothing is updated. Without `wait`, the device decides that, and
        the host reads nothing from it.
        """
        grads = {}
        for name, weight in self._weights.items():
            grads[name], weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad, None
        total, clip = nn.utils.get_total_norm(grads.values()), self._settings.clip
        if not wait:
            shrink = 1 - rate * self._settings.weight_decay
            failed = ~(total + loss).isfinite()
            scale = (clip * count / total).clamp(max=1.0) if clip else 1.0
            self._update(grads, scale / count, torch.where(failed, 1.0, shrink), rate, failed)
        elif math.isfinite((norm := float(total) / count) + float(loss)):
            self.apply(grads, norm, count, rate)
        return total / count

    @torch.no_grad()
    def apply(self, grads: dict[str, Tensor], norm: float, count: int, rate: float) -> None:
        """Update from gradients summed over `count` things, given the `norm` of the network's mean one."""
        clip, shrink = self._settings.clip, 1 - rate * self._settings.weight_decay
        self._update(grads, (clip / norm if 0 < clip < norm else 1.0) / count, shrink, rate, None)

    def shares(self, workers: int) -> list[tuple[Self, dict[str, slice]]]:
        """Optimisers that do this one's work between them, costliest first, each with its weights' rows.

        They update the same tensors, except that the later rows of a weight count their own steps.
        """
        weights = self._weights
        costs = {name: float(weight.numel()) for name, weight in weights.items()}
        for key, names in self._muon_groups.items():
            for name in names:
                costs[name] *= _MUON_COST + _MUON_COST_PER_ROW * min(self.state[key].shape[1:])
        most = max(_SMALLEST_SHARE, sum(costs.values()) / workers / 2)
        found: list[dict[str, slice]] = []
        for names in (*self._muon_groups.values(), *self._adam_groups.values()):
            whole = [name for name in names if costs[name] <= most or f"mean.{name}" not in self.state]
            count = min(len(whole), math.ceil(sum(map(costs.__getitem__, whole)) / most))
            found += [dict.fromkeys(whole[run], slice(None)) for run in _even_runs(len(whole), count)]
            for name in (name for name in names if name not in whole):
                found += [
                    {name: run} for run in _even_runs(len(weights[name]), math.ceil(costs[name] / most))
                ]

        def cost(rows: dict[str, slice]) -> float:
            return sum(
                costs[name] * view.numel() / weights[name].numel()
                for name, view in cut(weights, rows).items()
            )

        return [(self._share(rows), rows) for rows in sorted(found, key=cost, reverse=True)]

    def _share(self, rows: dict[str, slice]) -> Self:
        """The optimiser of some rows of weights that are neighbours in one group."""
        share, first = copy.copy(self), next(iter(rows))
        share._weights, share.state = cut(self._weights, rows), {}
        share._muon_groups = {key: list(rows) for key, names in self._muon_groups.items() if first in names}
        share._adam_groups = {key: list(rows) for key, names in self._adam_groups.items() if first in names}
        for key in share._muon_groups:
            share.state[key] = self.state[key].narrow(0, self._muon_groups[key].index(first), len(rows))
        if share._adam_groups:
            for kind in ("mean", "square"):
                share.state |= cut(self.state, {f"{kind}.{name}": run for name, run in rows.items()})
            for name, run in rows.items():
                steps = self.state[f"steps.{name}"]
                share.state[f"steps.{name}"] = steps.clone() if run.start else steps
        return share

    def _update(
        self, grads: dict[str, Tensor], scale: Any, shrink: Any, rate: float, failed: Tensor | None
    ) -> None:
        """Apply an update. `scale` multiplies the gradients, and `shrink` the weights that Muon updates."""
        torch._foreach_mul_(list(grads.values()), scale)
        for key, names in self._muon_groups.items():
            weights, own = [self._weights[name] for name in names], [grads[name] for name in names]
            torch._foreach_mul_(weights, shrink)
            muon_step(weights, own, self.state[key], rate, self._settings.momentum, failed)
        for (multiplier, decay), names in self._adam_groups.items():
            means, squares, steps = (
                [self.state[f"{kind}.{name}"] for name in names] for kind in ("mean", "square", "steps")
            )
            adamw(
                [self._weights[name] for name in names],
                [grads[name].contiguous() for name in names],
                means,
                squares,
                [],
                steps,
                fused=True,
                found_inf=None if failed is None else failed.float(),
                amsgrad=False,
                beta1=self._settings.momentum,
                beta2=_SECOND_BETA,
                lr=rate * multiplier,
                weight_decay=decay,
                eps=1e-9,
                maximize=False,
            )


def _even_runs(length: int, count: int) -> list[slice]:
    count = min(length, count)
    return [slice(length * run // count, length * (run + 1) // count) for run in range(count)]


def cut(tensors: Mapping[str, Tensor], rows: Mapping[str, slice]) -> dict[str, Tensor]:
    """Views of some rows of the tensors that `rows` names."""
    return {name: torch.atleast_1d(tensors[name].detach())[run] for name, run in rows.items()}


def rate_factor(settings: TrainingSettings, step: int, progress: float | None) -> float:
    """Return the share of the peak rate for update `step` (from 1). With no budget, `progress` is None."""
    if progress is None:
        warmed = step / OPEN_ENDED_WARMUP_STEPS if settings.warmup else math.inf
    else:
        warmed = progress / settings.warmup if settings.warmup else math.inf
    if warmed < 1:
        return warmed
    if settings.schedule == "inverse-sqrt":
        return (warmed if settings.warmup else step) ** -0.5
    if settings.schedule == "constant" or progress is None:
        return 1.0
    left = min(1.0, max(0.0, 1 - progress) / settings.decay)
    return left if settings.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2


class WeightAverage:
    """A polynomial-decay average of the weights, which spans about the last `share` of the steps."""

    def __init__(self, network: nn.Module, share: float) -> None:
        self._share = share
        self._weights = {name: weight.detach() for name, weight in network.named_parameters() if share}
        self.state: dict[str, Tensor] = {name: weight.clone() for name, weight in self._weights.items()}

    def update(self, step: int) -> None:
        if self.state:
            blend = 1 / (1 + self._share * (step - 1))
            torch._foreach_lerp_(list(self.state.values()), list(self._weights.values()), blend)

    def share(self, rows: Mapping[str, slice]) -> Self:
        """The average of some rows of the weights, which updates the same tensors."""
        share = copy.copy(self)
        if self.state:
            share._weights, share.state = cut(self._weights, rows), cut(self.state, rows)
        return share

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged weights inside the block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, weight in self._weights.items():
            held = weight.clone()
            weight.copy_(self.state[name])
            self.state[name].copy_(held)
