"""Word alignment beside eflomal: error rate, time and memory. Installing eflomal needs a C compiler."""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from costs import Cost, growth, measure, measure_seqsmith, verdict
from running import THREADS, WORK, parse_arguments

import seqsmith
from seqsmith.data.formats.links import as_pharaoh
from seqsmith.data.io import read_lines
from seqsmith.metrics.alignment import parse_links
from seqsmith.statistical.alignment import symmetrise
from seqsmith.statistical.alignment.translations import fold_spelling

FOLDER = WORK / "alignment"
EFLOMAL = WORK / "eflomal" / "bin" / "eflomal-align"
SYMMETRISATIONS = ("grow-diag-final-and", "grow-diag", "intersection", "union", "forward", "reverse")
SPEEDS = {"joint": 1.5, "diagonal": 4}  # the targets, as multiples of eflomal's speed


@dataclass(frozen=True)
class Corpus:
    """The dev pairs come first, then the test pairs, then those without gold links."""

    sides: Sequence[list[str]]
    dev: Sequence[str] = ()
    test: Sequence[str] = ()

    def write(self) -> list[Path]:
        paths = [FOLDER / "source", FOLDER / "target"]
        for path, lines in zip(paths, self.sides, strict=True):
            path.write_text("\n".join(lines).lower() + "\n", encoding="utf-8")
        return paths

    def errors(self, links: list[str]) -> tuple[float, float]:
        """AER on dev and on test."""
        dev, test = links[: len(self.dev)], links[len(self.dev) :][: len(self.test)]
        return seqsmith.metric("aer", dev, self.dev)["aer"], seqsmith.metric("aer", test, self.test)["aer"]


def read(data: Path, name: str) -> list[str]:
    return read_lines(data / name if (data / name).exists() else data / f"{name}.gz")


def xlwa(data: Path, language: str) -> Corpus:
    dev, test, train = (read(data, f"xlwa/{language}/{split}.tsv") for split in ("dev", "test", "train"))
    sides = [[line.split("\t")[column] for line in dev + test + train] for column in (0, 1)]
    return Corpus(sides, as_pharaoh(dev, "dev"), as_pharaoh(test, "test"))


def hansards(data: Path) -> Corpus:
    """The bitext has no accents and is not tokenised, unlike the pairs with gold links."""
    sides = []
    for language in "ef":
        dev, test, rest = (read(data, f"hansards/{part}.{language}") for part in ("dev", "test", "bitext"))
        rest = [" ".join(re.findall(r"\w+|[^\w\s]", line)) for line in rest]
        sides.append([fold_spelling(line) for line in dev + test + rest])
    gold = (as_pharaoh(read(data, f"hansards/{part}.wa.nonullalign"), part) for part in ("dev", "test"))
    return Corpus(sides, *gold)


def multi30k(data: Path) -> Corpus:
    return Corpus([read(data, f"multi30k/tok/train.lc.norm.tok.{language}") for language in ("de", "en")])


def run_seqsmith(paths: Sequence[Path], method: str) -> Cost:
    return measure_seqsmith("align", *paths, "--method", method, output=FOLDER / "links")


def run_eflomal(paths: Sequence[Path], prefix: int, folder: Path) -> Cost:
    """With words cut to `prefix` letters, unless that is 0."""
    if not EFLOMAL.exists():
        subprocess.run([sys.executable, "-m", "venv", EFLOMAL.parents[1]], check=True)
        subprocess.run([EFLOMAL.with_name("pip"), "install", "-q", "eflomal==2.0.0"], check=True)
    folder.mkdir(exist_ok=True)
    files = ("-s", paths[0], "-t", paths[1], "-f", folder / "forward", "-r", folder / "reverse")
    return measure(EFLOMAL, *files, "--overwrite", "--source-prefix", prefix, "--target-prefix", prefix)


def eflomal_links(corpus: Corpus, folder: Path, symmetrisation: str) -> list[str]:
    """eflomal writes each direction, and leaves joining them to other tools."""
    directions = zip(read_lines(folder / "forward"), read_lines(folder / "reverse"), strict=True)
    joined = []
    for pair, lines in zip(range(len(corpus.dev) + len(corpus.test)), directions, strict=False):
        lengths = np.array([[len(side[pair].split())] for side in corpus.sides])
        marks = np.zeros(lengths[:, 0], np.uint8)
        for mark, line in zip((symmetrise.FORWARD_LINK, symmetrise.REVERSE_LINK), lines, strict=True):
            for link in parse_links(line)[0]:
                marks[link] |= mark
        symmetrise.join(*lengths, marks.ravel(), symmetrisation)
        links = zip(*symmetrise.list_links(*lengths, marks.ravel())[1:], strict=True)
        joined.append(" ".join(f"{source}-{target}" for source, target in links))
    return joined


def compare(load: Callable[[Path], Corpus], prefixes: Sequence[int], name: str, data: Path) -> None:
    """eflomal is timed with its defaults, and scored with the stemming and symmetrisation best on dev."""
    corpus, costs, errors = load(data), {}, {}
    paths = corpus.write()
    for prefix in prefixes:
        kept = FOLDER / f"eflomal-{name}-prefix-{prefix}-threads-{THREADS}"
        costs[prefix] = run_eflomal(paths, prefix, kept)
        for joining in SYMMETRISATIONS if corpus.dev else ():
            errors[prefix, joining] = corpus.errors(eflomal_links(corpus, kept, joining))
    print(f"{name}: eflomal: {costs[0]}")
    if errors:
        best = min(errors, key=lambda choice: errors[choice][0])
        for prefix, joining in (0, SYMMETRISATIONS[0]), best:
            dev, test = errors[prefix, joining]
            print(f"  prefix {prefix}, {joining}: AER dev {dev:.1f}, test {test:.1f}")
    for method, target in SPEEDS.items():
        cost = run_seqsmith(paths, method)
        speed, cpu_speed = costs[0].seconds / cost.seconds, costs[0].cpu_seconds / cost.cpu_seconds
        print(f"{name}: {method}: {cost}; {speed:.1f} times as fast, {cpu_speed:.1f} by CPU time", end=" ")
        print(f"(target {target}: {verdict(min(speed, cpu_speed) >= target)})")
        if errors:
            dev, test = corpus.errors(read_lines(FOLDER / "links"))
            print(f"  AER dev {dev:.1f}, test {test:.1f}: {test / errors[best][1]:.2f} of eflomal's best")


def scaling(name: str, data: Path) -> None:
    whole = hansards(data)
    tenth = Corpus([lines[::10] for lines in whole.sides])
    small, large = (run_seqsmith(corpus.write(), "joint") for corpus in (tenth, whole))
    print(f"{name}: a tenth of Hansards and all of it: {growth(small, large)}")


BENCHMARKS = {
    "xlwa-es": partial(compare, partial(xlwa, language="es"), (0, 3, 4, 5)),
    "xlwa-hu": partial(compare, partial(xlwa, language="hu"), (0, 3, 4, 5)),
    "hansards": partial(compare, hansards, (0,)),
    "multi30k": partial(compare, multi30k, (0,)),
    "scaling": scaling,
}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    FOLDER.mkdir(exist_ok=True)
    for warm_up in SPEEDS:  # compiles the kernels, once for all later runs
        seqsmith.align([("a b", "c d")], method=warm_up)
    for chosen in names:
        BENCHMARKS[chosen](chosen, folder)
        sys.stdout.flush()
