"""Decoding time and peak memory when the output is ten times as long. It needs no data."""

import json
import sys
import time

from running import WORK, python, train

SHORT, LONG = 100, 1000
MOST_TIME, MOST_MEMORY = 12, 1.05
SOURCES = [" ".join(str((line + 7 * word) % 50) for word in range(20)) for line in range(16)]
DECODERS = {
    "bytenet": "--arch bytenet",
    "tcn without attention": "--arch tcn --set decoder.reading=columns",
    "sutskever": "--arch sutskever",
    "convs2s, with attention": "--arch convs2s",
}


def decode(folder: str, length: int) -> float:
    """The best of three times for beam search to exactly `length` tokens."""
    import seqsmith

    model, times = seqsmith.load(folder), []
    for _ in range(3):
        began = time.perf_counter()
        outputs = model.predict(SOURCES, beam=5, min_length=length, max_length=length)
        times.append(time.perf_counter() - began)
    assert {len(output.split()) for output in outputs} == {length}
    return min(times)


def compare(name: str, flags: str) -> None:
    pairs = WORK / "numbers.tsv"
    pairs.write_text("".join(f"{source}\t{source}\n" for source in SOURCES))
    words = "--set source.tokens=word --set target.tokens=word --set model.width=128 --steps 1"
    model, _ = train("scaling", [pairs], [pairs], *flags.split(), *words.split())
    short, long = (python(__file__, model, length) for length in (SHORT, LONG))
    seconds = [json.loads(run.output) for run in (short, long)]
    slower, larger = seconds[1] / seconds[0], long.peak_rss_mib / short.peak_rss_mib
    print(
        f"{name}: {seconds[0]:.2f} s and {seconds[1]:.2f} s, {slower:.1f} times; "
        f"{short.peak_rss_mib:.0f} and {long.peak_rss_mib:.0f} MiB, {larger:.2f} times "
        f"({'met' if slower <= MOST_TIME and larger <= MOST_MEMORY else 'missed'})",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) == 3:  # one measurement, in a process of its own
        print(decode(sys.argv[1], int(sys.argv[2])))
    else:
        WORK.mkdir(exist_ok=True)
        for decoder in DECODERS.items():
            compare(*decoder)
