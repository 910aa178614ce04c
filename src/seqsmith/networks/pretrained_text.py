"""A pretrained text encoder from `transformers`, run a few layers at a time on packed windows of pieces."""

import copy
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from seqsmith.core.errors import InputError
from seqsmith.core.settings import portable_name
from seqsmith.data.batching import Indices, Sequences, sorted_batches
from seqsmith.kernels.packed import to_device
from seqsmith.networks import backbone_files
from seqsmith.networks.backbone_files import TEXT
from seqsmith.networks.tokens import Tokens
from seqsmith.text.pieces import PieceSplitter
from seqsmith.text.tokenizer import ReadFile

_DESCRIPTION, _TOKENIZER, _WEIGHTS = "pretrained.json", "pretrained-tokenizer.json", "pretrained.safetensors"
_LONGEST_WINDOW = 256  # pieces; attention slows longer ones, and sentence encoders never saw them
_CPU_PIECES, _GPU_PIECES = 1024, 16384  # padded, in a batch; a CPU's should fit its caches
_RESERVED_POSITIONS = 2  # RoBERTa counts from 2
_LAYER_NUMBER = re.compile(r"(?:^|\.)(\d+)\.")


@dataclass(frozen=True)
class Description:
    name: str
    config: dict[str, Any]
    digest: str  # of the published weights, configuration and tokenizer
    fills_masks: bool  # its top layers serve to guess masked words, and say less about a text


