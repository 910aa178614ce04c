"""The adding and copy problems of Bai et al. 2018, for five families at equal time, and a plot of them.

`all` trains every family on both problems. `plot`, which needs matplotlib, draws the finished runs.
"""

import argparse
import json
import math
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from running import THREADS, WORK, logged
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks import Layout, Memory
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.data.batching import Indices
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.lm.neural import build_decoder
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.trainer import Trainer

PLOT = Path(__file__).resolve().parents[1] / "docs" / "long-memory.svg"
TARGET = 1e-3  # for the TCN
VALID_SEED, TEST_SEED = 2**40, 2**41  # training draws smaller ones

# Each has 12,000 to 18,000 weights, and the size of batch at which it uses a core well.
FAMILIES = {
    "RNN": ({"name": "recurrent", "cell": "rnn", "width": 16, "hidden": 96, "layers": 1}, 32),
    "LSTM": ({"name": "recurrent", "cell": "lstm", "width": 16, "hidden": 48, "layers": 1}, 32),
    "GRU": ({"name": "recurrent", "cell": "gru", "width": 16, "hidden": 64, "layers": 1}, 32),
    "TCN": ({"name": "tcn", "width": 16, "layers": 8, "kernel_width": 4}, 8),
    "Transformer": ({"name": "transformer", "width": 32, "layers": 2, "heads": 2, "feed_forward": 64}, 4),
}


@dataclass(frozen=True)
class Adding:
    """Of `length` random numbers, two are marked. The last output must be their sum."""

    length: int = 600
    inputs, outputs, title, measure = 2, 1, "Adding, T = 600", "mean squared error"
    memoryless, seconds = 1 / 6, 110

    def draw(self, count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        values, marks = random.random((count, self.length)), np.zeros((count, self.length))
        np.put_along_axis(marks, random.random(marks.shape).argpartition(2)[:, :2], 1, 1)
        return torch.tensor(np.stack([values, marks], 2)).float(), torch.tensor(
            (values * marks).sum(1)
        ).float()

    def training_length(self, random: np.random.Generator) -> int:
        """Two batches in three are shorter. At the full length alone, the TCN stays on a plateau."""
        return round(self.length * min(1, 60 ** random.uniform(-1, 0.5)))

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (outputs[:, -1, 0] - wanted).square().sum()


@dataclass(frozen=True)
class Copy:
    """Ten digits from 1 to 8, blanks, and a signal `length` steps later, after which they must be written."""

    length: int = 1000
    inputs, outputs, title, measure = 10, 10, "Copy, T = 1000", "cross-entropy at each step"
    memoryless, seconds = 10 * math.log(8) / (length + 20), 45

    def draw(self, count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        given, wanted = torch.zeros(2, count, self.length + 20, dtype=torch.int64)
        given[:, :10] = wanted[:, -10:] = torch.tensor(random.integers(1, 9, (count, 10)))
        given[:, -11:] = 9
        return functional.one_hot(given, 10).float(), wanted

    def training_length(self, random: np.random.Generator) -> int:
        return self.length

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy(outputs.mT, wanted, reduction="sum") / wanted.shape[1]


PROBLEMS = {"adding": Adding(), "copy": Copy()}


class Learner(nn.Module):
    """A decoder between two linear maps, as the trainer's objective. Every batch is newly drawn.

    Each input is standardised, which makes the rare marks and digits stand out.
    """

    unit, validation_cost = "sequences", 30.0

    def __init__(self, problem: Adding | Copy, family: str) -> None:
        super().__init__()
        settings, self.batch = FAMILIES[family]
        self.problem, self.decoder = problem, build_decoder(settings | {"dropout": 0.0})
        self.into, self.out = (
            nn.Linear(problem.inputs, self.decoder.width),
            nn.Linear(self.decoder.width, problem.outputs),
        )
        sample = problem.draw(100, np.random.default_rng(0))[0].flatten(0, 1)
        self.mean, self.deviation = sample.mean(0), sample.std(0)

    @property
    def network(self) -> nn.Module:
        return self

    def batches(self, random: np.random.Generator) -> list[Indices]:
        """An example's row is a seed and its batch's length. Shorter batches have more rows."""
        lengths = [self.problem.training_length(random) for _ in range(100)]
        counts = [self.batch * (self.problem.length // length) for length in lengths]
        return [
            np.column_stack([random.integers(VALID_SEED, size=count), np.full(count, length)])
            for count, length in zip(counts, lengths, strict=True)
        ]

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        seed, length = batch[0].tolist()
        return self._summed_loss(replace(self.problem, length=length), seed, len(batch)), len(batch)

    def _summed_loss(self, problem: Adding | Copy, seed: int, count: int) -> Tensor:
        inputs, wanted = problem.draw(count, np.random.default_rng(seed))
        length, standard = inputs.shape[1], (inputs.flatten(0, 1) - self.mean) / self.deviation
        hidden = self.decoder(self.into(standard), Layout([length] * count), Memory.nothing(count, inputs))
        return problem.loss(self.out(hidden).unflatten(0, (count, length)), wanted)

    @torch.inference_mode()
    def mean_loss(self, seed: int, batches: int) -> float:
        return fmean(float(self._summed_loss(self.problem, seed + at, 50)) / 50 for at in range(batches))

    def validate(self) -> Validation:
        loss = self.mean_loss(VALID_SEED, 2)
        return Validation({"loss": loss}, -loss, loss)


def folder_of(problem: str, family: str) -> Path:
    return WORK / "long-memory" / f"{problem}-{family}"


def run(problem: str, family: str, seconds: float | None) -> None:
    folder, started = folder_of(problem, family), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    torch.manual_seed(1)
    seconds = seconds or PROBLEMS[problem].seconds
    learner = Learner(PROBLEMS[problem], family)
    settings = TrainingSettings(
        time=seconds, learning_rate=0.005, weight_decay=0.0, warmup=0.02, decay=0.7, validate_every=50
    )
    state = Trainer(learner, settings, ModelFolder(folder), 1, started).run()
    result = {
        "test_loss": learner.eval().mean_loss(TEST_SEED, 20),
        "steps": state.step,
        "weights": sum(weight.numel() for weight in learner.parameters()),
    }
    (folder / "result.json").write_text(json.dumps(result))
    verdict = f" (target {TARGET}: {'met' if result['test_loss'] <= TARGET else 'missed'})" * (
        family == "TCN"
    )
    print(f"{problem} {family}: {json.dumps(result)}{verdict}", flush=True)


def plot() -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    for axes, (name, problem) in zip(figure.subplots(1, 2), PROBLEMS.items(), strict=True):
        for family in FAMILIES:
            log = logged(folder_of(name, family), "valid")
            axes.semilogy([entry["seconds"] for entry in log], [entry["loss"] for entry in log], label=family)
        axes.axhline(problem.memoryless, color="black", linestyle=":", label="no memory")
        axes.set(title=problem.title, xlabel="seconds of training", ylabel=problem.measure)
        axes.set_ylim(top=10 * problem.memoryless)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    runs = [f"{problem}-{family}" for problem in PROBLEMS for family in FAMILIES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*runs, "all", "plot"])
    parser.add_argument("--seconds", type=float, help="for each run, in place of the problem's own")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    keep_freed_memory()
    for chosen in runs if "all" in arguments.names else [name for name in arguments.names if name in runs]:
        run(*chosen.split("-"), arguments.seconds)
    if "plot" in arguments.names:
        plot()
