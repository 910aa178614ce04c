"""The `lm` task on sequences of binary frames."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import hold_out
from seqsmith.data.formats.frames import Frames, FrameSource
from seqsmith.data.windows import Corpus
from seqsmith.networks.language_model import BinaryFrames, LanguageModel
from seqsmith.tasks.base import Task
from seqsmith.tasks.lm import assembly, sizing
from seqsmith.tasks.lm.frame_predictor import FramePredictor
from seqsmith.tasks.lm.objective import LanguageObjective
from seqsmith.tasks.lm.settings import FrameModellingSettings
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.fine_tuning import inherit_rows
from seqsmith.training.sizing import describe_decoder, describe_training


class FrameModelling(Task):
    Settings = FrameModellingSettings
    settings: FrameModellingSettings
    network: LanguageModel

    def __init__(self, settings: FrameModellingSettings) -> None:
        decoder = assembly.build_decoder(settings.decoder)
        self.settings, self._frames = settings, BinaryFrames(settings.channels or 1, decoder.width)
        self.network = LanguageModel(self._frames, decoder, settings.model.window)

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        sizing.check(cls.Settings, assembly.expand(request, initial.settings if initial else None))

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Frames, Frames]:
        """A file that has a validation part beside its training part supplies both."""
        given, source = FrameModellingSettings.parse(request), FrameSource(train)
        frames = source.read("train", given.data.part, given.channels)
        if valid is not None:
            return frames, FrameSource(valid).read("valid", channels=frames.channels)
        if given.data.part is None and source.has("train") and source.has("valid"):
            return frames, source.read("valid", channels=frames.channels)
        return hold_out(
            frames, [one.tobytes() for one in frames.sequences], given.seed, "sequence", "sequences"
        )

    @classmethod
    def create(cls, request: SettingsTree, train: Frames, device: torch.device, initial: Self | None) -> Self:
        request = assembly.expand(request, initial.settings if initial else None)
        if request.setdefault("channels", train.channels) != train.channels:
            cause = f"its frames have {train.channels} values, and the --init model's {request['channels']}."
            raise InputError(cause, train.origin)
        lengths = np.array([len(frames) for frames in train.sequences])
        amount = sizing.Amount.of(lengths, train.channels)
        task = cls(
            sizing.complete(FrameModellingSettings, request, amount, device, tuning=initial is not None)
        )
        if initial is None:
            task._frames.set_frequencies(np.concatenate(train.sequences))
        else:
            inherit_rows(task.network, initial.network)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        return cls(FrameModellingSettings.parse(settings))

    def files(self) -> dict[str, bytes]:
        return {}

    def objective(self, train: Frames, valid: Frames) -> LanguageObjective:
        settings = self.settings
        training, checked = (Corpus.of_frames(part.sequences) for part in (train, valid))
        sizes = (f"{len(training):,}", train.channels, f"{len(checked):,}")
        logger.info("Data:     %s frames of %d values to train on, %s to validate on", *sizes)
        logger.info("%s", describe_decoder(settings.decoder, self.network))
        logger.info(
            "%s", describe_training(settings.training, self.network, settings.decoder["dropout"], "frames")
        )
        return LanguageObjective(self.network, settings.training, training, checked, False, "frames")

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> FramePredictor:
        return FramePredictor.of_tasks(tasks, weights)
