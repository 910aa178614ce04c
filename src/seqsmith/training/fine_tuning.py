"""Starting from another model's weights, or from pretrained word vectors."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from seqsmith.architectures.assembly import SIDES
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, flatten, merge, portable_name
from seqsmith.data.formats.vectors import read_vectors


def keep_structure(
    structure: SettingsTree,
    request: SettingsTree,
    expanded: SettingsTree,
    retrainable: Collection[str],
    adjustable: Collection[str] = (),
) -> SettingsTree:
    """The request over the `structure` that the weights fit; `expanded` spells out the request's names.

    Of its keys, `retrainable` ones are chosen anew for the new data, and `adjustable` ones may be set.
    """
    kept = {key: value for key, value in flatten(structure) if key.rpartition(".")[2] not in retrainable}
    named = [
        side for side in SIDES if side in structure and ("arch" in request or "name" in request.get(side, {}))
    ]
    asked = merge(request, {side: expanded[side] for side in named})
    for key, value in flatten(asked):
        free = key.partition(".")[0] not in structure or key.rpartition(".")[2] in (*retrainable, *adjustable)
        if not free and kept.get(key) not in (
            value,
            portable_name(value) if isinstance(value, str) else value,
        ):
            raise InputError(
                f"setting '{key}' is {kept.get(key)!r} in the --init model, so it cannot be {value!r}. "
                "Leave it out, or train without --init."
            )
    return merge(kept, asked)


def inherit_rows(
    network: nn.Module, other: nn.Module, anew: tuple[str, ...] = (), near_mean: bool = False
) -> None:
    """Take the weights of a network with smaller tables. Those named in `anew` start over unless they fit.

    With `near_mean`, a table's new rows start near the mean of its old ones, where they disturb little.
    """
    mine = network.state_dict()
    for name, old in other.state_dict().items():
        if old.shape == mine[name].shape:
            mine[name].copy_(old)
        elif not name.startswith(anew):
            mine[name][tuple(map(slice, old.shape))] = old
            if near_mean and old.ndim == 2:
                mine[name][len(old) :].mul_(0.5).add_(old.mean(0))


@torch.no_grad()
def start_from_vectors(
    table: Tensor, words: Mapping[int, str], path: str, encoding: str | None = None
) -> None:
    """Give the rows of `words` their vectors' principal components, at the size that the table has now."""
    wanted = {form for word in words.values() for form in (word, word.lower())}
    known, vectors = read_vectors(path, wanted, 0, encoding)
    places = {word: place for place, word in enumerate(known)}
    found = {row: places.get(word, places.get(word.lower(), -1)) for row, word in words.items()}
    rows = [row for row, place in found.items() if place >= 0]
    if len(rows) < 2:
        cause = f"it has vectors for {len(rows)} of the vocabulary's words."
        raise InputError(f"{cause} Give vectors of the data's language, and tokens that are words.", path)
    chosen = torch.from_numpy(vectors[[found[row] for row in rows]])
    left, sizes, _ = torch.linalg.svd(chosen - chosen.mean(0), full_matrices=False)
    components = (left * sizes)[:, : table.shape[-1]]
    components *= table.std() / components.std().clamp(min=1e-9)
    table[rows, ..., : components.shape[1]] = components.view(len(rows), *[1] * (table.ndim - 2), -1)
    logger.info("Vectors:  found for %s of %s words in the vocabulary", f"{len(rows):,}", f"{len(words):,}")
