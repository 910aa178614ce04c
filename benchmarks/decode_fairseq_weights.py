"""Time our search on fairseq's own trained weights."""

import argparse
import json
import math
import re
import time
from types import SimpleNamespace

import numpy as np
import sentencepiece
import torch

from seqsmith.architectures.assembly import build_stacks
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.io import read_lines
from seqsmith.generation import Hypothesis, SearchSettings
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.search import EnsembleMember, search_batches
from seqsmith.networks.encoder_decoder import EncoderDecoder

WIDTH, POSITIONS = 256, 512
BATCH_SIZES = (64, 128, 256)  # the best counts, as it does for fairseq
_STACK = {"name": "transformer", "width": WIDTH, "layers": 3, "heads": 4, "positions": "learned"}
_THEIR_NAMES = {
    r"self_attention\.": "self_attn.",
    r"memory_attention\.": "encoder_attn.",
    r"\.query\.": ".q_proj.",
    r"\.output\.": ".out_proj.",
    r"self_residual\.norm": "self_attn_layer_norm",
    r"memory_residual\.norm": "encoder_attn_layer_norm",
    r"feed_forward_residual\.norm": "final_layer_norm",
    r"feed_forward\.expand": "fc1",
    r"feed_forward\.contract": "fc2",
    r"coder\.norm": "coder.layer_norm",
}


def their_positions() -> torch.Tensor:
    """fairseq counts from 2, and puts all sines before the cosines."""
    frequencies = torch.exp(-torch.arange(WIDTH // 2) * math.log(10000) / (WIDTH // 2 - 1))
    angles = torch.arange(2, POSITIONS + 2)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)


def load_network(path: str) -> EncoderDecoder:
    theirs = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    table = theirs["encoder.embed_tokens.weight"]
    network = EncoderDecoder(*build_stacks(_STACK, _STACK), None, len(table), tie_output=False)
    for name, weight in network.state_dict().items():
        for ours, other in _THEIR_NAMES.items():
            name = re.sub(ours, other, name)
        if "embedding" in name:
            weight.copy_(table)
        elif "key_value" in name:
            weight.copy_(
                torch.cat([theirs[name.replace("key_value", part)] for part in ("k_proj", "v_proj")])
            )
        elif name != "prior":
            weight.copy_(their_positions() if "table" in name else theirs[name])
    network.target_embedding.weight.data[START] = table[END]  # fairseq's decoder starts with END
    network.arrange_for_decoding()
    return network


def main(weights: str, pieces: str, sources: str) -> None:
    keep_freed_memory()
    network, tokenizer = load_network(weights), sentencepiece.SentencePieceProcessor(model_file=pieces)
    encoded = Sequences.pack(
        [*(piece + 1 if piece else UNKNOWN for piece in ids), END]
        for ids in tokenizer.encode(read_lines(sources))
    )
    settings = SearchSettings(beam=5, max_length_ratio=1.5, max_length_extra=11)
    symbols = range(len(network.target_embedding.weight))  # the ids need no tokenizer
    member = EnsembleMember(network, SimpleNamespace(max_length=POSITIONS, target=symbols))

    def search(ids: Sequences, batch_size: int | None = None) -> list[list[Hypothesis]]:
        unconstrained = Constraints.none(len(ids))
        return search_batches([member], [ids], settings, unconstrained, 1, batch_size)

    search(encoded.take(np.arange(32)))  # loads the kernels
    speed = 0.0
    for batch_size in BATCH_SIZES:
        began = time.perf_counter()
        found = search(encoded, batch_size)
        speed = max(speed, len(found) / (time.perf_counter() - began))
    outputs = [tokenizer.decode([token - 1 for token in best[0].tokens]) for best in found]
    print(json.dumps({"sentences_per_second": speed, "outputs": outputs}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", help="fairseq's weights, as an .npz file")
    parser.add_argument("pieces", help="its SentencePiece model")
    parser.add_argument("sources", help="the lines to translate")
    main(**vars(parser.parse_args()))
