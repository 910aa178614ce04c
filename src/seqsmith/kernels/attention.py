"""Multi-head scaled dot-product attention, over packed batches and in decoding steps.

Inside `recording_attention`, attention blocks also record their weights for inspection.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.dispatch import (
    LANES,
    LONGEST_COMPILED,
    use_compiled,
    use_compiled_step,
    worth_compiling_for_decoding,
)
from seqsmith.kernels.fused import single
from seqsmith.kernels.packed import Layout


@dataclass(frozen=True)
class AttentionRecord:
    """The weights from one call of an attention block, on a batch of one sequence."""

    to_self: bool
    _rows: list[Tensor] = field(default_factory=list)

    def add(self, weights: Tensor) -> None:
        """Append weights, `[heads, queries, keys]`. A recurrent loop adds its queries one at a time."""
        self._rows.append(weights.detach().float().cpu())

    @property
    def weights(self) -> Tensor:
        return torch.cat(self._rows, 1)


_RECORDS: ContextVar[list[AttentionRecord] | None] = ContextVar("attention_records", default=None)


@contextmanager
def recording_attention() -> Iterator[list[AttentionRecord]]:
    """Collects the attention of this thread's full passes, in order. Other threads are unaffected."""
    records: list[AttentionRecord] = []
    token = _RECORDS.set(records)
    try:
        yield records
    finally:
        _RECORDS.reset(token)


def is_recording() -> bool:
    return not torch.compiler.is_compiling() and _RECORDS.get() is not None


def open_record(to_self: bool = False) -> AttentionRecord | None:
    """Return a new record for an attention block's weights, or None outside `recording_attention`."""
    if torch.compiler.is_compiling() or (records := _RECORDS.get()) is None:
        return None
    records.append(AttentionRecord(to_self))
    return records[-1]


def packed_attention(
    queries: Tensor, keys_values: Tensor, query_layout: Layout, key_layout: Layout, causal: bool = False
) -> Tensor:
    """Each sequence's queries attend to that sequence's keys.

    `queries` and the result are `[query tokens, heads, head width]`; `keys_values` is
    `[key tokens, 2, heads, head width]`.
    """
    expected = (query_layout.tokens, key_layout.batch, (key_layout.tokens, 2, *queries.shape[1:]))
    if (len(queries), query_layout.batch, keys_values.shape) != expected or (
        causal and key_layout is not query_layout
    ):
        raise ValueError("the queries, keys and values do not match their layouts")
    if record := open_record(to_self=key_layout is query_layout):
        record.add(
            _weights(queries[: query_layout.lengths[0]], keys_values[: key_layout.lengths[0], 0], causal)
        )
    # Inference spends little time here, and starts sooner without the compiled kernels.
    if queries.requires_grad and use_compiled_step(queries) and key_layout.longest <= LONGEST_COMPILED:
        compiled = single.attention(queries, keys_values, query_layout, key_layout, causal)
        if compiled is not None:
            return compiled
    keys, values = key_layout.pad(keys_values).permute(2, 0, 3, 1, 4)  # [batch, heads, length, head width]
    mask = None if causal else key_layout.mask[:, None, None]  # padding lies in every real token's future
    attended = functional.scaled_dot_product_attention(
        query_layout.pad(queries).transpose(1, 2), keys, values, mask, is_causal=causal
    )
    return query_layout.unpad(attended.transpose(1, 2))


def _weights(queries: Tensor, keys: Tensor, causal: bool) -> Tensor:
    """Return the attention weights of one sequence, `[heads, queries, keys]`."""
    scores = torch.einsum("qhw,khw->hqk", queries, keys) * queries.shape[2] ** -0.5
    if causal:
        scores = scores + torch.full_like(scores[0], -torch.inf).triu(1)
    return scores.softmax(-1)


def step_attention(queries: Tensor, keys_values: Tensor, bias: Tensor | None = None) -> Tensor:
    """A few queries for each sequence attend to all of its keys.

    `queries` and the result are `[batch, queries, heads, head width]`; `keys_values` is
    `[batch, length, 2, heads, head width]`; `bias`, `[batch, length]`, is -inf at padding and else 0.
    """
    batch, count, heads, width = queries.shape
    fits = keys_values.shape == (batch, keys_values.shape[1], 2, heads, width) and (
        bias is None or bias.shape == keys_values.shape[:2]
    )
    tensors = (queries, keys_values) if bias is None else (queries, keys_values, bias)
    if use_compiled(*tensors) and fits and width % LANES == 0 and worth_compiling_for_decoding(batch * count):
        from seqsmith.kernels.cpu.decoding import attend

        return attend(queries, keys_values, bias)
    keys, values = keys_values.permute(2, 0, 3, 1, 4)
    mask = None if bias is None else bias[:, None, None]
    return functional.scaled_dot_product_attention(queries.transpose(1, 2), keys, values, mask).transpose(
        1, 2
    )
