"""Starting a table of embeddings from pretrained word vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from seqsmith.core.notices import logger
from seqsmith.data.vectors import read_vectors


@torch.no_grad()
def start_from_vectors(table: Tensor, words: Mapping[int, str], path: str) -> None:
    """Give the rows of `words` their vectors' principal components, at the size that the table has now."""
    known, vectors = read_vectors(path, {form for word in words.values() for form in (word, word.lower())}, 0)
    places = {word: place for place, word in enumerate(known)}
    found = {row: places.get(word, places.get(word.lower(), -1)) for row, word in words.items()}
    rows = [row for row, place in found.items() if place >= 0]
    if len(rows) < 2:
        logger.warning("%s has vectors for %d of the vocabulary's words, so it is not used.", path, len(rows))
        return
    chosen = torch.from_numpy(vectors[[found[row] for row in rows]])
    left, sizes, _ = torch.linalg.svd(chosen - chosen.mean(0), full_matrices=False)
    components = (left * sizes)[:, : table.shape[-1]]
    components *= table.std() / components.std().clamp(min=1e-9)
    table[rows, ..., : components.shape[1]] = components.view(len(rows), *[1] * (table.ndim - 2), -1)
    logger.info("Vectors:  found for %s of %s words in the vocabulary", f"{len(rows):,}", f"{len(words):,}")
