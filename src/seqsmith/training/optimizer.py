"""One update from accumulated gradients: normalising, clipping, weight decay, and Muon or AdamW."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from seqsmith.training.muon import muon_step
from seqsmith.training.settings import TrainingSettings

_SECOND_BETA = 0.98


class Optimizer:
    """Its whole `state` is a flat mapping of tensors, which safetensors can store.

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
        shrink = 1 - rate * self._settings.weight_decay
        if not wait:
            failed = ~(total + loss).isfinite()
            scale = (clip * count / total).clamp(max=1.0) if clip else 1.0
            self._update(grads, scale / count, torch.where(failed, 1.0, shrink), rate, failed)
        elif math.isfinite((norm := float(total) / count) + float(loss)):
            self._update(grads, (clip / norm if 0 < clip < norm else 1.0) / count, shrink, rate, None)
        return total / count

    def _update(
        self, grads: dict[str, Tensor], scale: Any, shrink: Any, rate: float, failed: Tensor | None
    ) -> None:
        """`scale` multiplies the gradients and `shrink` Muon's weights; each is a number or a tensor."""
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
