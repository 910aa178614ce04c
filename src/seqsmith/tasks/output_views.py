"""Inspecting the output of an encoder-decoder, whether it reads texts or pictures."""

from typing import Any

import numpy as np

from seqsmith.core.symbols import END
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.generation import SearchSettings
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.search import EnsembleMember, search_batches
from seqsmith.networks.tracing import Calls, trace
from seqsmith.pages.views import Choices
from seqsmith.tasks.views import refuse_long, token_choices

_ONLY = np.zeros(1, np.int64)


def follow_output(
    member: EnsembleMember, sources: Any, pairs: Dataset, search: SearchSettings | None
) -> tuple[Choices, Calls]:
    """The choices at each token of the one target in `pairs`, and the calls of the network's stacks.

    `sources` holds its encoded source. `search` is how the model found the target; None if it was given.
    """
    network: Any = member.network
    encoding = member.encoding
    ids = encoding.targets(pairs).ids.tolist()
    if search is not None:  # it may have spelled the text with other tokens than the tokenizer does
        constraints = Constraints.none(1).with_grammar(encoding.target, pairs)
        (found,) = search_batches([member], [sources], search, constraints)
        if found and encoding.text(found[0].tokens, pairs["source"][0]) == pairs["targets"][0][0]:
            ids = [*found[0].tokens, END]
    refuse_long(len(ids) - 1, "the output")
    stepper = network.stepper(sources, _ONLY, len(encoding.target))
    choices = token_choices(stepper, encoding.target, ids, "Output tokens" if search else "The given target")
    batches = (network.batch_of(side, _ONLY) for side in (sources, Sequences.pack([ids])))
    return choices, trace(network, *batches)[1]
