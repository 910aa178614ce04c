"""Choosing a translator by the languages that a client names."""

import locale
import re
from collections.abc import Iterable
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.serve.served import Served

AUTO = "auto"
_UNDETERMINED = "und"  # ISO 639's code for it


class Translators:
    """Of several for one pair of languages, the first answers. A lone one without languages answers any."""

    def __init__(self, models: Iterable[Served]) -> None:
        translators = [model for model in models if model.translates]
        self._told = [model for model in translators if len(model.languages) == 2]
        self._for_any_pair = translators if len(translators) == 1 and not self._told else []
        self._has_any = bool(translators)

    def targets(self) -> dict[str, list[str]]:
        """For each language, those into which it is translated."""
        if self._for_any_pair:  # clients offer only what is listed
            found = (re.match("[a-z]{2}(?=_)", name) for name in locale.locale_alias.values())
            codes = sorted({one[0] for one in found if one})
            return dict.fromkeys(codes, codes)
        pairs = dict.fromkeys(model.languages for model in self._told)
        return {
            code: [target for source, target in pairs if source == code] for pair in pairs for code in pair
        }

    def between(self, source: str, target: str) -> list[Served]:
        """Those that can answer, the closest codes first. With AUTO as the source, there may be a choice."""
        found = [
            model
            for model in self._told
            if _covers(model.languages[1], target) and (source == AUTO or _covers(model.languages[0], source))
        ]
        asked = (_plain(source), _plain(target))
        found.sort(key=lambda model: sum(map(str.__ne__, map(_plain, model.languages), asked)))
        if pairs := dict.fromkeys(" to ".join(model.languages) for model in self._told if not found):
            raise InputError(f"{source} to {target} is not supported. This server has {', '.join(pairs)}.")
        return (found if source == AUTO else found[:1]) or self.all()

    def all(self) -> list[Served]:
        if not self._has_any:
            raise InputError("this server has no model that translates.")
        if not (self._told or self._for_any_pair):
            raise InputError("this server has several translators, and was not told their languages.")
        return self._told or self._for_any_pair


def likeliest_first(models: list[Served], text: str) -> list[Served]:
    """By how much of the text each one knows."""
    return sorted(models, key=lambda model: -model.familiarity(text)) if models[1:] else models


def detection(model: Served, text: str) -> dict[str, Any]:
    """The model's source language. The confidence is the percentage of the text that the model knows."""
    if not model.languages:
        return {"confidence": 0.0, "language": _UNDETERMINED}
    return {"confidence": round(100 * model.familiarity(text), 1), "language": model.languages[0]}


def _plain(code: str) -> str:
    return code.lower().replace("_", "-")


def _covers(code: str, other: str) -> bool:
    """`pt` and `pt-BR` stand for each other, but `zh-Hans` and `zh-Hant` do not."""
    shorter, longer = sorted((f"{_plain(code)}-", f"{_plain(other)}-"), key=len)
    return longer.startswith(shorter)
