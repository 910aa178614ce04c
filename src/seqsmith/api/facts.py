"""What a folder records for the people who get it: its languages, data, scores and base model."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.base import Task

CARD = "card"  # their key in the manifest; None until training has finished
_LANGUAGE = r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8})*$"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class Data(BaseModel):
    examples: int | None = None  # releases before the model card did not count them
    hash: str

    @classmethod
    def of(cls, task: Task, data: Dataset) -> Self:
        return cls(examples=len(data), hash=task.digest(data))


class TestScore(BaseModel):
    value: FiniteFloat
    signature: str
    baseline: FiniteFloat | None = None


class Base(BaseModel):
    """The pretrained model that a network started from."""

    name: str
    is_on_hub: bool

    @classmethod
    def named(cls, name: str) -> Self:
        """Of a folder, only the last part of its path is kept."""
        is_on_hub = bool(_HUB_NAME.fullmatch(name)) and not Path(name).is_dir()
        return cls(name=name if is_on_hub else PureWindowsPath(name).name, is_on_hub=is_on_hub)


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True)

    languages: tuple[Annotated[str, Field(pattern=_LANGUAGE)], ...] = ()
    data: dict[Literal["training", "validation", "test"], Data] = {}
    validation: dict[str, FiniteFloat] = {}
    test: dict[str, TestScore] = {}
    seen_share: FiniteFloat | None = None  # of the test examples, in percent
    base: Base | None = None
    inherits: bool = False  # whether it started from another model, or had a teacher

    @classmethod
    def stored(cls, content: bytes | None) -> Self:
        """Those in a manifest. No model needs them to run, so damaged ones count as none."""
        with suppress(ValueError, TypeError, AttributeError):
            manifest = json.loads(content or "{}")
            if manifest.get(CARD) is not None:
                return cls.model_validate(manifest[CARD])
            hashes = {"training": manifest.get("train_digest") or manifest.get("data")}
            data = {part: {"hash": digest} for part, digest in hashes.items() if digest}
            validation = _finite(manifest.get("validation") or {})
            inherits = bool(manifest.get("init_digest") or manifest.get("teacher_digest"))
            return cls.model_validate({"data": data, "validation": validation, "inherits": inherits})
        return cls()

    def updated(self, **changes: Any) -> Self:
        return self.model_validate(dict(self) | changes)

    def with_test(self, data: Data, scores: Mapping[str, Any]) -> Self:
        """`scores` are what `Model.evaluate` gave for the data, and perhaps a baseline's."""
        values, baseline = _finite(scores), _finite(scores.get("baseline", {}))
        test = {
            name: TestScore(value=values[name], signature=signature, baseline=baseline.get(name))
            for name, signature in scores["signatures"].items()
            if name in values
        }
        return self.updated(data=self.data | {"test": data}, test=test, seen_share=scores.get("seen_share"))

    def without_scores(self) -> Self:
        """For a model that is not the one that was measured."""
        data = {part: own for part, own in self.data.items() if part != "test"}
        return self.updated(data=data, validation={}, test={}, seen_share=None)


def _finite(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: one for name, one in scores.items() if isinstance(one, int | float) and math.isfinite(one)}


def language_codes(given: str | Sequence[str], is_pair: bool) -> tuple[str, ...]:
    """The codes in a list or in a text such as `de,en`. A translator has a pair: source, then target."""
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    parts = (str(code).strip().replace("_", "-").partition("-") for code in listed)
    codes = tuple(language.lower() + dash + rest for language, dash, rest in parts)
    if not all(re.fullmatch(_LANGUAGE, code) for code in codes) or (is_pair and len(codes) != 2):
        wanted = "the source's code and the target's, as in de,en" if is_pair else "codes such as en or pt-BR"
        raise InputError(f"--languages takes {wanted} (given {given!r})")
    return codes
