"""Keeping the compiled kernels, and running them without Numba.

Importing Numba and opening its cache takes longer than translating a thousand sentences, so each module of
kernels is kept as an object file that LLVM alone can load. Every kernel is entered in the same way: with the
address of its arguments, as 64-bit words.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import llvmlite
from llvmlite import binding

from seqsmith.core.drafts import replacing
from seqsmith.core.notices import logger
from seqsmith.kernels.cpu import processor
from seqsmith.storage.cache import PRIVATE_FILE, cache_root, make_private_folder

_HERE = Path(__file__).parent
# What every module's machine code depends on, beside its own source.
_SHARED_SOURCES = [_HERE / f"{name}.py" for name in ("arguments", "compiler", "lanes", "primitives")]
_DIGEST_BYTES = 32
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # a call releases Python's lock


class Library:
    """Modules of kernels that are compiled together, or loaded together, when the first kernel is wanted.

    The modules of `package` lie in `folder`. `helpers` are other source files that their code depends on.
    """

    def __init__(
        self, title: str, package: str, folder: Path, modules: Sequence[str], helpers: Sequence[Path] = ()
    ) -> None:
        self._title, self._package, self._folder = title, package, folder
        self._modules, self._helpers = modules, helpers
        self._loading = threading.Lock()
        self._linkers: dict[str, binding.ExecutionEngine] = {}  # by module; they own the machine code
        self._addresses: dict[str, int] = {}

    def address_of(self, kernel: str) -> int:
        """Where the kernel `module.name` is entered."""
        if kernel not in self._addresses:
            self.load()
            module, name = kernel.split(".")
            if not (address := self._linkers[module].get_function_address(f"enter_{name}")):
                raise NameError(f"there is no kernel {kernel}")
            self._addresses[kernel] = address
        return self._addresses[kernel]

    def entry(self, kernel: str) -> Callable[[int], None]:
        """The kernel as a Python function of its arguments' address."""
        return _Entry(self.address_of(kernel))

    def is_compiled(self) -> bool:
        return bool(self._linkers) or all(_cached(*self.places(module)) for module in self._modules)

    def load(self) -> None:
        with self._loading:
            if not self._linkers:
                self._linkers = {module: _load(code) for module, code in self.object_files().items()}

    def object_files(self) -> dict[str, bytes]:
        """Each module's machine code, which is compiled unless it was kept."""
        found = {module: _cached(*self.places(module)) for module in self._modules}
        if missing := [module for module, code in found.items() if not code]:
            from seqsmith.kernels.cpu.compiler import object_file

            logger.info(
                "Compiling %s for this processor. It takes some seconds, and is done once.", self._title
            )
            for module in missing:
                found[module] = _store(object_file(f"{self._package}.{module}"), *self.places(module))
        return found

    def places(self, module: str) -> tuple[Path, Path]:
        """Beside the source, and in the user's cache. The name hashes all that the code depends on."""
        target = llvmlite.__version__, binding.get_process_triple(), processor.description()
        key = hashlib.sha256(repr(target).encode())
        for source in (*_SHARED_SOURCES, *self._helpers, self._folder / f"{module}.py"):
            key.update(source.read_bytes())
        name = f"{module}-{key.hexdigest()[:24]}.code"
        return self._folder / "__pycache__" / name, cache_root() / "engine" / name


def _load(code: bytes) -> binding.ExecutionEngine:
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), processor.target_machine())
    linker.add_object_file(binding.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker


def _cached(beside_source: Path, in_cache: Path) -> bytes:
    """Empty if there is none. A file starts with the hash of the rest, since a damaged one would crash.

    Others may be able to write to the cache, so there only the user's own files count.
    """
    for path in (beside_source, in_cache):
        with suppress(OSError), path.open("rb") as file:
            is_own = not hasattr(os, "geteuid") or os.fstat(file.fileno()).st_uid == os.geteuid()
            digest, code = file.read(_DIGEST_BYTES), file.read()
            if (is_own or path == beside_source) and hashlib.sha256(code).digest() == digest:
                return code
    return b""


def _store(code: bytes, beside_source: Path, in_cache: Path) -> bytes:
    """In the first place that can be written to, if any."""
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
