"""Transformers in CTranslate2's format."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ctranslate2 import specs
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import PAD, START, UNKNOWN
from seqsmith.decoders import TransformerDecoder
from seqsmith.encoders import TransformerEncoder
from seqsmith.export.shortlist import Shortlist
from seqsmith.tasks.base import Task
from seqsmith.text.tokenizer import Tokenizer

# By exact class, since a subclass may compute something else.
_SPECS: dict[type, Any] = {
    TransformerEncoder: specs.TransformerEncoderSpec,
    TransformerDecoder: specs.TransformerDecoderSpec,
}
_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "swiglu": specs.Activation.SWISH,
}
_CONTROL_NAMES = ("<blank>", "<s>", "</s>", "<unk>")
_NEVER = -1e4  # the logit of a symbol that the search would not write
_LEAST_VOTE = 0.002  # for a place in the vocabulary map


def check_supported(task: Task, predictor: Any) -> None:
    """Refuse a model that CTranslate2 cannot run, with the reason."""
    if reason := _obstacle(task, predictor):
        raise InputError(f"CTranslate2 cannot run this model: {reason}. Export it as onnx.")


def _obstacle(task: Task, predictor: Any) -> str | None:
    network = predictor.network
    if not network.ctranslate2_stacks:
        return f"it has no head for the task {task}"
    for side in network.ctranslate2_stacks:
        if type(getattr(network, side)) not in _SPECS:
            return (
                f"it takes only Transformers, and the {side} is {getattr(predictor.settings, side)['name']}"
            )
    return network.ctranslate2_obstacle()


def write_model(predictor: Any, folder: Path, int8: bool, shortlist: Shortlist | None) -> None:
    """Write a translator or, for a network without an encoder, a generator."""
    network = predictor.network
    translates = "encoder" in network.ctranslate2_stacks
    tokenizers = (
        (predictor.encoding.source, predictor.encoding.target) if translates else (predictor.tokenizer,)
    )
    control = _control_names(tokenizers)
    vocabularies = [control + tokenizer.pieces for tokenizer in tokenizers]
    positions = predictor.settings.model.max_length + 1 if translates else network.window
    decoder = _stack(network.decoder, positions, with_encoder_attention=translates)
    ends = network if translates else network.symbols
    embedding = network.target_embedding if translates else ends.embedding
    decoder.embeddings.weight = _array(embedding.weight)
    decoder.projection.weight = _array((ends.output_embedding or embedding).weight)
    decoder.projection.bias = _array(ends.prior)
    if translates:
        decoder.projection.bias[[PAD, START, UNKNOWN]] = _NEVER
        encoder = _stack(network.encoder, positions)
        encoder.embeddings[0].weight = _array((network.source_embedding or embedding).weight)
        model = specs.TransformerSpec(encoder, decoder)
        model.register_source_vocabulary(vocabularies[0])
        model.register_target_vocabulary(vocabularies[1])
        model.config.add_source_eos, model.config.decoder_start_token = True, control[START]
    else:
        model = specs.TransformerDecoderModelSpec(decoder)
        model.register_vocabulary(vocabularies[0])
    model.config.bos_token, model.config.eos_token, model.config.unk_token = control[START:]
    model.config.layer_norm_epsilon = network.decoder.layers[0].self_residual.norm.eps
    model.validate()
    model.optimize("int8" if int8 else None)
    model.save(str(folder))
    if shortlist is not None:
        (folder / "vmap.txt").write_bytes(_vocabulary_map(shortlist, *vocabularies).encode())


def _control_names(tokenizers: tuple[Tokenizer, ...]) -> list[str]:
    """The usual names of the control symbols, in more brackets if the text itself has them as words."""
    names, taken = list(_CONTROL_NAMES), {piece for tokenizer in tokenizers for piece in tokenizer.pieces}
    while taken.intersection(names):
        names = [f"<{name}>" if name in taken else name for name in names]
    return names


def _vocabulary_map(shortlist: Shortlist, sources: list[str], targets: list[str]) -> str:
    """The text of `vmap.txt`, which cannot hold the rare pieces with a tab or a line break."""
    if any(" " in piece for piece in targets):
        raise InputError(
            "CTranslate2's shortlist cannot hold a space as a token. Leave it out, or export as onnx."
        )
    rows = [("", shortlist.common)] + [
        (source, candidates[votes >= _LEAST_VOTE])
        for source, candidates, votes in zip(sources, shortlist.candidates, shortlist.votes, strict=True)
    ]
    spelled = [(source, [targets[id_] for id_ in ids if _fits_a_line(targets[id_])]) for source, ids in rows]
    return "".join(f"{source}\t{' '.join(own)}\n" for source, own in spelled if own and _fits_a_line(source))


def _fits_a_line(piece: str) -> bool:
    return not set(piece) & set("\t\r\n")


def _array(*tensors: Tensor) -> NDArray[np.float32]:
    return torch.cat(tensors).detach().cpu().contiguous().numpy()


def _linear(spec: Any, *maps: nn.Linear) -> None:
    spec.weight = _array(*(one.weight for one in maps))
    if maps[0].bias is not None:
        spec.bias = _array(*(one.bias for one in maps))


def _norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _stack(module: Any, positions: int, **options: Any) -> Any:
    first, added = module.layers[0], module.input.added
    heads, activation = first.self_attention.heads, first.feed_forward.activation
    options |= {"activation": _ACTIVATIONS[activation], "ffn_glu": activation == "swiglu"}
    if module.input.rotary is not None:
        options |= {"rotary_dim": 0, "rotary_interleave": False}  # 0 stands for the whole head
    spec = _SPECS[type(module)](len(module.layers), heads, pre_norm=first.self_residual.norm_first, **options)
    if hasattr(spec, "position_encodings"):  # left empty, it would add sinusoids of its own kind
        weight = first.self_attention.query.weight
        places = torch.arange(positions, device=weight.device)
        table = weight.new_zeros(positions, len(weight)) if added is None else added(places)
        spec.position_encodings.encodings = _array(table)
    if first.self_residual.norm_first:
        _norm(spec.layer_norm, module.norm)
    for theirs, ours in zip(spec.layer, module.layers, strict=True):
        _norm(theirs.self_attention.layer_norm, ours.self_residual.norm)
        _linear(theirs.self_attention.linear[0], ours.self_attention.query, ours.self_attention.key_value)
        _linear(theirs.self_attention.linear[1], ours.self_attention.output)
        if hasattr(ours, "memory_attention"):
            _norm(theirs.attention.layer_norm, ours.memory_residual.norm)
            for linear, name in zip(theirs.attention.linear, ("query", "key_value", "output"), strict=True):
                _linear(linear, getattr(ours.memory_attention, name))
        _norm(theirs.ffn.layer_norm, ours.feed_forward_residual.norm)
        _linear(theirs.ffn.linear_0, ours.feed_forward.gate or ours.feed_forward.expand)
        _linear(theirs.ffn.linear_1, ours.feed_forward.contract)
        if activation == "swiglu":
            _linear(theirs.ffn.linear_0_noact, ours.feed_forward.expand)
    return spec
