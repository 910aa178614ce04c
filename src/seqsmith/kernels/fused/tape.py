"""Recording a forward pass, deriving its backward pass, and running the two as one step of autograd."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.dispatch import draw_seeds, use_compiled
from seqsmith.kernels.fused.program import NOTHING, TOKENS, Numbers, Program, Section, Value
from seqsmith.kernels.packed import Layout

Layouts = Mapping[str, Layout]  # by the name of their rows

_MOST_TAPES = 256


class Unsupported(Exception):
    """The kernels lack a width or a setting, so PyTorch has to run the pass."""


class Tape:
    """A forward pass and, once it is finished, its backward pass."""

    def __init__(self, inputs: Sequence[tuple[Tensor, str]], weights: Sequence[Tensor]) -> None:
        self.numbers = Numbers()
        self.forward = Program("value", self.numbers)
        self.backward = Program("gradient", self.numbers, backwards=True)
        shapes: list[tuple[str | int, int]] = [(rows, tensor.shape[1]) for tensor, rows in inputs]
        shapes += [(weight.numel() // weight.shape[-1], weight.shape[-1]) for weight in weights]
        if any(width % LANES or not width for _, width in shapes):
            raise Unsupported
        self.given = [Value(f"given {at}", rows, width, width) for at, (rows, width) in enumerate(shapes)]
        self.outputs: list[Value] = []
        self.seeds: list[str] = []
        self.derived: dict[str, Callable[[Layouts], Any]] = {}
        self._weights = dict(zip(map(id, weights), self.given[len(inputs) :], strict=True))
        self._buffers: dict[str, Value] = {}
        self._grads = {value.name: f"gradient of {value.name}" for value in self.given}
        self._written: dict[str, list[Value]] = {}  # the parts of each gradient that have a value so far
        self._reversals: list[tuple[Section, Callable[[], None]]] = []

    # What operations use in the forward pass

    def weight(self, tensor: Tensor) -> Value:
        return self._weights[id(tensor)]

    def new(self, rows: str | int, width: int, is_output: bool = False) -> Value:
        """Return a new matrix. No further step may read an output, since its gradient is given."""
        if is_output:
            value = Value(f"output {len(self.outputs)}", rows, width, width)
            self.outputs.append(value)
            self._grads[value.name], self._written[value.name] = f"gradient of {value.name}", [value]
        else:
            value = self.forward.new(rows, width)
            self._buffers[value.name] = value
        return value

    def seed(self) -> str:
        """Return the name of a number that is drawn anew for each batch."""
        self.seeds.append(f"seed {len(self.seeds)}")
        return self.seeds[-1]

    def number(self, name: str, of: Callable[[Layouts], Any]) -> str:
        """Name a number that follows from a batch's layouts, or the address of such an array of int64."""
        self.derived[name] = of
        return name

    @contextmanager
    def loop(self) -> Iterator[None]:
        """The steps inside are taken for each position in turn. A tape has at most one loop."""
        assert self.forward.section == Section.BEFORE
        self.forward.section = Section.LOOP
        yield
        self.forward.section = Section.AFTER

    def reverse(self, add_calls: Callable[[], None]) -> None:
        """Have `add_calls` add the backward pass of the latest step, once its gradient is complete."""
        self._reversals.append((self.forward.section, add_calls))

    # What they use in the backward pass

    def place_of_grad(self, value: Value) -> Value:
        if value.name not in self._grads:
            self._grads[value.name] = self.backward.new(value.rows, self._buffers[value.name].width).name
        return replace(value, name=self._grads[value.name])

    def grad_to_add_to(self, value: Value) -> tuple[Value, Any]:
        """Return where to write the gradient, and what to add to it: itself, if it has a value already."""
        grad, written = self.place_of_grad(value), self._written.setdefault(value.name, [])
        if any(0 <= value.column - part.column <= part.width - value.width for part in written):
            return grad, grad
        written.append(value)
        return grad, NOTHING

    def new_grad(self, value: Value) -> Value:
        """Return where to write the gradient of a value that only one step reads."""
        grad, addend = self.grad_to_add_to(value)
        assert addend is NOTHING
        return grad

    def grad(self, value: Value, section: Section | None = None) -> Value:
        """Return the gradient so far, which may be zeros."""
        grad, addend = self.grad_to_add_to(value)
        if addend is NOTHING:
            self.backward.call("rows.add", grad.count, grad, NOTHING, NOTHING, 0, 0.0, section=section)
        return grad

    def finish(self, rows: Iterable[str]) -> None:
        """Derive the backward pass. Each batch will give the numbers of these `rows`."""
        loops = self.forward.section != Section.BEFORE
        for section, add_calls in reversed(self._reversals):
            self.backward.section = Section(Section.AFTER - section) if loops else Section.AFTER
            add_calls()
        self._reversals, self._weights = [], {}  # they would keep a network alive
        self.differentiable = [value.name in self._written for value in self.given]
        self.forward.finish(kept=self.backward.names())
        self.backward.finish(kept=set())
        given, outputs = ([value.name for value in values] for values in (self.given, self.outputs))
        with_grads = [name for name in given + outputs if name in self._written]
        # What each pass is told, in the order in which `_Fused` lists it.
        self.forward_places = self.numbers.places([*rows, *given, *outputs, *self.seeds, *self.derived])
        self.backward_places = self.numbers.places([*given, *(self._grads[name] for name in with_grads)])


