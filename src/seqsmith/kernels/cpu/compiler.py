"""Compiling a module of kernels into an object file that needs neither Numba nor Python to run."""

import importlib
import typing
from typing import Any

import numba
from llvmlite import binding, ir

from seqsmith.kernels.cpu import processor


def object_file(module: str) -> bytes:
    """An object file with the function `enter_NAME` for each kernel of the module of this full name."""
    source = importlib.import_module(module)
    options: Any = {
        "error_model": "numpy",
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
    }
    whole = None
    for name in source.__all__:
        function = getattr(source, name)
        parameters = [kind for key, kind in function.__annotations__.items() if key != "return"]
        signature = tuple(_numba_type(kind) for kind in parameters)
        compiled: Any = numba.njit(signature, boundscheck=False, **options)(function)
        symbol = compiled.overloads[signature].fndesc.mangled_name
        part = binding.parse_assembly(compiled.inspect_llvm(signature))
        part.link_in(_entry_point(name, part.get_function(symbol), part))
        if whole is None:
            whole = part
        else:
            whole.link_in(part)
    return processor.target_machine().emit_object(whole)


def _numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return numba.int64 if annotation is int else numba.float64
    if typing.get_origin(annotation) is typing.Annotated:
        return numba.types.CPointer(numba.from_dtype(annotation.__metadata__[0]))
    fields = [_numba_type(kind) for kind in annotation.__annotations__.values()]
    return numba.types.BaseTuple.from_types(fields, annotation)


def _entry_point(name: str, kernel: binding.ValueRef, beside: binding.ModuleRef) -> binding.ModuleRef:
    """A function that passes words to the kernel. Numba's first two parameters take a result and an error."""
    module = ir.Module()
    module.triple, module.data_layout = beside.triple, beside.data_layout
    word, pointer = ir.IntType(64), ir.PointerType()
    kinds = [
        {"i64": word, "double": ir.DoubleType(), "ptr": pointer}[str(one.type)] for one in kernel.arguments
    ]
    callee = ir.Function(module, ir.FunctionType(ir.IntType(32), kinds), kernel.name)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [pointer]), f"enter_{name}")
    builder = ir.IRBuilder(function.append_basic_block())
    words = [
        builder.load(builder.gep(function.args[0], [word(index)], source_etype=word), typ=kind)
        for index, kind in enumerate(kinds[2:])
    ]
    builder.call(callee, [builder.alloca(word), builder.alloca(word), *words])
    builder.ret_void()
    return binding.parse_assembly(str(module))
