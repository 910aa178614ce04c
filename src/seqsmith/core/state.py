"""Decoder state and context: trees of tensors that a search can rearrange without knowing the model."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

# A tensor, None, or any nesting of them in tuples, named tuples, lists and dictionaries.
TensorTree = Any


def map_tree(change: Callable[[Tensor], Tensor], tree: TensorTree) -> TensorTree:
    if tree is None:
        return None
    if isinstance(tree, Tensor):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_tree(change, value) for key, value in tree.items()}
    children = [map_tree(change, child) for child in tree]
    return type(tree)(*children) if hasattr(tree, "_fields") else type(tree)(children)


def select_sequences(context: TensorTree, sequences: Tensor) -> TensorTree:
    """Keep these entries of the leading `[batch]` axis."""
    return map_tree(lambda leaf: leaf.index_select(0, sequences), context)


def select_beams(state: TensorTree, sequences: Tensor, beams: Tensor) -> TensorTree:
    """Keep `sequences` (`[batch]`), and for each of them its `beams` (`[batch, beam]`)."""

    def select(leaf: Tensor) -> Tensor:
        rows = (sequences[:, None] * leaf.shape[1] + beams).flatten()
        return leaf.flatten(0, 1).index_select(0, rows).unflatten(0, beams.shape)

    return map_tree(select, state)
