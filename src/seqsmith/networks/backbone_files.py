"""A published model's files, and the network that `transformers` builds from them."""

import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger

_CONFIG, _PREPROCESSING = "config.json", "preprocessor_config.json"
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_TOKENIZER, SENTENCE_ENCODER = "tokenizer.json", "modules.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# These describe a head or a file, or choose code to run, and say nothing about the features.
_IGNORED_KEYS = re.compile(
    r"_.*|id2label|label2id|auto_map|(torch_)?dtype|attn_implementation|transformers_.*"
)

# In building, these would make transformers fetch or run other code.
_TOOL_KEYS = re.compile(r"_.*|transformers_.*|.*_implementation|(fusion|distributed|kernel|per_layer)_config")
_LARGEST_SUM = 2**21  # of a configuration's whole numbers, for some of which transformers makes lists


class Modality(NamedTuple):
    """What a model reads, and the files that say how. A download is complete with the first of them."""

    reads: str
    input_name: str
    example: str
    files: tuple[str, ...]


PICTURES = Modality("pictures", "pixel_values", "facebook/dinov2-small", (_PREPROCESSING,))
TEXT = Modality(
    "text",
    "input_ids",
    "sentence-transformers/all-MiniLM-L6-v2",
    (_TOKENIZER, "tokenizer_config.json", "vocab.*", "merges.txt", "*.model", SENTENCE_ENCODER),
)


def find_folder(name: str, modality: Modality = PICTURES) -> Path:
    """Return a model's own folder, or its copy in the hub's cache, downloading that if needed."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.exists() or not _HUB_NAME.fullmatch(name):
            cause = f"no such folder. Give a model's folder, or a hub name such as {modality.example}."
            raise InputError(cause, name)
        folder = _from_hub(name, modality)
    if not (folder / _CONFIG).is_file():
        raise InputError(f"it has no {_CONFIG}. Give a model in the format of transformers.", name)
    if not _has_safetensors(folder):
        cause = "it has no model.safetensors, and pickled weights are never loaded. Save them as safetensors."
        raise InputError(cause, name)
    return folder


def read_config(folder: Path) -> dict[str, Any]:
    """Return the published configuration: of a model with a text side, such as CLIP, the vision side."""
    config = _read_json(folder / _CONFIG)
    if "text_config" in config and isinstance(config.get("vision_config"), dict):
        config = {"model_type": f"{config.get('model_type')}_vision_model", **config["vision_config"]}
    return {key: value for key, value in config.items() if not _IGNORED_KEYS.fullmatch(key)}


def read_tokenizer(folder: Path, name: str) -> bytes:
    """Return the definition of a text model's tokenizer, for the `tokenizers` library."""
    transformers = require("transformers")
    try:
        if (folder / _TOKENIZER).is_file():
            return (folder / _TOKENIZER).read_bytes()
        if not any(any(folder.glob(pattern)) for pattern in ("vocab.*", "*.model")):
            raise ValueError(f"it has no {_TOKENIZER}")
        with _quietly(transformers):
            settings = _plain_settings(transformers, read_config(folder))
            options = {"config": settings, "local_files_only": True, "trust_remote_code": False}
            return (
                transformers.AutoTokenizer.from_pretrained(folder, **options)
                .backend_tokenizer.to_str()
                .encode()
            )
    except Exception as error:  # as in `build_network`
        cause = f"its tokenizer cannot be read: {first_line(error)}."
        raise InputError(f"{cause} Save the tokenizer beside the model, or choose another.", name) from None


class Preprocessing(NamedTuple):
    """RGB values from 0 to 1 are normalised, and then put in the model's order."""

    mean: list[float]
    std: list[float]
    bgr: bool


def read_preprocessing(folder: Path, config: dict[str, Any]) -> Preprocessing:
    """Return what the model's image processor does to the values of pixels."""
    if (folder / _PREPROCESSING).is_file():
        settings = _read_json(folder / _PREPROCESSING)
    else:
        logger.warning("%s has no %s: using ImageNet's mean and deviation.", folder, _PREPROCESSING)
        settings = {"do_normalize": True}
    # The published MobileViT files have a key that transformers ignores, since it flips for them anyway.
    bgr = settings.get("do_flip_channel_order", str(config.get("model_type")).startswith("mobilevit"))
    try:
        own_mean, own_std = (
            np.broadcast_to(np.array(settings.get(key) or usual, float), 3)
            for key, usual in (("image_mean", _IMAGENET_MEAN), ("image_std", _IMAGENET_STD))
        )
        normalises = settings.get("do_normalize", "image_mean" in settings)
        mean, std = (own_mean, own_std) if normalises else (np.zeros(3), np.ones(3))
        if settings.get("include_top"):  # EfficientNet divides once more
            std = std * own_std
        scale, offset = 255.0, 0
        if settings.get("do_rescale", True):
            scale = round(255 * (settings.get("rescale_factor") or 1 / 255), 9)
            offset = 1 if settings.get("rescale_offset") else 0
        return Preprocessing(((mean + offset) / scale).tolist(), (std / scale).tolist(), bool(bgr))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cannot be read ({first_line(error)}). Copy it again.", folder / _PREPROCESSING
        ) from None


