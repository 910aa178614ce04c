"""Looking inside a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqsmith.api.loading import ALIGNER
from seqsmith.api.model import Model, load
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.settings import suggest
from seqsmith.inspection.page import inspection_page
from seqsmith.pages.document import notebook_frame
from seqsmith.pages.figures import draw
from seqsmith.pages.views import Findings, Views
from seqsmith.storage.folder import ModelFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from seqsmith.api.aligning import Aligner


class Inspection:
    """What `seqsmith.inspect` found. A notebook shows it as a page.

    `output` is the model's output, or None without an input. `data` holds each view by name, as plain lists
    and arrays.
    """

    def __init__(self, name: str, about_model: Views, findings: Findings | None) -> None:
        self._name, self._about_model, self._findings = name, about_model, findings
        self._views = (findings.views if findings else {}) | about_model
        self.output = findings.output if findings else None
        self.data = {name: view.data() for name, view in self._views.items()}

    def figure(self, name: str) -> "Figure":
        """A Matplotlib figure of any view in `data` but a table."""
        drawable = [known for known, view in self._views.items() if view.kind != "table"]
        if name not in drawable:
            raise InputError(
                f"there is no figure '{name}'. {suggest(name, drawable) if drawable else ''}".strip()
            )
        return draw(self._views[name])

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one HTML file that needs no other, and no network."""
        OutputFile(path, overwrite=overwrite).write([self._html().encode(errors="replace")])

    def _html(self) -> str:
        return inspection_page(self._name, self._about_model, self._findings)

    def _repr_html_(self) -> str:
        return notebook_frame(self._html(), "Inspection")

    def __repr__(self) -> str:
        return f"<seqsmith.Inspection of {self._name}: {', '.join(self.data)}>"


def inspect(model: "Model | Aligner | str | os.PathLike[str]", input: Any = None) -> Inspection:
    """The summary of a model or an aligner, loaded or as a folder, and what it makes of one input.

    The input is one item of what `predict` takes. A seq2seq model also takes a pair of source and target.
    """
    from seqsmith.api.aligning import Aligner

    name = Path(model).resolve().name if isinstance(model, str | os.PathLike) else None
    opened = open_model(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(opened, Aligner):
        from seqsmith.inspection.aligners import describe_aligner, inspect_links

        links = None if input is None else inspect_links(opened, input)
        return Inspection(name or "aligner", describe_aligner(opened), links)
    if not can_inspect(opened):
        raise InputError(
            f"cannot inspect {opened!r}. Give one model as trained, an aligner, or the folder of either."
        )
    from seqsmith.inspection.gradients import gradient_views, random_calls
    from seqsmith.inspection.summary import describe_model

    name = opened.folder.resolve().name if opened.folder else f"{opened.task} model"
    about_model, findings = describe_model(opened), None
    with _running(opened):
        if input is not None:
            findings, calls = opened._task.views(opened._predictor, input)
            findings.views.update(gradient_views(calls, "this input"))
        elif (predictor := opened._predictor.neural_part()).has_module:
            about_model |= gradient_views(random_calls(predictor.network), "random vectors")
    return Inspection(name, about_model, findings)


def open_model(
    folder: str | os.PathLike[str], device: str | None = None, threads: int | None = None
) -> "Model | Aligner":
    """The model or the aligner in a folder."""
    if ModelFolder(folder).manifest().get("task") == ALIGNER:
        from seqsmith.api.aligning import load_aligner

        return load_aligner(folder, threads=threads)
    return load(folder, device=device, threads=threads)


def can_inspect(model: object) -> bool:
    """Whether this is one model as it was trained: not an ensemble, and not exported."""
    return (
        isinstance(model, Model) and len(model._predictor.members) == 1 and not model._predictor.is_exported
    )


def input_views(model: Model, input: Any) -> Views:
    """The views of one input, without the gradients, which are slow to find."""
    with _running(model):
        return model._task.views(model._predictor, input)[0].views


@contextmanager
def _running(model: Model) -> Iterator[None]:
    """Run on the model's threads and outside inference mode, whose tensors cannot take part in a gradient."""
    import torch

    with model._using_threads(), torch.inference_mode(False), torch.no_grad():
        yield
