"""Which pairs train and which validate, with a word to the user about any that do neither."""

from typing import cast

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import hold_out
from seqsmith.data.pairs import Pairs
from seqsmith.data.stored_pairs import StoredPairs
from seqsmith.tasks.examples import warn_about

_MOST_VALIDATED = 2000


def is_blank(text: str) -> bool:
    return not text.strip()


def one_target_each(pairs: Pairs) -> Pairs:
    """An example for every reference."""
    if isinstance(pairs, StoredPairs):
        return pairs
    spread = pairs.select(index for index, targets in enumerate(pairs.targets) for _ in targets)
    spread.targets[:] = [[target] for targets in pairs.targets for target in targets]
    return spread


def without_blanks(pairs: Pairs) -> Pairs:
    """One target each, and no pair with an empty side, which is usually a fault of alignment."""
    pairs = one_target_each(pairs)
    sources, targets = (
        np.fromiter(map(is_blank, side), bool) for side in (pairs.sources, first_targets(pairs))
    )
    blank = sources | targets
    if blank.all():
        raise InputError(
            "every pair has an empty side. Check that these are the right files and columns.", pairs.origin
        )
    warn_about(pairs, np.flatnonzero(blank).tolist(), "one side is empty, so the pair is not used.")
    return pairs.select(np.flatnonzero(~blank)) if blank.any() else pairs


def split(pairs: Pairs, seed: int) -> tuple[Pairs, Pairs]:
    """Split at random, keeping all pairs with the same source, or of the same conversation, together."""
    whole_conversations = pairs.format == "conversations" and len(set(pairs.lines)) > 1
    return hold_out(pairs, pairs.lines if whole_conversations else pairs.sources, seed, "source", "pairs")


def first_targets(pairs: Pairs) -> list[str]:
    if isinstance(pairs, StoredPairs):
        return cast(list[str], pairs.targets.texts)
    return [targets[0] for targets in pairs.targets]


def validation_sample(pairs: Pairs) -> Pairs:
    """Each source once, with all its targets; and few enough to check often."""
    pairs = pairs.grouped()
    if len(pairs) <= _MOST_VALIDATED:
        return pairs
    logger.info(
        "Validating on a fixed sample of %s of %s sources.", f"{_MOST_VALIDATED:,}", f"{len(pairs):,}"
    )
    return pairs.select(
        np.sort(np.random.default_rng(0).choice(len(pairs), _MOST_VALIDATED, replace=False)).tolist()
    )
