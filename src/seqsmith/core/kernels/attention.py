"""Multi-head scaled dot-product attention over packed batches."""

from torch import Tensor
from torch.nn import functional

from seqsmith.core.packed import Layout


def packed_attention(
    queries: Tensor, keys_values: Tensor, query_layout: Layout, key_layout: Layout, causal: bool = False
) -> Tensor:
    """Each sequence's queries attend to that sequence's keys.

    `queries` and the result are `[query tokens, heads, head width]`; `keys_values` is
    `[key tokens, 2, heads, head width]`.
    """
    keys, values = key_layout.pad(keys_values).permute(2, 0, 3, 1, 4)  # [batch, heads, length, head width]
    mask = None if causal else key_layout.mask[:, None, None]  # padding lies in every real token's future
    attended = functional.scaled_dot_product_attention(
        query_layout.pad(queries).transpose(1, 2), keys, values, mask, is_causal=causal
    )
    return query_layout.unpad(attended.transpose(1, 2))
