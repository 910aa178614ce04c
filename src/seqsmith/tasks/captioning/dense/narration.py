"""Detected events in the place of source texts."""

from collections.abc import Mapping, Sequence

from seqsmith.data.pair_types import Pairs
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.captioning.dense.detection import Detection, MaskedWindows
from seqsmith.tasks.captioning.sources import NamedSources
from seqsmith.text.tokenizer import Tokenizer


def as_sources(
    network: MaskedTransformer,
    tokenizer: Tokenizer,
    max_length: int,
    names: Mapping[int, str],
    found: Sequence[list[Detection]],
) -> tuple[NamedSources, Pairs]:
    """A row for each detection of each video, in order. Messages call it by its key in `names`."""
    sources = [
        f"{name}, event {number}"
        for name, own in zip(names.values(), found, strict=True)
        for number in range(1, len(own) + 1)
    ]
    owners = [number for number, own in zip(names, found, strict=True) for _ in own]
    vectors = MaskedWindows(network, [one for own in found for one in own])
    pairs = Pairs(sources, [[] for _ in sources], owners, "the input", "video")
    return NamedSources.of(tokenizer, max_length, vectors, sources), pairs
