"""The text classifier as a scikit-learn estimator."""

import logging
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import seqsmith
from seqsmith.api.saving import write_model
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import held_notices, release
from seqsmith.core.settings import merge
from seqsmith.data.normalising import clean
from seqsmith.data.table import Records, Table, as_text, has_columns, is_collection, plain, table_from_memory

require("sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, type_of_target  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d  # noqa: E402

__all__ = ["TextClassifier"]

_PLAIN_LABEL = re.compile(r"-?\w([\w .:/&+()'-]*[\w)])?")  # which reading leaves as it is


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`seqsmith.train("classify", ...)` with `fit`, `predict` and `predict_proba`. It writes no folder.

    `X` is a list or a column of texts, or a table whose columns all hold text. `y` has a label for each, or
    is a matrix of 0 and 1 with a column for each label. The parameters are those of `train`, with
    `random_state` for its `seed`. `model_` is the fitted `seqsmith.Model`.
    """

    def __init__(
        self,
        *,
        arch: str | None = None,
        pretrained: str | None = None,
        time: str | float | None = None,
        epochs: int | None = None,
        steps: int | None = None,
        class_weight: str | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = None,
        device: str | None = None,
        threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.arch, self.time, self.epochs, self.steps = arch, time, epochs, steps
        self.class_weight, self.settings, self.random_state = class_weight, settings, random_state
        self.pretrained, self.device, self.threads, self.verbose = pretrained, device, threads, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model travels as its files, as when joblib hands it back from another process."""
        state = dict(super().__getstate__())
        return state | ({"model_": self.model_._files()} if "model_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if files := state.get("model_"):
            with tempfile.TemporaryDirectory() as folder:
                write_model(files, Path(folder), overwrite=False)
                self.model_ = seqsmith.load(folder, device=self.device, threads=self.threads)
            self.model_.folder, self.model_._kept = None, files

    def fit(self, X: Any, y: Any) -> Self:
        """A part of the texts is held out, to choose the weights and to calibrate the probabilities."""
        table, labels = _table(X), self._encode(y)
        if len(labels) != len(table.rows):
            raise InputError(f"there are {len(table.rows):,} texts for {len(labels):,} labels.")
        self._columns = table.names or [f"text{at + 1 if at else ''}" for at in range(table.width)]
        columns, target = self._texts(table), "label"
        while target.casefold() in map(str.casefold, columns):
            target += "_"
        own = {
            "data": {"source_column": self._columns, "target_column": target, "exact_labels": True},
            "multiple_labels": self._multiple,
            "model.class_weights": self.class_weight,
        }
        seed = self.random_state
        if seed is not None and not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        with self._telling():
            self.model_ = seqsmith.train(
                "classify",
                columns | {target: labels},
                arch=self.arch,
                pretrained=self.pretrained,
                time=plain(self.time),
                epochs=plain(self.epochs),
                steps=plain(self.steps),
                seed=plain(seed),
                device=self.device,
                threads=self.threads,
                settings=merge(self.settings or {}, own),
                on_progress=None if self.verbose else lambda progress: None,
            )
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """`[texts, classes]`, in the order of `classes_`. An empty text gets the classes' shares."""
        records = self._predict(X, details=True)
        probabilities = np.tile(self._shares, (len(records), 1))
        for row, record in zip(probabilities, records, strict=True):
            if found := record["probabilities"]:
                row[:] = [found.get(name, 0.0) for name in self._names]
        return probabilities

    def predict(self, X: Any) -> NDArray:
        check_is_fitted(self)
        if not self._multiple:
            return self.classes_[self.predict_proba(X).argmax(1)]
        rows = [[name in labels for name in self._names] for labels in self._predict(X, details=False)]
        return np.array(rows, np.int64).reshape(-1, len(self._names))

    def _predict(self, X: Any, details: bool) -> list[Any]:
        check_is_fitted(self)
        with self._telling():
            return self.model_.predict(self._texts(_table(X)), details=details)

    def _encode(self, y: Any) -> list[Any]:
        """Note the classes, and give the labels of each text as the model will know them."""
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        check_classification_targets(y)
        self._multiple = type_of_target(y) == "multilabel-indicator"
        if self._multiple:
            self.classes_, self._shares = np.arange(y.shape[1]), y.mean(0)
            self._names = [f"class {number}" for number in self.classes_]
            return [[self._names[at] for at in np.flatnonzero(row)] for row in y]
        self.classes_, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        self._shares, labels = np.bincount(numbers) / len(numbers), self.classes_.tolist()
        names = [as_text(plain(label)) or "" for label in labels]
        if len(set(names)) < len(names) or not all(
            _PLAIN_LABEL.fullmatch(one) and clean(one) == one for one in names
        ):
            labels = names = [f"class {number}" for number in range(len(names))]
        self._names = names
        return [labels[number] for number in numbers]

    def _texts(self, table: Table) -> dict[str, list[str]]:
        """The columns of `fit`, by name if they all are there, or else by position."""
        if table.names and set(self._columns) <= set(table.names):
            return {name: table.texts(table.names.index(name)) for name in self._columns}
        if table.rows and table.width != len(self._columns):
            raise InputError(
                f"X needs the columns {', '.join(self._columns)}. Found {table.describe_columns()}."
            )
        return {name: table.texts(at) for at, name in enumerate(self._columns)}

    @contextmanager
    def _telling(self) -> Iterator[None]:
        """Unless `verbose`, only warnings are shown."""
        if self.verbose:
            yield
            return
        with held_notices() as notices:
            yield
        release(notice for notice in notices if notice[0] >= logging.WARNING)


def _table(X: Any) -> Table:
    if hasattr(X, "toarray") or not (is_collection(X) or has_columns(X)):
        raise InputError(
            "X must hold the texts themselves, as a list, a column or a table. Use no vectorizer."
        )
    return table_from_memory(X) if has_columns(X) else Records.of(X, "X").table()
