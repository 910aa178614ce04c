"""Which target symbols a source is likely to need, from aligning the tokens of some pairs."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.batching import Sequences
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS, first_targets, without_blanks
from seqsmith.data.reader import read
from seqsmith.generation.encoding import Encoding
from seqsmith.text.splitters import SPACE_MARK

_COMMON, _CANDIDATES = 512, 32
_MOST_PAIRS = 500_000
_ALIGNING = {"method": "ibm1", "symmetrisation": "union"}  # its looser links miss fewer words than exact ones


@dataclass(frozen=True)
class Shortlist:
    common: NDArray[np.int64]  # always allowed; the control symbols come first, under their own ids
    candidates: NDArray[np.int64]  # [source symbols, candidates]: the others that each calls for, best first
    votes: NDArray[np.float32]  # the same shape: how strongly
    head_starts: NDArray[np.float32]  # [target symbols]: frequent ones win ties, and common ones never win


def learn_shortlist(encoding: Encoding, data: Any, reading: ReadOptions, threads: int) -> Shortlist:
    """Align the tokens of the pairs in `data`, and keep each source symbol's likeliest targets."""
    from seqsmith.statistical.alignment import AlignmentSettings, align_corpus  # loads Numba

    if encoding.copying or encoding.writes_trees:
        does = "copies from its source" if encoding.copying else "writes trees"
        raise InputError(f"a model that {does} cannot have a shortlist. Leave it out.")
    symbols = len(encoding.target)
    if symbols <= 2 * _COMMON:
        raise InputError(f"a shortlist gains nothing on only {symbols} target symbols. Leave it out.")
    pairs = without_blanks(read(data, PAIRS, reading))
    if len(pairs) > _MOST_PAIRS:
        logger.info("The shortlist is learned from a sample of %s pairs.", f"{_MOST_PAIRS:,}")
        pairs = pairs.select(np.random.default_rng(0).choice(len(pairs), _MOST_PAIRS, replace=False).tolist())
    source = _without_ends(encoding.source.encode(pairs["source"], approximate=True)[0])
    target = _without_ends(encoding.target.encode(first_targets(pairs))[0])
    counts = np.bincount(target.ids, minlength=symbols)
    if (seen := np.count_nonzero(counts)) < symbols / 4:
        cause = f"these pairs use only {seen:,} of the {symbols:,} target symbols, too few for a shortlist."
        raise InputError(f"{cause} Give the training data.", pairs.origin)
    frequent = CONTROL_SYMBOLS + np.argsort(-counts[CONTROL_SYMBOLS:], kind="stable")
    common = np.concatenate([np.arange(CONTROL_SYMBOLS), frequent])[:_COMMON]
    head_starts = (1e-4 * counts / counts[frequent[0]]).astype(np.float32)
    head_starts[common] = -1

    names = [[str(id_) for id_ in range(len(side))] for side in (encoding.source, encoding.target)]
    links = align_corpus(source, target, names[0], names[1], AlignmentSettings.parse(_ALIGNING), threads)
    owners = np.repeat(np.arange(len(source)), np.diff(links.offsets))
    sources, targets = (
        side.ids[(np.cumsum(side.lengths) - side.lengths)[owners] + places].astype(np.int64)
        for side, places in ((source, links.source), (target, links.target))
    )
    keys, linked = np.unique((sources * symbols + targets)[head_starts[targets] >= 0], return_counts=True)
    sources, targets = np.divmod(keys[order := np.lexsort((-linked, keys // symbols))], symbols)
    ranks = np.arange(len(keys)) - np.searchsorted(sources, sources)
    kept = ranks < _CANDIDATES
    candidates, votes = (
        np.zeros((len(encoding.source), _CANDIDATES), kind) for kind in (np.int64, np.float32)
    )
    candidates[sources[kept], ranks[kept]] = targets[kept]
    votes[sources[kept], ranks[kept]] = (linked[order] / np.bincount(source.ids)[sources])[kept]
    for symbol, alike in _spelled_alike(encoding, np.setdiff1d(np.arange(len(encoding.source)), source.ids)):
        rare = [one for one in alike if head_starts[one] >= 0][:_CANDIDATES]
        candidates[symbol, : len(rare)], votes[symbol, : len(rare)] = rare, 1
    return Shortlist(common, candidates, votes, head_starts)


def _spelled_alike(encoding: Encoding, symbols: NDArray[np.int64]) -> list[tuple[int, list[int]]]:
    """Source symbols that the pairs lack, such as stand-ins for protected spans, are likely to be copied."""
    targets = defaultdict(list)
    for id_, piece in enumerate(encoding.target.pieces, CONTROL_SYMBOLS):
        targets[piece.strip(SPACE_MARK)].append(id_)
    pieces = encoding.source.pieces
    written = symbols[symbols >= CONTROL_SYMBOLS].tolist()
    return [(id_, targets[pieces[id_ - CONTROL_SYMBOLS].strip(SPACE_MARK)]) for id_ in written]


def _without_ends(sequences: Sequences) -> Sequences:
    return Sequences(np.delete(sequences.ids, np.cumsum(sequences.lengths) - 1), sequences.lengths - 1)
