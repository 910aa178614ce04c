"""The processor that kernels are compiled for: this one, unless Numba's variables name another."""

import functools
import os

from llvmlite import binding


@functools.cache
def description() -> tuple[str, str]:
    """Its name and its features, as LLVM writes them."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    if "NUMBA_CPU_FEATURES" in os.environ or name == "generic":
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system
        return name, ""
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        features.update({feature: False for feature in features if feature.startswith("avx")})
    return name, features.flatten()


def has(feature: str) -> bool:
    return f"+{feature}" in description()[1].split(",")


def target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target, (name, features) = binding.Target.from_triple(binding.get_process_triple()), description()
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, 3, relocation, "jitdefault", jit=True)
