"""Keeping the compiled kernels, and running them without Numba.

Importing Numba and opening its cache takes longer than translating a thousand sentences, so each module of
kernels is kept as an object file that LLVM alone can load. Every kernel is entered in the same way: with the
address of its arguments, as 64-bit words.
"""

import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import llvmlite
from llvmlite import binding

from seqsmith.core.drafts import replacing
from seqsmith.core.notices import logger
from seqsmith.kernels import cpu as shared_kernels
from seqsmith.runtime.cpu import kernels, processor
from seqsmith.storage.cache import PRIVATE_FILE, cache_root, make_private_folder

_HERE = Path(__file__).parent
# What every module's machine code depends on, beside its own source.
_SHARED_SOURCES = (
    _HERE / "kernels" / "compiler.py",
    _HERE / "arguments.py",
    _HERE / "kernels" / "primitives.py",
    _HERE / "kernels" / "integers.py",
    Path(shared_kernels.__file__).with_name("lanes.py"),
)
_DIGEST_BYTES = 32
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # a call releases Python's lock

_loading = threading.Lock()
_linkers: dict[str, binding.ExecutionEngine] = {}  # by module; they own the machine code


@functools.cache
def address_of(kernel: str) -> int:
    """Where the kernel `module.name` is entered. The first call loads all kernels, or compiles them."""
    with _loading:
        if not _linkers:
            _linkers.update({module: _load(code) for module, code in _object_files().items()})
    module, name = kernel.split(".")
    if not (address := _linkers[module].get_function_address(f"enter_{name}")):
        raise NameError(f"there is no kernel {kernel}")
    return address


@functools.cache
def entry(kernel: str) -> Callable[[int], None]:
    """The kernel as a Python function of its arguments' address."""
    return _Entry(address_of(kernel))


def is_compiled() -> bool:
    return bool(_linkers) or all(_cached(module) for module in kernels.MODULES)


def _object_files() -> dict[str, bytes]:
    found = {module: _cached(module) for module in kernels.MODULES}
    if missing := [module for module, code in found.items() if not code]:
        from seqsmith.runtime.cpu.kernels.compiler import object_file

        logger.info("Compiling the engine for this processor. It takes some seconds, and is done once.")
        found |= {module: _store(module, object_file(module)) for module in missing}
    return found


def _load(code: bytes) -> binding.ExecutionEngine:
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), processor.target_machine())
    linker.add_object_file(binding.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker


# The cache


def _places(module: str) -> tuple[Path, Path]:
    """Beside the source, and in the user's cache. The name holds a hash of all that the code depends on."""
    target = llvmlite.__version__, binding.get_process_triple(), processor.description()
    key = hashlib.sha256(repr(target).encode())
    for source in (*_SHARED_SOURCES, _HERE / "kernels" / f"{module}.py"):
        key.update(source.read_bytes())
    name = f"{module}-{key.hexdigest()[:24]}.code"
    return _HERE / "__pycache__" / name, cache_root() / "engine" / name


def _cached(module: str) -> bytes:
    """Empty if there is none. A file starts with the hash of the rest, since a damaged one would crash.

    Others may be able to write to the cache, so there only the user's own files count.
    """
    beside_source, in_cache = _places(module)
    for path in (beside_source, in_cache):
        with suppress(OSError), path.open("rb") as file:
            is_own = not hasattr(os, "geteuid") or os.fstat(file.fileno()).st_uid == os.geteuid()
            digest, code = file.read(_DIGEST_BYTES), file.read()
            if (is_own or path == beside_source) and hashlib.sha256(code).digest() == digest:
                return code
    return b""


def _store(module: str, code: bytes) -> bytes:
    """In the first place that can be written to, if any."""
    beside_source, in_cache = _places(module)
    content = hashlib.sha256(code).digest() + code
    with suppress(OSError):
        beside_source.parent.mkdir(exist_ok=True)
        with replacing(beside_source) as file:
            file.write(content)
        return code
    with suppress(OSError):
        make_private_folder(in_cache.parent)
        with replacing(in_cache, PRIVATE_FILE) as file:
            file.write(content)
    return code
