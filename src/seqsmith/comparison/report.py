"""The HTML report of a comparison, from its record."""

import itertools
import re
from collections.abc import Iterator

from rapidfuzz.distance import LCSseq

from seqsmith.comparison import wording
from seqsmith.comparison.figures import colour, panel_figure, panels
from seqsmith.comparison.wording import Record, metric_name
from seqsmith.pages.document import render


def report_html(record: Record) -> str:
    headings, rows = wording.main_table(record)
    falling = [metric_name(name) for name, one in record["metrics"].items() if not one["higher_is_better"]]
    ranking_pairs = (pair for pair in record["pairs"] if pair["metric"] == record["metric"])
    return render(
        "comparison/report.jinja",
        record=record,
        setting=_setting(record),
        notes=[*wording.seen_notes(record), *record["notes"]],
        headings=headings,
        rows=rows,
        panels=[(panel, panel_figure(record, panel)) for panel in panels(record)],
        pairs={(pair["first"], pair["second"]): pair for pair in ranking_pairs},
        length_ranges=wording.length_ranges(record),
        metric_names=list(map(metric_name, record["metrics"])),
        falling=falling and wording.listed(falling),
        has_several_runs=wording.has_several_runs(record),
        colour=colour,
        departures=_departures,
        duration=wording.duration,
        metric_name=metric_name,
        p_value=wording.p_value,
        score=wording.score,
    )


def _setting(record: Record) -> str:
    """The task, the data and the budget, in words."""
    test, training = record["test"], record["training"]
    text = f"Task: {record['task']}. Tested on {test['examples']:,} {test['unit']} of {test['origin']}."
    if training:
        limits = [f"{training[key]:,} {key}" for key in ("epochs", "steps") if training[key]]
        limits += [wording.duration(training["time"])] if training["time"] else []
        budget = f"for {wording.listed(limits, 'or')} each" if limits else "with no set budget"
        text += (
            f" Trained {budget} on the same {training['examples']:,} examples of {training['origin']}, "
            f"and validated on {training['validation']:,}."
        )
    return text


def _departures(text: str, references: list[str]) -> Iterator[tuple[str, str]]:
    """A text in pieces: each is what it shares with the closest reference, then words that depart from it."""
    pieces = re.findall(r"\s*\S+", text)
    words = [piece.strip() for piece in pieces]
    closest = max(
        (one.split() for one in references), key=lambda one: LCSseq.similarity(words, one), default=words
    )
    blocks = LCSseq.editops(words, closest).as_matching_blocks()
    shared = {block.a + offset for block in blocks for offset in range(block.size)}
    for is_shared, group in itertools.groupby(enumerate(pieces), lambda piece: piece[0] in shared):
        run = "".join(piece for _, piece in group)
        departing = "" if is_shared else run.lstrip()
        yield run.removesuffix(departing), departing
