"""fairseq's throwaway virtual environment, and processes run inside it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

WORK = Path(__file__).resolve().parents[1] / "work"
VENV = WORK / "fairseq-venv"
PYTHON = VENV / "bin" / "python"
THREADS = 2

# Keeps freed tensors in the heap; otherwise every large one is mapped and faulted in afresh.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": "1073741824",
    "MALLOC_TRIM_THRESHOLD_": "2147483647",
    "MALLOC_TOP_PAD_": "67108864",
}

# One pip call a line. Newer pips reject omegaconf's metadata; --no-deps leaves out torchaudio.
# fairseq must build in isolation: seeing torch, it compiles extensions whose sources it does not ship.
_INSTALLS = (
    "torch==2.13.0 pip==23.3.2",
    "numpy==1.26.4 setuptools==80.9.0 hydra-core==1.0.7 omegaconf==2.0.6"
    " sacrebleu==2.6.0 sentencepiece==0.2.1 bitarray==2.9.2 cffi==1.17.1 tqdm==4.66.5",
    "--no-deps fairseq==0.12.2",
)


def install() -> None:
    """Create the environment unless a complete one with the same pins exists. Needs a C++ compiler."""
    stamp, pins = VENV / "installed.txt", "\n".join(_INSTALLS)
    if stamp.exists() and stamp.read_text() == pins:
        return
    subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    for packages in _INSTALLS:
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", "--no-compile", *packages.split()], check=True)
    _patch()
    stamp.write_text(pins)


def _patch() -> None:
    """Python 3.11 refuses unhashable dataclass defaults, which fairseq and Hydra both use."""
    site = next(VENV.glob("lib/python*/site-packages"))
    for path in [*site.glob("fairseq/**/*.py"), *site.glob("hydra/**/*.py")]:
        source = path.read_text(encoding="utf-8")
        patched = source.replace("@dataclass\n", "@dataclass(unsafe_hash=True)\n")
        if patched != source:
            path.write_text(patched, encoding="utf-8")


def run(job: str, **arguments: Any) -> dict[str, Any]:
    """Run a job of `worker.py`. Its result gains the process's `launched` time and `peak_rss_mib`."""
    install()
    arguments = {k: str(v.resolve()) if isinstance(v, Path) else v for k, v in arguments.items()}
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "GLIBC_TUNABLES")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= ALLOCATOR | {
        "OMP_NUM_THREADS": str(THREADS),
        "MKL_NUM_THREADS": str(THREADS),
        "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # fairseq's checkpoints hold pickled settings
    }
    log = WORK / f"fairseq-{job}.log"
    with tempfile.TemporaryDirectory(dir=WORK) as scratch, log.open("w") as output:
        result = Path(scratch) / "result.json"
        worker = Path(__file__).with_name("worker.py")
        command = [PYTHON, "-P", worker, job, json.dumps(arguments), result]
        launched = time.time()
        process = subprocess.Popen(command, env=environment, cwd=scratch, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise RuntimeError(f"fairseq job {job!r} failed; {log} ends:\n{log.read_text()[-2000:]}")
        return json.loads(result.read_text()) | {"launched": launched, "peak_rss_mib": usage.ru_maxrss / 1024}