def build_network(
    config: dict[str, Any],
    name: str,
    weights: Path | dict[str, Tensor] | None,
    modality: Modality = PICTURES,
    layers: int | None = None,
    may_lack: Callable[[str], bool] = lambda _: False,
) -> Any:
    """Build the network without its head, with weights from a folder, a state dict, or at random.

    It has only the lowest `layers`, if those are given. Weights that it `may_lack` are zero if it does.
    """
    transformers = require("transformers")
    kind = config.get("model_type")
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING or kind.startswith("timm"):
        cause = f"transformers has no model of type '{kind}', and a model's own code is never run."
        raise InputError(f"{cause} Choose another backbone, or upgrade transformers.", name)
    try:
        # Building draws random numbers, which must not change what a seed gives afterwards.
        with _quietly(transformers), torch.random.fork_rng(devices=[]):
            settings = _plain_settings(transformers, config)
            if hasattr(settings, "mask_ratio"):
                raise ValueError("a masked autoencoder shuffles its patches")
            network_class = transformers.MODEL_MAPPING[type(settings)]
            if network_class.main_input_name != modality.input_name:
                raise ValueError(f"a model of type '{kind}' does not read {modality.reads}")
            if settings.is_encoder_decoder:
                raise ValueError(f"a model of type '{kind}' is no plain encoder")
            if layers is not None:
                settings.num_hidden_layers = min(layers, settings.num_hidden_layers)
            if weights is None:
                return network_class(settings).eval()
            network, report = network_class.from_pretrained(
                weights if isinstance(weights, Path) else None,
                state_dict=None if isinstance(weights, Path) else weights,
                config=settings,
                dtype=torch.float32,
                use_safetensors=True,
                local_files_only=True,
                output_loading_info=True,
            )
    except Exception as error:  # transformers passes on whatever its parsers and models raise
        cause = f"cannot be loaded as a backbone: {first_line(error)}."
        raise InputError(f"{cause} Check its files, or choose another.", name) from None
    # A classifier's checkpoint lacks the pooler, whose output is not used.
    if missing := sorted(
        key for key in report["missing_keys"] if not (key.startswith("pooler.") or may_lack(key))
    ):
        raise InputError(f"{len(missing)} weights are missing, such as {missing[0]}. Copy it again.", name)
    with torch.no_grad():
        for key in report["missing_keys"]:
            network.get_parameter(key).zero_()  # random values would change the digest
    return network.eval()


def _plain_settings(transformers: Any, config: dict[str, Any]) -> Any:
    """Return a configuration with only the keys that describe the network, since the file is untrusted."""
    settings_class = transformers.CONFIG_MAPPING[config["model_type"]]
    if settings_class.sub_configs:  # transformers looks their parts up on the hub, or in timm
        raise ValueError("it is made of other models")
    if config.get("quantization_config"):
        raise ValueError("it is quantised")
    if _sum_of_counts(config) > _LARGEST_SUM:
        raise ValueError("its sizes are far larger than any real model's")
    # Any key becomes an attribute, so one of the base class, such as attribute_map, could change its code.
    return settings_class.from_dict(
        {
            key: value
            for key, value in config.items()
            if key.startswith("rope_")
            or not (_TOOL_KEYS.fullmatch(key) or hasattr(transformers.PreTrainedConfig, key))
        }
    )


def _sum_of_counts(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_sum_of_counts, value.values() if isinstance(value, dict) else value))
    return abs(value) if isinstance(value, int) else 0


def published_weights(network: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights under the names of published checkpoints, which every release can load."""
    # Private, but it is what `save_pretrained` does. The tests compare the names with that method's.
    network._weight_conversions = None  # the names must not depend on how this network was loaded
    return require("transformers.core_model_loading").revert_weight_conversion(network, weights)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def _has_safetensors(folder: Path) -> bool:
    whole, index = (folder / name for name in _WEIGHTS)
    if whole.is_file() or not index.is_file():
        return whole.is_file()
    # In spite of `use_safetensors`, transformers unpickles a shard that has another extension.
    shards = _read_json(index).get("weight_map")
    return isinstance(shards, dict) and all(str(shard).endswith(".safetensors") for shard in shards.values())


def _from_hub(name: str, modality: Modality) -> Path:
    hub, transformers = require("huggingface_hub"), require("transformers")
    try:
        cached = [
            hub.try_to_load_from_cache(name, file) for file in (_CONFIG, modality.files[0], _WEIGHTS[0])
        ]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        logger.info("Fetching the backbone %s.", name)
        with _quietly(transformers):
            wanted = [_CONFIG, *modality.files, *_WEIGHTS, "model-*.safetensors"]
            return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # from the hub's client, its HTTP library or the disk
        cause = f"this is no folder, and it cannot be fetched from the hub ({first_line(error)})."
        raise InputError(
            f"{cause} Check the name and the connection, or give a model's folder.", name
        ) from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot be read ({first_line(error)}). Copy it again.", path) from None


@contextmanager
def _quietly(transformers: Any) -> Iterator[None]:
    """Silence progress bars, and the report on the unused weights of a head."""
    logs = transformers.utils.logging
    loggers = [logs.get_logger("transformers"), logging.getLogger("huggingface_hub")]
    levels, had_bars = [one.level for one in loggers], logs.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logs.disable_progress_bar()
        for one in loggers:
            one.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for one, level in zip(loggers, levels, strict=True):
                one.setLevel(level)
            if had_bars:
                logs.enable_progress_bar()
