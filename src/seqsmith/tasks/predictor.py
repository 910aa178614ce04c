"""The contract of a trained model in use."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

from seqsmith.core.errors import InputError
from seqsmith.core.threads import Runner
from seqsmith.data.dataset import Dataset
from seqsmith.data.seen import NOT_RECORDED, SeenInputs
from seqsmith.storage.folder import Arrays

Options = dict[str, Any]  # by name; an option that was not given is absent, never None
Record = dict[str, Any]


@dataclass
class DeferredModule:
    """A PyTorch module that is built when it is first needed, since importing PyTorch takes seconds."""

    build: Callable[[], Any]

    @cached_property
    def module(self) -> Any:
        return self.build()


class Predictor(ABC):
    """A model's settings, vocabularies and network, and the way from a `Dataset` to records.

    It imports no PyTorch, so the same class serves a PyTorch, compiled or exported network. `Model` has
    checked the names of the options, and that `nbest` and `batch_size` are positive whole numbers.
    """

    # The options of each call, beside `batch_size`, `nbest` and those of reading.
    predict_options: ClassVar[tuple[str, ...]] = ()
    score_options: ClassVar[tuple[str, ...]] = ()
    generate_options: ClassVar[tuple[str, ...] | None] = None  # None if it cannot write without an input
    # Options that other models of the task take, each with the message that refuses it here.
    refused_options: ClassVar[Mapping[str, str]] = {}
    # Options that name another model, each with that model's task. They arrive as predictors.
    model_options: ClassVar[Mapping[str, str]] = {}

    can_compile = False  # whether it has a `compile` that may serve
    export_obstacle: str | None = None  # the message that refuses any export
    settings: Any
    engine: Any = None  # the compiled network that predicts in place of a PyTorch module
    _network: Any = None
    seen: SeenInputs = NOT_RECORDED  # the inputs that it was trained on
    parts: Mapping[str, Any] = MappingProxyType({})  # the members of a combination, by name
    threads: int | None = None  # if it was given its own, and does not follow PyTorch's
    _ensemble: Sequence[tuple[Any, float]] = ()

    @abstractmethod
    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """A record for each input, with the result under "output" and any alternatives under "nbest".

        If the command should write something other than the result, that text is under "formatted".
        """

    @abstractmethod
    def score(self, data: Dataset, options: Options) -> list[Record]:
        """A record for each reference, with its "log_probability" and "token_log_probabilities"."""

    def generate(self, prompt: str, options: Options) -> Iterator[str]:
        """The prompt and its continuation, in pieces. Bad options are refused before the first piece."""
        raise NotImplementedError

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """What the model folder stores beside the settings and the weights."""

    def exported_files(self, format: str, out: Path) -> Mapping[Path, Iterable[bytes]]:
        """A model without a network in another tool's format: each file's content, made as it is read."""
        raise InputError(f"a model of this kind cannot be exported as {format}.")

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        """The engine's network with these weights. It raises `Unsupported` if the engine lacks a part."""
        raise NotImplementedError

    @property
    def kept_text(self) -> list[str]:
        """What can be read of the training text in its files, as sentences for the model card."""
        return ["The vocabulary: the characters, subwords or whole words that it reads and writes."]

    @property
    def base_model(self) -> str | None:
        """The hub name or the folder of the pretrained model that it holds."""
        return None

    def familiarity(self, text: str) -> float:
        """How much of a text's spelling it knows from training, from 0 to 1."""
        return 0.0

    @property
    def network(self) -> Any:
        """A PyTorch module, a `Runner` if exported, or None in a statistical model."""
        return self._network.module if isinstance(self._network, DeferredModule) else self._network

    @network.setter
    def network(self, network: Any) -> None:
        self._network = network

    @property
    def runner(self) -> Any:
        """The network to predict with."""
        return self.engine or self.network

    @property
    def has_network(self) -> bool:
        return self._network is not None

    @property
    def is_exported(self) -> bool:
        return isinstance(self._network, Runner)

    @property
    def has_module(self) -> bool:
        """Whether `network` is a PyTorch module."""
        return self.has_network and not self.is_exported

    def neural_part(self) -> "Predictor":
        """The model itself; of a combination, its network."""
        return self

    @property
    def members(self) -> Sequence[tuple[Self, float]]:
        """The models of an ensemble with their weights, which add up to 1; otherwise this model alone."""
        return self._ensemble or [(self, 1.0)]

    def with_members(self, predictors: Sequence[Any], weights: Sequence[float]) -> Self:
        """An ensemble whose settings and vocabularies are this model's."""
        combined = copy.copy(self)
        combined._ensemble = list(zip(predictors, weights, strict=True))
        return combined
