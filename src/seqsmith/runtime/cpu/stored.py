"""A stored network's settings and weights, as the builders read them.

They may come from anyone, so whatever is not just as a builder expects raises `Unsupported`. PyTorch then
takes the model, and either runs it or says what is wrong with it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.storage.folder import Arrays

SCALES = ".scales"  # ends the name of what the rows of an int8 matrix are multiplied by

_LARGEST_SETTING = 2**24
_ONLY_IN_TRAINING = ("dropout", "weight_dropout", "locked_dropout")


class Unsupported(Exception):
    """The engine cannot run this network. The message says why."""


class Options:
    """One stack's settings. Any that no builder asks for might matter, and is refused in the end."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self._tree, self._unused = tree, set(tree) - set(_ONLY_IN_TRAINING)

    def _take(self, name: str, default: Any = None) -> Any:
        self._unused.discard(name)
        return self._tree.get(name, default)

    def count(self, name: str, default: int | None = None, least: int = 1) -> int:
        return self._counted(name, self._take(name, default), least)

    def counts(self, name: str, default: Sequence[int] = ()) -> list[int]:
        values = self._take(name, default)
        if not (isinstance(values, list | tuple) and values):
            raise Unsupported(f"{name} is {values!r}")
        return [self._counted(name, value, 1) for value in values]

    def number(self, name: str, least: float, most: float) -> float:
        value = self._take(name)
        if type(value) not in (int, float) or not least <= value <= most:
            raise Unsupported(f"{name} is {value!r}")
        return value

    def choice(self, name: str, *choices: Any) -> Any:
        if (value := self._take(name)) not in choices:
            raise Unsupported(f"{name} is {value!r}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, False, True))

    def check_all_used(self) -> None:
        if self._unused:
            raise Unsupported(f"it has the setting {min(self._unused)}")

    @staticmethod
    def _counted(name: str, value: Any, least: int) -> int:
        if type(value) is not int or not least <= value <= _LARGEST_SETTING:
            raise Unsupported(f"{name} is {value!r}")
        return value


class Dense(NamedTuple):
    """A linear map."""

    weight: NDArray[np.float32]  # [outputs, inputs]
    bias: NDArray[np.float32]

    @classmethod
    def stack(cls, *parts: "Dense") -> Self:
        """One map that gives the outputs of all these, side by side."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, outputs: slice | NDArray[np.int64]) -> "Dense":
        return Dense(self.weight[outputs], self.bias[outputs])

    def scaled(self, factor: float) -> "Dense":
        return Dense(self.weight * np.float32(factor), self.bias * np.float32(factor))


class Weights:
    """The tensors of one module, under their names in PyTorch. `weights["layers", 0]` is a submodule's."""

    def __init__(self, arrays: Arrays, prefix: str = "", unused: set[str] | None = None) -> None:
        self._arrays, self._prefix = arrays, prefix
        self._unused = set(arrays) if unused is None else unused

    def __getitem__(self, path: str | int | tuple[str | int, ...]) -> "Weights":
        names = path if isinstance(path, tuple) else (path,)
        return Weights(self._arrays, self._prefix + "".join(f"{name}." for name in names), self._unused)

    @property
    def exist(self) -> bool:
        return any(name.startswith(self._prefix) for name in self._arrays)

    def stored(self, name: str, dtype: Any, *shape: int | None) -> NDArray:
        """A tensor of exactly this type and shape, in which None stands for any size."""
        key = self._prefix + name
        array = self._arrays.get(key)
        if array is None or array.dtype != dtype or array.ndim != len(shape):
            raise Unsupported(f"the tensor {key} is missing, or of another type")
        if any(wanted not in (None, size) for size, wanted in zip(array.shape, shape, strict=True)):
            raise Unsupported(f"the tensor {key} has the shape {array.shape}")
        self._unused.discard(key)
        return array

    def tensor(self, name: str, *shape: int) -> NDArray[np.float32]:
        if len(shape) == 2 and self._prefix + name + SCALES in self._arrays:
            return self.stored(name, np.int8, *shape) * self.stored(name + SCALES, np.float32, shape[0], 1)
        return self.stored(name, np.float32, *shape)

    def linear(self, inputs: int, outputs: int, bias: bool = True) -> Dense:
        weight = self.tensor("weight", outputs, inputs)
        return Dense(weight, self.tensor("bias", outputs) if bias else np.zeros(outputs, np.float32))

    def projection(self, inputs: int, outputs: int, weight_norm: bool = False) -> Dense:
        weight, bias = self.linear(inputs, outputs)
        if weight_norm:
            with np.errstate(all="ignore"):
                weight = weight * (self.tensor("gain", outputs) / np.linalg.norm(weight, axis=1))[:, None]
        return Dense(weight, bias)

    def check_all_used(self) -> None:
        if self._unused:
            raise Unsupported(f"it has the tensor {min(self._unused)}")


def to_int8(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Integers from -63 to 63, and the scale of each row, `[rows, 1]`. Doing it twice adds no error."""
    scales = np.maximum(np.abs(matrix).max(1, keepdims=True), np.float32(1e-30)) / np.float32(63)
    with np.errstate(all="ignore"):
        return np.rint(matrix / scales).astype(np.int8), scales


def holds_int8(arrays: Arrays) -> bool:
    return any(name.endswith(SCALES) for name in arrays)


def int8_arrays(arrays: Arrays) -> Arrays:
    """A network's tensors, with the matrices of its layers and embeddings in int8."""
    result = dict(arrays)
    for name, array in arrays.items():
        if array.ndim == 2 and array.size and name.endswith(".weight"):
            result[name], result[name + SCALES] = to_int8(array)
    return result
