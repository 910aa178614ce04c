"""The names, numbers and plain-text table of a comparison, from its record."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from seqsmith.metrics.significance import FEWEST_DIFFERING, LEVEL
from seqsmith.pages.plain_table import aligned, printable

Record = dict[str, Any]

_NAMES = {"chrf": "chrF", "cider": "CIDEr", "nll": "NLL", "soda_c": "SODA_c"}
_COLUMNS = 3  # scores in the main table; the files have all
_CHARACTERS = 1000


def metric_name(key: str) -> str:
    if key.startswith(("bleu", "rouge")):
        return key.upper().replace("_", "-")
    return _NAMES.get(key) or key.replace("_", " ").replace("f1", "F1")


def number(value: float | None) -> str:
    """A number with two decimals, or with its first significant figure if it is smaller."""
    if value is None:
        return "-"
    if abs(value) >= 1e7:
        return f"{value:.2e}"
    return f"{value:,.2f}" if abs(value) >= 0.01 or not value else f"{value:.1g}"


def score(value: float | None, metric: str) -> str:
    return f"{value:.3f}" if value is not None and re.search("bits|nll", metric) else number(value)


def rounded(value: float | None, unit: str = "") -> str:
    """A number to about three significant figures."""
    if value is None:
        return "-"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}{unit}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = (1, "s") if seconds < 100 else (60, "min") if seconds < 6000 else (3600, "h")
    return f"{seconds / size:.1f} {unit}"


def p_value(pair: Record) -> str:
    return f"{pair['p_value']:.3f}"


def listed(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}… ({len(text):,} characters in all)"


def length_ranges(record: Record) -> list[str]:
    """The name of each group of examples by length, such as `3–7`."""
    groups = record["by_length"]["groups"]
    return ["–".join(dict.fromkeys(f"{group[end]:,}" for end in ("shortest", "longest"))) for group in groups]


def has_several_runs(record: Record) -> bool:
    return any(len(system["runs"]) > 1 for system in record["systems"])


def against_best(record: Record) -> dict[str, Record]:
    """The tests of the leader against each other system, by that system's name."""
    best, metric = record["systems"][0]["name"], record["metric"]
    return {
        pair["second"]: pair for pair in record["pairs"] if (pair["metric"], pair["first"]) == (metric, best)
    }


def is_all_seen(record: Record) -> bool:
    return record.get("seen_examples") == record["test"]["examples"]


def seen_notes(record: Record) -> list[str]:
    """How much of the test data the models were trained on, as far as they tell."""
    test, systems = record["test"], record["systems"]
    count, unit, notes = record.get("seen_examples", 0), test["unit"], []
    if count or any(system.get("seen_share") is not None for system in systems):
        share = f"{count:,} of the {test['examples']:,} test {unit} ({count / test['examples']:.1%})"
        ranking = f" Ranks, standings and p are from the other {test['examples'] - count:,}."
        notes.append(f"{share} are in a model's training data.{ranking * (0 < count < test['examples'])}")
    unsure = [
        system["name"]
        for system in systems
        if any(run.get("seen_share", 0) is None or "seen_is_lower_bound" in run for run in system["runs"])
    ]
    if unsure:
        notes.append(f"There is no full record of the training inputs of {listed(unsure)}.")
    return notes


def is_falling(record: Record, metric: str) -> bool:
    return not record["metrics"][metric]["higher_is_better"]


def why_too_close(record: Record, pair: Record) -> str | None:
    """The reason, if a lead is not clear although its p is small."""
    if pair["clear"] or pair["p_value"] >= LEVEL or is_all_seen(record):
        return None
    said = f"{pair['second']} is too close to {pair['first']} although p = {p_value(pair)}"
    if (count := pair["differing_examples"]) < FEWEST_DIFFERING:
        return (
            f"{said}: they differ on only {count} of the {record['test']['unit']}, and fewer than "
            f"{FEWEST_DIFFERING} can all favour one system by chance."
        )
    low, high = (pair["low"], pair["high"]) if pair["difference"] > 0 else (-pair["high"], -pair["low"])
    return (
        f"{said}: the 95% interval of the lead, {number(low)} to {number(high)}, includes zero. "
        "This p looks in only one direction, as sacreBLEU's does, so it is the easier of the two tests."
    )


def table_notes(record: Record) -> list[str]:
    """What it takes to read the main table."""
    falling = [metric_name(name) for name in list(record["metrics"])[:_COLUMNS] if is_falling(record, name)]
    reasons = (why_too_close(record, pair) for pair in against_best(record).values())
    return [*([f"Lower is better for {listed(falling)}."] if falling else []), *filter(None, reasons)]


def standing(record: Record, name: str) -> str:
    if is_all_seen(record):
        return "unranked"
    pair = against_best(record).get(name)
    if pair is None:
        return "winner" if record["winner"] else "leads"
    return "behind" if pair["clear"] else "too close"


def main_table(record: Record) -> tuple[list[str], list[list[str]]]:
    """Headings and rows, best first. A column without values is left out."""
    systems, pairs = record["systems"], against_best(record)
    metric, *others = list(record["metrics"])[:_COLUMNS]

    def scores(name: str, key: str = "value") -> list[str]:
        return [score(system["scores"][name][key], name) for system in systems]

    names, sizes = [system["name"] for system in systems], [system["bytes"] for system in systems]
    runs = [str(len(system["runs"])) for system in systems]
    unseen = [system["scores"][metric].get("unseen", {}).get("value") for system in systems]
    shares = [system["seen_share"] if record.get("seen_examples") else None for system in systems]
    columns = {
        "system": names,
        metric_name(metric): scores(metric),
        "95% interval": list(map("–".join, zip(scores(metric, "low"), scores(metric, "high"), strict=True))),
        "seen": ["-" if share is None else f"{share:.1f}%" for share in shares],
        f"unseen {metric_name(metric)}": [score(value, metric) for value in unseen],
        "standing": [standing(record, name) for name in names],
        "p": [p_value(pairs[name]) if name in pairs else "-" for name in names],
        **{metric_name(name): scores(name) for name in others},
        "runs": runs if set(runs) != {"1"} else ["-"],
        "training": [duration(system["training_seconds"]) for system in systems],
        f"{record['test']['unit']}/s": [rounded(system["per_second"]) for system in systems],
        "size": [rounded(size and size / 1e6, " MB") for size in sizes],
    }
    kept = {
        heading: cells for heading, cells in columns.items() if heading == "system" or set(cells) != {"-"}
    }
    return list(kept), [list(row) for row in zip(*kept.values(), strict=True)]


def report_text(record: Record) -> str:
    headings, rows = main_table(record)
    lines = aligned([headings, *rows], {0, headings.index("standing")})
    failures = [f"{name} failed: {cause}" for name, cause in record["failures"].items()]
    said = [record["verdict"], *table_notes(record), *seen_notes(record), *record["notes"], *failures]
    wrapped = [
        textwrap.fill(printable(text), 100, break_long_words=False, break_on_hyphens=False) for text in said
    ]
    return "\n".join([*lines, "", *wrapped])
