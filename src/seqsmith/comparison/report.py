"""The HTML report of a comparison, from its record."""

import itertools
import re
from collections.abc import Iterator

from rapidfuzz.distance import LCSseq

from seqsmith.comparison import wording
from seqsmith.comparison.figures import colour, panel_figure, panels
from seqsmith.comparison.matrix import FEW_CLASSES, matrix
from seqsmith.comparison.wording import Record, metric_name
from seqsmith.pages.document import render


def report_html(record: Record) -> str:
    headings, rows = wording.main_table(record)
    order = [0, at := headings.index("standing"), *range(1, at), *range(at + 1, len(headings))]  # for a phone
    falling = [metric_name(name) for name, one in record["metrics"].items() if not one["higher_is_better"]]
    ranking_pairs = [pair for pair in record["pairs"] if pair["metric"] == record["metric"]]
    reasons = (wording.why_too_close(record, pair) for pair in ranking_pairs)
    return render(
        "comparison/report.jinja",
        record=record,
        setting=_setting(record),
        notes=[*wording.table_notes(record), *wording.seen_notes(record), *record["notes"]],
        headings=[headings[at] for at in order],
        rows=[[row[at] for at in order] for row in rows],
        reasons=list(filter(None, reasons)),
        matrices={name: matrix(cells) for name, cells in record.get("confusions", {}).items()},
        few_classes=FEW_CLASSES,
        panels=[(panel, panel_figure(record, panel)) for panel in panels(record)],
        pairs={(pair["first"], pair["second"]): pair for pair in ranking_pairs},
        length_ranges=wording.length_ranges(record),
        metric_names=list(map(metric_name, record["metrics"])),
        falling=falling,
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
    if "folds" in test:
        text = text.replace("Tested", f"Cross-validated in {test['folds']} folds", 1)
    if training:
        limits = [f"{training[key]:,} {key}" for key in ("epochs", "steps") if training[key]]
        limits += [wording.duration(training["time"])] if training["time"] else []
        budget = f"for {wording.listed(limits, 'or')} each" if limits else "with no set budget"
        if "folds" in test:
            sizes = (
                f"about {training['examples']:,} examples, and validated on about {training['validation']:,}"
            )
            return f"{text} In each fold, trained {budget} on {sizes}."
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
