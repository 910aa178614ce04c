"""The trained model that users hold."""

import math
import operator
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqsmith.api.card import Subject, write_card
from seqsmith.api.console import telling
from seqsmith.api.echo import in_trained_form, trained_form, with_originals
from seqsmith.api.echo import output_of as output_of
from seqsmith.api.evaluation import evaluation_report
from seqsmith.api.facts import Facts
from seqsmith.api.loading import open_predictor
from seqsmith.api.saving import Files, model_files, write_model
from seqsmith.api.tables import predict_table
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.settings import SettingsTree, suggest
from seqsmith.core.threads import choose_threads
from seqsmith.data.io import STANDARD_INPUT, FilePath, clean, format_suffix
from seqsmith.data.table import is_frame
from seqsmith.data.table_writing import TableFile
from seqsmith.storage.folder import MANIFEST, ModelFolder
from seqsmith.tasks.base import FILE_KINDS, Task
from seqsmith.tasks.predictor import Options, Predictor, Record

if TYPE_CHECKING:
    from torch import nn


class Model:
    """A trained model. Get one from `seqsmith.train`, `seqsmith.load` or `seqsmith.ensemble`.

    An ensemble's `settings` and `network` are those of its first member.
    """

    def __init__(self, folder: Path | None, task: Task, predictor: Predictor, threads: int | None) -> None:
        self.folder = folder  # None for an ensemble, and for a model that was trained without `out`
        self.task = task.name
        self.test_scores: dict[str, Any] | None = None  # if `train` was given `test`
        self._task, self._predictor, self._threads = task, predictor, threads
        self._manifest = ModelFolder(folder).read(MANIFEST) if folder else None  # by which `save` knows it
        self._kept: Files | None = None  # the files of a model that was trained without `out`
        self._facts = Facts.stored(self._manifest)
        self._may_be_changed = False

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes that `train` was given, if any. A translator's are its source's and its target's."""
        return self._facts.languages

    @property
    def settings(self) -> SettingsTree:
        """The complete settings, as in the folder's `settings.toml`."""
        return self._predictor.settings.stored()

    @property
    def network(self) -> "nn.Module":
        """The PyTorch module. From now on it predicts in place of the engine, so changes to it count."""
        predictor = self._predictor.neural_part()
        if not predictor.has_module:
            cause = (
                "an exported model has no PyTorch" if predictor.is_exported else "a statistical model has no"
            )
            raise InputError(f"{cause} network.", self.folder)
        predictor.members[0][0].engine, self._may_be_changed = None, True
        return predictor.network

    def predict(
        self,
        inputs: Any,
        *,
        details: bool = False,
        out: FilePath | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Any:
        """An output for each text in a list, or each line of a `pathlib.Path`; one text gives one output.

        A pandas or Polars frame, or a Hugging Face data set, comes back with the columns `prediction` and
        `confidence` added. `out` names a file for that table: .csv, .tsv, .xlsx, .jsonl, .json or .parquet.

        A captioner takes paths of files or folders, file contents as bytes, PIL images and arrays.

        Search: `beam`, `nbest`, `length_penalty`, `mbr`, `mbr_metric`, `batch_size`.
        Length: `min_length`, `max_length`, `max_length_ratio`, `max_length_extra`, `no_repeat_ngram`.
        Sampling: `sample`, `temperature`, `top_k`, `top_p`, `seed`.
        Wording: `prefix`, `require`, `glossary`, `ban`.
        Real text: `split`, `protect`, `recase`, `truncate`.
        A tagger's `output_format`, also for `out`: conllu, doccano, prodigy, spacy, label-studio or tags.
        Other models, loaded or as folders: `lm`, `lm_weight`, `reverse`, `reverse_weight`, `rerank`.

        With `nbest`, each output is a list: best first, or samples as drawn. With `details`, it is the
        record that `seqsmith predict --json` writes, with scores.
        """
        if self._is_one_input(inputs):
            results = self.predict([inputs], details=details, out=out, overwrite=overwrite, **options)
            return results[0] if len(results) == 1 else results  # a folder holds several
        if out is not None and (details or options.get("nbest")):
            raise InputError("out takes one prediction in each row. Leave details and nbest out.")
        if out is not None and format_suffix(out) == ".conllu" and not options.get("output_format"):
            options["output_format"] = "conllu"
        wants_table = out is not None or (is_frame(inputs) and not details)
        with nullcontext() if isinstance(inputs, list) else telling():
            if wants_table and not options.get("output_format"):
                return self._predict_table(inputs, options, out, overwrite)
            if out is not None:
                return self._write_outputs(inputs, options, OutputFile(out, [inputs, self.folder], overwrite))
            records = self._records(inputs, options, details)
        if details:
            return records
        if self._task.input_kind not in FILE_KINDS:  # an empty output would hide the refusal
            for record in (record for record in records if "error" in record):
                raise InputError(record["error"])
        return list(map(output_of, records))

    def _predict_table(
        self, inputs: Any, options: Mapping[str, Any], out: FilePath | None, overwrite: bool
    ) -> Any:
        file = None if out is None else TableFile(out, [inputs, self.folder, *options.values()], overwrite)
        with self._using_threads():
            return predict_table(self._task, self._predictor, inputs, *self._table_options(options), file)

    def _write_outputs(self, inputs: Any, options: Mapping[str, Any], file: OutputFile) -> list[Any]:
        """Write what `seqsmith predict` would, and return the outputs."""
        records = self._records(inputs, options, details=False)
        file.write(f"{line}\n".encode() for line in self._task.written(records))
        return list(map(output_of, records))

    def _table_options(self, options: Mapping[str, Any]) -> tuple[Options, Options]:
        """Those of reading, and those of predicting. Any task can be told a table's column."""
        own = ("nbest", "batch_size", *self._predictor.predict_options)
        reading, predicting = self._split_options(
            options, ("source_column", *self._task.input_schema.options), own
        )
        return reading, predicting

    def _records(self, inputs: Any, options: Mapping[str, Any], details: bool) -> list[Record]:
        """A record for each input. Without `details` they may lack what takes time, such as `confidence`."""
        task, predictor = self._task, self._predictor
        own = ("nbest", "batch_size", *predictor.predict_options)
        reading, predicting = self._split_options(options, task.input_schema.options, own)
        with self._using_threads():
            data = task.read_inputs(inputs, task.input_schema.parse_options(reading), predictor)
            records = task.predict(predictor, data, predicting, details)
        return with_originals(in_trained_form(records, predictor), data)

    def translate(
        self,
        files: FilePath | Sequence[FilePath],
        out: FilePath,
        *,
        overwrite: bool = False,
        format: str | None = None,
        encoding: str | None = None,
        language: str | None = None,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """Translate a document into the file `out`, or several into that folder, keeping their structure.

        The extension or `format` says which it is: txt, md, html, docx, po, xliff, srt or vtt. `language` is
        the translation's code, for formats that state theirs, and `progress` is given the share that is done.
        It takes the options of `predict` that hold for every input alike, such as `beam` and `glossary`.

        Each file gets a summary: `file`, `out`, and how many segments are `translated` and `untranslated`.
        Of the latter, `refused` counts those that the model would not take.
        """
        from seqsmith.documents.translating import translate_files

        if not self._task.translates:
            cause = f"only a translation model translates documents, and this is a {self.task} model."
            raise InputError(f"{cause} Use predict.", self.folder)
        given = {name: value for name, value in options.items() if value is not None}
        inputs = [self.folder, *given.values()]
        for name, value in given.items():
            if name in ("nbest", "details", "prefix", "require", *self._task.input_schema.options):
                raise InputError(f"{name} does not apply to documents. Leave it out.")
            if isinstance(value, os.PathLike) and (str(value) == STANDARD_INPUT or Path(value).is_fifo()):
                raise InputError("it is read for each part of a document, so save it as a file.", value)
            if name in self._predictor.model_options:  # loaded once, however many parts follow
                given[name] = self._other_model(name, value, self._predictor.model_options[name])
        self._split_options(given, ("batch_size", *self._predictor.predict_options))
        return translate_files(
            lambda texts: self.predict(texts, details=True, **given),
            files,
            out,
            overwrite=overwrite,
            format=format,
            encoding=encoding,
            language=language,
            progress=progress,
            other_inputs=inputs,
        )

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """The scores on `data` (files or pairs, as for training), and their signatures.

        `seen_share` is the percentage of the examples whose input the model was trained on, and `unseen`
        holds the scores without those. It takes the options of `predict`, except `nbest`.
        """
        task, predictor = self._task, self._predictor
        own = ("batch_size", *task.output_options(predictor))
        reading, predicting, measuring = self._split_options(
            options, task.schema.options, own, task.measure_options
        )
        task.check_measure_options(measuring)
        with self._using_threads(), nullcontext() if isinstance(data, list) else telling():
            examples = task.read(data, task.remembered_options(predictor, reading), predictor)
            outputs = task.outputs(predictor, examples, predicting)
        return evaluation_report(task, predictor, examples, outputs, measuring)

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        """The log-probability of each given target, in total and by token."""
        task, predictor = self._task, self._predictor
        own = ("batch_size", *predictor.score_options)
        reading, scoring = self._split_options(options, task.schema.options, own)
        with self._using_threads():
            examples = task.read(data, task.remembered_options(predictor, reading), predictor)
            return with_originals(predictor.score(examples, scoring), examples)

    def generate(self, prompt: str = "", *, streaming: bool = False, **options: Any) -> Any:
        """A language model's text: `prompt`, and what it draws to follow, with a break after every line.

        Options: `temperature`, `top_k`, `top_p`, `seed`, `max_length`, `lines`. With `streaming`, the result
        is an iterator of pieces, each given as soon as it is drawn.
        """
        if self._predictor.generate_options is None:
            raise InputError(
                f"only a language model generates, and this is a {self.task} model. Use predict.", self.folder
            )
        if not isinstance(prompt, str):
            raise InputError(f"the prompt must be a text, not {type(prompt).__name__}.")
        (given,) = self._split_options(options, self._predictor.generate_options)
        pieces = self._on_own_threads(self._predictor.generate(clean(f"{prompt}.")[:-1], given))
        written = trained_form(self._predictor).apply
        if streaming:
            return (written(piece) for piece in pieces)
        return written(unicodedata.normalize("NFC", "".join(pieces)))

    def save(self, out: FilePath, *, overwrite: bool = False) -> None:
        """Write the model into a folder that `seqsmith.load` opens, with any changes to its `network`."""
        weights = None
        if self._may_be_changed:
            from seqsmith.training.checkpoint import weight_arrays

            weights = weight_arrays(self.network)
        if write_model(self._files(), Path(out), overwrite, weights):
            self._facts = self._facts.without_scores()
        write_card(Path(out), Subject.of(self._task, self._predictor), self._facts)
        if self.folder is not None and self.folder.resolve() == Path(out).resolve():
            self._manifest = ModelFolder(out).read(MANIFEST)

    def _record(self, facts: Facts) -> None:
        """Put these in the model's card, unless another training has replaced the model meanwhile."""
        self._facts = facts
        if self.folder is not None and (folder := ModelFolder(self.folder)).read(MANIFEST) == self._manifest:
            write_card(self.folder, Subject.of(self._task, self._predictor), facts)
            self._manifest = folder.read(MANIFEST)

    def _files(self) -> Files:
        if self._kept is not None:
            return self._kept
        if self.folder is None:
            raise InputError("an ensemble has no files of its own. Save its members.")
        folder = ModelFolder(self.folder)
        if not folder.has(MANIFEST) or folder.read(MANIFEST) != self._manifest:
            raise InputError(
                "the model's folder has been changed or removed, so it cannot be copied.", self.folder
            )
        return model_files(folder)

    def export(
        self,
        format: str,
        out: str | os.PathLike[str],
        *,
        int8: bool = False,
        shortlist: Any = None,
        member: str | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> None:
        """Write the model for deployment, or for another tool.

        `engine` gives a model folder for the compiled engine, `onnx` one for ONNX Runtime, and `ctranslate2`
        one for that library. All take `int8` weights, and a `shortlist`, learned from these pairs, which
        are read as for `evaluate`, with its options. `arpa` is for an n-gram model, and `moses` for a
        phrase-based one. A file or an earlier export is replaced only with `overwrite`.

        A combination is exported whole, or refused if the format cannot hold it. `member` names one to
        export alone.
        """
        predictor = self._predictor
        (given,) = self._split_options(reading, self._task.schema.options)
        if len(predictor.members) > 1:
            raise InputError("an ensemble cannot be exported. Export its members.")
        if predictor.neural_part().is_exported:
            raise InputError("this model is exported already. Export the one that was trained.", self.folder)
        predictor, inputs = predictor if member is None else self._member(member), [self.folder, shortlist]

        def export_one(network: Predictor, path: Path) -> None:
            from seqsmith.export.writing import export_network

            export_network(
                self._task,
                network,
                format,
                path,
                int8=int8,
                pairs=shortlist,
                reading=self._task.remembered_options(predictor, given),
                inputs=inputs,
                overwrite=overwrite,
                threads=choose_threads(self._threads),
            )

        are_networks = all(part.has_module for part in predictor.parts.values())
        if predictor.has_module:
            export_one(predictor, Path(out))
        elif predictor.parts and (format == "engine" or (format == "onnx" and are_networks)):
            from seqsmith.export.members import export_members

            export_members(self._task, predictor, Path(out), export_one, inputs, overwrite)
        elif (int8 or shortlist is not None) and not predictor.parts:
            raise InputError("int8 and shortlist apply only to a neural model. Leave them out.")
        else:
            files = predictor.exported_files(format, Path(out))
            outputs = [OutputFile(path, self.folder, overwrite) for path in files]
            for output, content in zip(outputs, files.values(), strict=True):
                output.write(content)
            return
        is_as_measured = member is None and not self._may_be_changed
        facts = self._facts if is_as_measured else self._facts.without_scores()
        write_card(Path(out), Subject.of(self._task, predictor), facts)

    def _member(self, name: str) -> Predictor:
        if name not in (parts := self._predictor.parts):
            known = (
                f"Choose among {', '.join(parts)}." if parts else "It is no combination, so leave member out."
            )
            raise InputError(f"this model has no member {name!r}. {known}", self.folder)
        parts[name].seen = self._predictor.seen
        return parts[name]

    def __repr__(self) -> str:
        if (count := len(self._predictor.members)) > 1:
            return f"<seqsmith.Model {self.task} ensemble of {count}>"
        return f"<seqsmith.Model {self.task} {str(self.folder) if self.folder else 'in memory'!r}>"

    @property
    def _device(self) -> str:
        predictor = self._predictor
        in_pytorch = predictor.has_module and predictor.engine is None
        return str(next(predictor.network.parameters()).device) if in_pytorch else "cpu"

    def _using_threads(self) -> AbstractContextManager[None]:
        """A model that was loaded without PyTorch got its threads then."""
        compiled = "torch" not in sys.modules
        parts = (part for member, _ in self._predictor.members for part in member.parts.values() or [member])
        if self._threads is None or all(
            part.is_exported or part.threads or (compiled and part.engine) for part in parts
        ):
            return nullcontext()
        from seqsmith.kernels.device import using_threads

        return using_threads(self._threads)

    def _on_own_threads(self, pieces: Iterator[str]) -> Iterator[str]:
        """The caller's thread count is back in force between the pieces."""
        while True:
            with self._using_threads():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def _is_one_input(self, inputs: Any) -> bool:
        kind, shape = self._task.input_kind, list(getattr(inputs, "shape", ()))
        is_array = len(shape) == 2 or (kind == "picture" and len(shape) == 3 and shape[2] <= 4)
        in_memory = (
            is_array or isinstance(inputs, bytes | bytearray | memoryview) or hasattr(inputs, "getexif")
        )
        return isinstance(inputs, str) or (kind in FILE_KINDS and in_memory)

    def _split_options(self, options: Mapping[str, Any], *groups: Iterable[str]) -> list[Options]:
        """The options that are not None, checked, and divided among groups of known names."""
        known, predictor = [name for group in groups for name in group], self._predictor
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                unknown = f"unknown option '{name}'. {suggest(name, known)}"
                raise InputError(predictor.refused_options.get(name, unknown))
            if name in ("nbest", "batch_size"):
                given[name] = positive_count(name, value)
            elif name in predictor.model_options:
                given[name] = self._other_model(name, value, predictor.model_options[name])._predictor
        return [{name: given[name] for name in group if name in given} for group in groups]

    def _other_model(self, option: str, given: Any, task: str) -> "Model":
        if not isinstance(given, Model | str | os.PathLike):
            raise InputError(f"{option} must be a model or a model folder (given {given!r})")
        model = given if isinstance(given, Model) else load(given, device=self._device, threads=self._threads)
        if model.task != task:
            raise InputError(f"{option} must be a model of the task {task}, not {model.task}.", model.folder)
        return model


def positive_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1 (given {value!r})")
    return int(value)


def load(folder: str | os.PathLike[str], *, device: str | None = None, threads: int | None = None) -> Model:
    """Open a model folder, on `device` or the best one present. An exported model runs on the CPU."""
    stored = ModelFolder(folder)
    return Model(stored.path, *open_predictor(stored, device, threads), threads)


def ensemble(
    models: Iterable[Model | str | os.PathLike[str]],
    weights: Iterable[float] | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
) -> Model:
    """One model from several of any architectures, given as models or as folders to load on `device`.

    `weights` are their relative shares, equal by default. The first model's settings are the defaults.
    """
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else []
    if not given or not all(isinstance(model, Model | str | os.PathLike) for model in given):
        raise InputError("an ensemble takes a list of one or more models or model folders.")
    shares = _shares([1.0] * len(given) if weights is None else weights, len(given))
    loaded = [
        model if isinstance(model, Model) else load(model, device=device, threads=threads) for model in given
    ]
    for model in loaded:
        if model._task is not loaded[0]._task:
            cause = f"its task is {model._task}, but the first model's is {loaded[0]._task}. Leave it out."
            raise InputError(cause, model.folder)
    members = [
        (predictor, share * part)
        for model, share in zip(loaded, shares, strict=True)
        for predictor, part in model._predictor.members
    ]
    predictors, task = [predictor for predictor, _ in members], loaded[0]._task
    combined = task.combine(predictors, [share for _, share in members]) if members[1:] else predictors[0]
    combined.seen = reduce(operator.or_, (model._predictor.seen for model in loaded))
    return Model(None, task, combined, loaded[0]._threads if threads is None else threads)


def _shares(weights: Iterable[float], count: int) -> list[float]:
    values = list(weights) if isinstance(weights, Iterable) else []
    if len(values) != count or not all(isinstance(value, Real) and 0 < value < math.inf for value in values):
        raise InputError(f"give one positive weight for each of the {count} models (given {weights!r})")
    return [float(value / sum(values)) for value in values]
