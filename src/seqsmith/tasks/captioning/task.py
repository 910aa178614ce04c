"""The `caption` task, and what it shares with `dense-caption`."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import PureWindowsPath
from statistics import median_low, mode
from typing import TYPE_CHECKING, Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, portable_name
from seqsmith.data.captions import CAPTIONS
from seqsmith.data.checks import Check, repeats, wrong_script
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.coco import results_by_annotation
from seqsmith.data.io import DataFile, format_suffix
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import given_lines, one_for_each, origin_of
from seqsmith.data.reader import read
from seqsmith.data.seen import InputKey
from seqsmith.metrics.captions import CaptionReader, caption_measures
from seqsmith.pages.views import Findings
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.captioning.schema import PICTURES, TRAINING_CAPTIONS, VALIDATION_CAPTIONS
from seqsmith.tasks.captioning.settings import CaptionSettings
from seqsmith.tasks.predictor import Options, Predictor
from seqsmith.text.normal_form import noting_form

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls
    from seqsmith.tasks.captioning.predictor import CaptionPredictor

_THUMBNAIL_PIXELS = 192


def without_part(options: ReadOptions) -> ReadOptions:
    """The options of the training data, for data whose subset is chosen by its usual name."""
    return options.model_copy(update={"part": None})


class CaptioningTask(Task):
    """Writing about pictures or videos."""

    measure_options = ("tokenizer",)
    compare_options = ("beam", "tokenizer")
    caches_features = True

    def read(self, data: Any, options: ReadOptions, predictor: Predictor | None = None) -> Dataset:
        """The encoding is kept for any files of prefixes and phrases."""
        return super().read(data, options, predictor).with_info(encoding=options.encoding)

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """The subset that a model was trained on is not the one to test it on."""
        return super().remembered_options(predictor, given).model_copy(update={"part": given.get("part")})

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        """If a comparison trains, `part` names the subset to train on."""
        return self.read(data, options if train is None else without_part(options))

    def outputs(self, predictor: Predictor, data: Dataset, options: Options) -> list[Any]:
        records = predictor.predict(data, options)
        if errors := [record["error"] for record in records if "error" in record]:
            cause = f"{len(errors):,} of the {len(data):,} {self.unit} cannot be read, so there is no score."
            raise InputError(f"{cause} Repair or remove them. The first is {errors[0]}", data.origin)
        return [record["output"] for record in records]

    def check_measure_options(self, options: Options) -> None:
        CaptionReader(**options)

    def comparable(
        self, data: Dataset, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        notes = ["Times and speeds leave out the backbone, whose features are cached."]
        has_backbone = any("name" in one.get("backbone", {}) for one in settings)
        return self.rankable(data), notes if has_backbone else []


class Caption(CaptioningTask):
    """A sentence for each picture."""

    name = "caption"
    input_kind = "picture"
    unit = "pictures"
    schema, input_schema = CAPTIONS, PICTURES
    methods: ClassVar = {NEURAL: "seqsmith.tasks.captioning.neural:CaptionMethod"}

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        given = CaptionSettings.parse(request)
        data = noting_form(read(train, TRAINING_CAPTIONS, given.data), "captions")
        if valid is not None:
            return data, read(valid, VALIDATION_CAPTIONS, without_part(given.data))
        return hold_out(data, data["picture"], given.seed, "picture", "pictures")

    def digest(self, data: Dataset) -> str:
        """A hash of the pictures' content, their captions and their order, wherever they are kept."""
        digest = hashlib.sha256()
        for picture, captions in zip(data["picture"], data["captions"], strict=True):
            try:
                content = hashlib.sha256(picture.read()).hexdigest()
            except InputError:  # reported when its features are computed
                content = None
            digest.update(json.dumps([content, captions]).encode())
        return digest.hexdigest()

    def input_keys(self, data: Dataset) -> Iterable[InputKey]:
        for picture in data["picture"]:
            try:
                yield picture.read()
            except InputError:  # reported when its features are computed
                yield b""

    def checks(self, thorough: bool) -> list[Check]:
        """Finding copies of a picture means reading them all."""
        script = partial(wrong_script, column=CAPTIONS.columns[-1])
        return [script, partial(repeats, inputs=self.input_keys, role="captions")] if thorough else [script]

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        caption = mode(text for texts in train["captions"] for text in texts)
        return "gives every picture the commonest caption", self.measure(data, [caption] * len(data), {})

    def combine(self, predictors: Sequence["CaptionPredictor"], weights: Sequence[float]) -> Predictor:
        combined = predictors[0].with_members(predictors, weights)
        if combined.shared_tokenizer is None:
            logger.info("The models' vocabularies differ, so they are combined on whole captions.")
        return combined

    def measure(self, data: Dataset, outputs: list[str], options: Options) -> Measures:
        return {**caption_measures(outputs, data["captions"], **options)}

    def listing(self, data: Dataset) -> Listing:
        lengths = [median_low(len(text.split()) for text in texts) for texts in data["captions"]]
        places = [portable_name(picture.place) for picture in data["picture"]]
        return Listing(places, list(data["captions"]), lengths, length_of="references")

    def rankable(self, data: Dataset) -> list[str]:
        return ["cider", "bleu_4", "rouge_l", "bleu_1", "bleu_2", "bleu_3"]

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[str]:
        """COCO results, lines of a picture's name and its caption, or lines in the order of the test data."""
        found: dict[Any, str]
        keys: Sequence[Any]
        if isinstance(given, str | os.PathLike) and format_suffix(given) == ".json":
            if data.unit != "annotation":
                cause = "COCO results need COCO annotations as the test data. Give a caption a line instead."
                raise InputError(cause, given)
            files = (DataFile(path, options.encoding) for path in (given, data.origin))
            found, keys = results_by_annotation(*files), data.lines
        elif (lines := given_lines(given, options)) and all("\t" in line for line in lines):
            # A Windows path is split at either slash.
            found = {PureWindowsPath(line.partition("\t")[0]).name: line.partition("\t")[2] for line in lines}
            keys = [PureWindowsPath(picture.place).name for picture in data["picture"]]
            if len(set(keys)) < len(keys) or len(found) < len(set(lines)):
                cause = "some pictures have the same file name. Give only the captions, in the test's order."
                raise InputError(cause, origin_of(given))
        else:
            return one_for_each(lines, given, data, self.unit)
        for key, picture in zip(keys, data["picture"], strict=True):
            if key not in found:
                cause = f"it has no caption for {picture.place}. Give one for each picture."
                raise InputError(cause, origin_of(given))
        return [found[key] for key in keys]

    def picture(self, data: Dataset, row: int) -> str | None:
        try:
            pixels = data["picture"][row].pixels(_THUMBNAIL_PIXELS)
        except InputError:  # its name is still shown
            return None
        require("PIL.Image").fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"

    def views(self, predictor: "CaptionPredictor", example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.captioning.views import picture_views

        return picture_views(predictor, example)


CAPTION = Caption()
