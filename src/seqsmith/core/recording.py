"""Recording attention weights, which the fused kernels otherwise never hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class AttentionRecord:
    """One use of an attention block, on a batch of one sequence."""

    to_self: bool
    _rows: list[Tensor] = field(default_factory=list)

    def add(self, weights: Tensor) -> None:
        """`[heads, queries, keys]`. A recurrent loop adds its queries one at a time."""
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


def open_record(to_self: bool = False) -> AttentionRecord | None:
    """Where an attention block puts its weights; None unless someone is recording."""
    if torch.compiler.is_compiling() or (records := _RECORDS.get()) is None:
        return None
    records.append(AttentionRecord(to_self))
    return records[-1]
