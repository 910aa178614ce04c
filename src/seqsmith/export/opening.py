"""Opening an exported model: each task's own settings, files and predictor, around an exported network.

Only the chosen task's modules are imported, since the time to the first output counts.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.threads import choose_threads
from seqsmith.runtime.onnx import generators as writers
from seqsmith.runtime.onnx import labellers
from seqsmith.runtime.onnx.format import VERSION
from seqsmith.storage.folder import MANIFEST, ModelFolder
from seqsmith.tasks.base import UsableTask
from seqsmith.tasks.lm.members import NeuralText
from seqsmith.tasks.predictor import Predictor
from seqsmith.text.tokenizer import Tokenizer


class ExportedTask(UsableTask):
    """It has the attributes that its task's predictor reads. `facts` is the manifest's entry `export`."""

    network: Any

    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        self._folder = folder

    def files(self) -> dict[str, bytes]:
        listed = self._folder.manifest()["files"]
        return {
            path.name: path.read_bytes()
            for path in sorted(self._folder.path.iterdir())
            if path.name in listed
        }

    def export(self, format: str, path: Path) -> None:
        raise InputError(
            "this model is exported already. Export the one that was trained.", self._folder.path
        )


class _Seq2Seq(ExportedTask):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.generation.encoding import Encoding, read_tokenizers
        from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings

        super().__init__(folder, facts, threads)
        self.settings = Seq2SeqSettings.parse(folder.settings())
        model, (source, target) = self.settings.model, read_tokenizers(self.settings, folder.read)
        self.encoding = Encoding(source, target, model.max_length, model.copy_source)
        self.network = writers.ExportedTranslator(folder, threads, len(target), bool(facts["shortlist"]))

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor

        return Seq2SeqPredictor.of_tasks(tasks, weights)


class _Text(NeuralText, ExportedTask):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.lm.settings import TextModellingSettings

        super().__init__(folder, facts, threads)
        self.settings = TextModellingSettings.parse(folder.settings())
        self.tokenizer = Tokenizer.from_files("text", folder.read, self.settings.text)
        self.stream, self.network = self.settings.mode == "stream", _language(folder, threads, self.settings)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.lm.predictor import TextPredictor

        return TextPredictor(tasks, weights)


class _Frames(ExportedTask):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.lm.settings import FrameModellingSettings

        super().__init__(folder, facts, threads)
        self.settings = FrameModellingSettings.parse(folder.settings())
        self.network = _language(folder, threads, self.settings)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.lm.frame_predictor import FramePredictor

        return FramePredictor.of_tasks(tasks, weights)


def _language(folder: ModelFolder, threads: int, settings: Any) -> writers.ExportedLanguageModel:
    recurrent = settings.decoder["name"] == "recurrent"
    return writers.ExportedLanguageModel(folder, threads, settings.model.window, recurrent)


class _Words(ExportedTask):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.words.settings import LABELS, LEXICON
        from seqsmith.text.lexicon import Lexicon

        super().__init__(folder, facts, threads)
        self.lexicon, self.labels = folder.read(LEXICON, Lexicon.from_json), folder.read(LABELS, json.loads)


class _Tag(_Words):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.tagging.settings import TagSettings
        from seqsmith.tasks.tagging.tagset import TagSet

        super().__init__(folder, facts, threads)
        self.settings, self.tags = TagSettings.parse(folder.settings()), TagSet(self.labels)
        self.network = labellers.ExportedTagger(folder, threads, len(self.tags.names))

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.tagging.predictor import TagPredictor

        return TagPredictor(tasks, weights)


class _Segment(_Tag):
    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.tagging.segment_predictor import SegmentPredictor

        return SegmentPredictor(tasks, weights)


class _Classify(_Words):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.classify.scoring import NGRAMS, LabelSet
        from seqsmith.tasks.classify.settings import ClassifySettings
        from seqsmith.text.ngrams import NGrams

        super().__init__(folder, facts, threads)
        self.settings, self.label_set = ClassifySettings.parse(folder.settings()), LabelSet(self.labels)
        self.ngrams = folder.read(NGRAMS, NGrams.from_json) if self.settings.model.ngrams else None
        self.network = labellers.ExportedClassifier(folder, threads, bool(self.ngrams))

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.classify.predictor import ClassifyPredictor

        return ClassifyPredictor(tasks, weights)


class _Answering(ExportedTask):
    def __init__(self, folder: ModelFolder, facts: dict[str, Any], threads: int) -> None:
        from seqsmith.tasks.qa.encoding import VOCABULARY, Vocabulary
        from seqsmith.tasks.qa.settings import AnsweringSettings

        super().__init__(folder, facts, threads)
        self.settings = AnsweringSettings.parse(folder.settings())
        self.vocabulary = folder.read(VOCABULARY, Vocabulary.from_json)
        self.network = labellers.ExportedMemoryNetwork(folder, threads, self.settings.model)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        from seqsmith.tasks.qa.answering import AnsweringPredictor

        return AnsweringPredictor([(task.network, task.vocabulary) for task in tasks], weights)


_TASKS: dict[str, Callable[..., ExportedTask]] = {
    "seq2seq": _Seq2Seq,
    "lm": _Text,
    "tag": _Tag,
    "segment": _Segment,
    "classify": _Classify,
    "qa": _Answering,
}


def open_exported(folder: ModelFolder, device: str | None, threads: int | None) -> ExportedTask:
    if str(device) not in ("None", "auto", "cpu"):
        raise InputError(
            f"an exported model runs on the CPU, not on '{device}'. Leave the device out.", folder.path
        )
    threads = choose_threads(threads)
    with folder.reading(MANIFEST):
        name, facts = (folder.manifest()[key] for key in ("task", "export"))
        if facts["format"] != "onnx":
            raise InputError("this folder is for CTranslate2. For seqsmith, export as onnx.", folder.path)
        if facts["version"] > VERSION or name not in _TASKS:
            raise InputError("it was exported by a later seqsmith. Upgrade seqsmith.", folder.path)
    folder.verify()
    with folder.reading():
        kind = _Frames if name == "lm" and "channels" in folder.settings() else _TASKS[name]
        return kind(folder, facts, threads)
