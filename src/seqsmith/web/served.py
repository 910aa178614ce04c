"""A model as the service uses it. Nothing that a request holds reaches it as the name of a file."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from seqsmith.api.inspecting import can_inspect, input_views
from seqsmith.api.inspection.inputs import story_and_question
from seqsmith.core.errors import InputError
from seqsmith.data.frames import parse_frames
from seqsmith.pages.inspection_views import Views
from seqsmith.web.schema import Description, InputKind, Question

_KINDS: dict[str, InputKind] = {"qa": "story", "caption": "picture", "dense-caption": "video"}
_TEXT_TASKS = ("seq2seq", "lm", "tag", "segment", "classify")
_NPY = b"\x93NUMPY"


class Predicts(Protocol):
    """All that the service needs of a model."""

    task: str

    def predict(self, inputs: Any, *, details: bool = False, **options: Any) -> Any: ...


def name_models(folders: Sequence[Path]) -> list[str]:
    """Each folder's own name, numbered where it is taken."""
    names: list[str] = []
    for folder in folders:
        name = own = Path(os.path.abspath(folder)).name or "model"  # noqa: PTH100 - a link keeps its name
        number = 1
        while name in names:
            number += 1
            name = f"{own}-{number}"
        names.append(name)
    return names


class Served:
    def __init__(self, name: str, model: Predicts) -> None:
        if model.task not in (*_TEXT_TASKS, *_KINDS):  # it might take a text for the name of a file
            raise InputError(f"a model of the task {model.task} cannot be served.", name)
        self.name, self._model = name, model
        self._channels = getattr(model, "settings", {}).get("channels") if model.task == "lm" else None
        self.kind: InputKind = "frames" if self._channels else _KINDS.get(model.task, "text")
        self.description = Description(
            name=name, task=model.task, input=self.kind, inspectable=can_inspect(model)
        )

    def read(self, given: str | list[str] | Question, most_characters: int) -> Any:
        """One input of a request, checked and in the form that `predict` takes."""
        if isinstance(given, str) and self.kind in ("picture", "video"):
            return self._content(given)
        if (length := _characters(given)) > most_characters:
            raise InputError(
                f"it has {length:,} characters, over the limit of {most_characters:,} (--max-characters)."
            )
        if isinstance(given, str) and self.kind == "story":
            return story_and_question(given)
        if isinstance(given, str):
            return parse_frames(given, self._channels) if self._channels else given
        if isinstance(given, Question) and self.kind == "story":
            return given.story, given.question
        if isinstance(given, list) and self._model.task == "tag":
            return given
        raise InputError(f"a {self._model.task} model does not take this form. Send a string.")

    def _content(self, encoded: str) -> Any:
        """Bytes, which no model takes for a name; or a video's features, from the bytes of an .npy file."""
        try:
            content = base64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise InputError(f"it is not Base64. Send the {self.kind}'s content, not its name.") from None
        if self.kind != "video" or not content.startswith(_NPY):
            return content
        try:
            return np.load(io.BytesIO(content), allow_pickle=False)
        except Exception:  # a damaged header raises many kinds
            raise InputError(
                "this .npy file is damaged, or holds objects. Send an array of numbers."
            ) from None

    def predict(self, inputs: list[Any], details: bool, options: dict[str, Any]) -> list[Any]:
        if self.kind == "story":
            inputs = [{"story": story, "question": question} for story, question in inputs]
        if self.kind not in ("picture", "video"):
            return self._model.predict(inputs, details=details, **options)
        records = self._model.predict(inputs, details=True, **options)
        for record in records:
            if "error" in record:  # a client wants a refusal, not an empty output
                raise InputError(record["error"])
            record.pop("input", None)  # its place in the batch
        if details:
            return records
        return [
            [own["output"] for own in one["nbest"]] if "nbest" in one else one["output"] for one in records
        ]

    def inspect(self, given: Any) -> Views:
        return input_views(self._model, given)


def _characters(given: str | list[str] | Question) -> int:
    if isinstance(given, Question):
        return _characters(given.story) + len(given.question)
    return len(given if isinstance(given, str) else " ".join(given))
