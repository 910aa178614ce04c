"""Which function inspects which task, and the conditions under which they all run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from seqsmith.api.model import Model
from seqsmith.inspection import labelling, vision, writing
from seqsmith.kernels.device import using_threads
from seqsmith.networks.tracing import Calls, gradient_views, random_calls
from seqsmith.pages.views import Findings, Views
from seqsmith.tasks import Task
from seqsmith.tasks.captioning.dense.task import DenseCaption
from seqsmith.tasks.captioning.task import Caption
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.lm.frames import FrameModelling
from seqsmith.tasks.lm.ngram import NgramModelling
from seqsmith.tasks.lm.task import TextModelling
from seqsmith.tasks.qa.task import Answering
from seqsmith.tasks.seq2seq.phrase.method import PhraseBased
from seqsmith.tasks.seq2seq.task import Seq2Seq
from seqsmith.tasks.tagging.segment import Segment
from seqsmith.tasks.tagging.task import Tag

# From a model, its task and one input: what was found, and how the stacks were called.
Inspector = Callable[[Model, Any, Any], tuple[Findings, Calls]]

INSPECTORS: dict[type, Inspector] = {
    Seq2Seq: writing.inspect_translation,
    PhraseBased: writing.inspect_phrases,
    TextModelling: writing.inspect_text,
    NgramModelling: writing.inspect_text,
    FrameModelling: writing.inspect_frames,
    Tag: labelling.inspect_tags,
    Segment: labelling.inspect_segments,
    Classify: labelling.inspect_classes,
    Answering: labelling.inspect_answer,
    Caption: vision.inspect_picture,
    DenseCaption: vision.inspect_video,
}


def inspect_input(model: Model, given: Any, gradients: bool = True) -> Findings:
    kinds = type(model._task).__mro__
    inspector = next((INSPECTORS[kind] for kind in kinds if kind in INSPECTORS), _output_alone)
    with _running(model):
        findings, calls = inspector(model, model._task, given)
        if gradients:
            findings.views.update(gradient_views(calls, "this input"))
    return findings


def probe_gradients(model: Model) -> Views:
    if not isinstance(model._task, Task):
        return {}
    with _running(model):
        return gradient_views(random_calls(model.network), "random vectors")


def _output_alone(model: Model, task: Any, given: Any) -> tuple[Findings, Calls]:
    (output,) = model.predict([given])
    return Findings(str(given), output, {}, str(output)), {}


@contextmanager
def _running(model: Model) -> Iterator[None]:
    """Outside inference mode, whose tensors cannot take part in a gradient."""
    with using_threads(model._threads), torch.inference_mode(False), torch.no_grad():
        yield
