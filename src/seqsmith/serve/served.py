"""A model as the service uses it. Nothing that a request holds reaches it as the name of a file."""

import base64
import importlib.util
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqsmith.api.facts import language_codes
from seqsmith.api.model import Model, output_of
from seqsmith.core.errors import InputError
from seqsmith.data.options import ReadOptions
from seqsmith.documents import FORMATS, OTHER_EXTENSIONS
from seqsmith.inspection.inspecting import can_inspect, input_views
from seqsmith.pages.views import Views
from seqsmith.serve.messages import without_flags
from seqsmith.serve.schema import Description, Input, Question
from seqsmith.tasks.base import FILE_KINDS

_NPY = b"\x93NUMPY"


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


def tell_languages(models: Mapping[str, Model], given: Iterable[str]) -> None:
    """Each of `given` is `NAME=de,en`, or the codes alone if there is one model."""
    for text in given:
        name, _, codes = text.rpartition("=")
        if (model := models.get(name if name or len(models) > 1 else next(iter(models)))) is None:
            raise InputError(f"write --languages NAME={codes}, with one of these names: {', '.join(models)}.")
        model._facts = model._facts.updated(languages=language_codes(codes, model._task.translates))


def from_base64(encoded: str, what: str) -> bytes:
    try:
        return base64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise InputError(f"it is not Base64. Send the {what}'s content, not its name.") from None


class Served:
    """A model under its name, with the way from a request's inputs to its own."""

    def __init__(self, name: str, model: Model) -> None:
        self.name, self._model, self.kind = name, model, model._task.input_kind
        shown = "text" if self.kind == "words" else self.kind
        self.description = Description(
            name=name,
            task=model.task,
            input=shown,
            inspectable=can_inspect(model) and importlib.util.find_spec("torch") is not None,
            documents=[*FORMATS.names(), *OTHER_EXTENSIONS] if self.translates else [],
        )

    @property
    def translates(self) -> bool:
        return self._model._task.translates

    @property
    def languages(self) -> tuple[str, ...]:
        return self._model.languages

    def familiarity(self, text: str) -> float:
        return self._model._predictor.familiarity(text)

    def read(self, given: Input, most_characters: int) -> Any:
        """One input of a request, checked and in the form that `predict` takes."""
        if isinstance(given, str) and self.kind in FILE_KINDS:
            return self._content(given)
        if (length := _characters(given)) > most_characters:
            raise InputError(f"it has {length:,} characters, over the limit of {most_characters:,}.")
        if isinstance(given, str):
            return self._model._task.from_text(given, self._model._predictor)
        if (
            self.kind == "story"
            and not isinstance(given, list)
            and dict(given).keys() == {"story", "question"}
        ):
            return dict(given)  # with its story in one text, it may be parsed as a table's row
        if isinstance(given, list) and self.kind == "words":
            return given
        task, predictor = self._model._task, self._model._predictor
        if not isinstance(given, list) and self.kind == "text" and predictor.settings.data.table:
            row = task.read_inputs([dict(given)], ReadOptions(), predictor)
            return row.original(task.input_schema.columns[0].role)[0]
        raise InputError(f"a {self._model.task} model does not take this form. Send a string.")

    def _content(self, encoded: str) -> Any:
        """Bytes, which no model takes for a name; or a video's features, from the bytes of an .npy file."""
        content = from_base64(encoded, self.kind)
        if self.kind != "video" or not content.startswith(_NPY):
            return content
        try:
            return np.load(io.BytesIO(content), allow_pickle=False)
        except Exception:  # a damaged header raises many kinds
            raise InputError(
                "this .npy file is damaged, or holds objects. Send an array of numbers."
            ) from None

    def predict(self, inputs: list[Any], details: bool, options: dict[str, Any]) -> list[Any]:
        if self.kind not in FILE_KINDS:
            outputs = self._model.predict(inputs, details=details, **options)
            for record in (record for record in outputs if details and "error" in record):
                record["error"] = without_flags(record["error"])
            return outputs
        records = self._model.predict(inputs, details=True, **options)
        for record in records:
            if "error" in record:  # a client wants a refusal, not an empty output
                raise InputError(record["error"])
            record.pop("input", None)  # its place in the batch
        return records if details else list(map(output_of, records))

    def inspect(self, given: Any) -> Views:
        return input_views(self._model, given)


def _characters(given: object) -> int:
    if isinstance(given, Question | dict):
        return sum(map(_characters, dict(given).values()))
    return len(" ".join(given) if isinstance(given, list) else str(given))
