"""A combination beside its network alone, under the controls that need a probability for any next token.

It takes the model that `low_resource.py NAME` leaves in the work folder, and the first validation sentences.
"""

from pathlib import Path

from low_resource import MAFAND, files_of
from running import THREADS, WORK, parse_arguments

import seqsmith
from seqsmith.data.io import read_lines

SENTENCES, PREFIX_WORDS = 100, 3


def measure(folder: Path, sources: list[str], references: list[str]) -> str:
    model = seqsmith.load(folder, threads=THREADS)
    prefixes = [" ".join(reference.split()[:PREFIX_WORDS]) + " " for reference in references]
    controls = {
        "a control that does not bind": {"no_repeat_ngram": 50},
        "a prefix": {"prefix": prefixes},
        "sampling": {"top_p": 0.9, "seed": 1},
    }
    chrf = {
        name: seqsmith.metric("chrf", model.predict(sources, **options), references)["chrf"]
        for name, options in controls.items()
    }
    scored = model.score(list(zip(sources, references, strict=True)))
    mean = sum(one["log_probability"] for one in scored) / sum(len(one["tokens"]) for one in scored)
    shown = ", ".join(f"{value:.1f} with {name}" for name, value in chrf.items())
    return f"chrF {shown}; the references score {mean:.2f} a token"


if __name__ == "__main__":
    data, names = parse_arguments(__doc__, MAFAND)
    for name in names:
        sides = [read_lines(path)[:SENTENCES] for path in files_of(data, MAFAND[name], "dev")]
        combination = WORK / f"low-resource-{name}-auto"
        print(f"{name}, the network: {measure(combination / 'members' / 'network', *sides)}")
        print(f"{name}, the combination: {measure(combination, *sides)}", flush=True)
