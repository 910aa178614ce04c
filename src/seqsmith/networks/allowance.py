"""A cap on what building a stored network may allocate, since its settings may come from anyone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_SHAPED = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn}
_FREE_NUMBERS = 2**25
_NUMBERS_PER_STORED_BYTE = 2  # eight times the weights: a backbone is built more than once
_LEAST_NUMBERS = 2**12  # what any tensor counts for, which bounds the number of layers


class Allowance(TorchFunctionMode):
    """A context in which allocating far more numbers than the folder stores raises `ValueError`."""

    def __init__(self, stored_bytes: int) -> None:
        super().__init__()
        self._left = _FREE_NUMBERS + _NUMBERS_PER_STORED_BYTE * stored_bytes

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _SHAPED or func is torch.full:
            shape = args[0] if args and isinstance(args[0], Sequence) else kwargs.get("size", args)
            self._spend(math.prod(map(int, shape)))
        elif func in (torch.arange, torch.linspace):
            self._spend(max((abs(one) for one in args if isinstance(one, int)), default=0))
        return func(*args, **kwargs)

    def _spend(self, numbers: int) -> None:
        self._left -= max(numbers, _LEAST_NUMBERS)
        if self._left < 0:
            raise ValueError("its settings describe a far larger network than its weights hold")
