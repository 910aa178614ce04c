"""A tokenizer for each side, chosen from the data."""

import math
from concurrent.futures import ThreadPoolExecutor

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.pairs import Pairs
from seqsmith.tasks.seq2seq.examples import first_targets
from seqsmith.text.choice import choose_token_kind, learn_tokenizer, share_words
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings


def choose_sharing(request: SettingsTree, train: Pairs) -> SettingsTree:
    """The request, with a shared vocabulary and copying if targets mostly reuse their sources' words."""
    if "shared_vocabulary" in request.get("model", {}):
        return request
    given = {side: request.get(side, {}) for side in ("source", "target")}
    texts = {"source": train.sources, "target": first_targets(train)}
    shared = (
        given["source"] == given["target"]
        and request["encoder"].get("width") == request["decoder"].get("width")
        and share_words(texts["source"], texts["target"])
        and all((given[side].get("tokens") or choose_token_kind(texts[side])) == "subword" for side in texts)
    )
    return merge({"model": {"shared_vocabulary": shared, "copy_source": shared}}, request)


def learn_tokenizers(request: SettingsTree, train: Pairs, readable: float) -> tuple[Tokenizer, Tokenizer]:
    """The source's and the target's tokenizer, which are one object if the vocabulary is shared.

    `readable` is about how many characters of a side the budget lets the model read.
    """
    texts = {"source": train.sources, "target": first_targets(train)}
    given = {side: request.get(side, {}) for side in texts}
    if request["model"]["shared_vocabulary"]:
        if given["source"] not in ({}, given["target"]):
            raise InputError("a shared vocabulary is set under [target]: leave the [source] settings out.")
        texts = {"target": texts["source"] + texts["target"]}

    def learn(side: str) -> Tokenizer:
        # Only the target's vocabulary costs time, in the output layer.
        most = readable if side == "target" else math.inf
        return learn_tokenizer(
            side, given[side], texts[side], most, request["model"].get("copy_source", False)
        )

    with ThreadPoolExecutor() as pool:  # SentencePiece learns without Python's lock
        tokenizers = list(pool.map(learn, texts))
    return tokenizers[0], tokenizers[-1]


def grow_tokenizers(source: Tokenizer, target: Tokenizer, train: Pairs) -> tuple[Tokenizer, Tokenizer]:
    """The same tokenizers, with the symbols that are new in `train`."""
    if source is target:
        grown = (target.grown(train.sources + first_targets(train)),) * 2
    else:
        grown = (source.grown(train.sources), target.grown(first_targets(train)))
    for side, old, new in zip(("source", "target"), (source, target), grown, strict=True):
        if len(new) > len(old):
            logger.info("The %s vocabulary grows from %s to %s.", side, f"{len(old):,}", f"{len(new):,}")
    return grown[0], grown[1]
