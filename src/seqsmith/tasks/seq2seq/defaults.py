"""Choosing whatever the user left open, from the data and the budget."""

import math

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, flatten, merge
from seqsmith.data.pairs import Pairs
from seqsmith.data.token_choice import choose_token_kind, share_words, should_decompose
from seqsmith.data.tokenizer import Tokenizer, TokenizerSettings
from seqsmith.models.assembly import SIDES, complete_stack, settings_class, stack_preset
from seqsmith.models.presets import ARCHITECTURES
from seqsmith.tasks.seq2seq import sizing
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings

_MEASURED_PAIRS = 3000
# With --init these stay as they are, since the weights fit nothing else.
_STRUCTURE = ("arch", "source", "target", "model", "encoder", "decoder")
_FREE_WITH_INIT = ("model.dropout", "model.max_length", "encoder.dropout", "decoder.dropout")


def _with_presets(request: SettingsTree, initial: Seq2SeqSettings | None = None) -> SettingsTree:
    """The request, with the settings that its names stand for."""
    if initial is not None:
        kept = flatten(initial.model_dump(include=set(_STRUCTURE), exclude_none=True))
        structure = {key: value for key, value in kept if not key.endswith(".dropout")}
        for key, value in flatten(
            _with_presets({"arch": initial.arch, **request}) if _renames(request) else request
        ):
            fixed = key.split(".")[0] in _STRUCTURE and key not in _FREE_WITH_INIT
            if fixed and structure.get(key) != value:
                raise InputError(
                    f"setting '{key}' is {structure.get(key)!r} in the --init model, and cannot become {value!r}. "
                    "Leave it out, or train without --init."
                )
        return merge(request, structure, {"model.max_length": request.get("model", {}).get("max_length")})
    arch = Seq2SeqSettings.parse(request).arch
    preset = dict(ARCHITECTURES[arch])
    for side in SIDES:
        name = request.get(side, {}).get("name")
        if name is not None and name != preset[side]["name"]:
            preset[side] = stack_preset(side, name)
    return merge({"arch": arch}, preset, request, {f"{side}.name": preset[side]["name"] for side in SIDES})


def _renames(request: SettingsTree) -> bool:
    return all("name" in request.get(side, {}) for side in SIDES)


def check_request(request: SettingsTree, initial: Seq2SeqSettings | None) -> None:
    Seq2SeqSettings.parse(request)
    request = _with_presets(request, initial)
    for side in SIDES:
        # Any width that suits the heads will do here: the real one is chosen later.
        heads = request[side].get("heads")
        width = request.get("model", {}).get(
            "width", 64 * heads if isinstance(heads, int) and heads > 0 else 64
        )
        complete_stack(
            side, _only_known(side, request, sizing.stack_shape(width, request[side])) | request[side]
        )


def _only_known(side: str, request: SettingsTree, chosen: SettingsTree) -> SettingsTree:
    fields = settings_class(side, request[side]["name"]).model_fields  # type: ignore[arg-type]
    return {key: value for key, value in chosen.items() if key in fields}


def _first_targets(pairs: Pairs) -> list[str]:
    return [targets[0] for targets in pairs.targets]


def learn_tokenizers(
    request: SettingsTree, train: Pairs, device: torch.device
) -> tuple[Tokenizer, Tokenizer]:
    """The source's and the target's tokenizer, which are one object if the vocabulary is shared."""
    given = Seq2SeqSettings.parse(request)
    texts = {"source": train.sources, "target": _first_targets(train)}
    kinds = {side: request.get(side, {}).get("tokens") or choose_token_kind(texts[side]) for side in texts}
    if "shared_vocabulary" in request.get("model", {}):
        shared = given.model.shared_vocabulary
        if shared and request.get("source", request.get("target")) != request.get("target"):
            raise InputError("a shared vocabulary is set under [target]: leave the [source] settings out.")
    else:
        alike = kinds["source"] == kinds["target"] == "subword" and request.get("source") == request.get(
            "target"
        )
        widths = {request.get(side, {}).get("width") for side in SIDES}
        shared = alike and len(widths) == 1 and share_words(texts["source"], texts["target"])
    if shared:
        texts = {"target": texts["source"] + texts["target"]}

    tokenizers = {}
    for side, side_texts in texts.items():
        chosen: SettingsTree = {"tokens": kinds[side]}
        if kinds[side] == "character":
            chosen["decompose"] = should_decompose(side_texts)
        elif kinds[side] == "subword":
            characters = sum(map(len, side_texts))
            chosen["vocabulary"] = sizing.subwords(characters, side, given.training, device)
        settings = TokenizerSettings.parse(chosen | request.get(side, {}), side)
        tokenizers[side] = Tokenizer.learn(side_texts, settings)
    return tokenizers.get("source", tokenizers["target"]), tokenizers["target"]


def grow_tokenizers(source: Tokenizer, target: Tokenizer, train: Pairs) -> tuple[Tokenizer, Tokenizer]:
    if source is target:
        shared = target.grown(train.sources + _first_targets(train))
        return shared, shared
    return source.grown(train.sources), target.grown(_first_targets(train))


def choose_settings(
    request: SettingsTree,
    train: Pairs,
    source: Tokenizer,
    target: Tokenizer,
    device: torch.device,
    initial: Seq2SeqSettings | None = None,
) -> Seq2SeqSettings:
    """Complete settings: the request, over what its presets say, over what the data and budget suggest."""
    request = _with_presets(request, initial)
    measured = train.select(range(0, len(train), math.ceil(len(train) / _MEASURED_PAIRS)))
    source_lengths = source.encode(measured.sources)[0].lengths
    target_lengths = target.encode(_first_targets(measured))[0].lengths
    corpus = sizing.Corpus(len(train), source_lengths, target_lengths, len(target))
    chosen = sizing.recipe(
        corpus, Seq2SeqSettings.parse(request), request, device, fine_tuning=initial is not None
    )
    for side in SIDES:
        chosen[side] = _only_known(side, request, chosen[side])
    ratio = float(np.quantile(target_lengths / source_lengths, 0.995))
    chosen |= {
        "metric": _metric(target, _first_targets(measured)),
        "search": {"max_length_ratio": math.ceil(12.5 * ratio) / 10},
    }
    tokenizers = {"source": source.settings.model_dump(), "target": target.settings.model_dump()}
    tree = merge(chosen, request, tokenizers, {"model.shared_vocabulary": source is target})
    tree |= {side: complete_stack(side, tree[side]) for side in SIDES}
    if source is target and tree["encoder"]["width"] != tree["decoder"]["width"]:
        raise InputError("a shared vocabulary needs the same encoder.width and decoder.width.")
    return Seq2SeqSettings.parse(tree)


def _metric(target: Tokenizer, texts: list[str]) -> str:
    """BLEU needs sentences with spaces in them; strings of symbols are judged symbol by symbol."""
    if target.settings.tokens == "word" and len(target) <= 2000:
        return "token_error_rate"
    return "bleu" if sum(text.count(" ") for text in texts) >= 4 * len(texts) else "chrf"
