"""The peer of a training step on a GPU: `torch.nn.Transformer`, padded, in bfloat16, with fused AdamW."""

import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqsmith.core.symbols import PAD, START
from seqsmith.data.batching import Sequences

WIDTH = 512


class PlainTransformer(nn.Module):
    """Transformer-base, which is what `nn.Transformer` is by default, with a tied output layer."""

    def __init__(self, source_symbols: int, target_symbols: int) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(source_symbols, WIDTH), nn.Embedding(target_symbols, WIDTH)
        for table in (self.source, self.target):
            nn.init.normal_(table.weight, std=WIDTH**-0.5)
        self.layers = nn.Transformer(batch_first=True)
        angles = torch.arange(1024)[:, None] * 10000.0 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        fed, padding = nn.functional.pad(target[:, :-1], (1, 0), value=START), source == PAD
        hidden = self.layers(
            self.source(source) * WIDTH**0.5 + self.positions[: source.shape[1]],
            self.target(fed) * WIDTH**0.5 + self.positions[: fed.shape[1]],
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(fed.shape[1], fed.device),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
            tgt_is_causal=True,
        )
        logits = hidden.flatten(0, 1) @ self.target.weight.T
        return nn.functional.cross_entropy(logits, target.flatten(), ignore_index=PAD, label_smoothing=0.1)


def padded(side: Sequences) -> Tensor:
    rows = np.full((len(side), side.lengths.max()), PAD, np.int64)
    rows[np.arange(rows.shape[1]) < side.lengths[:, None]] = side.ids
    return torch.from_numpy(rows).cuda()


def tokens_per_second(batches: Sequence[Sequence[Sequences]], symbols: Sequence[int]) -> float:
    """Its best: the batches are on the device, and attention avoids cuDNN, which plans each shape."""
    model = PlainTransformer(*(count + -count % 64 for count in symbols)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    on_device = [[padded(side) for side in batch] for batch in batches]

    def seconds() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for source, target in on_device:
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(source, target)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - began

    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        fastest = min(seconds() for _ in range(3))
    return sum(len(target.ids) for _, target in batches) / fastest