class TextEncoder:
    """The frozen model. It is no part of a network's weights, and is stored once, in half precision."""

    def __init__(self, description: Description, network: Any, tokenizer: bytes) -> None:
        self.description, self.network = description, network.requires_grad_(False)
        config = network.config
        positions = getattr(config, "max_position_embeddings", 0) - _RESERVED_POSITIONS
        self.splitter = PieceSplitter(
            tokenizer, positions if 0 < positions < _LONGEST_WINDOW else _LONGEST_WINDOW
        )
        self.width: int = config.hidden_size
        lists = {
            path: module
            for path, module in network.named_modules()
            if isinstance(module, nn.ModuleList) and len(module) == config.num_hidden_layers
        }
        if not lists:
            raise ValueError("it has no list of layers")
        self._path, layers = next(iter(lists.items()))
        self.layers: list[nn.Module] = list(layers)

    @classmethod
    def from_pretrained(cls, name: str, folder: Path) -> Self:
        """`folder` is what `find_folder` gave for the name."""
        config, tokenizer = backbone_files.read_config(folder), backbone_files.read_tokenizer(folder, name)
        network = backbone_files.build_network(config | {"use_cache": False}, name, folder, TEXT)
        digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode() + tokenizer)
        for weight in network.parameters():  # training must see the weights as they will be stored
            stored = _halved(weight.detach())
            digest.update(stored.numpy().data)
            weight.data = stored.float()
        is_masked = any(str(kind).endswith("MaskedLM") for kind in config.get("architectures") or ())
        fills_masks = is_masked and not (folder / backbone_files.SENTENCE_ENCODER).exists()
        description = Description(portable_name(name), config, digest.hexdigest(), fills_masks)
        try:
            encoder = cls(description, network, tokenizer)
            encoder._check_layers()
        except (ValueError, RuntimeError, TypeError, AttributeError, LookupError) as error:
            cause = f"it cannot be run layer by layer ({backbone_files.first_line(error)})."
            raise InputError(f"{cause} Choose an encoder such as BERT or RoBERTa.", name) from None
        return encoder

    @classmethod
    def from_files(cls, read: ReadFile, frozen: int, tuned: int) -> Self:
        """The `tuned` layers come with arbitrary weights, since the network's own replace them."""
        description = read(_DESCRIPTION, lambda content: Description(**json.loads(content)))
        network = backbone_files.build_network(
            description.config | {"use_cache": False},
            description.name,
            read(_WEIGHTS, safetensors.torch.load),
            TEXT,
            layers=max(1, frozen + tuned),
            may_lack=partial(_is_above, frozen),
        )
        return read(_TOKENIZER, partial(cls, description, network))

    def files(self, frozen: int) -> dict[str, bytes]:
        """What a model folder stores: all but the layers above the `frozen` ones."""
        kept = {name: one for name, one in self.network.state_dict().items() if not _is_above(frozen, name)}
        published = backbone_files.published_weights(self.network, kept)
        return {
            _DESCRIPTION: json.dumps(asdict(self.description), indent=1).encode(),
            _TOKENIZER: self.splitter.definition,
            _WEIGHTS: safetensors.torch.save({name: _halved(one.cpu()) for name, one in published.items()}),
        }

    @property
    def device(self) -> torch.device:
        return self.network.device

    def embed(self, windows: Sequences) -> Tensor:
        """Each piece's vector without context, `[pieces, width]`."""
        vectors = self.network.get_input_embeddings()(self._tokens(windows).ids)
        return nn.functional.pad(vectors, (0, self.width - vectors.shape[1]))  # ELECTRA's are narrower

    def run(
        self, windows: Sequences, layers: Sequence[nn.Module], below: Tensor | None = None
    ) -> list[Tensor]:
        """The output of each of these layers, `[pieces, width]`.

        The first one reads `below`, which is what the layer under it gave, or else the embeddings.
        """
        batches = self.batches(windows.lengths)
        if len(batches) == 1:
            return self._run_padded(windows, layers, below)
        rows = [to_device(windows.rows(batch), self.device) for batch in batches]
        parts = [
            self._run_padded(windows.take(batch), layers, None if below is None else below[own])
            for batch, own in zip(batches, rows, strict=True)
        ]
        order = torch.cat(rows).argsort()
        return [torch.cat(outputs).index_select(0, order) for outputs in zip(*parts, strict=True)]

    def batches(self, lengths: Indices) -> list[Indices]:
        """Of windows with like lengths, since the model pads them."""
        most = _CPU_PIECES if self.device.type == "cpu" else _GPU_PIECES
        return sorted_batches(lengths, most, most)

    def _run_padded(
        self, windows: Sequences, layers: Sequence[nn.Module], below: Tensor | None
    ) -> list[Tensor]:
        """Masks and positions are the work of the model's own forward pass, with only these layers in it."""
        tokens, outputs = self._tokens(windows), list[Tensor]()
        layout = tokens.layout

        def forward(layer: nn.Module, states: Tensor, *rest: Any, **named: Any) -> Any:
            result = layer(states if outputs or below is None else layout.pad(below), *rest, **named)
            outputs.append(layout.unpad(result[0] if isinstance(result, tuple) else result))
            return result

        twins = [copy.copy(layer) for layer in layers]
        for twin, layer in zip(twins, layers, strict=True):
            twin.forward = partial(forward, layer)
        ids = layout.pad(tokens.ids).masked_fill(~layout.mask, self.network.config.pad_token_id or 0)
        network = _with_child(self.network, self._path.split("."), nn.ModuleList(twins))
        network(input_ids=ids, attention_mask=layout.mask.long())
        return outputs

    def _tokens(self, windows: Sequences) -> Tokens:
        return Tokens.from_arrays(windows.ids, windows.lengths, self.device)

    @torch.no_grad()
    def _check_layers(self) -> None:
        """Running the last layer over the others' output must give what running all of them does."""
        if self.splitter.size > len(self.network.get_input_embeddings().weight):
            raise ValueError("its tokenizer has more pieces than it has embeddings")
        windows = self.splitter.in_windows(map(self.splitter.split, (["a", "b"], ["a"]))).windows
        *lower, whole = self.run(windows, self.layers)
        parted = self.run(windows, self.layers[-1:], lower[-1])[0] if lower else whole
        if whole.shape != (len(windows.ids), self.width) or not torch.allclose(whole, parted, atol=1e-3):
            raise ValueError("its layers depend on more than the layer below")


def _with_child(module: nn.Module, path: Sequence[str], child: nn.Module) -> nn.Module:
    """A module that shares all of this one but the child at `path`. Other threads may be running this one."""
    name, *rest = path
    twin = copy.copy(module)
    twin._modules = module._modules | {
        name: _with_child(getattr(module, name), rest, child) if rest else child
    }
    return twin


def _is_above(layers: int, weight_name: str) -> bool:
    number = _LAYER_NUMBER.search(weight_name)
    return number is not None and int(number[1]) >= layers


def _halved(weight: Tensor) -> Tensor:
    """In half precision, if its values fit."""
    fits = weight.is_floating_point() and max(map(abs, weight.aminmax())) < torch.finfo(torch.float16).max
    return (weight.half() if fits else weight).contiguous()