_address = Tensor.data_ptr


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tape: Tape, batch: tuple[Mapping[str, int], Layouts, Sequence[int]], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        rows, layouts, sizes = batch
        given = list(map(Tensor.contiguous, tensors))
        outputs = [given[0].new_empty(rows[str(value.rows)], value.width) for value in tape.outputs]
        told = [*rows.values(), *map(_address, given + outputs)]
        told += draw_seeds(len(tape.seeds)) if tape.seeds else []
        arrays = []  # which must outlive the backward pass
        for of in tape.derived.values():
            if isinstance(number := of(layouts), np.ndarray):
                arrays.append(np.ascontiguousarray(number, np.int64))
                number = arrays[-1].ctypes.data
            told.append(number)
        numbers = tape.numbers.filled(tape.forward_places, told)
        ctx.save_for_backward(arena := tape.forward.find_room(numbers), *given)
        tape.forward.run(numbers, sizes)
        ctx.batch = (tape, numbers, sizes, arrays, _address(arena))
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        (tape, numbers, sizes, _, old_address), (arena, *given) = ctx.batch, ctx.saved_tensors
        numbers, given = numbers.copy(), list(map(Tensor.contiguous, given))
        if _address(arena) != old_address:  # moved by checkpointing, or by other hooks on saved tensors
            tape.forward.find_room(numbers, arena)
        grads = [
            torch.empty_like(tensor) if differentiable else None
            for tensor, differentiable in zip(given, tape.differentiable, strict=True)
        ]
        tensors = [
            *given,
            *(grad for grad in grads if grad is not None),
            *map(Tensor.contiguous, output_grads),
        ]
        numbers[tape.backward_places] = list(map(_address, tensors))
        tensors.append(tape.backward.find_room(numbers))
        tape.backward.run(numbers, sizes)
        return None, None, *grads


_tapes: dict[Hashable, Tape | None] = {}


def fuse(
    record: Callable[..., None],
    settings: Hashable,
    inputs: Sequence[tuple[Tensor, str]],
    weights: Sequence[Tensor] = (),
    layouts: Layouts | None = None,
    sizes: Sequence[int] = (),
) -> tuple[Tensor, ...] | None:
    """Return the outputs of the pass that `record(tape, *inputs)` describes, or None if it is `Unsupported`.

    Each input is `[rows, width]`, and comes with a name for its rows. `sizes` are the rows of each step of
    a loop. A pass is recorded once for all batches, so `settings` must hold whatever else it depends on.
    """
    tensors = [*(tensor for tensor, _ in inputs), *weights]
    if not use_compiled(*tensors):
        return None
    numbers = {rows: layout.tokens for rows, layout in (layouts or {}).items()}
    if sizes:
        numbers |= {TOKENS: sum(sizes), "sequences": sizes[0]}
    for tensor, rows in inputs:
        if tensor.ndim != 2 or not len(tensor) or numbers.setdefault(rows, len(tensor)) != len(tensor):
            return None  # PyTorch will say what is wrong
    widths = tuple(tensor.shape[1] for tensor, _ in inputs)
    key = (record.__code__, settings, widths, *numbers, tuple(weight.shape for weight in weights))
    try:
        tape = _tapes[key]
    except KeyError:
        if len(_tapes) >= _MOST_TAPES:
            _tapes.clear()
        tape = _tapes[key] = _recorded(record, inputs, weights, numbers)
    if tape is None:
        return None
    return _Fused.apply(tape, (numbers, layouts, sizes), *tensors)


def _recorded(
    record: Callable[..., None],
    inputs: Sequence[tuple[Tensor, str]],
    weights: Sequence[Tensor],
    rows: Iterable[str],
) -> Tape | None:
    try:
        tape = Tape(inputs, weights)
        record(tape, *tape.given[: len(inputs)])
    except (Unsupported, AttributeError):  # the latter if a user has replaced one known block by another
        return None
    tape.finish(rows)
    return tape
